"""Simulating in worker processes.

ngspice's library holds one circuit at a time, cannot be interrupted and may crash, so it stays out of the caller.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from htmtwin.analog.netlist import Bench, SimulationFailed, Waves
from htmtwin.analog.spice import simulate
from htmtwin.errors import InputError, WorkerLost
from htmtwin.tools import ngspice_library
from htmtwin.workers import map_jobs

Result = TypeVar("Result")


def attempt_all(tasks: Sequence[Callable[[], Result]], jobs: int | None) -> list[Result | Exception]:
    """What each task gives, or why ngspice did not finish it. They start in the order given, `jobs` at a time."""
    ngspice_library()
    return map_jobs(_attempt, tasks, description="ngspice", unit="bench", workers=jobs, if_lost=WorkerLost)


def _attempt(task: Callable[[], Result]) -> Result | Exception:
    try:
        return task()
    except SimulationFailed as failure:
        return failure


def simulate_all(benches: Sequence[Bench], subject: str, jobs: int | None = None) -> list[Waves]:
    """Each bench's waves, for a measurement of `subject` that has no verdict to fail."""
    waves = []
    for result in attempt_all([partial(simulate, bench) for bench in benches], jobs):
        if isinstance(result, Exception):
            raise InputError(f"ngspice could not simulate {subject}: {result}")
        waves.append(result)
    return waves
