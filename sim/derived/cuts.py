"""Resetting the reference core at the clocks at which its control registers are set."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.hdl.interface import Operation
from htmtwin.sim.derived.goals import Aim, Goals
from htmtwin.sim.derived.reference import FAR
from htmtwin.sim.derived.trials import Trials
from htmtwin.sim.stimulus.resets import Resets
from htmtwin.sim.stimulus.steps import Step
from htmtwin.sim.stimulus.traffic import Traffic

# How often each kind of step is made anew and cut.
PASSES = 8

MakeStep = Callable[[], Step]


class Cutter:
    """`keeping` makes steps that leave the state as useful as they find it, and `clearing` those that do not."""

    def __init__(self, traffic: Traffic, trials: Trials, goals: Goals) -> None:
        self._traffic, self._trials, self._goals, self._resets = traffic, trials, goals, Resets(traffic)
        core, command = traffic.core, self._resets.command
        arrays = core.control.arrays if core.control else ()
        # Where reset keeps the state, half of what a frame has learned would stay, and only a clear can mend that.
        train = core.reset_clears or core.control is not None
        self.keeping: list[MakeStep] = [
            lambda: Step(traffic.frames_after_reset()),
            lambda: Step(traffic.frames(2, train=train, well_formed=True)),
            lambda: Step(traffic.malformed_frames()),
            self._results_held_up,
            *(command(operation, array) for array in arrays for operation in (Operation.READ, Operation.WRITE)),
        ]
        self.clearing = [command(Operation.CLEAR, array) for array in arrays[:1]]

    def _results_held_up(self) -> Step:
        traffic, core = self._traffic, self._traffic.core
        step = traffic.busy_step(traffic.frames(6, train=core.reset_clears), change=False, paused=False)
        return replace(step, pauses=step.pauses | {core.results: traffic.pause(0, traffic.duration(6))})

    def cut(self, makers: Sequence[MakeStep], effort: float, among: Ints | None = None) -> None:
        """Cut steps wherever a register is set whose reset has not been seen to matter, or one `among` these goals.

        Once the effort is spent, only the registers that were never reset while set are still pursued.
        """
        goals, trials, end = self._goals, self._trials, self._trials.effort + effort
        for make in [*makers] * PASSES:
            step, waiting = make(), goals.aimed[Aim.RESET] if among is None else among
            while len(waiting := waiting[(goals.open if trials.effort < end else goals.reached == 0)[waiting]]):
                if (found := self._next_cut(step, waiting)) is None:
                    break
                goal, clock = found
                trial = trials.attempt(self._resets.interrupted(step, clock), goal if trials.effort < end else None)
                waiting = waiting[(trial.levels[waiting] == 0) & (waiting != goal)]

    def _next_cut(self, step: Step, waiting: Ints) -> tuple[int, int] | None:
        """Of these goals, the one whose register is set for the least of a step, and a clock at which it may be."""
        random, probes = self._traffic.random, self._goals.probes[waiting]
        look = self._trials.look([step], probes)
        first, last = (look.seen[probes][edge] - look.logs[0].start for edge in ("first_set", "last_set"))
        changes = (first < look.clocks) | (last >= 0)
        first = np.where(first < look.clocks, first, 0)
        last = np.where(last < first, look.clocks, last)
        at = int(np.argmin(np.where(changes, last - first, FAR)))
        clock = random.choice([first[at], last[at], random.integers(first[at], last[at] + 1)])
        return (int(waiting[at]), max(1, int(clock))) if changes[at] else None
