"""Training and using Algorithm 1."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Split
from htmtwin.data.frames import Frames
from htmtwin.data.preprocess import to_windows
from htmtwin.design import BlockDesign, require_kind
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.model_file import Model
from htmtwin.models.classify import Answers


def fit(blank: Model, glyphs: Split, seed: int) -> Model:
    frames = Frames.of(to_windows(glyphs, blank.design)[0], glyphs.labels)
    return replace(blank, arrays=fit_further(blank, frames, seed))


def fit_further(model: Model, frames: Frames, seed: int) -> dict[str, Ints]:
    pipeline = build_pipeline(require_kind(model.design, BlockDesign), model.arrays or None)
    for _, images, labels in frames.batches():
        pipeline.train(images, labels)
    return pipeline.state


def classify(model: Model, glyphs: Split) -> Answers:
    return match_frames(model, to_windows(glyphs, model.design)[0])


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


def draw(model: Model, folder: Path) -> list[Path]:
    """Each class's template."""
    from htmtwin.data.pictures import MOST_DRAWN, draw_frames, printable

    design = require_kind(model.design, BlockDesign)
    templates = (model.arrays["counters"][:MOST_DRAWN] >= design.memory.sigma).astype(np.uint8)
    names = printable(model.class_names)[:MOST_DRAWN]
    return [draw_frames(folder / "templates.png", "Templates", templates.reshape(-1, *design.column_shape), names, 1)]
