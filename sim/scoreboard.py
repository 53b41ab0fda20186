"""Judging steps: what the bench saw against what the golden model allows."""

from dataclasses import dataclass, replace

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.compare import Comparison, Mismatch, locate
from htmtwin.sim.bench.protocol import HUNG, Fault, Log
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.cores.control import State
from htmtwin.sim.observed import StageRows, Stages, frames_finished, records
from htmtwin.sim.oracle import Expectation, Oracle, same_state
from htmtwin.sim.orders import find_orders, order_matters
from htmtwin.sim.stimulus.steps import Step
from htmtwin.trace import Record

READBACK = "readback"


@dataclass(frozen=True)
class Verdict:
    """A step, what was expected of it, what was seen, and how they compare. `before` is the state that it met."""

    step: Step
    first_frame: int
    before: State
    expected: Stages
    observed: Stages
    replies: Ints
    log: Log
    comparison: Comparison


class Scoreboard:
    """Judges the steps of one run, in order.

    Where the ports leave open in which order frames and commands ran, the hardware may be in any of a few states. All
    are kept, until a later step tells them apart.
    """

    def __init__(self, core: AnyCore) -> None:
        self._core, self.oracle = core, Oracle(core)
        self._other_states: list[State] = []
        self._next_frame = 0

    def judge(self, step: Step, log: Log) -> Verdict:
        """Compare every record, flag, frame boundary and reply of a step."""
        core, oracle = self._core, self.oracle
        observed = core.observe(log, step.frames)
        replies: Ints = np.zeros((0, 2), dtype=np.int64)
        if core.control and (step.commands or len(log.events[core.control.sink].cycles)):
            replies = core.control.replies(step.commands, log.events[core.control.sink])
        if step.reset_cycles and core.reset_clears:
            oracle.reset()
            self._other_states = []
        starts, after_reset = [oracle.snapshot(), *self._other_states], replace(step, reset_cycles=0)
        ways: list[tuple[State, Ints | None]] = [(start, None) for start in starts]
        if order_matters(core, step):
            ways = [*find_orders(core, oracle, starts, step, log, observed, replies)]

        verdicts = []
        ends: list[State] = []
        for start, order in ways:
            oracle.restore(start)
            expectation = oracle.expect(after_reset, order)
            comparison = self._compare(step, expectation, observed, replies, log)
            verdicts.append(
                Verdict(step, self._next_frame, start, expectation.stages, observed, replies, log, comparison)
            )
            if not comparison.mismatches and not any(same_state(oracle.snapshot(), end) for end in ends):
                ends.append(oracle.snapshot())
        if ends:
            oracle.restore(ends[0])
        self._other_states = ends[1:]
        self._next_frame += step.frame_count
        return min(verdicts, key=lambda verdict: verdict.comparison.mismatches)

    def _compare(self, step: Step, expectation: Expectation, observed: Stages, replies: Ints, log: Log) -> Comparison:
        core, fault, expected, owed = self._core, log.fault, expectation.stages, expectation.replies
        # Stopped by a reset or by the bench, the design is not to blame for what was still on its way.
        stopped = bool(step.cut_at or (fault and fault.kind != "hang"))
        if stopped:
            finished = {stage: frames_finished(log, core.channel_of(stage)) for stage in [*expected, *observed]}
            expected, observed = ({s: _before(side[s], finished[s]) for s in side} for side in (expected, observed))
            owed = owed[: len(replies)]
        frames = compare_stages(expected, observed, core.checked, self._next_frame)
        for channel in (core.results, *(trace.name for trace in core.traces)):
            ended = frames_finished(log, channel)
            if ended > step.frame_count or (ended < step.frame_count and not stopped):
                reason = f"{channel} marked the end of {ended} {core.unit}s, not {step.frame_count},"
                frame = self._next_frame + min(ended, step.frame_count)
                frames.fail(Mismatch(frame, self._stage_on(channel), reason=reason))
        comparison = Comparison()
        for part in sorted((frames, self._compare_replies(step, owed, replies, log)), key=_first_cycle):
            comparison.absorb(part)
        if fault:
            self._add_fault(fault, log, comparison)
        if first := comparison.first:
            if first.cycle is None and first.frame is not None and not fault:
                # What is missing was due by the end of its frame's result.
                ends = log.events[core.results].packet_ends[first.frame - self._next_frame :]
                first = replace(first, cycle=int(ends[0]) if len(ends) else log.end - 1)
            comparison.first = locate(first, core.design)
        return comparison

    def _compare_replies(self, step: Step, owed: Ints, replies: Ints, log: Log) -> Comparison:
        comparison, control = Comparison(), self._core.control
        if len(owed) == len(replies) and (owed == replies).all():
            comparison.count(READBACK, len(replies))
            return comparison
        assert control is not None
        found = []
        for position, what in enumerate(("value", "refusal")):
            part, cycles = Comparison(), log.events[control.sink].cycles
            part.compare_pair(Record(0, READBACK, owed[:, position]), Record(0, READBACK, replies[:, position], cycles))
            if (first := part.first) and first.index is not None:
                asked = step.commands if first.index < len(step.commands or ()) else None
                reason = (
                    f"wrong {what} in the reply to {control.describe(asked, first.index) if asked else 'no command'}"
                )
                found.append((first.index, part.mismatches, replace(first, frame=None, reason=reason)))
        comparison.count(READBACK, min(len(owed), len(replies)))
        comparison.fail(min(found, key=lambda each: each[0])[2], max(each[1] for each in found))
        return comparison

    def _stage_on(self, channel: str | None) -> str | None:
        core = self._core
        if core.control and channel in (core.control.source, core.control.sink):
            return READBACK
        return next((stage for stage in core.checked if core.channel_of(stage) == channel), None)

    def _add_fault(self, fault: Fault, log: Log, comparison: Comparison) -> None:
        if fault.kind == "hang" and comparison.first and comparison.first.actual is None:
            comparison.first = replace(comparison.first, reason=f"{HUNG}: {comparison.first.reason}", cycle=fault.cycle)
            return
        is_tap = any(fault.channel == trace.name for trace in self._core.traces)
        ends = log.events[str(fault.channel) if is_tap else self._core.results].packet_ends
        frame = self._next_frame + (len(ends) if fault.cycle is None else int(np.searchsorted(ends, fault.cycle)))
        actual, reason = "x" if fault.kind == "unknown" else None, fault.reason
        comparison.fail(Mismatch(frame, self._stage_on(fault.channel), actual=actual, cycle=fault.cycle, reason=reason))


def compare_stages(expected: Stages, observed: Stages, lengths: dict[str, int], first_frame: int = 0) -> Comparison:
    """Compare all records of some frames. `lengths` gives the stages in order, with the length of each."""
    comparison = Comparison()
    wanted, seen = ({s: rows for s, rows in side.items() if len(rows.frames)} for side in (expected, observed))
    if wanted.keys() == seen.keys() and all(_equal(rows, wanted[stage]) for stage, rows in seen.items()):
        for stage, rows in seen.items():
            comparison.count(stage, np.size(rows.values))
    else:
        order = lengths | dict.fromkeys((wanted.keys() | seen.keys()) - lengths.keys(), 0)
        comparison.compare_records(records(wanted, order, first_frame), records(seen, order, first_frame), order)
    return comparison


def _equal(seen: StageRows, wanted: StageRows) -> bool:
    """The usual case, a whole array at a time."""
    if isinstance(seen.values, list) or not np.array_equal(seen.frames, wanted.frames):
        return False
    return np.array_equal(seen.values, wanted.values)


def _before(rows: StageRows, frame: int) -> StageRows:
    count = int(np.searchsorted(rows.frames, frame))
    return replace(rows, frames=rows.frames[:count], values=rows.values[:count])


def _first_cycle(comparison: Comparison) -> float:
    return np.inf if comparison.first is None or comparison.first.cycle is None else comparison.first.cycle
