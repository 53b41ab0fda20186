"""The normaliser's hardware, in front of any core."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.design.normaliser import PLACEMENT, RawDesign
from htmtwin.hdl import top
from htmtwin.hdl.cores.normaliser.core import NormalisedCore
from htmtwin.hdl.cores.normaliser.layouts import placement_layout
from htmtwin.hdl.interface import Interface, TracePort

# More than the clocks from a raw frame's last beat to the first beat of the normalised one, at the largest size.
LATENCY_BOUND = 200


def build_interface(design: RawDesign) -> Interface:
    """The core's ports, with raw pixels on `s_axis` and two more traces."""
    core = design.core
    behind = top.build_interface(core)
    widest = max(field.width for _, field in placement_layout(design))
    traces = (
        TracePort("placement", widest + 1, np.arange(len(PLACEMENT))[None], signed=True),
        TracePort("normalised", core.image.bits, np.arange(core.frame_beats * core.lanes).reshape(-1, core.lanes)),
    )
    return replace(
        behind,
        design=design,
        pooler_and_memory_traces=traces + behind.pooler_and_memory_traces,
        max_stall_cycles=behind.max_stall_cycles + LATENCY_BOUND + 2 * core.frame_beats,
    )


def build_core(design: RawDesign, state: Mapping[str, Ints] | None) -> NormalisedCore:
    core = design.core
    return NormalisedCore(design, build_interface(design), top.build_interface(core), top.build_core(core, state))
