"""Someone's RTL as they keep it: files, include folders, macros and a top module."""

import codecs
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from htmtwin.errors import InputError
from htmtwin.sim.bench.filelist import FileList

NAME = r"[A-Za-z_][A-Za-z0-9_$]*"
FILES_NAMED = 6
_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_DECLARED = re.compile(rf"\b(?:module|macromodule|interface)\s+(?:automatic\s+|static\s+)?({NAME})")
_INSTANTIATED = re.compile(rf"\b({NAME})(?=\s*#|\s+{NAME}\s*[(\[])")


@dataclass(frozen=True)
class Sources:
    """Verilog or SystemVerilog files, in the order in which they are compiled. A define is `NAME=VALUE`.

    The `named` files came from no list, so each must be used. `ports` are settings of `--port`.
    """

    files: tuple[Path, ...]
    top: str | None = None
    includes: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    named: tuple[Path, ...] = ()
    ports: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        *files: str | Path,
        top: str | None = None,
        includes: Iterable[str | Path] = (),
        defines: Iterable[str] = (),
        filelists: Iterable[str | Path] = (),
        ports: Iterable[str] = (),
    ) -> "Sources":
        """The files of the file lists and then `files`. `top` and `defines` win over what the lists say."""
        listed = FileList()
        for path in filelists:
            listed.read(Path(path))
        paths, folders = _unique([*listed.files, *map(Path, files)]), _unique([*map(Path, includes), *listed.includes])
        if not paths:
            raise InputError("no Verilog file is named; give one with --verilog or in a --filelist")
        for path in paths:
            if not path.is_file():
                raise InputError(f"there is no Verilog file {path}")
            if path.suffix.lower() in (".vhd", ".vhdl"):
                raise InputError(f"{path} is VHDL; simulate it in your own tool, and give the dump to `htmtwin diff`")
            if path.suffix.lower() == ".f":
                raise InputError(f"{path} looks like a file list; give it with --filelist")
        for folder in folders:
            if not folder.is_dir():
                raise InputError(f"there is no include folder {folder}")
        if (top := top or listed.top) is not None and not re.fullmatch(NAME, top):
            raise InputError(f"--top must be a module's name, got {top!r}")
        macros = dict(map(_macro, [*listed.defines, *defines]))
        paths += _from_libraries(paths, listed)
        given = {Path(file).resolve() for file in files}
        named = tuple(path for path in paths if path.resolve() in given)
        return cls(paths, top, folders, tuple(f"{name}={value}" for name, value in macros.items()), named, tuple(ports))

    def __str__(self) -> str:
        return some(self.files)

    @property
    def modules(self) -> list[str]:
        return sorted({name for path in self.files for name in _DECLARED.findall(code_of(path))})

    def lacks(self, module: str) -> bool:
        """Whether this module is used, but is in none of the files."""
        return module not in self.modules and any(module in _INSTANTIATED.findall(code_of(path)) for path in self.files)

    def find_top(self, usual: str) -> str:
        """The module that was asked for, or else the one whose name is `usual`, with or without a prefix."""
        if self.top:
            return self.top
        modules = self.modules
        found = [usual] if usual in modules else [name for name in modules if name.endswith(f"_{usual}")]
        if len(found) != 1:
            choices = ", ".join((found or modules)[:20]) or "none"
            raise InputError(
                f"{self} must have one module named {usual}, with or without a prefix; it has {len(found)}. "
                f"Name the top module with --top (found: {choices})"
            )
        return found[0]

    @property
    def may_be_plain_verilog(self) -> bool:
        """Such files may use SystemVerilog's keywords, `byte` or `final`, as names."""
        return not any(path.suffix.lower() in (".sv", ".svh") for path in self.files)

    @property
    def search_folders(self) -> tuple[Path, ...]:
        """Where an `include is looked for, after the folder of the file that has it."""
        return _unique([*self.includes, *(path.parent for path in self.files), Path()])

    @property
    def working_folder(self) -> Path:
        """Where to simulate: the first file's folder, unless another holds more of the files that `$readmemh` names."""
        names = {name for path in self.files for name in re.findall(r'\$readmem[hb]\s*\(\s*"([^"]+)"', code_of(path))}
        folders = (self.files[0].parent, *self.search_folders)
        return max(folders, key=lambda folder: sum((folder / name).is_file() for name in names)).absolute()


def some(names: Sequence[object]) -> str:
    """The first few of a list, and how many more there are."""
    more = len(names) - FILES_NAMED
    return ", ".join(map(str, names[:FILES_NAMED])) + (f" and {more:,} more" if more > 0 else "")


def as_sources(rtl: Sources | Sequence[Path]) -> Sources:
    return rtl if isinstance(rtl, Sources) else Sources.of(*rtl)


class SafePaths:
    """Names, for a tool that runs in `scratch`, for paths that it would misread.

    Both simulators paste paths into Verilog strings, so a quote in one breaks them; such a path gets a link.
    """

    def __init__(self, scratch: Path, sources: Sources) -> None:
        self._scratch = scratch
        self._links: dict[Path, str] = {}
        for path in (*sources.search_folders, *sources.files):
            self(path)

    def __call__(self, path: Path) -> str:
        path = path.absolute()
        if path in self._links:
            return self._links[path]
        # Icarus takes a byte-order mark for a syntax error.
        marked = path.is_file() and path.read_bytes().startswith(codecs.BOM_UTF8)
        if path == path.parent:
            return str(path)
        if not marked and not re.search(r'["`$\\\x00-\x1f]', path.name):
            return str(Path(self(path.parent), path.name))
        name = self._links[path] = f"htmtwin-link-{len(self._links)}{path.suffix if path.suffix[1:].isalnum() else ''}"
        (link := self._scratch / name).unlink(missing_ok=True)
        if marked:
            link.write_bytes(path.read_bytes().removeprefix(codecs.BOM_UTF8))
        else:
            link.symlink_to(path)
        return name

    def real(self, name: str) -> Path:
        """The file that a tool calls by this name."""
        return (self._scratch / self.restore(name)).resolve()

    def restore(self, message: str) -> str:
        """A tool's message with the real paths."""
        for path, name in reversed(self._links.items()):
            message = message.replace(name, str(path))
        return message


def _unique(paths: Iterable[Path]) -> tuple[Path, ...]:
    first: dict[Path, Path] = {}
    for path in paths:
        first.setdefault(path.resolve(), path)
    return tuple(first.values())


def _macro(define: str) -> tuple[str, str]:
    """With no value a macro is 1 in Icarus and empty in Verilator, so it is given one."""
    name, equals, value = define.partition("=")
    if not re.fullmatch(NAME, name) or "\n" in value:
        raise InputError(f"a macro is defined as NAME or NAME=VALUE, on one line; got {define!r}")
    return name, value if equals else "1"


def code_of(path: Path) -> str:
    """A file's text without its comments."""
    return _COMMENT.sub(lambda found: found[1] or " ", path.read_text("latin-1").removeprefix("\xef\xbb\xbf"))


def _from_libraries(files: Sequence[Path], listed: FileList) -> tuple[Path, ...]:
    """The library files that hold modules which are used but not defined, so that they too count as checked."""
    homes: dict[str, Path] = {}
    for library in reversed(listed.libraries):
        if library.is_dir():
            homes |= {path.stem: path for suffix in listed.extensions for path in library.glob(f"*{suffix}")}
        else:
            homes |= dict.fromkeys(_DECLARED.findall(code_of(library)), library)
    added: list[Path] = []
    declared: set[str] = set()
    used: set[str] = set()
    while homes and files:
        for code in map(code_of, files):
            declared.update(_DECLARED.findall(code))
            used.update(_INSTANTIATED.findall(code))
        files = sorted({homes[name] for name in (used - declared) & homes.keys()} - set(added))
        added += files
    return tuple(added)
