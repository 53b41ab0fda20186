"""A sensor's table: a column of readings, and perhaps their times."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from htmtwin.data.formats.columns import MISSING, Column, quantity, read_column_blocks
from htmtwin.data.formats.tables import Row, plain
from htmtwin.errors import InputError, suggestion
from htmtwin.progress import announce

BLOCK_ROWS = 10_000
DAY = 86_400
# Clocks are put back now and then, and a time with no date goes back every midnight. More than this is disorder.
MOST_STEPS_BACK = 0.1
# Seconds since 1970 lie here from 1990 to 2100, and a spreadsheet's days since 1900 there.
EPOCH_SECONDS, SPREADSHEET_DAYS = (6.3e8, 4.1e9), (32_874, 73_051)

_CLOCK = re.compile(
    r"T?(?<!\d)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?\s*(?:z|utc|[-+]\d\d:?\d\d)?", re.I
)
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}|\d\d?[-. ]+[^\W\d]{3,9}[-. ,]+\d{2,4}|[^\W\d]{3,9}\.? \d\d?,? \d{4}")
_TIME_HEADING = re.compile(r"(?<![a-z])(time|timestamp|date|datetime|epoch|elapsed|millis|zeit|datum)(?![a-z])", re.I)

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Readings:
    """Some rows. A missing value is NaN. `seconds` is the time of day, and `times` are as the file has them."""

    values: Floats
    seconds: Floats
    times: Sequence[str]
    lines: Sequence[int]


def read_series(path: Path, column: str | None = None) -> Iterator[Readings]:
    """A table's rows in its own order, a block at a time. `column` is the readings' heading, or their number from 1."""
    order, value, clocks, units = _Order(), None, list[Column](), set[str]()
    for columns in read_column_blocks(path, _is_record, rows=BLOCK_ROWS):
        if value is None:
            value, clocks = _choose_columns(columns, column)
        # A column that is empty all through a block is not in it.
        found, lines = {each.place: each for each in columns}, columns[0].lines
        values = _values(found[value.place], units) if value.place in found else np.full(len(lines), np.nan)
        parts = [found[clock.place].cells for clock in clocks if clock.place in found]
        times = [" ".join(cells) for cells in zip(*parts, strict=True)] or [""] * len(lines)
        moments = _moments(found.get(clocks[0].place) if clocks else None, times)
        if clocks and len(untimed := np.flatnonzero(np.isnan(moments[:, 0]) & ~np.isnan(values))):
            raise InputError(f"{path}, line {lines[untimed[0]]:,}: expected a time; got '{times[untimed[0]][:40]}'")
        order.follow(moments[:, 1:], lines)
        yield Readings(values, np.nan_to_num(moments[:, 0]), times, lines)
    if value is None:
        raise InputError(f"{path} has no numbers; lines of symbols need a design such as 'sequence'")
    order.judge(path)


def _is_record(row: Row) -> bool:
    """A title may well have a date in it, so a time with no number is a record only in a row of several cells."""
    return any(map(quantity, row.cells)) or (row.width > 1 and _moment(row.cells[0]) is not None)


def _choose_columns(columns: list[Column], wanted: str | None) -> tuple[Column, list[Column]]:
    """The readings, and the time, which may be a column of dates and one of clocks."""
    named = None if wanted is None else _named(columns, wanted)
    others = [each for each in columns if each is not named]
    written = [each for each in others if _mostly(each, _moment)]
    numeric = [each for each in others if each not in written and _mostly(each, quantity)]
    dates, clocks = ([each for each in written if _mostly(each, part.search)][:1] for part in (_DATE, _CLOCK))
    times = clocks if clocks and _mostly(clocks[0], _DATE.search) else dates + clocks
    counted = [each for each in numeric if _TIME_HEADING.search(each.heading)]
    counted = counted or [each for each in numeric[:1] if not each.is_counter and (np.diff(each.values) > 0).all()]
    if not times and (named or len(numeric) > 1):
        times = counted[:1]
    if named:
        return named, times
    numeric = [each for each in numeric if each not in times]
    numeric = [each for each in numeric if not each.is_counter] or numeric
    numeric = [each for each in numeric if plain(each.heading) == "value"] or numeric
    if not numeric:
        raise InputError(
            f"{columns[0].where} has no column of numbers; lines of symbols need a design such as 'sequence'"
        )
    if len(numeric) > 1:
        names = ", ".join(each.name for each in numeric[:8])
        raise InputError(
            f"{columns[0].where} has numbers in {names}; say which are the readings with `stream --column`"
        )
    return numeric[0], times


def _named(columns: list[Column], wanted: str) -> Column:
    found = [each for each in columns if each.heading.casefold() == wanted.strip().casefold()]
    found = found or [each for each in columns if str(each.place + 1) == wanted.strip()]
    if len(found) != 1:
        advice = suggestion(wanted, [each.heading or str(each.place + 1) for each in columns])
        raise InputError(f"{columns[0].where} has {len(found) or 'no'} columns called '{wanted}'; {advice}")
    return found[0]


def _mostly(column: Column, test: Callable[[str], object]) -> bool:
    cells = [cell for cell in column.cells if cell.casefold() not in MISSING][:100]
    return 2 * sum(test(cell) is not None for cell in cells) >= max(1, len(cells))


def _values(column: Column, units: set[str]) -> Floats:
    values = column.numbers("a reading", missing=True, units=True)
    for row in np.flatnonzero(np.array(column.units, dtype=bool) | np.isinf(values)).tolist():
        units.add(column.units[row])
        if np.isinf(values[row]) or len(units) > 1:
            raise column.error(row, "readings must be finite, and in one unit")
    return values


def _moments(column: Column | None, times: list[str]) -> Floats:
    """For each row its time of day, and its place in time with the month read first and with the day read first."""
    if column is None:
        return np.full((len(times), 3), np.nan)
    if _mostly(column, _moment) or not _mostly(column, quantity):
        return np.array([_moment(time) or (np.nan,) * 3 for time in times])
    counts = column.numbers("a time", missing=True, units=True)
    typical, seconds = np.nanmedian(counts), counts * 0
    for unit in (1, 1e3, 1e6, 1e9):
        if EPOCH_SECONDS[0] < typical / unit < EPOCH_SECONDS[1]:
            seconds = counts / unit
    if SPREADSHEET_DAYS[0] < typical < SPREADSHEET_DAYS[1] and re.search("date|stamp", column.heading, re.I):
        seconds = np.rint(counts * DAY)
    return np.column_stack([seconds % DAY, counts, counts])


def _moment(text: str) -> tuple[float, float, float] | None:
    """Only the order of the days is used, so 01/02 is read both ways. The day is the local one, whatever its zone."""
    clock, seconds = _CLOCK.search(text), 0.0
    if clock:
        hour = int(clock[1]) % 12 + 12 * (clock[4].lower() == "p") if clock[4] else int(clock[1])
        seconds = 3600 * hour + 60 * int(clock[2]) + float((clock[3] or "0").replace(",", "."))
        text = text[: clock.start()] + text[clock.end() :]
    days = _days(text) if text.strip() or not clock else (0, 0)
    return days and (seconds % DAY, days[0] * DAY + seconds, days[1] * DAY + seconds)


@functools.lru_cache(maxsize=64)
def _days(text: str) -> tuple[int, int] | None:
    if not _DATE.search(text):
        return None
    try:
        month_first, day_first = (parser.parse(text, dayfirst=way, ignoretz=True) for way in (False, True))
    except (ValueError, OverflowError):
        return None
    return month_first.toordinal(), (month_first if text.strip()[:4].isdecimal() else day_first).toordinal()


class _Order:
    """Counts the rows whose time goes back, under each reading of the dates."""

    def __init__(self) -> None:
        self._last, self._rows = np.full((1, 2), -np.inf), 0
        self._back, self._first_line = [0, 0], [0, 0]

    def follow(self, moments: Floats, lines: Sequence[int]) -> None:
        timed = np.flatnonzero(~np.isnan(moments[:, 0]))
        moments = np.vstack([self._last, moments[timed]])
        for way, steps in enumerate(np.diff(moments, axis=0).T):
            back = timed[steps < 0]
            self._back[way] += len(back)
            self._first_line[way] = self._first_line[way] or (lines[back[0]] if len(back) else 0)
        self._last, self._rows = moments[-1:], self._rows + len(timed)

    def judge(self, path: Path) -> None:
        back, line = min(zip(self._back, self._first_line, strict=True))
        found = f"{path}: the time goes back at {back:,} row(s), first at line {line:,}"
        if back > max(1, MOST_STEPS_BACK * self._rows):
            raise InputError(f"{found}; sort the rows, oldest first")
        if back:
            announce(f"{found}; rows are taken in the file's order")
