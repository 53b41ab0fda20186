"""Static timing of a netlist without wires, under a clock that reaches every flip-flop at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from htmtwin.arrays import Floats
from htmtwin.errors import InputError
from htmtwin.hdl.synth.liberty import Cell
from htmtwin.hdl.synth.macros import Macro
from htmtwin.hdl.synth.standard_cells import HIGH, Netlist

CLOCK_FANOUT = 16


@dataclass(frozen=True)
class ClockTree:
    """A buffer for every `CLOCK_FANOUT` flip-flops or buffers, as the share of it that falls to one flip-flop.

    `joules` is for one pulse, with what the flip-flop's own clock pin takes.
    """

    slew: float
    area: float
    leakage_w: float
    joules: float


def clock_tree(netlist: Netlist) -> ClockTree:
    """Of the library's buffer that makes it burn least. A weak one's slow edges cost energy in the flip-flops."""
    cell, volts = max(netlist.flip_flops, key=len).cell, netlist.library.volts
    pin, share = cell.inputs[str(cell.clock)], 1 / (CLOCK_FANOUT - 1)
    farads = float(np.mean(pin.farads))

    def tree(buffer: Cell) -> ClockTree:
        [(name, entry)], [output], slew = buffer.inputs.items(), buffer.outputs.values(), 0.0
        for _ in range(3):  # each level's edges are the next one's input
            slew = float(np.mean([arc.slew(slew, CLOCK_FANOUT * farads) for arc in output.arcs] or 0))
        inside = pin.energy(slew) + share * (entry.energy(slew) + output.energies[name](slew, CLOCK_FANOUT * farads))
        charged = (farads + share * np.mean(entry.farads)) * volts**2
        return ClockTree(slew, share * buffer.area, share * buffer.leakage_w, float(2 * inside + charged))

    if not (buffers := netlist.library.buffers()):
        raise InputError(f"{netlist.library.name} has no buffer to build a clock tree of")
    return min(map(tree, buffers), key=lambda each: (each.joules, each.slew))


@dataclass(frozen=True)
class Timing:
    """`loads` and `slews` are by edge and net. `critical_path` names the modules at the slowest path's ends."""

    tree: ClockTree
    loads: Floats
    slews: Floats
    period_s: float
    critical_path: tuple[str, str]


def analyse(netlist: Netlist, macros: Sequence[Macro]) -> Timing:
    """The paths between flip-flops and RAMs. A RAM's input loads its net, and needs setting up, as a flip-flop's."""
    tree, usual = clock_tree(netlist), max(netlist.flip_flops, key=len).cell
    ram_input = next(usual.inputs[pin] for pin in usual.data if usual.inputs[pin].setup or pin == usual.data[-1])
    sinks = [
        (each.cell.inputs[pin], each.nets[pin], each.modules) for each in netlist.instances for pin in each.cell.data
    ]
    for ram in netlist.rams:
        nets = np.concatenate([nets for pin, nets in ram.nets.items() if pin not in ("clk", "read_data")])
        sinks.append((ram_input, nets, np.full(len(nets), ram.module)))
    loads, slews = np.zeros((2, 2, netlist.nets))
    for pin, nets, _ in sinks:
        loads += np.outer(pin.farads, np.bincount(nets, minlength=netlist.nets))
    loads[:, : HIGH + 1] = 0

    arrivals, starts, clocks = np.full_like(slews, -np.inf), np.zeros(slews.shape, dtype=int), list(netlist.enables)
    arrivals[:, clocks], slews[:, clocks] = 0, tree.slew
    for ram, macro in zip(netlist.rams, macros, strict=True):
        read = ram.nets["read_data"]
        arrivals[:, read], slews[:, read], starts[:, read] = macro.access_ns * 1e-9, tree.slew, ram.module
    for each in (*netlist.flip_flops, *netlist.gates_in_order):
        for name, output in each.cell.outputs.items():
            for arc in output.arcs:
                before, after = (arc.cause, each.nets[arc.pin]), (arc.edge, each.nets[name])
                arrival = arrivals[before] + arc.delay(slews[before], loads[after])
                start = each.modules if each.cell.clock else starts[before]
                starts[after] = np.where(arrival > arrivals[after], start, starts[after])
                arrivals[after] = np.maximum(arrivals[after], arrival)
                slews[after] = np.maximum(slews[after], arc.slew(slews[before], loads[after]))

    ends = []
    for pin, nets, modules in sinks:
        for edge, setup in pin.setup:
            needed = arrivals[edge, nets] + setup(slews[edge, nets], tree.slew)
            last = needed.argmax()
            ends.append(
                (float(needed[last]), netlist.modules[starts[edge, nets[last]]], netlist.modules[modules[last]])
            )
    period_s, first, last_module = max(ends, default=(0.0, "", ""))
    return Timing(tree, loads, slews, period_s, (first, last_module))
