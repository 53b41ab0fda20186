"""Icarus Verilog under cocotb."""

import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import find_libpython
from cocotb_tools import config

from htmtwin import tools
from htmtwin.errors import InputError, MissingTool
from htmtwin.hdl.interface import Port
from htmtwin.sim.bench.protocol import SETTINGS_VARIABLE, Channel
from htmtwin.sim.bench.simulator import Simulator
from htmtwin.sim.bench.sources import SafePaths, Sources, as_sources
from htmtwin.sim.bench.usage import Elaboration, Module

DUMPER = """module htmtwin_waves;
  reg [8 * 4096 - 1:0] path;
  initial if ($value$plusargs("htmtwin_waves=%s", path)) begin $dumpfile(path); $dumpvars(0, {top}); end
endmodule
"""


def build_icarus(
    sources: Sources | Sequence[Path],
    top: str,
    channels: Sequence[Channel],
    scratch: Path,
    *,
    waves: bool = False,
    generation: str = "2012",
    every_output: bool = False,
    bench: str = "htmtwin.sim.bench.cocotb_bench",
) -> Simulator:
    """Compile Verilog files, as they are, into `scratch`.

    An X fails wherever a port carries a value; with `every_output`, on idle data ports too.
    """
    icarus = tools.require(tools.ICARUS)
    if (libpython := find_libpython.find_libpython()) is None:
        raise MissingTool("cocotb needs Python's shared library; on Debian or Ubuntu: apt install python3-dev")
    scratch, sources = scratch.absolute(), as_sources(sources)
    (scratch / "waves.v").write_text(DUMPER.format(top=top))
    program = compile_icarus(sources, [top, "htmtwin_waves"], scratch, generation, ["waves.v"])

    environment = {name: value for name, value in icarus.environment().items() if not name.startswith("COCOTB_")} | {
        "GPI_USERS": f"{libpython};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "TOPLEVEL_LANG": "verilog",
        "COCOTB_TOPLEVEL": top,
        "COCOTB_TEST_MODULES": bench,
        "COCOTB_RESULTS_FILE": str(scratch / "results.xml"),
        "COCOTB_LOG_LEVEL": "ERROR",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        SETTINGS_VARIABLE: json.dumps({"channels": list(map(asdict, channels)), "every_output": every_output}),
    }
    dump = scratch / "waves.fst" if waves else None
    vvp: list[str | Path] = [
        icarus.path.with_name("vvp"),
        "-ni",  # no prompt on $stop, and no buffer on what the design prints
        "-m",
        config.lib_entry("vpi", "icarus"),
        program,
    ]
    command = [*vvp, *(["-fst", f"+htmtwin_waves={dump}"] if dump else ["-none"])]
    return Simulator(top, channels, command, environment, sources.working_folder, dump)


def elaborate_icarus(sources: Sources, top: str, scratch: Path) -> Elaboration:
    """Read from the compiled program, which lists every scope with its ports and the number of its file."""
    text = compile_icarus(sources, [top], scratch).read_bytes()
    listed = re.findall(rb'(?m)^\s*"(.*)";$', text.rpartition(b":file_names")[2])
    safe = SafePaths(scratch, sources)
    files = [safe.real(os.fsdecode(name)) for name in listed]
    scopes = re.findall(rb'\.scope module, "(?:\\.|[^"])*" "((?:\\.|[^"])*)" (\d+) \d+(?:, (\d+) \d+)?', text)
    modules = frozenset(Module(files[int(home or file)], name.decode("latin-1")) for name, file, home in scopes)
    header = re.search(rb'\.scope module, "[^"]*" "[^"]*" \d+ \d+;((?:\s+\..*)*)', text)
    ports = re.findall(r'/(INPUT|OUTPUT) (\d+) "(.+)";', header[1].decode("latin-1") if header else "")
    return Elaboration(tuple(Port(name, kind == "INPUT", int(width), "") for kind, width, name in ports), modules)


def compile_icarus(
    sources: Sources, tops: Sequence[str], scratch: Path, generation: str = "2012", own_files: Sequence[str] = ()
) -> Path:
    """The program for `vvp`, made in `scratch` of the sources and of `own_files`, which are in that folder."""
    icarus, safe = tools.require(tools.ICARUS), SafePaths(scratch, sources)
    (scratch / "options.f").write_text("+timescale+1ns/1ps\n")
    arguments = [
        *("-grelative-include", "-f", "options.f", "-o", "sim.vvp"),
        *(f"-s{top}" for top in tops),
        *(f"-I{safe(folder)}" for folder in sources.search_folders),
        *(f"-D{define}" for define in sources.defines),
        *map(safe, sources.files),
        *own_files,
    ]
    environment = icarus.environment() | dict.fromkeys(("TMP", "TMPDIR"), ".")  # it gives that path to a shell
    complaints = []
    for language in dict.fromkeys([generation, *["2005"] * sources.may_be_plain_verilog]):
        compiled = tools.run([icarus.path, f"-g{language}", *arguments], cwd=scratch, env=environment)
        # Icarus only warns of a missing `include, and goes on without the rest of that file.
        if compiled.returncode == 0 and not re.search(r"Include file .* not found", compiled.stdout):
            return scratch / "sim.vvp"
        complaints.append(compiled.stdout)
    raise InputError(f"Icarus Verilog could not compile {sources}:\n{safe.restore(complaints[0])[:2000]}")
