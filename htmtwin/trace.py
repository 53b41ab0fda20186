"""Trace files: JSON Lines, a header and then one stage of one frame on each line."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from htmtwin.design import PipelineDesign, parse_design, require_kind
from htmtwin.errors import InputError
from htmtwin.files import atomic_path

TRACE_VERSION = 1
MAX_LINE_BYTES = 64 << 20


class Record(NamedTuple):
    """One stage of one frame. `cycles` holds the clock cycle at which each value was seen, where that is known."""

    frame: int
    stage: str
    values: Sequence[Any] | NDArray[Any]
    cycles: NDArray[Any] | None = None


@dataclass(frozen=True)
class Trace:
    """A trace being read. `records` can be walked once."""

    design: PipelineDesign
    stages: tuple[str, ...]
    records: Iterable[Record]


def stages_present(design: PipelineDesign, train_frames: int, test_frames: int) -> tuple[str, ...]:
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


@contextmanager
def write_trace(path: Path, design: PipelineDesign, stages: Sequence[str]) -> Iterator[TraceWriter]:
    """Write a trace, which appears at `path` only if the block ends without an error."""
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        file.write(json.dumps({"version": TRACE_VERSION, "design": design.resolved(), "stages": list(stages)}) + "\n")
        yield TraceWriter(file)


@contextmanager
def read_trace(path: Path) -> Iterator[Trace]:
    """Open a trace; its records are read one at a time."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        lines = _objects(file, path)
        where, header = next(lines, (f"{path} is empty", {}))
        if not {"version", "design", "stages"} <= header.keys():
            raise InputError(f"{where}: a trace starts with a header that has 'version', 'design' and 'stages'")
        if header["version"] != TRACE_VERSION:
            raise InputError(f"{where}: this release reads trace version {TRACE_VERSION}, got {header['version']!r}")
        stages = header["stages"]
        if not isinstance(stages, list) or not all(isinstance(stage, str) for stage in stages):
            raise InputError(f"{where}: 'stages' must be a list of names")
        design = require_kind(parse_design(header["design"], where), PipelineDesign)
        yield Trace(design, tuple(stage.strip().lower() for stage in stages), (_record(*line) for line in lines))


def _objects(file: TextIO, path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), ""), start=1):
        where = f"{path}, line {number}"
        if len(line) > MAX_LINE_BYTES:
            raise InputError(f"{where}: past the limit of {MAX_LINE_BYTES >> 20} MB a line")
        if not line.strip():
            continue
        try:
            parsed = json.loads(line.encode(), object_pairs_hook=_unique_keys, parse_constant=str)
        except UnicodeError as error:
            raise InputError(f"{where}: not UTF-8 text; save the trace as UTF-8") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where}: not one whole JSON object ({getattr(error, 'msg', error)})") from error
        if not isinstance(parsed, dict):
            raise InputError(f"{where}: expected a JSON object")
        yield where, parsed


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    parsed = {key.lower(): value for key, value in pairs}
    if len(parsed) < len(pairs):
        raise ValueError("a key is given twice")
    return parsed


def _record(where: str, line: dict[str, Any]) -> Record:
    frame, stage, values = line.get("frame"), line.get("stage"), line.get("values")
    whole = isinstance(frame, int | float) and not isinstance(frame, bool) and frame >= 0 and frame % 1 == 0
    if frame is None or not whole or not isinstance(stage, str) or not isinstance(values, list):
        raise InputError(f"{where}: a record has a 'frame' number from 0, a 'stage' name and a list of 'values'")
    if set(map(type, values)) & {list, dict, bool}:
        raise InputError(f"{where}: 'values' must be a flat list of numbers")
    return Record(int(frame), stage.strip().lower(), values)  # Verilog's %s pads with spaces
