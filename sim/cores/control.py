"""A control port: commands that read, write and clear a core's state, and their replies."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.hdl.interface import Operation, StateArray
from htmtwin.sim.bench.protocol import Columns, Events, column
from htmtwin.sim.stimulus.steps import Commands

State = dict[str, Ints]


@dataclass(frozen=True)
class ControlPort:
    """The streams `source` and `sink`, and the `arrays` behind them. It must refuse any other address, such as
    the `unmapped` ones, but may do as it likes with `padding`.

    Replies are rows of the value read, and whether the command was refused.
    """

    source: str
    sink: str
    arrays: tuple[StateArray, ...]
    value_bits: int
    address_bits: int
    unmapped: tuple[int, ...]
    padding: tuple[int, ...] = ()

    @cached_property
    def addresses(self) -> Ints:
        """Of every value, array after array."""
        return np.concatenate([array.addresses.ravel() for array in self.arrays])

    @cached_property
    def _sorted(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.addresses)
        return self.addresses[order], order

    @property
    def dtype(self) -> Any:
        return object if self.value_bits >= 64 else np.int64

    def locate(self, addresses: Ints) -> Iterator[tuple[StateArray, Ints, Ints]]:
        """For each array, which of the addresses lie in it, and at which flat indexes."""
        known, order = self._sorted
        nearest = np.minimum(np.searchsorted(known, addresses), len(known) - 1)
        places = np.where(known[nearest] == addresses, order[nearest], -1)
        for array in self.arrays:
            which = np.flatnonzero((places >= 0) & (places < array.addresses.size))
            yield array, which, places[which]
            places = places - array.addresses.size

    def values_of(self, state: Mapping[str, Ints]) -> Ints:
        """A state in the order of `addresses`."""
        return np.concatenate([state[array.name].ravel().astype(self.dtype) for array in self.arrays])

    def state_of(self, values: Ints) -> State:
        parts = np.split(values, np.cumsum([array.addresses.size for array in self.arrays])[:-1])
        return {array.name: part.reshape(array.addresses.shape) for array, part in zip(self.arrays, parts, strict=True)}

    def writes(self, before: Mapping[str, Ints], after: Mapping[str, Ints]) -> Commands:
        """The commands that turn one state into another."""
        values = self.values_of(after)
        differing = values != self.values_of(before)
        return Commands.of(Operation.WRITE, self.addresses[differing], values[differing])

    def columns(self, commands: Commands) -> Columns:
        return {
            "tdata": column(commands.values, self.value_bits),
            "tdest": column(commands.addresses, self.address_bits),
            "tuser": column(commands.operations, 2),
        }

    def reply_columns(self, replies: Ints) -> Columns:
        return {"tdata": column(replies[:, 0], self.value_bits), "tuser": column(replies[:, 1], 1)}

    def replies(self, commands: Commands | None, events: Events) -> Ints:
        """The replies that came. A value is signed if what its command addressed is."""
        values = events.numbers("tdata").astype(self.dtype)
        for array, which, _ in self.locate(commands.addresses[: len(values)]) if commands else ():
            if array.signed:
                values[which] -= values[which] >> (self.value_bits - 1) << self.value_bits
        return np.stack([values, events.numbers("tuser").astype(self.dtype)], axis=1)

    def describe(self, commands: Commands, index: int) -> str:
        """A command in plain words."""
        operation, address = Operation(int(commands.operations[index])), commands.addresses[index : index + 1]
        if operation == Operation.CLEAR:
            return "a clear command"
        target = f"the unmapped address {address[0]}"
        for array, _, places in self.locate(address):
            for place in places:
                indexes = list(map(int, np.unravel_index(place, array.addresses.shape)))
                target = f"{array.name}{indexes} (address {address[0]})"
        action = {Operation.READ: "a read of", Operation.WRITE: "a write to"}.get(
            operation, "the reserved operation on"
        )
        return f"{action} {target}"
