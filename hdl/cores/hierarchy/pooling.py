"""Summing a level's beliefs over regions, and taking the sums' roots."""

import itertools

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.design.hierarchy_integer import POOLING_STEPS, Layer
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Position, Stages, ram, register
from htmtwin.hdl.blocks.streams import flow
from htmtwin.hdl.cores.hierarchy.geometry import Geometry
from htmtwin.hdl.cores.hierarchy.level import beliefs_port
from htmtwin.hdl.cores.hierarchy.parameters import READ_LATENCY, read_port
from htmtwin.hdl.cores.hierarchy.pieces import looked_up

AXES = ("row", "column")
STAGES = Stages(locate=1, read=1, fetch=1, write=1, out=1)


class Pooler(wiring.Component):
    """Adds each belief to the sums of up to four regions. Once they are whole and it `may_drain`, it sends them out.

    Neighbouring regions are in different RAMs, so all four are added to in one clock. Draining takes a clock a sum
    and leaves zeros, as a silent drain does after reset. It is `drained` from then until `start`.
    """

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        super().__init__(
            {
                "start": In(1),
                "beliefs": In(beliefs_port(layer)),
                "may_drain": In(1),
                "drained": Out(1),
                "sums": Out(flow(layer.widths.table_bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layer, belief = self._layer, self.beliefs.payload
        walking, sending = Signal(), Signal()
        group = Position(m, "group", layer.level.groups, walking)
        column = Position(m, "column", layer.regions[1], walking & group.last)
        row = Position(m, "row", layer.regions[0], walking & group.last & column.last)
        last = group.last & column.last & row.last
        with m.FSM(init="wipe"):
            with m.State("wipe"):
                m.d.comb += walking.eq(1)
                with m.If(last):
                    m.next = "drained"
            with m.State("drained"):
                m.d.comb += self.drained.eq(1)
                with m.If(self.start):
                    m.next = "add"
            with m.State("add"), m.If(self.beliefs.done):
                m.next = "wait"
            with m.State("wait"), m.If(self.may_drain):
                m.next = "drain"
            with m.State("drain"):
                m.d.comb += [walking.eq(1), sending.eq(1)]
                with m.If(last):
                    m.next = "drained"

        sides = [
            [self._side(m, axis, parity, region.value, walking) for parity in range(min(2, layer.regions[axis]))]
            for axis, region in enumerate((row, column))
        ]
        group_at = STAGES.delay(m, "group", Mux(walking, group.value, belief.group), "locate", "read")
        adding = STAGES.delay(m, "adding", self.beliefs.valid, "locate", "read", reset=True)
        draining = STAGES.delay(m, "walking", walking, "locate", "read")
        emptying = STAGES.delay(m, "walking", draining, "read", "write")
        value = STAGES.delay(m, "belief", belief.value, "locate", "read")
        downs = [
            STAGES.delay(m, f"down{at}", _times(value, share), "read", "fetch")
            for at, (_, share, _) in enumerate(sides[0])
        ]
        acrosses = [STAGES.delay(m, f"across{at}", share, "read", "fetch") for at, (_, share, _) in enumerate(sides[1])]
        drained = Const(0)
        for y, x in itertools.product(range(len(sides[0])), range(len(sides[1]))):
            (row_at, _, row_due), (column_at, _, column_due), name = sides[0][y], sides[1][x], f"sums{y}{x}"
            addr = Cat(group_at, column_at, row_at)
            sums = ram(m, name, layer.sum_bits, 1 << len(addr))
            read, write = sums.read_port(), sums.write_port()
            old = STAGES.delay(m, f"{name}_old", read.data, "fetch", "write")
            part = STAGES.delay(m, f"{name}_part", _times(downs[y], acrosses[x]), "fetch", "write")
            m.d.comb += [
                read.addr.eq(addr),
                read.en.eq((adding | draining) & row_due & column_due),
                write.addr.eq(STAGES.delay(m, f"{name}_addr", addr, "read", "write")),
                write.en.eq(STAGES.delay(m, f"{name}_writing", read.en, "read", "write", reset=True)),
                write.data.eq(Mux(emptying, 0, old + part)),
            ]
            drained |= Mux(write.en, old, 0)
        m.d.comb += [
            self.sums.payload.eq(STAGES.delay(m, "sum", drained[layer.root_shift :], "write", "out")),
            self.sums.valid.eq(STAGES.delay(m, "sending", sending, "locate", "out", reset=True)),
            self.sums.done.eq(STAGES.delay(m, "last", sending & last, "locate", "out", reset=True)),
        ]
        return m

    def _side(self, m: Module, axis: int, parity: int, walked: Bits, walking: Bits) -> tuple[Bits, Bits, Bits]:
        """Of the even or the odd regions along an axis: which is meant, the node's share in it, and whether any is."""
        name, node = f"{AXES[axis]}{parity}", self.beliefs.payload.place[AXES[axis]]
        shares = [each[parity::2] for each in self._layer.shares(axis)]
        share = looked_up(m, f"{name}_node_share", [max(each) for each in shares], node)
        region = looked_up(m, f"{name}_node_region", [each.index(max(each)) for each in shares], node)
        index = Mux(walking, walked[1:], region)[: (len(shares[0]) - 1).bit_length()]
        due = Mux(walking, walked[0] == parity, share.any())
        return (
            STAGES.delay(m, f"{name}_index", index, "locate", "read") if len(index) else index,
            STAGES.delay(m, f"{name}_share", share, "locate", "read"),
            STAGES.delay(m, f"{name}_due", due, "locate", "read"),
        )


def _times(value: Bits, share: Bits) -> Bits:
    """A product by 0 to 4, which needs no multiplier."""
    low = Mux(share[0], value, 0) + Mux(share[1:2], value.shift_left(1), 0)
    return Mux(share[2:], value.shift_left(2), low)[: len(value) + POOLING_STEPS.bit_length() - 1]


class Roots(wiring.Component):
    """Looks each level's sums up in its table. The levels must take turns, from the lowest.

    They can then share one RAM, and the top node gets their beliefs in order.
    """

    def __init__(self, geometry: Geometry) -> None:
        widths = geometry.design.integer
        super().__init__(
            {
                "sums": In(flow(widths.table_bits)).array(len(geometry.design.pooled_layers)),
                "table": Out(read_port(geometry.units["roots"])),
                "pooled": Out(flow(widths.bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for level, sums in enumerate(self.sums):
            with m.If(sums.valid):
                m.d.comb += [self.table.en.eq(1), self.table.addr.eq(Cat(sums.payload, Const(level, 2)))]
        m.d.comb += [
            self.pooled.valid.eq(register(m, "valid", self.table.en, READ_LATENCY, reset=True)),
            self.pooled.done.eq(register(m, "done", self.sums[-1].done, READ_LATENCY, reset=True)),
            self.pooled.payload.eq(self.table.data[0]),
        ]
        return m
