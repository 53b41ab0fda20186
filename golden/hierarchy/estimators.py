"""The hierarchy as a scikit-learn transformer and classifier."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from htmtwin.arrays import Floats
from htmtwin.design import Design, HierarchyDesign, load_design, require_kind
from htmtwin.design.hierarchy import Hierarchy, Level, values_per_image
from htmtwin.errors import InputError
from htmtwin.golden.hierarchy.encoder import Encoder, SizeScale, with_components
from htmtwin.golden.hierarchy.motion import MAX_VIEWS, random_views
from htmtwin.golden.hierarchy.network import learn_network
from htmtwin.golden.hierarchy.rows import PIXEL_TYPES, flatten, image_shape_of, unpack
from htmtwin.golden.hierarchy.svm import SvmTopNode
from htmtwin.golden.hierarchy.top import Zeta1TopNode, encode_classes
from htmtwin.golden.hierarchy.workers import Workers

Levels = Sequence[Level | Mapping[str, Any]]


@functools.cache
def _preset_levels() -> tuple[Level, ...]:
    return require_kind(load_design("hierarchy"), HierarchyDesign).hierarchy.levels


@dataclass(eq=False, repr=False)
class _HierarchyEstimator(BaseEstimator):
    """Learning and running the unsupervised part."""

    levels: Levels | None = None
    _: KW_ONLY
    image_shape: tuple[int, int] | None = None
    components: int = 384
    size_weight: float = 0.2
    random_state: Any = 0
    n_jobs: int | None = -1
    verbose: bool = False

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, self.verbose)

    def _settings(self, **more: Any) -> Hierarchy:
        """The parameters, checked as a design's are."""
        levels = _preset_levels() if self.levels is None else self.levels
        keys = {"levels": levels, "components": self.components, "size_weight": self.size_weight}
        return Hierarchy.model_validate(keys | more)

    def _generator(self) -> np.random.Generator:
        seed = self.random_state
        return np.random.default_rng(
            seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(1 << 31)
        )

    def _learn(
        self, rows: NDArray[Any], stacked: tuple[int, int] | None, settings: Hierarchy, generator: np.random.Generator
    ) -> None:
        height, width = self.image_shape or stacked or image_shape_of(rows.shape[1])
        _check_shape(stacked, (height, width))
        values_per_image(settings.levels, (height, width))
        images, sizes = unpack(rows, (height, width))
        size_scale = (
            SizeScale.learn(sizes, settings.size_weight) if sizes is not None and settings.size_weight else None
        )
        encoder = Encoder(learn_network(images, settings.levels, generator, self._workers), size_scale=size_scale)
        if settings.components:
            encoder = with_components(encoder, images, settings.components, generator, self._workers)
        self.encoder_ = encoder

    def _encode(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        rows, stacked = flatten(X)
        _check_shape(stacked, self.encoder_.network.shape)
        rows = validate_data(self, rows, reset=False, dtype=PIXEL_TYPES)
        return self.encoder_.encode(*unpack(rows, self.encoder_.network.shape), self._workers)


def _check_shape(stacked: tuple[int, int] | None, expected: tuple[int, int]) -> None:
    if stacked not in (None, expected):
        raise InputError(f"expected images of shape {expected}, got {stacked}")


class HierarchyTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _HierarchyEstimator):
    """Levels of Zeta-1 nodes, learned without labels, that turn images into features.

    `X` is a stack of images, a matrix with an image a row, or what `pack` makes of images and their sizes.

    Args:
        levels: `Level`s or mappings of their keys, bottom first. None is the `hierarchy` preset's.
        image_shape: the height and width of a row's image. None takes it to be square if it can be.
        components: how many principal components of the beliefs to give. 0 gives the beliefs themselves.
        size_weight: the weight of the two features made of a packed size, against 1 for all the components.
        random_state: the seed. The same one gives the same model, whatever `n_jobs` is.
        n_jobs: the number of threads; -1 is one for each core, up to eight.
        verbose: whether to show progress on standard error.
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the levels from the bottom up. Labels are not used."""
        rows, stacked = flatten(X)
        self._learn(validate_data(self, rows, dtype=PIXEL_TYPES), stacked, self._settings(), self._generator())
        self._n_features_out = self.encoder_.width
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """A row of float32 features for each image."""
        return self._encode(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _top_has(method: str) -> Any:
    return available_if(lambda self: self.top is None or hasattr(self.top, method))


@dataclass(eq=False, repr=False)
class HierarchyClassifier(ClassifierMixin, _HierarchyEstimator):
    """`HierarchyTransformer`, whose input and parameters it shares, under a supervised top node.

    Args:
        top: any scikit-learn classifier. None is `SvmTopNode()`. A `Zeta1TopNode` reads the beliefs themselves,
            so `components` and `size_weight` do not apply to it.
        views: if the top node has support vectors, it is trained again with this many distorted views of each.
    """

    _: KW_ONLY
    top: Any = None
    views: int = 6

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the levels without the labels, and then the top node with them."""
        rows, stacked = flatten(X)
        rows, labels = validate_data(self, rows, y, dtype=PIXEL_TYPES)
        self.classes_, _ = encode_classes(labels)
        generator, top = self._generator(), self._new_top()
        is_plain = isinstance(top, Zeta1TopNode)
        settings = self._settings(views=self.views, **({"components": 0, "size_weight": 0} if is_plain else {}))
        self._learn(rows, stacked, settings, generator)
        if is_plain:
            top.set_params(children=self.encoder_.network.children)
        images, sizes = unpack(rows, self.encoder_.network.shape)
        features = self.encoder_.encode(images, sizes, self._workers)
        has_budget = has_fit_parameter(top, "draft")
        top.fit(features, labels, **({"draft": settings.views > 0} if has_budget else {}))
        if settings.views and len(getattr(top, "support_", ())):
            chosen = np.tile(generator.permutation(top.support_), settings.views)[:MAX_VIEWS]
            views = self.encoder_.encode(images, sizes, self._workers, chosen, random_views(len(chosen), generator))
            origins = np.append(np.arange(len(labels)), chosen)
            top.fit(np.concatenate([features, views]), labels[origins], **({"groups": origins} if has_budget else {}))
        self.top_ = top
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Each image's class."""
        features = self._encode(X)
        return np.asarray(self.top_.predict(features))

    @_top_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike) -> Floats:
        """The top node's scores."""
        features = self._encode(X)
        return np.asarray(self.top_.decision_function(features))

    @_top_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """The top node's probability of each class."""
        features = self._encode(X)
        return np.asarray(self.top_.predict_proba(features))

    @_top_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_with_confidence(self, X: ArrayLike) -> tuple[NDArray[Any], Floats]:
        """Each image's most probable class, and that probability."""
        shares = self.predict_proba(X)
        return self.classes_[shares.argmax(axis=1)], shares.max(axis=1)

    def _new_top(self) -> Any:
        if self.top is None:
            return SvmTopNode(n_jobs=self.n_jobs, verbose=self.verbose)
        top = clone(self.top)
        # A forest left unseeded would break the promise that one seed gives one model.
        unseeded = [key for key, seed in top.get_params().items() if key.endswith("random_state") and seed is None]
        return top.set_params(**dict.fromkeys(unseeded, int(self._generator().integers(1 << 31))))


def build_classifier(design: Design, seed: int = 0, *, verbose: bool = True) -> HierarchyClassifier:
    """The untrained classifier that a design describes, for windows of the design's shape."""
    settings = require_kind(design, HierarchyDesign).hierarchy
    top = (
        SvmTopNode(settings.top.c, settings.top.gamma, verbose=verbose, budget=settings.top.support_vectors)
        if settings.top.kind == "svm"
        else Zeta1TopNode(coincidences=settings.top.coincidences, verbose=verbose)
    )
    return HierarchyClassifier(
        settings.levels,
        top=top,
        views=settings.views,
        image_shape=design.image.shape,
        components=settings.components,
        size_weight=settings.size_weight,
        random_state=seed,
        verbose=verbose,
    )
