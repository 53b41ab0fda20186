"""A run's frames: golden's records beside the other model's, compared afresh."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.compare import Comparison, Mismatch
from htmtwin.data.array_files import read_arrays
from htmtwin.data.listing import file_entry
from htmtwin.design import BlockDesign, PipelineDesign
from htmtwin.design.loading import design_difference
from htmtwin.errors import InputError
from htmtwin.report.panels import Panel, panels_of
from htmtwin.report.runs import Run
from htmtwin.trace import Record, read_trace

# The trace that each command leaves beside golden.jsonl.
LANES = {"sim": "hardware", "synth": "hardware", "analog": "analog", "sim-mixed": "mixed", "golden": None}

Values = list[Any] | None


@dataclass
class Frame:
    """Each stage's values: golden's, then the other model's. An absent record is None."""

    number: int
    label: int | None
    stages: dict[str, tuple[Values, Values]]
    comparison: Comparison

    @property
    def trains(self) -> bool:
        return "counters" in self.stages


@dataclass
class Inputs:
    """The frames that a run kept in inputs.npz, by their numbers."""

    images: dict[int, NDArray[Any]] = field(default_factory=dict)
    labels: dict[int, int] = field(default_factory=dict)


@dataclass
class Footage:
    """An open pair of traces. `window` is where an analog tile lies in the input: its top row and left column."""

    design: PipelineDesign
    lane: str | None
    window: tuple[int, int]
    panels: dict[str, Panel]
    inputs: Inputs
    frames: Iterator[Frame]


def has_traces(run: Run) -> bool:
    """Whether the folder holds traces of this run, and not only of an earlier one."""
    if run.command == "synth" and not (isinstance(checks := run.result.get("checks"), dict) and "netlist" in checks):
        return False
    names = ("golden", LANES.get(run.command))
    return run.command in LANES and any((run.folder / f"{name}.jsonl").exists() for name in names if name)


@contextmanager
def open_footage(run: Run) -> Iterator[Footage]:
    """Read a run's traces, a frame at a time."""
    lane = LANES[run.command]
    with ExitStack() as stack:
        traces = [stack.enter_context(read_trace(run.folder / f"{name}.jsonl")) for name in ("golden", lane) if name]
        design = traces[0].design
        if difference := design_difference(design, traces[-1].design):
            raise InputError(f"its traces are of different designs: {difference}")
        tile = run.result.get("tile", {})
        window, panels = (tile.get("top", 0), tile.get("left", 0)), panels_of(design)
        inputs = Inputs() if run.command == "synth" else _read_inputs(run.folder / "inputs.npz")
        frames = _with_inputs(_paired(design, [trace.records for trace in traces]), design, inputs, window)
        if isinstance(design, BlockDesign):
            frames = _with_templates(frames, design)
        if lane == "analog" and (run.folder / "readings.npz").exists():
            readings = read_arrays(file_entry(run.folder / "readings.npz"), "an analog run's readings")
            panels["overlap"] = replace(panels["overlap"], note="volts", tolerance=float(readings["tolerance_v"]))
            frames = _with_readings(frames, readings)
        yield Footage(design, lane, window, panels, inputs, frames)


def _read_inputs(path: Path) -> Inputs:
    if not path.exists():
        return Inputs()
    arrays = read_arrays(file_entry(path), "a run's inputs")
    numbers = arrays["frames"].tolist()
    images, labels = (dict(zip(numbers, each, strict=True)) for each in (arrays["images"], arrays["labels"].tolist()))
    return Inputs(images, labels)


def _paired(design: PipelineDesign, sides: list[Iterable[Record]]) -> Iterator[Frame]:
    numbered = [zip(records, itertools.repeat(side)) for side, records in enumerate(sides)]
    merged = heapq.merge(*numbered, key=lambda pair: pair[0].frame)
    for number, group in itertools.groupby(merged, lambda pair: pair[0].frame):
        pairs, comparison = list(group), Comparison()
        expected, actual = ([record for record, side in pairs if side == wanted] for wanted in (0, 1))
        if len(sides) > 1:
            comparison.compare_records(expected, actual, design.stage_lengths)
        golden, other = ({record.stage: list(record.values) for record in each} for each in (expected, actual))
        yield Frame(
            number, None, {stage: (golden.get(stage), other.get(stage)) for stage in golden | other}, comparison
        )


def _with_inputs(
    frames: Iterator[Frame], design: PipelineDesign, inputs: Inputs, window: tuple[int, int]
) -> Iterator[Frame]:
    (top, left), (height, width) = window, design.image.shape
    for frame in frames:
        frame.label = inputs.labels.get(frame.number, 0 if design.classes == 1 else None)
        if (image := inputs.images.get(frame.number)) is not None:
            pixels = image[top : top + height, left : left + width].ravel().tolist()
            frame.stages["input"] = pixels, pixels
        yield frame


def _with_templates(frames: Iterator[Frame], design: BlockDesign) -> Iterator[Frame]:
    """A test frame gets its class's last template, provided that the traces show all the training that led to it."""
    sigma = design.memory.sigma
    latest: dict[int, tuple[Values, Values]] = {}
    for frame in frames:
        if frame.trains:
            golden, other = (
                side and [int(value >= sigma) if isinstance(value, int | float) else value for value in side]
                for side in frame.stages["counters"]
            )
            frame.stages["template"] = golden, other
            # A frame of unknown class may have changed any template.
            latest = {} if frame.label is None else latest | {frame.label: (golden, other)}
        elif frame.label in latest:
            frame.stages["template"] = latest[frame.label]
        yield frame


def _with_readings(frames: Iterator[Frame], readings: dict[str, NDArray[Any]]) -> Iterator[Frame]:
    """The circuit's overlaps are voltages, and it has template bits of its own."""
    trained = len(readings["overlap_v"]) - len(readings["templates"])
    for frame in frames:
        ideal, measured = readings["ideal_overlap_v"][frame.number], readings["overlap_v"][frame.number]
        _add_reading(frame, "overlap", ideal.round(6), measured.round(6), float(readings["tolerance_v"]))
        if frame.number >= trained and frame.label is not None:
            place = frame.number - trained, frame.label
            _add_reading(frame, "template", readings["golden_templates"][place], readings["templates"][place])
        yield frame


def _add_reading(frame: Frame, stage: str, golden: NDArray[Any], other: NDArray[Any], tolerance: float = 0) -> None:
    frame.stages[stage] = golden.tolist(), other.tolist()
    for index in np.flatnonzero(~np.isclose(other, golden, rtol=0, atol=tolerance)).tolist():
        frame.comparison.fail(Mismatch(frame.number, stage, index, golden[index].item(), other[index].item()))
