"""The noise of live devices. ngspice's have none, so each gets a conductance beside it that is set for every read."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from htmtwin.analog.crossbar.chip import Chip, generator, programming_errors_us
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.analog.crossbar.tile import SIDES, Tile
from htmtwin.analog.netlist import Bench, Definition, Source, TextInstance
from htmtwin.arrays import Floats

DRAWS = 500
SIEMENS_PER_VOLT = 1e-4
BESIDE = Definition(
    "scatter",
    f".subckt scatter top bottom size\nbcurrent top bottom i=v(top,bottom)*v(size)*{SIEMENS_PER_VOLT}\n.ends",
)


def landing_errors(plan: Plan, conductance: float, random: np.random.Generator) -> Floats:
    """A sample of how far a pulse misses this conductance, by the spread that the fast model gives the device."""
    device = plan.device
    if device.pulses:
        steps = np.hypot(device.pulses.noise, device.pulses.write_noise)
        return random.normal(0, steps * device.step * plan.g_span / 2, DRAWS)
    level_us = np.clip(conductance * 1e6, device.g_min_us, device.g_max_us)
    errors = programming_errors_us(device, np.full(DRAWS, level_us), random) * device.programming_scale * 1e-6
    return np.asarray(errors - errors.mean())


class Scatter:
    """Each pulse leaves its device off by a new landing error, and each read adds read noise to that."""

    def __init__(self, chip: Chip, tile: Tile) -> None:
        self._plan, self._tile = chip.plan, tile
        self.random = generator(chip.seed, "programming", tile.index)
        self._landed = np.zeros((len(tile.rows), 2, len(tile.classes)))

    def added_to(self, bench: Bench) -> Bench:
        tile, places = self._tile, list(np.ndindex(self._landed.shape))
        parts = []
        for row, side, place in places:
            _, top, bottom = tile.device_nodes(tile.rows[row], side, tile.classes[place])
            parts.append(TextInstance(node := _node(row, side, place), BESIDE, (top, bottom, node)))
        sources = (Source(_node(*at), ()) for at in places)
        return replace(bench, parts=(*bench.parts, *parts), sources=(*bench.sources, *sources))

    def pulsed(self, write: str, classes: Iterable[int], rows: Iterable[int]) -> None:
        """The errors are drawn at the next read, which shows the level that they depend on."""
        rows, classes = [*map(self._tile.rows.index, rows)], [*map(self._tile.classes.index, classes)]
        self._landed[np.ix_(rows, [SIDES.index(write.partition("_")[2])], classes)] = np.nan

    def offsets(self, row: int, smooth: Floats, *, read_noise: bool) -> Floats:
        """What to add to a row's noiseless conductances, which are shaped (2, classes)."""
        plan, landed = self._plan, self._landed[self._tile.rows.index(row)]
        landed[np.isnan(landed)] = [landing_errors(plan, level, self.random)[0] for level in smooth[np.isnan(landed)]]
        noise = self.random.normal(0, read_noise * plan.device.read_noise * plan.g_max, smooth.shape)
        return np.asarray(np.maximum(np.maximum(smooth + landed, 0) + noise, 0) - smooth)

    def volts(self, row: int, offsets: Floats) -> dict[str, float]:
        """For the sources that `added_to` gave a bench."""
        index = self._tile.rows.index(row)
        return {_node(index, *at): float(siemens) / SIEMENS_PER_VOLT for at, siemens in np.ndenumerate(offsets)}


def _node(*place: int) -> str:
    return "scatter" + "_".join(map(str, place))
