"""The learning recognizer with the `counting` memory, which does not forget."""

import math
from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from htmtwin.arrays import Bools, Ints
from htmtwin.design.base import StageAxes, StateLayout
from htmtwin.design.recognizer import Matcher, RecognizerDesign, Training
from htmtwin.design.section import Section

# Weights and scores are base-2 logarithms with this many bits after the point.
FRACTION_BITS = 6
# The bits of a counter that are before the point.
OCTAVE_BITS = 4
# A counter that was hit by this many frames is still well below its top.
MAX_CAPACITY = 1 << 14
# A total counts as at least 2 to this power. Otherwise a class that was taught one speck would outbid the others.
LEAST_OCTAVE = 7
# The logarithm of 1 + mantissa, for each mantissa of FRACTION_BITS bits.
MANTISSA_LOGS = tuple(round(math.log2(1 + at / 2**FRACTION_BITS) * 2**FRACTION_BITS) for at in range(2**FRACTION_BITS))

DRAW_BITS = 16
# A class's count of frames is scrambled by this factor, a shift and the factor again. With one product alone, frames
# that recur with a fixed period would get nearly the same draws each time.
DRAW_FACTOR, DRAW_SHIFT = 40503, 7


class CountingMemory(Section):
    """Counters that hold the logarithm of how often a class has had each bit, and only rise."""

    kind: Literal["counting"] = "counting"
    bits: int = Field(6, ge=OCTAVE_BITS, le=8)
    capacity: int = Field(MAX_CAPACITY, ge=1, le=MAX_CAPACITY)
    penalty: float = Field(10.5, ge=0, le=32)
    margin: int = Field(3000, ge=1, le=1 << 30)

    @property
    def lowest(self) -> int:
        return 0

    @property
    def highest(self) -> int:
        return (1 << self.bits) - 1

    @property
    def step_bits(self) -> int:
        """A counter's step is worth 2 to this power in a score."""
        return FRACTION_BITS + OCTAVE_BITS - self.bits

    @property
    def penalty_score(self) -> int:
        return round(self.penalty * (1 << FRACTION_BITS))

    @property
    def rises(self) -> list[tuple[int, int]]:
        """For each value of a counter, the value that a hit may raise it to, and the highest draw at which it does.

        A value c above 0 stands for 2^((c − 1) / steps) hits, and rises with the chance that adds one on average.
        """
        steps, draws = 1 << self.bits - OCTAVE_BITS, 1 << DRAW_BITS
        rises = [(1, draws - 1)]
        for value in range(1, self.highest):
            hits, more = (2 ** (at / steps) for at in (value - 1, value))
            risen = max(value + 1, 1 + round(steps * math.log2(hits + 1)))
            rises.append((risen, min(draws, round(draws / (more - hits))) - 1))
        return [*rises, (self.highest, 0)]


class SumMatcher(Matcher):
    """A class's score is the sum of its weights at the active bits."""

    kind: Literal["sum"] = "sum"


class CountingDesign(RecognizerDesign):
    """A design whose pooler is `coincidence` and whose memory is `counting`."""

    description: ClassVar[str] = "a design with the counting memory"
    fewest_classes: ClassVar[int] = 1
    forgets: ClassVar[bool | None] = False
    untaught_never_wins: ClassVar[bool] = True

    memory: CountingMemory = CountingMemory()  # type: ignore[assignment]
    matcher: SumMatcher = SumMatcher()
    training: Training = Training(epochs=1, distortion=0)

    @property
    def most_active(self) -> int:
        """The most bits that one frame can turn on."""
        return math.prod(self.window_shape) * min(self.pooler.coincidences, self.pooler.window**2)

    @property
    def total_bits(self) -> int:
        """Enough for all that a class can count."""
        return max((self.memory.capacity * self.most_active).bit_length(), LEAST_OCTAVE + 1)

    @property
    def score_bits(self) -> int:
        """The lowest signed number of this width is below any sum of weights, and is an untaught class's score."""
        largest_log = self.total_bits << FRACTION_BITS
        largest = max(largest_log, largest_log // 2 + self.memory.penalty_score, 1 << OCTAVE_BITS + FRACTION_BITS)
        return (self.most_active * largest).bit_length() + 1

    @property
    def state_layout(self) -> StateLayout:
        return super().state_layout | {
            "lessons": ((self.classes,), 0, (1 << self.memory.capacity.bit_length()) - 1),
            "totals": ((self.classes,), 0, (1 << self.total_bits) - 1),
        }

    @property
    def stage_lengths(self) -> dict[str, int]:
        lengths = super().stage_lengths | {"counters": self.code_bits}
        return {stage: length for stage, length in lengths.items() if stage != "rival"}

    @property
    def stage_axes(self) -> StageAxes:
        axes = super().stage_axes
        return axes | {"counters": axes["sdr"]}

    def untaught(self, state: Mapping[str, Ints]) -> Bools:
        return np.asarray(state["totals"] == 0)

    def frame_stages(self, train: bool) -> tuple[str, ...]:
        return tuple(stage for stage in super().frame_stages(train) if stage != "rival")
