"""The golden search with edits, against a case worked out on paper, a plain recursion and RapidFuzz."""

import numpy as np
import pytest
from rapidfuzz.distance import OSA

from htmtwin.data.lexicon import misspelt, padded, random_words, word_lengths
from htmtwin.design.words import Edit, WordDesign
from htmtwin.golden.words import Words, WordStage

MISSING, EXTRA, SWAPPED = (64 * edit for edit in Edit)
# Of two steps that tie, the first here wins.
STEPS = (0, SWAPPED, MISSING, EXTRA)


def clearly_written(words, expected, classes, unknown=None):
    """Each character has a cost of 0 for its own class, and 1 for any other."""
    return Words(np.eye(classes, dtype=int)[words[words > 0] - 1], word_lengths(words), expected, None, unknown)


def test_cases_worked_out_on_paper():
    design = WordDesign(classes=5, score_bits=6, length=4, entries=3, edits=1)
    stage = WordStage(design, np.array([[1, 2, 3, 4], [5, 5, 1, 0]]), 9, 0, (3, 4, 5))
    written = padded([[1, 2, 3, 4], [2, 3, 4], [1, 2, 3, 4, 5], [1, 2, 4, 3], [5, 1], [1, 1, 3, 4], [1], [1] * 6])
    words = clearly_written(written, stage.lexicon[[0] * 8], 5, np.arange(29) == 19)
    found = stage.judge(Words(10 * words.scores, *list(vars(words).values())[1:]))
    assert found.entry.tolist() == [0, 0, 0, 0, 1, 0, 0, 0]
    assert found.cost.tolist() == [0, 3, 4, 5, 3, 0, design.no_cost, design.no_cost]
    assert found.edits[:, 0].tolist() == [0, MISSING, EXTRA + 4, SWAPPED + 2, MISSING, 0, 0, 0]
    assert found.expected_cost.tolist() == [0, 3, 4, 5, design.no_cost, 0, design.no_cost, design.no_cost]
    assert found.known.tolist() == found.matches.tolist() == [True] + [False] * 7
    assert found.malformed.tolist() == [False] * 7 + [True]
    assert found.reading[5].tolist() == [1, design.any_code, 3, 4, 0]


def ways(costs, entry, edits, prices, place=0):
    """Every way from a written word to an entry, as its cost and its steps."""
    if not costs and not entry:
        yield 0, []
    steps = [(0, 1, 1, costs[0][entry[0]])] if costs and entry else []
    if edits:
        steps += [(MISSING, 0, 1, prices[0])] * bool(entry) + [(EXTRA, 1, 0, prices[1])] * bool(costs)
        if len(costs) > 1 < len(entry):
            steps.append((SWAPPED, 2, 2, prices[2] + costs[0][entry[1]] + costs[1][entry[0]]))
    for kind, written, held, price in steps:
        for cost, rest in ways(costs[written:], entry[held:], edits - bool(kind), prices, place + written):
            yield price + cost, [(kind, place), *rest]


def cheapest(stage, costs, lexicon):
    design, ranked = stage.design, []
    for slot, codes in enumerate(lexicon):
        entry = np.trim_zeros(codes, "b")
        if entry and all(1 <= code <= design.any_code for code in entry):
            for cost, steps in ways(costs, entry, design.edits, stage.edit_costs):
                kinds, edits = [kind for kind, _ in steps], [kind + place for kind, place in steps if kind]
                ranked.append((cost, len(edits), slot, -kinds.count(SWAPPED), [*map(STEPS.index, kinds[::-1])], edits))
    cost, _, slot, _, _, edits = min(ranked, default=(design.no_cost, 0, 0, 0, 0, []))
    return slot, cost, edits + [0] * (design.edits - len(edits))


@pytest.mark.parametrize("seed", range(12))
def test_it_follows_a_plain_recursion(seed):
    random = np.random.default_rng(seed)
    design = WordDesign(classes=2 + seed % 2, score_bits=6, length=2 + seed % 4, entries=12, edits=1 + seed % 3)
    spread = (1, 2, 20)[seed // 4]
    lexicon = random_words(random.integers(design.length + 1, size=12), design.length, design.any_code, random)
    stage = WordStage(design, lexicon, 1, 1, random.integers(spread + 1, size=3).tolist())
    stage.lexicon[:2] = random.integers(1 << design.code_bits, size=(2, design.length))
    lengths, expected = random.integers(design.written_length, size=40) + 1, random.choice(stage.lexicon, 40)
    scores, unknown = (
        random.integers(spread + 1, size=(lengths.sum(), design.classes)),
        random.random(lengths.sum()) < 0.1,
    )
    found = stage.judge(Words(scores, lengths, expected, None, unknown))
    costs = np.pad((scores.max(axis=1, keepdims=True) - scores) * ~unknown[:, None], ((0, 0), (1, 1))).tolist()
    assert found.edits.any()
    for at, end in enumerate(np.cumsum(lengths)):
        own = slice(end - lengths[at], end)
        entry, cost, edits = cheapest(stage, costs[own], stage.lexicon.tolist())
        assert (found.entry[at], found.cost[at], found.edits[at].tolist()) == (entry, cost, edits)
        assert found.known[at] == (cost <= 1 and not any(edits) and not unknown[own].any())
        _, cost, edits = cheapest(stage, costs[own], [expected[at].tolist()])
        assert (found.expected_cost[at], found.expected_edits[at].tolist()) == (cost, edits)


@pytest.mark.parametrize("edits", [1, 2, 3])
def test_with_equal_costs_it_is_the_optimal_string_alignment_distance(edits):
    random = np.random.default_rng(edits)
    lexicon = random_words(random.integers(1, 9, 300), 8, 4, random)
    expected = random.choice(lexicon, 300)
    written = np.pad(expected, ((0, 0), (0, edits)))
    for _ in range(edits):
        written = misspelt(written, random.integers(4, size=300), 4, random)
    design = WordDesign(classes=4, score_bits=3, length=8, entries=300, edits=edits)
    found = WordStage(design, lexicon, 0, 0, (1, 1, 1)).judge(clearly_written(written, expected, 4))
    words, entries, meant = (
        [bytes(filter(None, row)) for row in each.tolist()] for each in (written, lexicon, expected)
    )
    distances = np.array([[OSA.distance(word, entry) for entry in entries] for word in words])
    # The library has no limit on edits, so past ours its distance may be lower.
    assert (found.cost >= distances.min(axis=1)).all()
    near = distances.min(axis=1) <= edits
    assert near.mean() > 0.95
    assert (found.cost == distances.min(axis=1))[near].all()
    assert (distances[np.arange(300), found.entry] == found.cost)[near].all()
    own = np.array([OSA.distance(*pair) for pair in zip(words, meant, strict=True)])
    assert (found.expected_cost == own)[own <= edits].all()
    assert (own == edits).sum() > 30


def test_a_slip_of_each_kind_is_made_at_every_place():
    words, random = np.tile([1, 2, 2, 3, 0], (200, 1)), np.random.default_rng(0)
    made = {
        edit: {"".join(map(str, row)) for row in misspelt(words, np.full(200, edit), 1, random)} for edit in range(4)
    }
    assert made == {
        0: {"12230"},
        Edit.MISSING: {"22300", "12300", "12200"},
        Edit.EXTRA: {"11223", "12123", "12213", "12231"},
        Edit.SWAPPED: {"21230", "12320"},
    }
