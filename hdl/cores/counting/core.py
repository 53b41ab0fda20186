"""The counting recognizer's blocks, wired together."""

from collections.abc import Mapping

from amaranth.hdl import Cat, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import connect, flipped

from htmtwin.arrays import Ints
from htmtwin.design.counting import CountingDesign
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.control import ControlPort
from htmtwin.hdl.blocks.memories import StateRegister
from htmtwin.hdl.blocks.pipeline import has_room, held, named, register, times, tree, tree_depth
from htmtwin.hdl.blocks.results import ResultSender
from htmtwin.hdl.blocks.sparse_trace import show_entries
from htmtwin.hdl.blocks.streams import core_signature
from htmtwin.hdl.cores.counting.geometry import PER_CLASS, CountingGeometry
from htmtwin.hdl.cores.counting.matcher import CountingMatcher
from htmtwin.hdl.cores.counting.memory import CountingBank
from htmtwin.hdl.cores.counting.sequencer import CountingSequencer
from htmtwin.hdl.cores.counting.tallies import count_hits, count_lessons
from htmtwin.hdl.cores.recognizer import pooling
from htmtwin.hdl.cores.recognizer.pooler import Pooler
from htmtwin.hdl.interface import Interface


class CountingCore(wiring.Component):
    """pooler → counters → matcher → results. Learning needs no score, so it takes one scan, as reading does.

    With `state` it starts from that, and reset keeps what it has learned.
    """

    @staticmethod
    def interface_of(design: CountingDesign) -> Interface:
        return CountingGeometry(design).interface()

    def __init__(self, design: CountingDesign, state: Mapping[str, Ints] | None = None) -> None:
        self._geometry = geometry = CountingGeometry(design)
        self.interface = interface = geometry.interface()
        codebook, counters = (None if state is None else state[name] for name in ("codebook", "counters"))
        self.pooler = Pooler(geometry, interface, codebook)
        self.banks = [CountingBank(geometry, bank, counters) for bank in geometry.banks]
        self.matcher = CountingMatcher(geometry)
        self.sequencer = CountingSequencer(geometry, interface, self.banks[0].write_delay)
        self.sender = ResultSender(interface, geometry.places, highest_wins=True)
        registers = [StateRegister(geometry.addresses, name, state) for name in ("frames", *PER_CLASS)]
        self.frame_count, self.lessons, self.totals = registers
        super().__init__(core_signature(interface))
        memories = [*self.pooler.controls, *(bank.control for bank in self.banks), *(r.control for r in registers)]
        self.control = ControlPort(self, geometry.addresses, memories, clear_on_reset=state is None)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        geometry, pooler, sequencer, control = self._geometry, self.pooler, self.sequencer, self.control
        for name in ("pooler", "sequencer", "matcher", "frame_count", "lessons", "totals"):
            m.submodules[name] = getattr(self, name)
        self.sender.attach(m, self)
        control.attach(m)
        connect(m, flipped(self.beats), pooler.beats)
        connect(m, pooler.frames, sequencer.frames)
        learned, clamped = self._wire_memory(m)

        summaries, scores, count = self.sender.summaries, self.matcher.scores, self.frame_count
        released = register(m, "result_released", self.sender.released, reset=True)
        result_room = has_room(m, "results_held", geometry.places, sequencer.began, released)
        m.d.comb += [pooler.start.eq(sequencer.start), pooler.adapt.eq(sequencer.adapt)]
        m.d.comb += [pooler.closed.eq(control.clearing), control.idle.eq(sequencer.idle & ~pooler.busy)]
        m.d.comb += [count.load.eq(sequencer.adapted), count.next.eq(count.value + 1)]
        m.d.comb += [
            sequencer.may_begin.eq(result_room & ~pooler.busy & ~control.wanted),
            sequencer.extent.eq(pooler.scanner.extent),
            sequencer.fetched.eq(pooler.fetched),
            sequencer.scanned.eq(pooler.scanned),
            sequencer.ended.eq(scores.valid | learned),
            sequencer.frozen.eq(register(m, "frozen", count.value >= geometry.design.pooler.freeze_after)),
            summaries.valid.eq(sequencer.ended | sequencer.refused),
            summaries.payload.flags.eq(sequencer.flags),
        ]
        for label, total in enumerate(self.totals.value):
            taught = register(m, f"taught{label}", total.any())
            m.d.comb += summaries.payload.scores[label].eq(
                Mux(taught, scores.payload[label], -1 << geometry.score_bits - 1)
            )
        with m.If(~scores.valid):
            m.d.comb += summaries.payload.scores[0].eq(clamped)
        self._wire_traces(m)
        return m

    def _wire_memory(self, m: Module) -> tuple[Bits, Bits]:
        """Gives a pulse when a training frame has been counted, and the number of its hits that found no room."""
        geometry, pooler, sequencer = self._geometry, self.pooler, self.sequencer
        lesson = count_lessons(m, geometry, self.lessons, sequencer.lesson, sequencer.label, pooler.matched.done)
        lesson = pooling.STAGES.delay(m, "lesson", lesson, "locate", "out")
        hits = named(m, "hits", Cat(bits.valid & sequencer.training for bits in pooler.bits))
        count_hits(m, self.totals, hits, lesson)
        m.d.comb += self.matcher.totals.eq(self.totals.value)
        for at, bank in enumerate(self.banks):
            m.submodules[f"memory{at}"] = bank
            connect(m, pooler.bits[at], bank.bits)
            connect(m, bank.recalled, self.matcher.recalled[at])
            m.d.comb += [bank.lesson.eq(lesson), bank.training.eq(sequencer.training)]

        clamps = [bank.counted.valid & bank.counted.payload.clamped for bank in self.banks]
        clocks = tree_depth(len(clamps))
        learned = register(m, "learned", self.banks[0].counted.done, clocks, reset=True)
        # Whatever was in the adders at reset must not reach a result.
        flushed = register(m, "flushed", 1, clocks + 1, reset=True)
        clamped = held("clamped", geometry.design.most_active.bit_length())
        m.d.sync += clamped.eq(Mux(learned | ~flushed, 0, clamped + tree(m, "clamps", clamps)))
        return learned, clamped

    def _wire_traces(self, m: Module) -> None:
        sequencer, sites, banks = self.sequencer, self.pooler.matched, self.pooler.bits
        place, refused = sites.payload.place, sequencer.refused
        pixel = named(m, "site_pixel", times(place.y, self._geometry.design.image.width) + place.x)
        leaf = named(m, "site_leaf", sites.payload.node + 1)
        trained = named(m, "trained", sequencer.frames.ready & sequencer.training & ~refused)
        not_trained = named(m, "not_trained", sequencer.frames.ready & ~trained)

        show_entries(m, self.trace_codebook, [(sites.valid & sequencer.adapt, pixel, leaf)], trained, not_trained)
        show_entries(m, self.trace_coincidence, [(sites.valid & ~sequencer.adapt, pixel, leaf)], sites.done, refused)
        show_entries(m, self.trace_sdr, [(bank.valid, bank.payload.index, 1) for bank in banks], banks[0].done, refused)
        counted = [bank.counted for bank in self.banks]
        entries = [(each.valid, each.payload.index, each.payload.counter) for each in counted]
        show_entries(m, self.trace_counters, entries, counted[0].done, not_trained)
