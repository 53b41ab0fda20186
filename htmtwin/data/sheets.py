"""Data sets in a CSV file: a list of image files and their labels, or a row of pixels for each image."""

import itertools
import math
import operator
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.data.folders import VALIDATION_NAMES, split_roles
from htmtwin.data.images import SUFFIXES, UNSUPPORTED_SUFFIXES, ImageFiles
from htmtwin.data.limits import MAX_GLYPHS, check_limit, decoding
from htmtwin.data.listing import Entry, file_entry
from htmtwin.data.parts import Part, role_of
from htmtwin.data.tables import HEAD_LINES, Row, number, pixel_values, read_rows
from htmtwin.errors import InputError

LABEL_HEADS = (
    "label",
    "labels",
    "class",
    "classname",
    "target",
    "y",
    "character",
    "char",
    "letter",
    "digit",
    "category",
    "text",
)
SPLIT_HEADS = ("split", "set", "subset", "usage")
INDEX_HEADS = ("", "id", "index", "unnamed0")
LEAST_PIXELS = 4

Finder = Callable[[str], Entry | None]

_IMAGE_ENDINGS = tuple(SUFFIXES | UNSUPPORTED_SUFFIXES)
_DECIMAL = re.compile(r"[0-9]+(?:\.0+|,00?|(?:[.,][0-9]+)?[eE][+-][0-9]+)")
_DIGITS = re.compile(r"[0-9]{1,9}")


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
    with decoding(entry.where, "a CSV file"), entry.open() as file:
        start = file.read(1 << 14).replace(b"\0", b"").lower()
    return any(ending.encode() in start for ending in _IMAGE_ENDINGS)


def read_sheet(entry: Entry, find: Finder) -> list[Part]:
    """The data in a CSV file of either kind. Rows above the header, such as a title, are passed over."""
    rows = read_rows(entry)
    header: list[str] = []
    for row in itertools.islice(rows, HEAD_LINES):
        listing = len(row.cells) > 1 and _file_column(row) is not None
        if listing or _holds_pixels(row):
            body = _body(itertools.chain([row], rows), header)
            return _listed_files(entry, header, list(body), find) if listing else _pixel_rows(entry, header, body)
        if _file_column(row) is not None and " " not in row.cells[0]:
            raise InputError(f"{entry.where}, line {row.line}: '{row.cells[0]}' has no label")
        if len(row.cells) > 1 and not _is_rule(row):
            header = row.cells
    raise InputError(
        f"{entry.where} has neither image files with their labels (such as 'scans/1.png,A') "
        "nor rows of a label and an image's pixels"
    )


def _body(rows: Iterator[Row], header: list[str]) -> Iterator[Row]:
    """Without the headers that joining several files leaves in the middle."""
    return (row for row in rows if row.cells != header)


def _is_rule(row: Row) -> bool:
    return not any(cell.strip("-=:") for cell in row.cells)


def _file_column(row: Row) -> int | None:
    return next((column for column, cell in enumerate(row.cells) if cell.lower().endswith(_IMAGE_ENDINGS)), None)


def _holds_pixels(row: Row) -> bool:
    values = [value for value in map(number, row.cells) if value is not None]
    numbered_columns = len(values) > LEAST_PIXELS and np.count_nonzero(np.diff(values) != 1) <= (len(values) > 16)
    return len(values) > max(len(row.cells) / 2, 1) and len(row.cells) > LEAST_PIXELS and not numbered_columns


def _plain(head: str) -> str:
    return re.sub(r"[\W_]", "", head.casefold())


def _column(header: list[str], heads: Sequence[str], where: str) -> int | None:
    """The column with the earliest of these names."""
    plain = list(map(_plain, header))
    for head in heads:
        if plain.count(head) > 1:
            raise InputError(f"{where} has two columns named '{head}'")
        if head in plain:
            return plain.index(head)
    return None


def _cell(row: Row, column: int, what: str, where: str) -> str:
    if column >= len(row.cells) or not row.cells[column]:
        raise InputError(f"{where}, line {row.line:,}: the {what} is missing")
    return row.cells[column]


def _label(cell: str) -> str:
    """A spreadsheet may write the label 3 as 3.0, and NumPy as 3.000e+00."""
    value = number(cell) if _DECIMAL.fullmatch(cell) else None
    return str(int(value)) if value is not None and value.is_integer() else cell


def _listed_files(entry: Entry, header: list[str], rows: list[Row], find: Finder) -> list[Part]:
    where, file_column = entry.where, _file_column(rows[0]) or 0
    check_limit(where, len(rows), MAX_GLYPHS, "rows")
    label_column, split_column = _column(header, LABEL_HEADS, where), _column(header, SPLIT_HEADS, where)
    if label_column is None:
        indexes = {column for column, head in enumerate(header) if _plain(head) in INDEX_HEADS}
        filled = {column for row in rows for column, cell in enumerate(row.cells) if cell}
        others = filled - {file_column, split_column}
        if len(others := others - indexes if len(others) > 1 else others) != 1:
            raise InputError(f"{where}: it is unclear which column holds the labels; name it 'label' in a header row")
        (label_column,) = others
    labels = [_label(_cell(row, label_column, "label", where)) for row in rows]
    if len(header) > max(label_column, file_column) and _label(header[label_column]) in labels:
        raise InputError(f"{where}: '{header[file_column]}', above line {rows[0].line}, is not an image file's name")
    files: dict[str, tuple[Entry, Row]] = {}
    for row in rows:
        name = _cell(row, file_column, "file", where)
        if (file := find(name.replace("\\", "/"))) is None:
            raise InputError(f"{where}, line {row.line:,}: there is no file '{name}' (paths start at the CSV's folder)")
        if (first := files.setdefault(file.where, (file, row))[1]) is not row:
            raise InputError(f"{where}, line {row.line:,}: '{name}' is already listed on line {first.line:,}")
    images = ImageFiles.read([file for file, _ in files.values()])
    splits = None if split_column is None else [_cell(row, split_column, "split", where) for row in rows]
    return _parts(entry, images.take, labels, splits)


def _pixel_rows(entry: Entry, header: list[str], rows: Iterator[Row]) -> list[Part]:
    where, first = entry.where, next(rows)
    width = len(first.cells)
    label_column = _column(header, LABEL_HEADS, where)
    if label_column is not None and len(header) != width:
        raise InputError(f"{where}, line {first.line:,}: {width:,} values, but the header has {len(header):,} columns")
    header = header if len(header) == width else []
    split_column = _column(header, SPLIT_HEADS, where)
    columns = _pixel_columns(header) or [
        column for column in range(width) if not header or _plain(header[column]) not in (*INDEX_HEADS, *SPLIT_HEADS)
    ]
    spare = set(range(width)) - {*columns, split_column}
    if label_column is None and _pixel_columns(header) and len(spare) == 1:
        (label_column,) = spare
    # Without a named label column, both ends are kept as text until it is clear which of them is a pixel.
    ends = [columns[0], columns[-1]] if label_column is None else [label_column]
    columns = [column for column in columns if column not in ends]
    count = len(columns) + len(ends) - 1
    side = math.isqrt(count)
    if side * side != count:
        raise InputError(f"{where}, line {first.line:,}: besides a label, {count:,} values are not a square image")
    pick, kept, pixels = operator.itemgetter(*columns), [], []
    for row in itertools.chain([first], rows):
        if len(row.cells) != width:
            raise InputError(
                f"{where}, line {row.line:,}: {len(row.cells):,} values, but line {first.line} has {width:,}"
            )
        kept.append(Row(row.line, [row.cells[column] for column in (*ends, split_column or 0)]))
        pixels.append(pixel_values(pick(row.cells), f"{where}, line {row.line:,}"))
        check_limit(where, len(pixels), MAX_GLYPHS, "rows")
    table, label_at = np.array(pixels), 0
    if label_column is None:
        label_at = _label_end([row.cells[0] for row in kept], [row.cells[1] for row in kept], where)
        corner = np.array([pixel_values([row.cells[1 - label_at]], f"{where}, line {row.line:,}") for row in kept])
        table = np.hstack([corner, table] if label_at else [table, corner])
    labels = [_label(_cell(row, label_at, "label", where)) for row in kept]
    splits = None if split_column is None else [_cell(row, len(ends), "split", where) for row in kept]
    return _parts(entry, table.reshape(-1, side, side).__getitem__, labels, splits)


def _pixel_columns(header: list[str]) -> list[int]:
    """The columns with numbered names, such as pixel12 or 3x4, in the order of their numbers."""
    patterns = [_DIGITS.sub("#", head.casefold()) for head in header]
    usual = max(set(patterns), key=Counter(patterns).__getitem__, default="")
    columns = [column for column, pattern in enumerate(patterns) if pattern == usual and "#" in usual]
    columns.sort(key=lambda column: [int(digits) for digits in _DIGITS.findall(header[column])])
    # Where every column is numbered, the label is one of them.
    return columns if LEAST_PIXELS <= len(columns) < len(header) - (header[:1] == [""]) else []


def _label_end(first: list[str], last: list[str], where: str) -> int:
    """Whether the labels come first (0) or last (1). The other end is a corner pixel: a number, and mostly paper."""
    texts = [np.mean([number(cell) is None for cell in end]) > 0.5 for end in (first, last)]
    counts = [Counter(end) for end in (first, last)]
    constant = [max(count.values()) >= 0.8 * len(first) for count in counts]
    few = [len(count) <= len(first) / 2 and 2 * len(count) <= len(other) for count, other in (counts, counts[::-1])]
    for looks_like_labels in (texts, constant[::-1], few):
        if looks_like_labels[0] != looks_like_labels[1]:
            return int(looks_like_labels[1])
    raise InputError(f"{where}: it is unclear if the labels come first or last; add a header that names one 'label'")


def _parts(entry: Entry, take: Callable[[Any], Any], labels: list[str], splits: list[str] | None) -> list[Part]:
    if splits is None:
        return [Part(entry.where, take(np.arange(len(labels))), np.array(labels), role_of(entry.path.name))]
    roles = split_roles(set(splits))
    if unknown := sorted(set(splits) - roles.keys()):
        known = ", ".join(["train", "test", *sorted(VALIDATION_NAMES)])
        raise InputError(f"{entry.where}: the split '{unknown[0]}' is none of {known}")
    chosen = {role: np.flatnonzero([roles[split] == role for split in splits]) for role in set(roles.values())}
    return [Part(entry.where, take(rows), np.array(labels)[rows], role) for role, rows in chosen.items()]
