"""Refusing input that the hardware's ports could not carry."""

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError


def check_frames(design: PipelineDesign, images: Ints) -> None:
    """Raise unless these are frames of the design's size and pixel depth."""
    image = design.image
    if images.shape[1:] != image.shape or images.dtype.kind not in "biu":
        raise InputError(f"frames must be {image.height}×{image.width} integers, got {images.shape} {images.dtype}")
    if images.min(initial=0) < 0 or images.max(initial=0) > image.max_pixel:
        raise InputError(f"pixels must be 0 to {image.max_pixel}, got {images.min()} to {images.max()}")


def check_labels(design: PipelineDesign, labels: Ints, frames: int) -> None:
    """Raise unless there is one known label per frame."""
    if np.shape(labels) != (frames,) or not np.isin(labels, np.arange(design.classes)).all():
        raise InputError(f"each training frame needs a label from 0 to {design.classes - 1}")
