"""The folder that a command writes to: one run at a time, and no verdict but the latest run's."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from htmtwin.files import remove_output
from htmtwin.progress import announce

LOCK, RESULT, JUNIT = ".lock", "result.json", "junit.xml"


@contextlib.contextmanager
def hold(asked: Path, *, wait: bool) -> Iterator[Path]:
    """Make a folder and keep other runs out of it. If one is there, `wait` for it or take a numbered folder."""
    with contextlib.ExitStack() as held:
        for attempt in itertools.count(1):
            folder = asked if attempt == 1 or wait else asked.with_name(f"{asked.name}-{attempt}")
            folder.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(FileLock(folder / LOCK).acquire(blocking=wait and attempt > 1))
                break
            except Timeout:
                announce(f"Another run is writing to {folder}" + ("; waiting for it" if wait else ""))
        _remove_verdict(folder)
        yield folder


def withdraw_verdict(folder: Path) -> None:
    """Remove the verdict of an earlier run, unless that run is still going."""
    if any((folder / name).exists() for name in (RESULT, JUNIT)):
        with contextlib.suppress(Timeout), FileLock(folder / LOCK).acquire(blocking=False):
            _remove_verdict(folder)


def _remove_verdict(folder: Path) -> None:
    if _is_our_result(folder / RESULT):
        (folder / RESULT).unlink()
        # Our own report, copied here without its hash, would otherwise keep its PASS.
        if (folder / JUNIT).is_file() and b'<testsuite name="htmtwin ' in (folder / JUNIT).read_bytes():
            (folder / JUNIT).unlink()
    for name in (RESULT, JUNIT):
        remove_output(folder / name)


def _is_our_result(path: Path) -> bool:
    try:
        return {"command", "command_line"} <= set(json.loads(path.read_bytes())["run"])
    except (OSError, ValueError, KeyError, TypeError):
        return False
