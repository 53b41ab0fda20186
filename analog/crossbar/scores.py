"""How far a chip's scores are from the golden model's. It tells devices apart where the accuracy hardly does."""

from collections.abc import Sequence

import numpy as np

from htmtwin.arrays import Floats, Ints
from htmtwin.compiled import compiled


def score_error(scores: Floats, golden: Floats | Ints, untaught: Sequence[int] = ()) -> float:
    """The root mean square of the error over that of the golden scores, both shaped (frames, classes).

    What changes no winner is taken out first: each frame's mean, and one gain. So 1 means that nothing is left.
    """
    ours, theirs = (np.delete(each, list(untaught), axis=1) for each in (scores, golden))
    ours, theirs = (each - each.mean(axis=1, keepdims=True) for each in (ours, theirs))
    gain = max((ours * theirs).sum(), 0) / ((ours**2).sum() or 1)
    return float(np.sqrt(((gain * ours - theirs) ** 2).sum() / ((theirs**2).sum() or 1)))


@compiled
def summed_rows(bits: Ints, starts: Ints, weights: Floats) -> Floats:
    """Each frame's sum of the rows of its active bits."""
    sums = np.zeros((len(starts) - 1, weights.shape[1]))
    for frame in range(len(sums)):
        for bit in bits[starts[frame] : starts[frame + 1]]:
            for label in range(weights.shape[1]):
                sums[frame, label] += weights[bit, label]
    return sums


def describe_error(error: float) -> str:
    return f"The chip's scores are off from the golden model's by {error:.1%}."
