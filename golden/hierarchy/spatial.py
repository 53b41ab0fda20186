"""Spatial poolers: the first level stores patches of pixels, the others their children's winning groups."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Bools, Floats, Ints
from htmtwin.design.hierarchy import Level
from htmtwin.golden.hierarchy.grid import blurred, fields
from htmtwin.golden.hierarchy.kernels import best_rows, best_sums, novel_rows

BLANK = 0  # in a stored tuple: a child with nothing in its field. Group g is stored as g + 1.
TINY = np.float32(1e-30)


@dataclass(frozen=True)
class Reading:
    """What a level's nodes see of some images, one column per node and image."""

    values: Floats
    strength: Floats  # how much there is to see; a normalised node's beliefs sum to it
    active: Bools  # whether there is enough to learn from
    grid: tuple[int, ...]  # rows, columns, images


@dataclass(frozen=True)
class SpatialPooler(ABC):
    """Reads the map below, picks coincidences, and says how well they match."""

    level: Level

    @abstractmethod
    def read(self, below: Floats) -> Reading:
        """Gather the nodes' inputs from the map below."""

    @abstractmethod
    def patterns(self, values: Floats) -> NDArray[Any]:
        """The coincidence that each column would be stored as, one a row."""

    @abstractmethod
    def log_beliefs(self, values: Floats, coincidences: NDArray[Any], starts: Ints) -> Floats:
        """Per column, the log belief in the best of each run `coincidences[starts[g]:starts[g + 1]]`."""

    def memorize(self, patterns: NDArray[Any]) -> NDArray[Any]:
        """Store, in order and up to the cap, each pattern further than `max_distance` from all stored before."""
        tuples = patterns.dtype.kind == "i"
        rows = np.ascontiguousarray(patterns, np.float32)
        return patterns[novel_rows(rows, float(self.level.max_distance), self.level.coincidences, tuples)]


class PatchPooler(SpatialPooler):
    """The first level: a patch's belief in a stored one is exp(−d²/σ²)."""

    def read(self, below: Floats) -> Reading:
        level = self.level
        patches = fields(blurred(below, level.blur), level, "edge")
        grid = patches.shape[2:]
        values = patches.reshape(len(patches), -1)
        if level.centring:
            values -= level.centring * values.mean(axis=0)
        strength = np.sqrt(np.einsum("pn,pn->n", values, values))
        if level.normalize:
            values /= strength + TINY
        # Against the image's own strongest patch, so that faint ink reads as bold ink does.
        by_image = strength.reshape(-1, grid[2])
        strength = (by_image / (by_image.max(axis=0) + TINY)).ravel()
        return Reading(values, strength, strength >= level.blank, grid)

    def patterns(self, values: Floats) -> Floats:
        return values.T

    def log_beliefs(self, values: Floats, coincidences: Floats, starts: Ints) -> Floats:
        # −d² = 2 x·c − |c|² − |x|², of which only the first two terms choose the best coincidence.
        best = best_rows(2 * coincidences @ values, np.square(coincidences).sum(axis=1), starts)
        best -= np.einsum("pn,pn->n", values, values)
        best /= self.level.sigma**2
        return best


class TuplePooler(SpatialPooler):
    """An upper level: a stored tuple's belief combines each child's belief in the group that the tuple names."""

    def read(self, below: Floats) -> Reading:
        level = self.level
        beliefs = blurred(below, level.blur)
        top = beliefs.max(axis=0, keepdims=True)
        threshold = level.blank
        nothing = np.zeros(1, np.float32)
        strength = np.sqrt(fields(beliefs.sum(axis=0, keepdims=True), level, nothing).mean(axis=0)).ravel()
        if level.normalize:
            # Roots let a child's runners-up count, where its winner alone would be brittle.
            beliefs, top, threshold = np.sqrt(beliefs), np.sqrt(top), threshold**0.5
        blank = np.maximum(2 * threshold - top, 0) + (top == 0)
        beliefs = np.concatenate([blank, beliefs])
        if level.normalize:
            beliefs /= np.maximum(top, blank)
        beyond = np.eye(1, len(beliefs), BLANK, dtype=np.float32)[0]
        children = fields(beliefs, level, beyond)
        active = fields(top, level, nothing).max(axis=0).ravel() >= threshold
        return Reading(children.reshape(-1, len(strength)), strength, active, children.shape[2:])

    def patterns(self, values: Floats) -> Ints:
        children = self.level.field**2
        return np.asarray(values.reshape(children, len(values) // children, -1).argmax(axis=1).T, np.int32)

    def log_beliefs(self, values: Floats, coincidences: Ints, starts: Ints) -> Floats:
        combine, children = self.level.combine, self.level.field**2
        evidence = np.log(values + TINY) if combine in ("product", "geometric") else values
        rows = coincidences + np.arange(children) * (len(values) // children)
        total = best_sums(np.ascontiguousarray(evidence), np.ascontiguousarray(rows), starts)
        if combine == "product":
            return total
        total /= children
        if combine == "gaussian":
            total -= 1
            total /= self.level.sigma**2
        return np.log(total + TINY) if combine == "sum" else total


def pooler_for(level: Level, is_first: bool) -> SpatialPooler:
    return PatchPooler(level) if is_first else TuplePooler(level)
