"""A base for a new design's core, which leaves only the datapath to be written.

It takes one frame at a time. That costs speed, but a datapath then has no handshake and no hazard to get wrong.
"""

import math
from collections.abc import Mapping

import numpy as np
from amaranth.hdl import Module, Shape, Signal, signed
from amaranth.lib import wiring

from htmtwin.arrays import Ints
from htmtwin.design import PipelineDesign
from htmtwin.hdl.blocks.addresses import AddressMap, Unit
from htmtwin.hdl.blocks.control import ControlPort
from htmtwin.hdl.blocks.framer import Framer
from htmtwin.hdl.blocks.memories import StateRam
from htmtwin.hdl.blocks.results import ResultSender
from htmtwin.hdl.blocks.streams import core_signature, is_malformed
from htmtwin.hdl.interface import Interface, TracePort
from htmtwin.kinds import hardware_of

CLOCKS_FOR_A_VALUE = 4  # of the state or of a stage, that a datapath may take before it counts as stalled


class SimpleCore(wiring.Component):
    """Has the ports, framer, result sender and control port that follow from a design, and a RAM for each array of its
    state. An array's last axis is one word of its RAM, and the last of a stage's `stage_axes` one beat of its trace.

    `datapath` sees a frame's beats on `pixels`. Then `received` pulses, and from there `training` or `matching` is high
    unless the frame is malformed. It pulses `finished` once for every frame, with or after the last beat of its traces.
    `scores` are taken then, or for a training frame `clamped`.
    """

    value_shape = signed(32)  # of scores and traced values

    @classmethod
    def interface_of(cls, design: PipelineDesign) -> Interface:
        addresses, shape, traces = _addresses(design), cls.value_shape, []
        for stage, length in design.stage_lengths.items():
            if stage not in ("score", "winner"):
                order = np.arange(length).reshape(-1, [1, *design.stage_axes.get(stage, {}).values()][-1])
                traces.append(TracePort(stage, shape.width, order, shape.signed, speculative=True))
        values = sum(design.stage_lengths.values()) + sum(array.addresses.size for array in addresses.state)
        return Interface(
            design,
            shape.width,
            shape.signed,
            tuple(traces),
            addresses.state,
            addresses.bits,
            max_stall_cycles=CLOCKS_FOR_A_VALUE * (values + design.frame_beats) + 200,
            unmapped=addresses.unmapped,
            learns=hardware_of(design).host_trainer is None,
        )

    def __init__(self, design: PipelineDesign, state: Mapping[str, Ints] | None = None) -> None:
        self.design, self.interface, addresses = design, self.interface_of(design), _addresses(design)
        super().__init__(core_signature(self.interface))
        self.memories = {name: StateRam(addresses, name, state) for name in addresses.units}
        ports = [memory.control for memory in self.memories.values()]
        self._control = ControlPort(self, addresses, ports, clear_on_reset=state is None)
        self._framer = Framer(self.interface)
        self._sender = ResultSender(self.interface, 1, highest_wins=not design.lowest_score_wins)
        self.pixels, self.label = self._framer.pixels, Signal.like(self._framer.frame_info.label, name="label")
        pulses = (Signal(name=name) for name in ("received", "training", "matching", "finished"))
        self.received, self.training, self.matching, self.finished = pulses
        self.scores = Signal(self._sender.summaries.payload.scores.shape(), name="scores")
        self.clamped = Signal(self.value_shape, name="clamped")

    def datapath(self, m: Module) -> None:
        """Add the design's own logic to the core's module."""
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.framer = framer = self._framer
        for name, memory in self.memories.items():
            m.submodules[name] = memory
        control, summary, flags = self._control, self._sender.summaries, Signal.like(framer.frame_info.flags)
        control.attach(m)
        self._sender.attach(m, self)
        wiring.connect(m, wiring.flipped(self.beats), framer.beats)

        busy, well_formed = Signal(name="busy"), ~is_malformed(flags)
        m.d.sync += [busy.eq(framer.opened | (busy & ~self._sender.released)), self.received.eq(self.pixels.done)]
        with m.If(self.pixels.done):
            m.d.sync += [flags.eq(framer.frame_info.flags), self.label.eq(framer.frame_info.label)]
        m.d.comb += [
            framer.room.eq(~busy & ~control.wanted),
            control.idle.eq(~busy),
            self.training.eq(well_formed & flags.train),
            self.matching.eq(well_formed & ~flags.train),
            summary.valid.eq(self.finished),
            summary.payload.flags.eq(flags),
            summary.payload.scores.eq(self.scores),
            *(getattr(self, trace.name).done.eq(self.finished) for trace in self.interface.pooler_and_memory_traces),
        ]
        with m.If(~self.matching):
            m.d.comb += summary.payload.scores[0].eq(self.clamped & self.training.as_signed())
        self.datapath(m)
        return m


def _addresses(design: PipelineDesign) -> AddressMap:
    units = []
    for name, (shape, lowest, highest) in design.state_layout.items():
        lanes = shape[-1] if len(shape) > 1 else 1
        units.append(Unit(name, Shape.cast(range(lowest, highest + 1)), math.prod(shape) // lanes, lanes, shape))
    return AddressMap(*units)
