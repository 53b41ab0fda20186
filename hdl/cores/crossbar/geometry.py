"""The sizes and ports of the crossbar's control logic."""

from dataclasses import dataclass, replace

from htmtwin.design import RecognizerDesign, require_kind, with_keys
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.interface import Interface

SHARE_BITS = 8  # the `share` port counts in 256ths
WRITES = ("set_plus", "set_minus", "reset_plus", "reset_minus")


@dataclass(frozen=True)
class Tiles:
    """What the logic must know of the circuit. `margin` is in converter steps; without `learns` it never writes.

    A tile's rows lie on a grid of `address_lines`, low and high. A phase has a clock for each converter bit at least.
    """

    count: int
    address_lines: tuple[int, int]
    converter_bits: int
    zero_clocks: int
    phase_clocks: int
    pulse_clocks: int
    clear_clocks: int
    margin: int
    learns: bool

    @property
    def read_clocks(self) -> int:
        """That the pooler pauses for."""
        return self.zero_clocks + self.converter_bits * self.phase_clocks + self.clear_clocks

    @property
    def write_clocks(self) -> int:
        return 2 * self.phase_clocks + self.pulse_clocks + self.clear_clocks


class CrossbarGeometry(Geometry):
    """The recognizer's pooler. A score is the sum of a class's converter codes over the tiles."""

    def __init__(self, design: RecognizerDesign, tiles: Tiles) -> None:
        super().__init__(require_kind(with_keys(design, {"memory.margin": tiles.margin}), RecognizerDesign))
        self.tiles, self.tile_rows = tiles, design.code_bits // tiles.count
        self.score_bits = (tiles.count * ((1 << tiles.converter_bits) - 1)).bit_length() + 1

    def tiles_of(self, bank: int) -> list[int]:
        return sorted(set((self.banks[bank].code_bits // self.tile_rows).tolist()))

    def interface(self) -> Interface:
        """`htm_top`'s ports. The counters have no addresses and no trace, since no digital copy of them exists."""
        digital, tiles = super().interface(), self.tiles
        traces = tuple(trace for trace in digital.pooler_and_memory_traces if trace.stage in ("sdr", "rival"))
        return replace(
            digital,
            pooler_and_memory_traces=traces,
            state=tuple(array for array in digital.state if array.name != "counters"),
            max_stall_cycles=2 * (digital.max_stall_cycles + tiles.write_clocks) + self.places * tiles.read_clocks,
            learns=tiles.learns,
        )
