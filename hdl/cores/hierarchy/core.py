"""The integer hierarchy's blocks, wired together."""

import itertools
from collections.abc import Mapping

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import connect, flipped

from htmtwin.arrays import Ints
from htmtwin.design.hierarchy_integer import IntegerHierarchyDesign
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.control import ControlPort
from htmtwin.hdl.blocks.framer import Framer
from htmtwin.hdl.blocks.pipeline import has_room, held, named, times
from htmtwin.hdl.blocks.results import ResultSender
from htmtwin.hdl.blocks.sparse_trace import show_entries
from htmtwin.hdl.blocks.streams import FLAGS, core_signature, is_malformed
from htmtwin.hdl.cores.hierarchy.children import FRAMES, EvidenceMap, PixelBuffer
from htmtwin.hdl.cores.hierarchy.geometry import Geometry
from htmtwin.hdl.cores.hierarchy.level import Level
from htmtwin.hdl.cores.hierarchy.margins import PairwiseMargins
from htmtwin.hdl.cores.hierarchy.parameters import ParameterMemory
from htmtwin.hdl.cores.hierarchy.pooling import Pooler, Roots
from htmtwin.hdl.cores.hierarchy.top_node import TopNode
from htmtwin.hdl.interface import Interface

RESULTS = 2  # also the frames in flight: one in the levels and one in the top node


class HierarchyCore(wiring.Component):
    """The hierarchy, which only infers. With `state` it starts from that, and reset keeps the parameters.

    pixels → level → (evidence → level)…, each level → pooler → roots → top node → margins → results.
    """

    level_stage, pooler_stage, top_node_stage, margins_stage = Level, Pooler, TopNode, PairwiseMargins

    @staticmethod
    def interface_of(design: IntegerHierarchyDesign) -> Interface:
        return Geometry(design).interface()

    def __init__(self, design: IntegerHierarchyDesign, state: Mapping[str, Ints] | None = None) -> None:
        geometry = Geometry(design)
        interface, layers = geometry.interface(), geometry.design.layers
        self._layers = layers
        self.framer = Framer(interface)
        self.buffer = PixelBuffer(layers[0], interface)
        self.levels = {layer.name: self.level_stage(geometry, layer) for layer in layers}
        self.maps = {layer.name: EvidenceMap(below, layer) for below, layer in itertools.pairwise(layers)}
        self.poolers = {layer.name: self.pooler_stage(layer) for layer in geometry.design.pooled_layers}
        self.roots = Roots(geometry)
        self.top_node = self.top_node_stage(geometry)
        self.margins = self.margins_stage(geometry)
        self.sender = ResultSender(interface, RESULTS, highest_wins=True)
        self.memories = {name: ParameterMemory(geometry, unit, state) for name, unit in geometry.units.items()}
        super().__init__(core_signature(interface))
        controls = [memory.control for memory in self.memories.values()]
        self.control = ControlPort(self, geometry.addresses, controls, clear_on_reset=state is None)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name in ("framer", "buffer", "roots", "top_node"):
            m.submodules[name] = getattr(self, name)
        m.submodules.duels = self.margins  # users' macros replace its RAMs by names that contain this one
        groups: dict[str, Mapping[str, wiring.Component]] = {"": self.levels, "_map": self.maps}
        for suffix, blocks in (groups | {"_pooler": self.poolers, "_memory": self.memories}).items():
            for name, block in blocks.items():
                m.submodules[name + suffix] = block
        start, levels_skip, top_skip = Signal(), Signal(), Signal()
        self._wire_streams(m)
        self._wire_levels(m, start)
        self._wire_memories(m)
        self._sequence(m, start, levels_skip, top_skip)
        self._wire_traces(m, levels_skip, top_skip)
        return m

    def _wire_streams(self, m: Module) -> None:
        framer, buffer = self.framer, self.buffer
        connect(m, flipped(self.beats), framer.beats)
        connect(m, framer.pixels, buffer.pixels)
        room = has_room(m, "frames_held", FRAMES, framer.opened, buffer.waiting.ready)
        m.d.comb += [framer.room.eq(room), buffer.flags.eq(framer.frame_info.flags)]
        connect(m, self.roots.pooled, self.top_node.pooled)
        connect(m, self.top_node.votes, self.margins.votes)
        self.sender.attach(m, self)
        self.control.attach(m)

    def _wire_levels(self, m: Module, start: Bits) -> None:
        """The levels work at once, each a few rows behind the one below."""
        levels = list(self.levels.values())
        started: list[wiring.Component] = [*levels, *self.maps.values(), *self.poolers.values()]
        m.d.comb += [block.start.eq(start) for block in started]
        connect(m, levels[0].children, self.buffer.children)
        for below, between, level in zip(levels, self.maps.values(), levels[1:], strict=False):
            connect(m, below.nodes, between.nodes)
            connect(m, below.beliefs, between.beliefs)
            connect(m, level.children, between.children)
            for ports in zip(level.evidence, between.evidence, strict=True):
                connect(m, *ports)
        may_drain = 1
        for (name, pooler), sums in zip(self.poolers.items(), self.roots.sums, strict=True):
            connect(m, self.levels[name].beliefs, pooler.beliefs)
            connect(m, pooler.sums, sums)
            m.d.comb += pooler.may_drain.eq(may_drain)
            may_drain = pooler.drained

    def _wire_memories(self, m: Module) -> None:
        top = self.top_node
        users = {"roots": self.roots.table, "weights": top.weights, "biases": top.biases, "kernel": top.table}
        for name, level in self.levels.items():
            users |= {f"{name}_coincidences": level.coincidences, f"{name}_beliefs": level.table}
        for name, memory in self.memories.items():
            connect(m, users[name], memory.port)

    def _sequence(self, m: Module, start: Bits, levels_skip: Bits, top_skip: Bits) -> None:
        """A flagged frame takes its turn in the levels and in the top node, so that results stay in order."""
        waiting, scores, summaries = self.buffer.waiting, self.margins.scores, self.sender.summaries
        flagged = named(m, "flagged", is_malformed(waiting.payload))
        began, top_busy, top_flags = Signal(), Signal(), held("top_flags", FLAGS)
        result_room = has_room(m, "results_held", RESULTS, began, self.sender.released)
        wiped = Cat(pooler.drained for pooler in self.poolers.values()).all()
        m.d.sync += [pulse.eq(0) for pulse in (start, levels_skip, top_skip, self.top_node.start)]
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.control.idle.eq(~top_busy)
                with m.If(waiting.valid & result_room & wiped & ~self.control.wanted):
                    m.next = "begin"
            with m.State("begin"):
                m.d.comb += began.eq(1)
                m.d.sync += [start.eq(~flagged), levels_skip.eq(flagged)]
                m.next = "levels"
            with m.State("levels"), m.If(levels_skip | self.roots.pooled.done):
                m.next = "wait"
            with m.State("wait"), m.If(~top_busy):
                m.next = "hand_over"
            with m.State("hand_over"):
                m.d.comb += waiting.ready.eq(1)
                m.d.sync += [top_busy.eq(1), top_flags.eq(waiting.payload)]
                m.d.sync += [self.top_node.start.eq(~flagged), top_skip.eq(flagged)]
                m.next = "idle"
        with m.If(summaries.valid):
            m.d.sync += top_busy.eq(0)
        m.d.comb += [
            summaries.valid.eq(scores.valid | top_skip),
            summaries.payload.flags.eq(top_flags),
            summaries.payload.scores.eq(Cat(Mux(top_skip, 0, scores.payload[0]), scores.payload[1:])),
        ]

    def _wire_traces(self, m: Module, levels_skip: Bits, top_skip: Bits) -> None:
        for layer in self._layers:
            beliefs, trace = self.levels[layer.name].beliefs, getattr(self, f"trace_{layer.name}")
            belief = beliefs.payload
            node = named(m, f"{layer.name}_node", times(belief.place.row, layer.nodes[1]) + belief.place.column)
            shown = named(m, f"{layer.name}_shown", beliefs.valid & belief.value.any())
            entry = shown, times(node, layer.level.groups) + belief.group, belief.value
            show_entries(m, trace, [entry], beliefs.done, levels_skip)
        top = self.top_node
        for trace, source, skipped in (
            (self.trace_pooled, self.roots.pooled, levels_skip),
            (self.trace_features, top.features, top_skip),
            (self.trace_kernel, top.kernel, top_skip),
            (self.trace_votes, top.votes, top_skip),
        ):
            m.d.comb += [trace.valid.eq(source.valid), trace.done.eq(source.done | skipped)]
            m.d.comb += trace.payload[0].eq(source.payload)
