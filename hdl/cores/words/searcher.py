"""Finding a word's cheapest entry in the lexicon."""

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.design.words import WordDesign
from htmtwin.hdl.aliases import Bits, Members, Statement
from htmtwin.hdl.blocks.pipeline import Position, held, named, ram, register, tree, tree_depth
from htmtwin.hdl.blocks.streams import pulse
from htmtwin.hdl.cores.words.collector import score_layout, word_layout
from htmtwin.hdl.cores.words.interface import WordFlag, WordInterface
from htmtwin.hdl.cores.words.lexicon import Lexicon
from htmtwin.hdl.interface import index_bits

WORD_FLAGS = data.StructLayout({str(flag.name).lower(): 1 for flag in WordFlag})


def search_members(interface: WordInterface) -> Members:
    design = interface.design
    return {
        "scores": In(pulse(score_layout(design))),
        "words": In(stream.Signature(word_layout(design))),
        "lexicon_busy": In(1),
        "searching": Out(1),
        "slot": Out(index_bits(design.entries)),
        "codes": In(interface.word_bits),
        "reject_margin": In(design.cost_bits),
        "verdicts": Out(stream.Signature(interface.layout("m_word"))),
    }


def checked_fields(design: WordDesign, word: Bits, verdict: Bits, flags: Bits, known: Bits) -> list[Statement]:
    """The flags, and the fields of a verdict that need no lexicon."""
    return [
        verdict.doubt.eq(Mux(word.malformed, design.no_cost, word.doubt)),
        verdict.wrong.eq(word.wrong | word.malformed.replicate(design.written_length)),
        verdict.reading.eq(Mux(word.malformed, 0, word.reading)),
        flags.known.eq(known),
        flags.matches.eq(~word.malformed & (word.wrong == 0)),
        flags.malformed.eq(word.malformed),
    ]


class Searcher(wiring.Component):
    """Scores one slot a clock, so a word takes `entries` + ⌈log2 `length`⌉ + 8 clocks.

    Each position has a table of its character's scores, of two banks of 2^`code_bits` words. The cheapest entry is
    the one whose scores have the highest sum, so one subtraction at the end gives its cost.
    """

    def __init__(self, interface: WordInterface) -> None:
        self._interface = interface
        super().__init__(search_members(interface))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design = self._interface.design
        word = held("word", word_layout(design))
        verdict = self._interface.verdict_layout(self.verdicts.payload.tdata)
        flags = WORD_FLAGS(self.verdicts.payload.tuser)

        scanning = Signal()
        bank = Signal(init=1)  # it changes with each word, as the collector's does
        asked = Position(m, "asked", design.entries, scanning)
        m.d.comb += self.slot.eq(asked.value)
        total, fits, latency = self._score_slot(m, word, bank)
        arrived = register(m, "arrived", scanning, Lexicon.LATENCY + latency, reset=True)
        scored = Position(m, "scored", design.entries, arrived)

        found, best, entry = held("found"), held("best", signed(design.cost_bits)), held("entry", len(self.slot))
        cost = register(m, "cost", (word.best - best)[: design.cost_bits])

        with m.FSM() as fsm:
            with m.State("idle"):
                m.d.comb += self.words.ready.eq(~self.lexicon_busy)
                with m.If(self.words.valid & self.words.ready):
                    m.d.sync += [word.eq(self.words.payload), found.eq(0), entry.eq(0), scanning.eq(1)]
                    m.d.sync += bank.eq(~bank)
                    m.next = "search"
            with m.State("search"):
                with m.If(asked.last):
                    m.d.sync += scanning.eq(0)
                with m.If(arrived & fits & ~word.malformed & (~found | (total > best))):
                    m.d.sync += [found.eq(1), best.eq(total), entry.eq(scored.value)]
                with m.If(arrived & scored.last):
                    m.next = "subtract"
            with m.State("subtract"):
                m.next = "decide"
            with m.State("decide"):
                m.d.sync += [
                    verdict.entry.eq(entry),
                    verdict.cost.eq(Mux(found, cost, design.no_cost)),
                    *checked_fields(design, word, verdict, flags, found & (cost <= self.reject_margin)),
                ]
                m.next = "send"
            with m.State("send"):
                m.d.comb += self.verdicts.valid.eq(1)
                with m.If(self.verdicts.ready):
                    m.next = "idle"
        m.d.comb += self.searching.eq(~fsm.ongoing("idle") & ~fsm.ongoing("send"))
        return m

    def _score_slot(self, m: Module, word: Bits, bank: Signal) -> tuple[Bits, Bits, int]:
        """The sum of the scores of `codes`, whether they are a word of this length, and the clocks that both take."""
        design, score = self._interface.design, self.scores.payload
        scores, fitting = [], []
        for position in range(design.length):
            code = named(m, f"code_{position}", self.codes.word_select(position, design.code_bits))
            table = ram(m, f"table_{position}", design.score_bits, 2 << design.code_bits)
            read, write = table.read_port(), table.write_port()
            m.d.comb += [
                write.en.eq(self.scores.valid & (score.position == position)),
                write.addr.eq(Cat(score.code, score.bank)),
                write.data.eq(score.value),
                read.addr.eq(Cat(code, bank)),
            ]
            present = word.present[position]
            scores.append(register(m, f"score_{position}", Mux(present, read.data, 0).as_signed()))
            fitting.append(Mux(present, (code != 0) & (code <= design.classes), code == 0))
        latency = 2 + tree_depth(design.length)
        fits = register(m, "fits", register(m, "fitting", Cat(fitting)).all(), latency - 1)
        return tree(m, "total", scores), fits, latency
