"""That inhibition equals its definition."""

from amaranth.hdl import Array, Cat, Const, Mux, Signal

from htmtwin.design import BlockDesign
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import named
from htmtwin.hdl.cores.block.geometry import Geometry
from htmtwin.hdl.cores.block.inhibition import Inhibition
from htmtwin.hdl.formal.harness import Harness


class InhibitionRule(Harness):
    """Any overlaps, with any gaps and with frames that end early, against the rule applied to the whole frame."""

    def __init__(self, design: BlockDesign) -> None:
        super().__init__()
        self._geometry, self._pooler = Geometry(design), design.pooler
        self.block = Inhibition(self._geometry)

    def specify(self) -> None:
        m, geometry, source, code = self.m, self._geometry, self.block.overlaps, self.block.code
        m.submodules.inhibition = self.block
        order = geometry.order(1)
        beat = Signal(range(len(order) + 1))
        overlaps = self._feed(beat, order.tolist())
        active = [named(m, f"active{column}", self._is_active(column, overlaps)) for column in range(len(overlaps))]

        # A word is due once the beat with its last column has come.
        words = {
            int((order == word.max()).any(axis=1).argmax()): Cat(active[at] if at >= 0 else Const(0, 1) for at in word)
            for word in geometry.order(geometry.block_rows)
        }
        due = named(m, "due", source.valid & Cat(beat == at for at in words).any())
        expected = Array(words.get(at, Const(0, geometry.slots)) for at in range(len(order)))[beat]
        latency = self.block.latency
        self.require("words_come_when_due", code.valid == self.past(due, latency))
        self.require("frames_end_when_due", code.done == self.past(source.done, latency))
        self.require("code_follows_the_rule", code.payload.bits == self.past(expected, latency), when=code.valid)

        last_word = code.valid & self.past(beat == len(order) - 1, latency)
        self.cover("last_word_after_a_short_frame", last_word & self.ever(source.done & (beat == 1)))
        self.cover("two_columns_of_a_block_active", code.valid & code.payload.bits[:2].all())
        self.cover("one_column_inhibited", code.valid & (code.payload.bits[:2] == 1))

    def _feed(self, beat: Bits, order: list[list[int]]) -> list[Bits]:
        """Drive the block as `Overlap` does, and return each column's overlap in this frame so far."""
        m, geometry, source = self.m, self._geometry, self.block.overlaps
        self.free(source.done)
        m.d.comb += source.valid.eq(self.choice("offered") & (beat < len(order)))
        m.d.sync += beat.eq(Mux(source.done, 0, beat + source.valid))
        # Between beats the payload is junk.
        self.free(source.payload)
        edges = [
            (at % geometry.groups == geometry.groups - 1) | (at >= len(order) - geometry.groups) << 1
            for at in range(len(order))
        ]
        self.assume("edges_are_marked", source.payload.edges.as_value() == Array(edges)[beat], when=source.valid)
        overlaps = {}
        for at, columns in enumerate(order):
            here = source.valid & (beat == at)
            for slot, column in enumerate(columns):
                value = source.payload.values[slot]
                if column < 0:
                    self.assume(f"beat{at}_slot{slot}_is_past_the_edge", value == 0, when=here)
                    continue
                stored = Signal(geometry.overlap_bits, name=f"overlap{column}")
                overlaps[column] = named(m, f"overlap{column}_now", Mux(here, value, stored))
                m.d.sync += stored.eq(overlaps[column])
        return [overlaps[column] for column in sorted(overlaps)]

    def _is_active(self, column: int, overlaps: list[Bits]) -> Bits:
        def block_of(index: int) -> list[int]:
            return [place // self._pooler.m for place in divmod(index, self._geometry.columns)]

        rivals = [overlap for index, overlap in enumerate(overlaps) if block_of(index) == block_of(column)]
        if self._pooler.inhibition == "max":
            return Cat(overlaps[column] >= rival for rival in rivals).all()
        return overlaps[column] * len(rivals) > sum(rivals)
