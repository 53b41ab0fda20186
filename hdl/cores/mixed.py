"""The digital half of the mixed-signal chip: the temporal memory and matcher, around an analog spatial pooler."""

from dataclasses import replace

from amaranth.hdl import Array, Cat, Const, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.design import BlockDesign
from htmtwin.hdl.blocks.framer import Framer
from htmtwin.hdl.blocks.pipeline import Position
from htmtwin.hdl.blocks.streams import core_signature
from htmtwin.hdl.cores.block.core import Learner
from htmtwin.hdl.cores.block.geometry import Geometry
from htmtwin.hdl.interface import Interface

MIXED_TOP = "htm_mixed"


def mixed_interface(design: BlockDesign, settle: int) -> Interface:
    """`htm_top`'s ports without `trace_overlap`, since the overlaps are voltages."""
    interface = Geometry(design).interface()
    traces = tuple(trace for trace in interface.pooler_and_memory_traces if trace.stage != "overlap")
    return replace(interface, pooler_and_memory_traces=traces, max_stall_cycles=interface.max_stall_cycles + settle)


class MixedCore(wiring.Component):
    """Collects a frame, shows it on `dac` for `settle` clocks, samples `comparators` and learns or matches that code.

    `zero` is high until the frame has been shown for `zeroing` clocks. The wide ports are row-major from the low bits.
    A frame takes about frame_beats + `settle` + words + 3 clocks.
    """

    def __init__(self, design: BlockDesign, settle: int, zeroing: int) -> None:
        self._zeroing = zeroing
        self._geometry, self._settle, self.interface = Geometry(design), settle, mixed_interface(design, settle)
        pixel_bits = design.image.height * design.image.width * design.image.bits
        self.pins = {"dac": Out(pixel_bits), "zero": Out(1, init=1), "comparators": In(design.code_bits)}
        super().__init__({**core_signature(self.interface), **self.pins})

    def elaborate(self, platform: object) -> Module:
        m, geometry = Module(), self._geometry
        m.submodules.framer = framer = Framer(self.interface)
        learner = Learner(geometry, code_latency=0)  # frames never follow back to back
        learner.attach(m, self, framer)

        busy, arrived, settling, sending = Signal(), Signal(), Signal(), Signal()
        frame, sampled = Signal(len(self.dac)), Signal(len(self.comparators))
        waited = Position(m, "waited", self._settle, settling)
        word = Position(m, "word", geometry.words, sending)
        with m.If(framer.opened):
            m.d.sync += busy.eq(1)
        with m.If(framer.pixels.valid):
            beat = framer.pixels.payload.as_value()
            m.d.sync += frame.eq(Cat(frame[len(beat) :], beat))
        m.d.sync += arrived.eq(framer.pixels.done)
        with m.If(arrived):
            m.d.sync += [self.dac.eq(frame), settling.eq(1)]
        m.d.sync += self.zero.eq(~settling | waited.last | (waited.value + 1 < self._zeroing))
        with m.If(settling & waited.last):
            m.d.sync += [sampled.eq(self.comparators), settling.eq(0), sending.eq(1)]
        with m.If(sending & word.last):
            m.d.sync += [sending.eq(0), busy.eq(0)]

        words = []
        for index, columns in enumerate(geometry.order(geometry.block_rows).tolist()):
            band, group = divmod(index, geometry.groups)
            edges = Const(group == geometry.groups - 1), Const(band == geometry.bands - 1)
            words.append(Cat(*(sampled[column] if column >= 0 else Const(0) for column in columns), *edges))
        code = learner.code
        m.d.comb += [
            framer.room.eq(learner.room & ~busy),
            code.valid.eq(sending),
            code.done.eq(sending & word.last),
            code.payload.eq(Array(words)[word.value]),
        ]
        return m
