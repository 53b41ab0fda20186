"""Running each frame's scans."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.blocks.pipeline import held, occupancy
from htmtwin.hdl.blocks.streams import FLAGS, frame_info_layout, is_malformed
from htmtwin.hdl.interface import Interface


class Sequencer(wiring.Component):
    """Scans a frame once to match it. To learn from it, it scans up to three times: `adapt` the codebook unless
    that is `frozen`, score, and `correct` the counters if the verdict is `too_close`.

    Up to `places` frames to match follow each other down the pipeline. Any other frame waits until they have all been
    `scored`, so `training`, `adapt` and `correct` can simply hold still for every block. Its end is a pulse on
    `report`, with its `flags`. A frame begins only while `may_begin` is high.
    """

    def __init__(self, interface: Interface, places: int) -> None:
        self._places = places
        super().__init__(
            {
                "frames": In(stream.Signature(frame_info_layout(interface))),
                "may_begin": In(1),
                "began": Out(1),
                "idle": Out(1),
                "frozen": In(1),
                "start": Out(1),
                "fetched": In(1),
                "scanned": In(1),
                "scored": In(1),
                "checked": In(1),
                "too_close": In(1),
                "training": Out(1),
                "adapt": Out(1),
                "adapted": Out(1),
                "correct": Out(1),
                "label": Out(interface.label_bits),
                "report": Out(1),
                "flags": Out(FLAGS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        info = held("info", self.frames.payload.shape())
        match_started = Signal(name="match_started")
        in_flight = occupancy(m, "in_flight", self._places, match_started, self.scored & ~self.training)[0]
        m.d.comb += [self.label.eq(info.label), self.flags.eq(Mux(self.report, info.flags, 0))]
        m.d.sync += [self.began.eq(0), self.adapted.eq(0)]

        with m.FSM(name="sequencer"):
            with m.State("idle"):
                m.d.comb += self.idle.eq(~in_flight)
                m.d.sync += info.eq(self.frames.payload)
                with m.If(self.frames.valid & self.may_begin):
                    m.d.sync += self.began.eq(1)
                    m.next = "decode"
            with m.State("decode"):
                with m.If(info.flags.as_value() == 0):
                    m.d.comb += [self.start.eq(1), match_started.eq(1)]
                    m.next = "match"
                with m.Elif(~in_flight & is_malformed(info.flags)):
                    m.next = "report"
                with m.Elif(~in_flight):
                    m.d.comb += self.start.eq(1)
                    m.d.sync += [self.training.eq(1), self.adapt.eq(~self.frozen)]
                    with m.If(self.frozen):
                        m.next = "score"
                    with m.Else():
                        m.next = "adapt"
            with m.State("match"), m.If(self.fetched):
                m.d.comb += self.frames.ready.eq(1)
                m.next = "idle"
            with m.State("adapt"), m.If(self.scanned):
                m.d.comb += self.start.eq(1)
                m.d.sync += [self.adapt.eq(0), self.adapted.eq(1)]
                m.next = "score"
            with m.State("score"), m.If(self.checked):
                with m.If(self.too_close):
                    m.d.comb += self.start.eq(1)
                    m.d.sync += self.correct.eq(1)
                    m.next = "correct"
                with m.Else():
                    m.next = "report"
            with m.State("correct"), m.If(self.scored):
                m.next = "report"
            with m.State("report"):
                m.d.comb += [self.report.eq(1), self.frames.ready.eq(1)]
                m.d.sync += [self.training.eq(0), self.correct.eq(0)]
                m.next = "idle"
        return m
