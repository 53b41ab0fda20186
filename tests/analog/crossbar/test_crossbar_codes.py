"""The rule for codes, on made-up converters whose offsets and faults are known."""

import functools

import numpy as np
import pytest
from crossbars import random_chip

from htmtwin.analog.crossbar import fast
from htmtwin.analog.crossbar.tile import Tile
from htmtwin.sim.circuits.checks import total
from htmtwin.sim.circuits.crossbar_codes import Codes, check_bias, compare_codes, exact_share, read_codes, rounded

TILES, IMAGES, CLASSES = 30, 3, np.arange(10)
TILE = np.arange(TILES)[:, None]
SOUND, EACH, SHARE, SUM = set(), "each code", "share of exact codes", "each class's summed error"


@functools.cache
def reads():
    """The plan, the levels and noises shaped (images, tiles, classes), and the reads. The last tile is blank."""
    chip, random, levels, found = random_chip(), np.random.default_rng(0), [], []
    for _, index in np.ndindex(IMAGES, TILES):
        rows = random.choice(256, 5 * (index < TILES - 1), replace=False)
        levels.append([each[index] for each in fast.levels(chip, 256 * index + rows)])
        found.append(read_codes(chip, Tile(index, (), tuple(CLASSES)), rows, 0 * CLASSES))
    return chip.plan, *np.moveaxis(levels, 1, 0).reshape(2, IMAGES, TILES, -1), Codes.joined(found)


def broken_bounds(shift=0, stuck=lambda codes: codes, seed=0, repeats=1):
    plan, level, noise, codes = reads()
    offsets = np.random.default_rng(seed).standard_normal(level.shape[1:])
    codes = codes._replace(actual=stuck(rounded(plan, level + shift + offsets * noise)).ravel())
    broken = {check.name for check in check_bias([codes] * repeats) if not check.passed}
    return broken | (SOUND if compare_codes(codes, "a tile").passed else {EACH})


@pytest.mark.parametrize("repeats", [1, 100])
def test_offsets_of_the_stated_noise_pass_however_often_a_converter_is_read(repeats):
    assert [broken_bounds(seed=seed, repeats=repeats) for seed in range(4)] == [SOUND] * 4


@pytest.mark.parametrize(
    ("fault", "bounds"),
    [
        ({"stuck": lambda codes: codes | 1}, {EACH, SHARE, SUM}),
        ({"stuck": lambda codes: codes & ~1}, {EACH, SHARE, SUM}),
        ({"stuck": lambda codes: codes | (CLASSES == 3)}, {EACH, SUM}),
        ({"stuck": lambda codes: codes | (TILE == 7)}, {EACH}),
        ({"shift": 0.25 * (CLASSES == 3)}, {SUM}),
        ({"shift": -0.5 * (CLASSES == 3)}, {SUM}),
        ({"shift": 0.4 * (-1) ** TILE * (CLASSES == 3)}, {SHARE}),
        ({"shift": 0.3 * (-1) ** TILE}, {SHARE}),
    ],
)
def test_errors_within_one_step_fail(fault, bounds):
    assert broken_bounds(**fault) >= bounds


def test_the_bound_on_wrong_codes_is_the_binomial_one():
    """Of 1,000 converters that each err once in 44, more than 45 do so with a chance of 9 in a million."""
    ones = np.ones(1000, dtype=int)
    codes = Codes(ones, ones, 2.0 * ones, np.inf * ones, ones, np.arange(1000)[:, None])
    passed = [total(check_bias([codes._replace(actual=1 + (np.arange(1000) < n))])).passed for n in (45, 46)]
    assert passed == [True, False]


def test_the_share_is_given_with_and_without_the_close_calls():
    ones, rise = np.ones(4, dtype=int), np.array([-1.0, -1, 3, 3])
    share = exact_share([Codes(ones, np.array([2, 2, 2, 1]), rise, 9.0 * ones, ones, ones[:, None])])
    assert share == {"codes": 4, "exact": 0.25, "clear": 2, "clear_exact": 0.5}
