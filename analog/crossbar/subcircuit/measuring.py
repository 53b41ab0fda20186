"""The keys of a device that ngspice measures of its subcircuit."""

import contextlib
import math
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from htmtwin.analog.crossbar.subcircuit.probe import READ_S
from htmtwin.analog.crossbar.subcircuit.retention import DISTURBED, retention, seconds_of_reading
from htmtwin.analog.crossbar.subcircuit.trains import Trains, find_trains
from htmtwin.analog.netlist import SimulationFailed
from htmtwin.arrays import Floats
from htmtwin.design.device import LEAST_US, MOST_US, Device, Retention
from htmtwin.errors import InputError, WorkerLost
from htmtwin.progress import announce
from htmtwin.tools import ngspice_library
from htmtwin.workers import run_jobs

LOPSIDED = 0.05  # of the largest conductance
IMAGE_S = 3 * READ_S  # for which a read of the chip holds a device at its voltage
FEWEST_READS, FEWEST_SHARED_LEVELS = 100, 8
TIMEOUT_S = 300


class Measured(NamedTuple):
    """`keys` are a device's. `misfit` is the most by which the `levels` miss the soft-bounds rule, in spans.

    It is infinite if the conductance depends on the direction.
    """

    keys: dict[str, Any]
    levels: Floats
    misfit: float


def measure(spice: str, usual: Device, given: Mapping[str, float], age_s: float, *, native: bool) -> Measured:
    """`usual` has the default pulse, with the keys that are `given`.

    A `native` file, for ngspice, keeps that pulse if it works at all, since its results have always been for it.
    """
    ngspice_library()
    job = partial(_measure, spice, usual, given, native)
    with contextlib.closing(run_jobs(job, [age_s], workers=1, timeout=TIMEOUT_S)) as results:
        _, result = next(results)
    if isinstance(result, WorkerLost | SimulationFailed):
        raise InputError(f"{usual.name}: ngspice could not simulate the subcircuit: {result}")
    trains, kept, reads = result
    levels = np.concatenate([trains.rising, trains.falling]).clip(0)
    if (lopsided := np.abs(levels - trains.backward).max() / levels.max()) > LOPSIDED:
        # Write-verify gives a pair's devices the same levels, if they can be set finely within the range they share.
        levels = levels[(levels >= trains.backward.min()) & (levels <= trains.backward.max())]
        if len(np.unique(np.rint(32 * levels / levels.max(initial=LEAST_US)))) < FEWEST_SHARED_LEVELS:
            raise InputError(
                f"{usual.name}: at read_v it conducts up to {trains.rising.max():.3g} µS one way and "
                f"{trains.backward.max():.3g} µS the other, so the devices of a pair share too few levels"
            )
    levels = levels[levels <= 1.05 * MOST_US].clip(max=MOST_US)
    low, high = float(levels.min(initial=MOST_US)), float(levels.max(initial=0))
    if not max(LEAST_US, low) < high:
        raise InputError(
            f"{usual.name}: it runs from {trains.rising[0]:.3g} to {trains.rising[-1]:.3g} µS, but the circuit serves "
            f"devices whose top is {LEAST_US:g} to {MOST_US:g} µS"
        )
    step, misfit = _fitted_step(trains, low, high)
    announce(
        f"{usual.name}: {low:.3g} to {high:.4g} µS, with {trains.drive}"
        + ("; raising its second port sets it" if trains.spice != spice else "")
    )
    if math.isfinite(reads):
        announce(
            f"{usual.name}: about {reads:,.0f} reads move it by {DISTURBED:.0%} of its span, which no score counts"
        )
    keys = {**trains.drive._asdict(), "g_min_us": low, "g_max_us": high, "step": step}
    if usual.threshold_v is None and min(trains.drive[:2]) < 4 * usual.read_v:
        keys["threshold_v"] = 2 * usual.read_v
    keys |= {"spice": trains.spice, "rising": trains.rising, "retention": kept}
    return Measured(keys, levels, math.inf if lopsided > LOPSIDED else misfit)


def _measure(
    spice: str, usual: Device, given: Mapping[str, float], native: bool, age_s: float
) -> tuple[Trains, Retention, float] | SimulationFailed:
    try:
        trains = find_trains(spice, usual, given, usual_first=native)
        reads = float(f"{seconds_of_reading(trains, usual.read_v) / IMAGE_S:.1g}")
        if reads < FEWEST_READS:
            raise InputError(f"it does not hold its state while it is read: {reads:g} reads at read_v move it")
        return trains._replace(routes=[]), retention(trains, usual.read_v, age_s), reads
    except SimulationFailed as failure:
        return failure
    except InputError as error:
        raise InputError(f"{usual.name}: {error}") from None


def _fitted_step(found: Trains, low: float, high: float) -> tuple[float, float]:
    """The soft-bounds step that fits both trains best, and its largest miss as a share of the span."""
    steps = np.geomspace(0.001, 1, 400)
    ways = (high - found.rising) / (high - low), (found.falling - low) / (high - low)
    each = [np.abs(left[0] * (1 - steps[:, None]) ** np.arange(len(left)) - left).max(axis=1) for left in ways]
    misses = np.maximum(*each)
    return float(steps[misses.argmin()]), float(misses.min())
