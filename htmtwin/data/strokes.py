"""The pen strokes in a scan: which marks are writing, and how thick they are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.data.paper import Floats, remove_paper

FAINT = 0.12  # of the ink's full strength; a mark extends over the pixels above it
STRONG = 0.35  # a mark that never gets this strong is a smudge
MAJOR = 0.15  # of the heaviest mark's ink; a lighter mark counts only near the others
LEAST_STROKE = 0.1  # of the glyph's size, which is a thin pen in MNIST
DOTS_IN_A_ROW = 6  # as in a million in Farsi digits
EIGHT_WAYS = np.ones((3, 3), dtype=bool)


def find_writing(image: NDArray[Any]) -> Floats:
    """A scan's writing as bright ink on 0, without paper, dust and the scanner's dark edges."""
    from scipy import ndimage

    ink = remove_paper(image)
    if not ink.any():
        return ink
    marks, count = ndimage.label(ink > FAINT * ink.max(), EIGHT_WAYS)
    inked = marks > 0
    owner, strength = marks[inked] - 1, ink[inked]
    mass = np.bincount(owner, strength, count)
    peak = np.zeros(count, dtype=np.float32)
    np.maximum.at(peak, owner, strength)
    boxes = np.array([(y.start, x.start, y.stop, x.stop) for y, x in ndimage.find_objects(marks)])
    starts, stops = boxes[:, :2], boxes[:, 2:]

    at_edge = ((starts == 0) | (stops == ink.shape)).any(axis=1)
    spanning = at_edge & (stops - starts >= 0.95 * np.array(ink.shape)).any(axis=1)
    clear_of_edges = ~at_edge & ((stops - starts).max(axis=1) > max(16, 0.1 * min(ink.shape)))
    if clear_of_edges.any():
        mass[spanning & ~_reaches_inside(marks, count)] = 0
    main = mass.argmax()
    full = float(np.quantile(strength[owner == main], 0.9))
    mass[peak < STRONG * full] = 0

    major = mass >= MAJOR * mass[main]
    body = tuple(map(slice, starts[main], stops[main]))
    dot = 0.3 * full * stroke_width(ink[body] * (marks[body] == main + 1)) ** 2
    size = (stops - starts)[major].max()
    kept = major
    for _ in range(DOTS_IN_A_ROW):
        gaps = np.maximum(starts[kept].min(axis=0) - stops, starts - stops[kept].max(axis=0)).max(axis=1)
        kept = major | ((mass >= max(dot, 0.01 * mass[main])) & (gaps <= 0.7 * size))
    # The faint fringe of a kept mark stays with it.
    writing = ndimage.maximum_filter(np.concatenate([[False], kept])[marks], 3)
    return np.asarray(np.minimum(ink, full) * writing, dtype=np.float32)


def stroke_width(ink: NDArray[Any]) -> Any:
    """The mean width of the strokes in an image, or in each of several: twice the ink's area over its outline."""
    padded = np.pad(ink.astype(np.float32), [(0, 0)] * (ink.ndim - 2) + [(1, 1), (1, 1)])
    outline = np.hypot(np.diff(padded, axis=-1)[..., :-1, :], np.diff(padded, axis=-2)[..., :-1])
    return 2 * padded.sum(axis=(-2, -1)) / np.maximum(outline.sum(axis=(-2, -1)), 1e-9)


def thickened(glyph: Floats) -> Floats:
    """A cropped glyph with strokes that survive shrinking: a fine pen on a large scan would fade to nothing."""
    from scipy import ndimage

    growth = (LEAST_STROKE * max(glyph.shape) - float(stroke_width(glyph))) / 2
    if growth < 0.5:
        return glyph
    padded = np.pad(glyph, int(np.ceil(growth)))
    distance = ndimage.distance_transform_edt(padded < STRONG * glyph.max())
    return np.asarray(np.maximum(padded, glyph.max() * np.clip(growth + 1 - distance, 0, 1)), dtype=np.float32)


def _reaches_inside(marks: NDArray[Any], count: int) -> NDArray[np.bool_]:
    """For each mark, whether any of it is in the middle half of the image."""
    height, width = marks.shape
    middle = marks[height // 4 : height - height // 4, width // 4 : width - width // 4]
    return np.bincount(middle.ravel(), minlength=count + 1)[1:] > 0
