"""Searching the learned tree of coincidences."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.arrays import Ints
from htmtwin.bits import pack_rows
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Stages, named, popcount, popcount_depth, ram, register, times, tree, tree_depth
from htmtwin.hdl.blocks.streams import flow
from htmtwin.hdl.cores.recognizer.entries import EntryCounters
from htmtwin.hdl.cores.recognizer.geometry import Geometry, Level
from htmtwin.hdl.cores.recognizer.layouts import site_layout


class CodebookLevel(wiring.Component):
    """Finds the nearest of the entries under a patch's node, a patch a clock.

    An entry is one counter per pixel, and its template is their signs. While `adapt` is high the winner's counters move
    toward the patch; `adapted` pulses at the end, and the patch must hold still until then. The templates are kept
    apart from the counters, so that a search reads one bit a pixel of every branch at once.
    """

    def __init__(self, geometry: Geometry, level: Level, codebook: Ints | None = None) -> None:
        self._level, self._pixels = level, geometry.design.pooler.patch_pixels
        self._entries = EntryCounters(geometry, level, codebook)
        super().__init__(
            {
                "sites": In(flow(site_layout(geometry, level.parents))),
                "matched": Out(flow(site_layout(geometry, level.size))),
                "adapt": In(1),
                "adapted": Out(1),
                "busy": Out(1),
                "control": geometry.addresses.port(level.name),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        level, site, out = self._level, self.sites.payload, self.matched
        count, choose = popcount_depth(self._pixels - 1), tree_depth(level.branches)
        stages = Stages(read=1, compare=1, count=count, choose=choose, number=1, out=1)

        patch = stages.delay(m, "patch", site.patch, "read", "compare")
        branch = self._nearest(m, [self._template(m, branch) for branch in range(level.branches)], patch)
        parent = stages.delay(m, "parent", site.node, "read", "number")
        m.d.comb += [
            out.valid.eq(stages.delay(m, "valid", self.sites.valid, "read", "out", reset=True)),
            out.done.eq(stages.delay(m, "done", self.sites.done, "read", "out", reset=True)),
            out.payload.node.eq(stages.delay(m, "node", times(parent, level.branches) + branch, "number", "out")),
            out.payload.place.eq(stages.delay(m, "place", site.place, "read", "out")),
            out.payload.patch.eq(stages.delay(m, "patch", patch, "compare", "out")),
        ]

        m.submodules.entries = entries = self._entries
        m.d.comb += [
            entries.adapt.eq(self.adapt & out.valid),
            entries.winner.eq(stages.delay(m, "winner", Cat(branch, parent), "number", "out")),
            entries.patch.eq(patch),
            self.adapted.eq(entries.adapted),
            self.busy.eq(entries.busy),
        ]
        wiring.connect(m, wiring.flipped(self.control), entries.control)
        return m

    def _template(self, m: Module, branch: int) -> Bits:
        """This branch's template under the site's node, at the `compare` stage. The first level's are registers."""
        level, entries = self._level, self._entries
        signs = (entries.initial[:, : self._pixels] >= 0).reshape(level.parents, -1, self._pixels)
        initial = pack_rows(signs[:, branch], 1)
        own = entries.store & (entries.entry[: level.branch_bits] == branch)
        store = register(m, f"store{branch}", self.control.access.clear | own)
        if level.parents == 1:
            template = Signal(self._pixels, name=f"template{branch}", init=initial[0], reset_less=True)
            with m.If(store):
                m.d.sync += template.eq(entries.template)
            return template
        templates = ram(m, f"templates{branch}", self._pixels, level.parents, initial)
        read, write = templates.read_port(), templates.write_port()
        m.d.comb += [read.addr.eq(self.sites.payload.node), read.en.eq(self.sites.valid)]
        m.d.comb += [
            write.addr.eq(entries.entry[level.branch_bits :]),
            write.data.eq(entries.template),
            write.en.eq(store),
        ]
        return read.data

    def _nearest(self, m: Module, templates: list[Bits], patch: Signal) -> Bits:
        """The branch at the least Hamming distance, the lowest on a tie."""
        centre, branch_bits = len(patch) // 2, self._level.branch_bits
        candidate = data.StructLayout({"branch": branch_bits, "distance": (len(patch) - 1).bit_length()})
        novelty = Const((1 << self._level.novelty) - 1, len(patch) - 1)
        candidates = []
        for branch, template in enumerate(templates):
            differing = named(m, f"differing{branch}", template ^ patch)
            # A patch's centre is always blank, so an entry whose centre bit is still 1 has never won.
            counted = Mux(template[centre], novelty, Cat(differing[:centre], differing[centre + 1 :]))
            distance = popcount(m, f"distance{branch}", register(m, f"counted{branch}", counted))
            candidates.append(
                named(m, f"candidate{branch}", Cat(Const(branch, branch_bits), distance)[: candidate.size])
            )

        def nearer(first: Bits, second: Bits) -> Bits:
            return Mux(candidate(second).distance < candidate(first).distance, second, first)

        return candidate(tree(m, "nearest", candidates, nearer)).branch
