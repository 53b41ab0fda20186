"""The search for stimulus that meets a core's goals. It knows no design: only frames, state arrays and resets."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.hdl.interface import Operation, StateArray
from htmtwin.sim.cores.control import State
from htmtwin.sim.derived.extremes import Situation, extreme_situations
from htmtwin.sim.derived.goals import Aim, Goals
from htmtwin.sim.derived.reference import FAR
from htmtwin.sim.derived.trials import Trial, Trials
from htmtwin.sim.stimulus.patterns import extreme_arrays
from htmtwin.sim.stimulus.resets import Resets
from htmtwin.sim.stimulus.steps import Commands, Step
from htmtwin.sim.stimulus.traffic import Traffic

# A search may spend as much as this many trials of one frame take, and three loads of the state, up to a limit of
# about a minute. A fifth of it is kept for resets.
TRIALS, MOST_EFFORT, RESET_SHARE = 10_000, 80 * 10**9, 0.25
# Every check plays the kept steps again, so they may not grow past about ten seconds through changes of state.
MOST_REPLAYED = 17 * 10**9
ROUNDS, FIRST_FRAMES = 48, 32
STEPS_WITHOUT_GAIN = 24
# An array of at most this many values is taken for registers, any of which may count.
FEW_VALUES = 4
SMALL_ARRAY, LONGEST_RUN = 10_000, 2048
GOLDEN_TRIES = 16_000
CUTS_A_REGISTER = 8
NO_WRITES = Commands.of(Operation.WRITE).take(slice(0))
NAME = "a case derived from the design"


@dataclass(frozen=True)
class Case:
    """Values to write, by address, and then a batch of frames or words."""

    batch: Any
    writes: dict[int, int] = field(default_factory=dict)

    @property
    def steps(self) -> list[Step]:
        values = np.array([*self.writes.values()], dtype=object)
        writes = [Step(commands=Commands.of(Operation.WRITE, [*self.writes], values), name=NAME)] if self.writes else []
        return [*writes, Step(self.batch, name=NAME)]


class Search:
    """Ordinary traffic first, then rounds of frames under one state after another, and last the resets.

    A round tries new frames and the best of earlier rounds, and then climbs toward a few open goals by small changes.
    """

    def __init__(self, traffic: Traffic, trials: Trials, goals: Goals, on_progress: Callable[[int], object]) -> None:
        self._traffic, self._trials, self._goals, self._on_progress = traffic, trials, goals, on_progress
        self._core, self._oracle, self._random = traffic.core, traffic.oracle, traffic.random
        self._largest, self._best = np.zeros(len(goals.all), dtype=np.int64), dict[int, Situation]()
        self._pursued: list[int] = []
        self._arrays = [each for each in self._core.control.arrays if each.bits < 63] if self._core.control else []
        self._small = [each for each in self._arrays if each.addresses.size <= SMALL_ARRAY]
        self._first = self._oracle.snapshot()
        self._climbs = np.zeros(len(goals.all))
        self._budget = self._command_effort = 0.0

    def run(self) -> None:
        traffic, trials, control = self._traffic, self._trials, self._core.control
        sample = trials.look([Step(traffic.frames(4, well_formed=True))])
        traffic.depth = 2  # short steps, since each is played again for every fault
        traffic.pace = traffic.latency = sample.clocks // 4
        if control:
            reads = Step(commands=Commands.of(Operation.READ, np.resize(control.addresses, 256)))
            self._command_effort = trials.look([reads]).effort / 256
        load = self._command_effort * len(control.addresses) if control else 0
        self._budget = min(MOST_EFFORT, TRIALS * trials.effort_of(sample.clocks // 4) + 3 * load)
        if control:
            trials.play([Step(commands=self._change(self._first, traffic.random_state()), name=NAME)])
        self._first = self._oracle.snapshot()
        trials.cheap = self._budget / len(self._goals.all) / 8
        trials.allow_faults(0.1 * self._budget, 0.03 * self._budget)
        self._quick_frames()
        self._ordinary_traffic(wipe=False)
        self._golden_extremes()
        if control and traffic.rebuilds:  # a blank state costs no load, and learning takes it where no pattern does
            self._rounds(0.55 * self._budget)
            trials.play([Step(commands=Commands.of(Operation.CLEAR), name=NAME)])
            self._first, self._best, self._largest[:], self._climbs[:] = self._oracle.snapshot(), {}, 0, 0
        self._rounds(0.85 * self._budget)
        self._ordinary_traffic(wipe=True)
        self._resets()

    def _change(self, start: State, changed: State) -> Commands:
        """Writes that bring the small arrays to `start`, and then change some arrays. The rest stay as they are."""
        now = self._oracle.snapshot()
        return self._traffic.control.writes(now, now | {each.name: start[each.name] for each in self._small} | changed)

    def _attempt(self, steps: list[Step], wanted: Sequence[int] = ()) -> Trial:
        self._on_progress(min(100, int(100 * self._trials.effort / self._budget)))
        return self._trials.attempt(steps, wanted)

    def _quick_frames(self) -> None:
        """Most faults show with any frame, so they are tried with the quickest first."""
        cases = [Case(self._traffic.frames(1, well_formed=True)) for _ in range(FIRST_FRAMES)]
        for case in sorted(cases, key=lambda case: self._trials.look(case.steps).clocks):
            self._try(case)

    def _ordinary_traffic(self, *, wipe: bool) -> None:
        """Stalls, malformed frames and commands reach most of the control logic."""
        self._trials.allow_faults(0.03 * self._budget, 0.005 * self._budget)
        for step in self._traffic.steady_steps(wipe=wipe):
            self._attempt([step])

    def _golden_extremes(self) -> None:
        tries = int(GOLDEN_TRIES * (self._budget / MOST_EFFORT) ** 2)  # a small design is as quick in the simulator
        for batch, state in extreme_situations(self._traffic, self._first, self._small, tries):
            if self._small and (writes := self._change(state, {})):
                self._trials.play([Step(commands=writes, name=NAME)])
            self._try(Case(batch))
            if self._trials.effort_of(self._trials.clocks) > 2 * MOST_REPLAYED:
                return

    def _rounds(self, end: float) -> None:
        trials, share = self._trials, (end - self._trials.effort) / ROUNDS
        for writes in self._changes_of_state():
            cost = self._command_effort * len(writes)
            if trials.effort >= end or not self._open_goals().size:
                return
            if 0 < cost < min((end - trials.effort) / 3, (MOST_REPLAYED - trials.effort_of(trials.clocks)) / 2):
                trials.load(Step(commands=writes, name=NAME), functools.partial(self._round, max(share, cost / 2)))
            else:
                self._round(share)

    def _changes_of_state(self) -> Iterator[Commands]:
        """Each array at its extremes, and then random changes to the states in which open goals came nearest.

        An extreme array can hide what lies behind it, so each change starts from the first state or from such a one.
        """
        first, arrays = self._first, sorted(self._arrays, key=lambda array: array.addresses.size)
        if not arrays:
            yield from itertools.repeat(NO_WRITES)
        yield from [NO_WRITES] * 8
        self._registers()
        for tier in itertools.zip_longest(*(extreme_arrays(self._random, array) for array in arrays)):
            for array, values in zip(arrays, tier, strict=True):
                if values is not None:
                    yield self._change(first, {array.name: values})
                yield self._mutation()
        while True:
            yield self._mutation()

    def _mutation(self) -> Commands:
        """A state that served an open goal, with other values in one of its arrays, or in part of a large one."""
        random, array = self._random, self._arrays[self._random.integers(len(self._arrays))]
        self._pursued = [goal for goal in self._choose_goals(4) if goal in self._best][:1]
        start = self._best[self._pursued[0]].state if self._pursued else self._first
        patterns = [*extreme_arrays(random, array)] if random.random() < 0.6 else []
        values = patterns[random.integers(len(patterns))] if patterns else self._traffic.random_state()[array.name]
        return self._change(start, {array.name: self._partly(array, values)})

    def _partly(self, array: StateArray, values: Ints) -> Ints:
        """The array as it is, but for a run of these values."""
        mixed, size = self._oracle.snapshot()[array.name].copy(), array.addresses.size
        start = int(self._random.integers(-LONGEST_RUN // 2, size)) if size > LONGEST_RUN else 0
        run = slice(max(0, start), start + LONGEST_RUN)
        mixed.flat[run] = values.flat[run]
        return mixed

    def _registers(self) -> None:
        """Each is set so that one more count would carry into each bit, or meet a bound that nothing has met yet."""
        goals = self._goals
        bounds = [-goals.all[goal].probe.range[0] for goal in goals.aimed[Aim.EQUAL] if not goals.reached[goal]]
        for array in (each for each in self._arrays if each.addresses.size <= FEW_VALUES):
            values = {1 << bits for bits in range(array.bits + 1)} | {bound + up for bound in bounds for up in (0, 1)}
            for address, value in itertools.product(array.addresses.ravel().tolist(), sorted(values)):
                case = Case(self._traffic.frames(2, well_formed=True), {address: value - 1})
                self._attempt([*case.steps, self._traffic.reads(np.array([address]))])

    def _open_goals(self) -> Ints:
        """Those that are not reached, or whose fault has been tried in vain."""
        goals = self._goals
        hard = goals.open & ((goals.reached < goals.targets) | (goals.failures > 0))
        return np.setdiff1d(np.flatnonzero(hard), goals.aimed[Aim.RESET])

    def _new_frames(self, effort: float) -> list[tuple[Case, Ints]]:
        """Try the best frames of earlier rounds, and new ones. Gives each with its scores."""
        trials, tried, start = self._trials, list[tuple[Case, Ints]](), self._trials.effort
        earlier = [self._best[goal].batch for goal in self._pursued + self._choose_goals(6) if goal in self._best]
        fresh = (self._traffic.frames(int(self._random.geometric(0.7)), well_formed=True) for _ in itertools.count())
        for batch in itertools.chain(*zip(earlier, fresh, strict=False), fresh):
            tried.append((Case(batch), self._try(Case(batch)).scores))
            if len(tried) >= 4 and trials.effort - start > effort:
                break
        return tried

    def _round(self, effort: float) -> None:
        trials, start = self._trials, self._trials.effort
        tried = self._new_frames(effort / 3)
        scores = np.stack([scores for _, scores in tried])
        # There is no slope to climb where all frames score alike.
        chosen, self._pursued = self._pursued + self._choose_goals(len(tried), np.ptp(scores, axis=0) > 0), []
        for goal in chosen:
            self._climb(
                goal,
                tried[int(np.argmax(scores[:, goal]))][0],
                start + effort * (8 if self._goals.all[goal].aim == Aim.EQUAL else 2),
            )
            if trials.effort - start > effort:
                break

    def _choose_goals(self, count: int, sloped: Any = True) -> list[int]:
        """Open goals at random: more often those not even reached, and those of families that have had few climbs."""
        goals, candidates = self._goals, self._open_goals()
        family = goals.family[candidates]
        weights = 1 / np.bincount(family)[family] / (1 + np.bincount(goals.family, self._climbs)[family]) ** 2
        weights *= ((1 + 100 * (goals.reached < goals.targets)) * (1 + 5 * sloped))[candidates]
        return [int(goal) for goal in candidates[np.argsort(self._random.exponential(1 / weights))[:count]]]

    def _try(self, case: Case, wanted: Sequence[int] = ()) -> Trial:
        trial, widths = self._attempt(case.steps, wanted), self._goals.aimed[Aim.WIDTH]
        better = widths[trial.scores[widths] > self._largest[widths]]
        self._largest[better] = trial.scores[better]
        for goal in better:
            self._best[goal] = Situation(case.batch, self._oracle.snapshot())
        return trial

    def _climb(self, goal: int, case: Case, end: float) -> None:
        """Keep each small change that brings the goal no farther."""
        self._climbs[goal] += 1
        addresses = self._traffic.targets(case.batch) if self._core.control else None
        score, stale, idle = -FAR, True, 0
        while self._goals.open[goal] and idle < STEPS_WITHOUT_GAIN and self._trials.effort < end:
            candidate = case if stale else self._varied(case, addresses, max(1, 1 - score))
            trial, idle = self._try(candidate, [goal]), idle + 1
            if stale or trial.scores[goal] >= score:
                idle *= stale or trial.scores[goal] == score
                case, score = candidate, int(trial.scores[goal])
            # Steps that were kept may have changed the state, and with it the score.
            stale = trial.kept and not stale
            idle += 2 * bool(trial.levels[goal] == self._goals.targets[goal])

    def _varied(self, case: Case, addresses: Ints | None, gap: int) -> Case:
        random, gap = self._random, min(gap, 1 << 32)
        if addresses is None or random.random() < 0.5:
            return replace(case, batch=self._traffic.varied(case.batch, gap))
        control = self._traffic.control
        if random.random() < 0.3:
            addresses = control.arrays[random.integers(len(control.arrays))].addresses.ravel()
        address = random.choice(addresses, 1)
        array, (place,) = next((array, places) for array, _, places in control.locate(address) if len(places))
        now = case.writes.get(int(address[0]), int(self._oracle.golden.state[array.name].flat[place]))
        change = (gap, gap, 1, 1 << int(random.integers(array.bits)), 1 << array.bits)[random.integers(5)]
        value = min(max(now + int(random.choice([-1, 1])) * change, array.lowest), array.highest)
        return replace(case, writes=case.writes | {int(address[0]): value})

    def _resets(self) -> None:
        """Each kind of step is cut where registers are set whose reset has not yet been seen to matter."""
        goals, trials, resets = self._goals, self._trials, Resets(self._traffic)
        aimed, end = goals.aimed[Aim.RESET], trials.effort + RESET_SHARE * self._budget
        trials.allow_faults(RESET_SHARE * self._budget, 0.02 * self._budget)
        for make in self._steps_to_cut(resets) * CUTS_A_REGISTER:
            step, waiting = make(), aimed
            # Past the budget, only registers that were never reset while set are still pursued.
            while len(waiting := waiting[(goals.open if trials.effort < end else goals.reached == 0)[waiting]]):
                if (cut := self._cut_for(step, waiting)) is None:
                    break
                goal, clock = cut
                trial = self._attempt(resets.interrupted(step, clock), [goal] if trials.effort < end else [])
                waiting = waiting[(trial.levels[waiting] == 0) & (waiting != goal)]

    def _cut_for(self, step: Step, waiting: Ints) -> tuple[int, int] | None:
        """Of these goals, the one whose register is set for the least of a step, and a clock at which it may be."""
        probes = self._goals.probes[waiting]
        look = self._trials.look([step], probes)
        first, last = (look.seen[probes][edge] - look.logs[0].start for edge in ("first_set", "last_set"))
        changes = (first < look.clocks) | (last >= 0)
        first = np.where(first < look.clocks, first, 0)
        last = np.where(last < first, look.clocks, last)
        at = int(np.argmin(np.where(changes, last - first, FAR)))
        clock = self._random.choice([first[at], last[at], self._random.integers(first[at], last[at] + 1)])
        return (int(waiting[at]), max(1, int(clock))) if changes[at] else None

    def _steps_to_cut(self, resets: Resets) -> list[Callable[[], Step]]:
        traffic, core = self._traffic, self._core
        arrays = core.control.arrays if core.control else ()
        # Where reset keeps the state, it would keep half of what a frame has learned.
        train = core.reset_clears or core.control is not None

        def held_up() -> Step:
            step = traffic.busy_step(traffic.frames(6, train=core.reset_clears), change=False, paused=False)
            return replace(step, pauses=step.pauses | {core.results: traffic.pause(0, traffic.duration(6))})

        return [
            lambda: Step(traffic.frames_after_reset()),
            lambda: Step(traffic.frames(2, train=train, well_formed=True)),
            lambda: Step(traffic.malformed_frames()),
            held_up,
            *(resets.command(kind, array) for array in arrays for kind in (Operation.READ, Operation.WRITE)),
            *(resets.command(Operation.CLEAR, array) for array in arrays[:1]),
        ]
