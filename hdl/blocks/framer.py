"""Cutting the pixel stream into frames."""

from amaranth.hdl import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.blocks.pipeline import Position, named, register
from htmtwin.hdl.blocks.streams import beat_layout, flow, frame_info_layout, pixels_layout
from htmtwin.hdl.interface import Interface


class Framer(wiring.Component):
    """Passes on at most a frame's worth of beats up to each TLAST, a clock later, and says what the frame was.

    A frame may begin only while `room` is high, and `opened` pulses when it does. Once begun it stalls only while
    `hold` is high. `frame_info` is valid while `pixels.done` is. The surplus of a long frame is dropped here, so no
    later block can overrun its memory.
    """

    LATENCY = 1

    def __init__(self, interface: Interface) -> None:
        self._interface = interface
        super().__init__(
            {
                "beats": In(stream.Signature(beat_layout(interface))),
                "room": In(1),
                "hold": In(1),
                "opened": Out(1),
                "pixels": Out(flow(pixels_layout(interface))),
                "frame_info": Out(frame_info_layout(interface)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beat, flags = self.beats.payload, self.frame_info.flags
        known = self._interface.known_labels
        in_frame, overrun = Signal(name="in_frame"), Signal(name="overrun")
        taken = named(m, "taken", self.beats.valid & self.beats.ready)
        ended = named(m, "ended", taken & beat.last)
        position = Position(m, "beat", self._interface.design.frame_beats, taken, ended)

        m.d.comb += [self.beats.ready.eq((in_frame | self.room) & ~self.hold), self.opened.eq(taken & ~in_frame)]
        with m.If(taken):
            m.d.sync += [in_frame.eq(~beat.last), overrun.eq((overrun | position.last) & ~beat.last)]
        m.d.sync += [self.pixels.valid.eq(taken & ~overrun), self.pixels.done.eq(ended)]
        m.d.comb += self.pixels.payload.eq(register(m, "pixel_beat", beat.pixels))

        with m.If(~in_frame):
            m.d.sync += [
                self.frame_info.label.eq(beat.label),
                flags.train.eq(beat.train),
                flags.unknown_label.eq(beat.train & (beat.label >= known if known else 1)),
            ]
        m.d.sync += [flags.short.eq(~position.last & ~overrun), flags.long.eq(overrun)]
        return m
