"""Scoring a model on images that it has not seen."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.data.dataset import Dataset, Split
from htmtwin.data.frames import Workload, choose_glyphs, learns_words, make_workload, takes_words
from htmtwin.data.sources import read_dataset, with_test_split
from htmtwin.design import PipelineDesign, require_kind
from htmtwin.errors import InputError
from htmtwin.model_file import Model
from htmtwin.models.calibration import judge
from htmtwin.models.classify import Answers
from htmtwin.models.new_classes import with_new_classes
from htmtwin.models.pipeline import match_frames
from htmtwin.progress import announce

MOST_REPEATS = 0.005  # of a published test split; HODA has 0.46%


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
    def occurring(self) -> tuple[Ints, Ints]:
        """The rows and the columns of the confusion matrix that are worth showing."""
        return np.unique(self.labels), np.union1d(self.labels, self.answers.winners)

    @property
    def worst_errors(self) -> Ints:
        """The indexes of the wrong answers, the most confident first."""
        wrong = np.flatnonzero(self.answers.winners != self.labels)
        return wrong[np.argsort(-self.answers.confidence[wrong], kind="stable")]


def evaluate(model: Model, source: str | Path = "sample", count: int | None = None, seed: int = 0) -> Evaluation:
    """Score `count` images of the test split, or all of it. Data in one piece is scored less what was trained on."""
    if count == 0:
        raise InputError("there is nothing to score")
    dataset = _for_scoring(model, read_dataset(source))
    if _is_leaky(dataset, seen := _seen(model, dataset.test)):
        dataset = _without(dataset, seen)
    if learns_words(model.design, dataset):
        words = word_workload(model, dataset, 0, count, seed).test
        return Evaluation(model.class_names, words.labels, match_frames(model, words.images()))
    glyphs = choose_glyphs(relabelled(model, dataset), "test", count, seed, model.design.classes)
    return Evaluation(model.class_names, glyphs.labels, judge(model, glyphs).answers)


def model_workload(model: Model, source: str | Path, train: int, test: int | None, seed: int) -> Workload:
    """Frames for a model's hardware: after any further training, test frames that the model has never seen."""
    design = require_kind(model.design, PipelineDesign)
    dataset = load_further(model, source, seed) if train else _for_scoring(model, read_dataset(source))
    leaky = test != 0 and _is_leaky(dataset, seen := _seen(model, dataset.test))
    if leaky and not seen.all():
        dataset, leaky = _without(dataset, seen), False
    if takes_words(design, dataset):
        workload = word_workload(model, dataset, train, test, seed)
    elif dataset.name == "sample" and not train and not set(model.class_names) <= set(dataset.class_names):
        announce("The model's classes are not the built-in sample's, so there is no accuracy; give --data for that")
        return replace(make_workload(design, dataset, 0, test, seed), class_names=model.class_names, labelled=False)
    else:
        model = with_new_classes(model, dataset, may_grow=False) if train else model
        workload = make_workload(design, relabelled(model, dataset), train, test, seed)
    if leaky:
        announce(f"The model was trained on every test image in {dataset.name}, so there is no accuracy")
    return replace(workload, labelled=not leaky)


def load_further(model: Model, source: str | Path, seed: int = 0) -> Dataset:
    """Data to train a model further on. If it must be split, what the model has seen stays on the training side."""
    dataset = read_dataset(source)
    return with_test_split(dataset, seed, _seen(model, dataset.train or dataset.test) if dataset.one_piece else None)


def word_workload(model: Model, dataset: Dataset, train: int | None, test: int | None, seed: int) -> Workload:
    """Words of the data's glyphs, if they are spelt as the model's are."""
    workload = make_workload(require_kind(model.design, PipelineDesign), dataset, train, test, seed)
    # Models from before words were spelt in the data's own classes have digits for names, but know their data.
    in_digits = model.class_names[0] == "0123456789" and _seen(model, dataset.train).any()
    if workload.class_names != model.class_names and len(model.trained_on) and not in_digits:
        raise InputError(
            f"the model's word is '{model.class_names[0]}', but {dataset.name} spells '{workload.class_names[0]}'"
        )
    return workload


def _seen(model: Model, split: Split) -> Bools:
    return np.isin(split.fingerprints(), model.trained_on)


def _for_scoring(model: Model, dataset: Dataset) -> Dataset:
    """Data in one piece is all test data, less what the model was trained on."""
    if not dataset.one_piece or (dataset.test and not model.held_out):
        return dataset
    split = dataset.test or dataset.train
    seen = _seen(model, split)
    return replace(_without(replace(dataset, test=split), seen), train=split.take(np.flatnonzero(seen)))


def _is_leaky(dataset: Dataset, seen: Bools) -> bool:
    """A published test split keeps a few repeats of training images, so that its figure can be compared."""
    if 0 < seen.sum() <= MOST_REPEATS * len(seen):
        announce(f"{seen.sum():,} of the {len(seen):,} test images of {dataset.name} repeat training images")
    return bool(seen.sum() > MOST_REPEATS * len(seen))


def _without(dataset: Dataset, seen: Bools) -> Dataset:
    if seen.all():
        raise InputError(f"the model was trained on every image that {dataset.name} could be scored on")
    announce(f"{dataset.name}: scoring {(~seen).sum():,} images, without {seen.sum():,} that were trained on")
    return replace(dataset, test=dataset.test.take(np.flatnonzero(~seen)))


def relabelled(model: Model, dataset: Dataset) -> Dataset:
    """Labels are matched by name. Of the built-in sample, only the digits that the model knows are used."""
    if dataset.name == "sample" and (known := np.flatnonzero(np.isin(dataset.class_names, model.class_names))).size:
        train, test = (
            split.take(np.flatnonzero(np.isin(split.labels, known))) for split in (dataset.train, dataset.test)
        )
        dataset = replace(dataset, train=train, test=test)
    return dataset.with_classes(model.class_names)
