"""Scoring in worker processes, so that a point that crashes or runs out of memory takes nothing else with it."""

import functools
from collections.abc import Callable, Generator, Sequence

from htmtwin.design import parse_design
from htmtwin.errors import InputError, MissingTool, WorkerLost
from htmtwin.install import missing_package
from htmtwin.sweep.job import Failure, Job, Score, release
from htmtwin.sweep.validation import PackedData
from htmtwin.workers import run_jobs

_unpacked = functools.lru_cache(maxsize=1)(PackedData.unpack)


def run_locally(
    jobs: Sequence[Job],
    data: PackedData,
    processes: int | None = None,
    timeout: float | None = None,
    wanted: Callable[[], bool] = lambda: True,
) -> Generator[tuple[Job, Score | Failure], None, None]:
    """Each job with its answer, as it comes. By default one is scored at a time on each core."""
    work = functools.partial(answer, data=data)
    for index, found in run_jobs(work, jobs, workers=processes, timeout=timeout, wanted=wanted):
        yield jobs[index], Failure("failed", str(found)) if isinstance(found, WorkerLost) else found


def answer(job: Job, data: PackedData) -> Score | Failure:
    """The job's `Score`, or a `Failure` for whatever was raised."""
    from htmtwin.sweep.scoring import score

    try:
        installed = release(parse_design(job.keys, "on the worker"))
    except InputError as error:
        return Failure("failed", str(error))
    if job.release != installed:
        return Failure("failed", f"the worker has {installed}, but the sweep has {job.release}")
    try:
        return score(job, _unpacked(data))
    except InputError as error:
        return Failure("refused", str(error))
    except MissingTool as error:
        return Failure("failed", str(error))
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and missing_package(error.name or "")
        return Failure("failed", str(missing or f"{type(error).__name__}: {error}"))
