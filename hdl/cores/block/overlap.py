"""The spatial pooler's first half: overlaps."""

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Position, held, line_delay, named, register, side_by_side, tree, tree_depth
from htmtwin.hdl.blocks.streams import flow
from htmtwin.hdl.cores.block.geometry import Geometry
from htmtwin.hdl.cores.block.layouts import overlaps_layout


class Overlap(wiring.Component):
    """Sums weight × pixel over each N×N block, and gives a group's overlaps during the blocks' last row of pixels.

    It stores one row of partial sums, and takes `latency` clocks. Pixels come in raster order and each belongs to one
    block, so it is added as it arrives and none is stored.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        design = geometry.design
        self._weights = design.pooler.weight_sets.sum(axis=0)
        # The sets add up to small integers: each bit that is ever set in one is a shifted copy of the pixel to add.
        ever_set = np.bitwise_or.reduce(self._weights, axis=0).tolist()
        self._terms = [
            (x, bit) for x, mask in enumerate(ever_set) for bit in range(mask.bit_length()) if mask >> bit & 1
        ]
        self.latency = 2 + tree_depth(len(self._terms))
        pixels = data.ArrayLayout(design.image.bits, design.lanes)
        super().__init__({"pixels": In(flow(pixels)), "overlaps": Out(flow(overlaps_layout(geometry)))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        geometry, design = self._geometry, self._geometry.design
        n, valid, done = design.pooler.n, self.pixels.valid, self.pixels.done

        beat = Position(m, "beat", design.image.width // design.lanes, valid, done)
        row_ends = named(m, "row_ends", valid & beat.last)
        part = Position(m, "part", geometry.group_beats, valid, done | row_ends)
        row = Position(m, "row", design.image.height, row_ends, done)
        y = Position(m, "y", n, row_ends, done)

        group = self._gather(m, part.value)
        connected = {}
        for x, bit in self._terms:
            by_row = Const(sum(int(weight >> bit & 1) << at for at, weight in enumerate(self._weights[:, x])), n)
            connected[x, bit] = register(m, f"weight_x{x}_b{bit}", by_row.bit_select(y.value, 1))
        row_sums = []
        for column in range(geometry.group_columns):
            terms = [Mux(connected[x, bit], group[column * n + x], 0).shift_left(bit) for x, bit in self._terms]
            row_sums.append(tree(m, f"column{column}", terms))

        to_sums = self.latency - 1
        group_ends = named(m, "group_ends", valid & (part.last | beat.last))
        summed = register(m, "summed", group_ends, to_sums, reset=True)
        bottom_row = register(m, "bottom_row", y.last | row.last, to_sums)
        totals = Signal(data.ArrayLayout(geometry.overlap_bits, geometry.group_columns), name="totals")
        if n > 1:
            # A block's last row is never added to, so only the sums of the others need to fit.
            bits = max(1, (int(self._weights[:-1].sum()) * design.image.max_pixel).bit_length())
            partial = line_delay(m, "partial", side_by_side(totals, bits), geometry.groups, summed)
            above = named(m, "above", Mux(register(m, "top_row", y.value == 0, to_sums), 0, partial))
            row_sums = [row_sum + above.word_select(column, bits) for column, row_sum in enumerate(row_sums)]
        m.d.comb += totals.eq(side_by_side(row_sums, geometry.overlap_bits))

        out, edges = self.overlaps, register(m, "edges", Cat(beat.last, row.last), self.latency)
        m.d.comb += [
            out.payload.eq(Cat(register(m, "whole_sums", totals), edges)),
            out.valid.eq(register(m, "complete", summed & bottom_row, reset=True)),
            out.done.eq(register(m, "frame_done", done, self.latency, reset=True)),
        ]
        return m

    def _gather(self, m: Module, part: Bits) -> list[Bits]:
        """A group's pixels, a clock after its last beat; those past the image's edge are 0."""
        geometry, design = self._geometry, self._geometry.design
        group: list[Bits] = [Const(0)] * geometry.group_pixels
        for index in range(geometry.group_beats * design.lanes):
            if not self._weights[:, index % design.pooler.n].any():
                continue
            beat, lane = divmod(index, design.lanes)
            group[index] = pixel = held(f"pixel{index}", design.image.bits)
            value = self.pixels.payload[lane]
            # No need to wait for `valid`: a slot is loaded until its beat has come, and `part` then moves on.
            past_the_edge = index >= geometry.last_group_pixels
            if beat == geometry.group_beats - 1:
                m.d.sync += pixel.eq(Mux(part == beat, value, 0) if past_the_edge else value)
                continue
            with m.If(part == beat):
                m.d.sync += pixel.eq(value)
            if past_the_edge:
                with m.If(part == 0):
                    m.d.sync += pixel.eq(0)
        return group
