"""A SPICE model library, from which a netlist takes only the definitions that its transistors need.

A foundry's library takes ngspice seconds to load, and a check loads one for each of hundreds of benches. Only
definitions are taken, so a library's commands and test circuits never reach ngspice.
"""

import functools
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from htmtwin.analog.process import ModelFile
from htmtwin.data.limits import check_limit
from htmtwin.errors import InputError, suggestion
from htmtwin.text import read_text

MAX_BYTES = 256 << 20
MAX_INCLUDES = 10_000
BIN_SLACK = 1.15  # a subcircuit may shrink its sizes before a bin is chosen
# The library's random functions of a nominal value, a spread and its sigmas, with our standard normal draw `z`.
_SEEDED = {
    "agauss": "(({0})+{z}*({1})/({2}))",
    "gauss": "(({0})*(1+{z}*({1})/({2})))",
    "aunif": "(({0})+{z}*({1})/sqrt(3))",
    "unif": "(({0})*(1+{z}*({1})/sqrt(3)))",
}
_RANDOM = re.compile(rf"\b({'|'.join(_SEEDED)})\s*\(")
_DRAW = re.compile(r"\bhtmtwin_draw\d+")
_FILE = r"""("[^"\n]*"|'[^'\n]*'|\S+)"""
_COMMENT = re.compile(rf"^([ \t]*\.(?:inc\w*|lib)[ \t]+{_FILE})|^[ \t]*\*.*|(?:;|//|(?<!\S)\$).*", re.I | re.M)
_INCLUDE = re.compile(rf"\.(?:inc\w*\s+{_FILE}|lib\s+{_FILE}\s*(\S+)?)", re.I)
_WORD = re.compile(r"(?<![\w.])[a-z_]\w*")
_ASSIGNED = re.compile(r"\b([a-z_]\w*)\s*(?:\([\w\s,]*\))?\s*=(?!=)")
_NAMED = re.compile(r"\.(?:subckt|model|func)\s+([^\s.(]+)")
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)([mun]?)")

Size = tuple[float, float]  # a length and a width, in µm
Definition = list[str]  # one `.param`, `.func` or `.model` statement, or all those of a `.subckt` or an `.if`


@dataclass
class Library:
    """One section's definitions, in lower case and in their order, and the `options` that it sets."""

    definitions: list[Definition] = field(default_factory=list)
    options: dict[str, str] = field(default_factory=dict)

    @property
    def microns(self) -> bool:
        return abs((_number(self.options.get("scale", "")) or 1) / 1e-6 - 1) < 1e-9

    @functools.cached_property
    def _places(self) -> dict[str, list[int]]:
        """Where each name is defined. A model's size bins share the name before their dot."""
        found = defaultdict(list)
        for place, definition in enumerate(self.definitions):
            for statement in definition[:1] if definition[0].startswith(".subckt") else definition:
                for name in (_ASSIGNED if statement.startswith(".param") else _NAMED).findall(statement):
                    found[name].append(place)
        return dict(found)

    @functools.cached_property
    def heads(self) -> dict[str, str]:
        """The first statement of each model and subcircuit."""
        firsts = (
            statement for each in self.definitions for statement in (each if each[0].startswith(".if") else each[:1])
        )
        return {_NAMED.findall(first)[0]: first for first in firsts if re.match(r"\.(model|subckt)\s+[^\s.(]", first)}

    def needed_by(self, names: Iterable[str], sizes: Sequence[Size] | None = None) -> dict[int, Definition]:
        """The definitions that these names depend on, by their places. With `sizes`, only the bins near them stay."""
        waiting, kept = list(names), dict[int, Definition]()
        while waiting:
            for word in _words(waiting.pop()) & self._places.keys():
                for place in set(self._places[word]) - kept.keys():
                    kept[place] = [each for each in self.definitions[place] if sizes is None or _near(each, sizes)]
                    waiting += kept[place]
        return kept

    def statements_of(self, name: str) -> list[str]:
        return [statement for _, each in sorted(self.needed_by([name]).items()) for statement in each]

    def draws(self, name: str) -> list[str]:
        """The parameters that stand for this subcircuit's random numbers."""
        return list(dict.fromkeys(_DRAW.findall(" ".join(self.statements_of(name)))))

    def text(self, sizes: dict[str, list[Size]]) -> str:
        """SPICE that defines these transistors at these sizes."""
        kept: dict[int, set[str]] = defaultdict(set)
        for name, each in sizes.items():
            for place, statements in self.needed_by([name], each).items():
                kept[place] |= set(statements)
        taking = {self.heads[name]: "".join(f" {draw}=0" for draw in self.draws(name)) for name in sizes}
        lines = []
        for place in sorted(kept):
            lines += [each + taking.get(each, "") for each in self.definitions[place] if each in kept[place]]
        if (tnom := _number(self.options.get("tnom", ""))) is not None:
            lines.append(f".options tnom={tnom}")
        return "\n".join(lines)


@functools.lru_cache(4096)
def bin_um(statement: str) -> dict[str, float]:
    """Those of `lmin`, `lmax`, `wmin` and `wmax` that a model's size bin gives as numbers."""
    if not re.match(r"\.model\s+[^\s.]+\.\w", statement):
        return {}
    found = re.findall(r"\b([lw]m(?:in|ax))\s*=\s*([^\s)]+)", statement)
    return {key: metres * 1e6 for key, text in found if (metres := _number(text)) is not None}


@functools.lru_cache(4096)
def _words(statement: str) -> set[str]:
    return set(_WORD.findall(statement))


def _near(statement: str, sizes: Sequence[Size]) -> bool:
    bounds = bin_um(statement)

    def fits(side: str, um: float) -> bool:
        return bounds.get(f"{side}min", 0) / BIN_SLACK <= um <= bounds.get(f"{side}max", um) * BIN_SLACK

    return any(fits("l", length) and fits("w", width) for length, width in sizes)


def _number(text: str) -> float | None:
    found = _NUMBER.fullmatch(text)
    return float(found[1]) * {"": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9}[found[2]] if found else None


@functools.lru_cache(16)
def read_library(source: ModelFile) -> Library:
    """A section of a file, or all that lies outside its sections."""
    library, draws = Library(), itertools.count()
    statements = _expanded(
        source.path, source.section and source.section.lower(), source.read_at, (), itertools.count()
    )
    for statement in statements:
        keyword = re.split(r"[\s(]", statement, maxsplit=1)[0]
        if keyword in (".subckt", ".if"):
            library.definitions.append(list(_seeded(_block(statement, statements, source.path), draws)))
        elif keyword in (".param", ".func", ".model"):
            library.definitions.append(list(_seeded([statement], draws)))
        elif keyword.startswith(".opt"):
            library.options |= dict(re.findall(r"(\w+)\s*=\s*(\S+)", statement))
    return library


def _seeded(statements: Iterable[str], draws: Iterator[int]) -> Iterator[str]:
    """Inside a subcircuit, each random call takes a parameter, and a model's bins share theirs. Others are nominal."""
    depth, taken = 0, defaultdict[object, str](lambda: f"htmtwin_draw{next(draws)}")
    for place, statement in enumerate(statements):
        depth += statement.startswith(".subckt") - statement.startswith(".ends")
        owner = _NAMED.findall(statement)[:1] if statement.startswith(".model") else [place]
        calls = list(_RANDOM.finditer(statement)) if "gauss" in statement or "unif" in statement else []
        for number, call in reversed(list(enumerate(calls))):
            arguments, end = _arguments(statement, call.end())
            value = _SEEDED[call[1]].format(*arguments, 1, 1, z=taken[*owner, number] if depth else 0)
            statement = statement[: call.start()] + value + statement[end:]
        yield _braced(statement) if calls and statement.startswith(".param") else statement


def _braced(statement: str) -> str:
    """ngspice takes `{a} + b` as a parameter's value only while a random function is in it."""
    _, *pieces = re.split(r"\b(\w+(?:\([\w\s,]*\))?)\s*=(?!=)", statement.translate(str.maketrans("{}", "()", "'")))
    return " ".join(
        [".param", *(f"{name}={{{value.strip(' ,')}}}" for name, value in zip(pieces[::2], pieces[1::2], strict=True))]
    )


def _arguments(text: str, start: int) -> tuple[list[str], int]:
    """Those of the call whose bracket opens before `start`, and where it ends."""
    arguments, depth = [], 0
    for at, letter in enumerate(text[start:], start):
        if letter in ",)" and not depth:
            arguments.append(text[start:at].strip())
            start = at + 1
        if (depth := depth + (letter == "(") - (letter == ")")) < 0:
            return arguments, start
    raise InputError(f"a bracket is never closed in '{text[:60]}'")


def _block(first: str, rest: Iterator[str], path: Path) -> Iterator[str]:
    depth = 0
    for statement in itertools.chain([first], rest):
        depth += bool(re.match(r"\.(subckt|if)\b", statement)) - bool(re.match(r"\.(ends|endif)\b", statement))
        yield statement
        if not depth:
            return
    raise InputError(f"{path}: '{first[:60]}' is never ended")


def _expanded(
    path: Path, section: str | None, read_at: int, above: tuple[tuple[Path, str | None], ...], count: Iterator[int]
) -> Iterator[str]:
    """A section's statements, with those of the files that it includes."""
    if (path, section) in above:
        raise InputError(f"{path} includes itself")
    check_limit(path, next(count), MAX_INCLUDES, "included files")
    sections = _sections(path, read_at)
    named = [name for name in sections if name]
    if section not in sections:
        advice = suggestion(str(section), named) if named else "it has no sections"
        raise InputError(f"{path} has no section '{section}'; {advice}")
    if named and not (section or above or sections[None]):
        raise InputError(f"{path} has sections, so name them under corners: {', '.join(named)}")
    for statement in sections[section]:
        if not (include := _INCLUDE.match(statement)):
            yield statement
            continue
        name = (include[1] or include[2]).strip("\"'")
        if not (file := path.parent / Path(os.path.expandvars(name).replace("\\", "/")).expanduser()).is_file():
            raise InputError(f"{path} includes {name}, but there is no file {file}")
        inner = include[3] and include[3].lower()
        yield from _expanded(file.resolve(), inner, read_at, (*above, (path, section)), count)


@functools.lru_cache(512)
def _sections(path: Path, read_at: int) -> dict[str | None, list[str]]:
    """A file's statements by section. Only those that name files keep their letter case."""
    check_limit(path, path.stat().st_size, MAX_BYTES, "bytes")
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")
    if re.search(r"^[ \t]*simulator\s+lang\s*=\s*spectre", text, re.I | re.M):
        raise InputError(f"{path} is in Spectre's language; name the SPICE or HSPICE form of the library")
    text = _COMMENT.sub(lambda found: found[1] or "", text)
    lines = [line for line in map(str.strip, text.splitlines()) if line]
    sections: dict[str | None, list[str]] = {None: []}
    inside, commands, divided = sections[None], False, any(line[:5].lower() == ".endl" for line in lines)
    for statement in "\n".join(lines).replace("\n+", " ").splitlines():
        words = statement.lower().split(None, 3)
        if commands or words[0] == ".control":
            commands = words[0] != ".endc"
        elif divided and words[0] == ".lib" and len(words) == 2:
            inside = sections.setdefault(words[1].strip("\"'"), [])
        elif words[0] == ".endl":
            inside = sections[None]
        else:
            inside.append(statement if _INCLUDE.match(statement) else statement.lower())
    return sections
