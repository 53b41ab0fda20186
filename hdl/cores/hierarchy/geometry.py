"""How the multipliers are shared out, and how the parameters are dealt out to memories and addresses."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Shape

from htmtwin.arrays import Ints
from htmtwin.design.hierarchy_integer import IntegerHierarchyDesign, Layer
from htmtwin.hdl.blocks.addresses import AddressMap, Unit
from htmtwin.hdl.blocks.sparse_trace import SparseTracePort
from htmtwin.hdl.interface import Interface, StateArray, TracePort

NODE_OVERHEAD = 12  # more clocks than a node takes besides reading its children and matching them
LATENCY_BOUND = 100  # more than a value takes through any one block
TOP_ARRAYS = ("projection", "vectors", "votes")


@dataclass(frozen=True)
class Rows:
    """An array as `count` rows of `length` values. Each row starts a word of `lanes` values, from `first_word` on."""

    name: str
    count: int
    length: int
    lanes: int
    first_word: int

    @property
    def row_words(self) -> int:
        return -(-self.length // self.lanes)

    @property
    def end(self) -> int:
        return self.first_word + self.count * self.row_words

    @property
    def places(self) -> tuple[Ints, Ints]:
        """The word and the lane of each value."""
        row, column = np.divmod(np.arange(self.count * self.length), self.length)
        return self.first_word + row * self.row_words + column // self.lanes, column % self.lanes


@dataclass(frozen=True)
class ParameterUnit(Unit):
    """One memory of parameters, which holds its `arrays` one after the other."""

    arrays: tuple[Rows, ...] = ()

    def contents(self, state: Mapping[str, Ints]) -> Ints:
        """(words, lanes), in two's complement."""
        words = np.zeros((self.depth, self.lanes), dtype=np.int64)
        for rows in self.arrays:
            words[rows.places] = state[rows.name].ravel()
        return np.asarray(words & ((1 << self.shape.width) - 1))


class Geometry:
    """Sizes that follow from a design.

    Level 1 matches `patch_members` coincidences at once, `patch_lanes` pixels of each in a clock. The top node has
    `top_lanes` multipliers.
    """

    def __init__(self, design: IntegerHierarchyDesign) -> None:
        self.design, self._layout = design, design.state_layout
        self.patch_members, self.patch_lanes, self.top_lanes = self._share_multipliers()
        units = []
        for layer in design.layers:
            members, lanes = (self.patch_members, self.patch_lanes) if layer.number == 1 else (1, layer.children)
            name = f"{layer.name}_coincidences"
            units += [self._unit(name, members * lanes, length=members * layer.children)]
            units += [self._unit(f"{layer.name}_beliefs")]
        units += [self._unit("roots"), self._unit("weights", self.top_lanes, TOP_ARRAYS), self._unit("kernel")]
        units += [self._unit("biases", arrays=("projection_biases", "vote_biases"))]
        self.units = {unit.name: unit for unit in units}
        self.addresses = AddressMap(*units)

        bits, table_bits = design.integer.bits, design.integer.table_bits
        self.projected = self._biased_sum(design.pooled_length, bits)
        self.distance = Shape.cast(range(design.hierarchy.components * ((1 << bits) - 1) ** 2 + 1))
        self.vote = self._biased_sum(design.vectors_per_class, table_bits)

    def _biased_sum(self, terms: int, operand_bits: int) -> Shape:
        most = (terms * ((1 << operand_bits) - 1) << (self.design.integer.bits - 1)) + (
            1 << (self.design.bias_bits - 1)
        )
        return Shape.cast(range(-most, most))

    def _share_multipliers(self) -> tuple[int, int, int]:
        """Level 1 and the top node work on different frames at once, so the slower one is made as fast as it can be."""
        first, budget = self.design.layers[0], self.design.hardware.multipliers
        sizes = [(math.prod(self._layout[name][0][:-1]), self._layout[name][0][-1]) for name in TOP_ARRAYS]
        top_clocks = {lanes: sum(rows * -(-length // lanes) for rows, length in sizes) for lanes in range(1, budget)}
        patches = [(1, lanes) for lanes in range(1, first.children)]
        patches += [
            (members, first.children) for members in range(1, first.members + 1) if first.members % members == 0
        ]

        def cost(choice: tuple[int, int, int]) -> tuple[int, ...]:
            members, lanes, top_lanes = choice
            clocks = math.prod(first.nodes) * _steps(first, members, lanes), top_clocks[top_lanes]
            return max(clocks), sum(clocks), members * lanes + top_lanes

        choices = [(*patch, lanes) for patch in patches for lanes in range(1, budget - math.prod(patch) + 1)]
        return min(choices, key=cost)

    @property
    def multipliers(self) -> int:
        """How many are used."""
        return self.patch_members * self.patch_lanes + self.top_lanes

    def _unit(self, name: str, lanes: int = 1, arrays: tuple[str, ...] = (), length: int = 0) -> ParameterUnit:
        placed: list[Rows] = []
        for array in arrays or (name,):
            shape, lowest, highest = self._layout[array]
            row = length or shape[-1]
            placed.append(Rows(array, math.prod(shape) // row, row, lanes, placed[-1].end if placed else 0))
        return ParameterUnit(name, Shape.cast(range(lowest, highest + 1)), placed[-1].end, lanes, arrays=tuple(placed))

    @property
    def frame_clocks(self) -> int:
        """More than any frame takes from its last pixel to its result."""
        design, clocks = self.design, 0
        for layer in design.layers:
            steps = self.units[f"{layer.name}_coincidences"].depth
            clocks += math.prod(layer.nodes) * (steps + layer.children + NODE_OVERHEAD) + layer.level.groups
        clocks += design.pooled_length + self.units["weights"].depth + design.classes**2
        return clocks + (len(design.layers) + len(TOP_ARRAYS)) * LATENCY_BOUND

    def interface(self) -> Interface:
        design, lengths, widths = self.design, self.design.stage_lengths, self.design.integer
        levels = [SparseTracePort.of(layer.name, lengths[layer.name], 1, widths.bits + 1) for layer in design.layers]
        above = {
            "pooled": (widths.bits, False),
            "features": (widths.bits, True),
            "kernel": (widths.table_bits, False),
            "votes": (self.vote.width, True),
        }
        dense = [TracePort(name, bits, np.arange(lengths[name])[:, None], sign) for name, (bits, sign) in above.items()]
        return Interface(
            design,
            score_bits=self.vote.width + 1,
            score_signed=True,
            pooler_and_memory_traces=(*levels, *dense),
            state=self._state(),
            address_bits=self.addresses.bits,
            max_stall_cycles=self.addresses.sweep_length + design.pooled_length + self.frame_clocks,
            unmapped=self.addresses.unmapped,
            padding=self._padding(),
            learns=False,
        )

    def _padding(self) -> tuple[int, ...]:
        """The spare lanes in the last word of each row."""
        found: list[int] = []
        for unit in self.units.values():
            spare = np.ones((unit.depth, unit.lanes), dtype=bool)
            for rows in unit.arrays:
                spare[rows.places] = False
            found += self.addresses.of(unit.name, *np.nonzero(spare)).tolist()
        return tuple(found)

    def _state(self) -> tuple[StateArray, ...]:
        arrays, step = {}, self.addresses.step("word")
        for unit in self.units.values():
            for rows in unit.arrays:
                addresses = self.addresses.of(unit.name, *rows.places).reshape(self._layout[rows.name][0])
                rule = f"{addresses.flat[0]} + {step} * index, with the array flattened"
                if rows.lanes > 1:
                    rule = (
                        f"{addresses.flat[0]} + {step} * (row * {rows.row_words} + column / {rows.lanes})"
                        f" + column % {rows.lanes}, with the array in rows of {rows.length}"
                    )
                arrays[rows.name] = StateArray(rows.name, addresses, unit.shape.width, unit.shape.signed, rule)
        return tuple(arrays[name] for name in self._layout)


def _steps(layer: Layer, members: int, lanes: int) -> int:
    """The clocks in which a node is matched."""
    return layer.level.groups * layer.members // members * -(-layer.children // lanes)
