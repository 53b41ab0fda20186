"""Reading photographs and scans with a model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from htmtwin.arrays import Bytes
from htmtwin.data.dataset import Split
from htmtwin.data.formats.images import ImageFiles
from htmtwin.model_file import Model
from htmtwin.models.calibration import judge
from htmtwin.pages.naming import Answer, Reader
from htmtwin.pages.reading import Reading, read_pictures
from htmtwin.progress import announce


def read_files(model: Model, paths: Sequence[Path | str], *, split: bool = True) -> list[Reading]:
    """Read each image as lines of separate characters. Without `split`, each is one glyph."""
    if model.calibration is None and model.design.classes > 1:
        announce("This model is not calibrated: its confidence is no probability, and it seldom answers '?'")
    return read_pictures(Reader(model, partial(_name_images, model)), paths, split)


def _name_images(model: Model, images: Sequence[Bytes]) -> list[Answer]:
    """Each image as one glyph."""
    answers: dict[int, Answer] = {}
    # Some designs take images as given only if they all fit, and one image must not sway another's answer.
    for fitting in (False, True):
        if which := [at for at, image in enumerate(images) if (image.shape == model.design.image.shape) == fitting]:
            glyphs = Split(ImageFiles(images[at] for at in which), np.zeros(len(which), dtype=np.int64), "scan")
            (frames, winners, confidence), unknown = judge(model, glyphs)
            answers |= dict(
                zip(which, map(Answer, frames, winners.tolist(), confidence.tolist(), unknown.tolist()), strict=True)
            )
    return [answers[at] for at in range(len(images))]
