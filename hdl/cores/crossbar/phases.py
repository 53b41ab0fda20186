"""The phases of a tile's read and write, counted out in logic clocks."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.blocks.pipeline import named
from htmtwin.hdl.cores.crossbar.geometry import Tiles


class Phases(wiring.Component):
    """Two clocks after a pulse on `start_read` or `start_write`, that job begins on the rows that the tiles hold.

    A read wakes the tiles and zeroes their comparators, and then holds one more decision in each phase. In its last
    clocks `taking` points at each bit of the codes in turn, from the top. A write has its class `selected` for a phase
    before and after its lines are `driven`. Both end, as a reset does, with `clear`, whose last clock has `done`.
    `ready` is low while a row that is loaded would come too early. Every output is a flip-flop, because a glitch would
    be a pulse on a device.
    """

    def __init__(self, tiles: Tiles) -> None:
        self._tiles = tiles
        super().__init__(
            {
                "start_read": In(1),
                "start_write": In(1),
                **{name: Out(1, init=1) for name in ("ready", "read", "zero", "clear")},
                "hold": Out(tiles.converter_bits - 1),
                "taking": Out(tiles.converter_bits),
                **{name: Out(1) for name in ("wake", "selected", "driven", "done")},
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, tiles = Module(), self._tiles
        longest = max(tiles.zero_clocks, tiles.phase_clocks, tiles.pulse_clocks, tiles.clear_clocks)
        left = Signal(range(longest), name="clocks_left", init=tiles.clear_clocks - 1)
        decided, over = Signal.like(self.hold, name="decided"), named(m, "over", left == 0)
        with m.If(~over):
            m.d.sync += left.eq(left - 1)

        def go(state: str, clocks: int) -> None:
            m.next = state
            m.d.sync += left.eq(clocks - 1)

        with m.FSM(name="phase", init="clear") as fsm:
            with m.State("clear"), m.If(over):
                m.d.sync += self.ready.eq(1)
                m.next = "idle"
            with m.State("idle"):
                m.d.sync += self.ready.eq(~self.start_read & ~self.start_write)
                with m.If(self.start_read):
                    go("zero", tiles.zero_clocks)
                with m.Elif(self.start_write):
                    go("select", tiles.phase_clocks)
            with m.State("zero"), m.If(over):
                go("decide", tiles.phase_clocks)
            with m.State("decide"), m.If(over):
                m.d.sync += decided.eq(Mux(decided[-1], 0, decided << 1 | 1))
                with m.If(decided[-1]):
                    go("clear", tiles.clear_clocks)
                with m.Else():
                    go("decide", tiles.phase_clocks)
            with m.State("select"), m.If(over):
                go("pulse", tiles.pulse_clocks)
            with m.State("pulse"), m.If(over):
                go("discharge", tiles.phase_clocks)
            with m.State("discharge"), m.If(over):
                go("clear", tiles.clear_clocks)

        writing = fsm.ongoing("select") | fsm.ongoing("pulse") | fsm.ongoing("discharge")
        m.d.sync += [
            self.wake.eq(fsm.ongoing("zero") | fsm.ongoing("decide")),
            self.read.eq(~writing),
            self.zero.eq(~fsm.ongoing("decide")),
            self.hold.eq(decided),
            self.taking.eq(self.taking << 1 | (decided[-1] & (left == tiles.converter_bits - 1))),
            self.selected.eq(writing),
            self.driven.eq(fsm.ongoing("pulse")),
            self.clear.eq(fsm.ongoing("clear")),
            self.done.eq(fsm.ongoing("clear") & over),
        ]
        return m
