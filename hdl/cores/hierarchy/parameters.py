"""The memories that hold the parameters, and the control port that loads and reads them."""

from collections.abc import Mapping

from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.hdl.blocks.pipeline import named, ram, register
from htmtwin.hdl.blocks.streams import command_layout, reply_layout
from htmtwin.hdl.cores.hierarchy.geometry import Geometry, Unit
from htmtwin.hdl.interface import Interface, Operation, index_bits

READ_LATENCY = 3


def read_port(unit: Unit) -> wiring.Signature:
    """As its user sees it: `data` is the word at `addr`, `READ_LATENCY` clocks after `en`."""
    word = data.ArrayLayout(unit.shape, unit.lanes)
    return wiring.Signature({"en": Out(1), "addr": Out(index_bits(unit.depth)), "data": In(word)})


def access_layout(geometry: Geometry) -> data.StructLayout:
    """A write while `clear` is set goes to every lane of every unit."""
    lane, word = (geometry.address[name].width for name in ("lane", "word"))
    return data.StructLayout({"lane": lane, "word": word, "value": geometry.value_bits, "write": 1, "clear": 1})


class ParameterMemory(wiring.Component):
    """A RAM for each lane of a unit. `select` borrows it for an `access`, and `answer` is then the value there."""

    def __init__(self, geometry: Geometry, unit: Unit, state: Mapping[str, Ints] | None) -> None:
        self._unit, self._state = unit, state
        super().__init__(
            {
                "port": In(read_port(unit)),
                "access": In(access_layout(geometry)),
                "select": In(1),
                "answer": Out(unit.shape),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        unit, access, port = self._unit, self.access, self.port
        borrowed = named(m, "borrowed", self.select | access.clear)
        addr = register(m, "addr", Mux(borrowed, access.word[: len(port.addr)], port.addr))
        reading = register(m, "reading", port.en | (self.select & ~access.write))
        lane = access.lane[: (unit.lanes - 1).bit_length()]
        contents = None if self._state is None else unit.contents(self._state)
        words = []
        for at in range(unit.lanes):
            init = () if contents is None else contents[:, at].tolist()
            memory = ram(m, f"lane{at}", unit.shape.width, unit.depth, init)
            read, write = memory.read_port(), memory.write_port()
            chosen = access.clear | (self.select & access.write & (lane == at))
            m.d.comb += [read.addr.eq(addr), read.en.eq(reading), write.addr.eq(addr), write.data.eq(access.value)]
            m.d.comb += write.en.eq(register(m, f"writing{at}", chosen, reset=True))
            words.append(register(m, f"word{at}", read.data))
        m.d.comb += [port.data.eq(Cat(words)), self.answer.eq(register(m, "chosen", Array(words)[lane]))]
        return m


class Control(wiring.Component):
    """Runs one command at a time, once the core is `idle`; `wanted` keeps further frames from beginning.

    A write takes 5 clocks and a read 11. A clear takes `geometry.sweep_length`.
    """

    def __init__(self, geometry: Geometry, interface: Interface, *, clear_on_reset: bool) -> None:
        self._geometry, self._clear_on_reset = geometry, clear_on_reset
        answers = data.StructLayout({name: unit.shape for name, unit in geometry.units.items()})
        super().__init__(
            {
                "commands": In(stream.Signature(command_layout(interface))),
                "replies": Out(stream.Signature(reply_layout(interface))),
                "idle": In(1),
                "wanted": Out(1, init=1),
                "access": Out(access_layout(geometry)),
                "select": Out(len(geometry.units)),
                "answers": In(answers),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        geometry, access, reply = self._geometry, self.access, self.replies.payload
        command, units = self.commands.payload, list(geometry.units.values())
        address = geometry.address(command.address)
        operation, unit = Signal(2, reset_less=True), Signal.like(address.unit, name="unit", reset_less=True)
        commanded = Signal()
        holds = [
            (unit == at) & (access.word < each.depth) & (access.lane < each.lanes) for at, each in enumerate(units)
        ]
        holder = named(m, "holder", Cat(holds))
        answer = register(m, "answer", Array(self.answers[each.name] for each in units)[unit])
        answered = register(m, "answered", self.select.any() & ~access.write, READ_LATENCY + 2, reset=True)
        m.d.sync += [self.select.eq(0), self.wanted.eq(1)]
        with m.If(self.replies.ready):
            m.d.sync += self.replies.valid.eq(0)

        with m.FSM(init="clear" if self._clear_on_reset else "idle"):
            with m.State("idle"):
                asked = named(m, "asked", self.commands.valid & ~self.replies.valid)
                m.d.sync += self.wanted.eq(asked)
                with m.If(asked & self.wanted & self.idle):
                    m.next = "take"
            with m.State("take"):
                m.d.comb += self.commands.ready.eq(1)
                m.d.sync += [operation.eq(command.operation), unit.eq(address.unit), commanded.eq(1), reply.eq(0)]
                m.d.sync += [access.word.eq(address.word), access.lane.eq(address.lane), access.value.eq(command.value)]
                m.next = "decode"
            with m.State("decode"):
                m.d.sync += access.write.eq(operation == Operation.WRITE)
                with m.If(operation == Operation.CLEAR):
                    m.next = "clear"
                with m.Else():
                    m.d.sync += self.select.eq(Mux(operation == Operation.RESERVED, 0, holder))
                    m.next = "access"
            with m.State("access"):
                m.d.sync += reply.refused.eq(~self.select.any())
                with m.If(self.select.any() & ~access.write):
                    m.next = "read"
                with m.Else():
                    m.d.sync += self.replies.valid.eq(1)
                    m.next = "idle"
            with m.State("read"), m.If(answered):
                m.d.sync += [reply.value.eq(answer), self.replies.valid.eq(1)]
                m.next = "idle"
            with m.State("clear"):
                m.d.sync += [access.word.eq(0), access.value.eq(0), access.clear.eq(1)]
                m.next = "sweep"
            with m.State("sweep"):
                m.d.sync += access.word.eq(access.word + 1)
                with m.If(access.word == geometry.sweep_length - 1):
                    m.d.sync += [access.clear.eq(0), self.replies.valid.eq(commanded)]
                    m.next = "idle"
        return m
