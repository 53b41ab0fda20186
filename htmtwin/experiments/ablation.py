"""What each part of the hierarchical classifier is worth, on a validation split of the training data."""

import math
import statistics
from dataclasses import dataclass
from typing import Any

import numpy as np
from skimage.feature import hog

from htmtwin.arrays import Floats, Ints
from htmtwin.data import load_dataset
from htmtwin.data.dataset import Dataset, Split
from htmtwin.data.preprocess import to_windows
from htmtwin.design import HierarchyDesign, load_design, require_kind, with_keys
from htmtwin.errors import InputError
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.golden.hierarchy import HierarchyClassifier, SvmTopNode, build_classifier, pack
from htmtwin.golden.hierarchy.rows import unpack
from htmtwin.models.sizes import comparable_sizes, learn_sizes
from htmtwin.progress import announce

BASELINE_GAMMA = 1  # the usual choice, scikit-learn's "scale"
HOG_CELLS = 8  # along the window's shorter side


@dataclass(frozen=True)
class PackedSplits:
    """Packed windows to train on and to score, prepared once for any number of runs."""

    train: Floats
    train_labels: Ints
    test: Floats
    test_labels: Ints

    @classmethod
    def of(cls, design: HierarchyDesign, train: Split, test: Split) -> "PackedSplits":
        """The rows that `htmtwin train` and `htmtwin eval` would make of these splits."""
        if len(np.unique(train.labels)) < 2 or not len(test):
            raise InputError("this needs training images of at least two classes, and an image to score")
        learned, scored = (train, *to_windows(train, design)), (test, *to_windows(test, design))
        sizes = learn_sizes(*learned)
        first, second = (pack(part[1], comparable_sizes(sizes, *part)) for part in (learned, scored))
        return cls(first, train.labels, second, test.labels)

    def accuracy(self, classifier: HierarchyClassifier) -> float:
        """Train `classifier`, and give the percentage of the test rows that it gets right."""
        answers = classifier.fit(self.train, self.train_labels).predict(self.test)
        return 100 * float(np.mean(answers == self.test_labels))


def reproduce(request: Request) -> Reproduction:
    """Score two baselines, the design with each part changed, and the paper's network. The test split is not used."""
    design = require_kind(load_design(request.design or "hierarchy"), HierarchyDesign)
    paper = require_kind(load_design("hierarchy-paper"), HierarchyDesign)
    dataset = load_dataset(request.data or "hoda-digits", request.seed)
    splits = validation_split(dataset, request)
    packed = PackedSplits.of(design, *splits)
    seeds = request.seeds()
    found = {name: [accuracy] for name, accuracy in _baselines(packed, design.image.shape).items()}
    cases = [(name, variant, packed) for name, variant in variants(design).items()]
    for name, variant, own_splits in [*cases, ("hierarchy-paper", paper, PackedSplits.of(paper, *splits))]:
        found[name] = [own_splits.accuracy(build_classifier(variant, seed)) for seed in seeds]
        announce(f"{name}: {statistics.fmean(found[name]):.2f}%")
    notes = [
        f"Trained on {len(packed.train):,} and scored on another {len(packed.test):,} of the training images; "
        f"mean of {len(seeds)} seed(s). One image is {100 / len(packed.test):.3g} points.",
        "Only the row with views has them, so that the others compare with the baselines.",
    ]
    rows = [Row(name, None, statistics.fmean(accuracies)) for name, accuracies in found.items()]
    return Reproduction(f"Ablation on {dataset.name}: validation accuracy", rows, notes, {"by_seed": found})


def validation_split(dataset: Dataset, request: Request) -> tuple[Split, Split]:
    """Each class's first half to train on and its second to score: files in order of writer then share no writer."""
    labels = dataset.train.labels
    scored = np.zeros(len(labels), dtype=bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        scored[members[math.ceil(len(members) / 2) :]] = True
    generator = np.random.default_rng(request.seed)
    train, validation = (dataset.train.take(np.flatnonzero(half)) for half in (~scored, scored))
    return dataset.first(train, request.train, generator), dataset.first(validation, request.test, generator)


def variants(design: HierarchyDesign) -> dict[str, HierarchyDesign]:
    """The design with levels added one by one, and then whole with one thing changed."""
    levels = design.hierarchy.levels
    numbers = range(1, len(levels) + 1)
    changes: dict[str, dict[str, Any]] = {}
    for depth in numbers:
        above = {f"levels.{number}": None for number in numbers[depth:]}
        seen = {f"levels.{depth}.regions": levels[depth - 1].regions or "nodes"}
        changes["level 1" if depth == 1 else f"levels 1 to {depth}"] = above | seen
    if any(level.regions != 0 for level in levels[:-1]):
        changes[f"top node sees only level {len(levels)}"] = {f"levels.{number}.regions": 0 for number in numbers[:-1]}
    for number in numbers:
        changes[f"random groups in level {number}"] = {f"levels.{number}.grouper": "random"}
    if design.hierarchy.size_weight:
        changes["without the glyph's size"] = {"size_weight": 0}
    changes["plain Zeta-1 top node"] = {"top.kind": "zeta1"}
    if design.hierarchy.views:
        changes["with views: the whole design"] = {"views": design.hierarchy.views}
    return {name: _changed(design, {"views": 0} | keys) for name, keys in changes.items()}


def _changed(design: HierarchyDesign, keys: dict[str, Any]) -> HierarchyDesign:
    return require_kind(with_keys(design, {f"hierarchy.{key}": value for key, value in keys.items()}), HierarchyDesign)


def _baselines(packed: PackedSplits, shape: tuple[int, int]) -> dict[str, float]:
    def pixels(rows: Floats) -> Floats:
        return rows[:, : math.prod(shape)]

    def gradients(rows: Floats) -> Floats:
        cell = max(1, min(shape) // HOG_CELLS)
        settings = {"pixels_per_cell": (cell, cell), "cells_per_block": (2, 2)}
        return np.array([hog(window, **settings) for window in unpack(rows, shape)[0]])

    accuracies = {}
    for name, features in (("SVM on pixels", pixels), ("HOG + SVM", gradients)):
        svm = SvmTopNode(gamma=BASELINE_GAMMA, verbose=True).fit(features(packed.train), packed.train_labels)
        accuracies[name] = 100 * float(svm.score(features(packed.test), packed.test_labels))
        announce(f"{name}: {accuracies[name]:.2f}%")
    return accuracies
