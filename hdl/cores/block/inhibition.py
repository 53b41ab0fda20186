"""The spatial pooler's second half: inhibition."""

from amaranth.hdl import Cat, Const, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Position, larger, line_delay, named, register, times, tree, tree_depth
from htmtwin.hdl.blocks.streams import flow
from htmtwin.hdl.cores.block.geometry import Geometry
from htmtwin.hdl.cores.block.layouts import at_edges, code_layout, overlaps_layout, slots_present

# A value for each column of one inhibition block, by the column's row and column in its word.
Block = dict[tuple[int, int], Bits]


class Inhibition(wiring.Component):
    """Turns overlaps into words of sparse code, during the last row of each band.

    It stores M − 1 rows of overlaps, and takes `latency` clocks.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry, self.design = geometry, geometry.design
        self.latency = 2 + self.decision_clocks
        super().__init__({"overlaps": In(flow(overlaps_layout(geometry))), "code": Out(flow(code_layout(geometry)))})

    @property
    def decision_clocks(self) -> int:
        """What `decide` takes: the depth of a `tree` over one block."""
        return tree_depth(self._geometry.block_rows * self._geometry.block_columns)

    def decide(self, m: Module, overlaps: Block, edges: Bits) -> Block:
        """Whether each column of a block is active, `decision_clocks` later. Beyond the image, overlaps are 0."""
        _, left = min(overlaps)
        if self.design.pooler.inhibition == "max":
            return self._at_maximum(m, left, overlaps)
        return self._above_mean(m, left, overlaps, edges)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        geometry, source = self._geometry, self.overlaps
        edges = source.payload.edges
        y = Position(m, "y", geometry.block_rows, source.valid & edges.right, source.done)
        band_ends = named(m, "band_ends", source.valid & (y.last | edges.bottom))
        rows = [self._row(m, row, y.value, band_ends) for row in range(geometry.block_rows)]

        active: Block = {}
        word_edges = register(m, "word_edges", edges)
        for left in range(0, geometry.group_columns, geometry.block_columns):
            places = [(row, left + x) for row in range(geometry.block_rows) for x in range(geometry.block_columns)]
            active |= self.decide(m, {(row, column): rows[row][column] for row, column in places}, word_edges)

        late_edges = register(m, "late_edges", word_edges, self.decision_clocks)
        bits = Cat(active[place] for place in sorted(active)) & slots_present(geometry, late_edges)
        m.d.comb += [
            self.code.payload.bits.eq(register(m, "sdr", bits)),
            self.code.payload.edges.eq(register(m, "sdr_edges", late_edges)),
            self.code.valid.eq(register(m, "decided", band_ends, self.latency, reset=True)),
            self.code.done.eq(register(m, "frame_done", source.done, self.latency, reset=True)),
        ]
        return m

    def _row(self, m: Module, row: int, y: Bits, band_ends: Bits) -> Bits:
        """One row of the word's overlaps, a clock after the band's last row came; 0 below the image."""
        geometry, source = self._geometry, self.overlaps
        values = source.payload.values
        chosen = values.as_value()
        if row < geometry.block_rows - 1:
            push = named(m, f"push{row}", band_ends | (source.valid & (y == row)))
            chosen = line_delay(m, f"line{row}", values, geometry.groups, push)
        if geometry.last_band_rows < geometry.block_rows and row >= geometry.last_band_rows - 1:
            chosen = Mux(source.payload.edges.bottom, values if row < geometry.last_band_rows else 0, chosen)
        return values.shape()(register(m, f"row{row}", chosen))

    def _at_maximum(self, m: Module, left: int, block: Block) -> Block:
        maximum = tree(m, f"max{left}", list(block.values()), larger)
        return {
            (row, column): register(m, f"overlap{row}_{column}", overlap, self.decision_clocks) == maximum
            for (row, column), overlap in block.items()
        }

    def _above_mean(self, m: Module, left: int, block: Block, edges: Bits) -> Block:
        geometry = self._geometry

        def columns_in_block(right: bool, bottom: bool) -> int:
            present = geometry.slots_present(right, bottom)
            return sum(present >> (row * geometry.group_columns + column) & 1 for row, column in block)

        def scaled(overlap: Bits) -> Bits:
            return at_edges(edges, lambda right, bottom: times(overlap, columns_in_block(right, bottom)))

        if len(block) == 1:
            return dict.fromkeys(block, Const(0))
        total = tree(m, f"sum{left}", list(block.values()))
        return {
            (row, column): register(m, f"scaled{row}_{column}", scaled(overlap), self.decision_clocks) > total
            for (row, column), overlap in block.items()
        }
