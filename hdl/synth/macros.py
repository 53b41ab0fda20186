"""What a RAM costs as a macro, from a table of macros."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from htmtwin.arrays import Floats
from htmtwin.data.formats.columns import quantity, read_columns
from htmtwin.data.formats.tables import Row, find_column, plain
from htmtwin.errors import InputError

BUILT_IN = Path(__file__).with_name("sram22.csv")
BUILT_IN_NAME = "sky130 (SRAM22)"
FEWEST_FOR_A_FIT = 4


class Macro(NamedTuple):
    """`idle_pj` is for a clock in which it is neither read nor written."""

    words: float
    width: float
    area_um2: float
    read_pj: float
    write_pj: float
    idle_pj: float
    leakage_nw: float
    access_ns: float


@dataclass(frozen=True)
class Macros:
    """`rows` has the fields of `Macro`."""

    name: str
    rows: Floats

    def of_shape(self, words: int, width: int) -> Macro:
        """A RAM deeper or wider than any listed is equal banks, of which one row is accessed at a time."""
        deep, wide = np.ceil((words, width) / self.rows[:, :2].max(axis=0)).astype(int).tolist()
        bank = self._single(math.ceil(words / deep), math.ceil(width / wide))
        read, write, idle = (
            wide * (pj + (deep - 1) * bank.idle_pj) for pj in (bank.read_pj, bank.write_pj, bank.idle_pj)
        )
        area, leakage = deep * wide * bank.area_um2, deep * wide * bank.leakage_nw
        return Macro(words, width, area, read, write, idle, leakage, bank.access_ns)

    def _single(self, words: int, width: int) -> Macro:
        """The listed macro, or else a fit of each cost as a + b × words + c × width + d × bits, none below zero."""
        shapes, costs = self.rows[:, :2], self.rows[:, 2:]
        if len(listed := np.flatnonzero((shapes == (words, width)).all(axis=1))):
            return Macro(words, width, *costs[listed[0]].tolist())
        if len(shapes) < FEWEST_FOR_A_FIT:
            raise InputError(
                f"{self.name} has no macro of {words} words of {width} bits; add it, or list at least "
                f"{FEWEST_FOR_A_FIT} shapes to fit it to"
            )
        terms = np.array([(1, rows, bits, rows * bits) for rows, bits in (*shapes, (words, width))])
        terms /= terms.max(axis=0)
        weights = 1 / np.where(costs > 0, costs, 1)  # so that a small macro counts as much as a large one
        fits = (
            nnls(terms[:-1] * weight[:, None], cost * weight)[0]
            for cost, weight in zip(costs.T, weights.T, strict=True)
        )
        return Macro(words, width, *(float(terms[-1] @ fit) for fit in fits))


def load_macros(path: Path | None = None) -> Macros:
    """A user's table, or the built-in one."""
    if path and not path.is_file():
        raise InputError(f"there is no table of RAM macros {path}")
    columns, where = read_columns(path or BUILT_IN, _is_record), str(path)
    if not columns:
        raise InputError(f"{where} lists no RAM macros")
    headings = [column.heading.replace("µ", "u").replace("μ", "u").replace("²", "2") for column in columns]
    found = []
    for name in Macro._fields:
        if (place := find_column(headings, [plain(name)], where)) is None:
            raise InputError(f"{where} has no column {name}; a table of RAM macros needs {', '.join(Macro._fields)}")
        values = columns[place].numbers(name)
        least = int(name in ("words", "width"))
        if len(wrong := np.flatnonzero(~np.isfinite(values) | (values < least))):
            raise columns[place].error(wrong[0], f"{name} must be a number from {least}")
        found.append(values)
    rows = np.transpose(found)
    if len(np.unique(rows[:, :2], axis=0)) < len(rows := np.unique(rows, axis=0)):
        raise InputError(f"{where} gives two different costs for one shape")
    return Macros(path.name if path else BUILT_IN_NAME, rows)


def _is_record(row: Row) -> bool:
    return sum(quantity(cell) is not None for cell in row.cells) > len(row.cells) / 2 > 1
