"""The one-against-one RBF SVM top node."""

import itertools
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.svm import SVC

from htmtwin.arrays import Ints
from htmtwin.golden.hierarchy.kernels import Floats
from htmtwin.golden.hierarchy.top import TopNode
from htmtwin.golden.hierarchy.workers import Workers, batches

FIRST_SET = 400  # samples that a pair of classes is first solved on, and the most that a round adds
MAX_SET = 6000  # past this the kernel matrix (288 MB) is left to libsvm's own cache
SHRINKING_ROUNDS = 8  # after these no sample leaves the set, which ensures an end
TOLERANCE = 0.01
KERNEL_VALUES = 1 << 20
MARGIN_TO_LOG_ODDS = 4.0  # gave about the least log loss on validation splits of MNIST and AHCD


class SvmTopNode(TopNode):
    """An RBF SVM for every pair of classes: `sklearn.svm.SVC`'s solution, found much sooner when few samples matter.

    Each pair is solved by libsvm on a small set of samples, which then takes in those that violate the margin,
    until none does. `gamma` is divided by the features' total variance. A class's score is its worst margin
    against any other, so the class that wins all its duels wins.
    """

    def __init__(self, C: float = 10.0, gamma: float = 0.25, n_jobs: int | None = -1, verbose: bool = False) -> None:
        self.C = C
        self.gamma = gamma
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Solve every pair of classes."""
        features, labels = self._training_set(X, y)
        if not (self.C > 0 and self.gamma > 0):
            raise ValueError(f"C and gamma must be above 0, got {self.C} and {self.gamma}")
        count = len(self.classes_)
        self.centre_ = features.mean(axis=0, dtype=np.float64)
        spread = sum(np.square(features[part] - self.centre_).sum() for part in batches(len(features), 4096))
        self.scale_ = np.sqrt(self.gamma / (spread / len(features) or 1))
        members = [np.flatnonzero(labels == label) for label in range(count)]
        points = [self._points(features[own]).astype(np.float32) for own in members]

        def solve(pair: tuple[int, int]) -> tuple[Ints, Floats, float]:
            first, second = pair
            signs = np.repeat([1, -1], [len(members[first]), len(members[second])])
            support, weights, bias = solve_pair(np.concatenate([points[first], points[second]]), signs, self.C)
            return np.concatenate([members[first], members[second]])[support], weights, bias

        pairs = list(itertools.combinations(range(count), 2))
        solutions = Workers(self.n_jobs, self.verbose).map("Top node", solve, pairs)
        support = np.unique(np.concatenate([samples for samples, _, _ in solutions]))
        self.support_ = support[np.argsort(labels[support], kind="stable")]
        self.support_vectors_ = self._points(features[self.support_]).astype(np.float32)
        self.n_support_ = np.bincount(labels[support], minlength=count)
        # weights_[s, r] is support vector s's vote for its own class against rival r; biases_ is antisymmetric.
        self.weights_ = np.zeros((len(support), count), np.float32)
        self.biases_ = np.zeros((count, count))
        place = np.empty(len(labels), np.int64)
        place[self.support_] = np.arange(len(support))
        for (first, second), (samples, weights, bias) in zip(pairs, solutions, strict=True):
            self.weights_[place[samples], np.where(weights > 0, second, first)] = np.abs(weights)
            self.biases_[first, second], self.biases_[second, first] = bias, -bias
        return self

    def _points(self, features: NDArray[Any]) -> Floats:
        """Features in the units in which the kernel is exp(−d²)."""
        return np.asarray((features - self.centre_) * self.scale_)

    def _log_odds(self, features: NDArray[Any]) -> Floats:
        count = len(self.classes_)
        vectors, weights = self.support_vectors_.astype(np.float64), self.weights_.astype(np.float64)
        bounds = np.append(0, self.n_support_.cumsum())
        classes = [slice(*ends) for ends in itertools.pairwise(bounds)]

        def worst_margins(part: slice) -> Floats:
            points = self._points(features[part])
            votes = np.stack([kernel(points, vectors[own]) @ weights[own] for own in classes], axis=1)
            margins = votes - votes.transpose(0, 2, 1) + self.biases_
            margins[:, range(count), range(count)] = np.inf
            return np.asarray(margins.min(axis=2))

        parts = batches(len(features), max(1, KERNEL_VALUES // max(count * count, self.n_support_.max(), 1024)))
        margins = Workers(self.n_jobs, self.verbose).map("Top node", worst_margins, parts)
        return MARGIN_TO_LOG_ODDS * np.concatenate(margins)


def kernel(rows: Floats, columns: Floats) -> Floats:
    """exp(−d²) between each row of the first and each row of the second."""
    exponent = rows @ columns.T
    exponent *= 2
    exponent -= np.einsum("ij,ij->i", rows, rows)[:, None]
    exponent -= np.einsum("ij,ij->i", columns, columns)
    return np.asarray(np.exp(np.clip(exponent, -60, 0, out=exponent), out=exponent))


def solve_pair(points: Floats, signs: Ints, penalty: float) -> tuple[Ints, Floats, float]:
    """The support vectors' indexes, their signed weights and the bias of one two-class SVM."""
    sides = [np.flatnonzero(signs == sign) for sign in (1, -1)]
    working = np.concatenate([side[:: max(1, 2 * len(side) // FIRST_SET)] for side in sides])
    rounds = 0
    while len(working) <= MAX_SET:
        solver = SVC(C=penalty, kernel="precomputed", tol=TOLERANCE, random_state=0)
        solver.fit(kernel(points[working], points[working]), signs[working])
        support, bias = working[solver.support_], float(solver.intercept_[0])
        vectors, weights = points[support], solver.dual_coef_[0].astype(np.float32)
        parts = batches(len(points), max(1, KERNEL_VALUES // len(support)))
        margins = signs * (np.concatenate([kernel(points[part], vectors) @ weights for part in parts]) + bias)
        margins[working] = np.inf
        violators = np.flatnonzero(margins < 1 - TOLERANCE)
        if not len(violators):
            return support, weights, bias
        rounds += 1
        worst = violators[np.argsort(margins[violators], kind="stable")[: max(FIRST_SET, len(support))]]
        working = np.concatenate([support if rounds <= SHRINKING_ROUNDS else working, worst])
    solver = SVC(C=penalty, gamma=1, tol=TOLERANCE, cache_size=400, random_state=0).fit(points, signs)
    return solver.support_, solver.dual_coef_[0], float(solver.intercept_[0])
