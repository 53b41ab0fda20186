"""A narrow table as its columns: device measurements, a lexicon, or a sensor's readings."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from htmtwin.data.formats.listing import Entry, file_entry
from htmtwin.data.formats.summaries import SUMMARY_NAME, summary_rows
from htmtwin.data.formats.tables import HeaderTest, Row, Table, read_table
from htmtwin.data.limits import check_limit
from htmtwin.errors import InputError
from htmtwin.progress import announce

MAX_ROWS, MAX_CELLS = 2_000_000, 100_000_000
MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}

_QUANTITY = re.compile(
    r"([-+−]?[.,]?\d(?:[\d.,'’]|\s(?=\d{3}\b))*(?:[eE][-+]?\d+)?|inf\b)\s*([^\W\d_]*)", re.IGNORECASE
)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(?:[^\d{mark}]\d*)?") for mark in ".,"}
_PLAIN = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?", re.ASCII)
_EMPTY, _NUMBER, _CODE, _WORD = range(4)


def quantity(cell: str) -> tuple[str, str] | None:
    """A cell such as '1,5 kΩ' as its digits and its unit, which may be empty."""
    found = _QUANTITY.fullmatch(cell)
    return (re.sub(r"[\s'’]", "", found[1]).replace("−", "-"), found[2]) if found else None


@dataclass(frozen=True, eq=False)
class Column:
    """`place` counts from 0. `values` is NaN where a cell is no number, and `units` has what follows each number."""

    where: str
    place: int
    heading: str
    cells: Sequence[str]
    lines: Sequence[int]
    values: NDArray[np.float64]
    units: Sequence[str]

    @property
    def name(self) -> str:
        """How a message names it."""
        return f"'{self.heading[:40]}'" if self.heading else f"column {self.place + 1} ('{self.cells[0][:20]}', …)"

    @property
    def is_counter(self) -> bool:
        """Whether it only numbers the rows, from 0 or 1."""
        padded = len(self.cells[0]) > 1 and self.cells[0].isdecimal()  # 001 is a code
        return len(self.values) > 1 and self.values[0] in (0, 1) and not padded and all(np.diff(self.values) == 1)

    def numbers(self, what: str, *, missing: bool = False, units: bool = False) -> NDArray[np.float64]:
        """`values`, if every cell is a number or, as allowed, is `missing` or a number with one of the `units`."""
        wrong = np.isnan(self.values)
        for row in np.flatnonzero(wrong if units else wrong | np.array(self.units, dtype=bool)).tolist():
            if (found := quantity(self.cells[row])) and _GROUPED[","].fullmatch(found[0]) and wrong[row]:
                raise self.error(row, f"{what} may be thousands or a fraction, so write it plainly")
            if not (missing and self.cells[row].casefold() in MISSING):
                raise self.error(row, f"{what} must be a number")
        return self.values

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.where}, line {self.lines[row]:,}: {problem}; got '{self.cells[row][:40]}'")


def read_columns(
    source: Path | Entry,
    is_record: Callable[[Row], bool],
    is_header: HeaderTest | None = None,
    *,
    comments: bool = True,
) -> list[Column]:
    """The columns of `read_table` that are not empty, without the rows that sum up others."""
    entry = file_entry(source) if isinstance(source, Path) else source
    table = read_table(entry, is_record, is_header, comments=comments)
    return next(_blocks(table, entry.where, MAX_ROWS + 1, whole=True), [])


def read_column_blocks(path: Path, is_record: Callable[[Row], bool], rows: int) -> Iterator[list[Column]]:
    """`read_columns` for so many rows at a time, of a table of any length. Only a labelled row may sum up others."""
    return _blocks(read_table(file_entry(path), is_record), str(path), rows, whole=False)


def _blocks(table: Table, where: str, size: int, *, whole: bool) -> Iterator[list[Column]]:
    point = None
    # Tuples, since the garbage collector would walk through lists again and again.
    while block := [(row.line, tuple(row.cells)) for row in itertools.islice(table.rows, size)]:
        check_limit(where, len(block), MAX_ROWS, "rows")
        lines, rows = [line for line, _ in block], [cells for _, cells in block]
        check_limit(where, len(rows) * max(map(len, rows)), MAX_CELLS, "cells")
        cells = list(itertools.zip_longest(*rows, fillvalue=""))
        # Columns repeat their cells, so each different one is parsed once. Plain numbers need only NumPy.
        marked = [_plain_number(column) for column in cells]
        others = (column for column, plain in zip(cells, marked, strict=True) if not plain)
        parsed = {cell: quantity(cell) or ("nan", "") for cell in {*itertools.chain(*others), *filter(None, marked)}}
        point = _decimal_mark([digits for digits, _ in parsed.values()], table.separator) or point
        value_of = {cell: _value(digits, point) for cell, (digits, _) in parsed.items()}
        kind_of = {cell: _kind(cell, *found) for cell, found in parsed.items()}
        values, kinds = np.empty((len(cells), len(rows))), np.full((len(cells), len(rows)), _NUMBER)
        for place, column in enumerate(cells):
            values[place] = list(map(float if marked[place] else value_of.__getitem__, column))
            kinds[place] = _NUMBER if marked[place] else list(map(kind_of.__getitem__, column))
        kept = ~_summaries(rows, values.T, kinds.T, unlabelled=whole)
        if not kept.all():
            announce(
                f"{where}: left out {np.sum(~kept):,} row(s) that sum up others, from line {lines[kept.argmin()]:,}"
            )
        lines, columns = list(itertools.compress(lines, keep := kept.tolist())), []
        for place, column in enumerate(cells):
            heading, texts = "".join(table.header[place : place + 1]), list(itertools.compress(column, keep))
            units = [""] * len(texts) if marked[place] else [parsed[cell][1] for cell in texts]
            columns += [Column(where, place, heading, texts, lines, values[place, kept], units)] * any(texts)
        if columns:
            yield columns


def _plain_number(column: Sequence[str]) -> str | None:
    """If a column has only numbers as Python writes them, one that shows any point in them to be a decimal mark."""
    if not all(map(_PLAIN.fullmatch, column)):
        return None
    if "." not in "".join(column):
        return column[0]
    return next((cell for cell in column if "." in cell and not _GROUPED["."].fullmatch(cell)), None)


def _decimal_mark(numbers: list[str], separator: str) -> str | None:
    """The mark that the table's other numbers show, so that 1,500 can be told from 1.500. None if they do not."""
    marked = ((text, max(".,", key=text.rfind)) for text in numbers if "." in text or "," in text)
    marks = {mark for text, mark in marked if text.count(mark) == 1 and not _GROUPED[mark].fullmatch(text)}
    if not marks and separator == ";" and any("," in text for text in numbers):
        return ","
    return marks.pop() if len(marks) == 1 else None


def _value(digits: str, point: str | None) -> float:
    for mark, grouped in _GROUPED.items():
        if mark in digits and mark != point and grouped.fullmatch(digits):
            if point or len(re.findall("[.,]", digits)) > 1:
                digits = digits.replace(mark, "")
            elif mark == ",":
                return np.nan
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        return np.nan


def _kind(cell: str, digits: str, unit: str) -> int:
    if digits != "nan" and not unit:
        return _NUMBER
    return _EMPTY if cell.casefold() in MISSING else _CODE if any(map(str.isdigit, cell)) else _WORD


def _summaries(
    rows: list[tuple[str, ...]], values: NDArray[np.float64], kinds: NDArray[np.int64], *, unlabelled: bool
) -> NDArray[np.bool_]:
    """A label is text where a column usually has something plainer. A column of occasional notes holds none."""
    usual = np.array([np.bincount(column).argmax() for column in kinds.T])
    labels = (kinds > np.maximum(usual, _NUMBER)) & ((usual != _EMPTY) | (np.arange(len(usual)) == 0))
    # One number alone is too often the sum of the others by chance, unless a word stands beside it.
    suspects = np.isfinite(values).sum(axis=1) + (kinds == _WORD).any(axis=1) > 1
    found = summary_rows(values, labels.any(axis=1), suspects & unlabelled)
    for row, place in np.argwhere(labels):
        name = rows[row][place].strip("0123456789.,- ")  # a spreadsheet writes '25 Average'
        found[row] |= len(usual) > 1 and SUMMARY_NAME.fullmatch(name) is not None
    return found
