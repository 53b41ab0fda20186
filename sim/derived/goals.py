"""What the probes of a core must be seen to do, and how far each of those goals has come."""

import enum
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Bools, Ints
from htmtwin.hdl.probes import RESETS, Kind, Probe
from htmtwin.sim.derived.reference import Injection


class Aim(enum.Enum):
    """The kinds of goal. Each has its coverage bin's name and meaning, and what is said when it is missed."""

    WIDTH = "top_bits", "registers and sums that used their top bit", "used {level} of {target} bits"
    NEGATIVE = "signs", "signs that signed registers and sums took", "was never negative"
    POSITIVE = "signs", "signs that signed registers and sums took", "was never positive"
    CARRY = "carries", "bits of counters that were carried into", "never carried into bit {bit}"
    BELOW = "comparisons", "outcomes of comparisons: below, equal and above", "never saw below"
    EQUAL = "comparisons", "outcomes of comparisons: below, equal and above", "never saw equal"
    ABOVE = "comparisons", "outcomes of comparisons: below, equal and above", "never saw above"
    TOP_BITS = "signedness", "comparisons whose operands' top bits differed", "never saw different top bits"
    RESET = "registers_reset", "control registers that were reset while set", "was never reset while set"

    def __init__(self, bin_name: str, meaning: str, missed: str) -> None:
        self.bin_name, self.meaning, self.missed = bin_name, meaning, missed


@dataclass(frozen=True)
class Goal:
    """It is met at level `target`. A width's level is its bits besides any sign, and any other goal's is 0 or 1."""

    number: int
    probe: Probe
    aim: Aim
    target: int = 1
    bit: int = 0

    def fault(self, level: int) -> Injection | None:
        """The mistake that stimulus of this level must bring to the ports, if the goal has one."""
        if self.aim == Aim.WIDTH:
            top = 1 << level - 1
            return Injection(self.number, 2 * top - 1, top) if self.probe.signed else Injection(self.number, top - 1)
        if self.aim == Aim.NEGATIVE:
            return Injection(self.number, (1 << len(self.probe.nets) - 1) - 1)
        return Injection(self.number) if self.aim in (Aim.EQUAL, Aim.TOP_BITS, Aim.RESET) else None


def _goals_of(number: int, probe: Probe) -> Iterator[Goal]:
    low, high = probe.range
    bits, is_value = max(high, ~low).bit_length(), probe.kind in (Kind.VALUE, Kind.COUNT)
    possible = {
        Aim.NEGATIVE: is_value and low < 0,
        Aim.POSITIVE: is_value and low < 0 < high,
        Aim.BELOW: probe.kind == Kind.ORDER and low < 0,
        Aim.EQUAL: probe.kind in (Kind.ORDER, Kind.EQUALITY) and low <= 0 <= high,
        Aim.ABOVE: probe.kind == Kind.ORDER and high > 0,
        Aim.TOP_BITS: probe.kind == Kind.TOP_BITS,
        Aim.RESET: probe.kind in RESETS,
    }
    yield from (Goal(number, probe, aim) for aim in possible if possible[aim])
    if is_value and bits:
        yield Goal(number, probe, Aim.WIDTH, bits)
    if probe.kind == Kind.COUNT:
        yield from (Goal(number, probe, Aim.CARRY, bit=bit) for bit in range(1, bits))


class Goals:
    """`reached` is each goal's highest level so far, and `shown` the highest whose fault has changed the outputs.

    The two differ because hardware computes on every clock, also on junk that it then ignores. The goals of copies
    of one piece of hardware, such as an adder for each class, are a `family`.
    """

    def __init__(self, probes: Sequence[Probe]) -> None:
        self.all = [goal for number, probe in enumerate(probes) for goal in _goals_of(number, probe)]
        self.probes, self.targets, self._bits = (
            np.array([getattr(goal, name) for goal in self.all]) for name in ("number", "target", "bit")
        )
        self.aimed = {aim: np.flatnonzero([goal.aim == aim for goal in self.all]) for aim in Aim}
        self.has_fault = np.array([goal.fault(1) is not None for goal in self.all])
        stems = [re.sub(r"\d+", "", goal.probe.name) + goal.aim.name for goal in self.all]
        self.family = np.unique(stems, return_inverse=True)[1]
        self.reached, self.shown, self.failures = (np.zeros(len(self.all), dtype=np.int64) for _ in range(3))

    @property
    def open(self) -> Bools:
        return np.asarray(np.where(self.has_fault, self.shown, self.reached) < self.targets)

    @property
    def hard(self) -> Ints:
        """The goals, resets aside, that were not reached or whose fault has been tried in vain."""
        hard = self.open & ((self.reached < self.targets) | (self.failures > 0))
        return np.setdiff1d(np.flatnonzero(hard), self.aimed[Aim.RESET])

    def measure(self, seen: NDArray[Any]) -> tuple[Ints, Ints]:
        """Each goal's level in a trial, and a score that rises as the trial comes nearer to it."""
        lowest, highest, aimed = seen["lowest"], seen["highest"], self.aimed
        scores = np.zeros(len(self.all), dtype=np.int64)
        for aims, values in (
            ((Aim.WIDTH,), np.maximum(np.maximum(highest, ~lowest), 0)),
            ((Aim.NEGATIVE, Aim.BELOW), -lowest),
            ((Aim.POSITIVE, Aim.ABOVE, Aim.TOP_BITS), highest),
            ((Aim.EQUAL,), 1 - seen["nearest"]),
            ((Aim.CARRY,), seen["carries"]),
            ((Aim.RESET,), seen["at_reset"]),
        ):
            for aim in aims:
                scores[aimed[aim]] = values[self.probes[aimed[aim]]]
        scores[aimed[Aim.CARRY]] &= 1 << self._bits[aimed[Aim.CARRY]]
        levels = (scores > 0).astype(np.int64)
        levels[aimed[Aim.WIDTH]] = np.searchsorted(1 << np.arange(63), scores[aimed[Aim.WIDTH]], side="right")
        return np.minimum(levels, self.targets), scores

    def unreached(self) -> list[str]:
        """Each goal that was missed, in words."""
        return [
            f"{goal.probe.name} {goal.aim.missed.format(level=level + sign, target=goal.target + sign, bit=goal.bit)}"
            for goal, level in zip(self.all, self.reached.tolist(), strict=True)
            for sign in [goal.probe.signed]
            if level < goal.target
        ]

    def without_effect(self) -> list[str]:
        """The goals that were reached, but whose fault was tried and never changed the outputs."""
        failed = np.flatnonzero((self.shown < self.reached) & (self.failures > 0))
        return [f"{self.all[goal].probe.name} ({self.all[goal].aim.bin_name})" for goal in failed]
