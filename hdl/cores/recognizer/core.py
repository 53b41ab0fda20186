"""The learning recognizer's blocks, wired together."""

from collections.abc import Mapping, Sequence

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import connect, flipped

from htmtwin.arrays import Ints
from htmtwin.hdl.aliases import Bits, Channel
from htmtwin.hdl.blocks.pipeline import has_room, named, register, times, tree
from htmtwin.hdl.blocks.results import ResultSender
from htmtwin.hdl.blocks.streams import core_signature, is_malformed, tap
from htmtwin.hdl.cores.recognizer.control import Control, FrameCount
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.cores.recognizer.matcher import Judge, Matcher
from htmtwin.hdl.cores.recognizer.memory import CounterBank
from htmtwin.hdl.cores.recognizer.pooler import Pooler
from htmtwin.hdl.cores.recognizer.sequencer import Sequencer


class RecognizerCore(wiring.Component):
    """The recognizer, learning on chip. With `state` it starts from that, and reset keeps what it has learned.

    pooler → counters, one for each bank → matcher → results, or → judge.
    """

    def __init__(self, geometry: Geometry, state: Mapping[str, Ints] | None = None) -> None:
        interface, learned = geometry.interface(), state or {}
        self._geometry = geometry
        self.pooler = Pooler(geometry, interface, learned.get("codebook"))
        self.sequencer = Sequencer(interface, geometry.places)
        self.banks = [CounterBank(geometry, bank, learned.get("counters")) for bank in geometry.banks]
        self.matcher = Matcher(geometry)
        self.judge = Judge(geometry)
        self.sender = ResultSender(interface, geometry.places, highest_wins=True)
        self.frame_count = FrameCount(geometry, 0 if state is None else int(state["frames"][0]))
        self.control = Control(geometry, interface, clear_on_reset=state is None)
        super().__init__(core_signature(interface))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name in ("pooler", "sequencer", "matcher", "judge", "sender", "frame_count", "control"):
            m.submodules[name] = getattr(self, name)
        for at, bank in enumerate(self.banks):
            m.submodules[f"memory{at}"] = bank
        self._wire_pipeline(m)
        self._wire_results(m)
        self._wire_control(m)
        self._wire_traces(m)
        return m

    def _wire_pipeline(self, m: Module) -> None:
        pooler, sequencer, judge, scores = self.pooler, self.sequencer, self.judge, self.matcher.scores
        connect(m, flipped(self.beats), pooler.beats)
        connect(m, pooler.frames, sequencer.frames)
        for bits, bank, recalled in zip(pooler.bits, self.banks, self.matcher.recalled, strict=True):
            connect(m, bits, bank.bits)
            connect(m, bank.recalled, recalled)
            m.d.comb += [bank.correct.eq(sequencer.correct), bank.label.eq(sequencer.label)]
            m.d.comb += bank.rival.eq(judge.verdict.payload.rival)
        m.d.comb += [
            pooler.start.eq(sequencer.start),
            pooler.adapt.eq(sequencer.adapt),
            judge.scores.valid.eq(scores.valid & sequencer.training & ~sequencer.correct),
            judge.scores.payload.eq(scores.payload),
            judge.label.eq(sequencer.label),
            sequencer.fetched.eq(pooler.fetched),
            sequencer.scanned.eq(pooler.scanned),
            sequencer.scored.eq(scores.valid),
            sequencer.judged.eq(judge.verdict.valid),
            sequencer.too_close.eq(judge.verdict.payload.too_close),
            sequencer.frozen.eq(self.frame_count.frozen),
            self.frame_count.adapted.eq(sequencer.adapted),
        ]

    def _wire_results(self, m: Module) -> None:
        sequencer, scores, summaries = self.sequencer, self.matcher.scores, self.sender.summaries
        clamps = [
            register(m, f"clamps{at}", Mux(update.valid, update.payload.clamped[0] + update.payload.clamped[1], 0))
            for at, update in enumerate(bank.updated for bank in self.banks)
        ]
        clamped = Signal(self._geometry.score_bits, name="clamped", reset_less=True)
        m.d.sync += clamped.eq(Mux(sequencer.correct, clamped + tree(m, "clamps", clamps), 0))
        m.d.comb += [
            summaries.valid.eq((scores.valid & ~sequencer.training) | sequencer.report),
            summaries.payload.flags.eq(sequencer.flags),
            summaries.payload.scores.eq(scores.payload),
        ]
        with m.If(sequencer.report):
            m.d.comb += summaries.payload.scores[0].eq(clamped)
        connect(m, self.sender.results, flipped(self.results))

    def _wire_control(self, m: Module) -> None:
        control, pooler, sequencer = self.control, self.pooler, self.sequencer
        connect(m, flipped(self.commands), control.commands)
        connect(m, control.replies, flipped(self.replies))
        units: list[Bits] = [self.frame_count, pooler, *self.banks]
        m.d.comb += [unit.access.eq(control.access) for unit in units]
        m.d.comb += Cat(unit.select for unit in units).eq(control.select)
        answers = self.frame_count.answer, *pooler.answers, *(bank.answer for bank in self.banks)
        for answer, port in zip(answers, control.answers, strict=True):
            connect(m, answer, port)
        released = register(m, "result_released", self.sender.released, reset=True)
        result_room = has_room(m, "results_held", self._geometry.places, sequencer.began, released)
        m.d.comb += [
            pooler.closed.eq(control.clearing),
            control.idle.eq(sequencer.idle & ~pooler.busy),
            sequencer.may_begin.eq(result_room & ~pooler.busy & ~control.wanted),
        ]

    def _wire_traces(self, m: Module) -> None:
        """Each scan of a training frame shows on the stages that it is run for."""
        sequencer, design, verdict = self.sequencer, self._geometry.design, self.judge.verdict
        sites, banks = self.pooler.named, self.pooler.bits
        pixel = named(m, "site_pixel", times(sites.payload.place.y, design.image.width) + sites.payload.place.x)
        leaf = named(m, "site_leaf", sites.payload.node + 1)
        scoring = named(m, "scoring", ~sequencer.adapt & ~sequencer.correct)
        frame_done = named(m, "frame_done", sequencer.frames.valid & sequencer.frames.ready)
        learned = named(m, "learned", frame_done & sequencer.training)
        not_learned = named(m, "not_learned", frame_done & ~sequencer.training)
        malformed = named(m, "malformed", is_malformed(sequencer.flags))

        _show(m, self.trace_codebook, [(sites.valid & sequencer.adapt, pixel, leaf)], learned, not_learned)
        _show(m, self.trace_coincidence, [(sites.valid & scoring, pixel, leaf)], sites.done & scoring, malformed)
        bits = [(bank.valid & scoring, bank.payload.index, 1) for bank in banks]
        _show(m, self.trace_sdr, bits, banks[0].done & scoring, malformed)
        updates = [
            (update.valid, update.payload.index + side * design.code_bits, update.payload.counters[side])
            for update in (bank.updated for bank in self.banks)
            for side in range(2)
        ]
        _show(m, self.trace_counters, updates, learned, not_learned)
        m.d.comb += [
            self.trace_rival.valid.eq(verdict.valid),
            self.trace_rival.done.eq(frame_done),
            self.trace_rival.payload[0].eq(verdict.payload.rival),
            self.trace_rival.payload[1].eq(verdict.payload.lead),
            *tap(self.trace_score, self.sender.trace_score),
            *tap(self.trace_winner, self.sender.trace_winner),
        ]


def _show(m: Module, trace: Channel, entries: Sequence[tuple[Bits, Bits, Bits]], ended: Bits, skipped: Bits) -> None:
    """Put (present, index, value) entries on a sparse trace port.

    A frame that has the stage has `ended` with a beat, if only an empty one. Any other has `skipped` it.
    """
    m.d.sync += trace.valid.eq(Cat(present for present, _, _ in entries).any() | ended)
    m.d.sync += trace.done.eq(ended | skipped)
    for at, (present, index, value) in enumerate(entries):
        m.d.sync += [
            trace.payload[2 * at].eq(Mux(present, index + 1, 0)),
            trace.payload[2 * at + 1].eq(Mux(present, value, 0)),
        ]
