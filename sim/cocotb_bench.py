"""The cocotb bench. It runs inside the simulator and touches nothing but the top module's ports."""

import json
import os
import random
import socket
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import RisingEdge, Timer
from cocotbext.axi import AxiStreamBus, AxiStreamFrame, AxiStreamSource

from htmtwin.sim.protocol import (
    CLOCK_NS,
    SETTINGS_VARIABLE,
    SOCKET_VARIABLE,
    Burst,
    Channel,
    Columns,
    Fault,
    receive_message,
    send_message,
)

HEARTBEAT_SECONDS = 0.2


class Unknown(Exception):
    """A port that should carry a value has X or Z on it."""


def read(handle: Any) -> int:
    text = str(handle.value)
    try:
        return int(text, 2)
    except ValueError:
        raise Unknown(handle._name) from None


class Monitor:
    """Records one channel, and checks that a stalled beat of the design's stays as it is."""

    def __init__(self, dut: Any, channel: Channel) -> None:
        self.channel = channel
        self.fields = {name: dut[f"{channel.name}_{name}"] for name in channel.fields}
        first, second = ("valid", "done") if channel.kind == "tap" else ("tvalid", "tready")
        self.first, self.second = dut[f"{channel.name}_{first}"], dut[f"{channel.name}_{second}"]
        self.waiting: list[int] | None = None
        self.sample = {"source": self._sample_source, "sink": self._sample_sink, "tap": self._sample_tap}[channel.kind]
        self.begin(0)

    def begin(self, owed: int) -> None:
        self.cycles: list[int] = []
        self.rows: list[list[int]] = []
        self.owed, self.stalls, self.broke_handshake = owed, 0, False

    def _sample_source(self, cycle: int) -> bool:
        ready = read(self.second)
        if not self.owed or not read(self.first):
            return False
        if not ready:
            self.stalls += bool(self.cycles)
            return False
        self.cycles.append(cycle)
        self.owed -= 1
        return True

    def _sample_sink(self, cycle: int) -> bool:
        beat = [read(handle) for handle in self.fields.values()] if read(self.first) else None
        self.broke_handshake |= self.waiting is not None and beat != self.waiting
        self.waiting = None
        if beat is None:
            return False
        if not read(self.second):
            self.waiting = beat
            self.stalls += 1
            return False
        self.cycles.append(cycle)
        self.rows.append(beat)
        if self.owed and dict(zip(self.fields, beat, strict=True)).get("tlast", 1):
            self.owed -= 1
            return True
        return False

    def _sample_tap(self, cycle: int) -> bool:
        valid, done = read(self.first), read(self.second)
        if valid or done:
            self.rows.append([valid, done, read(self.fields["data"]) if valid else 0])
            self.cycles.append(cycle)
        return False

    def parts(self) -> list[Any]:
        parts: list[Any] = [np.array(self.cycles, dtype="<i8")]
        for position, name in enumerate(() if self.channel.kind == "source" else self.fields):
            size = self.channel.field_bytes(name)
            parts.append(b"".join(row[position].to_bytes(size, "little") for row in self.rows))
        return parts


class Bench:
    """Plays bursts. Ports are sampled a nanosecond before each rising edge, and driven at it."""

    def __init__(self, dut: Any, channels: Sequence[Channel], link: socket.socket, every_output: bool) -> None:
        self.dut, self.link = dut, link
        self.monitors = [Monitor(dut, channel) for channel in channels]
        self.sinks = [monitor for monitor in self.monitors if monitor.channel.kind == "sink"]
        self.sources: dict[str, AxiStreamSource] = {}
        self.always_known = [m for m in self.monitors if every_output and m.channel.kind != "source"]
        self.cycle = 0
        self.edge, self.before_edge = RisingEdge(dut.clk), Timer(CLOCK_NS - 1, "ns")
        self.next_heartbeat = 0.0
        self.junk = random.Random(0)

    async def reset(self, cycles: int) -> None:
        for source in self.sources.values():
            source.clear()
            source.assert_reset()
        for monitor in self.monitors:
            monitor.waiting = None
            driven = {"source": [monitor.first, *monitor.fields.values()], "sink": [monitor.second], "tap": []}
            for handle in driven[monitor.channel.kind]:
                handle.value = 0
        self.dut.rst.value = 1
        for _ in range(cycles):
            await self.edge
            self.cycle += 1
        self.dut.rst.value = 0

    def _source(self, monitor: Monitor) -> AxiStreamSource:
        """Made after the first reset, since cocotbext-axi cannot bear an unknown TREADY."""
        name = monitor.channel.name
        if name not in self.sources:
            bus = AxiStreamBus.from_prefix(self.dut, name)
            self.sources[name] = AxiStreamSource(bus, self.dut.clk, byte_lanes=1)
            for handle in monitor.fields.values():
                handle.value = 0
        return self.sources[name]

    async def play(self, burst: Burst) -> Fault | None:
        if burst.reset_cycles:
            await self.reset(burst.reset_cycles)
        sources = [monitor for monitor in self.monitors if monitor.channel.kind == "source"]
        for monitor in self.monitors:
            monitor.begin(burst.packets[monitor.channel.name])
        for monitor in sources:
            source = self._source(monitor)
            source.pause = False
            for frame in axi_frames(burst.beats[monitor.channel.name]):
                monitor.owed += len(frame.tdata)
                source.send_nowait(frame)
        for sink in self.sinks:
            sink.second.value = 1
        patterns = [(monitor, burst.pauses[monitor.channel.name].tolist()) for monitor in self.monitors]
        pausing = [(m, pattern) for m, pattern in patterns if any(pattern) or (burst.sinks_wait and m in self.sinks)]

        start = last_progress = self.cycle
        settled = 0
        while (busy := any(monitor.owed for monitor in self.monitors)) or settled < burst.settle:
            settled += not busy
            for monitor, pattern in pausing:
                paused = pattern[(self.cycle - start) % len(pattern)]
                if monitor.channel.kind == "source":
                    self.sources[monitor.channel.name].pause = busy and paused
                else:
                    monitor.second.value = int(not (busy and (paused or (burst.sinks_wait and not monitor.waiting))))
            await self.before_edge
            progress, fault = self._sample()
            for monitor, _ in pausing:
                if monitor.channel.kind == "source" and not read(monitor.first):
                    for handle in monitor.fields.values():
                        handle.value = self.junk.getrandbits(len(handle))
            last_progress = self.cycle if progress else last_progress
            if fault or (busy and self.cycle - last_progress > burst.patience):
                return fault or Fault("hang", self.cycle)
            await self.edge
            self.cycle += 1
            self._heartbeat(burst)
            if burst.cut_after and sum(len(monitor.cycles) for monitor in sources) >= burst.cut_after:
                break
        return None

    def _sample(self) -> tuple[bool, Fault | None]:
        progress = False
        try:
            for monitor in self.monitors:
                progress |= monitor.sample(self.cycle)
            for monitor in self.always_known:
                for handle in monitor.fields.values():
                    read(handle)
        except Unknown as port:
            return progress, Fault("unknown", self.cycle, monitor.channel.name, str(port))
        broken = next((sink.channel.name for sink in self.sinks if sink.broke_handshake), None)
        return progress, Fault("handshake", self.cycle, broken) if broken else None

    def _heartbeat(self, burst: Burst) -> None:
        if (now := time.monotonic()) >= self.next_heartbeat:
            self.next_heartbeat = now + HEARTBEAT_SECONDS
            received = sum(burst.packets[sink.channel.name] - sink.owed for sink in self.sinks)
            send_message(self.link, [np.array([received], dtype="<i8")])

    def log(self, fault: Fault | None) -> list[Any]:
        summary = {"stalls": [monitor.stalls for monitor in self.monitors], "fault": fault and asdict(fault)}
        return [json.dumps(summary).encode(), *(part for monitor in self.monitors for part in monitor.parts())]


def axi_frames(columns: Columns) -> list[AxiStreamFrame]:
    """Beats as cocotbext-axi frames, in which a whole beat is one 'byte'."""
    values = {name: [int.from_bytes(row, "little") for row in map(bytes, rows)] for name, rows in columns.items()}
    lasts = values.pop("tlast", [1] * len(values["tdata"]))
    ends = [index + 1 for index, last in enumerate(lasts) if last]
    spans = zip([0, *ends], ends, strict=False)
    return [AxiStreamFrame(**{name: beats[start:end] for name, beats in values.items()}) for start, end in spans]


@cocotb.test()
async def serve(dut: Any) -> None:
    """Report the ports' widths, then play bursts until the scoreboard hangs up or one ends in a fault."""
    settings = json.loads(os.environ[SETTINGS_VARIABLE])
    channels = [Channel(**channel) for channel in settings["channels"]]
    with socket.socket(fileno=int(os.environ[SOCKET_VARIABLE])) as link:
        link.setblocking(True)
        names = ["clk", "rst", *(name for channel in channels for name in channel.ports)]
        widths = {name: len(handle) for name in names if (handle := dut._get(name)) is not None}
        send_message(link, [json.dumps(widths).encode()])
        bench, fault = None, None
        while fault is None:
            try:
                burst = Burst.decode(receive_message(link), channels)
            except EOFError:
                return
            if bench is None:
                bench = Bench(dut, channels, link, settings["every_output"])
                Clock(dut.clk, CLOCK_NS, "ns").start(start_high=False)
            fault = await bench.play(burst)
            send_message(link, bench.log(fault))
