"""Scoring a model on images that it has not seen."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Dataset
from htmtwin.data.frames import Workload, choose_glyphs, make_workload, takes_words
from htmtwin.data.sources import read_dataset, with_test_split
from htmtwin.design import PipelineDesign, require_kind
from htmtwin.errors import InputError
from htmtwin.model_file import Model
from htmtwin.models.classify import Answers, classify, match_frames
from htmtwin.progress import announce


@dataclass(frozen=True)
class Evaluation:
    """A model's answers beside the true labels."""

    class_names: tuple[str, ...]
    labels: Ints
    answers: Answers

    @property
    def accuracy(self) -> float | None:
        """None with one class, where there is no choice to get wrong."""
        return None if len(self.class_names) == 1 else float(np.mean(self.answers.winners == self.labels))

    @property
    def confusion(self) -> Ints:
        """Images counted by true class (rows) and answer (columns)."""
        counts = np.zeros((len(self.class_names),) * 2, dtype=np.int64)
        np.add.at(counts, (self.labels, self.answers.winners), 1)
        return counts

    @property
    def class_accuracy(self) -> list[float | None]:
        """None for a class with no test image."""
        return [float(row[label] / row.sum()) if row.any() else None for label, row in enumerate(self.confusion)]

    @property
    def worst_errors(self) -> Ints:
        """The indexes of the wrong answers, the most confident first."""
        wrong = np.flatnonzero(self.answers.winners != self.labels)
        return wrong[np.argsort(-self.answers.confidence[wrong], kind="stable")]


def evaluate(model: Model, source: str | Path = "sample", count: int | None = None, seed: int = 0) -> Evaluation:
    """Score `count` images of the test split, or all of it. Data in one piece is scored less what was trained on."""
    if count == 0:
        raise InputError("there is nothing to score")
    dataset = _unseen(model, read_dataset(source))
    if isinstance(model.design, PipelineDesign) and takes_words(model.design, dataset):
        words = make_workload(model.design, dataset, 0, count, seed).test
        return Evaluation(model.class_names, words.labels, match_frames(model, words.images()))
    glyphs = choose_glyphs(relabelled(model, dataset), "test", count, seed, model.design.classes)
    return Evaluation(model.class_names, glyphs.labels, classify(model, glyphs))


def model_workload(model: Model, source: str | Path, train: int, test: int | None, seed: int) -> Workload:
    """Frames for a model's hardware: the test frames that `evaluate` would score, after any further training."""
    design, dataset = require_kind(model.design, PipelineDesign), read_dataset(source)
    dataset = with_test_split(dataset, seed) if train else _unseen(model, dataset)
    if takes_words(design, dataset):
        return make_workload(design, dataset, train, test, seed)
    if dataset.name == "sample" and not train and not set(model.class_names) <= set(dataset.class_names):
        announce("The model's classes are not the built-in sample's, so there is no accuracy; give --data for that")
        return replace(make_workload(design, dataset, 0, test, seed), class_names=model.class_names, labelled=False)
    return make_workload(design, relabelled(model, dataset), train, test, seed)


def _unseen(model: Model, dataset: Dataset) -> Dataset:
    """`dataset` with the split to score as its test split. A published test split is kept whole."""
    published = len(dataset.test) > 0 and not (dataset.one_piece and model.held_out)
    split = dataset.test or dataset.train
    seen = np.isin(split.fingerprints(), model.trained_on)
    if published:
        if seen.any():
            announce(f"{seen.sum():,} of the {len(split):,} test images are identical to images that were trained on")
        return dataset
    if seen.all():
        raise InputError(f"the model was trained on every image in {dataset.name}, so none is left to score")
    announce(f"{dataset.name} has no splits: scoring {(~seen).sum():,} images, without {seen.sum():,} trained on")
    return replace(dataset, train=split.take(np.arange(0)), test=split.take(np.flatnonzero(~seen)))


def relabelled(model: Model, dataset: Dataset) -> Dataset:
    """Labels are matched by name. Of the built-in sample, only the digits that the model knows are used."""
    if dataset.name == "sample" and (known := np.flatnonzero(np.isin(dataset.class_names, model.class_names))).size:
        train, test = (
            split.take(np.flatnonzero(np.isin(split.labels, known))) for split in (dataset.train, dataset.test)
        )
        dataset = replace(dataset, train=train, test=test)
    return dataset.with_classes(model.class_names)
