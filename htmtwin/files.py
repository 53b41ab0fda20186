"""Writing files without losing any.

An interrupted run leaves the old file or the new one, never half of either. The hash of each output is kept in a hidden
folder beside it, so that a file which the user made or edited is never replaced or removed.
"""

import errno
import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import platformdirs

from htmtwin.errors import InputError

RECORDS = ".htmtwin"

# Within `all_or_none`: each output's path, and the file that will replace it or None to remove it.
_pending: ContextVar[dict[Path, Path | None]] = ContextVar("pending")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path with the same suffix, which replaces `path`, whatever it holds, if the block ends well."""
    with _temporary(path) as partial:
        yield partial
        partial.replace(path)


@contextmanager
def _temporary(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
    except BaseException as error:
        partial.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno in (errno.EFBIG, errno.ENOSPC, errno.EDQUOT):
            error.filename = str(path)  # a failed write names no file
        raise


@contextmanager
def all_or_none() -> Iterator[dict[Path, Path | None]]:
    """Outputs that belong together. None is replaced or removed until all are written and none has been refused."""
    if (pending := _pending.get(None)) is not None:
        yield pending
        return
    pending = {}
    token = _pending.set(pending)
    try:
        yield pending
        for path, partial in pending.items():
            if partial:
                partial.replace(path)
            else:
                path.unlink(missing_ok=True)
                _record_of(path).unlink(missing_ok=True)
    finally:
        _pending.reset(token)
        for partial in filter(None, pending.values()):
            partial.unlink(missing_ok=True)
    for path in filter(pending.get, pending):
        _record(path, _record_of(path).read_text("ascii").split()[:1])


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Like `replacing`, for an output: a file at `path` must be as htmtwin left it, or the same as the new one."""
    with _temporary(path) as partial:
        yield partial
        new, old = _digest(partial), _digest(path) if path.is_file() else None
        if old != new:
            check_replaceable(path)
        # With the old hash too, because the run may be killed before the file is replaced.
        _record(path, [new, old] if old else [new])
    with all_or_none() as pending:
        pending[path] = partial


def check_replaceable(path: Path) -> None:
    """Refuse a file that htmtwin did not write, or that has changed since. Call it before long work."""
    if path.is_dir():
        why = "it is a folder"
    elif not path.is_file() or path.stat().st_size == 0:
        return
    elif not _record_of(path).exists():
        why = "htmtwin has no record of writing it"
    elif _digest(path) not in _record_of(path).read_text("latin-1").split():
        why = "it has changed since htmtwin wrote it"
    else:
        return
    raise InputError(f"{path} is not overwritten, because {why}; move or delete it, or choose another --out")


def remove_output(path: Path) -> None:
    """Delete an earlier run's output, if it is there, under the rule of `check_replaceable`."""
    check_replaceable(path)
    with all_or_none() as pending:
        pending[path] = None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _record_of(path: Path) -> Path:
    return path.parent / RECORDS / f"{path.name}.sha256"


def _record(path: Path, digests: list[str]) -> None:
    with replacing(_record_of(path)) as partial:
        partial.write_text("\n".join(digests) + "\n", "ascii")


def write_text(path: Path, text: str) -> Path:
    """Write UTF-8 with LF line ends, atomically."""
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")
    return path


def cache_folder() -> Path:
    """The user's cache folder for htmtwin."""
    return platformdirs.user_cache_path("htmtwin")
