"""Sending a step's result."""

from amaranth.hdl import Array, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import In, Out

from htmtwin.design.sequence import SequenceDesign
from htmtwin.hdl.blocks.pipeline import named
from htmtwin.hdl.blocks.streams import core_signature, is_malformed, pulse
from htmtwin.hdl.cores.sequence.layouts import build_interface, summary_layout


class StepSender(wiring.Component):
    """Queues up to `depth` summaries, and sends each at a value a clock. A malformed frame gets one beat of 0.

    `released` pulses when a place in the queue is free again.
    """

    def __init__(self, design: SequenceDesign, depth: int) -> None:
        self._design, self._depth = design, depth
        members = core_signature(build_interface(design))
        self.outputs = ("results", *(f"trace_{stage}" for stage in design.result_stages))
        outputs = {name: members[name] for name in self.outputs}
        super().__init__({"summaries": In(pulse(summary_layout(design))), "released": Out(1), **outputs})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design, layout, result = self._design, summary_layout(self._design), self.results.payload
        m.submodules.queue = queue = SyncFIFO(width=layout.size, depth=self._depth)
        m.d.comb += [queue.w_en.eq(self.summaries.valid), queue.w_data.eq(self.summaries.payload)]
        head, symbols = layout(queue.r_data), design.encoder.symbols
        values = [*(head.predicted if symbols else ()), head.anomaly, head.alarm]

        beat, malformed = Signal(range(len(values)), name="beat"), named(m, "malformed", is_malformed(head.flags))
        last = named(m, "last", malformed | (beat == len(values) - 1))
        sends = named(m, "sends", queue.r_rdy & (~self.results.valid | self.results.ready))
        m.d.comb += [queue.r_en.eq(sends & last), self.released.eq(queue.r_en)]
        with m.If(sends):
            m.d.sync += [self.results.valid.eq(1), beat.eq(Mux(last, 0, beat + 1))]
            m.d.sync += [result.value.eq(Mux(malformed, 0, Array(values)[beat])), result.last.eq(last)]
            m.d.sync += result.flags.eq(head.flags)
        with m.Elif(self.results.ready):
            m.d.sync += self.results.valid.eq(0)

        shown = {"predicted": beat < symbols, "anomaly": beat == symbols, "alarm": last}
        for stage in design.result_stages:
            trace = getattr(self, f"trace_{stage}")
            m.d.sync += [trace.valid.eq(sends & ~malformed & shown[stage]), trace.done.eq(self.released)]
            m.d.comb += trace.payload.eq(result.value)
        return m
