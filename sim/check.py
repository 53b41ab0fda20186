"""One whole check of a built simulation: the workload, the state read back, and the corner cases."""

import itertools
import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.compare import Comparison
from htmtwin.data.frames import Frames, Workload
from htmtwin.errors import InputError
from htmtwin.hdl.interface import Interface, Operation
from htmtwin.progress import progress_bar
from htmtwin.sim.corners import CornerSteps, count_corners
from htmtwin.sim.observed import records
from htmtwin.sim.oracle import Expectation, Oracle
from htmtwin.sim.scoreboard import READBACK, Verdict, judge
from htmtwin.sim.simulator import Session, Simulator
from htmtwin.sim.steps import Commands, FrameBatch, Step, random_pauses
from htmtwin.trace import TraceWriter, stages_present, write_trace

VALUES_PER_STEP = 1 << 21
FIRST_RESET_CYCLES = 2
FRAMES_AROUND_MISMATCH = 2
WORKLOAD, READ_BACK, CORNERS = "the workload", "the read-back", "the corner cases"


@dataclass(frozen=True)
class Options:
    """How to check. `stalls` is the share of clocks on which the workload's streams pause.

    `corner_rounds` of corner cases follow the workload. `readback` limits the state values read back at the end, and
    `jobs` simulations share the test frames.
    """

    seed: int = 0
    stalls: float = 0.0
    corner_rounds: int = 1
    readback: int | None = None
    jobs: int = field(default_factory=lambda: os.cpu_count() or 1)
    traces: Literal["all", "mismatch"] = "mismatch"
    show_progress: bool = False

    def but(self, **changes: Any) -> "Options":
        return replace(self, **changes)


@dataclass
class SimResult:
    """What a check found. `comparison` covers everything; `values_compared` counts the workload's trace values only.

    `cycles`, `frame_seconds` and `input_stalls` are the workload's; `sim_seconds` adds the read-back and corner cases.
    `scores`, `winners` and `state` are the hardware's own.
    """

    comparison: Comparison = field(default_factory=Comparison)
    failed_in: str | None = None
    frames: int = 0
    values_compared: int = 0
    train_cycles: int = 0
    test_cycles: int = 0
    latency_cycles: int | None = None
    input_stalls: int = 0
    saturations: int = 0
    scores: Ints | None = None
    winners: Ints | None = None
    accuracy: float | None = None
    state: dict[str, Ints] | None = None
    state_read: int = 0
    state_size: int = 0
    corners: Counter[str] = field(default_factory=Counter)
    frame_seconds: float = 0.0
    sim_seconds: float = 0.0
    total_seconds: float = 0.0
    waves: Path | None = None

    @property
    def passed(self) -> bool:
        return self.comparison.passed and self.values_compared > 0

    @property
    def cycles(self) -> int:
        return self.train_cycles + self.test_cycles

    def as_dict(self) -> dict[str, Any]:
        """All but the arrays, as `--json` gives it."""
        figures = {
            name: value
            for name, value in vars(self).items()
            if name not in ("comparison", "scores", "winners", "state")
        }
        return {**self.comparison.as_dict(), **figures, "passed": self.passed, "cycles": self.cycles}


class Check:
    """Drives a simulator and the golden model through the same steps. `state` is what the hardware starts from."""

    def __init__(
        self, interface: Interface, simulator: Simulator, options: Options, state: Mapping[str, Ints] | None = None
    ) -> None:
        self._interface, self._design = interface, interface.design
        self._simulator, self._options, self._reset_clears = simulator, options, state is None
        self._oracle = Oracle(interface, state)
        self._random = np.random.default_rng(options.seed)
        self._result = SimResult(state_size=sum(array.addresses.size for array in interface.state))
        self._next_frame = 0
        self._step_frames = max(
            1, VALUES_PER_STEP // (sum(self._design.stage_lengths.values()) + math.prod(self._design.image.shape))
        )

    def run(self, workload: Workload, out: Path | None = None) -> SimResult:
        """Check the workload, then the state, then the corner cases; traces go to `out`."""
        if len(workload) == 0:
            raise InputError("there are no frames to run, so nothing would be checked")
        result = self._result
        with ExitStack() as self._stack:
            # Entered first so that it is left last: its threads end when their simulations do.
            self._pool = self._stack.enter_context(ThreadPoolExecutor(self._options.jobs))
            self._session = self._stack.enter_context(self._simulator.start())
            self._play_one(Step(reset_cycles=FIRST_RESET_CYCLES), "reset")
            self._workload(workload, out)
            if self._sound:
                result.state = self._read_state(self._options.readback)
            examples = np.concatenate([frames.images(slice(8)) for frames in (workload.train, workload.test)])
            for round_ in range(self._options.corner_rounds):
                self._corners(
                    CornerSteps(self._interface, examples, self._options.seed + round_, reset_clears=self._reset_clears)
                )
        return result

    @property
    def _sound(self) -> bool:
        return self._result.comparison.mismatches == 0

    def _workload(self, workload: Workload, out: Path | None) -> None:
        result, stages = self._result, stages_present(self._design, len(workload.train), len(workload.test))
        keep_all = out is not None and self._options.traces == "all"
        scores, winners = [], []
        with ExitStack() as stack:
            bar = stack.enter_context(progress_bar("Simulating", len(workload), show=self._options.show_progress))

            def writers() -> list[TraceWriter]:
                paths = [out / name for name in ("golden.jsonl", "hardware.jsonl")] if out else []
                return [stack.enter_context(write_trace(path, self._design, stages)) for path in paths]

            whole = writers() if keep_all else []
            for verdict in self._workload_verdicts(workload, lambda done: bar.update(result.frames + done - bar.n)):
                self._tally(verdict)
                bar.update(result.frames - bar.n)
                self._write(verdict, whole)
                if (first := verdict.comparison.first) and not keep_all:
                    self._write(verdict, writers(), first.frame)
                    return
                scores += list(verdict.observed["score"].values)
                winners += [verdict.observed["winner"].values] if len(verdict.observed["winner"].frames) else []
        if self._sound and winners:
            result.scores, result.winners = np.array(scores, dtype=np.int64), np.concatenate(winners)[:, 0]
            result.accuracy = workload.accuracy(result.winners, self._design.classes)

    def _workload_verdicts(self, workload: Workload, on_progress: Callable[[int], object]) -> Iterator[Verdict]:
        for step in self._steps(workload.train, train=True):
            yield from self._play([self._session], [step], WORKLOAD, on_progress)
        sessions = [self._session]
        if self._sound and len(workload.test) >= 8 * self._step_frames:
            sessions += self._clones(self._options.jobs - 1)
        steps = self._steps(workload.test, train=False)
        while together := list(itertools.islice(steps, len(sessions))):
            yield from self._play(sessions, together, WORKLOAD, on_progress)

    def _steps(self, frames: Frames, train: bool) -> Iterator[Step]:
        for _, images, labels in frames.batches(self._step_frames):
            pauses = random_pauses(self._random, self._options.stalls) if self._options.stalls else {}
            yield Step(FrameBatch.training(images, labels) if train else FrameBatch.matching(images), pauses=pauses)

    def _clones(self, count: int) -> list[Session]:
        """More simulations, loaded through their ports with the state that the first one has learned."""
        if count == 0 or (state := self._read_state(None)) is None:
            return []
        addresses = np.concatenate([array.addresses.ravel() for array in self._interface.state])
        values = np.concatenate([state[array.name].ravel() for array in self._interface.state])
        step = Step(commands=Commands.of(Operation.WRITE, addresses, values), reset_cycles=FIRST_RESET_CYCLES)
        sessions = [self._stack.enter_context(self._simulator.start()) for _ in range(count)]
        self._play(sessions, [step] * count, "loading the state")
        return sessions

    def _play(
        self,
        sessions: Sequence[Session],
        steps: Sequence[Step],
        part: str,
        on_progress: Callable[[int], object] = lambda packets: None,
    ) -> list[Verdict]:
        """Run one step on each session at once. The golden model goes first, so that it is not in the time."""
        jobs = []
        for session, step in zip(sessions, steps, strict=False):
            jobs.append((session, step, self._oracle.expect(step), self._next_frame))
            self._next_frame += step.frame_count

        def play(session: Session, step: Step, expectation: Expectation, first_frame: int) -> Verdict:
            log = session.play(step.burst(self._interface), on_progress if session is self._session else lambda _: None)
            return judge(self._interface, step, expectation, log, first_frame)

        start = time.perf_counter()
        others = [self._pool.submit(play, *job) for job in jobs[1:]]
        verdicts = [play(*jobs[0]), *(other.result() for other in others)]
        seconds = time.perf_counter() - start
        self._result.sim_seconds += seconds
        self._result.frame_seconds += seconds * (part == WORKLOAD)
        for verdict in verdicts:
            self._result.comparison.absorb(verdict.comparison)
        if not self._sound:
            self._result.failed_in = self._result.failed_in or part
        return verdicts

    def _play_one(self, step: Step, part: str) -> Verdict:
        return self._play([self._session], [step], part)[0]

    def _tally(self, verdict: Verdict) -> None:
        result, events, frames = self._result, verdict.log.events, verdict.step.frames
        assert frames is not None
        result.frames += len(frames)
        result.values_compared += sum(verdict.comparison.stage_values[stage] for stage in self._design.stage_lengths)
        result.input_stalls += events["s_axis"].stalls
        result.saturations += sum(int(np.sum(row)) for row in verdict.observed["saturations"].values)
        sent, received = events["s_axis"].cycles, events["m_axis"].cycles
        cycles = int(received[-1] - sent[0] + 1) if len(sent) and len(received) else 0
        if frames.train[0]:
            result.train_cycles += cycles
        else:
            result.test_cycles += cycles
            if result.latency_cycles is None and verdict.comparison.passed:
                result.latency_cycles = int(received[self._design.classes] - sent[0] + 1)

    def _write(self, verdict: Verdict, writers: Iterable[TraceWriter], around: int | None = None) -> None:
        for writer, stages in zip(writers, (verdict.expected, verdict.observed), strict=False):
            found = records(stages, self._design.stage_lengths, verdict.first_frame)
            writer.write(r for r in found if around is None or abs(r.frame - around) <= FRAMES_AROUND_MISMATCH)

    def _read_state(self, limit: int | None) -> dict[str, Ints] | None:
        """Read the state from the memory itself and compare it. It is returned if it was read whole."""
        arrays = self._interface.state
        addresses = np.concatenate([array.addresses.ravel() for array in arrays])
        whole = limit is None or limit >= len(addresses)
        chosen = addresses if whole else self._random.choice(addresses, limit, replace=False)
        with progress_bar("Reading back", len(chosen), "value", show=self._options.show_progress) as bar:
            step = Step(commands=Commands.of(Operation.READ, chosen))
            (verdict,) = self._play([self._session], [step], READ_BACK, lambda done: bar.update(done - bar.n))
        self._result.state_read = verdict.comparison.stage_values[READBACK]
        if not whole or not verdict.comparison.passed:
            return None
        parts = np.split(verdict.replies, np.cumsum([array.addresses.size for array in arrays])[:-1])
        return {array.name: part.reshape(array.addresses.shape) for array, part in zip(arrays, parts, strict=True)}

    def _corners(self, corner_steps: CornerSteps) -> None:
        steps = list(corner_steps)
        with progress_bar("Corner cases", len(steps), "step", show=self._options.show_progress) as bar:
            for step in itertools.takewhile(lambda _: self._sound, steps):
                verdict = self._play_one(step, CORNERS)
                if self._sound:
                    self._result.corners.update(count_corners(self._interface, verdict))
                bar.update()
