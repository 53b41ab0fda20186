"""The cheapest way from a written word to an entry, when a few characters may be missing, extra or swapped.

It is the optimal string alignment distance, in which no character is edited twice, with costs and with a limit on the
number of edits. Wrong characters are not limited. They cost what the recognizer says, inside a swap too.

The lowest cost wins, then the fewest edits, then the lowest slot, then the most swaps. Paths that still tie are read
from their ends, and at the first step in which they differ, no edit goes before a swap, a swap before a missing
character, and that before an extra one.

A *tally* counts a path's missing, extra and swapped characters. It says where in the written word the path has got to,
so one row of costs, with one for each tally, is all that the first characters of an entry leave behind. Entries are
searched in sorted order, in which they share those rows, and a dear beginning rules out all that have it.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.compiled import compiled
from htmtwin.design.words import MAX_ENTRIES, PLACE_BITS, Edit

NEVER = 1 << 61
# The columns of the table of tallies. In those of the kinds of edit is the tally that has one such edit less, or −1.
AHEAD, MISSING, EXTRA, SWAPPED, COUNT, PENALTY = 0, int(Edit.MISSING), int(Edit.EXTRA), int(Edit.SWAPPED), 4, 5
# The two halves of a row: paths that have taken whole steps, and paths in the middle of a swap.
WHOLE, SWAPPING = 0, 1


class EditSearch:
    """Searches a lexicon whose words have `sizes` characters. `costs` is by word, character and code.

    Where no word is in reach, the cost is `no_cost`, and the slot and the edits are 0.
    """

    def __init__(self, lexicon: Ints, sizes: Ints, edits: int, edit_costs: Sequence[int], no_cost: int) -> None:
        self._lexicon, self._sizes, self._edits, self._no_cost = lexicon, sizes, edits, no_cost
        counts = (each for each in itertools.product(range(edits + 1), repeat=len(Edit)) if sum(each) <= edits)
        tallies = np.array(sorted(counts, key=lambda each: (sum(each), -each[-1])))
        fewer = (tallies[:, None, None] - np.eye(len(Edit), dtype=int)[:, None] == tallies).all(axis=3)
        links = np.where(fewer.any(axis=2), fewer.argmax(axis=2), -1)
        ahead = tallies[:, 1] - tallies[:, 0]
        self._tallies = np.column_stack([ahead, links, tallies.sum(axis=1), tallies @ np.array(edit_costs)])
        self._slots = np.lexsort((*lexicon.T[::-1], sizes))[np.count_nonzero(sizes == 0) :]
        self._sorted = lexicon[self._slots]
        self._starts = np.searchsorted(sizes[self._slots], np.arange(lexicon.shape[1] + 2))
        self._shared, self._skips = _beginnings(self._sorted)

    def cheapest(self, costs: Ints) -> tuple[Ints, Ints, Ints]:
        """Each word's slot, cost and edits."""
        slots = _search(costs, self._tallies, self._sorted, self._slots, self._starts, self._shared, self._skips)
        return np.maximum(slots, 0), *self.against(costs, self._lexicon[slots], self._sizes[slots] * (slots >= 0))

    def against(self, costs: Ints, entries: Ints, sizes: Ints) -> tuple[Ints, Ints]:
        """Each word's cost and edits as its own row of `entries`."""
        totals, edits = _paths(costs, self._tallies, entries, sizes, self._edits)
        return np.minimum(totals, self._no_cost), edits


@compiled
def _beginnings(entries: Ints) -> tuple[Ints, Ints]:
    """How many first characters each entry shares with the one before, and for each count the next that shares less."""
    count, length = entries.shape
    shared, skips = np.zeros(count + 1, np.int32), np.empty((count, length + 1), np.int32)
    for at in range(count - 1, -1, -1):
        while at and shared[at] < length and entries[at, shared[at]] == entries[at - 1, shared[at]]:
            shared[at] += 1
        for depth in range(1, length + 1):
            skips[at, depth] = at + 1 if shared[at + 1] < depth else skips[at + 1, depth]
    return shared, skips


@compiled
def _first_rows(tallies: Ints, length: int) -> Ints:
    """Before an entry's first character, a path can only have passed over extra ones."""
    rows = np.full((length + 1, 2, len(tallies)), NEVER)
    for tally in range(len(tallies)):
        if tallies[tally, AHEAD] == tallies[tally, COUNT]:
            rows[0, WHOLE, tally] = 0
    return rows


@functools.partial(compiled, forceinline=True)
def _advance(rows: Ints, costs: Ints, tallies: Ints, depth: int, code: int) -> None:
    """Fill the row after `depth` characters of an entry, the last of which is `code`."""
    written = len(costs)
    for tally in range(len(tallies)):
        taken, least, swapping = depth + tallies[tally, AHEAD], NEVER, NEVER
        missing, extra, swapped = tallies[tally, MISSING], tallies[tally, EXTRA], tallies[tally, SWAPPED]
        if 0 <= taken <= written:
            if taken >= 1:
                least = min(least, rows[depth - 1, WHOLE, tally] + costs[taken - 1, code])
            if swapped >= 0 and taken >= 2:
                least = min(least, rows[depth - 1, SWAPPING, tally] + costs[taken - 2, code])
            if swapped >= 0 and taken < written:
                swapping = min(swapping, rows[depth - 1, WHOLE, swapped] + costs[taken, code])
            if missing >= 0:
                least = min(least, rows[depth - 1, WHOLE, missing])
            if extra >= 0:
                least = min(least, rows[depth, WHOLE, extra])
        rows[depth, WHOLE, tally], rows[depth, SWAPPING, tally] = least, swapping


@compiled
def _last_tally(row: Ints, tallies: Ints, ahead: int) -> tuple[int, int]:
    """The first of the cheapest tallies that are so far `ahead`, and its cost with that of its edits."""
    chosen, least = 0, NEVER
    for tally in range(len(tallies)):
        if tallies[tally, AHEAD] == ahead and row[tally] + tallies[tally, PENALTY] < least:
            chosen, least = tally, row[tally] + tallies[tally, PENALTY]
    return chosen, least


@compiled
def _floors(tallies: Ints, edits: int) -> Ints:
    """For each difference of lengths and each tally, the least that a path's edits can come to cost."""
    floors = np.full((2 * edits + 1, len(tallies)), NEVER)
    for tally in range(len(tallies) - 1, -1, -1):
        floors[tallies[tally, AHEAD] + edits, tally] = tallies[tally, PENALTY]
        for before in tallies[tally, MISSING : SWAPPED + 1]:
            for difference in range(len(floors) if before >= 0 else 0):
                floors[difference, before] = min(floors[difference, before], floors[difference, tally])
    return floors


@compiled
def _search(costs: Ints, tallies: Ints, entries: Ints, slots: Ints, starts: Ints, shared: Ints, skips: Ints) -> Ints:
    """Each word's slot, or −1. Most words are near an entry, so the bound starts at 0 and grows until one is found."""
    written, length, edits = costs.shape[1], entries.shape[1], tallies[-1, COUNT]
    found, rows, floors = np.full(len(costs), -1), _first_rows(tallies, length), _floors(tallies, edits)
    for word in range(len(costs)):
        own, bound, best, best_rank = costs[word], 0, NEVER, 0
        while True:
            next_bound = NEVER
            for size in range(max(1, written - edits), min(length, written + edits) + 1):
                floor, at = floors[written - size + edits], starts[size]
                while at < starts[size + 1]:
                    depth, least = shared[at] if at > starts[size] else 0, 0
                    while depth < size and least <= min(bound, best):
                        depth += 1
                        _advance(rows, own, tallies, depth, entries[at, depth - 1])
                        least = NEVER
                        for tally in range(len(tallies)):
                            so_far = min(rows[depth, WHOLE, tally], rows[depth, SWAPPING, tally])
                            least = min(least, so_far + floor[tally])
                    if depth < size:
                        next_bound = min(next_bound, least)
                    else:
                        tally, cost = _last_tally(rows[size, WHOLE], tallies, written - size)
                        rank = tallies[tally, COUNT] * MAX_ENTRIES + slots[at]
                        if cost < best or (cost == best and rank < best_rank):
                            best, best_rank, found[word] = cost, rank, slots[at]
                    at = skips[at, depth]
            if next_bound == NEVER or next_bound > best:
                break
            bound = max(next_bound, 2 * bound)
    return found


@compiled
def _paths(costs: Ints, tallies: Ints, entries: Ints, sizes: Ints, most: int) -> tuple[Ints, Ints]:
    totals, edits = np.full(len(costs), NEVER), np.zeros((len(costs), most), np.int64)
    rows = _first_rows(tallies, entries.shape[1])
    for word in np.flatnonzero(sizes):
        own, entry, depth = costs[word], entries[word], sizes[word]
        for done in range(depth):
            _advance(rows, own, tallies, done + 1, entry[done])
        tally, totals[word] = _last_tally(rows[depth, WHOLE], tallies, len(own) - depth)
        while tally:
            taken, so_far, step = depth + tallies[tally, AHEAD], rows[depth, WHOLE, tally], max(depth - 1, 0)
            if depth and taken >= 1 and so_far == rows[step, WHOLE, tally] + own[taken - 1, entry[step]]:
                depth -= 1
                continue
            if depth and taken >= 2 and so_far == rows[step, SWAPPING, tally] + own[taken - 2, entry[step]]:
                kind, place, depth = SWAPPED, taken - 2, depth - 2
            elif depth and tallies[tally, MISSING] >= 0 and so_far == rows[step, WHOLE, tallies[tally, MISSING]]:
                kind, place, depth = MISSING, taken, depth - 1
            else:
                kind, place = EXTRA, taken - 1
            tally = tallies[tally, kind]
            edits[word, tallies[tally, COUNT]] = kind << PLACE_BITS | place
    return totals, edits
