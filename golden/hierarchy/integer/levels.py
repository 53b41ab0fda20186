"""One level's beliefs and their pooling, in integers. The loops are compiled and do not check their indexes.

A node has a strength, which says how much there is to see, and a belief in each group. `Layer` gives the shifts.

1. It reads its children, which are 0 beyond the edge. If they are all below the `blank` threshold, it is skipped.
2. At level 1 a coincidence scores its dot product with the patch. Coincidences are centred and of one length, so a
   higher score is a shorter distance, and the strength is the best score. Above, the score adds up the root of each
   child's belief in the group that the coincidence names; an entry past the last group names a blank child, and adds
   the strength that the child lacks. The strength is then the sum of the children's.
3. A group's gap is how far its best member is behind the best of all, and its belief is `beliefs[strength][gap]`.
   Training fills that table with the strength times exp(−d²/σ²). Strengths and gaps are shifted and saturated.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Ints
from htmtwin.compiled import compiled
from htmtwin.design.hierarchy_integer import Layer


class LevelMap(NamedTuple):
    """A level's output: `strengths` is (frames, rows, columns), and `beliefs` has the groups as well."""

    strengths: NDArray[np.uint16]
    beliefs: NDArray[np.uint16]

    @classmethod
    def of_pixels(cls, images: NDArray[Any]) -> "LevelMap":
        return cls(np.ascontiguousarray(images, np.uint16), np.zeros((*images.shape, 0), np.uint16))


def merge(layer: Layer, below: LevelMap) -> LevelMap:
    """An upper level's children: the greatest strength, and the root of each greatest belief, in squares of nodes."""
    shape = (len(below.strengths), *layer.inputs)
    strengths, beliefs = np.zeros(shape, np.uint16), np.zeros((*shape, layer.groups_below), np.uint16)
    for top, left in np.ndindex(layer.level.merge, layer.level.merge):
        for merged, nodes in zip((strengths, beliefs), below, strict=True):
            some = nodes[:, top :: layer.level.merge, left :: layer.level.merge]
            covered = merged[:, : some.shape[1], : some.shape[2]]
            np.maximum(covered, some, out=covered)
    return LevelMap(strengths, _square_roots(layer.widths.bits).take(beliefs))


@functools.cache
def _square_roots(bits: int) -> NDArray[np.uint16]:
    return np.array([math.isqrt(value) for value in range(1 << bits)], np.uint16)


def infer(layer: Layer, below: LevelMap, coincidences: Ints, table: Ints) -> LevelMap:
    """Every node's strength and beliefs. A blank node, and one of no strength, believes nothing."""
    level, shape = layer.level, (len(below.strengths), *layer.nodes)
    found = LevelMap(np.zeros(shape, np.uint16), np.zeros((*shape, level.groups), np.uint16))
    by_child = np.ascontiguousarray(coincidences.transpose(2, 1, 0).reshape(layer.children, -1), np.int32)
    if layer.number > 1:
        below = merge(layer, below)
        by_child = by_child.clip(0, layer.groups_below)  # any entry past the groups names a blank child
    grid, shifts = (level.field, level.step, level.spacing, *layer.margins), (layer.strength_shift, layer.gap_shift)
    _infer(*below, by_child, np.ascontiguousarray(table, np.uint16), grid, layer.threshold, shifts, *found)
    return found


@compiled
def _infer(
    children: Ints,
    evidence_below: Ints,
    by_child: Ints,
    table: Ints,
    grid: tuple[int, int, int, int, int],
    threshold: int,
    shifts: tuple[int, int],
    strengths: Ints,
    beliefs: Ints,
) -> None:
    field, step, spacing, top, left = grid
    strength_shift, gap_shift = shifts
    _, height, width, groups_below = evidence_below.shape
    groups, strongest, widest = beliefs.shape[3], table.shape[0] - 1, table.shape[1] - 1
    scores, evidence = np.empty(by_child.shape[1], np.int32), np.empty(groups_below + 1, np.int32)
    window = np.empty(field * field, np.int32)
    for frame, row, column in np.ndindex(*strengths.shape):
        for down in range(field):
            for across in range(field):
                y, x = row * step - top + down * spacing, column * step - left + across * spacing
                window[down * field + across] = children[frame, y, x] if 0 <= y < height and 0 <= x < width else 0
        if window.max() < threshold:
            continue
        for at in range(len(scores)):
            scores[at] = 0
        for child in range(len(window)):
            value, entries = window[child], by_child[child]
            if groups_below:
                y, x = row * step - top + child // field * spacing, column * step - left + child % field * spacing
                for group in range(groups_below):
                    evidence[group] = evidence_below[frame, y, x, group] if value else 0
                evidence[groups_below] = strongest - value
                for at in range(len(scores)):
                    scores[at] += evidence[np.uint32(entries[at])]
            elif value:
                for at in range(len(scores)):
                    scores[at] += value * entries[at]
        for first in range(groups, len(scores), groups):
            for group in range(groups):
                scores[group] = max(scores[group], scores[np.uint32(first + group)])
        best = scores[:groups].max()
        strength = min(max(window.sum() if groups_below else best, 0) >> strength_shift, strongest)
        strengths[frame, row, column] = strength
        for group in range(groups if strength else 0):
            beliefs[frame, row, column, group] = table[strength, min((best - scores[group]) >> gap_shift, widest)]


def pool(layer: Layer, beliefs: Ints, roots: Ints) -> Ints:
    """Each group's beliefs summed over overlapping regions and looked up in `roots`, a row for each frame."""
    sums = np.zeros((len(beliefs), *layer.regions, layer.level.groups), np.int32)
    _add_shares(beliefs, np.array(layer.shares(0), np.int32), np.array(layer.shares(1), np.int32), sums)
    return np.asarray(roots.astype(np.uint16).take(sums.reshape(len(sums), layer.pooled_length) >> layer.root_shift))


@compiled
def _add_shares(beliefs: Ints, down: Ints, across: Ints, sums: Ints) -> None:
    for frame, row, column in np.ndindex(*beliefs.shape[:3]):
        for y in range(down.shape[1]):
            for x in range(across.shape[1] if down[row, y] else 0):
                share = down[row, y] * across[column, x]
                for group in range(beliefs.shape[3] if share else 0):
                    sums[frame, y, x, group] += share * beliefs[frame, row, column, group]
