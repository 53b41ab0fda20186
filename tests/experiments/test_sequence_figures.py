"""NAB's scorer, and the two tasks of `reproduce sequences`."""

import numpy as np
import pytest

from htmtwin.data.sources import data_folder
from htmtwin.data.steps import unpack_steps
from htmtwin.design import load_design
from htmtwin.experiments.nab import LABELS, load_nab
from htmtwin.experiments.nab_score import file_score, standard_score
from htmtwin.experiments.sequences import check_words, learn_words, shared_middles
from htmtwin.golden.pipeline import build_pipeline


@pytest.mark.parametrize(
    ("rows", "earned"),
    [
        ([], -1),
        ([100], -1),
        ([400, 450], 1),
        ([499], 0.02534),
        ([200, 400], 0.89),
        ([400, 598], 0.89147),
        ([900], -1.11),
    ],
)
def test_what_an_alarm_earns(rows, earned):
    assert file_score(np.isin(np.arange(1000), rows), [(400, 499)]) == pytest.approx(earned, abs=1e-5)


@pytest.mark.skipif(not (data_folder() / "nab" / LABELS).exists(), reason="it needs all of NAB under HTMTWIN_DATA")
def test_the_range_rule_has_its_known_score():
    earned = 0
    for frames, windows in load_nab(load_design("anomaly"), data_folder() / "nab"):
        values = unpack_steps(frames).values
        low, high = np.minimum.accumulate(values)[:-1], np.maximum.accumulate(values)[:-1]
        outside = 20 * np.maximum(values[1:] - high, low - values[1:]) > high - low
        earned += file_score(np.append(False, outside & (high > low)), windows)
    assert standard_score(earned, 116) == pytest.approx(50.83, abs=0.005)


def test_the_last_symbol_after_a_shared_middle_is_the_only_prediction():
    design = load_design("sequence")
    assert shared_middles(design, build_pipeline(design), np.random.default_rng(0)) == 1


def test_a_prediction_settles_a_doubtful_character_but_not_a_sure_one():
    def written(text, doubts=()):
        shortfalls = 100 - 100 * np.eye(10, dtype=int)[list(map(int, text))]
        for place, digit, shortfall in doubts:
            shortfalls[place, digit] = shortfall
        return shortfalls

    chip = build_pipeline(load_design("sequence"))
    learn_words(chip, np.array([written("1234"), written("5236")]))
    words = [written("1234"), written("1236"), written("1284", [(2, 3, 9)]), written("1284", [(2, 3, 11)])]
    passed, at_once = check_words(chip, np.array([*words, written("1236", [(0, 5, 4)])]), margin=10)
    assert (passed.tolist(), at_once.tolist()) == ([1, 0, 1, 0, 1], [1, 0, 0, 0, 0])
