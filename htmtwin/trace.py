"""Trace files: JSON Lines, a header and then one stage of one frame on each line."""

import contextlib
import functools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, TextIO

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from htmtwin.design import PipelineDesign, parse_design, require_kind
from htmtwin.design.loading import parse_section
from htmtwin.design.words import WordDesign
from htmtwin.errors import InputError
from htmtwin.files import atomic_path
from htmtwin.text import open_text

TRACE_VERSION = 1
MAX_LINE_BYTES = 64 << 20


class Staged(Protocol):
    """A design, as far as its traces go. `unit` is what a record's `frame` counts."""

    unit: ClassVar[str]

    @property
    def stage_lengths(self) -> dict[str, int]: ...

    @property
    def stage_axes(self) -> dict[str, dict[str, int]]: ...

    def frame_stages(self, train: bool) -> tuple[str, ...]: ...

    def resolved(self) -> dict[str, Any]: ...


class Record(NamedTuple):
    """One stage of one frame. `cycles` holds the clock cycle at which each value was seen, where that is known."""

    frame: int
    stage: str
    values: Sequence[Any] | NDArray[Any]
    cycles: NDArray[Any] | None = None


class WholeNumbers(tuple[int, ...]):
    """Values of which none is an unknown, so that nobody need look for one."""


class FrameCounts(NamedTuple):
    """The frames of a whole run."""

    train: int
    test: int


@dataclass(frozen=True)
class Trace:
    """A trace being read. `records` can be walked once. `frames` is there if the header gives it."""

    design: PipelineDesign | WordDesign
    stages: tuple[str, ...]
    records: Iterable[Record]
    frames: FrameCounts | None = None


def stages_present(design: Staged, train_frames: int, test_frames: int) -> tuple[str, ...]:
    """The stages of a run with this many frames of each kind."""
    present = design.frame_stages(True) * bool(train_frames) + design.frame_stages(False) * bool(test_frames)
    return tuple(stage for stage in design.stage_lengths if stage in present)


class TraceWriter:
    """Appends records to an open trace."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, records: Iterable[Record]) -> None:
        for record in records:
            line = {"frame": int(record.frame), "stage": record.stage, "values": np.ravel(record.values).tolist()}
            self._file.write(json.dumps(line) + "\n")


@contextlib.contextmanager
def write_trace(
    path: Path, design: Staged, stages: Sequence[str], frames: tuple[int, int] | None = None
) -> Iterator[TraceWriter]:
    """Write a trace, which appears at `path` only if the block ends without an error.

    `frames` counts the training and the test frames of a whole run, so that `diff` can tell if the last are lost.
    """
    header = {"version": TRACE_VERSION, "design": design.resolved(), "stages": list(stages)}
    header |= {"frames": FrameCounts(*frames)._asdict()} if frames else {}
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        file.write(json.dumps(header) + "\n")
        yield TraceWriter(file)


@contextlib.contextmanager
def read_trace(path: Path) -> Iterator[Trace]:
    """Open a trace; its records are read one at a time."""
    with open_text(path) as file:
        lines = _objects(file, path)
        where, header = next(lines, (f"{path} is empty", {}))
        if not {"version", "design", "stages"} <= header.keys():
            raise InputError(f"{where}: a trace starts with a header that has 'version', 'design' and 'stages'")
        if header["version"] != TRACE_VERSION:
            raise InputError(f"{where}: this release reads trace version {TRACE_VERSION}, got {header['version']!r}")
        stages = header["stages"]
        if not isinstance(stages, list) or not all(isinstance(stage, str) for stage in stages):
            raise InputError(f"{where}: 'stages' must be a list of names")
        design = _design(header["design"], where)
        names = tuple(stage.strip().lower() for stage in stages)
        yield Trace(design, names, (_record(*line) for line in lines), _frame_counts(header.get("frames")))


def _design(keys: Any, where: str) -> PipelineDesign | WordDesign:
    if not isinstance(keys, dict) or list(keys) != ["words"]:
        return require_kind(parse_design(keys, where), PipelineDesign)
    return parse_section(WordDesign, keys["words"], where)


def _frame_counts(stated: Any) -> FrameCounts | None:
    """A header may have keys of its writer's own, so a `frames` of another form is ignored like those."""
    counts = [stated.get(kind) for kind in FrameCounts._fields] if isinstance(stated, dict) else [None]
    return FrameCounts(*counts) if all(isinstance(count, int) for count in counts) else None


def _objects(file: TextIO, path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), ""), start=1):
        where = f"{path}, line {number}"
        if len(line) > MAX_LINE_BYTES:
            raise InputError(f"{where}: past the limit of {MAX_LINE_BYTES >> 20} MB a line")
        if line.isspace():
            continue
        try:
            parsed = _parsed(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where}: not one whole JSON object ({getattr(error, 'msg', error)})") from error
        if not isinstance(parsed, dict):
            raise InputError(f"{where}: expected a JSON object")
        yield where, parsed


def _parsed(line: str) -> Any:
    """Nearly all of a trace is lists of whole numbers, so a line's one such list goes to a quicker parser."""
    start, end = line.find("["), line.rfind("]") + 1
    if 0 <= start < end and (values := _whole_numbers(line[start:end])) is not None:
        rest = _strictly(f"{line[:start]}[]{line[end:]}")
        if isinstance(rest, dict) and rest.get("values") == []:
            return rest | {"values": values}
    return _strictly(line)


@functools.lru_cache(maxsize=1)  # two traces that are read in step mostly hold the same
def _whole_numbers(text: str) -> WholeNumbers | None:
    if (data := text.encode(errors="replace")).translate(None, b"0123456789-, ") == b"[]":
        with contextlib.suppress(ValueError):
            return WholeNumbers(from_json(data))
    return None


def _strictly(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_unique_keys, parse_constant=str)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    parsed = {key.lower(): value for key, value in pairs}
    if len(parsed) < len(pairs):
        raise ValueError("a key is given twice")
    return parsed


def _record(where: str, line: dict[str, Any]) -> Record:
    frame, stage, values = line.get("frame"), line.get("stage"), line.get("values")
    whole = isinstance(frame, int | float) and not isinstance(frame, bool) and frame >= 0 and frame % 1 == 0
    if frame is None or not whole or not isinstance(stage, str) or not isinstance(values, list | tuple):
        raise InputError(f"{where}: a record has a 'frame' number from 0, a 'stage' name and a list of 'values'")
    if not isinstance(values, WholeNumbers) and set(map(type, values)) & {list, dict, bool}:
        raise InputError(f"{where}: 'values' must be a flat list of numbers")
    return Record(int(frame), stage.strip().lower(), values)  # Verilog's %s pads with spaces


class Census:
    """Notes the stages that each frame has in either of two traces, since two that agree may both lack something."""

    def __init__(self, design: Staged, compared: Iterable[str]) -> None:
        self._stages = {train: frozenset(design.frame_stages(train)) for train in (True, False)}
        self._compared = frozenset(compared)
        self._frames: dict[int, frozenset[str]] = {}
        self._shared: dict[frozenset[str], frozenset[str]] = {}

    def noting(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            stages = self._frames.get(record.frame, frozenset()) | {record.stage}
            self._frames[record.frame] = self._shared.setdefault(stages, stages)
            yield record

    def first_gap(self, counts: FrameCounts | None) -> tuple[int, str | None, str] | None:
        """The frame, the stage and the nature of the first thing that is missing from the records seen."""
        recorded = frozenset[str]().union(*self._shared)
        # A trace of test frames' stages alone shows nothing of the training frames before them.
        unseen_training = not self._stages[True] & recorded
        first = (counts.train if counts else min(self._frames, default=0)) if unseen_training else 0
        stated = sum(counts) if counts and self._stages[False] & self._compared else counts.train if counts else 0
        for frame in range(first, max(stated, max(self._frames, default=-1) + 1)):
            if (present := self._frames.get(frame)) is None:
                return frame, None, "a whole frame is missing from both traces"
            kinds = [self._stages[frame < counts.train]] if counts else list(self._stages.values())
            # With none of the stages compared, only its other stages show that the frame is not owed any.
            judged = self._compared if counts or present & self._compared else recorded
            if odd := min(((kind ^ present) & judged for kind in kinds), key=len):
                return frame, min(odd), "neither a whole training frame nor a whole test frame, in both traces,"
        return None
