"""Finding a word's cheapest entry in the lexicon when characters may be missing, extra or swapped."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from htmtwin.hdl.blocks.pipeline import Position, held, register
from htmtwin.hdl.cores.words.aligner import Aligner, alignment_layout, edit_costs_layout
from htmtwin.hdl.cores.words.collector import word_layout
from htmtwin.hdl.cores.words.interface import WordInterface
from htmtwin.hdl.cores.words.lexicon import Lexicon
from htmtwin.hdl.cores.words.searcher import WORD_FLAGS, checked_fields, search_members


class Corrector(wiring.Component):
    """Takes the searcher's place, and its `scores` are costs. It aligns one slot a clock, and then the expected word.

    With one edit a word takes `entries` + 2 × `length` + 12 clocks.
    """

    def __init__(self, interface: WordInterface) -> None:
        self._interface = interface
        super().__init__(search_members(interface) | {"edit_costs": In(edit_costs_layout(interface.design))})

    def elaborate(self, platform: object) -> Module:
        m, design = Module(), self._interface.design
        m.submodules.aligner = aligner = Aligner(design)
        word = held("word", word_layout(design))
        verdict = self._interface.verdict_layout(self.verdicts.payload.tdata)
        flags = WORD_FLAGS(self.verdicts.payload.tuser)

        scanning = Signal()
        bank = Signal(init=1)  # it changes with each word, as the collector's does
        asked = Position(m, "asked", design.entries, scanning)
        fetched = register(m, "fetched", scanning, Lexicon.LATENCY, reset=True)
        arrived = register(m, "arrived", fetched, 1 + aligner.latency + 1, reset=True)
        scored = Position(m, "scored", design.entries, arrived)
        wiring.connect(m, wiring.flipped(self.scores), aligner.costs)
        m.d.comb += [
            self.slot.eq(asked.value),
            aligner.codes.eq(register(m, "candidate", Mux(fetched, self.codes, word.expected))),
            aligner.bank.eq(bank),
            aligner.present.eq(word.present),
            aligner.malformed.eq(word.malformed),
            aligner.edit_costs.eq(self.edit_costs),
        ]
        found = register(m, "found", aligner.alignment)
        best, entry = held("best", alignment_layout(design)), held("entry", len(self.slot))
        within_margin = (best.rank.cost != design.no_cost) & (best.rank.cost <= self.reject_margin)

        with m.FSM() as fsm:
            with m.State("idle"):
                m.d.comb += self.words.ready.eq(~self.lexicon_busy)
                m.d.sync += [best.eq(0), best.rank.cost.eq(design.no_cost), entry.eq(0)]
                with m.If(self.words.valid & self.words.ready):
                    m.d.sync += [word.eq(self.words.payload), scanning.eq(1), bank.eq(~bank)]
                    m.next = "search"
            with m.State("search"):
                with m.If(asked.last):
                    m.d.sync += scanning.eq(0)
                with m.If(arrived & (found.rank.as_value() < best.rank.as_value())):
                    m.d.sync += [best.eq(found), entry.eq(scored.value)]
                with m.If(arrived & scored.last):
                    m.next = "decide"
            with m.State("decide"):
                m.d.sync += [
                    verdict.entry.eq(entry),
                    verdict.cost.eq(best.rank.cost),
                    verdict.edits.eq(best.edits),
                    verdict.expected_cost.eq(found.rank.cost),
                    verdict.expected_edits.eq(found.edits),
                    *checked_fields(
                        design, word, verdict, flags, within_margin & (best.rank.used == 0) & ~word.unknown
                    ),
                ]
                m.next = "send"
            with m.State("send"):
                m.d.comb += self.verdicts.valid.eq(1)
                with m.If(self.verdicts.ready):
                    m.next = "idle"
        m.d.comb += self.searching.eq(fsm.ongoing("search") | fsm.ongoing("decide"))
        return m
