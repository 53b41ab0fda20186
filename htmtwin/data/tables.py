"""CSV files as rows of cells, however a spreadsheet saved them."""

import contextlib
import csv
import io
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from htmtwin.data.limits import MAX_FILE_BYTES, check_limit, decoding
from htmtwin.data.listing import Entry
from htmtwin.errors import InputError

SUFFIXES = {".csv", ".tsv"}
SEPARATORS = ",;\t| "
HEAD_LINES = 40

_BYTES = {str(value): value for value in range(256)}  # several times faster than parsing each cell


class Row(NamedTuple):
    """A line that is not empty, without the spaces around its cells or the empty cells at its end."""

    line: int
    cells: list[str]


def read_rows(entry: Entry) -> Iterator[Row]:
    """The rows of a table, one at a time."""
    check_limit(entry.where, entry.size, MAX_FILE_BYTES, "bytes")
    with decoding(entry.where, "a CSV file"), entry.open() as file:
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        try:
            with io.TextIOWrapper(file, encoding, newline="") as text:
                lines = _bounded_lines(text, entry.where)
                head = list(itertools.islice(lines, HEAD_LINES))
                reader = csv.reader(itertools.chain(head, lines), delimiter=_separator(head), skipinitialspace=True)
                for cells in reader:
                    cells = list(map(str.strip, cells))
                    while cells and not cells[-1]:
                        cells.pop()
                    if cells:
                        yield Row(reader.line_num, cells)
        except UnicodeError:
            raise InputError(f"{entry.where} is not UTF-8 text; save it as 'CSV UTF-8'") from None


def pixel_values(cells: Sequence[str], where: str) -> NDArray[Any]:
    """Cells as numbers, with a decimal point or a decimal comma."""
    with contextlib.suppress(KeyError):
        return np.frombuffer(bytes(map(_BYTES.__getitem__, cells)), np.uint8)
    try:
        values = np.array(cells, dtype=np.float64)
    except ValueError:
        values = np.array([number(cell) for cell in cells], dtype=np.float64)
    if len(wrong := np.flatnonzero(~(np.abs(values) <= 65535))):
        raise InputError(f"{where}: '{cells[wrong[0]][:40]}' is not a pixel value")
    return values.astype(np.float32)


def number(cell: str) -> float | None:
    """A cell's value, or None if it is text."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def _bounded_lines(text: io.TextIOBase, where: str) -> Iterator[str]:
    limit = 16 << 20
    while line := text.readline(limit + 1):
        check_limit(where, len(line), limit, "characters in a line")
        yield line


def _separator(head: Iterable[str]) -> str:
    """The separator that gives the most lines the same number of cells. csv.Sniffer is thrown by a title or a note."""

    def agreement(separator: str) -> tuple[float, int]:
        try:
            widths = [len(cells) for cells in csv.reader(head, delimiter=separator) if len(cells) > 1]
        except csv.Error:
            return 0, 0
        usual = max(set(widths), key=widths.count, default=0)
        # Spaces also pad other separators and sit inside names, so they count for less.
        return widths.count(usual) * (0.4 if separator == " " else 1), separator != ","

    return max(SEPARATORS, key=agreement)
