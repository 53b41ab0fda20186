"""Learning the projection and the SVM from the levels' integers, and rounding them to the hardware's widths."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from htmtwin.arrays import Floats, Ints
from htmtwin.design.hierarchy_integer import IntegerHierarchyDesign
from htmtwin.golden.hierarchy.budget import BudgetedSvm, fit_budgeted, refined
from htmtwin.golden.hierarchy.encoder import PCA_IMAGES, principal_axes
from htmtwin.golden.hierarchy.integer.pipeline import State, level_maps, pooled_beliefs
from htmtwin.golden.hierarchy.kernels import rbf
from htmtwin.golden.hierarchy.motion import MAX_VIEWS, moved, random_views
from htmtwin.golden.hierarchy.workers import Workers, batches

AXES = 256  # principal axes among which the projection is sought
FIRST_VECTORS = 64  # the most, for each class, in the SVM that finds the boundaries
NORMALS = 4096
SPREAD_SHARE = 0.1  # how much the projection values the data's spread, against the boundaries' normals
KERNEL_REACH = 3  # the kernel's table reaches at least to exp(−3)
BATCH = 64


def learn_top(
    design: IntegerHierarchyDesign,
    state: State,
    images: Ints,
    labels: Ints,
    generator: np.random.Generator,
    workers: Workers,
) -> dict[str, Ints]:
    """A first SVM, on many axes, shows which images are hard and which directions tell them apart.

    The projection keeps those directions, and the final SVM also sees distorted views of the hard images.
    """
    settings, classes, count = design.hierarchy, design.classes, design.vectors_per_class

    def pooled(frames: Any) -> Floats:
        return pooled_beliefs(design, state, level_maps(design.layers, state, frames)).astype(np.float32)

    def encode(description: str, total: int, frames: Callable[[slice], Any], onto: Floats) -> Floats:
        parts = batches(total, BATCH)
        return np.concatenate(workers.map(description, lambda part: (pooled(frames(part)) - mean) @ onto.T, parts))

    sample = images[generator.permutation(len(images))[:PCA_IMAGES]]
    beliefs = np.concatenate([pooled(sample[part]) for part in batches(len(sample), BATCH)])
    mean, axes = _weighted_axes(design, beliefs, generator)
    points = encode("Beliefs", len(images), lambda part: images[part], axes)
    first_svm = fit_budgeted(points, labels, classes, min(count, FIRST_VECTORS), settings.top.c, workers)
    pairwise = first_svm.margins(points, labels, workers)
    margins, rivals = pairwise.min(axis=1), pairwise.argmin(axis=1)

    nearest = np.argsort(np.abs(margins), kind="stable")[:NORMALS]
    normals = first_svm.normals(points[nearest], labels[nearest], rivals[nearest])
    directions = _leading_directions(normals, points, settings.components)
    directions *= math.sqrt(settings.top.gamma / (float((points @ directions.T).var(axis=0).sum()) or 1))
    projection, points = directions @ axes, points @ directions.T

    chosen = np.tile(generator.permutation(np.flatnonzero(margins < 1)), settings.views)[:MAX_VIEWS]
    if len(chosen):
        moves = random_views(len(chosen), generator)
        views = encode("Views", len(chosen), lambda part: np.rint(moved(images[chosen[part]], moves[part])), projection)
        points, labels = np.concatenate([points, views]), np.concatenate([labels, labels[chosen]])
    svm = fit_budgeted(points, labels, classes, count, settings.top.c, workers)
    return _rounded_top(design, refined(svm, points, labels, settings.top.c, workers), projection, mean)


def _weighted_axes(
    design: IntegerHierarchyDesign, beliefs: Floats, generator: np.random.Generator
) -> tuple[Floats, Floats]:
    """The mean and the principal axes, once each level's spread has been made its `weight`."""
    lengths = [layer.pooled_length for layer in design.pooled_layers]
    spreads = np.sqrt(np.add.reduceat(beliefs.var(axis=0), np.cumsum([0, *lengths[:-1]])))
    weights = np.array([layer.level.weight for layer in design.pooled_layers]) / np.maximum(spreads, 1)
    gains = weights.repeat(lengths).astype(np.float32)
    _, axes = principal_axes(beliefs * gains, min(max(AXES, design.hierarchy.components), *beliefs.shape), generator)
    return beliefs.mean(axis=0), axes * gains * math.sqrt(design.hierarchy.top.gamma)


def _leading_directions(normals: Floats, points: Floats, count: int) -> Floats:
    """Orthonormal rows, padded with zeros if the points have fewer than `count` axes."""
    spread = points.T @ points
    _, directions = np.linalg.eigh(normals.T @ normals / len(normals) + SPREAD_SHARE * spread / (np.trace(spread) or 1))
    return np.asarray(np.eye(count, len(spread), dtype=np.float32) @ directions.T[::-1])


def _rounded_top(design: IntegerHierarchyDesign, svm: BudgetedSvm, projection: Floats, mean: Floats) -> dict[str, Ints]:
    """Features get the finest scale at which the projection, the vectors and the kernel's table all hold them."""
    layout, unit, rivals = design.state_layout, 1 << design.feature_shift, ~np.eye(design.classes, dtype=bool)
    highest, ((entries,), _, top_kernel) = layout["vectors"][2], layout["kernel"]
    scale = min(
        highest / (unit * float(np.abs(projection).max()) or 1),
        highest / (float(np.abs(svm.vectors).max()) or 1),
        math.sqrt((entries << design.distance_shift) / KERNEL_REACH),
    )
    weights = rounded(projection * scale * unit)
    distances = (np.arange(entries) + 0.5) * (1 << design.distance_shift) / scale**2
    vote_scale = highest / max(float(np.abs(svm.weights).max()), 0.01)
    top_kernel = min(top_kernel, max(1, round(design.margin_unit / vote_scale)))
    votes, lost = _rounded_votes(svm, vote_scale)
    found = {
        "projection": weights,
        "projection_biases": rounded(unit / 2 - weights @ mean.astype(np.float64)),
        "vectors": rounded(svm.vectors * scale),
        "kernel": rounded(top_kernel * np.exp(-distances)),
        "votes": votes.transpose(0, 2, 1)[rivals],
        "vote_biases": rounded((svm.biases * vote_scale + lost)[rivals] * top_kernel),
    }
    return {name: np.clip(values, *layout[name][1:]).reshape(layout[name][0]) for name, values in found.items()}


def _rounded_votes(svm: BudgetedSvm, scale: float) -> tuple[Ints, Floats]:
    """The weights as integers, and what that takes from each vote where the class meets its rival.

    Neighbouring vectors have nearly the same kernel, so their rounding errors add up to nearly a constant.
    """
    votes = rounded(svm.weights * scale)
    classes, count, width = svm.vectors.shape
    every = svm.vectors.reshape(-1, width)
    typical = np.stack([rbf(own, every).reshape(count, classes, count).mean(axis=2) for own in svm.vectors])
    at_border = (typical + typical[range(classes), :, range(classes)][:, :, None]) / 2
    return votes, ((svm.weights * scale - votes) * at_border).sum(axis=1)


def rounded(values: Any) -> Ints:
    return np.asarray(np.rint(values), np.int64)
