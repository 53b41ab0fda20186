"""The Numenta Anomaly Benchmark, from the Verilog's outputs."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from htmtwin.arrays import Bytes
from htmtwin.data.limits import decoding
from htmtwin.data.sources import data_folder
from htmtwin.data.step_files import open_steps
from htmtwin.design import load_design, require_kind
from htmtwin.design.sequence import OUT_OF_RANGE, UNUSUAL, SequenceDesign
from htmtwin.errors import InputError
from htmtwin.experiments.nab_score import Window, file_score, standard_score
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.progress import progress_bar
from htmtwin.sim.pipeline import simulated_pipeline
from htmtwin.text import read_text

LABELS = Path("labels", "combined_windows.json")
NUMENTA = 70.5
STEPS_AT_ONCE = 2000
DETECTORS = {
    "Standard score": UNUSUAL | OUT_OF_RANGE,
    "The range rule alone": OUT_OF_RANGE,
    "The memory alone": UNUSUAL,
}


class Series(NamedTuple):
    frames: Bytes
    windows: list[Window]


def load_nab(design: SequenceDesign, folder: Path) -> list[Series]:
    """The series in name order, from a folder laid out as NAB's repository is."""
    if not (folder / LABELS).is_file():
        raise InputError(
            f"there is no {LABELS} in {folder}; clone https://github.com/numenta/NAB there, or give --data"
        )
    with decoding(folder / LABELS, "NAB's windows"):
        labels = {
            name: np.array(each, "datetime64[s]") for name, each in json.loads(read_text(folder / LABELS)).items()
        }
    found = []
    for name in sorted(labels):
        with open_steps(design, folder / "data" / name) as file, decoding(folder / "data" / name, "a series of NAB"):
            blocks = list(file.blocks)
            times = np.array([time for block in blocks for time in block.times], "datetime64[s]")
            rows = [int(np.flatnonzero(times == edge)[0]) for edge in labels[name].ravel()]
        found.append(
            Series(np.concatenate([block.frames for block in blocks]), list(zip(rows[::2], rows[1::2], strict=True)))
        )
    return found


def reproduce(request: Request) -> Reproduction:
    design = require_kind(load_design(request.design or "anomaly"), SequenceDesign)
    series = load_nab(design, Path(request.data or data_folder() / "nab"))
    steps, alarms = sum(len(each.frames) for each in series), []
    with simulated_pipeline(design, "fast") as chip, progress_bar("Simulating", steps, "step") as bar:
        for frames, _ in series:
            chip.clear()
            pieces = []
            for start in range(0, len(frames), STEPS_AT_ONCE):
                pieces.append(chip.train(frames[start : start + STEPS_AT_ONCE])["alarm"][:, 0])
                bar.update(len(pieces[-1]))
            alarms.append(np.concatenate(pieces))

    rows: list[Row] = []
    parts = {
        "all files": slice(None),
        "the 1st, 3rd, … file": slice(0, None, 2),
        "the 2nd, 4th, … file": slice(1, None, 2),
    }
    for detector, bits in DETECTORS.items():
        for part, which in parts.items():
            earned = sum(
                file_score(each & bits != 0, windows)
                for each, (_, windows) in zip(alarms[which], series[which], strict=True)
            )
            if windows := sum(len(each.windows) for each in series[which]):
                rows.append(
                    Row(f"{detector}, {part}", None if rows else NUMENTA, standard_score(earned, windows), "points")
                )
    rows.append(Row("A step while learning", None, chip.cycles / steps, "clocks"))
    notes = [
        f"The alarms are the Verilog's, and all {chip.values_compared:,} values of its {steps:,} steps agree with the "
        "golden model. It is cleared before each file, and knows the file's least and greatest value.",
        "The preset's settings were chosen on the 1st, 3rd, … file in name order. The published figure is Numenta's.",
    ]
    return Reproduction("The Numenta Anomaly Benchmark", rows, notes)
