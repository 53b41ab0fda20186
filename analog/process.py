"""A manufacturing process: what the circuits need to know of its transistors, apart from their SPICE models."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from htmtwin.design.analog import Transistors


@dataclass(frozen=True)
class TransistorType:
    """`name` is a model's, or a subcircuit's. A threshold's standard deviation is `mismatch_v_um` over √(W × L)."""

    name: str
    min_length_um: float
    mismatch_v_um: float
    subcircuit: bool = False


@dataclass(frozen=True)
class Process:
    """The thin transistors run from `supply_v`, and the thick ones take up to `max_gate_v`.

    Without a `library`, the models are the generic cards.
    """

    name: str
    description: str
    nmos: TransistorType
    pmos: TransistorType
    thick_nmos: TransistorType
    thick_pmos: TransistorType
    supply_v: float = 1.8
    max_gate_v: float = 5.0
    diffusion_um: float = 0.5  # the length of each drain and source
    library: Path | None = None
    section: str | None = None
    unit: str = "m"
    corners: tuple[str, ...] = ()

    @property
    def corner_names(self) -> tuple[str, ...]:
        return self.corners or ("typical", "slow", "fast")

    @property
    def note(self) -> str:
        """For a result, which must say what process it is for."""
        return f"The process is {self.name}: {self.description}."

    def transistor(self, kind: str, thick: bool) -> TransistorType:
        nmos, pmos = (self.thick_nmos, self.thick_pmos) if thick else (self.nmos, self.pmos)
        return nmos if kind == "n" else pmos

    def switch_ohm_um(self, thick: bool, gate_v: float, source_v: float, width_um: float = math.inf) -> float:
        """Resistance × width of the shortest NMOS as a switch, at the typical corner: a fit to the generic cards."""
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
    library = Path(keys.library).expanduser().absolute() if keys.library else None
    return replace(GENERIC, nmos=nmos, pmos=pmos, library=library, section=keys.section, unit=keys.unit)
