"""Finding the outline pixels of a frame and cutting out their patches."""

import functools
import itertools
import operator
from collections.abc import Iterable

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Position, Stages, held, named, register
from htmtwin.hdl.blocks.streams import flow
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.cores.recognizer.layouts import extent_layout, site_layout
from htmtwin.hdl.interface import index_bits

# The slots that a row moves through, one on each `advance`. Its outline is found as it leaves DETECT, and its pixels
# are given while it is at CENTRE. It then goes on, as the upper part of later rows' patches.
ADDRESS, FETCH, LOWEST, DETECT, NEXT, CENTRE = range(6)

# The stages of a pixel. Its patch is cut in two steps: a run of `RUN` columns first, then the columns in that.
STAGES = Stages(choose=1, trim=1, out=1)
RUN = 4


class Scanner(wiring.Component):
    """After `start`, gives every outline pixel in raster order, one a clock, and then `sites.done`.

    Only the rows of the frame's `extent` are read, and each row's first pixel follows the last of the row before. Once
    `fetched` has pulsed the next frame may start, and it follows patch // 2 blank rows behind. So a scan takes a clock
    for each outline pixel, and one for each of those rows that has none. `scanned` pulses when it is over.

    While `paced` is high it gives only every `adapt_every`th pixel, waits for `resume` after each, and gives no `done`.
    `sites.payload` holds still between pixels.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._design = design = geometry.design
        super().__init__(
            {
                "start": In(1),
                "extent": In(extent_layout(geometry)),
                "fetched": Out(1),
                "scanned": Out(1),
                "paced": In(1),
                "resume": In(1),
                "read": Out(1),
                "row": Out(index_bits(design.image.height)),
                "ink": In(design.image.width),
                "sites": Out(flow(site_layout(geometry, 1))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        width, reach = self._design.image.width, self._design.pooler.patch // 2
        halted, any_remaining = Signal(name="halted"), Signal(name="any_remaining")
        advance = named(m, "advance", ~halted & ~any_remaining)
        in_frame, y = self._fetch(m, advance)

        rows = {slot: held(f"row{slot}", width) for slot in range(LOWEST, CENTRE + reach + 1)}
        outline = held("outline", width)
        with m.If(advance):
            m.d.sync += rows[LOWEST].eq(Mux(in_frame[FETCH], self.ink, 0))
            m.d.sync += [later.eq(earlier) for earlier, later in itertools.pairwise(rows.values())]
            row = rows[DETECT]
            m.d.sync += outline.eq((rows[DETECT + 1] | rows[DETECT - 1] | row << 1 | row >> 1) & ~row)

        # The leftmost candidate is chosen, and the rest remain. When none remains the next row takes over at once.
        chosen, remaining = held("chosen", width), held("remaining", width)
        found, ended = Signal(name="found"), Signal(name="ended")
        candidates = named(m, "candidates", Mux(any_remaining, remaining, outline))
        borrowed = named(m, "borrowed", (candidates - 1)[:width])
        several = Mux(any_remaining, _several(remaining), _several(outline))
        with m.If(~halted):
            m.d.sync += [
                chosen.eq(candidates & ~borrowed),
                remaining.eq(candidates & borrowed),
                any_remaining.eq(several & (any_remaining | in_frame[NEXT])),
                found.eq(any_remaining | (in_frame[NEXT] & outline.any())),
                ended.eq(~any_remaining & in_frame[CENTRE] & ~in_frame[NEXT]),
            ]

        taken = named(m, "taken", found & ~halted)
        due = Position(m, "skipped", self._design.pooler.adapt_every, taken, self.start).last
        m.d.sync += halted.eq((halted & ~self.resume) | (taken & self.paced & due))
        m.d.comb += self.scanned.eq(ended & ~halted)
        m.d.comb += self.sites.done.eq(STAGES.delay(m, "done", ended & ~self.paced, "choose", "out", reset=True))
        top_first = [rows[slot] for slot in range(CENTRE + reach, CENTRE - reach - 1, -1)]
        self._cut(m, top_first, chosen, y, taken & (~self.paced | due))
        return m

    def _fetch(self, m: Module, advance: Bits) -> tuple[Signal, Signal]:
        """Read the extent's rows. Gives which slots hold a row of a frame, and the number of the row at CENTRE."""
        in_frame, waiting = Signal(CENTRE + 1, name="in_frame"), Signal(name="waiting")
        y = [held(f"y{slot}", len(self.row)) for slot in range(CENTRE + 1)]
        at_bottom = named(m, "at_bottom", y[ADDRESS] == self.extent.bottom)
        m.d.comb += [self.read.eq(advance & in_frame[ADDRESS]), self.row.eq(y[ADDRESS])]
        m.d.sync += self.fetched.eq(self.read & at_bottom)
        with m.If(advance):
            m.d.sync += [later.eq(earlier) for earlier, later in itertools.pairwise(y)]
            m.d.sync += in_frame[FETCH:].eq(in_frame)
            with m.If(in_frame[ADDRESS]):
                m.d.sync += [y[ADDRESS].eq(y[ADDRESS] + 1), in_frame[ADDRESS].eq(~at_bottom)]
            with m.Elif(~in_frame[FETCH : self._design.pooler.patch // 2].any()):  # no patch may see two frames
                m.d.sync += [y[ADDRESS].eq(self.extent.top), in_frame[ADDRESS].eq(waiting), waiting.eq(0)]
        with m.If(self.start):
            m.d.sync += waiting.eq(1)
        return in_frame, y[CENTRE]

    def _cut(self, m: Module, rows: list[Signal], chosen: Signal, y: Signal, valid: Bits) -> None:
        """Give the patch around the one-hot column `chosen`."""
        side, site = len(rows), self.sites.payload
        patch, place = held("patch", side * side), held("place", site.place.shape())
        runs = {x: named(m, f"in_run{x // RUN}", chosen[x : x + RUN].any()) for x in range(0, len(chosen), RUN)}
        strips = []
        for at, row in enumerate(rows):
            padded = named(m, f"padded{at}", Cat(Const(0, side // 2), row, Const(0, side + RUN)))
            choices = (Mux(in_run, padded[x : x + RUN + side - 1], 0) for x, in_run in runs.items())
            strips.append(register(m, f"strip{at}", _any_of(choices)))
        x_bits = (Cat(bit for x, bit in enumerate(chosen) if x >> power & 1).any() for power in range(len(place.x)))
        x, y = STAGES.delay(m, "x", Cat(x_bits), "choose", "trim"), STAGES.delay(m, "y", y, "choose", "trim")

        trimming = STAGES.delay(m, "valid", valid, "choose", "trim", reset=True)
        with m.If(trimming):
            m.d.sync += patch.eq(Cat(strip.bit_select(x[: index_bits(RUN)], side) for strip in strips))
            m.d.sync += [place.x.eq(x), place.y.eq(y)]
        m.d.sync += self.sites.valid.eq(trimming)
        m.d.comb += [site.patch.eq(patch), site.place.eq(place)]


def _any_of(values: Iterable[Bits]) -> Bits:
    return functools.reduce(operator.or_, values)


def _several(bits: Bits) -> Bits:
    """Whether at least two bits are set, as a shallow tree."""
    if len(bits) == 1:
        return Const(0)
    low, high = bits[: len(bits) // 2], bits[len(bits) // 2 :]
    return _several(low) | _several(high) | (low.any() & high.any())
