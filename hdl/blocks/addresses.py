"""Where a core's state lies behind its control port. The port's logic and its `Interface` both follow from this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.hdl import Shape
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.streams import pulse
from htmtwin.hdl.interface import StateArray, index_bits, past_the_end


@dataclass(frozen=True)
class Unit:
    """One memory: `depth` words, each of `lanes` values of `shape`. A register is a memory of one word.

    `array_shape` is that of the golden model's array of this name, if not (depth, lanes) or, with one lane, (depth,).
    With `row_words` the words come in rows of that many, each padded to a power of two.
    """

    name: str
    shape: Shape
    depth: int = 1
    lanes: int = 1
    array_shape: tuple[int, ...] = ()
    row_words: int = 0

    def holds(self, word: Bits, lane: Bits) -> Bits:
        """Whether there is a value here, for numbers and for signals alike."""
        in_row = (word & (1 << index_bits(self.row_words)) - 1) < self.row_words if self.row_words else 1
        return (word < self.depth) & (lane < self.lanes) & in_row


class UnitPort(wiring.Signature):
    """How the control port reaches a memory.

    `select` pulses to run `access`, which holds still until `answer.valid` says that it is done. While `access.clear`
    is high, `access.word` sweeps every memory at once and `access.value` is 0.
    """

    def __init__(self, unit: Unit, access: data.StructLayout) -> None:
        self.unit = unit
        super().__init__({"access": Out(access), "select": Out(1), "answer": In(pulse(unit.shape))})


class AddressMap:
    """An address is a `unit`, a `word` of that memory and a `lane` of that word, from the high bits down.

    Each field has bits of its own, so that decoding needs no arithmetic. A clear takes `sweep_length` clocks: the
    depth of the deepest memory, unless one asks for more.
    """

    def __init__(self, *units: Unit, sweep_length: int = 0) -> None:
        self.units = {unit.name: unit for unit in units}
        self.numbers = {name: number for number, name in enumerate(self.units)}
        lanes, depth = max(unit.lanes for unit in units), max(unit.depth for unit in units)
        widths = {"lane": index_bits(lanes), "word": index_bits(depth), "unit": index_bits(len(units))}
        if len(units) == lanes == 1:  # a plain list of values, whose address is the index
            widths |= {"lane": 0, "unit": 0}
        self.layout = data.StructLayout(widths)
        self.bits: int = self.layout.size
        self.sweep_length = max(sweep_length, depth, 2)
        place = {"lane": widths["lane"], "word": index_bits(self.sweep_length)}
        value_bits = max(unit.shape.width for unit in units)
        self.access = data.StructLayout({**place, "value": value_bits, "write": 1, "clear": 1})

    def port(self, name: str) -> wiring.Member:
        """The member that this unit's memory has for the control port."""
        return In(UnitPort(self.units[name], self.access))

    def step(self, field: str) -> int:
        """How far apart two addresses are that differ by one in this field."""
        return int(1 << self.layout[field].offset)

    def of(self, name: str, word: Ints | int, lane: Ints | int) -> Ints:
        """The addresses of these places in a unit."""
        return np.asarray(self.numbers[name] * self.step("unit") + word * self.step("word") + lane)

    @cached_property
    def state(self) -> tuple[StateArray, ...]:
        """For a core each of whose units is one of the golden model's arrays, in row-major order."""
        arrays = []
        for name, unit in self.units.items():
            addresses = self.of(name, np.arange(unit.depth)[:, None], np.arange(unit.lanes))
            index = "index" if unit.lanes == 1 else f"(index / {unit.lanes}) + index % {unit.lanes}"
            rule = f"{addresses[0, 0]} + {self.step('word')} * {index}, with the array flattened"
            shape = unit.array_shape or (addresses.shape if unit.lanes > 1 else (unit.depth,))
            arrays.append(StateArray(name, addresses.reshape(shape), unit.shape.width, unit.shape.signed, rule))
        return tuple(arrays)

    @cached_property
    def unmapped(self) -> tuple[int, ...]:
        """Addresses to refuse: past the end of each field of each unit, and one bit from its first and its last."""
        found = set()
        for name, unit in self.units.items():
            first, last = int(self.of(name, 0, 0)), int(self.of(name, unit.depth - 1, unit.lanes - 1))
            found |= {end ^ 1 << bit for end in (first, last) for bit in range(self.bits)}
            found.add(int(self.of(name, unit.row_words, 0)))
            ends = (("lane", first, unit.lanes), ("word", first, unit.depth), ("unit", 0, len(self.units)))
            for field, start, count in ends:
                found |= {start + value * self.step(field) for value in past_the_end(count, self.layout[field].width)}
        return tuple(sorted(address for address in found if not self._is_mapped(address)))

    def _is_mapped(self, address: int) -> bool:
        number, place = divmod(address, self.step("unit"))
        units = list(self.units.values())
        return number < len(units) and bool(units[number].holds(*divmod(place, self.step("word"))))
