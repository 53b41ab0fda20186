"""The learning recognizer's blocks, wired together."""

from collections.abc import Mapping, Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import connect, flipped

from htmtwin.arrays import Ints
from htmtwin.hdl.framer import Framer
from htmtwin.hdl.pipeline import has_room, register, times, tree
from htmtwin.hdl.recognizer.codebook import CodebookLevel
from htmtwin.hdl.recognizer.control import Control, FrameCount
from htmtwin.hdl.recognizer.frames import FRAMES, FrameBuffer
from htmtwin.hdl.recognizer.geometry import Geometry
from htmtwin.hdl.recognizer.matcher import Judge, Matcher
from htmtwin.hdl.recognizer.memory import CounterBank
from htmtwin.hdl.recognizer.pooling import Pooling
from htmtwin.hdl.recognizer.scanner import Scanner
from htmtwin.hdl.recognizer.sequencer import Sequencer
from htmtwin.hdl.results import ResultSender
from htmtwin.hdl.streams import core_signature, is_malformed, tap

RESULTS = 2


class RecognizerCore(wiring.Component):
    """The recognizer, learning on chip. With `state` it starts from that, and reset keeps what it has learned.

    frame buffer → scanner → codebook levels → (pooling → counters) per bank → matcher → results, or → judge.
    """

    def __init__(self, geometry: Geometry, state: Mapping[str, Ints] | None = None) -> None:
        interface, learned = geometry.interface(), state or {}
        self._geometry = geometry
        self.framer = Framer(interface)
        self.buffer = FrameBuffer(geometry.design, interface)
        self.sequencer = Sequencer(interface)
        self.scanner = Scanner(geometry)
        self.levels = [CodebookLevel(geometry, level, learned.get("codebook")) for level in geometry.levels]
        self.poolings = [Pooling(geometry, bank) for bank in geometry.banks]
        self.banks = [CounterBank(geometry, bank, learned.get("counters")) for bank in geometry.banks]
        self.matcher = Matcher(geometry)
        self.judge = Judge(geometry)
        self.sender = ResultSender(interface, RESULTS, highest_wins=True)
        self.frame_count = FrameCount(geometry, 0 if state is None else int(state["frames"][0]))
        self.control = Control(geometry, interface, clear_on_reset=state is None)
        super().__init__(core_signature(interface))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for name in (
            "framer",
            "buffer",
            "sequencer",
            "scanner",
            "matcher",
            "judge",
            "sender",
            "frame_count",
            "control",
        ):
            m.submodules[name] = getattr(self, name)
        for name, blocks in (("codebook", self.levels), ("pooling", self.poolings), ("memory", self.banks)):
            for at, block in enumerate(blocks):
                m.submodules[f"{name}{at}"] = block
        self._wire_frames(m)
        self._wire_pipeline(m)
        self._wire_results(m)
        self._wire_control(m)
        self._wire_traces(m)
        return m

    def _wire_frames(self, m: Module) -> None:
        framer, buffer, scanner, sequencer = self.framer, self.buffer, self.scanner, self.sequencer
        connect(m, flipped(self.beats), framer.beats)
        connect(m, framer.pixels, buffer.pixels)
        connect(m, buffer.waiting, sequencer.frames)
        released = register(m, "frame_released", buffer.waiting.valid & buffer.waiting.ready, reset=True)
        m.d.comb += [
            framer.room.eq(has_room(m, "frames_held", FRAMES, framer.opened, released) & ~self.control.clearing),
            buffer.ticket.eq(framer.ticket),
            buffer.read.eq(scanner.read),
            buffer.row.eq(scanner.row),
            scanner.ink.eq(buffer.ink),
            scanner.start.eq(sequencer.start_scan),
            scanner.close.eq(sequencer.close_pass),
            scanner.paced.eq(sequencer.adapt),
            scanner.resume.eq(self.levels[-1].adapted),
            sequencer.scan_finished.eq(scanner.finished),
        ]

    def _wire_pipeline(self, m: Module) -> None:
        sequencer, judge = self.sequencer, self.judge
        sites = self.scanner.sites
        for level in self.levels:
            connect(m, sites, level.sites)
            m.d.comb += level.adapt.eq(sequencer.adapt)
            sites = level.named
        for pooling, bank, recalled in zip(self.poolings, self.banks, self.matcher.recalled, strict=True):
            m.d.comb += [pooling.named.valid.eq(sites.valid & ~sequencer.adapt), pooling.named.done.eq(sites.done)]
            m.d.comb += pooling.named.payload.eq(sites.payload)
            connect(m, pooling.bits, bank.bits)
            connect(m, bank.recalled, recalled)
            m.d.comb += [bank.correct.eq(sequencer.correct), bank.label.eq(sequencer.label)]
            m.d.comb += bank.rival.eq(judge.verdict.payload.rival)
        m.d.comb += [
            judge.scores.valid.eq(self.matcher.scores.valid & sequencer.training & ~sequencer.correct),
            judge.scores.payload.eq(self.matcher.scores.payload),
            judge.label.eq(sequencer.label),
            sequencer.pass_drained.eq(self.matcher.scores.valid),
            sequencer.judged.eq(judge.verdict.valid),
            sequencer.too_close.eq(judge.verdict.payload.too_close),
            sequencer.frozen.eq(self.frame_count.frozen),
            self.frame_count.adapted.eq(sequencer.adapted),
        ]

    def _wire_results(self, m: Module) -> None:
        sequencer, scores, summaries = self.sequencer, self.matcher.scores, self.sender.summaries
        updates = [bank.updated for bank in self.banks]
        clamps = [Mux(update.valid, update.payload.clamped[0] + update.payload.clamped[1], 0) for update in updates]
        clamped = Signal(self._geometry.score_bits)
        m.d.sync += clamped.eq(Mux(sequencer.correct, clamped + tree(m, "clamps", clamps), 0))
        m.d.comb += [
            summaries.valid.eq((scores.valid & ~sequencer.training) | sequencer.learned),
            summaries.payload.flags.eq(sequencer.flags),
            summaries.payload.scores.eq(scores.payload),
        ]
        with m.If(sequencer.training):
            m.d.comb += summaries.payload.scores[0].eq(clamped)
        connect(m, self.sender.results, flipped(self.results))

    def _wire_control(self, m: Module) -> None:
        control, sequencer = self.control, self.sequencer
        connect(m, flipped(self.commands), control.commands)
        connect(m, control.replies, flipped(self.replies))
        units: list[Any] = [self.frame_count, *self.levels, *self.banks]
        for at, unit in enumerate(units):
            m.d.comb += [unit.access.eq(control.access), unit.select.eq(control.select[at])]
            connect(m, unit.answer, control.answers[at])
        at_rest = ~Cat(level.busy for level in self.levels).any()
        released = register(m, "result_released", self.sender.released, reset=True)
        result_room = has_room(m, "results_held", RESULTS, sequencer.began, released)
        m.d.comb += [
            control.idle.eq(sequencer.idle & at_rest),
            sequencer.may_begin.eq(result_room & at_rest & ~control.wanted),
        ]

    def _wire_traces(self, m: Module) -> None:
        """Each scan of a training frame shows on the stages that it is run for."""
        sequencer, design, verdict = self.sequencer, self._geometry.design, self.judge.verdict
        sites = self.levels[-1].named
        pixel = times(sites.payload.place.y, design.image.width) + sites.payload.place.x
        scoring = ~sequencer.adapt & ~sequencer.correct
        left = sequencer.frames.valid & sequencer.frames.ready
        name, sound = sites.payload.node + 1, ~is_malformed(sequencer.flags)
        _show(m, self.trace_codebook, [(sites.valid & sequencer.adapt, pixel, name)], left, sequencer.training)
        _show(m, self.trace_coincidence, [(sites.valid & scoring, pixel, name)], sites.done & scoring, sound)
        bits = [(pooling.bits.valid & scoring, pooling.bits.payload.index, 1) for pooling in self.poolings]
        _show(m, self.trace_sdr, bits, self.poolings[0].bits.done & scoring, sound)
        updates = [
            (
                bank.updated.valid,
                bank.updated.payload.index + side * design.code_bits,
                bank.updated.payload.counters[side],
            )
            for bank in self.banks
            for side in range(2)
        ]
        _show(m, self.trace_counters, updates, left, sequencer.training)
        m.d.comb += [
            self.trace_rival.valid.eq(verdict.valid),
            self.trace_rival.done.eq(left),
            self.trace_rival.payload[0].eq(verdict.payload.rival),
            self.trace_rival.payload[1].eq(verdict.payload.lead),
            *tap(self.trace_score, self.sender.trace_score),
            *tap(self.trace_winner, self.sender.trace_winner),
        ]


def _show(m: Module, trace: Any, entries: Sequence[tuple[Any, Any, Any]], done: Any, has_stage: Any) -> None:
    """Put (present, index, value) entries on a sparse trace port. A frame that has the stage ends with a beat."""
    m.d.sync += trace.valid.eq(Cat(present for present, _, _ in entries).any() | (done & has_stage))
    m.d.sync += trace.done.eq(done)
    for at, (present, index, value) in enumerate(entries):
        m.d.sync += [
            trace.payload[2 * at].eq(Mux(present, index + 1, 0)),
            trace.payload[2 * at + 1].eq(Mux(present, value, 0)),
        ]
