"""Faults to plant in a bench, to show that the checks notice them."""

from collections.abc import Callable
from dataclasses import replace

from htmtwin.analog.netlist import Bench, Instance, Memristor, Part, edited
from htmtwin.errors import InputError


def _stick_cell_device(part: Part) -> Part:
    return replace(part, r_off=part.r_on) if isinstance(part, Memristor) and part.name == "m0" else part


def _swap_comparator_inputs(part: Part) -> Part:
    if isinstance(part, Instance) and part.name == "code0":
        a, b, *rest = part.nodes
        return replace(part, nodes=(b, a, *rest))
    return part


# For each fault: the top-level instance that gets it, and what it does to a part in there.
_EDITS: dict[str, tuple[str, Callable[[Part], Part]]] = {
    "stuck-memristor": ("memory0_0", _stick_cell_device),
    "swapped-inputs": ("inhibition0", _swap_comparator_inputs),
}
FAULTS = (*_EDITS, "no-convergence")


def plant(fault: str | None, bench: Bench) -> Bench:
    """The bench with one of `FAULTS`, if it holds the block that the fault is in."""
    if fault is None or fault == "no-convergence":
        return replace(bench, unsolvable=bool(fault))
    if fault not in _EDITS:
        raise InputError(f"the paper's circuit has no fault '{fault}'; it takes {', '.join(FAULTS)}")
    instance, edit = _EDITS[fault]
    parts = [edited([part], edit)[0] if part.name == instance else part for part in bench.parts]
    return replace(bench, parts=tuple(parts))
