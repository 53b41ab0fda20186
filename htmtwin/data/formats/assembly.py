"""What a reader finds in a file, and how such parts are assembled into a data set."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Dataset, Glyphs, Split, class_name, highest_pixel
from htmtwin.data.formats.images import ImageFiles, to_levels
from htmtwin.data.formats.listing import SplitName
from htmtwin.data.limits import MAX_CLASSES, MAX_GLYPHS, MAX_IMAGE_PIXELS, check_limit
from htmtwin.data.paper import style_of
from htmtwin.errors import InputError


@dataclass(frozen=True)
class LabelledImages:
    """Images and their labels, which are class indexes or names. `alphabet` names the indexes."""

    where: str
    images: Glyphs
    labels: NDArray[Any]
    split: SplitName | None = None
    alphabet: Sequence[str] = ()

    def __post_init__(self) -> None:
        if len(self.images) != len(self.labels):
            first = min(len(self.images), len(self.labels)) + 1
            raise InputError(
                f"{self.where}: {len(self.images):,} images but {len(self.labels):,} labels, "
                f"so record {first:,} has only one of the two"
            )
        check_limit(self.where, len(self.labels), MAX_GLYPHS, "glyphs")


def assemble(name: str, parts: Sequence[LabelledImages], *, ordered: bool = False) -> Dataset:
    """Join parts into a data set. Whatever is not marked as test data is training data."""
    one_piece = len({part.split == "test" for part in parts}) == 1
    parts = [part for part in parts if len(part.labels)]
    if not parts:
        raise InputError(f"{name} holds no images")
    parts.sort(key=lambda part: part.split == "test")
    trained = sum(len(part.labels) for part in parts if part.split != "test")
    labels, class_names = _classes(name, parts)
    images = _joined(name, parts)
    peak = highest_pixel(images)
    style = style_of(images, scanned=isinstance(images, ImageFiles))
    train, test = (Split(images[which], labels[which], style, peak) for which in (slice(trained), slice(trained, None)))
    return Dataset(name, train, test, class_names, ordered, one_piece)


def _classes(name: str, parts: Sequence[LabelledImages]) -> tuple[Ints, tuple[str, ...]]:
    if any(part.labels.dtype.kind in "US" for part in parts):
        given = [class_name(label) for part in parts for label in part.labels.astype(str).tolist()]
        names = sorted(set(given), key=lambda text: (not text.isdecimal(), len(text) * text.isdecimal(), text))
        check_limit(name, len(names), MAX_CLASSES, "classes")
        index = {text: position for position, text in enumerate(names)}
        return np.array([index[text] for text in given], dtype=np.int64), tuple(names)
    for part in parts:
        if part.labels.dtype.kind not in "biuf":
            raise InputError(f"{part.where}: labels must be whole numbers or text, got {part.labels.dtype}")
        if len(wrong := np.flatnonzero(~np.isin(part.labels, np.arange(MAX_CLASSES)))):
            raise InputError(
                f"{part.where}, record {wrong[0] + 1:,}: label {part.labels[wrong[0]]} "
                f"is not a whole number from 0 to the limit of {MAX_CLASSES - 1:,}"
            )
    labels = np.concatenate([part.labels.astype(np.int64) for part in parts])
    alphabet = parts[0].alphabet
    return labels, tuple(alphabet[label] if label < len(alphabet) else str(label) for label in range(labels.max() + 1))


def _joined(name: str, parts: Sequence[LabelledImages]) -> Glyphs:
    files = [part.images for part in parts if isinstance(part.images, ImageFiles)]
    if len(files) == len(parts):
        return ImageFiles.join(files)
    for part in parts:
        for pixels in [part.images[0]] if isinstance(part.images, np.ndarray) else part.images:
            if pixels.size == 0:
                raise InputError(f"{part.where}: an image has no pixels")
            check_limit(part.where, pixels.size, MAX_IMAGE_PIXELS, "pixels in an image")
    if all(isinstance(part.images, np.ndarray) for part in parts) and len({p.images[0].shape for p in parts}) == 1:
        return to_levels(np.concatenate([part.images for part in parts]), name)
    glyphs = list(itertools.chain.from_iterable(part.images for part in parts))
    if any(glyph.dtype != np.uint8 for glyph in glyphs):
        levels = to_levels(np.concatenate([glyph.ravel() for glyph in glyphs]), name)
        pieces = np.split(levels, np.cumsum([glyph.size for glyph in glyphs])[:-1])
        glyphs = [piece.reshape(glyph.shape) for piece, glyph in zip(pieces, glyphs, strict=True)]
    return np.array(glyphs) if len({glyph.shape for glyph in glyphs}) == 1 else glyphs
