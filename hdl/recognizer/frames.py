"""Holding binarised frames, so that they can be checked first and scanned more than once."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import In, Out

from htmtwin.design import RecognizerDesign
from htmtwin.hdl.interface import Interface, index_bits
from htmtwin.hdl.pipeline import Position, ram, register
from htmtwin.hdl.streams import flow, pixels_layout, ticket_layout

FRAMES = 2


class FrameBuffer(wiring.Component):
    """Stores two frames at one bit a pixel, and offers each one's ticket once it is whole.

    While `read` is high, row `row` of the oldest frame is on `ink` a clock later. Taking a ticket drops that frame.
    """

    def __init__(self, design: RecognizerDesign, interface: Interface) -> None:
        self._design = design
        super().__init__(
            {
                "pixels": In(flow(pixels_layout(interface))),
                "ticket": In(ticket_layout(interface)),
                "waiting": Out(stream.Signature(ticket_layout(interface))),
                "read": In(1),
                "row": In(index_bits(design.image.height)),
                "ink": Out(design.image.width),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        design, pixels = self._design, self.pixels
        beat = Position(m, "beat", design.image.width // design.lanes, pixels.valid, pixels.done)
        gathered = Signal(design.image.width, reset_less=True)
        with m.If(pixels.valid):
            m.d.sync += gathered.eq(
                Cat(gathered[design.lanes :], *(lane >= design.ink_level for lane in pixels.payload))
            )
        row_whole = register(m, "row_whole", pixels.valid & beat.last, reset=True)
        frame_whole = register(m, "frame_whole", pixels.done, reset=True)
        written = Position(m, "written", design.image.height, row_whole, frame_whole)

        m.submodules.tickets = tickets = SyncFIFO(width=self.ticket.shape().size, depth=FRAMES)
        m.d.comb += [tickets.w_en.eq(frame_whole), tickets.w_data.eq(register(m, "late_ticket", self.ticket))]
        wiring.connect(m, tickets.r_stream, wiring.flipped(self.waiting))
        newest = Position(m, "newest", FRAMES, frame_whole)
        oldest = Position(m, "oldest", FRAMES, self.waiting.valid & self.waiting.ready)

        rows = ram(m, "rows", design.image.width, FRAMES << len(self.row))
        write, read = rows.write_port(), rows.read_port()
        m.d.comb += [write.addr.eq(Cat(newest.value, written.value)), write.data.eq(gathered), write.en.eq(row_whole)]
        m.d.comb += [read.addr.eq(Cat(oldest.value, self.row)), read.en.eq(self.read), self.ink.eq(read.data)]
        return m
