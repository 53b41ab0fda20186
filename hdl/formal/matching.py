"""That the scores and the winner equal their definitions."""

from amaranth.hdl import Array, Cat, Mux, Signal

from htmtwin.design import BlockDesign
from htmtwin.hdl.blocks.pipeline import named
from htmtwin.hdl.blocks.results import ResultSender
from htmtwin.hdl.blocks.streams import summary_layout
from htmtwin.hdl.cores.block.geometry import Geometry
from htmtwin.hdl.cores.block.matcher import Matcher
from htmtwin.hdl.formal.harness import Follower, Harness
from htmtwin.hdl.interface import Interface


class Scores(Harness):
    """Any codes and templates, frames back to back or apart: a score is the number of compared bits that differ.

    After training, the first score is the number of counters clamped.
    """

    def __init__(self, design: BlockDesign) -> None:
        super().__init__()
        self._geometry, self._classes = Geometry(design), design.classes
        self.block = Matcher(self._geometry, self._geometry.interface())

    def specify(self) -> None:
        m, geometry, source, summaries = self.m, self._geometry, self.block.recalled, self.block.summaries
        m.submodules.matcher = self.block
        word, latency, columns = source.payload, self.block.latency, geometry.design.code_bits
        self.free(source.valid, word.code, word.templates, self.block.flags)
        position = Signal(range(geometry.words))
        with m.If(source.valid):
            m.d.sync += position.eq(Mux(source.done, 0, position + 1))
        # A frame ends with a word, at the latest with its last; a word is either matched or trained.
        m.d.comb += source.done.eq(source.valid & (self.choice("ends_early") | (position == geometry.words - 1)))
        matching, marks = self.choice("matching"), self.choice("marks", geometry.slots)
        m.d.comb += [word.compared.eq(Mux(matching, marks, 0)), word.clamped.eq(Mux(matching, 0, marks))]

        totals = []
        for label in range(self._classes):
            differing = sum(
                (word.code[at] != word.templates[label][at]) & word.compared[at] for at in range(geometry.slots)
            )
            so_far = Signal(range(columns + 1), name=f"so_far{label}")
            counted = differing + (sum(word.clamped) if label == 0 else 0)
            totals.append(named(m, f"total{label}", (so_far + Mux(source.valid, counted, 0))[: len(so_far)]))
            m.d.sync += so_far.eq(Mux(source.done, 0, totals[label]))
            score = summaries.payload.scores[label]
            self.require(f"score{label}_is_the_count", score == self.past(totals[label], latency), when=summaries.valid)
        self.require("one_summary_a_frame", summaries.valid == self.past(source.done, latency))
        flags = summaries.payload.flags.as_value() == self.past(self.block.flags, latency)
        self.require("summary_has_its_frames_flags", flags, when=summaries.valid)

        scores = summaries.payload.scores
        self.cover("every_bit_differs_and_none", summaries.valid & (scores[0] == 0) & (scores[1] == columns))
        self.cover("summaries_back_to_back", summaries.valid & self.past(summaries.valid) & (scores[0] != 0))


class Winner(Harness):
    """Any scores and any back-pressure: the result is each score in turn, then the best class, the lowest on a tie."""

    def __init__(self, interface: Interface, depth: int, *, highest_wins: bool) -> None:
        super().__init__()
        self._interface, self._depth, self._highest_wins = interface, depth, highest_wins
        self.block = ResultSender(interface, depth, highest_wins=highest_wins)

    def specify(self) -> None:
        m, summaries, results = self.m, self.block.summaries, self.block.results
        m.submodules.sender = self.block
        classes = self._interface.design.classes
        self.free(summaries.valid, summaries.payload, results.ready)
        queued = Signal(range(self._depth + 1))
        m.d.sync += queued.eq(queued + summaries.valid - self.block.released)
        self.assume("a_summary_has_a_place", queued < self._depth, when=summaries.valid)

        given = named(m, "given", results.valid & results.ready)
        ends = named(m, "ends", given & results.payload.last)
        followed = Follower(self, "summaries_inside", self._depth + 2, summaries.valid, ends, summaries.payload)
        summary, result = summary_layout(self._interface)(followed.tag), results.payload
        value = result.value.as_signed() if self._interface.score_signed else result.value
        beat = Signal(range(classes + 1))
        sent = [Signal.like(score, name=f"sent{label}") for label, score in enumerate(summary.scores)]
        with m.If(given):
            m.d.sync += beat.eq(Mux(result.last, 0, beat + 1))
            m.d.sync += [score.eq(Mux(beat == label, value, score)) for label, score in enumerate(sent)]

        shown, matched = results.valid & followed.at_head, result.flags.as_value() == 0
        self.require("no_result_without_a_summary", followed.inside != 0, when=results.valid)
        self.require("result_has_its_flags", result.flags == summary.flags, when=shown)
        self.require("result_has_its_length", result.last == (beat == Mux(matched, classes, 0)), when=results.valid)
        self.require("scores_leave_in_order", value == Array(summary.scores)[beat], when=shown & (beat < classes))
        self.require_brief("results_are_sent", (followed.inside != 0) & ~results.valid, 4)
        self.require("places_are_given_back", queued <= followed.inside)
        best = Array(sent)[value]
        beaten = Cat(
            (score > best if self._highest_wins else score < best) | ((score == best) & (label < value))
            for label, score in enumerate(sent)
        )
        named_winner = results.valid & (beat == classes)
        self.require("winner_is_the_best", (value >= 0) & (value < classes) & ~beaten.any(), when=named_winner)

        self.cover("followed_result_ends", shown & named_winner)
        self.cover("last_class_wins", named_winner & (value == classes - 1))
        self.cover("tie_for_the_win", named_winner & (value == classes - 2) & (sent[-1] == best))
        self.cover("queue_is_full", queued == self._depth)
