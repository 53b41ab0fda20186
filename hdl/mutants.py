"""Faults for a design's gate netlist, planted with Yosys `mutate`."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from htmtwin.errors import InputError
from htmtwin.files import write_text
from htmtwin.hdl import yowasp
from htmtwin.hdl.export import TOP
from htmtwin.hdl.interface import Interface
from htmtwin.hdl.model_checking import run_abc, write_aiger
from htmtwin.hdl.templating import render

MODES = {"inv": "inverted", "const0": "stuck at 0", "const1": "stuck at 1"}
CLOCK_PINS = ("C", "RD_CLK", "WR_CLK")

# RAMs stay whole, so a fault is on one of their pins; as flip-flops they would take up most of the sample.
TO_GATES = f"""\
read_verilog {TOP}.v
hierarchy -top {TOP}
proc
flatten
opt -full
wreduce
alumacc
opt
memory -nomap -nordff
opt -full
techmap
opt -full
splitnets
opt_clean -purge
rename -enumerate -pattern cell% t:*
write_json netlist.json
write_rtlil netlist.il"""

Verdict = Literal["equivalent", "observable", "undecided"]


@dataclass(frozen=True)
class Mutant:
    """One pin of one cell, inverted or stuck. `feeds` is the nearest register, RAM or port downstream."""

    number: int
    cell: str
    cell_type: str
    port: str
    bit: int
    mode: str
    feeds: str

    def __str__(self) -> str:
        pin = f"{self.port}[{self.bit}]" if self.cell_type == "mem" else self.port
        return f"{self.cell_type} pin {pin} {MODES[self.mode]}, at {self.feeds}"

    def command(self, module: str, options: str = "") -> str:
        pin = f"-module {module} -cell {self.cell} -port {self.port} -portbit {self.bit}"
        return f"mutate {options} -mode {self.mode} {pin}"


class Netlist:
    """The gates of the htm_top.v in `folder`, where all its working files go."""

    def __init__(self, interface: Interface, folder: Path) -> None:
        self._interface, self._folder = interface, folder
        yowasp.yosys(TO_GATES, folder, "netlist")
        module = json.loads((folder / "netlist.json").read_bytes())["modules"][TOP]
        self._cells: dict[str, Any] = module["cells"]
        self._pins = [pin for name, cell in self._cells.items() for pin in _pins(name, cell)]
        self._readers = defaultdict(list)
        for name, port, _, net in self._pins:
            if self._cells[name]["port_directions"][port] == "input":
                self._readers[net].append(name)
        # Amaranth numbers the wires that the source did not name; and a port is named after what drives it.
        names = sorted(module["netnames"], key=lambda name: ("$" in name, "__" in name, len(name), name), reverse=True)
        self._names: dict[int, str] = {net: name for name in names for net in module["netnames"][name]["bits"]}

    @property
    def fault_count(self) -> int:
        return len(self._pins) * len(MODES)

    def sample(self, count: int, seed: int) -> list[Mutant]:
        """Faults drawn without replacement, each as likely as any other. `mutate -list` would favour some."""
        if count > self.fault_count:
            raise InputError(f"this design has only {self.fault_count:,} possible faults, not {count:,}")
        mutants = []
        for number, drawn in enumerate(np.random.default_rng(seed).choice(self.fault_count, count, replace=False), 1):
            pin, mode = divmod(int(drawn), len(MODES))
            name, port, bit, _ = self._pins[pin]
            kind = self._cells[name]["type"].strip("$_").partition("_")[0]
            mutants.append(Mutant(number, name, kind, port, bit, list(MODES)[mode], self._feeds(name)))
        return mutants

    def plant(self, mutants: Sequence[Mutant]) -> Path:
        """One Verilog file with every fault. The plusarg `+mutant=N` turns one on; without it, none is."""
        bits = max(mutant.number for mutant in mutants).bit_length()
        planting = [mutant.command(TOP, f"-ctrl mutant {bits} {mutant.number}") for mutant in mutants]
        script = ["read_rtlil netlist.il", *planting, f"rename {TOP} htm_gates", "write_verilog -noattr gates.v"]
        yowasp.yosys("\n".join(script), self._folder, "plant")
        wrapper = render("htmtwin.hdl", "mutants.v.j2", top=TOP, ports=self._interface.ports, bits=bits)
        return write_text(self._folder / "mutants.v", wrapper + (self._folder / "gates.v").read_text())

    def compare(self, mutant: Mutant, seconds: float) -> tuple[Verdict, int | None]:
        """Whether a fault can ever show on the ports, and if so the clock of one run in which it does."""
        write_text(self._folder / "miter.v", render("htmtwin.hdl", "miter.v.j2", interface=self._interface))
        script = [
            f"read_rtlil netlist.il; rename {TOP} original; copy original mutated",
            mutant.command("mutated"),
            "read_verilog -formal miter.v; hierarchy -top miter; proc; flatten; async2sync",
            "memory_map; setundef -undriven -zero -init",  # left free, the two copies would start out different
            write_aiger("miter"),
        ]
        yowasp.yosys("\n".join(script), self._folder, "miter")
        printed = run_abc("miter", "&get; &scl; &lcorr; &scorr; &scorr -F 10; &put; dprove", self._folder, seconds)
        if shown := re.search(r"was asserted in frame (\d+)", printed):
            return "observable", int(shown[1])
        proved = re.search(r"^(Networks are equivalent|UNSATISFIABLE)", printed, re.MULTILINE)
        return "equivalent" if proved else "undecided", None

    def _feeds(self, start: str) -> str:
        queue, seen = deque([start]), {start}
        while queue:
            cell = self._cells[queue.popleft()]
            if "MEMID" in cell["parameters"]:
                return str(cell["parameters"]["MEMID"]).lstrip("\\")
            (net,) = cell["connections"].get("Q") or cell["connections"]["Y"]
            if "Q" in cell["connections"] or not self._readers[net]:
                return self._names[net]
            queue.extend(fresh := [name for name in self._readers[net] if name not in seen])
            seen.update(fresh)
        return start


def _pins(name: str, cell: Any) -> Iterator[tuple[str, str, int, int]]:
    """(cell, port, bit, net) of each pin but clocks and those tied to a constant."""
    for port, nets in cell["connections"].items():
        if port not in CLOCK_PINS:
            yield from ((name, port, bit, net) for bit, net in enumerate(nets) if isinstance(net, int))
