"""Adding support vectors to a budgeted SVM, if held-out samples show that it lacks them.

The samples nearest a boundary join the placed vectors. Each serves only the pairs of classes whose margin it is inside,
so an easy pair stays small and no pair passes a fixed size, which keeps the time linear in the samples.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from htmtwin.arrays import Bools, Floats, Ints
from htmtwin.golden.hierarchy.budget import RIDGE, BudgetedSvm, solve_weights
from htmtwin.golden.hierarchy.kernels import rbf
from htmtwin.golden.hierarchy.workers import Workers

Pair = tuple[int, int]
Solution = tuple[Ints, Floats, float]  # a pair's vectors by index, their votes for its first class, and its bias

ADDED_PER_PAIR = 1024
LIGHT_RIDGE = 1e-4  # these weights are never rounded, and the usual ridge would smooth away what the vectors add
HELD_OUT = 0.2
TRIED_SHARE, FEWEST_TRIED = 1 / 8, 3  # of the pairs, the hardest first
STANDARD_ERRORS = 1.5  # by which the errors on held-out samples must fall


@dataclass(frozen=True)
class Growth:
    """The larger SVM that `budget` allows. `margins` are those of the `points` under `svm`.

    `vectors` lists the distinct placed vectors and then the `added` points, and `owners` their classes.
    """

    svm: BudgetedSvm
    points: Floats
    labels: Ints
    margins: Floats
    penalty: float
    added: Ints
    vectors: Floats
    owners: Ints

    @classmethod
    def of(
        cls, svm: BudgetedSvm, points: Floats, labels: Ints, margins: Floats, penalty: float, budget: int
    ) -> "Growth":
        # A class with few samples has them all among its placed vectors already, several times over.
        placed = [np.unique(own, axis=0) for own in svm.vectors]
        counts, worst = [len(own) for own in placed], margins.min(axis=1)
        inside = np.flatnonzero((worst < 1) & (np.bincount(labels)[labels] > svm.vectors.shape[1]))
        added = inside[np.argsort(np.abs(worst[inside]), kind="stable")[: budget - sum(counts)]]
        owners = np.append(np.repeat(np.arange(len(placed)), counts), labels[added])
        return cls(svm, points, labels, margins, penalty, added, np.concatenate([*placed, points[added]]), owners)

    def gains(self, groups: Ints, workers: Workers) -> bool:
        """Whether the hardest pairs then make fewer errors on samples that they did not learn from.

        Samples of one group are held out together: views of a learned image would reward learning it by heart.
        """
        held = np.random.default_rng(0).random(groups.max() + 1)[groups] < HELD_OUT

        def errors_saved(pair: Pair) -> Ints:
            learned, scored = self._members(pair, ~held), self._members(pair, held)

            def errors(vectors: Floats, ridge: float) -> Ints:
                solution = self._weights(pair, learned, vectors, ridge)
                votes = rbf(self.points[scored], vectors) @ solution[:-1].astype(np.float32) + solution[-1]
                return np.bincount(groups[scored][votes * self._signs(pair, scored) <= 0], minlength=groups.max() + 1)

            before = errors(np.concatenate(self.svm.vectors[list(pair)]), RIDGE)
            return before - errors(self.vectors[self._basis(pair, ~held)], LIGHT_RIDGE)

        saved = np.sum(workers.map("Validation", errors_saved, self._hardest_pairs()), axis=0)
        return bool(saved.sum() > STANDARD_ERRORS * np.linalg.norm(saved))

    def solve(self, pair: Pair) -> Solution:
        every = np.ones(len(self.labels), bool)
        basis = self._basis(pair, every)
        solution = self._weights(pair, self._members(pair, every), self.vectors[basis], LIGHT_RIDGE)
        return basis, solution[:-1], float(solution[-1])

    def _hardest_pairs(self) -> list[Pair]:
        classes = len(self.svm.vectors)
        inside = np.stack([(self.margins[self.labels == label] < 1).sum(axis=0) for label in range(classes)])
        inside += inside.T
        pairs = sorted(itertools.combinations(range(classes), 2), key=lambda pair: -inside[pair])
        return pairs[: max(FEWEST_TRIED, math.ceil(TRIED_SHARE * len(pairs)))]

    def _basis(self, pair: Pair, usable: Bools) -> Ints:
        """Which `vectors` serve a pair: its placed ones, and the usable added ones nearest its boundary."""
        first_added = len(self.vectors) - len(self.added)
        placed, added = np.split(own := np.flatnonzero(np.isin(self.owners, pair)), [own.searchsorted(first_added)])
        samples = self.added[added - first_added]
        margins = self.margins[samples, sum(pair) - self.labels[samples]]
        inside = (margins < 1) & usable[samples]
        return np.append(placed, added[inside][np.argsort(np.abs(margins[inside]), kind="stable")[:ADDED_PER_PAIR]])

    def _members(self, pair: Pair, among: Bools) -> Ints:
        return np.flatnonzero(((self.labels == pair[0]) | (self.labels == pair[1])) & among)

    def _signs(self, pair: Pair, samples: Ints) -> Floats:
        return np.where(self.labels[samples] == pair[0], 1, -1).astype(np.float32)

    def _weights(self, pair: Pair, samples: Ints, vectors: Floats, ridge: float) -> Floats:
        return solve_weights(self.points[samples], self._signs(pair, samples), vectors, self.penalty, ridge)[0]
