"""The matcher."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.blocks.pipeline import held, popcount, popcount_depth, register
from htmtwin.hdl.blocks.streams import FLAGS, flow, pulse, summary_layout
from htmtwin.hdl.cores.block.geometry import Geometry
from htmtwin.hdl.cores.block.layouts import recall_layout
from htmtwin.hdl.interface import Interface


class Matcher(wiring.Component):
    """Counts the bits in which a frame's code differs from each class's template, a word a clock.

    A training frame has no scores, so class 0's counter counts its clamped counters instead. The summary follows a
    frame's last word by `latency` clocks. Every class has its own counter, so that matching keeps up with the pixels.
    """

    def __init__(self, geometry: Geometry, interface: Interface) -> None:
        self._classes, self._score_bits = geometry.design.classes, interface.score_bits
        self.latency = popcount_depth(geometry.slots) + 2
        super().__init__(
            {
                "recalled": In(flow(recall_layout(geometry))),
                "flags": In(FLAGS),
                "summaries": Out(pulse(summary_layout(interface))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word, summary = self.recalled.payload, self.summaries.payload
        ending = register(m, "ending", self.recalled.done, self.latency - 1, reset=True)
        ended = register(m, "ended", ending, reset=True)
        restart = Signal(init=1, name="restart")  # also after a reset, so that the scores need none of their own
        m.d.sync += restart.eq(ending)
        counted = register(m, "counted", self.recalled.valid, self.latency - 1, reset=True)
        for label in range(self._classes):
            differing = (word.code ^ word.templates[label]) & word.compared
            marked = register(m, f"marked{label}", differing if label else differing | word.clamped)
            count = popcount(m, f"count{label}", marked)
            score = held(f"score{label}", self._score_bits)
            m.d.sync += score.eq(Mux(restart, 0, score) + Mux(counted, count, 0))
            m.d.comb += summary.scores[label].eq(score)
        m.d.comb += [
            self.summaries.valid.eq(ended),
            summary.flags.eq(register(m, "late_flags", self.flags, self.latency)),
        ]
        return m
