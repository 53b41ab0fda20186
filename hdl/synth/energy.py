"""A netlist's area, leakage and energy, by module and by part."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from htmtwin.arrays import Floats, Ints
from htmtwin.hdl.synth.macros import Macros
from htmtwin.hdl.synth.standard_cells import Instances, Netlist
from htmtwin.hdl.synth.timing import analyse

# The clock is its buffers and what it burns in the flip-flops. The rest of a flip-flop is logic.
PARTS = ("logic", "clock", "rams")
LOGIC, CLOCK, RAMS = range(len(PARTS))


@dataclass(frozen=True)
class Activity:
    """What happened in some `clocks`: each net's `toggles`, and the `pulses` of each clock net.

    `accesses` has each RAM's reads, writes and idle clocks.
    """

    clocks: int
    toggles: Ints
    pulses: Mapping[int, int]
    accesses: Ints


class Costs:
    """Each figure is an array by the netlist's modules and by `PARTS`."""

    def __init__(self, netlist: Netlist, macros: Macros) -> None:
        self.netlist, self.macros = netlist, [macros.of_shape(each.ram.depth, each.ram.width) for each in netlist.rams]
        self.macros_name, self.timing = macros.name, analyse(netlist, self.macros)
        self.area_um2, self.leakage_w = np.zeros((2, len(netlist.modules), len(PARTS)))
        for each in netlist.instances:
            counts = np.bincount(each.modules, minlength=len(netlist.modules))
            clocked, tree = bool(each.cell.clock), self.timing.tree
            self.area_um2[:, :RAMS] += np.outer(counts, (each.cell.area, clocked * tree.area))
            self.leakage_w[:, :RAMS] += np.outer(counts, (each.cell.leakage_w, clocked * tree.leakage_w))
        for ram, macro in zip(netlist.rams, self.macros, strict=True):
            self.area_um2[ram.module, RAMS] = macro.area_um2
            self.leakage_w[ram.module, RAMS] = macro.leakage_nw * 1e-9

    def joules(self, activity: Activity, clock_hz: float) -> Floats:
        """All that an activity takes, leakage included."""
        netlist, joules = self.netlist, self.leakage_w * activity.clocks / clock_hz
        pulses = np.zeros(netlist.nets)
        pulses[list(activity.pulses)] = list(activity.pulses.values())
        # Each toggle charges or drains its net, which half of the time draws CV² from the supply.
        switching = activity.toggles * self.timing.loads.mean(axis=0) * netlist.library.volts**2 / 2
        joules[0, LOGIC] += switching[netlist.inputs].sum()
        for each in netlist.instances:
            driven = sum(switching[each.nets[pin]] for pin in each.cell.outputs)
            np.add.at(joules[:, LOGIC], each.modules, driven + self._inside(each, activity.toggles, pulses))
            if each.cell.clock:
                np.add.at(joules[:, CLOCK], each.modules, pulses[each.nets[each.cell.clock]] * self.timing.tree.joules)
        for ram, macro, counts in zip(netlist.rams, self.macros, activity.accesses, strict=True):
            inside = counts @ (macro.read_pj, macro.write_pj, macro.idle_pj) * 1e-12
            joules[ram.module, RAMS] += inside + switching[ram.nets["read_data"]].sum()
        return joules

    def _inside(self, each: Instances, toggles: Ints, pulses: Floats) -> Floats:
        """An output's toggles are put down to its inputs in proportion to theirs."""
        cell, loads = each.cell, self.timing.loads
        slews = {pin: self.timing.slews[:, each.nets[pin]].mean(axis=0) for pin in cell.inputs}
        moves = {pin: (pulses if pin == cell.clock else toggles)[each.nets[pin]] for pin in cell.inputs}
        joules = sum((moves[pin] * cell.inputs[pin].energy(slews[pin]) for pin in cell.data), np.zeros(len(each)))
        for name, output in cell.outputs.items():
            net, causes = each.nets[name], np.maximum(sum(moves[pin] for pin in output.energies), 1)
            for pin, energy in output.energies.items():
                joules += toggles[net] * moves[pin] / causes * energy(slews[pin], loads[:, net].mean(axis=0))
        return joules
