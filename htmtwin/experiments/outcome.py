"""What `htmtwin reproduce` hands to an experiment, and gets back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Request:
    """The options of `htmtwin reproduce`. None means the experiment's own default."""

    out: Path
    design: str | None = None
    data: str | None = None
    train: int | None = None
    test: int | None = None
    runs: int | None = None
    seed: int = 0
    model: Path | None = None
    device: str | None = None
    process: str | None = None
    liberty: Path | None = None
    rams: Path | None = None
    lexicon: Path | None = None

    def seeds(self, default_runs: int = 1) -> range:
        return range(self.seed, self.seed + (self.runs or default_runs))


@dataclass(frozen=True)
class Row:
    """One figure beside the paper's, both in the paper's unit."""

    name: str
    paper: float | None
    measured: float
    unit: str = "%"


@dataclass(frozen=True)
class Reproduction:
    """An experiment's rows, what a reader must know about them, further keys for `--json`, and tables by title."""

    title: str
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
