"""The control port, by which a host reads, writes and clears a core's state."""

from collections.abc import Iterable

from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from htmtwin.hdl.aliases import Channel
from htmtwin.hdl.blocks.addresses import AddressMap
from htmtwin.hdl.blocks.pipeline import held, named, register
from htmtwin.hdl.interface import Operation

# Clocks after a sweep in which its last words may still be on their way to a memory.
SETTLE = 5


class ControlPort(wiring.Component):
    """Serves a `core`'s `commands` and `replies` from its `memories`, each of which is a member made by
    `addresses.port`. A unit that is not among them is refused. With `clear_on_reset`, reset begins a clear.

    A command runs alone: the core must begin no frame while `wanted` is high, and raise `idle` once none is using the
    memories. So the port can borrow the memories' own read and write ports, and needs no arbiter. `clearing` is high
    during reset and during a sweep. A command takes 5 clocks and those of its memory.
    """

    def __init__(
        self, core: wiring.Component, addresses: AddressMap, memories: Iterable[Channel], *, clear_on_reset: bool
    ) -> None:
        self._core, self._addresses, self._clear_on_reset = core, addresses, clear_on_reset
        self._memories = {f"unit_{memory.signature.unit.name}": memory for memory in memories}
        super().__init__(
            {
                "commands": core.signature.members["commands"],
                "replies": core.signature.members["replies"],
                "idle": In(1),
                "wanted": Out(1, init=1),
                "clearing": Out(1, init=1),
                **{name: In(memory.signature) for name, memory in self._memories.items()},
            }
        )

    def attach(self, m: Module) -> None:
        """Put the port into the core's module, and wire it to the core's streams and memories."""
        m.submodules.control = self
        connect(m, flipped(self._core.commands), self.commands)
        connect(m, self.replies, flipped(self._core.replies))
        for name, memory in self._memories.items():
            connect(m, getattr(self, name), memory)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        addresses, command, reply = self._addresses, self.commands.payload, self.replies.payload
        ports = [getattr(self, name) for name in self._memories]
        address, access = addresses.layout(command.address), Signal(addresses.access, name="access")
        operation, number = held("operation", 2), held("unit", addresses.layout["unit"].width or 1)
        select, reply_due = Signal(len(ports), name="select"), Signal(name="reply_due")  # none is, after reset
        m.d.comb += [port.access.eq(access) for port in ports]
        m.d.comb += Cat(port.select for port in ports).eq(select)

        units = [port.signature.unit for port in ports]
        holds = ((number == addresses.numbers[unit.name]) & unit.holds(access.word, access.lane) for unit in units)
        holder = register(m, "holder", Cat(holds))
        answers = {unit.name: port.answer.payload for unit, port in zip(units, ports, strict=True)}
        answer = named(m, "answer", Array(answers.get(name, 0) for name in addresses.units)[number])
        sweep_last = register(m, "sweep_last", access.clear & (access.word == addresses.sweep_length - 2), reset=True)
        swept = register(m, "swept", sweep_last, SETTLE, reset=True)
        m.d.sync += [select.eq(0), self.wanted.eq(1)]
        with m.If(self.replies.ready):
            m.d.sync += self.replies.valid.eq(0)

        with m.FSM(init="clear" if self._clear_on_reset else "idle", name="control"):
            with m.State("idle"):
                asked = named(m, "asked", self.commands.valid & ~self.replies.valid)
                m.d.sync += [self.wanted.eq(asked), self.clearing.eq(0)]
                # A command holds still while it is offered, so it is copied now and `holder` has a clock of its own.
                m.d.sync += [operation.eq(command.operation), number.eq(address.unit), access.value.eq(command.value)]
                m.d.sync += [access.word.eq(address.word), access.lane.eq(address.lane)]
                with m.If(asked & self.wanted & self.idle):
                    m.next = "take"
            with m.State("take"):
                m.d.comb += self.commands.ready.eq(1)
                m.d.sync += [reply_due.eq(1), reply.eq(0)]
                m.next = "decode"
            with m.State("decode"):
                with m.If(operation == Operation.CLEAR):
                    m.next = "clear"
                with m.Elif(holder.any() & (operation != Operation.RESERVED)):
                    m.d.sync += [select.eq(holder), access.write.eq(operation == Operation.WRITE)]
                    m.next = "access"
                with m.Else():
                    m.d.sync += [reply.refused.eq(1), self.replies.valid.eq(1)]
                    m.next = "idle"
            with m.State("access"):
                m.d.sync += reply.value.eq(Mux(access.write, 0, answer))
                with m.If(Cat(port.answer.valid for port in ports).any()):
                    m.d.sync += [access.write.eq(0), self.replies.valid.eq(1)]
                    m.next = "idle"
            with m.State("clear"):
                m.d.sync += [access.eq(0), access.clear.eq(1), self.clearing.eq(1)]
                m.next = "sweep"
            with m.State("sweep"):
                m.d.sync += [access.word.eq(access.word + 1), access.clear.eq(access.clear & ~sweep_last)]
                with m.If(swept):
                    m.d.sync += self.replies.valid.eq(reply_due)
                    m.next = "idle"
        return m
