"""One chip: the conductances and converter gains that a seed draws. ngspice and the fast model read the same one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.polynomial import polynomial

from htmtwin.analog.crossbar.plan import Plan
from htmtwin.arrays import Bools, Floats, Ints
from htmtwin.design.device import Device, Pulses

CLIPPED_PERCENTILE = 99
READING_BINS = 32
NEAREST_BOUND = 1e-3

Stream = Literal["stuck", "gain", "programming", "pulses", "reading", "learning", "mismatch"]
_STREAMS: tuple[Stream, ...] = get_args(Stream)


class PulseResponse(NamedTuple):
    """Each device's weight, which pulses move, and its own step and bounds. A stuck device has a step of 0."""

    weight: Floats
    step: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Chip:
    """A counter is the difference of a pair of devices, and `g_count` is the conductance of one count.

    Arrays over devices are shaped (code bits, 2, classes), and `gain` (tiles, classes). The digital sums of
    the `untaught` classes are held at their lowest.
    """

    plan: Plan
    seed: int
    conductance: Floats
    response: PulseResponse
    gain: Floats
    g_count: float
    untaught: tuple[int, ...] = ()

    def with_read_noise(self) -> "Chip":
        """The chip as one read finds it, for ngspice, whose transients have no noise of their own."""
        sigma = self.plan.device.read_noise * self.plan.g_max
        noise = generator(self.seed, "reading").normal(0, sigma, self.conductance.shape)
        return replace(self, conductance=np.maximum(self.conductance + noise, 0))

    def counts(self, codes: Ints | Floats) -> Floats:
        """Class scores in the golden model's counts, from codes shaped (…, tiles, classes)."""
        steps = codes.sum(axis=-2) - self.plan.tiles * (self.plan.zero_code - 0.5)
        steps[..., list(self.untaught)] = -self.plan.tiles * self.plan.zero_code
        return np.asarray(steps * (self.plan.g_step / self.g_count))


def generator(seed: int, stream: Stream, *place: int) -> np.random.Generator:
    """Each effect has its own stream, so that changing one leaves the chip otherwise the same."""
    return np.random.default_rng([seed, _STREAMS.index(stream), len(place), *place])


def programmed_chip(plan: Plan, counters: Ints, seed: int) -> Chip:
    """A chip that holds a model's counters, as write-verify and ageing leave them.

    One device of a pair carries the counter's size and the other is reset. The largest few counters are clipped.
    """
    sizes = np.abs(counters[counters != 0])
    g_count = plan.g_span / (float(np.percentile(sizes, CLIPPED_PERCENTILE)) if len(sizes) else 1)
    targets = plan.g_min + np.clip(np.stack([counters, -counters], axis=1) * g_count, 0, plan.g_span)
    errors = programming_errors_us(plan.device, targets * 1e6, generator(seed, "programming"))
    written = targets + (plan.device.programming_scale * errors + _mean_drift_us(plan.device, targets * 1e6)) * 1e-6
    conductance = retained(plan.device, np.maximum(written, 0))
    weight = (conductance - plan.g_mid) / (plan.g_span / 2)
    nominal = (np.broadcast_to(value, weight.shape) for value in (plan.device.step, -1.0, 1.0))
    return _with_faults(plan, seed, conductance, PulseResponse(weight, *nominal), g_count)


def retained(device: Device, conductance: Floats) -> Floats:
    """What a subcircuit has left of these conductances at its age. Other devices' figures include their ageing."""
    if device.retention is None:
        return conductance
    return np.maximum(conductance + device.retention.drift_us(conductance * 1e6, device.retention_age) * 1e-6, 0)


def blank_chip(plan: Plan, seed: int) -> Chip:
    """A chip that has learned nothing: each device is at the weight 0, where alternating pulses leave it."""
    device, shape = plan.device, (plan.design.code_bits, 2, plan.classes)
    pulses = device.pulses or Pulses()
    steps, lowers, uppers, noise = generator(seed, "pulses").standard_normal((4, *shape))
    response = PulseResponse(
        weight=np.zeros(shape),
        step=device.step * np.exp(pulses.step_spread * steps),
        lower=-np.maximum(np.abs(1 + pulses.lower_spread * lowers), NEAREST_BOUND),
        upper=np.maximum(np.abs(1 + pulses.upper_spread * uppers), NEAREST_BOUND),
    )
    conductance = np.maximum(plan.g_mid + pulses.write_noise * device.step * noise * plan.g_span / 2, 0)
    return _with_faults(plan, seed, conductance, response, device.learning.weight_per_count * plan.g_span / 2)


def _with_faults(plan: Plan, seed: int, conductance: Floats, response: PulseResponse, g_count: float) -> Chip:
    stuck_draw, end_draw = generator(seed, "stuck").random((2, *conductance.shape))
    stuck: Bools = stuck_draw < plan.device.stuck_fraction
    conductance = np.where(stuck, np.where(end_draw < 0.5, plan.g_min, plan.g_max), conductance)
    gain = np.exp(plan.device.array.gain_error * generator(seed, "gain").standard_normal((plan.tiles, plan.classes)))
    return Chip(plan, seed, conductance, response._replace(step=np.where(stuck, 0, response.step)), gain, g_count)


def programming_errors_us(device: Device, targets_us: Floats, random: np.random.Generator) -> Floats:
    if device.readings is not None:
        return _resampled_us(device, device.readings, targets_us, random) - targets_us
    assert device.programming is not None
    return _at_age(device, device.programming, targets_us) * random.standard_normal(targets_us.shape)


def _mean_drift_us(device: Device, targets_us: Floats) -> Floats:
    """It is 0 at the youngest age of `programming`, unless it is given there."""
    return _at_age(device, {device.ages[0]: (0.0,)} | device.drift, targets_us) if device.drift else targets_us * 0


def _at_age(device: Device, polynomials: Mapping[float, Sequence[float]], targets_us: Floats) -> Floats:
    ages = sorted(polynomials)
    terms = np.zeros((len(ages), max(map(len, polynomials.values()))))
    for row, age in zip(terms, ages, strict=True):
        row[: len(polynomials[age])] = polynomials[age]
    aged = [np.interp(np.log(device.age), np.log(ages), column) for column in terms.T]
    return np.asarray(polynomial.polyval(targets_us / device.g_max_us, aged))


def _resampled_us(device: Device, readings: Floats, targets_us: Floats, random: np.random.Generator) -> Floats:
    """A reading of the nearest measured target, so that tails are kept and no unmeasured level is assumed."""
    age = readings[:, 0].min(where=readings[:, 0] >= device.age, initial=readings[:, 0].max())
    _, measured_us, read_us = readings[readings[:, 0] == age].T
    scale = READING_BINS / (device.g_max_us - device.g_min_us)
    bins = np.rint((measured_us - device.g_min_us) * scale)
    order = np.argsort(bins, kind="stable")
    filled, starts, counts = np.unique(bins[order], return_index=True, return_counts=True)
    nearest = np.searchsorted((filled[1:] + filled[:-1]) / 2, (targets_us - device.g_min_us) * scale)
    return np.asarray(read_us[order][starts[nearest] + random.integers(counts[nearest])])
