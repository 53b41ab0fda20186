"""Asking ABC, the model checker, whether a netlist's assertions can ever fail."""

import math
import signal
from pathlib import Path

from htmtwin import tools
from htmtwin.hdl.yowasp import ToolFailed

# From one flat module with `$assert` and `$assume` cells to what `write_aiger` takes. Anything undefined is left free.
TO_AND_GATES = """\
memory_map
formalff -setundef -clk2ff -ff2anyinit
setundef -undriven -anyseq
delete -output
opt -fast -noff
techmap
dffunmap
aigmap
opt_clean"""


def write_aiger(name: str) -> str:
    """Yosys commands that write NAME.aig, and NAME.json, which lists the assertions in ABC's order."""
    return f"{TO_AND_GATES}\nwrite_aiger -I -B -zinit -ywmap {name}.json {name}.aig"


def run_abc(name: str, commands: str, folder: Path, seconds: float) -> str:
    """What ABC prints for these commands on NAME.aig, or nothing if it needs more `seconds` of processor time."""
    script = f"read_aiger {name}.aig; fold; strash; {commands}"
    # A limit on the wall clock would make the verdict depend on what else the machine is doing.
    limited = ["sh", "-c", f'ulimit -t {math.ceil(seconds)} && exec "$@"', "sh"]
    # -s: no start-up file of the user's may redefine a command.
    done = tools.run([*limited, tools.require(tools.ABC).path, "-s", "-q", script], cwd=folder)
    if -done.returncode in (signal.SIGKILL, signal.SIGXCPU):
        return ""
    if done.returncode or "cmd error" in done.stdout:  # ABC exits 0 after a command that it does not know
        raise ToolFailed("yosys-abc", f"{done.stdout}exit status {done.returncode}")
    return done.stdout
