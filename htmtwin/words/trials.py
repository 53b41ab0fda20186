"""Trying a word stage on handwriting, and choosing its margins."""

from dataclasses import dataclass

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.lexicon import altered, random_words, slots_of, word_lengths
from htmtwin.data.words import pick_glyphs
from htmtwin.golden.words import Verdicts, Words, WordStage

# The reject margin turns away at most this share of the validation words that were found, which leaves most of the
# half percent that may go wrong to chance and to wrong entries.
REJECTED_SHARE = 0.002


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
