"""The rule by which a pooler decision is held to the ideal one, or falls in the dead band."""

from dataclasses import dataclass

import numpy as np

from htmtwin.analog.paper.plan import Plan
from htmtwin.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Margins:
    """For each frame and column: the ideal comparator's input, and whether a wrong decision there is excused."""

    volts: Floats
    tie: Bools
    in_band: Bools
    overlap_v: Floats  # the ideal output of the loaded receptor block


def ideal_margins(plan: Plan, overlaps: Ints) -> Margins:
    """The margins of exact overlaps, shaped (frames, columns). Ties are found in integers and are never in the band."""
    block = plan.block_of_column
    sizes = np.bincount(block)
    sums = np.zeros((len(overlaps), len(sizes)), dtype=np.int64)
    np.add.at(sums.T, block, overlaps.T)
    lead = overlaps * sizes[block] - sums[:, block]
    volts = lead / sizes[block] * plan.receptor_v_per_overlap * plan.loading
    mean_v = (sums / sizes)[:, block] * plan.receptor_v_per_overlap
    return Margins(volts, lead == 0, (lead != 0) & (np.abs(volts) <= plan.dead_band_v), mean_v + volts)
