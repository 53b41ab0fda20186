"""What a level reads: the frame's pixels, or the merged output of the level below."""

import math

from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import In, Out

from htmtwin.design.hierarchy_integer import Layer
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Position, Stages, held, larger, named, ram
from htmtwin.hdl.blocks.streams import FLAGS, flow, pixels_layout
from htmtwin.hdl.cores.hierarchy.level import beliefs_port, nodes_port
from htmtwin.hdl.cores.hierarchy.matchers import evidence_layout, evidence_port
from htmtwin.hdl.cores.hierarchy.pieces import looked_up, place_layout
from htmtwin.hdl.cores.hierarchy.scanner import CHILD_STAGES, children_port
from htmtwin.hdl.interface import Interface

FRAMES = 2

# How a value from the level below is merged into the greatest so far. A belief's root is looked up while it waits.
STRENGTH_STAGES = Stages(read=1, write=1)
EVIDENCE_STAGES = Stages(read=1, fetch=1, write=1)


class PixelBuffer(wiring.Component):
    """Stores two frames, and offers each one's flags once it is whole. Taking them drops that frame.

    Level 1 reads a pixel many times and takes far longer than a frame takes to come in, so it reads from here.
    """

    def __init__(self, layer: Layer, interface: Interface) -> None:
        self._layer, self._lanes = layer, interface.design.lanes
        super().__init__(
            {
                "pixels": In(flow(pixels_layout(interface))),
                "flags": In(FLAGS),
                "waiting": Out(stream.Signature(FLAGS)),
                "children": In(children_port(layer)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        (height, width), lanes, pixels, children = self._layer.inputs, self._lanes, self.pixels, self.children
        m.submodules.infos = infos = SyncFIFO(width=FLAGS.size, depth=FRAMES)
        m.d.comb += [infos.w_en.eq(pixels.done), infos.w_data.eq(self.flags)]
        wiring.connect(m, infos.r_stream, wiring.flipped(self.waiting))
        newest = Position(m, "newest", FRAMES, pixels.done)
        oldest = Position(m, "oldest", FRAMES, self.waiting.valid & self.waiting.ready)

        beat = Position(m, "beat", width // lanes, pixels.valid, pixels.done)
        row = Position(m, "row", height, pixels.valid & beat.last, pixels.done)
        frames = ram(m, "frames", pixels.payload.shape().size, FRAMES << (len(beat.value) + len(row.value)))
        write, read = frames.write_port(), frames.read_port()
        m.d.comb += [write.addr.eq(Cat(beat.value, row.value, newest.value)), write.data.eq(pixels.payload)]
        m.d.comb += write.en.eq(pixels.valid)

        column = children.place.column
        word = looked_up(m, "word", [x // lanes for x in range(width)], column)
        lane = CHILD_STAGES.delay(
            m, "lane", looked_up(m, "lane", [x % lanes for x in range(width)], column), "request", "fetch"
        )
        m.d.comb += [
            read.addr.eq(CHILD_STAGES.delay(m, "addr", Cat(word, children.place.row, oldest.value), "request", "read")),
            read.en.eq(CHILD_STAGES.delay(m, "reading", children.en, "request", "read")),
            children.value.eq(
                CHILD_STAGES.delay(m, "pixel", Array(pixels.payload.shape()(read.data))[lane], "fetch", "arrive")
            ),
            children.rows.eq(height),
        ]
        return m


class EvidenceMap(wiring.Component):
    """The children of `layer`: in each square of the nodes `below`, the greatest strength and root of each belief.

    The evidence has a read port for each child of a node, which makes as many copies of its RAM. The first node
    of a square overwrites what it finds, so neither RAM needs clearing between frames.
    """

    def __init__(self, below: Layer, layer: Layer) -> None:
        self._below, self._layer = below, layer
        super().__init__(
            {
                "start": In(1),
                "nodes": In(nodes_port(below)),
                "beliefs": In(beliefs_port(below)),
                "children": In(children_port(layer)),
                "evidence": In(evidence_port(layer)).array(layer.children),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._merge_evidence(m, self._merge_strengths(m))
        self._count_rows(m)
        return m

    def _square(self, m: Module, name: str, place: Bits) -> Bits:
        """The child that a node below belongs to."""
        square, merge = Signal(place_layout(self._layer.inputs), name=name), self._layer.level.merge
        for axis, count in zip(("row", "column"), self._below.nodes, strict=True):
            m.d.comb += square[axis].eq(
                looked_up(m, f"{name}_{axis}", [at // merge for at in range(count)], place[axis])
            )
        return square

    def _merge_strengths(self, m: Module) -> Bits:
        """Gives whether the node whose beliefs are arriving is the first of its square to have any."""
        layer, node, children = self._layer, self.nodes.payload, self.children
        square = self._square(m, "node_square", node.place)
        strengths = ram(m, "strengths", layer.child_bits, 1 << square.shape().size)
        write, old, read = strengths.write_port(), strengths.read_port(), strengths.read_port()
        later = [
            looked_up(m, f"later_{axis}", [int(at % layer.level.merge > 0) for at in range(count)], node.place[axis])
            for axis, count in zip(("row", "column"), self._below.nodes, strict=True)
        ]
        m.d.comb += [old.addr.eq(square), old.en.eq(self.nodes.valid)]
        square_begun = STRENGTH_STAGES.delay(m, "square_begun", Cat(later).any(), "read", "write")
        before = named(m, "strength_before", Mux(square_begun, old.data, 0))
        strength = STRENGTH_STAGES.delay(m, "strength", node.strength, "read", "write")
        m.d.comb += [
            write.en.eq(STRENGTH_STAGES.delay(m, "node_valid", self.nodes.valid, "read", "write", reset=True)),
            write.addr.eq(STRENGTH_STAGES.delay(m, "square", square, "read", "write")),
            write.data.eq(larger(before, strength)),
            read.addr.eq(CHILD_STAGES.delay(m, "child_addr", children.place, "request", "read")),
            read.en.eq(CHILD_STAGES.delay(m, "reading_child", children.en, "request", "read")),
            children.value.eq(CHILD_STAGES.delay(m, "child", read.data, "fetch", "arrive")),
        ]
        first = held("first")
        with m.If(strength.any()):
            m.d.sync += first.eq(before == 0)
        return first

    def _merge_evidence(self, m: Module, first: Bits) -> None:
        layer, belief = self._layer, self.beliefs.payload
        addr = Signal(evidence_layout(layer))
        m.d.comb += [addr.group.eq(belief.group), addr.place.eq(self._square(m, "belief_square", belief.place))]
        evidence = ram(m, "evidence_words", layer.child_bits, 1 << addr.shape().size)
        write, old = evidence.write_port(), evidence.read_port()
        m.d.comb += [old.addr.eq(addr), old.en.eq(self.beliefs.valid)]
        before = EVIDENCE_STAGES.delay(m, "old_evidence", Mux(first, 0, old.data), "fetch", "write")
        roots = [math.isqrt(value) for value in range(1 << layer.widths.bits)]
        root = looked_up(m, "root", roots, EVIDENCE_STAGES.delay(m, "belief", belief.value, "read", "fetch"))
        root = EVIDENCE_STAGES.delay(m, "root", root, "fetch", "write")
        m.d.comb += [
            write.en.eq(EVIDENCE_STAGES.delay(m, "belief_valid", self.beliefs.valid, "read", "write", reset=True)),
            write.addr.eq(EVIDENCE_STAGES.delay(m, "evidence_addr", addr, "read", "write")),
            write.data.eq(larger(before, root)),
        ]
        for port in self.evidence:
            read = evidence.read_port()
            m.d.comb += [read.en.eq(port.en), read.addr.eq(port.addr), port.value.eq(read.data)]

    def _count_rows(self, m: Module) -> None:
        """A row is complete once its last node has come, and the beliefs that were then arriving have too."""
        (height, width), merge, place = self._below.nodes, self._layer.level.merge, self.nodes.payload.place
        ends = [int((row + 1) % merge == 0 or row == height - 1) for row in range(height)]
        seen = Signal.like(self.children.rows, name="rows_seen")
        with m.If(self.nodes.valid & (place.column == width - 1) & looked_up(m, "ends_row", ends, place.row)):
            m.d.sync += seen.eq(seen + 1)
        with m.If(~self.beliefs.valid):
            m.d.sync += self.children.rows.eq(seen)
        with m.If(self.start):
            m.d.sync += [seen.eq(0), self.children.rows.eq(0)]
