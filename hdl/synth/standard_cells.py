"""Verilog mapped by Yosys to the cells of a Liberty file, with each RAM left as a macro."""

import gzip
import itertools
import json
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.errors import InputError
from htmtwin.files import write_text
from htmtwin.hdl import yowasp
from htmtwin.hdl.export import TOP
from htmtwin.hdl.synth.liberty import Cell, Library
from htmtwin.hdl.synth.workspace import workspace
from htmtwin.hdl.verilog.modules import Verilog
from htmtwin.hdl.verilog.rams import Ram
from htmtwin.progress import announce

OUTPUTS = (f"{TOP}.v", "gates.v", "yosys.ys", "yosys.log", "cells.json")
LOW, HIGH = 0, 1  # the nets of the two constants
SMALLEST_MACRO_BITS = 256  # fewer take less room as flip-flops than a macro's periphery does
FEWEST_GATED = 4  # flip-flops that share an enable
CLOCK_GATE = "htm_clock_gate"
CLOCK_GATE_MODULE = f"(* blackbox *) module {CLOCK_GATE}(input clk, input en, output gated); endmodule\n"

INVERTER_SCRIPT = """read_verilog <<END
module inverter(input a, output y); assign y = ~a; endmodule
END
hierarchy -top inverter
techmap
abc -liberty cells.lib
tee -o inverter.json stat -json"""

YOSYS_SCRIPT = f"""read_liberty -lib cells.lib
read_verilog {TOP}.v
blackbox {CLOCK_GATE} {{macros}}
hierarchy -top {TOP}
delete -port {TOP}/trace_*
proc
opt -hier -purge
memory
wreduce
alumacc
opt -fast -purge
techmap
opt -fast -hier -purge
# With its reset folded into its enable, a register that has both can be gated too.
dffunmap -srst-only
opt_merge
clockgate -pos {CLOCK_GATE} en:clk:gated -min_net_size {FEWEST_GATED}
dfflegalize -cell $_DFF_P_ x
dfflibmap -liberty cells.lib
abc -liberty cells.lib -constr driver.txt -script +strash;&get,-n;&nf;&put;topo;buffer,-p;upsize;dnsize
setundef -zero
splitnets
opt_clean -purge
check -assert -mapped
# Each cell gets a name, to which flattening adds its module's path. OpenSTA cannot read every wire's name.
rename -enumerate
flatten -noscopeinfo
rename -hide w:* i:* o:* %u %d
opt_clean -purge
tee -o cells.json stat -json -liberty cells.lib
write_verilog -noattr -noexpr -nohex -nodec -simple-lhs gates.v
json -o gates.json {TOP}"""


@dataclass(frozen=True)
class Instances:
    """Instances of one cell: the net on each pin of each, and the module that each is in."""

    cell: Cell
    nets: dict[str, Ints]
    modules: Ints

    def __len__(self) -> int:
        return len(self.modules)

    def take(self, which: Any) -> "Instances":
        return Instances(self.cell, {pin: nets[which] for pin, nets in self.nets.items()}, self.modules[which])


@dataclass(frozen=True)
class RamInstance:
    ram: Ram
    nets: dict[str, Ints]
    module: int


@dataclass(frozen=True)
class Netlist:
    """Flat, with numbered nets. `enables` gives for each clock net the net that lets it pulse.

    `modules` are the paths of the modules and macros, the top's first.
    A clock gate is a latch and an AND, which not every library has. It stands here as a flip-flop, which costs as much.
    """

    library: Library
    nets: int
    ports: dict[str, Ints]
    inputs: Ints
    instances: list[Instances]
    rams: list[RamInstance]
    enables: dict[int, int]
    modules: list[str]

    @property
    def flip_flops(self) -> list[Instances]:
        return [each for each in self.instances if each.cell.clock]

    @cached_property
    def gates_in_order(self) -> list[Instances]:
        """All but the flip-flops, in groups that depend only on earlier groups."""
        waiting, ordered = [each for each in self.instances if not each.cell.clock], []
        known = np.ones(self.nets, dtype=bool)
        for each in waiting:
            known[[each.nets[pin] for pin in each.cell.outputs]] = False
        while waiting:
            ready = [
                known[[np.full(len(each), LOW), *(each.nets[pin] for pin in each.cell.inputs)]].all(axis=0)
                for each in waiting
            ]
            level = [each.take(which) for each, which in zip(waiting, ready, strict=True) if which.any()]
            if not level:
                raise InputError("the design has a combinational loop, so it has no timing or activity")
            for each in level:
                known[[each.nets[pin] for pin in each.cell.outputs]] = True
            waiting = [each.take(~which) for each, which in zip(waiting, ready, strict=True) if not which.all()]
            ordered += level
        return ordered


def macros_of(verilog: Verilog) -> list[Ram]:
    """The memories that become macros. The others become flip-flops or, if they are ROMs, logic."""
    return [ram for ram in verilog.contents.rams if ram.clocked and ram.bits >= SMALLEST_MACRO_BITS]


def map_to_cells(verilog: Verilog, liberty: Path, out: Path) -> Netlist:
    """Map an `htm_top` without power-up values, less its trace outputs. The netlist and reports are left in `out`."""
    text, macros = read_liberty(liberty), {ram.module: ram for ram in macros_of(verilog)}
    with workspace(out, OUTPUTS) as folder:
        (folder / "cells.lib").write_bytes(text)
        write_text(folder / f"{TOP}.v", verilog.text + CLOCK_GATE_MODULE)
        announce(f"Mapping to the cells of {liberty.name}")
        try:
            # ABC buffers a flip-flop's output, however many cells it feeds, only if told of a cell that drives it.
            write_text(folder / "driver.txt", f"set_driving_cell {_inverter(folder)}\nset_load 0\n")
            library = Library(liberty.name, text.decode("latin-1"))
            yowasp.yosys(YOSYS_SCRIPT.format(macros=" ".join(macros)), folder)
        except yowasp.ToolFailed as failure:
            raise InputError(f"Yosys could not map to {liberty}: {failure.reason}") from None
        netlist = _netlist(json.loads((folder / "gates.json").read_text())["modules"][TOP], library, macros)
    if not any(each.cell.area for each in netlist.instances):
        raise InputError(f"{liberty} gives its cells no area")
    return netlist


def read_liberty(liberty: Path) -> bytes:
    if not liberty.is_file():
        raise InputError(f"there is no Liberty file {liberty}")
    try:
        return gzip.decompress(liberty.read_bytes()) if liberty.suffix.lower() == ".gz" else liberty.read_bytes()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{liberty} cannot be unpacked: {error}") from None


def _inverter(folder: Path) -> str:
    yowasp.yosys(INVERTER_SCRIPT, folder)
    return str(min(json.loads((folder / "inverter.json").read_text())["design"]["num_cells_by_type"]))


def _netlist(top: Mapping[str, Any], library: Library, macros: Mapping[str, Ram]) -> Netlist:
    numbers = itertools.count(HIGH + 1)
    net_of: dict[Any, int] = defaultdict(numbers.__next__, {"0": LOW, "x": LOW, "z": LOW, "1": HIGH})
    modules: dict[str, int] = defaultdict(itertools.count(1).__next__, {"": 0})
    ports = {name: np.array([net_of[bit] for bit in port["bits"]]) for name, port in top["ports"].items()}
    by_type: dict[str, list[tuple[int, dict[str, int]]]] = defaultdict(list)
    rams = []
    for name, cell in top["cells"].items():
        if ram := macros.get(cell["type"]):
            nets = {pin: np.array([net_of[bit] for bit in bits]) for pin, bits in cell["connections"].items()}
            rams.append(RamInstance(ram, nets, modules[name]))
        else:
            pins = {pin: net_of[bits[0]] for pin, bits in cell["connections"].items() if bits}
            by_type[cell["type"]].append((modules[name.rpartition(".")[0]], pins))

    gates, clock = by_type.pop(CLOCK_GATE, []), int(ports["clk"][0])
    enables = {clock: HIGH} | {pins["gated"]: pins["en"] for _, pins in gates}
    instances = []
    for cell in map(library.cell, by_type):
        rows = by_type[cell.name]
        if cell.clock:
            tied = {pin: net for pin in cell.data if (net := max(pins[pin] for _, pins in rows)) <= HIGH}
            rows += [(at, {**dict.fromkeys(cell.data, pins["en"]), **tied, cell.clock: clock}) for at, pins in gates]
            gates = []
        every = (*cell.inputs, *cell.outputs)
        nets = {pin: np.array([pins[pin] if pin in pins else next(numbers) for _, pins in rows]) for pin in every}
        instances.append(Instances(cell, nets, np.array([module for module, _ in rows])))
    inputs = np.concatenate([ports[name] for name, port in top["ports"].items() if port["direction"] == "input"])
    return Netlist(library, next(numbers), ports, inputs, instances, rams, enables, list(modules))
