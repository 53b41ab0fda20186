"""Progress and notices. Both go to standard error, so that `--json` output stays clean."""

import sys
from typing import NoReturn

from tqdm import tqdm


def progress_bar(description: str, total: int, unit: str = "frame", *, show: bool = True) -> "tqdm[NoReturn]":
    """A bar to `update`; in a log file it is redrawn only now and then, and ends its line."""
    logged = not sys.stderr.isatty()
    return tqdm(
        desc=description, total=total, unit=unit, disable=not show, leave=logged, mininterval=10 if logged else 0.1
    )


def announce(message: str) -> None:
    """Tell the user of a choice made for them, or of a wait."""
    tqdm.write(message, file=sys.stderr)
