"""Icarus Verilog under cocotb."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import find_libpython
from cocotb_tools import config

from htmtwin import tools
from htmtwin.errors import InputError, MissingTool
from htmtwin.sim.protocol import SETTINGS_VARIABLE, Channel
from htmtwin.sim.simulator import Simulator

DUMPER = """module htmtwin_waves;
  reg [8 * 4096 - 1:0] path;
  initial if ($value$plusargs("htmtwin_waves=%s", path)) begin $dumpfile(path); $dumpvars(0, {top}); end
endmodule
"""


def build_icarus(
    sources: Sequence[Path],
    top: str,
    channels: Sequence[Channel],
    scratch: Path,
    *,
    waves: bool = False,
    generation: str = "2012",
    every_output: bool = False,
    bench: str = "htmtwin.sim.cocotb_bench",
) -> Simulator:
    """Compile Verilog files, as they are, into `scratch`.

    An X fails wherever a port carries a value; with `every_output`, on idle data ports too.
    """
    icarus = tools.require(tools.ICARUS)
    if (libpython := find_libpython.find_libpython()) is None:
        raise MissingTool("cocotb needs Python's shared library; on Debian or Ubuntu: apt install python3-dev")
    scratch, sources = scratch.absolute(), [source.absolute() for source in sources]
    (scratch / "options.f").write_text("+timescale+1ns/1ps\n")
    (scratch / "waves.v").write_text(DUMPER.format(top=top))
    tops = ["-s", top, "-s", "htmtwin_waves"]
    options: list[str | Path] = [
        f"-g{generation}",
        "-grelative-include",
        "-f",
        scratch / "options.f",
        "-o",
        scratch / "sim.vvp",
        *tops,
    ]
    compiled = tools.run([icarus.path, *options, *sources, scratch / "waves.v"], env=icarus.environment())
    if compiled.returncode:
        raise InputError(f"Icarus Verilog could not compile {sources[0]}:\n{compiled.stdout[:2000]}")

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
        scratch / "sim.vvp",
    ]
    command = [*vvp, *(["-fst", f"+htmtwin_waves={dump}"] if dump else ["-none"])]
    return Simulator(top, channels, command, environment, sources[0].parent, dump)
