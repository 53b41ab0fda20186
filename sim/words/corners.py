"""Cases that real words seldom or never make."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.design.words import LENGTH_BITS
from htmtwin.golden.words import Verdicts, Words, WordStage
from htmtwin.hdl.interface import Flag, Operation
from htmtwin.hdl.words.interface import WordInterface, pack
from htmtwin.sim.words.steps import Command, Result, WordStep, result_of, score_feed, word_pauses

ENTRIES_WRITTEN = 16
WORDS_A_STEP = 12


def corner_steps(interface: WordInterface, seed: int) -> Iterator[WordStep]:
    """Ties, costs at the margins, extreme scores, malformed input, commands among words, and a reset in mid-word.

    They overwrite the lexicon and the margins.
    """
    cases = _Cases(interface, seed)
    design, random = interface.design, cases.random
    top = (1 << design.score_bits - 1) - 1
    close, extreme = np.array([-2, -1, 0, 1]), np.array([-top - 1, top])
    margins = (interface.reject_margin_address, interface.check_margin_address)
    edges = (*margins, margins[1] + 1, (1 << interface.address_bits) - 1, *cases.slots)
    reads = [Command(Operation.READ, address) for address in edges if address < 1 << interface.address_bits]
    refused = [
        Command(Operation.RESERVED, 0, 1),
        *(Command(Operation.WRITE, r.address, 1) for r in reads[2:4] if r.address > margins[1]),
    ]

    def with_margins(reject: int, check: int) -> WordStep:
        writes = [Command(Operation.WRITE, *pair) for pair in zip(margins, (reject, check), strict=True)]
        return WordStep(commands=writes + reads, pauses=word_pauses(random, 0.5))

    yield WordStep(commands=[Command(Operation.CLEAR), *reads])
    yield cases.step(close, 2)
    yield WordStep(commands=cases.writes() + refused)
    yield with_margins(0, 0)
    yield replace(cases.step(close), commands=reads, sinks_wait=True)
    yield with_margins(2, 1)
    seldom = np.arange(interface.patience // 5) > 0  # so that commands come in every phase of a search
    yield replace(cases.step(close), commands=reads * 2, pauses=word_pauses(random, 0.6) | {"s_lex": seldom})
    yield cases.malformed_step(close)
    interrupted = cases.step(close, 3)
    yield replace(interrupted, cut_after=len(interrupted.feed["s_score"]["tlast"]))
    yield WordStep(commands=reads, reset_cycles=1)
    yield with_margins(2 * top + 1, 2 * top)
    yield cases.step(extreme, 6)
    yield with_margins(design.no_cost, design.no_cost)
    # The verdicts wait so long that the words behind them fill the stage.
    yield replace(cases.step(extreme, 6), pauses={"m_word": np.arange(2 * interface.patience)[::-1] > 0})


class _Cases:
    """A few random entries, among them repeats and slots that hold no word, and words that are near them."""

    def __init__(self, interface: WordInterface, seed: int) -> None:
        self._interface, self._design = interface, interface.design
        self.random = random = np.random.default_rng(seed)
        design = interface.design
        self.slots = np.union1d([0, design.entries - 1], random.integers(design.entries, size=ENTRIES_WRITTEN)).tolist()
        count = len(self.slots)
        self._lengths = random.choice([1, design.length, int(random.integers(design.length)) + 1], count)
        self._lengths[[0, -1]] = design.length
        letters = random.integers(design.classes, size=(count, design.length)) + 1
        self._entries = letters * (np.arange(design.length) < self._lengths[:, None])
        for at in range(2, count - 1, 4):
            self._entries[at], self._lengths[at] = self._entries[at - 1], self._lengths[at - 1]
        self._entries[3:-1:4] = self._damaged(self._entries[3:-1:4], 1)

    def writes(self) -> list[Command]:
        values = (pack(codes, self._design.code_bits) for codes in self._entries)
        return [Command(Operation.WRITE, *pair) for pair in zip(self.slots, values, strict=True)]

    def step(self, values: Ints, count: int = WORDS_A_STEP) -> WordStep:
        """Words whose scores are all among `values`."""
        words = self._words(values, count)
        return WordStep(words, score_feed(self._interface, [result_of(scores) for scores in words.scores]))

    def malformed_step(self, values: Ints) -> WordStep:
        """Every kind of bad result and bad length, each before a sound word, with training frames in between."""
        classes, random = self._design.classes, self.random
        zeros = np.zeros(classes + 1, dtype=np.int64)
        bad_results = [
            *(Result(zeros[:1], flag) for flag in (Flag.SHORT, Flag.LONG)),
            Result(zeros, Flag.UNKNOWN_LABEL * (np.arange(classes + 1) == 1)),
            *(
                Result(np.resize(values, beats))
                for beats in (classes, classes + 2, (4 << classes.bit_length()) + classes + 1)
            ),
        ]
        bad_lengths = [0, self._design.length + 1, (1 << LENGTH_BITS) - 1]
        words = self._words(values, 2 * (len(bad_results) + len(bad_lengths)), bad_lengths)
        results = [result_of(scores) for scores in words.scores]
        unreadable, ends = np.zeros(len(results), dtype=bool), np.cumsum(words.lengths)
        for word, result in zip(range(2 * len(bad_lengths), len(words), 2), bad_results, strict=True):
            at = ends[word] - 1 - random.integers(words.lengths[word])
            results[at], unreadable[at] = result, True
        for at in sorted([0, len(results), *ends[::3], *random.integers(len(results), size=8)], reverse=True):
            results.insert(at, Result(values[-1:], Flag.TRAIN + Flag.SHORT * int(random.integers(2))))
        feed = score_feed(self._interface, results)
        return WordStep(replace(words, unreadable=unreadable), feed, pauses=word_pauses(random, 0.2))

    def _words(self, values: Ints, count: int, bad_lengths: list[int] | None = None) -> Words:
        """The first two words are the first and the last entry; `bad_lengths` go to every other word from the first."""
        design, random = self._design, self.random
        chosen = np.append([0, -1], random.integers(len(self._entries), size=count - 2))
        entries, lengths = self._entries[chosen], self._lengths[chosen]
        lengths[4::5] = random.integers(design.length, size=len(lengths[4::5])) + 1
        if bad_lengths:
            lengths[: 2 * len(bad_lengths) : 2] = bad_lengths
        scores = random.choice(values, (lengths.sum(), design.classes))
        codes = np.concatenate([np.resize(entry, length) for entry, length in zip(entries, lengths, strict=True)])
        favoured = (random.random(len(codes)) < 1 - 1 / (lengths.repeat(lengths) + 1)) & (codes > 0)
        scores[favoured, (codes[favoured] - 1) % design.classes] = values[-1]
        return Words(scores, lengths, self._damaged(entries, 0.4))

    def _damaged(self, words: Ints, share: float) -> Ints:
        """This share of the words gets a gap, or the highest code that fits, at some position."""
        random, damaged = self.random, words.copy()
        chosen = np.flatnonzero(random.random(len(words)) < share)
        codes = random.choice([0, (1 << self._design.code_bits) - 1], len(chosen))
        damaged[chosen, random.integers(self._design.length, size=len(chosen))] = codes
        return damaged


def count_corners(stage: WordStage, words: Words, verdicts: Verdicts) -> dict[str, int]:
    """How often each corner case really happened among these words."""
    none, sound = stage.design.no_cost, ~verdicts.malformed
    backwards = WordStage(stage.design, stage.lexicon[:0], 0, 0)
    backwards.lexicon = stage.lexicon[::-1]
    last_cheapest = stage.design.entries - 1 - backwards.judge(words).entry
    ordered = np.sort(words.scores, axis=1)
    cases = {
        "tied entries": (verdicts.cost != none) & (last_cheapest != verdicts.entry),
        "tied scores": ordered[:, -1] == ordered[:, -2],
        "cost at the reject margin": verdicts.known & (verdicts.cost == stage.reject_margin),
        "cost past the reject margin": (verdicts.cost != none) & ~verdicts.known,
        "cost at the check margin": verdicts.matches & (verdicts.doubt == stage.check_margin),
        "cost past the check margin": (verdicts.doubt != none) & ~verdicts.matches,
        "no entry of the length": sound & (verdicts.cost == none),
        "impossible expected word": sound & (verdicts.doubt == none),
        "malformed word": verdicts.malformed,
    }
    return {name: int(np.count_nonzero(hits)) for name, hits in cases.items()}
