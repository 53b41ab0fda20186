"""Tables with a row of pixels for each image, and the labels in a column, one-hot or in a second file."""

import itertools
import math
import operator
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.data.formats.columns import read_columns
from htmtwin.data.formats.listing import Entry
from htmtwin.data.formats.summaries import summary_name, summary_rows
from htmtwin.data.formats.tables import Row, filled_cell, find_column, label_in, number, pixel_values, plain, read_rows
from htmtwin.data.limits import MAX_CLASSES, MAX_GLYPHS, check_limit
from htmtwin.errors import InputError
from htmtwin.progress import announce

LABEL_COLUMNS = (
    *("label", "labels", "class", "classname", "target", "y"),
    *("character", "char", "letter", "digit", "category", "text"),
)
SPLIT_COLUMNS = ("split", "set", "subset", "usage")
INDEX_COLUMNS = ("", "id", "index", "unnamed0")
LEAST_PIXELS = 4

_DIGITS = re.compile(r"[0-9]{1,9}")
_LABEL_FILE = re.compile(r"label|target|(?<![a-z])y(?![a-z])", re.IGNORECASE)


def holds_pixels(row: Row) -> bool:
    """Whether a row is mostly numbers, and not the 0, 1, 2… with which pandas heads its columns."""
    values = [value for value in map(number, row.cells) if value is not None]
    numbered_columns = len(values) > LEAST_PIXELS and np.count_nonzero(np.diff(values) != 1) <= (len(values) > 16)
    return len(values) > max(len(row.cells) / 2, 1) and len(row.cells) > LEAST_PIXELS and not numbered_columns


def holds_only_labels(entry: Entry) -> bool:
    """Whether a file is named as a table's labels, and is too narrow for images or is one-hot."""
    if not _LABEL_FILE.search(entry.path.name):
        return False
    rows = [row for row in itertools.islice(read_rows(entry), 20) if holds_pixels(row)]
    return all(sorted(filter(None, (number(cell) for cell in row.cells))) == [1] for row in rows)


def read_pixel_rows(
    entry: Entry, header: list[str], rows: Iterator[Row], beside: Sequence[Entry]
) -> tuple[NDArray[Any], list[str], list[str] | None]:
    """Square images, their labels and, if a column gives it, each one's split. Labels may lie `beside` the table."""
    where, first = entry.where, next(rows)
    width, rows = len(first.cells), _without_named_summaries(itertools.chain([first], rows), where)
    label_column = find_column(header, LABEL_COLUMNS, where)
    if label_column is not None and len(header) != width:
        raise InputError(f"{where}, line {first.line:,}: {width:,} values, but the header has {len(header):,} columns")
    header = header if len(header) == width and any(map(plain, header[1:])) else []
    split_column = find_column(header, SPLIT_COLUMNS, where)
    usable = [at for at in range(width) if not header or plain(header[at]) not in INDEX_COLUMNS + SPLIT_COLUMNS]
    numbered = _pixel_columns(header)
    spare = [column for column in usable if column not in numbered]
    if label_column is None and numbered and len(spare) == 1:
        (label_column,) = spare
    hot = [column for column in spare if number(first.cells[column]) is not None]
    columns = (
        numbered + hot if numbered and label_column is None else [c for c in numbered or usable if c != label_column]
    )
    # Without a named label column, both ends are kept as text until it is clear which of them is a pixel.
    unsure = label_column is None and not numbered and _is_square(len(columns) - 1)
    texts = [columns.pop(0), columns.pop()] if unsure else [] if label_column is None else [label_column]
    if label_column is not None and not _is_square(len(columns)):
        raise InputError(
            f"{where}, line {first.line:,}: besides a label, {len(columns):,} values are not a square image"
        )
    table, kept = _read(rows, columns, [*texts, split_column or 0], first, where)
    splits = None if split_column is None else [filled_cell(row, len(texts), "split", where) for row in kept]
    if texts:
        at = _label_end([row.cells[0] for row in kept], [row.cells[1] for row in kept], where) if unsure else 0
        if unsure:
            corner = np.array([pixel_values([row.cells[1 - at]], f"{where}, line {row.line:,}") for row in kept])
            table = np.hstack([corner, table] if at else [table, corner])
        labels = [label_in(filled_cell(row, at, "label", where)) for row in kept]
        _check_no_stray_label(labels, kept, where)
    elif _is_square(len(columns)):
        labels = _labels_beside(entry, beside, len(table))
    else:
        table, labels = _split_one_hot(table, [header[column] for column in columns if header], first, where)
    side = math.isqrt(table.shape[1])
    return table.reshape(-1, side, side), labels, splits


def _is_square(count: int) -> bool:
    return count >= LEAST_PIXELS and math.isqrt(count) ** 2 == count


def _read(rows: Iterator[Row], numbers: list[int], texts: list[int], first: Row, where: str) -> tuple[Any, list[Row]]:
    """Some columns as a table of numbers, and others as rows of text."""
    pick, kept, values = operator.itemgetter(*numbers), [], []
    for row in rows:
        if len(row.cells) != len(first.cells):
            raise InputError(
                f"{where}, line {row.line:,}: {len(row.cells):,} values, but line {first.line} has {len(first.cells):,}"
            )
        kept.append(Row(row.line, [row.cells[column] for column in texts]))
        values.append(pixel_values(pick(row.cells), f"{where}, line {row.line:,}", 1e30))
        check_limit(where, len(values), MAX_GLYPHS, "rows")
    if not values:
        raise InputError(f"{where} holds no images")
    table = np.array(values)
    some_columns = table[:, :: table.shape[1] // 64 | 1]
    summaries = summary_rows(some_columns, np.zeros(len(table), dtype=bool), np.ones(len(table), dtype=bool))
    for row in itertools.compress(kept, summaries):
        announce(f"{where}: line {row.line:,} sums up the others, so it is left out")
    return table[~summaries], list(itertools.compress(kept, ~summaries))


def _without_named_summaries(rows: Iterator[Row], where: str) -> Iterator[Row]:
    """A class may be named 'sum', but then it has more than one row."""
    named: dict[str, list[Row]] = {}
    for row in rows:
        if name := summary_name(row):
            named.setdefault(name, []).append(row)
        else:
            yield row
    for name, alike in named.items():
        if len(alike) > 1 and "total" not in name.lower():
            yield from alike
        else:
            announce(f"{where}: the row '{name}' on line {alike[0].line:,} is no image, so it is left out")


def _check_no_stray_label(labels: list[str], rows: list[Row], where: str) -> None:
    """A lone word among numbered labels is a summary or a missing value, and would become a class."""
    counts = Counter(labels)
    words = [label for label in counts if number(label) is None or label.lstrip("+-").isalpha()]  # NaN too
    repeated = sum(count for count in counts.values() if count > 1)
    if words and all(counts[word] == 1 for word in words) and 2 * repeated > len(labels):
        line = rows[labels.index(words[0])].line
        raise InputError(f"{where}, line {line:,}: '{words[0][:40]}' labels one row, where the others have numbers")


def _pixel_columns(header: list[str]) -> list[int]:
    """The columns with numbered names, such as pixel12 or 3x4, in the order of their numbers."""
    patterns = [_DIGITS.sub("#", head.casefold()) for head in header]
    usual = max(set(patterns), key=Counter(patterns).__getitem__, default="")
    columns = [column for column, pattern in enumerate(patterns) if pattern == usual and "#" in usual]
    columns.sort(key=lambda column: [int(digits) for digits in _DIGITS.findall(header[column])])
    # Where every column is numbered, a label may be one of them.
    return columns if _is_square(len(columns)) else []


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


def is_one_hot(table: NDArray[Any]) -> bool:
    return table.shape[1] > 1 and bool(((table != 0).sum(axis=1) == 1).all() and (table.max(axis=1) == 1).all())


def _split_one_hot(table: NDArray[Any], headings: list[str], first: Row, where: str) -> tuple[NDArray[Any], list[str]]:
    """The largest square image that leaves one-hot columns after or before it."""
    width = table.shape[1]
    for side in range(math.isqrt(width), max(1, math.isqrt(max(width - MAX_CLASSES, 0))), -1):
        classes = width - side * side
        for hot, pixels in ((np.s_[side * side :], np.s_[: side * side]), (np.s_[:classes], np.s_[classes:])):
            if is_one_hot(table[:, hot]) and np.ptp(table[:, hot], axis=0).any():
                return table[:, pixels], _one_hot_labels(table[:, hot], headings[hot])
    raise InputError(
        f"{where}, line {first.line:,}: besides a label, {width - 1:,} values are not a square image, "
        "and no columns at either end are one-hot labels"
    )


def _one_hot_labels(table: NDArray[Any], headings: list[str]) -> list[str]:
    """Classes go by their columns' numbers or, under headings such as is_A and is_B, by what differs in those."""
    shared = re.sub(r"[^\W_]*$", "", os.path.commonprefix(headings))  # noqa: RUF071
    names = [head.removeprefix(shared) for head in headings]
    if not names or any(_DIGITS.search(name) for name in names):
        numbers = [str(int(digits[-1])) for name in names if (digits := _DIGITS.findall(name))]
        # Numbers that only go on counting the pixels' columns name nothing.
        names = numbers if numbers[:1] in (["0"], ["1"]) else list(map(str, range(table.shape[1])))
    return [names[column] for column in table.argmax(axis=1)]


def _labels_beside(entry: Entry, beside: Sequence[Entry], count: int) -> list[str]:
    files = [other for other in beside if other.where != entry.where and other.split == entry.split]
    files = [other for other in files if other.path.parent == entry.path.parent and _LABEL_FILE.search(other.path.name)]
    if len(files) > 1:
        files = [other for other in files if other.path.name[:3] == entry.path.name[:3]] or files
    if len(files) != 1:
        found = " and ".join(other.path.name for other in files[:2]) or "none"
        raise InputError(
            f"{entry.where} has only pixels, so one file with 'label' in its name must lie beside it; found {found}"
        )
    return _read_labels(files[0], count)


def _read_labels(entry: Entry, count: int) -> list[str]:
    """A table of `count` labels, plain or one-hot."""
    rows = [row.cells for row in itertools.islice(read_rows(entry), MAX_GLYPHS + 1)]

    def is_header(row: Row, below: Row) -> bool:
        """A heading that was taken for a label would give every image its neighbour's."""
        named = any(plain(cell) in LABEL_COLUMNS and len(cell) > 1 for cell in row.cells)
        stands_out = len(rows) == count + 1 or (number(row.cells[-1]) is None and number(below.cells[-1]) is not None)
        return named or (row.cells == rows[0] and stands_out and rows.count(rows[0]) == 1)

    columns = read_columns(entry, lambda row: True, is_header, comments=False)
    if (found := len(columns[0].cells) if columns else 0) != count:
        raise InputError(f"{entry.where} must have {count:,} rows, one for each image, but has {found:,}")
    columns = [column for column in columns if not (column.is_counter and count > 2)] or columns
    headings = [column.heading for column in columns]
    if (place := find_column(headings, LABEL_COLUMNS, entry.where)) is not None or len(columns) == 1:
        if "" in (column := columns[place or 0]).cells:
            raise column.error(column.cells.index(""), "the label is missing")
        return list(map(label_in, column.cells))
    if not is_one_hot(table := np.transpose([column.values for column in columns])):
        raise InputError(
            f"{entry.where} is not one-hot, and it is unclear which column holds the labels; name it 'label'"
        )
    return _one_hot_labels(table, headings if all(headings) else [])
