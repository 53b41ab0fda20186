"""The process that scores points. It gets a parcel and then jobs over the socket whose descriptor is its argument."""

import os
import queue
import shutil
import signal
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

from htmtwin.errors import InputError, MissingTool
from htmtwin.install import missing_package

GRACE_SECONDS = 2


def serve(connection: Connection, scratch: str) -> None:
    """Answer each job with a `Score` or a `Failure`, until the other end closes or dies."""
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    # As an exception, so that Yosys is stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_listen, args=(connection, inbox, scratch), daemon=True).start()
    try:
        dataset = inbox.get().unpack()
        while True:
            connection.send(answer(inbox.get(), dataset))
    except (KeyboardInterrupt, ConnectionError):
        _leave(scratch)


def _listen(connection: Connection, inbox: "queue.SimpleQueue[Any]", scratch: str) -> None:
    try:
        while True:
            inbox.put(connection.recv())
    except (EOFError, OSError):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        threading.Event().wait(GRACE_SECONDS)  # compiled code takes no signal until it returns
        _leave(scratch)
    except Exception as error:
        print(f"the job could not be read: {error!r}", file=sys.stderr, flush=True)
        _leave(scratch)


def _leave(scratch: str) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def answer(job: Any, dataset: Any) -> Any:
    """The job's `Score`, or a `Failure` for whatever was raised."""
    from htmtwin.sweep.job import Failure, release
    from htmtwin.sweep.scoring import score

    if job.release != release():
        return Failure("failed", f"the worker has {release()}, but the sweep has {job.release}")
    try:
        return score(job, dataset)
    except InputError as error:
        return Failure("refused", str(error))
    except MissingTool as error:
        return Failure("failed", str(error))
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and missing_package(error.name or "")
        return Failure("failed", str(missing or f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), sys.argv[2])
