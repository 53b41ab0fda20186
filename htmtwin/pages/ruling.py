"""Taking printed lines off a page: ruling, squares, tables and the boxes of a form."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from htmtwin.arrays import Bools, Ints
from htmtwin.data.paper import Floats
from htmtwin.data.strokes import numbered_parts
from htmtwin.pages.ink import Ink, Writing, measure_writing

STEEPEST = 0.3  # slope
SHORTEST_PENS = 6
FINE = 25  # a printed line is at least this many times as long as it is thick, unless a small crop cuts it
# In character sizes: no character has so long a stroke, and no character fills its box.
LONG, DIVIDER, TALL_BOX, BOX_SIDE = 2.5, 1.7, 1.4, 1.1


@dataclass(frozen=True, eq=False)
class _Line:
    """A nearly level run of ink in the page or, if `upright`, in its transpose. `bend` is in pixels."""

    upright: bool
    columns: Ints
    rows: NDArray[Any]
    strength: Floats
    thickness: float
    bend: float

    @property
    def length(self) -> int:
        return len(self.columns)

    @property
    def is_fine(self) -> bool:
        return self.length >= FINE * max(self.thickness - 2, 1)  # blur adds a pixel on each side

    @property
    def is_straight(self) -> bool:
        return self.bend <= 0.7 + 0.012 * self.length

    @property
    def tilt(self) -> float:
        """The slope that a level line at right angles or parallel to it has."""
        return float(self.rows[-1] - self.rows[0]) / self.length * (-1 if self.upright else 1)

    def view(self, page: NDArray[Any]) -> NDArray[Any]:
        return page.T if self.upright else page

    def band(self, page: NDArray[Any], margin: float, overshoot: int = 0) -> tuple[Ints, Ints]:
        """Indexes into `view(page)` of the line and a margin, with a row for each distance from its middle."""
        height, width = self.view(page).shape
        columns = np.arange(max(self.columns[0] - overshoot, 0), min(self.columns[-1] + 1 + overshoot, width))
        reach = round(self.thickness / 2 + margin)
        rows = np.rint(np.interp(columns, self.columns, self.rows)).astype(int) + np.arange(-reach, reach + 1)[:, None]
        return np.clip(rows, 0, height - 1), np.broadcast_to(columns, rows.shape)


def without_ruling(ink: Ink) -> tuple[Ink, list[Ints]]:
    """The ink less its printed lines, and the pixels of each. Strokes that cross a line stay whole."""
    writing = measure_writing(ink) or Writing(1, 0, 0)
    shortest = max(10, min(round(SHORTEST_PENS * writing.pen), min(ink.strength.shape) // 2))
    faint = ink.strength > np.maximum(2.5 * ink.grain, max(0.03, 0.12 * writing.strength))
    lines = _straight_runs(ink.strength, faint, shortest, upright=False)
    lines += _straight_runs(ink.strength.T, faint.T, shortest, upright=True)
    long = [line for line in lines if line.is_fine and line.length >= min(ink.strength.shape) / 4]
    is_strip = max(ink.strength.shape) > 2 * min(ink.strength.shape)
    framing = _framing(lines, long, ink.strength, 0 if is_strip else np.inf)
    if not long and not framing:
        return ink, []
    # A character's own strokes can be straight too, so lines are judged against the writing that they would leave.
    left = measure_writing(_erased(ink, list(dict.fromkeys(long + framing))))
    size = left.size if left else 0
    rules = [line for line in long if left and _is_too_long(line, left, ink.strength)]
    alike = [line for line in lines if line in rules or _is_printed_like(line, rules)]
    sides = [line for line in alike if line in framing and line.length >= BOX_SIDE * size]
    too_long = 0 if _is_row_of_boxes(sides, ink.strength) else TALL_BOX * size or np.inf
    rules += _framing(sides, rules, ink.strength, too_long)
    if not rules:
        return ink, []
    rules += _dividers([line for line in alike if size and line.length >= DIVIDER * size], rules, ink.strength)
    rules = list(dict.fromkeys(rules))
    bands = (rule.band(ink.strength, 0)[:: -1 if rule.upright else 1] for rule in rules)
    return _erased(ink, rules), [np.stack(band, axis=-1).reshape(-1, 2) for band in bands]


def _is_too_long(line: _Line, writing: Writing, page: Floats) -> bool:
    """For any character's stroke. What is left of a few 1s and 7s would understate their size."""
    if line.length >= 0.9 * line.view(page).shape[1]:
        return line.length >= LONG * writing.size
    return writing.marks >= 3 and line.length >= LONG * writing.size * (1.6 if line.upright else 1)


def _is_printed_like(line: _Line, rules: list[_Line]) -> bool:
    """A 1 may reach from one rule to the next, but it is darker than they are, or is not square to them."""
    if not rules:
        return True
    strength, tilt = np.median([(np.median(rule.strength), rule.tilt) for rule in rules], axis=0)
    return bool(np.median(line.strength) <= 1.4 * strength + 0.05 and abs(line.tilt - tilt) <= 0.1)


def _is_row_of_boxes(lines: list[_Line], page: Floats) -> bool:
    """Whether several lines cross the whole image, too far apart for the 1s of a tightly cropped number."""
    places = sorted(line.rows.mean() for line in lines if line.upright and line.length >= 0.9 * len(page))
    return len(places) >= 3 and bool(np.median(np.diff(places)) >= 0.6 * len(page))


def _straight_runs(
    strength: Floats, inked: Bools, shortest: int, upright: bool, corner: tuple[int, int] = (0, 0)
) -> list[_Line]:
    """The nearly level lines in a part of the page that begins at `corner`."""
    widened = np.ascontiguousarray(inked)
    widened = widened | _shifted(widened, 1, 0)
    straight = np.zeros_like(widened)
    for slope in np.linspace(-STEEPEST, STEEPEST, min(max(shortest // 4, 13), 61) | 1):
        straight |= _opened(widened, shortest, slope)
    runs, _ = numbered_parts(straight)
    lines = []
    for number, box in enumerate(scipy.ndimage.find_objects(runs), 1):
        run, start = (runs[box] == number) & inked[box], (corner[0] + box[0].start, corner[1] + box[1].start)
        line = _fitted(strength[box] * run, start, upright) if run.shape[1] >= shortest else None
        # Slanted strokes can tie neighbouring rules into one run, but they are too short for a longer ruler.
        tied = run.shape[1] >= 3 * shortest and (line is None or run.sum() > 1.5 * line.length * line.thickness)
        parts = _straight_runs(strength[box], run, 3 * shortest, upright, start) if tied else []
        lines += parts if len(parts) > 1 or line is None else [line]
    return lines


def _opened(inked: Bools, length: int, slope: float) -> Bools:
    """The pixels on runs of this length and slope. Doubling the run at each step is far faster than a footprint."""
    reaches = np.minimum(2 ** np.arange((length - 1).bit_length() + 1) - 1, length - 1)
    steps = list(zip(np.diff(np.rint(reaches * slope)).astype(int), np.diff(reaches), strict=True))
    for down, across in steps:
        inked = inked & _shifted(inked, down, across)
    for down, across in steps:
        inked = inked | _shifted(inked, -down, -across)
    return inked


def _shifted(inked: Bools, down: int, across: int) -> Bools:
    moved = np.zeros_like(inked)
    source, target = (
        tuple(slice(max(sign * step, 0), min(sign * step, 0) or None) for step in (down, across)) for sign in (1, -1)
    )
    moved[target] = inked[source]
    return moved


def _fitted(run: Floats, corner: tuple[int, int], upright: bool) -> _Line | None:
    """The line along a run, from the columns where no stroke touches it. None if the run is too uneven to be one."""
    inked, columns = run > 0, np.arange(run.shape[1])
    depths = (len(run) - inked[::-1].argmax(axis=0) - inked.argmax(axis=0)) * inked.any(axis=0)
    solid = (depths > 0) & (inked.sum(axis=0) >= depths - 1)
    free = np.flatnonzero(solid & (depths <= 1.25 * np.quantile(depths, 0.25) + 1))
    if len(free) < max(8, 0.3 * len(columns)) or len(columns) < 4 * (thickness := float(np.median(depths[free]))):
        return None
    middles = np.arange(len(run)) @ run[:, free] / run[:, free].sum(axis=0)
    offset, slope = np.polynomial.polynomial.polyfit(free, middles, 1)
    strays = middles - offset - slope * free
    # A page is seldom flat, so the line may wander, but only slowly.
    span = max(9, len(free) // 8) | 1
    wander, strength = (scipy.ndimage.median_filter(values, span) for values in (strays, run[:, free].max(axis=0)))
    if np.quantile(np.abs(strays - wander), 0.75) > max(1, 0.25 * thickness):
        return None
    rows = corner[0] + offset + slope * columns + np.interp(columns, free, wander)
    bend = float(np.quantile(np.abs(strays), 0.8))
    return _Line(upright, corner[1] + columns, rows, np.interp(columns, free, strength), thickness, bend)


def _framing(lines: list[_Line], held: list[_Line], page: Floats, too_long: float) -> list[_Line]:
    """The lines that run from one such line, a `held` one or the image's side to another, as a box's sides do."""
    lines = [line for line in lines if line.is_straight]
    while True:
        crossings = _crossings(lines + held, page)
        kept = [line for line in lines if _is_held(line, line.view(crossings[int(not line.upright)]), too_long)]
        if len(kept) == len(lines):
            return kept
        lines = kept


def _dividers(lines: list[_Line], rules: list[_Line], page: Floats) -> list[_Line]:
    """Lines that meet another at one end only, as in a comb or an open box. One alone may be a tall 1."""
    lines = [line for line in lines if line.is_straight and line not in rules]
    crossings = _crossings(lines + rules, page)
    met = [line for line in lines if line.view(crossings[int(not line.upright)])[line.band(page, 0, 3)].any()]
    return met if len(met) > 1 else []


def _crossings(lines: list[_Line], page: Floats) -> Ints:
    """A map of the level lines and one of the upright lines: 2 on fine ones, and 1 on stubby ones."""
    crossings = np.zeros((2, *page.shape), dtype=np.uint8)
    for line in sorted(lines, key=lambda line: line.is_fine):
        line.view(crossings[int(line.upright)])[line.band(page, 0, round(line.thickness))] = 1 + line.is_fine
    return crossings


def _is_held(line: _Line, crossings: Ints, too_long: float) -> bool:
    """`crossings` maps the lines that run the other way. No stroke of a character is `too_long`."""
    height, width = crossings.shape
    rows, columns = (indexes[len(indexes) // 2] for indexes in line.band(line.view(crossings), 0, 3))
    crossed = crossings[rows, columns]
    ends = np.flatnonzero((crossed > 0) | (columns == 0) | (columns == width - 1) | (rows == 0) | (rows == height - 1))
    if len(ends) < 2 or ends[-1] - ends[0] < 0.75 * line.length:
        return False
    if crossed.max() == 2 or crossed[ends[[0, -1]]].all():
        return True
    # With little but the image's sides to hold it, it could be a stroke of a character that was cropped tightly.
    at_side = min(line.rows.mean(), height - 1 - line.rows.mean()) < 0.15 * height
    return bool(
        (line.is_fine or at_side or line.length >= too_long) and (height > 0.5 * line.length or not line.upright)
    )


def _tones(line: _Line, band: tuple[Ints, Ints], seen: Floats) -> NDArray[Any]:
    """What the line alone would give in its band: its strength, falling off to the sides as it usually does."""
    rows, columns = band[0], band[1][0]
    middle = np.interp(columns, line.columns, line.strength)
    steps = np.rint(2 * np.abs(rows - np.interp(columns, line.columns, line.rows))).astype(int)  # half pixels
    shares, falloff = seen / np.maximum(middle, 0.01), np.ones(steps.max() + 1)
    for step in range(3, len(falloff)):
        # From a little further in, because the middle may have been found to one side.
        if (inner := (steps == step - 1) | (steps == step - 2)).any():
            falloff[step] = min(float(np.median(shares[inner])), falloff[step - 1])
    return np.asarray(middle * falloff[steps])


def _erased(ink: Ink, lines: list[_Line]) -> Ink:
    light = np.ones_like(ink.strength)
    for line in lines:
        band = line.band(light, 1, 2)
        tone = _tones(line, band, line.view(ink.strength)[band])
        line.view(light)[band] *= np.maximum(0.98 - tone * (1.1 + 0.2 * tone), 0)  # with room for its unevenness
    # Ink on a line takes its share of the light that the line leaves.
    strength = np.where(light > 0.15, np.maximum(1 - (1 - ink.strength) / np.maximum(light, 0.15), 0), 0)
    beside = strength.copy()
    for line in lines:
        band = line.band(light, 2, 2)
        tones = line.view(ink.strength)[band]
        tones[[0, -1]] = line.view(beside)[band][[0, -1]]
        # A stroke that reaches the line from either side goes on for as long as there is unbroken ink.
        restored = np.maximum(np.minimum.accumulate(tones), np.minimum.accumulate(tones[::-1])[::-1])
        line.view(strength)[band] = np.maximum(line.view(strength)[band], restored)
    return replace(ink, strength=strength.astype(np.float32))
