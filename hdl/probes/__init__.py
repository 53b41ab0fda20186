"""The registers, sums and comparisons of any core, as probes that a simulation can watch and put a fault in."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from amaranth.hdl import _nir

from htmtwin.hdl.probes.netlist import Netlist, Nets, Range, constant, unextended, whole_range

# A probe is read as a signed 64-bit number. Anything wider is packed data, whose parts are watched elsewhere.
WIDEST = 62
ORDERS = ("<", "<=", ">", ">=")


class Kind(enum.Enum):
    """What a probe shows, and what its fault does."""

    VALUE = "a register or a sum; the fault drops top bits"
    COUNT = "the same, of a register that counts up"
    ORDER = "the operands' difference; the fault gives the other answer when that is 0"
    EQUALITY = "the same, of a test for equality"
    TOP_BITS = "1 when an ordering's operands differ in their top bits; the fault is the other signedness"
    RESET = "1 when a register is not as reset leaves it; the fault holds it through reset"
    NEXT_RESET = "the same of its next value; the fault lets it run on through reset"


RESETS = (Kind.RESET, Kind.NEXT_RESET)


@dataclass(frozen=True)
class Probe:
    """`nets` are the outputs of one cell. What the probe shows lies in `range`, as far as the netlist tells.

    A comparison with a constant has that as its `bound`.
    """

    name: str
    kind: Kind
    nets: Nets
    range: Range = (0, 1)
    signed: bool = False
    bound: int | None = None


def find_probes(netlist: Netlist) -> list[Probe]:
    """Every probe that can show more than one value. A value that a register copies is watched only there."""
    registers = [(name, nets, signed) for name, nets, signed in netlist.registers() if len(nets) <= WIDEST]
    delayed = {tuple(netlist.driver(nets).data[nets[0].bit :][: len(nets)]) for _, nets, _ in registers}
    stored = {origin[0] for _, nets, _ in registers for origin in netlist.origins(nets)}
    probes = [
        Probe(_named(netlist, nets, name), _kind(netlist, nets), nets, netlist.range(nets, signed), signed)
        for name, nets, signed in registers
        if nets not in delayed
    ]
    for index, cell in netlist.cells.items():
        if isinstance(cell, _nir.FlipFlop) and netlist.reset_list(cell):
            nets = netlist.outputs(index)
            name = _named(netlist, nets, netlist.describe(nets))
            probes += [Probe(name, Kind.RESET, nets), Probe(f"{name}'s next value", Kind.NEXT_RESET, nets)]
        elif isinstance(cell, _nir.Operator) and max(map(len, cell.inputs)) <= WIDEST:
            probes += _of_operator(netlist, index, stored)
    return [probe for probe in probes if probe.range[0] < probe.range[1]]


def _named(netlist: Netlist, nets: Nets, name: str) -> str:
    return f"{netlist.scope(netlist.cells[nets[0].cell])}: {name}".removeprefix(": ")


def _kind(netlist: Netlist, register: Nets) -> Kind:
    for cell in map(netlist.driver, netlist.origins(register)):
        if isinstance(cell, _nir.Operator) and cell.operator == "+":
            operands = [unextended(tuple(nets), signed=False)[0] for nets in cell.inputs]
            if register in operands and (1,) in operands:
                return Kind.COUNT
    return Kind.VALUE


def _of_operator(netlist: Netlist, index: int, stored: set[int]) -> Iterator[Probe]:
    cell, nets = netlist.cells[index], netlist.outputs(index)[: netlist.used[index]]
    symbol, signed = cell.operator.lstrip("su"), cell.operator.startswith("s")
    name = _named(netlist, nets, netlist.expression(cell))
    if exact := netlist.exact_range(cell):
        signed = exact[0] < 0 and len(nets) > 1
        if nets[0] not in stored:
            yield Probe(name, Kind.VALUE, nets, netlist.range(nets, signed), signed)
        if symbol == "-" and len(cell.inputs) == 2 and signed:  # its sign may serve as a comparison
            lowest, highest = whole_range(len(nets), signed)
            yield Probe(name, Kind.ORDER, nets, (max(exact[0], lowest), min(exact[1], highest)), signed)
    elif symbol in (*ORDERS, "==", "!=") and len(cell.inputs[0]) > 1:
        left, right = (netlist.range(tuple(operand), signed) for operand in cell.inputs)
        kind = Kind.ORDER if symbol in ORDERS else Kind.EQUALITY
        bound = next((low for low, high in (left, right) if low == high), None)
        yield Probe(name, kind, nets, (left[0] - right[1], left[1] - right[0]), signed, bound)
        if kind == Kind.ORDER and constant(tuple(operand[-1] for operand in cell.inputs)) is None:
            yield Probe(name, Kind.TOP_BITS, nets)
