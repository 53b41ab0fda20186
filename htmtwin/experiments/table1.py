"""The word recognizer paper's Table 1, Fig. 2 and Fig. 3."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.stats import norm

from htmtwin.data import load_dataset
from htmtwin.data.frames import PAPER_TEST, PAPER_TRAIN, Workload, make_workload
from htmtwin.data.words import ERROR_COUNTS
from htmtwin.design import BlockDesign, load_design, require_kind
from htmtwin.errors import InputError
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.experiments.statistics import auc
from htmtwin.golden.run import matches_by_errors, run_golden
from htmtwin.plots import save_figure

PAPER_MEANS = (80.87, 80.52, 80.40, 80.06, 79.81, 79.36)
DEFAULT_DESIGN = "word-paper"
DEFAULT_RUNS = 10


def reproduce(request: Request) -> Reproduction:
    """Train on 100 words and test 60 at each of 0 to 5 errors, on fresh words in each run."""
    design = require_kind(load_design(request.design or DEFAULT_DESIGN), BlockDesign)
    dataset = load_dataset(request.data or "sample", request.seed)
    train = PAPER_TRAIN if request.train is None else request.train
    test = PAPER_TEST * len(ERROR_COUNTS) if request.test is None else request.test
    runs = []
    for seed in request.seeds(DEFAULT_RUNS):
        workload = make_workload(design, dataset, train, test, seed)
        runs.append(matches_by_errors(design, workload, run_golden(design, workload).scores))
        if len(runs[-1]) != len(ERROR_COUNTS):
            raise InputError("table1 needs a design ten glyphs wide, and test words at each of 0 to 5 errors")
        if seed == request.seed:
            _draw_words(workload, request.out / "fig2.png")

    matches = [np.concatenate([run[errors] for run in runs]) for errors in ERROR_COUNTS]
    _draw_similarities(matches, len(runs), request.out / "fig3.png")
    rows = [Row(f"{k} errors" if k != 1 else "1 error", PAPER_MEANS[k], float(matches[k].mean())) for k in ERROR_COUNTS]
    fall, paper_fall = (rows[0].measured - rows[-1].measured) / 5, (PAPER_MEANS[0] - PAPER_MEANS[-1]) / 5
    separation = {"auc_0_vs_1": auc(matches[0], matches[1]), "auc_0_vs_5": auc(matches[0], matches[5])}
    chosen = "this one is yours" if request.design else "ours was chosen to fit this table, so agreement proves little"
    notes = [
        f"The paper gives no N, M, γ, Δ or σ; {chosen} (N = {design.pooler.n}, M = {design.pooler.m}). "
        f"It scores {design.code_bits:,} columns, where the paper's means suggest one bit for each of 7,840 pixels. "
        f"Each error costs {fall:.2f} points here and {paper_fall:.2f} in the paper.",
        f"Right words alone spread by ±{matches[0].std():.2f} points. The AUC is {separation['auc_0_vs_1']:.2f} for no "
        f"error against one and {separation['auc_0_vs_5']:.2f} against five, where 0.5 is guessing: "
        "the method separates the categories weakly.",
    ]
    details = {"runs": len(runs), "design": design.resolved(), "std": [float(m.std()) for m in matches], **separation}
    return Reproduction(f"Table 1: similarity to the trained word, mean of {len(runs)} run(s)", rows, notes, details)


def _draw_words(workload: Workload, path: Path) -> None:
    assert workload.test.errors is not None
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    axes = figure.subplots(len(ERROR_COUNTS), 2)
    for axis in axes.flat:
        axis.set(xticks=[], yticks=[])
    for axis, word in zip(axes[:, 0], workload.train.images(slice(len(axes))), strict=False):
        axis.imshow(word, cmap="gray")
    for errors, axis in enumerate(axes[:, 1]):
        first = int(np.argmax(workload.test.errors == errors))
        axis.imshow(workload.test.images(slice(first, first + 1))[0], cmap="gray")
        axis.set_ylabel(str(errors), rotation=0, labelpad=10, va="center")
    axes[0, 0].set_title("(a) Training words")
    axes[0, 1].set_title("(b) Test words, by number of errors")
    save_figure(figure, path)


def _draw_similarities(matches: list[NDArray[np.float64]], runs: int, path: Path) -> None:
    """Of the same words as the table, whose means are in the legend."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    histogram, curves = figure.subplots(1, 2, sharex=True)
    everything = np.concatenate(matches)
    histogram.hist(matches, bins=14)
    grid = np.linspace(everything.min() - 1, everything.max() + 1, 300)
    for errors, values in enumerate(matches):
        label = f"{errors}: {values.mean():.2f}%"
        curves.plot(grid, norm.pdf(grid, values.mean(), max(values.std(), 0.01)), label=label)
    histogram.set(title="(a) Histogram", xlabel="Similarity (%)", ylabel="Words")
    curves.set(title="(b) Fitted normal curves", xlabel="Similarity (%)", ylabel="Density")
    curves.legend(title="Errors: mean")
    figure.suptitle(f"All {len(everything):,} test words of {runs} run(s)")
    save_figure(figure, path)
