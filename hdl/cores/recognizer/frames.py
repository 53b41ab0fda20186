"""Holding binarised frames, so that they can be checked first and scanned more than once."""

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.blocks.pipeline import Position, Stages, held, named, ram, register
from htmtwin.hdl.blocks.streams import flow, frame_info_layout, pixels_layout
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.cores.recognizer.layouts import extent_layout
from htmtwin.hdl.interface import Interface, index_bits

STAGES = Stages(gather=1, write=1, offer=1)


class FrameBuffer(wiring.Component):
    """Stores `geometry.places` frames at one bit a pixel, and offers each one's info once it is whole.

    While `read` is high, row `row` of the oldest frame is on `ink` a clock later. That frame's `extent` follows its
    info by a clock. Taking the info drops the frame.
    """

    def __init__(self, geometry: Geometry, interface: Interface) -> None:
        self._geometry, image = geometry, geometry.design.image
        super().__init__(
            {
                "pixels": In(flow(pixels_layout(interface))),
                "info": In(frame_info_layout(interface)),
                "frames": Out(stream.Signature(frame_info_layout(interface))),
                "extent": Out(extent_layout(geometry)),
                "read": In(1),
                "row": In(index_bits(image.height)),
                "ink": Out(image.width),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design, places, pixels = self._geometry.design, self._geometry.places, self.pixels
        beat = Position(m, "beat", design.image.width // design.lanes, pixels.valid, pixels.done)
        gathered = held("gathered", design.image.width)
        with m.If(pixels.valid):
            ink = (lane >= design.ink_level for lane in pixels.payload)
            m.d.sync += gathered.eq(Cat(gathered[design.lanes :], *ink))
        row_done = STAGES.delay(m, "row_done", pixels.valid & beat.last, "gather", "write", reset=True)
        frame_done = STAGES.delay(m, "frame_done", pixels.done, "gather", "write", reset=True)
        write_row = Position(m, "write_row", design.image.height, row_done, frame_done).value
        write_place = Position(m, "write_place", places, frame_done).value
        read_place = Position(m, "read_place", places, self.frames.valid & self.frames.ready).value

        rows = ram(m, "rows", design.image.width, places << len(self.row))
        write, read = rows.write_port(), rows.read_port()
        m.d.comb += [write.addr.eq(Cat(write_place, write_row)), write.data.eq(gathered), write.en.eq(row_done)]
        m.d.comb += [read.addr.eq(Cat(read_place, self.row)), read.en.eq(self.read), self.ink.eq(read.data)]

        extent = Signal.like(self.extent, name="new_extent")
        has_ink = named(m, "has_ink", gathered.any())
        ink_seen, ink_above = Signal(name="ink_seen"), held("ink_above")
        offer = STAGES.delay(m, "frame_done", frame_done, "write", "offer", reset=True)
        with m.If(offer):
            m.d.sync += extent.top.eq(0)
        with m.If(row_done):
            m.d.sync += [ink_seen.eq(ink_seen | has_ink), ink_above.eq(has_ink)]
            with m.If(~ink_seen & ~has_ink):
                m.d.sync += extent.top.eq(write_row)
            with m.If(~ink_seen | has_ink | ink_above):
                m.d.sync += extent.bottom.eq(write_row)
        with m.If(frame_done):
            m.d.sync += ink_seen.eq(0)

        entry = data.StructLayout({"info": self.info.shape(), "extent": self.extent.shape()})
        m.submodules.infos = infos = SyncFIFO(width=entry.size, depth=places)
        oldest = entry(infos.r_data)
        m.d.comb += [
            infos.w_en.eq(offer),
            infos.w_data.eq(Cat(STAGES.delay(m, "info", self.info, "gather", "offer"), extent)),
            infos.r_en.eq(self.frames.ready),
            self.frames.valid.eq(infos.r_rdy),
            self.frames.payload.eq(oldest.info),
            self.extent.eq(register(m, "oldest_extent", oldest.extent)),
        ]
        return m
