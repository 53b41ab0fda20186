"""The recognizer with a crossbar in place of its counters."""

import copy
from collections.abc import Mapping

from amaranth.hdl import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import connect, flipped

from htmtwin.arrays import Ints
from htmtwin.hdl.blocks.pipeline import has_room, named, register
from htmtwin.hdl.blocks.results import ResultSender
from htmtwin.hdl.blocks.streams import core_signature, tap
from htmtwin.hdl.cores.crossbar.geometry import CrossbarGeometry
from htmtwin.hdl.cores.crossbar.memory import CrossbarMemory, tile_pins
from htmtwin.hdl.cores.mixed import pass_through
from htmtwin.hdl.cores.recognizer.control import Control, FrameCount
from htmtwin.hdl.cores.recognizer.matcher import Judge
from htmtwin.hdl.cores.recognizer.pooler import Pooler
from htmtwin.hdl.cores.recognizer.sequencer import Sequencer


class CrossbarCore(wiring.Component):
    """pooler → the tiles' rows, and their codes → results, or → judge → pulses. It works on one frame at a time.

    Of `state` it takes the codebook and the count of frames. The control port reaches those two and no device.
    """

    def __init__(self, geometry: CrossbarGeometry, state: Mapping[str, Ints] | None = None) -> None:
        self.interface, self.pins = geometry.interface(), tile_pins(geometry)
        without_banks = copy.copy(geometry)
        without_banks.banks, without_banks.units = [], geometry.first_bank_unit
        self.pooler = Pooler(geometry, self.interface, state["codebook"] if state else None)
        self.sequencer = Sequencer(self.interface, geometry.places)
        self.memory = CrossbarMemory(geometry)
        self.judge = Judge(geometry)
        self.sender = ResultSender(self.interface, 1, highest_wins=True)
        self.frame_count = FrameCount(geometry, int(state["frames"][0]) if state else 0)
        self.control = Control(without_banks, self.interface, clear_on_reset=state is None)
        super().__init__({**core_signature(self.interface), **self.pins})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name in ("pooler", "sequencer", "memory", "judge", "sender", "frame_count", "control"):
            m.submodules[name] = getattr(self, name)
        m.d.comb += pass_through(self, self.memory, self.pins)
        self._wire_pipeline(m)
        self._wire_results(m)
        self._wire_control(m)
        return m

    def _wire_pipeline(self, m: Module) -> None:
        pooler, sequencer, memory, judge = self.pooler, self.sequencer, self.memory, self.judge
        connect(m, flipped(self.beats), pooler.beats)
        connect(m, pooler.frames, sequencer.frames)
        for bits, latch in zip(pooler.bits, memory.bits, strict=True):
            connect(m, bits, latch)
        m.d.comb += [
            pooler.start.eq(sequencer.start),
            pooler.adapt.eq(sequencer.adapt),
            memory.start.eq(sequencer.start),
            memory.correct.eq(sequencer.correct),
            memory.label.eq(sequencer.label),
            memory.rival.eq(judge.verdict.payload.rival),
            judge.scores.valid.eq(memory.scores.valid & sequencer.training),
            judge.scores.payload.eq(memory.scores.payload),
            judge.label.eq(sequencer.label),
            sequencer.fetched.eq(pooler.fetched),
            sequencer.scanned.eq(pooler.scanned),
            sequencer.scored.eq(memory.scores.valid | memory.corrected),
            sequencer.judged.eq(judge.verdict.valid),
            sequencer.too_close.eq(judge.verdict.payload.too_close),
            sequencer.frozen.eq(self.frame_count.frozen),
            self.frame_count.adapted.eq(sequencer.adapted),
        ]

    def _wire_results(self, m: Module) -> None:
        sequencer, memory, summaries, verdict = self.sequencer, self.memory, self.sender.summaries, self.judge.verdict
        matched = named(m, "matched", memory.scores.valid & ~sequencer.training)
        m.d.comb += [summaries.valid.eq(matched | sequencer.report), summaries.payload.flags.eq(sequencer.flags)]
        with m.If(matched):
            m.d.comb += summaries.payload.scores.eq(memory.scores.payload)
        connect(m, self.sender.results, flipped(self.results))
        m.d.comb += [
            self.trace_sdr.valid.eq(memory.converted),
            self.trace_sdr.done.eq(summaries.valid),
            self.trace_sdr.payload.eq(memory.rows),
            self.trace_rival.valid.eq(verdict.valid),
            self.trace_rival.done.eq(summaries.valid),
            self.trace_rival.payload[0].eq(verdict.payload.rival),
            self.trace_rival.payload[1].eq(verdict.payload.lead),
            *tap(self.trace_score, self.sender.trace_score),
            *tap(self.trace_winner, self.sender.trace_winner),
        ]

    def _wire_control(self, m: Module) -> None:
        control, pooler, sequencer, frame_count = self.control, self.pooler, self.sequencer, self.frame_count
        connect(m, flipped(self.commands), control.commands)
        connect(m, control.replies, flipped(self.replies))
        for answer, port in zip((frame_count.answer, *pooler.answers), control.answers, strict=True):
            connect(m, answer, port)
        released = register(m, "result_released", self.sender.released, reset=True)
        alone = has_room(m, "frames_at_work", 1, sequencer.began, released)
        m.d.comb += [
            frame_count.access.eq(control.access),
            pooler.access.eq(control.access),
            Cat(frame_count.select, pooler.select).eq(control.select),
            pooler.closed.eq(control.clearing),
            control.idle.eq(sequencer.idle & ~pooler.busy),
            sequencer.may_begin.eq(alone & ~pooler.busy & ~control.wanted),
        ]
