"""A run's frames: golden's records beside the other model's, compared afresh."""

import functools
import heapq
import itertools
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from numpy.typing import NDArray

from htmtwin.compare import Comparison
from htmtwin.data.formats.array_files import read_arrays
from htmtwin.data.formats.listing import file_entry
from htmtwin.design import BlockDesign, PipelineDesign, require_kind
from htmtwin.design.loading import design_difference
from htmtwin.design.words import WordDesign
from htmtwin.errors import InputError
from htmtwin.hdl.interface import Flag
from htmtwin.report.frame import Frame, Sides
from htmtwin.report.panels import Panel, panels_of, word_panels
from htmtwin.report.readings import READERS
from htmtwin.report.runs import Run
from htmtwin.trace import Record, Trace, read_trace

MOST_TEMPLATE_BITS = 1 << 16


@dataclass
class Inputs:
    """The frames that a run kept in inputs.npz, by their numbers. Only a failing case has their flags."""

    images: dict[int, NDArray[Any]] = field(default_factory=dict)
    labels: dict[int, int] = field(default_factory=dict)
    flags: dict[int, int] = field(default_factory=dict)


@dataclass
class TracePair:
    """An open pair of traces. The other model `gives` some stages; a tile's `window` is its top row and left column."""

    design: PipelineDesign | WordDesign
    lane: str | None
    window: tuple[int, int] | None
    panels: dict[str, Panel]
    gives: set[str]
    inputs: Inputs
    frames: Iterator[Frame]


def has_traces(run: Run) -> bool:
    """Whether the folder holds traces of this run, and not only of an earlier one."""
    needed = {"synth": "netlist", "words": "alone"}.get(run.command)
    if needed and not (isinstance(checks := run.result.get("checks"), dict) and needed in checks):
        return False
    writes_traces = run.backend is not None or run.command == "golden"
    return writes_traces and any((run.folder / f"{name}.jsonl").exists() for name in ("golden", run.backend) if name)


@contextmanager
def open_traces(run: Run, folder: Path, failed: int | None = None, *, cut_short: bool = False) -> Iterator[TracePair]:
    """Read the traces in a run's folder, or in that of its failing case, a frame at a time.

    The frame that `failed` is given even if it has no record. Traces that were `cut_short` may lack their last ones.
    """
    lane, readings = run.backend, str(run.result.get("readings"))
    with ExitStack() as stack:
        golden = stack.enter_context(read_trace(folder / "golden.jsonl"))
        measured = readings in READERS and (folder / "readings.npz").exists()
        # A crossbar of which only some tiles were simulated has readings, but no trace.
        traced = lane is not None and (not measured or (folder / f"{lane}.jsonl").exists())
        other = stack.enter_context(read_trace(folder / f"{lane}.jsonl")) if traced else None
        if other and (difference := design_difference(golden.design, other.design)):
            raise InputError(f"its traces are of different designs: {difference}")
        gives = set(golden.design.stage_lengths if lane == "hardware" else other.stages if other else ())
        paired = functools.partial(_paired, golden, other, gives, cut_short=cut_short)
        also = set() if failed is None else {failed}
        if golden.design.unit == WordDesign.unit:
            panels = word_panels(golden.design)
            yield TracePair(golden.design, lane, None, panels, gives, Inputs(), paired(also))
            return
        design, window = cast(PipelineDesign, golden.design), run.result.get("window")
        panels = panels_of(design)
        inputs = Inputs() if run.command == "synth" else _read_inputs(folder / "inputs.npz")
        frames = _with_inputs(paired(sorted({*also, *inputs.flags})), design, inputs, window or (0, 0))
        if "template" in panels and "counters" in golden.stages:
            gives |= {"template"} if "counters" in gives else set()
            frames = _with_templates(frames, require_kind(design.core, BlockDesign), remember=folder == run.folder)
        if measured:
            own, add = READERS[readings](
                read_arrays(file_entry(folder / "readings.npz"), "a circuit's readings"), panels
            )
            last = {stage: panels.pop(stage) for stage in ("score", "winner")}
            panels, gives = panels | own | last | own, gives | own.keys()
            frames = map(add, frames)
        yield TracePair(design, lane, window, panels, gives, inputs, frames)


def _read_inputs(path: Path) -> Inputs:
    if not path.exists():
        return Inputs()
    arrays = read_arrays(file_entry(path), "a run's inputs")
    numbers = arrays["frames"].tolist()
    images, labels = (dict(zip(numbers, each, strict=True)) for each in (arrays["images"], arrays["labels"].tolist()))
    return Inputs(
        images, labels, dict(zip(numbers, arrays["flags"].tolist(), strict=True)) if "flags" in arrays else {}
    )


def _paired(
    golden: Trace, other: Trace | None, gives: Collection[str], also: Iterable[int], *, cut_short: bool
) -> Iterator[Frame]:
    """The frames of two traces, and `also` these, which may have no record."""
    design, sides = golden.design, [golden.records, other.records if other else (), (Record(n, "", []) for n in also)]
    numbered = [zip(records, itertools.repeat(side)) for side, records in enumerate(sides)]
    merged = heapq.merge(*numbered, key=lambda pair: pair[0].frame)
    for number, group in itertools.groupby(merged, lambda pair: pair[0].frame):
        pairs, comparison = list(group), Comparison()
        expected, actual = ([record for record, side in pairs if side == wanted] for wanted in (0, 1))
        ours, theirs = ({record.stage: list(record.values) for record in each} for each in (expected, actual))
        unreached = [stage for stage in ours if cut_short and len(theirs.get(stage, ())) < len(ours[stage])]
        owed = [record for record in expected if record.stage in gives or record.stage not in design.stage_lengths]
        if other:
            owed, actual = ([record for record in each if record.stage not in unreached] for each in (owed, actual))
            comparison.compare_records(owed, actual, design.stage_lengths)
        stages = {stage: (ours.get(stage), (theirs if stage in gives else ours).get(stage)) for stage in ours | theirs}
        trains = (
            number < golden.frames.train if golden.frames else bool(stages.keys() - set(design.frame_stages(False)))
        )
        yield Frame(number, trains, stages, comparison, unreached=unreached)


def _with_inputs(
    frames: Iterator[Frame], design: PipelineDesign, inputs: Inputs, window: tuple[int, int]
) -> Iterator[Frame]:
    (top, left), (height, width) = window, design.image.shape
    for frame in frames:
        frame.label = inputs.labels.get(frame.number, 0 if design.classes == 1 else None)
        if frame.number in inputs.flags:
            frame.trains = bool(inputs.flags[frame.number] & Flag.TRAIN)
            frame.label = frame.label if frame.trains else None
        if (image := inputs.images.get(frame.number)) is not None:
            pixels = image[top : top + height, left : left + width].ravel().tolist()
            frame.stages["input"] = pixels, pixels
        yield frame


def _with_templates(frames: Iterator[Frame], design: BlockDesign, *, remember: bool) -> Iterator[Frame]:
    """A test frame gets the classes' last templates, provided that the traces show all that changed them."""
    sigma, few = design.memory.sigma, design.classes * design.code_bits <= MOST_TEMPLATE_BITS
    latest: dict[int, Sides] = {}
    for frame in frames:
        if "counters" in frame.stages:
            golden, other = (
                side and [int(value >= sigma) if isinstance(value, int | float) else value for value in side]
                for side in frame.stages["counters"]
            )
            frame.stages["template"] = golden, other
            # A frame of unknown class may have changed any template.
            latest = {} if frame.label is None or not remember else latest | {frame.label: (golden, other)}
        else:
            shown = latest.keys() if few else {frame.label, *(frame.stages.get("winner", [None])[0] or ())}
            frame.templates = {label: latest[label] for label in latest if label in shown}
            if frame.label in latest:
                frame.stages["template"] = latest[frame.label]
        yield frame
