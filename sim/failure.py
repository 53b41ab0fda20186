"""A failed step in plain words, and its records as traces."""

from collections.abc import Container, Iterable
from dataclasses import replace

from htmtwin.compare import Mismatch
from htmtwin.sim.bench.protocol import HUNG
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.observed import frames_finished, records
from htmtwin.sim.result import Failure
from htmtwin.sim.scoreboard import READBACK, Verdict
from htmtwin.trace import Staged, TraceWriter


def explain(core: AnyCore, verdict: Verdict) -> Failure:
    """What was being sent when a step failed, and what came back."""
    step, first = verdict.step, verdict.comparison.first
    assert first is not None
    failure = Failure("the traffic" if step.frames or step.commands else "the idle design", "", step.name)
    fault = verdict.log.fault
    failure.cut_short = bool(step.cut_at or (fault and fault.kind != "hang"))
    if fault and fault.kind == "reset":
        return replace(failure, sent="a reset", outcome=f"left {fault.channel}_tvalid high after its first clock")
    if fault and fault.cycle is None and first.reason == fault.detail:
        return replace(failure, outcome=_outcome(first))
    if first.stage == READBACK:
        index = len(verdict.replies) if first.index is None else first.index
        if core.control and step.commands and index < len(step.commands):
            return replace(failure, sent=core.control.describe(step.commands, index), outcome=_reply_outcome(first))
        extra = first.index is not None
        return replace(failure, outcome="gave a reply that no command had asked for" if extra else _outcome(first))
    frame = (first.frame or 0) - verdict.first_frame
    if not 0 <= frame < step.frame_count:
        extra = first.actual is not None or "marked the end" in first.reason
        stray = f"gave more on {core.channel_of(first.stage or '')} than the {step.frame_count} {core.unit}(s) sent"
        return replace(failure, outcome=stray if extra and first.actual != "x" else _outcome(first))
    answered = frame < frames_finished(verdict.log, core.results)
    contrast = core.contrast(verdict.expected, verdict.observed, frame) if answered else None
    return replace(failure, sent=core.describe(step.frames, frame), outcome=contrast or _outcome(first), frame=frame)


def _outcome(first: Mismatch) -> str:
    if first.reason.startswith(HUNG):
        return f"timed out waiting for {'its result' if first.stage in (None, 'flags') else first.stage}; see --timeout"
    if first.index is None:
        return f"ended in a fault: {first.reason.rstrip(',')}"
    if first.reason == "different value":
        place = f" at {first.by_axis}" if first.position else f" at index {first.index}" * bool(first.index)
        return f"gave {first.actual} for {first.stage}{place}, expected {first.expected}"
    return {
        "extra record": f"gave a record of {first.stage}, expected none",
        "missing record": f"gave no record of {first.stage}",
    }.get(first.reason, f"gave too {'few' if first.actual is None else 'many'} values for {first.stage}")


def _reply_outcome(first: Mismatch) -> str:
    if first.index is None or first.reason.startswith(HUNG):
        return "timed out waiting for its reply; see --timeout" if first.reason.startswith(HUNG) else _outcome(first)
    if first.actual is None:
        return "got no reply"
    if first.reason.startswith("wrong refusal"):
        return "was refused" if first.actual else "was not refused"
    return f"gave {first.actual}, expected {first.expected}"


def write_records(
    design: Staged,
    verdict: Verdict,
    writers: Iterable[TraceWriter],
    *,
    first_frame: int | None = None,
    frames: Container[int] | None = None,
) -> None:
    """Append a step's expected records to the first trace and those observed to the second; all, or of `frames`."""
    for writer, stages in zip(writers, (verdict.expected, verdict.observed), strict=False):
        found = records(stages, design.stage_lengths, verdict.first_frame if first_frame is None else first_frame)
        writer.write(record for record in found if frames is None or record.frame in frames)
