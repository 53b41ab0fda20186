"""Scoring the classes, and deciding whether a training frame needs a correction."""

from amaranth.hdl import Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Bits, Members
from htmtwin.hdl.blocks.pipeline import Position, Stages, held, register, tree, tree_depth
from htmtwin.hdl.blocks.streams import flow, pulse
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.cores.recognizer.layouts import scores_layout, word_layout


class Matcher(wiring.Component):
    """Sums each class's counters, or its template bits, over the active bits: one from each bank a clock.

    `scores` follows a scan's `done`, which must come alone, by 1 + log2(banks) clocks. The code is sparse, so only its
    active bits are visited, with all classes added at once.
    """

    def __init__(self, geometry: Geometry, pins: Members | None = None) -> None:
        self._design = geometry.design
        recalled = In(flow(word_layout(geometry))).array(len(geometry.banks))
        super().__init__({"recalled": recalled, "scores": Out(pulse(scores_layout(geometry))), **(pins or {})})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stages = Stages(vote=1, add=tree_depth(len(self.recalled)), accumulate=1, out=1)
        done = stages.delay(m, "done", self.recalled[0].done, "vote", "accumulate", reset=True)
        m.d.comb += self.scores.valid.eq(done)
        # Whatever was in the adders at reset must not reach a score.
        flushed = stages.delay(m, "flushed", 1, "vote", "out", reset=True)
        for label, score in enumerate(self.scores.payload):
            votes = [
                register(m, f"vote{label}_{bank}", Mux(word.valid, self._vote(word.payload[label], label), 0))
                for bank, word in enumerate(self.recalled)
            ]
            m.d.sync += score.eq(Mux(done | ~flushed, 0, score + tree(m, f"votes{label}", votes)))
        return m

    def _vote(self, counter: Bits, label: int) -> Bits:
        return counter >= self._design.memory.sigma if self._design.matcher.kind == "overlap" else counter


def verdict_layout(geometry: Geometry) -> data.StructLayout:
    return data.StructLayout({"rival": geometry.class_bits, "lead": signed(geometry.score_bits + 1), "too_close": 1})


class MarginCheck(wiring.Component):
    """Finds the best class other than `label`, the lowest on a tie, and whether `label` leads it by the margin.

    `verdict` comes classes + 3 clocks after `scores`, and its payload holds until the next scores. Only training frames
    wait for it, so the scores shift past one comparator in place of a tree of them.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "scores": In(pulse(scores_layout(geometry))),
                "label": In(geometry.class_bits),
                "verdict": Out(pulse(verdict_layout(geometry))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design, verdict = self._geometry.design, self.verdict.payload
        bits = self._geometry.score_bits
        stages = Stages(compare=1, subtract=1, test=1, out=1)
        queue = held("queue", scores_layout(self._geometry))
        own, best = (held(name, signed(bits)) for name in ("own", "best"))
        comparing, is_label = Signal(name="comparing"), held("is_label")
        candidate = Position(m, "candidate", design.classes, comparing)
        m.d.sync += [queue.eq(queue.as_value() >> bits), is_label.eq(candidate.value + 1 == self.label)]
        with m.If(comparing):
            m.d.sync += comparing.eq(~candidate.last)
            with m.If(is_label):
                m.d.sync += own.eq(queue[0])
            with m.Elif(queue[0] > best):
                m.d.sync += [best.eq(queue[0]), verdict.rival.eq(candidate.value)]
        with m.If(self.scores.valid):
            m.d.sync += [queue.eq(self.scores.payload), comparing.eq(1), is_label.eq(self.label == 0)]
            m.d.sync += best.eq(-1 << (bits - 1))  # below any score
        m.d.sync += [verdict.lead.eq(own - best), verdict.too_close.eq(verdict.lead < design.memory.margin)]
        m.d.comb += self.verdict.valid.eq(
            stages.delay(m, "last", comparing & candidate.last, "compare", "out", reset=True)
        )
        return m
