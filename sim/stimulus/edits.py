"""Random traffic for a word stage with edits.

The expected word is aligned by itself, so it shows any path at the ports, whatever the lexicon holds.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.bits import pack_rows
from htmtwin.data.lexicon import misspelt, word_lengths
from htmtwin.design.words import PLACE_BITS, Edit
from htmtwin.hdl.interface import Operation
from htmtwin.sim.cores.words import Results, WordBatch
from htmtwin.sim.scoreboard import Verdict
from htmtwin.sim.stimulus.steps import Commands, Step
from htmtwin.sim.stimulus.traffic import Scenario
from htmtwin.sim.stimulus.words import WordTraffic

WORDS_A_CONTEST, RIVALS, TRIES_A_PATH = 8, 6, 4
PLAIN = 0
# How many characters each step of a path takes of the written word, and of the entry.
STEPS = {PLAIN: (1, 1), Edit.MISSING: (0, 1), Edit.EXTRA: (1, 0), Edit.SWAPPED: (2, 2)}

Path = tuple[int, ...]


class EditTraffic(WordTraffic):
    """Words have up to one edit more than is allowed, and some characters are `?`."""

    def scenarios(self) -> list[Scenario]:
        design, depth = self._design, self.depth
        # Each stage of the array has its own adders and comparisons, and more of them for more edits.
        words = min(8 * design.length * (design.edits + 1) ** 2, 80 * depth * design.edits)
        limits = {"all edits used": depth, "one edit too many": 1, "longest written word": depth, "a ? written": depth}
        along = min(len(self._paths), 200 * depth * design.edits)
        places = {"edits and places": len(self._places), "words along chosen paths": along}
        return [
            *super().scenarios(),
            Scenario("misspelt words", lambda: iter([Step(self.frames(8, well_formed=True))]), limits),
            Scenario("each edit at each place", self._each_place, places, wipes=True),
            Scenario("paths that tie", self._ties, {"words with tied paths": words}, wipes=True),
            Scenario("dear paths", self._dear_paths, {"words with dear paths": words}, wipes=True),
        ]

    def count(self, verdict: Verdict) -> None:
        super().count(verdict)
        design, batch = self._design, verdict.step.frames
        assert isinstance(batch, WordBatch)
        edits, reading = (np.asarray(verdict.observed[stage].values) for stage in ("edits", "reading"))
        self.coverage.count_distinct("edits and places", np.intersect1d(edits, self._places).tolist())
        cases = {
            "all edits used": edits[:, -1],
            "one edit too many": (abs(batch.lengths - word_lengths(batch.expected)) == design.edits + 1),
            "longest written word": reading[:, -1],
            "a ? written": (reading == design.any_code).any(axis=1),
        }
        self.coverage.count({name: np.count_nonzero(hits) for name, hits in cases.items()})

    @cached_property
    def _places(self) -> list[int]:
        """Each edit that an entry of full length can have alone, as the ports give it."""
        length = self._design.length
        counts = {Edit.MISSING: length * (length > 1), Edit.EXTRA: length + 1, Edit.SWAPPED: length - 1}
        return [edit << PLACE_BITS | place for edit, count in counts.items() for place in range(count)]

    @cached_property
    def _paths(self) -> list[tuple[Path, ...]]:
        """At every place, each order of some edits and a plain character, alone and with each other order.

        Between them they take every way into every stage, and make every two ways tie.
        """
        design, found = self._design, list[tuple[Path, ...]]()
        for count in range(1, design.edits + 1):
            for edits in itertools.combinations_with_replacement(Edit, count):
                orders = sorted(set(itertools.permutations((PLAIN, *edits))))
                others = design.length - sum(STEPS[step][1] for step in orders[0])
                for before in range(others + 1):
                    paths = [(PLAIN,) * before + order + (PLAIN,) * (others - before) for order in orders]
                    found += [*itertools.combinations(paths, 2), *zip(paths * TRIES_A_PATH, strict=True)]
        return [found[at] for at in self.random.permutation(len(found))]

    @cached_property
    def _next_paths(self) -> Iterator[tuple[Path, ...]]:
        return itertools.cycle(self._paths)

    def _words(self, count: int, entries: Ints) -> WordBatch:
        design, random = self._design, self.random
        batch = super()._words(count, entries)
        # Marks past a word's end must not count.
        unknown = random.integers(1 << design.written_length, size=(2, count))
        unknown = np.where(random.random(count) < 0.2, unknown[0] & unknown[1], unknown[0] << batch.lengths)
        return replace(batch, unknown=unknown)

    def _written(self, entries: Ints) -> Ints:
        return self._misspelt(entries, self._design.edits + 1, self._design.written_length)

    def _misspelt(self, words: Ints, most: int, length: int) -> Ints:
        """Each word with up to `most` edits, half of the time all of one kind, and cut to `length`."""
        random, classes, count = self.random, self._design.classes, len(words)
        words, same = np.pad(words, ((0, 0), (0, most + length))), random.choice(list(Edit), count)
        counts = random.integers(most + 1, size=count)
        for done in range(most):
            kinds = np.where(random.random(count) < 0.5, same, random.choice(list(Edit), count))
            words = misspelt(words, kinds * (done < counts), classes, random)
        return words[:, :length]

    def _load_only(self, entries: Ints, edit_costs: Ints) -> Step:
        design, interface = self._design, self.core.interface
        slots = self.random.permutation(design.entries)[: len(entries)]
        packed = np.array(pack_rows(entries[: len(slots)], design.code_bits), dtype=self.control.dtype)
        costs = np.minimum(edit_costs, (1 << design.score_bits) - 1)
        registers = Commands.of(
            Operation.WRITE, np.arange(interface.address_count - len(Edit), interface.address_count), costs
        )
        return Step(commands=Commands.of(Operation.CLEAR) + Commands.of(Operation.WRITE, slots, packed) + registers)

    def _batch(self, costs: list[Ints], expected: Ints) -> WordBatch:
        """Words whose characters have these costs, if one class of each has 0."""
        scores = (1 << self._design.score_bits - 1) - 1 - np.concatenate(costs)
        return WordBatch(np.array(list(map(len, costs))), expected, Results.of(scores))

    def _each_place(self) -> Iterator[Step]:
        """Characters that are cheap along one path, or equally cheap along two, and otherwise as dear as can be."""
        design, random, most = self._design, self.random, (1 << self._design.score_bits) - 1
        classes = random.permutation(design.classes)
        entry, spare = np.resize(classes[: max(2, design.classes - 1)], design.length), classes[2:][-1:]
        # A missing and an extra character together cost what the one that they save does, so only the path decides.
        base = int(random.integers(most - most // 4)) & ~1
        yield self._load_only(entry[None] + 1, np.array([base // 2, base // 2, 0]))
        words = []
        for paths in itertools.islice(self._next_paths, 2 * WORDS_A_CONTEST):
            costs = np.full((sum(STEPS[step][0] for step in paths[0]), design.classes), most)
            noise = random.integers((most - base) // (design.length + 1) + 1, size=len(costs)) * (len(paths) == 1)
            for places, letters in map(_pairs, paths):
                costs[places, entry[letters]] = base + noise[places]
            costs[:, spare] = 0
            words.append(costs)
        yield Step(self._batch(words, np.tile(entry + 1, (len(words), 1))))
        self.coverage.count({"words along chosen paths": len(words)})

    def _contest(self, letters: Ints, edit_costs: Ints, costs_of: Callable[[Ints], Ints]) -> Iterator[Step]:
        """A few entries in these `letters`, some edits apart, and words near them."""
        design, random = self._design, self.random
        size = design.length if random.random() < 0.7 else random.integers(design.length) + 1
        entries = self._misspelt(np.tile(random.integers(design.classes, size=size) + 1, (RIVALS, 1)), 1, design.length)
        entries = np.where(entries == 0, 0, letters[entries % len(letters)])
        yield self._load_only(entries, edit_costs)
        expected = random.choice(entries, WORDS_A_CONTEST)
        written = self._written(expected)
        yield Step(self._batch([costs_of(word[word > 0]) for word in written], expected))

    def _ties(self) -> Iterator[Step]:
        """Every cost is a few of one unit, give or take 1, so that paths and entries tie or nearly do."""
        design, random = self._design, self.random
        unit = 1 << int(random.integers(max(1, design.score_bits - 1)))

        def costs_of(word: Ints) -> Ints:
            costs = unit * (random.random((len(word), design.classes)) < random.choice([0.2, 0.5, 0.8]))
            costs += random.random(costs.shape) < random.choice([0, 0, 0.3])
            costs[np.arange(len(word)), np.where(random.random(len(word)) < 0.8, word - 1, 0)] = 0
            return np.asarray(costs)

        letters = random.permutation(design.classes)[: random.choice([2, 3, design.classes])] + 1
        yield from self._contest(letters, unit * random.choice([0, 0, 1, 2], len(Edit)), costs_of)
        self.coverage.count({"words with tied paths": WORDS_A_CONTEST})

    def _dear_paths(self) -> Iterator[Step]:
        """Every character favours a class that no entry has, so the sums fill their widths."""
        design, random, most = self._design, self.random, (1 << self._design.score_bits) - 1
        spare, *letters = random.permutation(design.classes)

        def costs_of(word: Ints) -> Ints:
            spread = max(1, most >> int(random.choice([0, 1, 1, 2, int(random.integers(design.score_bits + 1))])))
            costs = most - random.integers(spread + 1, size=(len(word), design.classes))
            costs[:, spare] = 0
            return costs

        edit_costs = random.choice(np.append([0, most], random.integers(most + 1, size=3)), len(Edit))
        yield from self._contest(np.array(letters) + 1, edit_costs, costs_of)
        self.coverage.count({"words with dear paths": WORDS_A_CONTEST})


def _pairs(path: Path) -> tuple[list[int], list[int]]:
    """The places in the written word that a path pairs with the entry, and those places in the entry."""
    places, letters, written, held = list[int](), list[int](), 0, 0
    for step in path:
        paired = range(min(STEPS[step]))
        places += [written + at for at in paired]
        letters += [held + at for at in reversed(paired)]
        written, held = written + STEPS[step][0], held + STEPS[step][1]
    return places, letters
