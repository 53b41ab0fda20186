"""The integer hierarchy: the design that has hardware, and the sizes and shifts that follow from its keys."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, TypeAdapter, model_validator

from htmtwin.design.base import Hardware, Image, PipelineDesign, StageAxes, StateLayout
from htmtwin.design.hierarchy import MARGIN_TO_LOG_ODDS, MAX_COINCIDENCES, Hierarchy, Level, Top, values_per_image
from htmtwin.design.section import Section

MAX_LEVELS = 3
MAX_CLASSES = 36
MAX_SIDE = 128
MAX_FIELD = 8
MAX_POOLED = 1 << 14
MAX_PARAMETERS = 1 << 22
POOLING_STEPS = 4  # along each axis, a node is shared between two regions in quarters


def _require_fixed(section: Section, **fixed: Any) -> None:
    for key, value in fixed.items():
        if (given := getattr(section, key)) != value:
            raise ValueError(f"{key} must be {str(value).lower()} in an integer hierarchy, got {str(given).lower()}")


class IntegerLevel(Level):
    """A level whose groups each keep `coincidences // groups` members.

    Each child is the largest of `merge`×`merge` nodes below. `weight` is the level's say in the projection.
    """

    merge: int = Field(1, ge=1, le=8)
    weight: float = Field(1, ge=0.01, le=100)
    groups: int = Field(16, ge=2, le=1024)
    field: int = Field(2, ge=1, le=MAX_FIELD)
    normalize: bool = True
    coincidences: int = Field(128, ge=1, le=MAX_COINCIDENCES)
    sigma: float = Field(0.4, ge=0.01, le=1000)
    combine: Literal["sum", "product", "geometric", "gaussian"] = "gaussian"

    @model_validator(mode="after")
    def _buildable(self) -> Self:
        _require_fixed(self, normalize=True, blur=0, combine="gaussian", propagation="max")
        return self

    def merged(self, below: tuple[int, int]) -> tuple[int, int]:
        """The rows and columns of children that this many nodes below make."""
        return math.ceil(below[0] / self.merge), math.ceil(below[1] / self.merge)

    def nodes(self, children: tuple[int, int]) -> tuple[int, int]:
        return super().nodes(self.merged(children))


class IntegerTop(Top):
    """The SVM. Every class gets an equal share of the `support_vectors`."""

    c: float = Field(5, gt=0, le=1e6)
    gamma: float = Field(0.75, gt=0, le=1e3)
    support_vectors: int = Field(800, ge=2, le=1 << 14)

    @model_validator(mode="after")
    def _buildable(self) -> Self:
        _require_fixed(self, kind="svm")
        return self


class IntegerHierarchy(Hierarchy):
    """What the hardware can do of a hierarchy. It sees only the frame, and so not the glyph's size."""

    numbered_levels: ClassVar[TypeAdapter[Any]] = TypeAdapter(dict[str, IntegerLevel])

    levels: tuple[IntegerLevel, ...] = Field(min_length=1, max_length=MAX_LEVELS)
    components: int = Field(64, ge=1, le=512)
    size_weight: float = 0
    top: IntegerTop = IntegerTop()

    @model_validator(mode="after")
    def _buildable(self) -> Self:
        _require_fixed(self, size_weight=0)
        if self.levels[0].merge > 1:
            raise ValueError("level 1: merge applies only to the levels above")
        return self


class Widths(Section):
    """`bits` is the width of beliefs, weights and features. The other widths follow from it."""

    bits: Literal[4, 6, 8, 10] = 8

    @property
    def strength_bits(self) -> int:
        """Of a node's strength, and of the square roots of its beliefs, which are the next level's evidence."""
        return self.bits // 2

    @property
    def gap_bits(self) -> int:
        """Of the index into a row of a belief table."""
        return self.strength_bits + 2

    @property
    def table_bits(self) -> int:
        """Of the index into the tables of roots and of the kernel, and of the kernel's values."""
        return self.bits + 2


class MultiplierHardware(Hardware):
    """`multipliers` is the most that the core may use."""

    multipliers: int = Field(66, ge=2, le=1024)


class SmallImage(Image):
    """A frame that holds one character."""

    height: int = Field(28, ge=1, le=MAX_SIDE)
    width: int = Field(28, ge=1, le=MAX_SIDE)


@dataclass(frozen=True)
class Layer:
    """A level in its place: `nodes` rows and columns over `below` nodes, which are pixels at level 1."""

    number: int
    level: IntegerLevel
    below: tuple[int, int]
    groups_below: int
    child_bits: int
    widths: Widths

    @property
    def name(self) -> str:
        return f"level{self.number}"

    @property
    def nodes(self) -> tuple[int, int]:
        return self.level.nodes(self.below)

    @property
    def inputs(self) -> tuple[int, int]:
        """The rows and columns of children."""
        return self.level.merged(self.below)

    @property
    def regions(self) -> tuple[int, int]:
        return self.level.outputs(self.nodes)

    @property
    def children(self) -> int:
        return self.level.field**2

    @property
    def members(self) -> int:
        return self.level.coincidences // self.level.groups

    @property
    def margins(self) -> tuple[int, int]:
        """How far the first node reaches above and to the left of the children; the grid is centred."""
        level = self.level
        top, left = (
            ((n - 1) * level.step + level.extent - b) // 2 for n, b in zip(self.nodes, self.inputs, strict=True)
        )
        return top, left

    @property
    def threshold(self) -> int:
        """A node is blank unless a child, a pixel or a strength, is at least this."""
        return max(1, math.ceil(self.level.blank * ((1 << self.child_bits) - 1)))

    @property
    def strength_shift(self) -> int:
        """From level 1's best score, or from the sum of the children's strengths, to a node's strength."""
        if self.number > 1:
            return max(0, self.children.bit_length() - 2)
        return self.child_bits + self.widths.bits - 1 + (self.level.field // 3).bit_length() - self.widths.strength_bits

    @property
    def gap_shift(self) -> int:
        """From a group's distance behind the best one to a column of the belief table."""
        return max(0, self.strength_shift - (3 if self.number == 1 else 2))

    def shares(self, axis: int) -> list[list[int]]:
        """[node][region]: how many quarters of a node go to each region along an axis. Two neighbours get all four."""
        nodes, regions = self.nodes[axis], self.regions[axis]
        places = [Fraction((2 * node + 1) * regions - nodes, 2 * nodes) for node in range(nodes)]
        steps = [min(max(round(place * POOLING_STEPS), 0), (regions - 1) * POOLING_STEPS) for place in places]
        return [[max(0, POOLING_STEPS - abs(at - region * POOLING_STEPS)) for region in range(regions)] for at in steps]

    @property
    def sum_bits(self) -> int:
        """Of the largest sum of one group's beliefs over a region."""
        most: int = math.prod(max(sum(each) for each in zip(*self.shares(axis), strict=True)) for axis in range(2))
        return (most * ((1 << self.widths.bits) - 1)).bit_length()

    @property
    def root_shift(self) -> int:
        return self.sum_bits - self.widths.table_bits

    @property
    def pooled_length(self) -> int:
        return math.prod(self.regions) * self.level.groups


class IntegerHierarchyDesign(PipelineDesign):
    """A design with a `hierarchy` and an `integer` section. It is trained on the host and infers in integers."""

    description: ClassVar[str] = "an integer hierarchy"

    image: SmallImage = SmallImage()
    classes: int = Field(10, ge=2, le=MAX_CLASSES)
    hierarchy: IntegerHierarchy
    integer: Widths
    hardware: MultiplierHardware = MultiplierHardware()

    @model_validator(mode="after")
    def _buildable(self) -> Self:
        values_per_image(self.hierarchy.levels, self.image.shape)
        if self.vectors_per_class == 0:
            given = self.hierarchy.top.support_vectors
            raise ValueError(f"hierarchy.top.support_vectors must be at least classes ({self.classes}), got {given}")
        if self.pooled_length > MAX_POOLED:
            raise ValueError(
                f"{self.pooled_length:,} pooled beliefs are past the limit of {MAX_POOLED:,}; lower regions"
            )
        if (count := sum(math.prod(shape) for shape, _, _ in self.state_layout.values())) > MAX_PARAMETERS:
            raise ValueError(f"{count:,} parameters are past the limit of {MAX_PARAMETERS:,}")
        return self

    @property
    def layers(self) -> list[Layer]:
        layers, below, groups, bits = [], self.image.shape, 0, self.image.bits
        for number, level in enumerate(self.hierarchy.levels, 1):
            layers.append(Layer(number, level, below, groups, bits, self.integer))
            below, groups, bits = level.nodes(below), level.groups, self.integer.strength_bits
        return layers

    @property
    def pooled_layers(self) -> list[Layer]:
        """Those that the top node sees."""
        return [layer for layer in self.layers if layer.pooled_length]

    @property
    def pooled_length(self) -> int:
        return sum(layer.pooled_length for layer in self.layers)

    @property
    def vectors_per_class(self) -> int:
        return self.hierarchy.top.support_vectors // self.classes

    @property
    def feature_shift(self) -> int:
        """From a projected sum to a feature. It lets weights and features both fill their range on real data."""
        return max(1, self.pooled_length.bit_length() + self.integer.bits - 7)

    @property
    def distance_shift(self) -> int:
        """From a squared distance to an index into the kernel's table."""
        return 2 * self.integer.bits - self.integer.table_bits

    @property
    def bias_bits(self) -> int:
        return self.integer.bits + max(2 * self.integer.bits, self.feature_shift + 2)

    @property
    def margin_unit(self) -> float:
        """The score that training makes of the SVM's margin of 1, unless its weights are too large for that."""
        widths = self.integer
        return _signed(widths.bits)[1] * _unsigned(widths.table_bits)[1] / (2 << widths.strength_bits)

    @property
    def score_scale(self) -> float:
        return self.margin_unit / MARGIN_TO_LOG_ODDS

    @property
    def score_margin(self) -> int:
        return math.ceil(self.margin_unit / 2)

    @property
    def state_layout(self) -> StateLayout:
        widths, components, classes = self.integer, self.hierarchy.components, self.classes
        weight, bias, table = _signed(widths.bits), _signed(self.bias_bits), 1 << widths.table_bits
        layout: StateLayout = {}
        for layer in self.layers:
            entry = weight if layer.number == 1 else _unsigned(layer.groups_below.bit_length())
            layout[f"{layer.name}_coincidences"] = ((layer.level.groups, layer.members, layer.children), *entry)
            layout[f"{layer.name}_beliefs"] = (1 << widths.strength_bits, 1 << widths.gap_bits), *_unsigned(widths.bits)
        return layout | {
            "roots": ((len(self.pooled_layers), table), *_unsigned(widths.bits)),
            "projection": ((components, self.pooled_length), *weight),
            "projection_biases": ((components,), *bias),
            "vectors": ((classes * self.vectors_per_class, components), *weight),
            "kernel": ((table,), *_unsigned(widths.table_bits)),
            "votes": ((classes, classes - 1, self.vectors_per_class), *weight),
            "vote_biases": ((classes, classes - 1), *bias),
        }

    @property
    def stage_lengths(self) -> dict[str, int]:
        return {layer.name: math.prod(layer.nodes) * layer.level.groups for layer in self.layers} | {
            "pooled": self.pooled_length,
            "features": self.hierarchy.components,
            "kernel": self.classes * self.vectors_per_class,
            "votes": self.classes * (self.classes - 1),
            "score": self.classes,
            "winner": 1,
        }

    @property
    def stage_axes(self) -> StageAxes:
        levels = {
            layer.name: {"row": layer.nodes[0], "column": layer.nodes[1], "group": layer.level.groups}
            for layer in self.layers
        }
        return levels | {
            "kernel": {"class": self.classes, "vector": self.vectors_per_class},
            "votes": {"class": self.classes, "rival": self.classes - 1},
        }

    def frame_stages(self, train: bool) -> tuple[str, ...]:
        return () if train else tuple(self.stage_lengths)


def _signed(bits: int) -> tuple[int, int]:
    return -(1 << (bits - 1)), (1 << (bits - 1)) - 1


def _unsigned(bits: int) -> tuple[int, int]:
    return 0, (1 << bits) - 1
