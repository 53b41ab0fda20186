"""The word stage's golden model, against a case worked out on paper and a plain transcription of its rules."""

import numpy as np
import pytest

from htmtwin.design.words import WordDesign
from htmtwin.errors import InputError
from htmtwin.golden import words as golden
from htmtwin.golden.words import Words, WordStage

DESIGN = WordDesign(classes=3, score_bits=5, length=3, entries=5)
NONE = 127
LEXICON = np.array([[1, 2, 3], [2, 3, 0], [1, 1, 0], [1, 3, 0]])


def test_a_case_worked_out_on_paper():
    # The costs of the three classes are (0, 2, 9) at the first character and (7, 0, 3) at the second.
    scores = np.array([[5, 3, -4], [-6, 1, -2]] * 3)
    words = Words(scores, np.array([2, 2, 2]), np.array([[1, 2, 0], [2, 3, 0], [1, 2, 3]]))
    found = WordStage(DESIGN, LEXICON, reject_margin=3, check_margin=2).judge(words)
    assert (found.entry.tolist(), found.cost.tolist(), found.known.tolist()) == ([3] * 3, [3] * 3, [True] * 3)
    assert found.reading.tolist() == [[1, 2, 0]] * 3
    assert found.wrong.tolist() == [[False, False, False], [False, True, False], [False, False, True]]
    assert (found.doubt.tolist(), found.matches.tolist()) == ([0, 3, NONE], [True, False, False])
    assert not WordStage(DESIGN, LEXICON, reject_margin=2, check_margin=2).judge(words).known.any()


def by_the_rules(stage, scores, expected, unreadable):
    design, none = stage.design, stage.design.no_cost
    if not 1 <= len(scores) <= design.length or any(unreadable):
        return False, False, True, 0, none, none, [True] * design.length, [0] * design.length

    def cost_at(position, code):
        if position >= len(scores):
            return 0 if code == 0 else None
        return max(scores[position]) - scores[position][code - 1] if 1 <= code <= design.classes else None

    entries = [[cost_at(*pair) for pair in enumerate(codes)] for codes in stage.lexicon.tolist()]
    cost, entry = min(((sum(each), slot) for slot, each in enumerate(entries) if None not in each), default=(none, 0))
    own = [cost_at(*pair) for pair in enumerate(expected)]
    wrong = [each is None or each > stage.check_margin for each in own]
    reading = [row.index(max(row)) + 1 for row in scores] + [0] * (design.length - len(scores))
    known = cost != none and cost <= stage.reject_margin
    return known, not any(wrong), False, entry, cost, none if None in own else max(own), wrong, reading


@pytest.mark.parametrize("seed", range(8))
def test_it_follows_the_rules(seed, monkeypatch):
    monkeypatch.setattr(golden, "BATCH_VALUES", 100)
    random = np.random.default_rng(seed)
    design = WordDesign(classes=2 + seed % 4, score_bits=3, length=1 + seed % 3, entries=30)
    stage = WordStage(design, np.zeros((0, 0), dtype=int), *random.choice([0, 1, 3, design.no_cost], 2))
    stage.lexicon[:] = random.integers(1 << design.code_bits, size=stage.lexicon.shape)
    lengths = random.integers(design.length + 2, size=200)
    scores, unreadable = random.integers(-4, 4, (lengths.sum(), design.classes)), random.random(lengths.sum()) < 0.05
    expected = random.integers(1 << design.code_bits, size=(200, design.length))
    found = stage.judge(Words(scores, lengths, expected, unreadable))
    assert 0 < found.known.sum() < 200
    for at, (length, end) in enumerate(zip(lengths, np.cumsum(lengths), strict=True)):
        own = slice(end - length, end)
        wanted = by_the_rules(stage, scores[own].tolist(), expected[at].tolist(), unreadable[own])
        assert tuple(values[at].tolist() for values in vars(found).values())[: len(wanted)] == wanted


@pytest.mark.parametrize(
    ("lexicon", "margin", "message"),
    [
        (np.ones((6, 3), dtype=int), 0, "holds 5 words of up to 3 characters, but the lexicon has 6 of up to 3"),
        (np.ones((1, 4), dtype=int), 0, "the lexicon has 1 of up to 4"),
        (LEXICON + 1, 0, "codes are 0 to 3"),
        (LEXICON, NONE + 1, "a margin must be 0 to 127, got 128"),
    ],
)
def test_what_the_hardware_could_not_hold_is_refused(lexicon, margin, message):
    with pytest.raises(InputError, match=message):
        WordStage(DESIGN, lexicon, margin, 0)
