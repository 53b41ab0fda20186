"""One manufactured chip: the conductance of every memristor and the offset of every comparator."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from htmtwin.analog.netlist import Memristor
from htmtwin.analog.paper.plan import Plan
from htmtwin.arrays import Bools, Floats
from htmtwin.errors import InputError

MAX_DEVICES = 20_000_000
DRIFT_SPREAD = 0.3
# Logic swings the whole supply, which would switch one device; two in series share it.
DEVICES_PER_LOGIC_LEG = 2
XNOR_LEGS = 6


@dataclass(frozen=True)
class Devices:
    """An array of memristors. A stuck one has the same conductance in both states."""

    g_on: Floats
    g_off: Floats
    on: Bools
    stuck: Bools

    def __getitem__(self, index: Any) -> "Devices":
        return Devices(self.g_on[index], self.g_off[index], self.on[index], self.stuck[index])

    def __len__(self) -> int:
        return len(self.on)

    @property
    def conductance(self) -> Floats:
        return np.where(self.on, self.g_on, self.g_off)

    def scaled(self, factor: Floats) -> "Devices":
        """These devices with each conductance multiplied, except that stuck ones stay as they are."""
        factor = np.where(self.stuck, 1.0, factor)
        return replace(self, g_on=self.g_on * factor, g_off=self.g_off * factor)

    def sticking(self, stuck_on: Bools, stuck_off: Bools) -> "Devices":
        g_on, g_off = np.where(stuck_off, self.g_off, self.g_on), np.where(stuck_on, self.g_on, self.g_off)
        return Devices(g_on, g_off, self.on, self.stuck | stuck_on | stuck_off)

    def part(self, name: str, top: str, bottom: str, *, storage: bool = False) -> Memristor:
        """A single device, placed in a circuit."""
        return Memristor(name, top, bottom, 1 / float(self.g_on), 1 / float(self.g_off), bool(self.on), storage)


@dataclass(frozen=True)
class Chip:
    """The pooler's arrays start with a column index; the memory's and matcher's with a class and a column."""

    plan: Plan
    synapses: Devices  # (columns, sets, pixels)
    ballast: Devices  # the synapses' complements, to ground
    set_mean: Devices  # (columns, sets)
    inhibition: Devices  # (columns,)
    cell: Devices  # (classes, columns, levels − 1)
    feedback: Devices  # (classes, columns, levels / 4)
    adder: Devices  # (classes, columns, 4): the averager's level and ±Δ legs, then the amplifier's top and bottom
    xnor: Devices  # (classes, columns, 6 legs, 2): a and b of the first averager, then a, b, n and n of the second
    score: Devices  # (classes, columns, 2)
    pooler_offset_v: Floats  # (columns,)
    threshold_offset_v: Floats  # (classes, columns)
    noise_seed: int = 1  # of the read noise in ngspice

    @property
    def cells(self) -> list[tuple[int, int]]:
        """The class and column of each cell that needs a check of its own: only the first, if all are alike."""
        design = self.plan.design
        return list(np.ndindex(design.classes, design.code_bits)) if self.plan.varied else [(0, 0)]

    def aged(self, generator: np.random.Generator) -> "Chip":
        """The chip `age_s` later. Each conductance has fallen as (t / 1 s)^−ν, with a ν of its own."""
        variation = self.plan.design.analog.variation
        if variation.drift == 0:
            return self
        drifted: dict[str, Any] = {}
        for site in fields(self):
            if isinstance(devices := getattr(self, site.name), Devices):
                exponent = variation.drift * np.abs(generator.normal(1, DRIFT_SPREAD, devices.on.shape))
                drifted[site.name] = devices.scaled(variation.age_s**-exponent)
        return replace(self, **drifted)


def nominal_chip(plan: Plan) -> Chip:
    """A chip whose devices are all exactly as designed, with the cells as far from cleared as they can be."""
    device = plan.design.analog.device
    columns = plan.design.code_bits
    cells = (plan.design.classes, columns)
    layout = {
        "synapses": ((columns, *plan.weights.shape), plan.weights == 1),
        "ballast": ((columns, *plan.weights.shape), plan.weights == 0),
        "set_mean": ((columns, len(plan.weights)), True),
        "inhibition": ((columns,), True),
        "cell": ((*cells, plan.levels - 1), ~plan.cleared_cell),
        "feedback": ((*cells, plan.feedback_devices), True),
        "adder": ((*cells, 4), True),
        "xnor": ((*cells, XNOR_LEGS, DEVICES_PER_LOGIC_LEG), True),
        "score": ((*cells, DEVICES_PER_LOGIC_LEG), True),
    }
    if (count := sum(int(np.prod(shape)) for shape, _ in layout.values())) > MAX_DEVICES:
        raise InputError(f"this design has {count:,} memristors, past the limit of {MAX_DEVICES:,}")
    sites: dict[str, Any] = {
        name: Devices(*(np.broadcast_to(value, shape) for value in (1 / device.r_on, 1 / device.r_off, on, False)))
        for name, (shape, on) in layout.items()
    }
    return Chip(plan, **sites, pooler_offset_v=np.zeros(columns), threshold_offset_v=np.zeros(cells))


def sample_chip(plan: Plan, generator: np.random.Generator) -> Chip:
    """A new chip drawn from `analog.variation`. The cell's write variation is drawn later, at each write."""
    chip, variation = nominal_chip(plan), plan.design.analog.variation
    sampled: dict[str, Any] = {}
    for site in fields(chip):
        nominal = getattr(chip, site.name)
        # A stream to each effect, so that changing one key leaves the others' draws as they were.
        spread, sticking, writing = generator.spawn(3)
        if isinstance(nominal, Devices):
            shape = nominal.on.shape
            g_on, g_off = (g * log_normal(spread, variation.device_sigma, shape) for g in (nominal.g_on, nominal.g_off))
            draw = sticking.random(shape) if variation.stuck_fraction else np.ones(shape)
            stuck = draw < variation.stuck_fraction
            stuck_on = stuck & (sticking.random(shape) < 0.5) if variation.stuck_fraction else stuck
            devices = replace(nominal, g_on=g_on, g_off=g_off).sticking(stuck_on, stuck & ~stuck_on)
            written_once = 0.0 if site.name == "cell" else variation.write_sigma
            sampled[site.name] = devices.scaled(log_normal(writing, written_once, shape))
        elif isinstance(nominal, np.ndarray):
            sampled[site.name] = spread.normal(0, variation.offset_v, nominal.shape)
    return replace(chip, **sampled)


def sample_spice_chip(plan: Plan, generator: np.random.Generator) -> Chip:
    """A chip for ngspice, where devices keep their parameters: aged throughout, with one write draw in each cell."""
    chip = sample_chip(plan, generator)
    written = log_normal(generator, plan.design.analog.variation.write_sigma, chip.cell.on.shape)
    chip = replace(chip, cell=chip.cell.scaled(written)).aged(generator)
    return replace(chip, noise_seed=int(generator.integers(1, 1 << 30)))


def log_normal(generator: np.random.Generator, sigma: float, shape: tuple[int, ...]) -> Floats:
    """Factors with median 1."""
    return generator.lognormal(0, sigma, shape) if sigma else np.ones(shape)
