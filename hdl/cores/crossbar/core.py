"""The recognizer with a crossbar in place of its counters."""

from collections.abc import Mapping

from amaranth.hdl import Module
from amaranth.lib.wiring import connect

from htmtwin.arrays import Ints
from htmtwin.hdl.cores.crossbar.geometry import CrossbarGeometry
from htmtwin.hdl.cores.crossbar.memory import CrossbarMemory, tile_pins
from htmtwin.hdl.cores.recognizer.learning import LearningCore
from htmtwin.hdl.top import pass_through


class CrossbarCore(LearningCore):
    """The pooler's bits drive the tiles' rows, whose codes are the scores. It works on one frame at a time.

    Of `state` it takes the codebook and the count of frames. The control port reaches those two and no device.
    """

    def __init__(self, geometry: CrossbarGeometry, state: Mapping[str, Ints] | None = None) -> None:
        self.memory, self.pins = CrossbarMemory(geometry), tile_pins(geometry)
        super().__init__(geometry, state, results=1, pins=self.pins)

    def elaborate(self, platform: object) -> Module:
        m, sequencer, frame_done = Module(), self.sequencer, self.sender.summaries.valid
        m.submodules.memory = memory = self.memory
        self.wire_around_memory(m, memory.scores, corrected=memory.corrected)
        for bits, latch in zip(self.pooler.bits, memory.bits, strict=True):
            connect(m, bits, latch)
        m.d.comb += [
            *pass_through(self, memory, self.pins),
            memory.start.eq(sequencer.start),
            memory.correct.eq(sequencer.correct),
            memory.label.eq(sequencer.label),
            memory.rival.eq(self.margin_check.verdict.payload.rival),
            self.trace_sdr.valid.eq(memory.converted),
            self.trace_sdr.payload.eq(memory.rows),
            self.trace_sdr.done.eq(frame_done),
            self.trace_rival.done.eq(frame_done),
        ]
        return m
