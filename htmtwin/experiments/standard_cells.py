"""What a design costs in standard cells and RAM macros, before layout."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from htmtwin.arrays import Floats, Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError
from htmtwin.hdl.export import TOP, top_verilog
from htmtwin.hdl.synth.energy import PARTS, Costs
from htmtwin.hdl.synth.macros import load_macros
from htmtwin.hdl.synth.standard_cells import macros_of, map_to_cells
from htmtwin.hdl.verilog.modules import Verilog
from htmtwin.sim.gates.activity import Activities, Played, simulate_gates

DEFAULT_CLOCK_MHZ = 100.0


@dataclass(frozen=True)
class Gates:
    """A netlist's costs under an activity, at a clock. Arrays are by module and part, as those of `Costs`."""

    costs: Costs
    activities: Activities
    clock_mhz: float

    @property
    def fmax_mhz(self) -> float | None:
        return round(1e-6 / period_s, 2) if (period_s := self.costs.timing.period_s) > 0 else None

    def at_most(self, clock_mhz: float) -> "Gates":
        """At this clock, or at Fmax if that is lower."""
        return replace(self, clock_mhz=min(clock_mhz, self.fmax_mhz or clock_mhz))

    @property
    def idle_w(self) -> Floats:
        """With the clock running."""
        idle, hertz = self.activities.idle, self.clock_mhz * 1e6
        return self.costs.joules(idle, hertz) * hertz / idle.clocks

    def frame_j(self, played: Played) -> Floats:
        return self.costs.joules(played.activity, self.clock_mhz * 1e6) / played.frames

    def frames_per_second(self, played: Played) -> float:
        return self.clock_mhz * 1e6 / played.clocks_per_frame

    def as_dict(self) -> dict[str, Any]:
        """Areas are in the library's unit, by convention µm². `power_w` is while matching, if any frame was matched."""
        costs, netlist = self.costs, self.costs.netlist
        runs = {"frame": self.activities.matching, "training_frame": self.activities.training}
        busy = next(filter(None, runs.values()))
        figures = {"area_um2": costs.area_um2, "leakage_w": costs.leakage_w, "idle_w": self.idle_w}
        figures["power_w"] = self.frame_j(busy) * self.frames_per_second(busy)
        figures |= {f"{name}_j": self.frame_j(played) for name, played in runs.items() if played}
        names, areas = [_module_name(path) for path in netlist.modules], costs.area_um2.sum(axis=1)
        return {
            "library": netlist.library.name,
            "ram_macros": costs.macros_name,
            "cells": sum(map(len, netlist.instances)),
            "clock_mhz": self.clock_mhz,
            "fmax_mhz": self.fmax_mhz,
            "critical_path": list(map(_module_name, costs.timing.critical_path)),
            **{f"{name}_j": None for name in runs},
            **{key: float(values.sum()) for key, values in figures.items()},
            **{f"{name}s": played.frames if played else 0 for name, played in runs.items()},
            **{f"cycles_per_{name}": played and played.clocks_per_frame for name, played in runs.items()},
            "parts": {
                part: {key: float(each[:, at].sum()) for key, each in figures.items()} for at, part in enumerate(PARTS)
            },
            "blocks": {name: round(float(area), 3) for name, area in zip(names, areas, strict=True) if area},
            "rams": {names[ram.module]: macro._asdict() for ram, macro in zip(netlist.rams, costs.macros, strict=True)},
            "notes": self.notes,
        }

    @property
    def notes(self) -> list[str]:
        """What the library lacks, and so what the energies leave out."""
        netlist, name = self.costs.netlist, self.costs.netlist.library.name
        outputs = (output for each in netlist.instances for output in each.cell.outputs.values())
        inside = any(energy.terms for output in outputs for energy in output.energies.values())
        lacks = {
            f"{name} gives no supply voltage, so the charging of its nets is left out.": not netlist.library.volts,
            f"{name} gives no internal_power, so what its cells burn inside is left out.": not inside,
        }
        return [note for note, applies in lacks.items() if applies]


def _module_name(path: str) -> str:
    return path.removeprefix("core.").replace(".", "_") or TOP


def cost_cells(verilog: Verilog, liberty: Path, rams: Path | None, out: Path) -> Costs:
    """Map and time an `htm_top`. `rams` is a table of macros, in place of the built-in one."""
    macros = load_macros(rams)
    for ram in macros_of(verilog):  # a table that will not do is named before the long mapping
        macros.of_shape(ram.depth, ram.width)
    return Costs(map_to_cells(verilog, liberty, out), macros)


def measure_gates(
    design: PipelineDesign,
    workload: Workload,
    liberty: Path,
    out: Path,
    state: Mapping[str, Ints] | None = None,
    *,
    rams: Path | None = None,
    clock_mhz: float | None = None,
    seed: int = 0,
) -> Gates:
    """Map a design as for an ASIC, load `state` into it, and run a workload's frames through its gates."""
    if not len(workload):
        raise InputError("there are no frames to run, so the gates would have no activity")
    costs = cost_cells(top_verilog(design, power_up=False), liberty, rams, out)
    return Gates(costs, simulate_gates(costs.netlist, design, workload, state, seed), clock_mhz or DEFAULT_CLOCK_MHZ)
