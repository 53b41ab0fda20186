"""The host's part in training: ordering and distorting the images."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from htmtwin.arrays import Floats, Ints
from htmtwin.compiled import compiled
from htmtwin.data.frames import MAX_FRAMES, Frames
from htmtwin.design import PipelineDesign, RecognizerDesign, require_kind
from htmtwin.design.recognizer import Training
from htmtwin.errors import InputError

BATCH_FRAMES = 1024
GRID = 5  # control points along each side of the image
FRACTION_BITS = 8
VECTOR = 32  # a loop of a multiple of this many steps leaves the compiler no slow remainder
# Standard deviations at distortion 1: of each entry of the linear map, and of the shift and of each control
# point's own move, as shares of the image's side.
LINEAR, SHIFT, ELASTIC = 0.07, 0.02, 0.02
# In a raw frame the image that is distorted is a square around the ink, this many times its longer side.
SURROUNDINGS = 1.4


def epoch_views(
    design: PipelineDesign, frames: Ints, labels: Ints, seed: int, epoch: int
) -> Iterator[tuple[Ints, Ints]]:
    """One epoch as batches of (frames, labels), shuffled and distorted. Hardware fed these learns the same bits."""
    return ((views(), their_labels) for views, their_labels in epoch_batches(design, frames, labels, seed, epoch))


def epoch_batches(
    design: PipelineDesign, frames: Ints, labels: Ints, seed: int, epoch: int
) -> Iterator[tuple[Callable[[], Ints], Ints]]:
    """`epoch_views`, with the random numbers drawn but the frames still to be made, in any order and any thread."""
    order, generator = _shuffled(len(frames), seed, epoch)
    strength, around_ink = _training(design).distortion, design.takes_raw_frames
    for start in range(0, len(order), BATCH_FRAMES):
        chosen = order[start : start + BATCH_FRAMES]
        yield (
            functools.partial(_distorted, frames[chosen], strength, _draw(len(chosen), generator), around_ink),
            labels[chosen],
        )


def _training(design: PipelineDesign) -> Training:
    return require_kind(design.core, RecognizerDesign).training


@dataclass(frozen=True)
class _Epochs(Frames):
    views_of: Callable[[int], Ints] = field(kw_only=True)

    def images(self, which: slice = slice(None)) -> Ints:
        epochs, places = np.divmod(np.arange(*which.indices(len(self))), max(1, len(self.glyphs)))
        parts = [self.views_of(int(epoch))[places[epochs == epoch]] for epoch in np.unique(epochs)]
        return np.concatenate([self.glyphs[:0], *parts])


def training_stream(design: PipelineDesign, frames: Frames, seed: int = 0) -> Frames:
    """All `training.epochs` of views of these frames, as `fit` sees them. Only one epoch is in memory at a time."""
    images, epochs = frames.images(), _training(design).epochs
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


def distort(frames: Ints, strength: float, generator: np.random.Generator, *, around_ink: bool = False) -> Ints:
    """Each frame under a small random linear map, shift and elastic warp of its own."""
    return _distorted(frames, strength, _draw(len(frames), generator), around_ink)


def _draw(count: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
    """Each frame's linear map, and the move of each of its control points."""
    linear = generator.normal(0, LINEAR, (2, count, 2, 1, 1))
    return linear, generator.normal(0, SHIFT, (count, 2, 1, 1)) + generator.normal(0, ELASTIC, (count, 2, GRID, GRID))


def _distorted(frames: Ints, strength: float, drawn: tuple[Floats, Floats], around_ink: bool) -> Ints:
    if strength == 0:
        return frames
    count, height, width = frames.shape
    frames = np.require(frames, requirements=["C", "W"])
    boxes = _ink_boxes(frames) if around_ink else np.tile([0, 0, height, width], (count, 1))
    sides = boxes[:, 2:, None, None]
    points = (np.mgrid[:GRID, :GRID] / (GRID - 1) - 0.5) * sides
    linear, own = drawn
    moves = linear[0] * points[:, :1] + linear[1] * points[:, 1:] + own * sides
    # Fixed point from here on, so that no machine's rounding changes a pixel.
    moves = np.rint(moves * strength * (1 << FRACTION_BITS)).astype(np.int64)
    return _warp(frames, boxes, moves)


def _ink_boxes(frames: Ints) -> Ints:
    """The top, left, height and width of the square around each frame's ink. It may reach past the frame."""
    inked = np.bitwise_or.reduce(frames, axis=2) > 0, np.bitwise_or.reduce(frames, axis=1) > 0
    starts = np.stack([line.argmax(axis=1) for line in inked], axis=1)
    stops = frames.shape[1:] - np.stack([line[:, ::-1].argmax(axis=1) for line in inked], axis=1)
    side = np.ceil(SURROUNDINGS * (stops - starts).max(axis=1, keepdims=True)).astype(np.int64)
    return np.hstack([(starts + stops - side) // 2, side, side])


@compiled
def _blend(low: int | np.int32, high: int | np.int32, position: int) -> np.int32:
    """From `low` to `high` by the fraction in a fixed-point position. 32 bits are enough, and twice as quick as 64."""
    fraction = position & ((1 << FRACTION_BITS) - 1)
    return np.int32(low + (np.int32((high - low) * fraction + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS))


@compiled
def _warp(frames: Ints, boxes: Ints, moves: Ints) -> Ints:
    """Within its box, each frame's pixels come from where its grid of `moves` points.

    Each step is a plain loop of its own, so that the compiler can do many pixels at once. It does so only where it can
    see that no index is negative, hence the `max(0, …)`.
    """
    _, height, width = frames.shape
    warped = np.zeros_like(frames)
    padded = np.zeros((height + 3, width + 3), dtype=np.uint16)
    lines = np.zeros((2, GRID, height + VECTOR), dtype=np.int32)
    ys = np.zeros(height * width + VECTOR, dtype=np.int32)
    xs = np.zeros_like(ys)
    for frame in range(len(frames)):
        box_top, box_left, box_height, box_width = boxes[frame]
        top, left = max(0, box_top), max(0, box_left)
        rows, columns = min(height, box_top + box_height) - top, min(width, box_left + box_width) - left
        for y in range(height):
            for x in range(width):
                padded[y + 1, x + 1] = frames[frame, y, x]
        # Each column of control points is blended down the rows, and then those lines are blended across.
        for row in range(rows):
            down = ((top + row - box_top) * (GRID - 1) << FRACTION_BITS) // box_height
            above = down >> FRACTION_BITS
            for axis in range(2):
                for point in range(GRID):
                    pair = moves[frame, axis, above, point], moves[frame, axis, above + 1, point]
                    lines[axis, point, row] = _blend(pair[0], pair[1], down)
        for column in range(columns):
            across = ((left + column - box_left) * (GRID - 1) << FRACTION_BITS) // box_width
            before, start = across >> FRACTION_BITS, max(0, column * rows)
            for row in range(-(-rows // VECTOR) * VECTOR):  # the next column overwrites what is too much
                y_move = _blend(lines[0, before, row], lines[0, before + 1, row], across)
                x_move = _blend(lines[1, before, row], lines[1, before + 1, row], across)
                ys[start + row] = ((top + row + 1) << FRACTION_BITS) + y_move
                xs[start + row] = ((left + column + 1) << FRACTION_BITS) + x_move
        values = _sample(padded, ys[: rows * columns], xs[: rows * columns])
        for row in range(rows):
            for column in range(columns):
                warped[frame, top + row, left + column] = values[np.uint32(column * rows + row)]
    return warped


@compiled
def _sample(padded: Ints, ys: Ints, xs: Ints) -> Ints:
    """The image at these fixed-point places. One beyond the image is moved into its blank border."""
    pixels, height, width = padded.reshape(-1), padded.shape[0], max(0, padded.shape[1])
    squares = np.empty(len(pixels) - width - 1, dtype=np.int64)  # four neighbours in a word, to be fetched at once
    for at in range(len(squares)):
        upper, lower = pixels[at] | pixels[at + 1] << 16, pixels[at + width] | pixels[at + width + 1] << 16
        squares[at] = upper | lower << 32
    values, fetched = np.empty(len(ys), dtype=np.uint32), np.empty(len(ys), dtype=np.int64)
    for at in range(len(ys)):
        ys[at] = y = max(min(ys[at], np.int32((height - 2) << FRACTION_BITS)), np.int32(0))
        xs[at] = x = max(min(xs[at], np.int32((width - 2) << FRACTION_BITS)), np.int32(0))
        values[at] = (y >> FRACTION_BITS) * width + (x >> FRACTION_BITS)
    for at in range(len(ys)):
        fetched[at] = squares[values[at]]
    for at in range(len(ys)):
        square = fetched[at]
        upper = _blend(square & 0xFFFF, square >> 16 & 0xFFFF, xs[at])
        values[at] = _blend(upper, _blend(square >> 32 & 0xFFFF, square >> 48 & 0xFFFF, xs[at]), ys[at])
    return values
