"""Random traffic for the word stage."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.bits import pack_rows
from htmtwin.design.words import LENGTH_BITS, WordDesign
from htmtwin.golden.words import WordStage
from htmtwin.hdl.interface import Flag, Operation, past_the_end
from htmtwin.sim.cores.words import ReaderCore, Results, WordBatch, WordCore, WordGolden
from htmtwin.sim.observed import Stages
from htmtwin.sim.oracle import Oracle
from htmtwin.sim.scoreboard import Verdict
from htmtwin.sim.stimulus.resets import Resets, Sweep
from htmtwin.sim.stimulus.steps import Commands, FrameBatch, Step
from htmtwin.sim.stimulus.traffic import Scenario, Traffic

# A word stage that takes this many clocks for a word has a depth of 1.
CLOCKS_AT_LEAST_DEPTH = 8192


class WordTraffic(Traffic):
    """Words that are near the entries of the lexicon, which the traffic also overwrites, like the margins."""

    core: WordCore

    def __init__(self, core: WordCore, oracle: Oracle, workload: WordBatch | None, seed: int) -> None:
        self._design = design = core.design
        clocks = design.entries + design.length * (design.classes + 4) * (1 + bool(design.edits)) + 20
        super().__init__(core, oracle, seed, CLOCKS_AT_LEAST_DEPTH // clocks, clocks)
        first, *others = past_the_end(design.written_length + 1, LENGTH_BITS)
        self._bad_lengths = [0, first, *self.random.permutation(others)]
        self._next_bad_length = itertools.cycle(self._bad_lengths)

    @property
    def _stage(self) -> WordStage:
        assert isinstance(self.oracle.golden, WordGolden)
        return self.oracle.golden.stage

    def scenarios(self) -> list[Scenario]:
        depth, design, resets = self.depth, self._design, Resets(self)
        scores = {"tied scores": depth, "impossible expected word": depth, "words": 24 * depth}
        entries = {"no entry of the length": 1} | ({"tied entries": depth} if design.entries > 1 else {})
        margins = {f"cost {side} the {name} margin": depth for name in ("reject", "check") for side in ("at", "past")}
        malformed = {"malformed word": 4 * depth, "bad lengths": min(len(self._bad_lengths), 2 * depth)}
        return [
            Scenario("scores of every size", lambda: iter([Step(self.frames(6, well_formed=True))]), scores),
            Scenario("costs at the margins", self._margins, margins | {"margins tried": 6 * depth}),
            Scenario("malformed words", self._malformed, malformed),
            *super().scenarios(),
            resets.at_random({}),
            Scenario("no entries", self._no_entries, {"empty lexicons": 1}, wipes=True),
            Scenario("large costs", self._large_costs, {"large costs at the reject margin": 4 * depth}, wipes=True),
            Scenario("few entries", self._few_entries, entries, wipes=True),
            *resets.sweeps([Sweep("resets_in_a_word", lambda: Step(self._words(1, self._entries(1, 2))))]),
        ]

    def frames(self, count: int, *, train: bool = True, well_formed: bool = False) -> WordBatch:
        lexicon = self._stage.lexicon
        held = np.flatnonzero(lexicon.any(axis=1))
        ends = held[[0, -1]] if len(held) else held
        chosen = (
            np.where(self.random.random(count) < 0.2, *(self.random.choice(s, count) for s in (ends, held)))
            if len(held)
            else None
        )
        batch = self._words(count, self._entries(count) if chosen is None else lexicon[chosen])
        if well_formed:
            return batch
        return self._disturbed(
            batch, 0.1, self.random.choice(self._bad_lengths) if self.random.random() < 0.1 else None
        )

    def targets(self, batch: WordBatch) -> Ints:
        """The check margin is not among them: it is used while a word is gathered, and not in one search."""
        entries = np.ravel(self.oracle.peek(batch)[0]["entry"].values)
        others = [int(self.random.integers(self._design.entries)), self.core.interface.reject_margin_address]
        edit_costs = range(self.core.interface.check_margin_address + 1, self.core.interface.address_count)
        return np.append(entries, [*others, *edit_costs])

    def values(self, addresses: Ints) -> Ints:
        design, random, count = self._design, self.random, len(addresses)
        entries = self._entries(count)
        # Repeats tie, and near ones make close contests.
        alike = random.random(count) < 0.3
        entries[alike] = entries[random.integers(count, size=alike.sum())]
        entries[alike, 0] += (random.random(alike.sum()) < 0.5) & (entries[alike, 0] < design.classes)
        words = np.array(pack_rows(self._damaged(entries, 0.15), design.code_bits), dtype=self.control.dtype)
        margins = random.integers(design.no_cost + 1, size=count) >> random.integers(design.cost_bits, size=count)
        values = np.where(addresses < design.entries, words, margins.astype(self.control.dtype))
        bits = np.where(addresses < design.entries, self.core.interface.word_bits, design.cost_bits)
        if design.edits:
            is_edit_cost = addresses > self.core.interface.check_margin_address
            values = np.where(is_edit_cost, values & (1 << design.score_bits) - 1, values)
            bits = np.where(is_edit_cost, design.score_bits, bits)
        junk = (random.integers(2, size=count) * (bits < self.control.value_bits)).astype(self.control.dtype)
        return np.asarray(values | junk << bits.astype(self.control.dtype))

    def malformed_frames(self) -> WordBatch:
        return self._disturbed(self.frames(3, well_formed=True), 0.7, next(self._next_bad_length))

    def varied(self, batch: WordBatch, gap: int) -> WordBatch:
        assert isinstance(batch.characters, Results)
        random, values, half = self.random, batch.characters.values.copy(), 1 << self._design.score_bits - 1
        chosen = random.integers(len(values), size=random.geometric(0.5))
        changes = (gap, 1, 1 << int(random.integers(self._design.score_bits)), 2 * half)
        scores = (values[chosen] + half) % (2 * half) - half
        values[chosen] = np.clip(scores + random.choice([-1, 1]) * changes[random.integers(4)], -half, half - 1)
        return replace(batch, characters=replace(batch.characters, values=values))

    def kinds(self, batch: WordBatch) -> Sequence[str]:
        return ["words"] * len(batch)

    def count(self, verdict: Verdict) -> None:
        seen = {stage: np.asarray(rows.values)[:, 0] for stage, rows in verdict.observed.items()}
        none, well_formed, batch = self._design.no_cost, seen["malformed"] == 0, verdict.step.frames
        assert isinstance(batch, WordBatch) and isinstance(self.oracle.golden, WordGolden)
        self.coverage.count_distinct("bad lengths", np.intersect1d(batch.lengths, self._bad_lengths).tolist())
        cases = {
            "words": well_formed,
            "malformed word": ~well_formed,
            "no entry of the length": well_formed & (seen["cost"] == none),
            "impossible expected word": well_formed & (seen["doubt"] == none),
        }
        if not verdict.step.commands and isinstance(batch.characters, Results):
            stage, words = self._stage, self.core.words(self.oracle.golden, batch)
            backwards = WordStage(stage.design, stage.lexicon[:0], 0, 0, stage.edit_costs)
            backwards.lexicon = stage.lexicon[::-1]
            ordered, acceptable = np.sort(words.scores, axis=1), _is_acceptable(verdict.observed, self._design)
            cases |= {
                "tied entries": (seen["cost"] != none)
                & (backwards.judge(words).entry + seen["entry"] != len(stage.lexicon) - 1),
                "tied scores": ordered[:, -1] == ordered[:, -2],
                "cost at the reject margin": acceptable & (seen["cost"] == stage.reject_margin),
                "cost past the reject margin": acceptable & (seen["cost"] == stage.reject_margin + 1),
                "cost at the check margin": seen["doubt"] == stage.check_margin,
                "cost past the check margin": (seen["doubt"] != none) & (seen["doubt"] == stage.check_margin + 1),
            }
        self.coverage.count({name: np.count_nonzero(hits) for name, hits in cases.items()})

    def _entries(self, count: int, longest: int | None = None) -> Ints:
        design, random = self._design, self.random
        longest = min(longest or design.length, design.length)
        lengths = np.where(random.random(count) < 0.3, longest, random.integers(longest, size=count) + 1)
        return (random.integers(design.classes, size=(count, design.length)) + 1) * (
            np.arange(design.length) < lengths[:, None]
        )

    def _damaged(self, words: Ints, share: float) -> Ints:
        """This share of the words gets a gap, or any code that fits, at some position."""
        random, damaged, most = self.random, words.copy(), (1 << self._design.code_bits) - 1
        chosen = np.flatnonzero(random.random(len(words)) < share)
        beyond = range(self._design.classes + 1, self._design.last_code + 2)
        codes = random.choice([0, most, *np.minimum(beyond, most), int(random.integers(most + 1))], len(chosen))
        damaged[chosen, random.integers(self._design.length, size=len(chosen))] = codes
        return damaged

    def _scores(self, characters: int) -> Ints:
        """Ties, extremes, scores a bit apart, and any others."""
        design, random = self._design, self.random
        half, shape = 1 << design.score_bits - 1, (characters, design.classes)
        anything, bit = random.integers(-half, half, shape), random.integers(design.score_bits, size=shape)
        base = anything[:, :1]
        scores = (
            anything,
            anything,
            anything >> bit[:, :1],
            anything >> bit[0, 0],
            (anything >> bit[0, 0]) + np.where(np.arange(design.classes), 0, base[0] >> 1),
            random.integers(-2, 2, shape),
            random.choice([-half, half - 1], shape),
            base ^ random.integers(4, size=shape) << bit[0, 0],
            base ^ 1 << bit,
            -half + (anything + half >> bit[:, :1] + 1),
        )[random.integers(10)]
        return np.asarray((scores + half) % (2 * half) - half)

    def _written(self, entries: Ints) -> Ints:
        """What a writer makes of these entries."""
        return entries

    def _words(self, count: int, entries: Ints) -> WordBatch:
        """Characters that mostly favour these entries, and requests that mostly expect them."""
        design, random, written = self._design, self.random, self._written(entries)
        lengths = design.written_length - np.argmax(written[:, ::-1] > 0, axis=1)
        lengths = np.where(random.random(count) < 0.1, random.integers(design.written_length, size=count) + 1, lengths)
        parts = []
        for entry, length in zip(written, lengths, strict=True):
            scores, rows, codes = self._scores(length), np.arange(length), (entry[:length] - 1) % design.classes
            favoured = random.random(length) < random.choice([0, 0.5, 1 - 1 / (length + 1)])
            best = scores.argmax(axis=1)
            swapped = np.where(favoured, best, codes)
            scores[rows, codes], scores[rows, swapped] = scores[rows, swapped], scores[rows, codes]
            parts.append(scores)
        results = Results.of(np.concatenate(parts))
        # Only a score's own bits count, and the winner's beat not at all.
        junk = random.integers(1 << 8, size=len(results.values)) << design.score_bits
        results.values[design.classes :: design.classes + 1] = random.integers(
            1 << design.score_bits, size=len(results)
        )
        return WordBatch(lengths, self._damaged(entries, 0.2), replace(results, values=results.values ^ junk))

    def _disturbed(self, batch: WordBatch, share: float, bad_length: int | None = None) -> WordBatch:
        """This share of the words gets a bad result, and one the `bad_length`. Training results come between."""
        design, random, characters = self._design, self.random, batch.characters
        assert isinstance(characters, Results)
        results, lengths, whole = [], batch.lengths.copy(), design.classes + 1
        miscounted = random.integers(len(batch))
        for word, end in enumerate(np.cumsum(batch.lengths)):
            own = [characters.part(at, at + 1) for at in range(end - lengths[word], end)]
            if word == miscounted and bad_length is not None:
                lengths[word] = bad_length
                own = [own[at % len(own)] for at in range(lengths[word])]
            elif random.random() < share:
                wrapped = whole + (1 << whole.bit_length() + int(random.integers(3)))
                beats = random.choice([1, whole - 1, whole, whole, whole, whole + 1, whole + 2, wrapped])
                flags = np.zeros(beats, dtype=np.int64)
                flags[random.integers(beats)] = random.choice([Flag.SHORT, Flag.LONG, Flag.UNKNOWN_LABEL]) * (
                    beats in (1, whole)
                )
                own[random.integers(len(own))] = Results(np.resize(own[0].values, beats), flags, np.array([beats]))
            for _ in range(random.integers(3)):
                trained = Results(characters.values[:1], 1 + 2 * random.integers(8, size=1), np.ones(1, dtype=np.int64))
                own.insert(int(random.integers(len(own) + 1)), trained)
            results += own
        return replace(batch, lengths=lengths, characters=Results.joined([characters.part(0, 0), *results]))

    def _malformed(self) -> Iterator[Step]:
        yield Step(
            self._disturbed(self.frames(8, well_formed=True), 0.5, next(self._next_bad_length)), pauses=self.pauses()
        )

    def _margins(self) -> Iterator[Step]:
        """Each margin is put at a word's cost, one below it, or a bit away from it."""
        design, interface = self._design, self.core.interface
        addresses = [interface.reject_margin_address, interface.check_margin_address]
        for way in range(4):
            batch = self.frames(8, well_formed=True)
            stages, _ = self.oracle.peek(batch)
            costs = np.column_stack([stages[stage].values for stage in ("cost", "doubt")])
            telling = (costs > 0) & np.column_stack([_is_acceptable(stages, design), costs[:, 1] < design.no_cost])
            word = int(np.argmax(telling.sum(axis=1)))
            flipped = costs[word] ^ 1 << self.random.integers(design.cost_bits, size=2)
            margins = (costs[word], np.maximum(costs[word] - 1, 0), flipped, flipped)[way]
            yield Step(commands=Commands.of(Operation.WRITE, addresses, margins))
            yield Step(batch.part(word, word + 1))
            self.coverage.count({"margins tried": 1})

    def _large_costs(self) -> Iterator[Step]:
        """A word that is far from the only entry has a cost with its high bits set. The margin is a bit away."""
        design, random, half = self._design, self.random, 1 << self._design.score_bits - 1
        entry = random.integers(design.classes, size=(1, design.length)) + 1
        packed = np.array(pack_rows(entry, design.code_bits), dtype=self.control.dtype)
        yield Step(commands=Commands.of(Operation.CLEAR) + Commands.of(Operation.WRITE, 0, packed))
        for _ in range(4):
            gap = int(2 * half * random.random() ** 0.5)
            scores = gap - half - random.integers(gap // 8 + 1, size=(design.length, design.classes))
            scores[np.arange(design.length), entry[0] - 1] = -half
            batch = WordBatch(np.array([design.length]), entry, Results.of(scores))
            cost = int(np.ravel(self.oracle.peek(batch)[0]["cost"].values)[0])
            bit = 1 << max(0, design.cost_bits - int(random.geometric(0.3)))
            margin = cost ^ bit ^ int(random.integers(bit))
            yield Step(commands=Commands.of(Operation.WRITE, self.core.interface.reject_margin_address, margin))
            yield Step(batch)
            self.coverage.count({"large costs at the reject margin": 1})

    def _few_entries(self) -> Iterator[Step]:
        """With few entries a bad one must win, so costs are large, and some lengths have none."""
        slots = self.random.permutation(self._design.entries)[:4]
        values = self.values(slots)
        values[-1] = values[0]
        yield Step(commands=Commands.of(Operation.CLEAR) + Commands.of(Operation.WRITE, slots, values))
        yield Step(self.frames(6, well_formed=True))

    def _no_entries(self) -> Iterator[Step]:
        """Even the widest margins accept no word that has no cost."""
        margins = [self.core.interface.reject_margin_address, self.core.interface.check_margin_address]
        yield Step(commands=Commands.of(Operation.CLEAR) + Commands.of(Operation.WRITE, margins, self._design.no_cost))
        yield Step(self.frames(4))
        self.coverage.count({"empty lexicons": 1})


class ReaderTraffic(WordTraffic):
    """The two halves are checked alone, so this tries what lies between them, on the workload's own frames."""

    core: ReaderCore

    def __init__(self, core: ReaderCore, oracle: Oracle, workload: WordBatch, seed: int) -> None:
        super().__init__(core, oracle, workload, seed)
        assert isinstance(workload.characters, FrameBatch)
        self.depth, self._examples = 1, workload.characters.images[:64]

    def scenarios(self) -> list[Scenario]:
        paused = Scenario("random pauses", self._paused, {"output_stalls": 1, "malformed word": 1})
        return [paused, Resets(self).at_random({})]

    def frames(self, count: int, *, train: bool = True, well_formed: bool = False) -> WordBatch:
        random, design = self.random, self.core.recognizer.interface.design
        entries = self._entries(count, 3)
        lengths = np.count_nonzero(entries, axis=1)
        trains = random.permutation(np.arange(lengths.sum() + train * count) >= lengths.sum())
        beats = design.frame_beats + (np.arange(len(trains)) == np.argmin(trains)) * (not well_formed)
        images = self._examples[random.integers(len(self._examples), size=len(trains))]
        frames = FrameBatch(images, trains, random.integers(design.classes + 1, size=len(trains)), beats)
        return WordBatch(lengths, entries, frames, random.integers(4, size=count) if self._design.edits else None)


def _is_acceptable(verdicts: Stages, design: WordDesign) -> Bools:
    """Which words only the reject margin decides: those that have an entry, with no edit and no `?`."""
    cost, reading = (np.asarray(verdicts[stage].values) for stage in ("cost", "reading"))
    edited = np.any(verdicts["edits"].values, axis=1) if design.edits else np.False_
    return np.asarray((cost[:, 0] != design.no_cost) & ~edited & (reading <= design.classes).all(axis=1))
