"""The sequence memory: the passes that a step makes over the segments, and what it concludes from them.

Only the active columns' segments decide a step, so a design that neither punishes nor names its predictions reads no
others. Each pass leaves the pipeline before the next begins, so none reads a word that is on its way to being written.
"""

from collections.abc import Mapping

from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.design.sequence import RANDOM_BITS, RANDOM_CONSTANT, RANDOM_SHIFTS, TURN_SHIFT, SequenceDesign, bits_for
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.addresses import AddressMap
from htmtwin.hdl.blocks.memories import StateRegister
from htmtwin.hdl.blocks.pipeline import held, named, register
from htmtwin.hdl.blocks.streams import pulse
from htmtwin.hdl.cores.sequence.layouts import columns_layout
from htmtwin.hdl.cores.sequence.segments import Pass, Segments, choice_layout

REGISTERS = ("last_active", "last_winners", "in_sequence", "random")


def outcome_layout(design: SequenceDesign) -> data.StructLayout:
    """What became of an active column. `active` has a bit for each of its cells."""
    return data.StructLayout(
        {"column": bits_for(design.columns), "active": design.memory.cells, "choice": choice_layout(design)}
    )


class SequenceMemory(wiring.Component):
    """After `start`, and while its inputs hold still, it gives the `outcomes` of the `columns`; then `done` pulses.

    A pass takes about 12 clocks, and for each column its segments in use + 5, or all its slots if they are fewer.
    Learning is a pass with one segment for each active column.
    """

    def __init__(self, design: SequenceDesign, addresses: AddressMap, state: Mapping[str, Ints] | None) -> None:
        self._design, self.segments = design, Segments(design, addresses, state)
        self.registers = {name: StateRegister(addresses, name, state) for name in REGISTERS}
        super().__init__(
            {
                "start": In(1),
                "learn": In(1),
                "end": In(1),
                "symbol": In(bits_for(design.encoder.buckets)),
                "columns": In(columns_layout(design)),
                "outcomes": Out(pulse(outcome_layout(design))),
                "done": Out(1),
                "anomaly": Out(range(design.active_columns + 1)),
                **({"predicted": Out(design.encoder.symbols)} if design.encoder.symbols else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design, segments, registers = self._design, self.segments, self.registers
        m.submodules.segments = segments
        for name, each in registers.items():
            m.submodules[name] = each
        outcomes = [held(f"outcome{place}", outcome_layout(design)) for place in range(design.active_columns)]
        with m.If(self.outcomes.valid):
            m.d.sync += Cat(outcomes).eq(Cat(*outcomes[1:], self.outcomes.payload))
        m.d.comb += [
            segments.learning.eq(register(m, "learning", self.learn & registers["in_sequence"].value)),
            segments.symbol.eq(self.symbol),
            segments.last_active.eq(registers["last_active"].value),
            segments.last_winners.eq(registers["last_winners"].value),
            registers["last_active"].next.eq(Cat(outcome.active for outcome in outcomes)),
            registers["last_winners"].next.eq(Cat(Cat(outcome.choice.cell, outcome.column) for outcome in outcomes)),
            registers["in_sequence"].next.eq(~self.end),
        ]
        begin = Signal(name="begin_pass")
        self._run_passes(m, begin, self._walk(m, begin, [outcome.choice for outcome in outcomes]))
        self._activate(m)
        if design.encoder.symbols:
            found, predicted = segments.findings, held("predicted_so_far", design.encoder.symbols)
            with m.If(self.start):
                m.d.sync += predicted.eq(0)
            with m.Elif(found.valid & found.payload.fires & (segments.purpose == Pass.PREDICT)):
                m.d.sync += predicted.eq(predicted | 1 << found.payload.symbol)
            m.d.comb += self.predicted.eq(predicted)
        return m

    def _run_passes(self, m: Module, begin: Signal, finished: Bits) -> None:
        design, segments = self._design, self.segments
        m.d.sync += [begin.eq(0), self.done.eq(0)]

        def go_to(purpose: Pass) -> None:
            m.d.sync += [begin.eq(1), segments.purpose.eq(purpose)]
            m.next = "pass"

        with m.FSM(name="memory"):
            with m.State("idle"), m.If(self.start):
                go_to(Pass.ACTIVATE)
            with m.State("pass"), m.If(finished):
                with m.If((segments.purpose == Pass.ACTIVATE) & segments.learning):
                    go_to(Pass.LEARN)
                if design.memory.punishment:
                    with m.Elif(segments.purpose == Pass.LEARN):
                        go_to(Pass.PUNISH)
                with m.Elif(segments.purpose == Pass.PREDICT):
                    m.d.sync += self.done.eq(1)
                    m.next = "idle"
                with m.Else():
                    m.next = "move on"
            with m.State("move on"):
                m.d.comb += [self.registers[name].load.eq(1) for name in ("last_active", "last_winners", "in_sequence")]
                with m.If(~self.end if design.encoder.symbols else 0):
                    go_to(Pass.PREDICT)
                with m.Else():
                    m.d.sync += self.done.eq(1)
                    m.next = "idle"

    def _walk(self, m: Module, begin: Bits, choices: list[Bits]) -> Bits:
        """Visit a pass's segments. It returns a pulse for when the last has been judged and written."""
        design, segments = self._design, self.segments
        walking, place, slot = (
            Signal(name="walking"),
            held("place", range(design.columns)),
            held("slot", range(design.memory.segments)),
        )
        learns = named(m, "learns", segments.purpose == Pass.LEARN)
        everywhere = named(m, "everywhere", ~learns & (segments.purpose != Pass.ACTIVATE))
        listed = place[: bits_for(design.active_columns)]
        column = named(m, "column", Mux(everywhere, place, Array(self.columns)[listed]))
        last_slot = named(m, "last_slot", learns | (slot == design.memory.segments - 1))
        last_place = named(m, "last_place", place == Mux(everywhere, design.columns - 1, design.active_columns - 1))

        visit, stay = held("visit", segments.visits.payload.shape()), Signal(name="same_column_again")
        ended = segments.ended.valid & stay & (segments.ended.payload == visit.column)
        leaves = named(m, "leaves_column", walking & (last_slot | ended))
        m.d.sync += [slot.eq(Mux(leaves, 0, slot + 1)), stay.eq(walking & ~leaves), segments.visits.valid.eq(walking)]
        with m.If(begin):
            m.d.sync += [walking.eq(1), place.eq(0), slot.eq(0)]
        with m.Elif(leaves):
            m.d.sync += [walking.eq(~last_place), place.eq(place + 1)]

        m.d.sync += [visit.column.eq(column), visit.first.eq(slot == 0), visit.last.eq(last_slot)]
        m.d.sync += visit.choice.eq(Array(choice.as_value() for choice in choices)[listed])
        with m.If(~learns):
            m.d.sync += visit.choice.slot.eq(slot)
        if design.memory.punishment:
            m.d.sync += visit.spared.eq(Cat(active == place for active in self.columns).any())
        m.d.comb += segments.visits.payload.eq(visit)
        return register(m, "finished", leaves & last_place, segments.latency + 2, reset=True)

    def _activate(self, m: Module) -> None:
        """Gather a column's findings, and a clock after its last decide its cells and the segment that learns."""
        memory, segments, found = self._design.memory, self.segments, self.segments.findings.payload
        valid = named(m, "judging", segments.findings.valid & (segments.purpose == Pass.ACTIVATE))
        first, slot = found.visit.first, found.visit.choice.slot
        rank = named(m, "rank", Mux(found.matching != 0, Cat(found.matching, found.fires), 0))
        best_rank, best_slot = held("best_rank", len(rank)), held("best_slot", len(slot))
        least, oldest = held("least_recency", memory.recency_bits), held("oldest_slot", len(slot))
        best_owner, fired = held("best_owner", memory.cell_bits), held("fired", memory.cells)
        fires = named(m, "firing_cell", (found.fires << found.owner)[: memory.cells])
        with m.If(valid):
            with m.If(first | (rank > best_rank)):
                m.d.sync += [best_rank.eq(rank), best_slot.eq(slot), best_owner.eq(found.owner)]
            with m.If(first | (found.recency < least)):
                m.d.sync += [least.eq(found.recency), oldest.eq(slot)]
            m.d.sync += fired.eq(Mux(first, 0, fired) | fires)
            if memory.context == "winners":
                latest = held("latest_recency", memory.recency_bits)
                later = named(m, "later", first | (found.fires & (found.recency > latest)))
                with m.If(later):
                    m.d.sync += latest.eq(Mux(found.fires, found.recency, 0))
                with m.If(segments.learning):
                    m.d.sync += fired.eq(Mux(later, fires, fired))

        decides = register(m, "decides", valid & found.visit.last, reset=True)
        random, outcome = self.registers["random"], held("outcome", outcome_layout(self._design))
        draw, matched = _next_random(m, random.value), named(m, "matched", best_rank != 0)
        cell, bursts = (
            named(m, "cell", Mux(matched, best_owner, draw[: memory.cell_bits])),
            named(m, "bursts", fired == 0),
        )
        m.d.comb += [random.load.eq(decides), random.next.eq(draw), self.outcomes.payload.eq(outcome)]
        m.d.sync += [
            self.outcomes.valid.eq(decides),
            outcome.column.eq(register(m, "deciding_column", found.visit.column)),
            outcome.active.eq(Mux(bursts, -1, fired | 1 << cell)),
            outcome.choice.slot.eq(Mux(matched, best_slot, oldest)),
            outcome.choice.matched.eq(matched),
            outcome.choice.cell.eq(cell),
            outcome.choice.turn.eq(draw[TURN_SHIFT:]),
        ]
        with m.If(~self.registers["in_sequence"].value):
            m.d.sync += [outcome.active.eq(1), outcome.choice.eq(0)]
        with m.Elif(decides & bursts):
            m.d.sync += self.anomaly.eq(self.anomaly + 1)
        with m.If(self.start):
            m.d.sync += self.anomaly.eq(0)


def _next_random(m: Module, value: Bits) -> Bits:
    first, second, third = RANDOM_SHIFTS
    for at, shift in enumerate((first, -second, third)):
        value = named(m, f"shuffled{at}", (value ^ value.shift_left(shift))[:RANDOM_BITS])
    return named(m, "draw", Cat(~bit if RANDOM_CONSTANT >> at & 1 else bit for at, bit in enumerate(value)))
