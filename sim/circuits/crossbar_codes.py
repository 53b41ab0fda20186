"""The one rule that holds a crossbar's codes in ngspice to the fast model's.

The fast model gives each code's level before rounding. A sound circuit moves that level a little: by an allowance for
what the fast model leaves out, and by its comparator's own offset, which is normal with the stated noise. A code that
the allowance could change is a close call, and may be either neighbour. Every other code is clear, and the noise gives
its chance of being wrong. Those chances bound each code, the share of exact codes, and each class's summed error.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from htmtwin.analog.corners import NOMINAL, Corner
from htmtwin.analog.crossbar import fast
from htmtwin.analog.crossbar.chip import Chip
from htmtwin.analog.crossbar.plan import SELECT_SHARE, Plan
from htmtwin.analog.crossbar.tile import Tile
from htmtwin.arrays import Bools, Floats, Ints
from htmtwin.compare import Comparison
from htmtwin.sim.circuits.checks import Check, compare_once

TOLERANCE_STEPS = 1
TOLERANCE = "to one converter step, without bias"
LARGEST_SIGMAS = 5  # of a comparator's offset
FALSE_ALARM = 1e-5  # the chance that a sound chip breaks one bound on a count or a sum
# The share by which a switch's resistance may differ from the one that it was sized for.
NOMINAL_STRAY, CORNER_STRAY = 0.2, 0.8


class Codes(NamedTuple):
    """One entry for each code. `rise` and `fall` are the offsets that would change it, in standard deviations.

    They are negative for a close call. A `converter` is its chip's seed and its place on that chip.
    """

    expected: Ints
    actual: Ints
    rise: Floats
    fall: Floats
    label: Ints
    converter: Ints

    @classmethod
    def joined(cls, reads: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*reads, strict=True)))

    @property
    def clear_errors(self) -> Ints:
        """Each code's error in steps, or 0 if it went the other way in a close call."""
        errors = self.actual - self.expected
        return np.where(((errors == 1) & (self.rise < 0)) | ((errors == -1) & (self.fall < 0)), 0, errors)


def read_codes(chip: Chip, tile: Tile, active: Sequence[int], actual: ArrayLike, corner: Corner = NOMINAL) -> Codes:
    """The codes that a tile's drawn classes gave for its `active` rows, beside what the fast model expects of them."""
    plan, labels = chip.plan, np.array(tile.classes)
    level, noise = (
        each[tile.index, labels] for each in fast.levels(chip, [tile.index * plan.rows + r for r in active])
    )
    expected, noise = rounded(plan, level), noise / corner.share("vread")
    stray = NOMINAL_STRAY if corner == NOMINAL else CORNER_STRAY
    # Switches that stray change the gain. The comparators are alike, so they may also share an offset.
    either_way = stray * SELECT_SHARE * np.abs(level - plan.zero_code) + noise
    downward = (1 + stray) * _reference_skew(plan)
    rise = np.where(expected < 2 * plan.zero_code - 1, expected + 1 - level - either_way, np.inf) / noise
    fall = np.where(expected > 0, level - expected - either_way - downward, np.inf) / noise
    places = np.stack(np.broadcast_arrays(chip.seed % 2**62, tile.index, labels), axis=1)
    return Codes(expected, np.asarray(actual), rise, fall, labels, places)


def rounded(plan: Plan, level: Floats) -> Ints:
    return np.asarray(np.floor(level).clip(0, 2 * plan.zero_code - 1), dtype=np.int64)


def compare_codes(codes: Codes, subject: str, frame: int | None = None) -> Comparison:
    """Each code alone: it may be one step off, and only toward a threshold that the noise could carry it over."""
    errors = codes.actual - codes.expected
    if np.abs(errors).max() > TOLERANCE_STEPS:
        reason = f"{subject} is over a step from the fast model"
    else:
        reason = f"{subject} differs from the fast model by more than the comparator's noise explains"
    within = TOLERANCE_STEPS * (np.where(errors > 0, codes.rise, codes.fall) <= LARGEST_SIGMAS)
    return compare_once("code", reason, codes.expected, codes.actual, within, frame)


def check_bias(reads: Sequence[Codes]) -> list[Check]:
    """Many codes together: the share that are exact, of all and in each class, and each class's summed error."""
    if not reads:
        return []
    codes = Codes.joined(reads)
    errors, share, sums = codes.clear_errors, Comparison(), Comparison()
    classes = {f"class {label}": codes.label == label for label in np.unique(codes.label)}
    for name, own in {"the chip": np.ones(len(errors), dtype=bool), **classes}.items():
        most = _most_wrong(codes, own, codes.rise, codes.fall)
        reason = f"{name} has too few exact codes: besides close calls, noise explains {most} wrong of {own.sum()}"
        share.absorb(compare_once("wrong codes", reason, 0, np.count_nonzero(errors[own]), most))
    for name, own in classes.items():
        summed = int(errors[own].sum())
        most = _most_wrong(codes, own, codes.rise if summed > 0 else codes.fall)
        reason = f"{name} is biased: besides close calls, noise explains a summed error of {most} steps"
        sums.absorb(compare_once("summed error", reason, 0, summed, most))
    return [Check("crossbar", "share of exact codes", share), Check("crossbar", "each class's summed error", sums)]


def exact_share(reads: Sequence[Codes]) -> dict[str, Any]:
    """For a result: how many `codes` there are, the share that are `exact`, and that share without the close calls."""
    codes = Codes.joined(reads)
    exact, clear = codes.actual == codes.expected, np.minimum(codes.rise, codes.fall) >= 0
    return {
        "codes": len(exact),
        "exact": float(exact.mean()),
        "clear": int(clear.sum()),
        "clear_exact": float(exact[clear].mean()) if clear.any() else None,
    }


def describe_share(share: dict[str, Any]) -> str:
    clear = (
        f", as are {share['clear_exact']:.1%} of the {share['clear']:,} that are no close call"
        if share["clear"]
        else ""
    )
    return f"{share['exact']:.1%} of {share['codes']:,} codes are exactly the fast model's{clear}."


def _reference_skew(plan: Plan) -> float:
    """The steps by which a converter reads low, since an NMOS passes the high reference worse than the low one."""
    high_v = 2 * plan.device.read_v
    lost = 0.0
    for siemens in plan.g_references:
        width_um = plan.reference_um(siemens)
        lost += siemens**2 * (plan.thin_ohms(width_um, high_v) - plan.thin_ohms(width_um, 0))
    return lost / plan.g_step


def _most_wrong(codes: Codes, among: Bools, *sides: Floats) -> int:
    """The count of clear codes, wrong toward these sides, that a sound chip exceeds only by a false alarm.

    A converter has one offset for all its reads, so it gets k or more wrong if that passes its kth nearest threshold.
    Converters are independent, so their distributions are convolved.
    """
    _, owners = np.unique(codes.converter[among], axis=0, return_inverse=True)
    order = np.argsort(owners.ravel())
    offsets = np.split(np.stack(sides, axis=1)[among][order], np.bincount(owners.ravel()).cumsum()[:-1])
    chances = np.ones(1)
    for own in offsets:
        nearest = np.sort(np.where(own >= 0, own, np.inf), axis=0)
        at_least = ndtr(-nearest[(nearest <= LARGEST_SIGMAS).any(axis=1)]).sum(axis=1)
        chances = np.convolve(chances, -np.diff([1, *at_least, 0]))
    return int(np.count_nonzero(chances[::-1].cumsum() > FALSE_ALARM)) - 1
