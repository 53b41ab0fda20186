"""File lists (`.f` files), in the form that Verilog simulators share."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from htmtwin.errors import InputError
from htmtwin.text import read_text

MAX_BYTES = 16 << 20
MAX_DEPTH = 32
# Switches that choose a language or quieten a tool, and the default timescale, which no check depends on. Any other
# might change what is built, so it is refused.
HARMLESS = re.compile(
    r"-(sv|sverilog|g2005-sv|g2009|g2012|full64|Wall|Wno-\S+)|\+(v2k|sv)|--(sv|assert)|\+timescale\+\S+|--?timescale=\S+"
)
# Straight after a file's name /* begins a comment, and straight after a folder's it is a pattern.
_COMMENT = re.compile(
    r'("[^"\n]*")|(?:(?<!\S)|(?<=\.[vf])|(?<=\.sv|\.vh)|(?<=\.svh))/\*.*?\*/|(?<!\S)(?://|#)[^\n]*|/\* [^\n]*? \*/',
    re.DOTALL,
)
_ATTACHED_COMMENT = re.compile(r'"[^"]*"|(//|#)')
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|\((\w+)\)|(\w+))")
_WITH_VALUE = ("-f", "-F", "-c", "-v", "-y", "-I", "-D", "-incdir", "-define", "-s", "-top", "--top", "--top-module")
_TIMESCALE = ("-timescale", "--timescale")


@dataclass
class FileList:
    """What some file lists say. `libraries` are files and folders in which to look for modules that are missing."""

    files: list[Path] = field(default_factory=list)
    includes: list[Path] = field(default_factory=list)
    defines: list[str] = field(default_factory=list)
    libraries: list[Path] = field(default_factory=list)
    extensions: list[str] = field(default_factory=lambda: [".v", ".sv"])
    top: str | None = None

    def read(self, path: Path, depth: int = 0) -> None:
        """Add one list, and the lists that it names."""
        if depth > MAX_DEPTH:
            raise InputError(f"file lists are nested over {MAX_DEPTH} deep at {path}; does one name itself?")
        for where, switch, value in _entries(path):
            match switch:
                case "":
                    self.files += _find(value, path, where)
                case "-f" | "-F" | "-c":
                    for nested in _find(value, path, where):
                        self.read(nested, depth + 1)
                case "-v" | "-y":
                    self.libraries += _find(value, path, where)
                case "-I" | "-incdir" | "+incdir":
                    self.includes += _find(value, path, where, several=True)
                case "-D" | "-define" | "+define":
                    self.defines.append(value)
                case "+libext":
                    self.extensions.append(value)
                case "-s" | "-top" | "--top" | "--top-module":
                    self.top = value
                case _:
                    raise InputError(f"{where}: htmtwin does not know the switch {switch}; take it out of the list")


def _entries(path: Path) -> Iterator[tuple[str, str, str]]:
    """Each switch with its value, and where it stands. A file's switch is empty."""
    words = _words(path)
    for where, word in words:
        if HARMLESS.fullmatch(word) or (word in _TIMESCALE and next(words, None)):
            continue
        if word in _WITH_VALUE:
            if (following := next(words, None)) is None:
                raise InputError(f"{where}: {word} needs a value")
            yield where, word, following[1]
        elif word.startswith(("-I", "-D")):
            yield where, word[:2], word[2:]
        elif word.startswith("+"):
            switch, *values = re.findall(r'(?:"[^"]*"|[^+])+', word) or [""]
            yield from ((where, f"+{switch}", value) for value in values or [""])
        else:
            yield (where, word, "") if word.startswith("-") else (where, "", word)


def _words(path: Path) -> Iterator[tuple[str, str]]:
    if not path.is_file():
        raise InputError(f"there is no file list {path}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is past a file list's limit of {MAX_BYTES >> 20} MB")
    text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), read_text(path))
    for number, line in enumerate(text.split("\n"), start=1):
        where, line = f"{path}, line {number}", _before_comment(line.strip(), path).removesuffix("\\").strip()
        # Icarus takes a whole line for one name, so its users do not quote spaces.
        if " " in line and _candidates(line, path):
            yield where, line
            continue
        for word in re.findall(r'(?:"[^"]*"|\S)+', line):
            # A macro's quotes are part of its value.
            is_macro = word.startswith(("+define+", "-D")) or re.match(r"\w+=", word)
            yield where, word.replace('\\"', '"') if is_macro else word.replace('"', "")


def _before_comment(line: str, listed_in: Path) -> str:
    """A // or # with no space before it begins a comment, unless it is in a path that exists or a macro's delay."""
    for found in _ATTACHED_COMMENT.finditer(line):
        if found[1]:
            before, after = (
                re.split(r"[\s+]|^-I", line[: found.start()])[-1],
                re.split(r"[\s+#]|//", line[found.end() :])[0],
            )
            names = (line, os.path.expandvars(re.sub(r"\$\((\w+)\)", r"${\1}", before + found[1] + after)))
            in_path = after and any(_candidates(name, listed_in) for name in names)
            if not (in_path or before.endswith("=")):
                return line[: found.start()]
    return line


def _expand(text: str, where: str) -> str:
    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2] or found[3]
        if name not in os.environ:
            raise InputError(f"{where}: the environment variable {name} is not set")
        return os.environ[name]

    return _VARIABLE.sub(value, text)


def _candidates(name: str, listed_in: Path) -> list[list[Path]]:
    """What a name means from the list's folder and from the current one, where it means anything."""
    name, meanings = os.path.expanduser(name.replace("\\", "/")), []  # noqa: PTH111 (Path's raises on ~nobody)
    for folder in (listed_in.parent, Path()):
        patterns = (glob.escape(name), name)
        if matches := next(filter(None, (sorted(glob.glob(each, root_dir=folder)) for each in patterns)), None):  # noqa: PTH207
            meanings.append([folder / match for match in matches])
    return meanings


def _find(name: str, listed_in: Path, where: str, *, several: bool = False) -> list[Path]:
    """Simulators differ on where a relative path starts, so both are tried, and they must not disagree."""
    meanings = _candidates(name, listed_in) or _candidates(_expand(name, where), listed_in)
    if not name or not meanings:
        raise InputError(f"{where}: there is no {name!r} in the list's folder or in the current one")
    if several:
        return [path for paths in meanings for path in paths]
    if len({tuple(path.resolve() for path in paths) for paths in meanings}) > 1:
        raise InputError(
            f"{where}: {name} may be {meanings[0][0]} or {meanings[1][0]}; "
            "write the whole path, or run from the list's folder"
        )
    return meanings[0]
