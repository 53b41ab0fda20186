"""Running jobs in worker processes, with joblib's loky.

Each worker is an executor of its own, so that a crash or a time-out costs one job and no other.
"""

import contextlib
import itertools
import math
import os
import re
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple, TypeVar

import psutil
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from htmtwin.errors import WorkerLost
from htmtwin.progress import progress_bar

Job = TypeVar("Job")
Result = TypeVar("Result")

POLL_SECONDS = 0.1
THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


class _Running(NamedTuple):
    position: int
    worker: ProcessPoolExecutor
    deadline: float


def run_jobs(
    function: Callable[[Job], Result],
    jobs: Iterable[Job],
    *,
    workers: int | None = None,
    timeout: float | None = None,
    single_threaded: bool = True,
    wanted: Callable[[], bool] = lambda: True,
) -> Generator[tuple[int, Result | WorkerLost], None, None]:
    """Start the jobs in order, by default one on each core, and give each one's index and result as it ends.

    What a job raises is raised here. When the iterator is closed, or `wanted()` is false, the workers are killed.
    """
    waiting, most = enumerate(jobs), workers or cpu_count()
    running: dict[Future[Result], _Running] = {}
    idle: list[ProcessPoolExecutor] = []
    with tempfile.TemporaryDirectory(prefix="htmtwin-", ignore_cleanup_errors=True) as scratch:
        environment = {"TMPDIR": scratch, **dict.fromkeys(THREAD_COUNTS if single_threaded else (), "1")}
        settings = {"env": environment, "initializer": _follow, "initargs": (os.getpid(), scratch)}
        try:
            while wanted():
                for index, job in itertools.islice(waiting, most - len(running)):
                    worker = idle.pop() if idle else ProcessPoolExecutor(1, **settings)
                    deadline = time.monotonic() + (timeout or math.inf)
                    running[worker.submit(function, job)] = _Running(index, worker, deadline)
                if not running:
                    return
                done = wait(running, POLL_SECONDS, FIRST_COMPLETED).done
                for future in [each for each in running if each in done or time.monotonic() > running[each].deadline]:
                    index, worker, _ = running.pop(future)
                    if lost := _loss(future, timeout):
                        worker.shutdown(kill_workers=True)
                    else:
                        idle.append(worker)
                    yield index, lost or future.result()
        finally:
            for worker in [*idle, *(each.worker for each in running.values())]:
                worker.shutdown(kill_workers=True)


def map_jobs(
    function: Callable[[Job], Result],
    jobs: Sequence[Job],
    *,
    description: str,
    unit: str = "job",
    workers: int | None = None,
    single_threaded: bool = True,
    show: bool = True,
    if_lost: Callable[[WorkerLost], Result] | None = None,
) -> list[Result]:
    """Every job's result, in order, under a progress bar. A lost worker is an error, unless `if_lost` stands in."""
    results: dict[int, Result] = {}
    arriving = run_jobs(function, jobs, workers=workers, single_threaded=single_threaded)
    with contextlib.closing(arriving), progress_bar(description, len(jobs), unit, show=show) as bar:
        for index, result in arriving:
            if not isinstance(result, WorkerLost):
                results[index] = result
            elif if_lost:
                results[index] = if_lost(result)
            else:
                raise result
            bar.update()
    return [results[index] for index in range(len(jobs))]


def _loss(future: "Future[Result]", timeout: float | None) -> WorkerLost | None:
    if not future.done():
        return WorkerLost(f"it took more than {timeout:g} s")
    if not isinstance(error := future.exception(), TerminatedWorkerError):
        return None
    if "SIGKILL" in str(error):
        return WorkerLost("its process was killed, perhaps for want of memory")
    return WorkerLost(" with ".join(["its process died", *re.findall(r"\{(.+)\}", str(error))]))


def _follow(parent: int, scratch: str) -> None:
    """In a worker: leave Ctrl-C to the parent, and end when the parent does, even by SIGKILL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(POLL_SECONDS)
        for program in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                program.kill()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
