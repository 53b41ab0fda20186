"""Naming the marks on a page. The model's confidence settles what their places alone cannot."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from htmtwin.arrays import Bytes, Ints
from htmtwin.model_file import Model, Script
from htmtwin.pages.layout import Line, find_lines, slant, tangled, usual_size
from htmtwin.pages.marks import Mark

SURE = 0.9
MISPLACED = 0.05  # the most confidence in a mark whose size or place fits no character
TANGLED = 0.45  # the chance that a character between two lines is in the right one
DEBRIS = 0.65  # the chance that a close call between writing and debris is right
DIVIDER = 1.4  # times the height of the characters beside it
OTHER_PENS = (0.7, 1.25)
LEAST_SLANT = 7  # degrees; a page that slants less is not worth turning
# How likely each turn of the page is, against none.
TURN_ODDS = {90: 0.02, -90: 0.02, 180: 0.005}


@dataclass(frozen=True)
class Answer:
    """The frame that the model saw, its winner and the confidence in that. An `unknown` mark is no class at all."""

    frame: Ints
    winner: int
    confidence: float
    unknown: bool

    def times(self, chance: float) -> "Answer":
        """The same answer, if it also depends on something that is only this likely."""
        return replace(self, confidence=self.confidence * chance)


Named = list[list[tuple[Mark, Answer]]]  # by line


@dataclass(frozen=True)
class Reader:
    """A model, and the function that gives its answer for each image of one glyph."""

    model: Model
    name: Callable[[Sequence[Bytes]], list[Answer]]

    @property
    def script(self) -> Script:
        """What was measured of the training glyphs or, for a model with no calibration, a guess from its classes."""
        if self.model.calibration and self.model.calibration.script:
            return self.model.calibration.script
        return Script(pen=0.11, small_classes=(), dotted=any(map(str.isalpha, self.model.class_names)))


def name_pages(reader: Reader, pages: Sequence[list[Mark]]) -> list[Named]:
    """The lines of characters on each page, read the way up that makes most sense of them."""
    dotted = reader.script.dotted
    drafts = _named(reader, [find_lines(marks, dotted=dotted) for marks in pages])
    return [_upright(reader, marks, _finished(reader, draft)) for marks, draft in zip(pages, drafts, strict=True)]


def _named(reader: Reader, pages: Sequence[list[Line]]) -> list[Named]:
    script = reader.script
    placed = [(mark, line) for lines in pages for line in lines for mark in line]
    sizes = {id(line): usual_size(line) for lines in pages for line in lines}
    # Where a class is known by being small, it must keep the pen of its line.
    pens = [script.pen * max(mark.size, sizes[id(line)] * bool(script.small_classes)) for mark, line in placed]
    glyphs = [(mark, pen) for (mark, _), pen in zip(placed, pens, strict=True)]
    answers = reader.name([mark.glyph(pen) for mark, pen in glyphs])
    # The pen's width is our own choice, so a doubtful answer is put to the vote of other widths.
    unsure = [at for at, answer in enumerate(answers) if answer.confidence < SURE and not answer.unknown]
    others = iter(reader.name([glyphs[at][0].glyph(glyphs[at][1] * pen) for at in unsure for pen in OTHER_PENS]))
    for at in unsure:
        answers[at] = _voted([answers[at], *itertools.islice(others, len(OTHER_PENS))])
    found = iter(answers)
    return [[[(mark, next(found)) for mark in line] for line in lines] for lines in pages]


def _voted(answers: list[Answer]) -> Answer:
    def support(answer: Answer) -> float:
        return sum(other.confidence for other in answers if other.winner == answer.winner) / len(answers)

    best = max((answer for answer in answers if not answer.unknown), key=support)
    return replace(best, confidence=support(best))


def _finished(reader: Reader, draft: Named) -> Named:
    lines = [_in_place(reader, _mended(reader, line)) for line in _without_dividers(_as_one(reader, draft))]
    lines = _without_debris(lines)
    unplaced = tangled([[mark for mark, _ in line] for line in lines])
    return [[(mark, answer.times(TANGLED) if mark in unplaced else answer) for mark, answer in line] for line in lines]


def _as_one(reader: Reader, draft: Named) -> Named:
    """With no neighbours to show its size, a character that is broken across looks like a short column."""
    pieces = [piece for line in draft for piece in line]
    if len(draft) < 2 or len(pieces) > 3 or math.prod(answer.confidence for _, answer in pieces) > 0.5:
        return draft
    whole = functools.reduce(operator.or_, (mark for mark, _ in pieces))
    if any(upper.gap(lower) > 0.15 * whole.size for (upper, _), (lower, _) in itertools.pairwise(pieces)):
        return draft
    (joined,) = _named(reader, [[[whole]]])
    return joined if joined[0][0][1].confidence > SURE else draft


def _without_dividers(lines: Named) -> Named:
    """The sides of boxes that were not found as ruling make perfect 1s, but are alike and taller than any character."""
    marks = [mark for line in lines for mark, _ in line]
    heights = [mark.height for mark in marks if not (mark.is_straight or mark.is_dot)]
    if len(heights) < 2:
        return lines
    tall = {mark for mark in marks if mark.is_straight and mark.height > DIVIDER * np.quantile(heights, 0.8)}
    if len(tall) < 2 or max(mark.height for mark in tall) > 1.2 * min(mark.height for mark in tall):
        return lines
    # Two may still be 1s, so the page as a whole is then no longer sure.
    share = (TANGLED if len(tall) == 2 else DEBRIS) ** (1 / (len(marks) - len(tall)))
    kept = ([(mark, answer.times(share)) for mark, answer in line if mark not in tall] for line in lines)
    return list(filter(None, kept))


def _mended(reader: Reader, line: list[tuple[Mark, Answer]]) -> list[tuple[Mark, Answer]]:
    """Join two close marks where they are more likely one character than two."""
    size, line = usual_size([mark for mark, _ in line]), list(line)
    tried: set[tuple[Mark, Mark]] = set()
    while True:
        pairs = {
            at: (left, right, odds)
            for at, ((left, first), (right, second)) in enumerate(itertools.pairwise(line))
            if (left, right) not in tried
            and (odds := _odds_of_halves(left, right, size) / max(first.confidence * second.confidence, 1e-3)) > 1
        }
        if not pairs:
            return line
        tried |= {(left, right) for left, right, _ in pairs.values()}
        (wholes,) = _named(reader, [[[left | right] for left, right, _ in pairs.values()]])
        for (at, (_, right, odds)), ((mark, answer),) in reversed(list(zip(pairs.items(), wholes, strict=True))):
            if line[at + 1][0] is right and answer.confidence > SURE:
                line[at : at + 2] = [(mark, answer.times(odds / (1 + odds)))]


def _odds_of_halves(left: Mark, right: Mark, size: float) -> float:
    """By their places alone, given that together they make a good character."""
    whole = left | right
    if whole.width > 1.2 * max(size, whole.height) or (left.is_ring and right.is_ring):
        return 0
    gap, overlap = left.gap(right) / whole.size, left.box[3] - right.box[1]
    # Any character stays legible with a point or a minus sign stuck to it, so those must all but touch.
    if gap > (0.06 if any(mark.is_dot or mark.height < 0.25 * size for mark in (left, right)) else 0.25):
        return 0
    return 4 if whole.width <= whole.height and (gap <= 0.1 or overlap > 0) and whole.height <= 1.3 * size else 0.4


def _in_place(reader: Reader, line: list[tuple[Mark, Answer]]) -> list[tuple[Mark, Answer]]:
    """Scaled to the frame, a comma is a fine 1 and a point a fine 0. Only the line around them tells."""
    script, marks = reader.script, [mark for mark, _ in line]
    size = usual_size(marks)
    bodies = [mark for mark in marks if mark.size >= 0.7 * size]
    checked = []
    for mark, answer in line:
        beside = sorted(bodies, key=lambda body: abs(body.x - mark.x))[:2]
        depth = float(np.mean([(mark.y - body.box[0]) / body.height for body in beside]))
        tiny, low = mark.size < 0.28 * size or (mark.is_dot and mark.size < 0.5 * size), depth > 0.85
        if not reader.model.shapes:
            misshapen = not script.dotted and not mark.is_dot and mark.width > 1.6 * mark.height
            misplaced = misshapen or (tiny and depth > 0.7)
        else:
            misplaced = tiny and answer.winner not in script.small_classes
        if misplaced or (low and mark.size < 0.5 * size and not script.dotted):
            answer = replace(answer, confidence=min(answer.confidence, MISPLACED), unknown=True)
        checked.append((mark, answer))
    return checked


def _without_debris(lines: Named) -> Named:
    """A doubtful mark is writing if it fits among the clear ones in its line, or if it reads like the rest."""
    clear = [mark for line in lines for mark, _ in line if not mark.doubtful]
    if not clear:
        return lines
    size, pen = usual_size(clear), float(np.median([mark.pen for mark in clear]))
    sized = {mark: answer for line in lines for mark, answer in line if 0.6 * size <= mark.size <= 1.6 * size}
    legible = {
        mark
        for mark, answer in sized.items()
        if mark.doubtful and not answer.unknown and (mark.pen <= 1.5 * pen or answer.confidence > SURE)
    }
    # Any straight edge makes a good 1, so those count only in better company.
    if all(mark.is_straight for mark in legible):
        legible = set()
    kept = []
    for line in lines:
        marks = [mark for mark, _ in line]
        if all(mark.doubtful for mark in marks):
            kept.append(line if 2 * len(legible.intersection(marks)) >= len(marks) else [])
        else:
            kept.append([(mark, answer) for mark, answer in line if mark in legible or _fits(mark, marks)])
    remaining = {mark for line in kept for mark, _ in line}
    # What was dropped may have been a character, and what was kept may be an edge.
    dropped = sum(not (mark in remaining or mark.is_straight) for mark in sized)
    share = DEBRIS ** (dropped / len(remaining))
    return [
        [(mark, answer.times(share * (DEBRIS if mark.doubtful and mark.is_straight else 1))) for mark, answer in line]
        for line in filter(None, kept)
    ]


def _fits(mark: Mark, line: Line) -> bool:
    clear = [other for other in line if not other.doubtful]
    size = usual_size(clear)
    reach = 1.5 * float(np.diff([other.x for other in clear]).max(initial=size))
    near = clear[0].x - reach <= mark.x <= clear[-1].x + reach
    return not mark.doubtful or (near and 0.5 * size <= mark.size <= 1.6 * size)


def _upright(reader: Reader, marks: list[Mark], level: Named) -> Named:
    """Try other turns of a page that reads badly as it is. If two read alike, the confidence is shared."""
    bodies = [mark for line in level for mark, _ in line if not mark.is_dot]
    if len(bodies) < 2:
        return level
    odds: dict[float, float] = {}
    if abs(angle := slant(bodies)) >= LEAST_SLANT:
        odds[angle] = 1
    if _legibility(level) < math.log(SURE):
        odds |= TURN_ODDS.items()
    dotted, readings = reader.script.dotted, [(len(bodies) * _legibility(level), level)]
    for angle, prior in odds.items():
        turned = [replace(mark, angle=angle) for mark in marks]
        if angle in TURN_ODDS and abs(further := slant([mark for mark in turned if not mark.is_dot])) >= LEAST_SLANT:
            turned = [replace(mark, angle=angle + further) for mark in marks]
        lines = _finished(reader, _named(reader, [find_lines(turned, dotted=dotted)])[0])
        # A row of dashes on its side would be a perfect column of ones.
        if len({answer.winner for line in lines for _, answer in line if not answer.unknown}) > (angle in TURN_ODDS):
            readings.append((len(bodies) * _legibility(lines) + math.log(prior), lines))
    best, lines = max(readings, key=lambda reading: reading[0])
    rivals = sum(math.exp(score - best) for score, other in readings if _winners(other) != _winners(lines))
    share = (1 + rivals) ** (-1 / sum(map(len, lines)))
    return [[(mark, answer.times(share)) for mark, answer in line] for line in lines]


def _legibility(lines: Named) -> float:
    """The mean logarithm of the confidence in all but the dots. No one mark can sink it."""
    confidence = [answer.confidence for line in lines for mark, answer in line if not mark.is_dot]
    return float(np.mean(np.log(np.maximum(confidence or [0], MISPLACED))))


def _winners(lines: Named) -> list[int]:
    return [-1 if answer.unknown else answer.winner for line in lines for _, answer in line]
