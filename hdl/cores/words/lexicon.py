"""The lexicon's memory, the margins and the port that loads them."""

from amaranth.hdl import Module, Mux, Signal, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.bits import pack
from htmtwin.hdl.blocks.addresses import AddressMap, Unit
from htmtwin.hdl.blocks.control import ControlPort
from htmtwin.hdl.blocks.pipeline import Stages, named, ram
from htmtwin.hdl.blocks.streams import control_members
from htmtwin.hdl.cores.words.interface import Contents, WordInterface
from htmtwin.hdl.interface import index_bits

STAGES = Stages(read=1, fetch=1, out=1)


class Lexicon(wiring.Component):
    """Gives the `codes` in `slot` two clocks later. Its RAM has `entries` words of `length` codes, which reset keeps.

    A command is taken only while `searching` is low, and no search may begin while it is `busy`. To the control port
    the slots, the margins and any edits' costs are one list, of which a clear empties only the slots.
    """

    LATENCY = STAGES.clocks("read", "out")

    def __init__(self, interface: WordInterface, contents: Contents) -> None:
        self._interface, self._contents = interface, contents
        design = interface.design
        super().__init__(
            {
                **control_members(interface.value_bits, interface.address_bits),
                "searching": In(1),
                "busy": Out(1),
                "slot": In(index_bits(design.entries)),
                "codes": Out(interface.word_bits),
                **{name: Out(bits) for name, bits in interface.registers.items()},
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, interface, design = Module(), self._interface, self._interface.design
        initial = [pack(codes, design.code_bits) for codes in self._contents.lexicon.tolist()]
        slots = ram(m, "slots", interface.word_bits, design.entries, initial)
        read, write = slots.read_port(), slots.write_port()

        unit = Unit("lexicon", unsigned(max(interface.word_bits, design.cost_bits)), interface.address_count)
        addresses = AddressMap(unit)
        port = addresses.port(unit.name).signature.create(path=("port",))
        control = ControlPort(self, addresses, [port], clear_on_reset=False)
        control.attach(m)
        access, is_write = port.access, named(m, "is_write", port.select & port.access.write)
        is_read = port.select & ~access.write
        m.d.comb += [
            control.idle.eq(~self.searching),
            self.busy.eq(control.wanted | self.commands.valid),
            self.codes.eq(STAGES.delay(m, "codes", read.data, "fetch", "out")),
            read.addr.eq(Mux(port.select, access.word, self.slot)),
            write.addr.eq(access.word),
            write.data.eq(access.value),
            write.en.eq((is_write | access.clear) & (access.word < design.entries)),
            port.answer.valid.eq(is_write | STAGES.delay(m, "is_read", is_read, "read", "out", reset=True)),
            port.answer.payload.eq(self.codes),
        ]
        for address, (name, bits) in enumerate(interface.registers.items(), interface.reject_margin_address):
            stored = Signal(bits, name=f"stored_{name}", init=self._contents.registers[name], reset_less=True)
            m.d.comb += getattr(self, name).eq(stored)
            with m.If(access.word == address):
                m.d.comb += port.answer.payload.eq(stored)
                with m.If(is_write):
                    m.d.sync += stored.eq(access.value)
        return m
