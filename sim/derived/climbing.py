"""Trying frames under one state, and climbing from the best of them toward open goals."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.hdl.interface import Operation, StateArray
from htmtwin.sim.derived.extremes import Situation
from htmtwin.sim.derived.goals import Aim, Goals
from htmtwin.sim.derived.reference import FAR
from htmtwin.sim.derived.trials import NAME, Trial, Trials
from htmtwin.sim.stimulus.patterns import random_values
from htmtwin.sim.stimulus.steps import Commands, Step
from htmtwin.sim.stimulus.traffic import Traffic

STEPS_WITHOUT_GAIN, SECANT_STEPS = 24, 6
# How much likelier a goal is to be chosen if it was never reached, and if frames differ in how near they come to it.
UNREACHED_WEIGHT, SLOPE_WEIGHT = 100, 5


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


class Climber:
    """It remembers the situation in which each register or sum was largest, so that later rounds can go on from it."""

    def __init__(self, traffic: Traffic, trials: Trials, goals: Goals) -> None:
        self._traffic, self._trials, self._goals, self._random = traffic, trials, goals, traffic.random
        self._largest, self._best = np.zeros(len(goals.all), dtype=np.int64), dict[int, Situation]()
        self._climbs = np.zeros(len(goals.all))
        self._pursued: list[int] = []

    def forget(self) -> None:
        """Begin again, as is right for a state that is nothing like the earlier ones."""
        self._best, self._largest[:], self._climbs[:] = {}, 0, 0

    def attempt(self, case: Case, wanted: int | None = None) -> Trial:
        trial = self._trials.attempt(case.steps, wanted)
        widths = self._goals.aimed[Aim.WIDTH]
        better = widths[trial.scores[widths] > self._largest[widths]]
        self._largest[better] = trial.scores[better]
        for goal in better:
            self._best[goal] = Situation(case.batch, self._traffic.oracle.snapshot())
        return trial

    def pursue_a_goal(self) -> Situation | None:
        """Choose a goal for the next round to begin with, and give the situation in which it came nearest."""
        self._pursued = [goal for goal in self._choose_goals(4) if goal in self._best][:1]
        return self._best[self._pursued[0]] if self._pursued else None

    def round(self, effort: float) -> None:
        """Try new frames and the best of earlier rounds, and then climb toward a few goals."""
        trials, start = self._trials, self._trials.effort
        cases, scores = self._new_frames(effort / 3)
        chosen, self._pursued = self._pursued + self._choose_goals(len(cases), np.ptp(scores, axis=0) > 0), []
        for goal in chosen:
            # Half a climb to an equality is worth nothing, so it may overrun by more.
            overrun = 8 if self._goals.all[goal].aim == Aim.EQUAL else 2
            self._climb(goal, cases[int(np.argmax(scores[:, goal]))], start + overrun * effort)
            if trials.effort - start > effort:
                break

    def _new_frames(self, effort: float) -> tuple[list[Case], Ints]:
        cases, scores, start = [], [], self._trials.effort
        earlier = [self._best[goal].batch for goal in self._pursued + self._choose_goals(6) if goal in self._best]
        fresh = (self._traffic.frames(int(self._random.geometric(0.7)), well_formed=True) for _ in itertools.count())
        for batch in itertools.chain(*zip(earlier, fresh, strict=False), fresh):
            cases.append(Case(batch))
            scores.append(self.attempt(cases[-1]).scores)
            if len(cases) >= 4 and self._trials.effort - start > effort:
                break
        return cases, np.stack(scores)

    def _choose_goals(self, count: int, has_slope: Bools | bool = True) -> list[int]:
        """Hard goals at random. Each family has the same chance, which falls with every climb that it has had."""
        goals, candidates = self._goals, self._goals.hard
        family = goals.family[candidates]
        weights = 1 / np.bincount(family)[family] / (1 + np.bincount(goals.family, self._climbs)[family]) ** 2
        promise = (1 + UNREACHED_WEIGHT * (goals.reached < goals.targets)) * (1 + SLOPE_WEIGHT * has_slope)
        waits = self._random.exponential(1 / (weights * promise[candidates]))
        return [int(goal) for goal in candidates[np.argsort(waits)[:count]]]

    def _climb(self, goal: int, case: Case, end: float) -> None:
        """Keep each small change that leaves the goal no farther away."""
        self._climbs[goal] += 1
        addresses = self._traffic.targets(case.batch) if self._traffic.core.control else None
        score, must_measure, without_gain = -FAR, True, 0
        while self._goals.open[goal] and without_gain < STEPS_WITHOUT_GAIN and self._trials.effort < end:
            candidate = case if must_measure else self._varied(case, addresses, max(1, 1 - score))
            trial = self.attempt(candidate, goal)
            without_gain = 0 if trial.scores[goal] > score and not must_measure else without_gain + 1
            if must_measure or trial.scores[goal] >= score:
                case, score = candidate, int(trial.scores[goal])
            # Steps that were kept may have changed the state, and with it the score.
            must_measure = trial.kept and not must_measure
            if trial.levels[goal] == self._goals.targets[goal]:  # reached, but its fault does not show
                without_gain += 2

    def solve(self, goal: int, registers: dict[int, StateArray], free: Sequence[int]) -> list[int]:
        """Give `registers` random values, and move each of the `free` addresses to where an equality should hold.

        Small changes seldom hit one value in a million, but a gap that is linear in a register gives it away. Returns
        the addresses that moved the gap.
        """
        random, batch, moved = self._random, self._traffic.frames(1, well_formed=True), []
        values = {
            address: int(random.integers(each.lowest, each.highest + 1)) >> int(random.integers(3))
            for address, each in registers.items()
        }

        def gap(changes: dict[int, int]) -> int:
            # While the registers are being written, the comparison sees values that nothing uses.
            return 1 - int(self._trials.attempt(Case(batch, values | changes).steps, goal, unwatched=1).scores[goal])

        for address in free:
            array = registers[address]
            value, step = values[address], max(1, array.highest >> 6)
            last = gap({address: value})
            for _ in range(SECANT_STEPS):
                following = min(max(value + step, array.lowest), array.highest)
                if not last or following == value or (now := gap({address: following})) == last:
                    break
                value, last, step = following, now, round(now * (following - value) / (last - now))
                moved.append(address)
            # The other registers may hide the tie, so it is tried with them at their limits.
            for _ in range(STEPS_WITHOUT_GAIN):
                if last or address not in moved or len(free) == len(registers) or not self._goals.open[goal]:
                    break
                others = {
                    at: int(random_values(random, each, 1)[0]) for at, each in registers.items() if at not in free
                }
                gap(others | {address: value})
        return sorted(set(moved))

    def _varied(self, case: Case, addresses: Ints | None, gap: int) -> Case:
        """With other frames, or with one more value written: mostly at one of the `addresses` that they use."""
        random, gap = self._random, min(gap, 1 << 32)
        if addresses is None or random.random() < 0.5:
            return replace(case, batch=self._traffic.varied(case.batch, gap))
        control, state = self._traffic.control, self._traffic.oracle.golden.state
        if random.random() < 0.3:
            addresses = control.arrays[random.integers(len(control.arrays))].addresses.ravel()
        address = random.choice(addresses, 1)
        array, (place,) = next((array, places) for array, _, places in control.locate(address) if len(places))
        now = case.writes.get(int(address[0]), int(state[array.name].flat[place]))
        change = (gap, gap, 1, 1 << int(random.integers(array.bits)), 1 << array.bits)[random.integers(5)]
        value = min(max(now + int(random.choice([-1, 1])) * change, array.lowest), array.highest)
        return replace(case, writes=case.writes | {int(address[0]): value})
