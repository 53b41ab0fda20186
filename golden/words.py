"""The word stage: checking characters' scores against an expected word, and finding them in a lexicon.

The *cost* of taking a character for some class is how far that class's score is below the character's best score.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.design.words import Edit, WordDesign
from htmtwin.errors import InputError

BATCH_VALUES = 1 << 20


@dataclass(frozen=True)
class Words:
    """Words as the recognizer saw them: a row of `scores` per character, `lengths[i]` of them in word i.

    `expected` holds each word's codes, and `unreadable` marks the characters that the recognizer gave no scores for.
    For a stage with edits, `unknown` marks those that may be any character, whatever their scores.
    """

    scores: Ints
    lengths: Ints
    expected: Ints
    unreadable: Bools | None = None
    unknown: Bools | None = None

    def __len__(self) -> int:
        return len(self.lengths)


@dataclass(frozen=True)
class Verdicts:
    """One row per word.

    `entry` is the cheapest slot with a word of that length, the lowest on a tie, and `cost` the sum of its characters'
    costs; it is `known` if that is within the reject margin. `wrong` marks the positions at which the expected word
    is longer, shorter or costs more than the check margin, and `doubt` is its highest cost at any position.
    `reading` is the codes of the best scores. A `malformed` word is wrong everywhere and has no entry or reading.

    In a stage with edits, `entry` may be of another length, and `cost` includes that of the `edits` which lead to it.
    A word is `known` only if it needs none and has no unknown character, which is also `wrong`. `expected_cost` and
    `expected_edits` are the same for the expected word. Other stages leave these three empty.
    """

    known: Bools
    matches: Bools
    malformed: Bools
    entry: Ints
    cost: Ints
    doubt: Ints
    wrong: Bools
    reading: Ints
    edits: Ints
    expected_cost: Ints
    expected_edits: Ints


class WordStage:
    """Bit for bit what the hardware does. `lexicon` has a row of codes per slot; slots beyond those given are empty.

    `edit_costs` has the cost of each kind of `Edit`.
    """

    def __init__(
        self,
        design: WordDesign,
        lexicon: Ints,
        reject_margin: int,
        check_margin: int,
        edit_costs: Sequence[int] = (0,) * len(Edit),
    ) -> None:
        if len(lexicon) > design.entries or lexicon.shape[1] > design.length:
            raise InputError(
                f"the word stage holds {design.entries:,} words of up to {design.length} characters, "
                f"but the lexicon has {len(lexicon):,} of up to {lexicon.shape[1]}"
            )
        if lexicon.min(initial=0) < 0 or lexicon.max(initial=0) > design.last_code:
            raise InputError(f"a lexicon's codes are 0 to {design.last_code}, got {lexicon.min()} to {lexicon.max()}")
        for margin in (reject_margin, check_margin):
            if not 0 <= margin <= design.no_cost:
                raise InputError(f"a margin must be 0 to {design.no_cost:,}, got {margin:,}")
        for cost in edit_costs:
            if not 0 <= cost < 1 << design.score_bits:
                raise InputError(f"an edit's cost must be 0 to {(1 << design.score_bits) - 1:,}, got {cost:,}")
        self.design, self.reject_margin, self.check_margin = design, reject_margin, check_margin
        self.edit_costs = tuple(edit_costs)
        self.lexicon = np.zeros((design.entries, design.length), dtype=np.int64)
        self.lexicon[: len(lexicon), : lexicon.shape[1]] = lexicon

    def judge(self, words: Words) -> Verdicts:
        """Check and look up every word."""
        design, none = self.design, self.design.no_cost
        if words.scores.shape != (words.lengths.sum(), design.classes):
            raise InputError(f"each character needs {design.classes} scores, got {words.scores.shape}")
        if words.expected.shape != (len(words), design.length):
            raise InputError(f"each word needs {design.length} expected codes, got {words.expected.shape}")
        malformed = (words.lengths < 1) | (words.lengths > design.written_length)
        owners = np.arange(len(words)).repeat(words.lengths)
        if words.unreadable is not None:
            malformed[owners[words.unreadable]] = True
        unknown = words.unknown if design.edits and words.unknown is not None else np.zeros(len(owners), dtype=bool)
        entry, (cost, expected_cost) = np.zeros(len(words), dtype=np.int64), np.full((2, len(words)), none)
        edits, expected_edits = np.zeros((2, len(words), design.edits), dtype=np.int64)
        reading = np.zeros((len(words), design.written_length), dtype=np.int64)
        expected = np.pad(words.expected, ((0, 0), (0, design.edits)))
        doubts = np.where((expected == 0) & ~malformed[:, None], 0, none)

        starts, sizes = np.cumsum(words.lengths) - words.lengths, self._sizes(self.lexicon)
        if design.edits:
            from htmtwin.golden.edits import EditSearch  # only this needs Numba

            search = EditSearch(self.lexicon, sizes, design.edits, self.edit_costs, none)
        for length in np.unique(words.lengths[~malformed]):
            slots = np.flatnonzero(sizes == length)
            alike = np.flatnonzero((words.lengths == length) & ~malformed)
            step = max(1, BATCH_VALUES // max(0 if design.edits else len(slots), length * design.classes))
            for batch in np.split(alike, range(step, len(alike), step)):
                characters = starts[batch, None] + np.arange(length)
                scores, unread = words.scores[characters].astype(np.int64), unknown[characters]
                reading[batch, :length] = np.where(unread, design.any_code, scores.argmax(axis=2) + 1)
                costs = np.full((len(batch), length, 1 << design.code_bits), none)
                costs[:, :, 1 : design.last_code + 1] = 0
                costs[~unread, 1 : design.classes + 1] = (scores.max(axis=2, keepdims=True) - scores)[~unread]
                own = np.take_along_axis(costs, expected[batch, :length, None], axis=2)[:, :, 0]
                doubts[batch, :length] = np.where(unread, none, own)
                if design.edits:
                    wanted = words.expected[batch]
                    entry[batch], cost[batch], edits[batch] = search.cheapest(costs)
                    expected_cost[batch], expected_edits[batch] = search.against(costs, wanted, self._sizes(wanted))
                elif len(slots):
                    totals = np.zeros((len(batch), len(slots)), dtype=np.int64)
                    for position in range(length):
                        totals += costs[:, position, self.lexicon[slots, position]]
                    entry[batch], cost[batch] = slots[totals.argmin(axis=1)], totals.min(axis=1)

        wrong = (doubts == none) | (doubts > self.check_margin)
        known = (cost != none) & (cost <= self.reject_margin) & ~edits.any(axis=1)
        known[owners[unknown]] = False
        checked = known, ~wrong.any(axis=1), malformed, entry, cost, doubts.max(axis=1), wrong, reading
        return Verdicts(*checked, edits, expected_cost, expected_edits)

    def _sizes(self, words: Ints) -> Ints:
        """The length of each word. Codes with a gap in them, or with one that means nothing, are no word and give 0."""
        sizes = np.count_nonzero(words, axis=1)
        is_word = ((words > 0) == (np.arange(words.shape[1]) < sizes[:, None])) & (words <= self.design.last_code)
        return np.asarray(sizes * is_word.all(axis=1))
