"""Scoring many sampled chips with a circuit's fast model, while one non-ideality at a time is made worse."""

import csv
import io
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from matplotlib.figure import Figure
from pydantic import BaseModel

from htmtwin.errors import InputError, suggestion
from htmtwin.files import write_text
from htmtwin.plots import save_figure
from htmtwin.workers import map_jobs

PLOTS_ACROSS = 7
# The figures of a score that are shown, if it has them.
HEADINGS = {
    "passed": "yield",
    "code_bit_errors": "code bit errors",
    "template_bit_errors": "template bit errors",
    "digit_accuracy": "digit accuracy",
    "accuracy": "accuracy",
    "worst_accuracy": "worst chip",
    "score_error": "error of the scores",
    "auc": "AUC, right against misspelt",
}

Sweeps = Mapping[str, Sequence[float]]
Keys = TypeVar("Keys", bound=BaseModel)  # what a chip is sampled from: a design, or a device


@dataclass(frozen=True)
class Point:
    """The score of each chip at one value of one key, or why the fast model refuses that value.

    A score is a dataclass of figures. The circuit as given has no key.
    """

    key: str | None
    value: float | None
    scores: tuple[Any, ...] = ()
    refused: str | None = None


def parse_sweeps(asked: Sequence[str], usual: Sweeps) -> Sweeps:
    """From texts like `offset_v=0,0.001`. A key without values gets its usual ones, and no text gives all sweeps."""
    keys, sweeps = {key.split(".")[-1]: key for key in usual}, {}
    for name, _, values in (text.partition("=") for text in asked):
        if (key := keys.get(short := name.strip().lower().split(".")[-1])) is None:
            raise InputError(f"--vary: unknown non-ideality '{short}'; {suggestion(short, keys)}")
        try:
            sweeps[key] = tuple(dict.fromkeys(map(float, values.split(",")))) if values else usual[key]
        except ValueError:
            raise InputError(f"--vary {short}: expected numbers separated by commas, got '{values}'") from None
    return sweeps or usual


def score_chips(
    score: Callable[[Keys, int], Any], variants: Sequence[Keys], seeds: range, jobs: int | None
) -> list[tuple[Any, ...]]:
    """For each variant, the score of the chip that each seed draws."""
    # Most sweeps pass through the circuit as given, which need be scored only once.
    distinct = {each.model_dump_json(): each for each in variants}
    chips = {(name, seed): (each, seed) for name, each in distinct.items() for seed in seeds}
    found = map_jobs(lambda chip: score(*chip), [*chips.values()], description="Chips", unit="chip", workers=jobs)
    scores = dict(zip(chips, found, strict=True))
    return [tuple(scores[each.model_dump_json(), seed] for seed in seeds) for each in variants]


def sweep(
    vary: Callable[[dict[str, float]], Keys],
    score: Callable[[list[Keys]], list[tuple[Any, ...]]],
    sweeps: Sweeps,
    *,
    as_given: bool = False,
    may_refuse: Container[str] = (),
) -> list[Point]:
    """A point for each key and value, with the other keys as they are, and first perhaps one for the circuit as given.

    `vary` raises an InputError for what the fast model would score wrongly. That ends the sweep, unless the key is in
    `may_refuse`, as one is whose values the user did not choose.
    """
    points: list[tuple[Point, Keys | None]] = [(Point(None, None), vary({}))] if as_given else []
    for key, value in ((key, value) for key, values in sweeps.items() for value in values):
        try:
            points.append((Point(key, value), vary({key: value})))
        except InputError as refusal:
            if key not in may_refuse:
                raise
            points.append((Point(key, value, refused=str(refusal)), None))
    scores = iter(score([variant for _, variant in points if variant]))
    return [replace(point, scores=next(scores)) if variant else point for point, variant in points]


def save_sweep(points: Sequence[Point], golden: Mapping[str, float | None], title: str, stem: Path) -> dict[str, Any]:
    """Write every chip to STEM.csv and plot the means in STEM.png, beside the `golden` model's figures.

    Gives the `points` for `--json`, and the `notes`, `tables` and `pictures` that show them.
    """
    chips = [
        {"key": point.key, "value": point.value, "run": run, **asdict(score)}
        for point in points
        for run, score in enumerate(point.scores)
    ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([chips[0], *(chip.values() for chip in chips)])
    write_text(stem.with_suffix(".csv"), text.getvalue())
    summary = [_summary(point, list(chips[0])[3:]) for point in points]
    shown = [name for name in HEADINGS if summary[0].get(name) is not None]
    rows = [{"key": "golden model", "value": ""} | {HEADINGS[name]: _percent(golden, name) for name in shown}]
    for point in summary:
        place = {"key": point["key"] or "as given", "value": "" if point["key"] is None else f"{point['value']:g}"}
        rows.append(place | {HEADINGS[name]: _percent(point, name) or "refused" for name in shown})
    return {
        "points": summary,
        "notes": [f"{point.key}={point.value:g} is refused: {point.refused}" for point in points if point.refused],
        "tables": {"Chips": rows},
        "pictures": [save_figure(_plot(summary, golden, shown, title), stem.with_suffix(".png"))],
    }


def _summary(point: Point, figures: Sequence[str]) -> dict[str, Any]:
    """Each figure's mean over the chips and, as `…_sd`, its standard deviation. The mean of `passed` is the yield."""
    summary = asdict(point)
    for name in figures:
        values = [score[name] for score in summary["scores"]]
        known = bool(values) and None not in values
        summary[name], summary[f"{name}_sd"] = (float(of(values)) if known else None for of in (np.mean, np.std))
    accuracies = [score["accuracy"] for score in summary["scores"] if score["accuracy"] is not None]
    return summary | {"worst_accuracy": min(accuracies, default=None)}


def _percent(figures: Mapping[str, Any], name: str) -> str:
    mean, spread = figures.get(name), None if name == "passed" else figures.get(f"{name}_sd")
    return "" if mean is None else f"{mean:.2%}" + ("" if spread is None else f" ± {spread:.2%}")


def _plot(summary: list[dict[str, Any]], golden: Mapping[str, Any], shown: list[str], title: str) -> Figure:
    """For each key, a panel of any bit errors above one of the most telling figure of recognition."""
    recognition = [name for name in ("digit_accuracy", "accuracy", "auc") if name in shown][:1]
    panels = [names for names in ([name for name in shown if name.endswith("errors")], recognition) if names]
    keys = list(dict.fromkeys(point["key"] for point in summary if point["key"]))
    down = -(-len(keys) // PLOTS_ACROSS)
    across = -(-len(keys) // down)
    figure = Figure(figsize=(2 + 2.2 * across, 0.6 + 2.5 * down * len(panels)), layout="constrained")
    figure.suptitle(title, parse_math=False)
    grid = figure.subplots(down * len(panels), across, sharey="row", squeeze=False)
    columns = grid.reshape(down, len(panels), across).swapaxes(1, 2).reshape(-1, len(panels))
    for axes in columns[len(keys) :].ravel():
        axes.remove()
    for key, column in zip(keys, columns, strict=False):
        points = [point for point in summary if point["key"] == key]
        ticks = [f"{point['value']:g}" + "\nrefused" * bool(point["refused"]) for point in points]
        for axes, names in zip(column, panels, strict=True):
            for name in names:
                means, spreads = 100 * np.array([(each[name], each[f"{name}_sd"]) for each in points], dtype=float).T
                axes.errorbar(range(len(points)), means, spreads, marker=".", label=HEADINGS[name])
            if names == recognition:
                axes.axhline(100 * golden[names[0]], color="0.5", linestyle=":", label="golden")
            axes.set_xticks(range(len(points)), ticks, rotation=45)
        column[-1].set_xlabel(key.split(".")[-1])
    for axes in grid[:, 0]:
        axes.set_ylabel("%")
        axes.legend(fontsize="small")
    return figure
