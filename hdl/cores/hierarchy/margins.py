"""From the votes to a score for each class."""

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.blocks.pipeline import Position, named, ram, register
from htmtwin.hdl.blocks.streams import flow, pulse
from htmtwin.hdl.cores.hierarchy.geometry import Geometry
from htmtwin.hdl.cores.hierarchy.pieces import place_layout

MARGIN_LATENCY = 4


class PairwiseMargins(wiring.Component):
    """Stores the votes, and then finds each class's worst margin: its vote against a rival less the rival's against it.

    That takes classes × (classes − 1) + 6 clocks after the last vote.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._classes, self._vote = geometry.design.classes, geometry.vote
        scores = data.ArrayLayout(signed(geometry.vote.width + 1), self._classes)
        super().__init__({"votes": In(flow(geometry.vote)), "scores": Out(pulse(scores))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        judging = Signal()
        stepping = named(m, "stepping", self.votes.valid | judging)
        rival = Position(m, "rival", self._classes - 1, stepping)
        own = Position(m, "own", self._classes, stepping & rival.last)
        with m.If(stepping & rival.last & own.last):
            m.d.sync += judging.eq(~judging)

        # A class's rivals are numbered without the class itself.
        places = place_layout((self._classes, self._classes - 1))
        here, opposite = Signal(places), Signal(places)
        later = named(m, "later", rival.value >= own.value)
        m.d.comb += [here.row.eq(own.value), here.column.eq(rival.value)]
        m.d.comb += [opposite.row.eq(rival.value + later), opposite.column.eq(Mux(later, own.value, own.value - 1))]
        votes = ram(m, "all_votes", self._vote.width, 1 << places.size)
        write = votes.write_port()
        m.d.comb += [write.en.eq(self.votes.valid), write.addr.eq(here), write.data.eq(self.votes.payload)]
        reading, sides = register(m, "reading", judging), []
        for name, place in (("ours", here), ("theirs", opposite)):
            read = votes.read_port()
            m.d.comb += [read.en.eq(reading), read.addr.eq(register(m, f"{name}_addr", place))]
            sides.append(register(m, name, read.data.as_signed()))
        margin = register(m, "margin", sides[0] - sides[1])

        worst = Signal.like(margin, name="worst", reset_less=True)
        with m.If(register(m, "first", rival.value == 0, MARGIN_LATENCY) | (margin < worst)):
            m.d.sync += worst.eq(margin)
        scores = Signal(self.scores.payload.shape().size, reset_less=True)
        with m.If(register(m, "class_judged", judging & rival.last, MARGIN_LATENCY + 1)):
            m.d.sync += scores.eq(Cat(scores[len(worst) :], worst))
        all_judged = register(m, "all_judged", judging & rival.last & own.last, MARGIN_LATENCY + 2, reset=True)
        m.d.comb += [self.scores.valid.eq(all_judged), self.scores.payload.eq(scores)]
        return m
