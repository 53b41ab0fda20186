"""Running each frame's scans, for a memory that learns in one."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.blocks.pipeline import held, named, occupancy
from htmtwin.hdl.blocks.streams import FLAGS, frame_info_layout, is_malformed
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.cores.recognizer.layouts import extent_layout
from htmtwin.hdl.interface import Interface


class CountingSequencer(wiring.Component):
    """Scans a frame once, to match it or to count it. Until the codebook is `frozen`, a scan to `adapt` comes first.

    Frames of one kind follow each other down the pipeline until each has `ended`, so `training` holds still for every
    block. A frame must not read a counter that the one before has yet to write, in the `write_delay` clocks that this
    takes. A row takes at least a clock, so that cannot happen if its top is enough rows above the other's bottom, as a
    character's is. Any other frame waits for the pipeline to empty. A malformed one then pulses `refused`.
    """

    def __init__(self, geometry: Geometry, interface: Interface, write_delay: int) -> None:
        self._places = geometry.places
        # The rows of one window share counters, and two clocks pass between one frame's last row and the next's first.
        self._rows_apart = geometry.design.pooler.window + write_delay - 2
        pulses_in = dict.fromkeys(("may_begin", "frozen", "fetched", "scanned", "ended"), In(1))
        pulses_out = ("began", "idle", "start", "training", "adapt", "adapted", "lesson", "refused")
        super().__init__(
            {
                "frames": In(stream.Signature(frame_info_layout(interface))),
                "extent": In(extent_layout(geometry)),
                **pulses_in,
                **dict.fromkeys(pulses_out, Out(1)),
                "label": Out(interface.label_bits),
                "flags": Out(FLAGS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        info, bottom = held("info", self.frames.payload.shape()), held("bottom", self.extent.bottom.shape())
        launch, apart = Signal(name="launch"), Signal(name="apart")
        in_flight = occupancy(m, "in_flight", self._places, launch, self.ended)[0]
        malformed = named(m, "malformed", is_malformed(info.flags))
        may_follow = named(m, "may_follow", Mux(info.flags.train, self.training & apart, ~self.training))
        m.d.comb += [self.label.eq(info.label), self.start.eq(launch), self.lesson.eq(launch & info.flags.train)]
        m.d.comb += self.flags.eq(Mux(self.refused, info.flags, 0))
        with m.If(~self.refused):
            m.d.comb += self.flags.train.eq(self.training)
        m.d.sync += [self.began.eq(0), self.adapted.eq(0), apart.eq(0)]
        with m.If(launch):
            m.d.sync += [bottom.eq(self.extent.bottom), self.training.eq(info.flags.train)]

        with m.FSM(name="sequencer"):
            with m.State("idle"):
                m.d.comb += self.idle.eq(~in_flight)
                m.d.sync += info.eq(self.frames.payload)
                with m.If(self.frames.valid & self.may_begin):
                    m.d.sync += self.began.eq(1)
                    m.next = "decode"
            with m.State("decode"):
                m.d.sync += apart.eq(bottom >= self.extent.top + self._rows_apart)
                with m.If(malformed), m.If(~in_flight):
                    m.next = "refuse"
                with m.Elif(info.flags.train & ~self.frozen), m.If(~in_flight):
                    m.d.comb += self.start.eq(1)
                    m.d.sync += self.adapt.eq(1)
                    m.next = "adapt"
                with m.Elif(~in_flight | may_follow):
                    m.d.comb += launch.eq(1)
                    m.next = "scan"
            with m.State("adapt"), m.If(self.scanned):
                m.d.comb += launch.eq(1)
                m.d.sync += [self.adapt.eq(0), self.adapted.eq(1)]
                m.next = "scan"
            with m.State("scan"), m.If(self.fetched):
                m.d.comb += self.frames.ready.eq(1)
                m.next = "idle"
            with m.State("refuse"):
                m.d.comb += [self.refused.eq(1), self.frames.ready.eq(1)]
                m.next = "idle"
        return m
