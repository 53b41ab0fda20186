"""Naming the marks on a page. The model's confidence settles what their places alone cannot."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from htmtwin.arrays import Bytes, Ints
from htmtwin.model_file import Model, Script
from htmtwin.pages.layout import Line, find_lines, slant, tangled, usual_pen, usual_size
from htmtwin.pages.leftovers import account_for_ink
from htmtwin.pages.marks import Mark, Page
from htmtwin.pages.ruling import TALL_BOX

SURE = 0.9
MISPLACED = 0.05  # the most confidence in a mark whose size or place fits no character
UNSURE = 0.45  # the chance of being right beside unread ink, or between two lines
NOT_AN_EDGE = 0.65  # the chance that a doubtful straight mark is a character
CLOSE_CALL = 0.35  # a mark that some pen makes this likely keeps its best label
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
    beside_unread: bool = False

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


def name_page(reader: Reader, page: Page) -> Named:
    """The lines of characters on a page, read the way up that makes most sense of them."""
    named = _upright(reader, page.marks)
    if not named:
        return named
    answers = dict(pair for line in named for pair in line)
    lines, lost = account_for_ink(page, [[mark for mark, _ in line] for line in named])
    # What no earlier step would take for a character is never a sure one.
    added = _answers(reader, [[mark] for line in lines for mark in line if mark not in answers])
    answers |= {mark: answer.times(UNSURE) for mark, answer in added.items()}
    for nearest in {min(answers, key=lambda other: math.dist(other.pixels[0], mark.pixels[0])) for mark in lost}:
        answers[nearest] = replace(answers[nearest].times(UNSURE), beside_unread=True)
    return [_in_place(reader, line, answers) for line in lines]


def _answers(reader: Reader, lines: list[Line]) -> dict[Mark, Answer]:
    pens: dict[Mark, float] = {}
    for line in lines:
        # Where a class is known by being small, it must keep the pen of its line.
        least = usual_size(line) if reader.script.small_classes else 0
        pens |= {mark: reader.script.pen * max(mark.size, least) for mark in line}
    answers = dict(zip(pens, reader.name([mark.glyph(pen) for mark, pen in pens.items()]), strict=True))
    # The pen's width is our own choice, so a doubtful answer is put to the vote of other widths.
    unsure = [mark for mark, answer in answers.items() if MISPLACED * answer.unknown < answer.confidence < SURE]
    others = iter(reader.name([mark.glyph(pens[mark] * share) for mark in unsure for share in OTHER_PENS]))
    return answers | {mark: _voted([answers[mark], *itertools.islice(others, len(OTHER_PENS))]) for mark in unsure}


def _voted(answers: list[Answer]) -> Answer:
    def support(answer: Answer) -> float:
        return sum(other.confidence for other in answers if other.winner == answer.winner) / len(answers)

    best = max(answers, key=lambda answer: (not answer.unknown, support(answer)))
    unknown = all(answer.unknown and answer.confidence < CLOSE_CALL for answer in answers)
    return replace(best, confidence=support(best), unknown=unknown)


def _named(reader: Reader, marks: list[Mark]) -> Named:
    """The characters that these marks make as they lie. A doubtful mark must have the size of one and read as one."""
    lines = _without_dividers(find_lines(marks, dotted=reader.script.dotted))
    if not (answers := _answers(reader, lines)):
        return []
    size, pen = usual_size(list(answers)), usual_pen(list(answers))
    edges = {mark for mark in answers if mark.doubtful and mark.is_straight}
    legible = {mark for mark, answer in answers.items() if 0.5 * size <= mark.size <= 1.6 * size and not answer.unknown}
    debris = ({mark for mark in answers if mark.doubtful} - legible) | {mark for mark in edges if mark.pen < pen / 2}
    lines = [[mark for mark in line if mark not in debris] for line in lines if set(line) - debris - edges] or lines
    answers |= {mark: answers[mark].times(NOT_AN_EDGE) for mark in edges}
    answers |= {mark: answers[mark].times(UNSURE) for mark in tangled(lines)}
    return [_in_place(reader, line, answers) for line in lines]


def _without_dividers(lines: list[Line]) -> list[Line]:
    """The sides of boxes that were not found as ruling make perfect 1s, but are taller than any character."""
    marks = [mark for line in lines for mark in line]
    heights = [mark.height for mark in marks if not (mark.is_straight or mark.is_dot)]
    tallest = TALL_BOX * np.quantile(heights, 0.8) if heights else math.inf
    tall = {mark for mark in marks if mark.is_straight and mark.height > tallest}
    return [kept for line in lines if (kept := [mark for mark in line if mark not in tall or len(tall) == 1])]


def _in_place(reader: Reader, line: Line, answers: dict[Mark, Answer]) -> list[tuple[Mark, Answer]]:
    """Scaled to the frame, a comma is a fine 1 and a point a fine 0. Only the line around them tells."""
    script, size = reader.script, usual_size(line)
    bodies = [mark for mark in line if mark.size >= 0.7 * size]
    checked = []
    for mark in line:
        answer = answers[mark]
        beside = sorted(bodies, key=lambda body: abs(body.x - mark.x))[:2]
        depth = float(np.mean([(mark.y - body.box[0]) / body.height for body in beside]))
        tiny, low = mark.size < 0.28 * size or (mark.is_dot and mark.size < 0.5 * size), depth > 0.85
        wide = not (reader.model.shapes or script.dotted) and not mark.is_dot and mark.width > 1.6 * mark.height
        too_small = tiny and (answer.winner not in script.small_classes if reader.model.shapes else depth > 0.7)
        if wide or too_small or (low and mark.size < 0.5 * size and not script.dotted):
            answer = replace(answer, confidence=min(answer.confidence, MISPLACED), unknown=True)
        checked.append((mark, answer))
    return checked


def _upright(reader: Reader, marks: list[Mark]) -> Named:
    """Try other turns of a page that reads badly as it is. If two read alike, the confidence is shared."""
    level = _named(reader, marks)
    bodies = [mark for line in level for mark, _ in line if not mark.is_dot]
    if len(bodies) < 2:
        return level
    odds = {angle: 1.0} if abs(angle := slant(bodies)) >= LEAST_SLANT else {}
    if _legibility(level) < math.log(SURE):
        odds |= TURN_ODDS.items()
    readings = [(len(bodies) * _legibility(level), level)]
    for angle, prior in odds.items():
        lines = _named(reader, [replace(mark, angle=angle) for mark in marks])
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
