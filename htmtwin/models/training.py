"""Training a model of any design."""

from dataclasses import replace

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Dataset, Split
from htmtwin.data.frames import Frames, choose_glyphs, learns_words, make_workload, takes_words
from htmtwin.data.preprocess import content_of, to_windows
from htmtwin.design import Design, PipelineDesign, require_kind, with_keys
from htmtwin.errors import InputError
from htmtwin.golden.run import run_golden
from htmtwin.kinds import kind_of
from htmtwin.model_file import Model, named_classes
from htmtwin.models.calibration import calibrated
from htmtwin.models.evaluation import relabelled, word_workload
from htmtwin.models.new_classes import refuse_forgetting, with_new_classes
from htmtwin.progress import announce


def train(
    design: Design, dataset: Dataset, count: int | None = None, seed: int = 0, *, calibrate: bool = True
) -> tuple[Model, int]:
    """Train on `count` glyphs or words of the training split, by default all glyphs. Gives the model and that count.

    The model's design has `classes` and `preprocess.content` settled to suit the data. Calibration trains a second,
    smaller model, and changes none of the learned bits.
    """
    if kind_of(design).inputs:
        raise InputError(f"{design.description} takes no pictures; 'htmtwin stream' trains it and uses it")
    if count == 0 or len(dataset.train) == 0:
        raise InputError("there is nothing to train on")
    if learns_words(design, dataset):
        design = require_kind(design, PipelineDesign)
        workload = make_workload(design, dataset, count, 0, seed)
        state = run_golden(design, workload).state
        model = Model(design, state, workload.class_names, np.unique(dataset.train.fingerprints()), dataset.one_piece)
        return _noted(model, design, workload.train.labels), len(workload.train)

    asked, design = design, _settled(design, dataset)
    glyphs = choose_glyphs(dataset, "training", count, seed, design.classes)
    names = tuple(named_classes(dataset.class_names, design.classes))
    blank = Model(design, {}, names, np.unique(glyphs.fingerprints()), dataset.one_piece, classes_asked=asked.classes)
    if len(np.unique(glyphs.labels)) < design.fewest_classes:
        raise InputError(f"training needs at least two classes, but has only '{names[glyphs.labels[0]]}'")
    trainer = kind_of(design).trainer
    model = trainer.fit(blank, glyphs, seed)
    if calibrate:
        model = calibrated(model, glyphs, seed, lambda some: trainer.fit(blank, some, seed))
    return _noted(model, asked, glyphs.labels), len(glyphs)


def train_further(
    model: Model, dataset: Dataset, count: int | None = None, seed: int = 0, *, allow_forgetting: bool = False
) -> tuple[Model, int]:
    """Go on training a model of a design with hardware, on more samples of its classes or on new classes."""
    design = require_kind(model.design, PipelineDesign)
    if takes_words(design, dataset):
        glyphs, frames = dataset.train, word_workload(model, dataset, count, 0, seed)
    else:
        model = with_new_classes(model, dataset)
        design, dataset = require_kind(model.design, PipelineDesign), relabelled(model, dataset)
        glyphs = choose_glyphs(dataset, "training", count, seed, design.classes)
        if not allow_forgetting:
            refuse_forgetting(model, glyphs.labels)
        frames = make_workload(design, dataset, count or len(glyphs), 0, seed)
    trainer = kind_of(design).trainer

    def learn(some: Frames) -> Model:
        return replace(model, arrays=trainer.fit_further(model, some, seed))

    further = with_history(learn(frames.train), glyphs, held_out=dataset.one_piece)
    # New glyphs alone could not calibrate a model that lacks it: they may be few, or of one class.
    if model.calibration and not takes_words(design, dataset):
        further = calibrated(
            further, glyphs, seed, lambda some: learn(Frames.of(to_windows(some, design)[0], some.labels))
        )
    return _noted(further, model.as_asked, frames.train.labels), len(frames)


def _noted(model: Model, asked: Design, labels: Ints) -> Model:
    return replace(model, asked=asked, taught=tuple(model.class_names[label] for label in np.unique(labels)))


def with_history(model: Model, glyphs: Split, *, held_out: bool) -> Model:
    """The model with a note that it has learned from these glyphs, so that they are never scored."""
    trained_on = np.union1d(model.trained_on, glyphs.fingerprints())
    return replace(model, trained_on=trained_on, held_out=model.held_out or held_out)


def _settled(design: Design, dataset: Dataset) -> Design:
    """Numbered data leaves room for the design's classes, and the built-in sample is cut down to them."""
    classes = len(dataset.class_names)
    if design.keeps_spare_classes:
        if require_kind(design, PipelineDesign).core.untaught_never_wins:
            classes = design.classes if dataset.name == "sample" else max(classes, design.classes)
        elif dataset.name == "sample":
            classes = min(classes, design.classes)
        elif dataset.ordered:
            classes = max(classes, design.classes)
        classes = max(classes, design.fewest_classes)
        if classes != design.classes:
            announce(f"The model has {classes} classes, not {design.classes}, to suit the labels of {dataset.name}")
    content = content_of(dataset.train, design, design.image.shape)
    if content == "picture" != design.preprocess.content:
        announce(f"{dataset.name} is not ink on plain paper, so images are taken whole (preprocess.content: picture)")
    return with_keys(design, {"classes": classes, "preprocess.content": content})
