"""What the top nodes share, and the plain Zeta-1 top node that the paper replaces with an SVM."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from htmtwin.arrays import Floats, Ints
from htmtwin.golden.hierarchy.kernels import best_sums
from htmtwin.golden.hierarchy.workers import Workers, batches

BELIEF_FLOOR = 0.01  # of a child's top belief, so that one child that disagrees cannot veto a coincidence
BATCH = 256


def encode_classes(labels: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The sorted classes, and each label's index among them."""
    # A set with one image a class is legitimate here, so repeats quieten scikit-learn's doubt that these are classes.
    check_classification_targets(np.tile(labels, 3))
    classes, indexes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("training needs at least 2 classes, got 1 class")
    return classes, indexes


class TopNode(ClassifierMixin, BaseEstimator):
    """A classifier whose answers all come from one score per class."""

    classes_: NDArray[Any]

    def decision_function(self, X: ArrayLike) -> Floats:
        """A score per class, highest for the prediction; with two classes, the second's lead."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The softmax of the scores."""
        return np.asarray(softmax(self._scores(X), axis=1))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class with the highest score."""
        best = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _training_set(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Ints]:
        features, labels = validate_data(self, X, y, dtype=[np.float32, np.float64])
        self.classes_, indexes = encode_classes(labels)
        return features, indexes

    def _scores(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._log_odds(validate_data(self, X, reset=False, dtype=[np.float32, np.float64]))

    def _log_odds(self, features: NDArray[Any]) -> Floats:
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class Zeta1TopNode(TopNode):
    """Stores tuples of its children's winning groups, and counts the classes seen with each.

    A tuple's belief is the product of the children's beliefs in its groups. A class's belief is the sum of those,
    each weighted by the class's share of the tuple's count. `children` gives the number of features (groups) that
    each child has; `HierarchyClassifier` fills it in. Past `coincidences`, a new tuple counts as its best match.
    """

    children: Sequence[int] | None = None
    coincidences: int = 4096
    n_jobs: int | None = -1
    verbose: bool = False

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Store the tuples, taking the classes in turn so that each gets its share of the cap."""
        features, labels = self._training_set(X, y)
        if self.children is not None and sum(self.children) != features.shape[1]:
            raise ValueError(f"children add up to {sum(self.children)} groups, but X has {features.shape[1]} features")
        self.bounds_ = np.append(0, np.cumsum(self.children or [features.shape[1]]))
        spans = zip(self.bounds_[:-1], self.bounds_[1:], strict=True)
        tuples = np.stack([first + features[:, first:end].argmax(axis=1) for first, end in spans], axis=1)
        turn = np.empty(len(labels))
        for label in range(len(self.classes_)):
            turn[labels == label] = np.arange(np.count_nonzero(labels == label))
        in_turn = tuples[np.argsort(turn, kind="stable")]
        self.tuples_ = in_turn[np.sort(np.unique(in_turn, axis=0, return_index=True)[1])[: self.coincidences]]
        matches = Workers(self.n_jobs, self.verbose).map(
            "Top node", lambda part: self._log_beliefs(features[part]).argmax(axis=1), batches(len(features), BATCH)
        )
        self.counts_ = np.zeros((len(self.tuples_), len(self.classes_)), np.int64)
        np.add.at(self.counts_, (np.concatenate(matches), labels), 1)
        return self

    def _log_beliefs(self, features: NDArray[Any]) -> Floats:
        beliefs = np.maximum(features, 0).astype(np.float64)
        tops = np.maximum.reduceat(beliefs, self.bounds_[:-1], axis=1) + 1e-300
        logs = np.log(beliefs / np.repeat(tops, np.diff(self.bounds_), axis=1) + BELIEF_FLOOR)
        return best_sums(np.ascontiguousarray(logs.T, np.float32), self.tuples_, np.arange(len(self.tuples_) + 1)).T

    def _log_odds(self, features: NDArray[Any]) -> Floats:
        shares = self.counts_ / np.maximum(self.counts_.sum(axis=1, keepdims=True), 1)

        def class_logs(part: slice) -> Floats:
            beliefs = softmax(self._log_beliefs(features[part]).astype(np.float64), axis=1)
            return np.asarray(np.log(beliefs @ shares + 1e-300))

        workers = Workers(self.n_jobs, self.verbose)
        return np.concatenate(workers.map("Top node", class_logs, batches(len(features), BATCH)))
