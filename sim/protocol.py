"""What the scoreboard and a bench say to each other over a socket.

A bench knows only channels and bits. It is sent a burst of beats, plays them, and answers with all that it saw on the
ports. cocotb_bench.py and harness.cpp are the two benches. A message is a count, that many lengths and that many byte
strings; numbers are little-endian 64-bit integers.
"""

import json
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from htmtwin.arrays import Bools, Bytes, Ints

CLOCK_NS = 10
SOCKET_VARIABLE = "HTMTWIN_BENCH_SOCKET"
SETTINGS_VARIABLE = "HTMTWIN_BENCH_SETTINGS"

Columns = dict[str, Bytes]


@dataclass(frozen=True)
class Channel:
    """Ports named `<name>_<field>`. The bench drives a source and drains a sink, both by TVALID and TREADY.

    A tap cannot stall: it is recorded whenever its `valid` or `done` field is high.
    """

    name: str
    kind: Literal["source", "sink", "tap"]
    fields: dict[str, int]

    @property
    def ports(self) -> dict[str, int]:
        handshake = {} if self.kind == "tap" else {"tvalid": 1, "tready": 1}
        return {f"{self.name}_{suffix}": width for suffix, width in (handshake | self.fields).items()}

    def field_bytes(self, name: str) -> int:
        return -(-self.fields[name] // 8)


@dataclass(frozen=True)
class Burst:
    """Beats for the sources, and how many packets each sink owes. A sink without TLAST has one-beat packets.

    `pauses` are patterns, repeated clock by clock, of when a source offers nothing new or a sink is not ready.
    A source with pauses drives junk while it is idle. With `sinks_wait`, TREADY rises only after TVALID has.
    The burst ends `settle` clocks after everything is sent and received, or at once when `cut_after` beats are sent.
    It is a hang when `patience` clocks pass in which no beat is taken and no owed packet ends.
    """

    beats: dict[str, Columns] = field(default_factory=dict)
    packets: dict[str, int] = field(default_factory=dict)
    pauses: dict[str, Bools] = field(default_factory=dict)
    reset_cycles: int = 0
    patience: int = 1000
    settle: int = 0
    cut_after: int = 0
    sinks_wait: bool = False

    def encode(self, channels: Sequence[Channel]) -> list[Any]:
        owed = [self.packets.get(channel.name, 0) for channel in channels]
        settings = [self.reset_cycles, self.patience, self.settle, self.cut_after, self.sinks_wait]
        parts: list[Any] = [np.array([*settings, *owed], "<i8")]
        for channel in channels:
            parts.append(self.pauses.get(channel.name, np.zeros(1, dtype=bool)))
            if channel.kind == "source":
                parts += [
                    self.beats[channel.name][name] if channel.name in self.beats else b"" for name in channel.fields
                ]
        return parts

    @classmethod
    def decode(cls, parts: Sequence[Bytes], channels: Sequence[Channel]) -> "Burst":
        remaining = iter(parts)
        reset_cycles, patience, settle, cut_after, sinks_wait, *owed = next(remaining).view("<i8").tolist()
        beats, pauses = {}, {}
        for channel in channels:
            pauses[channel.name] = next(remaining).astype(bool)
            if channel.kind == "source":
                beats[channel.name] = {
                    name: next(remaining).reshape(-1, channel.field_bytes(name)) for name in channel.fields
                }
        packets = {channel.name: count for channel, count in zip(channels, owed, strict=True)}
        return cls(beats, packets, pauses, reset_cycles, patience, settle, cut_after, bool(sinks_wait))


@dataclass(frozen=True)
class Fault:
    """Why a bench gave up."""

    kind: Literal["hang", "unknown", "handshake", "stopped"]
    cycle: int | None
    channel: str | None = None
    detail: str = ""


@dataclass(frozen=True)
class Events:
    """The transfers on one channel. `stalls` counts clocks on which a beat waited, a source's first beat aside."""

    cycles: Ints
    columns: Columns
    stalls: int = 0

    def numbers(self, name: str) -> Ints:
        """A field of up to 63 bits."""
        column = self.columns[name]
        if column.shape[1] == 1:
            return column[:, 0]
        return np.asarray(column.astype(np.int64) @ (1 << 8 * np.arange(column.shape[1])))


@dataclass(frozen=True)
class Log:
    """All that a bench saw during one burst. A source's events have cycles only."""

    events: dict[str, Events]
    fault: Fault | None = None

    @classmethod
    def decode(cls, parts: Sequence[Bytes], channels: Sequence[Channel]) -> "Log":
        remaining = iter(parts)
        summary = json.loads(next(remaining).tobytes())
        events = {}
        for channel, stalls in zip(channels, summary["stalls"], strict=True):
            cycles = next(remaining).view("<i8")
            names = () if channel.kind == "source" else channel.fields
            columns = {name: next(remaining).reshape(-1, channel.field_bytes(name)) for name in names}
            events[channel.name] = Events(cycles, columns, stalls)
        return cls(events, Fault(**summary["fault"]) if summary["fault"] else None)

    @classmethod
    def empty(cls, channels: Sequence[Channel], fault: Fault) -> "Log":
        def nothing(channel: Channel) -> Events:
            columns = {name: np.zeros((0, channel.field_bytes(name)), dtype=np.uint8) for name in channel.fields}
            return Events(np.zeros(0, dtype=np.int64), columns)

        return cls({channel.name: nothing(channel) for channel in channels}, fault)


def column(values: Any, bits: int) -> Bytes:
    """Numbers as a field of this width."""
    masked = np.asarray(values, dtype="<i8") & ((1 << bits) - 1)
    return np.ascontiguousarray(masked[:, None].view(np.uint8)[:, : -(-bits // 8)])


def send_message(link: socket.socket, parts: Sequence[Any]) -> None:
    flat = [
        np.frombuffer(part, np.uint8) if isinstance(part, bytes | bytearray) else part.reshape(-1) for part in parts
    ]
    link.sendall(np.array([len(flat), *(part.nbytes for part in flat)], "<i8").tobytes())
    for part in flat:
        if part.nbytes:
            link.sendall(np.ascontiguousarray(part).data)


def receive_message(link: socket.socket) -> list[Bytes]:
    """The next message; EOFError if the other side has gone."""
    (count,) = _receive(link, 8).view("<i8")
    return [_receive(link, length) for length in _receive(link, 8 * count).view("<i8")]


def _receive(link: socket.socket, length: int) -> Bytes:
    buffer = np.empty(length, dtype=np.uint8)
    unfilled = buffer.data
    while len(unfilled):
        if (received := link.recv_into(unfilled)) == 0:
            raise EOFError
        unfilled = unfilled[received:]
    return buffer
