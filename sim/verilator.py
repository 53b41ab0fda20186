"""The fast simulator: Verilator, with the bench in C++."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from htmtwin import tools
from htmtwin.errors import InputError, MissingTool
from htmtwin.files import atomic_path, cache_folder
from htmtwin.progress import announce
from htmtwin.sim.protocol import Channel
from htmtwin.sim.simulator import Simulator, check_ports

HARNESS = Path(__file__).with_name("harness.cpp")
OPTIONS = (
    *("--cc", "--exe", "--prefix", "Vtop", "--Mdir", ".", "-o", "model", "--timescale", "1ns/1ps", "--no-timing"),
    *("-O3", "--x-assign", "unique", "--x-initial", "unique", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
)
# Optimising thousands of LUTs takes the C++ compiler many times longer than the simulation that it would speed up.
FPGA_NETLIST = re.compile(r"^module (SB_)?LUT4\b", re.MULTILINE)
CACHED_BUILDS = 64


def build_fast(
    sources: Sequence[Path],
    top: str,
    channels: Sequence[Channel],
    scratch: Path,
    *,
    waves: bool = False,
    plusargs: Sequence[str] = (),
) -> Simulator:
    """Compile Verilog files with the bench, or find that build in the cache."""

    def bindings(widths: dict[str, int]) -> str:
        check_ports(widths, channels, top)
        return _channels_header(channels, widths)

    program = compile_model(sources, top, HARNESS, bindings, repr(channels), ["--trace"] if waves else [])
    dump = scratch.absolute() / "waves.vcd" if waves else None
    environment = {**os.environ, "HTMTWIN_WAVES": str(dump)}
    return Simulator(top, channels, [program, *plusargs], environment, sources[0].absolute().parent, dump)


def compile_model(
    sources: Sequence[Path],
    top: str,
    main: Path,
    header: Callable[[dict[str, int]], str] = lambda widths: "",
    header_key: str = "",
    options: Sequence[str] = (),
) -> Path:
    """The program made of a model and `main`, which may include the `header` made from the ports' widths.

    Builds are cached by all that goes into them, files that the Verilog includes too.
    """
    verilator = tools.require(tools.VERILATOR)
    includes = [f"-I{source.absolute().parent}" for source in sources]
    text = _verilate(verilator, ["-E", "-P", "-Wno-fatal", *includes, *map(str, sources)], sources[0])
    toolchain = _digest(str(verilator), *OPTIONS, *options)
    cache = cache_folder() / "verilator"
    program = cache / "models" / _digest(toolchain, text, top, main.read_text(), header_key, Path(__file__).read_text())
    program.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(program.with_suffix(".lock")):
        if not program.exists():
            announce("Compiling the Verilog for the fast simulator; the build is cached")
            # make cannot work in a folder with a space in its name, which the user's may have.
            with tempfile.TemporaryDirectory(prefix="htmtwin-") as name:
                folder = Path(name)
                (folder / "design.v").write_text(text, encoding="utf-8")
                shutil.copyfile(main, folder / "main.cpp")
                arguments = [*OPTIONS, *options, "--top-module", top, "design.v", "main.cpp"]
                _verilate(verilator, arguments, sources[0], folder)
                (folder / "channels.h").write_text(header(_port_widths((folder / "Vtop.h").read_text())))
                _make(verilator, folder, cache / f"runtime-{toolchain}", optimise=not FPGA_NETLIST.search(text))
                with atomic_path(program) as partial:
                    shutil.copy(folder / "model", partial)
        program.touch()
    for stale in sorted(program.parent.glob("[!.]" * 32), key=lambda path: -path.stat().st_mtime)[CACHED_BUILDS:]:
        stale.unlink(missing_ok=True)
    return program


def _verilate(verilator: tools.Installed, arguments: list[str], source: Path, folder: Path | None = None) -> str:
    done = tools.run([verilator.path, *arguments], cwd=folder, env=verilator.environment())
    if done.returncode:
        raise InputError(f"Verilator could not compile {source}:\n{done.stdout[:2000]}")
    return done.stdout


def _make(verilator: tools.Installed, folder: Path, runtime: Path, optimise: bool) -> None:
    """Build in `folder`. Verilator's own library takes longer than a small model, so its objects are kept."""
    kept = [Path(shutil.copy(path, folder)).name for path in runtime.glob("verilated*.o")]
    level = "-O2" if optimise else "-O0"
    settings = [f"OPT_FAST={level}", "VM_PARALLEL_BUILDS=0", *(f"--old-file={name}" for name in kept)]
    done = tools.run(
        ["make", "-j2", "-f", "Vtop.mk", *settings], cwd=folder, env={**verilator.environment(), "MAKEFLAGS": ""}
    )
    if done.returncode:
        raise MissingTool(
            f"the fast simulator needs make and a C++ compiler, and its build failed:\n{done.stdout[-2000:]}"
        )
    for built in folder.glob("verilated*.o"):
        if built.name not in kept:
            with atomic_path(runtime / built.name) as partial:
                shutil.copyfile(built, partial)


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _port_widths(model_header: str) -> dict[str, int]:
    ports = re.findall(r"VL_(?:IN|OUT)(?:8|16|64|W)?\(&(\w+),(\d+),(\d+)", model_header)
    return {name: int(high) - int(low) + 1 for name, high, low in ports}


def _channels_header(channels: Sequence[Channel], widths: dict[str, int]) -> str:
    rows = []
    for channel in channels:
        port = f"&top.{channel.name}_"
        valid, ready = ("valid", "done") if channel.kind == "tap" else ("tvalid", "tready")
        last = f"{port}tlast" if "tlast" in channel.fields else "nullptr"
        fields = ", ".join(f"{{{port}{name}, {channel.field_bytes(name)}}}" for name in channel.fields)
        rows.append(
            f'{{"{channel.name}", k{channel.kind.title()}, {port}{valid}, {port}{ready}, {last}, {{{fields}}}}}'
        )
    return (
        f"const char* const kWidths = {json.dumps(json.dumps(widths))};\n"
        f"std::vector<Channel> make_channels(Vtop& top) {{ return {{{', '.join(rows)}}}; }}\n"
    )
