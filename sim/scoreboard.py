"""Judging one step: what the bench saw against what the golden model expects."""

from dataclasses import dataclass, replace

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.compare import Comparison, Mismatch
from htmtwin.hdl.interface import Interface
from htmtwin.sim.observed import PORT_CHECKS, StageRows, Stages, frames_finished, observe, records
from htmtwin.sim.oracle import Expectation
from htmtwin.sim.protocol import Fault, Log
from htmtwin.sim.steps import Commands, Step
from htmtwin.trace import Record

READBACK = "readback"


@dataclass(frozen=True)
class Verdict:
    """A step, what was expected of it, what was seen, and how they compare. `replies` are the values read."""

    step: Step
    first_frame: int
    expected: Stages
    observed: Stages
    replies: Ints
    log: Log
    comparison: Comparison


def judge(interface: Interface, step: Step, expectation: Expectation, log: Log, first_frame: int) -> Verdict:
    """Compare every record, flag, frame boundary and reply of a step."""
    comparison, observed = Comparison(), {}
    replies = _replies(interface, step.commands, log)
    if not step.cut_after:
        malformed = step.frames.malformed(interface) if step.frames else np.zeros(0, dtype=bool)
        observed = observe(interface, log, malformed)
        if not _all_equal(expectation.stages, observed, comparison):
            _compare_records(interface, expectation.stages, observed, log, first_frame, comparison)
        if log.fault is None or log.fault.kind == "hang":
            _check_frame_ends(interface, log, step.frame_count, first_frame, comparison)
            _check_replies(interface, step.commands, expectation.replies, replies, log, comparison)
    if log.fault:
        _add_fault(log.fault, log, first_frame, comparison)
    return Verdict(step, first_frame, expectation.stages, observed, replies[:, 0], log, comparison)


def _all_equal(expected: Stages, observed: Stages, comparison: Comparison) -> bool:
    """The usual case, a whole array at a time."""
    seen = {stage: rows for stage, rows in observed.items() if len(rows.frames)}
    if seen.keys() != expected.keys():
        return False
    for stage, rows in seen.items():
        if isinstance(rows.values, list) or not np.array_equal(rows.frames, expected[stage].frames):
            return False
        if not np.array_equal(rows.values, expected[stage].values):
            return False
    for stage, rows in seen.items():
        comparison.count(stage, np.size(rows.values))
    return True


def _compare_records(
    interface: Interface, expected: Stages, observed: Stages, log: Log, first_frame: int, comparison: Comparison
) -> None:
    design = interface.design
    lengths = design.stage_lengths | dict.fromkeys(PORT_CHECKS, 1) | {"trace_score": design.classes}
    if log.fault and log.fault.kind != "hang":
        # The bench stopped the design, which is not to blame for the frames that were still on their way.
        taps = {trace.stage: trace.name for trace in interface.pooler_and_memory_traces} | {
            name: name for name in log.events
        }
        finished = {stage: frames_finished(log, taps.get(stage, "m_axis")) for stage in lengths}
        expected, observed = (
            {s: _before(rows, finished[s]) for s, rows in side.items()} for side in (expected, observed)
        )
    comparison.compare_records(
        records(expected, lengths, first_frame), records(observed, lengths, first_frame), lengths
    )


def _before(rows: StageRows, frame: int) -> StageRows:
    count = int(np.searchsorted(rows.frames, frame))
    return replace(rows, frames=rows.frames[:count], values=rows.values[:count])


def _check_frame_ends(interface: Interface, log: Log, frames: int, first_frame: int, comparison: Comparison) -> None:
    for channel in ("m_axis", *(trace.name for trace in interface.traces)):
        if (finished := frames_finished(log, channel)) != frames:
            reason = f"{channel} marked the end of {finished} frames, not {frames},"
            comparison.fail(Mismatch(first_frame + min(finished, frames), _stage_of(channel), reason=reason))


def _replies(interface: Interface, commands: Commands | None, log: Log) -> Ints:
    """(value, refused) of each reply; a value is signed if what its command addressed is."""
    events = log.events["m_ctrl"]
    values = events.numbers("tdata").astype(np.int64)
    addresses = commands.addresses[: len(values)] if commands else values[:0]
    for array in interface.state:
        if array.signed and len(addresses):
            signed = np.flatnonzero(np.isin(addresses, array.addresses))
            values[signed] -= values[signed] >> (interface.state_bits - 1) << interface.state_bits
    return np.stack([values, events.numbers("tuser")], axis=1)


def _check_replies(
    interface: Interface, commands: Commands | None, expected: Ints, actual: Ints, log: Log, comparison: Comparison
) -> None:
    for position, what in enumerate(("value", "refusal")):
        found = Comparison()
        cycles = log.events["m_ctrl"].cycles
        found.compare_pair(Record(0, READBACK, expected[:, position]), Record(0, READBACK, actual[:, position], cycles))
        if first := found.first:
            assert first.index is not None
            asked = commands is not None and first.index < len(commands)
            subject = _describe(interface, int(commands.addresses[first.index])) if commands and asked else "no command"
            found.first = replace(first, frame=None, reason=f"wrong {what} in the reply for {subject}")
        if position:  # a reply counts as one value
            found.stage_values.clear()
        comparison.absorb(found)


def _describe(interface: Interface, address: int) -> str:
    for array in interface.state:
        for place in np.argwhere(array.addresses == address):
            return f"{array.name}{place.tolist()}"
    return f"address {address}"


def _stage_of(channel: str | None) -> str | None:
    names: dict[str | None, str | None] = {
        None: None,
        "m_axis": "score",
        "m_ctrl": READBACK,
        "s_ctrl": READBACK,
        "s_axis": None,
    }
    return names.get(channel, channel if channel in PORT_CHECKS else str(channel).removeprefix("trace_"))


def _add_fault(fault: Fault, log: Log, first_frame: int, comparison: Comparison) -> None:
    if fault.kind == "hang" and comparison.first and comparison.first.actual is None:
        reason = f"the design hung (timed out): {comparison.first.reason}"
        comparison.first = replace(comparison.first, reason=reason, cycle=fault.cycle)
        return
    reason = {
        "hang": "the design hung (timed out)",
        "unknown": f"X or Z on {fault.detail}",
        "handshake": f"{fault.channel} changed or withdrew a beat that had not been taken",
        "stopped": fault.detail,
    }[fault.kind]
    channel = fault.channel if fault.channel and fault.channel.startswith("trace_") else "m_axis"
    frame = first_frame + frames_finished(log, channel)
    actual = "x" if fault.kind == "unknown" else None
    comparison.fail(Mismatch(frame, _stage_of(fault.channel), actual=actual, cycle=fault.cycle, reason=reason))
