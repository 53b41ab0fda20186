"""Sending results out."""

from amaranth.hdl import Array, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import In, Out, connect, flipped

from htmtwin.hdl.blocks.pipeline import named, register
from htmtwin.hdl.blocks.streams import FLAGS, core_signature, is_malformed, pulse, result_layout, summary_layout
from htmtwin.hdl.interface import Interface, index_bits


class ResultSender(wiring.Component):
    """Queues up to `depth` summaries and sends each at a beat a clock, finding the winner on the way.

    A matched frame gives every score and then the winner, the lowest index on a tie; any other frame gives one beat.
    `released` pulses when a place in the queue is free again, `beats` clocks after the summary at the earliest. The
    scores leave one at a time anyway, so one comparator finds the winner, however many classes there are.
    """

    def __init__(self, interface: Interface, depth: int, *, highest_wins: bool = False) -> None:
        self._interface, self._depth, self._highest_wins = interface, depth, highest_wins
        members = core_signature(interface)
        super().__init__(
            {
                "summaries": In(pulse(summary_layout(interface))),
                "released": Out(1),
                "results": Out(stream.Signature(result_layout(interface))),
                "trace_score": members["trace_score"],
                "trace_winner": members["trace_winner"],
            }
        )

    def attach(self, m: Module, core: wiring.Component) -> None:
        """Put the sender into a core's module, and wire it to that core's results and their traces."""
        m.submodules.sender = self
        for name in ("results", "trace_score", "trace_winner"):
            connect(m, getattr(self, name), flipped(getattr(core, name)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        classes = self._interface.design.classes
        layout = summary_layout(self._interface)
        m.submodules.queue = queue = SyncFIFO(width=layout.size, depth=max(self._depth, 2))
        m.d.comb += [queue.w_en.eq(self.summaries.valid), queue.w_data.eq(self.summaries.payload)]
        head = layout(queue.r_data)
        advance = named(m, "advance", ~self.results.valid | self.results.ready)

        index = Signal(index_bits(classes + 1), name="index")
        head_matched = named(m, "head_matched", ~head.flags.train & ~is_malformed(head.flags))
        head_last = named(m, "head_last", ~head_matched | (index == classes))
        m.d.comb += [queue.r_en.eq(advance & head_last), self.released.eq(queue.r_en & queue.r_rdy)]
        with m.If(advance & queue.r_rdy):
            m.d.sync += index.eq(Mux(head_last, 0, index + 1))

        valid, last, matched, first = (Signal(name=name) for name in ("valid", "last", "matched", "first"))
        flags = Signal(FLAGS, name="flags")
        score, best = Signal.like(head.scores[0], name="score"), Signal.like(head.scores[0], name="best")
        candidate, winner = Signal.like(index, name="candidate"), Signal.like(index, name="winner")
        with m.If(advance):
            m.d.sync += [
                valid.eq(queue.r_rdy),
                last.eq(head_last),
                matched.eq(head_matched),
                first.eq(index == 0),
                flags.eq(head.flags),
                candidate.eq(index),
                score.eq(Array(head.scores)[index]),
            ]
            with m.If(valid & (first | (score > best if self._highest_wins else score < best))):
                m.d.sync += [best.eq(score), winner.eq(candidate)]
            m.d.sync += [
                self.results.valid.eq(valid),
                self.results.payload.value.eq(Mux(matched & last, winner, score)),
                self.results.payload.last.eq(last),
                self.results.payload.flags.eq(flags),
            ]

        sent = named(m, "sent", advance & valid)
        done = register(m, "result_done", sent & last, reset=True)
        for trace, shown in ((self.trace_score, ~last), (self.trace_winner, last)):
            m.d.sync += trace.valid.eq(sent & matched & shown)
            m.d.comb += [trace.done.eq(done), trace.payload.eq(self.results.payload.value)]
        return m
