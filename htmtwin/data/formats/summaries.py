"""Rows that sum up others. They are known by their arithmetic in any language, and by their names in a few."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Bools
from htmtwin.data.formats.tables import Row

SUMMARY_NAME = re.compile(
    r"(grand |sub-? ?)?(total[se]?|sum(me|m?a)?|gesamt|somme|average|avg|mean|mittel(wert)?|moyenne|median?|count"
    r"|(min|max)(imum)?|sd|sigma|std?[ ._]*dev|std|standard deviation|var(iance)?)[:.]?",
    re.IGNORECASE,
)
FOOT_ROWS = 3


def summary_name(row: Row) -> str | None:
    """The word, such as 'Total', by which a row at either end says that it sums up others."""
    return next((cell for cell in (*row.cells[:2], row.cells[-1]) if SUMMARY_NAME.fullmatch(cell)), None)


def summary_rows(values: NDArray[Any], labelled: Bools, suspects: Bools) -> Bools:
    """The rows whose numbers are statistics of others. A cell without a number is NaN.

    A `labelled` row has text where most have none, and may sum up the whole table or the block on either side of it.
    Any other is looked at only if it is among the `suspects` and at the head or foot, where chance matches are rare.
    """
    found, count = np.zeros(len(values), dtype=bool), len(values)
    for row in sorted({0, *range(count)[-FOOT_ROWS:]} if count > 4 else ()):
        if suspects[row] and not labelled[row]:
            others = ~(labelled | found) & (np.arange(count) < row if row else np.arange(count) > 0)
            found[row] = others.sum() >= 4 and _is_among(values[row], _statistics(values[others])[:2])
    edges = [-1, *np.flatnonzero(labelled), count]
    whole = _statistics(values[~(labelled | found)]) if labelled.any() else []
    for above, row, below in zip(edges, edges[1:], edges[2:], strict=False):
        if np.isfinite(values[row]).sum() > 1:
            blocks = _statistics(values[above + 1 : row]), _statistics(values[row + 1 : below])
            found[row] = any(_is_among(values[row], each) for each in (whole, *blocks))
        else:  # one small number, such as an id or a count, is some block's statistic by chance
            found[row] = np.count_nonzero(~labelled) > 2 and _is_among(values[row], whole[:1])
    return found


def _statistics(block: NDArray[Any]) -> list[NDArray[Any]]:
    """Each column's sum, mean, standard deviations and count; none for rows that are all alike."""
    if len(block) < 2 or not (np.ptp(block, axis=0) > 0).any():
        return []
    sums, spread = block.sum(axis=0, dtype=np.float64), block.std(axis=0)
    return [sums, sums / len(block), spread, spread * np.sqrt(len(block) / (len(block) - 1)), sums * 0 + len(block)]


def _is_among(row: NDArray[Any], statistics: list[NDArray[Any]]) -> bool:
    """Whether each of a row's numbers is one of its column's statistics, as a spreadsheet would round it."""
    given = np.isfinite(row)
    if not statistics or not row[given].any():
        return False
    numbers, exact = row[given].astype(np.float64), np.array(statistics)[:, given]
    slack = np.where(numbers % 1, 1e-3 * np.abs(numbers), 1e-9) + 0.005 * (numbers == numbers.round(2))
    return bool((np.abs(exact - numbers) <= slack).any(axis=0).all())
