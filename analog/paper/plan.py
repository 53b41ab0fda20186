"""The voltages and counts that follow from a design. The circuits and the fast model are both built from them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from htmtwin.arrays import Bools, Floats, Ints
from htmtwin.design import BlockDesign
from htmtwin.errors import InputError
from htmtwin.kinds import circuit_of

MEMORY_BITS = range(2, 5)
LEVELS_PER_FEEDBACK_DEVICE = 4
XNOR_TRIP = 3 / 8
MAX_SPICE_SYNAPSES = 50_000
UNIT_DRIVE_OHMS = 100e3  # the lowest r_on that the smallest drivers can feed


@dataclass(frozen=True)
class Plan:
    """A design that the circuits can realise. Voltages are those at the nominal supply."""

    design: BlockDesign

    def __post_init__(self) -> None:
        circuit_of(self.design)
        pooler, memory = self.design.pooler, self.design.memory
        if pooler.inhibition != "mean":
            raise InputError(
                "the circuit compares each column with its block's mean, so pooler.inhibition must be 'mean', "
                f"got '{pooler.inhibition}'; start from the word-circuit preset"
            )
        if self.block_columns == 1:
            raise InputError("an inhibition block of one column is never above its own mean; raise pooler.m")
        if memory.bits not in MEMORY_BITS:
            raise InputError(
                f"the memristive cell holds 4 to 16 levels, so memory.bits must be 2, 3 or 4, got {memory.bits}; "
                "try --set memory.bits=3"
            )
        if memory.delta > self.levels // 2:
            raise InputError(
                f"the adder's −Δ rail must stay above ground, so memory.delta must be at most {self.levels // 2} "
                f"with {memory.bits} bits, got {memory.delta}"
            )

    @property
    def varied(self) -> bool:
        """Whether one chip can differ from the next."""
        return any(self.design.analog.variation.model_dump(exclude={"age_s"}).values())

    @cached_property
    def weights(self) -> Ints:
        """The 0/1 weights, shaped (sets, pixels of a column)."""
        return self.design.pooler.weight_sets.reshape(self.design.pooler.sets, -1)

    @property
    def block_shape(self) -> tuple[int, int]:
        """Rows and columns of a whole inhibition block."""
        rows, columns = self.design.column_shape
        return min(rows, self.design.pooler.m), min(columns, self.design.pooler.m)

    @property
    def block_columns(self) -> int:
        return self.block_shape[0] * self.block_shape[1]

    @cached_property
    def block_of_column(self) -> Ints:
        """Each column's inhibition block, both counted row by row."""
        m = self.design.pooler.m
        row, column = np.indices(self.design.column_shape) // m
        return np.asarray((row * (column.max() + 1) + column).ravel())

    def check_spice_size(self, columns: int) -> None:
        """Refuse a pooler of so many columns if ngspice would need hours for it."""
        if (synapses := columns * self.weights.size) > MAX_SPICE_SYNAPSES:
            raise InputError(
                f"{columns:,} columns have {synapses:,} synapses, past the limit of {MAX_SPICE_SYNAPSES:,} for ngspice"
            )

    def reads_disturb(self, supply: float = 1.0) -> bool:
        """Whether a device that is only read can see more than its threshold, at this share of the nominal supply."""
        analog = self.design.analog
        highest_v = max(analog.pixel_v, supply * analog.supply_v / 2, supply * self.level_v(self.levels))
        return highest_v > min(analog.device.thresholds_v)

    def column_pixels(self, images: Ints) -> Floats:
        """Pixel voltages, shaped (frames, columns, pixels of a column); 0 V beyond the image's edge."""
        image, n = self.design.image, self.design.pooler.n
        rows, columns = self.design.column_shape
        padded = np.zeros((len(images), rows * n, columns * n))
        padded[:, : image.height, : image.width] = images * (self.design.analog.pixel_v / image.max_pixel)
        return padded.reshape(-1, rows, n, columns, n).swapaxes(2, 3).reshape(len(images), rows * columns, n * n)

    @property
    def receptor_v_per_overlap(self) -> float:
        """An unloaded receptor block's output for one unit of overlap."""
        return self.design.analog.pixel_v / self.design.image.max_pixel / self.weights.size

    @property
    def loading(self) -> float:
        """The share of a column's lead over the mean that is left once the inhibition averager loads it."""
        sets, pixels = self.weights.shape
        return float(1 / (1 + (1 + 1 / pixels) / sets))

    @property
    def white_v(self) -> float:
        """An unloaded receptor block's output for white pixels."""
        return int(self.weights.sum()) * self.design.image.max_pixel * self.receptor_v_per_overlap

    @property
    def swing_v(self) -> float:
        """The comparator's largest input: one white column in a black inhibition block."""
        return self.white_v * self.loading * (1 - 1 / self.block_columns)

    @property
    def dead_band_v(self) -> float:
        return self.design.analog.dead_band * self.swing_v

    @property
    def bias_v(self) -> float:
        """The lead that a column needs to win, so that ties read 0: the middle of the dead band."""
        return self.dead_band_v / 2

    @property
    def drive(self) -> int:
        """How many times its smallest size everything is that feeds memristors."""
        return math.ceil(UNIT_DRIVE_OHMS / self.design.analog.device.r_on)

    @property
    def levels(self) -> int:
        return 1 << self.design.memory.bits

    @property
    def cleared_cell(self) -> Bools:
        """Which of a cell's devices are on at counter 0."""
        return np.arange(self.levels - 1) < self.levels // 2

    @property
    def feedback_devices(self) -> int:
        return self.levels // LEVELS_PER_FEEDBACK_DEVICE

    @property
    def step_v(self) -> float:
        return self.design.analog.read_v / self.feedback_devices

    def level_v(self, level: float) -> float:
        """What the cell reads with `level` devices on. The counter is `level` + `memory.lowest`."""
        return self.design.analog.read_v + level * self.step_v

    @property
    def middle_v(self) -> float:
        """The adder's zero: the level of counter 0."""
        return self.level_v(self.levels // 2)

    @property
    def delta_v(self) -> float:
        return self.design.memory.delta * self.step_v

    @property
    def threshold_level(self) -> int:
        """The lowest level whose template bit is 1."""
        return self.design.memory.sigma - self.design.memory.lowest

    def counters(self, level_volts: Floats) -> Ints:
        """The counters that cell voltages stand for. One outside the cell's range is kept, so that it is caught."""
        levels = np.rint((level_volts - self.design.analog.read_v) / self.step_v)
        return np.asarray(levels.astype(np.int64) + self.design.memory.lowest)

    def scores(self, match_shares: Floats) -> Ints:
        """The numbers of differing bits that the score averager's outputs, as shares of the supply, stand for."""
        return np.asarray(np.rint((1 - match_shares) * self.design.code_bits).astype(np.int64))
