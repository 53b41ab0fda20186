"""A component as Amaranth's flat netlist of words, with the name and the range of what each cell computes.

This reads Amaranth's internals, which is one reason why its version is pinned.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from amaranth.hdl import Fragment, _nir
from amaranth.hdl._ir import build_netlist
from amaranth.lib import wiring

from htmtwin.hdl.verilog.inference import names_from_source
from htmtwin.hdl.verilog.modules import ports_of

# One net for each bit, lowest first. Nets 0 and 1 are the constants.
Nets = tuple[Any, ...]
Range = tuple[int, int]


def whole_range(bits: int, signed: bool) -> Range:
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed and bits else (0, (1 << bits) - 1)


def constant(nets: Nets, signed: bool = False) -> int | None:
    if not all(net.is_const for net in nets):
        return None
    value = sum(int(net) << bit for bit, net in enumerate(nets))
    return value - (int(nets[-1]) << len(nets)) if signed and nets else value


def unextended(nets: Nets, signed: bool) -> tuple[Nets, bool]:
    """The same number without its leading zeros or the copies of its sign, and whether it is then signed."""
    while signed and len(nets) > 1 and nets[-1] == nets[-2]:
        nets = nets[:-1]
    while nets and nets[-1] == 0:
        nets, signed = nets[:-1], False
    return nets, signed


class Netlist:
    """`cells` holds, by number, those that can affect a port. `used` is how many low bits of each are read."""

    def __init__(self, component: wiring.Component) -> None:
        with names_from_source():
            self._netlist = build_netlist(Fragment.get(component, None).prepare(ports=ports_of(component)))
        self.top, self.used = self._netlist.top, self._used_bits()
        self.cells = {index: self._netlist.cells[index] for index in sorted(self.used) if index}
        self._ranges: dict[tuple[Nets, bool], Range] = {}
        self._names = {
            nets[0]: name for module in self._netlist.modules for name, nets, _ in reversed([*self._fields(module)])
        }

    def _used_bits(self) -> dict[int, int]:
        cells, used, pending = self._netlist.cells, dict[int, int](), [0]
        writers = [(index, cell.memory) for index, cell in enumerate(cells) if isinstance(cell, _nir.SyncWritePort)]
        while pending:
            cell = cells[index := pending.pop()]
            reads = [(net.cell, net.bit + 1) for net in cell.input_nets() if not net.is_const]
            reads += [(cell.memory, 0)] if hasattr(cell, "memory") else []
            reads += [(port, 0) for port, memory in writers if memory == index]
            for source, bits in reads:
                pending += [source] * (source not in used)
                used[source] = max(bits, used.get(source, 0))
        return used

    def outputs(self, index: int) -> Nets:
        return tuple(sorted(self.cells[index].output_nets(index)))

    def driver(self, nets: Nets) -> Any:
        """The cell of whose output these nets are one slice, if there is one."""
        if nets and not nets[0].is_const and nets == tuple(range(nets[0], nets[0] + len(nets))):
            return self.cells.get(nets[0].cell)
        return None

    def _fields(self, module: Any) -> Iterator[tuple[str, Nets, bool]]:
        """The name, nets and signedness of each number in a module's signals."""
        for signal, name in module.signal_names.items():
            fields = self._netlist.signal_fields[signal]
            parents = {path[:-1] for path in fields if path}
            for path, field in fields.items():
                if path not in parents and len(field.value) and not field.value[0].is_const:
                    parts = [name.partition("$")[0].replace("__", "."), *map(str, path)]
                    yield ".".join(parts), tuple(field.value), field.signed

    def registers(self) -> Iterator[tuple[str, Nets, bool]]:
        """Each number that a flip-flop holds. One that is anywhere extended by its top bit counts as signed."""
        operators = (cell for cell in self.cells.values() if isinstance(cell, _nir.Operator))
        signs = {nets[-1] for cell in operators for nets in cell.inputs if len(nets) > 1 and nets[-1] == nets[-2]}
        seen: set[Any] = set()
        for number, module in enumerate(self._netlist.modules):
            for name, nets, signed in sorted(self._fields(module), key=lambda field: -len(field[1])):
                cell = self.driver(nets)
                if isinstance(cell, _nir.FlipFlop) and cell.module_idx == number and seen.isdisjoint(nets):
                    seen.update(nets)
                    yield name, nets, len(nets) > 1 and (signed or nets[-1] in signs)

    def scope(self, cell: Any) -> str:
        return ".".join(self._netlist.modules[cell.module_idx].name[1:])

    def describe(self, nets: Nets, depth: int = 2) -> str:
        """An operand as a constant, a signal's name, or the expression that it comes from."""
        if (value := constant(nets)) is not None:
            return str(value)
        first = next(net for net in nets if not net.is_const)
        if name := self._names.get(first) or self._names.get(first - first.bit):
            return name
        cell = self.cells.get(first.cell)
        if not depth or not isinstance(cell, _nir.Operator) or len(cell.inputs) != 2:
            return "…"
        return f"({self.expression(cell, depth - 1)})"

    def expression(self, cell: Any, depth: int = 2) -> str:
        return f" {cell.operator.lstrip('su')} ".join(self.describe(tuple(nets), depth) for nets in cell.inputs)

    def reset_list(self, flip_flop: Any) -> Any:
        """The assignments that give a register's next value, if the last of them is its reset."""
        cell = self.driver(tuple(flip_flop.data))
        if not isinstance(cell, _nir.AssignmentList) or not cell.assignments or cell.assignments[-1].cond.is_const:
            return None
        condition = self.cells[self.cells[cell.assignments[-1].cond.cell].inputs[0].cell]
        return cell if tuple(condition.value) == (self.top.ports_i["rst"][0],) else None

    def origins(self, nets: Nets) -> set[Nets]:
        """All that may be copied to these nets, through registers and multiplexers."""
        found, seen, pending = set(), {nets}, [nets]
        while pending:
            choices = self._choices(each := pending.pop())
            found |= set() if choices else {each}
            pending += choices - seen
            seen |= choices
        return found

    def _choices(self, nets: Nets) -> set[Nets]:
        if (cell := self.driver(nets)) is None:
            return set()
        low, high = nets[0].bit, nets[0].bit + len(nets)
        choices: Iterable[tuple[int, Any]] = ()
        if isinstance(cell, _nir.FlipFlop):
            choices = [(0, cell.data), (0, _nir.Value.from_const(cell.init, len(cell.data)))]
        elif isinstance(cell, _nir.AssignmentList):
            choices = [(0, cell.default), *((each.start, each.value) for each in cell.assignments)]
        elif isinstance(cell, _nir.Operator) and cell.operator == "m":
            choices = [(0, value) for value in cell.inputs[1:]]
        touching = [(start, value) for start, value in choices if start < high and low < start + len(value)]
        if any(start > low or start + len(value) < high for start, value in touching):
            return set()
        return {tuple(value[low - start : high - start]) for start, value in touching}

    def range(self, nets: Nets, signed: bool) -> Range:
        """Bounds on the number that these nets carry. A loop through an adder may give any that fits."""
        if (value := constant(nets, signed)) is not None:
            return value, value
        key = nets, signed = unextended(nets, signed)
        if key not in self._ranges:
            self._ranges[key] = lowest, highest = whole_range(len(nets), signed)
            low, high = self._bounds(nets, signed) or (lowest, highest)
            if lowest <= low and high <= highest:
                self._ranges[key] = low, high
        return self._ranges[key]

    def _bounds(self, nets: Nets, signed: bool) -> Range | None:
        if nets[0] == 0:
            low, high = self.range(nets[1:], signed)
            return 2 * low, 2 * high
        if (origins := self.origins(nets)) != {nets}:
            return _hull(itertools.chain.from_iterable(self.range(each, signed) for each in origins))
        if exact := self.exact_range(self.driver(nets)):
            return exact[0] >> nets[0].bit, exact[1] >> nets[0].bit
        return None

    def exact_range(self, cell: Any) -> Range | None:
        """The bounds of a sum, a difference or a product before it is cut to any width; None for other cells."""
        if not isinstance(cell, _nir.Operator) or cell.operator not in ("+", "-", "*"):
            return None
        # Amaranth extends each operand to the result's width, so a set top bit means a negative number.
        *first, right = (self.range(tuple(nets), signed=True) for nets in cell.inputs)
        pairs = itertools.product(first[0] if first else (0,), right)
        return _hull({"+": a + b, "-": a - b, "*": a * b}[cell.operator] for a, b in pairs)


def _hull(values: Iterable[int]) -> Range:
    ordered = sorted(values)
    return ordered[0], ordered[-1]
