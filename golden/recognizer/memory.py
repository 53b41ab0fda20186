"""The corrective memory and its two matchers."""

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.compiled import compiled
from htmtwin.design import RecognizerDesign
from htmtwin.golden.recognizer.pooler import Codes


def score(design: RecognizerDesign, codes: Codes, counters: Ints) -> Ints:
    """Each frame's score for each class."""
    return _score_all(*codes, counters, design.matcher.kind == "overlap", design.memory.sigma)


def add_up(codes: Codes, weights: Ints) -> Ints:
    """Each frame's sum of each class's weights at its active bits."""
    return _score_all(*codes, weights, False, 0)


def correct(design: RecognizerDesign, codes: Codes, labels: Ints, counters: Ints) -> tuple[Ints, Ints, Ints]:
    """Learn from frames in order, moving `counters` in place.

    Gives each frame's closest rival and the label's lead over it, the new counters of both at each active bit
    (0 where the frame needed no update), and the number of counters that each frame clamped.
    """
    memory = design.memory
    overlap = design.matcher.kind == "overlap"
    labels = np.asarray(labels, dtype=np.int64)
    return _correct(*codes, labels, counters, overlap, memory.sigma, memory.margin, memory.delta, memory.highest)


@compiled
def _add_scores(active: Ints, counters: Ints, overlap: bool, sigma: int, scores: Ints) -> None:
    for bit in active:
        for label in range(len(scores)):
            scores[label] += int(counters[bit, label] >= sigma) if overlap else counters[bit, label]


@compiled
def _score_all(bits: Ints, starts: Ints, counters: Ints, overlap: bool, sigma: int) -> Ints:
    scores = np.zeros((len(starts) - 1, counters.shape[1]), dtype=np.int64)
    for frame in range(len(scores)):
        _add_scores(bits[starts[frame] : starts[frame + 1]], counters, overlap, sigma, scores[frame])
    return scores


@compiled
def _correct(
    bits: Ints,
    starts: Ints,
    labels: Ints,
    counters: Ints,
    overlap: bool,
    sigma: int,
    margin: int,
    delta: int,
    highest: int,
) -> tuple[Ints, Ints, Ints]:
    rivals = np.zeros((len(labels), 2), dtype=np.int64)
    after = np.zeros((2, len(bits)), dtype=np.int16)
    saturations = np.zeros((len(labels), 1), dtype=np.int64)
    for frame, label in enumerate(labels):
        scores = np.zeros(counters.shape[1], dtype=np.int64)
        _add_scores(bits[starts[frame] : starts[frame + 1]], counters, overlap, sigma, scores)
        rival = 1 if label == 0 else 0
        for other in range(counters.shape[1]):
            if other != label and scores[other] > scores[rival]:
                rival = other
        lead = scores[label] - scores[rival]
        rivals[frame] = rival, lead
        if lead >= margin:
            continue
        for side, (moved_class, step) in enumerate(((label, delta), (rival, -delta))):
            for entry in range(starts[frame], starts[frame + 1]):
                moved = counters[bits[entry], moved_class] + step
                clamped = min(max(moved, -highest - 1), highest)
                counters[bits[entry], moved_class] = after[side, entry] = clamped
                saturations[frame] += clamped != moved
    return rivals, after, saturations
