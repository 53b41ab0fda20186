"""The keys that all designs share."""

from typing import Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from htmtwin.design.preprocess import Preprocess
from htmtwin.design.section import Section

DESIGN_VERSION = 1
MAX_PIXELS = 1 << 20
MAX_LANES = 4096
DEFAULT_LANES = 28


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
    """Any design."""

    description: ClassVar[str] = "a design"

    version: int = DESIGN_VERSION
    image: Image = Image()
    classes: int = Field(1, ge=1, le=1024)
    preprocess: Preprocess = Preprocess()

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != DESIGN_VERSION:
            raise ValueError(f"this release reads design version {DESIGN_VERSION}, got {version}")
        return version

    def resolved(self) -> dict[str, Any]:
        """Every key as plain data, with nothing left to a default or a random draw."""
        return self.model_dump(mode="json")


class PipelineDesign(Design):
    """A design with hardware: pixels → pooler → sparse code → memory → matcher."""

    description: ClassVar[str] = "a design with hardware (a block or coincidence pooler)"

    hardware: Hardware = Hardware()

    @model_validator(mode="after")
    def _lanes_divide_width(self) -> Self:
        if self.image.width % self.lanes:
            raise ValueError(f"hardware.lanes must divide image.width ({self.image.width}), got {self.lanes}")
        return self

    @property
    def lanes(self) -> int:
        """Pixels per clock."""
        return self.hardware.lanes or max(n for n in range(1, DEFAULT_LANES + 1) if self.image.width % n == 0)

    @property
    def frame_beats(self) -> int:
        return self.image.height * self.image.width // self.lanes

    @property
    def stage_lengths(self) -> dict[str, int]:
        """The number of values in a record of each stage, in trace order."""
        raise NotImplementedError

    def frame_stages(self, train: bool) -> tuple[str, ...]:
        """The stages that a training frame, or a test frame, has."""
        raise NotImplementedError

    def resolved(self) -> dict[str, Any]:
        keys = super().resolved()
        keys["hardware"]["lanes"] = self.lanes
        return keys
