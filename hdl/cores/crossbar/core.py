"""The recognizer with a crossbar in place of its counters."""

from collections.abc import Mapping

from amaranth.hdl import Module
from amaranth.lib.wiring import connect

from htmtwin.arrays import Ints
from htmtwin.hdl.blocks.pipeline import named
from htmtwin.hdl.blocks.sparse_trace import show_entries
from htmtwin.hdl.blocks.streams import is_malformed
from htmtwin.hdl.cores.crossbar.geometry import CrossbarGeometry
from htmtwin.hdl.cores.crossbar.memory import CrossbarMemory, tile_pins
from htmtwin.hdl.cores.crossbar.pooler import PausingPooler
from htmtwin.hdl.cores.recognizer.learning import LearningCore
from htmtwin.hdl.top import pass_through


class CrossbarCore(LearningCore):
    """The pooler's bits turn on the tiles' rows, whose codes are the scores.

    The pooler loads a frame's rows at a pixel a clock, and pauses while the tiles read or write them. The sums and the
    results leave while the next frame loads.

    Of `state` it takes the codebook and the count of frames. The control port reaches those two and no device.
    """

    pooler_stage = PausingPooler

    def __init__(self, geometry: CrossbarGeometry, state: Mapping[str, Ints] | None = None) -> None:
        self.memory, self.pins = CrossbarMemory(geometry), tile_pins(geometry)
        super().__init__(geometry, state, geometry.places, pins=self.pins)

    def elaborate(self, platform: object) -> Module:
        m, sequencer, pooler = Module(), self.sequencer, self.pooler
        m.submodules.memory = memory = self.memory
        self.wire_around_memory(m, memory.scores, corrected=memory.corrected)
        for bits, rows in zip(pooler.bits, memory.bits, strict=True):
            connect(m, bits, rows)
        m.d.comb += [
            *pass_through(self, memory, self.pins),
            pooler.run.eq(memory.ready),
            pooler.rescan.eq(memory.rescan),
            memory.correct.eq(sequencer.correct),
            memory.label.eq(sequencer.label),
            memory.rival.eq(self.margin_check.verdict.payload.rival),
            self.trace_rival.done.eq(sequencer.frames.valid & sequencer.frames.ready),
        ]
        scoring = named(m, "scoring", ~sequencer.adapt & ~sequencer.correct)
        entries = [(bank.valid & scoring, bank.payload.index, 1) for bank in pooler.bits]
        show_entries(m, self.trace_sdr, entries, pooler.bits[0].done & scoring, is_malformed(sequencer.flags))
        return m
