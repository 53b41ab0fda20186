"""The sizes past which data is refused, and the one way to say that a file is broken."""

from collections.abc import Iterator
from contextlib import contextmanager

from htmtwin.errors import InputError

MAX_ARCHIVE_BYTES = 2 << 30  # all of a zip, unpacked
MAX_FILE_BYTES = 1 << 30  # one file of many glyphs, unpacked
MAX_IMAGE_BYTES = 256 << 20
MAX_IMAGE_PIXELS = 80_000_000
MAX_GLYPHS = 2_000_000
MAX_CLASSES = 1024


def check_limit(where: object, amount: int, limit: int, unit: str) -> None:
    """Refuse an amount that is past its limit."""
    if amount > limit:
        raise InputError(f"{where}: {amount:,} {unit} is past the limit of {limit:,}")


@contextmanager
def decoding(where: object, what: str) -> Iterator[None]:
    """Blame the file for whatever a decoding library raises: on damaged bytes that can be any type of error."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{where} cannot be read as {what}: {reason}") from error
