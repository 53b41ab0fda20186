"""Power from the simulated currents, and area from the netlist's sizes."""

import re
from dataclasses import dataclass

import numpy as np

from htmtwin.analog.netlist import DIFFUSION_UM, Bench, Capacitor, Memristor, Part, Resistor, Transistor, Waves, flatten

MEMRISTOR_UM2 = 4 * 0.18**2
RESISTOR_UM2_PER_OHM = 0.35**2 / 2000
CAPACITOR_UM2_PER_FARAD = 1 / 2e-15
AREA_RULE = (
    "A transistor is W × (L + 1 µm of drain and source), a memristor 4F² with F = 0.18 µm, a resistor a 0.35 µm strip "
    "at 2 kΩ a square and a capacitor 2 fF/µm². Wells, spacing and wiring are left out."
)
# For each block of the whole chain: its instances, and the sources that feed it.
CHAIN_BLOCKS = {
    "receptor_block": (r"receptor\d+", r"pixel.*"),
    "inhibition_block": (r"inhibition\d+", r"vdd_pooler"),
    "temporal_memory": (r"memory.*", r"vdd_memory|vup|vdown|vmid|read|write\d+|set_n\d+"),
    "matcher": (r"matcher\d+", r"vdd_matcher"),
    "references": (r"bias|ladder", r"vdd"),
}


@dataclass(frozen=True)
class Cost:
    """`gate_area_um2` counts only the transistors' W × L."""

    power_w: float
    peak_power_w: float
    area_um2: float
    gate_area_um2: float
    transistors: int
    memristors: int


def area_um2(part: Part, min_length_um: float) -> float:
    """One device's area by `AREA_RULE`."""
    match part:
        case Transistor():
            return part.copies * part.width_um * (max(part.length_um, min_length_um) + 2 * DIFFUSION_UM)
        case Memristor():
            return MEMRISTOR_UM2
        case Resistor():
            return part.ohms * RESISTOR_UM2_PER_OHM
        case Capacitor():
            return part.farads * CAPACITOR_UM2_PER_FARAD
    return 0.0


def chain_cost(bench: Bench, waves: Waves, *names: str) -> Cost:
    """The joint cost of some of `CHAIN_BLOCKS`. A source that takes current in gives no energy back."""
    instances, sources = ("|".join(patterns) for patterns in zip(*(CHAIN_BLOCKS[name] for name in names), strict=True))
    watts = np.zeros_like(waves.time)
    for node, amps in waves.amps.items():
        if re.fullmatch(sources, node):
            watts += np.maximum(waves.volts[node] * amps, 0)
    devices = [part for path, part in flatten(bench.parts) if re.fullmatch(instances, path[0])]
    transistors = [part for part in devices if isinstance(part, Transistor)]
    shortest = bench.analog.transistors.min_length_um
    return Cost(
        power_w=float(np.trapezoid(watts, waves.time) / np.ptp(waves.time)),
        peak_power_w=float(watts.max()),
        area_um2=sum(area_um2(part, shortest) for part in devices),
        gate_area_um2=sum(part.copies * part.width_um * max(part.length_um, shortest) for part in transistors),
        transistors=sum(part.copies for part in transistors),
        memristors=sum(isinstance(part, Memristor) for part in devices),
    )
