"""Running each frame's passes."""

from typing import Any

from amaranth.hdl import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.interface import Interface
from htmtwin.hdl.streams import FLAGS, is_malformed, ticket_layout


class Sequencer(wiring.Component):
    """Scans a frame once to match it. To learn from it, it scans up to three times: `adapt` the codebook unless
    that is `frozen`, score, and `correct` the counters if the verdict is `too_close`.

    Frames to match follow each other down the pipeline. A training frame runs alone, so `training`, `adapt` and
    `correct` can simply hold still for every block. A frame begins only while `may_begin` is high.
    """

    def __init__(self, interface: Interface) -> None:
        super().__init__(
            {
                "frames": In(stream.Signature(ticket_layout(interface))),
                "may_begin": In(1),
                "began": Out(1),
                "idle": Out(1),
                "frozen": In(1),
                "start_scan": Out(1),
                "scan_finished": In(1),
                "close_pass": Out(1),
                "pass_drained": In(1),
                "judged": In(1),
                "too_close": In(1),
                "training": Out(1),
                "adapt": Out(1),
                "adapted": Out(1),
                "correct": Out(1),
                "flags": Out(FLAGS),
                "label": Out(interface.label_bits),
                "learned": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        ticket = self.frames.payload
        draining = Signal()  # a pass's `done` is in the pipeline
        malformed, learnable = Signal(), Signal()
        m.d.sync += [
            pulse.eq(0) for pulse in (self.began, self.start_scan, self.close_pass, self.adapted, self.learned)
        ]
        with m.If(self.pass_drained):
            m.d.sync += draining.eq(0)

        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.idle.eq(~draining)
                m.d.sync += [malformed.eq(is_malformed(ticket.flags)), self.label.eq(ticket.label)]
                m.d.sync += learnable.eq(ticket.flags.train & ~is_malformed(ticket.flags))
                with m.If(self.frames.valid & self.may_begin):
                    m.d.sync += self.began.eq(1)
                    m.next = "begin"
            with m.State("begin"):
                with m.If(malformed):
                    m.next = "close"
                with m.Elif(~learnable | ~draining):
                    m.d.sync += [
                        self.start_scan.eq(1),
                        self.training.eq(learnable),
                        self.adapt.eq(learnable & ~self.frozen),
                    ]
                    m.next = "scan"
            with m.State("scan"):
                with m.If(self.scan_finished & self.adapt):
                    m.d.sync += [self.adapt.eq(0), self.adapted.eq(1), self.start_scan.eq(1)]
                with m.Elif(self.scan_finished):
                    m.next = "close"
            with m.State("close"):
                with m.If(~draining):
                    m.d.sync += [self.close_pass.eq(1), draining.eq(1), self.flags.eq(ticket.flags)]
                    with m.If(self.training):
                        m.next = "drain"
                    with m.Else():
                        m.d.comb += self.frames.ready.eq(1)
                        m.next = "idle"
            with m.State("drain"):
                with m.If(self.judged & self.too_close):
                    m.d.sync += [self.correct.eq(1), self.start_scan.eq(1)]
                    m.next = "scan"
                with m.Elif(self.judged | (self.correct & ~draining)):
                    m.d.sync += self.learned.eq(1)
                    m.next = "report"
            with m.State("report"):
                m.d.comb += self.frames.ready.eq(1)
                m.d.sync += [self.training.eq(0), self.correct.eq(0)]
                m.next = "idle"
        return m
