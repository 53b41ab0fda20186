"""From the votes to a score for each class."""

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.blocks.pipeline import Position, Stages, held, named, ram
from htmtwin.hdl.blocks.streams import flow, pulse
from htmtwin.hdl.cores.hierarchy.geometry import Geometry
from htmtwin.hdl.cores.hierarchy.pieces import place_layout

STAGES = Stages(address=1, read=1, fetch=1, subtract=1, compare=1, keep=1, out=1)


class PairwiseMargins(wiring.Component):
    """Stores the votes, and then finds each class's worst margin: its vote against a rival less the rival's against it.

    That takes classes × (classes − 1) + 6 clocks after the last vote. A margin needs a vote from each of two classes,
    which come far apart, so the same counters go round twice: once to store and once to compare.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._classes, self._vote = geometry.design.classes, geometry.vote
        scores = data.ArrayLayout(signed(geometry.vote.width + 1), self._classes)
        super().__init__({"votes": In(flow(geometry.vote)), "scores": Out(pulse(scores))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        comparing = Signal()
        stepping = named(m, "stepping", self.votes.valid | comparing)
        rival = Position(m, "rival", self._classes - 1, stepping)
        own = Position(m, "own", self._classes, stepping & rival.last)
        with m.If(stepping & rival.last & own.last):
            m.d.sync += comparing.eq(~comparing)

        # A class's rivals are numbered without the class itself.
        places = place_layout((self._classes, self._classes - 1))
        here, opposite = Signal(places), Signal(places)
        later = named(m, "later", rival.value >= own.value)
        m.d.comb += [here.row.eq(own.value), here.column.eq(rival.value)]
        m.d.comb += [opposite.row.eq(rival.value + later), opposite.column.eq(Mux(later, own.value, own.value - 1))]
        votes = ram(m, "all_votes", self._vote.width, 1 << places.size)
        write = votes.write_port()
        m.d.comb += [write.en.eq(self.votes.valid), write.addr.eq(here), write.data.eq(self.votes.payload)]
        reading, sides = STAGES.delay(m, "comparing", comparing, "address", "read"), []
        for name, place in (("ours", here), ("theirs", opposite)):
            read = votes.read_port()
            m.d.comb += [read.en.eq(reading), read.addr.eq(STAGES.delay(m, f"{name}_addr", place, "address", "read"))]
            sides.append(STAGES.delay(m, name, read.data.as_signed(), "fetch", "subtract"))
        margin = STAGES.delay(m, "margin", sides[0] - sides[1], "subtract", "compare")

        worst = held("worst", margin.shape())
        with m.If(STAGES.delay(m, "first", rival.value == 0, "address", "compare") | (margin < worst)):
            m.d.sync += worst.eq(margin)
        scores = held("scores", self.scores.payload.shape().size)
        with m.If(STAGES.delay(m, "class_ends", comparing & rival.last, "address", "keep")):
            m.d.sync += scores.eq(Cat(scores[len(worst) :], worst))
        finished = STAGES.delay(m, "last", comparing & rival.last & own.last, "address", "out", reset=True)
        m.d.comb += [self.scores.valid.eq(finished), self.scores.payload.eq(scores)]
        return m
