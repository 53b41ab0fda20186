"""Random differences between parts that were drawn alike."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from htmtwin.analog.netlist import Part, Resistor, Transistor, edited

# A resistor's relative standard deviation is this over the root of its area: SkyWater's figure for polysilicon.
RESISTOR_MISMATCH_UM = 0.035


def with_mismatch(parts: Iterable[Part], generator: np.random.Generator) -> tuple[Part, ...]:
    """These parts with a deviation drawn, in order, for every transistor and every matched resistor.

    The process gives a transistor's its size.
    """

    def varied(part: Part) -> Part:
        if isinstance(part, Transistor):
            return replace(part, deviation=generator.standard_normal())
        if isinstance(part, Resistor) and part.matched_um2:
            sigma = RESISTOR_MISMATCH_UM / math.sqrt(part.matched_um2)
            return replace(part, ohms=part.ohms * generator.normal(1, sigma))
        return part

    return edited(parts, varied)
