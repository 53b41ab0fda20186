"""Data sets in a CSV file: a list of image files and their labels, or a row of pixels for each image."""

import itertools
import posixpath
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.data.formats.folders import VALIDATION_NAMES, split_roles
from htmtwin.data.formats.images import SUFFIXES, UNSUPPORTED_SUFFIXES, ImageFiles
from htmtwin.data.formats.listing import Entry, file_entry
from htmtwin.data.formats.parts import Part, role_of
from htmtwin.data.formats.pixel_rows import (
    INDEX_HEADS,
    LABEL_HEADS,
    SPLIT_HEADS,
    holds_pixels,
    read_pixel_rows,
    summary_name,
)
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

Finder = Callable[[str], Entry | None]

_IMAGE_ENDINGS = tuple(SUFFIXES | UNSUPPORTED_SUFFIXES)


def files_on_disk(folder: Path) -> Finder:
    """Finds a listed file, relative to the list's own folder."""

    def find(name: str) -> Entry | None:
        spellings = (folder / unicodedata.normalize(form, name) for form in ("NFC", "NFD"))
        return next((file_entry(path) for path in spellings if path.is_file()), None)

    return find


def files_among(entries: Sequence[Entry], sheet: Entry) -> Finder:
    """The same for a list that is one of the files in a folder or zip."""
    if Path(sheet.where).is_file():
        return files_on_disk(Path(sheet.where).parent)
    by_name = {unicodedata.normalize("NFC", str(entry.path)): entry for entry in entries}
    return lambda name: by_name.get(unicodedata.normalize("NFC", posixpath.normpath(sheet.path.parent / name)))


def lists_images(entry: Entry) -> bool:
    """Whether a CSV file that lies among images is about them."""
    return any(_file_column(row) is not None for row in itertools.islice(read_rows(entry), HEAD_LINES))


def is_pixel_table(entry: Entry) -> bool:
    """Whether a file of any name is text with rows of pixels."""
    try:
        return sum(map(holds_pixels, itertools.islice(read_rows(entry), 10))) >= 4
    except InputError:
        return False


def read_sheet(entry: Entry, find: Finder, beside: Sequence[Entry]) -> list[Part]:
    """The data in a table of either kind, which lies `beside` other files."""
    header, rows, _ = read_table(entry, lambda row: _names_image(row) or holds_pixels(row), comments=False)
    if (first := next(rows, None)) is None:
        raise InputError(
            f"{entry.where} has neither image files with their labels (such as 'scans/1.png,A') "
            "nor rows of a label and an image's pixels"
        )
    rows = itertools.chain([first], rows)
    if _names_image(first):
        return _listed_files(entry, header, [row for row in rows if not _is_summary(row)], find)
    images, labels, splits = read_pixel_rows(entry, header, rows, beside)
    return _parts(entry, images.__getitem__, labels, splits)


def _names_image(row: Row) -> bool:
    """A title may end in a file's name too, but then it has spaces and no label."""
    return _file_column(row) is not None and (len(row.cells) > 1 or " " not in row.cells[0])


def _file_column(row: Row) -> int | None:
    return next((column for column, cell in enumerate(row.cells) if cell.lower().endswith(_IMAGE_ENDINGS)), None)


def _is_summary(row: Row) -> bool:
    return _file_column(row) is None and summary_name(row) is not None


def _listed_files(entry: Entry, header: list[str], rows: list[Row], find: Finder) -> list[Part]:
    where, file_column = entry.where, _file_column(rows[0]) or 0
    check_limit(where, len(rows), MAX_GLYPHS, "rows")
    label_column, split_column = find_column(header, LABEL_HEADS, where), find_column(header, SPLIT_HEADS, where)
    if len(rows[0].cells) == 1:
        raise InputError(f"{where}, line {rows[0].line}: '{rows[0].cells[0]}' has no label")
    if label_column is None:
        indexes = {column for column, head in enumerate(header) if plain(head) in INDEX_HEADS}
        filled = {column for row in rows for column, cell in enumerate(row.cells) if cell}
        others = filled - {file_column, split_column}
        if len(others := others - indexes if len(others) > 1 else others) != 1:
            raise InputError(f"{where}: it is unclear which column holds the labels; name it 'label' in a header row")
        (label_column,) = others
    labels = [label_in(filled_cell(row, label_column, "label", where)) for row in rows]
    if len(header) > max(label_column, file_column) and label_in(header[label_column]) in labels:
        raise InputError(f"{where}: '{header[file_column]}', above line {rows[0].line}, is not an image file's name")
    files: dict[str, tuple[Entry, Row]] = {}
    for row in rows:
        name = filled_cell(row, file_column, "file", where)
        if (file := find(name.replace("\\", "/"))) is None:
            raise InputError(f"{where}, line {row.line:,}: there is no file '{name}' (paths start at the CSV's folder)")
        if (first := files.setdefault(file.where, (file, row))[1]) is not row:
            raise InputError(f"{where}, line {row.line:,}: '{name}' is already listed on line {first.line:,}")
    images = ImageFiles.read([file for file, _ in files.values()])
    splits = None if split_column is None else [filled_cell(row, split_column, "split", where) for row in rows]
    return _parts(entry, images.take, labels, splits)


def _parts(entry: Entry, take: Callable[[Any], Any], labels: list[str], splits: list[str] | None) -> list[Part]:
    if splits is None:
        return [Part(entry.where, take(np.arange(len(labels))), np.array(labels), role_of(entry.path.name))]
    roles = split_roles(set(splits))
    if unknown := sorted(set(splits) - roles.keys()):
        known = ", ".join(["train", "test", *sorted(VALIDATION_NAMES)])
        raise InputError(f"{entry.where}: the split '{unknown[0]}' is none of {known}")
    chosen = {role: np.flatnonzero([roles[split] == role for split in splits]) for role in set(roles.values())}
    return [Part(entry.where, take(rows), np.array(labels)[rows], role) for role, rows in chosen.items()]
