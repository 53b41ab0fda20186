"""Comparing a trace with a waveform dump of the top module's ports, from any simulator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.compare import Comparison, Mismatch, compare_traces
from htmtwin.design import PipelineDesign, require_kind
from htmtwin.design.loading import with_keys
from htmtwin.errors import InputError
from htmtwin.hdl.interface import MALFORMED, Interface, padded_bits
from htmtwin.hdl.top import build_interface
from htmtwin.sim.observed import PORT_CHECKS, StageRows, Stages, frames_finished, observe, records
from htmtwin.sim.protocol import Channel, Events, Fault, Log
from htmtwin.sim.simulator import channels_of, check_ports
from htmtwin.sim.waveform import Dump
from htmtwin.trace import Trace, read_trace


@dataclass(frozen=True)
class Recording:
    """What a dump shows: the transfers on the ports that were read, and each rule of theirs that was broken."""

    interface: Interface
    channels: Sequence[Channel]
    log: Log
    breaches: list[Mismatch]


def diff_dump(
    trace: Path, dump: Path, stages: Sequence[str] | None = None, scope: str | None = None, *, dump_first: bool = False
) -> Comparison:
    """Compare a trace with a dump, which is the actual side unless `dump_first`.

    Only the trace ports of `stages` need to be in the dump. `scope` picks one of several instances.
    """
    with read_trace(trace) as listed:
        recording = _record(Dump(dump, scope), listed.design, stages)
        flags = _flags_owed(recording)
        observed = observe(recording.interface, recording.log, flags & MALFORMED != 0)
        lengths = listed.design.stage_lengths
        present = tuple(stage for stage in lengths if len(observed[stage].frames))
        seen = Trace(listed.design, present, records(observed, lengths, 0))
        comparison = compare_traces(*((seen, listed) if dump_first else (listed, seen)), stages)
    # An X is read as 0, so it goes before the mismatches that this may have caused.
    verdict = Comparison()
    for breach in sorted(recording.breaches, key=lambda breach: breach.cycle or 0):
        verdict.fail(breach)
    verdict.absorb(comparison)
    _check_bookkeeping(recording, observed, flags, verdict)
    return verdict


def _record(dump: Dump, design: PipelineDesign, stages: Sequence[str] | None) -> Recording:
    widths = dump.widths
    interface = build_interface(_with_lanes_of(dump, design))
    every = channels_of(interface)
    needed = {trace.name for trace in interface.pooler_and_memory_traces if not stages or trace.stage in stages}
    channels = [
        channel
        for channel in every
        if not stages or channel.kind != "tap" or channel.name in needed or channel.ports.keys() <= widths.keys()
    ]
    check_ports(widths, channels, f"{dump.scope} in {dump.path}")
    running, breaches = _running(dump)
    events = {channel.name: _events(dump, channel, running, breaches) for channel in channels}
    absent = Log.empty(every, Fault("stopped", None)).events
    return Recording(interface, channels, Log(absent | events), breaches)


def _with_lanes_of(dump: Dump, design: PipelineDesign) -> PipelineDesign:
    """A trace is the same at any number of lanes, so the dump's own count stands."""
    width = dump.widths["s_axis_tdata"]
    lanes, spare = divmod(width, padded_bits(design.image.bits))
    if spare or design.image.width % lanes:
        raise InputError(
            f"s_axis_tdata is {width} bits wide in {dump.path}, which no number of lanes of this design gives"
        )
    return require_kind(with_keys(design, {"hardware.lanes": lanes}), PipelineDesign)


def _running(dump: Dump) -> tuple[Bools, list[Mismatch]]:
    """The clocks that count: those outside reset, less the idle ones before the first reset."""
    reset = dump.sample("rst")
    running = ~reset.high
    before = slice(int(np.argmax(reset.high)))
    sources = (dump.sample(f"{name}_tvalid").high & dump.sample(f"{name}_tready").high for name in ("s_axis", "s_ctrl"))
    if not any(taken[before].any() for taken in sources):
        running[before] = False
    return running, _first(running & ~reset.known, None, "X or Z on rst", "x")


def _events(dump: Dump, channel: Channel, running: Bools, breaches: list[Mismatch]) -> Events:
    ports = {name.removeprefix(f"{channel.name}_"): dump.sample(name) for name in channel.ports}
    strobes = ("valid", "done") if channel.kind == "tap" else ("tvalid", "tready")
    valid, second = (ports[name].high & running for name in strobes)
    for name, port in ports.items():
        # TREADY of a sink is the bench's, and means nothing until a beat is offered.
        always = name in strobes and (name, channel.kind) != ("tready", "sink")
        unknown = (running if always else valid) & ~port.known
        breaches += _first(unknown, channel, f"X or Z on {channel.name}_{name}", "x")
    if channel.kind == "sink":
        waiting = np.flatnonzero((valid & ~second)[:-1] & running[1:])
        broken = np.zeros_like(running)
        broken[waiting + 1] = ~valid[waiting + 1]
        for name in channel.fields:
            broken[waiting + 1] |= np.any(ports[name].taken(waiting) != ports[name].taken(waiting + 1), axis=1)
        breaches += _first(broken, channel, f"{channel.name} changed or withdrew a beat that had not been taken")
    cycles = np.flatnonzero(valid | second if channel.kind == "tap" else valid & second)
    return Events(cycles, {name: ports[name].taken(cycles) for name in channel.fields})


def _first(where: Bools, channel: Channel | None, reason: str, actual: str | None = None) -> list[Mismatch]:
    stage = channel.name.removeprefix("trace_") if channel and channel.kind == "tap" else None
    return [Mismatch(None, stage, None, None, actual, int(cycle), reason) for cycle in np.flatnonzero(where)[:1]]


def _flags_owed(recording: Recording) -> Ints:
    """The flags of the frames that went in, from their lengths and first beats."""
    sent = recording.log.events["s_axis"]
    bounds = np.append(0, np.flatnonzero(sent.numbers("tlast")) + 1)
    user = sent.numbers("tuser")[bounds[:-1]].astype(np.int64)
    return recording.interface.frame_flags(np.diff(bounds), user & 1 == 1, user >> 1)


def _check_bookkeeping(recording: Recording, observed: Stages, flags: Ints, verdict: Comparison) -> None:
    """What a trace does not hold: each frame and command is answered once, and the ports agree with one another."""
    log = recording.log
    sent = log.events["s_axis"]
    if len(sent.cycles) and not sent.numbers("tlast")[-1]:
        verdict.fail(Mismatch(len(flags), None, reason="the dump ends while a frame is going in"))
    read = [channel.name for channel in recording.channels if channel.kind == "tap" or channel.name == "m_axis"]
    for name in read:
        if (finished := frames_finished(log, name)) != len(flags):
            reason = f"{len(flags)} frames went in, but {name} marked the end of {finished}"
            verdict.fail(Mismatch(min(finished, len(flags)), None, reason=reason))
    commands, replies = (len(log.events[name].cycles) for name in ("s_ctrl", "m_ctrl"))
    if commands != replies:
        verdict.fail(Mismatch(None, None, reason=f"{commands} commands went in, but {replies} replies came out"))

    owed = {"flags": StageRows(np.arange(len(flags)), flags[:, None])}
    owed |= {name: observed[name.removeprefix("trace_")] for name in read if name in PORT_CHECKS}
    sizes = dict.fromkeys(owed, 1) | {"trace_score": recording.interface.design.classes}
    ports = Comparison()
    ports.compare_records(records(owed, sizes, 0), records(observed, sizes, 0), sizes)
    if ports.first:
        verdict.fail(replace(ports.first, reason=f"the ports disagree: {ports.first.reason}"), ports.mismatches)
    for frame, values in zip(observed["saturations"].frames, observed["saturations"].values, strict=True):
        if len(values) != 1:
            verdict.fail(Mismatch(int(frame), "saturations", reason=f"a result of {len(values)} beats, not one"))
