"""Fitting the soft-bounds rule, and its noise, to measured trains of pulses."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from htmtwin.arrays import Floats

BEYOND_THE_READINGS = 0.1  # of their range: how far out a bound may be put that a train only approached
SWING = 0.5  # of the range, by which the readings must come back for a turn
MOST_TURNS_TRIED, PLATEAU_SIGMAS, FARTHEST_SHIFT = 200, 6, 12


class Train(NamedTuple):
    """Each reading in µS, the number of pulses before it, and their way: 1 for sets, -1 for resets, 0 if unknown."""

    conductance: Floats
    pulses: Floats
    ways: Floats


class _Fit(NamedTuple):
    """A set goes `rise` of the way to `high`, and a reset `fall` of that to `low`. The variances are in µS².

    `misfit` is the root mean square, as a share of the span, of what the noise does not explain.
    """

    rise: float
    fall: float
    low: float
    high: float
    pulse_variance: float = 0
    read_variance: float = 0
    misfit: float = 0
    error: float = 0


def directions_of(train: Train) -> Train:
    """With ways such that sets raise the conductance. If none are given, they are found from where it turns."""
    conductance, pulses, ways = train
    if ways.any():
        pulses = pulses * (ways != 0)
        return Train(conductance, pulses, ways * (np.sign(ways[1:] @ np.diff(conductance)) or 1))
    from scipy.ndimage import median_filter

    smooth = median_filter(conductance, 3, mode="nearest")
    swing, turns, way, extreme = SWING * np.ptp(smooth), [0], 0, 0
    for at, level in enumerate(smooth.tolist()):
        if not way and abs(level - smooth[0]) > swing / 2:
            first = way = 1 if level > smooth[0] else -1
        if way * (level - smooth[extreme]) > 0:
            extreme = at
        elif way * (smooth[extreme] - level) > swing:
            turns, way, extreme = [*turns, extreme], -way, at
    if len(turns) < 2:
        return train
    turns.append(len(smooth) - 1)
    # On a noisy plateau the extreme may lie anywhere, so each turn is moved to where the rule fits best.
    guesses = (_Fit(step, step, smooth.min(), smooth.max()) for step in np.geomspace(0.002, 1, 16))
    _, turns = min(_moved(train, turns, first, guess) for guess in guesses)

    def fitted(turns: list[int]) -> _Fit:
        return _fit(Train(conductance, pulses, _ways(turns, first)))

    _, turns = _moved(train, turns, first, fitted(turns))
    # A rule that was fitted to wrong turns holds them there, so all tops, and then all bottoms, are shifted together.
    best = fitted(turns).error
    for parity, shift in itertools.product((0, 1), (1, -1)):
        for _ in range(FARTHEST_SHIFT):
            tried = [0, *(turn + shift * (at % 2 == parity) for at, turn in enumerate(turns[1:-1])), turns[-1]]
            if tried == turns or min(np.diff(tried)) < 1 or (error := fitted(tried).error) >= best:
                break
            turns, best = tried, error
    return Train(conductance, pulses, _ways(turns, first))


def _moved(train: Train, turns: list[int], first: int, rule: _Fit) -> tuple[float, list[int]]:
    """The squared error, and the turns, with each where this rule best fits the readings between its neighbours."""
    turns, total = turns.copy(), 0.0
    noise_band = PLATEAU_SIGMAS * np.median(np.abs(np.diff(train.conductance, 2))) / 1.65  # as of Gaussian noise
    for index in range(1, len(turns) - 1):
        start, end = turns[index - 1], turns[index + 1]
        (toward, step), (back, back_step) = [(rule.low, rule.fall), (rule.high, rule.rise)][:: first * (-1) ** index]
        readings, counts = train.conductance[start : end + 1], np.cumsum(train.pulses[start : end + 1])
        counts -= counts[0]
        inside = readings[1:-1] * np.sign(toward - back)
        plateau = 1 + np.flatnonzero(inside >= inside.max() - noise_band)
        tried = plateau[:: len(plateau) // MOST_TURNS_TRIED + 1, None]
        out = toward + (readings[0] - toward) * (1 - step) ** np.minimum(counts, counts[tried])
        path = back + (out - back) * (1 - back_step) ** (counts - counts[tried]).clip(0)
        errors = ((path - readings) ** 2).sum(axis=1)
        turns[index], total = start + int(tried[errors.argmin(), 0]), total + errors.min()
    return total, turns


def _ways(turns: list[int], first: int) -> Floats:
    return first * (-1.0) ** np.searchsorted(turns[1:-1], np.arange(turns[-1] + 1))


def device_keys(trains: Sequence[Train]) -> tuple[dict[str, Any], float]:
    """The keys of a device with pulses, and the misfit of the usual train."""
    rises, falls, lows, highs, pulse_variances, read_variances, misfits, _ = np.array([*map(_fit, trains)]).T
    steps = np.sqrt(rises * falls)
    low, high, step = float(lows.mean()), float(highs.mean()), float(np.exp(np.log(steps).mean()))
    weight_us = max((high - low) / 2, 1e-9)
    pulses = {
        "asymmetry": np.exp(np.log(rises / falls).mean()).clip(0.01, 100),
        "step_spread": min(np.log(steps).std(), 2),
        "upper_spread": min(highs.std() / weight_us, 1),
        "lower_spread": min(lows.std() / weight_us, 1),
        "noise": min(math.sqrt((pulse_variances / steps**2).mean()) / weight_us, 10),
        "write_noise": min(math.sqrt(read_variances.mean()) / step / weight_us, 10),
    }
    keys = {"g_min_us": low, "g_max_us": high, "step": step, "pulses": {key: float(at) for key, at in pulses.items()}}
    return keys, float(np.median(misfits))


def levels_of(train: Train) -> Floats:
    """Rows of age, target and reading. A target is the median of the readings around it, so noise stays noise."""
    from scipy.ndimage import median_filter

    runs = np.split(train.conductance, np.flatnonzero(np.diff(train.ways)) + 1)
    targets = np.concatenate([median_filter(run, 5, mode="nearest") for run in runs])
    return np.stack([targets * 0, targets, train.conductance], axis=1)


def _fit(train: Train) -> _Fit:
    """For given steps the path is linear in the start and the two bounds, so only the steps are searched for."""
    from scipy.optimize import least_squares, lsq_linear

    conductance, pulses, ways = train
    beyond = BEYOND_THE_READINGS * np.ptp(conductance) + 1e-9
    limits = max(conductance.min() - beyond, 0), conductance.max() + beyond
    runs, sets = np.split(np.arange(len(ways)), np.flatnonzero(np.diff(ways)) + 1), (ways > 0).astype(int)

    def solved(log_steps: Floats) -> tuple[Floats, Floats]:
        shares, before = np.empty((len(ways), 3)), np.array([0, 0, 1.0])
        for run in runs:
            left = (1 - math.exp(log_steps[sets[run[0]]])) ** np.cumsum(pulses[run] * (run > 0))[:, None]
            shares[run] = before * left + np.eye(3)[sets[run[0]]] * (1 - left)
            before = shares[run[-1]]
        levels = lsq_linear(shares, conductance, limits, method="bvls").x
        return levels, conductance - shares @ levels

    ends = math.log(0.001), math.log(0.98)
    near = min(np.linspace([ends[0]] * 2, [ends[1]] * 2, 12), key=lambda logs: np.linalg.norm(solved(logs)[1]))
    log_steps = least_squares(lambda logs: solved(logs)[1] / beyond, near, bounds=ends).x
    (low, high, _), misses = solved(log_steps)
    # A pulse's noise stays in the readings after it, and a write's does not, so neighbours tell the two apart.
    steps = np.exp(log_steps)
    each_kept = (1 - steps[sets[1:]]) ** max(float(np.median(pulses)), 1)
    news, kept = misses[1:] - each_kept * misses[:-1], float(each_kept.mean())
    for same in (sets[1:] == 0, sets[1:] == 1):  # what depends on the level is no noise, but a miss of the rule
        powers = np.vander((conductance - misses)[:-1][same] / limits[1], 3)
        news[same] -= powers @ np.linalg.lstsq(powers, news[same])[0]
    read_variance = float(np.clip(-np.mean(news[1:] * news[:-1]) / max(kept, 0.1), 0, news.var() / (1 + kept**2)))
    lasting = max(float(news.var()) - read_variance * (1 + kept**2), 0) / (1 - kept**2)
    misfit = math.sqrt(max(np.mean(misses**2) - read_variance - lasting, 0)) / max(high - low, 1e-9)
    pulse_variance = lasting * (1 - (1 - steps.mean()) ** 2)
    return _Fit(steps[1], steps[0], low, high, pulse_variance, read_variance, misfit, float(misses @ misses))
