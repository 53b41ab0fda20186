"""Turning glyphs into frames."""

import numpy as np
from PIL import Image

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Split
from htmtwin.design import Design


def to_frames(split: Split, indexes: Ints, design: Design, shape: tuple[int, int]) -> Ints:
    """The chosen glyphs at this shape and the design's pixel depth. Those that already fit pass untouched."""
    top = design.image.max_pixel
    images = split.images
    if isinstance(images, np.ndarray) and images.shape[1:] == shape and images.max(initial=0) <= top:
        return images[indexes]
    frames = np.empty((len(indexes), *shape), dtype=np.uint16)
    for frame, index in zip(frames, indexes, strict=True):
        resized = np.asarray(Image.fromarray(images[index]).resize(shape[::-1], Image.Resampling.BILINEAR))
        frame[:] = np.rint(resized / 255 * top)
    return frames
