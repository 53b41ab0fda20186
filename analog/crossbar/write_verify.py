"""Write-verify: the algorithm by which a host programs a row, guided only by the converters' codes."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from htmtwin.analog.crossbar.plan import Plan
from htmtwin.arrays import Floats, Ints

ACCEPTED_STEPS = 0.75  # of the converter's fine step
MOST_TRIES, MOST_READS = 32, 63
SHORTEST_PULSES, LONGEST_PULSES = 0.02, 40
NEAREST_END = 0.02  # of the span: a device only approaches its ends, so no pulse is aimed closer
READ_SHARE = 1 / 3  # of the accepted error, that read noise may be after repeated reads
MEDIAN_SIGMAS = math.sqrt(math.pi / 2)  # a median is this much noisier than a mean


def longest_pulses(plan: Plan) -> float:
    """In nominal pulses. It takes a nominal device from one end to near the other."""
    slower = min(plan.device.step_factor(setting=setting) for setting in (False, True))
    return -math.log(NEAREST_END) / (plan.device.step * slower)


class Pair:
    """Chooses one pair's pulses. Levels are in fine steps from zero, and `window` is the error that is accepted.

    A pulse is as long as the soft-bounds rule asks for, times a factor for its kind that grows while the device hardly
    moves and shrinks when it overshoots. If the longest pulse is not enough, the pair's other device is moved. After
    both the pair may be at its end, so the next code is accepted too.
    """

    def __init__(self, plan: Plan, goal: float, window: float) -> None:
        self.goal, self.window, self.accepted = goal, window, False
        self._plan, self._longest = plan, max(LONGEST_PULSES, longest_pulses(plan))
        self._factors: dict[str, float] = defaultdict(lambda: 0.5)
        self._write, self._error, self._spent, self._distances = "", 0.0, 0, [math.inf] * 2

    def pulse_after(self, level: float) -> tuple[str, float] | None:
        """The next write and its length in nominal pulses, unless this level is accepted."""
        error, sign = self.goal - level, 1 if self.goal >= 0 else -1
        if overshot := error * self._error < 0:
            self._spent = 0
        self.accepted = self.accepted or abs(error) <= self.window + ACCEPTED_STEPS * (self._spent >= 2)
        if self.accepted:
            return None
        setting, now, goal = (
            sign * error > 0,
            sign * level / self._plan.zero_code,
            abs(self.goal) / self._plan.zero_code,
        )
        left = max(1 - goal if setting else goal, NEAREST_END)
        distance = self._along_the_train(now, goal)
        pulses = min(math.log1p(abs(goal - now) / left) / self._plan.device.step, distance)
        # Many of those pulses may lie within one code, so a single try that shows no progress proves little.
        stalled = abs(error) > abs(self._error) / 2 and distance >= self._distances[-2]
        self._factors[self._write] *= 0.4 if overshot else 2 if stalled else 1
        self._distances.append(distance)
        if self._spent % 2:
            setting, sign = not setting, -sign
        self._write, self._error = f"{'set' if setting else 'reset'}_{'plus' if sign > 0 else 'minus'}", error
        length = min(max(self._factors[self._write] * pulses, SHORTEST_PULSES), self._longest)
        self._spent += length == self._longest
        return self._write, length

    def _along_the_train(self, *shares: float) -> float:
        """The measured pulses between two shares of the span. A subcircuit that speeds up would run past its end."""
        plan = self._plan
        if plan.device.rising is None:
            return math.inf
        levels_us = (plan.g_min + np.array(shares) * plan.g_span) * 1e6
        return max(1, int(np.ptp(np.searchsorted(np.maximum.accumulate(plan.device.rising), levels_us))))


def program(
    plan: Plan, pairs: Sequence[Pair], read: Callable[[], Ints], write: Callable[[int, str, float], None]
) -> list[bool]:
    """Write and verify an erased row. Gives which pairs were accepted; `write` takes a pair's place in `pairs`."""
    for tries in range(MOST_TRIES + 1):
        for place, (pair, level) in enumerate(zip(pairs, _levels(plan, pairs, read).tolist(), strict=True)):
            if (pulse := pair.pulse_after(level)) and tries < MOST_TRIES:
                write(place, *pulse)
        if all(pair.accepted for pair in pairs):
            break
    return [pair.accepted for pair in pairs]


def _levels(plan: Plan, pairs: Sequence[Pair], read: Callable[[], Ints]) -> Floats:
    """The median of as many reads as the read noise calls for. A mean would be biased where the converter clips."""
    noise, levels = math.sqrt(2) * plan.device.read_noise * plan.g_max / plan.g_fine, list[Floats]()
    while True:
        levels.append(read() - plan.zero_code + 0.5)
        median = np.median(levels, axis=0)
        doubt = noise * min(1, MEDIAN_SIGMAS / math.sqrt(len(levels)))
        if len(levels) == MOST_READS or all(
            pair.accepted or doubt <= READ_SHARE * pair.window or abs(level - pair.goal) > pair.window + 2 * doubt
            for pair, level in zip(pairs, median, strict=True)
        ):
            return np.asarray(median)
