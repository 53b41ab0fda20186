"""A design as word-level cells: its operators, multiplexers, registers and RAM ports, with its signals' names."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from htmtwin.hdl import yowasp
from htmtwin.hdl.verilog.rams import for_yosys

# Nothing is merged or re-encoded, so a cell is still what a person would have written, and a reset is a multiplexer.
TO_CELLS = """\
read_verilog {file}
hierarchy -top {top}
proc -norom
flatten -noscopeinfo
opt_expr -mux_undef
opt_reduce
opt_clean
memory_collect
write_json cells.json"""

SUMS = {"add": "+", "sub": "-", "mul": "*"}
COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
PASSING = ("mux", "pmux", "register")
BITWISE = (*PASSING, "and", "or", "xor", "not")

# Nets, the lowest bit first. 0 and 1 are the constants, and `~net` is a net inverted.
Bits = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Cell:
    """`kind` is Yosys's name for an operator, or `register`, or the `read` or `write` port of a `ram`.

    `scope` is the path of the instance that the cell is in.
    """

    kind: str
    operands: Mapping[str, Bits]
    result: Bits
    signed: bool = False
    scope: str = ""
    ram: int | None = None

    def inputs_of(self, bit: int) -> Iterator[tuple[str, int]]:
        """The operands' bits on which a bit of the result depends."""
        for port, nets in self.operands.items():
            places: Iterable[int] = range(len(nets))
            if self.kind in BITWISE and port != "S" and len(nets) >= len(self.result):
                places = range(bit, len(nets), len(self.result))
            elif self.kind in SUMS:
                places = range(min(bit + 1, len(nets)))
            yield from ((port, at) for at in places)

    def choices(self, bit: int) -> list[int]:
        """The nets of which a multiplexer or a register passes one on to this bit."""
        return [self.operands[port][at] for port, at in self.inputs_of(bit) if port != "S"]


class Memory(NamedTuple):
    """Past the last word of `initial` a read gives 0, and a write does nothing."""

    name: str
    width: int
    initial: list[int]
    writable: bool


class Circuit:
    """The cells of a Verilog file with one clock, `clk`. Whatever starts undefined starts at 0."""

    def __init__(self, verilog: Path, top: str) -> None:
        """Yosys leaves its working files beside `verilog`."""
        yowasp.yosys(TO_CELLS.format(file=for_yosys(verilog), top=top), verilog.parent, "cells")
        module = json.loads(verilog.with_name("cells.json").read_bytes())["modules"][top]
        self.top, self.rams = top, list[Memory]()
        self.ports = {name: _bits(port["bits"]) for name, port in module["ports"].items()}
        self.outputs: list[str] = [name for name, port in module["ports"].items() if port["direction"] == "output"]
        self.starts_high = {
            net
            for wire in module["netnames"].values()
            for net, digit in zip(wire["bits"], wire["attributes"].get("init", "")[::-1], strict=False)
            if digit == "1"
        }
        # A wire that the source did not name has a number.
        wires = {name: _bits(wire["bits"]) for name, wire in module["netnames"].items()}
        self._wires = {name: nets for name, nets in wires.items() if not re.search(r"\$|\b_\d+_$|_next$", name)}
        cells = [each for name, cell in module["cells"].items() for each in self._cells(name, cell)]
        self.drivers = {net: (cell, bit) for cell in cells for bit, net in enumerate(cell.result)}
        self.live = self._reaching_outputs([cell for cell in cells if cell.kind == "write"])
        self.cells = [cell for cell in cells if cell.kind == "write" or not self.live.isdisjoint(cell.result)]

    def _cells(self, name: str, cell: Mapping[str, Any]) -> Iterator[Cell]:
        pins, settings = {port: _bits(nets) for port, nets in cell["connections"].items()}, cell["parameters"]
        scope = "".join(re.findall(r"\\(\w+\.)", name))
        if cell["type"] == "$dff":
            yield Cell("register", {"D": pins["D"]}, pins["Q"], scope=scope)
        elif cell["type"] != "$mem_v2":
            result = pins.pop("Y")
            yield Cell(cell["type"][1:], pins, result, "1" in settings.get("A_SIGNED", ""), scope)
        else:
            assert len(pins["RD_CLK"]) == 1 and len(set(pins["WR_EN"])) <= 1, "an export's RAM has simple ports"
            width, digits, at = len(pins["RD_DATA"]), settings["INIT"].replace("x", "0"), len(self.rams)
            words = [int(digits[end - width : end], 2) for end in range(len(digits), 0, -width)]
            self.rams.append(Memory(name.removesuffix(".words"), width, words, bool(pins["WR_EN"])))
            yield Cell("read", {"RD_ADDR": pins["RD_ADDR"]}, pins["RD_DATA"], ram=at)
            if pins["WR_EN"]:
                written = {"WR_EN": pins["WR_EN"][:1], "WR_ADDR": pins["WR_ADDR"], "WR_DATA": pins["WR_DATA"]}
                yield Cell("write", written, (), ram=at)

    def _reaching_outputs(self, writes: Iterable[Cell]) -> set[int]:
        words = [*(self.ports[name] for name in self.outputs), *(w for cell in writes for w in cell.operands.values())]
        waiting = [net for word in words for net in word]
        live = set(waiting)
        while waiting:
            if (net := waiting.pop()) in self.drivers:
                cell, bit = self.drivers[net]
                waiting += (fresh := {cell.operands[port][at] for port, at in cell.inputs_of(bit)} - live)
                live |= fresh
        return live - {0, 1}

    @cached_property
    def _readers(self) -> dict[int, list[tuple[Cell, str, int]]]:
        readers = defaultdict(list)
        for cell in self.cells:
            for port, nets in cell.operands.items():
                for bit, net in enumerate(nets):
                    readers[net].append((cell, port, bit))
        return readers

    @cached_property
    def _holders(self) -> dict[int, list[str]]:
        holders = defaultdict(list)
        for name, nets in self._wires.items():
            for net in set(nets) - {0, 1}:
                holders[net].append(name)
        return holders

    def word_of(self, net: int) -> Bits:
        """The result that a net is part of or, if that is a structure, its field."""
        whole = self.drivers[net][0].result

        def is_field(name: str) -> bool:
            nets, (parent, _, last) = self._wires[name], name.rpartition("__")
            return parent in self._wires and not re.match(r"bits?\d", last) and set(nets) <= set(whole)

        return min((self._wires[name] for name in self._holders[net] if is_field(name)), key=len, default=whole)

    def name_of(self, word: Bits) -> str | None:
        """The tightest signal that holds these nets, as it is named where they are driven."""
        scope = self.drivers[word[0]][0].scope if word[0] in self.drivers else ""
        names = (name for name in self._holders[word[0]] if set(word) - {0, 1} <= set(self._wires[name]))

        def rank(name: str) -> tuple[int, bool, int, str]:
            return len(self._wires[name]), name[: name.rfind(".") + 1] != scope, len(name), name

        return min(names, key=rank, default=None)

    def feeds(self, cell: Cell, bit: int = 0) -> str:
        """The name of a cell's result at this bit, or else of the nearest signal or RAM downstream."""
        queue, seen = deque([(cell, bit)]), set()
        while queue:
            cell, bit = queue.popleft()
            if cell.ram is not None:
                return self.rams[cell.ram].name
            net = cell.result[bit]
            if name := self.name_of(tuple(each for each in self.word_of(net) if each in self.live)):
                return name
            if net not in seen:
                seen.add(net)
                for reader, port, at in self._readers[net]:
                    follows = reader.kind in BITWISE and port != "S"
                    places = [at % len(reader.result)] if follows else range(len(reader.result))
                    live = [place for place in places if reader.result[place] in self.live]
                    queue += [(reader, place) for place in (live[:1] if reader.result else [0])]
        return next(name for name in self.outputs if not seen.isdisjoint(self.ports[name]))


def _bits(nets: Iterable[int | str]) -> Bits:
    return tuple(net if isinstance(net, int) else int(net == "1") for net in nets)
