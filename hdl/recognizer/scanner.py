"""Finding the outline pixels of a frame and cutting out their patches."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.interface import index_bits
from htmtwin.hdl.pipeline import Position, named, register
from htmtwin.hdl.recognizer.geometry import Geometry
from htmtwin.hdl.recognizer.layouts import site_layout
from htmtwin.hdl.streams import flow

# A patch is cut in two steps: a run of this many columns is chosen first, then a column in it.
RUN = 4
# Rows on their way from the frame buffer to the lowest row of the patch.
FETCHED = 2


class Scanner(wiring.Component):
    """After `start`, gives every outline pixel in raster order, one a clock, and pulses `finished`.

    A scan takes outline pixels + height + patch // 2 + 3 clocks. While `paced` is high it gives only every
    `adapt_every`th pixel, and waits for `resume` after each. `close` puts the `done` that ends a pass behind the
    pixels. `sites.payload` holds still between pixels.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._design = design = geometry.design
        super().__init__(
            {
                "start": In(1),
                "finished": Out(1),
                "paced": In(1),
                "resume": In(1),
                "close": In(1),
                "read": Out(1),
                "row": Out(index_bits(design.image.height)),
                "ink": In(design.image.width),
                "sites": Out(flow(site_layout(geometry, 1))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        (height, width), side = self._design.image.shape, self._design.pooler.patch
        reach = side // 2
        running, halted, any_left = Signal(), Signal(), Signal()
        advance = named(m, "advance", running & ~halted & ~any_left)
        issue = named(m, "issue", any_left & ~halted)

        # Which stages hold a row of the frame, from the buffer's address down to the patch's centre.
        loaded = Signal(1 + FETCHED + reach + 1)
        fetch = Position(m, "fetch", height, advance & loaded[0])
        y = Position(m, "y", height, advance & loaded[-1])
        m.d.comb += [self.read.eq(advance), self.row.eq(fetch.value), self.finished.eq(advance & y.last)]

        rows = [Signal(width, name=f"row{row}") for row in range(side + 1)]  # top first; the last is not yet in view
        above, centre, below = rows[reach : reach + 3]
        outline = named(m, "outline", Mux(loaded[-2], (above | below | centre << 1 | centre >> 1) & ~centre, 0)[:width])
        left = Signal(width, reset_less=True)
        below_first = named(m, "below_first", (left - 1)[:width])
        rest = named(m, "rest", left & below_first)
        with m.If(advance):
            m.d.sync += [
                row.eq(following) for row, following in zip(rows, [*rows[1:], Mux(loaded[1], self.ink, 0)], strict=True)
            ]
            m.d.sync += [loaded.eq(Cat(loaded[0] & ~fetch.last, loaded)), running.eq(~y.last)]
            m.d.sync += [left.eq(outline), any_left.eq(outline.any())]
        skipped = Position(m, "skipped", self._design.pooler.adapt_every, issue, self.start)
        with m.If(issue):
            m.d.sync += [left.eq(rest), any_left.eq(rest.any()), halted.eq(self.paced & skipped.last)]
        with m.If(self.resume):
            m.d.sync += halted.eq(0)
        with m.If(self.start):
            m.d.sync += [running.eq(1), loaded[0].eq(1)]

        self._cut(
            m, rows[:side], register(m, "chosen", left & ~below_first), y.value, issue & (~self.paced | skipped.last)
        )
        return m

    def _cut(self, m: Module, rows: list[Signal], chosen: Signal, y: Any, issue: Any) -> None:
        """The patch around the one-hot column `chosen`. That is a clock after `issue`, before the rows can move."""
        side, site = len(rows), self.sites.payload
        runs = {x: named(m, f"run{x // RUN}", chosen[x : x + RUN].any()) for x in range(0, len(chosen), RUN)}
        strips = []
        for at, row in enumerate(rows):
            padded = named(m, f"padded{at}", Cat(Const(0, side // 2), row, Const(0, side + RUN)))
            choices = (Mux(in_run, padded[x : x + RUN + side - 1], 0) for x, in_run in runs.items())
            strips.append(register(m, f"strip{at}", _any_of(choices)))
        x_bits = (
            Cat(bit for x, bit in enumerate(chosen) if x >> place & 1).any() for place in range(len(site.place.x))
        )
        x, late_y = register(m, "x", Cat(x_bits)), register(m, "late_y", y)

        cut = register(m, "cut", issue, 2, reset=True)
        m.d.sync += [self.sites.valid.eq(cut), self.sites.done.eq(register(m, "closing", self.close, 2, reset=True))]
        with m.If(cut):
            m.d.sync += site.patch.eq(Cat(strip.bit_select(x[: index_bits(RUN)], side) for strip in strips))
            m.d.sync += [site.place.x.eq(x), site.place.y.eq(late_y)]


def _any_of(values: Iterable[Any]) -> Any:
    return functools.reduce(operator.or_, values)
