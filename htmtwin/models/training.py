"""Training a model of any design."""

from dataclasses import replace

import numpy as np

from htmtwin.data.dataset import Dataset, Split
from htmtwin.data.frames import choose_glyphs, make_workload, takes_words
from htmtwin.data.preprocess import content_of, to_windows
from htmtwin.design import (
    BlockDesign,
    Design,
    HierarchyDesign,
    PipelineDesign,
    RecognizerDesign,
    require_kind,
    with_keys,
)
from htmtwin.errors import InputError
from htmtwin.golden.run import run_golden
from htmtwin.model_file import Model
from htmtwin.models.evaluation import relabelled
from htmtwin.models.sizes import comparable_sizes, learn_sizes
from htmtwin.progress import announce


def train(design: Design, dataset: Dataset, count: int | None = None, seed: int = 0) -> tuple[Model, int]:
    """Train on `count` glyphs or words of the training split, by default all glyphs. Gives the model and that count.

    The model's design has `classes` and `preprocess.content` settled to suit the data.
    """
    if count == 0 or len(dataset.train) == 0:
        raise InputError("there is nothing to train on")
    if isinstance(design, BlockDesign) and takes_words(design, dataset):
        workload = make_workload(design, dataset, count, 0, seed)
        state = run_golden(design, workload).state
        model = Model(design, state, workload.class_names, np.unique(dataset.train.fingerprints()), dataset.one_piece)
        return model, len(workload.train)

    asked, design = design.classes, _settled(design, dataset)
    glyphs = choose_glyphs(dataset, "training", count, seed, design.classes)
    names = (*dataset.class_names, *map(str, range(len(dataset.class_names), design.classes)))[: design.classes]
    blank = Model(design, {}, names, np.unique(glyphs.fingerprints()), dataset.one_piece, classes_asked=asked)
    if isinstance(design, BlockDesign):
        workload = make_workload(design, dataset, len(glyphs), 0, seed)
        return replace(blank, arrays=run_golden(design, workload).state), len(glyphs)
    if len(np.unique(glyphs.labels)) < 2:
        raise InputError(f"training needs at least two classes, but has only '{names[glyphs.labels[0]]}'")
    fit = _fit_recognizer if isinstance(design, RecognizerDesign) else _fit_hierarchy
    return fit(blank, glyphs, seed), len(glyphs)


def train_further(model: Model, dataset: Dataset, count: int | None = None, seed: int = 0) -> tuple[Model, int]:
    """Go on training a model of a design with hardware, on more samples of its classes."""
    design = require_kind(model.design, PipelineDesign)
    if takes_words(design, dataset):
        glyphs = dataset.train
    else:
        dataset = relabelled(model, dataset)
        glyphs = choose_glyphs(dataset, "training", count, seed, design.classes)
        count = len(glyphs)
    frames = make_workload(design, dataset, count, 0, seed)
    if isinstance(design, RecognizerDesign):
        from htmtwin.golden.recognizer.classifier import from_arrays, to_arrays

        classifier = from_arrays(design, model.arrays, seed)
        state = to_arrays(
            classifier.partial_fit(frames.train.images(), frames.train.labels, epochs=design.training.epochs)
        )
    else:
        state = run_golden(design, frames, state=model.arrays).state
    trained_on = np.union1d(model.trained_on, glyphs.fingerprints())
    return replace(model, arrays=state, trained_on=trained_on, held_out=model.held_out or dataset.one_piece), len(
        frames
    )


def _settled(design: Design, dataset: Dataset) -> Design:
    """Numbered data leaves room for the design's classes, and the built-in sample is cut down to them."""
    classes = len(dataset.class_names)
    if not isinstance(design, HierarchyDesign):
        if dataset.name == "sample":
            classes = min(classes, design.classes)
        elif dataset.ordered:
            classes = max(classes, design.classes)
        if isinstance(design, RecognizerDesign):
            classes = max(classes, 2)
        if classes != design.classes:
            announce(f"{dataset.name} has {classes} classes, so the model has that many, not {design.classes}")
    content = content_of(dataset.train, design, design.image.shape)
    if content == "picture" != design.preprocess.content:
        announce(f"{dataset.name} is not ink on plain paper, so images are taken whole (preprocess.content: picture)")
    return with_keys(design, {"classes": classes, "preprocess.content": content})


def _fit_recognizer(blank: Model, glyphs: Split, seed: int) -> Model:
    from htmtwin.golden.recognizer.classifier import build_classifier, to_arrays

    design = require_kind(blank.design, RecognizerDesign)
    frames, _ = to_windows(glyphs, design)
    return replace(blank, arrays=to_arrays(build_classifier(design, seed).fit(frames, glyphs.labels)))


def _fit_hierarchy(blank: Model, glyphs: Split, seed: int) -> Model:
    from htmtwin.golden import hierarchy

    design = require_kind(blank.design, HierarchyDesign)
    windows, sizes = to_windows(glyphs, design)
    learned = learn_sizes(glyphs, windows, sizes)
    rows = hierarchy.pack(windows, comparable_sizes(learned, glyphs, windows, sizes))
    classifier = hierarchy.build_classifier(design, seed).fit(rows, glyphs.labels)
    return replace(blank, arrays=hierarchy.to_arrays(classifier), glyph_sizes=learned)
