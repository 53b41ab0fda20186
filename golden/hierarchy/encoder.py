"""From images to the top node's input: the levels' beliefs, their principal components, and the glyph's size."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_range_finder

from htmtwin.arrays import Floats, Ints
from htmtwin.golden.hierarchy.motion import moved, random_views
from htmtwin.golden.hierarchy.network import Network
from htmtwin.golden.hierarchy.workers import Workers, batches, serial_blas

PCA_IMAGES = 4096
PCA_IMAGES_PER_COMPONENT = 4
SIZE_NOISE = 0.1  # added to the spread of log sizes, so that sizes that hardly vary are not magnified


@dataclass(frozen=True)
class SizeScale:
    """Turns a height and width into two features: the logs of the longer side and of the aspect ratio."""

    low: Floats
    high: Floats
    mean: Floats
    gain: Floats

    @classmethod
    def learn(cls, sizes: NDArray[Any], weight: float) -> "SizeScale":
        logs = _size_logs(sizes)
        return cls(logs.min(axis=0), logs.max(axis=0), logs.mean(axis=0), weight / (logs.std(axis=0) + SIZE_NOISE))

    def features(self, sizes: NDArray[Any]) -> Floats:
        logs = _size_logs(sizes)
        # A side unlike any in training comes from another scanner's resolution, and says nothing of the class.
        foreign = (logs[:, 0] < self.low[0] - SIZE_NOISE) | (logs[:, 0] > self.high[0] + SIZE_NOISE)
        logs[foreign, 0] = self.mean[0]
        return (np.clip(logs, self.low, self.high) - self.mean) * self.gain


def _size_logs(sizes: NDArray[Any]) -> Floats:
    height, width = np.log(np.maximum(sizes.astype(np.float64), 1)).T
    return np.stack([np.maximum(height, width), height - width], axis=1)


@dataclass(frozen=True)
class Encoder:
    """A learned network and what follows it. The beliefs less `mean` are multiplied by `axes`, if there are any."""

    network: Network
    mean: Floats | None = None
    axes: Floats | None = None
    size_scale: SizeScale | None = None

    @property
    def belief_width(self) -> int:
        return sum(self.network.children) if self.axes is None else len(self.axes)

    @property
    def width(self) -> int:
        return self.belief_width + (0 if self.size_scale is None else len(self.size_scale.mean))

    def encode(
        self,
        images: NDArray[Any],
        sizes: NDArray[Any] | None,
        workers: Workers,
        chosen: Ints | None = None,
        moves: Floats | None = None,
    ) -> Floats:
        """One row per image, or per index in `chosen`, each seen under its move if there are `moves`."""
        indexes = np.arange(len(images)) if chosen is None else chosen
        encoded = np.empty((len(indexes), self.width), np.float32)
        batch, belief_width = self.network.batch, self.belief_width

        def encode_batch(part: slice) -> None:
            some = images[indexes[part]]
            # Always a full batch: BLAS rounds by shape, and an image's result must not depend on its company.
            full = np.zeros((batch, *self.network.shape))
            full[: len(some)] = some if moves is None else moved(some, moves[part])
            features = self.network.features(full)
            if self.axes is not None and self.mean is not None:
                features = self.axes @ (features - self.mean[:, None])
            encoded[part, :belief_width] = features.T[: len(some)]
            if self.size_scale is not None and sizes is not None:
                encoded[part, belief_width:] = self.size_scale.features(sizes[indexes[part]])

        workers.map("Beliefs" if moves is None else "Views", encode_batch, batches(len(indexes), batch))
        return encoded


def with_components(
    encoder: Encoder, images: NDArray[Any], components: int, generator: np.random.Generator, workers: Workers
) -> Encoder:
    """`encoder` with the beliefs' leading principal axes."""
    plain = Encoder(encoder.network)
    sample = plain.encode(images, None, workers, generator.permutation(len(images))[:PCA_IMAGES])
    components = min(components, plain.width)
    lacking = PCA_IMAGES_PER_COMPONENT * components - len(sample)
    if lacking > 0:  # a few images span too little of what later ones will look like
        views = plain.encode(images, None, workers, np.arange(lacking) % len(images), random_views(lacking, generator))
        sample = np.concatenate([sample, views])
    mean, axes = principal_axes(sample, components, generator)
    return replace(encoder, mean=mean, axes=axes)


def principal_axes(sample: Floats, count: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
    """The mean of the rows, which is taken off them in place, and their leading axes, with variances that sum to 1."""
    mean = sample.mean(axis=0)
    sample -= mean
    with serial_blas():
        seed = int(generator.integers(1 << 32))
        span = randomized_range_finder(sample.T, size=count, n_iter=1, random_state=seed)
        projected = (sample @ span).astype(np.float64)
        variances, rotation = np.linalg.eigh(projected.T @ projected / len(sample))
        axes = (span @ rotation[:, ::-1]).T / np.sqrt(max(variances.sum(), 1e-12))
    return mean, np.ascontiguousarray(axes, np.float32)
