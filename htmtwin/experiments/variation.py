"""Will it work with real devices? Whole data sets through the fast circuit model, against the golden model."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from htmtwin.analog.chip import sample_chip
from htmtwin.analog.fast import FastCircuit
from htmtwin.analog.plan import Plan
from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import BlockDesign, require_kind, with_keys
from htmtwin.errors import InputError
from htmtwin.files import write_text
from htmtwin.golden.block import BlockPipeline
from htmtwin.plots import save_figure
from htmtwin.progress import progress_bar

# Each non-ideality's design key, under `analog`, and the values that it is tried at.
SWEEPS: dict[str, tuple[float, ...]] = {
    "variation.device_sigma": (0, 0.02, 0.05, 0.1, 0.2, 0.4),
    "variation.write_sigma": (0, 0.02, 0.05, 0.1, 0.2, 0.4),
    "variation.read_noise": (0, 0.02, 0.05, 0.1, 0.2),
    "variation.stuck_fraction": (0, 0.001, 0.003, 0.01, 0.03, 0.1),
    "variation.drift": (0, 0.005, 0.01, 0.02, 0.05, 0.1),
    "device.on_off_ratio": (1000, 300, 100, 30, 10, 3),
    "variation.offset_v": (0, 0.001, 0.002, 0.005, 0.01, 0.02),
}


@dataclass(frozen=True)
class FastScore:
    """One chip on one workload. Bit errors are shares of bits that differ from the golden model's.

    `accuracy` needs several classes. `auc` needs words: it is the chance that a right word matches its class's template
    better than a misspelt one.
    """

    code_bit_errors: float
    template_bit_errors: float
    accuracy: float | None
    auc: float | None
    golden_accuracy: float | None
    golden_auc: float | None


def score_fast(design: BlockDesign, workload: Workload, seed: int = 0) -> FastScore:
    """Sample a chip from the design's `analog` keys, train it, let it age and test it. This needs no ngspice."""
    if len(workload.test) == 0:
        raise InputError("there are no test frames to score")
    sampling, noise, ageing = np.random.default_rng(seed).spawn(3)
    circuit, golden = FastCircuit(sample_chip(Plan(design), sampling), noise), BlockPipeline(design)
    code_errors = template_errors = 0
    for _, images, labels in workload.train.batches(circuit.batch_frames):
        codes = circuit.pool(images)
        code_errors += int(np.count_nonzero(codes != golden.train(images, labels)["sdr"]))
        circuit.train(codes, labels)
    circuit.age(ageing)
    scores, golden_scores = [], []
    for _, images, _ in workload.test.batches(circuit.batch_frames):
        codes, expected = circuit.pool(images), golden.match(images)
        templates, _, found = circuit.match(codes)
        code_errors += int(np.count_nonzero(codes != expected["sdr"]))
        template_errors += int(np.count_nonzero(templates != golden.templates))
        scores.append(found)
        golden_scores.append(expected["score"])
    return FastScore(
        code_errors / (len(workload) * design.code_bits),
        template_errors / (len(workload.test) * design.classes * design.code_bits),
        *_recognition(design, workload, np.concatenate(scores)),
        *_recognition(design, workload, np.concatenate(golden_scores)),
    )


def _recognition(design: BlockDesign, workload: Workload, scores: Ints) -> tuple[float | None, float | None]:
    accuracy, errors = workload.accuracy(scores.argmin(axis=1), design.classes), workload.test.errors
    if errors is None or errors.all() or not errors.any():
        return accuracy, None
    own = scores[np.arange(len(scores)), workload.test.labels]
    right, misspelt = np.sort(own[errors == 0]), own[errors > 0]
    beaten_by = (np.searchsorted(right, misspelt, "left") + np.searchsorted(right, misspelt, "right")) / 2
    return accuracy, float(beaten_by.mean() / len(right))


def monte_carlo(
    design: BlockDesign,
    workload: Workload,
    runs: int,
    seed: int = 0,
    sweeps: Mapping[str, Sequence[float]] = SWEEPS,
    jobs: int | None = None,
) -> list[dict[str, Any]]:
    """A row for each key, value and run, with the design's other keys as they are. Run r has the seed `seed` + r."""
    points = [
        (key, value, run, require_kind(with_keys(design, {f"analog.{key}": value}), BlockDesign))
        for key, values in sweeps.items()
        for value in values
        for run in range(runs)
    ]
    # Most sweeps start from the design itself, which need be scored only once.
    distinct = dict.fromkeys((varied, run) for _, _, run, varied in points)
    parallel = Parallel(n_jobs=jobs or -1, return_as="generator")
    scores = {}
    with progress_bar("Monte Carlo", len(distinct), "chip") as bar:
        results = parallel(delayed(score_fast)(varied, workload, seed + run) for varied, run in distinct)
        for score, chip in zip(results, distinct, strict=True):
            scores[chip] = score
            bar.update()
    return [
        {"key": key, "value": value, "run": run, **asdict(scores[varied, run])} for key, value, run, varied in points
    ]


def summarise(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """For each key and value, every figure's mean over the runs and, as `…_sd`, its standard deviation."""
    summary = []
    for key, value in dict.fromkeys((row["key"], row["value"]) for row in rows):
        point: dict[str, Any] = {"key": key, "value": value}
        for figure in fields(FastScore):
            runs = [row[figure.name] for row in rows if (row["key"], row["value"]) == (key, value)]
            known = None not in runs
            point[figure.name] = float(np.mean(runs)) if known else None
            point[f"{figure.name}_sd"] = float(np.std(runs)) if known else None
        summary.append(point)
    return summary


def save_results(rows: Sequence[Mapping[str, Any]], folder: Path) -> None:
    """Write every run to variation.csv, and plot the means in variation.png."""
    table = io.StringIO()
    writer = csv.DictWriter(table, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(folder / "variation.csv", table.getvalue())
    save_figure(_plot(summarise(rows)), folder / "variation.png")


def _plot(summary: Sequence[Mapping[str, Any]]) -> Figure:
    keys = list(dict.fromkeys(point["key"] for point in summary))
    recognition = next((name for name in ("accuracy", "auc") if summary[0][name] is not None), None)
    figure = Figure(figsize=(1.5 + 2.2 * len(keys), 5.5), layout="constrained")
    grid = figure.subplots(2 if recognition else 1, len(keys), sharey="row", sharex="col", squeeze=False)
    for key, column in zip(keys, grid.T, strict=True):
        points = [point for point in summary if point["key"] == key]
        curves = [(0, "code_bit_errors"), (0, "template_bit_errors")] + ([(1, recognition)] if recognition else [])
        for row, name in curves:
            means, spreads = ([100 * point[name + suffix] for point in points] for suffix in ("", "_sd"))
            column[row].errorbar(range(len(points)), means, spreads, marker=".", label=name.split("_")[0])
        if recognition:
            column[1].axhline(100 * points[0][f"golden_{recognition}"], color="0.5", linestyle=":", label="golden")
        column[-1].set_xticks(range(len(points)), [f"{point['value']:g}" for point in points], rotation=45)
        column[-1].set_xlabel(key.split(".")[-1])
    for axes, label in zip(grid[:, 0], ("bit errors (%)", f"recognition: {recognition} (%)"), strict=False):
        axes.set_ylabel(label)
        axes.legend(fontsize="small")
    return figure
