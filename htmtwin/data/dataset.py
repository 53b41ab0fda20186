"""Labelled glyphs."""

import hashlib
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Bools, Ints
from htmtwin.data.formats.images import ImageFiles
from htmtwin.data.paper import Style
from htmtwin.errors import InputError, suggestion
from htmtwin.progress import announce

Glyphs = NDArray[Any] | Sequence[NDArray[Any]]

TEST_SHARE = 0.2
MOST_NAMED = 12


@dataclass(frozen=True)
class Split:
    """Images, as one array or, where sizes differ, a sequence. Labels are class indexes.

    `style` and `peak`, the highest pixel value, describe the whole data set, so that its splits are treated alike.
    """

    images: Glyphs
    labels: Ints
    style: Style = "ink"
    peak: int | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indexes: Ints) -> "Split":
        """These glyphs, in this order."""
        images: Glyphs
        if isinstance(self.images, np.ndarray):
            images = self.images[indexes]
        elif isinstance(self.images, ImageFiles):
            images = self.images.take(indexes)
        else:
            images = [self.images[index] for index in indexes]
        return replace(self, images=images, labels=self.labels[indexes])

    def fingerprints(self) -> NDArray[np.uint64]:
        """A hash of each image's pixels, which is the same wherever the image is stored."""
        digests = (
            hashlib.blake2b(repr(image.shape).encode() + image.astype("<u2").tobytes(), digest_size=8).digest()
            for image in self.images
        )
        return np.frombuffer(b"".join(digests), dtype="<u8")


@dataclass(frozen=True)
class Dataset:
    """A training and a test split. `ordered` data is cut by taking its first glyphs, not by sampling.

    `one_piece` says that the data has no splits of its own, so that any test split here was drawn from the whole.
    """

    name: str
    train: Split
    test: Split
    class_names: tuple[str, ...]
    ordered: bool = False
    one_piece: bool = False

    @property
    def class_counts(self) -> tuple[Ints, Ints]:
        """The number of training glyphs of each class, and of test glyphs."""
        train, test = (np.bincount(split.labels, minlength=len(self.class_names)) for split in (self.train, self.test))
        return train, test

    @property
    def occurring(self) -> list[str]:
        """The classes that have a glyph."""
        return [self.class_names[label] for label in np.union1d(self.train.labels, self.test.labels)]

    def indexes(self, class_names: Sequence[str]) -> bool:
        """Whether the labels are indexes into these names. Otherwise they are names themselves.

        The numbers in an `.npz` are indexes if no name gives them another meaning, which depends on the names alone
        and never on which labels occur.
        """
        numbered = self.ordered and self.class_names == tuple(map(str, range(len(self.class_names))))
        in_place = all(int(name) == at for at, name in enumerate(class_names) if name.isdecimal())
        return numbered and "0" not in class_names and in_place

    def classes_beyond(self, class_names: Sequence[str]) -> list[str]:
        """The classes that would have to follow these names, for the data to take them."""
        if self.indexes(class_names):
            return list(self.class_names[len(class_names) :])
        return [name for name in self.occurring if name not in class_names]

    def with_classes(self, class_names: Sequence[str]) -> "Dataset":
        """The same data with labels that index these names, such as a model's."""
        index = {name: position for position, name in enumerate(class_names)}
        if self.indexes(class_names):
            if len(self.class_names) > len(index):
                raise InputError(
                    f"{self.name} has label {len(self.class_names) - 1}, but the model's classes are numbered from 0 "
                    f"to {len(index) - 1}; number the labels so, or store the classes' names as labels"
                )
            return replace(self, class_names=tuple(class_names))
        if new := self.classes_beyond(class_names):
            raise InputError(f"{self.name} has class '{new[0]}', which the model lacks; {suggestion(new[0], index)}")
        labels = np.array([index.get(name, -1) for name in self.class_names], dtype=np.int64)
        train, test = (replace(split, labels=labels[split.labels]) for split in (self.train, self.test))
        return replace(self, train=train, test=test, class_names=tuple(class_names))

    def first(self, split: Split, count: int | None, generator: np.random.Generator) -> Split:
        """`count` glyphs of one of the splits: its first if the data is ordered, and otherwise a stratified sample."""
        if self.ordered and not _is_sorted_by_class(split.labels, count):
            return split.take(np.arange(len(split))[:count])
        if self.ordered:
            announce(f"The first {count:,} glyphs of {self.name} leave out classes, so a stratified sample is taken")
        return split.take(stratified_order(split.labels, generator)[:count])


def _is_sorted_by_class(labels: Ints, count: int | None) -> bool:
    """Whether the first `count` labels lack classes, and shuffled labels would hardly ever lack so many."""
    first = labels[:count]
    present = np.unique(first)
    if len(first) == 0 or (share := float(np.isin(labels, present).mean())) == 1:
        return False
    ways = math.comb(len(np.unique(labels)), len(present))
    return math.log(ways) + len(first) * math.log(share) < math.log(1e-3)


def stratified_order(labels: Ints, generator: np.random.Generator) -> Ints:
    """A random order in which every prefix holds the classes in about their overall proportions."""
    shuffled = generator.permutation(len(labels))
    position = np.empty(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels[shuffled] == label)
        position[members] = np.arange(len(members)) / len(members)
    return shuffled[np.argsort(position, kind="stable")]


def hold_out(split: Split, seed: int, share: float = TEST_SHARE, seen: Bools | None = None) -> tuple[Split, Split]:
    """Set a seeded share of each class aside for testing, but no `seen` glyph. Every class keeps one to train on."""
    generator = np.random.default_rng(seed)
    tested = np.zeros(len(split), dtype=bool)
    for label in np.unique(split.labels):
        members = generator.permutation(np.flatnonzero(split.labels == label))
        count = min(len(members) - 1, max(1, round(share * len(members))))
        tested[(members if seen is None else members[~seen[members]])[:count]] = True
    return split.take(np.flatnonzero(~tested)), split.take(np.flatnonzero(tested))


def highest_pixel(images: Glyphs) -> int:
    """The brightest pixel of them all. Files are always read as 8 bits."""
    if isinstance(images, ImageFiles):
        return 255
    return int(images.max(initial=0) if isinstance(images, np.ndarray) else max(map(np.max, images), default=0))


def some_classes(present: Sequence[str], class_names: Sequence[str]) -> str:
    """Which classes a figure is of, as in '2 of the 10 classes (3, 8)'."""
    if len(present) == len(class_names):
        return f"{len(present)} class(es)"
    shown = ", ".join(present[:MOST_NAMED]) + ", …" * (len(present) > MOST_NAMED)
    return f"{len(present)} of the {len(class_names)} classes ({shown})"


def accuracy_scope(labels: Ints, class_names: Sequence[str], classes: int = 0) -> str:
    """What must follow an accuracy whose samples lack some of the classes, and otherwise nothing."""
    names = [*class_names, *map(str, range(len(class_names), classes))]
    present = [names[label] for label in np.unique(labels)]
    return "" if len(present) == len(names) else f", on only {some_classes(present, names)}"


def class_name(text: str) -> str:
    """A name as it is compared: macOS stores the accents in a file name apart from their letters."""
    return unicodedata.normalize("NFC", text.strip())
