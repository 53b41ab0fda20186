"""The learned tree of coincidences."""

from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.hdl.pipeline import named, popcount, popcount_depth, ram, register, times, tree, tree_depth
from htmtwin.hdl.recognizer.counters import clamped_step, pack_rows
from htmtwin.hdl.recognizer.geometry import Geometry, Level
from htmtwin.hdl.recognizer.layouts import site_layout, unit_members
from htmtwin.hdl.streams import flow


class CodebookLevel(wiring.Component):
    """Finds the nearest of the entries under a patch's node, a patch a clock, `latency` clocks later.

    An entry is one counter per pixel, and its template is their signs. While `adapt` is high the winner's counters
    move toward the patch, a counter a clock; `adapted` pulses at the end, and the patch must hold still until then.
    """

    def __init__(self, geometry: Geometry, level: Level, codebook: Ints | None = None) -> None:
        self._geometry, self._level, self._pooler = geometry, level, geometry.design.pooler
        self._keeps_state = codebook is not None
        self._initial = np.zeros((level.depth, 1 << geometry.pixel_bits), dtype=np.int64)
        if codebook is not None:
            entries = codebook[level.first_entry : level.first_entry + level.size]
            self._initial[level.indexes, : self._pooler.patch_pixels] = entries
        self.latency = 2 + popcount_depth(self._pooler.patch_pixels - 1) + tree_depth(level.branches) + 1
        super().__init__(
            {
                "sites": In(flow(site_layout(geometry, level.parents))),
                "named": Out(flow(site_layout(geometry, level.size))),
                "adapt": In(1),
                "adapted": Out(1),
                "busy": Out(1),
                **unit_members(geometry),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        level, site, out = self._level, self.sites.payload, self.named
        pixels = self._pooler.patch_pixels
        signs = (self._initial[:, :pixels] >= 0).reshape(level.parents, -1, pixels)
        memories = [
            ram(m, f"templates{branch}", pixels, level.parents, pack_rows(signs[:, branch], 1))
            if level.parents > 1
            else Signal(pixels, name=f"template{branch}", init=pack_rows(signs[:, branch], 1)[0], reset_less=True)
            for branch in range(level.branches)
        ]
        templates = memories
        if level.parents > 1:
            reads = [memory.read_port() for memory in memories]
            m.d.comb += [read.addr.eq(site.node) for read in reads]
            templates = [read.data for read in reads]

        patch = register(m, "patch", site.patch)
        branch = self._nearest(m, templates, patch)
        parent = register(m, "parent", site.node, self.latency - 1)
        m.d.comb += [
            out.valid.eq(register(m, "valid", self.sites.valid, self.latency, reset=True)),
            out.done.eq(register(m, "done", self.sites.done, self.latency, reset=True)),
            out.payload.node.eq(register(m, "node", times(parent, level.branches) + branch)),
            out.payload.place.eq(register(m, "place", site.place, self.latency)),
            out.payload.patch.eq(register(m, "late_patch", patch, self.latency - 1)),
        ]

        entry, template, store = self._walk(m, register(m, "winner", Cat(branch, parent)), patch)
        for at, memory in enumerate(memories):
            chosen = register(m, f"store{at}", self.access.clear | (store & (entry[: level.branch_bits] == at)))
            if level.parents > 1:
                write = memory.write_port()
                m.d.comb += [write.addr.eq(entry[level.branch_bits :]), write.data.eq(template), write.en.eq(chosen)]
            else:
                with m.If(chosen):
                    m.d.sync += memory.eq(template)
        return m

    def _nearest(self, m: Module, templates: list[Any], patch: Signal) -> Any:
        """The branch at the least Hamming distance, the lowest on a tie."""
        centre = len(patch) // 2
        entrant = data.StructLayout({"branch": self._level.branch_bits, "distance": (len(patch) - 1).bit_length()})
        entrants = []
        for branch, template in enumerate(templates):
            differing = named(m, f"differing{branch}", template ^ patch)
            # A patch's centre is always blank, so an entry whose centre bit is still 1 has never won.
            unused = Const((1 << self._level.novelty) - 1, len(patch) - 1)
            marked = Mux(template[centre], unused, Cat(differing[:centre], differing[centre + 1 :]))
            distance = popcount(m, f"distance{branch}", register(m, f"marked{branch}", marked))
            entrants.append(
                named(m, f"entrant{branch}", Cat(Const(branch, self._level.branch_bits), distance)[: entrant.size])
            )

        def nearer(first: Any, second: Any) -> Any:
            return Mux(entrant(second).distance < entrant(first).distance, second, first)

        return entrant(tree(m, "nearest", entrants, nearer)).branch

    def _walk(self, m: Module, winner: Signal, patch: Signal) -> tuple[Signal, Signal, Signal]:
        """Rewrite each counter of one entry in turn, to adapt it or for a command, gathering its new template.

        Gives the entry, the template, and a pulse a clock before that is whole. Where reset keeps the state it does
        not stop a walk, which would leave counters and template at odds.
        """
        access, bits, pixels = self.access, self._pooler.bits, self._pooler.patch_pixels
        resets = not self._keeps_state
        walking, commanded, writing = (
            Signal(name=name, reset_less=self._keeps_state) for name in ("walking", "commanded", "writing")
        )
        entry = Signal(range(self._level.depth), reset_less=True)
        pixel = Signal(self._geometry.pixel_bits, reset_less=True)
        target, value = Signal.like(pixel, name="target"), Signal(bits, reset_less=True)
        last = named(m, "last", pixel == pixels - 1)
        m.d.sync += [pixel.eq(Mux(walking, pixel + 1, 0)), walking.eq(walking & ~last)]
        with m.If(self.select | (self.adapt & self.named.valid)):
            m.d.sync += [walking.eq(1), commanded.eq(self.select), writing.eq(access.write)]
            m.d.sync += [
                entry.eq(Mux(self.select, access.index, winner)),
                target.eq(access.part),
                value.eq(access.value),
            ]

        counters = ram(m, "counters", bits, self._initial.size, pack_rows(self._initial.reshape(-1, 1), bits))
        read, write = counters.read_port(), counters.write_port()
        m.d.comb += read.addr.eq(Cat(pixel, entry))
        before = register(m, "before", read.data).as_signed()
        ink = register(m, "ink", patch.bit_select(pixel, 1), 2)
        aimed = register(m, "aimed", pixel == target, 2)
        fetched = register(m, "fetched", walking, 2, reset=resets)
        moved, _ = clamped_step(m, "moved", before, ink & ~commanded, ~ink & ~commanded, 1)
        after = Signal(signed(bits), reset_less=True)
        m.d.sync += after.eq(Mux(access.clear, 0, Mux(commanded & writing & aimed, value, moved)))
        address = Mux(access.clear, access.index, Cat(register(m, "late_pixel", pixel, 2), entry))
        m.d.comb += [
            write.addr.eq(register(m, "write_address", address)),
            write.data.eq(after),
            write.en.eq(register(m, "storing", fetched | access.clear, reset=resets)),
        ]

        template = Signal(pixels, reset_less=True)
        with m.If(write.en):
            m.d.sync += template.eq(Cat(template[1:], ~after[-1]))
        with m.If(access.clear):
            m.d.sync += [template.eq(-1), entry.eq(access.index)]
        with m.If(fetched & aimed):
            m.d.sync += self.answer.payload.eq(before)
        store = register(m, "store", walking & last, 3, reset=resets)
        stored = register(m, "stored", store, reset=resets)
        m.d.comb += [self.answer.valid.eq(stored & commanded), self.adapted.eq(stored & ~commanded)]
        m.d.comb += self.busy.eq(register(m, "under_way", walking | fetched | write.en | stored))
        return entry, template, store
