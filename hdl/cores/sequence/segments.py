"""The segments' RAMs, and the pipeline that reads, judges and rewrites one segment a clock.

No table has a bit for each cell. Every synapse of a segment is compared with each of the last step's active columns,
which costs less than a copy of such a table for each synapse, and also shows which winners the segment already has.
"""

import enum
from collections.abc import Mapping

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.design.sequence import SequenceDesign, bits_for
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.addresses import AddressMap
from htmtwin.hdl.blocks.memories import StateRam
from htmtwin.hdl.blocks.pipeline import Stages, named, popcount, popcount_depth, register, times
from htmtwin.hdl.blocks.streams import pulse
from htmtwin.hdl.cores.sequence.permanence import moved

ARRAYS = ("sources", "permanences", "owners", "recency", "symbols")


class Pass(enum.Enum):
    """What the segments are read for."""

    ACTIVATE = 0
    LEARN = 1
    PUNISH = 2
    PREDICT = 3


def choice_layout(design: SequenceDesign) -> data.StructLayout:
    """The segment that learns in an active column. If it has not `matched`, it is taken anew for `cell`."""
    memory = design.memory
    fields = {"slot": range(memory.segments), "matched": 1, "cell": memory.cell_bits, "turn": max(1, design.turn_bits)}
    return data.StructLayout(fields)


def visit_layout(design: SequenceDesign) -> data.StructLayout:
    """A segment to read. It may be the `first` or the `last` of its column, and that may be `spared` punishment."""
    flags = {"first": 1, "last": 1, "spared": 1}
    return data.StructLayout({"column": bits_for(design.columns), "choice": choice_layout(design), **flags})


def finding_layout(design: SequenceDesign) -> data.StructLayout:
    """What was found in a segment. `matching` counts its synapses to the context, and is 0 if they are too few."""
    memory = design.memory
    counts = {"matching": range(memory.synapses + 1), "fires": 1}
    stored = {"owner": memory.cell_bits, "recency": memory.recency_bits, "symbol": bits_for(design.encoder.symbols)}
    return data.StructLayout({"visit": visit_layout(design), **counts, **stored})


class Segments(wiring.Component):
    """Each of `visits` gives one of `findings`, and any change is in the RAMs `latency` clocks after it.

    A column ends at its first empty slot. `ended` names such a column as soon as that is known, and the visits to it
    that are already on their way are dropped. All other inputs hold still during a pass.
    """

    def __init__(self, design: SequenceDesign, addresses: AddressMap, state: Mapping[str, Ints] | None) -> None:
        self._design, memory = design, design.memory
        count = popcount_depth(memory.synapses)
        self._stages = Stages(visit=1, read=1, fetch=1, compare=1, reduce=1, count=count, judge=1, modify=1, write=0)
        self.latency = self._stages.clocks("visit", "write")
        self.rams = {name: StateRam(addresses, name, state) for name in ARRAYS if name in addresses.units}
        super().__init__(
            {
                "purpose": In(Pass),
                "learning": In(1),
                "symbol": In(bits_for(design.encoder.buckets)),
                "last_active": In(data.ArrayLayout(memory.cells, design.active_columns)),
                "last_winners": In(data.ArrayLayout(design.source_bits, design.active_columns)),
                "visits": In(pulse(visit_layout(design))),
                "ended": Out(pulse(bits_for(design.columns))),
                "findings": Out(pulse(finding_layout(design))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        memory, stages = self._design.memory, self._stages
        learns = register(m, "learns", self.purpose == Pass.LEARN)
        valid, visit, address, word = self._fetch(m, learns)
        to_active, to_context, lacking = self._compare(m, word["sources"], word["permanences"])

        permanences = stages.delay(m, "permanences", word["permanences"], "compare", "count")
        connected = named(m, "connected", to_active & Cat(each >= memory.connected for each in permanences))
        matching = named(m, "matching", to_context & Cat(each != 0 for each in permanences))
        connected, matching = popcount(m, "connected", connected), popcount(m, "matching", matching)

        visit = stages.delay(m, "visit", visit, "compare", "judge")
        offers = self._offers(m, stages.delay(m, "lacking", lacking, "count", "judge"), visit.choice.turn)
        old = {name: stages.delay(m, name, word[name], "compare", "modify") for name in word if name != "permanences"}
        old["permanences"] = stages.delay(m, "permanences", permanences, "count", "modify")
        found = self.findings.payload
        m.d.comb += [
            self.findings.valid.eq(stages.delay(m, "valid", valid, "compare", "modify", reset=True)),
            found.visit.eq(stages.delay(m, "visit", visit, "judge", "modify")),
            found.matching.eq(register(m, "matches", Mux(matching >= memory.matching, matching, 0))),
            found.fires.eq(register(m, "fires", connected >= memory.activation)),
            found.owner.eq(old["owners"]),
            found.recency.eq(old["recency"]),
            found.symbol.eq(old.get("symbols", 0)),
        ]
        changes = self._changes(m, learns, old, stages.delay(m, "to_context", to_context, "count", "modify"), offers)
        address = stages.delay(m, "address", address, "read", "write")
        for name, ram in self.rams.items():
            changed, new = changes[name]
            m.d.comb += ram.write.en.eq(register(m, f"write_{name}", self.findings.valid & changed, reset=True))
            m.d.comb += [ram.write.addr.eq(address), ram.write.data.eq(register(m, f"new_{name}", new))]
        return m

    def _fetch(self, m: Module, learns: Bits) -> tuple[Bits, Bits, Bits, dict[str, Bits]]:
        """The address at the stage `read`, and the rest at `compare`. A segment that is taken anew has no synapses."""
        design, stages, asked = self._design, self._stages, self.visits.payload
        address = times(asked.column, design.memory.segments) + asked.choice.slot
        address = stages.delay(
            m, "address", address[: bits_for(design.columns * design.memory.segments)], "visit", "read"
        )
        reading = stages.delay(m, "valid", self.visits.valid, "visit", "read", reset=True)
        word = {}
        for name, ram in self.rams.items():
            m.submodules[name] = ram
            m.d.comb += [ram.read.en.eq(reading), ram.read.addr.eq(address)]
            word[name] = stages.delay(m, name, ram.read.data, "fetch", "compare")
        visit = stages.delay(m, "visit", asked, "visit", "compare")
        arrived = stages.delay(m, "valid", reading, "read", "compare", reset=True)

        empty, past_end = named(m, "empty", ~learns & (word["recency"][0] == 0)), Signal(name="past_end")
        valid = named(m, "wanted", arrived & (visit.first | ~past_end))
        with m.If(valid):
            m.d.sync += past_end.eq(empty)
        m.d.comb += [self.ended.valid.eq(valid & empty), self.ended.payload.eq(visit.column)]
        closing, permanences = named(m, "closing", visit), named(m, "live_permanences", word["permanences"])
        with m.If(empty):
            m.d.comb += closing.last.eq(1)
        with m.If(empty | (learns & ~visit.choice.matched)):
            m.d.comb += permanences.eq(0)
        return valid, closing, address, word | {"permanences": permanences}

    def _compare(self, m: Module, sources: Bits, permanences: Bits) -> tuple[Bits, Bits, Bits]:
        """At the stage `count`: the synapses to active cells, those to the context, and the winners that have none."""
        cell_bits, stages = self._design.memory.cell_bits, self._stages
        to_active, to_winner = [], []
        for at, source in enumerate(sources):
            cell, column = source[:cell_bits], source[cell_bits:]
            same_column = named(
                m, f"same_column{at}", Cat(winner[cell_bits:] == column for winner in self.last_winners)
            )
            active = Cat(cells.bit_select(cell, 1) for cells in self.last_active)
            won = Cat(winner[:cell_bits] == cell for winner in self.last_winners)
            to_active.append(stages.delay(m, f"active{at}", same_column & active, "compare", "reduce"))
            to_winner.append(stages.delay(m, f"winner{at}", same_column & won, "compare", "reduce"))
        live = stages.delay(m, "live", Cat(each != 0 for each in permanences), "compare", "reduce")
        lacking = Cat(~(Cat(each[place] for each in to_winner) & live).any() for place in range(len(self.last_winners)))
        to_context = to_winner if self._design.memory.context == "winners" else to_active
        return (
            stages.delay(m, "to_active", Cat(each.any() for each in to_active), "reduce", "count"),
            stages.delay(m, "to_context", Cat(each.any() for each in to_context), "reduce", "count"),
            stages.delay(m, "lacking", lacking, "reduce", "count"),
        )

    def _offers(self, m: Module, lacking: Bits, turn: Bits) -> Bits:
        """At the stage `modify`, for each synapse: the winner that it may grow to, if the segment lacks that one."""
        design = self._design
        offer = data.StructLayout({"source": design.source_bits, "lacking": 1})
        ring = Cat(Cat(winner, lacks) for winner, lacks in zip(self.last_winners, lacking, strict=True))
        ring = Cat(ring, Const(0, (design.ring - design.active_columns) * offer.size))
        for bit in range(design.turn_bits):
            ring = named(m, f"turned{bit}", Mux(turn[bit], ring.rotate_right(offer.size << bit), ring))
        offers = data.ArrayLayout(offer, design.memory.synapses)
        return self._stages.delay(m, "offers", offers(ring[: offers.size]), "judge", "modify")

    def _changes(
        self, m: Module, learns: Bits, old: dict[str, Bits], to_context: Bits, offers: Bits
    ) -> dict[str, tuple[Bits, Bits]]:
        """For each RAM, whether this segment's word changes, and to what."""
        memory, found = self._design.memory, self.findings.payload
        sources, permanences = [], []
        for at, (source, permanence) in enumerate(zip(old["sources"], old["permanences"], strict=True)):
            free, offer = named(m, f"free{at}", permanence == 0), offers[at]
            reinforced = Mux(to_context[at], moved(permanence, memory.increment), moved(permanence, -memory.decrement))
            new = Mux(free, Mux(offer.lacking, memory.initial, 0), reinforced)
            if memory.punishment:
                new = Mux(learns, new, Mux(to_context[at], moved(permanence, -memory.punishment), permanence))
            sources.append(Mux(free & offer.lacking, offer.source, source))
            permanences.append(new)
        punished = (
            (self.purpose == Pass.PUNISH) & (found.matching != 0) & ~found.visit.spared if memory.punishment else 0
        )
        ages = (self.purpose == Pass.ACTIVATE) & self.learning & (found.recency > 1)
        return {
            "sources": (learns, Cat(sources)),
            "permanences": (learns | punished, Cat(permanences)),
            "owners": (learns, found.visit.choice.cell),
            "recency": (learns | ages, Mux(learns, -1, found.recency - 1)[: memory.recency_bits]),
            "symbols": (learns, self.symbol),
        }
