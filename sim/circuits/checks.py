"""Named comparisons of what ngspice computed, and the result that they add up to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from htmtwin.compare import Comparison, Mismatch
from htmtwin.sim.result import CheckResult
from htmtwin.trace import Record


@dataclass(frozen=True)
class Check:
    """One comparison within a block of a circuit. It passes only if it compared something."""

    block: str
    name: str
    comparison: Comparison
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def failed(cls, block: str, name: str, reason: str) -> "Check":
        """A check that could not be made."""
        comparison = Comparison()
        comparison.count(name, 1)
        comparison.fail(Mismatch(None, None, reason=reason))
        return cls(block, name, comparison)

    @property
    def passed(self) -> bool:
        return self.comparison.passed

    def as_dict(self) -> dict[str, Any]:
        found = self.comparison
        counts = {"decisions": found.values_compared, "mismatches": found.mismatches}
        first = found.first and str(found.first)
        return {"block": self.block, "name": self.name, **counts, "first": first, "details": self.details}


def compare(
    block: str, name: str, expected: ArrayLike, actual: ArrayLike, *, within: ArrayLike = 0, **details: Any
) -> Check:
    """Compare two arrays of one shape, whose first axis is the frame. Values that are `within` each other are equal."""
    wanted, got = (np.atleast_1d(np.asarray(values) + 0) for values in (expected, actual))
    if wanted.shape != got.shape:
        return Check.failed(block, name, f"expected values of the shape {wanted.shape}, got {got.shape}")
    comparison, excused = Comparison(), np.where(np.abs(wanted.astype(float) - got) <= within, wanted, got)
    for frame, pair in enumerate(zip(wanted, excused, strict=True)):
        comparison.compare_pair(*(Record(frame, name, np.ravel(values)) for values in pair))
    return Check(block, name, comparison, details)


def compare_once(
    name: str, reason: str, expected: ArrayLike, actual: ArrayLike, within: ArrayLike = 0, frame: int | None = None
) -> Comparison:
    """Compare two arrays that belong to one frame, or to none. `reason` words a mismatch."""
    wanted, got, limits = ([np.ravel(values).round(3)] for values in (expected, actual, within))
    found = compare("", name, wanted, got, within=limits).comparison
    found.first = found.first and replace(found.first, frame=frame, reason=reason)
    return found


def total(checks: Iterable[Check]) -> Comparison:
    """The checks together. One that compared nothing fails."""
    comparison = Comparison()
    for check in checks:
        comparison.absorb(check.comparison)
        if not check.comparison.values_compared and not check.comparison.mismatches:
            comparison.fail(Mismatch(None, check.name, reason="nothing was compared"))
    return comparison


def add_checks(result: CheckResult, checks: Sequence[Check], *where: str) -> None:
    """Count checks into a result. The block of the first to fail is named in `failed_in`, with `where` it was."""
    result.comparison.absorb(total(checks))
    if not result.failed_in:
        result.failed_in = next((", ".join([check.block, *where]) for check in checks if not check.passed), None)
