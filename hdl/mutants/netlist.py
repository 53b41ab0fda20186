"""A design as gates, flip-flops and RAMs, and what they compute in one clock, with or without faults."""

import functools
import graphlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from htmtwin.hdl import yowasp
from htmtwin.hdl.mutants.faults import Mutant
from htmtwin.hdl.mutants.logic import HIGH, Logic, Word

SWITCH = "fault_"

# With -nordff a RAM's read register stays a flip-flop, and its reads take no clock.
# `opt -full` may make word-level cells again, hence the second techmap.
TO_GATES = """\
read_verilog {file}
hierarchy -top {top}
proc
flatten
opt -full
wreduce
alumacc
opt
memory -nomap -nordff -nowiden
opt -full
techmap
opt -full
techmap
splitnets
opt_clean -purge
rename -enumerate -pattern cell% t:*
write_json netlist.json"""


class Flop(NamedTuple):
    """`name` is its register's name and its bit."""

    cell: str
    name: str
    initial: int

    @property
    def register(self) -> str:
        return re.sub(r"\[\d+\]$", "", self.name)


class Ram(NamedTuple):
    """`initial` has each word's value. Past the last word a read gives 0, and a write does nothing."""

    cell: str
    name: str
    width: int
    initial: list[int]
    writable: bool

    def rows(self) -> list[list[int]]:
        return [[word >> bit & 1 for bit in range(self.width)] for word in self.initial]


class Write(NamedTuple):
    """A RAM's write port."""

    address: Word
    data: Word
    enable: int


def written_bits(logic: Logic, writes: Sequence[Write]) -> list[int]:
    """All that decides what a RAM will hold: two copies stay alike as long as these bits are."""
    return [logic.and_(enable, bit) for address, data, enable in writes for bit in (HIGH, *address, *data)]


class Clock(NamedTuple):
    """What one clock computes: the output ports, each flip-flop's next value, and each RAM's writes in order."""

    outputs: dict[str, Word]
    next_state: list[int]
    writes: list[list[Write]]


Reader = Callable[[int, tuple[int, ...]], Word]


class Netlist:
    """The gates of a Verilog file with one clock, `clk`, and an input `fault_N` for each fault.

    Whatever starts undefined starts at 0.
    """

    def __init__(self, verilog: Path, top: str) -> None:
        """Yosys leaves its working files beside `verilog`."""
        yowasp.yosys(TO_GATES.format(file=verilog.name, top=top), verilog.parent, "netlist")
        module = json.loads(verilog.with_name("netlist.json").read_bytes())["modules"][top]
        self.ports = module["ports"]
        self.cells: dict[str, Any] = {name: c for name, c in module["cells"].items() if c["type"] != "$scopeinfo"}
        inputs = (name for name, port in self.ports.items() if port["direction"] == "input" and name != "clk")
        self.inputs = {name: len(self.ports[name]["bits"]) for name in inputs if not name.startswith(SWITCH)}
        wires = module["netnames"]
        # A wire that the source did not name has a number.
        ranked = sorted(wires, key=lambda name: (bool(re.search(r"\$|\b_\d+_", name)), len(name), name))
        names: dict[int, str] = {
            net: f"{name}[{at}]" if len(wires[name]["bits"]) > 1 else name
            for name in reversed(ranked)
            for at, net in enumerate(wires[name]["bits"])
        }
        high = {
            net
            for wire in wires.values()
            for net, digit in zip(wire["bits"], wire["attributes"].get("init", "")[::-1], strict=False)
            if digit == "1"
        }
        stored = {name: cell["connections"]["Q"][0] for name, cell in self.cells.items() if "Q" in cell["connections"]}
        self.flops = [Flop(name, names[net], int(net in high)) for name, net in stored.items()]
        self.rams = [_ram(name, cell["parameters"]) for name, cell in self.cells.items() if cell["type"] == "$mem_v2"]
        # A proof has an alarm for each name.
        assert len({part.name for part in self.flops} | {ram.name for ram in self.rams}) == len(self.flops) + len(
            self.rams
        )
        for ram in self.rams:
            # Yosys gives each bit an enable, but the export's RAMs have one for the whole word.
            pins = self.cells[ram.cell]["connections"]
            enables = pins["WR_EN"][:: ram.width]
            assert pins["WR_EN"] == [net for net in enables for _ in range(ram.width)]
            pins["WR_EN"] = enables
        self._order = self._sort()

    def _span(self, cell: str, port: str, index: int) -> range:
        """The bits of a pin that belong to one of a RAM's ports."""
        width = int(self.cells[cell]["parameters"]["ABITS" if port.endswith("ADDR") else "WIDTH"], 2)
        return range(index * width, (index + 1) * width)

    def _count(self, ram: Ram, kind: str) -> int:
        return len(self.cells[ram.cell]["connections"][f"{kind}_CLK"])

    def _sort(self) -> list[tuple[str, int]]:
        """Gates and RAMs' read ports, each after all that drive it."""
        drivers, inputs = {}, {}
        for name, cell in self.cells.items():
            if "Y" in (nets := cell["connections"]):
                drivers[nets["Y"][0]], inputs[name, 0] = (name, 0), [nets[pin][0] for pin in nets if pin != "Y"]
        for ram in self.rams:
            nets = self.cells[ram.cell]["connections"]
            for index in range(self._count(ram, "RD")):
                drivers |= {nets["RD_DATA"][bit]: (ram.cell, index) for bit in self._span(ram.cell, "RD_DATA", index)}
                inputs[ram.cell, index] = [nets["RD_ADDR"][bit] for bit in self._span(ram.cell, "RD_ADDR", index)]
        graph = {node: [drivers[net] for net in nets if net in drivers] for node, nets in inputs.items()}
        return list(graphlib.TopologicalSorter(graph).static_order())

    def clock(
        self, logic: Logic, inputs: Mapping[str, Word], state: Word, read: Reader, faults: Mapping[Mutant, int] = {}
    ) -> Clock:
        """One clock, built in `logic`. A fault acts while its bit is high. `read` gives a RAM's word at an address."""
        values: dict[int | str, int] = defaultdict(int, {"1": HIGH})

        def get(cell: str, port: str, bit: int = 0) -> int:
            return values[self.cells[cell]["connections"][port][bit]]

        def put(cell: str, port: str, value: int, bit: int = 0) -> None:
            values[self.cells[cell]["connections"][port][bit]] = value

        def word(cell: str, port: str, index: int) -> tuple[int, ...]:
            return tuple(get(cell, port, bit) for bit in self._span(cell, port, index))

        switches = {f"{SWITCH}{fault.number}": [bit] for fault, bit in faults.items()}
        for name, bits in {**inputs, **switches}.items():
            values.update(zip(self.ports[name]["bits"], bits, strict=True))
        for flop, value in zip(self.flops, state, strict=True):
            put(flop.cell, "Q", value)
        rams = {ram.cell: at for at, ram in enumerate(self.rams)}
        for cell, index in self._order:
            if cell in rams:
                data = read(rams[cell], word(cell, "RD_ADDR", index))
                for bit, value in zip(self._span(cell, "RD_DATA", index), data, strict=True):
                    put(cell, "RD_DATA", value, bit)
            else:
                put(cell, "Y", _gate(logic, self.cells[cell]["type"], functools.partial(get, cell)))
        outputs = {name: port["bits"] for name, port in self.ports.items() if port["direction"] == "output"}
        return Clock(
            {name: [values[net] for net in nets] for name, nets in outputs.items()},
            [
                _next_value(logic, self.cells[flop.cell]["type"], functools.partial(get, flop.cell), value)
                for flop, value in zip(self.flops, state, strict=True)
            ],
            [
                [
                    Write(
                        word(ram.cell, "WR_ADDR", index),
                        word(ram.cell, "WR_DATA", index),
                        get(ram.cell, "WR_EN", index),
                    )
                    for index in range(self._count(ram, "WR"))
                ]
                for ram in self.rams
            ],
        )


def _ram(cell: str, parameters: Mapping[str, str]) -> Ram:
    width, bits = int(parameters["WIDTH"], 2), parameters["INIT"].replace("x", "0")
    words = [int(bits[end - width : end], 2) for end in range(len(bits), 0, -width)]
    return Ram(cell, parameters["MEMID"].lstrip("\\"), width, words, int(parameters["WR_PORTS"], 2) > 0)


def _gate(logic: Logic, kind: str, pin: Callable[[str], int]) -> int:
    if kind == "$_NOT_":
        return pin("A") ^ 1
    if kind == "$_MUX_":
        return logic.mux(pin("S"), pin("B"), pin("A"))
    if kind == "$_XNOR_":
        return logic.xor(pin("A"), pin("B")) ^ 1
    return {"$_AND_": logic.and_, "$_OR_": logic.or_, "$_XOR_": logic.xor}[kind](pin("A"), pin("B"))


def _next_value(logic: Logic, kind: str, pin: Callable[[str], int], held: int) -> int:
    """A type such as $_SDFFE_PP0N_ gives the polarities of clock and reset, the reset value, and that of the enable."""
    found = re.fullmatch(r"\$_(?:DFF|DFFE|SDFF|SDFFE|(SDFFCE))_P(?:([PN])([01]))?([PN])?_", kind)
    assert found, f"{kind} is no synchronous flip-flop"
    enable_wins, reset_level, reset_value, enable_level = found.groups()
    enable = pin("E") ^ (enable_level == "N") if enable_level else HIGH
    value = logic.mux(enable, pin("D"), held)
    if not reset_level:
        return value
    reset = logic.and_(pin("R") ^ (reset_level == "N"), enable if enable_wins else HIGH)
    return logic.mux(reset, int(reset_value), value)
