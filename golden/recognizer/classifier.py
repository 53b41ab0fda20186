"""The learning recognizer as a scikit-learn classifier."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from htmtwin.arrays import Ints
from htmtwin.design import PipelineDesign, load_design, require_kind
from htmtwin.errors import InputError
from htmtwin.golden.recognizer import learning


class RecognizerClassifier(ClassifierMixin, BaseEstimator):
    """Learns exactly the bits that the hardware would.

    `design` is a design, a preset's name or a file, with or without a normaliser. Samples are frames at the design's
    size and pixel depth, with bright ink, as images or as flat rows. Labels from 0 to `classes` − 1 are the
    hardware's own; any others are numbered in sorted order.
    """

    def __init__(self, design: PipelineDesign | str = "digits", seed: int = 0, progress: bool = False) -> None:
        self.design = design
        self.seed = seed
        self.progress = progress

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Forget everything, then learn for the design's `training.epochs`."""
        self._start(y)
        return self.partial_fit(X, y, epochs=self.pipeline_.design.training.epochs)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None, epochs: int = 1) -> Self:
        """Learn further. The first call needs `classes` if named labels that it lacks will come later."""
        if not hasattr(self, "pipeline_"):
            self._start(y if classes is None else classes)
        frames, labels = self._frames(X), column_or_1d(y)
        check_consistent_length(frames, labels)
        if len(unknown := labels[~np.isin(labels, self.classes_)]):
            raise InputError(f"label {unknown[0]} is not one of the classes {', '.join(map(str, self.classes_))}")
        indexes = np.searchsorted(self.classes_, labels)
        these = range(self.epochs_, self.epochs_ + epochs)
        learning.learn_epochs(self.design_, self.pipeline_, frames, indexes, self.seed, these, self.progress)
        self.epochs_ += epochs
        return self

    def class_scores(self, X: ArrayLike) -> Ints:
        """The hardware's scores, one column per entry of `classes_`."""
        check_is_fitted(self)
        return learning.class_scores(self.design_, self.pipeline_, self._frames(X))[:, : len(self.classes_)]

    def decision_function(self, X: ArrayLike) -> Ints:
        """The scores or, with two classes, the second's lead, as scikit-learn expects."""
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        return self.predict_with_confidence(X)[0]

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """A softmax of the scores in units of the margin."""
        scores = self.class_scores(X)
        return learning.probabilities(self.pipeline_.design, scores)

    def predict_with_confidence(self, X: ArrayLike) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """Each frame's class and that class's probability."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1)

    def _start(self, labels: ArrayLike) -> None:
        design = require_kind(load_design(self.design) if isinstance(self.design, str) else self.design, PipelineDesign)
        pipeline = learning.core_pipeline(design)
        # Not `check_classification_targets`, which warns when there are many classes and few samples of each.
        if (found := type_of_target(labels, "y")) not in ("binary", "multiclass"):
            raise InputError(f"each sample needs one label, a name or a whole number; these labels are {found}")
        classes, numbers = np.unique(labels), np.arange(design.classes)
        if len(classes) > design.classes:
            raise InputError(f"there are {len(classes)} labels; set 'classes: {len(classes)}' in the design")
        self.classes_ = numbers if classes.dtype.kind in "iu" and np.isin(classes, numbers).all() else classes
        self.design_, self.pipeline_ = design, pipeline
        self.n_features_in_ = design.image.height * design.image.width
        self.epochs_ = 0

    def _frames(self, X: ArrayLike) -> Ints:
        image = self.design_.image
        samples = check_array(X, allow_nd=True)
        if samples.shape[1:] not in (image.shape, (self.n_features_in_,)):
            raise InputError(f"samples must be {image.height}×{image.width}, as images or rows, got {samples.shape}")
        if samples.min() < 0 or samples.max() > image.max_pixel or (samples.dtype.kind == "f" and (samples % 1).any()):
            span = f"{samples.min():g} to {samples.max():g}"
            raise InputError(f"pixels must be whole numbers from 0 to {image.max_pixel}, got {span}")
        return np.asarray(samples, dtype=np.min_scalar_type(image.max_pixel)).reshape(-1, *image.shape)


def to_arrays(classifier: RecognizerClassifier) -> dict[str, Ints]:
    """All that was learned, as the pipeline's and the hardware's state."""
    return {name: values.copy() for name, values in classifier.pipeline_.state.items()}


def from_arrays(design: PipelineDesign, arrays: Mapping[str, Ints], seed: int = 0) -> RecognizerClassifier:
    """A classifier holding a state from `to_arrays` or read back from the hardware, ready to read or learn more."""
    classifier = RecognizerClassifier(design, seed, progress=True)
    classifier._start(np.arange(design.classes))
    classifier.pipeline_.load(arrays)
    return classifier
