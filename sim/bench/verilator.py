"""The fast simulator: Verilator, with the bench in C++."""

import contextlib
import hashlib
import inspect
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from htmtwin import tools
from htmtwin.errors import InputError, MissingTool
from htmtwin.files import cache_folder, replacing
from htmtwin.hdl.interface import Port
from htmtwin.progress import announce
from htmtwin.sim.bench.harness import channels_header
from htmtwin.sim.bench.protocol import Channel
from htmtwin.sim.bench.simulator import Simulator
from htmtwin.sim.bench.sources import SafePaths, Sources, as_sources
from htmtwin.sim.bench.usage import Elaboration, Module

HARNESS = Path(__file__).with_name("harness.cpp")
OPTIONS = (
    *("--cc", "--exe", "--prefix", "Vtop", "--Mdir", ".", "-o", "model", "--timescale", "1ns/1ps", "--no-timing"),
    *("-O3", "--x-assign", "unique", "--x-initial", "unique", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
    # Of two modules with one name Verilator would take the first, and never look at the other.
    *("-Werror-MODDUP", "-Wno-BLKANDNBLK", "--assert", "--no-MMD"),
)
# Optimising thousands of LUTs takes the C++ compiler many times longer than the simulation that it would speed up.
FPGA_NETLIST = re.compile(rb"^module (SB_)?LUT4\b", re.MULTILINE)
CACHED_FILES = 128
ROOT_HEADER = "Vtop___024root.h"
_FOLDER = re.compile(rb'(?m)^(`line \d+ ")[^"\n]*/')
_LANDMARK = re.compile(
    rb'`line \d+ "(?P<file>[^"\n]*)"|"(?:\\.|[^"\\\n])*"|\\\S+|(?P<end>\bendmodule\b)'
    rb"|\b(?:macro)?module\s+(?:automatic\s+|static\s+)?(?P<name>[\w$]+)"
)


def build_fast(
    sources: Sources | Sequence[Path],
    top: str,
    channels: Sequence[Channel],
    scratch: Path,
    *,
    waves: bool = False,
    plusargs: Sequence[str] = (),
    optimise: int = 2,
    edit: Callable[[bytes], bytes] = bytes,
) -> Simulator:
    """Compile Verilog files with the bench, or find that build in the cache. `optimise` is the C++ compiler's level."""
    sources = as_sources(sources)
    bindings = channels_header(channels, top)
    program = compile_model(sources, top, HARNESS, bindings, repr(channels), ["--trace"] * waves, optimise, edit)
    dump = scratch.absolute() / "waves.vcd" if waves else None
    environment = {**os.environ, "HTMTWIN_WAVES": str(dump)}
    return Simulator(top, channels, [program, *plusargs], environment, sources.working_folder, dump)


def compile_model(
    sources: Sources | Sequence[Path],
    top: str,
    main: Path,
    header: Callable[[dict[str, int]], str] = lambda widths: "",
    header_key: str = "",
    options: Sequence[str] = (),
    optimise: int = 2,
    edit: Callable[[bytes], bytes] = bytes,
) -> Path:
    """The program made of a model and `main`, which may include the `header` made from the ports' widths.

    Builds are cached by all that goes into them: the Verilog counts as the preprocessor, and then `edit`, leave it.
    """
    verilator, sources = tools.require(tools.VERILATOR), as_sources(sources)
    toolchain = _digest(str(verilator), *OPTIONS, *options)
    cache = cache_folder() / "verilator"
    (cache / "models").mkdir(parents=True, exist_ok=True)
    # make cannot work in a folder with a space in its name, which the user's may have.
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as name:
        folder = Path(name)
        # The files' names are kept for messages, but not their folders, for the cache.
        text = edit(_FOLDER.sub(rb"\1", _preprocess(verilator, sources, folder)))
        optimise = 0 if FPGA_NETLIST.search(text) else optimise
        recipe = (Path(path).read_bytes() for path in (main, __file__, inspect.getfile(header)))
        program = cache / "models" / _digest(toolchain, text, top, header_key, str(optimise), *recipe)
        with FileLock(program.with_suffix(".lock")):
            if not program.exists():
                announce("Compiling the Verilog for the fast simulator; the build is cached")
                (folder / "design.v").write_bytes(text)
                shutil.copyfile(main, folder / "main.cpp")
                _verilate(verilator, sources, [*OPTIONS, *options, "--top-module", top, "design.v", "main.cpp"], folder)
                (folder / "channels.h").write_text(header({port.name: port.width for port in _ports(folder)}))
                _make(verilator, folder, cache / "models", toolchain, optimise)
                with replacing(program) as partial:
                    shutil.copy(folder / "model", partial)
            program.touch()
    _trim(cache / "models")
    return program


def elaborate_fast(sources: Sources, top: str, scratch: Path) -> Elaboration:
    """Each module gets a numbered line of C++, and those that are in the model were used. This too is cached."""
    verilator, safe = tools.require(tools.VERILATOR), SafePaths(scratch, sources)
    modules: list[Module] = []
    place = {"file": "", "name": ""}

    def marked(found: re.Match[bytes]) -> bytes:
        place.update({key: os.fsdecode(found[key]) for key in place if found[key]})
        if not found["end"]:
            return found[0]
        modules.append(Module(safe.real(place["file"]), place["name"]))
        return b'initial $c("htmtwin_module(%d);"); endmodule' % (len(modules) - 1)

    text = _FOLDER.sub(rb"\1", _LANDMARK.sub(marked, _preprocess(verilator, sources, scratch)))
    kept = cache_folder() / "verilator" / "models" / _digest(str(verilator), text, top, Path(__file__).read_bytes())
    if not kept.exists():
        with tempfile.TemporaryDirectory(prefix="htmtwin-") as name:
            folder = Path(name)
            (folder / "design.v").write_bytes(text)
            _verilate(verilator, sources, [*OPTIONS, "--top-module", top, "design.v"], folder)
            lines = (re.findall(rb"htmtwin_module\((\d+)\)", path.read_bytes()) for path in folder.glob("*.cpp"))
            found = _ports(folder), sorted({int(number) for numbers in lines for number in numbers})
        kept.parent.mkdir(parents=True, exist_ok=True)
        with replacing(kept) as partial:
            partial.write_text(json.dumps(found))
    kept.touch()
    ports, used = json.loads(kept.read_text())
    ports = [Port(_verilog_name(name), *rest) for name, *rest in ports]
    return Elaboration(tuple(ports), frozenset(modules[number] for number in used))


def _preprocess(verilator: tools.Installed, sources: Sources, folder: Path) -> bytes:
    """All the sources as one text."""
    safe = SafePaths(folder, sources)
    options = {"cwd": folder, "env": verilator.environment(), "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # Verilator looks beside the including file last, so folders that the user did not name must not come before that.
    for folders in (sources.includes, sources.search_folders):
        arguments = [
            *("-E", "-Wno-fatal", "--relative-includes"),
            *(f"-I{safe(path)}" for path in folders),
            *(f"-D{define}" for define in sources.defines),
            *map(safe, sources.files),
        ]
        with tools.child_process([verilator.path, *arguments], **options) as process:
            text, complaint = process.communicate()
        if process.returncode == 0:
            return bytes(text)
    message = safe.restore(complaint.decode(errors="replace"))
    raise InputError(f"Verilator could not compile {sources}:\n{message[:2000]}")


def _verilate(verilator: tools.Installed, sources: Sources, arguments: list[str], folder: Path) -> None:
    complaints = []
    for language in ([], ["--default-language", "1364-2005"])[: 1 + sources.may_be_plain_verilog]:
        done = tools.run([verilator.path, *language, *arguments], cwd=folder, env=verilator.environment())
        if done.returncode == 0:
            return
        complaints.append(done.stdout[max(0, done.stdout.find("%Error")) :])
    raise InputError(f"Verilator could not compile {sources}:\n{complaints[0][:2000]}")


def _make(verilator: tools.Installed, folder: Path, cache: Path, toolchain: str, optimise: int) -> None:
    """Build in `folder`. Verilator's library and the bench each take longer than a small model, so they are kept."""
    # A hook that reaches into the model also depends on how that is laid out.
    layout = [ROOT_HEADER] * (ROOT_HEADER in (folder / "channels.h").read_text())
    names = ("main.cpp", "channels.h", "Vtop.h", *layout)
    bench = _digest(*((folder / name).read_bytes() for name in names), str(optimise))
    library = re.findall(r"\b(verilated\w*) \\", (folder / "Vtop_classes.mk").read_text())
    keys = {f"{name}.o": _digest(toolchain, name) for name in library} | {"main.o": _digest(toolchain, bench)}
    kept = []
    for name, key in keys.items():
        with contextlib.suppress(FileNotFoundError):
            kept.append(Path(shutil.copyfile(cache / key, folder / name)).name)
            os.utime(cache / key)
    # This code runs once, at the start, and optimising it would take a third of the model's build.
    for path in folder.glob("*Slow.cpp"):
        path.write_bytes(b'#pragma GCC optimize("O0")\n' + path.read_bytes())
    settings = [f"OPT_FAST=-O{optimise}", "VM_PARALLEL_BUILDS=0", *(f"--old-file={name}" for name in kept)]
    done = tools.run(
        ["make", "-j2", "-f", "Vtop.mk", *settings], cwd=folder, env={**verilator.environment(), "MAKEFLAGS": ""}
    )
    if done.returncode:
        raise MissingTool(
            f"the fast simulator needs make and a C++ compiler, and its build failed:\n{done.stdout[-2000:]}"
        )
    for name in keys.keys() - set(kept):
        with replacing(cache / keys[name]) as partial:
            shutil.copyfile(folder / name, partial)


def _trim(cache: Path) -> None:
    """Drop the files that were used longest ago. Another run may be doing the same."""
    with contextlib.suppress(FileNotFoundError):
        for stale in sorted(cache.glob("[!.]" * 32), key=lambda path: -path.stat().st_mtime)[CACHED_FILES:]:
            stale.unlink()


def _digest(*parts: str | bytes) -> str:
    digests = (hashlib.sha256(os.fsencode(part)).digest() for part in parts)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


def _ports(folder: Path) -> list[Port]:
    """Those of the model in a folder, by their names in C++."""
    ports = re.findall(r"VL_(IN|OUT)(?:8|16|64|W)?\(&(\w+),(\d+),(\d+)", (folder / "Vtop.h").read_text())
    return [Port(name, kind == "IN", int(high) - int(low) + 1, "") for kind, name, high, low in ports]


def _verilog_name(name: str) -> str:
    return re.sub(r"__0([0-9A-F]{2})", lambda code: chr(int(code[1], 16)), name.removeprefix("__SYM__"), flags=re.I)
