"""Training and using the learning recognizer, with or without a normaliser."""

from dataclasses import replace

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Split
from htmtwin.data.frames import Frames
from htmtwin.data.preprocess import to_windows
from htmtwin.design import PipelineDesign, require_kind
from htmtwin.golden.recognizer.learning import class_scores, core_pipeline, learn_epochs, probabilities
from htmtwin.golden.recognizer.pipeline import RecognizerPipeline
from htmtwin.model_file import Model
from htmtwin.models.classify import Answers
from htmtwin.models.pipeline import draw  # no pictures: its counters belong to code bits, not to places

__all__ = ["classify", "draw", "fit", "fit_further"]


def fit(blank: Model, glyphs: Split, seed: int) -> Model:
    design = require_kind(blank.design, PipelineDesign)
    frames, _ = to_windows(glyphs, design)
    return replace(blank, arrays=_learned(design, core_pipeline(design), frames, glyphs.labels, seed))


def fit_further(model: Model, frames: Frames, seed: int) -> dict[str, Ints]:
    return _learned(*_loaded(model), frames.images(), frames.labels, seed)


def classify(model: Model, glyphs: Split) -> Answers:
    design, pipeline = _loaded(model)
    frames, _ = to_windows(glyphs, design)
    chances = probabilities(pipeline.design, class_scores(design, pipeline, frames))
    return Answers(frames, chances.argmax(axis=1), chances.max(axis=1))


def _loaded(model: Model) -> tuple[PipelineDesign, RecognizerPipeline]:
    design = require_kind(model.design, PipelineDesign)
    pipeline = core_pipeline(design)
    pipeline.load(model.arrays)
    return design, pipeline


def _learned(
    design: PipelineDesign, pipeline: RecognizerPipeline, frames: Ints, labels: Ints, seed: int
) -> dict[str, Ints]:
    learn_epochs(design, pipeline, frames, labels, seed, range(pipeline.design.training.epochs), show=True)
    return dict(pipeline.state)
