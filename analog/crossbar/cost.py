"""A crossbar's energy from simulated currents, and its area from the netlist's sizes."""

import numpy as np

from htmtwin.analog.cost import area_um2, delivered_watts
from htmtwin.analog.crossbar.periphery import address_gate, column_switches, common_parts, converter, row_driver
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.analog.netlist import GROUND, Part, Transistor, Waves, flatten

REGULATED = "vread"  # it lies below the supply, so a linear regulator draws its charge from that
LEFT_OUT = (
    "the digital pooler, control and adders; the wires between tiles; the regulators' and the charge pump's own "
    "losses; and, in area, wells, spacing and wiring"
)


def joules(waves: Waves, start_s: float = 0.0) -> float:
    """What every rail and logic input of a bench delivered from `start_s` on."""
    watts = delivered_watts(waves, (node for node in waves.amps if node != REGULATED))
    watts = watts + np.maximum(waves.amps[REGULATED], 0) * waves.volts["vdd"]
    inside = waves.time >= start_s
    return float(np.trapezoid(watts[inside], waves.time[inside]))


def areas_mm2(plan: Plan) -> dict[str, float]:
    """Of all the tiles. A device lies above its select transistor and adds nothing."""
    select = Transistor("select", "n", "cell", "word", GROUND, plan.select_um, thick=True)
    counted: dict[str, tuple[int, tuple[Part, ...]]] = {
        "cells": (2 * plan.rows * plan.classes, (select,)),
        "row drivers": (plan.rows, row_driver(plan).parts),
        "address gates": (sum(plan.address_lines), address_gate().parts),
        "column switches": (plan.classes, column_switches(plan).parts),
        "converters": (plan.classes, converter(plan).parts),
        "write drivers and bias": (1, common_parts(plan)),
    }
    return {
        name: plan.tiles * count * sum(area_um2(part, plan.process) for _, part in flatten(parts)) / 1e6
        for name, (count, parts) in counted.items()
    }
