"""The fast model: each tile as a network of resistors, solved exactly, and pulses as steps of a weight.

It leaves out what the circuit is sized to make small: settling, the corners and the transistors' mismatch.
"""

import functools
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from htmtwin.analog.crossbar.chip import Chip, PulseResponse
from htmtwin.analog.crossbar.plan import MIN_STEP_V, Plan
from htmtwin.arrays import Bytes, Floats, Ints
from htmtwin.compiled import compiled
from htmtwin.design.device import Pulses

COMPARATOR_NOISE_V = 0.4e-3  # its thermal noise and what is left of its offset
CROWDED_SHARE = 0.01  # of the reads, that may have too many rows on for the comparator

_Singles = NDArray[np.float32]


class ActiveRows(NamedTuple):
    """Frame i's active code bits, rising, are `bits[starts[i] : starts[i + 1]]`."""

    bits: Ints
    starts: Ints

    @classmethod
    def of(cls, bits: Ints, starts: Ints) -> Self:
        """From bits in any order within each frame."""
        return cls(_sorted_in_frames(bits.astype(np.int32), starts), starts.astype(np.int64))

    @property
    def frames(self) -> int:
        return len(self.starts) - 1

    def in_tile(self, frame: int, tile: int, rows: int) -> tuple[int, ...]:
        bits = self.bits[self.starts[frame] : self.starts[frame + 1]]
        return tuple((bits[bits // rows == tile] % rows).tolist())


class Levels(NamedTuple):
    """Codes before they are rounded down and clipped, and the comparator's noise on each. Both are in steps."""

    level: Floats
    noise: Floats


class _TileConstants(NamedTuple):
    rows: int
    wire_ohms: float
    select_ohms: float
    switch_ohms: float
    zero_code: int
    g_converter: float
    device_noise: float
    comparator_noise: float  # as a share of all that loads the sense line


class _LearningRule(NamedTuple):
    margin_steps: float
    share: float
    noise: float
    write_noise: float
    set_factor: float
    g_mid: float
    g_weight: float


def convert(chip: Chip, active: ActiveRows, noise: np.random.Generator | None = None) -> Bytes:
    """Each converter's code, shaped (frames, tiles, classes). Without a generator there is no noise."""
    check_codes(chip.plan, active)
    codes = np.empty((active.frames, *chip.gain.shape), dtype=np.uint8)
    random = noise or np.random.default_rng(0)
    _convert_all(*active, _cells(chip), chip.gain * chip.plan.g_step, _tile(chip, noise is not None), random, codes)
    return codes


def levels(chip: Chip, bits: ArrayLike) -> Levels:
    """One read of these code bits, without noise, shaped (tiles, classes)."""
    plan, on = chip.plan, np.asarray(bits, dtype=np.int64)
    active, steps = ActiveRows.of(on, np.array([0, len(on)])), chip.gain * plan.g_step
    check_codes(plan, active)
    codes, solved = np.empty(steps.shape, dtype=np.uint8), np.empty((2, *steps.shape))
    _convert(active.bits, _cells(chip), steps, _tile(chip, False), np.random.default_rng(0), codes, solved)
    difference, load = solved / steps
    return Levels(difference + plan.zero_code, load * COMPARATOR_NOISE_V / plan.device.read_v)


def convert_one(chip: Chip, bits: ArrayLike) -> Ints:
    """The codes of one read of these code bits, without noise, shaped (tiles, classes)."""
    on = np.asarray(bits, dtype=np.int64)
    return np.asarray(convert(chip, ActiveRows.of(on, np.array([0, len(on)])))[0], dtype=np.int64)


def learn(chip: Chip, active: ActiveRows, labels: Ints, share: float, random: np.random.Generator) -> Ints:
    """Correct the devices by pulses, in one shuffled epoch. Gives the pulses that each one got.

    If a frame's label leads its closest rival by less than the margin, `share` of the active rows gets one pulse in
    each of the two classes. A coin says which device of the pairs takes it: a class rises by a set of its plus devices
    or by a reset of its minus ones.
    """
    plan, pulses = chip.plan, chip.plan.device.pulses or Pulses()
    check_codes(plan, active)
    if len(labels) != active.frames or not ((labels >= 0) & (labels < plan.classes)).all():
        raise ValueError(f"each frame needs a label from 0 to {plan.classes - 1}")
    margin = plan.design.memory.margin * chip.g_count / plan.g_step
    writes = np.zeros(chip.conductance.shape, dtype=np.int64)
    devices = chip.conductance, _cells(chip), chip.response, writes
    pulse = pulses.noise, pulses.write_noise * plan.device.step, plan.device.step_factor(setting=True)
    rule = _LearningRule(margin, float(share), *pulse, plan.g_mid, plan.g_span / 2)
    frames = *active, labels.astype(np.int64), random.permutation(len(labels))
    _learn(*frames, *devices, chip.gain * plan.g_step, _tile(chip, True), rule, random)
    return writes


def check_codes(plan: Plan, active: ActiveRows) -> None:
    """Refuse codes that turn on so many rows of a tile that its comparators could not tell steps apart."""
    if len(active.bits) and not 0 <= active.bits.min() <= active.bits.max() < plan.design.code_bits:
        raise ValueError(f"code bits must be from 0 to {plan.design.code_bits - 1}")
    if active.frames:
        crowd = int(np.quantile(_rows_on(*active, plan.rows, plan.tiles), 1 - CROWDED_SHARE, method="lower"))
        if (step_v := plan.step_v(crowd)) < MIN_STEP_V:
            raise plan.too_fine(f"with the {crowd} rows that these codes turn on, a step is {step_v * 1e3:.2f} mV")


def _cells(chip: Chip) -> _Singles:
    """Each device in series with its select transistor."""
    return (chip.conductance / (1 + chip.conductance * chip.plan.select_ohms)).astype(np.float32)


def _tile(chip: Chip, noisy: bool) -> _TileConstants:
    plan, device = chip.plan, chip.plan.device
    resistances = device.array.wire_ohms, plan.select_ohms, plan.switch_ohms
    noises = noisy * device.read_noise * plan.g_max, noisy * COMPARATOR_NOISE_V / device.read_v
    return _TileConstants(plan.rows, *resistances, plan.zero_code, plan.g_full + plan.g_ballast, *noises)


# Without a test for zero before each division, the loops can be vectorised.
_compiled = functools.partial(compiled, error_model="numpy")


@_compiled
def _sorted_in_frames(bits: Ints, starts: Ints) -> Ints:
    # A pooler's bits are nearly in order, which suits an insertion sort.
    for frame in range(len(starts) - 1):
        for entry in range(starts[frame] + 1, starts[frame + 1]):
            bit, place = bits[entry], entry
            while place > starts[frame] and bits[place - 1] > bit:
                bits[place] = bits[place - 1]
                place -= 1
            bits[place] = bit
    return bits


@_compiled
def _rows_on(bits: Ints, starts: Ints, rows: int, tiles: int) -> Ints:
    counts = np.zeros((len(starts) - 1, tiles), dtype=np.int16)
    for frame in range(len(counts)):
        for bit in bits[starts[frame] : starts[frame + 1]]:
            counts[frame, bit // rows] += 1
    return counts


@_compiled
def _convert(
    bits: Ints,
    cells: _Singles,
    steps: Floats,
    tile: _TileConstants,
    random: np.random.Generator,
    codes: Bytes,
    solved: Floats | None = None,
) -> None:
    """One frame. Seen from any row, the rows before it are a triangle of conductances between a class's three lines.

    A row adds its pair to two sides of it, and a length of wire in each line turns it into another triangle.
    `solved` takes each difference of conductances, and all that loads its sense line.
    """
    tiles, classes = steps.shape
    plus, minus, across = np.empty(classes), np.empty(classes), np.empty(classes)
    entry = 0
    for index in range(tiles):
        first, end = entry, (index + 1) * tile.rows
        plus[:], minus[:], across[:] = 0, 0, 0
        while entry < len(bits) and bits[entry] < end:
            bit = bits[entry]
            entry += 1
            last = entry == len(bits) or bits[entry] >= end
            ohms = (end - bit) * tile.wire_ohms + tile.switch_ohms if last else (bits[entry] - bit) * tile.wire_ohms
            for label in range(classes):
                a, b, c = plus[label] + cells[bit, 0, label], minus[label] + cells[bit, 1, label], across[label]
                shared = ohms * (a * b + c * (a + b))
                scale = 1 / (1 + ohms * (2 * (a + b + c) + 3 * shared))
                plus[label], minus[label], across[label] = (
                    (a + shared) * scale,
                    (b + shared) * scale,
                    (c + shared) * scale,
                )
        variance = 2 * (entry - first) * tile.device_noise**2
        for label in range(classes):
            load = plus[label] + minus[label] + tile.g_converter
            noise = np.sqrt(variance + (load * tile.comparator_noise) ** 2) * random.standard_normal()
            code = np.floor((plus[label] - minus[label] + noise) / steps[index, label]) + tile.zero_code
            codes[index, label] = min(max(code, 0), 2 * tile.zero_code - 1)
            if solved is not None:
                solved[0, index, label], solved[1, index, label] = plus[label] - minus[label], load


@_compiled
def _convert_all(
    bits: Ints,
    starts: Ints,
    cells: _Singles,
    steps: Floats,
    tile: _TileConstants,
    random: np.random.Generator,
    codes: Bytes,
) -> None:
    for frame in range(len(codes)):
        _convert(bits[starts[frame] : starts[frame + 1]], cells, steps, tile, random, codes[frame])


@_compiled
def _learn(
    bits: Ints,
    starts: Ints,
    labels: Ints,
    order: Ints,
    conductance: Floats,
    cells: _Singles,
    response: PulseResponse,
    writes: Ints,
    steps: Floats,
    tile: _TileConstants,
    rule: _LearningRule,
    random: np.random.Generator,
) -> None:
    codes = np.empty(steps.shape, dtype=np.uint8)
    for frame in order:
        label, active = labels[frame], bits[starts[frame] : starts[frame + 1]]
        _convert(active, cells, steps, tile, random, codes)
        scores = np.zeros(steps.shape[1], dtype=np.int64)
        for index in range(len(codes)):
            for other in range(len(scores)):
                scores[other] += codes[index, other]
        own, scores[label] = scores[label], -1
        rival = scores.argmax()
        if own - scores[rival] >= rule.margin_steps:
            continue
        for moved, rising in ((label, True), (rival, False)):
            side = int(random.random() < 0.5)
            sign = 1 if rising == (side == 0) else -1
            for bit in active:
                if random.random() >= rule.share:
                    continue
                at = bit, side, moved
                writes[at] += 1
                if response.step[at] > 0:
                    lower, upper, weight = response.lower[at], response.upper[at], response.weight[at]
                    room = 1 - weight / (upper if sign > 0 else lower)
                    room *= rule.set_factor if sign > 0 else 1 / rule.set_factor
                    weight += sign * response.step[at] * (room + rule.noise * random.standard_normal())
                    response.weight[at] = min(max(weight, lower), upper)
                    seen = response.weight[at] + rule.write_noise * random.standard_normal()
                    conductance[at] = max(rule.g_mid + seen * rule.g_weight, 0)
                    cells[at] = conductance[at] / (1 + conductance[at] * tile.select_ohms)
