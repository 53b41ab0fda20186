"""The sizes and ports of the crossbar's control logic."""

from dataclasses import dataclass, replace

import numpy as np

from htmtwin.design import RecognizerDesign, require_kind, with_keys
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.interface import Interface, TracePort

SHARE_BITS = 8  # the `share` port counts in 256ths
WRITES = ("set_plus", "set_minus", "reset_plus", "reset_minus")
WRITE_CLOCKS = 5  # of a write, besides its pulse


@dataclass(frozen=True)
class Tiles:
    """What the logic must know of the circuit. `margin` is in converter steps; without `learns` it never writes."""

    count: int
    converter_bits: int
    pulse_clocks: int
    margin: int
    learns: bool


class CrossbarGeometry(Geometry):
    """The recognizer's pooler. A score is the sum of a class's converter codes over the tiles."""

    def __init__(self, design: RecognizerDesign, tiles: Tiles) -> None:
        super().__init__(require_kind(with_keys(design, {"memory.margin": tiles.margin}), RecognizerDesign))
        self.tiles = tiles
        self.score_bits = (tiles.count * ((1 << tiles.converter_bits) - 1)).bit_length() + 1

    def interface(self) -> Interface:
        """`htm_top`'s ports. The counters have no addresses and no trace, since no digital copy of them exists."""
        digital, tiles = super().interface(), self.tiles
        rival = next(trace for trace in digital.pooler_and_memory_traces if trace.stage == "rival")
        return replace(
            digital,
            pooler_and_memory_traces=(TracePort("sdr", 1, np.arange(self.design.code_bits)[None]), rival),
            state=tuple(array for array in digital.state if array.name != "counters"),
            max_stall_cycles=digital.max_stall_cycles + tiles.converter_bits + 2 * (tiles.pulse_clocks + WRITE_CLOCKS),
            learns=tiles.learns,
        )
