"""Running jobs on every core within one process. It pays for jobs that stay in NumPy or in compiled loops."""

import contextlib
import importlib
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

MOST_THREADS = 8  # more would only wait for the interpreter, each with a job in memory


def in_threads(function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """As `map`. The jobs are drawn in the caller's thread, only a few ahead of the results that it has taken."""
    waiting = iter(jobs)
    first = list(itertools.islice(waiting, 2))
    if len(first) < 2 or (threads := min(_cores(), MOST_THREADS)) == 1:
        yield from map(function, itertools.chain(first, waiting))
        return
    pool = ThreadPoolExecutor(threads)
    try:
        running = deque(pool.submit(function, job) for job in first)
        for job in waiting:
            running.append(pool.submit(function, job))
            if len(running) > threads + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def importing(module: str) -> Iterator[None]:
    """Import a slow module during this block. If that fails, it fails again where the module is used."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(importlib.import_module, module)
        yield


def _cores() -> int:
    """As for worker processes, in each of which it is 1."""
    from joblib import cpu_count

    return int(cpu_count())
