"""Statistics that several experiments report."""

import numpy as np
from numpy.typing import ArrayLike


def auc(positives: ArrayLike, negatives: ArrayLike) -> float:
    """The chance that a positive scores above a negative, a tie counting half: 0.5 is guessing."""
    ranked = np.sort(negatives)
    beaten = (np.searchsorted(ranked, positives, "left") + np.searchsorted(ranked, positives, "right")) / 2
    return float(beaten.mean() / len(ranked))
