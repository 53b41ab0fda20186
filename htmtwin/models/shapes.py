"""How much a mark looks like the training glyphs of each class.

A classifier must name a winner, and is often sure of it for a mark unlike anything it has seen. This small network of
radial basis functions runs beside it on the host, and falls to zero away from the training glyphs. It never changes
which class wins.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from htmtwin.arrays import Bytes, Ints
from htmtwin.data.dataset import Split
from htmtwin.data.non_characters import non_characters
from htmtwin.data.paper import Floats
from htmtwin.data.preprocess import to_windows
from htmtwin.design import parse_design
from htmtwin.model_file import SHAPE_FEATURES, ShapeNetwork
from htmtwin.threads import in_threads

Warps = tuple[NDArray[Any], NDArray[Any]]  # for each glyph, the moves of a grid of points and a change of aspect

SIDE, CELLS, DIRECTIONS = 24, 5, 8
BATCH = 1024
FEWEST_CENTRES, NEW_CENTRES, MOST_CENTRES = 400, 2000, 8000
SHARPNESS = 3.5  # of a basis function, for features of unit length
RIDGE = 0.02

# Every design's glyphs are judged in this one window, so that a design's own scaling hides nothing.
_WINDOW = parse_design({"image": {"height": 28, "width": 28, "bits": 8}, "preprocess": {"content": "glyph"}})


def windows_of(glyphs: Split) -> Bytes:
    return to_windows(glyphs, _WINDOW)[0].astype(np.uint8, copy=False)


def describe(windows: Bytes, distortion: Generator | None = None) -> Floats:
    """For each window, how much outline faces each way in each cell of a grid, and its width against its height."""
    batches = np.split(windows, range(BATCH, len(windows), BATCH))
    jobs = ((batch, _draw_warps(len(batch), distortion) if distortion else None) for batch in batches)
    return np.vstack(list(in_threads(lambda job: _features(*_upright(*job)), jobs)))


def likeness(network: ShapeNetwork, features: Floats) -> Floats:
    """About 1 for the class that a glyph looks like, and about 0 for the others."""
    batches = np.split(features, range(BATCH, len(features), BATCH))
    return np.vstack([_basis(batch, network.centres) @ network.weights for batch in batches])


def counterexamples(windows: Bytes, labels: Ints, count: int, generator: Generator) -> Floats:
    """The features of marks that are no character, less those as near to a glyph as glyphs are to each other."""
    sorts, marks = map(np.array, zip(*non_characters(windows, labels, count, generator), strict=True))
    real, features = describe(windows[:3000]), describe(marks)
    among_real = _distances(real[:500], real)
    np.fill_diagonal(among_real, np.inf)
    usual, unusual = np.quantile(np.minimum(among_real.min(axis=1), 4), [0.8, 0.95])
    nearest = _distances(features, real).min(axis=1)
    alike = [sort for sort in np.unique(sorts) if np.median(nearest[sorts == sort]) < unusual]
    return np.asarray(features[(nearest > usual) & ~np.isin(sorts, alike)])


def fit_network(features: Floats, targets: Floats, generator: Generator, start: ShapeNetwork | None) -> ShapeNetwork:
    """Least squares. From a `start`, only a correction is fitted, and it is held to zero at the old centres."""
    count = min(max(len(features) // 8, FEWEST_CENTRES), NEW_CENTRES)
    centres = generator.permutation(features)[:count].astype(np.float16)
    if start:
        if len(start.centres) + len(centres) > MOST_CENTRES:
            centres = start.centres[-NEW_CENTRES:]
        targets = np.vstack([targets - likeness(start, features), np.zeros_like(start.weights)])
        features = np.vstack([features, start.centres])
    gram, moments = RIDGE * np.eye(len(centres)), np.zeros((len(centres), targets.shape[1]))
    for first in range(0, len(features), 4 * BATCH):
        basis = _basis(features[first : first + 4 * BATCH], centres).astype(np.float64)
        gram += basis.T @ basis
        moments += basis.T @ targets[first : first + 4 * BATCH]
    weights = np.linalg.solve(gram, moments).astype(np.float32)
    if not start:
        return ShapeNetwork(centres, weights)
    centres, places = np.unique(np.vstack([start.centres, centres]), axis=0, return_inverse=True)
    summed = np.zeros((len(centres), weights.shape[1]), dtype=np.float32)
    np.add.at(summed, places, np.vstack([start.weights, weights]))
    return ShapeNetwork(centres, summed)


def _distances(these: NDArray[Any], those: NDArray[Any]) -> Floats:
    these, those = these.astype(np.float32), those.astype(np.float32)
    distances: Floats = (these**2).sum(axis=1)[:, None] + (those**2).sum(axis=1)
    distances -= 2 * these @ those.T
    return distances


def _basis(features: Floats, centres: NDArray[Any]) -> Floats:
    exponents = _distances(features, centres)
    exponents *= -SHARPNESS
    return np.exp(exponents, out=exponents)


def _draw_warps(count: int, generator: Generator) -> Warps:
    return generator.normal(0, 0.1, (2, count, 4, 4)), generator.normal(0, 0.12, count)


def _upright(pixels: Bytes, warps: Warps | None) -> tuple[Floats, Floats]:
    """Each glyph centred, unslanted and scaled by its moments, and the logarithm of its width over its height."""
    from scipy.ndimage import map_coordinates

    windows = np.divide(pixels, 255, dtype=np.float32)
    count, height, width = windows.shape
    y, x = np.mgrid[:height, :width].reshape(2, -1).astype(np.float32)
    shares = windows.reshape(count, -1) / np.maximum(windows.sum(axis=(1, 2)), 1e-6)[:, None]
    mean_y, mean_x, yy, xx, xy = (shares @ np.stack([y, x, y * y, x * x, x * y], axis=1)).T
    yy, xx, xy = yy - mean_y**2 + 0.3, xx - mean_x**2 + 0.3, xy - mean_x * mean_y
    shear = np.clip(xy / yy, -1, 1)
    spreads = np.sqrt([yy, xx - 2 * shear * xy + shear**2 * yy])
    aspect = np.log(spreads[1] / spreads[0])
    points = np.broadcast_to(np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j][:, None], (2, count, SIDE, SIDE))
    if warps:
        stretch = np.maximum(1 - np.abs(np.linspace(0, 3, SIDE)[:, None] - np.arange(4)), 0)
        points = points + stretch @ warps[0] @ stretch.T
        aspect += warps[1]
    down, across = points * (2.3 * np.sqrt(spreads * spreads.max(axis=0)))[..., None, None]
    rows = np.clip(down + mean_y[:, None, None], -1, height) + 1 + (height + 2) * np.arange(count)[:, None, None]
    columns = across + shear[:, None, None] * down + mean_x[:, None, None] + 1
    strip = np.pad(windows, ((0, 0), (1, 1), (1, 1))).reshape(-1, width + 2)
    return map_coordinates(strip, [rows, columns], order=1), aspect


def _features(glyphs: Floats, aspect: Floats) -> Floats:
    down, across = np.gradient(glyphs, axis=(1, 2))
    steepness, facing = np.hypot(down, across), np.arctan2(down, across) * np.float32(DIRECTIONS / (2 * np.pi))
    offsets = (np.arange(SIDE) + 0.5) * CELLS / SIDE - np.arange(0.5, CELLS)[:, None]
    pool = np.exp(-2.5 * offsets**2).astype(np.float32)
    planes = []
    for direction in range(DIRECTIONS):
        away = np.abs(facing - (direction - DIRECTIONS // 2))
        share = np.maximum(1 - np.minimum(away, DIRECTIONS - away), 0)
        planes.append(pool @ (steepness * share) @ pool.T)
    outline = np.sqrt(np.stack(planes, axis=1)).reshape(len(glyphs), SHAPE_FEATURES - 1)
    outline /= np.maximum(np.linalg.norm(outline, axis=1, keepdims=True), 1e-6)
    return np.column_stack([outline, 0.3 * aspect]).astype(np.float32)
