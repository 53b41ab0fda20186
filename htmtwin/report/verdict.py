"""What all the runs together come to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from htmtwin.report.runs import Run


@dataclass(frozen=True)
class Verdict:
    """`passed` is None where runs finished, but none of them checks anything."""

    word: Literal["PASS", "FAIL", "INCOMPLETE", "NOT CHECKED", "NOTHING TO REPORT"]
    reason: str
    passed: bool | None


def overall_verdict(runs: Sequence[Run]) -> Verdict:
    """A pass takes at least one check, and no run that failed, did not finish or cannot be read."""
    counts = Counter(run.status for run in runs)
    troubles = {
        "failed": counts["failed"],
        "did not finish": counts["unfinished"],
        "cannot be read": counts["unreadable"],
    }
    trouble = ", ".join(f"{number:,} {what}" for what, number in troubles.items() if number)
    if not runs:
        return Verdict("NOTHING TO REPORT", "There is no run in this folder. Start with: htmtwin sim", False)
    if trouble:
        reason = f"Of {len(runs):,} run{'s' * (len(runs) > 1)}, {trouble}."
        return Verdict("FAIL" if counts["failed"] else "INCOMPLETE", reason, False)
    if not counts["passed"]:
        return Verdict("NOT CHECKED", "No run here compares anything with the golden model. Try: htmtwin sim", None)
    checks = "The one check" if counts["passed"] == 1 else f"All {counts['passed']:,} checks"
    return Verdict("PASS", f"{checks} passed, and every run finished.", True)
