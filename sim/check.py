"""One whole check of any core in a built simulation: the workload, the state read back, and random traffic."""

import functools
import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.errors import InputError, MissingTool
from htmtwin.hdl.interface import Operation
from htmtwin.progress import progress_bar
from htmtwin.sim.bench.protocol import Burst, Channel, Log
from htmtwin.sim.bench.simulator import Session
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.cores.control import State
from htmtwin.sim.derived import derive_cases
from htmtwin.sim.failure import explain, write_records
from htmtwin.sim.result import CORNERS, DERIVED, LONG_RUNS, READ_BACK, WORKLOAD, CheckResult
from htmtwin.sim.scoreboard import Scoreboard, Verdict
from htmtwin.sim.stimulus.kinds import traffic_for
from htmtwin.sim.stimulus.steps import FIRST_RESET_CYCLES, Commands, Step, random_pauses
from htmtwin.trace import TraceWriter, stages_present, write_trace

TRACES = ("golden.jsonl", "hardware.jsonl")
FRAMES_AROUND_MISMATCH = 2
STEPS_REMEMBERED = 16
# More simulations pay for their loading only from this many steps of test frames.
STEPS_WORTH_SHARING = 8
# Few enough that a wrong value is not found minutes late.
READS_A_STEP = 2048
LAST_SETTLE_CYCLES = 1000

Progress = Callable[[int], object]


@dataclass(frozen=True)
class Options:
    """How to check. `stalls` is the share of clocks on which the workload's streams pause.

    Random traffic follows the workload: `corner_rounds` of it, or with None, as much as its coverage takes and
    then the cases derived from the design. `timeout` is the number of clocks after which a silent design has hung.
    `jobs` simulations share the test frames, in steps of `batch` frames. A `slow` simulator gets the long runs and
    the derived cases only of a small design.
    """

    seed: int = 0
    stalls: float = 0.0
    corner_rounds: int | None = None
    timeout: int | None = None
    batch: int | None = None
    jobs: int = field(default_factory=lambda: os.cpu_count() or 1)
    traces: Literal["all", "mismatch"] = "mismatch"
    show_progress: bool = False
    slow: bool = False

    def but(self, **changes: Any) -> "Options":
        return replace(self, **changes)


class Player(Protocol):
    """A running bench."""

    @property
    def channels(self) -> Sequence[Channel]: ...

    def play(self, burst: Burst, on_progress: Progress = ...) -> Log: ...


class Startable(Protocol):
    def start(self) -> AbstractContextManager[Player]: ...


def _begin(player: Player, burst: Burst) -> Callable[[Progress], Log]:
    """Start a burst if the bench has a process of its own, and give what waits for its end."""
    if isinstance(player, Session):
        player.begin(burst)
        return player.finish
    return lambda on_progress: player.play(burst, on_progress)


def _advance(bar: Any, done: int, more: int = 0) -> None:
    bar.update(max(0, done + more - bar.n))


class Check:
    """Drives a simulation and the golden model through the same steps, up to the first that fails.

    Afterwards `recent` holds the last steps with the state that each met, and `failed` any failing verdict.
    `on_step` is shown each step, with its part of the check and its log, just before the scoreboard judges it.
    """

    def __init__(
        self,
        core: AnyCore,
        simulator: Startable,
        options: Options = Options(),
        on_step: Callable[[str, Step, Log, Scoreboard], object] = lambda *seen: None,
    ) -> None:
        self.core, self._simulator, self._options, self._on_step = core, simulator, options, on_step
        self.recent: deque[tuple[State, Step]] = deque(maxlen=STEPS_REMEMBERED)
        self.failed: Verdict | None = None
        self._result = CheckResult()

    def run(self, workload: Any, out: Path | None = None) -> CheckResult:
        """Check the workload, then the state, then random traffic. The workload's traces go to `out`."""
        if not sum(self.core.counts(workload)):
            raise InputError(f"there are no {self.core.unit}s to run, so nothing would be checked")
        result, options = self._result, self._options
        with self._started():
            if (state := self.core.preload(workload, options.seed)) is not None and not self.failed:
                self._load([self._session], self._scoreboard.oracle.snapshot(), state)
            result.workload_values = 0
            self._workload(workload, out)
            if self.core.control and not self.failed:
                self._read_state()
            if options.corner_rounds == 0:
                result.skipped.append(CORNERS)
                result.skipped += self.core.untried(workload)
            elif not self.failed:
                self._traffic(workload)
            if not self.failed:
                idle = Step(settle=min(self.core.max_stall_cycles, LAST_SETTLE_CYCLES) + (result.latency_cycles or 0))
                self._play(idle, WORKLOAD if options.corner_rounds == 0 else CORNERS)
        return result

    def run_traffic(self, workload: Any) -> CheckResult:
        """Check the random traffic alone. It takes a few frames from the workload."""
        with self._started():
            if not self.failed:
                self._traffic(workload)
        return self._result

    def run_steps(self, steps: Iterable[Step], part: str) -> CheckResult:
        """Check these steps alone, after a reset."""
        with self._started():
            for step in itertools.takewhile(lambda _: not self.failed, steps):
                self._play(step, part)
        return self._result

    def _started(self) -> ExitStack:
        with ExitStack() as stack:
            self._session = stack.enter_context(self._simulator.start())
            if len(self._session.channels) < len(self.core.channels):
                self.core = self.core.without_control()
            self._scoreboard, self._result.skipped = Scoreboard(self.core), self.core.skipped
            self._result.state_size = len(self.core.control.addresses) if self.core.control else 0
            self._play(Step(reset_cycles=FIRST_RESET_CYCLES), "reset")
            self._stack = stack.pop_all()
        return self._stack

    def _play(self, step: Step, part: str, on_progress: Progress = lambda packets: None) -> Verdict:
        (verdict,) = self._play_all([step], part, [self._session], on_progress)
        return verdict

    def _play_all(
        self, steps: Iterable[Step], part: str, sessions: Sequence[Player], on_progress: Progress = lambda packets: None
    ) -> Iterator[Verdict]:
        """Deal steps out to the sessions in turn. While they run, the steps before them are judged.

        A wrong value ends this only if whole traces are not wanted; a fault, after which a bench is over, always does.
        """
        start, steps = time.perf_counter(), iter(steps)
        running: list[tuple[Step, Callable[[Progress], Log]]] = []
        while (following := list(itertools.islice(steps, len(sessions)))) or running:
            bursts = [self.core.burst(step, self._options.timeout) for step in following]
            finished = [(step, finish(on_progress)) for step, finish in running]
            if self.failed and self._options.traces != "all":
                break
            if any(log.fault for _, log in finished):
                steps, following = iter(()), []
            running = list(zip(following, map(_begin, sessions, bursts[: len(following)]), strict=True))
            yield from (self._judge(step, log, part) for step, log in finished)
        self._result.sim_seconds += time.perf_counter() - start

    def _judge(self, step: Step, log: Log, part: str) -> Verdict:
        self._on_step(part, step, log, self._scoreboard)
        result, verdict = self._result, self._scoreboard.judge(step, log)
        result.comparison.absorb(verdict.comparison)
        if not self.failed:
            self.recent.append((verdict.before, step))
            if verdict.comparison.mismatches:
                self.failed, result.failed_in, result.failure = verdict, part, explain(self.core, verdict)
        return verdict

    def _workload(self, workload: Any, out: Path | None) -> None:
        result, design, counts = self._result, self.core.design, self.core.counts(workload)
        stages = [stage for stage in stages_present(design, *counts) if stage in self.core.checked]
        keep_all = self._options.traces == "all"
        kept: dict[str, list[Any]] = {"score": [], "winner": []}
        with ExitStack() as stack:
            show = self._options.show_progress
            bar = stack.enter_context(progress_bar("Simulating", sum(counts), self.core.unit, show=show))

            def writers() -> list[TraceWriter]:
                frames = counts if keep_all else None
                return [stack.enter_context(write_trace(out / name, design, stages, frames)) for name in TRACES if out]

            whole = writers() if keep_all else []
            for verdict in self._workload_verdicts(workload, lambda done: _advance(bar, result.frames, done)):
                self._tally(verdict, training=result.frames < counts[0])
                _advance(bar, result.frames)
                write_records(design, verdict, whole)
                if verdict is self.failed and (first := verdict.comparison.first) and not keep_all:
                    around = first.frame or verdict.first_frame
                    near = range(around - FRAMES_AROUND_MISMATCH, around + FRAMES_AROUND_MISMATCH + 1)
                    write_records(design, verdict, writers(), frames=near)
                for stage in kept.keys() & verdict.observed.keys():
                    kept[stage] += list(verdict.observed[stage].values)
        if not self.failed:
            result.scores = np.array(kept["score"], dtype=np.int64) if kept["score"] else None
            result.winners = np.concatenate(kept["winner"]) if kept["winner"] else None

    def _workload_verdicts(self, workload: Any, on_progress: Progress) -> Iterator[Verdict]:
        core, options, random = self.core, self._options, np.random.default_rng(self._options.seed)
        streams = [stream.name for stream in core.streams]
        for trains, batches in itertools.groupby(core.batches(workload, options.batch), core.trains):
            steps = (Step(batch, pauses=random_pauses(random, streams, options.stalls)) for batch in batches)
            sessions, first = [self._session], next(steps)
            if not trains and core.counts(workload)[1] >= STEPS_WORTH_SHARING * first.frame_count:
                sessions += self._clones(options.jobs - 1)
            before = self._result.sim_seconds
            yield from self._play_all(itertools.chain([first], steps), WORKLOAD, sessions, on_progress)
            self._result.frame_seconds += self._result.sim_seconds - before
            if self.failed and self.failed.log.fault:
                return

    def _clones(self, count: int) -> list[Player]:
        """More simulations, loaded through their ports with the state that the first one has learned."""
        if count == 0 or self.failed or not self.core.control or (state := self._read_state()) is None:
            return []
        sessions = [self._stack.enter_context(self._simulator.start()) for _ in range(count)]
        self._load(sessions, self.core.golden().state, state, FIRST_RESET_CYCLES)
        return sessions

    def _load(self, sessions: Sequence[Player], before: State, after: State, reset_cycles: int = 0) -> None:
        assert self.core.control is not None
        step = Step(commands=self.core.control.writes(before, after), reset_cycles=reset_cycles)
        list(self._play_all([step] * len(sessions), "loading the state", sessions))

    def _tally(self, verdict: Verdict, *, training: bool) -> None:
        core, result = self.core, self._result
        requests, results = (verdict.log.events[name] for name in (core.requests, core.results))
        result.frames += verdict.step.frame_count
        values = sum(verdict.comparison.stage_values[stage] for stage in core.design.stage_lengths)
        result.workload_values = (result.workload_values or 0) + values
        result.input_stalls += requests.stalls
        result.output_stalls += results.stalls
        if "saturations" in verdict.observed:
            result.saturations += sum(int(np.sum(row)) for row in verdict.observed["saturations"].values)
        cycles = int(results.cycles[-1] - requests.cycles[0] + 1) if len(requests.cycles) and len(results.cycles) else 0
        if training:
            result.trained += verdict.step.frame_count
            result.train_cycles += cycles
        else:
            result.test_cycles += cycles
            if result.latency_cycles is None and verdict.comparison.passed:
                result.latency_cycles = int(results.packet_ends[0] - requests.cycles[0] + 1)

    def _read_state(self) -> State | None:
        """Read the whole state from the memory itself, and compare it."""
        control, result = self.core.control, self._result
        assert control is not None
        with progress_bar("Reading back", result.state_size, "value", show=self._options.show_progress) as bar:
            pieces = np.split(control.addresses, range(READS_A_STEP, result.state_size, READS_A_STEP))
            values: list[Ints] = []
            for addresses in itertools.takewhile(lambda _: not self.failed, pieces):
                done = sum(map(len, values))
                step = Step(commands=Commands.of(Operation.READ, addresses))
                values.append(self._play(step, READ_BACK, functools.partial(_advance, bar, done)).replies[:, 0])
                _advance(bar, done, len(addresses))
        result.state_read = sum(map(len, values))
        result.state = None if self.failed else control.state_of(np.concatenate(values))
        return result.state

    def _traffic(self, workload: Any) -> None:
        """Random traffic, and then the cases derived from the design."""
        options, result, oracle = self._options, self._result, self._scoreboard.oracle
        traffic = traffic_for(self.core, oracle, workload, options.seed)
        traffic.slow = options.slow
        with progress_bar("Corner cases", 0, "clock", show=options.show_progress) as bar:
            for step in traffic.steps(options.corner_rounds):
                verdict = self._play(step, CORNERS)
                if self.failed:
                    break
                traffic.note(verdict)
                _advance(bar, traffic.clocks)
        result.coverage, result.corner_cycles = traffic.coverage.bins(), traffic.clocks
        if not traffic.is_thorough(options.corner_rounds):
            result.skipped += [LONG_RUNS, DERIVED]
        elif not self.failed:
            self._derived_cases()

    def _derived_cases(self) -> None:
        result, oracle, show = self._result, self._scoreboard.oracle, self._options.show_progress
        try:
            cases = derive_cases(self.core, oracle, show_progress=show)
        except (MissingTool, InputError) as error:
            result.skipped.append(f"{DERIVED} ({str(error).splitlines()[0]})")
            return
        with progress_bar("Derived cases", len(cases.steps), "step", show=show) as bar:
            for step in itertools.takewhile(lambda _: not self.failed, cases.after(self.core, oracle)):
                log = self._play(step, CORNERS).log
                result.corner_cycles += log.end - log.start
                _advance(bar, min(int(bar.n) + 1, len(cases.steps)))
        if not self.failed:
            result.coverage += cases.bins
            result.unreached, result.without_effect = cases.unreached, cases.without_effect
            if cases.cut_short:
                result.skipped.append(f"most of {DERIVED} (the design's own core fails one, which ended the search)")
