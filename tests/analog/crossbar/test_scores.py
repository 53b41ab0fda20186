import numpy as np
import pytest
from crossbars import one_frame

from htmtwin.analog.crossbar import fast
from htmtwin.analog.crossbar.chip import blank_chip
from htmtwin.analog.crossbar.loading import load_device
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.analog.crossbar.scores import score_error
from htmtwin.design import load_design


def test_the_error_of_the_scores_counts_only_what_can_change_a_winner():
    golden, noise = np.random.default_rng(0).normal(size=(2, 2000, 10))
    assert score_error(3 * golden + noise[:, :1], golden) == pytest.approx(0, abs=1e-9)
    assert score_error(golden + 0.1 * noise, golden) == pytest.approx(0.1, rel=0.03)
    assert score_error(-golden, golden) == score_error(0 * golden, golden) == 1
    assert score_error(np.where(np.arange(10) == 4, -99, golden), golden, untaught=[4]) == pytest.approx(0, abs=1e-9)


def test_in_learning_a_set_and_a_reset_differ_by_the_asymmetry():
    device = load_device("rram", {"programming": None, "pulses.asymmetry": 4, "stuck_fraction": 0})
    chip = blank_chip(Plan(load_design("digits"), device), 0)
    for bit in range(8):
        fast.learn(chip, one_frame([bit]), np.array([0]), 1, np.random.default_rng(bit))
    assert np.unique(chip.response.weight) == pytest.approx([-0.05, 0, 0.2])
