"""Framing packets and guarding them with a CRC."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.blocks.pipeline import Position, named, ram
from htmtwin.hdl.blocks.streams import pulse
from htmtwin.hdl.board.wire import CRC_BYTES, END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE, HEADER_BYTES

# A packet is its bytes, and then an item with `end` set, which carries none.
ITEM = data.StructLayout({"byte": 8, "end": 1})


class PacketReceiver(wiring.Component):
    """Holds a packet in `size` bytes of RAM, and passes it on, without its CRC, only if all of it came whole.

    A packet that is damaged, too long, or begins while the one before is still being passed on is dropped in silence.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        super().__init__({"received": In(pulse(8)), "packets": Out(stream.Signature(ITEM))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        buffer = ram(m, "buffer", 8, self._size)
        read, write = buffer.read_port(), buffer.write_port()
        raw, item = self.received.payload, self.packets.payload
        filled, length, passed = (Signal(range(self._size + 1), name=name) for name in ("filled", "length", "passed"))
        escaped, spoiled, holding = Signal(), Signal(), Signal()

        byte = named(m, "byte", Mux(escaped, Mux(raw == ESCAPED_END, END, ESCAPE), raw))
        m.d.comb += [crc.data.eq(byte), crc.valid.eq(write.en), write.addr.eq(filled), write.data.eq(byte)]
        with m.If(self.received.valid):
            m.d.sync += escaped.eq(raw == ESCAPE)
            with m.If(raw == END):
                m.d.comb += crc.start.eq(1)
                m.d.sync += [filled.eq(0), spoiled.eq(0)]
                with m.If(crc.match_detected & ~spoiled & (filled >= HEADER_BYTES + CRC_BYTES)):
                    m.d.sync += [holding.eq(1), length.eq(filled - CRC_BYTES), passed.eq(0)]
            with m.Elif(holding | (filled == self._size)):
                m.d.sync += spoiled.eq(1)
            with m.Elif(raw != ESCAPE):
                m.d.comb += write.en.eq(1)
                m.d.sync += filled.eq(filled + 1)

        m.d.comb += [read.addr.eq(passed), item.byte.eq(read.data)]
        m.d.sync += [item.end.eq(passed == length), self.packets.valid.eq(holding)]
        with m.If(self.packets.valid & self.packets.ready):
            m.d.sync += [self.packets.valid.eq(0), passed.eq(passed + 1), holding.eq(~item.end)]
        return m


class PacketSender(wiring.Component):
    """Adds a packet's CRC and frames it, with END before it too, which cuts off any noise on the line."""

    def __init__(self) -> None:
        super().__init__({"packets": In(stream.Signature(ITEM)), "sent": Out(stream.Signature(8))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        item, sent = self.packets.payload, self.sent
        byte, held, escaped, closing = Signal(8), Signal(), Signal(), Signal()
        sealed = Position(m, "sealed", CRC_BYTES, closing)

        special = named(m, "special", (byte == END) | (byte == ESCAPE))
        stand_in = Mux(escaped, Mux(byte == END, ESCAPED_END, ESCAPED_ESCAPE), ESCAPE)
        m.d.comb += [crc.data.eq(item.byte), sent.valid.eq(held), sent.payload.eq(Mux(special, stand_in, byte))]
        with m.If(held & sent.ready):
            m.d.sync += [escaped.eq(special & ~escaped), held.eq(special & ~escaped)]

        with m.FSM():
            with m.State("open"):
                m.d.comb += [sent.valid.eq(self.packets.valid), sent.payload.eq(END), crc.start.eq(1)]
                with m.If(sent.valid & sent.ready):
                    m.next = "bytes"
            with m.State("bytes"), m.If(~held):
                m.d.comb += [self.packets.ready.eq(1), crc.valid.eq(self.packets.valid & ~item.end)]
                m.d.sync += [byte.eq(item.byte), held.eq(crc.valid)]
                with m.If(self.packets.valid & item.end):
                    m.next = "crc"
            with m.State("crc"), m.If(~held):
                m.d.comb += closing.eq(1)
                m.d.sync += [byte.eq(crc.crc.word_select(sealed.value, 8)), held.eq(1)]
                with m.If(sealed.last):
                    m.next = "close"
            with m.State("close"), m.If(~held):
                m.d.comb += [sent.valid.eq(1), sent.payload.eq(END)]
                with m.If(sent.ready):
                    m.next = "open"
        return m
