"""The files in a folder or a zip, seen the same way. Nothing is ever unpacked to disk."""

import contextlib
import functools
import os
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from htmtwin.data.limits import MAX_ARCHIVE_BYTES, MAX_FILE_BYTES, MAX_GLYPHS, check_limit, decoding
from htmtwin.errors import InputError

_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
_UTF8_NAME_FLAG = 0x800

SplitName = Literal["train", "test"]

_SPLIT_NAMES: dict[SplitName, re.Pattern[str]] = {
    "train": re.compile(r"(?<![a-z])train(?:ing)?(?:set|data|images?|labels?)?(?![a-z])|\.tra$"),
    "test": re.compile(r"(?<![a-z])(?:csv)?(?:test(?:ing)?|t10k)(?:set|data|images?|labels?)?(?![a-z])|\.tes$"),
}


def split_named(name: str) -> SplitName | None:
    """The split that a name says it is, if it says so."""
    splits = [split for split, pattern in _SPLIT_NAMES.items() if pattern.search(name.lower())]
    return splits[0] if len(splits) == 1 else None


@dataclass(frozen=True)
class Entry:
    """A file. `path` is relative to the folder or zip, and `where` is how a message names it."""

    path: PurePosixPath
    where: str
    size: int
    open: Callable[[], IO[bytes]]

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def split(self) -> SplitName | None:
        """The split that its name gives, or else its folder's."""
        return split_named(self.path.name) or split_named(self.path.parent.name)

    def read(self, limit: int = MAX_FILE_BYTES) -> bytes:
        check_limit(self.where, self.size, limit, "bytes")
        with decoding(self.where, "a file"), self.open() as file:
            return file.read(self.size)


def file_entry(path: Path, root: Path | None = None) -> Entry:
    """One file on disk."""
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    relative = PurePosixPath(path.relative_to(root or path.parent).as_posix())
    return Entry(relative, str(path), path.stat().st_size, lambda: path.open("rb"))


def list_folder(root: Path) -> list[Entry]:
    """Every file under a folder, in name order, without those that operating systems leave behind."""
    entries: list[Entry] = []
    for folder, folders, files in os.walk(root, onerror=_reraise, followlinks=True):
        walked = [parent.resolve() for parent in (Path(folder), *Path(folder).parents)]
        folders[:] = [name for name in folders if not _is_hidden(name) and Path(folder, name).resolve() not in walked]
        entries += [file_entry(Path(folder, name), root) for name in files if not _is_hidden(name)]
        check_limit(root, len(entries), MAX_GLYPHS, "files")
    return sorted(entries, key=lambda entry: entry.path)


def list_zip(path: Path | str) -> list[Entry]:
    """The same for a zip, which stays open for as long as its entries are kept."""
    with decoding(path, "a zip file"):
        archive = zipfile.ZipFile(path)
    entries = []
    for member in bounded_members(archive, path, MAX_ARCHIVE_BYTES):
        name = member.filename
        if not member.flag_bits & _UTF8_NAME_FLAG:
            # macOS and Info-ZIP write UTF-8 names without saying so.
            with contextlib.suppress(UnicodeError):
                name = name.encode("cp437").decode()
        name = name.replace("\\", "/")
        inside = PurePosixPath(name.lstrip("/"))
        if not name.endswith("/") and not any(map(_is_hidden, inside.parts)):
            opener = functools.partial(archive.open, member)
            entries.append(Entry(inside, f"{path}/{inside}", member.file_size, opener))
    return sorted(entries, key=lambda entry: entry.path)


def bounded_members(archive: zipfile.ZipFile, where: object, limit: int) -> list[zipfile.ZipInfo]:
    """A zip's members, if they unpack to at most `limit` bytes."""
    members = archive.infolist()
    check_limit(where, len(members), MAX_GLYPHS, "files")
    check_limit(where, sum(member.file_size for member in members), limit, "bytes unpacked")
    # Only with these two does zipfile stop at a member's stated size before it has unpacked more.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise InputError(f"{where} uses a compression other than deflate; unpack it, or zip it with the usual settings")
    return members


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILES


def _reraise(error: OSError) -> None:
    raise error
