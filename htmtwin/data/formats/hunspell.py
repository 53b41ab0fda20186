"""Hunspell's and MySpell's `.dic` files. Affix rules are not applied, so only the words that are listed are read."""

import re
import unicodedata
from pathlib import Path

from htmtwin.data.formats.listing import file_entry
from htmtwin.data.limits import check_limit
from htmtwin.errors import InputError
from htmtwin.text import read_text

MAX_DICTIONARY_BYTES = 256 << 20
# A word ends at its flags, or at a field such as 'po:noun'. A line that starts with a blank or a # is a comment.
_WORD = re.compile(r"^(?![\s#])(?:\\/|[^/\t\n])+?(?= *(?:/|\t|$)| +\w\w:)", re.MULTILINE)


def read_hunspell(path: Path) -> tuple[int, list[str]] | None:
    """The count on a dictionary's first line, which is only a hint, and its words; None if this is no dictionary."""
    if path.suffix.lower() != ".dic":
        return None
    check_limit(path, file_entry(path).size, MAX_DICTIONARY_BYTES, "bytes")
    first, _, rest = _text(path).lstrip("\ufeff \n").partition("\n")
    if not (count := re.match(r"[0-9]{1,9}(?!\S)", first)):
        return None
    # A joiner or a mark of direction has no ink.
    inkless = {ord(character): None for character in set(rest) if unicodedata.category(character) == "Cf"}
    words = _WORD.findall(unicodedata.normalize("NFC", rest.translate(inkless)))
    return int(count[0]), [word.replace("\\/", "/") for word in words]


def _text(path: Path) -> str:
    """The affix file beside a dictionary names its encoding."""
    affixes = path.with_suffix(".aff")
    named = affixes.is_file() and re.search(rb"(?m)^\W*SET\s+(?:microsoft-)?([\w-]+)", affixes.read_bytes())
    if not named:
        return read_text(path)
    try:
        return path.read_text(named[1].decode())
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as {named[1].decode()}, which {affixes.name} names") from error
