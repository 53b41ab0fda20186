"""Scoring a node's children against the coincidences, a word of them in each clock."""

from amaranth.hdl import Cat, Const, Module, Mux, Shape, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.design.hierarchy_integer import Layer
from htmtwin.hdl.aliases import Members
from htmtwin.hdl.blocks.pipeline import Stages, held, larger, named, tree, tree_depth
from htmtwin.hdl.cores.hierarchy.geometry import Geometry, ParameterUnit
from htmtwin.hdl.cores.hierarchy.pieces import dot, dot_depth, place_layout, saturated
from htmtwin.hdl.cores.hierarchy.scanner import window_layout
from htmtwin.hdl.interface import index_bits


def evidence_layout(layer: Layer) -> data.StructLayout:
    """The address of a child's evidence for a group."""
    return data.StructLayout({"group": index_bits(layer.groups_below), "place": place_layout(layer.inputs)})


def evidence_port(layer: Layer) -> wiring.Signature:
    """As the matcher sees it: `value` comes a clock after `en`."""
    return wiring.Signature({"en": Out(1), "addr": Out(evidence_layout(layer)), "value": In(layer.child_bits)})


def _members(layer: Layer, unit: ParameterUnit, score: Shape) -> Members:
    """`load` takes the `window`. A `word` is matched with it while `valid`; `first` marks a coincidence's first."""
    return {
        "load": In(1),
        "window": In(window_layout(layer)),
        "valid": In(1),
        "first": In(1),
        "word": In(data.ArrayLayout(unit.shape, unit.lanes)),
        "score": Out(score),
    }


class PatchMatcher(wiring.Component):
    """Level 1. `score` is the largest dot product of the patch with a word's coincidences, `latency` clocks later.

    With fewer multipliers than pixels a coincidence takes several words, and the score is whole after the last. The
    patch then rotates past the multipliers, so that none needs a wide multiplexer.
    """

    def __init__(self, geometry: Geometry, layer: Layer, unit: ParameterUnit) -> None:
        self._layer, self._lanes, self._members = layer, geometry.patch_lanes, geometry.patch_members
        self._words = unit.arrays[0].row_words
        combine = 1 if self._words > 1 else tree_depth(self._members)  # add the words up, or find the best member
        self._stages = Stages(multiply=dot_depth(self._lanes), combine=combine, out=1)
        self.latency = self._stages.clocks("multiply", "out")
        most = layer.children * ((1 << layer.child_bits) - 1) << (unit.shape.width - 1)
        super().__init__(_members(layer, unit, Shape.cast(range(-most, most))))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layer, lanes = self._layer, self._lanes
        patch = [held(f"pixel{at}", layer.child_bits) for at in range(self._words * lanes)]
        padded = [*self.window.children, *[Const(0)] * (len(patch) - layer.children)]
        with m.If(self.load):
            m.d.sync += [pixel.eq(value) for pixel, value in zip(patch, padded, strict=True)]
        if self._words > 1:
            with m.If(self.valid):
                m.d.sync += [pixel.eq(patch[(at + lanes) % len(patch)]) for at, pixel in enumerate(patch)]
        sums = [
            dot(m, f"member{member}", ((patch[at], self.word[member * lanes + at]) for at in range(lanes)))
            for member in range(self._members)
        ]
        if self._words > 1:
            total = held("total", self.score.shape())
            m.d.sync += total.eq(
                Mux(self._stages.delay(m, "first", self.first, "multiply", "combine"), 0, total) + sums[0]
            )
            sums = [total]
        m.d.comb += self.score.eq(tree(m, "best", sums, larger))
        return m


class TupleMatcher(wiring.Component):
    """An upper level. `score` is the children's evidence for the groups that a word names, `latency` clocks later.

    An entry past the groups names a blank child, for which the evidence is the strength that the child lacks.
    `strength` is the node's own, and is in step with `score`.
    """

    def __init__(self, layer: Layer, unit: ParameterUnit) -> None:
        self._layer = layer
        self._stages = Stages(read=1, fetch=1, choose=1, add=tree_depth(layer.children), out=1)
        self.latency = self._stages.clocks("read", "out")
        score = Shape.cast(range(layer.children * ((1 << layer.child_bits) - 1) + 1))
        more = {"evidence": Out(evidence_port(layer)).array(layer.children), "strength": Out(layer.child_bits)}
        super().__init__(_members(layer, unit, score) | more)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layer, level, corner, stages = self._layer, self._layer.level, self.window.corner, self._stages
        strengths = held("strengths", self.window.children.shape())
        rows, columns = (
            [held(f"{axis}{at}", corner[axis].shape()) for at in range(level.field)] for axis in ("row", "column")
        )
        with m.If(self.load):
            m.d.sync += strengths.eq(self.window.children)
            for axis, places in (("row", rows), ("column", columns)):
                m.d.sync += [place.eq(corner[axis] + at * level.spacing) for at, place in enumerate(places)]

        terms = []
        for child, (port, entry, strength) in enumerate(zip(self.evidence, self.word, strengths, strict=True)):
            names_blank = named(m, f"names_blank{child}", entry >= layer.groups_below)
            # A child of no strength wrote no evidence, so its words are left from another frame.
            m.d.comb += [port.en.eq(self.valid & ~names_blank & strength.any()), port.addr.group.eq(entry)]
            m.d.comb += port.addr.place.eq(Cat(columns[child % level.field], rows[child // level.field]))
            stored = stages.delay(m, f"stored{child}", port.value, "fetch", "choose")
            is_stored = stages.delay(m, f"is_stored{child}", port.en, "read", "choose")
            lacking = stages.delay(m, f"lacking{child}", Mux(names_blank, ~strength, 0), "read", "choose")
            terms.append(stages.delay(m, f"evidence{child}", Mux(is_stored, stored, lacking), "choose", "add"))
        m.d.comb += self.score.eq(tree(m, "sum", terms))

        # The strengths go through their adders first and then wait, so they take as long as the evidence.
        total = tree(m, "strength_sum", list(strengths)).shift_right(layer.strength_shift)
        strength = saturated(m, "node_strength", total, unsigned(layer.child_bits))
        m.d.comb += self.strength.eq(stages.delay(m, "strength", strength, "read", "add"))
        return m
