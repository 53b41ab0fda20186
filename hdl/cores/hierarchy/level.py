"""One level: scanner → matcher → groups → belief table."""

from amaranth.hdl import Cat, Module, Mux, Signal, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from htmtwin.design.hierarchy_integer import Layer
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Position, Stages, held, named, ram
from htmtwin.hdl.blocks.streams import flow, pulse
from htmtwin.hdl.cores.hierarchy.geometry import Geometry
from htmtwin.hdl.cores.hierarchy.matchers import PatchMatcher, TupleMatcher, evidence_port
from htmtwin.hdl.cores.hierarchy.parameters import READ_LATENCY, read_port
from htmtwin.hdl.cores.hierarchy.pieces import place_layout, saturated
from htmtwin.hdl.cores.hierarchy.scanner import Scanner, children_port
from htmtwin.hdl.interface import index_bits

# From a node's end to its first belief. The node itself is announced a clock ahead of that.
BELIEF_STAGES = Stages(ended=1, read=1, fetch=1, subtract=1, look_up=READ_LATENCY - 1, announce=1, out=1)


def nodes_port(layer: Layer) -> wiring.Signature:
    """Every node in raster order, at least two clocks apart. If it has strength, its beliefs begin a clock later."""
    return pulse(data.StructLayout({"strength": layer.widths.strength_bits, "place": place_layout(layer.nodes)}))


def beliefs_port(layer: Layer) -> wiring.Signature:
    """A node's beliefs in every group, one a clock, and then at least one idle clock."""
    fields = {"value": layer.widths.bits, "group": index_bits(layer.level.groups), "place": place_layout(layer.nodes)}
    return flow(data.StructLayout(fields))


class Level(wiring.Component):
    """Works through a frame's nodes after `start`.

    A node takes a clock for each word of coincidences and one more, and a blank one two, unless the scanner is slower.
    A belief depends on the best score of all groups, so the groups' scores wait in a RAM and are gone through twice.
    That RAM has two banks, so that the next node is matched meanwhile.
    """

    def __init__(self, geometry: Geometry, layer: Layer) -> None:
        self._layer, self._unit = layer, geometry.units[f"{layer.name}_coincidences"]
        self.scanner = Scanner(layer)
        self.matcher = (
            PatchMatcher(geometry, layer, self._unit) if layer.number == 1 else TupleMatcher(layer, self._unit)
        )
        # A node's window is loaded a clock before its first word comes. Then the best member, group and node are kept.
        self._stages = Stages(
            take=1, request=READ_LATENCY - 1, load=1, match=self.matcher.latency, member=1, group=1, node=1, ended=1
        )
        members = {
            "start": In(1),
            "children": Out(children_port(layer)),
            "coincidences": Out(read_port(self._unit)),
            "table": Out(read_port(geometry.units[f"{layer.name}_beliefs"])),
            "nodes": Out(nodes_port(layer)),
            "beliefs": Out(beliefs_port(layer)),
        }
        if layer.number > 1:
            members["evidence"] = Out(evidence_port(layer)).array(layer.children)
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.scanner, m.submodules.matcher = self.scanner, self.matcher
        m.d.comb += self.scanner.start.eq(self.start)
        connect(m, self.scanner.children, flipped(self.children))
        if self._layer.number > 1:
            for inner, outer in zip(self.matcher.evidence, self.evidence, strict=True):
                connect(m, inner, flipped(outer))
        self._send_beliefs(m, *self._find_best(m, self._match(m)))
        return m

    def _match(self, m: Module) -> Bits:
        """Send each node's words through the matcher. Gives what is known of its score in each clock."""
        scanner, matcher, rows, stages = self.scanner, self.matcher, self._unit.arrays[0], self._stages
        matching = Signal()
        taken = named(m, "taken", scanner.nodes.valid & ~matching)
        word = Position(m, "word", self._unit.depth, matching)
        part = Position(m, "part", rows.row_words, matching)
        member = Position(m, "member", rows.count // self._layer.level.groups, matching & part.last)
        m.d.sync += matching.eq(Mux(matching, ~word.last, taken & ~scanner.blank))
        m.d.comb += [
            scanner.nodes.ready.eq(~matching),
            self.coincidences.en.eq(matching),
            self.coincidences.addr.eq(word.value),
            matcher.load.eq(stages.delay(m, "taken", taken, "take", "load")),
            matcher.window.eq(scanner.nodes.payload),
            matcher.valid.eq(stages.delay(m, "matching", matching, "request", "match")),
            matcher.first.eq(stages.delay(m, "first_part", part.value == 0, "request", "match")),
            matcher.word.eq(self.coincidences.data),
        ]
        tag = Signal(data.StructLayout({"scored": 1, "first_member": 1, "group_ends": 1, "blank": 1}))
        m.d.comb += [
            tag.scored.eq(matching & part.last),
            tag.first_member.eq(member.value == 0),
            tag.group_ends.eq(matching & part.last & member.last),
            tag.blank.eq(stages.delay(m, "blank", taken & scanner.blank, "take", "request", reset=True)),
        ]
        return stages.delay(m, "tag", tag, "request", "member", reset=True)

    def _find_best(self, m: Module, tag: Bits) -> tuple[Bits, ...]:
        """Keep each group's best score. Gives a pulse for each node, with its strength and best score, and the RAM."""
        layer, score, stages = self._layer, self.matcher.score, self._stages
        group_best, node_best = (held(f"{each}_best", score.shape()) for each in ("group", "node"))
        with m.If(tag.scored & (tag.first_member | (score > group_best))):
            m.d.sync += group_best.eq(score)

        grouped = stages.delay(m, "group_ends", tag.group_ends, "member", "group", reset=True)
        group = Position(m, "group_in", layer.level.groups, grouped)
        bank = Position(m, "bank_in", 2, grouped & group.last)
        scores = ram(m, "scores", len(score), 2 << len(group.value))
        write = scores.write_port()
        m.d.comb += [write.en.eq(grouped), write.addr.eq(Cat(group.value, bank.value)), write.data.eq(group_best)]
        with m.If(grouped & ((group.value == 0) | (group_best > node_best))):
            m.d.sync += node_best.eq(group_best)

        matched = stages.delay(m, "matched", grouped & group.last, "group", "node", reset=True)
        if layer.number == 1:
            shape = unsigned(layer.widths.strength_bits)
            found = saturated(m, "best_as_strength", node_best.shift_right(layer.strength_shift), shape)
        else:
            found = stages.delay(m, "children_strength", self.matcher.strength, "member", "node")
        blank = stages.delay(m, "blank", tag.blank, "member", "node", reset=True)
        ended = stages.delay(m, "valid", matched | blank, "node", "ended", reset=True)
        strength = stages.delay(m, "strength", Mux(matched, found, 0), "node", "ended", reset=True)
        return (
            ended,
            strength,
            stages.delay(m, "node_best", node_best, "node", "ended"),
            ~bank.value,
            scores.read_port(),
        )

    def _send_beliefs(self, m: Module, ended: Bits, strength: Bits, best: Bits, bank: Bits, read: Bits) -> None:
        """Go through the groups again, and look up each one's gap behind the best."""
        layer, nodes, beliefs, stages = self._layer, self.nodes, self.beliefs, BELIEF_STAGES
        replaying = Signal()
        kept_strength, kept_best, kept_bank = (
            held(f"kept_{name}", value.shape())
            for name, value in (("strength", strength), ("best", best), ("bank", bank))
        )
        group = Position(m, "group_out", layer.level.groups, replaying)
        with m.If(strength.any()):
            m.d.sync += [replaying.eq(1), kept_strength.eq(strength), kept_best.eq(best), kept_bank.eq(bank)]
        with m.Elif(group.last):
            m.d.sync += replaying.eq(0)
        m.d.comb += [read.en.eq(replaying), read.addr.eq(Cat(group.value, kept_bank))]

        group_score = stages.delay(m, "group_score", read.data, "fetch", "subtract")
        behind = stages.delay(m, "best", kept_best, "read", "subtract") - group_score
        gap = stages.delay(m, "gap", behind[layer.gap_shift : len(best)], "subtract", "look_up")
        column = saturated(m, "table_column", gap, unsigned(layer.widths.gap_bits))
        looking = stages.delay(m, "replaying", replaying, "read", "look_up", reset=True)
        m.d.comb += [
            self.table.en.eq(looking),
            self.table.addr.eq(Cat(column, stages.delay(m, "strength", kept_strength, "read", "look_up"))),
            beliefs.valid.eq(stages.delay(m, "replaying", looking, "look_up", "out", reset=True)),
            beliefs.payload.value.eq(self.table.data[0]),
            beliefs.payload.group.eq(Position(m, "group", layer.level.groups, beliefs.valid).value),
            nodes.valid.eq(stages.delay(m, "valid", ended, "ended", "announce", reset=True)),
            nodes.payload.strength.eq(stages.delay(m, "strength", strength, "ended", "announce")),
        ]

        across = Position(m, "column", layer.nodes[1], nodes.valid)
        down = Position(m, "row", layer.nodes[0], nodes.valid & across.last)
        m.d.comb += [nodes.payload.place.column.eq(across.value), nodes.payload.place.row.eq(down.value)]
        with m.If(nodes.valid & nodes.payload.strength.any()):
            m.d.sync += beliefs.payload.place.eq(nodes.payload.place)
        finishing = Signal()
        m.d.sync += finishing.eq((nodes.valid & across.last & down.last) | (finishing & beliefs.valid))
        m.d.comb += beliefs.done.eq(finishing & ~beliefs.valid)
