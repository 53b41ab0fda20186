"""`htm_axi`: the register block with its interrupt, and with a DMA's streams, the packer."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.hdl.axi.export import AXI_TOP, export_axi
from htmtwin.hdl.axi.ports import axi_ports
from htmtwin.hdl.axi.registers import OFFSET_BITS, register_map
from htmtwin.hdl.export import CLOCKING
from htmtwin.hdl.interface import MALFORMED, Flag
from htmtwin.hdl.templating import render
from htmtwin.sim.bench.protocol import Burst, Channel, Events, Fault, Log, column, inputs_of
from htmtwin.sim.bench.simulator import Session
from htmtwin.sim.bench.sources import Sources
from htmtwin.sim.check import Progress
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.stimulus.steps import FrameBatch, random_pauses
from htmtwin.sim.wrappers import dma
from htmtwin.sim.wrappers.base import ADAPTER, Violation, Wrapper, choices_for, clocks, numbers
from htmtwin.sim.wrappers.register_model import RegisterModel, Reply, Response
from htmtwin.sim.wrappers.script import Counts, Role, Script
from htmtwin.sim.wrappers.software import Route, Sent, Software

_RESPONSE_CHANNELS = ("s_axil_b", "s_axil_r")


class AxiLite(Wrapper):
    """With `stream_bits` its streams are a DMA's."""

    top, optional, slowdown = AXI_TOP, ("s_axil_awprot", "s_axil_arprot"), 10

    def __init__(self, core: FrameCore, stream_bits: int | None = None) -> None:
        super().__init__(core)
        self.stream_bits, self.registers = stream_bits, register_map(core.interface)
        self.ports = [*CLOCKING, *axi_ports(core.interface, stream_bits)]
        gate, address = dict.fromkeys(Counts._fields, 32) | {"delay": 8}, {"address": OFFSET_BITS + 3}
        self.channels = [
            Channel("s_axil_aw", "source", address | gate),
            Channel("s_axil_w", "source", {"data": 36} | gate),
            Channel("s_axil_ar", "source", address | {"mask": 32, "wanted": 32} | gate),
            Channel("s_axis", "source", self._fields("s_axis") | {"accesses": 32}),
            Channel("s_axil_b", "sink", {"resp": 2}),
            Channel("s_axil_r", "sink", {"data": 32, "resp": 2}),
            Channel("m_axis", "sink", self._fields("m_axis")),
            Channel("irq", "tap", {"valid": 1, "done": 1, "data": 1}),
        ]

    def _fields(self, stream: str) -> dict[str, int]:
        widths = {port.name.removeprefix(f"{stream}_"): port.width for port in self.ports}
        return {name: widths[name] for name in ("tdata", "tkeep", "tlast", "tuser") if name in widths}

    def sources(self, given: Sources | None, folder: Path) -> Sources:
        if given is None:
            block = export_axi(self.interface.design, folder, stream_bits=self.stream_bits).axi_verilog
            return Sources.of(self.core.export(folder), block)
        return replace(given, files=(*given.files, self.core.export(folder))) if given.lacks(self.core.top) else given

    def adapter(self, inner: str, ports: Collection[str]) -> str:
        streams = {"pixels": self._fields("s_axis"), "results": self._fields("m_axis")}
        bench = {"name": ADAPTER, "channels": self.channels, "inputs": inputs_of(self.channels)}
        return render(__package__, "axi_lite.v.j2", inner=inner, ports=self.ports, present=ports, **streams, **bench)

    def adapt(self, session: Session) -> "_Bus":
        return _Bus(self, session)

    @cached_property
    def blank(self) -> FrameBatch:
        return FrameBatch.matching(np.zeros((1, *self.interface.design.image.shape), dtype=np.int64))

    def result_beats(self, flags: int) -> int:
        """How many words software must read. The golden model gives only their number."""
        return 1 if flags & MALFORMED else self._result_beats[bool(flags)]

    @cached_property
    def _result_beats(self) -> list[int]:
        core, batches = self.core, (self.blank, replace(self.blank, train=np.array([True])))
        return [len(core.result_columns(core.expect(core.golden(), batch))["tlast"]) for batch in batches]


class _Bus:
    """A simulation of the register block, as one of its core."""

    def __init__(self, wrapper: AxiLite, session: Session) -> None:
        self._wrapper, self._session, self.channels = wrapper, session, wrapper.core.channels
        self._fault: Fault | None = None
        self._reset()

    def _reset(self) -> None:
        self._model, self._counts = RegisterModel(self._wrapper.registers, self._wrapper.interface.state_bits), Counts()

    def play(self, burst: Burst, on_progress: Progress = lambda packets: None) -> Log:
        if self._fault:
            return Log.empty(self.channels, self._fault)
        if burst.reset_cycles:
            self._reset()
        wrapper, choices = self._wrapper, choices_for(burst)
        script, control = Script(wrapper.registers, self._counts), self._model.values["control"]
        software = Software(wrapper.interface, wrapper.stream_bits, wrapper.result_beats, script, control, choices)
        software.run(burst, matching_changes_state=wrapper.core.trains(wrapper.blank))
        self._counts, writes = script.issued, sum(each.data is not None for each in script.accesses)
        packets = {"s_axil_b": writes, "s_axil_r": len(script.accesses) - writes}
        packets["m_axis"] = script.issued.results - script.start.results
        noise = np.random.default_rng(choices.getrandbits(32))
        pauses = random_pauses(noise, _RESPONSE_CHANNELS, choices.choice([0, 0, 0.4, 0.8]) * (writes < 1000))
        pauses |= {name: pattern for name, pattern in burst.pauses.items() if name.endswith("_axis")}
        if "m_ctrl" in burst.pauses and burst.pauses["m_ctrl"].all():  # a reset is to meet a response that waits
            pauses[choices.choice(_RESPONSE_CHANNELS)] = burst.pauses["m_ctrl"]
        share = sum(burst.packets.values()) / sum(packets.values())
        bus_burst = replace(burst, beats=script.beats(choices), packets=packets, pauses=pauses)
        log = self._session.play(bus_burst, lambda count: on_progress(int(count * share)))
        log = self._read(log, script, software.frames)
        self._fault = log.fault
        return log

    def _read(self, log: Log, script: Script, frames: Sequence[Sent]) -> Log:
        responses, faults = list(_responses(log, script)), [_on_the_bus(log, script)]
        events = dict(Log.empty(self.channels, Fault("stopped", None)).events)
        replies: list[Reply] = []
        try:
            events["m_axis"], results = self._results(log.events["m_axis"], responses, frames)
            replies.extend(self._model.follow(responses, results, log.events["irq"]))
        except Violation as violation:
            faults.append(violation.fault)
        pixels, waits = log.events["s_axis"], [log.events[name] for name in _RESPONSE_CHANNELS]
        events["s_axis"] = replace(pixels, cycles=_beat_cycles(frames, pixels.cycles, responses))
        starts = [
            at for at, each in enumerate(a for a in script.accesses if a.data is not None) if each.role == Role.START
        ]
        taken = [log.events[name].cycles for name in ("s_axil_aw", "s_axil_w")]
        asked = taken[0][[at for at in starts if at < min(map(len, taken))]]
        events["s_ctrl"] = Events(asked, {}, offered=asked)
        cycles, values, refusals = np.array(replies, dtype=np.int64).reshape(-1, 3).T
        columns = {"tdata": column(values, self._wrapper.interface.state_bits), "tuser": column(refusals, 1)}
        events["m_ctrl"] = Events(cycles, columns, sum(w.stalls for w in waits), None, any(w.waiting for w in waits))
        first = min(filter(None, faults), key=lambda fault: fault.cycle or 0, default=None)
        return Log(events, first, log.start, log.end)

    def _results(
        self, streamed: Events, responses: Sequence[Response], frames: Sequence[Sent]
    ) -> tuple[Events, list[tuple[int, int]]]:
        """The results from the stream and from STREAM in one, and each frame's flags and last value."""
        wrapper = self._wrapper
        if wrapper.stream_bits:
            streamed = dma.results(wrapper.interface, streamed)
        read = dma.results(wrapper.interface, _words(responses, wrapper))
        cycles = np.append(streamed.cycles, read.cycles)
        columns = {name: np.concatenate([values, read.columns[name]]) for name, values in streamed.columns.items()}
        rows = np.split(np.arange(len(cycles)), [len(streamed.cycles)])
        packets = {
            route: iter(np.split(among, np.flatnonzero(columns["tlast"][among]) + 1))
            for route, among in zip((Route.STREAM, Route.REGISTER), rows, strict=True)
        }
        order: list[Ints] = []
        results: list[tuple[int, int]] = []
        for frame in frames:
            if frame.route == Route.DROPPED:
                results.append((frame.flags, 0 if frame.flags else results[-1][1]))
                continue
            order.append(packet := next(packets[frame.route]))
            if not len(packet) or not columns["tlast"][packet[-1], 0]:
                break
            results.append((int(columns["tuser"][packet[-1], 0]), numbers(columns["tdata"][packet[-1:]])[0]))
        else:
            order += packets[Route.STREAM]
        chosen = np.concatenate([*order, clocks([])])
        columns = {name: values[chosen] for name, values in columns.items()}
        return replace(streamed, cycles=np.maximum.accumulate(cycles[chosen]), columns=columns), results


def _responses(log: Log, script: Script) -> Iterator[Response]:
    """In the order of the script, up to the first access that has none."""
    aw, w, b, r = (log.events[f"s_axil_{name}"] for name in ("aw", "w", "b", "r"))
    count = min(len(aw.cycles), len(w.cycles))
    asked = np.append(np.maximum(aw.cycles[:count], w.cycles[:count]), np.full(len(b.cycles), log.end))
    writes = zip(asked.tolist(), b.cycles.tolist(), b.numbers("resp").tolist(), [0] * len(b.cycles), strict=False)
    reads = zip([0] * len(r.cycles), r.cycles.tolist(), *(r.numbers(n).tolist() for n in ("resp", "data")), strict=True)
    for access in script.accesses:
        if (answer := next(reads if access.data is None else writes, None)) is None:
            return
        yield Response(access, *answer)


def _words(responses: Sequence[Response], wrapper: AxiLite) -> Events:
    """What was read from STREAM, as a DMA would have got it."""
    status, rows, flags = wrapper.registers["status"].layout, [], 0
    for response in responses:
        if response.access.role == Role.FLAGS:
            flags = response.data
        elif response.access.role == Role.WORD and response.access.data is None:
            rows.append(
                (response.cycle, response.data, flags >> status["last"].offset, flags >> status["flags"].offset)
            )
    cycles, data, last, user = np.array(rows, dtype=np.int64).reshape(-1, 4).T
    fields = {"tdata": (data, 32), "tkeep": (-np.ones_like(data), 4), "tlast": (last, 1), "tuser": (user, len(Flag))}
    return Events(cycles, {name: column(*field) for name, field in fields.items()})


def _beat_cycles(frames: Sequence[Sent], words: Ints, responses: Sequence[Response]) -> Ints:
    """When each of the core's beats went in, taking the words of its frame as evenly spread."""
    accesses = clocks([each.cycle for each in responses] if any(f.route == Route.REGISTER for f in frames) else [])
    parts = [clocks([])]
    for frame in (frame for frame in frames if frame.beats):
        cycles, span = words if frame.route == Route.STREAM else accesses, frame.carriers
        chosen = span.start + np.arange(frame.beats) * (len(span) - 1) // max(1, frame.beats - 1)
        parts.append(cycles[chosen[chosen < len(cycles)]])
        if span.stop > len(cycles):
            break
    return np.concatenate(parts)


def _on_the_bus(log: Log, script: Script) -> Fault | None:
    """A bench's fault in the bus's own terms, or an answer that nothing asked for."""
    fault, writes = log.fault, sum(each.data is not None for each in script.accesses)
    for name, owed in zip(_RESPONSE_CHANNELS, (writes, len(script.accesses) - writes), strict=True):
        for cycle in log.events[name].cycles[owed : owed + 1]:
            return Fault("stopped", int(cycle), detail=f"{name}valid gave a response that nothing had asked for")
    if fault and fault.kind == "hang" and not fault.channel:
        stuck = script.accesses[sum(1 for _ in _responses(log, script)) :][:1]
        beats, results = len(log.events["s_axis"].cycles), len(log.events["m_axis"].packet_ends)
        beats, results = script.start.beats + beats, script.start.results + results
        if stuck and stuck[0].after.beats <= beats and stuck[0].after.results <= results:
            return Fault("stopped", fault.cycle, detail=f"the bus hung (timed out) in {stuck[0]}")
    if fault and fault.channel and not fault.channel.endswith("_axis"):
        reason = re.sub(r"(s_axil_[a-z]+)_t?", r"\1", fault.reason).replace("irq_data", "irq")
        return Fault("stopped", fault.cycle, detail=re.sub(r"\bT(READY|VALID)", r"\1", reason))
    return fault
