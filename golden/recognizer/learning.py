"""Training and reading a whole data set with the learning recognizer, with or without a normaliser."""

from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from htmtwin.arrays import Floats, Ints
from htmtwin.design import PipelineDesign, RecognizerDesign, require_kind
from htmtwin.golden.checks import check_frames, check_labels
from htmtwin.golden.normaliser import core_frames
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.golden.recognizer.pipeline import RecognizerPipeline
from htmtwin.golden.recognizer.pooler import Codes
from htmtwin.golden.recognizer.views import BATCH_FRAMES, epoch_batches
from htmtwin.progress import progress_bar
from htmtwin.threads import in_threads

# The log-odds of a lead of one margin.
SHARPNESS = 2.5


def core_pipeline(design: PipelineDesign) -> RecognizerPipeline:
    """The cleared recognizer of a design."""
    return cast(RecognizerPipeline, build_pipeline(require_kind(design.core, RecognizerDesign)))


def learn_epochs(
    design: PipelineDesign,
    pipeline: RecognizerPipeline,
    frames: Ints,
    labels: Ints,
    seed: int,
    epochs: range,
    show: bool,
) -> None:
    """Learn the views of these epochs in order. Once the codebook is frozen, their codes are made on every core."""
    check_frames(design, frames)
    check_labels(design, labels, len(frames))
    frames = np.asarray(frames, dtype=np.min_scalar_type(design.image.max_pixel))
    batches = (batch for epoch in epochs for batch in epoch_batches(design, frames, labels, seed, epoch))

    def encode(batch: tuple[Callable[[], Ints], Ints]) -> tuple[Codes, Ints]:
        return pipeline.codes(core_frames(design, batch[0]())), batch[1]

    with progress_bar("Training", len(epochs) * len(frames), show=show) as bar:
        for views, their_labels in batches:
            pipeline.learn(core_frames(design, views()), their_labels)
            bar.update(len(their_labels))
            if pipeline.codes_are_fixed():
                break
        for codes, their_labels in in_threads(encode, batches):
            pipeline.learn_codes(codes, their_labels)
            bar.update(len(their_labels))


def class_scores(design: PipelineDesign, pipeline: RecognizerPipeline, frames: Ints) -> Ints:
    """The hardware's score for each frame and class."""
    batches = np.split(frames, range(BATCH_FRAMES, len(frames), BATCH_FRAMES))
    return np.vstack([pipeline.scores(core_frames(design, batch)) for batch in batches])


def probabilities(design: RecognizerDesign, scores: Ints | Floats) -> NDArray[np.float64]:
    """A softmax of the scores in units of the margin."""
    return np.asarray(softmax(scores * (SHARPNESS / design.memory.margin), axis=1))
