"""How a counting recognizer's state is dealt out to memories and addresses."""

from dataclasses import replace

import numpy as np
from amaranth.hdl import unsigned
from amaranth.lib import data

from htmtwin.design.counting import DRAW_BITS, CountingDesign
from htmtwin.hdl.blocks.addresses import AddressMap, Unit
from htmtwin.hdl.blocks.sparse_trace import SparseTracePort
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.interface import Interface, StateArray

PER_CLASS = ("lessons", "totals")


class CountingGeometry(Geometry):
    """The recognizer's units, with unsigned counters, and then each class's `lessons` and `totals`."""

    design: CountingDesign

    def __init__(self, design: CountingDesign) -> None:
        super().__init__(design)
        self.score_bits = design.score_bits
        widths = design.memory.capacity.bit_length(), design.total_bits
        added = (Unit(name, unsigned(bits), lanes=design.classes) for name, bits in zip(PER_CLASS, widths, strict=True))
        self.addresses = AddressMap(*self.addresses.units.values(), *added, sweep_length=self.addresses.sweep_length)
        # What the counters need to know of a training frame. `phase` is its part of every draw.
        self.lesson = data.StructLayout({"label": self.class_bits, "full": 1, "phase": DRAW_BITS})

    def interface(self) -> Interface:
        design, interface = self.design, super().interface()
        counters = SparseTracePort.of("counters", design.code_bits, len(self.banks), design.memory.bits + 1)
        of_pooler = (trace for trace in interface.pooler_and_memory_traces if trace.stage not in ("rival", "counters"))
        return replace(interface, pooler_and_memory_traces=(*of_pooler, counters))

    def _state(self) -> tuple[StateArray, ...]:
        arrays = []
        for name in PER_CLASS:
            places, bits = self.addresses.of(name, 0, np.arange(self.design.classes)), self.addresses.units[name].shape
            arrays.append(StateArray(name, places, bits.width, False, f"{places[0]} + class"))
        return (*super()._state(), *arrays)
