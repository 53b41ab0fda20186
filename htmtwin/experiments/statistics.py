"""Statistics that several experiments report."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import mannwhitneyu


def auc(positives: ArrayLike, negatives: ArrayLike) -> float:
    """The chance that a positive scores above a negative, a tie counting half: 0.5 is guessing."""
    return float(mannwhitneyu(positives, negatives).statistic / (np.size(positives) * np.size(negatives)))
