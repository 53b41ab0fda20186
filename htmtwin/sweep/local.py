"""Running jobs on this machine's cores."""

import contextlib
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from joblib import cpu_count

from htmtwin.sweep.job import Failure, Job, Score
from htmtwin.sweep.scorer import Scorer
from htmtwin.sweep.validation import Parcel


def run_locally(
    jobs: Sequence[Job],
    parcel: Parcel,
    record: Callable[[Job, Score | Failure], None],
    processes: int | None = None,
    timeout: float | None = None,
) -> None:
    """Score the jobs in order, by default one at a time on each core, and `record` each answer as it comes."""
    waiting: queue.SimpleQueue[Job] = queue.SimpleQueue()
    for job in jobs:
        waiting.put(job)
    stopping, recording = threading.Event(), threading.Lock()

    def lane() -> None:
        with contextlib.closing(Scorer(parcel, timeout)) as scorer, contextlib.suppress(queue.Empty):
            while not stopping.is_set():
                job = waiting.get_nowait()
                answer = scorer.score(job, lambda: not stopping.is_set())
                if isinstance(answer, Score) or not stopping.is_set():
                    with recording:
                        record(job, answer)

    lanes = min(processes or cpu_count(), len(jobs))
    with ThreadPoolExecutor(lanes) as threads:
        try:
            for finished in as_completed([threads.submit(lane) for _ in range(lanes)]):
                finished.result()
        finally:
            stopping.set()
