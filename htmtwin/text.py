"""The one way that a user's file becomes text, and that their text goes into a spreadsheet."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from htmtwin.errors import InputError

# Files hold few words, too few to choose among all encodings. These are what editors, shells and spreadsheets write.
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
WINDOWS = ("cp1250", "cp1251", "cp1252", "cp1256")
SAMPLE_BYTES = 1 << 22
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


@contextmanager
def open_text(source: Path | IO[bytes], where: object = None) -> Iterator[TextIO]:
    """A file or a stream of bytes as text with plain line ends. `where` names a stream in an error."""
    import chardet

    with source.open("rb") if isinstance(source, Path) else source as stream:
        file = io.BufferedReader(stream, SAMPLE_BYTES + 1)  # type: ignore[type-var]
        found = chardet.detect(file.peek(), max_bytes=SAMPLE_BYTES, include_encodings=UNICODE + WINDOWS)["encoding"]
        try:
            # A file that begins in ASCII may go on in UTF-8.
            with io.TextIOWrapper(file, "utf-8" if found in ("ascii", None) else found) as text:
                yield text
        except UnicodeDecodeError as error:
            raise InputError(f"{where or source} is not text in one encoding; save it as UTF-8") from error


def read_text(path: Path) -> str:
    """All of a small file."""
    with open_text(path) as text:
        return text.read()


def spreadsheet_text(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    formula = isinstance(cell, str) and (cell.startswith(FORMULA_STARTS) or cell.lstrip().startswith(FORMULA_STARTS))
    return f"'{cell}" if formula else cell
