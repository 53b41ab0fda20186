"""The separate marks that a pen made on a page."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
import skimage
from numpy.typing import NDArray
from PIL import Image

from htmtwin.arrays import Bools, Bytes, Ints
from htmtwin.data.limits import check_limit
from htmtwin.data.paper import Floats
from htmtwin.data.strokes import stroke_width, widened
from htmtwin.pages.boxes import without_boxes
from htmtwin.pages.ink import LEAST_STROKES, Ink, Writing, boxes_of, find_ink, measure_writing, weighted_median
from htmtwin.pages.ruling import without_ruling

MAX_MARKS = 5000
GLYPH_SIZE, GLYPH_MARGIN = 48, 4
# Shares of the page's usual ink.
STROKE_END, SMUDGE, PALE = 0.16, 0.3, 0.5
STROKE_SIDE = 0.4  # of the strength in the stroke's middle
ROUGH = 0.14  # of a mark's strength; ground that stands out this much is a desk, and the mark is its grain


@dataclass(frozen=True, eq=False)
class Mark:
    """Inked pixels, as (row, column), and their tones from 0 to 1. It is measured with the page turned by `angle`.

    A `doubtful` mark may be no writing at all: it is cut by the image's side, pale, on the edge of a shadow, or on
    paper of another tone than the rest.
    """

    pixels: Ints
    tones: Floats
    doubtful: bool = False
    angle: float = 0  # degrees, anticlockwise

    def __or__(self, other: "Mark") -> "Mark":
        pixels, tones = np.vstack([self.pixels, other.pixels]), np.concatenate([self.tones, other.tones])
        return replace(max(self, other, key=lambda mark: len(mark.tones)), pixels=pixels, tones=tones)

    @cached_property
    def box(self) -> NDArray[Any]:
        """Top, left, bottom and right."""
        sine, cosine = math.sin(math.radians(self.angle)), math.cos(math.radians(self.angle))
        points = self.pixels @ np.array([[cosine, sine], [-sine, cosine]])
        return np.concatenate([points.min(axis=0), points.max(axis=0) + 1])

    @property
    def height(self) -> float:
        return float(self.box[2] - self.box[0])

    @property
    def width(self) -> float:
        return float(self.box[3] - self.box[1])

    @property
    def size(self) -> float:
        return max(self.height, self.width)

    @property
    def y(self) -> float:
        return float(self.box[0] + self.box[2]) / 2

    @property
    def x(self) -> float:
        return float(self.box[1] + self.box[3]) / 2

    @cached_property
    def image(self) -> Floats:
        """Bright on 0, as it lies in the photograph."""
        inside = self.pixels - self.pixels.min(axis=0)
        image = np.zeros(inside.max(axis=0) + 1, dtype=np.float32)
        image[tuple(inside.T)] = self.tones
        return image

    @cached_property
    def pen(self) -> float:
        return float(stroke_width(self.image))

    @property
    def is_dot(self) -> bool:
        return self.size < LEAST_STROKES * self.pen

    @property
    def is_straight(self) -> bool:
        return bool(self.tones.sum() <= 1.4 * self.size * self.pen)

    @property
    def is_ring(self) -> bool:
        """Whether it encloses paper, as a small 0 does and a piece of a stroke does not."""
        return bool((scipy.ndimage.binary_fill_holes(self.image) & (self.image == 0)).sum() > 0.1 * len(self.tones))

    @cached_property
    def _tree(self) -> Any:
        return scipy.spatial.KDTree(self.pixels)

    def gap(self, other: "Mark") -> float:
        """The width of the paper between the two where they are nearest."""
        return float(other._tree.query(self.pixels[:: 1 + len(self.pixels) // 400])[0].min()) - 1

    def glyph(self, pen: float) -> Bytes:
        """The mark upright in a small square image, with its strokes widened to `pen` pixels of the page."""
        image = Image.fromarray(np.pad(self.image, 2))
        scale = 2 * GLYPH_SIZE / max(image.size)
        image = image.resize([max(1, round(side * scale)) for side in image.size], Image.Resampling.BILINEAR)
        large = np.asarray(image.rotate(self.angle, Image.Resampling.BILINEAR, expand=True))
        large = widened(large / large.max(), (pen - self.pen) * scale / 2)
        image = Image.fromarray(np.rint(large * 255).astype(np.uint8))
        image = image.crop(image.getbbox())
        image.thumbnail((GLYPH_SIZE, GLYPH_SIZE), Image.Resampling.BILINEAR)
        square = Image.new("L", (GLYPH_SIZE + 2 * GLYPH_MARGIN,) * 2)
        square.paste(image, ((square.width - image.width) // 2, (square.height - image.height) // 2))
        return np.asarray(square)


class Page(NamedTuple):
    """A page's marks, and whether printed lines were taken off it."""

    marks: list[Mark]
    ruled: bool


def find_page(image: Bytes, where: object = "the image") -> Page:
    """The connected marks in a photograph or scan, without its grain, smudges, shadows and ruling."""
    ruled = find_ink(image)
    ink = without_ruling(without_boxes(ruled))
    writing = measure_writing(ink)
    return Page(_marks(ink, writing, where), ink is not ruled)


def _marks(ink: Ink, writing: Writing | None, where: object) -> list[Mark]:
    shape = ink.strength.shape
    pen, _, usual, _ = writing or Writing(0.1 * min(shape), 0, float(ink.strength.max()))
    reach = 2 * math.ceil(pen) + 1
    # A threshold that follows each stroke keeps a pale stroke whole, and two dark ones apart.
    middles = scipy.ndimage.maximum_filter(ink.strength, reach)
    floor = np.maximum(3 * ink.grain, STROKE_END * usual)
    numbers, count = skimage.measure.label(ink.strength > np.maximum(STROKE_SIDE * middles, floor), return_num=True)  # type: ignore[no-untyped-call]
    if count == 0:
        return []
    clear = np.unique(numbers[ink.strength > np.maximum(ink.least, SMUDGE * usual)])
    starts, stops = boxes_of(numbers)
    extents = (stops - starts).max(axis=1)
    # Without strokes to compare it with, a dot is writing only if it is large in its image.
    clear = clear[(clear > 0) & (extents[clear - 1] >= (max(2, 0.6 * pen) if writing else max(3, 0.03 * max(shape))))]
    check_limit(where, len(clear), MAX_MARKS, "separate marks")
    found = []
    for number in clear:
        start, stop = starts[number - 1], stops[number - 1]
        pixels = start + np.argwhere(numbers[start[0] : stop[0], start[1] : stop[1]] == number)
        at = tuple(pixels.T)
        found.append(Mark(pixels, np.minimum(ink.strength[at] / (0.75 * middles[at]), 1) ** 1.5))
    found = [mark for mark in found if not _is_sliver(mark, shape)]
    return _sifted(found, ink, writing, reach) if writing and found else found


def _around(mark: Mark, margin: int) -> tuple[slice, slice]:
    top, left, bottom, right = mark.box.astype(int)
    return np.s_[max(top - margin, 0) : bottom + margin : 2, max(left - margin, 0) : right + margin : 2]


def _tone_around(mark: Mark, ink: Ink, margin: int) -> float:
    around = _around(mark, margin)
    return float(np.quantile(ink.paper[around] * (1 - ink.strength[around]), 0.4))


def _roughness(marks: list[Mark], ink: Ink, wanted: Bools) -> Floats:
    """How much the ground between the marks stands out around each that is `wanted`. Paper in a shadow is smooth."""
    found, inked = np.zeros(len(marks), dtype=np.float32), np.zeros(ink.strength.shape, dtype=bool)
    if wanted.any():
        inked[tuple(np.vstack([mark.pixels for mark in marks]).T)] = True
        inked = scipy.ndimage.maximum_filter(inked, 5)
    for at in np.flatnonzero(wanted):
        around = _around(marks[at], int(marks[at].size / 2))
        if (ground := ink.strength[around][~inked[around]]).size:
            found[at] = np.quantile(ground, 0.85)
    return found


def _is_sliver(mark: Mark, shape: tuple[int, ...]) -> bool:
    """Whether it lies flat along a side of the image, as what a crop leaves of a box does."""
    depths = np.minimum(mark.box[2:], shape - mark.box[:2])
    return bool((depths <= np.minimum(0.12 * np.array(shape), max(3, 2 * mark.pen))).any())


def _sifted(marks: list[Mark], ink: Ink, writing: Writing, reach: int) -> list[Mark]:
    """One sign that a mark is no writing makes it doubtful, and with two it goes."""
    steps = 1 - scipy.ndimage.minimum_filter(ink.paper, reach + 2) / np.maximum(ink.paper, 1)
    places = [tuple(mark.pixels.T) for mark in marks]
    strength = np.array([np.quantile(ink.strength[at], 0.9) for at in places])
    paper = np.array([_tone_around(mark, ink, 2 * reach) for mark in marks])
    sizes, pens = np.array([(mark.size, mark.pen) for mark in marks]).T
    inner = np.array(ink.paper.shape) - 1
    cut = np.array([(mark.box[:2] <= 1).any() or (mark.box[2:] >= inner).any() for mark in marks])
    # A page is brighter than what it lies on.
    page = weighted_median(
        paper, np.minimum(sizes, writing.size) * strength**3 * (paper + 1) ** 5 * np.where(cut, 0.1, 1)
    )
    on_edge = np.array([np.mean(steps[at] > 0.5 * own) > 0.6 for at, own in zip(places, strength, strict=True)])
    other_paper = np.abs(paper - page) > 0.3 * page
    on_desk = _roughness(marks, ink, other_paper & (paper < page)) > ROUGH * strength
    doubts = np.stack([cut, strength < PALE * writing.strength, on_edge, other_paper, on_desk]).sum(axis=0)
    outsize = (sizes > 3 * writing.size) | (pens > 3 * writing.pen)
    kept = (doubts == 0) | ((doubts == 1) & ~outsize)
    return [replace(mark, doubtful=bool(doubt)) for mark, doubt, keep in zip(marks, doubts, kept, strict=True) if keep]
