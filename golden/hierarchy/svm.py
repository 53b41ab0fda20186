"""The one-against-one RBF SVM top node."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.svm import SVC
from sklearn.utils import check_consistent_length

from htmtwin.arrays import Floats, Ints
from htmtwin.design.hierarchy import MARGIN_TO_LOG_ODDS, SUPPORT_VECTORS
from htmtwin.errors import InputError
from htmtwin.golden.hierarchy.budget import fit_budgeted
from htmtwin.golden.hierarchy.growth import Growth, Pair, Solution
from htmtwin.golden.hierarchy.kernels import rbf
from htmtwin.golden.hierarchy.top import TopNode
from htmtwin.golden.hierarchy.workers import Workers, batches, stop_if_cancelled
from htmtwin.progress import announce

FIRST_SET = 400  # samples that a pair of classes is first solved on, and the fewest that a round may add
MAX_SET = 4000  # libsvm's time grows faster than the square of this, and it cannot be interrupted
MAX_PAIR_SUPPORT = 2000
# Where the exact solution is too large, this many vectors are placed in all, or this many for each class.
PLACED, PLACED_PER_CLASS = 2560, 128
SHRINKING_ROUNDS = 8  # after these no sample leaves the set, which ensures an end
TOLERANCE = 0.01
KERNEL_VALUES = 1 << 20


class OverBudget(Exception):
    """The exact solution has too many support vectors."""


@dataclass(eq=False, repr=False)
class SvmTopNode(TopNode):
    """An RBF SVM for every pair of classes: `sklearn.svm.SVC`'s solution, found much sooner when few samples matter.

    Each pair is solved by libsvm on a small set of samples, which then takes in those that violate the margin,
    until none does. `gamma` is divided by the features' total variance. A class's score is its worst margin
    against any other, so the class that beats every other wins.

    That takes long where many samples are support vectors. So if they outnumber the `budget`, or 2,000 in one pair,
    a fixed number of vectors is placed instead, in time linear in the samples, and more of the budget is used if that
    does better on held-out samples. `support_` then lists the samples inside the placed vectors' margin.
    """

    C: float = 10.0
    gamma: float = 0.25
    n_jobs: int | None = -1
    verbose: bool = False
    budget: int = SUPPORT_VECTORS

    def fit(self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None, draft: bool = False) -> Self:
        """Solve every pair of classes.

        Samples with one number in `groups`, such as the views of an image, are held out together. A `draft` is fitted
        for its `support_`, so it adds no vectors to those that are placed.
        """
        features, labels = self._training_set(X, y)
        check_consistent_length(labels, groups)
        if not (self.C > 0 and self.gamma > 0):
            raise ValueError(f"C and gamma must be above 0, got {self.C} and {self.gamma}")
        if self.budget < len(self.classes_):
            raise InputError(
                f"{len(self.classes_)} classes need as many support vectors, got a budget of {self.budget}"
            )
        self.centre_ = features.mean(axis=0, dtype=np.float64)
        spread = sum(np.square(features[part] - self.centre_).sum() for part in batches(len(features), 4096))
        self.scale_ = np.sqrt(self.gamma / (spread / len(features) or 1))
        points = np.concatenate(
            [self._points(features[part]).astype(np.float32) for part in batches(len(labels), 4096)]
        )
        workers = Workers(self.n_jobs, self.verbose)
        try:
            self._solve_exactly(points, labels, workers)
        except OverBudget:
            numbers = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
            self._place_vectors(points, labels, None if draft else numbers, workers)
        return self

    def _solve_exactly(self, points: Floats, labels: Ints, workers: Workers) -> None:
        members = [np.flatnonzero(labels == label) for label in range(len(self.classes_))]
        needed = np.zeros(len(labels), dtype=bool)  # it only grows, so the outcome is the same in any order

        def solve(pair: Pair) -> Solution:
            first, second = (members[label] for label in pair)
            both, signs = np.append(first, second), np.repeat([1, -1], [len(first), len(second)])
            support, weights, bias = solve_pair(points[both], signs, self.C)
            needed[both[support]] = True
            if np.count_nonzero(needed) > self.budget:
                raise OverBudget
            return both[support], weights, bias

        self.support_ = self._solve_pairs(solve, points, labels, workers)

    def _solve_pairs(self, solve: Callable[[Pair], Solution], vectors: Floats, owners: Ints, workers: Workers) -> Ints:
        """Keep each pair's solution. Gives the indexes of the vectors that are in use, in order of class."""
        count = len(self.classes_)
        pairs = list(itertools.combinations(range(count), 2))
        solutions = workers.map("Top node", solve, pairs)
        used = np.unique(np.concatenate([indexes for indexes, _, _ in solutions]))
        used = used[np.argsort(owners[used], kind="stable")]
        self.support_vectors_, self.n_support_ = vectors[used], np.bincount(owners[used], minlength=count)
        # weights_[s, r] is support vector s's vote for its own class against rival r; biases_ is antisymmetric.
        self.weights_ = np.zeros((len(used), count), np.float32)
        self.biases_ = np.zeros((count, count))
        place = np.empty(len(owners), np.int64)
        place[used] = np.arange(len(used))
        for (first, second), (indexes, weights, bias) in zip(pairs, solutions, strict=True):
            of_first = owners[indexes] == first
            self.weights_[place[indexes], np.where(of_first, second, first)] = np.where(of_first, weights, -weights)
            self.biases_[first, second], self.biases_[second, first] = bias, -bias
        return used

    def _place_vectors(self, points: Floats, labels: Ints, groups: Ints | None, workers: Workers) -> None:
        """With `groups` to validate on, more vectors may be added."""
        count = len(self.classes_)
        each = min(self.budget // count, max(PLACED // count, PLACED_PER_CLASS))
        if self.verbose:
            announce(f"The exact SVM needs too many support vectors, so {each * count:,} are placed instead")
        svm = fit_budgeted(points, labels, count, each, self.C, workers)
        margins = svm.margins(points, labels, workers)
        self.support_ = np.flatnonzero(margins.min(axis=1) < 1)
        self.support_vectors_, self.n_support_ = svm.vectors.reshape(count * each, -1), np.full(count, each)
        self.weights_, self.biases_ = svm.weights.reshape(-1, count), (svm.biases - svm.biases.T).astype(np.float64)
        if groups is None:
            return
        growth = Growth.of(svm, points, labels, margins, self.C, self.budget)
        if growth.gains(groups, workers):
            used = self._solve_pairs(growth.solve, growth.vectors, growth.owners, workers)
            if self.verbose:
                announce(f"A closer fit did better on held-out samples, and has {len(used):,} support vectors")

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
            votes = np.stack([rbf(points, vectors[own]) @ weights[own] for own in classes], axis=1)
            margins = votes - votes.transpose(0, 2, 1) + self.biases_
            margins[:, range(count), range(count)] = np.inf
            return np.asarray(margins.min(axis=2))

        parts = batches(len(features), max(1, KERNEL_VALUES // max(count * count, self.n_support_.max(), 1024)))
        margins = Workers(self.n_jobs, self.verbose).map("Top node", worst_margins, parts)
        return MARGIN_TO_LOG_ODDS * np.concatenate(margins)


def solve_pair(points: Floats, signs: Ints, penalty: float) -> Solution:
    """The support vectors' indexes, their signed weights and the bias of one two-class SVM."""
    sides = [np.flatnonzero(signs == sign) for sign in (1, -1)]
    working = np.concatenate([side[:: max(1, 2 * len(side) // FIRST_SET)] for side in sides])
    rounds = 0
    while len(working) <= MAX_SET:
        stop_if_cancelled()
        solver = SVC(C=penalty, kernel="precomputed", tol=TOLERANCE, random_state=0)
        solver.fit(rbf(points[working], points[working]), signs[working])
        support, bias = working[solver.support_], float(solver.intercept_[0])
        vectors, weights = points[support], solver.dual_coef_[0].astype(np.float32)
        if len(support) > MAX_PAIR_SUPPORT:
            break
        margins = np.empty(len(points), np.float32)
        for part in batches(len(points), max(1, KERNEL_VALUES // len(support))):
            stop_if_cancelled()
            margins[part] = signs[part] * (rbf(points[part], vectors) @ weights + bias)
        margins[working] = np.inf
        violators = np.flatnonzero(margins < 1 - TOLERANCE)
        if not len(violators):
            return support, weights, bias
        rounds += 1
        worst = violators[np.argsort(margins[violators], kind="stable")[: max(FIRST_SET, len(support))]]
        working = np.concatenate([support if rounds <= SHRINKING_ROUNDS else working, worst])
    raise OverBudget
