"""The clock phases of a tile's read and write."""

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.blocks.pipeline import Position
from htmtwin.hdl.cores.crossbar.geometry import Tiles


class Phases(wiring.Component):
    """A pulse on `start_read` takes converter_bits + 2 clocks, and one on `start_write` pulse_clocks + 5.

    A read zeroes the comparators with the rows on, and then holds one more decision each clock; `converted` marks the
    clock at whose end the codes are valid. A write has its class `selected`, and its lines `driven`, before the rows go
    on and until after they are off. Both end with a clock at rest, marked by `done`. Every output is a flip-flop,
    because a glitch would be a pulse on a device.
    """

    def __init__(self, tiles: Tiles) -> None:
        self._tiles = tiles
        flags = ("rows_on", "selected", "driven", "converted", "busy", "done")
        super().__init__(
            {
                "start_read": In(1),
                "start_write": In(1),
                "read": Out(1, init=1),
                "zero": Out(1, init=1),
                "hold": Out(tiles.converter_bits - 1),
                **{name: Out(1) for name in flags},
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pulsing = Signal(name="pulsing")
        pulse = Position(m, "pulse", self._tiles.pulse_clocks, pulsing)
        with m.FSM(name="phase") as fsm:
            with m.State("idle"):
                with m.If(self.start_read):
                    m.next = "zero"
                with m.Elif(self.start_write):
                    m.next = "select"
            with m.State("zero"):
                m.next = "sign"
            with m.State("sign"):
                m.next = "decide"
            with m.State("decide"), m.If(self.hold[-2]):
                m.next = "rest"
            with m.State("select"):
                m.next = "charge"
            with m.State("charge"):
                m.next = "pulse"
            with m.State("pulse"), m.If(pulse.last):
                m.next = "close"
            with m.State("close"):
                m.next = "discharge"
            with m.State("discharge"):
                m.next = "rest"
            with m.State("rest"):
                m.next = "idle"

        deciding = fsm.ongoing("sign") | fsm.ongoing("decide")
        driving = fsm.ongoing("charge") | pulsing | fsm.ongoing("close")
        writing = fsm.ongoing("select") | driving | fsm.ongoing("discharge")
        m.d.comb += pulsing.eq(fsm.ongoing("pulse"))
        m.d.sync += [
            self.read.eq(~writing),
            self.zero.eq(~deciding),
            self.hold.eq(0),
            self.rows_on.eq(fsm.ongoing("zero") | deciding | pulsing),
            self.selected.eq(writing),
            self.driven.eq(driving),
            self.converted.eq(fsm.ongoing("decide") & self.hold[-2]),
            self.busy.eq(~fsm.ongoing("idle")),
            self.done.eq(fsm.ongoing("rest")),
        ]
        with m.If(fsm.ongoing("decide")):
            m.d.sync += self.hold.eq(self.hold << 1 | 1)
        return m
