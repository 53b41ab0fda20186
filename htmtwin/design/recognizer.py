"""The learning recognizer: the `coincidence` pooler, corrective counters and their matchers."""

import itertools
import math
import operator
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from htmtwin.arrays import Bools, Ints
from htmtwin.design.base import Hardware, Image, PipelineDesign, StageAxes, StateLayout
from htmtwin.design.block import MAX_COUNTERS, HebbianMemory
from htmtwin.design.section import Section

MAX_SIDE = 128
MAX_COINCIDENCES = 4096
MAX_WINDOWS_ON_A_PIXEL = 4  # along one axis
# A frame that loads in fewer clocks than this can be scanned before the one ahead of it has left the pipeline.
QUICK_FRAME = 64

_Branches = Annotated[int, Field(ge=2, le=256)]
_Distance = Annotated[int, Field(ge=0)]


class GlyphImage(Image):
    """A frame that holds one character."""

    height: int = Field(28, ge=1, le=MAX_SIDE)
    width: int = Field(28, ge=1, le=MAX_SIDE)


class CoincidencePooler(Section):
    """Names the patch around each outline pixel by a learned tree of coincidences, and ORs the names over windows."""

    kind: Literal["coincidence"] = "coincidence"
    threshold: float = Field(0.4, gt=0, le=1)
    patch: Literal[3, 5, 7] = 5
    branches: tuple[_Branches, ...] = Field((16, 16), min_length=1, max_length=4)
    novelty: tuple[_Distance, ...] = (6, 2)
    bits: int = Field(6, ge=2, le=16)
    adapt_every: int = Field(8, ge=1, le=256)
    freeze_after: int = Field(2000, ge=1, le=1 << 30)
    window: int = Field(6, ge=1, le=MAX_SIDE)
    stride: int = Field(3, ge=1, le=MAX_SIDE)
    border: int = Field(2, ge=0, le=MAX_SIDE)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.novelty) != len(self.branches):
            raise ValueError(f"novelty needs one distance per entry of branches, got {list(self.novelty)}")
        if max(self.novelty) >= self.patch_pixels:
            raise ValueError(f"novelty must be below a patch's {self.patch_pixels} pixels, got {max(self.novelty)}")
        if self.coincidences > MAX_COINCIDENCES:
            raise ValueError(
                f"branches give {self.coincidences:,} coincidences, past the limit of {MAX_COINCIDENCES:,}"
            )
        if not self.stride <= self.window <= MAX_WINDOWS_ON_A_PIXEL * self.stride:
            raise ValueError(
                f"window must be 1 to {MAX_WINDOWS_ON_A_PIXEL} strides of {self.stride}, got {self.window}"
            )
        return self

    @property
    def patch_pixels(self) -> int:
        return self.patch * self.patch

    @property
    def level_sizes(self) -> tuple[int, ...]:
        """The number of entries in each level of the tree."""
        return tuple(itertools.accumulate(self.branches, operator.mul))

    @property
    def coincidences(self) -> int:
        """The number of leaves."""
        return self.level_sizes[-1]


class CorrectiveMemory(HebbianMemory):
    """Counters that move only when the right class leads its closest rival by less than `margin`."""

    kind: Literal["corrective"] = "corrective"
    delta: int = Field(1, ge=1, le=1 << 15)
    bits: int = Field(6, ge=2, le=16)
    margin: int = Field(400, ge=1, le=1 << 30)


class Matcher(Section):
    """A class's score over the active bits: the `sum` of its counters, or the `overlap` with its template."""

    kind: Literal["sum", "overlap"] = "sum"


class Training(Section):
    """What the host does to the training images before the recognizer sees them."""

    epochs: int = Field(30, ge=1, le=10_000)
    distortion: float = Field(0.7, ge=0, le=4)


class QueuedHardware(Hardware):
    """`frames` is how many frames, and how many results, can wait at once."""

    frames: Literal[2, 4, 8] | None = None


class RecognizerDesign(PipelineDesign):
    """A design whose pooler is `coincidence`."""

    description: ClassVar[str] = "a design with the coincidence pooler"
    forgets: ClassVar[bool | None] = True

    image: GlyphImage = GlyphImage()
    classes: int = Field(10, ge=2, le=1024)
    pooler: CoincidencePooler = CoincidencePooler()
    memory: CorrectiveMemory = CorrectiveMemory()
    matcher: Matcher = Matcher()
    training: Training = Training()
    hardware: QueuedHardware = QueuedHardware()

    @model_validator(mode="after")
    def _buildable(self) -> Self:
        size, pooler = f"{self.image.height}×{self.image.width}", self.pooler
        if min(self.image.shape) < pooler.patch:
            raise ValueError(f"a pooler.patch of {pooler.patch} does not fit in {size}")
        if min(self.window_shape) < 1:
            raise ValueError(f"no pooler.window of {pooler.window} fits in {size} inside a border of {pooler.border}")
        if (counters := self.classes * self.code_bits) > MAX_COUNTERS:
            raise ValueError(f"classes × code bits is {counters:,} counters, past the limit of {MAX_COUNTERS:,}")
        return self

    @property
    def waiting_frames(self) -> int:
        return self.hardware.frames or (4 if self.frame_beats < QUICK_FRAME else 2)

    @property
    def ink_level(self) -> int:
        """The lowest pixel value that is ink."""
        return math.ceil(self.pooler.threshold * self.image.max_pixel)

    @property
    def window_shape(self) -> tuple[int, int]:
        """Rows and columns of pooling windows. Window i along an axis starts at border + i × stride."""
        pooler = self.pooler
        rows, columns = ((side - 2 * pooler.border - pooler.window) // pooler.stride + 1 for side in self.image.shape)
        return rows, columns

    @property
    def code_bits(self) -> int:
        return math.prod(self.window_shape) * self.pooler.coincidences

    @property
    def epochs(self) -> int:
        return self.training.epochs

    @property
    def score_margin(self) -> int:
        return self.memory.margin

    @property
    def state_layout(self) -> StateLayout:
        pooler, memory = self.pooler, self.memory
        half = 1 << (pooler.bits - 1)
        return {
            "codebook": ((sum(pooler.level_sizes), pooler.patch_pixels), -half, half - 1),
            "counters": ((self.code_bits, self.classes), memory.lowest, memory.highest),
            "frames": ((1,), 0, (1 << pooler.freeze_after.bit_length()) - 1),
        }

    @property
    def stage_lengths(self) -> dict[str, int]:
        pixels = math.prod(self.image.shape)
        return {
            "codebook": pixels,
            "coincidence": pixels,
            "sdr": self.code_bits,
            "rival": 2,
            "counters": 2 * self.code_bits,
            "score": self.classes,
            "winner": 1,
        }

    @property
    def stage_axes(self) -> StageAxes:
        pixels, (rows, columns) = {"row": self.image.height, "column": self.image.width}, self.window_shape
        code = {"window row": rows, "window column": columns, "coincidence": self.pooler.coincidences}
        return {"codebook": pixels, "coincidence": pixels, "sdr": code, "counters": {"side": 2, **code}}

    def untaught(self, state: Mapping[str, Ints]) -> Bools:
        """As a rival, a class only falls."""
        return np.asarray(state["counters"].max(axis=0) <= 0)

    def resolved(self) -> dict[str, Any]:
        keys = super().resolved()
        keys["hardware"]["frames"] = self.waiting_frames
        return keys

    def frame_stages(self, train: bool) -> tuple[str, ...]:
        if train:
            return "codebook", "coincidence", "sdr", "rival", "counters"
        return "coincidence", "sdr", "score", "winner"
