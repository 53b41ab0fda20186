"""Trying steps on the reference core, and keeping those that bring a goal nearer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Ints
from htmtwin.sim.bench.protocol import Burst, Log
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.derived.goals import Aim, Goals
from htmtwin.sim.derived.reference import Reference
from htmtwin.sim.observed import frames_finished
from htmtwin.sim.scoreboard import Scoreboard
from htmtwin.sim.stimulus.steps import Step

# Effort is counted in cells simulated for a clock, not in seconds, so that a design always gets the same cases.
BURST_EFFORT = 1_000_000
# A fault that has not shown is tried again after this many times as many trials as the last time.
BACK_OFF = 1.7
HANG_MARGIN = 64
NAME = "a case derived from the design"
NO_PROBES = np.arange(0)


class ReferenceFailed(Exception):
    """htmtwin's own hardware hung or disagreed with the golden model. The last kept steps show it to the check."""


@dataclass(frozen=True)
class Trial:
    """What some steps did. `seen` is by probe, and `levels` and `scores` are by goal."""

    logs: list[Log]
    seen: NDArray[Any]
    levels: Ints
    scores: Ints
    effort: int
    kept: bool = False

    @property
    def clocks(self) -> int:
        return sum(log.end - log.start for log in self.logs)


class Trials:
    """`steps` are those kept so far, which the scoreboard has judged. Each trial starts from the state that they leave.

    Steps are kept if they reach a goal, or if they show at the ports the fault of a goal that had only been reached.
    """

    def __init__(
        self,
        core: AnyCore,
        scoreboard: Scoreboard,
        reference: Reference,
        goals: Goals,
        cells: int,
        on_progress: Callable[[int], object],
    ) -> None:
        self._scoreboard, self._core, self._oracle = scoreboard, core, scoreboard.oracle
        self._reference, self._goals, self._cells, self._on_progress = reference, goals, cells, on_progress
        self.steps: list[Step] = []
        self.effort = self.count = self.clocks = 0
        self.budget = self._allowance = self._most_a_trial = 0.0
        self._times_due, self._next_try = np.zeros((2, len(goals.all)))
        self._random = np.random.default_rng(0)

    def allow_faults(self, share: float, most_a_trial: float) -> None:
        """Give this share of the budget to trying faults, and try each again however often it has not shown."""
        self._allowance += share * self.budget
        self._most_a_trial, self._next_try[:] = most_a_trial * self.budget, 0

    def attempt(
        self, steps: Sequence[Step], wanted: int | None = None, *, unwatched: int = 0, keep: bool = False
    ) -> Trial:
        """Try steps. The fault of the `wanted` goal is tried whatever that costs, and others as effort allows."""
        self._on_progress(min(100, int(100 * self.effort / self.budget)))
        goals, bursts = self._goals, [self._core.burst(step) for step in steps]
        trial = self._measure(steps, bursts, np.unique(goals.probes[goals.open]), unwatched)
        self.count, self._allowance = self.count + 1, self._allowance + trial.effort / 3
        record = trial.levels > goals.reached
        goals.reached[record] = trial.levels[record]
        self._times_due[record] = self._next_try[record] = goals.failures[record] = 0
        shown = [self._show(goal, steps, bursts, trial) for goal in self._due(trial, wanted)]
        if keep or record.any() or any(shown):
            self._keep(steps, trial)
            return replace(trial, kept=True)
        return trial

    def look(self, steps: Sequence[Step], probes: Ints = NO_PROBES) -> Trial:
        """What steps would do, without keeping them."""
        return self._measure(steps, [self._core.burst(step) for step in steps], probes)

    def play(self, steps: Sequence[Step]) -> Trial:
        """Keep a long run of commands. It is watched only for the addresses that it decodes, which is quicker."""
        goals = self._goals
        equalities = goals.aimed[Aim.EQUAL]
        trial = self.look(steps, goals.probes[equalities[goals.reached[equalities] == 0]])
        goals.reached[equalities] |= trial.levels[equalities]
        self._keep(steps, trial)
        return trial

    def load(self, step: Step, use: Callable[[], object]) -> None:
        """Play a step that changes the state, and take it back unless `use` keeps any more."""
        state, length, clocks = self._oracle.snapshot(), len(self.steps), self.clocks
        reached = self._goals.reached.copy()
        self.play([step])
        use()
        if len(self.steps) == length + 1:
            self._goals.reached[:] = reached
            self._oracle.restore(state)
            self.steps, self.clocks = self.steps[:length], clocks

    def _measure(self, steps: Sequence[Step], bursts: Sequence[Burst], probes: Ints, unwatched: int = 0) -> Trial:
        logs, seen = self._reference.measure(bursts, len(self.steps), probes, unwatched)
        if logs[-1].fault:
            self.steps += steps
            raise ReferenceFailed
        return Trial(logs, seen, *self._goals.measure(seen), sum(map(self._spend, logs)))

    def effort_of(self, clocks: int) -> int:
        return BURST_EFFORT + self._cells * clocks

    def _spend(self, log: Log) -> int:
        effort = self.effort_of(log.end - log.start)
        self.effort += effort
        return effort

    def _keep(self, steps: Sequence[Step], trial: Trial) -> None:
        self.steps += steps
        self.clocks += trial.clocks
        for step, log in zip(steps, trial.logs, strict=True):
            if self._scoreboard.judge(step, _checked(self._core, log)).comparison.mismatches:
                raise ReferenceFailed

    def _due(self, trial: Trial, wanted: int | None) -> list[int]:
        """The goals whose faults to try now. Those that are seldom reached go first."""
        goals = self._goals
        due = goals.has_fault & (trial.levels > goals.shown)
        chosen = [wanted] if wanted is not None and due[wanted] else []
        due[chosen] = False
        others = self._random.permutation(np.flatnonzero(due & (self._next_try <= self.count)))
        if trial.effort > self.budget / len(goals.all) / 8:  # too dear for every goal, so one stands for its family
            others = others[~np.isin(goals.family[others], goals.family[goals.shown == goals.targets])]
            others = others[np.argsort(-trial.levels[others], kind="stable")]
            others = others[np.unique(goals.family[others], return_index=True)[1]]
        self._times_due[others] += 1
        order = np.argsort(self._times_due[others] + 4 * goals.failures[others], kind="stable")
        return [*chosen, *others[order][: int(np.clip(self._allowance, 0, self._most_a_trial) // trial.effort)]]

    def _show(self, goal: int, steps: Sequence[Step], bursts: Sequence[Burst], trial: Trial) -> bool:
        """Try a goal's fault. Junk may be wider than any value that matters, so a lower level is tried too."""
        goals = self._goals
        shown, level = int(goals.shown[goal]), int(trial.levels[goal])
        lower = [max(shown + 1, level - int(self._random.geometric(0.4)))] if level > shown + 1 else []
        for tried in (level, *lower):
            if self._fault_shows(goal, tried, steps, bursts, trial):
                goals.shown[goal] = tried
                break
        if goals.shown[goal] < level:
            goals.failures[goal] += 1
            self._next_try[goal] = self.count + BACK_OFF ** min(goals.failures[goal], 40)
        return bool(goals.shown[goal] > shown)

    def _fault_shows(self, goal: int, level: int, steps: Sequence[Step], bursts: Sequence[Burst], trial: Trial) -> bool:
        fault, skip = self._goals.all[goal].fault(level), int(bool(steps[0].cut_at))
        assert fault is not None
        pairs = zip(bursts[skip:], trial.logs[skip:], strict=True)
        quick_to_hang = [replace(burst, timeout=log.end - log.start + HANG_MARGIN) for burst, log in pairs]
        logs = self._reference.with_fault(quick_to_hang, len(self.steps) + skip, fault)
        for step, clean, faulty in zip(steps[skip:], trial.logs[skip:], logs, strict=True):
            self._allowance -= self._spend(faulty)
            if faulty.fault or _outputs_differ(self._core, step, clean, faulty):
                return True
        return False


def _checked(core: AnyCore, log: Log) -> Log:
    """The reference has every port, but the check may not look at all of them."""
    return replace(log, events={channel.name: log.events[channel.name] for channel in core.channels})


def _outputs_differ(core: AnyCore, step: Step, one: Log, other: Log) -> bool:
    """Whether the check could tell two runs of a step apart. It allows any timing, and any value in padding."""
    names = [channel.name for channel in core.channels if channel.kind != "source"]
    columns = [(name, field) for name in names for field in one.events[name].columns]
    changed = {n for n, f in columns if one.events[n].columns[f].tobytes() != other.events[n].columns[f].tobytes()}
    if not changed:
        return False
    if core.control and core.control.sink in changed:
        return True
    if any(frames_finished(one, name) != frames_finished(other, name) for name in changed):
        return True
    ours, theirs = (core.observe(_checked(core, log), step.frames) for log in (one, other))
    return ours.keys() != theirs.keys() or not all(
        np.array_equal(rows.frames, theirs[stage].frames)
        and all(map(np.array_equal, rows.values, theirs[stage].values))
        for stage, rows in ours.items()
    )
