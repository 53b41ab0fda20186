"""Reading what happened on a top module's ports, when another bench drove them: from a dump, or from a live monitor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from htmtwin.arrays import Bools, Bytes, Ints
from htmtwin.compare import Mismatch
from htmtwin.sim.bench.protocol import Channel, Events, Log

_WEAK = str.maketrans("HLhl", "1010")


def level(value: Any) -> int | None:
    """A simulator's value as a number, if it is one. VHDL's weak levels H and L are 1 and 0."""
    if isinstance(value, str):
        digits = value.translate(_WEAK)
        return None if digits.strip("01") or not digits else int(digits, 2)
    return value if isinstance(value, int) else None


@dataclass(frozen=True)
class Samples:
    """One port at every clock: `values[at[cycle]]`, little-endian, which is 0 where it is not `known`."""

    values: Bytes
    known_values: Bools
    at: Ints

    @classmethod
    def of(cls, changes: Sequence[Any], width: int, seen: Ints) -> "Samples":
        """From the values that a signal took in turn, and how many of them it had taken by each clock."""
        levels, size = [None, *map(level, changes)], -(-width // 8)
        packed = b"".join((number or 0).to_bytes(size, "little") for number in levels)
        known = np.array([number is not None for number in levels])
        return cls(np.frombuffer(packed, np.uint8).reshape(-1, size), known, seen)

    @property
    def known(self) -> Bools:
        return self.known_values[self.at]

    @property
    def high(self) -> Bools:
        """Where a one-bit port is 1."""
        return np.asarray(self.values[:, 0] == 1)[self.at]

    def taken(self, cycles: Ints) -> Bytes:
        return self.values[self.at[cycles]]


class Recording:
    """The transfers on some channels, sources' data too, and each rule of theirs that was broken, the earliest first.

    `running` marks the clocks that count: those outside reset, less the idle ones before the first reset.
    """

    def __init__(self, sample: Callable[[str], Samples], channels: Sequence[Channel]) -> None:
        self._sample, self.breaches = sample, list[Mismatch]()
        reset = sample("rst")
        self._in_reset, self.running = reset.high, ~reset.high
        before = slice(int(np.argmax(reset.high)))
        sources = (channel.name for channel in channels if channel.kind == "source")
        if not any((sample(f"{name}_tvalid").high & sample(f"{name}_tready").high)[before].any() for name in sources):
            self.running[before] = False
        self._note(self.running & ~reset.known, None, "X or Z on rst", "x")
        self.log = Log({channel.name: self._events(channel) for channel in channels}, end=len(self.running))
        self.breaches.sort(key=lambda breach: breach.cycle or 0)

    def between_resets(self) -> list[Log]:
        """The log in pieces, one for each run of clocks that count."""
        edges = np.flatnonzero(np.diff(self.running, prepend=False, append=False)).reshape(-1, 2)
        return [
            Log({name: _within(events, start, end) for name, events in self.log.events.items()}, None, start, end)
            for start, end in edges.tolist()
        ]

    def _events(self, channel: Channel) -> Events:
        ports = {name.removeprefix(f"{channel.name}_"): self._sample(name) for name in channel.ports}
        strobes = ("valid", "done") if channel.kind == "tap" else ("tvalid", "tready")
        valid, second = (ports[name].high & self.running for name in strobes)
        for name, port in ports.items():
            # TREADY of a sink is the bench's, and means nothing until a beat is offered.
            always = name in strobes and (name, channel.kind) != ("tready", "sink")
            self._note(
                (self.running if always else valid) & ~port.known, channel, f"X or Z on {channel.name}_{name}", "x"
            )
        waited = np.append(False, (valid & ~second)[:-1]) & self.running
        if channel.kind == "sink":
            broken, again = waited & ~valid, np.flatnonzero(waited)
            for name in channel.fields:
                broken[again] |= np.any(ports[name].taken(again - 1) != ports[name].taken(again), axis=1)
            self._note(broken, channel, f"{channel.name} changed or withdrew a beat that had not been taken")
            reset_already = self._in_reset & np.append(False, self._in_reset[:-1])
            self._note(reset_already & ports["tvalid"].high, channel, f"{channel.name}_tvalid was high during reset")
        cycles = np.flatnonzero(valid | second if channel.kind == "tap" else valid & second)
        columns = {name: ports[name].taken(cycles) for name in channel.fields}
        if channel.kind != "source":
            return Events(cycles, columns)
        offers = np.flatnonzero(valid & ~waited)
        return Events(cycles, columns, offered=offers[np.searchsorted(offers, cycles, side="right") - 1])

    def _note(self, where: Bools, channel: Channel | None, reason: str, actual: str | None = None) -> None:
        stage = channel.name.removeprefix("trace_") if channel and channel.kind == "tap" else None
        self.breaches += [
            Mismatch(None, stage, None, None, actual, int(at), reason) for at in np.flatnonzero(where)[:1]
        ]


def _within(events: Events, start: int, end: int) -> Events:
    span = slice(*np.searchsorted(events.cycles, [start, end]))
    columns = {name: column[span] for name, column in events.columns.items()}
    return Events(events.cycles[span], columns, offered=None if events.offered is None else events.offered[span])
