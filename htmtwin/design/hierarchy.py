"""The hierarchical classifier's design."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    field_serializer,
    field_validator,
    model_validator,
)

from htmtwin.design.base import Design, Image
from htmtwin.design.section import Section, lower_keys

MAX_LEVELS = 8
MAX_COINCIDENCES = 4096
MAX_LEVEL_VALUES = 1 << 25
MAX_FEATURES = 1 << 16
SUPPORT_VECTORS = 20_000
MARGIN_TO_LOG_ODDS = 4.0  # gave about the least log loss on validation splits of MNIST and AHCD

Sweep = Literal["horizontal", "vertical", "rotation", "zoom", "shear", "stretch"]


class Level(Section):
    """A grid of Zeta-1 nodes that share what they learn. The first level's children are pixels."""

    field: int = Field(2, ge=1, le=32)
    step: int = Field(2, ge=1, le=32)
    spacing: int = Field(1, ge=1, le=16)
    blur: float = Field(0, ge=0, le=16)
    normalize: bool = False
    blank: float = Field(0, ge=0, lt=1)
    centring: float = Field(0, ge=0, le=1)

    max_distance: float = Field(0, ge=0)
    coincidences: int = Field(1024, ge=1, le=MAX_COINCIDENCES)
    sigma: float = Field(1, ge=0.01, le=1000)
    combine: Literal["sum", "product", "geometric", "gaussian"] = "sum"

    sweeps: tuple[Sweep, ...] = Field(("horizontal", "vertical"), min_length=1, max_length=6)
    sweep_images: int = Field(128, ge=1, le=4096)
    sweep_frames: int = Field(6, ge=2, le=64)
    transition_memory: int = Field(1, ge=1, le=63)
    grouper: Literal["agglomerative", "greedy", "random"] = "agglomerative"
    groups: int = Field(16, ge=1, le=MAX_COINCIDENCES)
    evenness: float = Field(10, ge=0, le=20)
    propagation: Literal["max", "sum"] = "max"

    regions: int | Literal["nodes"] = "nodes"
    power: float = Field(1, gt=0, le=1)

    @field_validator("sweeps", mode="before")
    @classmethod
    def _sweeps_as_typed(cls, given: Any) -> Any:
        names = [given] if isinstance(given, str) else given
        return [str(name).lower() for name in names] if isinstance(names, list | tuple) else names

    @field_validator("regions", mode="before")
    @classmethod
    def _count_or_nodes(cls, given: Any) -> Any:
        text = str(given).lower()
        if text != "nodes" and not text.isdecimal():
            raise ValueError(f"expected a whole number from 0, or 'nodes', got {given!r}")
        return text if text == "nodes" else int(text)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.step > self.extent:
            raise ValueError(f"step must be at most the {self.extent} children that a node spans, got {self.step}")
        if self.groups > self.coincidences:
            raise ValueError(f"groups must be at most coincidences ({self.coincidences}), got {self.groups}")
        return self

    @property
    def extent(self) -> int:
        """The side of the square of children that a node spans."""
        return (self.field - 1) * self.spacing + 1

    def nodes(self, children: tuple[int, int]) -> tuple[int, int]:
        """The rows and columns of nodes over this many rows and columns of children."""
        return math.ceil(children[0] / self.step), math.ceil(children[1] / self.step)

    def outputs(self, nodes: tuple[int, int]) -> tuple[int, int]:
        """The rows and columns of regions in which the top node sees this level."""
        return nodes if self.regions == "nodes" else (min(self.regions, nodes[0]), min(self.regions, nodes[1]))


def values_per_image(levels: Sequence[Level], shape: tuple[int, int]) -> int:
    """The most numbers that a level holds for one image. Levels that cannot work raise `ValueError`."""
    most, features, channels = 0, 0, 1
    for level in levels:
        padded = (shape[0] + level.extent) * (shape[1] + level.extent) * channels
        shape = level.nodes(shape)
        groups = level.coincidences if level.grouper == "greedy" else level.groups
        most = max(most, padded + math.prod(shape) * (level.field**2 * channels + groups))
        features += math.prod(level.outputs(shape)) * level.groups
        channels = groups + 1
    if not levels or levels[-1].regions == 0:
        raise ValueError("the top node must see the last level, so there must be one, with regions above 0")
    if most > MAX_LEVEL_VALUES:
        raise ValueError(f"a level holds {most:,} values an image, past the limit of {MAX_LEVEL_VALUES:,}; raise step")
    if features > MAX_FEATURES:
        raise ValueError(f"the top node gets {features:,} beliefs, past the limit of {MAX_FEATURES:,}; lower regions")
    return most


class Top(Section):
    """The supervised node: `coincidences` is the plain Zeta-1 node's, and the other keys are the SVM's."""

    kind: Literal["svm", "zeta1"] = "svm"
    c: float = Field(10, gt=0, le=1e6)
    gamma: float = Field(0.25, gt=0, le=1e3)
    support_vectors: int = Field(SUPPORT_VECTORS, ge=2, le=1 << 20)
    coincidences: int = Field(4096, ge=1, le=65536)


class Hierarchy(Section):
    """The levels, bottom first, and what stands on them."""

    numbered_levels: ClassVar[TypeAdapter[Any]] = TypeAdapter(dict[str, Level])

    levels: tuple[Level, ...] = Field(min_length=1, max_length=MAX_LEVELS)
    components: int = Field(384, ge=0, le=2048)
    size_weight: float = Field(0.2, ge=0, le=10)
    views: int = Field(6, ge=0, le=64)
    top: Top = Top()

    # Levels are written as a mapping from 1 up, so that `--set` and `preset:` can reach one key of one level.
    @field_validator("levels", mode="before")
    @classmethod
    def _numbered(cls, given: Any) -> Any:
        if isinstance(given, list | tuple):
            given = dict(enumerate(given, 1))
        if not isinstance(given, dict):
            return given
        numbered = {number: level for number, level in lower_keys(given).items() if level is not None}
        expected = [str(number + 1) for number in range(len(numbered))]
        if set(numbered) != set(expected):
            raise ValueError(f"levels are numbered from 1 without gaps, got {', '.join(numbered)}")
        levels = cls.numbered_levels.validate_python(numbered)  # by number, so that errors count from 1 too
        for number, level in levels.items():
            if number == "1" and level.combine != type(level).model_fields["combine"].default:
                raise ValueError("level 1: combine applies only to the levels above")
            if number != "1" and level.centring:
                raise ValueError(f"level {number}: centring applies only to level 1")
        return [levels[number] for number in expected]

    @field_serializer("levels", mode="wrap")
    def _with_numbers(self, levels: tuple[Level, ...], plain: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {str(number): level for number, level in enumerate(plain(levels), 1)}


class HierarchyDesign(Design):
    """A design with a `hierarchy` section. Its classes are those of the data that it is trained on."""

    description: ClassVar[str] = "a hierarchical classifier"

    image: Image = Image(height=32, width=32)
    hierarchy: Hierarchy

    @model_validator(mode="after")
    def _levels_fit(self) -> Self:
        values_per_image(self.hierarchy.levels, self.image.shape)
        return self
