"""A core behind the normaliser."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import connect, flipped

from htmtwin.arrays import Ints
from htmtwin.design.normaliser import PLACEMENT, RawDesign
from htmtwin.hdl import top
from htmtwin.hdl.blocks.framer import Framer
from htmtwin.hdl.blocks.pipeline import Position, held, named, register
from htmtwin.hdl.blocks.streams import core_signature, is_malformed, tap
from htmtwin.hdl.cores.normaliser.layouts import placement_layout
from htmtwin.hdl.cores.normaliser.moments import Moments
from htmtwin.hdl.cores.normaliser.sampler import Sampler
from htmtwin.hdl.cores.normaliser.solver import Solver
from htmtwin.hdl.interface import Interface, TracePort

# More than the clocks from a raw frame's last beat to the first beat of the normalised one, at the largest size.
LATENCY_BOUND = 200


class NormalisedCore(wiring.Component):
    """framer → moments → solver → sampler → `core`, whose results, commands and traces pass straight through.

    One frame is loaded and solved while the one before it is sampled. So a frame takes the longer of its own beats
    plus about 105 clocks, and the core's beats plus one.
    """

    @staticmethod
    def interface_of(design: RawDesign) -> Interface:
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

    def __init__(self, design: RawDesign, state: Mapping[str, Ints] | None = None) -> None:
        self._design, self._interface = design, self.interface_of(design)
        self._behind, self._core = top.build_interface(design.core), top.build_core(design.core, state)
        super().__init__(core_signature(self._interface))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design = self._design
        m.submodules.framer = framer = Framer(self._interface)
        m.submodules.moments = moments = Moments(design)
        m.submodules.solver = solver = Solver(design)
        m.submodules.sampler = sampler = Sampler(design, self._behind)
        m.submodules.behind = core = self._core

        pixels, jobs = framer.pixels, sampler.jobs
        beat = Position(m, "beat", design.image.width // design.lanes, pixels.valid, pixels.done)
        row = Position(m, "row", design.image.height, pixels.valid & beat.last, pixels.done)
        for sink in (moments.beats, sampler.raw):
            m.d.comb += [sink.valid.eq(pixels.valid), sink.done.eq(pixels.done), sink.payload.pixels.eq(pixels.payload)]
            m.d.comb += [sink.payload.beat.eq(beat.value), sink.payload.row.eq(row.value)]
        connect(m, flipped(self.beats), framer.beats)
        connect(m, moments.moments, solver.moments)
        connect(m, sampler.beats, core.beats)

        # The sums are the frame's until the sampler has taken its placement; only then may the next frame begin.
        occupied, info = Signal(name="occupied"), held("info", framer.frame_info.shape())
        handed_over = named(m, "handed_over", jobs.valid & jobs.ready)
        m.d.sync += occupied.eq(framer.opened | (occupied & ~handed_over))
        m.d.sync += jobs.valid.eq(solver.placement.valid | (jobs.valid & ~jobs.ready))
        with m.If(pixels.done):
            m.d.sync += info.eq(framer.frame_info)
        m.d.comb += [
            framer.room.eq(~occupied),
            moments.clear.eq(register(m, "clear_moments", handed_over)),
            jobs.payload.info.eq(info),
            jobs.payload.placement.eq(solver.placement.payload),
        ]

        connect(m, flipped(self.commands), core.commands)
        connect(m, core.results, flipped(self.results))
        connect(m, core.replies, flipped(self.replies))
        for trace in self._behind.traces:
            m.d.comb += tap(getattr(self, trace.name), getattr(core, trace.name))
        m.d.comb += [
            *tap(self.trace_normalised, sampler.normalised),
            self.trace_placement.valid.eq(handed_over & ~is_malformed(info.flags)),
            self.trace_placement.done.eq(handed_over),
            *(
                self.trace_placement.payload[slot].eq(jobs.payload.placement[name])
                for slot, name in enumerate(PLACEMENT)
            ),
        ]
        return m
