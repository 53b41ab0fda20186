"""Reading photographs and scans with a model: a glyph, a word or a page."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.arrays import Bytes, Ints
from htmtwin.data.dataset import Split
from htmtwin.data.formats.images import ImageFiles, read_image
from htmtwin.data.formats.listing import file_entry
from htmtwin.data.paper import has_blank_margin
from htmtwin.data.preprocess import to_frames
from htmtwin.data.words import WORD_LENGTH
from htmtwin.errors import InputError
from htmtwin.model_file import Model
from htmtwin.pages.ink import SMALL_IMAGE
from htmtwin.pages.layout import find_lines, run_from_the_right, usual_size
from htmtwin.pages.leftovers import account_for_ink
from htmtwin.pages.marks import Mark, Page, find_page, merged
from htmtwin.pages.naming import UNSURE, Answer, Named, Reader, name_page

Box = tuple[float, float, float, float]

UNKNOWN = "?"
IMAGES_AT_ONCE = 50


@dataclass(frozen=True)
class Character:
    """A class's name or `?`, the confidence in it from 0 to 1, and its line, counted from 0.

    `box` is left, top, right and bottom as shares of the image, and `frame` is what the model saw.
    """

    label: str
    confidence: float
    box: Box
    line: int = 0
    unknown: bool = False  # a model may have a class that is named "?"
    beside_unread: bool = False  # ink that could be writing was left out near it
    frame: Ints = field(kw_only=True, repr=False, compare=False)


@dataclass(frozen=True)
class Reading:
    """An image's characters in reading order. A blank image has none.

    `turned` is the degrees by which the image was turned anticlockwise to be read.
    """

    image: str
    characters: tuple[Character, ...]
    turned: float = 0

    @property
    def lines(self) -> list[list[Character]]:
        return [list(line) for _, line in itertools.groupby(self.characters, key=lambda character: character.line)]

    @property
    def text(self) -> str:
        space = "" if all(len(character.label.strip("ـ")) <= 1 for character in self.characters) else " "
        return "\n".join(space.join(character.label for character in line) for line in self.lines)

    @property
    def confidence(self) -> float:
        """That every character is right."""
        return math.prod(character.confidence for character in self.characters) if self.characters else 0.0

    @property
    def frames(self) -> Ints:
        """The frame of each character, for hardware to classify."""
        return np.array([character.frame for character in self.characters])

    def with_labels(self, labels: Sequence[str]) -> "Reading":
        """The same characters as hardware named them. A `?` stays."""
        pairs = zip(self.characters, labels, strict=True)
        return replace(self, characters=tuple(old if old.unknown else replace(old, label=new) for old, new in pairs))

    def as_dict(self) -> dict[str, Any]:
        """The image's entry in `predict --json`."""
        keys = ("label", "confidence", "box", "line")
        characters = [{key: getattr(character, key) for key in keys} for character in self.characters]
        whole = {"image": self.image, "text": self.text, "confidence": self.confidence, "turned": self.turned}
        return whole | {"characters": characters}


@dataclass(frozen=True)
class _Scan:
    """An image's ink and, if it is to be taken whole, the one `glyph` that its `parts` make."""

    path: str
    page: Page
    glyph: Bytes | None = None
    parts: Sequence[Mark] = ()
    all_read: bool = True


def read_pictures(reader: Reader, paths: Sequence[Path | str], split: bool) -> list[Reading]:
    """Each image as lines of separate characters or, without `split`, as one glyph."""
    readings = []
    for start in range(0, len(paths), IMAGES_AT_ONCE):
        scans = [_scan(reader, str(path), split) for path in paths[start : start + IMAGES_AT_ONCE]]
        glyphs = iter(reader.name([scan.glyph for scan in scans if scan.glyph is not None]))
        for scan in scans:
            if scan.glyph is None:
                readings.append(_reading(reader.model, scan, name_page(reader, scan.page)))
            else:
                answer = next(glyphs).times(1 if scan.all_read else UNSURE)
                readings.append(Reading(scan.path, (_character(reader.model, answer, _box(scan, *scan.parts), 0),)))
    return readings


def _scan(reader: Reader, path: str, split: bool) -> _Scan:
    image, design, script = read_image(file_entry(Path(path))), reader.model.design, reader.script
    fits = image.shape == design.image.shape
    if design.preprocess.content == "picture" or (fits and (design.takes_frames_as_given or has_blank_margin(image))):
        return _Scan(path, Page([], [], [], [], image.shape), image)
    page = find_page(image, path)
    lines = find_lines(page.marks, dotted=script.dotted)
    if not lines:
        return _Scan(path, page)
    parts = [mark for line in lines for mark in line]
    lines, lost = account_for_ink(page, lines)
    all_read = not lost and sum(map(len, lines)) == len(parts)
    if design.preprocess.content == "auto" and design.image.width == WORD_LENGTH * design.image.height:
        return _Scan(path, page, _word(reader, path, parts), parts, all_read)
    # The parts of a letter may lie side by side, so a square image that one letter could fill is taken for one.
    square = abs(image.shape[0] - image.shape[1]) <= 0.05 * image.shape[0] and len(parts) <= 4
    is_one = not split or (script.dotted and square and merged(parts).size <= 2 * usual_size(parts))
    if (is_one or (len(parts) == 1 and all_read)) and max(image.shape) <= SMALL_IMAGE and not page.ruling:
        return _Scan(path, page, image, parts, all_read)  # exactly as it would be trained on or scored
    if is_one:
        return _Scan(path, page, merged(parts).glyph(script.pen * merged(parts).size), parts, all_read)
    return _Scan(path, page)


def _word(reader: Reader, path: str, characters: list[Mark]) -> Bytes:
    """The characters side by side, as the one frame of a design that takes words whole."""
    if len(characters) != WORD_LENGTH:
        raise InputError(f"{path}: this model reads words of {WORD_LENGTH} characters, but found {len(characters)}")
    design, images = reader.model.design, ImageFiles(mark.glyph(reader.script.pen * mark.size) for mark in characters)
    glyphs = Split(images, np.zeros(WORD_LENGTH, dtype=np.int64), "scan")
    frames = to_frames(glyphs, np.arange(WORD_LENGTH), design, (design.image.height,) * 2)
    return np.asarray(np.rint(np.hstack(list(frames)) * (255 / design.image.max_pixel)), dtype=np.uint8)


def _reading(model: Model, scan: _Scan, lines: Named) -> Reading:
    characters: list[Character] = []
    for number, line in enumerate(lines):
        found = [_character(model, answer, _box(scan, mark), number) for mark, answer in line]
        names = [character.label for character in found if not character.unknown] or model.class_names
        characters += found[::-1] if run_from_the_right(names) else found
    return Reading(scan.path, tuple(characters), lines[0][0][0].angle if lines else 0)


def _character(model: Model, answer: Answer, box: Box, line: int) -> Character:
    label = UNKNOWN if answer.unknown else model.class_names[answer.winner]
    return Character(label, answer.confidence, box, line, answer.unknown, answer.beside_unread, frame=answer.frame)


def _box(scan: _Scan, *marks: Mark) -> Box:
    if not marks:
        return 0, 0, 1, 1
    pixels = merged(marks).pixels
    (top, left), (bottom, right) = (np.array([pixels.min(axis=0), pixels.max(axis=0) + 1]) / scan.page.shape).tolist()
    return left, top, right, bottom
