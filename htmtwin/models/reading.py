"""Reading scanned glyphs and words with a model."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from htmtwin.arrays import Bytes
from htmtwin.data.dataset import Split
from htmtwin.data.images import ImageFiles, read_image
from htmtwin.data.listing import file_entry
from htmtwin.data.preprocess import to_frames
from htmtwin.data.scanned_word import run_from_the_right
from htmtwin.data.segment import Box, Piece, split_characters
from htmtwin.data.words import WORD_LENGTH
from htmtwin.design import BlockDesign
from htmtwin.errors import InputError
from htmtwin.model_file import Model
from htmtwin.models.classify import classify

FILES_AT_ONCE = 256


@dataclass(frozen=True)
class Character:
    """A class's name, the confidence in it from 0 to 1, and where it is: left, top, right, bottom as image shares."""

    label: str
    confidence: float
    box: Box


@dataclass(frozen=True)
class Reading:
    """An image's characters in reading order. A blank image has none."""

    image: str
    characters: tuple[Character, ...]

    @property
    def text(self) -> str:
        labels = [character.label for character in self.characters]
        return ("" if all(len(label.strip("ـ")) <= 1 for label in labels) else " ").join(labels)

    @property
    def confidence(self) -> float:
        """That every character is right."""
        return math.prod(character.confidence for character in self.characters) if self.characters else 0.0


def read_files(model: Model, paths: Sequence[Path | str], *, split: bool = True) -> list[Reading]:
    """Read each image as one glyph or a line of separate characters. Without `split`, each is one glyph."""
    readings = []
    for start in range(0, len(paths), FILES_AT_ONCE):
        batch = paths[start : start + FILES_AT_ONCE]
        found = [_pieces(model, path, split) for path in batch]
        pieces = list(itertools.chain.from_iterable(found))
        characters = iter(_characters(model, pieces) if pieces else ())
        for path, own in zip(batch, found, strict=True):
            readings.append(Reading(str(path), _reading_order(tuple(itertools.islice(characters, len(own))))))
    return readings


def _pieces(model: Model, path: Path | str, split: bool) -> list[Piece]:
    image, design = read_image(file_entry(Path(path))), model.design
    whole = [Piece(image, (0, 0, 1, 1))]
    if design.preprocess.content == "picture" or (
        isinstance(design, BlockDesign) and image.shape == design.image.shape
    ):
        return whole
    pieces = split_characters(image, path)
    if not pieces:
        return []
    if design.preprocess.content == "auto" and design.image.width == WORD_LENGTH * design.image.height:
        if len(pieces) != WORD_LENGTH:
            raise InputError(f"{path}: this model reads words of {WORD_LENGTH} characters, but found {len(pieces)}")
        glyphs = to_frames(_as_split(pieces), np.arange(WORD_LENGTH), design, (design.image.height,) * 2)
        word: Bytes = np.rint(np.hstack(list(glyphs)) * (255 / design.image.max_pixel)).astype(np.uint8)
        return [Piece(word, whole[0].box)]
    if not split or (len(pieces) > 1 and image.shape == design.image.shape):
        return whole
    return pieces


def _characters(model: Model, pieces: list[Piece]) -> list[Character]:
    # A block design takes a set of images as given only if they all fit, and one file must not sway another's answer.
    groups = [[piece] for piece in pieces] if isinstance(model.design, BlockDesign) else [pieces]
    characters = []
    for group in groups:
        _, winners, confidence = classify(model, _as_split(group))
        for piece, winner, certainty in zip(group, winners, confidence, strict=True):
            characters.append(Character(model.class_names[winner], float(certainty), piece.box))
    return characters


def _as_split(pieces: list[Piece]) -> Split:
    return Split(ImageFiles(piece.image for piece in pieces), np.zeros(len(pieces), dtype=np.int64), "scan")


def _reading_order(characters: tuple[Character, ...]) -> tuple[Character, ...]:
    return characters[::-1] if run_from_the_right([each.label for each in characters]) else characters
