"""A model's answers for images, whatever its design."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Split
from htmtwin.data.frames import Frames
from htmtwin.data.preprocess import to_windows
from htmtwin.design import BlockDesign, HierarchyDesign, RecognizerDesign, require_kind
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.model_file import Model
from htmtwin.models.sizes import comparable_sizes


class Answers(NamedTuple):
    """The frames that the model saw, its class for each, and its confidence from 0 to 1."""

    frames: Ints
    winners: Ints
    confidence: NDArray[Any]


def classify(model: Model, split: Split) -> Answers:
    """Preprocess images as the model's training images were, and classify them."""
    design = model.design
    frames, sizes = to_windows(split, design)
    if isinstance(design, BlockDesign):
        return match_frames(model, frames)
    if isinstance(design, RecognizerDesign):
        from htmtwin.golden.recognizer.classifier import from_arrays

        return Answers(frames, *from_arrays(design, model.arrays).predict_with_confidence(frames))
    from htmtwin.golden import hierarchy

    classifier = hierarchy.from_arrays(require_kind(design, HierarchyDesign), model.arrays)
    rows = hierarchy.pack(frames, comparable_sizes(model.glyph_sizes, split, frames, sizes))
    return Answers(frames, *classifier.predict_with_confidence(rows))


def match_frames(model: Model, frames: Ints) -> Answers:
    """A block design's answers. Confidence is a softmax of the scores or, with one class, the paper's match."""
    design = require_kind(model.design, BlockDesign)
    pipeline = build_pipeline(design, model.arrays)
    batches = Frames.of(frames, np.zeros(len(frames), dtype=np.int64)).batches()
    scores = np.concatenate([pipeline.match(images)["score"] for _, images, _ in batches])
    best = scores.min(axis=1, keepdims=True)
    if design.classes == 1:
        confidence = 1 - best[:, 0] / design.code_bits
    else:
        # Chance alone moves a count of bits by a share of its square root.
        confidence = 1 / np.exp((best - scores) / (np.sqrt(design.code_bits) / 3)).sum(axis=1)
    return Answers(frames, scores.argmin(axis=1), confidence)
