"""Training and using any design through its golden pipeline. It is the trainer of a kind that names no other."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Split
from htmtwin.data.frames import Frames, Workload
from htmtwin.data.preprocess import to_windows
from htmtwin.design import PipelineDesign, require_kind
from htmtwin.errors import InputError
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.golden.run import run_golden
from htmtwin.kinds import hardware_of
from htmtwin.model_file import Model
from htmtwin.models.classify import Answers


def fit(blank: Model, glyphs: Split, seed: int) -> Model:
    images = to_windows(glyphs, blank.design)[0]
    if host_trainer := hardware_of(blank.design).host_trainer:
        return replace(blank, arrays=host_trainer(blank.design, images, glyphs.labels, seed))
    return replace(blank, arrays=fit_further(blank, Frames.of(images, glyphs.labels), seed))


def fit_further(model: Model, frames: Frames, seed: int) -> dict[str, Ints]:
    design, kind = require_kind(model.design, PipelineDesign), hardware_of(model.design)
    if kind.host_trainer:
        raise InputError(f"{design.description} is trained all at once, so its model cannot be trained further")
    pipeline = build_pipeline(design, model.arrays or None)
    for _, images, labels in (kind.training_stream(design, frames, seed) if kind.training_stream else frames).batches():
        pipeline.train(images, labels)
    return pipeline.state


def classify(model: Model, glyphs: Split) -> Answers:
    return match_frames(model, to_windows(glyphs, model.design)[0])


def match_frames(model: Model, frames: Ints) -> Answers:
    """The winners are the hardware's. Only the confidence is floating point."""
    scores, winners = match_scores(model, frames)
    return Answers(frames, winners, require_kind(model.design, PipelineDesign).confidence(scores))


def match_scores(model: Model, frames: Ints) -> tuple[Ints, Ints]:
    """Each frame's score for each class, and its winner."""
    design, every = require_kind(model.design, PipelineDesign), Frames.of(frames, np.zeros(len(frames), np.int64))
    run = run_golden(design, Workload(Frames.of(frames[:0], every.labels[:0]), every), state=model.arrays)
    return run.scores, run.winners


def draw(model: Model, folder: Path) -> list[Path]:
    """There are no pictures unless the kind says what its state looks like."""
    return []
