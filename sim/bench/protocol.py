"""What the scoreboard and a bench say to each other over a socket.

A bench knows only channels and bits. It is sent a burst of beats, plays them, and answers with all that it saw on the
ports. cocotb_bench.py and harness.cpp are the two benches. A message is a count, that many lengths and that many byte
strings; numbers are little-endian 64-bit integers.
"""

import itertools
import json
import socket
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from htmtwin.arrays import Bools, Bytes, Ints

CLOCK_NS = 10
SOCKET_VARIABLE = "HTMTWIN_BENCH_SOCKET"
SETTINGS_VARIABLE = "HTMTWIN_BENCH_SETTINGS"
# A packet this long has no end. No result has more beats than a score for each class and the winner.
ENDLESS_PACKET = 4096
_CONTROL_INPUTS = ("s_ctrl_tvalid", "s_ctrl_tdata", "s_ctrl_tdest", "s_ctrl_tuser", "m_ctrl_tready")
_SHORT_MESSAGE = 1 << 16

Columns = dict[str, Bytes]
FaultKind = Literal["hang", "unknown", "handshake", "follows", "waits", "reset", "stopped"]
HUNG = "the design hung (timed out)"


@dataclass(frozen=True)
class Channel:
    """Ports named `<name>_<field>`. The bench drives a source and drains a sink, both by TVALID and TREADY.

    A tap cannot stall: it is recorded whenever its `valid` or `done` field is high. A design may lack all of
    the `optional` channels.
    """

    name: str
    kind: Literal["source", "sink", "tap"]
    fields: dict[str, int]
    optional: bool = False

    @property
    def ports(self) -> dict[str, int]:
        handshake = {} if self.kind == "tap" else {"tvalid": 1, "tready": 1}
        return {f"{self.name}_{suffix}": width for suffix, width in (handshake | self.fields).items()}

    def field_bytes(self, name: str) -> int:
        return -(-self.fields[name] // 8)


def channels_present(channels: Sequence[Channel], ports: Collection[str]) -> list[Channel]:
    """The channels to use on a module with these ports."""
    has_optional = any(port in ports for channel in channels if channel.optional for port in channel.ports)
    return [channel for channel in channels if has_optional or not channel.optional]


def inputs_of(channels: Sequence[Channel]) -> list[str]:
    """The inputs that a bench starts at 0. They include those of a control port that is left out of the check."""
    streams = [(port, channel.kind) for channel in channels if channel.kind != "tap" for port in channel.ports]
    driven = [port for port, kind in streams if port.endswith("_tready") == (kind == "sink")]
    return list(dict.fromkeys([*driven, *_CONTROL_INPUTS]))


@dataclass(frozen=True)
class Burst:
    """Beats for the sources, and how many packets each sink and tap owes. Without TLAST a packet is one beat.

    A reset comes first. In its first clock the inputs stay as they were; after that no sink may be offered a beat.
    `pauses` are patterns, repeated clock by clock, of when a source offers nothing new or a sink is not ready.
    A source with pauses drives junk after each beat. With `sinks_wait`, TREADY rises only after TVALID has.
    The burst ends `settle` clocks after everything is sent and received, or `cut_at` clocks after it began.
    It is a hang when no beat is taken and no owed packet ends in `timeout` clocks, the bench's own pauses aside.
    Sinks that wait then give in, and if that brings a beat, it was the design that waited for TREADY.
    """

    beats: dict[str, Columns] = field(default_factory=dict)
    packets: dict[str, int] = field(default_factory=dict)
    pauses: dict[str, Bools] = field(default_factory=dict)
    reset_cycles: int = 0
    timeout: int = 1000
    settle: int = 0
    cut_at: int = 0
    sinks_wait: bool = False

    def encode(self, channels: Sequence[Channel]) -> list[Any]:
        owed = [self.packets.get(channel.name, 0) for channel in channels]
        settings = [self.reset_cycles, self.timeout, self.settle, self.cut_at, self.sinks_wait]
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
        reset_cycles, timeout, settle, cut_at, sinks_wait, *owed = next(remaining).view("<i8").tolist()
        beats, pauses = {}, {}
        for channel in channels:
            pauses[channel.name] = next(remaining).astype(bool)
            if channel.kind == "source":
                beats[channel.name] = {
                    name: next(remaining).reshape(-1, channel.field_bytes(name)) for name in channel.fields
                }
        packets = {channel.name: count for channel, count in zip(channels, owed, strict=True)}
        return cls(beats, packets, pauses, reset_cycles, timeout, settle, cut_at, bool(sinks_wait))


@dataclass(frozen=True)
class Fault:
    """Why a bench gave up."""

    kind: FaultKind
    cycle: int | None
    channel: str | None = None
    detail: str = ""

    @property
    def reason(self) -> str:
        valid = f"{self.channel}_tvalid"
        return {
            "hang": HUNG,
            "unknown": f"X or Z on {self.detail}",
            "handshake": f"{self.channel} changed or withdrew a beat that had not been taken",
            "follows": f"{valid} or its beat follows TREADY within a clock, and must not wait for it",
            "waits": f"{valid} waits for TREADY, so a receiver that waits for TVALID never gets a beat",
            "reset": f"{valid} was high during reset",
            "stopped": self.detail,
        }[self.kind]


@dataclass(frozen=True)
class Events:
    """The transfers on one channel. `stalls` counts clocks on which a beat waited, a source's first beat aside.

    A source without TLAST has in `offered` the clock at which each beat first appeared. `waiting` says that a beat had
    not been taken when the burst ended.
    """

    cycles: Ints
    columns: Columns
    stalls: int = 0
    offered: Ints | None = None
    waiting: bool = False

    def numbers(self, name: str) -> Ints:
        """A field's unsigned values; Python's own integers where they may not fit 63 bits."""
        column = self.columns[name]
        if column.shape[1] == 1:
            return column[:, 0]
        if column.shape[1] >= 8:
            return np.array([int.from_bytes(row.tobytes(), "little") for row in column], dtype=object)
        return np.asarray(column.astype(np.int64) @ (1 << 8 * np.arange(column.shape[1])))

    @property
    def packet_ends(self) -> Ints:
        """The clock at which each packet of a sink, or each frame of a tap, ended."""
        marks = self.columns.get("done", self.columns.get("tlast"))
        return self.cycles if marks is None else self.cycles[marks[:, 0] != 0]


@dataclass(frozen=True)
class Log:
    """All that a bench saw during one burst, in the clocks from `start`, after any reset, up to `end`.

    A source's events have no columns.
    """

    events: dict[str, Events]
    fault: Fault | None = None
    start: int = 0
    end: int = 0

    @classmethod
    def decode(cls, parts: Sequence[Bytes], channels: Sequence[Channel]) -> "Log":
        remaining = iter(parts)
        summary = json.loads(next(remaining).tobytes())
        events = {}
        for channel, (stalls, waiting) in zip(channels, summary["stalls"], strict=True):
            cycles = next(remaining).view("<i8")
            if channel.kind == "source":
                events[channel.name] = Events(cycles, {}, stalls, next(remaining).view("<i8"), bool(waiting))
            else:
                columns = {name: next(remaining).reshape(-1, channel.field_bytes(name)) for name in channel.fields}
                events[channel.name] = Events(cycles, columns, stalls, None, bool(waiting))
        return cls(events, Fault(**summary["fault"]) if summary["fault"] else None, summary["start"], summary["end"])

    @classmethod
    def empty(cls, channels: Sequence[Channel], fault: Fault) -> "Log":
        def nothing(channel: Channel) -> Events:
            columns = {name: np.zeros((0, channel.field_bytes(name)), dtype=np.uint8) for name in channel.fields}
            return Events(np.zeros(0, dtype=np.int64), columns)

        return cls({channel.name: nothing(channel) for channel in channels}, fault)


def edge_time_ns(cycle: int) -> int:
    """When a clock cycle's rising edge comes in a waveform."""
    return cycle * CLOCK_NS + CLOCK_NS // 2


def column(values: Any, bits: int) -> Bytes:
    """Numbers as a field of this width."""
    if bits >= 64:
        size = -(-bits // 8)
        joined = b"".join((int(value) % (1 << bits)).to_bytes(size, "little") for value in values)
        return np.frombuffer(joined, np.uint8).reshape(-1, size)
    masked = np.asarray(values, dtype="<i8") & ((1 << bits) - 1)
    return np.ascontiguousarray(masked[:, None].view(np.uint8)[:, : -(-bits // 8)])


def send_message(link: socket.socket, parts: Sequence[Any]) -> None:
    flat: list[Any] = [
        part if isinstance(part, bytes) else np.ascontiguousarray(part).reshape(-1).view(np.uint8) for part in parts
    ]
    pieces = [np.array([len(flat), *map(len, flat)], "<i8").tobytes(), *flat]
    # Each write wakes the other process, which costs more than copying a short message.
    for piece in [b"".join(pieces)] if sum(map(len, flat)) < _SHORT_MESSAGE else pieces:
        link.sendall(piece)


def receive_message(link: socket.socket) -> list[Bytes]:
    """The next message; EOFError if the other side has gone."""
    (count,) = _receive(link, 8).view("<i8")
    lengths = _receive(link, 8 * count).view("<i8").tolist()
    whole = _receive(link, sum(lengths))
    return [whole[end - length : end] for end, length in zip(itertools.accumulate(lengths), lengths, strict=True)]


def _receive(link: socket.socket, length: int) -> Bytes:
    buffer = np.empty(length, dtype=np.uint8)
    unfilled = buffer.data
    while len(unfilled):
        if (received := link.recv_into(unfilled)) == 0:
            raise EOFError
        unfilled = unfilled[received:]
    return buffer
