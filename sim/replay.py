"""A failing case on its own: the fewest steps that fail in a new simulation, saved so that they can be run again."""

import dataclasses
import json
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from htmtwin.compare import Mismatch
from htmtwin.errors import InputError
from htmtwin.files import atomic_path, remove_output, write_text
from htmtwin.run_folder import JUNIT, LOCK, RESULT
from htmtwin.sim.bench.unknown_bits import Fill
from htmtwin.sim.check import TRACES, Check, Options, Startable
from htmtwin.sim.cores.base import AnyCore
from htmtwin.sim.cores.control import State
from htmtwin.sim.cores.words import Results, WordBatch
from htmtwin.sim.failure import write_records
from htmtwin.sim.oracle import Oracle, same_state
from htmtwin.sim.scoreboard import READBACK, Verdict
from htmtwin.sim.stimulus.steps import Commands, FrameBatch, Step
from htmtwin.trace import write_trace

CASE_VERSION = 1
CASE_FOLDER, REPLAY_FOLDER, CASE_FILE, PICTURES = "failure", "replay", "case.json", "inputs.npz"
REPLAY = "the replayed case"
MOST_TRIES = 10
_PARTS = {part.__name__: part for part in (Step, Commands, FrameBatch, WordBatch, Results)}


class Case(NamedTuple):
    """Steps to run after a reset, if any fail alone. `fill` is the value of unknown bits, where the case needs one."""

    steps: list[Step]
    fill: Fill | None = None


def isolate(check: Check, simulator: Startable, options: Options) -> tuple[list[Step], Verdict] | None:
    """Steps that fail in a new simulation as `check` did, and the verdict on the last; None if none were found."""
    assert check.failed is not None
    core, first = check.core, check.failed.comparison.first
    assert first is not None
    for steps in sorted(_candidates(check), key=lambda steps: sum(_beats(core, step) for step in steps))[:MOST_TRIES]:
        trial = Check(core, simulator, options.but(show_progress=False))
        again = trial.run_steps(steps, REPLAY).comparison.first
        if trial.failed and again and _nature(again) == _nature(first):
            return steps, trial.failed
    return None


def _nature(mismatch: Mismatch) -> tuple[str | None, str]:
    """What stays the same when a case is cut down."""
    return mismatch.stage, re.sub(r"\d+", "", mismatch.reason)


def _beats(core: AnyCore, step: Step) -> int:
    """A measure of a step's time, in which a command counts as ten beats."""
    return (int(core.request_beats(step.frames).sum()) if step.frames else 0) + 10 * len(step.commands or ())


def _candidates(check: Check) -> Iterator[list[Step]]:
    core, verdict, recent = check.core, check.failed, list(check.recent)
    assert verdict is not None and verdict.comparison.first is not None
    first, step, oracle = verdict.comparison.first, verdict.step, Oracle(core)
    initial = oracle.snapshot()

    def starting_from(state: State, steps: list[Step]) -> Iterator[list[Step]]:
        """Many faults show from any state, so the steps are also tried without loading it."""
        needless = same_state(state, initial) or (steps[0].reset_cycles and core.reset_clears)
        if needless or len(steps) <= 2:
            yield steps
        if core.control and not needless:
            yield [Step(commands=core.control.writes(initial, state), name="loading the state"), *steps]

    if step.frames and not step.commands and not step.cut_at and first.frame is not None:
        frame = min(max(first.frame - verdict.first_frame, 0), len(step.frames) - 1)
        # The frame alone, and then among its neighbours.
        for start, stop in ((frame, frame + 1), (frame - 2, frame + 2)):
            if start >= 0 and not step.reset_cycles:
                oracle.restore(verdict.before)
                state = oracle.peek(step.frames.part(0, start))[1] if start else verdict.before
                yield from starting_from(state, [replace(step, frames=step.frames.part(start, stop))])
        step = replace(step, frames=step.frames.part(0, frame + 2))
    elif step.commands and not step.frames and first.stage == READBACK and not step.commands.changing.any():
        step = replace(step, commands=step.commands.take(slice(max(0, (first.index or 0) - 1), (first.index or 0) + 1)))
    steps = [earlier for _, earlier in recent[:-1]] + [step]
    # What a reset interrupted belongs to the case, so none starts after a step that was cut.
    starts = [start for start in range(len(steps)) if not start or not steps[start - 1].cut_at]
    for start in {starts[0], *starts[-2:], *starts[-4:-3]}:
        yield from starting_from(recent[start][0], steps[start:])


def save_case(core: AnyCore, verdict: Verdict, case: Case, folder: Path) -> None:
    """Write the failing step's traces and frames, numbered from 0, and the case that replays it."""
    stages = [stage for stage in core.design.stage_lengths if stage in verdict.expected]
    with ExitStack() as stack:
        writers = [stack.enter_context(write_trace(folder / name, core.design, stages)) for name in TRACES]
        write_records(core.design, verdict, writers, first_frame=0)
    if verdict.step.frames and (pictures := core.pictures(verdict.step.frames)):
        with atomic_path(folder / PICTURES) as partial:
            np.savez_compressed(partial, allow_pickle=False, **pictures)
    stored = {"version": CASE_VERSION, "top": core.top, "design": core.design.resolved(), **case._asdict()}
    write_text(folder / CASE_FILE, json.dumps(stored, default=_plain) + "\n")


def remove_case(out: Path) -> None:
    """Remove an earlier run's failure and the verdict of its replay, which a report would count as a failed run."""
    if (out / CASE_FOLDER / CASE_FILE).exists():
        for name in (RESULT, JUNIT, PICTURES):
            remove_output(out / REPLAY_FOLDER / name)
        (out / REPLAY_FOLDER / LOCK).unlink(missing_ok=True)
    for name in (*TRACES, PICTURES, CASE_FILE):
        remove_output(out / CASE_FOLDER / name)


def load_case(core: AnyCore, folder: Path) -> Case:
    """The case that `save_case` wrote for this core."""
    path = folder if folder.is_file() else folder / CASE_FILE
    try:
        case = json.loads(path.read_bytes())
        if case["version"] != CASE_VERSION:
            raise InputError(f"{path}: this release reads case version {CASE_VERSION}, got {case['version']!r}")
        if (case["top"], case["design"]) != (core.top, json.loads(json.dumps(core.design.resolved()))):
            raise InputError(f"{path} was saved for another design")
        steps = [_rebuilt(step) for step in case["steps"]]
        if not steps:
            raise InputError(f"{path} has no steps, since no short case failed alone; repeat the run with --waves")
        for step in steps:
            core.burst(step)
        return Case(steps, case["fill"] and Fill(case["fill"]))
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError) as error:
        raise InputError(f"{path} is not a case that htmtwin saved for a check with these options") from error


def _plain(value: Any) -> Any:
    return {"type": type(value).__name__, **vars(value)} if dataclasses.is_dataclass(value) else value.tolist()


def _rebuilt(value: Any) -> Any:
    if isinstance(value, list):
        array = np.array(value, dtype=None if value else np.int64)
        return array if array.dtype.kind in "bi" else np.array(value, dtype=object)
    if not isinstance(value, dict):
        return value
    parts = {name: _rebuilt(part) for name, part in value.items() if name != "type"}
    return _PARTS[value["type"]](**parts) if "type" in value else parts
