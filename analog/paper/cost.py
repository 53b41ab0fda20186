"""Each block's power and area in the whole chain."""

import re
from dataclasses import dataclass

import numpy as np

from htmtwin.analog.cost import area_um2, delivered_watts
from htmtwin.analog.netlist import Bench, Memristor, Transistor, Waves, flatten
from htmtwin.analog.paper.benches import CLEAR_FRAMES

# For each block of the whole chain: its instances, and the sources that feed it.
CHAIN_BLOCKS = {
    "receptor_block": (r"receptor\d+", r"pixel.*"),
    "inhibition_block": (r"inhibition\d+", r"vdd_pooler|zero"),
    "temporal_memory": (r"memory.*", r"vdd_memory|vup|vdown|vmid|clear|read|write\d+|set_n\d+"),
    "matcher": (r"matcher\d+", r"vdd_matcher"),
    "references": (r"bias|ladder|divider", r"vdd"),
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


def chain_cost(bench: Bench, waves: Waves, *names: str) -> Cost:
    """The joint cost of some of `CHAIN_BLOCKS`, once the memory is cleared."""
    instances, sources = ("|".join(patterns) for patterns in zip(*(CHAIN_BLOCKS[name] for name in names), strict=True))
    watts = delivered_watts(waves, (node for node in waves.amps if re.fullmatch(sources, node)))
    working = waves.time >= CLEAR_FRAMES * bench.analog.frame_s
    time, watts = waves.time[working], watts[working]
    process = bench.process
    devices = [part for path, part in flatten(bench.parts) if re.fullmatch(instances, path[0])]
    transistors = [part.drawn(process) for part in devices if isinstance(part, Transistor)]
    return Cost(
        power_w=float(np.trapezoid(watts, time) / np.ptp(time)),
        peak_power_w=float(watts.max()),
        area_um2=sum(area_um2(part, process) for part in devices),
        gate_area_um2=sum(part.copies * part.width_um * part.length_um for part in transistors),
        transistors=sum(part.copies for part in transistors),
        memristors=sum(isinstance(part, Memristor) for part in devices),
    )
