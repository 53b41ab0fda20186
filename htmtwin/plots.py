"""Saving pictures."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from htmtwin.errors import InputError
from htmtwin.files import atomic_path, remove_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VECTOR_FORMATS = ("svg", "pdf")

_wanted: list[str] = []


@contextlib.contextmanager
def also_saved_as(vector_format: str) -> Iterator[None]:
    """Within this, each picture gets a copy in that format. The PNG stays, since the report shows it."""
    _wanted.append(vector_format)
    try:
        yield
    finally:
        _wanted.remove(vector_format)


def wanted_format() -> str | None:
    return _wanted[-1] if _wanted else None


def remove_copies(path: Path) -> None:
    """An earlier run's vector copies would no longer match the picture. One that the user has edited is theirs."""
    for suffix in VECTOR_FORMATS if path.suffix == ".png" else ():
        with contextlib.suppress(InputError):
            remove_output(path.with_suffix(f".{suffix}"))


def save_figure(figure: "Figure", path: Path, dpi: int = 120) -> Path:
    """Write a figure atomically, in the format that the suffix names."""
    from matplotlib import rc_context

    remove_copies(path)
    for each in dict.fromkeys([path, *(path.with_suffix(f".{suffix}") for suffix in _wanted)]):
        with atomic_path(each) as partial, rc_context({"pdf.fonttype": 42}):  # journals refuse the default, Type 3
            figure.savefig(partial, dpi=dpi)
    return path
