"""Scoring in a child process, so that a point that crashes or runs out of memory takes nothing else with it."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from htmtwin.sweep.child import GRACE_SECONDS
from htmtwin.sweep.job import Failure, Job, Score
from htmtwin.sweep.validation import Parcel
from htmtwin.tools import child_process

POLL_SECONDS = 0.1
THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


class Scorer:
    """One single-threaded child, started when it is needed and again after it has died."""

    def __init__(self, parcel: Parcel, timeout: float | None = None) -> None:
        self._parcel, self._timeout = parcel, timeout or math.inf
        self._cleanup = contextlib.ExitStack()
        self._child: tuple[subprocess.Popen[bytes], Connection, Path] | None = None

    def score(self, job: Job, wanted: Callable[[], bool]) -> Score | Failure:
        """The job's answer. The work is stopped as soon as `wanted()` is false."""
        deadline, fresh = time.monotonic() + self._timeout, self._child is None
        process, connection, log = self._child = self._child or self._start()
        try:
            for message in (self._parcel, job) if fresh else (job,):
                connection.send(message)
            while not connection.poll(POLL_SECONDS):
                if (late := time.monotonic() > deadline) or not wanted():
                    self.close()
                    return Failure("failed", f"it took more than {self._timeout:g} s" if late else "it was cancelled")
            answer: Score | Failure = connection.recv()
            return answer
        except (EOFError, ConnectionError):
            failure = Failure("failed", _cause_of_death(process.wait(), log))
            self.close()
            return failure

    def close(self) -> None:
        if self._child:
            process, connection, _ = self._child
            connection.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
        self._child = None
        self._cleanup.close()

    def _start(self) -> tuple["subprocess.Popen[bytes]", Connection, Path]:
        scratch = self._cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="htmtwin-", ignore_cleanup_errors=True)
        )
        ours, theirs = Pipe()
        log = Path(scratch, "output.log")
        command = [sys.executable, "-P", "-m", "htmtwin.sweep.child", str(theirs.fileno()), scratch]
        environment = {**os.environ, **dict.fromkeys(THREAD_COUNTS, "1"), "TMPDIR": scratch}
        with theirs, log.open("wb") as output:
            child = child_process(command, env=environment, pass_fds=[theirs.fileno()], stdout=output, stderr=output)
            return self._cleanup.enter_context(child), ours, log


def _cause_of_death(status: int, log: Path) -> str:
    if status == -signal.SIGKILL:
        return "its process was killed, perhaps for want of memory"
    if status < 0:
        return f"its process died: {signal.strsignal(-status)}"
    last_words = log.read_text(errors="replace").strip().splitlines()[-1:] if log.exists() else []
    return ": ".join([f"its process ended with status {status}", *last_words])
