"""Comparing a trace with a waveform dump of the top module's ports, from any simulator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.compare import Comparison, Mismatch, compare_traces, locate
from htmtwin.design import PipelineDesign
from htmtwin.design.loading import with_keys
from htmtwin.design.words import WordDesign
from htmtwin.errors import InputError, suggestion
from htmtwin.hdl.cores.words.interface import Contents, WordInterface
from htmtwin.hdl.interface import padded_bits
from htmtwin.kinds import kind_of
from htmtwin.progress import announce
from htmtwin.sim.bench.protocol import Channel, Log, channels_present
from htmtwin.sim.bench.simulator import check_ports
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.cores.words import WordCore
from htmtwin.sim.observed import Stages, frames_finished, records, stage_of
from htmtwin.sim.recording import Recording
from htmtwin.sim.scoreboard import compare_stages
from htmtwin.sim.waveform import Scope, read_scopes
from htmtwin.trace import Trace, read_trace


@dataclass(frozen=True)
class Instance:
    """A scope that has a core's ports, and the channels to read there."""

    scope: Scope
    core: AnyCore
    channels: Sequence[Channel]


def diff_dump(
    trace: Path, dump: Path, stages: Sequence[str] | None = None, scope: str | None = None, *, dump_first: bool = False
) -> Comparison:
    """Compare a trace with a dump, which is the actual side unless `dump_first`.

    Only the trace ports of `stages` need to be in the dump, and no control port. `scope` names the instance to read.
    """
    with read_trace(trace) as listed:
        instance = _find_instance(dump, listed, stages, scope)
        announce(f"Reading the ports of {instance.scope}")
        core, recording = instance.core, Recording(instance.scope.sample, instance.channels)
        sent = core.sent(recording.log) if _sources_are_read(instance) else None
        observed, lengths = core.observe(recording.log, sent), core.design.stage_lengths
        present = tuple(stage for stage in lengths if stage in observed and len(observed[stage].frames))
        seen = Trace(listed.design, present, records(observed, lengths, 0))
        comparison = compare_traces(*((seen, listed) if dump_first else (listed, seen)), stages)
    # An X is read as 0, so it goes before the mismatches that this may have caused.
    verdict = Comparison()
    for breach in recording.breaches:
        verdict.fail(breach)
    verdict.absorb(comparison)
    _check_answered(instance, recording.log, verdict)
    _check_implied(core, observed, core.implied(observed, sent), verdict)
    verdict.first = verdict.first and locate(verdict.first, core.design)
    return verdict


def _find_instance(dump: Path, trace: Trace, stages: Sequence[str] | None, wanted: str | None) -> Instance:
    """The outermost scope with the ports at the design's widths: a core may be right while its wrapper is not."""
    ends, _ = _TOP_MODULES[trace.design.unit]
    landmarks = ("clk", *(f"{stream}_tdata" for stream in ends))
    scopes = {scope.name: scope for scope in read_scopes(dump) if scope.widths.keys() >= set(landmarks)}
    if not scopes:
        raise InputError(f"no scope of {dump} has {', '.join(landmarks)}; dump the top module's ports")
    if wanted is not None and wanted not in scopes:
        raise InputError(f"{dump} has no instance '{wanted}' with the ports; {suggestion(wanted, scopes)}")
    fitting, refusals = [], []
    for scope in scopes.values() if wanted is None else [scopes[wanted]]:
        try:
            fitting.append(_instance(scope, trace, stages))
        except InputError as error:
            refusals.append((sum(name.startswith((*ends, "trace_", "s_ctrl")) for name in scope.widths), error))
    if not fitting:
        raise max(refusals, key=lambda refusal: refusal[0])[1]
    outermost = [one for one in fitting if not any(other.scope.holds(one.scope) for other in fitting)]
    if len(outermost) > 1:
        outermost = [one for one in outermost if not _passes_beats_on(one)] or outermost
    if len(outermost) > 1:
        names = ", ".join(one.scope.name for one in outermost)
        raise InputError(f"{dump} holds several instances; give --scope one of {names}")
    return outermost[0]


def _instance(scope: Scope, trace: Trace, stages: Sequence[str] | None) -> Instance:
    widths = scope.widths
    core = _TOP_MODULES[trace.design.unit][1](trace.design, scope)
    control = (core.control.source, core.control.sink) if core.control else ()

    def wanted(channel: Channel) -> bool:
        if channel.kind != "tap":
            return channel.name in (core.requests, core.results, *control)
        needed = any(port.name == channel.name and stage_of(port) in (stages or trace.stages) for port in core.traces)
        return needed or (not stages and channel.ports.keys() <= widths.keys())

    channels = [replace(channel, optional=channel.name in control) for channel in core.channels if wanted(channel)]
    check_ports(widths, channels, str(scope))
    return Instance(scope, core, channels_present(channels, widths))


def _frame_core(design: PipelineDesign, scope: Scope) -> AnyCore:
    """A trace is the same at any number of lanes, so the dump's own count stands."""
    width = scope.widths["s_axis_tdata"]
    lanes, spare = divmod(width, padded_bits(design.image.bits))
    if spare or design.image.width % lanes:
        raise InputError(f"s_axis_tdata of {scope} is {width} bits wide, which no number of lanes of this design gives")
    return kind_of(design).sim_core(design if lanes == design.lanes else with_keys(design, {"hardware.lanes": lanes}))


def _word_core(design: WordDesign, scope: Scope) -> WordCore:
    """Only its ports matter here, not what it holds."""
    empty = Contents(np.zeros((0, design.length), dtype=np.int64), 0, 0)
    return WordCore(WordInterface(design, padded_bits(design.score_bits)), empty)


# By a design's `unit`: the streams by which its top module is found, and its core for a scope that has them.
_TOP_MODULES: dict[str, tuple[tuple[str, str], Callable[[Any, Scope], AnyCore]]] = {
    "frame": (("s_axis", "m_axis"), _frame_core),
    "word": (("s_word", "m_word"), _word_core),
}


def _sources_are_read(instance: Instance) -> bool:
    """A word stage's scores are not: behind a recognizer they are no port of the top module."""
    core = instance.core
    sources = {stream.name for stream in core.streams if stream.is_input} - {core.control and core.control.source}
    return sources <= {channel.name for channel in instance.channels}


def _passes_beats_on(instance: Instance) -> bool:
    """A FIFO or a register slice has the same ports, and may have the same widths, but gives what it was given."""
    core = instance.core
    events = Recording(instance.scope.sample, instance.channels).log.events
    taken, given = (events[name].columns["tdata"] for name in (core.requests, core.results))
    return len(given) > 0 and np.array_equal(taken[: len(given)], given)


def _check_answered(instance: Instance, log: Log, verdict: Comparison) -> None:
    """Each frame and command is answered once, which a trace does not show."""
    core = instance.core
    sent, count = log.events[core.requests], frames_finished(log, core.requests)
    if len(sent.cycles) and sent.cycles[-1] not in sent.packet_ends:
        verdict.fail(Mismatch(count, None, reason="the dump ends while a frame is going in"))
    for name in (
        channel.name for channel in instance.channels if channel.kind == "tap" or channel.name == core.results
    ):
        if (finished := frames_finished(log, name)) != count:
            reason = f"{count} {core.unit}s went in, but {name} marked the end of {finished}"
            verdict.fail(Mismatch(min(finished, count), None, reason=reason))
    if core.control and core.control.source in log.events:
        commands, replies = (len(log.events[name].cycles) for name in (core.control.source, core.control.sink))
        if commands != replies:
            verdict.fail(Mismatch(None, None, reason=f"{commands} commands went in, but {replies} replies came out"))


def _check_implied(core: AnyCore, observed: Stages, owed: Stages, verdict: Comparison) -> None:
    """Nor does it show that flags fit the frames that went in, or that the ports agree with one another."""
    ports = compare_stages(owed, {name: observed[name] for name in owed}, {name: core.checked[name] for name in owed})
    if ports.first:
        verdict.fail(replace(ports.first, reason=f"the ports disagree: {ports.first.reason}"), ports.mismatches)
