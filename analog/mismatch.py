"""Random differences between transistors that were drawn alike."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from htmtwin.analog.netlist import Part, Transistor, edited

# Pelgrom's law: a threshold's standard deviation is this over √(W × L). The rule of thumb for a pair is 1 mV·µm
# for each nanometre of oxide.
PELGROM_V_UM = 0.004
THICK_PELGROM_V_UM = 0.009
MIN_LENGTH_UM = 0.18  # of the generic card


def with_mismatch(parts: Iterable[Part], generator: np.random.Generator) -> tuple[Part, ...]:
    """These parts with a threshold shift drawn for every transistor in them, in order."""

    def varied(part: Part) -> Part:
        if not isinstance(part, Transistor):
            return part
        area_um2 = part.copies * part.width_um * part.drawn_length_um(MIN_LENGTH_UM)
        sigma_v = (THICK_PELGROM_V_UM if part.thick else PELGROM_V_UM) / math.sqrt(area_um2)
        return replace(part, shift_v=part.shift_v + generator.normal(0, sigma_v))

    return edited(parts, varied)
