"""Giving every port and register of an Amaranth netlist its name.

Amaranth's netlist has only nets. It cuts a module's ports wherever the cell that drives them changes, and numbers those
that match no signal. Here the ports are chosen again, from the members that each component declares.
This reads Amaranth's internals, which is one reason why its version is pinned.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from amaranth.hdl import Signal, Value, _nir
from amaranth.hdl._ast import SignalDict, SignalSet
from amaranth.lib import wiring
from amaranth.lib.memory import Memory

from htmtwin.hdl.aliases import Internal

INPUT, OUTPUT = _nir.ModuleNetFlow.Input, _nir.ModuleNetFlow.Output
_MEMORY_PINS = ("en", "addr", "data")

# A state register's name: the name of each of its values.
StateNames = dict[str, dict[int, str]]


@dataclass
class Wire:
    """A name for some nets, and the signal that it comes from, if any."""

    name: str
    nets: Internal
    fields: tuple["Wire", ...] = ()
    signal: Signal | None = None

    def all_fields(self) -> Iterator["Wire"]:
        for field in self.fields:
            yield field
            yield from field.all_fields()


def name_netlist(design: Internal, netlist: Internal) -> dict[str, StateNames]:
    """Rename the netlist's modules, ports and wires in place. Returns the state machines of each module."""
    fragments = {info.name: fragment for fragment, info in design.fragments.items()}
    scopes = [_Scope(netlist, module, fragments[module.name], design) for module in netlist.modules]
    for scope in scopes[1:]:
        scope.choose_ports()
    for scope in scopes:
        scope.name_driven_nets()
        scope.commit()
    return {"_".join(scope.module.name): scope.state_names() for scope in scopes}


class _Scope:
    """The names in one module."""

    def __init__(self, netlist: Internal, module: Internal, fragment: Internal, design: Internal) -> None:
        self.netlist, self.module = netlist, module
        self.taken = set(module.ports) if module.parent is None else set()
        self.wires: list[Wire] = []
        self._unclaimed_ports = dict(module.ports) if module.parent is None else {}
        self._members: list[tuple[Wire, Internal]] = []
        self._expanded: set[Internal] = set()
        self._machines = [fsm for each in fragment.origins for fsm in getattr(each, "_generated", {}).values()]

        borrowed = SignalDict()
        self._instances = self._name_instances()
        for child, *_ in fragment.subfragments:
            instance = self._instances[design.fragments[child].name[-1]]
            borrowed.update((signal, f"{instance}_{name}") for signal, (name, _) in _members(child).items())
        members = _members(fragment)
        registers = SignalSet()
        for domain, statements in fragment.statements.items():
            registers |= statements._lhs_signals() if domain != "comb" else SignalSet()
        # Members get first choice of a name, but of several wires on the same nets the first is the one that is driven.
        for signal in sorted(module.signal_names, key=lambda each: (each not in members, each in borrowed, each.duid)):
            if len(signal):
                wire = self._add_signal(signal, borrowed.get(signal, signal.name))
                if signal in members:
                    self._members.append((wire, members[signal][1]))
        self.wires.sort(key=lambda wire: wire.signal is None or wire.signal not in registers)

    def _name_instances(self) -> dict[str, str]:
        """Amaranth numbers an instance that shares a signal's name. Here the signal gives way."""
        names = {}
        for child in (self.netlist.modules[index] for index in self.module.submodules):
            names[child.name[-1]] = self._fresh(child.name[-1])
        for cell in self._cells(_nir.Instance):
            names[cell.name] = self._fresh(cell.name)
            cell.name = names[cell.name]
        return names

    def _cells(self, kind: type) -> Iterator[Internal]:
        return (cell for index in self.module.cells if isinstance(cell := self.netlist.cells[index], kind))

    def _fresh(self, wanted: str) -> str:
        base = re.sub(r"\W", "_", re.sub(r"\$\d+$", "", wanted).replace("$", "unnamed_"), flags=re.ASCII)
        numbered = (f"{base}_{number}" for number in itertools.count(2))
        name = next(name for name in itertools.chain([base], numbered) if name not in self.taken)
        self.taken.add(name)
        return name

    def _add(self, name: str, nets: Iterable[Internal]) -> Wire:
        self.wires.append(Wire(self._fresh(name), _nir.Value(nets)))
        return self.wires[-1]

    def _add_signal(self, signal: Signal, name: str) -> Wire:
        nets = self.netlist.signals[signal]
        if name in self._unclaimed_ports and self._unclaimed_ports[name][0] == nets:
            del self._unclaimed_ports[name]
            self.taken.remove(name)
        wire = self._add(name, nets)
        wire.signal = signal
        fields = self.netlist.signal_fields[signal]
        if len(fields) > 1 and nets not in self._expanded:  # one set of fields is enough to read a waveform
            self._expanded.add(nets)
            by_path = {(): wire}
            for path, field in fields.items():
                if path and len(field.value):
                    parent = by_path[path[:-1]]
                    by_path[path] = Wire(self._fresh(f"{parent.name}__{path[-1]}"), field.value)
                    parent.fields += (by_path[path],)
        return wire

    def choose_ports(self) -> None:
        """Cover the nets that cross the module's boundary: with whole members if possible, and else with parts."""
        self._left = {net for net, flow in self.module.net_flow.items() if flow in (INPUT, OUTPUT)}
        self.module.ports = {}
        clocking = [wire for wire in self.wires if wire.name in ("clk", "rst")]
        for wire in sorted(clocking, key=lambda wire: wire.name):
            self._take_whole(wire, INPUT)
        for wire, flow in self._members:
            self._take_whole(wire, flow)
        for wire, flow in self._members:
            self._take_parts(wire, flow)
        for wire in list(self.wires):
            self._take_parts(wire, None)
        assert not self._left, "a net crosses a module's boundary only as part of a signal"
        # Amaranth numbers ports from 0, and Yosys lists port 0 last.
        ports = list(self.module.ports.items())
        self.module.ports = dict(ports[-1:] + ports[:-1])

    def _take_whole(self, wire: Wire, wanted: Internal) -> bool:
        flows = {self.module.net_flow[net] for net in wire.nets if not net.is_const}
        if len(flows) != 1 or self._left.isdisjoint(wire.nets) or wanted not in (None, flow := flows.pop()):
            return False
        # An input may repeat a net or hold a constant, but the parent cannot connect such an output.
        if flow == OUTPUT and len(self._left.intersection(wire.nets)) < len(wire.nets):
            return False
        self.module.ports[wire.name] = (wire.nets, flow)
        self._left.difference_update(wire.nets)
        return True

    def _take_parts(self, wire: Wire, wanted: Internal) -> None:
        if self._left.isdisjoint(wire.nets) or self._take_whole(wire, wanted):
            return
        for field in wire.fields:
            self._take_parts(field, wanted)
        for flow in (INPUT, OUTPUT) if wanted is None else (wanted,):
            runs: list[list[int]] = []
            for bit, net in enumerate(wire.nets):
                if net in self._left and self.module.net_flow[net] == flow:
                    self._left.remove(net)
                    if not runs or runs[-1][-1] != bit - 1:
                        runs.append([])
                    runs[-1].append(bit)
            for run in runs:
                part = self._add_slice(wire, run[0], len(run))
                self.module.ports[part.name] = (part.nets, flow)

    def _add_slice(self, wire: Wire, low: int, width: int) -> Wire:
        bits = f"bit{low}" if width == 1 else f"bits{low + width - 1}_{low}"
        return self._add(f"{wire.name}__{bits}", wire.nets[low : low + width])

    def name_driven_nets(self) -> None:
        """Name each register, its next value, and each output of a submodule, where no signal matches it exactly."""
        named = {wire.nets: wire for wire in reversed(self._all_wires())}
        for index in self.module.cells:
            if isinstance(cell := self.netlist.cells[index], _nir.FlipFlop) and len(cell.data):
                nets = _nir.Value(_nir.Net.from_cell(index, bit) for bit in range(len(cell.data)))
                if (register := named.get(nets)) is None:
                    whole = next(wire for wire in self.wires if nets[0] in wire.nets)
                    register = self._add_slice(whole, whole.nets.index(nets[0]), len(nets))
                source = self.netlist.cells[cell.data[0].cell] if cell.data[0].is_cell else None
                if isinstance(source, _nir.AssignmentList) and cell.data not in named:
                    named[cell.data] = self._add(f"{register.name}_next", cell.data)
        for child in (self.netlist.modules[index] for index in self.module.submodules):
            instance = self._instances[child.name[-1]]
            child.name = (*self.module.name, instance)
            for port, (nets, flow) in child.ports.items():
                if flow == OUTPUT and nets not in named:
                    self._add(f"{instance}_{port}", nets)

    def _all_wires(self) -> list[Wire]:
        return [*self.wires, *(field for wire in self.wires for field in wire.all_fields())]

    def commit(self) -> None:
        """Replace the module's signals by one for each wire. All are unsigned, as operators carry their own signs."""
        self.module.signal_names = SignalDict()
        for wire in self._all_wires():
            signal = Signal(len(wire.nets), name=wire.name, attrs=None if wire.signal is None else wire.signal.attrs)
            self.module.signal_names[signal] = wire.name
            self.netlist.signals[signal] = wire.nets
            self.netlist.signal_fields[signal] = {(): _nir.SignalField(wire.nets, signed=False)}

    def state_names(self) -> StateNames:
        return {
            wire.name: machine.decoding
            for machine in self._machines
            for wire in self.wires
            if wire.signal is machine.state
        }


def _members(fragment: Internal) -> Internal:
    """What a fragment shows its parent, as {signal: (name, declared direction if any)}."""
    members = SignalDict()
    for origin in fragment.origins or ():
        found: Iterable[tuple[str, Internal, Internal]]
        if isinstance(origin, Memory):
            sides = [("write", port) for port in origin.write_ports] + [("read", port) for port in origin.read_ports]
            found = ((f"{side}_{pin}", getattr(port, pin), None) for side, port in sides for pin in _MEMORY_PINS)
        elif isinstance(origin, wiring.Component):
            found = (
                ("__".join(map(str, path)), value, INPUT if member.flow == wiring.In else OUTPUT)
                for path, member, value in origin.signature.flatten(origin)
            )
        else:
            found = ((name, value, None) for name, value in vars(origin).items() if isinstance(value, Signal))
        for name, value, flow in found:
            if isinstance(signal := Value.cast(value), Signal):
                members[signal] = (name, flow)
    return members
