"""Random differences between transistors that were drawn alike."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from htmtwin.analog.netlist import Part, Transistor, edited


def with_mismatch(parts: Iterable[Part], generator: np.random.Generator) -> tuple[Part, ...]:
    """These parts with a deviation drawn for every transistor in them, in order. The process gives it its size."""
    return edited(
        parts,
        lambda part: replace(part, deviation=generator.standard_normal()) if isinstance(part, Transistor) else part,
    )
