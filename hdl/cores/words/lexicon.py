"""The lexicon's memory, the margins and the port that loads them."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.bits import pack
from htmtwin.hdl.blocks.pipeline import Position, held, ram, register
from htmtwin.hdl.cores.words.interface import Contents, WordInterface
from htmtwin.hdl.interface import Operation, index_bits


class Lexicon(wiring.Component):
    """Gives the `codes` in `slot` two clocks later. Its RAM has `entries` words of `length` codes, which reset keeps.

    A command is taken only while `searching` is low, and no search may begin while it is `busy`. A read or a write
    takes five clocks, and a clear one more for each slot.
    """

    LATENCY = 2

    def __init__(self, interface: WordInterface, contents: Contents) -> None:
        self._interface, self._contents = interface, contents
        design = interface.design
        super().__init__(
            {
                "commands": In(stream.Signature(interface.layout("s_lex"))),
                "replies": Out(stream.Signature(interface.layout("m_lex"))),
                "searching": In(1),
                "busy": Out(1),
                "slot": In(index_bits(design.entries)),
                "codes": Out(interface.word_bits),
                "reject_margin": Out(design.cost_bits),
                "check_margin": Out(design.cost_bits),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        interface, design, reply = self._interface, self._interface.design, self.replies.payload
        initial = [pack(codes, design.code_bits) for codes in self._contents.lexicon.tolist()]
        slots = ram(m, "slots", interface.word_bits, design.entries, initial)
        read, write = slots.read_port(), slots.write_port()
        reject = Signal(design.cost_bits, init=self._contents.reject_margin, reset_less=True)
        check = Signal(design.cost_bits, init=self._contents.check_margin, reset_less=True)
        margins = {interface.reject_margin_address: reject, interface.check_margin_address: check}

        command = held("command", self.commands.payload.shape())
        is_slot, clearing = command.tdest < design.entries, Signal()
        fetching = Signal()
        swept = Position(m, "swept", design.entries, clearing)
        m.d.comb += [
            self.reject_margin.eq(reject),
            self.check_margin.eq(check),
            self.codes.eq(register(m, "stored", read.data)),
            read.addr.eq(Mux(fetching, command.tdest, self.slot)),
            write.addr.eq(Mux(clearing, swept.value, command.tdest)),
            write.data.eq(Mux(clearing, 0, command.tdata)),
            self.busy.eq(1),
        ]
        with m.FSM():
            with m.State("idle"):
                m.d.comb += [self.busy.eq(self.commands.valid), self.commands.ready.eq(~self.searching)]
                with m.If(self.commands.valid & self.commands.ready):
                    m.d.sync += [command.eq(self.commands.payload), reply.eq(0)]
                    m.next = "decode"
            with m.State("decode"):
                m.next = "reply"
                with m.If(command.tuser == Operation.CLEAR):
                    m.next = "clear"
                with m.Elif((command.tuser == Operation.RESERVED) | (command.tdest > interface.check_margin_address)):
                    m.d.sync += reply.tuser.eq(1)
                with m.Elif(command.tuser == Operation.READ):
                    m.d.comb += fetching.eq(is_slot)
                    m.next = "fetch"
                with m.Else():
                    m.d.comb += write.en.eq(is_slot)
                    for address, margin in margins.items():
                        with m.If(command.tdest == address):
                            m.d.sync += margin.eq(command.tdata)
            with m.State("fetch"):
                m.next = "read"
            with m.State("read"):
                m.d.sync += reply.tdata.eq(self.codes)
                for address, margin in margins.items():
                    with m.If(command.tdest == address):
                        m.d.sync += reply.tdata.eq(margin)
                m.next = "reply"
            with m.State("clear"):
                m.d.comb += [clearing.eq(1), write.en.eq(1)]
                with m.If(swept.last):
                    m.next = "reply"
            with m.State("reply"):
                m.d.comb += self.replies.valid.eq(1)
                with m.If(self.replies.ready):
                    m.next = "idle"
        return m
