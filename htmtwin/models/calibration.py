"""Turning a winner's lead into the chance that the answer is right, and telling when there is no answer."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Bools, Ints
from htmtwin.data.dataset import Split, hold_out, stratified_order
from htmtwin.data.paper import Floats
from htmtwin.data.preprocess import glyph_ink
from htmtwin.data.strokes import find_marks, stroke_width
from htmtwin.model_file import Calibration, Model, Script, ShapeNetwork
from htmtwin.models import shapes
from htmtwin.models.classify import Answers, classify

MOST_GLYPHS = 12_000
HELD_OUT = 1 / 3
MOST_UNKNOWN = 0.005  # of held-out glyphs
SCRIPT_SAMPLE = 1000
# Where the fits start, and stay while there are few glyphs to move them.
_CHARACTER_PRIOR, _RIGHT_PRIOR = (-4.0, 12.0, 0.0), (0.0, 0.5, 2.0)


class CalibratedAnswers(NamedTuple):
    """A model's answers with calibrated confidence, and which glyphs are none of its classes."""

    answers: Answers
    unknown: Bools


def judge(model: Model, glyphs: Split) -> CalibratedAnswers:
    """Classify glyphs. A model with no calibration gives its own confidence, and takes every glyph for a class."""
    answers, calibration = classify(model, glyphs), model.calibration
    is_character = np.ones(len(glyphs))
    if calibration is None:
        return CalibratedAnswers(answers, is_character < 0.5)
    likeness = None
    if model.shapes:
        likeness = shapes.likeness(model.shapes, shapes.describe(shapes.windows_of(glyphs)))
        is_character = _chance(_character_features(likeness), calibration.character)
    confidence = is_character * _chance(_correctness_features(answers, likeness), calibration.right)
    return CalibratedAnswers(answers._replace(confidence=confidence), is_character < 0.5)


def calibrated(model: Model, glyphs: Split, seed: int, fit: Callable[[Split], Model]) -> Model:
    """Calibrate a model on the glyphs that it was trained on. One that has a calibration keeps it as a start.

    The model has seen them all, and is too sure of them. So `fit` trains a stand-in on some, to be tested on the rest.
    """
    generator, old = np.random.default_rng([seed, 1]), model.calibration
    # A repeated image would be on both sides of the split.
    glyphs = glyphs.take(np.sort(np.unique(glyphs.fingerprints(), return_index=True)[1]))
    glyphs = glyphs.take(stratified_order(glyphs.labels, generator)[:MOST_GLYPHS])
    known, held = hold_out(glyphs, seed, HELD_OUT)
    if len(held) == 0 or len(np.unique(known.labels)) < (1 if old else 2):
        return model
    answers = classify(fit(known), held)
    network, likeness, script = None, None, None
    character = old.character if old else _CHARACTER_PRIOR
    if _holds_glyphs(model, glyphs) and (model.shapes or not old):
        network, others = _fit_shapes(model, known, generator)
        likeness = shapes.likeness(network, shapes.describe(shapes.windows_of(held)))
        character = _fit_character(likeness, shapes.likeness(network, others), character)
        script = old.script if old else _measure_script(glyphs)
    features = _correctness_features(answers, likeness)
    right = _fit_logistic(
        features, answers.winners == held.labels, np.ones(len(held)), old.right if old else _RIGHT_PRIOR
    )
    calibration = Calibration(character=character, right=right, script=script, held_out=len(held))
    return replace(model, calibration=calibration, shapes=network)


def _holds_glyphs(model: Model, glyphs: Split) -> bool:
    image = model.design.image
    return model.design.preprocess.content != "picture" and glyphs.style != "picture" and image.width < 4 * image.height


def _fit_shapes(model: Model, glyphs: Split, generator: np.random.Generator) -> tuple[ShapeNetwork, Floats]:
    """The network, and counterexamples that it has not seen."""
    windows = shapes.windows_of(glyphs)
    real = np.vstack([shapes.describe(windows), shapes.describe(windows, generator)])
    others = shapes.counterexamples(windows, glyphs.labels, max(2 * len(glyphs), 300), generator)
    unseen, others = np.split(others, [len(others) // 8])
    targets = np.zeros((len(real) + len(others), model.design.classes), dtype=np.float32)
    targets[np.arange(len(real)), np.tile(glyphs.labels, 2)] = 1
    return shapes.fit_network(np.vstack([real, others]), targets, generator, model.shapes), unseen


def _fit_character(real: Floats, others: Floats, prior: tuple[float, float, float]) -> tuple[float, float, float]:
    """As if one mark in six were no character, but with `?` for no more than a set share of the real glyphs."""
    features = _character_features(np.vstack([real, others]))
    is_real = np.arange(len(features)) < len(real)
    weights = np.where(is_real, 1, 0.2 * len(real) / max(len(others), 1))
    bias, *slopes = fitted = _fit_logistic(features, is_real, weights, prior)
    lowest = float(np.quantile(features[is_real] @ fitted, MOST_UNKNOWN))
    return bias - min(lowest, 0), slopes[0], slopes[1]


def _character_features(likeness: Floats) -> NDArray[Any]:
    return np.column_stack([np.ones(len(likeness)), likeness.sum(axis=1), likeness.max(axis=1)])


def _correctness_features(answers: Answers, likeness: Floats | None) -> NDArray[Any]:
    """The model's own log-odds, and by how much the glyph looks more like the winner than like any other class."""
    own = np.clip(answers.confidence.astype(np.float64), 1e-6, 1 - 1e-12)
    agreement = np.zeros(len(own))
    if likeness is not None:
        is_winner = np.arange(likeness.shape[1]) == answers.winners[:, None]
        agreement = likeness[is_winner] - np.where(is_winner, 0, likeness).max(axis=1)
    return np.column_stack([np.ones(len(own)), np.log(own / (1 - own)), agreement])


def _chance(features: NDArray[Any], weights: Any) -> NDArray[Any]:
    return np.asarray((1 + np.tanh(features @ weights / 2)) / 2)


def _fit_logistic(
    features: NDArray[Any], truth: Bools, weights: NDArray[Any], prior: tuple[float, float, float]
) -> tuple[float, float, float]:
    """Logistic regression whose slopes cannot be negative. Platt's soft targets keep few samples from certainty."""
    from scipy.optimize import minimize

    yes, no = weights[truth].sum(), weights[~truth].sum()
    targets = np.where(truth, (yes + 1) / (yes + 2), 1 / (no + 2) if no > 20 else 0)

    def loss(fitted: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        odds, moved = features @ fitted, fitted - prior
        value = weights @ (np.logaddexp(0, odds) - targets * odds) + 0.05 * moved @ moved
        return value, (weights * (_chance(features, fitted) - targets)) @ features + 0.1 * moved

    first, second, third = minimize(loss, prior, jac=True, bounds=[(None, None), (0, None), (0, None)]).x.tolist()
    return first, second, third


def _measure_script(glyphs: Split) -> Script:
    some = glyphs.take(np.arange(min(len(glyphs), SCRIPT_SAMPLE)))
    pens, parts = np.array([_pen_and_parts(glyph_ink(image, some.style)) for image in some.images]).T
    pen = float(np.median(pens))

    def usual(values: NDArray[Any], label: Ints) -> float:
        return float(np.median(values[some.labels == label]))

    labels = np.unique(some.labels)
    small = tuple(int(label) for label in labels if usual(pens, label) > 1.7 * pen)
    return Script(pen=pen, small_classes=small, dotted=any(usual(parts, label) > 1 for label in labels))


def _pen_and_parts(ink: Floats) -> tuple[float, int]:
    """A glyph's stroke width as a share of its size, and its number of separate marks."""
    if not ink.any():
        return 0.1, 1
    size = max(np.ptp(places) + 1 for places in np.nonzero(ink > 0.25 * ink.max()))
    return min(float(stroke_width(ink / ink.max())) / size, 1), find_marks(ink)[1]
