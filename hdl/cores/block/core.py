"""The `block` design's blocks, wired together."""

from collections.abc import Mapping

from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from htmtwin.arrays import Ints
from htmtwin.design import BlockDesign
from htmtwin.hdl.blocks.framer import Framer
from htmtwin.hdl.blocks.pipeline import has_room
from htmtwin.hdl.blocks.results import ResultSender
from htmtwin.hdl.blocks.streams import core_signature, flow, frame_info_layout, pulse, tap
from htmtwin.hdl.cores.block.buffer import CodeBuffer
from htmtwin.hdl.cores.block.controller import Controller
from htmtwin.hdl.cores.block.geometry import Geometry
from htmtwin.hdl.cores.block.inhibition import Inhibition
from htmtwin.hdl.cores.block.layouts import code_layout
from htmtwin.hdl.cores.block.matcher import Matcher
from htmtwin.hdl.cores.block.memory import TemporalMemory
from htmtwin.hdl.cores.block.overlap import Overlap
from htmtwin.hdl.interface import Interface

# Clocks that a place is held beyond the pipelines' own latency: hand-overs into and out of a queue.
HANDOVER = 4


class Learner(wiring.Component):
    """All that follows the pooler: code buffer, controller, temporal memory, matcher and result sender.

    A frame may be `opened` only while there is `room`. Its info comes no later than its code's `done`, which is
    `code_latency` clocks after its last beat. The queues are sized so that frames can follow back to back.
    """

    def __init__(
        self,
        geometry: Geometry,
        code_latency: int,
        state: Mapping[str, Ints] | None = None,
        memory: type[TemporalMemory] = TemporalMemory,
        matcher: type[Matcher] = Matcher,
    ) -> None:
        interface, words, beats = geometry.interface(), geometry.words, geometry.design.frame_beats
        self.matcher = matcher(geometry, interface)
        self.memory = memory(geometry, interface, None if state is None else state["counters"])
        self.controller = Controller(geometry, interface, clear_on_reset=state is None)

        frames_held = -(-(beats + code_latency + words + HANDOVER) // beats)
        self.frames = 1 << (frames_held - 1).bit_length()
        self.buffer = CodeBuffer(geometry, interface, self.frames)
        to_summary = words + self.memory.LATENCY + self.matcher.latency + HANDOVER
        self.result_places = max(
            -(-(to_summary + sent) // max(beats, sent)) for sent in (1, geometry.design.classes + 1)
        )
        self.sender = ResultSender(interface, self.result_places)

        members = core_signature(interface)
        del members["beats"], members["trace_overlap"], members["trace_sdr"]
        frames = {"infos": In(pulse(frame_info_layout(interface))), "code": In(flow(code_layout(geometry)))}
        super().__init__({"room": Out(1), "opened": In(1), **frames, **members})

    def attach(self, m: Module, core: wiring.Component, framer: Framer) -> None:
        """Put it into a core's module and wire both it and the framer to that core, all but `room` and `code`."""
        m.submodules.learner = self
        connect(m, flipped(core.beats), framer.beats)
        for name in ("commands", "replies", "results", "trace_counters", "trace_score", "trace_winner"):
            connect(m, flipped(getattr(core, name)), getattr(self, name))
        m.d.comb += [
            self.opened.eq(framer.opened),
            self.infos.valid.eq(framer.pixels.done),
            self.infos.payload.eq(framer.frame_info),
            *tap(core.trace_sdr, self.code, self.code.payload.bits),
        ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.buffer = buffer = self.buffer
        m.submodules.controller = controller = self.controller
        m.submodules.memory = memory = self.memory
        m.submodules.matcher = matcher = self.matcher
        sender = self.sender
        sender.attach(m, self)

        connect(m, flipped(self.infos), buffer.infos)
        connect(m, flipped(self.code), buffer.code)
        connect(m, buffer.waiting, controller.frames)
        connect(m, flipped(self.commands), controller.commands)
        connect(m, controller.replies, flipped(self.replies))
        connect(m, memory.read_back, controller.read_back)
        connect(m, memory.recalled, matcher.recalled)
        connect(m, matcher.summaries, sender.summaries)
        started = buffer.waiting.valid & buffer.waiting.ready
        m.d.comb += [
            buffer.word.eq(controller.step.word),
            buffer.release.eq(controller.actions.frame & controller.step.last),
            self.room.eq(has_room(m, "frames_held", self.frames, self.opened, buffer.release) & ~controller.clearing),
            controller.result_room.eq(has_room(m, "results_held", self.result_places, started, sender.released)),
            controller.memory_busy.eq(memory.busy),
            memory.actions.eq(controller.actions),
            memory.step.eq(controller.step),
            memory.slot.eq(controller.slot),
            memory.value.eq(controller.value),
            memory.code.eq(buffer.stored),
            matcher.flags.eq(memory.flags),
            *tap(self.trace_counters, memory.updated),
        ]
        return m


class BlockCore(wiring.Component):
    """Algorithm 1, learning on chip. With `state` it starts from those counters, and reset keeps them.

    A subclass may name another class for any stage, with the same members.
    """

    overlap_stage, inhibition_stage, memory_stage, matcher_stage = Overlap, Inhibition, TemporalMemory, Matcher

    @staticmethod
    def interface_of(design: BlockDesign) -> Interface:
        return Geometry(design).interface()

    def __init__(self, design: BlockDesign, state: Mapping[str, Ints] | None = None) -> None:
        geometry, interface = Geometry(design), self.interface_of(design)
        self.framer = Framer(interface)
        self.overlap = self.overlap_stage(geometry)
        self.inhibition = self.inhibition_stage(geometry)
        code_latency = Framer.LATENCY + self.overlap.latency + self.inhibition.latency
        self.learner = Learner(geometry, code_latency, state, self.memory_stage, self.matcher_stage)
        super().__init__(core_signature(interface))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.framer = framer = self.framer
        m.submodules.overlap = overlap = self.overlap
        m.submodules.inhibition = inhibition = self.inhibition
        self.learner.attach(m, self, framer)
        connect(m, framer.pixels, overlap.pixels)
        connect(m, overlap.overlaps, inhibition.overlaps)
        connect(m, inhibition.code, self.learner.code)
        m.d.comb += framer.room.eq(self.learner.room)
        m.d.comb += tap(self.trace_overlap, overlap.overlaps, overlap.overlaps.payload.values)
        return m
