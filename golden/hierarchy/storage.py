"""A trained classifier as plain arrays, and back. Nothing in the arrays is trusted."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from htmtwin.design import Design, HierarchyDesign, require_kind
from htmtwin.design.hierarchy import Level
from htmtwin.errors import InputError
from htmtwin.golden.hierarchy.encoder import Encoder, SizeScale
from htmtwin.golden.hierarchy.estimators import HierarchyClassifier, build_classifier
from htmtwin.golden.hierarchy.network import Network
from htmtwin.golden.hierarchy.node import Node
from htmtwin.golden.hierarchy.rows import SIZE_COLUMNS
from htmtwin.golden.hierarchy.spatial import pooler_for
from htmtwin.golden.hierarchy.svm import SvmTopNode
from htmtwin.golden.hierarchy.top import Zeta1TopNode

FORMAT = 1
LARGEST = 1e12  # no learned value comes near it, and float32 sums of squares cannot overflow below it

NODE_ARRAYS = ("coincidences", "frequencies", "starts")
TOP_ARRAYS = {
    SvmTopNode: ("centre", "scale", "support_vectors", "n_support", "weights", "biases"),
    Zeta1TopNode: ("tuples", "counts"),
}


def to_arrays(classifier: HierarchyClassifier) -> dict[str, NDArray[Any]]:
    """Everything that was learned, as arrays of numbers or text."""
    check_is_fitted(classifier)
    encoder, top = classifier.encoder_, classifier.top_
    if type(top) not in TOP_ARRAYS:
        raise InputError(f"only SvmTopNode and Zeta1TopNode can be saved without pickle, got {type(top).__name__}")
    arrays: dict[str, Any] = {
        "format": FORMAT,
        "classes": classifier.classes_.tolist(),
        "columns": classifier.n_features_in_,
        "peak": encoder.network.peak,
    }
    for number, node in enumerate(encoder.network.nodes, 1):
        arrays |= {f"level{number}_{name}": getattr(node, name) for name in NODE_ARRAYS}
    if encoder.axes is not None:
        arrays |= {"mean": encoder.mean, "axes": encoder.axes}
    if encoder.size_scale is not None:
        arrays |= {f"size_{name}": values for name, values in asdict(encoder.size_scale).items()}
    arrays |= {f"top_{name}": getattr(top, f"{name}_") for name in TOP_ARRAYS[type(top)]}
    return {name: np.asarray(values) for name, values in arrays.items()}


def from_arrays(design: Design, arrays: Mapping[str, NDArray[Any]], *, verbose: bool = False) -> HierarchyClassifier:
    """The classifier that `to_arrays` described. Arrays that do not fit the design raise `InputError`."""
    settings = require_kind(design, HierarchyDesign).hierarchy
    stored = _Stored(arrays)
    if (version := int(stored.integers("format", ()))) != FORMAT:
        raise InputError(f"this release reads hierarchy format {FORMAT}, got {version}")
    classifier = build_classifier(design, verbose=verbose)
    classes = classifier.classes_ = stored.take("classes", (None,), "biufU")
    _require(len(classes) >= 2 and len(np.unique(classes)) == len(classes), "classes", "two or more distinct labels")
    pixels = design.image.height * design.image.width
    columns = classifier.n_features_in_ = int(stored.integers("columns", ()))
    _require(columns in (pixels, pixels + SIZE_COLUMNS), "columns", f"{pixels} or {pixels + SIZE_COLUMNS}")
    peak = float(stored.take("peak", (), "f"))
    _require(0 < peak < np.inf, "peak", "above 0")

    nodes: list[Node] = []
    for level in settings.levels:
        nodes.append(_node(stored, level, nodes))
    encoder = Encoder(Network(settings.levels, design.image.shape, peak, tuple(nodes)))
    if settings.top.kind == "svm" and settings.components:
        width = encoder.width
        axes = stored.floats("axes", (min(settings.components, width), width))
        encoder = replace(encoder, mean=stored.floats("mean", (width,)), axes=axes)
    if settings.top.kind == "svm" and settings.size_weight and columns > pixels:
        parts = [stored.floats(f"size_{part.name}", (SIZE_COLUMNS,), np.float64) for part in fields(SizeScale)]
        encoder = replace(encoder, size_scale=SizeScale(*parts))
    classifier.encoder_ = encoder

    top = classifier.top_ = classifier._new_top()
    top.classes_, top.n_features_in_ = classes, encoder.width
    if isinstance(top, SvmTopNode):
        _restore_svm(top, stored)
    else:
        _restore_plain(top, stored, encoder.network.children)
    if stored.unread:
        raise InputError(f"the model's array '{min(stored.unread)}' has no place in its design")
    return classifier


class _Stored:
    """Hands out arrays of the expected shape (None is any length from 1), kind and range."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.unread = dict(arrays)

    def take(self, name: str, shape: tuple[int | None, ...], kinds: str) -> NDArray[Any]:
        _require(name in self.unread, name, "present")
        array = np.asarray(self.unread.pop(name))
        fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
        _require(fits and array.size > 0, name, f"of shape {shape}, not {array.shape}".replace("None", "N"))
        _require(array.dtype.kind in kinds, name, f"of another type than {array.dtype}")
        return array

    def floats(self, name: str, shape: tuple[int | None, ...], dtype: type = np.float32) -> NDArray[Any]:
        array = self.take(name, shape, "f")
        _require(bool((np.abs(array) <= np.float64(LARGEST)).all()), name, f"finite and within ±{LARGEST:g}")
        return array.astype(dtype, order="C")

    def integers(self, name: str, shape: tuple[int | None, ...], low: Any = 0, high: Any = LARGEST) -> NDArray[Any]:
        array = self.take(name, shape, "iu")
        _require(bool(((array >= low) & (array <= high)).all()), name, "within its range")
        return array.astype(np.int64, order="C")


def _require(holds: bool, name: str, rule: str) -> None:
    if not holds:
        raise InputError(f"the model is damaged or is not of this design: its array '{name}' must be {rule}")


def _node(stored: _Stored, level: Level, below: list[Node]) -> Node:
    # The compiled loops do not check their indexes, so every one is checked here.
    prefix, shape = f"level{len(below) + 1}_", (None, level.field**2)
    name = f"{prefix}coincidences"
    coincidences = stored.integers(name, shape, 0, below[-1].groups) if below else stored.floats(name, shape)
    count = len(coincidences)
    _require(count <= level.coincidences, name, f"at most {level.coincidences} long")
    starts = stored.integers(f"{prefix}starts", (None,))
    divides = starts[0] == 0 and starts[-1] == count and bool((np.diff(starts) > 0).all())
    allowed = level.grouper == "greedy" or len(starts) - 1 == min(level.groups, count)
    _require(divides and allowed, f"{prefix}starts", "the bounds of the level's groups")
    frequencies = stored.integers(f"{prefix}frequencies", (count,), low=1)
    return Node(pooler_for(level, is_first=not below), coincidences, frequencies, starts)


def _restore_svm(top: SvmTopNode, stored: _Stored) -> None:
    classes, width = len(top.classes_), top.n_features_in_
    top.n_support_ = stored.integers("top_n_support", (classes,), low=1)
    vectors = int(top.n_support_.sum())
    top.centre_ = stored.floats("top_centre", (width,), np.float64)
    top.scale_ = stored.floats("top_scale", (), np.float64)
    top.support_vectors_ = stored.floats("top_support_vectors", (vectors, width))
    top.weights_ = stored.floats("top_weights", (vectors, classes))
    top.biases_ = stored.floats("top_biases", (classes, classes), np.float64)


def _restore_plain(top: Zeta1TopNode, stored: _Stored, children: list[int]) -> None:
    top.children, top.bounds_ = children, np.append(0, np.cumsum(children))
    top.tuples_ = stored.integers("top_tuples", (None, len(children)), top.bounds_[:-1], top.bounds_[1:] - 1)
    top.counts_ = stored.integers("top_counts", (len(top.tuples_), len(top.classes_)))
