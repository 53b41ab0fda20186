"""A model's answers for images, whatever its design."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Split
from htmtwin.kinds import kind_of
from htmtwin.model_file import Model


class Answers(NamedTuple):
    """The frames that the model saw, its class for each, and its confidence from 0 to 1."""

    frames: Ints
    winners: Ints
    confidence: NDArray[Any]


def classify(model: Model, split: Split) -> Answers:
    """Preprocess images as the model's training images were, and classify them."""
    return kind_of(model.design).trainer.classify(model, split)
