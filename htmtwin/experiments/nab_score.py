"""The standard score of the Numenta Anomaly Benchmark (Lavin and Ahmad, 2015)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Bools

PROBATION_SHARE, LONGEST_PROBATION = 0.15, 750
FALSE_ALARM, MISS = 0.11, 1.0

Window = tuple[int, int]  # its first and its last row


def _sigmoid(position: float | NDArray[np.float64]) -> NDArray[np.float64]:
    """From 1, long before a window's end, to -1 long after it."""
    return np.where(np.greater(position, 3), -1.0, 2 / (1 + np.exp(5 * np.minimum(position, 3))) - 1)


def file_score(alarms: Bools, windows: Sequence[Window]) -> float:
    """What one file's alarms earn. The windows are in order."""
    rows = np.flatnonzero(alarms)
    rows = rows[rows >= min(int(PROBATION_SHARE * len(alarms)), LONGEST_PROBATION)]
    earned, false_alarms = 0.0, np.full(len(rows), -FALSE_ALARM)
    for first, last in windows:
        width, inside, later = last - first + 1, (rows >= first) & (rows <= last), rows > last
        earned += float(_sigmoid(-(last - rows[inside][0] + 1) / width) / _sigmoid(-1)) if inside.any() else -MISS
        false_alarms[inside] = 0
        false_alarms[later] = FALSE_ALARM * _sigmoid((rows[later] - last) / max(1, width - 1))
    return earned + float(false_alarms.sum())


def standard_score(earned: float, windows: int) -> float:
    """0 for a detector that is silent, and 100 for one that is perfect."""
    return 100 * (earned + MISS * windows) / ((1 + MISS) * windows)
