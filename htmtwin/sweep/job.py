"""What a worker is asked for, and what it answers."""

import functools
import hashlib
import json
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from htmtwin.design import Design
from htmtwin.entry_points import OURS, Entry
from htmtwin.kinds import find_kind

POINT_VERSION = 1


def release(design: Design) -> str:
    """The software that decides a point's score. Its source counts, since a pull or an edit changes no version."""
    keys, parts = design.resolved(), {f"htmtwin {version('htmtwin')}": Entry(OURS, OURS, OURS)}
    if "kind" in keys:
        entry, _ = find_kind(keys["kind"], keys["package"])
        parts[entry.package] = entry
    return " with ".join(f"{name} at source {_digest(entry)}" for name, entry in parts.items())


def _digest(entry: Entry) -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in entry.files())).hexdigest()[:12]


@dataclass(frozen=True)
class Method:
    """How every point of a sweep is scored. With a `target`, LUTs are counted too.

    `train` and `validate` count frames; None takes all glyphs. Run r of `runs` has the seed `seed` + r.
    """

    train: int | None = None
    validate: int | None = None
    seed: int = 0
    runs: int = 1
    target: str | None = None


@dataclass(frozen=True)
class Job:
    """All that a score depends on. `circuit` asks for the fast circuit model, and `data` is a digest.

    The design goes as its `keys`, which a worker can unpack even if it lacks the design's package.
    """

    keys: dict[str, Any]
    method: Method
    circuit: bool
    data: str
    release: str

    @functools.cached_property
    def key(self) -> str:
        """The name under which the score is kept."""
        parts = [POINT_VERSION, self.keys, asdict(self.method), self.circuit, self.data, self.release]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Score(BaseModel):
    """A finished point. Shares run from 0 to 1, as means over the runs; `…_sd` is their standard deviation."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    accuracy: float | None
    accuracy_sd: float | None
    auc: float | None
    auc_sd: float | None
    code_bit_errors: float | None
    memory_bits: int
    luts: int | None = None
    flip_flops: int | None = None
    block_rams: int | None = None
    classes: int
    trained: int
    validated: int
    seconds: float


@dataclass(frozen=True)
class Failure:
    """A point without a score: `refused` as a design that cannot be, or `failed` while it was being scored."""

    status: Literal["refused", "failed"]
    reason: str
