"""The check of a design with no fault on, recorded so that each mutant can be put through it cheaply."""

import bisect
import contextlib
import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from htmtwin.arrays import Bytes
from htmtwin.compare import Mismatch
from htmtwin.sim.bench.protocol import Burst, Log
from htmtwin.sim.bench.simulator import Simulator
from htmtwin.sim.check import Check, Options
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.cores.control import State
from htmtwin.sim.mutation.rewinding import Recorder, SimulationBroke, require_running
from htmtwin.sim.scoreboard import Scoreboard
from htmtwin.sim.stimulus.steps import Step

# Idle clocks whose lines push all earlier ones out of the simulator's file buffer.
FLUSHING_CYCLES = 1 << 14
# The prover needs only a guess from the inputs, and gates are slow to simulate.
INPUT_CYCLES = 1 << 18


@dataclass(frozen=True)
class _Judged:
    """A step, with the scoreboard and the golden model's state as they were before it."""

    part: str
    step: Step
    scoreboard: Scoreboard
    state: State


class Outcome(NamedTuple):
    """A mutant was `caught`, in a part of the check and by a mismatch; or it passed, perhaps with `other_timing`.

    That is the first clock at which a beat of the mutant's or of the original's had no like in the other.
    """

    caught: tuple[str, Mismatch] | None = None
    other_timing: int | None = None


class Baseline:
    """`result` is that of the whole check on `recorder`, a run of `model`.

    `acts_at` has the first clock at which each fault would have changed a signal. Up to there its mutant is the
    original, so it is run from the checkpoint before, and if it never acts, not at all.
    """

    def __init__(self, core: AnyCore, model: Simulator, recorder: Recorder, workload: Any, options: Options) -> None:
        self._core, self._model, self._workload, self._options = core, model, workload, options
        self._recorder, self._judged = recorder, list[_Judged]()
        self.result = Check(core, self, options, self._note).run(workload)
        assert len(self._judged) == len(recorder.logs) or not self.result.passed
        self.acts_at, ends = recorder.acts_at(), [log.end for log in recorder.logs]
        # The burst of each first act.
        self._acts_in = {number: bisect.bisect_right(ends, clock) for number, clock in self.acts_at.items()}

    def start(self) -> contextlib.AbstractContextManager[Recorder]:
        return contextlib.nullcontext(self._recorder)

    def _note(self, part: str, step: Step, log: Log, scoreboard: Scoreboard) -> None:
        self._judged.append(_Judged(part, step, copy.copy(scoreboard), scoreboard.oracle.snapshot()))

    def _with(self, plusarg: str) -> Simulator:
        return replace(self._model, command=[*self._model.command, plusarg])

    def inputs(self, scratch: Path) -> Bytes:
        """The bits on the design's inputs, a row for each clock of the check's start."""
        logs = [log for log in self._recorder.logs if log.start < INPUT_CYCLES]
        with replace(self._with("+inputs=inputs.txt"), folder=scratch).start() as session:
            for burst in [*self._recorder.bursts[: len(logs)], Burst(settle=FLUSHING_CYCLES)]:
                require_running(session.play(burst))
        text = np.fromfile(scratch / "inputs.txt", np.uint8)
        width, clocks = int(np.argmax(text == ord("\n"))), logs[-1].end
        return text[: clocks * (width + 1)].reshape(clocks, width + 1)[:, :width] & np.uint8(1)

    def suspects(self, numbers: Iterable[int]) -> Iterator[int]:
        """The faults that are worth a run of their own. All the others, on at once, change nothing at the ports.

        Most of a check's time would go on survivors, so they share their runs. One fault might hide another there,
        but that could only lower the score.
        """
        group, start, is_whole = [number for number in numbers if number in self.acts_at], 0, True
        while group:
            if (index := self._first_difference(group, range(start, len(self._judged)))) is None:
                if is_whole:
                    return
                start, is_whole = 0, True
                continue
            if not (acting := [number for number in group if self._acts_in[number] <= index]):
                raise SimulationBroke("a run differed from the recorded one before any fault had acted")
            lead_ins = (each for each in self._lead_ins(index) if self._first_difference(acting, each) is not None)
            yield from (found := self._to_blame(acting, next(lead_ins, range(start, index + 1))))
            # Damage that the others have done so far is lost here, and found when the run is repeated whole.
            group = [number for number in group if number not in found]
            start, is_whole = self._recorder.checkpoint_before(index), False

    def _lead_ins(self, index: int) -> Iterator[list[int]]:
        """Ever longer runs of steps up to this one. Steps that only read are slow and seldom do damage."""
        since, back, last = index, 0, self._recorder.checkpoint_before(index)
        while since:
            since, back = self._recorder.checkpoint_before(index, back), 4 * back + 1
            yield [at for at in range(since, index + 1) if at == since or at >= last or not self._reads(at)]

    def _reads(self, index: int) -> bool:
        step = self._judged[index].step
        return bool(step.commands and not (step.commands.changing.any() or step.frames or step.reset_cycles))

    def _first_difference(self, group: Sequence[int], indexes: Sequence[int]) -> int | None:
        recorder = self._recorder
        if (acts := recorder.checkpoint_before(min(self._acts_in[number] for number in group))) > indexes[0]:
            indexes = [acts, *(at for at in indexes if at > acts)]
        logs = zip(indexes, recorder.replay(group, indexes, quick=True), strict=True)
        return next((at for at, log in logs if not _same(log, recorder.logs[at])), None)

    def _to_blame(self, group: list[int], indexes: Sequence[int]) -> list[int]:
        """Of a group that changes the ports in these steps, those that do so alone; or all, if it takes several."""
        halves = (group[::2], group[1::2]) if len(group) > 1 else ()
        guilty = [half for half in halves if self._first_difference(half, indexes) is not None]
        return [number for half in guilty for number in self._to_blame(half, indexes)] or group

    def check(self, number: int) -> Outcome:
        """What the check makes of a mutant that acts.

        While its ports do as the original's did, the check would send it the same steps and give the same verdicts.
        """
        recorder = self._recorder
        indexes = range(recorder.checkpoint_before(self._acts_in[number]), len(self._judged))
        for index, log in zip(indexes, recorder.replay([number], indexes), strict=True):
            if _same(log, original := recorder.logs[index]):
                continue
            judged = self._judged[index]
            judged.scoreboard.oracle.restore(judged.state)
            if first := copy.copy(judged.scoreboard).judge(judged.step, log).comparison.first:
                return Outcome((judged.part, first))
            if not _same(log, original, data=False):
                break
        else:
            return Outcome()
        # The traffic follows a design's timing, so from here on this mutant gets steps of its own.
        mutant = self._with(f"+mutant={number}")
        check = Check(self._core, mutant, self._options, lambda _, __, log, ___: require_running(log))
        if (found := check.run(self._workload)).failed_in and found.comparison.first:
            return Outcome((found.failed_in, found.comparison.first))
        unlike = [np.setxor1d(events.cycles, original.events[name].cycles) for name, events in log.events.items()]
        return Outcome(other_timing=int(np.concatenate(unlike).min(initial=log.end)))


def _same(log: Log, other: Log, *, data: bool = True) -> bool:
    if (log.fault, log.end - log.start) != (other.fault, other.end - other.start):
        return False
    for name, events in log.events.items():
        theirs = other.events[name]
        if events.stalls != theirs.stalls or not np.array_equal(events.cycles - log.start, theirs.cycles - other.start):
            return False
        if data and not all(np.array_equal(column, theirs.columns[field]) for field, column in events.columns.items()):
            return False
    return True
