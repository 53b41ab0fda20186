"""Power from the simulated currents, and area from the netlist's sizes."""

from collections.abc import Iterable

import numpy as np

from htmtwin.analog.netlist import Capacitor, Memristor, Part, Resistor, Transistor, Waves
from htmtwin.analog.process import Process
from htmtwin.arrays import Floats

MEMRISTOR_UM2 = 4 * 0.18**2
RESISTOR_UM2_PER_OHM = 0.35**2 / 2000
CAPACITOR_UM2_PER_FARAD = 1 / 2e-15
AREA_RULE = (
    "A transistor is W × (L + 1 µm of drain and source), a memristor 4F² with F = 0.18 µm, a resistor a 0.35 µm strip "
    "at 2 kΩ a square and a capacitor 2 fF/µm². Wells, spacing and wiring are left out."
)


def area_um2(part: Part, process: Process) -> float:
    """One device's area by `AREA_RULE`."""
    match part:
        case Transistor():
            part = part.drawn(process)
            return part.copies * part.width_um * (part.length_um + 2 * process.diffusion_um)
        case Memristor():
            return MEMRISTOR_UM2
        case Resistor():
            return max(part.matched_um2, part.ohms * RESISTOR_UM2_PER_OHM)
        case Capacitor():
            return part.farads * CAPACITOR_UM2_PER_FARAD
    return 0.0


def delivered_watts(waves: Waves, nodes: Iterable[str]) -> Floats:
    """The power of these sources at each time point. A source that takes current in gives no energy back."""
    return sum((np.maximum(waves.volts[node] * waves.amps[node], 0) for node in nodes), np.zeros_like(waves.time))
