"""Finding and running the external programs."""

import contextlib
import ctypes.util
import functools
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from htmtwin.errors import MissingTool
from htmtwin.files import cache_folder


@dataclass(frozen=True)
class Tool:
    """An external program, and its package in each package manager."""

    name: str
    enables: str
    version_flag: str
    version_pattern: str
    minimum: tuple[int, ...]
    conda: str
    apt: tuple[str, ...]
    brew: tuple[str, ...]


ICARUS = Tool("iverilog", "sim", "-V", r"version (\d+\.\d+)", (11,), "iverilog=13", ("iverilog",), ("icarus-verilog",))
VERILATOR = Tool(
    "verilator",
    "sim --simulator fast, mutate",
    "--version",
    r"Verilator (\d+\.\d+)",
    (5,),
    "verilator=5.052",
    ("verilator", "g++"),
    ("verilator",),
)
NGSPICE = Tool(
    "ngspice",
    "analog, sim-mixed, reproduce table2",
    "--version",
    r"ngspice-(\d+)",
    (39,),
    "ngspice=41",
    ("ngspice", "libngspice0"),
    ("ngspice", "libngspice"),
)
# Every ABC calls itself 1.01, so one that is too old, as Debian 12's is, is known by a command that it lacks.
ABC = Tool(
    "yosys-abc",
    "formal, mutate",
    "-qversion; help",
    r"(?s)ABC (\d+\.\d+).*\baddflop\b",
    (1,),
    "yosys=0.69",
    ("yosys",),
    ("yosys",),
)
TOOLS = {tool.name: tool for tool in (ICARUS, VERILATOR, NGSPICE, ABC)}

MERGED_OUTPUT = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8", "errors": "replace"}
# Of the tools that this process has required, for the record of a run.
versions_used: dict[str, str] = {}


@dataclass(frozen=True)
class Installed:
    """A tool as found on this machine."""

    path: Path
    version: str

    def environment(self) -> dict[str, str]:
        """The environment in which it finds its sibling programs."""
        return {**os.environ, "PATH": os.pathsep.join([str(self.path.parent), *os.get_exec_path()])}


def tools_folder() -> Path:
    """Where `htmtwin setup` puts conda-forge's builds: `HTMTWIN_TOOLS`, or a folder in this Python environment.

    If the simulators could not run from there, it is one in the user's cache folder.
    """
    local = Path(sys.prefix, "htmtwin-tools")
    return Path(
        os.environ.get("HTMTWIN_TOOLS") or (local if can_hold_tools(local) else cache_folder() / "tools")
    ).absolute()


def can_hold_tools(folder: Path) -> bool:
    """Icarus and Verilator hand their own location to a shell unquoted, so it may have no space or the like."""
    return re.fullmatch(r"[\w./@+-]+", str(folder)) is not None


def find(tool: Tool) -> Installed | None:
    """The first suitable copy: on `PATH`, then in the tools folder."""
    for path in (shutil.which(tool.name), shutil.which(tool.name, path=tools_folder() / "bin")):
        installed = _probe(tool, Path(path).absolute()) if path else None
        if installed and (tool is not NGSPICE or _library_beside(installed)):
            return installed
    return None


def require(tool: Tool) -> Installed:
    """Like `find`, but a missing tool is an error that says how to install it."""
    if installed := find(tool):
        versions_used[tool.name] = installed.version
        return installed
    minimum, other = ".".join(map(str, tool.minimum)), shutil.which(tool.name)
    cause = f"{other} is too old or incomplete" if other else f"{tool.name} {minimum} or later is not installed"
    raise MissingTool(f"{cause}; install it with: htmtwin setup {tool.name}")


def ngspice_library() -> str:
    """The shared library of the ngspice that `require` finds."""
    return str(_library_beside(require(NGSPICE)))


@functools.cache
def _probe(tool: Tool, path: Path) -> Installed | None:
    match = re.search(tool.version_pattern, run([path, tool.version_flag], timeout=60).stdout)
    if match and tuple(map(int, match[1].split("."))) >= tool.minimum:
        return Installed(path, match[1])
    return None


def _library_beside(ngspice: Installed) -> str | None:
    beside = sorted((ngspice.path.parent.parent / "lib").glob("libngspice.*[sd][oy]*"))
    return str(beside[0]) if beside else ctypes.util.find_library("ngspice")


@contextlib.contextmanager
def child_process(command: Sequence[str | Path], **options: Any) -> Iterator["subprocess.Popen[Any]"]:
    """Start a program; it and all that it started are killed when the block ends, however it ends."""
    options.setdefault("stdin", subprocess.DEVNULL)
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def run(
    command: Sequence[str | Path], *, timeout: float | None = None, **options: Any
) -> "subprocess.CompletedProcess[str]":
    """Run a program to its end. Its standard output and error come back together as `stdout`."""
    with child_process(command, **MERGED_OUTPUT, **options) as process:
        output, _ = process.communicate(timeout=timeout)
    return subprocess.CompletedProcess(command, process.returncode, output)
