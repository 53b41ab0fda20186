"""How well pages are read, and whether confidence means what it says."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from htmtwin.data import Dataset, load_dataset
from htmtwin.design import load_design
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.experiments.photographs import HARDSHIPS, LAYOUTS, STRAY_MARKS, photograph
from htmtwin.model_file import Model
from htmtwin.models import read_files, train
from htmtwin.models.calibration import judge
from htmtwin.pages.reading import UNKNOWN
from htmtwin.progress import progress_bar

STRAY_PAGES = 15  # of each sort of mark, in a round


def reproduce(request: Request) -> Reproduction:
    """Train, then read the test glyphs one by one and on made-up photographs. `runs` is the rounds of those."""
    dataset = load_dataset(request.data or "mnist", request.seed)
    model, _ = train(load_design(request.design or "digits"), dataset, request.train, request.seed)
    rows = confidence_rows(model, dataset, request.test) + page_rows(model, dataset, request.runs or 1, request.seed)
    note = "The photographs are made up from test glyphs. Errors are edits: wrong, missing and extra characters."
    return Reproduction("Reading pages", rows, [note])


def confidence_rows(model: Model, dataset: Dataset, count: int | None = None) -> list[Row]:
    """The share of test glyphs that get `?`, and how often the others are right at each level of confidence."""
    glyphs = dataset.first(dataset.test, count, np.random.default_rng(0))
    answers, unknown = judge(model, glyphs)
    right = answers.winners == glyphs.labels
    rows = [
        Row("test glyphs right", None, 100 * right.mean()),
        Row("test glyphs given '?'", None, 100 * unknown.mean()),
    ]
    for low, high in ((0.5, 0.9), (0.9, 0.99), (0.99, 1)):
        if (band := (answers.confidence > low) & (answers.confidence <= high)).any():
            rows.append(Row(f"right of the {band.sum():,} at {low:.0%} to {high:.0%}", None, 100 * right[band].mean()))
    return rows


def page_rows(model: Model, dataset: Dataset, rounds: int = 1, seed: int = 0) -> list[Row]:
    """Characters read for each layout and hardship, stray marks flagged, and pages misread with no warning."""
    pages = [(layout, hardship) for layout in LAYOUTS for hardship in HARDSHIPS]
    pages = rounds * (pages + [("line", mark) for mark in STRAY_MARKS] * STRAY_PAGES)
    errors, written, flagged, silent = Counter[str](), Counter[str](), Counter[str](), 0
    with tempfile.TemporaryDirectory() as folder, progress_bar("Reading pages", len(pages), "page") as bar:
        path = Path(folder, "page.jpg")
        for number, (layout, hardship) in enumerate(pages):
            page = photograph(
                dataset.test, dataset.class_names, layout, hardship, np.random.default_rng([seed, number])
            )
            path.write_bytes(page.jpeg)
            (reading,) = read_files(model, [path])
            truth = page.text.replace("\n", "")
            wrong = edits(truth, reading.text.replace("\n", ""))
            silent += wrong >= 2 and UNKNOWN not in reading.text and reading.confidence >= 0.5
            flagged[hardship] += UNKNOWN in reading.text
            for group in () if hardship in STRAY_MARKS else ("all pages", layout, hardship):
                errors[group] += wrong
                written[group] += len(truth)
            bar.update()
    return [
        *(
            Row(f"read: {group}", None, 100 - 100 * errors[group] / written[group])
            for group in ("all pages", *LAYOUTS, *HARDSHIPS)
        ),
        *(Row(f"given '?': {mark}", None, 100 * flagged[mark] / (rounds * STRAY_PAGES)) for mark in STRAY_MARKS),
        Row("two errors, no '?' and confidence 0.5 or more", None, silent, f"of {len(pages)} pages"),
    ]


def edits(truth: str, text: str) -> int:
    """The fewest characters to change, add or drop to turn one into the other."""
    costs = list(range(len(text) + 1))
    for row, wanted in enumerate(truth, 1):
        above, costs = costs, [row]
        for column, found in enumerate(text):
            costs.append(min(above[column] + (wanted != found), above[column + 1] + 1, costs[-1] + 1))
    return costs[-1]
