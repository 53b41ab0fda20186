"""Comparing two streams of trace records."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.design.loading import design_difference
from htmtwin.errors import InputError, suggestion
from htmtwin.trace import Census, Record, Staged, Trace, WholeNumbers, read_trace


@dataclass(frozen=True)
class Mismatch:
    """One difference. An absent value is None. `position` gives `index` by axis, such as row and column."""

    frame: int | None
    stage: str | None
    index: int | None = None
    expected: Any = None
    actual: Any = None
    cycle: int | None = None
    reason: str = "different value"
    position: dict[str, int] | None = None
    unit: str = "frame"  # what `frame` counts

    def __str__(self) -> str:
        index = f"{self.index} ({self.by_axis})" if self.position else self.index
        place = {self.unit: self.frame, "stage": self.stage, "index": index, "clock cycle": self.cycle}
        where = ", ".join(f"{name} {value}" for name, value in place.items() if value is not None)
        expected, actual = ("nothing" if value is None else repr(value) for value in (self.expected, self.actual))
        values = "" if self.index is None else f": expected {expected}, actual {actual}"
        return f"{self.reason}{' at ' if where else ''}{where}{values}"

    @property
    def by_axis(self) -> str:
        return ", ".join(f"{axis} {at}" for axis, at in (self.position or {}).items())


def locate(mismatch: Mismatch, design: Staged) -> Mismatch:
    """The mismatch in a design's terms: with its unit, and with its position where its stage has axes."""
    mismatch, axes = replace(mismatch, unit=design.unit), design.stage_axes.get(mismatch.stage or "")
    if not axes or mismatch.index is None or mismatch.index >= math.prod(axes.values()):
        return mismatch
    places = np.unravel_index(mismatch.index, tuple(axes.values()))
    return replace(mismatch, position=dict(zip(axes, map(int, places), strict=True)))


@dataclass
class Comparison:
    """A running verdict. It has not passed until something has been compared."""

    values_compared: int = 0
    mismatches: int = 0
    first: Mismatch | None = None
    stage_values: Counter[str] = field(default_factory=Counter)

    @property
    def passed(self) -> bool:
        return self.values_compared > 0 and self.mismatches == 0

    def as_dict(self) -> dict[str, Any]:
        counts = {"values_compared": self.values_compared, "mismatches": self.mismatches}
        return {"passed": self.passed, **counts, "first": asdict(self.first) if self.first else None}

    def fail(self, mismatch: Mismatch, count: int = 1) -> None:
        self.mismatches += count
        self.first = self.first or mismatch

    def count(self, stage: str, values: int) -> None:
        self.values_compared += values
        self.stage_values[stage] += values

    def absorb(self, later: "Comparison") -> None:
        """Add the verdict on a later part of the same run."""
        for stage, values in later.stage_values.items():
            self.count(stage, values)
        if later.first:
            self.fail(later.first, later.mismatches)

    def compare_pair(self, expected: Record, actual: Record) -> None:
        """Compare two records of the same frame and stage."""
        if isinstance(expected.values, WholeNumbers) and expected.values is actual.values:
            return self.count(expected.stage, len(expected.values))
        wanted, got = _as_list(expected), _as_list(actual)
        shared = min(len(wanted), len(got))
        self.count(expected.stage, shared)
        if wanted == got and set(map(type, wanted)) <= {int, float}:
            return
        # An unknown, such as "x" or null, equals nothing, not even another unknown.
        wrong = [i for i in range(shared) if wanted[i] != got[i] or not isinstance(wanted[i], int | float)]
        index = wrong[0] if wrong else shared
        mismatch = Mismatch(
            expected.frame,
            expected.stage,
            index,
            _value_at(wanted, index),
            _value_at(got, index),
            _cycle_at(actual, index),
            "different value" if wrong else "record of the wrong length",
        )
        self.fail(mismatch, len(wrong) + abs(len(wanted) - len(got)))

    def compare_records(self, expected: Iterable[Record], actual: Iterable[Record], lengths: dict[str, int]) -> None:
        """Walk two streams in step. `lengths` gives the stages in order, with the length of each."""
        rank = {stage: position for position, stage in enumerate(lengths)}

        def place(record: Record | None) -> tuple[float, int]:
            return (np.inf, 0) if record is None else (record.frame, rank.get(record.stage, len(rank)))

        wanted_records, got_records = iter(expected), iter(actual)
        wanted, got = next(wanted_records, None), next(got_records, None)
        previous: tuple[float, int] = (-1, 0)
        while wanted or got:
            here = min(place(wanted), place(got))
            left, right = (record if place(record) == here else None for record in (wanted, got))
            if here <= previous:
                self._unpaired(left, right, "repeated or out-of-order record")
            elif left and right and left.stage in lengths:
                self._compare_sized(left, right, lengths[left.stage])
            else:
                self._unpaired(left, right, "extra record" if right else "missing record")
            previous = max(previous, here)
            wanted = next(wanted_records, None) if left else wanted
            got = next(got_records, None) if right else got

    def _compare_sized(self, expected: Record, actual: Record, length: int) -> None:
        self.compare_pair(expected, actual)
        if len(expected.values) == len(actual.values) != length:
            reason = f"both records hold {len(actual.values)} values, but the design gives {length}"
            self.fail(Mismatch(actual.frame, actual.stage, reason=reason))

    def _unpaired(self, expected: Record | None, actual: Record | None, reason: str) -> None:
        record = actual or expected
        assert record is not None
        value = _value_at(_as_list(record), 0)
        wanted, got = (None, value) if actual else (value, None)
        self.fail(
            Mismatch(record.frame, record.stage, 0, wanted, got, _cycle_at(record, 0), reason), len(record.values) or 1
        )


def compare_traces(expected: Trace, actual: Trace, stages: Sequence[str] | None = None) -> Comparison:
    """Compare two traces of one design, in every stage or only in `stages`."""
    if difference := design_difference(expected.design, actual.design):
        raise InputError(f"the traces are of different designs: {difference}")
    lengths = expected.design.stage_lengths
    for stage in stages or ():
        if stage not in lengths:
            raise InputError(f"unknown stage '{stage}'; {suggestion(stage, lengths)}")

    comparison, census = Comparison(), Census(expected.design, stages or expected.stages)
    wanted, got = ((r for r in census.noting(t.records) if not stages or r.stage in stages) for t in (expected, actual))
    comparison.compare_records(wanted, got, lengths)
    if comparison.first is None and (gap := census.first_gap(expected.frames or actual.frames)):
        comparison.fail(Mismatch(gap[0], gap[1], reason=gap[2]))
    if comparison.first is None and comparison.values_compared == 0:
        comparison.fail(Mismatch(None, None, reason="nothing was compared"))
    for stage in stages or dict.fromkeys(expected.stages + actual.stages + tuple(comparison.stage_values)):
        listed = stage in expected.stages and stage in actual.stages
        if comparison.first is None and not (listed and comparison.stage_values[stage]):
            reason = "neither trace has a record" if listed else "a header does not list the stage"
            comparison.fail(Mismatch(None, stage, reason=reason))
    comparison.first = comparison.first and locate(comparison.first, expected.design)
    return comparison


def diff_traces(expected: Path, actual: Path, stages: Sequence[str] | None = None) -> Comparison:
    """Compare two trace files, holding one record of each in memory."""
    with read_trace(expected) as wanted, read_trace(actual) as got:
        return compare_traces(wanted, got, stages)


def _as_list(record: Record) -> list[Any]:
    return record.values.tolist() if isinstance(record.values, np.ndarray) else list(record.values)


def _value_at(values: list[Any], index: int) -> Any:
    return values[index] if index < len(values) else None


def _cycle_at(record: Record, index: int) -> int | None:
    if record.cycles is None or len(record.cycles) == 0:
        return None
    return int(record.cycles[min(index, len(record.cycles) - 1)])
