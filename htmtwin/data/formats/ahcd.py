"""The Arabic Handwritten Characters Dataset: CSV files of pixel rows, with the labels in files of their own."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.data.formats.assembly import LabelledImages
from htmtwin.data.formats.listing import Entry
from htmtwin.data.formats.tables import number, pixel_values, read_rows
from htmtwin.errors import InputError

ARABIC_LETTERS = tuple("ابتثجحخدذرزسشصضطظعغفقكلمنهوي")
SIDE = 32

_NAME = re.compile(r"csv(?P<split>train|test)(?P<holds>image|label).*\.csv", re.IGNORECASE)


def is_ahcd(entry: Entry) -> bool:
    return _NAME.fullmatch(entry.path.name) is not None


def read_ahcd(entries: Sequence[Entry]) -> list[LabelledImages]:
    """The splits whose files are among `entries`."""
    files = {
        (named["split"].lower(), named["holds"].lower()): entry
        for entry in entries
        if (named := _NAME.fullmatch(entry.path.name))
    }
    parts = []
    for split in ("train", "test"):
        images, labels = files.get((split, "image")), files.get((split, "label"))
        if images and labels:
            pixels = np.array([_glyph(row.cells, f"{images.where}, line {row.line:,}") for row in read_rows(images)])
            classes = np.array([_label(row.cells, f"{labels.where}, line {row.line:,}") for row in read_rows(labels)])
            where = f"{images.where} and {labels.path.name}"
            parts.append(LabelledImages(where, pixels, classes, split, ARABIC_LETTERS))
        elif alone := images or labels:
            raise InputError(f"{alone.where} has no file of {'labels' if images else 'images'} beside it")
    return parts


def _glyph(cells: list[str], where: str) -> NDArray[Any]:
    if len(cells) != SIDE * SIDE:
        raise InputError(f"{where}: the record has {len(cells):,} values, expected {SIDE * SIDE:,}")
    return pixel_values(cells, where).reshape(SIDE, SIDE).T  # stored column by column


def _label(cells: list[str], where: str) -> int:
    value = number(cells[0])
    if len(cells) > 1 or value is None or value not in range(1, len(ARABIC_LETTERS) + 1):
        raise InputError(f"{where}: expected a label from 1 to {len(ARABIC_LETTERS)}, got '{','.join(cells)[:40]}'")
    return int(value) - 1
