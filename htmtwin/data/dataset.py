"""Labelled glyphs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Ints

Glyphs = NDArray[Any] | Sequence[NDArray[Any]]


@dataclass(frozen=True)
class Split:
    """Glyphs with bright ink, as one array or, where sizes differ, a list. Labels are class indexes."""

    images: Glyphs
    labels: Ints

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indexes: Ints) -> "Split":
        images = self.images[indexes] if isinstance(self.images, np.ndarray) else [self.images[i] for i in indexes]
        return Split(images, self.labels[indexes])


@dataclass(frozen=True)
class Dataset:
    """A training and a test split. `ordered` data is cut by taking its first glyphs, not by sampling."""

    name: str
    train: Split
    test: Split
    class_names: tuple[str, ...]
    ordered: bool = False


def stratified_order(labels: Ints, generator: np.random.Generator) -> Ints:
    """A random order in which every prefix holds the classes in about their overall proportions."""
    shuffled = generator.permutation(len(labels))
    position = np.empty(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels[shuffled] == label)
        position[members] = np.arange(len(members)) / len(members)
    return shuffled[np.argsort(position, kind="stable")]
