"""Maps of beliefs, shaped (groups, rows, columns, images): how nodes read them and how they are averaged."""

import functools
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from htmtwin.arrays import Floats
from htmtwin.design.hierarchy import Level


def fields(below: Floats, level: Level, beyond: Literal["edge"] | Floats) -> Floats:
    """Every node's children, shaped (children, groups, rows, columns, images).

    The grid of nodes is centred. A child beyond the map repeats the edge, or has the given belief in each group.
    """
    children = below.shape[1], below.shape[2]
    spare = [
        (n - 1) * level.step + level.extent - size for n, size in zip(level.nodes(children), children, strict=True)
    ]
    (top, bottom), (left, right) = margins = [(total // 2, total - total // 2) for total in spare]
    if isinstance(beyond, str):
        padded = np.pad(below, [(0, 0), *margins, (0, 0)], mode="edge")
    else:
        padded = np.empty((len(below), top + children[0] + bottom, left + children[1] + right, below.shape[3]), "f4")
        padded[:] = beyond[:, None, None, None]
        padded[:, top : top + children[0], left : left + children[1]] = below
    windows = sliding_window_view(padded, (level.extent, level.extent), axis=(1, 2))
    chosen = windows[:, :: level.step, :: level.step, :, :: level.spacing, :: level.spacing]
    gathered: Floats = chosen.transpose(4, 5, 0, 1, 2, 3).copy()
    return gathered.reshape(level.field**2, *gathered.shape[2:])


def blurred(beliefs: Floats, sigma: float) -> Floats:
    """Each node's beliefs averaged with its neighbours' under a Gaussian, `sigma` nodes wide."""
    return _averaged(beliefs, beliefs.shape[1:3], sigma) if sigma else beliefs


def pooled(beliefs: Floats, regions: tuple[int, int]) -> Floats:
    """Beliefs averaged over overlapping regions; with a region for every node they pass unchanged."""
    return beliefs if regions == beliefs.shape[1:3] else _averaged(beliefs, regions, 0.5)


def _averaged(beliefs: Floats, shape: tuple[int, ...], sigma: float) -> Floats:
    groups, rows, columns, images = beliefs.shape
    down = _weights(rows, shape[0], sigma) @ beliefs.reshape(groups, rows, -1)
    return _weights(columns, shape[1], sigma) @ down.reshape(groups, shape[0], columns, images)


@functools.lru_cache(maxsize=64)
def _weights(nodes: int, regions: int, sigma: float) -> Floats:
    width = nodes / regions
    centres = (np.arange(regions) + 0.5) * width - 0.5
    weights = np.exp(-0.5 * ((np.arange(nodes) - centres[:, None]) / (sigma * width)) ** 2)
    weights[weights < 1e-4] = 0  # the tails would make subnormal products, which are slow
    return np.asarray(weights / weights.sum(axis=1).max(), np.float32)
