"""Training and using the learning recognizer, with or without a normaliser."""

from dataclasses import replace

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Split
from htmtwin.data.frames import Frames
from htmtwin.data.preprocess import to_windows
from htmtwin.design import PipelineDesign, require_kind
from htmtwin.golden.recognizer.classifier import RecognizerClassifier, from_arrays, to_arrays
from htmtwin.model_file import Model
from htmtwin.models.classify import Answers
from htmtwin.models.pipeline import draw  # no pictures: its counters belong to code bits, not to places

__all__ = ["classify", "draw", "fit", "fit_further"]


def fit(blank: Model, glyphs: Split, seed: int) -> Model:
    design = require_kind(blank.design, PipelineDesign)
    frames, _ = to_windows(glyphs, design)
    return replace(
        blank, arrays=to_arrays(RecognizerClassifier(design, seed, progress=True).fit(frames, glyphs.labels))
    )


def fit_further(model: Model, frames: Frames, seed: int) -> dict[str, Ints]:
    classifier = from_arrays(require_kind(model.design, PipelineDesign), model.arrays, seed)
    epochs = classifier.pipeline_.design.training.epochs
    return to_arrays(classifier.partial_fit(frames.images(), frames.labels, epochs=epochs))


def classify(model: Model, glyphs: Split) -> Answers:
    design = require_kind(model.design, PipelineDesign)
    frames, _ = to_windows(glyphs, design)
    return Answers(frames, *from_arrays(design, model.arrays).predict_with_confidence(frames))
