"""Gathering characters into words, and checking them against the expected word."""

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.design.words import LENGTH_BITS, WordDesign
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Position, held, named, ram, register
from htmtwin.hdl.blocks.streams import FLAGS, is_malformed, pulse
from htmtwin.hdl.cores.words.interface import WordInterface
from htmtwin.hdl.interface import index_bits


def score_layout(design: WordDesign) -> data.StructLayout:
    """A score, and its place in the searcher's tables. In a word that is too long, and so refused, that wraps round."""
    place = {"code": design.code_bits, "bank": 1, "position": index_bits(design.written_length)}
    return data.StructLayout({"value": signed(design.score_bits), **place})


def word_layout(design: WordDesign) -> data.StructLayout:
    """A gathered word. `present` has a bit for each character, and `best` is the sum of their best scores.

    A search with edits needs instead the `expected` codes, and whether any character is `unknown`.
    """
    edits = {"expected": design.length * design.code_bits, "unknown": 1}
    return data.StructLayout(
        {
            "malformed": 1,
            "present": design.written_length,
            **(edits if design.edits else {"best": signed(design.cost_bits)}),
            "doubt": design.cost_bits,
            "wrong": design.written_length,
            "reading": design.written_length * design.code_bits,
        }
    )


class Collector(wiring.Component):
    """Takes a request and then that many of the recognizer's results, a beat a clock and three clocks between them.

    Results of training frames are dropped at any time. Words use the two banks of the searcher's tables in turn, so
    one is gathered while the one before is looked up. With edits, each character takes `classes` + 1 clocks more,
    and `scores` are its costs.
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
        shortfall, ruled_out = (best - own)[: design.score_bits], (wanted == 0) | (wanted > design.last_code)
        if design.edits:
            unknown = held("unknown", design.written_length)  # shifted like `expected`
            is_unknown = named(m, "is_unknown", present & unknown[0])
            shortfall, ruled_out = Mux(wanted == design.any_code, 0, shortfall), ruled_out | is_unknown
        cost = register(m, "cost", shortfall)
        impossible = named(m, "impossible", Mux(present, ruled_out, wanted != 0))

        m.d.comb += self.results.ready.eq(self.results.valid & flags.train)
        storing = held("storing")  # a stray write after a reset is harmless: tables are filled before use
        stored = register(
            m, "stored", Cat(score, code[: design.code_bits], bank, position)[: score_layout(design).size]
        )
        valid, payload = storing, stored
        if design.edits:
            pricing = Signal()
            priced = Position(m, "priced", design.any_code, pricing)
            costs = self._costs(m, storing, score_layout(design)(stored), priced, best, is_unknown)
            valid, payload = register(m, "sending", pricing, 2), costs
        m.d.comb += [self.scores.valid.eq(valid), self.scores.payload.eq(payload), self.words.payload.eq(word)]
        m.d.sync += storing.eq(0)
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.requests.ready.eq(1)
                m.d.sync += [position.eq(0), (word.unknown if design.edits else word.best).eq(0), word.doubt.eq(0)]
                with m.If(self.requests.valid):
                    request = self.requests.payload
                    asked = request.tuser[:LENGTH_BITS]
                    m.d.sync += [expected.eq(request.tdata), length.eq(asked)]
                    m.d.sync += word.malformed.eq((asked == 0) | (asked > design.written_length))
                    if design.edits:
                        m.d.sync += [word.expected.eq(request.tdata), unknown.eq(request.tuser[LENGTH_BITS:])]
                    m.next = "next"
            with m.State("next"):
                m.d.sync += [present.eq(position < length), code.eq(1), best.eq(0), own.eq(0), winner.eq(0)]
                with m.If(position < length):
                    m.next = "gather"
                with m.Elif(position < design.written_length):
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
                        m.next = "price" if design.edits else "subtract"
            with m.State("subtract"):
                m.next = "check"
            with m.State("check"):
                m.d.sync += [
                    word.present.eq(Cat(word.present[1:], present)),
                    word.wrong.eq(Cat(word.wrong[1:], impossible | (cost > self.check_margin))),
                    word.reading.eq(Cat(word.reading[design.code_bits :], winner)),
                ]
                if design.edits:
                    m.d.sync += [word.unknown.eq(word.unknown | is_unknown), unknown.eq(unknown[1:])]
                else:
                    m.d.sync += word.best.eq(word.best + best)
                m.d.sync += [expected.eq(expected.shift_right(design.code_bits)), position.eq(position + 1)]
                with m.If(impossible | (cost > word.doubt)):
                    m.d.sync += word.doubt.eq(Mux(impossible, design.no_cost, cost))
                m.next = "next"
            with m.State("hand_over"):
                m.d.comb += self.words.valid.eq(1)
                with m.If(self.words.ready):
                    m.d.sync += bank.eq(~bank)
                    m.next = "idle"
            if design.edits:
                with m.State("price"):
                    m.d.comb += pricing.eq(1)
                    with m.If(is_unknown):
                        m.d.sync += winner.eq(design.any_code)
                    with m.If(priced.last):
                        m.next = "subtract"
        return m

    def _costs(self, m: Module, storing: Bits, score: Bits, priced: Position, best: Bits, is_unknown: Bits) -> Bits:
        """The cost of each code in turn, two clocks after `priced`. Scores wait in a RAM until the best is known."""
        design = self._design
        scores = ram(m, "waiting", design.score_bits, 1 << design.code_bits)
        read, write = scores.read_port(), scores.write_port()
        code = named(m, "priced_code", (priced.value + 1)[: design.code_bits])
        m.d.comb += [write.en.eq(storing), write.addr.eq(score.code), write.data.eq(score.value), read.addr.eq(code)]
        is_free = register(m, "is_free", priced.last | is_unknown)
        cost = register(m, "price", Mux(is_free, 0, (best - read.data)[: design.score_bits]))
        return Cat(cost, register(m, "place", Cat(code, score.bank, score.position), 2))
