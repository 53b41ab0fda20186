"""Which of someone's files a top module uses, so that a verdict vouches only for what ran."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from htmtwin.errors import InputError
from htmtwin.hdl.interface import Port
from htmtwin.sim.bench.sources import NAME, Sources, code_of, some

_MODULE = re.compile(rf"\b(?:macro)?module\s+(?:automatic\s+|static\s+)?({NAME})?.*?\bendmodule\b(?:\s*:\s*\w+)?", re.S)
_UNIT = re.compile(rf"\b(package|interface|primitive)\s+(?:automatic\s+)?({NAME}).*?\bend\1\b(?:\s*:\s*\w+)?", re.S)
_DEFINE = re.compile(rf"`define\s+({NAME})(?:.*\\\n)*.*")
_INCLUDE = re.compile(r'`include\s*"([^"\n]+)"')
_SETTING = re.compile(r"`(?:timescale|default_nettype|resetall|undef)")
_NO_CODE = re.compile(r'`.*|\(\*.*?\*\)|"(?:\\.|[^"\\\n])*"')


class Module(NamedTuple):
    file: Path
    name: str


@dataclass(frozen=True)
class Elaboration:
    """What a simulator made of a top module: its ports, and every module that is in it, with the file's real path."""

    ports: tuple[Port, ...]
    modules: frozenset[Module]


class Usage(NamedTuple):
    """The files that were simulated, and in plain words what was not."""

    files: list[Path]
    left_out: list[str]


class _File:
    """A source with all that it includes. A simulator knows which modules are used, and the text tells the rest."""

    def __init__(self, path: Path, folders: Iterable[Path], used: Collection[Module]) -> None:
        self.path, self.parts = path, dict[Path, str]()
        self._read(path, list(folders))
        text = "\n".join(self.parts.values())
        self.words = set(re.findall(NAME, text))
        self.simulated = any(module.file in self.parts for module in used)
        self.macros, text = set(_DEFINE.findall(text)), _DEFINE.sub("", text)
        self.modules = [name for name in _MODULE.findall(re.sub(r'"(?:\\.|[^"\\\n])*"', "", text)) if name]
        outside = _MODULE.sub("", text)
        self.units = {name for _, name in _UNIT.findall(outside)}
        # A type or a parameter outside any module or package may be used anywhere, and so may a lone `timescale.
        self.global_effect = bool(_NO_CODE.sub("", _UNIT.sub("", outside)).strip()) or (
            not self.modules and bool(_SETTING.search(outside))
        )

    def _read(self, path: Path, folders: list[Path]) -> None:
        if (path := path.resolve()) in self.parts:
            return
        self.parts[path] = code_of(path)
        for name in _INCLUDE.findall(self.parts[path]):
            if found := next((each for at in (path.parent, *folders) if (each := at / name).is_file()), None):
                self._read(found, folders)

    def serves(self, user: "_File", *, comes_later: bool) -> bool:
        names = self.units | (self.macros if comes_later else set())
        return next(iter(self.parts)) in user.parts or not names.isdisjoint(user.words)


def usage_of(sources: Sources, top: str, modules: Collection[Module]) -> Usage:
    """What of the sources is in `top`. It is an error if nothing is used of a file that was named, and not listed."""
    files = [_File(path, sources.search_folders, modules) for path in sources.files]
    needed = [at for at, file in enumerate(files) if file.simulated or file.global_effect]
    unused = set(range(len(files))) - set(needed)
    for user in needed:
        serving = {at for at in unused if files[at].serves(files[user], comes_later=user > at)}
        needed += serving
        unused -= serving
    names, usage = {module.name for module in modules}, Usage([], [])
    for at, file in enumerate(files):
        if at in unused and file.path in sources.named:
            raise InputError(f"nothing in {file.path} would be simulated, since {_why_unused(file, files, top)}")
        if at in unused:
            usage.left_out.append(str(file.path))
            continue
        if file.simulated or not file.modules:
            usage.files.append(file.path)
        if idle := [name for name in dict.fromkeys(file.modules) if not (file.simulated and name in names)]:
            usage.left_out.append(f"module{'s' * (len(idle) > 1)} {some(idle)} of {file.path}")
    return usage


def _why_unused(file: _File, files: Iterable[_File], top: str) -> str:
    if not file.modules:
        defined = sorted(file.macros | file.units)
        return f"no file after it uses {some(defined)}; put it first, or leave it out" if defined else "it has no code"
    name = file.modules[0]
    if top in file.words and top not in file.modules:
        option = "--axi-lite or --stream-bits" if name.endswith("htm_axi") else f"--top {name}"
        advice = f"It is a wrapper around {top}; check it with {option}"
    elif name.endswith("htm_uart"):
        advice = "Check it with --uart"
    elif {"write_en", "read_data"} <= file.words and any("HTM_RAM" in other.words for other in files):
        advice = f"To put it in place of the export's RAMs, add -DHTM_RAM={name}"
    else:
        advice = "Look for a false `ifdef or generate, or name another --top"
    return (
        f"{top} does not use its module{'s' * (len(file.modules) > 1)} {some(file.modules)}. {advice}, or leave it out"
    )
