"""Each memory as a Verilog module of its own, which a macro can replace."""

import itertools
import re
from dataclasses import dataclass, replace
from pathlib import Path

from amaranth.hdl import ClockSignal, Const, Instance, Module, Shape
from amaranth.lib.memory import Memory

from htmtwin.hdl.aliases import Bits, Channel, Internal
from htmtwin.hdl.interface import index_bits
from htmtwin.hdl.templating import render

# The Verilog macro that replaces every RAM at once.
ALL_RAMS = "HTM_RAM"


@dataclass(frozen=True)
class Ram:
    """A memory with one read port and, unless it is a ROM, one write port.

    One that is not `clocked` is read without a clock. It is a queue's few words, which belong in flip-flops.
    """

    width: int
    depth: int
    contents: tuple[int, ...]
    writable: bool
    clocked: bool
    module: str = ""

    @property
    def address_bits(self) -> int:
        return index_bits(self.depth)

    @property
    def bits(self) -> int:
        return self.width * self.depth

    @property
    def kind(self) -> str:
        return "ROM" if not self.writable else "RAM" if self.clocked else "register file"

    @property
    def macro(self) -> str:
        """The Verilog macro that replaces this one alone."""
        return self.module.upper()

    def verilog(self, *, power_up: bool, preloaded: bool) -> str:
        """Its module. A macro would lose what a `preloaded` design starts from, so `ALL_RAMS` leaves that alone."""
        macros = [self.macro] if self.clocked else []
        macros += [ALL_RAMS] if self.kind == "RAM" and not preloaded else []
        uniform = len(set(self.contents)) == 1
        return render("htmtwin.hdl.verilog", "ram.v.j2", ram=self, macros=macros, power_up=power_up, uniform=uniform)


class RamPlatform:
    """An Amaranth platform on which a memory is an instance of a module. One with several read ports is copied."""

    def __init__(self) -> None:
        self._rams: dict[str, Ram] = {}

    def get_memory(self, memory: Memory) -> Module | Instance:
        reads, writes = memory.read_ports, memory.write_ports
        if len(writes) > 1 or any(len(port.en) > 1 for port in writes) or any(port.transparent_for for port in reads):
            raise NotImplementedError("a memory may have one write port, of whole words, and no transparent read port")
        copies = [self._instance(memory, read) for read in reads]
        if len(copies) == 1:
            return copies[0]
        m = Module()
        for index, copy in enumerate(copies):
            m.submodules[f"copy{index}"] = copy
        return m

    def _instance(self, memory: Memory, read: Channel) -> Instance:
        width, clocked = Shape.cast(memory.shape).width, read.domain != "comb"
        contents = tuple(word % (1 << width) for word in memory.init._raw)
        placeholder = f"$ram{len(self._rams)}"
        self._rams[placeholder] = Ram(width, memory.depth, contents, bool(memory.write_ports), clocked)
        ports = {"i_clk": ClockSignal()} if clocked or memory.write_ports else {}
        for write in memory.write_ports:
            ports |= {"i_write_en": write.en, "i_write_addr": _address(write), "i_write_data": write.data}
        ports |= {"i_read_en": read.en} if clocked else {}
        return Instance(placeholder, **ports, i_read_addr=_address(read), o_read_data=read.data)

    def name_modules(self, netlist: Internal) -> list[Ram]:
        """Name each RAM's module after its place in the hierarchy, which is known only once there is a netlist."""
        named = []
        for cell in netlist.cells:
            if ram := self._rams.get(getattr(cell, "type", "")):
                cell.type = "_".join((*netlist.modules[cell.module_idx].name, cell.name))
                named.append(replace(ram, module=cell.type))
        return named


def for_yosys(verilog: Path) -> str:
    """The name of a copy of an export, whose RAMs take their contents from hex files beside it.

    Yosys makes a process of each initial word, which for a large model takes as long as the rest of synthesis.
    """
    numbers = itertools.count()

    def to_file(lines: re.Match[str]) -> str:
        name = f"{verilog.stem}_{next(numbers)}.hex"
        found = re.findall(r"(?:i = (\d+); i < (\d+);.*)?words\[\w+\] = \d+'h(\w+);", lines[0])
        words = (f"{value}\n" * (int(end) - int(first) if end else 1) for first, end, value in found)
        verilog.with_name(name).write_text("".join(words))
        return f'  initial $readmemh("{name}", words);\n'

    copy = verilog.with_stem(f"{verilog.stem}_hex")
    copy.write_text(re.sub(r"(?m)(?:^  initial .*words\[.*\n)+", to_file, verilog.read_text()))
    return copy.name


def _address(port: Channel) -> Bits:
    """A memory of one word has no address bits, and Verilog cannot declare that."""
    return port.addr if len(port.addr) else Const(0, 1)
