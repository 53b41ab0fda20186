"""The word stage: checking characters' scores against an expected word, and finding them in a lexicon.

The *cost* of taking a character for some class is how far that class's score is below the character's best score.
"""

from dataclasses import dataclass

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.design.words import WordDesign
from htmtwin.errors import InputError

BATCH_VALUES = 1 << 20


@dataclass(frozen=True)
class Words:
    """Words as the recognizer saw them: a row of `scores` per character, `lengths[i]` of them in word i.

    `expected` holds each word's codes, and `unreadable` marks the characters that the recognizer gave no scores for.
    """

    scores: Ints
    lengths: Ints
    expected: Ints
    unreadable: Bools | None = None

    def __len__(self) -> int:
        return len(self.lengths)


@dataclass(frozen=True)
class Verdicts:
    """One row per word.

    `entry` is the cheapest slot with a word of that length, the lowest on a tie, and `cost` the sum of its characters'
    costs; it is `known` if that is within the reject margin. `wrong` marks the positions at which the expected word
    is longer, shorter or costs more than the check margin, and `doubt` is its highest cost at any position.
    `reading` is the codes of the best scores. A `malformed` word is wrong everywhere and has no entry or reading.
    """

    known: Bools
    matches: Bools
    malformed: Bools
    entry: Ints
    cost: Ints
    doubt: Ints
    wrong: Bools
    reading: Ints


class WordStage:
    """Bit for bit what the hardware does. `lexicon` has a row of codes per slot; slots beyond those given are empty."""

    def __init__(self, design: WordDesign, lexicon: Ints, reject_margin: int, check_margin: int) -> None:
        if len(lexicon) > design.entries or lexicon.shape[1] > design.length:
            raise InputError(
                f"the word stage holds {design.entries:,} words of up to {design.length} characters, "
                f"but the lexicon has {len(lexicon):,} of up to {lexicon.shape[1]}"
            )
        if lexicon.min(initial=0) < 0 or lexicon.max(initial=0) > design.classes:
            raise InputError(f"a lexicon's codes are 0 to {design.classes}, got {lexicon.min()} to {lexicon.max()}")
        for margin in (reject_margin, check_margin):
            if not 0 <= margin <= design.no_cost:
                raise InputError(f"a margin must be 0 to {design.no_cost:,}, got {margin:,}")
        self.design, self.reject_margin, self.check_margin = design, reject_margin, check_margin
        self.lexicon = np.zeros((design.entries, design.length), dtype=np.int64)
        self.lexicon[: len(lexicon), : lexicon.shape[1]] = lexicon

    def judge(self, words: Words) -> Verdicts:
        """Check and look up every word."""
        design, none = self.design, self.design.no_cost
        if words.scores.shape != (words.lengths.sum(), design.classes):
            raise InputError(f"each character needs {design.classes} scores, got {words.scores.shape}")
        if words.expected.shape != (len(words), design.length):
            raise InputError(f"each word needs {design.length} expected codes, got {words.expected.shape}")
        malformed = (words.lengths < 1) | (words.lengths > design.length)
        if words.unreadable is not None:
            malformed[np.arange(len(words)).repeat(words.lengths)[words.unreadable]] = True
        entry, cost = np.zeros(len(words), dtype=np.int64), np.full(len(words), none)
        reading = np.zeros((len(words), design.length), dtype=np.int64)
        expected_costs = np.where((words.expected == 0) & ~malformed[:, None], 0, none)

        starts = np.cumsum(words.lengths) - words.lengths
        for length in np.unique(words.lengths[~malformed]):
            slots = self._slots_of_length(length)
            alike = np.flatnonzero((words.lengths == length) & ~malformed)
            step = max(1, BATCH_VALUES // max(len(slots), length * design.classes))
            for batch in np.split(alike, range(step, len(alike), step)):
                scores = words.scores[starts[batch, None] + np.arange(length)].astype(np.int64)
                reading[batch, :length] = scores.argmax(axis=2) + 1
                costs = np.full((len(batch), length, 1 << design.code_bits), none)
                costs[:, :, 1 : design.classes + 1] = scores.max(axis=2, keepdims=True) - scores
                codes = words.expected[batch, :length, None]
                expected_costs[batch, :length] = np.take_along_axis(costs, codes, axis=2)[:, :, 0]
                if len(slots):
                    totals = np.zeros((len(batch), len(slots)), dtype=np.int64)
                    for position in range(length):
                        totals += costs[:, position, self.lexicon[slots, position]]
                    entry[batch], cost[batch] = slots[totals.argmin(axis=1)], totals.min(axis=1)

        wrong = (expected_costs == none) | (expected_costs > self.check_margin)
        known = (cost != none) & (cost <= self.reject_margin)
        return Verdicts(known, ~wrong.any(axis=1), malformed, entry, cost, expected_costs.max(axis=1), wrong, reading)

    def _slots_of_length(self, length: int) -> Ints:
        """A slot with a gap in it, or with a code that is no class's, holds no word."""
        letters, rest = self.lexicon[:, :length], self.lexicon[:, length:]
        return np.flatnonzero(((letters >= 1) & (letters <= self.design.classes)).all(axis=1) & ~rest.any(axis=1))
