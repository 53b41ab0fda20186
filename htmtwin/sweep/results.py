"""A sweep's points, their Pareto front, and the table of them."""

import csv
import io
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from htmtwin.files import write_text
from htmtwin.sweep.grid import Settings, value_text
from htmtwin.sweep.job import Failure, Score
from htmtwin.text import spreadsheet_text


@dataclass(frozen=True)
class Point:
    """One combination of the grid, numbered from 1. `reused` says that an earlier sweep had scored it."""

    number: int
    settings: Settings
    answer: Score | Failure
    reused: bool = False

    @property
    def status(self) -> str:
        return "scored" if isinstance(self.answer, Score) else self.answer.status


@dataclass(frozen=True)
class Sweep:
    """Every point, in the grid's order. `circuit` says that the fast circuit model scored them."""

    points: list[Point]
    cost: Literal["memory_bits", "luts"]
    circuit: bool = False

    @cached_property
    def metric(self) -> Literal["accuracy", "auc"]:
        """Accuracy, unless a point of one class has none."""
        scores = [point.answer for point in self.points if isinstance(point.answer, Score)]
        return "auc" if any(score.accuracy is None for score in scores) else "accuracy"

    @cached_property
    def places(self) -> dict[int, tuple[int, float]]:
        """The cost and the metric of each point that has them, by its number."""
        known = (point for point in self.points if getattr(point.answer, self.metric, None) is not None)
        return {point.number: (getattr(point.answer, self.cost), getattr(point.answer, self.metric)) for point in known}

    @cached_property
    def front(self) -> list[int]:
        """The numbers of the points that no other beats in one of cost and metric without losing in the other."""
        front, best = [], (0, -math.inf)
        for number, place in sorted(self.places.items(), key=lambda item: (item[1][0], -item[1][1])):
            if place[1] > best[1] or place == best:
                front.append(number)
                best = place
        return front

    @cached_property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for point in self.points for key in point.settings))

    def count(self, status: str) -> int:
        return sum(point.status == status for point in self.points)

    def rows(self) -> list[dict[str, Any]]:
        """A row for each point. A figure that no point has is left out."""
        scores = [point.answer.model_dump() if isinstance(point.answer, Score) else {} for point in self.points]
        figures = [name for name in Score.model_fields if any(score.get(name) is not None for score in scores)]
        front = set(self.front)
        return [
            {
                "point": point.number,
                **{key: _plain(point.settings[key]) if key in point.settings else None for key in self.keys},
                **{name: score.get(name) for name in figures if name not in self.keys},
                "pareto": point.number in front,
                "status": point.status,
                "reason": point.answer.reason if isinstance(point.answer, Failure) else None,
            }
            for point, score in zip(self.points, scores, strict=True)
        ]

    def write_csv(self, path: Path) -> Path:
        """Write the rows as UTF-8 with a byte-order mark, by which spreadsheets know it."""
        rows, table = self.rows(), io.StringIO()
        csv.writer(table).writerows(
            map(spreadsheet_text, cells) for cells in [rows[0], *(row.values() for row in rows)]
        )
        return write_text(path, "\ufeff" + table.getvalue())


def _plain(value: Any) -> Any:
    return value if type(value) is int or (type(value) is float and math.isfinite(value)) else value_text(value)
