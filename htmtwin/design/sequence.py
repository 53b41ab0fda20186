"""A design that learns sequences: encoders, a spatial pooler, a sequence memory and an alarm."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from htmtwin.design.base import Image, PipelineDesign, StageAxes, StateLayout
from htmtwin.design.section import Section

# A step is one word: a signed value, the time of day, and whether its sequence ends with it.
VALUE_BITS, TIME_BITS = 23, 8
END_BIT = VALUE_BITS + TIME_BITS
STEP_BYTES = 4
# The buckets share the values from 0 to 2^SPAN_BITS - 1. The rest lets the range rule see how far outside a value is.
SPAN_BITS = 20
IDLE_BITS = 8
RANDOM_BITS = 32
RANDOM_SHIFTS = (13, 17, 5)
RANDOM_CONSTANT = 0x9E3779B9
# A draw's low bits choose a cell, and those from here up turn the list of winners that a segment grows to.
TURN_SHIFT = 8
MEAN_FRACTION_BITS = 16
MAX_ACTIVE = 64
MAX_INPUTS = 1 << 14
MAX_SYNAPSES = 1 << 24
# Every design has these keys, but a step's frame is fixed.
FRAME_KEYS = ("image", "classes", "preprocess", "hardware")
# The bits of the `alarm` stage.
UNUSUAL, OUT_OF_RANGE = 1, 2


def bits_for(count: int) -> int:
    """The width of a number below `count`."""
    return max(1, (count - 1).bit_length())


def next_random(value: int) -> int:
    """Marsaglia's xorshift, and then a constant, so that it can start from a cleared register."""
    mask, (first, second, third) = (1 << RANDOM_BITS) - 1, RANDOM_SHIFTS
    value ^= value << first & mask
    value ^= value >> second
    return value ^ (value << third & mask) ^ RANDOM_CONSTANT


class Encoder(Section):
    """Sets `width` bits for a value's bucket or for a symbol, and `time_width` of `time_bits` for the time of day."""

    kind: Literal["number", "symbol"] = "number"
    buckets: int = Field(100, ge=2, le=4096)
    width: int = Field(21, ge=1, le=256)
    time_bits: int = Field(0, ge=0, le=1 << TIME_BITS)
    time_width: int = Field(7, ge=1, le=1 << TIME_BITS)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if 0 < self.time_bits < self.time_width:
            raise ValueError(f"time_width must be at most time_bits ({self.time_bits}), got {self.time_width}")
        if self.inputs > MAX_INPUTS:
            raise ValueError(f"its {self.inputs:,} bits are past the limit of {MAX_INPUTS:,}")
        return self

    @property
    def symbols(self) -> int:
        return self.buckets if self.kind == "symbol" else 0

    @property
    def stride(self) -> int:
        """Neighbouring numbers share all their bits but one, and symbols share none."""
        return self.width if self.symbols else 1

    @property
    def value_bits(self) -> int:
        return (self.buckets - 1) * self.stride + self.width

    @property
    def inputs(self) -> int:
        return self.value_bits + self.time_bits

    @property
    def active(self) -> int:
        return self.width + (self.time_width if self.time_bits else 0)


class SpatialPooler(Section):
    """A column's potential pool is one input in `thinning`. Columns are dealt out to `areas`, which share the wins."""

    columns: int = Field(512, ge=2, le=1 << 14)
    active: int = Field(16, ge=1, le=MAX_ACTIVE)
    areas: Literal[1, 2, 4, 8, 16] = 1
    thinning: Literal[2, 4, 8] = 2
    bits: int = Field(4, ge=2, le=12)
    connected: int = Field(-7, le=0)
    increment: int = Field(1, ge=0)
    decrement: int = Field(1, ge=0)
    boost: int = Field(0, ge=0, le=64)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.columns % self.areas or self.active % self.areas:
            raise ValueError(f"areas must divide columns ({self.columns}) and active ({self.active}), got {self.areas}")
        if self.active >= self.columns:
            raise ValueError(f"active must be below columns ({self.columns}), got {self.active}")
        if self.connected <= self.lowest:
            raise ValueError(f"connected must be above {self.lowest} with {self.bits} bits, got {self.connected}")
        _check_steps(self, ("increment", "decrement"), self.highest)
        return self

    @property
    def lowest(self) -> int:
        return -1 << self.bits - 1

    @property
    def highest(self) -> int:
        return ~self.lowest


class SequenceMemory(Section):
    """A column has `cells`, which share its `segments`. A segment has room for `synapses`."""

    cells: Literal[2, 4, 8, 16, 32] = 2
    segments: int = Field(10, ge=2, le=1024)
    synapses: int = Field(16, ge=1, le=64)
    activation: int = Field(8, ge=1)
    matching: int = Field(5, ge=1)
    context: Literal["active", "winners"] = "active"
    bits: int = Field(4, ge=2, le=12)
    initial: int = Field(8, ge=1)
    connected: int = Field(4, ge=1)
    increment: int = Field(2, ge=0)
    decrement: int = Field(1, ge=0)
    punishment: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.matching <= self.activation <= self.synapses:
            raise ValueError(
                f"activation must be from matching ({self.matching}) to synapses ({self.synapses}), "
                f"got {self.activation}"
            )
        _check_steps(self, ("initial", "connected", "increment", "decrement", "punishment"), self.highest)
        return self

    @property
    def highest(self) -> int:
        return (1 << self.bits) - 1

    @property
    def cell_bits(self) -> int:
        return bits_for(self.cells)

    @property
    def recency_bits(self) -> int:
        """Enough to tell apart segments that have waited for several turns of their column's slots."""
        return bits_for(self.segments) + 2


def _check_steps(section: "SpatialPooler | SequenceMemory", keys: tuple[str, ...], highest: int) -> None:
    for key in keys:
        if (value := getattr(section, key)) > highest:
            raise ValueError(f"{key} must be at most {highest} with {section.bits} bits, got {value}")


class Alarm(Section):
    """Sounds when a short mean of the anomaly stands out from a long one, or a value from all earlier values."""

    short_steps: int = Field(32, ge=1, le=1 << 14)
    long_steps: int = Field(2048, ge=0, le=1 << 14)
    deviations: float = Field(3, ge=0, le=16, multiple_of=0.25)
    margin: float = Field(0.03, ge=0, lt=1)
    quiet_steps: int = Field(200, ge=0, le=1 << 16)
    warm_up: int = Field(150, ge=0, le=1 << 24)
    range_percent: int | None = Field(2, ge=0, le=1000)

    @model_validator(mode="after")
    def _powers_of_two(self) -> Self:
        for key in ("short_steps", "long_steps"):
            if (steps := getattr(self, key)).bit_count() > 1:
                raise ValueError(f"{key} must be a power of two, got {steps}")
        return self


class Data(Section):
    """What the host knows of the data: the values at the ends of the encoder's span, or the symbols' names in order.

    `stream` takes from its file what is not given.
    """

    low: float | None = None
    high: float | None = None
    symbols: tuple[Annotated[str, Field(pattern=r"^\S+$", coerce_numbers_to_str=True)], ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.low is not None and self.high is not None and not 0 < self.high - self.low < math.inf:
            raise ValueError(f"high must be above low ({self.low:g}), got {self.high:g}")
        if len(set(self.symbols)) < len(self.symbols):
            raise ValueError(f"the symbol '{max(self.symbols, key=self.symbols.count)}' is given twice")
        return self


class SequenceDesign(PipelineDesign):
    """To the ports a step is a frame of one beat, whose pixels are the step's bytes."""

    description: ClassVar[str] = "a design with a sequence memory"
    matching_changes_state: ClassVar[bool] = True

    image: Image = Image(height=1, width=STEP_BYTES, bits=8)
    data: Data = Data()
    encoder: Encoder = Encoder()
    pooler: SpatialPooler | None = None
    memory: SequenceMemory = SequenceMemory()
    alarm: Alarm = Alarm()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key in FRAME_KEYS:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} does not apply to {self.description}")
        encoder, memory = self.encoder, self.memory
        if encoder.time_bits and not self.pooler:
            raise ValueError("encoder.time_bits needs a pooler")
        if len(self.data.symbols) > encoder.symbols:
            raise ValueError(f"data.symbols names {len(self.data.symbols)}, but the encoder has {encoder.symbols}")
        if not memory.activation <= self.active_columns <= MAX_ACTIVE:
            raise ValueError(
                f"there must be from memory.activation ({memory.activation}) to {MAX_ACTIVE} active columns, "
                f"got {self.active_columns}"
            )
        if (synapses := self.columns * (self.pool_size + memory.segments * memory.synapses)) > MAX_SYNAPSES:
            raise ValueError(f"its {synapses:,} synapses are past the limit of {MAX_SYNAPSES:,}")
        return self

    @property
    def columns(self) -> int:
        """Without a pooler, the encoder's bits are the columns."""
        return self.pooler.columns if self.pooler else self.encoder.inputs

    @property
    def active_columns(self) -> int:
        return self.pooler.active if self.pooler else self.encoder.active

    @property
    def source_bits(self) -> int:
        """The width of a cell's number, which is its column × cells + its place in the column."""
        return bits_for(self.columns) + self.memory.cell_bits

    @property
    def pool_size(self) -> int:
        """The inputs are cut into `thinning` runs of this length, and a column's synapse j is to bit j of one run."""
        return -(-self.encoder.inputs // self.pooler.thinning) if self.pooler else 0

    @property
    def pool_masks(self) -> list[list[int]]:
        """For each synapse, a mask for each bit of its run's number: that bit is the parity of mask & (2 column + 1).

        So the pools are pseudo-random, and the hardware needs no memory for them.
        """
        assert self.pooler is not None
        mask = 0
        return [
            [mask := next_random(mask) for _ in range(bits_for(self.pooler.thinning))] for _ in range(self.pool_size)
        ]

    @property
    def ring(self) -> int:
        """A free synapse j may grow to winner (j + turn) mod this, if there is such a winner."""
        return max(self.memory.synapses, self.active_columns)

    @property
    def turn_bits(self) -> int:
        return self.ring.bit_length() - 1

    @property
    def range_percent(self) -> int | None:
        """Symbols have no range."""
        return None if self.encoder.symbols else self.alarm.range_percent

    @property
    def alarm_margin(self) -> int:
        """In the means' own unit."""
        return round(self.alarm.margin * (self.active_columns << MEAN_FRACTION_BITS))

    @property
    def stage_axes(self) -> StageAxes:
        places = {"place": self.active_columns}
        return {
            **({"encoding": {"bit": self.encoder.inputs}} if self.pooler else {}),
            "columns": places,
            "active": places | {"cell": self.memory.cells},
            "winners": places,
            "segments": places,
            **({"predicted": {"symbol": self.encoder.symbols}} if self.encoder.symbols else {}),
        }

    @property
    def stage_lengths(self) -> dict[str, int]:
        return {stage: math.prod(axes.values()) for stage, axes in self.stage_axes.items()} | {"anomaly": 1, "alarm": 1}

    def frame_stages(self, train: bool) -> tuple[str, ...]:
        return tuple(self.stage_lengths)

    @property
    def result_stages(self) -> tuple[str, ...]:
        return tuple(stage for stage in ("predicted", "anomaly", "alarm") if stage in self.stage_lengths)

    @property
    def left_to_data(self) -> list[str]:
        return [f"data.{key}" for key, value in self.data if value in (None, ())]

    @property
    def without_data(self) -> Self:
        return self.model_copy(update={"data": Data()})

    def resolved(self) -> dict[str, Any]:
        return {key: value for key, value in super().resolved().items() if key not in FRAME_KEYS}

    @property
    def state_layout(self) -> StateLayout:
        def unsigned(bits: int, *shape: int) -> tuple[tuple[int, ...], int, int]:
            return shape or (1,), 0, (1 << bits) - 1

        layout: StateLayout = {}
        pooler, memory, alarm = self.pooler, self.memory, self.alarm
        segments = self.columns, memory.segments
        if pooler:
            layout["pool"] = (self.columns, self.pool_size), pooler.lowest, pooler.highest
        if pooler and pooler.boost:
            layout["idle"] = unsigned(IDLE_BITS, self.columns)
        layout |= {
            "sources": unsigned(self.source_bits, *segments, memory.synapses),
            "permanences": unsigned(memory.bits, *segments, memory.synapses),
            "owners": unsigned(memory.cell_bits, *segments),
            "recency": unsigned(memory.recency_bits, *segments),
        }
        if self.encoder.symbols:
            layout["symbols"] = unsigned(bits_for(self.encoder.symbols), *segments)
        layout |= {
            "last_active": unsigned(memory.cells, self.active_columns),
            "last_winners": unsigned(self.source_bits, self.active_columns),
            "in_sequence": unsigned(1),
            "random": unsigned(RANDOM_BITS),
            "steps": unsigned(bits_for(alarm.warm_up + 1)),
            "quiet": unsigned(bits_for(alarm.quiet_steps + 1)),
        }
        mean = unsigned(self.active_columns.bit_length() + MEAN_FRACTION_BITS)
        layout |= dict.fromkeys(["short_mean", *(["long_mean", "deviation"] if alarm.long_steps else [])], mean)
        if self.range_percent is not None:
            layout |= dict.fromkeys(["least", "greatest"], ((1,), -1 << VALUE_BITS - 1, (1 << VALUE_BITS - 1) - 1))
        return layout
