"""What the recognizer and the crossbar's core have in common: all but the classes' memory."""

from collections.abc import Mapping, Sequence

from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import connect, flipped

from htmtwin.arrays import Ints
from htmtwin.hdl.aliases import Bits, Channel, Members
from htmtwin.hdl.blocks.control import ControlPort
from htmtwin.hdl.blocks.memories import StateRegister
from htmtwin.hdl.blocks.pipeline import has_room, register
from htmtwin.hdl.blocks.results import ResultSender
from htmtwin.hdl.blocks.streams import core_signature
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.cores.recognizer.matcher import MarginCheck
from htmtwin.hdl.cores.recognizer.pooler import Pooler
from htmtwin.hdl.cores.recognizer.sequencer import Sequencer


class LearningCore(wiring.Component):
    """pooler → a subclass's memory → results, or → margin check, with the sequencer and the control port.

    With `state` it starts from that, and reset keeps what it has learned. Up to `results` frames are at work or
    waiting to leave. The control port also reaches the subclass's `memories`, and `pins` are its further members.
    """

    pooler_stage, margin_check_stage = Pooler, MarginCheck

    def __init__(
        self,
        geometry: Geometry,
        state: Mapping[str, Ints] | None,
        results: int,
        memories: Sequence[Channel] = (),
        pins: Members | None = None,
    ) -> None:
        self._geometry, self._results, self.interface = geometry, results, geometry.interface()
        self.pooler = self.pooler_stage(geometry, self.interface, None if state is None else state["codebook"])
        self.sequencer = Sequencer(self.interface, geometry.places)
        self.margin_check = self.margin_check_stage(geometry)
        self.sender = ResultSender(self.interface, results, highest_wins=True)
        self.frame_count = StateRegister(geometry.addresses, "frames", state)
        super().__init__(core_signature(self.interface) | (pins or {}))
        memories = [self.frame_count.control, *self.pooler.controls, *memories]
        self.control = ControlPort(self, geometry.addresses, memories, clear_on_reset=state is None)

    def wire_around_memory(self, m: Module, scores: Channel, *, corrected: Bits = 0, clamped: Bits = 0) -> None:
        """The memory ends a scan with `scores`, or with a pulse on `corrected`, having `clamped` so many counters."""
        pooler, sequencer, check, control = self.pooler, self.sequencer, self.margin_check, self.control
        for name in ("pooler", "sequencer", "margin_check", "frame_count"):
            m.submodules[name] = getattr(self, name)
        self.sender.attach(m, self)
        control.attach(m)
        connect(m, flipped(self.beats), pooler.beats)
        connect(m, pooler.frames, sequencer.frames)

        summaries, verdict, count = self.sender.summaries, check.verdict, self.frame_count
        released = register(m, "result_released", self.sender.released, reset=True)
        result_room = has_room(m, "results_held", self._results, sequencer.began, released)
        m.d.comb += [
            pooler.start.eq(sequencer.start),
            pooler.adapt.eq(sequencer.adapt),
            pooler.closed.eq(control.clearing),
            check.scores.valid.eq(scores.valid & sequencer.training & ~sequencer.correct),
            check.scores.payload.eq(scores.payload),
            check.label.eq(sequencer.label),
            sequencer.may_begin.eq(result_room & ~pooler.busy & ~control.wanted),
            sequencer.fetched.eq(pooler.fetched),
            sequencer.scanned.eq(pooler.scanned),
            sequencer.scored.eq(scores.valid | corrected),
            sequencer.checked.eq(verdict.valid),
            sequencer.too_close.eq(verdict.payload.too_close),
            sequencer.frozen.eq(register(m, "frozen", count.value >= self._geometry.design.pooler.freeze_after)),
            count.load.eq(sequencer.adapted),
            count.next.eq(count.value + 1),
            control.idle.eq(sequencer.idle & ~pooler.busy),
            summaries.valid.eq((scores.valid & ~sequencer.training) | sequencer.report),
            summaries.payload.flags.eq(sequencer.flags),
            summaries.payload.scores.eq(scores.payload),
            self.trace_rival.valid.eq(verdict.valid),
            self.trace_rival.payload[0].eq(verdict.payload.rival),
            self.trace_rival.payload[1].eq(verdict.payload.lead),
        ]
        with m.If(sequencer.report):
            m.d.comb += summaries.payload.scores[0].eq(clamped)
