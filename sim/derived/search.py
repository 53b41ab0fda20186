"""The search for stimulus that meets a core's goals. It knows no design: only frames, state arrays and resets."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.hdl.interface import Operation, StateArray
from htmtwin.hdl.probes import Kind, Probe
from htmtwin.sim.cores.control import State
from htmtwin.sim.derived.climbing import Case, Climber
from htmtwin.sim.derived.cuts import Cutter
from htmtwin.sim.derived.extremes import extreme_situations, frames_giving
from htmtwin.sim.derived.goals import Aim, Goals
from htmtwin.sim.derived.trials import NAME, Trials
from htmtwin.sim.stimulus.patterns import extreme_arrays, random_values
from htmtwin.sim.stimulus.steps import Commands, Step
from htmtwin.sim.stimulus.traffic import Traffic

# The budget is the effort of this many frames and of three loads of the state, up to a limit of about a minute.
FRAMES, MOST_EFFORT = 10_000, 80 * 10**9
# Every check plays the kept steps again, so changes of state may not take them past about ten seconds.
MOST_REPLAYED = 17 * 10**9
ROUNDS, FIRST_FRAMES, GOLDEN_TRIES = 48, 32, 16_000
# An array of a few values is taken for registers, any of which may count. A small one is quick to load again.
FEW_VALUES, SMALL_ARRAY = 4, 10_000
LONGEST_RUN, SOLVER_STARTS = 2048, 200
WIDE_RANGE, SOLVER_EFFORT = 1 << 14, 10**10
LEARNING_CASES, LEARNING_EFFORT = 320, 7 * 10**9
SECOND_EFFORT, BOUND_TRIES = 20 * 10**9, 2000
NO_WRITES = Commands.of(Operation.WRITE).take(slice(0))


class Search:
    """Ordinary traffic first, then rounds of frames under one state after another, and last the resets."""

    def __init__(self, traffic: Traffic, trials: Trials, goals: Goals) -> None:
        self._traffic, self._trials, self._goals = traffic, trials, goals
        self._control, self._oracle, self._random = traffic.core.control, traffic.oracle, traffic.random
        self._climber, self._first = Climber(traffic, trials, goals), self._oracle.snapshot()
        # The widest values are packed words, for which no limit is more extreme than any other value.
        self._arrays = [each for each in self._control.arrays if each.bits < 63] if self._control else []
        self._small = [each for each in self._arrays if each.addresses.size <= SMALL_ARRAY]

        frame_clocks = trials.look([Step(traffic.frames(4, well_formed=True))]).clocks // 4
        traffic.depth = 2  # short steps, since each is played again for every fault
        traffic.pace = traffic.latency = frame_clocks
        self._command_effort = load = 0.0
        if self._control:
            reads = Commands.of(Operation.READ, np.resize(self._control.addresses, 256))
            self._command_effort = trials.look([Step(commands=reads)]).effort / len(reads)
            load = self._command_effort * len(self._control.addresses)
        trials.budget = min(MOST_EFFORT, FRAMES * trials.effort_of(frame_clocks) + 3 * load)

    def run(self) -> None:
        traffic, trials = self._traffic, self._trials
        if self._control:
            trials.play([Step(commands=self._change(self._first, traffic.random_state()), name=NAME)])
        self._first = self._oracle.snapshot()
        self._quick_frames()
        self._ordinary_traffic(wipe=False)
        self._golden_extremes()
        # A blank state costs no load, and learning takes it where no pattern does.
        if self._control and traffic.rebuilds:
            self._rounds(0.55 * trials.budget)
            trials.play([Step(commands=Commands.of(Operation.CLEAR), name=NAME)])
            self._first = self._oracle.snapshot()
            self._climber.forget()
        self._rounds(0.85 * trials.budget)
        self._clears_and_resets()
        self._last_equalities()
        self._learning_from_any_value()
        self._second_chances()

    def _clears_and_resets(self) -> None:
        """A state that only a load can bring back must outlast the resets, since a blank core hides their faults."""
        traffic, trials = self._traffic, self._trials
        cutter, clears_last = Cutter(traffic, trials, self._goals), not (traffic.rebuilds or traffic.core.reset_clears)
        if not clears_last:
            self._ordinary_traffic(wipe=True)
        trials.allow_faults(0.25, most_a_trial=0.02)
        cutter.cut(cutter.keeping + cutter.clearing * (not clears_last), 0.25 * trials.budget)
        if clears_last:
            self._ordinary_traffic(wipe=True)
            cutter.cut(cutter.clearing, 0.03 * trials.budget)

    def _last_equalities(self) -> None:
        """Solve for the registers' values at which each ordering that is still open would tie."""
        goals, trials, end = self._goals, self._trials, self._trials.effort + SOLVER_EFFORT
        few = (array for array in self._arrays if array.addresses.size <= FEW_VALUES)
        registers = {int(address): array for array in few for address in array.addresses.flat}
        free = {int(goal): [*registers] for goal in goals.aimed[Aim.EQUAL] if _seldom_ties(goals.all[goal].probe)}
        for start, goal in itertools.product(range(SOLVER_STARTS), free):
            if goals.open[goal] and free[goal] and trials.effort < end:
                moved = self._climber.solve(goal, registers, free[goal])
                free[goal] = free[goal] if start else moved

    def _learning_from_any_value(self) -> None:
        """What a frame will move in one array first gets any values, so that each copy of a rule meets many."""
        traffic, trials, oracle, random = self._traffic, self._trials, self._oracle, self._random
        sizes, end = np.array([array.addresses.size for array in self._arrays]), trials.effort + LEARNING_EFFORT
        for _ in range(LEARNING_CASES if self._arrays and traffic.rebuilds else 0):
            array = self._arrays[random.choice(len(sizes), p=sizes / sizes.sum())]
            batch = traffic.frames(1, well_formed=True)
            moved = array.addresses[oracle.peek(batch)[1][array.name] != oracle.snapshot()[array.name]]
            if len(moved) and trials.effort < end:
                values = random_values(random, array, len(moved))
                trials.attempt(Case(batch, dict(zip(moved.tolist(), values.tolist(), strict=True))).steps, keep=True)

    def _second_chances(self) -> None:
        """Slow frames use up the budget early, so ties with a constant and resets of numbers get more effort."""
        goals, trials = self._goals, self._trials
        if trials.budget < MOST_EFFORT:
            return
        bounded = (int(goal) for goal in goals.aimed[Aim.EQUAL] if goals.all[goal].probe.kind == Kind.ORDER)
        for goal in [goal for goal in bounded if goals.all[goal].probe.bound] * 3:
            for case in self._cases_at_the_bound(goals.all[goal].probe) if goals.open[goal] else ():
                trials.attempt(case.steps, goal)
        numbers = np.array([goal for goal in goals.aimed[Aim.RESET] if len(goals.all[goal].probe.nets) > 1], dtype=int)
        cutter = Cutter(self._traffic, trials, goals)
        trials.allow_faults(0.5 * SECOND_EFFORT / trials.budget, most_a_trial=0.01)
        cutter.cut(cutter.keeping[:2] * 4, SECOND_EFFORT, numbers)

    def _cases_at_the_bound(self, probe: Probe) -> Iterator[Case]:
        """What is compared with a constant is often a register of the state, or a number that a stage shows."""
        assert probe.bound is not None
        for array in self._arrays:
            if array.addresses.size <= FEW_VALUES and array.lowest <= probe.bound <= array.highest:
                writes = dict.fromkeys(array.addresses.ravel().tolist(), probe.bound)
                yield Case(self._traffic.frames(2, well_formed=True), writes)
        if _seldom_ties(probe):
            yield from map(Case, frames_giving(self._traffic, probe.bound, BOUND_TRIES))

    def _change(self, start: State, changed: State) -> Commands:
        """Writes that bring the small arrays to `start`, and then change some arrays. The rest stay as they are."""
        now = self._oracle.snapshot()
        return self._traffic.control.writes(now, now | {each.name: start[each.name] for each in self._small} | changed)

    def _quick_frames(self) -> None:
        """Most faults show with any frame, so they are tried with the quickest first."""
        self._trials.allow_faults(0.1, most_a_trial=0.03)
        cases = [Case(self._traffic.frames(1, well_formed=True)) for _ in range(FIRST_FRAMES)]
        for case in sorted(cases, key=lambda case: self._trials.look(case.steps).clocks):
            self._climber.attempt(case)

    def _ordinary_traffic(self, *, wipe: bool) -> None:
        """Stalls, malformed frames and commands reach most of the control logic."""
        self._trials.allow_faults(0.03, most_a_trial=0.005)
        for step in self._traffic.steady_steps(wipe=wipe):
            self._trials.attempt([step])

    def _golden_extremes(self) -> None:
        """A small design is as quick in the simulator, so it gets few tries here."""
        tries = int(GOLDEN_TRIES * (self._trials.budget / MOST_EFFORT) ** 2)
        for batch, state in extreme_situations(self._traffic, self._first, self._small, tries):
            if self._small and (writes := self._change(state, {})):
                self._trials.play([Step(commands=writes, name=NAME)])
            self._climber.attempt(Case(batch))
            if self._trials.effort_of(self._trials.clocks) > 2 * MOST_REPLAYED:
                return

    def _rounds(self, end: float) -> None:
        """A change of state that would cost too much is left out, and its round is played all the same."""
        trials, share = self._trials, (end - self._trials.effort) / ROUNDS
        for writes in self._changes_of_state():
            cost = self._command_effort * len(writes)
            if trials.effort >= end or not self._goals.hard.size:
                return
            if 0 < cost < min((end - trials.effort) / 3, (MOST_REPLAYED - trials.effort_of(trials.clocks)) / 2):
                trials.load(
                    Step(commands=writes, name=NAME), functools.partial(self._climber.round, max(share, cost / 2))
                )
            else:
                self._climber.round(share)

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
        start = best.state if (best := self._climber.pursue_a_goal()) else self._first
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
                self._trials.attempt([*case.steps, self._traffic.reads(np.array([address]))])


def _seldom_ties(probe: Probe) -> bool:
    """Whether it is an ordering, and not a subtraction, of values too wide to be equal by chance."""
    return probe.kind == Kind.ORDER and len(probe.nets) == 1 and probe.range[1] - probe.range[0] > WIDE_RANGE
