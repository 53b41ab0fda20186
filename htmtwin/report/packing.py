"""Choosing which of a run's frames go into the page, and packing them."""

import base64
import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.compare import Comparison, Mismatch
from htmtwin.design.loading import design_difference, parse_design
from htmtwin.report.checks import checks_of, failure_elements
from htmtwin.report.elements import Element, Note
from htmtwin.report.frame import Frame, Sides
from htmtwin.report.runs import Run
from htmtwin.report.traces import TracePair, has_traces, open_traces
from htmtwin.sim.result import WORKLOAD, CheckResult

# For the whole page; each run with traces gets an equal part.
AGREEING_BYTES = 8 << 20
DIFFERING_BYTES = 64 << 20
MOST_AGREEING_BYTES_A_RUN = 2 << 20


@dataclass
class PackedFrames:
    """A run's frames for the page. Each is (number, mismatches, its values as deflated JSON in base64).

    `spans` holds the first and last number of each unbroken run of traced frames, and `scores` golden's. `failed` is
    the frame of the run's own first mismatch.
    """

    run: Run
    name: str
    traces: TracePair
    frames: list[tuple[int, int, str]] = field(default_factory=list)
    spans: list[list[int]] = field(default_factory=list)
    scores: dict[int, Any] = field(default_factory=dict)
    failed: int | None = None
    traced: int = 0
    differing: int = 0
    comparison: Comparison = field(default_factory=Comparison)
    notes: list[Element] = field(default_factory=list)

    @property
    def shows_failure(self) -> bool:
        return self.run.status == "failed" and self.differing > 0

    def as_dict(self) -> dict[str, Any]:
        panels = self.traces.panels.items()
        return {
            "run": self.name,
            "lane": self.traces.lane,
            "passed": self.run.status in ("passed", "done"),
            "window": self.traces.window,
            "gives": sorted(self.traces.gives),
            "classes": self.run.result.get("class_names") or [],
            "panels": [{**asdict(panel), "stage": stage, "axes": list(panel.axes.items())} for stage, panel in panels],
            "failed": self.failed,
            "traced": self.traced,
            "spans": self.spans,
            "differing": self.differing,
            "frames": self.frames,
        }


def pack_frames(run: Run, runs_with_traces: int, wanted: Sequence[range] = ()) -> list[PackedFrames]:
    """The frames of a run's workload and, before them, those of any corner case that failed."""
    checks = checks_of(run)
    name = next((name for name in ("", "netlist", "alone") if name in checks), "")
    check, packs = checks.get(name, CheckResult()), []
    failure, in_workload = check.failure, check.failed_in == WORKLOAD
    case = run.folder / failure.case.name if failure and failure.case and not in_workload else None
    if failure and case and (case / "golden.jsonl").exists():
        packs.append(_read(run, f"{run.name}, the failing case", case, runs_with_traces, (), check, failure.frame))
    if has_traces(run):
        failed = check.comparison.first.frame if in_workload and check.comparison.first else None
        packs.append(_read(run, run.name, run.folder, runs_with_traces, wanted, check, failed))
    for pack in packs if check.comparison.mismatches else ():
        pack.notes = [*failure_elements(name, check), *_count_notes(pack, check)]
    return packs


def _read(
    run: Run, name: str, folder: Path, runs: int, wanted: Sequence[range], check: CheckResult, failed: int | None
) -> PackedFrames:
    """Keep the frames that differ, those `wanted`, and the first training and test frames that fit the run's part."""
    runs = max(1, runs)
    room = min(MOST_AGREEING_BYTES_A_RUN, AGREEING_BYTES // runs)
    bytes_left = {"train": room // 2, "test": room // 2, "first": DIFFERING_BYTES // runs}
    first, is_case = check.comparison.first, folder != run.folder
    cut_short = bool(check.failure and check.failure.cut_short and (is_case or check.failed_in == WORKLOAD))
    # A case's traces count from 0, but the page numbers its frames as the run's verdict did.
    offset = first.frame - failed if first and first.frame is not None and failed is not None else 0
    with open_traces(run, folder, failed, cut_short=cut_short) as traces:
        pack = PackedFrames(run, name, traces)
        for frame in traces.frames:
            frame.trains |= not is_case and frame.number < check.trained
            if frame.number == failed and first:
                _put_first(frame, first)
                pack.failed = frame.number + offset
            frame.number += offset
            mismatches = frame.comparison.mismatches
            pack.traced += 1
            pack.differing += bool(mismatches)
            pack.comparison.absorb(frame.comparison)
            if pack.spans and pack.spans[-1][1] == frame.number - 1:
                pack.spans[-1][1] = frame.number
            else:
                pack.spans.append([frame.number] * 2)
            asked = any(frame.number in numbers for numbers in wanted)
            budget = "first" if mismatches else "train" if frame.trains else "test"
            if asked or bytes_left[budget] > 0:
                pack.frames.append((frame.number, mismatches, encoded := _encode(frame)))
                pack.scores[frame.number] = frame.stages.get("score", [None])[0]
                bytes_left[budget] -= 0 if asked else len(encoded)
    return pack


def _put_first(frame: Frame, first: Mismatch) -> None:
    """The run's own first mismatch may be in something that no trace holds, such as a frame's flags or an X."""
    seen = frame.comparison.first
    if not seen or (seen.stage, seen.reason) != (first.stage, first.reason):
        in_words = str(replace(first, frame=None, stage=None, cycle=None))
        frame.comparison.first = replace(first, reason=in_words)
        frame.comparison.mismatches += not seen


def _count_notes(pack: PackedFrames, check: CheckResult) -> list[Note]:
    counted, shown = check.comparison.mismatches, pack.comparison.mismatches
    if counted == shown:
        return []
    if pack.traces.lane != "hardware":
        why = "It counts wrong decisions at every corner, while the frames show every difference at one"
    elif check.failed_in not in (WORKLOAD, None) and pack.name == pack.run.name:
        why = "These are the workload's frames, and it failed after them"
    else:
        why = "It also compares flags, replies and handshakes, and may keep only the frames around the first mismatch"
    return [Note(f"The run counts {counted:,} mismatch(es), and these frames hold {shown:,}. {why}.")]


def side_by_side(packs: Sequence[PackedFrames]) -> list[list[PackedFrames]]:
    """Group the packs: each hardware run, with the circuits' runs of the same design on the same frames."""
    leads = [pack for pack in packs if pack.traces.lane == "hardware"]
    circuits = [pack for pack in packs if pack.traces.lane in ("analog", "mixed")]
    groups = []
    for lead in leads:
        # One of each kind fits beside it; the others are shown alone.
        beside = {pack.traces.lane: pack for pack in reversed(circuits) if _same_frames(lead, pack)}
        groups.append([lead, *beside.values()])
    placed = {pack.name for group in groups for pack in group}
    return groups + [[pack] for pack in packs if pack.name not in placed]


def _same_frames(hardware: PackedFrames, circuit: PackedFrames) -> bool:
    """The hardware may have run more frames. Golden's scores tell whether both started from the same model."""
    ours, theirs = hardware.traces.inputs, circuit.traces.inputs
    if not theirs.labels or not theirs.labels.items() <= ours.labels.items() or circuit.run.provenance is None:
        return False
    if design_difference(hardware.traces.design, parse_design(circuit.run.provenance.design)):
        return False
    shared = () if circuit.traces.window else circuit.scores.keys() & hardware.scores.keys()
    if any(hardware.scores[number] != circuit.scores[number] for number in shared):
        return False
    return all(np.array_equal(image, ours.images[number]) for number, image in theirs.images.items())


def _encode(frame: Frame) -> str:
    first = frame.comparison.first
    content = {
        "label": frame.label,
        "trains": frame.trains,
        "first": first and {key: getattr(first, key) for key in ("stage", "index", "reason")},
        "unreached": frame.unreached,
        "stages": {stage: _json_sides(sides) for stage, sides in frame.stages.items()},
        "templates": {label: _json_sides(sides) for label, sides in frame.templates.items()} or None,
    }
    return base64.b64encode(zlib.compress(json.dumps(content, separators=(",", ":")).encode())).decode()


def _json_sides(sides: Sides) -> list[list[Any] | None]:
    """[golden] where the two agree, and otherwise [golden, other]. JSON has no infinity."""
    if sides[0] == sides[1] and all(isinstance(value, int) for value in sides[0] or ()):
        return [sides[0]]
    return [side and [str(v) if isinstance(v, float) and not math.isfinite(v) else v for v in side] for side in sides]
