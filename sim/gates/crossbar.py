"""The activity of a crossbar's digital half, with the fast model in place of its tiles."""

from collections.abc import Callable, Mapping

import numpy as np

from htmtwin.analog.crossbar import fast
from htmtwin.analog.crossbar.chip import Chip
from htmtwin.arrays import Bytes, Ints
from htmtwin.data.frames import Frames
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.hdl.cores.crossbar.geometry import CrossbarGeometry
from htmtwin.hdl.synth.standard_cells import Netlist
from htmtwin.sim.bench.protocol import Columns
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.gates.activity import MOST_FRAMES, Activities, play_checked
from htmtwin.sim.gates.bench import GateBench
from htmtwin.sim.observed import StageRows
from htmtwin.sim.stimulus.steps import FrameBatch


class FastTiles:
    """Latches the rows that the control addresses, and answers with their codes when it samples."""

    def __init__(self, chip: Chip, geometry: CrossbarGeometry) -> None:
        self._chip, self._geometry, self._rows, self._sampling = chip, geometry, set[int](), False
        self._banks = {tile: bank for bank in range(len(geometry.banks)) for tile in geometry.tiles_of(bank)}

    def __call__(self, port: Callable[[str], Bytes]) -> dict[str, Bytes]:
        tiles, was_sampling = self._geometry.tiles, self._sampling
        low, high = tiles.address_lines
        if port("clear")[0]:
            self._rows.clear()
        for tile in np.flatnonzero(port("load")).tolist():
            lines = port("address").reshape(-1, low + high)[self._banks[tile]]
            self._rows.add(tile * self._geometry.tile_rows + int(lines[:low].argmax() + low * lines[low:].argmax()))
        self._sampling = bool(port("sampling")[0])
        if was_sampling or not self._sampling:
            return {}
        codes = fast.convert_one(self._chip, sorted(self._rows))
        return {"codes": (codes[..., None] >> np.arange(tiles.converter_bits) & 1).astype(np.uint8).ravel()}


def simulate_crossbar_gates(
    netlist: Netlist, geometry: CrossbarGeometry, chip: Chip, state: Mapping[str, Ints], frames: Frames
) -> Activities:
    """Match the first frames. The scores must be the sums of the codes of the golden model's rows."""
    core, golden = FrameCore(geometry.interface()), build_pipeline(chip.plan.design, state)

    def expected(batch: FrameBatch) -> Columns:
        rows = golden.match(batch.images)["sdr"]
        scores = np.array([fast.convert_one(chip, np.flatnonzero(each)).sum(axis=0) for each in rows])
        stages = {"flags": 0 * scores[:, :1], "score": scores, "winner": scores.argmax(axis=1)[:, None]}
        return core.result_columns({name: StageRows(np.arange(len(batch)), each) for name, each in stages.items()})

    bench = GateBench(netlist, core)
    bench.load(core.golden().state, state)
    bench.circuit = FastTiles(chip, geometry)
    matched = play_checked(bench, FrameBatch.matching(frames.images(slice(MOST_FRAMES))), expected)
    return Activities(None, matched, bench.idle())
