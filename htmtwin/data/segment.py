"""Cutting a line of writing into characters that do not touch."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from htmtwin.arrays import Bytes
from htmtwin.data.limits import check_limit
from htmtwin.data.paper import remove_paper
from htmtwin.data.strokes import find_marks, without_dust

Box = tuple[float, float, float, float]

MAX_CHARACTERS = 500
MARGIN = 4  # of blank paper around a character that is cut out
# The rest are shares of the tallest character's height.
FRAGMENT = 0.65  # a lower piece may be part of its neighbour
FRAGMENT_GAP = 0.15
WIDEST = 1.3


class Piece(NamedTuple):
    """A character's image, and its left, top, right and bottom as shares of the whole image."""

    image: Bytes
    box: Box


@dataclass(frozen=True)
class _Group:
    marks: tuple[int, ...]
    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    def __or__(self, other: "_Group") -> "_Group":
        left, top = min(self.left, other.left), min(self.top, other.top)
        return _Group(self.marks + other.marks, left, top, max(self.right, other.right), max(self.bottom, other.bottom))


def split_characters(image: Bytes, where: object = "the image") -> list[Piece]:
    """The characters from left to right. Where there is one, its image is the whole of `image`."""
    from scipy import ndimage

    writing = without_dust(remove_paper(image))
    marks, count = find_marks(writing)
    if count == 0:
        return []
    groups = [
        _Group((mark,), x.start, y.start, x.stop, y.stop) for mark, (y, x) in enumerate(ndimage.find_objects(marks), 1)
    ]
    groups = _stacked(groups)
    check_limit(where, len(groups), MAX_CHARACTERS, "separate marks in a line")
    groups = _with_fragments(groups)
    whole = groups[0]
    for group in groups[1:]:
        whole |= group
    height, width = image.shape

    def box(group: _Group) -> Box:
        return group.left / width, group.top / height, group.right / width, group.bottom / height

    tall = sum(group.height >= FRAGMENT * whole.height for group in groups)
    boxed = abs(width - height) <= 0.05 * height or (tall < 2 and width <= WIDEST * height)
    if len(groups) == 1 or (boxed and whole.width <= WIDEST * whole.height):
        return [Piece(image, box(whole))]
    pieces = []
    for group in groups:
        area = np.s_[max(group.top - 1, 0) : group.bottom + 1, max(group.left - 1, 0) : group.right + 1]
        ink = writing[area] * np.isin(marks[area], (0, *group.marks)) * (255 / writing.max())
        pieces.append(Piece(np.pad(np.rint(ink).astype(np.uint8), MARGIN), box(group)))
    return pieces


def _stacked(groups: list[_Group]) -> list[_Group]:
    """Join marks that lie above one another, as dots do above a letter."""
    joined: list[_Group] = []
    for group in sorted(groups, key=lambda group: group.left):
        while joined and min(joined[-1].right, group.right) - group.left >= min(joined[-1].width, group.width) / 2:
            group |= joined.pop()
        joined.append(group)
    return joined


def _with_fragments(groups: list[_Group]) -> list[_Group]:
    """Join the pieces of a broken stroke to the nearer neighbour."""
    tallest = max(group.height for group in groups)

    def gap(index: int) -> float:
        first, second = groups[index : index + 2]
        broken = min(first.height, second.height) < FRAGMENT * tallest and (first | second).width <= WIDEST * tallest
        return second.left - first.right if broken else np.inf

    while len(groups) > 1 and gap(nearest := min(range(len(groups) - 1), key=gap)) <= FRAGMENT_GAP * tallest:
        groups[nearest : nearest + 2] = [groups[nearest] | groups[nearest + 1]]
    return groups
