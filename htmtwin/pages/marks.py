"""The separate marks that a pen made on a page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image

from htmtwin.arrays import Bools, Bytes, Ints
from htmtwin.data.limits import check_limit
from htmtwin.data.paper import Floats
from htmtwin.data.strokes import numbered_parts, stroke_width, widened
from htmtwin.pages.boxes import without_boxes
from htmtwin.pages.ink import FAINTEST, LEAST_STROKES, Ink, Writing, find_ink, measure_writing, weighted_median
from htmtwin.pages.ruling import without_ruling

MAX_MARKS = 5000
LEAST_SPECKS = 5  # fewer do not make the paper speckled
GLYPH_SIZE, GLYPH_MARGIN = 48, 4
STROKE_END, SMUDGE, PALE = 0.16, 0.3, 0.5  # shares of the page's usual ink
STROKE_SIDE = 0.4  # of the strength in the stroke's middle
VISIBLE = 0.005  # size, in characters, times strength squared: a point must be darker than a digit need be
ROUGH, ROUGH_DESK = 0.25, 0.14  # of a mark's strength; where the ground stands out this much, the mark is its grain


@dataclass(frozen=True, eq=False)
class Mark:
    """Inked pixels, as (row, column), and their tones from 0 to 1. It is measured with the page turned by `angle`.

    A `doubtful` mark may be no writing at all: it is cut by the image's side, pale, or in or beside a shadow.
    """

    pixels: Ints
    tones: Floats
    strength: float  # as a share of the page's usual ink
    doubtful: bool = False
    angle: float = 0  # degrees, anticlockwise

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

    @cached_property
    def breadth(self) -> float:
        """Its extent across the direction in which it is longest."""
        across = np.linalg.eigh(np.cov(self.pixels.T))[1][:, 0]
        return float(np.ptp(self.pixels @ across)) + 1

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
    def is_pale(self) -> bool:
        return self.strength < PALE

    @property
    def is_dot(self) -> bool:
        return self.size < LEAST_STROKES * self.pen

    @property
    def is_straight(self) -> bool:
        return self.breadth <= max(0.2 * self.size, 2.5 * self.pen)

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
    """All the ink on a page: the marks to read, and those that seem to be something else."""

    marks: list[Mark]
    edges: list[Mark]
    grain: list[Mark]
    ruling: list[Mark]
    shape: tuple[int, ...]


def find_page(image: Bytes, where: object = "the image") -> Page:
    """The ink in a photograph or scan, without the grain and shadows of what it lies on."""
    ruled = find_ink(image)
    unboxed, boxes = without_boxes(ruled)
    ink, rules = without_ruling(unboxed)
    writing = measure_writing(ink) or Writing(0.1 * min(image.shape), 0, max(float(ink.strength.max()), FAINTEST))
    marks = _connected(ink, writing, STROKE_END * writing.strength, SMUDGE * writing.strength, where)
    grain: list[Mark] = []
    if writing.size and marks:
        # Paler ink is sought apart, or the blur round dark strokes would tie them together.
        taken = scipy.ndimage.maximum_filter(covered(marks, image.shape), 2 * math.ceil(writing.pen) + 1)
        marks += _connected(replace(ink, strength=ink.strength * ~taken), writing, FAINTEST / 2, FAINTEST, where)
        marks, grain = _against_ground(_without_specks(marks, writing.size), ink, writing)
    edges = [mark for mark in marks if _is_edge(mark, writing, image.shape)]
    ruling = [_mark(pixels, ruled.strength, ruled.strength, writing) for pixels in boxes + rules]
    return Page([mark for mark in marks if mark not in edges], edges, grain, ruling, image.shape)


def merged(marks: Sequence[Mark]) -> Mark:
    """One mark of several, which is as doubtful and as strong as the heaviest."""
    pixels, tones = np.vstack([mark.pixels for mark in marks]), np.concatenate([mark.tones for mark in marks])
    return replace(max(marks, key=lambda mark: len(mark.tones)), pixels=pixels, tones=tones)


def covered(marks: Sequence[Mark], shape: tuple[int, ...]) -> Bools:
    """A map of the marks' pixels."""
    inked = np.zeros(shape, dtype=bool)
    for mark in marks:
        inked[tuple(mark.pixels.T)] = True
    return inked


def _connected(ink: Ink, writing: Writing, end: float, peak: float, where: object) -> list[Mark]:
    """The areas that somewhere have the strength `peak`, followed until they fade to `end`."""
    # A threshold that follows each stroke keeps a pale stroke whole, and two dark ones apart.
    middles = scipy.ndimage.maximum_filter(ink.strength, 2 * math.ceil(writing.pen) + 1)
    inked = ink.strength > np.maximum(STROKE_SIDE * middles, np.maximum(3 * ink.grain, end))
    numbers, _ = numbered_parts(inked)
    # Without strokes to compare it with, a dot is writing only if it is large in its image.
    least = max(2, 0.035 * writing.size) if writing.size else max(3, 0.03 * max(inked.shape))
    clear = np.unique(numbers[inked & (ink.strength > np.maximum(ink.least, peak))])
    clear = clear[np.bincount(numbers.ravel())[clear] >= least]
    check_limit(where, len(clear), MAX_MARKS, "separate marks")
    places = scipy.ndimage.value_indices(numbers * np.isin(numbers, clear), ignore_value=0)
    marks = (_mark(np.transpose(at), ink.strength, middles, writing) for at in places.values())
    return [mark for mark in marks if mark.size >= least and mark.size * mark.strength**2 >= VISIBLE * writing.size]


def _mark(pixels: Ints, strength: Floats, middles: Floats, writing: Writing) -> Mark:
    at = tuple(pixels.T)
    tones = np.minimum(strength[at] / np.maximum(0.75 * middles[at], 1e-6), 1) ** 1.5
    return Mark(pixels, tones, float(np.quantile(strength[at], 0.9)) / writing.strength)


def _around(mark: Mark, margin: int) -> tuple[slice, slice]:
    top, left, bottom, right = mark.box.astype(int)
    return np.s_[max(top - margin, 0) : bottom + margin : 2, max(left - margin, 0) : right + margin : 2]


def _is_edge(mark: Mark, writing: Writing, shape: tuple[int, ...]) -> bool:
    """Whether it is far larger than the writing, or lies flat along a side of the image as a cropped box does."""
    depths = np.minimum(mark.box[2:], shape - mark.box[:2])
    outsize = 0 < 3 * writing.size < mark.size and (mark.doubtful or mark.is_straight)
    return outsize or bool((depths <= np.minimum(0.12 * np.array(shape), max(3, 2 * mark.pen))).any())


def _against_ground(marks: list[Mark], ink: Ink, writing: Writing) -> tuple[list[Mark], list[Mark]]:
    """The marks that stand out from the ground round them, and the dark ones that seem to be a desk's grain."""
    steps = 1 - scipy.ndimage.minimum_filter(ink.paper, 2 * math.ceil(writing.pen) + 3) / np.maximum(ink.paper, 1)
    shaped = [mark for mark in marks if 0.5 < mark.size / writing.size < 1.6 and not mark.is_straight]
    dark = [mark for mark in marks if mark.strength > SMUDGE]
    bare = ~scipy.ndimage.maximum_filter(covered(shaped + dark, steps.shape), 5)
    light = ink.paper * (1 - ink.strength)
    paper = np.array([np.quantile(light[_around(mark, int(4 * writing.pen) + 4)], 0.4) for mark in marks])
    cut = np.array([(mark.box[:2] <= 1).any() or (mark.box[2:] + 1 >= steps.shape).any() for mark in marks])
    # A page is brighter than what it lies on.
    weights = np.array([min(mark.size, writing.size) * mark.strength**3 for mark in marks]) * (paper + 1) ** 5
    page = weighted_median(paper, weights * np.where(cut, 0.1, 1))
    kept, grain = [], []
    for mark, tone, is_cut in zip(marks, paper, cut, strict=True):
        around = _around(mark, int(writing.size / 2))
        ground = ink.strength[around][bare[around]]
        roughness = float(np.quantile(ground, 0.85)) / (mark.strength * writing.strength) if ground.size else 0
        on_edge = np.mean(steps[tuple(mark.pixels.T)] > 0.5 * mark.strength * writing.strength) > 0.6
        off_page = abs(tone - page) > 0.3 * page
        # The smaller a pale mark is, the more easily grain imitates it.
        limit = np.clip(0.4 * mark.size / writing.size, 0.04, ROUGH) if mark.is_pale else math.inf
        if roughness <= (min(limit, ROUGH_DESK) if off_page else limit):
            kept.append(replace(mark, doubtful=bool(is_cut or mark.is_pale or on_edge or off_page)))
        elif not mark.is_pale:
            grain.append(mark)
    return kept, grain


def _without_specks(marks: list[Mark], size: float) -> list[Mark]:
    """On speckled or dotted paper, a dot must be heavier than those that lie far from any writing."""
    small = {mark: mark.tones.sum() * mark.strength for mark in marks if mark.size < 0.25 * size}
    if len(small) < LEAST_SPECKS:
        return marks
    strokes = scipy.spatial.KDTree(np.reshape([(mark.y, mark.x) for mark in marks if mark not in small], (-1, 2)))
    specks = [weight for mark, weight in small.items() if strokes.query((mark.y, mark.x))[0] > 1.5 * size]
    least = 1.5 * float(np.quantile(specks, 0.8)) if len(specks) >= LEAST_SPECKS else 0
    return [mark for mark in marks if small.get(mark, math.inf) > least]
