"""A scanned word as a frame for each character."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Split
from htmtwin.data.images import ImageFiles, read_image
from htmtwin.data.listing import file_entry
from htmtwin.data.preprocess import to_windows
from htmtwin.data.segment import split_characters
from htmtwin.design import Design
from htmtwin.errors import InputError


def character_frames(path: Path, design: Design, class_names: Sequence[str]) -> Ints:
    """The characters of an image in reading order: from the right if most classes are Arabic or Hebrew letters.

    An image of the design's own size is one frame.
    """
    image = read_image(file_entry(path))
    if image.shape == design.image.shape or design.preprocess.content == "picture":
        glyphs = [image]
    elif design.image.width >= 2 * design.image.height:
        raise InputError(f"{path} must be {design.image.height}×{design.image.width}: this design takes words whole")
    elif not (glyphs := [piece.image for piece in split_characters(image)]):
        raise InputError(f"{path} has no writing")
    frames, _ = to_windows(Split(ImageFiles(glyphs), np.zeros(len(glyphs), dtype=np.int64), "scan"), design)
    return frames[::-1] if run_from_the_right(class_names) else frames


def run_from_the_right(characters: Sequence[str]) -> bool:
    """Whether most are Arabic or Hebrew letters. Those scripts' digits, like all others, run from the left."""
    return 2 * sum(unicodedata.bidirectional(name[:1] or " ") in ("R", "AL") for name in characters) > len(characters)
