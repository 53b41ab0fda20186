"""The pen strokes in an image: which marks are writing, and how thick they are."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from htmtwin.arrays import Bools, Ints
from htmtwin.data.paper import Floats

FAINT = 0.12  # of the ink's full strength; a mark extends over the pixels above it
STRONG = 0.35  # a mark that never gets this strong is a smudge
MAJOR = 0.15  # of the heaviest mark's ink; a lighter mark counts only near the others
DOTS_IN_A_ROW = 6  # as in a million in Farsi digits
LEAST_STROKE = 0.08  # of the glyph's size, which is a thin pen in MNIST
SMALL_GLYPH = 64  # pixels; up to this size no stroke is fine enough to fade


def find_marks(ink: Floats) -> tuple[Ints, int]:
    """Each pixel's connected mark, numbered from 1, and the number of marks."""
    return numbered_parts(ink > FAINT * ink.max())


def numbered_parts(pixels: Bools) -> tuple[Ints, int]:
    """The same for any pixels. Those that meet at a corner are connected."""
    parts, count = scipy.ndimage.label(pixels, np.ones((3, 3)))
    return parts, count


def boxes_of(marks: Ints) -> tuple[Ints, Ints]:
    """The first row and column of each numbered mark, and those just past it."""
    boxes = np.array([(y.start, x.start, y.stop, x.stop) for y, x in scipy.ndimage.find_objects(marks)])
    return boxes[:, :2], boxes[:, 2:]


def cropped(image: NDArray[Any], faint: float = 0) -> NDArray[Any]:
    """The box around the pixels above `faint`. There must be one."""
    return np.asarray(image[scipy.ndimage.find_objects((image > faint).astype(np.uint8))[0]])


def without_dust(inks: Floats) -> Floats:
    """A stack of bright ink on 0, without specks, smudges and a scanner's dark edges. A letter's dots stay."""
    writing = inks > FAINT * inks.max(axis=(1, 2), keepdims=True)
    # One below another with a blank row between, the images are numbered at once, and each one's marks in a run.
    strip = np.concatenate([writing, np.zeros_like(writing[:, :1])], axis=1)
    numbers = numbered_parts(strip.reshape(-1, strip.shape[2]))[0].reshape(strip.shape)[:, :-1]
    runs = np.maximum.accumulate(np.append(0, numbers.max(axis=(1, 2))))
    for at in ((counts := runs[1:] - runs[:-1]) > 1).nonzero()[0]:
        marks = np.maximum(numbers[at] - int(runs[at]), 0)
        writing[at] = np.concatenate([[False], _are_writing(inks[at], marks, counts[at])])[marks]
    # The faint fringe of a mark stays with it.
    for view in (writing, writing.swapaxes(1, 2)):
        view[:, 1:] |= view[:, :-1]
        view[:, :-1] |= view[:, 1:]
    return np.asarray(inks * writing)


def stroke_width(ink: NDArray[Any]) -> Any:
    """The mean width of the strokes in an image, or in each of several: twice the ink's area over its outline."""
    padded = np.pad(ink.astype(np.float32), [(0, 0)] * (ink.ndim - 2) + [(1, 1), (1, 1)])
    outline = np.hypot(np.diff(padded, axis=-1)[..., :-1, :], np.diff(padded, axis=-2)[..., :-1])
    return 2 * padded.sum(axis=(-2, -1)) / np.maximum(outline.sum(axis=(-2, -1)), 1e-9)


def thickened(writing: Floats) -> Floats:
    """A glyph with strokes that survive shrinking: a fine pen on a large scan would fade to nothing."""
    if max(writing.shape) <= SMALL_GLYPH or not writing.any():
        return writing
    glyph = cropped(writing)
    size = max(glyph.shape)
    growth = (LEAST_STROKE * size - float(stroke_width(glyph))) / 2
    if size <= SMALL_GLYPH or growth < 0.01 * size:
        return glyph
    return widened(glyph, growth)


def widened(glyph: Floats, growth: float) -> Floats:
    """Strokes grown by this many pixels on each side, in an image that grows with them."""
    if growth <= 0:
        return glyph
    padded = np.pad(glyph, int(np.ceil(growth)))
    distance = scipy.ndimage.distance_transform_edt(padded < STRONG * glyph.max())
    return np.asarray(np.maximum(padded, glyph.max() * np.clip(growth + 1 - distance, 0, 1)), dtype=np.float32)


def _are_writing(ink: Floats, marks: Ints, count: int) -> Bools:
    inked = marks > 0
    owner, strength = marks[inked] - 1, ink[inked]
    mass, peak = np.bincount(owner, strength, count), np.zeros(count, dtype=np.float32)
    np.maximum.at(peak, owner, strength)
    starts, stops = boxes_of(marks)
    mass[_are_edges(marks, starts, stops)] = 0
    main = mass.argmax()
    mass[peak < STRONG * peak[main]] = 0

    body = tuple(map(slice, starts[main], stops[main]))
    dot = 0.3 * peak[main] * stroke_width(ink[body] * (marks[body] == main + 1)) ** 2
    kept: Bools = mass >= MAJOR * mass[main]
    size = (stops - starts)[kept].max()
    # A lone pixel is a dot only in the tiniest of glyphs.
    dot_like = (mass >= max(dot, 0.01 * mass[main])) & ((mass > peak) | (size < 16))
    for _ in range(DOTS_IN_A_ROW):
        gaps = np.maximum(starts[kept].min(axis=0) - stops, starts - stops[kept].max(axis=0)).max(axis=1)
        dots = ~kept & dot_like & (gaps <= 0.7 * size)
        if not dots.any():
            break
        kept |= dots
    return kept


def _are_edges(marks: Ints, starts: Ints, stops: Ints) -> Bools:
    """Marks that run the length of a side and keep out of the middle, when there is writing clear of the sides."""
    height, width = marks.shape
    at_side = ((starts == 0) | (stops == marks.shape)).any(axis=1)
    edges: Bools = at_side & (stops - starts >= 0.95 * np.array(marks.shape)).any(axis=1)
    if not edges.any() or not (~at_side & ((stops - starts).max(axis=1) > max(16, 0.1 * min(height, width)))).any():
        return np.zeros_like(edges)
    middle = marks[height // 4 : height - height // 4, width // 4 : width - width // 4]
    return edges & ~np.isin(np.arange(1, len(edges) + 1), middle)
