"""What a check found: the one result that checks return, commands print, result.json stores and the report reads."""

import functools
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_type_hints

from pydantic import TypeAdapter

from htmtwin.arrays import Ints
from htmtwin.compare import Comparison, Mismatch
from htmtwin.sim.bench.protocol import edge_time_ns

WORKLOAD, READ_BACK, CORNERS = "the workload", "the read-back", "the corner cases"
LONG_RUNS, DERIVED = "the long runs", "the cases derived from the design"
NAMES_IN_VERDICT = 3
_NOT_STORED = ("comparison", "workload_values", "scores", "winners", "state", "details")

# Each table's rows, by its title. A row maps headings to plain values, and is marked if its `passed` is false.
Tables = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class Bin:
    """One situation that a check must meet `goal` times. With a goal of 0 it is only counted."""

    name: str
    hits: int
    goal: int
    meaning: str


@dataclass
class Failure:
    """A failure in plain words, and how to see it again: what was `sent`, its `outcome`, and `during` what.

    `case` is the folder with the failing step's traces, and `replay` the command that runs it again with a waveform:
    a short case if one `fails_alone`, or else the whole run. The mismatch is at `time_ns` of that waveform, and in
    frame `frame` of those traces. If the step was `cut_short`, by a reset or a fault, the hardware's ends early.
    """

    sent: str
    outcome: str
    during: str = ""
    case: Path | None = None
    fails_alone: bool = False
    replay: str | None = None
    time_ns: int | None = None
    frame: int | None = None
    cut_short: bool = False

    def __str__(self) -> str:
        return f"{self.sent} {self.outcome}" + (f" (case: {self.during})" if self.during else "")


@dataclass
class CheckResult:
    """The verdict is in `comparison`; a check leaves the figures that it has no use for as they are.

    `checked` names the files, board or circuit, and `skipped` the parts that were left out. `frames`, the cycles,
    `frame_seconds` and `input_stalls` are the workload's. `scores`, `winners` and `state` are the hardware's own.
    `unreached` names what no stimulus made the reference core do, and `without_effect` what never reached its ports.

    The command line and the report show `notes`, `tables` and `pictures` as they are. `details` are further keys for
    `--json`. The trace of what was checked is named after its `backend`; it covers the frames from the row and column
    in `window` on, and `readings` says what readings.npz holds beside it.
    """

    comparison: Comparison = field(default_factory=Comparison)
    checked: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    not_simulated: list[str] = field(default_factory=list)
    undriven: list[str] = field(default_factory=list)
    simulator: Literal["icarus", "fast"] | None = None
    reference: str = "the golden model"
    tolerance: str = "bit for bit"
    failed_in: str | None = None
    failure: Failure | None = None
    coverage: list[Bin] = field(default_factory=list)
    unreached: list[str] = field(default_factory=list)
    without_effect: list[str] = field(default_factory=list)
    frames: int = 0
    trained: int = 0
    workload_values: int | None = None
    train_cycles: int = 0
    test_cycles: int = 0
    corner_cycles: int = 0
    latency_cycles: int | None = None
    input_stalls: int = 0
    output_stalls: int = 0
    saturations: int = 0
    scores: Ints | None = None
    winners: Ints | None = None
    accuracy: float | None = None
    state: dict[str, Ints] | None = None
    state_read: int = 0
    state_size: int = 0
    frame_seconds: float = 0.0
    sim_seconds: float = 0.0
    total_seconds: float = 0.0
    waves: Path | None = None
    backend: Literal["hardware", "analog", "mixed"] = "hardware"
    window: tuple[int, int] | None = None
    readings: Literal["overlaps", "converters"] | None = None
    notes: list[str] = field(default_factory=list)
    tables: Tables = field(default_factory=dict)
    pictures: list[Path] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def values_compared(self) -> int:
        """Those of the workload's traces, where the check has a workload, and otherwise all."""
        return self.comparison.values_compared if self.workload_values is None else self.workload_values

    @property
    def passed(self) -> bool:
        return self.comparison.passed and self.values_compared > 0

    @property
    def cycles(self) -> int:
        return self.train_cycles + self.test_cycles

    @property
    def tested(self) -> int:
        return self.frames - self.trained

    @property
    def waveform_advice(self) -> str | None:
        """Where to look for the first mismatch."""
        first, failure = self.comparison.first, self.failure
        if self.waves and first and first.cycle is not None:
            return f"gtkwave {shlex.quote(str(self.waves))} and go to {edge_time_ns(first.cycle)} ns"
        if failure and failure.replay and failure.time_ns is not None:
            return f"run the replay, open its dump in GTKWave and go to {failure.time_ns} ns"
        if first and first.cycle is not None and self.backend == "hardware":
            return f"run again with --waves, open the dump in GTKWave and go to {edge_time_ns(first.cycle)} ns"
        return None

    @property
    def corners(self) -> dict[str, int]:
        return {each.name: each.hits for each in self.coverage}

    @property
    def empty_bins(self) -> list[str]:
        return [each.name for each in self.coverage if each.goal and not each.hits]

    @property
    def unmet_bins(self) -> list[str]:
        return [each.name for each in self.coverage if each.hits < each.goal]

    @property
    def verdict(self) -> str:
        """One line: whether it passed, what was checked, and all that was not."""
        subject = ", ".join(self.checked) or "the hardware"
        undriven = f" Inputs that nothing drives (see --port): {', '.join(self.undriven)}." * bool(self.undriven)
        if not self.passed:
            where = f" in {self.failed_in}" if self.failed_in else ""
            if not self.comparison.mismatches:
                return f"FAIL{where}: nothing of {subject} was compared."
            count = self.comparison.mismatches
            return f"FAIL{where}: {count:,} mismatch(es) between {subject} and {self.reference}.{undriven}"
        unmet, goals = self.unmet_bins, sum(each.goal > 0 for each in self.coverage)
        more = unmet[NAMES_IN_VERDICT:]
        lists = {
            "Not simulated": self.not_simulated,
            "Skipped": self.skipped,
            "Coverage bins left empty": self.empty_bins,
            f"{len(unmet)} of {goals} coverage goals not met": unmet[:NAMES_IN_VERDICT] + ["…"] * bool(more),
        }
        gaps = "".join(f" {title}: {', '.join(names)}." for title, names in lists.items() if names)
        verb = "agree" if len(self.checked) > 1 else "agrees"
        return f"PASS: {subject} {verb} with {self.reference}, {self.tolerance}.{gaps}{undriven}"

    def as_dict(self) -> dict[str, Any]:
        """All but the arrays, as `--json` and result.json give it."""
        stored = {name: adapter.dump_python(getattr(self, name), mode="json") for name, adapter in _adapters().items()}
        derived = ("passed", "verdict", "values_compared", "tested", "cycles", "corners", "empty_bins", "unmet_bins")
        return {**self.comparison.as_dict(), **stored, **{name: getattr(self, name) for name in derived}} | self.details

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "CheckResult":
        """Read what `as_dict` of this or an earlier release gave. Other keys are ignored; wrong ones a ValueError."""
        if "coverage" not in stored:
            counts = TypeAdapter(dict[str, int]).validate_python(stored.get("corners", {}))
            stored = {**stored, "coverage": [Bin(name, hits, 0, "") for name, hits in counts.items()]}
        counted = (stored.get("values_compared", 0), stored.get("mismatches", 0), stored.get("first"))
        comparison = Comparison(*TypeAdapter(tuple[int, int, Mismatch | None]).validate_python(counted))
        known = {name: adapter.validate_python(stored[name]) for name, adapter in _adapters().items() if name in stored}
        return cls(comparison, **known)


@functools.cache
def _adapters() -> dict[str, TypeAdapter[Any]]:
    return {name: TypeAdapter(kind) for name, kind in get_type_hints(CheckResult).items() if name not in _NOT_STORED}
