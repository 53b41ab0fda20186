"""Choosing which of a run's frames go into the page, and packing them."""

import base64
import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from htmtwin.compare import Comparison
from htmtwin.design.loading import design_difference, parse_design
from htmtwin.report.frames import Footage, Frame, open_footage
from htmtwin.report.runs import Run

# For the whole page; each run with traces gets an equal part.
AGREEING_BYTES = 8 << 20
DIFFERING_BYTES = 64 << 20
MOST_AGREEING_BYTES_A_RUN = 2 << 20


@dataclass
class Reel:
    """A run's frames for the page. Each is (number, mismatches, its values as deflated JSON in base64)."""

    run: Run
    footage: Footage
    frames: list[tuple[int, int, str]] = field(default_factory=list)
    traced: int = 0
    differing: int = 0
    comparison: Comparison = field(default_factory=Comparison)

    def as_dict(self) -> dict[str, Any]:
        return {
            "run": self.run.name,
            "lane": self.footage.lane,
            "passed": self.run.status == "passed",
            "window": self.footage.window,
            "classes": self.run.result.get("class_names") or [],
            "panels": [{"stage": stage, **asdict(panel)} for stage, panel in self.footage.panels.items()],
            "traced": self.traced,
            "differing": self.differing,
            "frames": self.frames,
        }


def read_reel(run: Run, runs_with_traces: int, wanted: Sequence[range] = ()) -> Reel:
    """Keep the frames that differ, those `wanted`, and the first training and test frames that fit the run's part."""
    room = min(MOST_AGREEING_BYTES_A_RUN, AGREEING_BYTES // runs_with_traces)
    spare = {"train": room // 2, "test": room // 2, "first": DIFFERING_BYTES // runs_with_traces}
    with open_footage(run) as footage:
        reel = Reel(run, footage)
        for frame in footage.frames:
            mismatches = frame.comparison.mismatches
            reel.traced += 1
            reel.differing += bool(mismatches)
            reel.comparison.absorb(frame.comparison)
            asked = any(frame.number in numbers for numbers in wanted)
            purse = "first" if mismatches else "train" if frame.trains else "test"
            if asked or spare[purse] > 0:
                reel.frames.append((frame.number, mismatches, packed := _pack(frame)))
                spare[purse] -= 0 if asked else len(packed)
    return reel


def side_by_side(reels: Sequence[Reel]) -> list[list[Reel]]:
    """Group the reels: each hardware run, with the circuits' runs of the same design on the same frames."""
    leads = [reel for reel in reels if reel.footage.lane == "hardware"]
    circuits = [reel for reel in reels if reel.footage.lane in ("analog", "mixed")]
    groups = []
    for lead in leads:
        # One of each kind fits beside it; the others are shown alone.
        beside = {reel.footage.lane: reel for reel in reversed(circuits) if _same_frames(lead, reel)}
        groups.append([lead, *beside.values()])
    placed = {reel.run.name for group in groups for reel in group}
    return groups + [[reel] for reel in reels if reel.run.name not in placed]


def _same_frames(hardware: Reel, circuit: Reel) -> bool:
    ours, theirs = hardware.footage.inputs, circuit.footage.inputs
    if not theirs.labels or ours.labels != theirs.labels or circuit.run.provenance is None:
        return False
    if design_difference(hardware.footage.design, parse_design(circuit.run.provenance.design)):
        return False
    return all(np.array_equal(image, theirs.images[number]) for number, image in ours.images.items())


def _pack(frame: Frame) -> str:
    """A stage is [golden] where the two agree, and otherwise [golden, other]."""
    stages = {
        stage: [golden] if golden == other else [golden, other] for stage, (golden, other) in frame.stages.items()
    }
    if frame.comparison.mismatches:
        stages = {stage: [side and list(map(_finite, side)) for side in sides] for stage, sides in stages.items()}
    first = frame.comparison.first
    content = {"label": frame.label, "trains": frame.trains, "first": first and str(first), "stages": stages}
    return base64.b64encode(zlib.compress(json.dumps(content, separators=(",", ":")).encode())).decode()


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
