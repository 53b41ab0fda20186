"""The temporal pooler: which coincidences follow each other, and the groups that they form."""

import math
from collections import deque

import numpy as np

from htmtwin.arrays import Floats, Ints
from htmtwin.design.hierarchy import Level

NO_WINNER = -1
GREEDY_NEIGHBOURS = 3


def add_transitions(adjacency: Floats, winners: Ints, memory: int) -> None:
    """Add one sweep, shaped (frames, nodes), to the time adjacency matrix: `memory - lag + 1` for each lag."""
    for lag in range(1, memory + 1):
        before, after = winners[:-lag], winners[lag:]
        seen = (before != NO_WINNER) & (after != NO_WINNER)
        np.add.at(adjacency, (before[seen], after[seen]), float(memory - lag + 1))


def find_groups(adjacency: Floats, frequencies: Ints, level: Level, generator: np.random.Generator) -> Ints:
    """Each coincidence's group under the level's grouper. Random groups have the agglomerative ones' sizes."""
    if level.grouper == "greedy":
        return greedy_groups(adjacency, frequencies, math.ceil(len(adjacency) / level.groups))
    groups = agglomerative_groups(adjacency, level.groups, level.evenness)
    return generator.permutation(groups) if level.grouper == "random" else groups


def greedy_groups(adjacency: Floats, frequencies: Ints, size_limit: int) -> Ints:
    """Seed each group with the most frequent free coincidence, and grow it through the strongest free neighbours."""
    links = adjacency + adjacency.T
    groups = np.full(len(links), -1)
    for seed in np.argsort(-frequencies, kind="stable"):
        if groups[seed] >= 0:
            continue
        groups[seed] = groups.max() + 1
        frontier, room = deque([seed]), size_limit - 1
        while frontier and room:
            strengths = np.where(groups < 0, links[frontier.popleft()], 0)
            strongest = np.argsort(-strengths, kind="stable")[: min(GREEDY_NEIGHBOURS, room)]
            joining = strongest[strengths[strongest] > 0]
            groups[joining] = groups[seed]
            frontier.extend(joining)
            room -= len(joining)
    return groups


def agglomerative_groups(adjacency: Floats, count: int, evenness: float) -> Ints:
    """Merge the pair with the largest link / (both link totals) / (both sizes)^evenness until `count` are left."""
    links = adjacency + adjacency.T + 1e-6  # so that coincidences that never met can still merge
    totals, sizes = links.sum(axis=1), np.ones(len(links))
    weights = 1 / totals
    groups = np.arange(len(links))
    affinity = links * weights[:, None] * weights
    np.fill_diagonal(affinity, -1)
    # Keeping each group's best partner makes a merge cost a few rows, not the whole matrix.
    partner, best = affinity.argmax(axis=1), affinity.max(axis=1)
    for _ in range(len(links) - count):
        kept = best.argmax()
        gone = partner[kept]
        groups[groups == gone] = kept
        links[kept] += links[gone]
        links[:, kept] = links[kept]
        totals[kept] += totals[gone]
        sizes[kept] += sizes[gone]
        sizes[gone] = 0
        weights[kept] = 1 / totals[kept] / sizes[kept] ** evenness
        merged = np.where(sizes > 0, links[kept] * weights * weights[kept], -1)
        merged[kept] = -1
        affinity[kept] = affinity[:, kept] = merged
        affinity[:, gone] = best[gone] = -1
        stale = np.flatnonzero((sizes > 0) & ((partner == kept) | (partner == gone) | (merged > best)))
        partner[stale] = affinity[stale].argmax(axis=1)
        best[stale] = affinity[stale, partner[stale]]
    return np.unique(groups, return_inverse=True)[1]
