"""The one reader of tables: a header and records, however a spreadsheet, a script or an instrument saved them."""

import contextlib
import csv
import gzip
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from htmtwin.data.formats.listing import Entry
from htmtwin.data.limits import MAX_FILE_BYTES, check_limit, decoding
from htmtwin.errors import InputError
from htmtwin.text import open_text

ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
SEPARATORS = ",;\t| "
HEAD_LINES = 40
LONGEST_PREAMBLE = 1000  # rows of settings that an instrument may write above the header
DIALECT_SAMPLE = 1 << 16  # characters
LONGEST_LINE = 16 << 20

_BYTES = {str(value): value for value in range(256)}  # several times faster than parsing each cell
_DECIMAL = re.compile(r"[0-9]+(?:\.0+|,00?|(?:[.,][0-9]+)?[eE][+-][0-9]+)")
_UNIT = re.compile(r"|\(.*\)|\[.*\]")
_NO_CONTENT = re.compile(r"```.*|[-=:+]{3,}")  # a fence that was copied with the table, or a rule under its header


class Row(NamedTuple):
    """A line that is not empty, without the spaces around its cells or the empty cells at its end.

    `width` counts those empty cells too.
    """

    line: int
    cells: list[str]
    width: int = 0
    separator: str = ","


class Table(NamedTuple):
    """`header` has each column's heading in its place, or is empty. `rows` can be gone through once."""

    header: list[str]
    rows: Iterator[Row]
    separator: str = ","


HeaderTest = Callable[[Row, Row], bool]  # of a row, and the one below it


def read_table(
    entry: Entry, is_record: Callable[[Row], bool], is_header: HeaderTest | None = None, *, comments: bool = True
) -> Table:
    """The rows from the first record on, and the headings above it. Titles and repeated headers are passed over.

    The header is the last row of several cells above the records, unless `is_header` knows one. Units below it are
    joined to it. With `comments`, a row that begins with # is no record, but may be the header, as NumPy writes it.
    """
    rows = read_rows(entry)
    head = list(itertools.islice(rows, LONGEST_PREAMBLE if is_header else HEAD_LINES))

    def is_comment(row: Row) -> bool:
        return comments and row.cells[0].startswith("#")

    records = [at for at, row in enumerate(head) if not is_comment(row) and is_record(row)]
    start, headers = _known_header(head, records, is_header) or _last_header(head, records)
    repeats = [row.cells for row in headers]
    body = (row for row in itertools.chain(head[start:], rows) if row.cells not in repeats and not is_comment(row))
    sample = list(itertools.islice(body, HEAD_LINES))
    if not sample:
        return Table([], iter(()))
    return Table(_headings(headers, sample), itertools.chain(sample, body), sample[0].separator)


def _known_header(head: list[Row], records: list[int], is_header: HeaderTest | None) -> tuple[int, list[Row]] | None:
    """Where the records start, and the rows of the header. A header is no row in the midst of like records."""
    for at, (row, below) in enumerate(itertools.pairwise(head)):
        if is_header and is_header(row, below):
            if at - 1 in records and head[at - 1].line == row.line - 1 and _shape(head[at - 1]) == _shape(below):
                return None
            units = itertools.takewhile(
                lambda each: each not in records and _is_text(head[each]), range(at + 1, len(head))
            )
            headers = [row, *(head[each] for each in units)]
            return at + len(headers), [row, *(each for each in headers[1:] if not each.cells[0].startswith("#"))]
    return None


def _last_header(head: list[Row], records: list[int]) -> tuple[int, list[Row]]:
    start = records[0] if records else len(head)
    above = [row for row in head[:start] if len(row.cells) > 1]
    above = [row for row in above if not row.cells[0].startswith("#")] or above
    return start, above[-2:] if above and all(map(_UNIT.fullmatch, above[-1].cells)) else above[-1:]


def _shape(row: Row) -> list[bool]:
    return [number(cell) is None for cell in row.cells]


def _is_text(row: Row) -> bool:
    return not any(map(str.isdigit, "".join(row.cells))) or row.cells[0].startswith("#")


def _headings(headers: list[Row], records: list[Row]) -> list[str]:
    """One heading for each column. R leaves out that of the row names, and NumPy puts a # before the first."""
    if not headers:
        return []
    joined = itertools.zip_longest(*(row.cells for row in headers), fillvalue="")
    headings, width = [" ".join(parts).strip() for parts in joined], min(len(row.cells) for row in records[:2])
    if len(headings) > width and records[0].separator == " ":  # a space also parts a heading from its unit
        headings = re.sub(r"\n(?=[(\[])", " ", "\n".join(headings)).split("\n")
    if headings[0] == "#" and len(headings) > width:
        return headings[1:]
    if width == headers[0].width + 1 and len({row.cells[0] for row in records}) == len(records):
        ends_in_a_note = number(records[0].cells[-1]) is None and records[0].cells[0] != "1"
        return headings if ends_in_a_note else ["", *headings]
    return headings


def read_rows(entry: Entry) -> Iterator[Row]:
    """The rows of a table, which may be gzipped, one at a time."""
    import clevercsv

    check_limit(entry.where, entry.size, MAX_FILE_BYTES, "bytes")
    with (
        decoding(entry.where, "a CSV file"),
        entry.open() as file,
        open_text(gzip.open(file) if entry.suffix == ".gz" else file, entry.where) as text,  # type: ignore[arg-type]
    ):
        lines = _bounded_lines(text, entry.where)
        head = list(itertools.islice(lines, HEAD_LINES))
        # Under a first line such as 'time,value', the spaces are inside cells, as in a date.
        unspaced = head and re.fullmatch(r"\S+[,;|]\S+\s*", head[0])
        separators = list(SEPARATORS.replace(" ", "") if unspaced else SEPARATORS)
        dialect = clevercsv.Sniffer().sniff("".join(head)[:DIALECT_SAMPLE], separators)
        separator = (dialect and dialect.delimiter) or ","
        reader = csv.reader(itertools.chain(head, lines), delimiter=separator, skipinitialspace=True)
        for cells in reader:
            cells, width = list(map(str.strip, cells)), len(cells)
            while cells and not cells[-1]:
                cells.pop()
            if cells and not _NO_CONTENT.fullmatch("".join(cells[:8])):
                yield Row(reader.line_num, cells, width, separator)


def pixel_values(cells: Sequence[str], where: str, limit: float = 65535) -> NDArray[Any]:
    """Cells as numbers, with a decimal point or a decimal comma."""
    with contextlib.suppress(KeyError):
        return np.frombuffer(bytes(map(_BYTES.__getitem__, cells)), np.uint8)
    try:
        values = np.array(cells, dtype=np.float64)
    except ValueError:
        values = np.array([number(cell) for cell in cells], dtype=np.float64)
    if len(wrong := np.flatnonzero(~(np.abs(values) <= limit))):
        raise InputError(f"{where}: '{cells[wrong[0]][:40]}' is not a pixel value")
    return values.astype(np.float32)


def number(cell: str) -> float | None:
    """A cell's value, or None if it is text."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def label_in(cell: str) -> str:
    """A spreadsheet may write the label 3 as 3.0, NumPy as 3.000e+00, and a Japanese keyboard as a wide digit."""
    cell = unicodedata.normalize("NFKC", cell) if cell.isdecimal() else cell
    value = number(cell) if _DECIMAL.fullmatch(cell) else None
    return str(int(value)) if value is not None and value.is_integer() else cell


def plain(head: str) -> str:
    return re.sub(r"[\W_]", "", head.casefold())


def find_column(header: list[str], headings: Sequence[str], where: str) -> int | None:
    """The column with the earliest of these names."""
    names = list(map(plain, header))
    for head in headings:
        if names.count(head) > 1:
            raise InputError(f"{where} has two columns named '{head}'")
        if head in names:
            return names.index(head)
    return None


def filled_cell(row: Row, column: int, what: str, where: str) -> str:
    if column >= len(row.cells) or not row.cells[column]:
        raise InputError(f"{where}, line {row.line:,}: the {what} is missing")
    return row.cells[column]


def _bounded_lines(text: TextIO, where: str) -> Iterator[str]:
    total, min_limit = 0, min(LONGEST_LINE, MAX_FILE_BYTES)
    while line := text.readline(LONGEST_LINE + 1):
        if (total := total + len(line)) > min_limit:
            check_limit(where, len(line), LONGEST_LINE, "characters in a line")
            check_limit(where, total, MAX_FILE_BYTES, "characters unpacked")
        yield line
