"""Data sets in a CSV file: a list of image files and their labels, or a row of pixels for each image."""

import itertools
import posixpath
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.data.formats.assembly import LabelledImages
from htmtwin.data.formats.folders import VALIDATION_NAMES, splits_named
from htmtwin.data.formats.images import SUFFIXES, UNSUPPORTED_SUFFIXES, ImageFiles
from htmtwin.data.formats.listing import Entry, file_entry
from htmtwin.data.formats.pixel_rows import INDEX_COLUMNS, LABEL_COLUMNS, SPLIT_COLUMNS, holds_pixels, read_pixel_rows
from htmtwin.data.formats.summaries import summary_name
from htmtwin.data.formats.tables import (
    HEAD_LINES,
    Row,
    filled_cell,
    find_column,
    label_in,
    plain,
    read_rows,
    read_table,
)
from htmtwin.data.limits import MAX_GLYPHS, check_limit
from htmtwin.errors import InputError

_IMAGE_ENDINGS = tuple(SUFFIXES | UNSUPPORTED_SUFFIXES)


def lists_images(entry: Entry) -> bool:
    """Whether a CSV file that lies among images is about them."""
    return any(_file_column(row) is not None for row in itertools.islice(read_rows(entry), HEAD_LINES))


def is_pixel_table(entry: Entry) -> bool:
    """Whether a file of any name is text with rows of pixels."""
    try:
        return sum(map(holds_pixels, itertools.islice(read_rows(entry), 10))) >= 4
    except InputError:
        return False


def read_image_table(entry: Entry, beside: Sequence[Entry]) -> list[LabelledImages]:
    """The data in a table of either kind, which lies `beside` other files."""
    header, rows, _ = read_table(entry, lambda row: _names_image(row) or holds_pixels(row), comments=False)
    if (first := next(rows, None)) is None:
        raise InputError(
            f"{entry.where} has neither image files with their labels (such as 'scans/1.png,A') "
            "nor rows of a label and an image's pixels"
        )
    rows = itertools.chain([first], rows)
    if _names_image(first):
        return _listed_files(entry, header, [row for row in rows if _names_image(row) or not summary_name(row)], beside)
    images, labels, splits = read_pixel_rows(entry, header, rows, beside)
    return _by_split(entry, images.__getitem__, labels, splits)


def _names_image(row: Row) -> bool:
    """A title may end in a file's name too, but then it has spaces and no label."""
    return _file_column(row) is not None and (len(row.cells) > 1 or " " not in row.cells[0])


def _file_column(row: Row) -> int | None:
    return next((column for column, cell in enumerate(row.cells) if cell.lower().endswith(_IMAGE_ENDINGS)), None)


def _listed_file(name: str, table: Entry, zipped: dict[str, Entry]) -> Entry | None:
    """A path starts at the table's folder. macOS stores the accents in a name apart from their letters."""
    for form in ("NFC", "NFD"):
        spelling = unicodedata.normalize(form, name.replace("\\", "/"))
        if Path(table.where).is_file() and (path := Path(table.where).parent / spelling).is_file():
            return file_entry(path)
        if found := zipped.get(posixpath.normpath(table.path.parent / spelling)):
            return found
    return None


def _listed_files(entry: Entry, header: list[str], rows: list[Row], beside: Sequence[Entry]) -> list[LabelledImages]:
    where, file_column = entry.where, _file_column(rows[0]) or 0
    check_limit(where, len(rows), MAX_GLYPHS, "rows")
    label_column, split_column = find_column(header, LABEL_COLUMNS, where), find_column(header, SPLIT_COLUMNS, where)
    if len(rows[0].cells) == 1:
        raise InputError(f"{where}, line {rows[0].line}: '{rows[0].cells[0]}' has no label")
    if label_column is None:
        indexes = {column for column, head in enumerate(header) if plain(head) in INDEX_COLUMNS}
        filled = {column for row in rows for column, cell in enumerate(row.cells) if cell}
        others = filled - {file_column, split_column}
        if len(others := others - indexes if len(others) > 1 else others) != 1:
            raise InputError(f"{where}: it is unclear which column holds the labels; name it 'label' in a header row")
        (label_column,) = others
    labels = [label_in(filled_cell(row, label_column, "label", where)) for row in rows]
    if len(header) > max(label_column, file_column) and label_in(header[label_column]) in labels:
        raise InputError(f"{where}: '{header[file_column]}', above line {rows[0].line}, is not an image file's name")
    files: dict[str, tuple[Entry, Row]] = {}
    zipped = {unicodedata.normalize("NFC", str(other.path)): other for other in beside}
    for row in rows:
        name = filled_cell(row, file_column, "file", where)
        if (file := _listed_file(name, entry, zipped)) is None:
            raise InputError(f"{where}, line {row.line:,}: there is no file '{name}' (paths start at the CSV's folder)")
        if (first := files.setdefault(file.where, (file, row))[1]) is not row:
            raise InputError(f"{where}, line {row.line:,}: '{name}' is already listed on line {first.line:,}")
    images = ImageFiles.read([file for file, _ in files.values()])
    splits = None if split_column is None else [filled_cell(row, split_column, "split", where) for row in rows]
    return _by_split(entry, images.take, labels, splits)


def _by_split(
    entry: Entry, take: Callable[[Any], Any], labels: list[str], cells: list[str] | None
) -> list[LabelledImages]:
    """`cells` name each row's split. Without them the file's own name does."""
    split_of = splits_named(set(cells or ()))
    if unknown := sorted(set(cells or ()) - split_of.keys()):
        known = ", ".join(["train", "test", *sorted(VALIDATION_NAMES)])
        raise InputError(f"{entry.where}: the split '{unknown[0]}' is none of {known}")
    splits = [split_of[cell] for cell in cells] if cells else [entry.split] * len(labels)
    chosen = {split: np.flatnonzero([each == split for each in splits]) for split in dict.fromkeys(splits)}
    return [LabelledImages(entry.where, take(rows), np.array(labels)[rows], split) for split, rows in chosen.items()]
