"""The keys that all designs share."""

from collections.abc import Mapping, Set
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from htmtwin.arrays import Bools, Ints
from htmtwin.design.preprocess import Preprocess
from htmtwin.design.section import Section
from htmtwin.errors import InputError
from htmtwin.kinds import hardware_of

DESIGN_VERSION = 1
MAX_PIXELS = 1 << 20
MAX_LANES = 4096
DEFAULT_LANES = 28

StateLayout = dict[str, tuple[tuple[int, ...], int, int]]
StageAxes = dict[str, dict[str, int]]


class Image(Section):
    """The frame that the model sees."""

    height: int = Field(28, ge=1, le=4096)
    width: int = Field(280, ge=1, le=4096)
    bits: int = Field(8, ge=1, le=16)

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.height * self.width > MAX_PIXELS:
            raise ValueError(f"{self.height}×{self.width} is past the limit of {MAX_PIXELS:,} pixels")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def max_pixel(self) -> int:
        return (1 << self.bits) - 1


class Hardware(Section):
    """Choices that change the hardware's cost and speed, never its results."""

    lanes: int | None = Field(None, ge=1, le=MAX_LANES)


class Design(Section):
    """Any design. The class variables say how its kind treats data."""

    description: ClassVar[str] = "a design"
    fewest_classes: ClassVar[int] = 2
    keeps_spare_classes: ClassVar[bool] = False  # for numbered data with fewer classes, to be learned later
    takes_frames_as_given: ClassVar[bool] = False  # images of the frame's size are not cropped and centred
    takes_raw_frames: ClassVar[bool] = False  # its hardware finds the ink, so glyphs are laid on the frame unscaled
    learns_words: ClassVar[bool] = False  # ten glyphs side by side are one frame

    version: int = DESIGN_VERSION
    kind: str | None = None  # of a design from another package, which `package` names
    package: str | None = None
    image: Image = Image()
    classes: int = Field(1, ge=1, le=1024)
    preprocess: Preprocess = Preprocess()

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != DESIGN_VERSION:
            raise ValueError(f"this release reads design version {DESIGN_VERSION}, got {version}")
        return version

    @property
    def state_layout(self) -> StateLayout:
        """The shape, lowest value and highest value of each learned array; empty where training decides the shapes."""
        return {}

    @property
    def left_to_data(self) -> list[str]:
        """The dotted keys, in sections, whose values training takes from its data."""
        return ["preprocess.content"] if self.preprocess.content == "auto" else []

    def checked_state(self, arrays: Mapping[str, NDArray[Any]], where: object) -> dict[str, NDArray[Any]]:
        """A copy of a state that fits `state_layout`. Without one, the arrays pass, and their trainer checks them."""
        if not (layout := self.state_layout):
            return dict(arrays)
        if arrays.keys() != layout.keys():
            raise InputError(f"{where}: the design's state is {sorted(layout)}, got {sorted(arrays)}")
        for name, (shape, lowest, highest) in layout.items():
            values = arrays[name]
            if values.shape != shape or values.dtype.kind not in "iu":
                raise InputError(
                    f"{where}: '{name}' must be integers shaped {shape}, got {values.dtype} {values.shape}"
                )
            if int(values.min()) < lowest or int(values.max()) > highest:
                raise InputError(
                    f"{where}: '{name}' must be {lowest} to {highest}, got {values.min()} to {values.max()}"
                )
        return {name: arrays[name].astype(np.int64) for name in layout}

    def check_changed(self, keys: Set[str]) -> None:
        """Refuse dotted keys that were just set, but can have no effect."""

    def resolved(self) -> dict[str, Any]:
        """Every key as plain data, with nothing left to a default or a random draw."""
        return self.model_dump(mode="json", exclude=set() if self.kind else {"kind", "package"})


class PipelineDesign(Design):
    """A design with hardware: pixels → pooler → sparse code → memory → matcher."""

    description: ClassVar[str] = "a design with hardware (a block or coincidence pooler)"
    keeps_spare_classes: ClassVar[bool] = True
    lowest_score_wins: ClassVar[bool] = False
    matching_changes_state: ClassVar[bool] = False  # as it does where a frame is the context of the next
    forgets: ClassVar[bool | None] = None  # whether teaching some classes destroys the others, if that is known
    untaught_never_wins: ClassVar[bool] = False  # so spare classes do no harm, whatever the data
    unit: ClassVar[str] = "frame"

    hardware: Hardware = Hardware()

    @model_validator(mode="after")
    def _lanes_divide_width(self) -> Self:
        if self.image.width % self.lanes:
            raise ValueError(f"hardware.lanes must divide image.width ({self.image.width}), got {self.lanes}")
        return self

    @property
    def core(self) -> "PipelineDesign":
        """The design behind the normaliser; without one, this design."""
        return self

    @property
    def lanes(self) -> int:
        """Pixels per clock."""
        return self.hardware.lanes or max(n for n in range(1, DEFAULT_LANES + 1) if self.image.width % n == 0)

    @property
    def frame_beats(self) -> int:
        return self.image.height * self.image.width // self.lanes

    @property
    def epochs(self) -> int | None:
        """How often training shows each frame; None where that cannot be chosen."""
        return None

    @property
    def score_margin(self) -> int | None:
        """The unit of a word stage's default margins, in scores; None where no word stage can follow."""
        return None

    @property
    def stage_lengths(self) -> dict[str, int]:
        """The number of values in a record of each stage, in trace order."""
        raise NotImplementedError

    @property
    def stage_axes(self) -> StageAxes:
        """For the stages whose records are arrays, the name and size of each axis, in row-major order."""
        return {}

    def frame_stages(self, train: bool) -> tuple[str, ...]:
        """The stages that a training frame, or a test frame, has."""
        if train and hardware_of(self).host_trainer:
            return ()
        return tuple(stage for stage in self.stage_lengths if not (train and stage in self.result_stages))

    @property
    def result_stages(self) -> tuple[str, ...]:
        """The stages whose values, a beat each, are a frame's result. A frame that lacks them gets one beat."""
        return ("score", "winner")

    def result_lengths(self, train: bool) -> dict[str, int]:
        """The beats of each part of a well-formed frame's result."""
        parts = {stage: self.stage_lengths[stage] for stage in self.result_stages if stage in self.frame_stages(train)}
        return parts or {"saturations": 1}

    def untaught(self, state: Mapping[str, Ints]) -> Bools:
        """The classes of which a state shows that they have never been taught."""
        return np.zeros(self.classes, dtype=bool)

    @property
    def score_scale(self) -> float | None:
        """The lead in score that makes a class e times as likely; None to take it from each frame's own scores."""
        return None

    def confidence(self, scores: Ints) -> NDArray[np.float64]:
        """How sure each frame's winner is, from 0 to 1: a softmax of its scores."""
        signed = scores * (-1.0 if self.lowest_score_wins else 1.0)
        scale = self.score_scale or np.maximum(signed.std(axis=1, keepdims=True) / 4, 1e-9)
        return np.asarray(1 / np.exp((signed - signed.max(axis=1, keepdims=True)) / scale).sum(axis=1))

    def resolved(self) -> dict[str, Any]:
        keys = super().resolved()
        keys["hardware"]["lanes"] = self.lanes
        return keys
