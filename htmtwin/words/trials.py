"""Trying a word stage on handwriting, and choosing its margins and the costs of its edits."""

import copy
import functools
import itertools
from dataclasses import dataclass

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.lexicon import altered, misspelt, random_words, slots_of, word_lengths
from htmtwin.data.words import pick_glyphs
from htmtwin.design.words import Edit
from htmtwin.golden.words import Verdicts, Words, WordStage

# The reject margin turns away at most this share of the validation words that were found, which leaves most of the
# half percent that may go wrong to chance and to wrong entries.
REJECTED_SHARE = 0.002
SLIPS = {
    "none": "Spelt right",
    "wrong": "One wrong",
    "missing": "One missing",
    "extra": "One extra",
    "swapped": "Two swapped",
}


@dataclass(frozen=True)
class ScoredGlyphs:
    """The recognizer's scores for glyphs that it was not trained on, and their labels."""

    scores: Ints
    labels: Ints

    def write(self, written: Ints, expected: Ints, generator: np.random.Generator) -> Words:
        """The `written` words in random glyphs, to be checked against `expected`."""
        picks = pick_glyphs(written[written > 0] - 1, self.labels, generator)
        return Words(self.scores[picks], word_lengths(written), expected)


@dataclass(frozen=True)
class Trials:
    """The verdicts on lexicon words, on those words with one wrong character, and on random words of their lengths.

    All are checked against the lexicon word. `slots` are the first kind's.
    The other two kinds hold only words that are not in the lexicon.
    """

    slots: Ints
    right: Verdicts
    misspelt: Verdicts
    unknown: Verdicts


def run_trials(stage: WordStage, handwriting: ScoredGlyphs, count: int, generator: np.random.Generator) -> Trials:
    """`count` trials of each kind, less those of the last two that happen to be in the lexicon."""
    design, lexicon = stage.design, stage.lexicon
    slots = generator.choice(np.flatnonzero(word_lengths(lexicon)), count)
    right = lexicon[slots]

    def judged(written: Ints, kept: Ints | slice) -> Verdicts:
        return stage.judge(handwriting.write(written[kept], right[kept], generator))

    misspelt = altered(right, 1, design.classes, generator)
    unknown = random_words(word_lengths(right), design.length, design.classes, generator)
    near, far = (np.flatnonzero(slots_of(lexicon, words) < 0) for words in (misspelt, unknown))
    return Trials(slots, judged(right, slice(None)), judged(misspelt, near), judged(unknown, far))


def choose_margins(trials: Trials) -> tuple[int, int]:
    """The reject margin and the check margin, from trials on validation data.

    The first is the lowest that keeps all but `REJECTED_SHARE` of the words found. The second gives the lowest sum of
    the shares of right words flagged and of misspelt words passed.
    """
    found = trials.right.cost[trials.right.entry == trials.slots]
    reject = np.quantile(found, 1 - REJECTED_SHARE, method="inverted_cdf") if len(found) else 0
    right, misspelt = np.sort(trials.right.doubt), np.sort(trials.misspelt.doubt)
    candidates = np.unique(right)
    right_passed, misspelt_passed = (
        np.searchsorted(doubts, candidates, "right") / max(1, len(doubts)) for doubts in (right, misspelt)
    )
    return int(reject), int(candidates[np.argmax(right_passed - misspelt_passed)])


def with_slips(words: Ints, slip: str, classes: int, generator: np.random.Generator) -> Ints:
    """Each word with one of `SLIPS`, in rows that are longer by one."""
    words = np.pad(words, ((0, 0), (0, 1)))
    if slip.upper() in Edit.__members__:
        return misspelt(words, np.full(len(words), Edit[slip.upper()]), classes, generator)
    return altered(words, slip == "wrong", classes, generator)


def choose_edit_costs(
    stage: WordStage, handwriting: ScoredGlyphs, count: int, step: int, generator: np.random.Generator
) -> tuple[int, ...]:
    """Climb from the stage's costs to those that best put right `count` validation words with each slip.

    Cheap edits take wrong characters for edits, and dear ones the reverse. So the measure is the mean share of right
    entries over all slips, plus the lowest share among the edits.
    """
    stage, slots = copy.copy(stage), generator.choice(np.flatnonzero(word_lengths(stage.lexicon)), count)
    meant, classes = stage.lexicon[slots], stage.design.classes
    written = {slip: handwriting.write(with_slips(meant, slip, classes, generator), meant, generator) for slip in SLIPS}

    @functools.cache
    def merit(costs: tuple[int, ...]) -> float:
        stage.edit_costs = costs
        shares = {slip: float(np.mean(stage.judge(words).entry == slots)) for slip, words in written.items()}
        return sum(shares.values()) / len(shares) + min(shares[edit.name.lower()] for edit in Edit)

    best, moves = stage.edit_costs, list(itertools.product((0, -step, step), repeat=len(Edit)))
    while True:
        near = np.clip(np.add(best, moves), 0, (1 << stage.design.score_bits) - 1)
        if (better := max(map(tuple, near.tolist()), key=merit)) == best:
            return best
        best = better
