"""The circuits' settled voltages in NumPy. Resistor networks are solved exactly; transistors are switches and gain."""

from dataclasses import replace

import numpy as np

from htmtwin.analog.paper.chip import Chip, Devices, log_normal
from htmtwin.analog.paper.plan import XNOR_TRIP, Plan
from htmtwin.analog.paper.readout import Readout
from htmtwin.arrays import Bools, Floats, Ints
from htmtwin.errors import InputError

# The generic card's switches in the cell's read path, and what opening the sampling switches leaves on the capacitor.
BIT_SWITCH_OHMS = 350.0
SELECT_OHMS_PER_LEVEL = 960.0
SAMPLING_ERROR_V = 0.0018
# Where the zeroed comparator trips, against `vlead`, and the share of its offset that it keeps.
ZEROING_ERROR_V = -0.0001
OFFSET_LEFT = 0.001
MAX_OFFSET_V = 0.02
BATCH_DEVICES = 1 << 20


def check_assumptions(plan: Plan) -> None:
    """Refuse a design that plainly breaks the model."""
    analog = plan.design.analog
    if plan.reads_disturb() or analog.supply_v <= max(analog.device.thresholds_v):
        raise InputError(
            "the fast model assumes that reads move no device and that writes finish, so the device's thresholds "
            "must be above pixel_v and half of supply_v, and below supply_v; `htmtwin analog` simulates the rest"
        )
    if analog.variation.offset_v > MAX_OFFSET_V:
        raise InputError(
            f"the fast model assumes that comparators can be zeroed, so offset_v must be at most {MAX_OFFSET_V}, "
            f"got {analog.variation.offset_v}; `htmtwin analog` simulates the rest"
        )


class FastCircuit:
    """A cleared chip, to be trained and tested. Read noise and the cell's write variation are drawn from `noise`.

    Without `noise` every device keeps its parameters, as in ngspice.
    """

    def __init__(self, chip: Chip, noise: np.random.Generator | None = None) -> None:
        check_assumptions(chip.plan)
        self.chip, self.plan, self._noise = chip, chip.plan, noise
        self._variation = chip.plan.design.analog.variation
        self._on = np.broadcast_to(chip.plan.cleared_cell, chip.cell.on.shape).copy()
        self._written = self._factors(self._variation.write_sigma, self._on.shape)
        self._by_block = np.argsort(self.plan.block_of_column, kind="stable")
        self._block_starts = np.unique(self.plan.block_of_column[self._by_block], return_index=True)[1]

    @property
    def batch_frames(self) -> int:
        """How many frames to pass at once so that memory stays bounded."""
        return max(1, BATCH_DEVICES // max(self.chip.synapses.on.size, self.chip.xnor.on.size))

    def age(self, generator: np.random.Generator) -> None:
        """Let every device drift for the design's `age_s`."""
        self.chip = self.chip.aged(generator)

    def leads(self, images: Ints) -> Floats:
        """Each comparator's input, its column's voltage less its block's mean: (frames, columns)."""
        chip, frames = self.chip, len(images)
        synapses = self._read(chip.synapses, frames)
        set_total = synapses.sum(axis=-1) + self._read(chip.ballast, frames).sum(axis=-1)
        set_branch = _series(set_total, self._read(chip.set_mean, frames))
        receptor = set_branch.sum(axis=-1)
        weights = np.einsum("fcs,fcsp->fcp", set_branch / set_total / receptor[..., None], synapses)
        unloaded = np.einsum("fcp,fcp->fc", weights, self.plan.column_pixels(images))
        leg = self._read(chip.inhibition, frames)
        branch = _series(receptor, leg)
        mean = self._block_sums(branch * unloaded) / self._block_sums(branch)
        return np.asarray((unloaded - mean) * branch / leg)

    def pool(self, images: Ints) -> Ints:
        """The sparse codes."""
        trip_v = self.plan.bias_v + ZEROING_ERROR_V + OFFSET_LEFT * self.chip.pooler_offset_v
        return (self.leads(images) > trip_v).astype(np.int64)

    def train(self, codes: Ints, labels: Ints) -> Ints:
        """Write each code into its class's cells, and return that class's counters as then read."""
        plan = self.plan
        taps = plan.level_v(0.5) + plan.step_v * np.arange(plan.levels - 1)
        counters = np.empty(codes.shape, dtype=np.int64)
        for frame, (code, label) in enumerate(zip(codes, labels.tolist(), strict=True)):
            level_leg, delta_leg, top, bottom = self._read(self.chip.adder[label], 1)[0].T
            delta = plan.middle_v + np.where(code, plan.delta_v, -plan.delta_v)
            half = (level_leg * self._levels(label, 1)[0] + delta_leg * delta) / (level_leg + delta_leg)
            total = half + (half - plan.middle_v) * bottom / top
            on = total[:, None] + SAMPLING_ERROR_V > taps
            switched = on != self._on[label]
            self._written[label, switched] = self._factors(self._variation.write_sigma, (int(switched.sum()),))
            self._on[label] = on
            counters[frame] = plan.counters(self._levels(label, 1)[0])
        return counters

    def match(self, codes: Ints) -> tuple[Ints, Ints, Ints]:
        """Templates and XNOR outputs, shaped (frames, classes, columns), and scores, shaped (frames, classes)."""
        chip, plan, frames = self.chip, self.plan, len(codes)
        threshold_v = plan.level_v(plan.threshold_level - 0.5) + chip.threshold_offset_v
        templates = self._levels(slice(None), frames) > threshold_v
        matches = _xnor(codes[:, None].astype(bool), templates, _legs(self._read(chip.xnor, frames)))
        legs = _legs(self._read(chip.score, frames))
        scores = plan.scores((legs * matches).sum(axis=-1) / legs.sum(axis=-1))
        return np.broadcast_to(templates, matches.shape).astype(np.int64), matches.astype(np.int64), scores

    def run(self, images: Ints, labels: Ints) -> Readout:
        """What `chain_bench` does: train on the first `len(labels)` images and test on the rest."""
        codes = self.pool(images)
        counters = self.train(codes[: len(labels)], labels)
        return Readout(codes, counters, *self.match(codes[len(labels) :]))

    def _levels(self, label: int | slice, frames: int) -> Floats:
        cell = replace(self.chip.cell[label], on=self._on[label]).scaled(self._written[label])
        line = _series(self._read(cell, frames), self.plan.drive / BIT_SWITCH_OHMS).sum(axis=-1)
        sensed = _series(line, self.plan.drive * self.plan.levels / SELECT_OHMS_PER_LEVEL)
        analog = self.plan.design.analog
        level = analog.read_v * (1 + sensed / self._read(self.chip.feedback[label], frames).sum(axis=-1))
        return np.asarray(np.minimum(level, analog.supply_v))

    def _read(self, devices: Devices, frames: int) -> Floats:
        """Conductances behind a frame axis, which has length 1 when every read is the same."""
        if self._noise is None or self._variation.read_noise == 0:
            return devices.conductance[None]
        return devices.conductance * self._factors(self._variation.read_noise, (frames, *devices.on.shape))

    def _factors(self, sigma: float, shape: tuple[int, ...]) -> Floats:
        return np.ones(shape) if self._noise is None else log_normal(self._noise, sigma, shape)

    def _block_sums(self, values: Floats) -> Floats:
        sums = np.add.reduceat(values[:, self._by_block], self._block_starts, axis=1)
        return sums[:, self.plan.block_of_column]


def _series(first: Floats, second: Floats | float) -> Floats:
    return first * second / (first + second)


def _legs(devices: Floats) -> Floats:
    return _series(devices[..., 0], devices[..., 1])


def _xnor(a: Bools, b: Bools, legs: Floats) -> Bools:
    a1, b1, a2, b2, n1, n2 = np.moveaxis(legs, -1, 0)
    nor = a1 * a + b1 * b < XNOR_TRIP * (a1 + b1)
    return np.asarray(a2 * a + b2 * b + (n1 + n2) * nor > XNOR_TRIP * (a2 + b2 + n1 + n2))
