"""The hierarchical classifier on a whole test set, beside the figures of Asgari and Salehi."""

import statistics
from dataclasses import replace

import numpy as np

from htmtwin.data.dataset import Dataset, Split, stratified_order
from htmtwin.data.frames import choose_glyphs
from htmtwin.data.sources import read_dataset, with_test_split
from htmtwin.design import Design, load_design, with_keys
from htmtwin.errors import InputError
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.model_file import Model
from htmtwin.models import train
from htmtwin.models.classify import classify
from htmtwin.models.drawing import draw_learned
from htmtwin.progress import announce

PAPER_ACCURACY = {"hoda-digits": 99.12, "hoda-letters": 98.93}
PAPER_SPLITS = {"hoda-digits": (60_000, 20_000), "hoda-letters": (70_645, 17_706)}
PAPER_DESIGNS = ("hierarchy-paper", "hierarchy-tree")
PAPER_LETTER_WINDOW = {"image.height": 60, "image.width": 60}
LETTER_DESIGNS = ("hierarchy", "hierarchy-fpga", "letters", "hierarchy-paper")
FOLDS = 5


def reproduce_digits(request: Request) -> Reproduction:
    """The last row of the paper's Table 1."""
    dataset = with_test_split(read_dataset(request.data or "hoda-digits"), request.seed)
    return _on_own_splits("hoda-digits", dataset, [request.design or "hierarchy"], request)


def reproduce_letters(request: Request) -> Reproduction:
    """The last row of the paper's Table 2; or, from data in one piece such as the test file alone, cross-validation."""
    dataset = read_dataset(request.data or "hoda-letters")
    sources = [request.design] if request.design else list(LETTER_DESIGNS)
    if not (dataset.train and dataset.test):
        return _cross_validated(dataset, sources, request)
    return _on_own_splits("hoda-letters", dataset, sources if request.data is None else sources[:1], request)


def trained_and_scored(design: Design, dataset: Dataset, request: Request, seed: int) -> tuple[Model, float, int, int]:
    """What `htmtwin train` and `htmtwin eval` give: the model, its accuracy in percent, and the images of each."""
    classes = len(dataset.class_names)
    learned = choose_glyphs(dataset, "training", request.train, request.seed, classes)
    scored = choose_glyphs(dataset, "test", request.test, request.seed, classes)
    if len(np.unique(learned.labels)) < 2 or not len(scored):
        raise InputError("this needs training images of at least two classes, and an image to score")
    chosen = dataset if request.train is None else replace(dataset, train=learned)
    model, _ = train(design, chosen, seed=seed, calibrate=False)
    return model, 100 * float(np.mean(classify(model, scored).winners == scored.labels)), len(learned), len(scored)


def folds(split: Split, seed: int) -> list[tuple[Split, Split]]:
    """(training, test) splits in which every glyph is tested once, and every class is spread evenly."""
    order = stratified_order(split.labels, np.random.default_rng(seed))
    fold = np.empty(len(split), dtype=np.int64)
    fold[order[np.argsort(split.labels[order], kind="stable")]] = np.arange(len(split)) % FOLDS
    return [(split.take(np.flatnonzero(fold != at)), split.take(np.flatnonzero(fold == at))) for at in range(FOLDS)]


def _design(source: str, name: str) -> Design:
    design = load_design(source)
    if design.learns_words:
        raise InputError(f"this needs a hierarchical classifier or a recognizer, but was given {design.description}")
    if name == "hoda-letters" and source.lower() in PAPER_DESIGNS:
        return with_keys(design, PAPER_LETTER_WINDOW)
    return design


def _on_own_splits(name: str, dataset: Dataset, sources: list[str], request: Request) -> Reproduction:
    """The first design is set beside the paper's figure, and the others follow it."""
    found: dict[str, list[float]] = {source: [] for source in sources}
    for source in sources:
        for seed in request.seeds():
            model, accuracy, learned, scored = trained_and_scored(_design(source, name), dataset, request, seed)
            found[source].append(accuracy)
            announce(f"{source}, seed {seed}: {accuracy:.3f}%")
        if source == sources[0]:
            draw_learned(model, request.out)

    counts, accuracies = (learned, scored), found[sources[0]]
    is_other_data = dataset.name != name and counts != PAPER_SPLITS[name]
    rows = [Row("accuracy", None if is_other_data else PAPER_ACCURACY[name], statistics.fmean(accuracies))]
    if len(accuracies) > 1:
        rows += [
            Row("standard deviation", None, statistics.stdev(accuracies)),
            Row("worst run", None, min(accuracies)),
            Row("best run", None, max(accuracies)),
        ]
    rows += [Row(source, None, statistics.fmean(found[source])) for source in sources[1:]]
    notes = [f"{len(accuracies)} run(s) on {learned:,} training and {scored:,} test images of {dataset.name}."]
    if counts != PAPER_SPLITS[name] and not is_other_data:
        notes.append(
            "The figures are not comparable: the paper's is for the {:,} training and {:,} test images of {}.".format(
                *PAPER_SPLITS[name], name
            )
        )
    if len(accuracies) < 10 and not is_other_data:
        notes.append("The paper's figure is a mean of ten runs, which --runs 10 gives.")
    details = {"accuracies": accuracies, "train": learned, "test": scored}
    details |= {"design": _design(sources[0], name).resolved(), "split": "official"}
    return Reproduction(f"The hierarchical classifier ({sources[0]}) on {dataset.name}", rows, notes, details)


def _cross_validated(dataset: Dataset, sources: list[str], request: Request) -> Reproduction:
    whole = dataset.train or dataset.test
    if len(whole) < FOLDS:
        raise InputError(f"{FOLDS}-fold cross-validation needs at least {FOLDS} images, got {len(whole)}")
    found: dict[str, list[float]] = {source: [] for source in sources}
    for source in sources:
        for seed in request.seeds():
            for number, (learned, scored) in enumerate(folds(whole, seed), 1):
                fold = replace(dataset, train=learned, test=scored)
                found[source].append(trained_and_scored(_design(source, "hoda-letters"), fold, request, seed)[1])
                announce(f"{source}, seed {seed}, fold {number} of {FOLDS}: {found[source][-1]:.2f}%")
    rows = [Row(source, None, statistics.fmean(accuracies)) for source, accuracies in found.items()]
    rows += [Row(f"{source}: deviation between folds", None, statistics.stdev(found[source])) for source in sources]
    notes = [
        f"This is not the paper's split. {dataset.name} has no separate training and test sets, so its {len(whole):,} "
        f"images were dealt into {FOLDS} stratified folds, each scored by a model trained on the others. A writer may "
        "be in several folds.",
        "The paper's {}% is for {:,} training and {:,} test letters, and is run when both files are there.".format(
            PAPER_ACCURACY["hoda-letters"], *PAPER_SPLITS["hoda-letters"]
        ),
    ]
    title = f"{FOLDS}-fold cross-validation on {dataset.name} (not the paper's split)"
    return Reproduction(title, rows, notes, {"split": "cross-validation", "images": len(whole), "by_fold": found})
