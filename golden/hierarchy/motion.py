"""Moving still images: sweeps for the temporal poolers, and random views for the top node.

A move is a 2×3 matrix from a frame's (row, column, 1), counted from its centre, to the place it shows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import affine_transform

from htmtwin.arrays import Floats
from htmtwin.design.hierarchy import Sweep

# One step of each sweep. The last four move the rim of a 32-pixel window by one or two pixels.
STEPS: dict[Sweep, list[list[float]]] = {
    "horizontal": [[0, 0, 0], [0, 0, 1]],
    "vertical": [[0, 0, 1], [0, 0, 0]],
    "rotation": [[0, 0.1, 0], [-0.1, 0, 0]],
    "zoom": [[0.08, 0, 0], [0, 0.08, 0]],
    "shear": [[0, 0, 0], [0.15, 0, 0]],
    "stretch": [[0.08, 0, 0], [0, -0.08, 0]],
}

# The most steps of each sweep by which a view departs from its image.
VIEW_STEPS: dict[Sweep, float] = {"rotation": 2, "zoom": 1, "shear": 1.3, "stretch": 1}
MAX_VIEWS = 60_000  # in all: where nearly every image is a support vector, views cost much and add little


def sweep(kind: Sweep, frames: int) -> Floats:
    """The moves of one sweep, which passes through the still image half way."""
    steps = np.arange(frames) - frames // 2
    return _moves(steps[:, None, None] * np.array(STEPS[kind]))


def random_views(count: int, generator: np.random.Generator) -> Floats:
    """Moves that turn, scale and slant an image about as much as writers do."""
    steps = generator.uniform(-1, 1, (count, len(VIEW_STEPS))) * list(VIEW_STEPS.values())
    return _moves(np.tensordot(steps, [STEPS[kind] for kind in VIEW_STEPS], axes=1))


def moved(images: NDArray[Any], moves: Floats) -> Floats:
    """Each image under its own move, or all under one, interpolated bilinearly. The edge repeats."""
    frames = np.empty(images.shape, np.float32)
    centre = (np.array(images.shape[1:]) - 1) / 2
    moves = np.broadcast_to(moves, (len(images), 2, 3))
    offsets = centre + moves[:, :, 2] - moves[:, :, :2] @ centre
    for image, move, offset, frame in zip(images, moves, offsets, frames, strict=True):
        affine_transform(image, move[:, :2], offset, output=frame, order=1, mode="nearest")
    return frames


def _moves(motions: Floats) -> Floats:
    """Where each motion leads when its steps compound, so that a long zoom never turns inside out."""
    square = np.pad(motions, [(0, 0), (0, 1), (0, 0)]) / 1024
    return np.asarray(np.linalg.matrix_power(np.eye(3) + square, 1024)[:, :2])
