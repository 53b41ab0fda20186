"""Gathering characters into words, and checking them against the expected word."""

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.design.words import LENGTH_BITS, WordDesign
from htmtwin.hdl.blocks.pipeline import held, named, register
from htmtwin.hdl.blocks.streams import FLAGS, is_malformed, pulse
from htmtwin.hdl.cores.words.interface import WordInterface
from htmtwin.hdl.interface import index_bits


def score_layout(design: WordDesign) -> data.StructLayout:
    """A score, and its place in the searcher's tables. In a word that is too long, and so refused, that wraps round."""
    place = {"code": design.code_bits, "bank": 1, "position": index_bits(design.length)}
    return data.StructLayout({"value": signed(design.score_bits), **place})


def word_layout(design: WordDesign) -> data.StructLayout:
    """A gathered word. `present` has a bit for each character, and `best` is the sum of their best scores."""
    return data.StructLayout(
        {
            "malformed": 1,
            "present": design.length,
            "best": signed(design.cost_bits),
            "doubt": design.cost_bits,
            "wrong": design.length,
            "reading": design.length * design.code_bits,
        }
    )


class Collector(wiring.Component):
    """Takes a request and then that many of the recognizer's results, a beat a clock and three clocks between them.

    Results of training frames are dropped at any time. Words use the two banks of the searcher's tables in turn, so
    one is gathered while the one before is looked up.
    """

    def __init__(self, interface: WordInterface) -> None:
        self._design = design = interface.design
        super().__init__(
            {
                "results": In(stream.Signature(interface.layout("s_score"))),
                "requests": In(stream.Signature(interface.layout("s_word"))),
                "check_margin": In(design.cost_bits),
                "scores": Out(pulse(score_layout(design))),
                "words": Out(stream.Signature(word_layout(design))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design, beat = self._design, self.results.payload
        flags = FLAGS(beat.tuser)
        score = named(m, "score", beat.tdata[: design.score_bits].as_signed())

        word = held("word", word_layout(design))
        expected = held("expected", design.length * design.code_bits)  # shifted down as positions pass
        wanted = expected[: design.code_bits]
        length, position, present = held("length", LENGTH_BITS), held("position", LENGTH_BITS), held("present")
        bank = Signal()
        code = held("code", range(design.classes + 3))  # of the next score; it stops one past the winner's beat
        best, own, winner = held("best", score.shape()), held("own", score.shape()), held("winner", design.code_bits)
        cost = register(m, "cost", (best - own)[: design.score_bits])
        impossible = named(m, "impossible", Mux(present, (wanted == 0) | (wanted > design.classes), wanted != 0))

        m.d.comb += self.results.ready.eq(self.results.valid & flags.train)
        storing = held("storing")  # a stray write after a reset is harmless: tables are filled before use
        stored = register(
            m, "stored", Cat(score, code[: design.code_bits], bank, position)[: score_layout(design).size]
        )
        m.d.comb += [self.scores.valid.eq(storing), self.scores.payload.eq(stored), self.words.payload.eq(word)]
        m.d.sync += storing.eq(0)
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.requests.ready.eq(1)
                m.d.sync += [position.eq(0), word.best.eq(0), word.doubt.eq(0)]
                with m.If(self.requests.valid):
                    asked = self.requests.payload.tuser
                    m.d.sync += [expected.eq(self.requests.payload.tdata), length.eq(asked)]
                    m.d.sync += word.malformed.eq((asked == 0) | (asked > design.length))
                    m.next = "next"
            with m.State("next"):
                m.d.sync += [present.eq(position < length), code.eq(1), best.eq(0), own.eq(0), winner.eq(0)]
                with m.If(position < length):
                    m.next = "gather"
                with m.Elif(position < design.length):
                    m.next = "subtract"
                with m.Else():
                    m.next = "hand_over"
            with m.State("gather"):
                m.d.comb += self.results.ready.eq(1)
                with m.If(self.results.valid & ~flags.train):
                    m.d.sync += code.eq(code + (code <= design.classes + 1))
                    with m.If(is_malformed(flags) | (beat.tlast & (code != design.classes + 1))):
                        m.d.sync += word.malformed.eq(1)
                    with m.If(code <= design.classes):
                        m.d.sync += storing.eq(1)
                        with m.If((code == 1) | (score > best)):
                            m.d.sync += [best.eq(score), winner.eq(code)]
                        with m.If(code == wanted):
                            m.d.sync += own.eq(score)
                    with m.If(beat.tlast):
                        m.next = "subtract"
            with m.State("subtract"):
                m.next = "check"
            with m.State("check"):
                m.d.sync += [
                    word.present.eq(Cat(word.present[1:], present)),
                    word.wrong.eq(Cat(word.wrong[1:], impossible | (cost > self.check_margin))),
                    word.reading.eq(Cat(word.reading[design.code_bits :], winner)),
                    word.best.eq(word.best + best),
                    expected.eq(expected.shift_right(design.code_bits)),
                    position.eq(position + 1),
                ]
                with m.If(impossible | (cost > word.doubt)):
                    m.d.sync += word.doubt.eq(Mux(impossible, design.no_cost, cost))
                m.next = "next"
            with m.State("hand_over"):
                m.d.comb += self.words.valid.eq(1)
                with m.If(self.words.ready):
                    m.d.sync += bank.eq(~bank)
                    m.next = "idle"
        return m
