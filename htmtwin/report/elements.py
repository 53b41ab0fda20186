"""The pieces of a run's card. Each is drawn by the template macro that `macro` names, and holds only plain text."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

MOST_ROWS = 200
MOST_CHARACTERS = 300


@dataclass(frozen=True)
class Figures:
    """A few large numbers, by their labels."""

    macro: ClassVar[str] = "figures"
    values: dict[str, str]


@dataclass(frozen=True)
class Table:
    """Rows of text. Those whose indexes are in `bad` are marked, and `omitted` more did not fit.

    Of a table that is `folded` only the title shows, until it is clicked.
    """

    macro: ClassVar[str] = "table"
    title: str
    header: list[str]
    rows: list[list[str]]
    bad: set[int] = field(default_factory=set)
    omitted: int = 0
    folded: bool = False


@dataclass(frozen=True)
class Bars:
    """A table whose rows end in bars: a name, text cells, and shares from 0 to 1, one for each of `legend`."""

    macro: ClassVar[str] = "bars"
    title: str
    header: list[str]
    legend: list[str]
    rows: list[tuple[str, list[str], list[float | None]]]


@dataclass(frozen=True)
class Confusion:
    """Counts by true class (rows) and answer (columns)."""

    macro: ClassVar[str] = "confusion"
    names: list[str]
    counts: list[list[int]]


@dataclass(frozen=True)
class Note:
    macro: ClassVar[str] = "note"
    text: str


@dataclass(frozen=True)
class Command:
    """A line to run, after the words that say why."""

    macro: ClassVar[str] = "command"
    purpose: str
    line: str


Element = Figures | Table | Bars | Confusion | Note | Command


def text(value: Any) -> str:
    """Any value of a result, shortened for a table's cell."""
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 10_000 else f"{value:,.5g}"
    if isinstance(value, list) and not any(isinstance(each, list | dict) for each in value):
        value = ", ".join(map(text, value))
    whole = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return whole if len(whole) <= MOST_CHARACTERS else whole[:MOST_CHARACTERS] + "…"


def percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.2%}"


def table_of(title: str, records: Sequence[Mapping[str, Any]], columns: Mapping[str, str] | None = None) -> Table:
    """A row for each record. `columns` maps keys to headings; by default they are all keys with a plain value."""
    if columns is None:
        plain = (key for record in records for key, value in record.items() if not isinstance(value, dict | None))
        columns = {key: key.replace("_", " ") for key in plain}
    # Rows that failed are the last to be left out.
    shown = sorted(sorted(range(len(records)), key=lambda index: not _is_bad(records[index]))[:MOST_ROWS])
    rows = [[text(records[index].get(key)) for key in columns] for index in shown]
    bad = {row for row, index in enumerate(shown) if _is_bad(records[index])}
    return Table(title, list(columns.values()), rows, bad, len(records) - len(shown))


def _is_bad(record: Mapping[str, Any]) -> bool:
    return record.get("passed") is False or record.get("met") is False or record.get("status") == "failed"
