"""The control port."""

from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Stages, register
from htmtwin.hdl.blocks.streams import command_layout, reply_layout
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.cores.recognizer.layouts import access_layout, answer_signature, unit_members
from htmtwin.hdl.interface import Interface, Operation

# Clocks after a sweep in which its last words are still on their way to the memories.
SETTLE = 5

# The stages in which a command's address is looked up.
STAGES = Stages(take=1, check=1, select=1, decode=1)


class Control(wiring.Component):
    """Runs one command at a time, once the pipeline is `idle`; `wanted` keeps further frames from beginning.

    A read or write takes about 10 clocks in a bank and 10 + a patch's pixels in the codebook. A clear takes
    `geometry.sweep_length`.
    """

    def __init__(self, geometry: Geometry, interface: Interface, *, clear_on_reset: bool) -> None:
        self._geometry, self._clear_on_reset = geometry, clear_on_reset
        super().__init__(
            {
                "commands": In(stream.Signature(command_layout(interface))),
                "replies": Out(stream.Signature(reply_layout(interface))),
                "idle": In(1),
                "wanted": Out(1, init=1),
                "clearing": Out(1, init=1),
                "access": Out(access_layout(geometry)),
                "select": Out(geometry.units),
                "answers": In(answer_signature(geometry)).array(geometry.units),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        geometry, access, reply = self._geometry, self.access, self.replies.payload
        command = Signal.like(self.commands.payload, name="command", reset_less=True)
        address = geometry.address(command.address)
        reply_due = Signal(name="reply_due")  # it is not after the clear that follows reset
        in_range = STAGES.delay(m, "in_range", Cat(self._in_range(address)), "check", "select")
        mapped = STAGES.delay(m, "mapped", in_range.bit_select(address.unit, 1), "select", "decode")
        decoded = STAGES.delay(m, "valid", self.commands.ready, "take", "decode", reset=True)
        answered = register(m, "answered", Cat(answer.valid for answer in self.answers).any(), reset=True)
        answer = register(m, "answer", Array(answer.payload for answer in self.answers)[address.unit])
        sweep_last = register(m, "sweep_last", access.clear & (access.index == geometry.sweep_length - 2), reset=True)
        swept = register(m, "swept", sweep_last, SETTLE, reset=True)
        m.d.sync += [self.select.eq(0), self.wanted.eq(1)]

        with m.FSM(init="clear" if self._clear_on_reset else "idle", name="control"):
            with m.State("idle"):
                asked = self.commands.valid & ~self.replies.valid
                m.d.sync += [self.wanted.eq(asked), self.clearing.eq(0), access.write.eq(0)]
                with m.If(asked & self.wanted & self.idle):
                    m.next = "take"
            with m.State("take"):
                m.d.comb += self.commands.ready.eq(1)
                m.d.sync += [command.eq(self.commands.payload), reply_due.eq(1), reply.eq(0)]
                m.next = "decode"
            with m.State("decode"), m.If(decoded):
                m.d.sync += [
                    access.part.eq(address.part),
                    access.index.eq(address.index),
                    access.value.eq(command.value),
                ]
                with m.If(command.operation == Operation.CLEAR):
                    m.next = "clear"
                with m.Elif(mapped & (command.operation != Operation.RESERVED)):
                    m.d.sync += [
                        self.select.eq(1 << address.unit),
                        access.write.eq(command.operation == Operation.WRITE),
                    ]
                    m.next = "access"
                with m.Else():
                    m.d.sync += [reply.refused.eq(1), self.replies.valid.eq(1)]
                    m.next = "idle"
            with m.State("access"), m.If(answered):
                m.d.sync += [reply.value.eq(Mux(access.write, 0, answer)), self.replies.valid.eq(1)]
                m.next = "idle"
            with m.State("clear"):
                m.d.sync += [access.eq(0), access.clear.eq(1), self.clearing.eq(1)]
                m.next = "sweep"
            with m.State("sweep"):
                m.d.sync += [access.index.eq(access.index + 1), access.clear.eq(access.clear & ~sweep_last)]
                with m.If(swept):
                    m.d.sync += self.replies.valid.eq(reply_due)
                    m.next = "idle"
        with m.If(self.replies.valid & self.replies.ready):
            m.d.sync += self.replies.valid.eq(0)
        return m

    def _in_range(self, address: Bits) -> list[Bits]:
        """For each unit, whether it has this index and part."""
        geometry, design = self._geometry, self._geometry.design
        index, part = address.index, address.part
        levels = [
            (index < level.depth) & (index[: level.branch_bits] < level.branches) & (part < design.pooler.patch_pixels)
            for level in geometry.levels
        ]
        banks = [(index < bank.depth) & (part < design.classes) for bank in geometry.banks]
        return [(index == 0) & (part == 0), *levels, *banks]


class FrameCount(wiring.Component):
    """Counts the frames that have `adapted` the codebook, which is `frozen` once there have been enough."""

    def __init__(self, geometry: Geometry, initial: int) -> None:
        self._geometry, self._initial = geometry, initial
        super().__init__({"adapted": In(1), "frozen": Out(1), **unit_members(geometry)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        count = Signal(self._geometry.frame_count_bits, name="count", init=self._initial, reset_less=True)
        with m.If(self.access.clear | (self.select & self.access.write)):
            m.d.sync += count.eq(self.access.value)
        with m.Elif(self.adapted):
            m.d.sync += count.eq(count + 1)
        m.d.sync += self.frozen.eq(count >= self._geometry.design.pooler.freeze_after)
        m.d.comb += [self.answer.valid.eq(self.select), self.answer.payload.eq(count)]
        return m
