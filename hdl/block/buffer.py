"""Holding a frame's sparse code until the frame is known to be well formed."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.block.geometry import Geometry
from htmtwin.hdl.block.layouts import code_layout
from htmtwin.hdl.interface import Interface, index_bits
from htmtwin.hdl.pipeline import Position, named, ram
from htmtwin.hdl.streams import flow, pulse, ticket_layout


class CodeBuffer(wiring.Component):
    """Stores the codes of up to `frames` frames, a power of two, and offers each one's ticket once its code is whole.

    `word` selects a word of the oldest frame, which is on `stored` a clock later; `release` drops that frame.
    """

    def __init__(self, geometry: Geometry, interface: Interface, frames: int) -> None:
        self._geometry, self._frames = geometry, frames
        super().__init__(
            {
                "tickets": In(pulse(ticket_layout(interface))),
                "code": In(flow(code_layout(geometry))),
                "waiting": Out(stream.Signature(ticket_layout(interface))),
                "word": In(geometry.word_bits),
                "stored": Out(code_layout(geometry)),
                "release": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        words, code = self._geometry.words, self.code
        m.submodules.queue = queue = SyncFIFO(width=self.tickets.payload.shape().size, depth=self._frames)
        taken = named(m, "taken", self.waiting.valid & self.waiting.ready)
        m.d.comb += [queue.w_en.eq(self.tickets.valid), queue.w_data.eq(self.tickets.payload)]
        m.d.comb += [queue.r_en.eq(taken), self.waiting.payload.eq(queue.r_data)]

        # Frame counts, a bit wider than a frame's place, so that full differs from empty.
        place_bits = index_bits(self._frames)
        coded, offered, released = Signal(place_bits + 1), Signal(place_bits + 1), Signal(place_bits)
        for count, step in ((coded, code.done), (offered, taken), (released, self.release)):
            with m.If(step):
                m.d.sync += count.eq(count + 1)
        m.d.comb += self.waiting.valid.eq(coded != offered)

        codes = ram(m, "codes", code.payload.shape().size, words * self._frames)
        write, read = codes.write_port(), codes.read_port()
        written = Position(m, "written", words, code.valid, code.done)
        m.d.comb += [
            write.addr.eq(Cat(coded[:-1], written.value)),
            write.data.eq(code.payload),
            write.en.eq(code.valid),
        ]
        m.d.comb += [read.addr.eq(Cat(released, self.word)), self.stored.eq(read.data)]
        return m
