"""Reading records out of a bench's log. Nothing here knows the golden model."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.hdl.interface import MALFORMED, Flag, Interface, TracePort, value_dtype
from htmtwin.sim.bench.protocol import Events, Log
from htmtwin.trace import Record


@dataclass(frozen=True)
class StageRows:
    """One stage's records in a step. `frames` count from the step's first; `cycles(row)` dates each value."""

    frames: Ints
    values: Ints | list[Ints]
    cycles: Callable[[int], Ints | None] = lambda row: None

    def of_frame(self, frame: int) -> Ints | None:
        row = int(np.searchsorted(self.frames, frame))
        return self.values[row] if row < len(self.frames) and self.frames[row] == frame else None


Stages = dict[str, StageRows]


def records(stages: Mapping[str, StageRows], order: Mapping[str, int], first_frame: int) -> Iterator[Record]:
    """The records of the stages in `order`, by frame and then in that order."""
    places = [
        (int(frame), rank, row, stage)
        for rank, stage in enumerate(order)
        if stage in stages
        for row, frame in enumerate(stages[stage].frames)
    ]
    for frame, _, row, stage in sorted(places):
        yield Record(first_frame + frame, stage, stages[stage].values[row], stages[stage].cycles(row))


def observe(interface: Interface, log: Log, malformed: Bools) -> Stages:
    """Every record on the ports that the log has.

    `malformed` marks the frames that were sent so, whose early stages mean nothing.
    """
    stages = _results(interface, log.events["m_axis"])
    for trace in interface.traces:
        if trace.name in log.events:
            stages[stage_of(trace)] = _tap(trace, log.events[trace.name], malformed)
    return stages


def stage_of(trace: TracePort) -> str:
    """A port that repeats a part of the result is checked under its own name, and is not part of a trace."""
    return trace.name if trace.repeats_result else trace.stage


def joined(parts: Iterable[tuple[int, Stages]]) -> Stages:
    """The expected records of successive runs of frames, each given with the number of its first."""
    runs: dict[str, list[tuple[Ints, Any]]] = defaultdict(list)
    for first, stages in parts:
        for stage, rows in stages.items():
            runs[stage].append((rows.frames + first, rows.values))
    return {
        stage: StageRows(*(each[0] if len(each) == 1 else map(np.concatenate, zip(*each, strict=True))))
        for stage, each in runs.items()
    }


def frames_finished(log: Log, channel: str) -> int:
    """How many frames have left a trace port or a result stream."""
    return len(log.events[channel].packet_ends)


def _tap(trace: TracePort, events: Events, malformed: Bools) -> StageRows:
    valid, done = events.numbers("valid") != 0, events.numbers("done") != 0
    frame = np.cumsum(done) - done
    if trace.speculative and malformed.any():
        valid &= ~np.isin(frame, np.flatnonzero(malformed))
    kept = slice(None) if valid.all() else valid
    counts = np.bincount(frame[kept])
    frames = np.flatnonzero(counts)
    counts, cycles = counts[frames], events.cycles[kept]
    ends = np.cumsum(counts)
    beats = trace.unpack(events.columns["data"][kept])

    def value_cycles(row: int) -> Ints:
        span = slice(ends[row] - counts[row], ends[row])
        return trace.value_cycles(cycles[span], beats[span])

    return StageRows(frames, trace.records(beats, counts), value_cycles)


def _results(interface: Interface, events: Events) -> Stages:
    values = events.columns["tdata"].view(value_dtype(interface.result_bits, interface.score_signed))[:, 0]
    user = events.numbers("tuser").astype(np.int64)
    # Beats after the last TLAST make one more result, so that they are not lost.
    ends = np.union1d(np.flatnonzero(events.numbers("tlast")), np.arange(len(values))[-1:]) + 1
    starts = np.append(0, ends)[:-1]
    frames = np.arange(len(ends))
    flags = user[starts]
    flags[np.searchsorted(ends, np.flatnonzero(user != flags.repeat(ends - starts)), side="right")] = -1
    design = interface.design
    one_beat = MALFORMED | (Flag.TRAIN if "saturations" in design.result_lengths(train=True) else 0)
    answered = user[starts] & one_beat == 0

    def rows(chosen: Bools, first: Ints, beyond: Ints) -> StageRows:
        first, beyond = first[chosen], beyond[chosen]
        lengths = np.unique(beyond - first)
        if len(lengths) == 1:
            found: Ints | list[Ints] = values[first[:, None] + np.arange(lengths[0])]
        else:
            found = [values[start:end] for start, end in zip(first, beyond, strict=True)]
        return StageRows(frames[chosen], found, lambda row: events.cycles[first[row] : beyond[row]])

    # The stages are counted back from TLAST, so a result of the wrong length shows in the first.
    later = np.cumsum([0, *reversed(design.result_lengths(train=False).values())])[-2::-1]
    edges = [starts, *(np.maximum(starts, ends - beats) for beats in later)]
    return {
        **{stage: rows(answered, *edges[at : at + 2]) for at, stage in enumerate(design.result_stages)},
        "flags": StageRows(frames, flags[:, None], lambda row: events.cycles[starts[row : row + 1]]),
        "saturations": rows(~answered, starts, ends),
    }
