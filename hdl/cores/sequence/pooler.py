"""The spatial pooler.

A RAM word holds one column of each area, so all areas are scanned at once, each into its own short list of the best.
The potential pools take no memory: where a synapse looks is a parity of its column's number.
"""

from collections.abc import Mapping

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.design.sequence import IDLE_BITS, SequenceDesign, bits_for
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.addresses import AddressMap
from htmtwin.hdl.blocks.memories import StateRam
from htmtwin.hdl.blocks.pipeline import Position, Stages, held, named, popcount, popcount_depth, register, times
from htmtwin.hdl.cores.sequence.layouts import columns_layout
from htmtwin.hdl.cores.sequence.permanence import moved


class Pooler(wiring.Component):
    """After `start`, and while `bits` and `learn` hold still, it finds `columns` and learns; then `done` pulses.

    That takes columns / areas + about 12 clocks, and 3 more for each winner that learns.
    """

    def __init__(self, design: SequenceDesign, addresses: AddressMap, state: Mapping[str, Ints] | None) -> None:
        assert design.pooler is not None
        self._design, self._keys = design, design.pooler
        self._area_bits = (design.pooler.areas - 1).bit_length()
        self._stages = Stages(read=1, fetch=1, modify=1, count=popcount_depth(design.pool_size), score=1, rank=1, end=0)
        self.rams = {name: StateRam(addresses, name, state) for name in ("pool", "idle") if name in addresses.units}
        inputs = {"start": In(1), "learn": In(1), "bits": In(design.encoder.inputs)}
        super().__init__({**inputs, "done": Out(1), "columns": Out(columns_layout(design))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        keys, stages, size = self._keys, self._stages, self._design.pool_size
        row, area, scanning, learning = self._walk(m)
        words = {}
        for name, ram in self.rams.items():
            m.submodules[name] = ram
            m.d.comb += [ram.read.en.eq(scanning | learning), ram.read.addr.eq(row)]
            m.d.comb += ram.write.addr.eq(stages.delay(m, f"{name}_row", row, "read", "modify"))
            words[name] = stages.delay(m, f"{name}_word", ram.read.data, "fetch", "modify")
        scanned = stages.delay(m, "scanning", scanning, "read", "modify", reset=True)
        learned = stages.delay(m, "learning", learning, "read", "modify", reset=True)
        learner = stages.delay(m, "area", area, "read", "modify")
        ranking = stages.delay(m, "scanning", scanned, "modify", "rank", reset=True)
        ranked_row = stages.delay(m, "row", row, "read", "rank")

        pool, idle, columns = [], [], []
        for at, sees in enumerate(self._inputs_seen(m, row)):
            permanences = [words["pool"][at * size + synapse] for synapse in range(size)]
            connected = Cat(permanence >= keys.connected for permanence in permanences)
            hits = stages.delay(m, f"hits{at}", sees & connected, "modify", "count")
            score, won = popcount(m, f"overlap{at}", hits)[: size.bit_length()], named(m, f"won{at}", learner == at)
            for seen, permanence in zip(sees, permanences, strict=True):
                changed = Mux(seen, moved(permanence, keys.increment), moved(permanence, -keys.decrement))
                pool.append(Mux(won, changed, permanence.as_unsigned()))
            if keys.boost:
                waited = words["idle"][at]
                score = score.shift_left(IDLE_BITS) + stages.delay(
                    m, f"boost{at}", times(waited, keys.boost), "modify", "score"
                )
                idle.append(Mux(scanned, moved(waited, 1), Mux(won, 0, waited)))
            best = self._best_rows(m, at, stages.delay(m, f"score{at}", score, "score", "rank"), ranked_row, ranking)
            columns += [Cat(Const(at, self._area_bits), each) for each in best]

        m.d.comb += [port.eq(column) for port, column in zip(self.columns, columns, strict=True)]
        m.d.comb += [self.rams["pool"].write.en.eq(learned), self.rams["pool"].write.data.eq(Cat(pool))]
        if keys.boost:
            write = self.rams["idle"].write
            m.d.comb += [write.en.eq(learned | (scanned & self.learn)), write.data.eq(Cat(idle))]
        return m

    def _walk(self, m: Module) -> tuple[Bits, Bits, Bits, Bits]:
        """The row to read, the area that it is read for, and whether that is to scan it or to learn."""
        keys, stages = self._keys, self._stages
        rows = keys.columns // keys.areas
        scanning, learning = Signal(name="next_scans"), Signal(name="next_learns")
        scan, winner = Position(m, "scan", rows, scanning), Position(m, "winner", keys.active, learning)
        ranked = register(m, "ranked", scanning & scan.last, stages.clocks("read", "end"), reset=True)
        # Two winners may share a word, so one is written before the next is read.
        written = register(m, "written", learning, stages.clocks("read", "modify"), reset=True)
        with m.FSM(name="pooler"):
            with m.State("idle"), m.If(self.start):
                m.next = "scan"
            with m.State("scan"):
                m.d.comb += scanning.eq(1)
                with m.If(scan.last):
                    m.next = "rank"
            with m.State("rank"), m.If(ranked):
                with m.If(self.learn):
                    m.next = "learn"
                with m.Else():
                    m.next = "done"
            with m.State("learn"):
                m.d.comb += learning.eq(1)
                m.next = "write"
            with m.State("write"), m.If(written):
                with m.If(winner.value == 0):
                    m.next = "done"
                with m.Else():
                    m.next = "learn"
            with m.State("done"):
                m.d.comb += self.done.eq(1)
                m.next = "idle"
        column = named(m, "winning_column", Array(self.columns)[winner.value])
        return (
            register(m, "row", Mux(scanning, scan.value, column[self._area_bits :])[: bits_for(rows)]),
            register(m, "area", Cat(column[: self._area_bits], 0)),
            register(m, "scanning", scanning, reset=True),
            register(m, "learning", learning, reset=True),
        )

    def _inputs_seen(self, m: Module, row: Bits) -> list[Bits]:
        """For each area, at the stage `modify`: whether each synapse of this row's column is to an active input."""
        size, areas = self._design.pool_size, self._keys.areas
        padded, seen = Cat(self.bits, Const(0, size * self._keys.thinning)), [list[Bits]() for _ in range(areas)]
        for synapse, masks in enumerate(self._design.pool_masks):
            row_masks = (Const((mask >> 1 + self._area_bits) % (1 << len(row)), len(row)) for mask in masks)
            run = self._stages.delay(m, f"run{synapse}", Cat((row & mask).xor() for mask in row_masks), "read", "fetch")
            for area in range(areas):
                flip = sum((mask & 2 * area + 1).bit_count() % 2 << bit for bit, mask in enumerate(masks))
                choices = Cat(padded[(each ^ flip) * size + synapse] for each in range(self._keys.thinning))
                seen[area].append(choices.bit_select(run, 1))
        return [self._stages.delay(m, f"sees{area}", Cat(seen[area]), "fetch", "modify") for area in range(areas)]

    def _best_rows(self, m: Module, area: int, score: Bits, row: Bits, valid: Bits) -> list[Bits]:
        """An area's best rows so far. A new one goes in behind those that are as good, and pushes the rest down."""
        share, entering = self._keys.active // self._keys.areas, Cat(score, 1)  # so that it beats an empty place
        scores = [held(f"best_score{area}_{place}", len(entering)) for place in range(share)]
        rows = [held(f"best_row{area}_{place}", len(row)) for place in range(share)]
        beats = [named(m, f"beats{area}_{place}", valid & (entering > scores[place])) for place in range(share)]
        for place in range(share):
            with m.If(self.start):
                m.d.sync += scores[place].eq(0)
            if place:
                with m.Elif(beats[place - 1]):
                    m.d.sync += [scores[place].eq(scores[place - 1]), rows[place].eq(rows[place - 1])]
            with m.Elif(beats[place]):
                m.d.sync += [scores[place].eq(entering), rows[place].eq(row)]
        return rows
