"""The host's part in training: ordering and distorting the images."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.frames import MAX_FRAMES, Frames
from htmtwin.design import RecognizerDesign
from htmtwin.errors import InputError
from htmtwin.golden.recognizer.compiled import compiled

BATCH_FRAMES = 1024
GRID = 5  # control points along each side of the image
FRACTION_BITS = 8
# Standard deviations at distortion 1: of each entry of the linear map, and of the shift and of each control
# point's own move, as shares of the image's side.
LINEAR, SHIFT, ELASTIC = 0.07, 0.02, 0.02


def epoch_views(
    design: RecognizerDesign, frames: Ints, labels: Ints, seed: int, epoch: int
) -> Iterator[tuple[Ints, Ints]]:
    """One epoch as batches of (frames, labels), shuffled and distorted. Hardware fed these learns the same bits."""
    order, generator = _shuffled(len(frames), seed, epoch)
    for start in range(0, len(order), BATCH_FRAMES):
        chosen = order[start : start + BATCH_FRAMES]
        yield distort(frames[chosen], design.training.distortion, generator), labels[chosen]


@dataclass(frozen=True)
class _Epochs(Frames):
    views_of: Callable[[int], Ints] = field(kw_only=True)

    def images(self, which: slice = slice(None)) -> Ints:
        epochs, places = np.divmod(np.arange(*which.indices(len(self))), max(1, len(self.glyphs)))
        parts = [self.views_of(int(epoch))[places[epochs == epoch]] for epoch in np.unique(epochs)]
        return np.concatenate([self.glyphs[:0], *parts])


def training_stream(design: RecognizerDesign, frames: Frames, seed: int = 0) -> Frames:
    """All `training.epochs` of views of these frames, as `fit` sees them. Only one epoch is in memory at a time."""
    images, epochs = frames.images(), design.training.epochs
    if epochs * len(images) > MAX_FRAMES:
        raise InputError(f"{epochs:,} epochs of {len(images):,} frames are past the limit of {MAX_FRAMES:,} frames")

    @functools.lru_cache(maxsize=1)
    def views_of(epoch: int) -> Ints:
        return np.concatenate([views for views, _ in epoch_views(design, images, frames.labels, seed, epoch)])

    order = np.concatenate([_shuffled(len(images), seed, epoch)[0] for epoch in range(epochs)])
    return _Epochs(images, order[:, None], frames.labels[order], views_of=views_of)


def _shuffled(count: int, seed: int, epoch: int) -> tuple[Ints, np.random.Generator]:
    generator = np.random.default_rng([seed, epoch])
    return generator.permutation(count), generator


def distort(frames: Ints, strength: float, generator: np.random.Generator) -> Ints:
    """Each frame under a small random linear map, shift and elastic warp of its own."""
    if strength == 0:
        return frames
    count, height, width = frames.shape
    sides = np.array([height, width])[:, None, None]
    points = (np.mgrid[:GRID, :GRID] / (GRID - 1) - 0.5) * sides
    linear = generator.normal(0, LINEAR, (2, count, 2, 1, 1))
    moves = linear[0] * points[0] + linear[1] * points[1]
    moves += (generator.normal(0, SHIFT, (count, 2, 1, 1)) + generator.normal(0, ELASTIC, moves.shape)) * sides
    # Fixed point from here on, so that no machine's rounding changes a pixel.
    moves = np.rint(moves * strength * (1 << FRACTION_BITS)).astype(np.int64)
    padded = np.pad(frames.astype(np.uint16), ((0, 0), (1, 1), (1, 1)))
    return _warp(padded, moves).astype(frames.dtype)


@compiled
def _blend(low: int, high: int, position: int) -> int:
    """From `low` to `high` by the fraction in a fixed-point position."""
    fraction = position & ((1 << FRACTION_BITS) - 1)
    return low + (((high - low) * fraction + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS)


@compiled
def _warp(padded: Ints, moves: Ints) -> Ints:
    count, height, width = len(padded), padded.shape[1] - 2, padded.shape[2] - 2
    warped = np.zeros((count, height, width), dtype=np.uint16)
    grid_across = (np.arange(width) * (GRID - 1) << FRACTION_BITS) // width
    line = np.empty((2, GRID), dtype=np.int64)
    for frame in range(count):
        image = padded[frame].astype(np.int64)
        for y in range(height):
            grid_down = (y * (GRID - 1) << FRACTION_BITS) // height
            above = grid_down >> FRACTION_BITS
            for axis in range(2):
                for point in range(GRID):
                    pair = moves[frame, axis, above, point], moves[frame, axis, above + 1, point]
                    line[axis, point] = _blend(pair[0], pair[1], grid_down)
            for x in range(width):
                before = grid_across[x] >> FRACTION_BITS
                down = ((y + 1) << FRACTION_BITS) + _blend(line[0, before], line[0, before + 1], grid_across[x])
                across = ((x + 1) << FRACTION_BITS) + _blend(line[1, before], line[1, before + 1], grid_across[x])
                top, left = down >> FRACTION_BITS, across >> FRACTION_BITS
                if 0 <= top <= height and 0 <= left <= width:
                    upper = _blend(image[top, left], image[top, left + 1], across)
                    lower = _blend(image[top + 1, left], image[top + 1, left + 1], across)
                    warped[frame, y, x] = _blend(upper, lower, down)
    return warped
