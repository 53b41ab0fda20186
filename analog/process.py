"""A manufacturing process: what the circuits need to know of its transistors, and where their SPICE models are."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from htmtwin.analog.corners import THRESHOLD_SHIFT_V
from htmtwin.arrays import Floats
from htmtwin.design.analog import Transistors

LEAST_SIEMENS_PER_UM = 1e-12


@dataclass(frozen=True)
class TransistorType:
    """`name` is a model's, or a subcircuit's. A threshold's standard deviation is `mismatch_v_um` over √(W × L).

    Without `mismatch_v_um`, the subcircuit's own equations give the mismatch.
    """

    name: str
    min_length_um: float
    mismatch_v_um: float | None
    subcircuit: bool = False
    min_width_um: float = 0.0


class ModelFile(NamedTuple):
    """A library's section. What has been read of it is kept for as long as `read_at` stays the same."""

    path: Path
    section: str | None = None
    read_at: int = 0


class SwitchTable(NamedTuple):
    """The conductance of an NMOS switch for each µm of its width, shaped (widths, gates, sources)."""

    widths_um: Floats
    gates_v: Floats
    sources_v: Floats
    siemens_per_um: Floats

    def ohm_um(self, gate_v: float, source_v: float, width_um: float) -> float:
        found = self.siemens_per_um
        for at, grid in zip((width_um, gate_v, source_v), self[:3], strict=True):
            shares = np.array([np.interp(at, grid, row) for row in np.eye(len(grid))])
            found = np.tensordot(shares, found, 1)
        return 1 / max(float(found), LEAST_SIEMENS_PER_UM)


@dataclass(frozen=True)
class Process:
    """The thin transistors run from `supply_v`, and the thick ones take up to `max_gate_v`.

    A process file gives the models of its `corners`, and ngspice measures its `switches`, thin and thick, and its
    `bias_gate_v`. Any other process is the generic cards, with the thin ones from a whole `library` if there is one,
    and a corner shifts them.
    """

    name: str
    description: str
    nmos: TransistorType
    pmos: TransistorType
    thick_nmos: TransistorType
    thick_pmos: TransistorType
    analog_nmos: TransistorType | None = None
    analog_pmos: TransistorType | None = None
    supply_v: float = 1.8
    max_gate_v: float = 5.0
    diffusion_um: float = 0.5  # the length of each drain and source
    max_width_um: float = math.inf  # a wider transistor is drawn as several
    bias_gate_v: float = 0.65  # across the gate of a PMOS that carries a tail current
    unit: str = "m"
    library: ModelFile | None = None
    corners: Mapping[str, ModelFile] = field(default_factory=dict, compare=False)
    switches: tuple[SwitchTable, ...] = field(default=(), compare=False, repr=False)

    @property
    def corner_names(self) -> tuple[str, ...]:
        return tuple(self.corners or THRESHOLD_SHIFT_V)

    @property
    def note(self) -> str:
        """For a result, which must say what process it is for."""
        return f"The process is {self.name}: {self.description}."

    def transistor(self, kind: str, thick: bool, analog: bool = False) -> TransistorType:
        if kind == "n":
            return self.thick_nmos if thick else (analog and self.analog_nmos) or self.nmos
        return self.thick_pmos if thick else (analog and self.analog_pmos) or self.pmos

    def switch_ohm_um(self, thick: bool, gate_v: float, source_v: float, width_um: float = math.inf) -> float:
        """Resistance × width of the shortest NMOS as a switch, at the typical corner."""
        if self.switches:
            return self.switches[thick].ohm_um(gate_v, source_v, width_um)
        # Fits to the generic cards, so that the fast model needs no ngspice for them.
        if thick:
            threshold_v = 0.67 + 0.6 * (math.sqrt(0.84 + source_v) - math.sqrt(0.84))
            return 720 + 3600 / (gate_v - source_v - threshold_v)
        return 270 + 570 / (gate_v - 1.25 * source_v - 0.47)


# The rule of thumb for the mismatch of a pair is 1 mV·µm for each nanometre of oxide.
GENERIC = Process(
    "generic",
    "180 nm-class and 5 V-class cards, fitted to no foundry",
    TransistorType("nch", 0.18, 0.004),
    TransistorType("pch", 0.18, 0.004),
    TransistorType("nio", 0.5, 0.009),
    TransistorType("pio", 0.5, 0.009),
)


def process_of(keys: Transistors) -> Process:
    """The process that a design's `analog.transistors` describe. They name only the thin transistors."""
    nmos, pmos = (
        replace(GENERIC.nmos, name=name, min_length_um=keys.min_length_um, subcircuit=keys.kind == "subcircuit")
        for name in (keys.nmos, keys.pmos)
    )
    library = ModelFile(Path(keys.library).expanduser().absolute(), keys.section) if keys.library else None
    return replace(GENERIC, nmos=nmos, pmos=pmos, library=library, unit=keys.unit)
