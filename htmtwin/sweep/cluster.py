"""Running jobs on a Dask cluster. Data and answers go over its connections, so no disk is shared."""

import logging
import multiprocessing
import uuid
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError

import dask.config
import distributed
from distributed.utils import silence_logging_cmgr

from htmtwin.errors import InputError
from htmtwin.progress import announce
from htmtwin.sweep.job import Failure, Job, Score
from htmtwin.sweep.local import run_locally
from htmtwin.sweep.validation import PackedData


def run_on_cluster(
    jobs: Sequence[Job],
    data: PackedData,
    address: str,
    timeout: float | None = None,
) -> Generator[tuple[Job, Score | Failure], None, None]:
    """Each job with its answer, as it comes from the workers of the scheduler at `address`."""
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    # Dask logs tracebacks for a lost scheduler, and warns of the data's size; neither is of use to the user.
    large = {"distributed.admin.large-graph-warning-threshold": "1 PB"}
    with silence_logging_cmgr(logging.CRITICAL), dask.config.set(large), client:
        if not client.nthreads():
            announce(f"The scheduler at {address} has no workers yet; waiting for one")
        name = f"htmtwin-{uuid.uuid4().hex}"
        # Scattered data dies with the workers that hold it. As a task's argument it is kept by the scheduler.
        held = client.submit(_hold, data, key=f"{name}-data")
        keys = [(name, index) for index in range(len(jobs))]
        futures = client.map(_score, jobs, data=held, timeout=timeout, key=keys)
        job_of = dict(zip(futures, jobs, strict=True))
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                answer = future.result()
            except CancelledError:
                raise InputError(f"the scheduler at {address} was lost; run again to resume") from None
            except Exception as error:
                answer = Failure("failed", f"{type(error).__name__}: {error}")
            yield job_of[future], answer
            future.release()


def _hold(data: PackedData) -> PackedData:
    return data


def _score(job: Job, data: PackedData, timeout: float | None) -> Score | Failure:
    """Runs on a worker. Dask cannot stop a task that has started, so this one watches for being cancelled."""
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    multiprocessing.current_process().daemon = False  # under a nanny it is one, and a daemon may start no process
    answers = list(run_locally([job], data, 1, timeout, lambda: task.state != "cancelled"))
    return answers[0][1] if answers else Failure("failed", "it was cancelled")
