"""The cocotb bench. It runs inside the simulator and touches nothing but the top module's ports."""

import json
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import cocotb
import numpy as np
from cocotb import simulator
from cocotb.clock import Clock
from cocotb.triggers import RisingEdge

from htmtwin.sim.bench.cocotb_ports import Breach, Sink, Source, Tap, Writes
from htmtwin.sim.bench.protocol import (
    CLOCK_NS,
    SETTINGS_VARIABLE,
    SOCKET_VARIABLE,
    Burst,
    Channel,
    Fault,
    Log,
    channels_present,
    inputs_of,
    receive_message,
    send_message,
)

HEARTBEAT_SECONDS = 0.2
CLOCKS_PER_HEARTBEAT_CHECK = 4
_DEPOSIT = 0


class Bench:
    """Plays bursts on a design whose clock is running. Ports are sampled at each rising edge, and driven after it.

    With `every_output`, an X fails on idle data ports too.
    """

    def __init__(self, dut: Any, channels: Sequence[Channel], every_output: bool = False) -> None:
        junk = _junk()
        self.channels = channels
        self._sources = [Source(dut, channel, junk) for channel in channels if channel.kind == "source"]
        self._sinks = [Sink(dut, channel) for channel in channels if channel.kind == "sink"]
        taps = [Tap(dut, channel) for channel in channels if channel.kind == "tap"]
        self._ports: list[Source | Sink | Tap] = [*self._sources, *self._sinks, *taps]
        self._always_known = [*self._sinks, *taps] if every_output else []
        self._edge, self._set_reset = RisingEdge(dut.clk), dut.rst._handle.set_signal_val_binstr
        inputs = (handle for name in inputs_of(channels) if (handle := dut._get(name)) is not None)
        self._writes: Writes = [(handle._handle.set_signal_val_binstr, "0" * len(handle)) for handle in inputs]
        spare = (f"{s.channel.name}_{name}" for s in self._sources for name in {"tkeep", "tstrb"} - {*s.channel.fields})
        qualifiers = (handle for name in spare if (handle := dut._get(name)) is not None)
        self._writes += [(handle._handle.set_signal_val_binstr, "1" * len(handle)) for handle in qualifiers]
        self._cycle = self._start = 0
        self._follows_ready: Sink | None = None

    async def play(self, burst: Burst, on_progress: Callable[[int], object] = lambda packets: None) -> Log:
        """Run a burst. `on_progress` hears now and then how many packets have come back."""
        parts = await self.play_for_message(burst, on_progress)
        return Log.decode([np.frombuffer(bytes(part), np.uint8) for part in parts], self.channels)

    async def play_for_message(self, burst: Burst, on_progress: Callable[[int], object]) -> list[Any]:
        """`play`, with the log as the parts of a message."""
        for port in self._ports:
            port.begin(burst)
        fault = None
        try:
            await self._reset(burst.reset_cycles)
            self._start = self._cycle
            await self._run(burst, on_progress)
        except Breach as breach:
            fault = asdict(Fault(breach.kind, self._cycle, breach.channel or None, breach.detail))
        by_name = {port.channel.name: port for port in self._ports}
        ports = [by_name[channel.name] for channel in self.channels]
        stalls = [(port.stalls, bool(port.waiting)) for port in ports]
        summary = {"stalls": stalls, "fault": fault, "start": self._start, "end": self._cycle}
        return [json.dumps(summary).encode(), *(part for port in ports for part in port.parts())]

    async def _reset(self, cycles: int) -> None:
        if not cycles:
            return
        self._writes.append((self._set_reset, "1"))
        for clock in range(cycles):
            simulator.register_rwsynch_callback(self._write)
            await self._edge
            for sink in self._sinks:
                if clock > 0 and sink.read("tvalid") == "1":
                    raise Breach("reset", sink.channel.name)
                sink.waiting, sink.packet_beats = None, 0
            for source in self._sources:
                source.withdraw(self._writes)
            self._cycle += 1
        self._writes.append((self._set_reset, "0"))

    async def _run(self, burst: Burst, on_progress: Callable[[int], object]) -> None:
        sources, sinks, writes, edge = self._sources, self._sinks, self._writes, self._edge
        samplers = [port.sample for port in self._ports]
        owed = sum(port.owed for port in self._ports)
        clock = settled = waited = 0
        next_heartbeat, gave_in = 0.0, False
        while (clock < burst.cut_at) if burst.cut_at else (owed or (settled := settled + 1) <= burst.settle):
            cycle, pausing = self._cycle, False
            for source in sources:
                pausing |= source.drive(clock, cycle, writes)
            for sink in sinks:
                sink.drive(clock, owed > 0 and not gave_in, writes)
            simulator.register_rwsynch_callback(self._write_and_probe)
            await edge
            if self._follows_ready:
                raise Breach("follows", self._follows_ready.channel.name)
            for sink in sinks if gave_in else ():
                if sink.read("tvalid") == "1":
                    raise Breach("waits", sink.channel.name)
            for sample in samplers:
                if sample(cycle):
                    owed, waited, pausing = owed - 1, 0, True
            for port in self._always_known:
                for name in port.channel.fields:
                    port.read(name)
            for sink in sinks:
                pausing |= sink.waiting is not None
            if owed and not pausing and (waited := waited + 1) > burst.timeout:
                if gave_in or not burst.sinks_wait:
                    raise Breach("hang", "")
                gave_in, waited = True, 0
            self._cycle, clock = cycle + 1, clock + 1
            if clock % CLOCKS_PER_HEARTBEAT_CHECK == 1 and (now := time.monotonic()) >= next_heartbeat:
                if next_heartbeat:
                    on_progress(sum(burst.packets.get(sink.channel.name, 0) - sink.owed for sink in sinks))
                next_heartbeat = now + HEARTBEAT_SECONDS

    def _write(self) -> None:
        """Called once the design has reacted to the edge, which is when cocotb itself writes."""
        for setter, value in self._writes:
            setter(_DEPOSIT, value)
        self._writes.clear()

    def _write_and_probe(self) -> None:
        """On a beat's first clock, turn every TREADY over and back, and see that no sink's offer changes.

        Any such path shows then, or else as a change while the beat waits. No time passes, so no waveform has it.
        """
        for sink in self._sinks:
            if sink.has_new_beat():
                simulator.register_rwsynch_callback(self._turn_ready_over)
                break
        self._write()

    def _turn_ready_over(self) -> None:
        offers = [sink.offer() for sink in self._sinks]
        for sink in self._sinks:
            sink.show_ready(self._writes, turned_over=True)
        self._write()
        simulator.register_rwsynch_callback(self._turn_ready_back, offers)

    def _turn_ready_back(self, offers: list[list[str] | None]) -> None:
        for sink, offer in zip(self._sinks, offers, strict=True):
            if sink.offer() != offer:
                self._follows_ready = self._follows_ready or sink
            sink.show_ready(self._writes, turned_over=False)
        self._write()


def _junk() -> Iterator[int]:
    """C++'s `minstd_rand`, so that both benches drive the same bits."""
    number = 1
    while True:
        yield (number := number * 48271 % 2147483647)


@cocotb.test()
async def serve(dut: Any) -> None:
    """Report the ports' widths, then play bursts until the scoreboard hangs up."""
    settings = json.loads(os.environ[SETTINGS_VARIABLE])
    channels = [Channel(**channel) for channel in settings["channels"]]
    with socket.socket(fileno=int(os.environ[SOCKET_VARIABLE])) as link:
        link.setblocking(True)
        names = ["clk", "rst", *(name for channel in channels for name in channel.ports)]
        widths = {name: len(handle) for name in names if (handle := dut._get(name)) is not None}
        send_message(link, [json.dumps(widths).encode()])
        channels, bench = channels_present(channels, widths), None
        while True:
            try:
                burst = Burst.decode(receive_message(link), channels)
            except EOFError:
                return
            if bench is None:
                bench = Bench(dut, channels, settings["every_output"])
                Clock(dut.clk, CLOCK_NS, "ns", impl="gpi").start(start_high=False)
            log = await bench.play_for_message(burst, lambda count: send_message(link, [np.array([count], "<i8")]))
            send_message(link, log)
