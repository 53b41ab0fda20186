"""Steering frames and commands to the memory."""

from amaranth.hdl import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.blocks.pipeline import Position, held, named
from htmtwin.hdl.blocks.streams import FLAGS, control_members, frame_info_layout, is_malformed, pulse
from htmtwin.hdl.cores.block.geometry import Geometry
from htmtwin.hdl.cores.block.layouts import ACTIONS, step_layout
from htmtwin.hdl.interface import Interface, Operation


class Controller(wiring.Component):
    """Runs one job at a time, a word a clock, with no gap between frames.

    A job trains on a frame, matches one, drops a malformed one, clears a class, or reads or writes one counter.
    A frame is taken only while `result_room` is high. A command goes before waiting frames and runs alone, on an empty
    memory pipeline, so `slot` and `value` can simply hold still for it. Commands take the same steps through the
    memory as frames do, which is why this is not the other cores' `ControlPort`.
    """

    def __init__(self, geometry: Geometry, interface: Interface, *, clear_on_reset: bool) -> None:
        self._geometry, self._clear_on_reset = geometry, clear_on_reset
        super().__init__(
            {
                "frames": In(stream.Signature(frame_info_layout(interface))),
                "result_room": In(1),
                **control_members(interface.state_bits, interface.address_bits),
                "actions": Out(ACTIONS),
                "step": Out(step_layout(geometry)),
                "slot": Out(geometry.slot_bits),
                "value": Out(geometry.design.memory.bits),
                "memory_busy": In(1),
                "read_back": In(pulse(interface.state_bits)),
                "clearing": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        geometry, actions, step = self._geometry, self.actions, self.step
        classes, words = geometry.design.classes, geometry.words
        command, info, reply = self.commands.payload, self.frames.payload, self.replies.payload
        fields = {"slot": geometry.slot_bits, "word": geometry.word_bits, "label": geometry.class_bits}
        address = data.StructLayout(fields)(command.address)

        words_left = held("words_left")  # after this one, if there is a job
        running = named(m, "running", actions.active & words_left)
        starting = Signal(init=not self._clear_on_reset)  # with no sweep to do so, it keeps frames out during reset
        sweep_pending = Signal(init=self._clear_on_reset)
        executing = Signal()
        command_waits = Signal()

        idle = named(m, "idle", ~sweep_pending & ~executing)
        quiet = named(m, "quiet", ~self.memory_busy & ~actions.active)
        m.d.sync += command_waits.eq(self.commands.valid & ~self.replies.valid & idle)
        m.d.comb += [
            self.commands.ready.eq(command_waits & idle & quiet),
            self.frames.ready.eq(~running & idle & ~command_waits & self.result_room),
            step.last.eq(~words_left),
            self.clearing.eq(sweep_pending | actions.clear | starting),
        ]
        m.d.sync += starting.eq(0)
        swept = Position(m, "swept", classes, sweep_pending & ~running)
        label, word = held("label", geometry.class_bits), held("word", geometry.word_bits)
        flags, slot = held("flags", FLAGS), held("chosen_slot", geometry.slot_bits)
        m.d.comb += [step.label.eq(label), step.word.eq(word), step.flags.eq(flags), self.slot.eq(slot)]

        with m.If(running):
            m.d.sync += [word.eq(word + 1), words_left.eq(word != max(words - 2, 0))]
        with m.Else():
            m.d.sync += [actions.eq(0), words_left.eq(0), word.eq(0), label.eq(info.label), flags.eq(info.flags)]
            with m.If(sweep_pending):
                m.d.sync += [actions.active.eq(1), actions.clear.eq(1), label.eq(swept.value), words_left.eq(words > 1)]
                m.d.sync += sweep_pending.eq(~swept.last)
            with m.Elif(command_waits):
                m.d.sync += [label.eq(address.label), word.eq(address.word)]
            with m.If(self.frames.valid & self.frames.ready):
                well_formed = named(m, "well_formed", ~is_malformed(info.flags))
                m.d.sync += [actions.active.eq(1), actions.frame.eq(1), words_left.eq(well_formed if words > 1 else 0)]
                m.d.sync += [
                    actions.train.eq(well_formed & info.flags.train),
                    actions.match.eq(well_formed & ~info.flags.train),
                ]

        with m.If(self.commands.valid & self.commands.ready):
            bounds = ((address.slot, geometry.slots), (address.word, words), (address.label, classes))
            mapped = 1
            for field, count in bounds:
                mapped &= field < count if count < 1 << len(field) else 1
            m.d.sync += [executing.eq(1), slot.eq(address.slot), self.value.eq(command.value), reply.eq(0)]
            with m.If(command.operation == Operation.CLEAR):
                m.d.sync += [sweep_pending.eq(1), self.value.eq(0)]
            with m.Elif(mapped & (command.operation == Operation.READ)):
                m.d.sync += [actions.active.eq(1), actions.read.eq(1)]
            with m.Elif(mapped & (command.operation == Operation.WRITE)):
                m.d.sync += [actions.active.eq(1), actions.write.eq(1)]
            with m.Else():
                m.d.sync += reply.refused.eq(1)
        with m.If(self.read_back.valid):
            m.d.sync += reply.value.eq(self.read_back.payload)
        with m.If(executing & quiet & ~sweep_pending):
            m.d.sync += [executing.eq(0), self.replies.valid.eq(1)]
        with m.If(self.replies.valid & self.replies.ready):
            m.d.sync += self.replies.valid.eq(0)
        return m
