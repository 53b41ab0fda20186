"""Progress and notices. Both go to standard error, so that `--json` output stays clean."""

import sys
import threading
from typing import NoReturn

from tqdm import tqdm

# Its own lock is a semaphore, which a worker that is killed would leave behind with a warning.
tqdm.set_lock(threading.RLock())


def progress_bar(description: str, total: int, unit: str = "frame", *, show: bool = True) -> "tqdm[NoReturn]":
    """A bar to `update`; in a log file it is redrawn only now and then, and ends its line."""
    logged = not sys.stderr.isatty()
    return tqdm(
        desc=description, total=total, unit=unit, disable=not show, leave=logged, mininterval=10 if logged else 0.1
    )


def announce(message: str) -> None:
    """Tell the user of a choice made for them, or of a wait."""
    tqdm.write(message, file=sys.stderr)
