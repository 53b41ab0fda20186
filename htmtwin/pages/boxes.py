"""Taking separate boxes off a form. Their sides can be too short to pass for ruling, and an empty one is a fine 0."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from htmtwin.arrays import Bools, Ints
from htmtwin.data.strokes import numbered_parts
from htmtwin.pages.ink import Ink

SHORTEST_SIDE = 20  # pixels
SQUARE = 0.96  # of its bounding rectangle that a box fills; an ellipse fills 0.79, and a squarish 0 about 0.9
TILTS = np.radians(np.arange(-20, 20.1, 0.5))


class _Box(NamedTuple):
    place: tuple[slice, slice]
    sides: Bools
    area: int


def without_boxes(ink: Ink) -> tuple[Ink, list[Ints]]:
    """The ink less any rectangles of which several are alike, and the pixels of each."""
    peaks = scipy.ndimage.maximum_filter(ink.strength, 5)
    marks, _ = numbered_parts((ink.strength > 0.3 * peaks) & (peaks > ink.least))
    places = enumerate(scipy.ndimage.find_objects(marks), 1)
    boxes = [box for number, place in places if (box := _as_box(marks[place] == number, place))]
    areas = np.array([box.area for box in boxes])
    alike = [box for box in boxes if np.sum(np.abs(areas - box.area) <= 0.15 * box.area) > 1]
    sides = np.zeros(marks.shape, dtype=bool)
    for box in alike:
        sides[box.place] |= box.sides
    erased = replace(ink, strength=np.where(scipy.ndimage.maximum_filter(sides, 3), 0, ink.strength))
    return erased, [np.argwhere(box.sides) + [side.start for side in box.place] for box in alike]


def _as_box(mark: Bools, place: tuple[slice, slice]) -> _Box | None:
    if min(mark.shape) < SHORTEST_SIDE:
        return None
    filled = scipy.ndimage.label(np.pad(~mark, 1, constant_values=True))[0][1:-1, 1:-1] != 1
    if mark.sum() > 0.6 * filled.sum():
        return None
    depth = scipy.ndimage.distance_transform_edt(np.pad(filled, 1))[1:-1, 1:-1]
    turned = (np.argwhere(depth == 1) @ [1j, 1])[:, None] * np.exp(1j * TILTS)
    if filled.sum() < SQUARE * np.min((np.ptp(turned.real, axis=0) + 0.5) * (np.ptp(turned.imag, axis=0) + 0.5)):
        return None
    # The sides end where a ring at that depth is mostly paper. A stroke that touches them goes on beyond.
    rings = np.ceil(depth).astype(int)
    inked = np.bincount(rings[filled], mark[filled]) / np.maximum(np.bincount(rings[filled]), 1)
    return _Box(place, filled & (rings <= np.argmax(inked[1:] < 0.3) + 1), int(filled.sum()))
