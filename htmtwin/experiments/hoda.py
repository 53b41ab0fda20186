"""The hierarchical classifier on a whole test set, beside the figures of Asgari and Salehi."""

import statistics
from dataclasses import dataclass

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data import load_dataset
from htmtwin.data.dataset import Dataset, Split
from htmtwin.data.frames import choose_glyphs
from htmtwin.data.preprocess import to_windows
from htmtwin.design import HierarchyDesign, load_design, require_kind, with_keys
from htmtwin.errors import InputError
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.golden.hierarchy import HierarchyClassifier, build_classifier, draw, pack
from htmtwin.golden.hierarchy.kernels import Floats
from htmtwin.models.sizes import comparable_sizes, learn_sizes
from htmtwin.progress import announce

PAPER_ACCURACY = {"hoda-digits": 99.12, "hoda-letters": 98.93}
PAPER_SPLITS = {"hoda-digits": (60_000, 20_000), "hoda-letters": (70_645, 17_706)}
PAPER_LETTER_WINDOW = {"image.height": 60, "image.width": 60}


@dataclass(frozen=True)
class Task:
    """Packed windows to train on and to score, prepared once for any number of runs."""

    train: Floats
    train_labels: Ints
    test: Floats
    test_labels: Ints

    @classmethod
    def of(cls, design: HierarchyDesign, train: Split, test: Split) -> "Task":
        """The rows that `htmtwin train` and `htmtwin eval` would make of these splits."""
        if len(np.unique(train.labels)) < 2 or not len(test):
            raise InputError("this needs training images of at least two classes, and an image to score")
        learned, scored = (train, *to_windows(train, design)), (test, *to_windows(test, design))
        sizes = learn_sizes(*learned)
        first, second = (pack(part[1], comparable_sizes(sizes, *part)) for part in (learned, scored))
        return cls(first, train.labels, second, test.labels)

    def accuracy(self, classifier: HierarchyClassifier) -> float:
        """Train `classifier`, and give the percentage of the test rows that it gets right."""
        return 100 * float(classifier.fit(self.train, self.train_labels).score(self.test, self.test_labels))


def official_task(design: HierarchyDesign, dataset: Dataset, request: Request) -> Task:
    """The data set's own splits, cut down as `--train` and `--test` ask."""
    classes = len(dataset.class_names)
    train = choose_glyphs(dataset, "training", request.train, request.seed, classes)
    return Task.of(design, train, choose_glyphs(dataset, "test", request.test, request.seed, classes))


def reproduce_digits(request: Request) -> Reproduction:
    """The last row of the paper's Table 1."""
    return _reproduce("hoda-digits", request)


def reproduce_letters(request: Request) -> Reproduction:
    """The last row of the paper's Table 2."""
    return _reproduce("hoda-letters", request)


def _reproduce(name: str, request: Request) -> Reproduction:
    source = request.design or "hierarchy"
    design = load_design(source)
    if name == "hoda-letters" and source.lower() == "hierarchy-paper":
        design = with_keys(design, PAPER_LETTER_WINDOW)
    design = require_kind(design, HierarchyDesign)
    dataset = load_dataset(request.data or name, request.seed)
    task = official_task(design, dataset, request)
    accuracies = []
    for seed in range(request.seed, request.seed + (request.runs or 1)):
        classifier = build_classifier(design, seed)
        accuracies.append(task.accuracy(classifier))
        announce(f"Seed {seed}: {accuracies[-1]:.3f}%")
    draw(classifier, request.out)

    counts = len(task.train), len(task.test)
    is_other_data = dataset.name != name and counts != PAPER_SPLITS[name]
    rows = [Row("accuracy", None if is_other_data else PAPER_ACCURACY[name], statistics.fmean(accuracies))]
    if len(accuracies) > 1:
        rows += [
            Row("standard deviation", None, statistics.stdev(accuracies)),
            Row("worst run", None, min(accuracies)),
            Row("best run", None, max(accuracies)),
        ]
    notes = [f"{len(accuracies)} run(s) on {counts[0]:,} training and {counts[1]:,} test images of {dataset.name}."]
    if counts != PAPER_SPLITS[name] and not is_other_data:
        notes.append(
            "The figures are not comparable: the paper's is for the {:,} training and {:,} test images of {}.".format(
                *PAPER_SPLITS[name], name
            )
        )
    if len(accuracies) < 10 and not is_other_data:
        notes.append("The paper's figure is a mean of ten runs, which --runs 10 gives.")
    details = {"accuracies": accuracies, "train": counts[0], "test": counts[1], "design": design.resolved()}
    return Reproduction(f"The hierarchical classifier ({source}) on {dataset.name}", rows, notes, details)
