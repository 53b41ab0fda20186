"""Algorithm 1 and the paper's circuit: the `block` pooler with Hebbian counters."""

import functools
import math
from collections.abc import Mapping, Set
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from htmtwin.arrays import Bools, Ints
from htmtwin.design.analog import Analog
from htmtwin.design.base import PipelineDesign, StateLayout
from htmtwin.design.section import Section
from htmtwin.errors import InputError

MAX_BLOCK = 64
MAX_SETS = 256
MAX_COUNTERS = 1 << 22
MAX_DRAWS = 10_000

_Row = Annotated[tuple[Annotated[int, Field(ge=0, le=1)], ...], Field(min_length=1, max_length=MAX_BLOCK)]
_Matrix = Annotated[tuple[_Row, ...], Field(min_length=1, max_length=MAX_BLOCK)]


class BlockPooler(Section):
    """N×N receptive blocks that compete in M×M inhibition blocks."""

    kind: Literal["block"] = "block"
    n: int = Field(2, ge=1, le=MAX_BLOCK)
    m: int = Field(2, ge=1, le=MAX_BLOCK)
    inhibition: Literal["max", "mean"] = "max"
    sets: int = Field(1, ge=1, le=MAX_SETS)
    gamma: float = Field(0.5, ge=0, lt=1)
    seed: int = Field(0, ge=0)
    weights: Annotated[tuple[_Matrix, ...], Field(min_length=1, max_length=MAX_SETS)] | None = None

    @field_validator("weights", mode="before")
    @classmethod
    def _one_matrix_is_one_set(cls, weights: Any) -> Any:
        match weights:
            case [[int(), *_], *_]:
                return [weights]
        return weights

    @model_validator(mode="after")
    def _usable_weights(self) -> Self:
        if self.weights is None:
            _draw_weights(self.n, self.sets, self.gamma, self.seed)
            return self
        # Weights written out say what n and sets are, unless those are given too.
        for key, value in (("n", len(self.weights[0])), ("sets", len(self.weights))):
            if key not in self.model_fields_set:
                object.__setattr__(self, key, value)
        square = all(len(rows) == self.n and {len(row) for row in rows} == {self.n} for rows in self.weights)
        if not square or len(self.weights) != self.sets:
            raise ValueError(f"weights must be {self.sets} set(s) of {self.n}×{self.n}, as sets and n say")
        if not self.weight_sets.any(axis=(1, 2)).all():
            raise ValueError("a set of weights has no connected synapse, so it would not see the image")
        return self

    @property
    def weight_sets(self) -> Ints:
        """The 0/1 weights, shaped (sets, n, n)."""
        if self.weights is None:
            return _draw_weights(self.n, self.sets, self.gamma, self.seed).copy()
        return np.array(self.weights, dtype=np.int64)


@functools.lru_cache(maxsize=16)
def _draw_weights(n: int, sets: int, gamma: float, seed: int) -> Ints:
    generator = np.random.default_rng(seed)
    drawn = []
    for _ in range(sets + MAX_DRAWS):
        if (weights := generator.random((n, n)) > gamma).any():
            drawn.append(weights)
        if len(drawn) == sets:
            return np.array(drawn, dtype=np.int64)
    raise ValueError(f"gamma {gamma} left {MAX_DRAWS:,} draws with no connected synapse; lower it")


class HebbianMemory(Section):
    """Signed saturating counters that move by ±delta; a template bit is 1 from sigma up."""

    delta: int = Field(1, ge=1, le=1 << 32)
    sigma: int = 0
    bits: int = Field(16, ge=1, le=32)

    @model_validator(mode="after")
    def _reachable_threshold(self) -> Self:
        if not self.lowest <= self.sigma <= self.highest:
            span = f"{self.lowest} to {self.highest}"
            raise ValueError(f"sigma must be in the range of a {self.bits}-bit counter, {span}, got {self.sigma}")
        return self

    @property
    def lowest(self) -> int:
        return -(1 << (self.bits - 1))

    @property
    def highest(self) -> int:
        return (1 << (self.bits - 1)) - 1


class BlockDesign(PipelineDesign):
    """A design whose pooler is `block`."""

    description: ClassVar[str] = "a design with the block pooler"
    fewest_classes: ClassVar[int] = 1
    takes_frames_as_given: ClassVar[bool] = True
    learns_words: ClassVar[bool] = True
    lowest_score_wins: ClassVar[bool] = True

    pooler: BlockPooler = BlockPooler()
    memory: HebbianMemory = HebbianMemory()
    analog: Analog = Analog()

    @model_validator(mode="after")
    def _bounded_memory(self) -> Self:
        if (counters := self.classes * self.code_bits) > MAX_COUNTERS:
            raise ValueError(f"classes × columns is {counters:,} counters, past the limit of {MAX_COUNTERS:,}")
        return self

    @property
    def column_shape(self) -> tuple[int, int]:
        return -(-self.image.height // self.pooler.n), -(-self.image.width // self.pooler.n)

    @property
    def code_bits(self) -> int:
        rows, columns = self.column_shape
        return rows * columns

    @property
    def state_layout(self) -> StateLayout:
        return {"counters": ((self.classes, self.code_bits), self.memory.lowest, self.memory.highest)}

    @property
    def stage_lengths(self) -> dict[str, int]:
        bits = self.code_bits
        return {"overlap": bits, "sdr": bits, "counters": bits, "score": self.classes, "winner": 1}

    @property
    def stage_axes(self) -> dict[str, dict[str, int]]:
        columns = dict(zip(("row", "column"), self.column_shape, strict=True))
        return dict.fromkeys(("overlap", "sdr", "counters"), columns) | {"score": {"class": self.classes}}

    def untaught(self, state: Mapping[str, Ints]) -> Bools:
        return np.asarray(~state["counters"].any(axis=1))

    def frame_stages(self, train: bool) -> tuple[str, ...]:
        return ("overlap", "sdr", "counters") if train else ("overlap", "sdr", "score", "winner")

    @property
    def score_scale(self) -> float:
        """Chance alone moves a count of bits by a share of its square root."""
        return math.sqrt(self.code_bits) / 3

    def confidence(self, scores: Ints) -> NDArray[np.float64]:
        """With one class, it is the paper's match."""
        return super().confidence(scores) if self.classes > 1 else 1 - scores[:, 0] / np.float64(self.code_bits)

    def check_changed(self, keys: Set[str]) -> None:
        if self.pooler.weights and keys & {"pooler.seed", "pooler.gamma"}:
            raise InputError("design: pooler.seed and pooler.gamma change nothing when pooler.weights is given")

    def resolved(self) -> dict[str, Any]:
        keys = super().resolved()
        # Left in, they would look as if editing them changed something.
        del keys["pooler"]["seed"], keys["pooler"]["gamma"]
        keys["pooler"]["weights"] = self.pooler.weight_sets.tolist()
        return keys
