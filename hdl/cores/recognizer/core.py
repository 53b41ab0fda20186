"""The learning recognizer's blocks, wired together."""

from collections.abc import Mapping

from amaranth.hdl import Module, Mux
from amaranth.lib.wiring import connect

from htmtwin.arrays import Ints
from htmtwin.design import RecognizerDesign
from htmtwin.hdl.blocks.pipeline import held, named, register, times, tree
from htmtwin.hdl.blocks.sparse_trace import show_entries
from htmtwin.hdl.blocks.streams import is_malformed
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.cores.recognizer.learning import LearningCore
from htmtwin.hdl.cores.recognizer.matcher import Matcher
from htmtwin.hdl.cores.recognizer.memory import CounterBank
from htmtwin.hdl.interface import Interface


class RecognizerCore(LearningCore):
    """The recognizer, learning on chip. Its memory is a bank of counters for each set of windows, and the matcher."""

    memory_stage, matcher_stage = CounterBank, Matcher

    @staticmethod
    def interface_of(design: RecognizerDesign) -> Interface:
        return Geometry(design).interface()

    def __init__(self, design: RecognizerDesign, state: Mapping[str, Ints] | None = None) -> None:
        geometry = Geometry(design)
        counters = None if state is None else state["counters"]
        self.banks = [self.memory_stage(geometry, bank, counters) for bank in geometry.banks]
        self.matcher = self.matcher_stage(geometry)
        super().__init__(geometry, state, geometry.places, [bank.control for bank in self.banks])

    def elaborate(self, platform: object) -> Module:
        m, sequencer = Module(), self.sequencer
        m.submodules.matcher = self.matcher
        clamps = []
        for at, bank in enumerate(self.banks):
            m.submodules[f"memory{at}"] = bank
            connect(m, self.pooler.bits[at], bank.bits)
            connect(m, bank.recalled, self.matcher.recalled[at])
            m.d.comb += [bank.correct.eq(sequencer.correct), bank.label.eq(sequencer.label)]
            m.d.comb += bank.rival.eq(self.margin_check.verdict.payload.rival)
            up, down = bank.updated.payload.clamped
            clamps.append(register(m, f"clamps{at}", Mux(bank.updated.valid, up + down, 0)))
        clamped = held("clamped", self._geometry.score_bits)
        m.d.sync += clamped.eq(Mux(sequencer.correct, clamped + tree(m, "clamps", clamps), 0))
        self.wire_around_memory(m, self.matcher.scores, clamped=clamped)
        self._wire_traces(m)
        return m

    def _wire_traces(self, m: Module) -> None:
        """Each scan of a training frame shows on the stages that it is run for."""
        sequencer, design = self.sequencer, self._geometry.design
        sites, banks = self.pooler.matched, self.pooler.bits
        pixel = named(m, "site_pixel", times(sites.payload.place.y, design.image.width) + sites.payload.place.x)
        leaf = named(m, "site_leaf", sites.payload.node + 1)
        scoring = named(m, "scoring", ~sequencer.adapt & ~sequencer.correct)
        frame_done = named(m, "frame_done", sequencer.frames.valid & sequencer.frames.ready)
        learned = named(m, "learned", frame_done & sequencer.training)
        not_learned = named(m, "not_learned", frame_done & ~sequencer.training)
        malformed = named(m, "malformed", is_malformed(sequencer.flags))

        show_entries(m, self.trace_codebook, [(sites.valid & sequencer.adapt, pixel, leaf)], learned, not_learned)
        show_entries(m, self.trace_coincidence, [(sites.valid & scoring, pixel, leaf)], sites.done & scoring, malformed)
        bits = [(bank.valid & scoring, bank.payload.index, 1) for bank in banks]
        show_entries(m, self.trace_sdr, bits, banks[0].done & scoring, malformed)
        updates = [
            (update.valid, update.payload.index + side * design.code_bits, update.payload.counters[side])
            for update in (bank.updated for bank in self.banks)
            for side in range(2)
        ]
        show_entries(m, self.trace_counters, updates, learned, not_learned)
        m.d.comb += self.trace_rival.done.eq(frame_done)
