"""The inner loops. Arrays hold one column per node, so that the loops run along memory and vectorise."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from htmtwin.arrays import Floats, Ints
from htmtwin.compiled import compiled

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

LOWEST = np.float32(-1e30)
TILE = 256  # columns whose evidence stays in the cache while every coincidence passes over it


def _vectorised(function: Kernel) -> Kernel:
    return cast(Kernel, compiled(function, fastmath=True))


def rbf(rows: Floats, columns: Floats) -> Floats:
    """exp(−d²) between each row of the first and each row of the second."""
    exponent = rows @ columns.T
    exponent *= 2
    exponent -= np.einsum("ij,ij->i", rows, rows)[:, None]
    exponent -= np.einsum("ij,ij->i", columns, columns)
    return np.asarray(np.exp(np.clip(exponent, -60, 0, out=exponent), out=exponent))


@_vectorised
def novel_rows(patterns: Floats, max_distance: float, limit: int, count_differences: bool) -> Ints:
    """The rows, at most `limit`, that lie further than `max_distance` from every row kept before them.

    The distance is the squared Euclidean one, or the number of places that differ.
    """
    kept = np.empty(limit, np.int64)
    count = 0
    for row in range(len(patterns)):
        novel = True
        for earlier in kept[:count]:
            distance = np.float32(0)
            for place in range(patterns.shape[1]):
                difference = patterns[row, place] - patterns[earlier, place]
                distance += np.float32(difference != 0) if count_differences else difference * difference
            if distance <= max_distance:
                novel = False
                break
        if novel:
            kept[count] = row
            count += 1
            if count == limit:
                break
    return kept[:count]


@_vectorised
def best_rows(scores: Floats, offsets: Floats, starts: Ints) -> Floats:
    """Per group of rows `starts[g]:starts[g + 1]`, the largest of each row's scores less its offset."""
    best = np.full((len(starts) - 1, scores.shape[1]), LOWEST)
    for group in range(len(best)):
        leader = best[group]
        for member in range(starts[group], starts[group + 1]):
            row, offset = scores[member], offsets[member]
            for column in range(len(row)):
                leader[column] = max(leader[column], row[column] - offset)
    return best


@_vectorised
def best_sums(evidence: Floats, rows: Ints, starts: Ints) -> Floats:
    """Per group of coincidences, the largest sum of the `evidence` rows that a member names in `rows`."""
    columns = evidence.shape[1]
    best = np.full((len(starts) - 1, columns), LOWEST)
    total = np.empty(TILE, np.float32)
    for first in range(0, columns, TILE):
        width = min(TILE, columns - first)
        tile = np.ascontiguousarray(evidence[:, first : first + width])
        for group in range(len(best)):
            leader = best[group, first : first + width]
            for member in range(starts[group], starts[group + 1]):
                named = rows[member]
                total[:] = 0
                # Three rows a pass: storing the total costs more than adding to it.
                whole = len(named) - len(named) % 3
                for child in range(0, whole, 3):
                    a, b, c = named[child], named[child + 1], named[child + 2]
                    for column in range(width):
                        total[column] += tile[a, column] + tile[b, column] + tile[c, column]
                for a in named[whole:]:
                    for column in range(width):
                        total[column] += tile[a, column]
                for column in range(width):
                    leader[column] = max(leader[column], total[column])
    return best
