"""A learned Zeta-1 node in inference mode. Every node of a level is this one, at another place."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Floats, Ints
from htmtwin.design.hierarchy import Level
from htmtwin.golden.hierarchy.grid import pooled
from htmtwin.golden.hierarchy.spatial import TINY, Reading, SpatialPooler
from htmtwin.golden.hierarchy.temporal import NO_WINNER
from htmtwin.golden.hierarchy.workers import batches

COLUMNS = 512  # nodes matched at once, so that their scores stay in the cache
# Floors on log beliefs, which keep clear of slow subnormal numbers.
FLOOR = -60
NORMALIZED_FLOOR = -30


@dataclass(frozen=True)
class Node:
    """Coincidences in order of group and then of falling frequency; group g is `starts[g]:starts[g + 1]`."""

    pooler: SpatialPooler
    coincidences: NDArray[Any]
    frequencies: Ints
    starts: Ints

    @classmethod
    def from_groups(cls, pooler: SpatialPooler, coincidences: NDArray[Any], frequencies: Ints, groups: Ints) -> "Node":
        order = np.lexsort((-frequencies, groups))
        return cls(pooler, coincidences[order], frequencies[order], np.append(0, np.bincount(groups).cumsum()))

    @property
    def level(self) -> Level:
        return self.pooler.level

    @property
    def groups(self) -> int:
        return len(self.starts) - 1

    def infer(self, below: Floats) -> Floats:
        """The map of beliefs in this level's groups, from the map below."""
        reading = self.pooler.read(below)
        beliefs = np.empty((self.groups, len(reading.strength)), np.float32)
        for part in batches(len(reading.strength), COLUMNS):
            found = self._group_beliefs(reading.values[:, part])
            if self.level.normalize:
                found *= reading.strength[part] / found.sum(axis=0)
            beliefs[:, part] = found
        return beliefs.reshape(self.groups, *reading.grid)

    def report(self, beliefs: Floats) -> Floats:
        """What the top node sees of this level's map: a column per image, region by region."""
        regions = pooled(beliefs, self.level.outputs((beliefs.shape[1], beliefs.shape[2])))
        features: Floats = regions.transpose(1, 2, 0, 3).reshape(-1, beliefs.shape[3]) ** self.level.power
        if self.level.normalize:
            features /= np.sqrt(np.square(features).sum(axis=0)) + TINY
        return features

    def _group_beliefs(self, values: Floats) -> Floats:
        by_max = self.level.propagation == "max"
        # The largest belief has the largest log, so `max` needs one exponential a group.
        starts = self.starts if by_max else np.arange(len(self.coincidences) + 1)
        logs = self.pooler.log_beliefs(values, self.coincidences, starts)
        if self.level.normalize:
            logs -= logs.max(axis=0)
        np.clip(logs, NORMALIZED_FLOOR if self.level.normalize else FLOOR, 0, out=logs)
        beliefs: Floats = np.exp(logs, out=logs)
        if by_max:
            return beliefs
        weights = self.frequencies[:, None].astype(np.float32)
        return np.add.reduceat(beliefs * weights, self.starts[:-1]) / np.add.reduceat(weights, self.starts[:-1])


def winners(pooler: SpatialPooler, coincidences: NDArray[Any], reading: Reading) -> Ints:
    """Each column's best coincidence, or `NO_WINNER` where it is blank."""
    found = np.full(len(reading.active), NO_WINNER, np.int16)
    active = np.flatnonzero(reading.active)
    each = np.arange(len(coincidences) + 1)
    for part in batches(len(active), COLUMNS):
        values = reading.values.take(active[part], axis=1)
        found[active[part]] = pooler.log_beliefs(values, coincidences, each).argmax(axis=0)
    return found
