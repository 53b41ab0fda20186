"""What is left of a subcircuit's levels as time passes, at rest and under reads."""

import math
from collections.abc import Sequence

import numpy as np

from htmtwin.analog.crossbar.subcircuit.probe import READ_S, Hold, probing
from htmtwin.analog.crossbar.subcircuit.trains import Trains
from htmtwin.arrays import Floats
from htmtwin.design.device import Retention

LEVELS, WAIT_STEPS = 9, 16
AGES_A_DECADE, FIRST_AGE_S = 3, 1e-6
LONGEST_READING_S = 100.0
DISTURBED = 0.05  # of the span


def retention(trains: Trains, read_v: float, age_s: float) -> Retention:
    """Levels across the range are each written into a fresh device, which is then left at 0 V."""
    count = 1 + max(0, math.ceil(AGES_A_DECADE * math.log10(age_s / FIRST_AGE_S)))
    ages = np.geomspace(age_s, min(FIRST_AGE_S, age_s), count)[::-1]
    wanted = np.linspace(trains.rising.min(), trains.rising.max(), LEVELS)
    places = np.unique(np.abs(trains.rising - wanted[:, None]).argmin(axis=1))
    found = np.array([_after(trains, read_v, trains.routes[place], ages) for place in places])
    found = found[found[:, 0].argsort()]
    return Retention(ages, found[:, 0], found[:, 1:].T.clip(0))


def seconds_of_reading(trains: Trains, read_v: float) -> float:
    """How long a middling level can be read, either way, before it is off from one that was left alone."""
    route = trains.routes[np.abs(trains.rising - (trains.rising[0] + trains.rising[-1]) / 2).argmin()]
    times, most = np.geomspace(10 * READ_S, LONGEST_READING_S, 32), DISTURBED * np.ptp(trains.rising)
    alone = _after(trains, read_v, route, times)[1:]
    shortest = math.inf
    for volts in (read_v, -read_v):
        with probing(trains.spice, read_v, route) as probe:
            for seconds, wait_s, level in zip(times, np.diff(times, prepend=0), alone, strict=True):
                if abs(probe.pulse(volts, wait_s) - level) > most:
                    shortest = min(shortest, float(seconds))
                    break
    return shortest


def _after(trains: Trains, read_v: float, route: Sequence[Hold], ages: Floats) -> list[float]:
    """The level at first, and at each age. Each read goes both ways, so that it adds no drift of its own."""
    with probing(trains.spice, read_v, route) as probe:
        levels = []
        for wait_s in np.diff(ages, prepend=(0, 0)).tolist():
            if wait_s:
                probe.hold(0, wait_s, WAIT_STEPS)
            probe.read(-1)
            levels.append(probe.read())
    return levels
