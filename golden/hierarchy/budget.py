"""A one-against-one RBF SVM with a fixed number of support vectors, trained in time linear in the samples.

The vectors are placed first, where the classes meet, and each pair of classes is then solved for their weights alone.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from htmtwin.arrays import Bools, Floats, Ints
from htmtwin.golden.hierarchy.kernels import rbf
from htmtwin.golden.hierarchy.workers import Workers, batches, stop_if_cancelled
from htmtwin.progress import progress_bar

BATCH = 2048
BORDER_SHARE = 0.06  # of each class's samples, those nearest a boundary, are clustered into its vectors
BORDER_PER_VECTOR = 4
CLUSTERING_ROUNDS = 5
NEWTON_STEPS = 20
FIRST_ACTIVE = 2000  # samples that a pair's first step looks at
STEP_LENGTHS = 0.5 ** np.arange(8)
MOVES, MOVES_PER_LOOK = 18, 3
STRIDE, MOMENTUM = 0.1, 0.6  # the first stride is a share of the samples' spread
NEAR = 1.6
RIDGE = 0.01  # keeps the weights of neighbouring vectors from growing to cancel each other, which rounding would undo


@dataclass(frozen=True)
class BudgetedSvm:
    """`weights[c, v, r]` is the vote of `vectors[c, v]` for class c against rival r; `biases[c, r]` adds to their sum.

    The kernel is exp(−d²). A pair's margin is the class's vote less the rival's.
    """

    vectors: Floats
    weights: Floats
    biases: Floats

    def kernels(self, points: Floats) -> Floats:
        """(classes, points, vectors)."""
        flat = rbf(points, self.vectors.reshape(-1, points.shape[1]))
        return flat.reshape(len(points), *self.vectors.shape[:2]).transpose(1, 0, 2)

    def margins(self, points: Floats, labels: Ints, workers: Workers) -> Floats:
        """The lead of each point's own class over every class; against itself that is infinite."""

        def some(part: slice) -> Floats:
            votes, own = self.kernels(points[part]) @ self.weights + self.biases[:, None], labels[part]
            rows = np.arange(len(own))
            found: Floats = votes[own, rows] - votes[:, rows, own].T
            found[rows, own] = np.inf
            return found

        return np.concatenate(workers.map("Margins", some, batches(len(points), BATCH // 8)))

    def normals(self, points: Floats, labels: Ints, rivals: Ints) -> Floats:
        """At each point, the direction in which its margin against its rival changes fastest."""
        kernels, rows = self.kernels(points), np.arange(len(points))
        pull = np.zeros_like(kernels)
        pull[labels, rows] = kernels[labels, rows] * self.weights[labels, :, rivals]
        pull[rivals, rows] = -kernels[rivals, rows] * self.weights[rivals, :, labels]
        slopes = (pull @ self.vectors).sum(axis=0) - pull.sum(axis=(0, 2))[:, None] * points
        return _unit(slopes)


def fit_budgeted(
    points: Floats, labels: Ints, classes: int, count: int, penalty: float, workers: Workers
) -> BudgetedSvm:
    """An SVM with `count` vectors a class. A rough one, on evenly drawn samples, shows where they are needed."""
    members = [np.flatnonzero(labels == label) for label in range(classes)]
    drawn = np.stack([_spread(points[own], (count + 1) // 2) for own in members])
    rough, _ = _solve(points, members, drawn, penalty, workers)
    margins = rough.margins(points, labels, workers).min(axis=1)

    def place(own: Ints) -> Floats:
        # Samples far on the wrong side are mostly mislabelled, and would waste the vectors.
        border = np.argsort(np.abs(margins[own]), kind="stable")
        return _centres(points[own[border[: max(BORDER_PER_VECTOR * count, int(BORDER_SHARE * len(own)))]]], count)

    return _solve(points, members, np.stack(workers.map("Support vectors", place, members)), penalty, workers)[0]


def refined(svm: BudgetedSvm, points: Floats, labels: Ints, penalty: float, workers: Workers) -> BudgetedSvm:
    """The SVM after its vectors have moved down the slope of its loss, so that each does the work of several."""
    members = [np.flatnonzero(labels == label) for label in range(len(svm.vectors))]
    vectors, momentum, quiet = svm.vectors, np.zeros_like(svm.vectors), replace(workers, verbose=False)
    stride, near = STRIDE * float(np.sqrt(points.var(axis=0).sum())), np.zeros((len(points), len(members)), bool)
    with progress_bar("Moving the support vectors", MOVES, "step", show=workers.verbose) as bar:
        for move in range(MOVES + 1):
            if move % MOVES_PER_LOOK == 0:  # only samples near a pair's margin bear on it
                near |= svm.margins(points, labels, quiet) < NEAR
            svm, descent = _solve(points, members, vectors, penalty, quiet, near)
            momentum = MOMENTUM * momentum + _unit(descent)
            vectors = vectors + np.float32(stride * (1 - move / MOVES)) * momentum
            bar.update(move < MOVES)
    return svm


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


def _spread(points: Floats, count: int) -> Floats:
    """So many of the points, evenly drawn, and repeated if need be; zeros for a class that has none."""
    if not len(points):
        return np.zeros((count, points.shape[1]), points.dtype)
    return points[np.arange(count) * len(points) // count]


def _centres(points: Floats, count: int) -> Floats:
    """A few rounds of k-means."""
    centres = _spread(points, count)
    for _ in range(CLUSTERING_ROUNDS if len(points) > count else 0):
        nearest = (2 * points @ centres.T - np.square(centres).sum(axis=1)).argmax(axis=1)
        for centre in np.unique(nearest):
            centres[centre] = points[nearest == centre].mean(axis=0)
    return centres


def _solve(
    points: Floats,
    members: Sequence[Ints],
    vectors: Floats,
    penalty: float,
    workers: Workers,
    near: Bools | None = None,
) -> tuple[BudgetedSvm, Floats]:
    """The best weights for these vectors, from all samples or those `near` each pair; and the vectors' descent."""
    classes, count, _ = vectors.shape

    def solve(pair: tuple[int, int]) -> tuple[Floats, Floats]:
        own, rival = (members[a] if near is None else members[a][near[members[a], b]] for a, b in (pair, pair[::-1]))
        signs = np.repeat([1, -1], [len(own), len(rival)]).astype(np.float32)
        return solve_weights(points[np.append(own, rival)], signs, np.concatenate(vectors[list(pair)]), penalty)

    pairs, descent = list(itertools.combinations(range(classes), 2)), np.zeros_like(vectors)
    weights, biases = np.zeros((classes, count, classes), np.float32), np.zeros((classes, classes), np.float32)
    for (first, second), (solution, pull) in zip(pairs, workers.map("Top node", solve, pairs), strict=True):
        weights[first, :, second], weights[second, :, first] = solution[:count], -solution[count:-1]
        biases[first, second], biases[second, first] = solution[-1] / 2, -solution[-1] / 2
        descent[[first, second]] += pull.reshape(2, count, -1)
    return BudgetedSvm(vectors, weights, biases), descent


def solve_weights(
    points: Floats, signs: Floats, vectors: Floats, penalty: float, ridge: float = RIDGE
) -> tuple[Floats, Floats]:
    """The vectors' weights w, and then the bias, that minimise wᵀKw + `penalty` × the squared hinge losses.

    Newton's method: each step is a least-squares fit to the samples that are inside the margin. Also gives the
    direction in which each vector should move to lower that loss.
    """
    rows = np.ones((len(points), len(vectors) + 1), np.float32)
    for part in batches(len(points), BATCH):
        stop_if_cancelled()
        rows[part, :-1] = rbf(points[part], vectors)
    rows *= signs[:, None]
    precise = vectors.astype(np.float64)
    among = rbf(precise, precise) / penalty
    norm = np.pad(among, (0, 1)) + ridge * np.eye(len(vectors) + 1)

    hessian, target, solution, margins = norm.copy(), np.zeros(len(norm)), np.zeros(len(norm)), np.zeros(len(rows))
    counted, active = np.zeros(len(rows), bool), np.arange(len(rows)) % (len(rows) // FIRST_ACTIVE + 1) == 0
    for step in range(NEWTON_STEPS):
        for sign, changed in ((1, np.flatnonzero(active & ~counted)), (-1, np.flatnonzero(counted & ~active))):
            for part in batches(len(changed), BATCH):
                stop_if_cancelled()
                some = rows[changed[part]].astype(np.float64)
                hessian += sign * (some.T @ some)
                target += sign * some.sum(axis=0)
        direction = cho_solve(cho_factor(hessian, check_finite=False), target, check_finite=False) - solution
        change = rows @ direction.astype(np.float32)
        losses = [_loss(solution + length * direction, margins + length * change, norm) for length in STEP_LENGTHS]
        length = STEP_LENGTHS[np.argmin(losses)] if step else 1
        solution, margins = solution + length * direction, margins + length * change
        counted, active = active, margins < 1
        if length == 1 and np.array_equal(counted, active):
            break

    weights, shortfalls = solution[:-1].astype(np.float32), (1 - margins[active]).astype(np.float32)
    pulls = np.concatenate([rows[active, :-1] * shortfalls[:, None], -among.astype(np.float32) * weights[:, None]])
    towards = pulls.T @ np.concatenate([points[active], vectors]) - pulls.sum(axis=0)[:, None] * vectors
    return solution, weights[:, None] * towards


def _loss(solution: Floats, margins: Floats, norm: Floats) -> float:
    return float(solution @ norm @ solution + np.square(np.maximum(1 - margins, 0)).sum())
