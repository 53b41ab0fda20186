"""Holding a frame's sparse code until the frame is known to be well formed."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.blocks.pipeline import named, ram
from htmtwin.hdl.blocks.streams import flow, frame_info_layout, pulse
from htmtwin.hdl.cores.block.geometry import Geometry
from htmtwin.hdl.cores.block.layouts import code_layout
from htmtwin.hdl.interface import Interface, index_bits


class CodeBuffer(wiring.Component):
    """Stores the codes of up to `frames` frames, a power of two, and offers each one's info once its code is whole.

    `word` selects a word of the oldest frame, which is on `stored` a clock later; `release` drops that frame. A
    malformed frame must change nothing, which only its last beat shows, and a code is far smaller to keep than its
    pixels.
    """

    def __init__(self, geometry: Geometry, interface: Interface, frames: int) -> None:
        self._geometry, self._frames = geometry, frames
        super().__init__(
            {
                "infos": In(pulse(frame_info_layout(interface))),
                "code": In(flow(code_layout(geometry))),
                "waiting": Out(stream.Signature(frame_info_layout(interface))),
                "word": In(geometry.word_bits),
                "stored": Out(code_layout(geometry)),
                "release": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        words, code = self._geometry.words, self.code
        taken = named(m, "taken", self.waiting.valid & self.waiting.ready)

        # Frame counts. Two are a bit wider than a frame's place, so that full differs from empty.
        place_bits = index_bits(self._frames)
        ended, released = Signal(place_bits, name="ended"), Signal(place_bits, name="released")
        coded, offered = Signal(place_bits + 1, name="coded"), Signal(place_bits + 1, name="offered")
        steps = ((ended, self.infos.valid), (coded, code.done), (offered, taken), (released, self.release))
        for count, step in steps:
            with m.If(step):
                m.d.sync += count.eq(count + 1)
        m.d.comb += self.waiting.valid.eq(coded != offered)

        m.submodules.queue = queue = Memory(shape=self.infos.payload.shape().size, depth=self._frames, init=[])
        newest, oldest = queue.write_port(), queue.read_port(domain="comb")
        m.d.comb += [newest.addr.eq(ended), newest.data.eq(self.infos.payload), newest.en.eq(self.infos.valid)]
        m.d.comb += [oldest.addr.eq(offered[:-1]), self.waiting.payload.eq(oldest.data)]

        codes = ram(m, "codes", code.payload.shape().size, words * self._frames)
        write, read = codes.write_port(), codes.read_port()
        written = Signal(self._geometry.word_bits, name="written")
        m.d.sync += written.eq(Mux(code.done, 0, written + code.valid))
        m.d.comb += [
            write.addr.eq(Cat(coded[:-1], written)),
            write.data.eq(code.payload),
            write.en.eq(code.valid),
        ]
        m.d.comb += [read.addr.eq(Cat(released, self.word)), self.stored.eq(read.data)]
        return m
