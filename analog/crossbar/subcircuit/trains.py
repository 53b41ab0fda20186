"""Trains of equal pulses that take a subcircuit up and down its range, and the search for such pulses.

The search first finds the ends of the range with pulses whose length adapts. It then times the way between them at
several voltages, and takes the pair nearest to the usual one with which both ways last about equally long. It never
drives a device far past an end, since a window function such as Joglekar's would then hold it there.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from htmtwin.analog.crossbar.subcircuit import upside_down
from htmtwin.analog.crossbar.subcircuit.probe import Hold, Probe, probing
from htmtwin.analog.netlist import SimulationFailed
from htmtwin.arrays import Floats
from htmtwin.design.device import LEAST_RATIO, MOST_US, PULSE_S, WRITE_V, Device
from htmtwin.errors import InputError

TRAIN_PULSES = 100
CROSSING_PULSES = 40  # that a found pulse should take for most of the way
VOLTS = (0.55, 0.62, 0.7, 0.8, 0.9, 1.0, 1.15, 1.3, 1.5, 1.7, 1.9, 2.15, 2.4, 2.7, 3.0)
FIRST_VOLTS, BEYOND_THE_RAILS = (1.5, 2.15, 3.0), (4.0, 5.0, 7.0)
FIRST_S, LONGEST_S, MOST_PULSES = 1e-10, 100.0, 600  # of a sweep
SWEEP_STEP = 0.06  # of the logarithm of the conductance, in one pulse
IMBALANCE = 3  # between the times of the two ways
STEEPEST = 30  # how much slower it may be at the next lower voltage, which is about a low supply's


class Drive(NamedTuple):
    set_v: float
    reset_v: float
    pulse_s: float

    def __str__(self) -> str:
        return f"set_v={self.set_v:g}, reset_v={self.reset_v:g} and pulse_s={self.pulse_s:g}"


class Trains(NamedTuple):
    """Conductance in µS before and after each set, and then each reset. `routes` lead to the rising levels.

    `backward` has all of them as they are read the other way round, as the minus device of a pair is.
    """

    spice: str
    drive: Drive
    rising: Floats
    falling: Floats
    routes: list[list[Hold]]
    backward: Floats

    @property
    def cycles(self) -> bool:
        levels = np.concatenate([self.rising, self.falling])
        in_order = levels.min() > -0.01 * levels.max()
        return bool(in_order and self.rising[-1] > LEAST_RATIO * max(self.rising[0], self.falling[-1], 0))


class _Range(NamedTuple):
    """What pulses of `set_v` and `reset_v` reach. `erased` is where a fresh device's reset stops."""

    spice: str
    set_v: float
    reset_v: float
    erased: float
    bottom: float
    low: float
    high: float

    def at(self, share: float) -> float:
        return _between(self.low, self.high, share)


def find_trains(spice: str, usual: Device, given: Mapping[str, float], *, usual_first: bool) -> Trains:
    """With the pulses of `usual`, or with those of a search that keeps what is `given`: whichever works first."""
    drive, read_v = Drive(usual.set_v, usual.reset_v, usual.pulse_s), usual.read_v
    least_v, whole = max(usual.threshold_v or 0, 2 * read_v) / 0.75, len(given) == len(drive)
    with probing(spice, read_v) as probe:
        probe.read()  # what ngspice cannot simulate at all fails here, and is not taken for a poor pulse

    def with_usual() -> Trains | None:
        for text in (spice, upside_down(spice)) if whole else (spice,):
            with contextlib.suppress(SimulationFailed):
                if (found := _trains(text, drive, read_v)).cycles:
                    return found
        return None

    try:
        return ((usual_first or whole) and with_usual()) or _search(spice, read_v, least_v, given)
    except InputError:
        if found := with_usual():
            return found
        if not given:
            raise
    asked = ", ".join(f"{key}={value:g}" for key, value in given.items())
    raise InputError(f"pulses with {asked} do not move it both ways; {_search(spice, read_v, least_v, {}).drive} do")


def _trains(spice: str, drive: Drive, read_v: float, ends: _Range | None = None) -> Trains:
    """Full trains, or those that stop at the `ends`."""
    rising, falling, backward, routes = list[float](), list[float](), [], []
    with probing(spice, read_v) as probe:
        if ends:
            _sweep(probe, -ends.reset_v, ends.erased)
        else:
            probe.hold(-drive.reset_v, TRAIN_PULSES * drive.pulse_s, 4 * TRAIN_PULSES)
        for levels, volts in ((rising, drive.set_v), (falling, -drive.reset_v)):
            for pulse in range(TRAIN_PULSES + 1):
                if pulse:
                    probe.hold(volts, drive.pulse_s)
                routes += [probe.history.copy()] * (levels is rising)
                backward.append(probe.read(-1))
                levels.append(level := probe.read())
                if ends and (level >= ends.at(0.995) if levels is rising else level <= ends.at(0.005)):
                    break
    return Trains(spice, drive, np.array(rising), np.array(falling), routes, np.array(backward))


def _search(spice: str, read_v: float, least_v: float, given: Mapping[str, float]) -> Trains:
    tried = list(dict.fromkeys((given.get("set_v", volts), given.get("reset_v", volts)) for volts in FIRST_VOLTS))
    ends = _first_range(spice, read_v, tried)
    if not _is_wide(ends):
        raise InputError(_why_not(spice, read_v, ends))

    @functools.cache
    def seconds(volts: float) -> float:
        """For most of the way up or, at a negative voltage, down."""
        with contextlib.suppress(SimulationFailed), probing(ends.spice, read_v) as probe:
            _sweep(probe, -ends.reset_v, ends.erased)
            if volts < 0:
                _sweep(probe, ends.set_v, ends.at(0.98))
            times, levels = _sweep(probe, volts, goal := ends.at(0.9 if volts > 0 else 0.1))
            return float(times[-1]) if (levels[-1] - goal) * volts >= 0 else math.inf
        return math.inf

    def drive_of(set_v: float, reset_v: float) -> Drive:
        pulse_s = np.clip(max(seconds(set_v), seconds(-reset_v)) / CROSSING_PULSES, *PULSE_S)
        return Drive(set_v, reset_v, given.get("pulse_s", float(f"{pulse_s:.2g}")))

    def flaw(pair: tuple[float, ...]) -> float:
        """0 for a good pair: each way takes a fair number of pulses, and would still work on a low supply."""
        total, pulse_s = 0.0, drive_of(*pair).pulse_s
        for key, volts in (("set_v", pair[0]), ("reset_v", -pair[1])):
            if (pulses := seconds(volts) / pulse_s) > 2 * TRAIN_PULSES:
                return math.inf
            total += max(0, math.log(pulses / (1.5 * CROSSING_PULSES)), math.log(CROSSING_PULSES / IMBALANCE / pulses))
            total += 10 * (key not in given and seconds(0.89 * volts) > STEEPEST * seconds(volts))
        return total

    ladders = ([given[key]] if key in given else [v for v in VOLTS if v >= least_v] for key in ("set_v", "reset_v"))
    pairs = sorted(itertools.product(*ladders), key=lambda pair: sum(math.log(v / FIRST_VOLTS[0]) ** 2 for v in pair))
    best = next((pair for pair in pairs if not flaw(pair)), None) or min(pairs, key=flaw)
    if not (found := _trains(ends.spice, drive_of(*best), read_v, ends)).cycles:
        raise InputError(f"no equal pulses of {PULSE_S[0]:g} to {PULSE_S[1]:g} s take it up and down its range")
    return found


def _first_range(spice: str, read_v: float, pairs: list[tuple[float, float]]) -> _Range:
    """The first that is wide enough, with the ports either way round, or else the one that rose most."""
    found = []
    for pair, text in itertools.product(pairs, (spice, upside_down(spice))):
        found.append(_range(text, read_v, *pair))
        if _is_wide(found[-1]):
            return found[-1]
    return max(found, key=lambda ends: (ends.high - ends.bottom, ends.high - ends.low))


def _range(spice: str, read_v: float, set_v: float, reset_v: float) -> _Range:
    with probing(spice, read_v) as probe:
        _, levels = _sweep(probe, -reset_v)
    erased = _between(min(levels[-1], levels[0]), levels[0], 0.02)
    if levels[-1] > 1.1 * levels[0]:
        return _Range(spice, set_v, reset_v, *[levels[0]] * 4)
    with probing(spice, read_v) as probe:
        _sweep(probe, -reset_v, erased)
        times, levels = _sweep(probe, set_v)
    bottom, high = levels[0], min(levels.max(), MOST_US)
    # A drift model's conductance shoots up in the last moment, where no train of equal pulses could stop.
    before_the_end = float(np.interp(0.95 * times[np.argmax(levels >= _between(bottom, high, 0.98))], times, levels))
    high = before_the_end if 3 * bottom < before_the_end < 0.6 * high else high
    with probing(spice, read_v) as probe:
        _sweep(probe, -reset_v, erased)
        _sweep(probe, set_v, _between(bottom, high, 0.98))
        _, levels = _sweep(probe, -reset_v)
    return _Range(spice, set_v, reset_v, erased, bottom, max(levels[-1], bottom), high)


def _is_wide(ends: _Range) -> bool:
    return ends.at(0.99) > LEAST_RATIO * ends.at(0.01)


def _why_not(spice: str, read_v: float, ends: _Range) -> str:
    if ends.bottom * LEAST_RATIO > MOST_US:
        return f"it conducts {ends.bottom:.3g} µS or more, but the circuit serves at most {MOST_US:g} µS"
    if _is_wide(higher := _first_range(spice, read_v, [(volts, volts) for volts in BEYOND_THE_RAILS])):
        return f"it takes about {higher.set_v:g} V to move both ways, but the write rails give at most {WRITE_V[1]:g} V"
    if higher.high < 1.01 * higher.bottom and ends.high < 1.01 * ends.bottom:
        return (
            f"it stays at {ends.bottom:.3g} µS under pulses of up to {BEYOND_THE_RAILS[-1]:g} V on its first two ports"
        )
    return (
        f"in up to {LONGEST_S:g} s, sets of {ends.set_v:g} V take it from {ends.bottom:.3g} to {ends.high:.3g} µS and "
        f"resets of {ends.reset_v:g} V to {ends.low:.3g} µS, but it must move both ways by a factor of {LEAST_RATIO:g}"
    )


def _between(low: float, high: float, share: float) -> float:
    """On a logarithmic scale, which ends a little below zero since some models fall for ever."""
    floor = abs(high) / 50 + 1e-12
    return float((low + floor) * (max(high + floor, floor) / max(low + floor, floor)) ** share - floor)


def _sweep(probe: Probe, volts: float, goal: float | None = None) -> tuple[Floats, Floats]:
    """Pulse until the conductance passes `goal`, or else stops. Gives it against the time under the voltage.

    Without a goal, the sweep also ends where the model leaves its range and ngspice fails.
    """
    times, levels, length_s, still = [0.0], [], FIRST_S, 0
    with contextlib.suppress(SimulationFailed):
        levels.append(probe.read())
        while times[-1] < LONGEST_S and len(times) < MOST_PULSES:
            if (levels[-1] - goal) * volts >= 0 if goal is not None else still > 4 or levels[-1] > MOST_US:
                break
            if not (level := probe.pulse(volts, length_s)) > 0:
                break
            floor = max(levels) / 50
            change, so_far = (abs(math.log((level + floor) / (max(levels[at], 0) + floor))) for at in (-1, 0))
            still = still + 1 if change < 0.002 * so_far and so_far > 0.2 else 0
            times.append(times[-1] + length_s)
            levels.append(level)
            length_s *= min(2, SWEEP_STEP / max(change, 1e-9))
    return np.array(times), np.array(levels or [0.0])
