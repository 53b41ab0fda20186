"""A netlist as one flat module for Verilator, with its probes on the array `watch`.

The input `fault` names the probe whose fault is on. A value is then cut to `(value + bias) & keep) - bias`.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from amaranth.hdl import _nir

from htmtwin.errors import InputError
from htmtwin.hdl.probes import RESETS, Kind, Probe
from htmtwin.hdl.probes.netlist import Netlist, Nets

TOP = "probed"
# Logic that reads an input is evaluated three times a clock, so the faults read registered copies.
_FAULT_CONTROL = """reg [31:0] active_fault = -1; reg [63:0] active_keep, active_bias;
always @(posedge clk) {active_fault, active_keep, active_bias} <= {fault, keep, bias};"""
_UNARY = {"-": "-", "~": "~", "b": "|", "r|": "|", "r&": "&", "r^": "^"}


def probed_verilog(netlist: Netlist, probes: Sequence[Probe]) -> str:
    """The module. Cell i computes `raw_i`, and the other cells read `n_i`, which has any fault in it."""
    top, by_cell = netlist.top, defaultdict(list)
    for number, probe in enumerate(probes):
        by_cell[probe.nets[0].cell].append((number, probe))
    write = _Writer(netlist, by_cell)
    ports = [f"input [{width - 1}:0] {name}" for name, (_, width) in top.ports_i.items()]
    ports += [f"output [{len(nets) - 1}:0] {name}" for name, nets in top.ports_o.items()]
    ports += ["input [31:0] fault", "input [63:0] keep", "input [63:0] bias", f"output [63:0] watch [{len(probes)}]"]
    lines = [f"module {TOP} ({', '.join(ports)});", _FAULT_CONTROL]
    widths = {index: len(netlist.outputs(index)) for index in netlist.cells}
    lines += (f"logic [{width - 1}:0] raw_{index}, n_{index};" for index, width in widths.items() if width)
    for index, cell in netlist.cells.items():
        lines += write.cell(index, cell, widths[index])
        lines += [f"assign n_{index} = {write.with_faults(index, widths[index])};"] if widths[index] else []
    lines += (f"assign watch[{number}] = {write.watched(probe)};" for number, probe in enumerate(probes))
    lines += (f"assign {name} = {write.value(nets)};" for name, nets in top.ports_o.items())
    return "\n".join([*lines, "endmodule\n"])


class _Writer:
    def __init__(self, netlist: Netlist, probes: dict[int, list[tuple[int, Probe]]]) -> None:
        self._netlist, self._probes = netlist, probes
        ports = netlist.top.ports_i.items()
        self._inputs = {start + bit: (name, bit) for name, (start, width) in ports for bit in range(width)}
        flip_flops = (cell for cell in netlist.cells.values() if isinstance(cell, _nir.FlipFlop))
        self._reset_lists = set(map(netlist.reset_list, flip_flops))

    def value(self, nets: Sequence[Any], prefix: str = "n") -> str:
        """Nets as a concatenation of constants, slices and repeated bits."""
        runs: list[list[Any]] = []
        for net, copies in itertools.groupby(nets):
            count = len(list(copies))
            wire, bit = (None, net) if net.is_const else self._inputs.get(net, (f"{prefix}_{net.cell}", net.bit))
            if wire and count == 1 and runs and runs[-1][0] == wire and runs[-1][2:] == [bit - 1, 1]:
                runs[-1][2] = bit
            else:
                runs.append([wire, bit, bit, count])
        parts = [(f"{wire}[{high}:{low}]" if wire else f"1'b{int(low)}", count) for wire, low, high, count in runs]
        texts = [text if count == 1 else f"{{{count}{{{text}}}}}" for text, count in reversed(parts)]
        return "{" + ", ".join(texts or ["1'b0"]) + "}"

    def cell(self, index: int, cell: Any, width: int) -> Iterator[str]:
        value, raw = self.value, f"raw_{index}"
        if isinstance(cell, _nir.FlipFlop):
            init, following = f"{width}'h{cell.init % (1 << width):x}", value(cell.data)
            # These faults act in the first clock of a burst, so they read the input itself.
            faults = {Kind.RESET: raw, Kind.NEXT_RESET: following}
            tests = (f"fault == {n} ? {faults[each.kind]} : " for n, each in self._probes[index] if each.kind in faults)
            reset = f"rst ? ({''.join(tests)}{init}) : " if self._netlist.reset_list(cell) else ""
            yield f"initial {raw} = {init};\nalways @(posedge clk) {raw} <= {reset}{following};"
        elif isinstance(cell, _nir.AssignmentList):
            yield f"always_comb begin {raw} = {value(cell.default)};"
            for each in cell.assignments[: -1 if cell in self._reset_lists else None]:
                if part := each.value[: max(0, width - each.start)]:
                    yield f"  if ({value([each.cond])}) {raw}[{each.start} +: {len(part)}] = {value(part)};"
            yield "end"
        elif isinstance(cell, _nir.Memory):
            yield f"reg [{cell.width - 1}:0] memory_{index} [{cell.depth}];"
            yield f"initial begin foreach (memory_{index}[i]) memory_{index}[i] = 0;"
            yield from (
                f"  memory_{index}[{at}] = {cell.width}'h{word:x};" for at, word in enumerate(cell.init) if word
            )
            yield "end"
        elif isinstance(cell, _nir.SyncWritePort):
            for enable, part in self._written(cell):
                word = f"memory_{cell.memory}[{value(cell.addr)}]"
                yield f"always @(posedge clk) if ({enable}) {word}{part};"
        elif isinstance(cell, _nir.SyncReadPort):
            yield f"always @(posedge clk) if ({value([cell.en])}) begin"
            yield f"  {raw} <= memory_{cell.memory}[{value(cell.addr)}];"
            for port in (self._netlist.cells[writer] for writer in cell.transparent_for):
                for enable, part in self._written(port):
                    yield f"  if ({enable} && {value(port.addr)} == {value(cell.addr)}) {raw}{part};"
            yield "end"
        elif width:
            yield f"assign {raw} = {self._expression(cell)};"

    def _written(self, port: Any) -> Iterator[tuple[str, str]]:
        """Each enable of a write port, and the assignment of its bits."""
        for enable, run in itertools.groupby(range(len(port.en)), port.en.__getitem__):
            bits = list(run)
            yield self.value([enable]), f"[{bits[-1]}:{bits[0]}] <= {self.value(port.data[bits[0] : bits[-1] + 1])}"

    def _expression(self, cell: Any) -> str:
        value = self.value
        if isinstance(cell, _nir.Operator):
            return _operator(cell.operator, *map(value, cell.inputs)) if len(cell.inputs[0]) else _empty(cell.operator)
        if isinstance(cell, _nir.Part):
            whole = f"$signed({value(cell.value)})" if cell.value_signed else value(cell.value)
            return f"{whole} >>> {value(cell.offset)} * {cell.stride}"
        if isinstance(cell, _nir.Matches):
            tests = (f"{value(cell.value)} ==? {len(each) or 1}'b{each or 0}" for each in cell.patterns)
            return " || ".join(tests).replace("-", "?") or "0"
        if isinstance(cell, _nir.PriorityMatch):
            return f"{value([cell.en])} ? {value(cell.inputs)} & -{value(cell.inputs)} : '0"
        if isinstance(cell, _nir.AsyncReadPort):
            return f"memory_{cell.memory}[{value(cell.addr)}]"
        raise InputError(f"it has a cell of the kind {type(cell).__name__}, which cannot be probed")

    def with_faults(self, index: int, width: int) -> str:
        """A cell's output. Each fault flips some of its bits."""
        text = f"raw_{index}"
        for number, probe in self._probes[index]:
            own, bits = self.value(probe.nets, "raw"), len(probe.nets)
            if probe.kind in (Kind.VALUE, Kind.COUNT):
                flips = f"{bits}'({own} ^ (({own} + active_bias) & active_keep) - active_bias)"
            elif probe.kind not in RESETS:
                flips = f"{{{bits}{{{self.watched(probe)} {'!=' if probe.kind == Kind.TOP_BITS else '=='} 0}}}}"
            else:
                continue
            text += f" ^ (active_fault == {number} ? {width}'({flips}) << {probe.nets[0].bit} : {width}'b0)"
        return text

    def watched(self, probe: Probe) -> str:
        """What a probe shows, in 64 bits."""
        cell = self._netlist.cells[probe.nets[0].cell]

        def wide(nets: Nets, prefix: str = "n") -> str:
            fill = nets[-1] if probe.signed else _nir.Net.from_const(0)
            return self.value([*nets, *[fill] * (64 - len(nets))], prefix)

        if probe.kind in RESETS:
            bits, nets = len(probe.nets), probe.nets if probe.kind == Kind.RESET else cell.data
            return f"64'({self.value(nets)} != {bits}'h{cell.init % (1 << bits):x})"
        if probe.kind == Kind.TOP_BITS:
            return f"64'({' != '.join(self.value(operand[-1:]) for operand in cell.inputs)})"
        if probe.kind in (Kind.VALUE, Kind.COUNT) or cell.operator == "-":
            return wide(probe.nets, "raw")
        return f"({' - '.join(map(wide, cell.inputs))})"


def _empty(operator: str) -> str:
    """An operator on values of no bits."""
    return str(int(operator.lstrip("su") in ("r&", "==", "<=", ">=")))


def _operator(operator: str, *operands: str) -> str:
    if len(operands) != 2:
        return "{} ? {} : {}".format(*operands) if operator == "m" else _UNARY[operator] + operands[0]
    symbol, (a, b) = operator.lstrip("su"), operands
    if operator.startswith("s"):
        a, b = f"$signed({a})", f"$signed({b})"
    if symbol in ("//", "%"):  # Amaranth rounds down, and gives 0 for a divisor of 0
        rounds = f"{a} % {b} != 0 && ({a} < 0) != ({b} < 0)"
        exact, rounded = (f"{a} % {b}", f"{a} % {b} + {b}") if symbol == "%" else (f"{a} / {b}", f"{a} / {b} - 1")
        return f"{b} == 0 ? 0 : {rounds} ? {rounded} : {exact}"
    return f"{a} {'>>>' if symbol == '>>' else symbol} {b}"
