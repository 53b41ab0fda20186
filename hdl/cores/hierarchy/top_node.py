"""The projection and the SVM: three passes of one row of multipliers over one memory of weights."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, signed, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Position, Stages, held, named, ram, register
from htmtwin.hdl.blocks.streams import flow
from htmtwin.hdl.cores.hierarchy.geometry import Geometry
from htmtwin.hdl.cores.hierarchy.parameters import READ_LATENCY, read_port
from htmtwin.hdl.cores.hierarchy.pieces import dot, dot_depth, gather, saturated
from htmtwin.hdl.interface import index_bits

# What is known of a word of weights: its row's `first` or `last`, and the pass's `final` one.
TAG = data.StructLayout({"valid": 1, "first": 1, "last": 1, "final": 1})
PASSES = ("project", "measure", "vote")


class TopNode(wiring.Component):
    """Stores a frame's `pooled` beliefs while it works on those of the frame before, which `start` hands over.

    It projects them to `features`, measures those against each support vector for the `kernel`, and weighs that into
    `votes`. A frame takes a clock for each word of weights, and about 50 more. Each pass needs all of the one
    before, so multipliers of its own would stand idle for most of a frame.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry, widths = geometry, geometry.design.integer
        self._rows = geometry.units["weights"].arrays
        # A bias is asked for no sooner than the operands are chosen, so the products wait if they would outrun it.
        multiply = dot_depth(geometry.top_lanes)
        wait = max(READ_LATENCY - 1 - multiply, 0)
        self._stages = Stages(request=1, read=1, fetch=1, choose=1, multiply=multiply, wait=wait, add=1, total=1)
        super().__init__(
            {
                "pooled": In(flow(widths.bits)),
                "start": In(1),
                "weights": Out(read_port(geometry.units["weights"])),
                "biases": Out(read_port(geometry.units["biases"])),
                "table": Out(read_port(geometry.units["kernel"])),
                "features": Out(flow(signed(widths.bits))),
                "kernel": Out(flow(widths.table_bits)),
                "votes": Out(flow(geometry.vote)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sending, running = (
            Signal(data.StructLayout(dict.fromkeys(PASSES, 1)), name=name) for name in ("sending", "running")
        )
        tag, (pooled_word, feature_word, vote_word), class_ends = self._count(m, sending)
        self._sequence(m, sending, running, tag)
        pooled = self._pooled_operands(m, sending.project, pooled_word)
        stored = self._stored_operands(m, sending, feature_word, vote_word, class_ends)
        self._send_results(m, running, *self._sum_rows(m, running, tag, pooled, stored))
        return m

    def _count(self, m: Module, sending: Bits) -> tuple[Bits, list[Bits], Bits]:
        """Gives each word's tag, its place in a row of each pass, and whether a class's votes end with it."""
        tag, any_pass = Signal(TAG), named(m, "any_pass", sending.as_value().any())
        words = [
            Position(m, f"{name}_word", rows.row_words, sending[name])
            for name, rows in zip(PASSES, self._rows, strict=True)
        ]
        weight = Position(m, "weight", self._rows[-1].end, any_pass)
        rival = Position(m, "rival", self._geometry.design.classes - 1, sending.vote & words[-1].last)
        m.d.comb += [
            self.weights.en.eq(any_pass),
            self.weights.addr.eq(weight.value),
            tag.valid.eq(any_pass),
            tag.first.eq(register(m, "row_begins", tag.last | ~any_pass)),
            tag.last.eq(Cat(sending[name] & word.last for name, word in zip(PASSES, words, strict=True)).any()),
            tag.final.eq(any_pass & Cat(weight.value == rows.end - 1 for rows in self._rows).any()),
        ]
        return tag, [word.value for word in words], sending.vote & words[-1].last & rival.last

    def _sequence(self, m: Module, sending: Bits, running: Bits, tag: Bits) -> None:
        """A pass needs all that the one before gives, so `running` can simply hold still for the whole pipeline."""
        begin = (self.start, self.features.done, self.kernel.done)
        with m.If(tag.final):
            m.d.sync += sending.eq(0)
        for name, before in zip(PASSES, begin, strict=True):
            with m.If(register(m, f"begin_{name}", before, reset=True)):
                m.d.sync += [sending[name].eq(1), running.eq(0), running[name].eq(1)]

    def _pooled_operands(self, m: Module, reading: Bits, word: Bits) -> Bits:
        lanes, pooled, words = self._geometry.top_lanes, self.pooled, self._rows[0].row_words
        layout = data.ArrayLayout(pooled.payload.shape(), lanes)
        memory = ram(m, "pooled_words", layout.size, 2 << index_bits(words))
        write, read = memory.write_port(), memory.read_port()
        written = Position(
            m, "pooled_written", words, gather(m, "pooled", write, lanes, pooled.valid, pooled.payload, pooled.done)
        )
        bank = Position(m, "bank", 2, self.start).value
        m.d.comb += [
            write.addr.eq(Cat(written.value, bank)),
            read.addr.eq(self._stages.delay(m, "pooled_addr", Cat(word, ~bank), "request", "read")),
            read.en.eq(self._stages.delay(m, "pooled_reading", reading, "request", "read")),
        ]
        return layout(self._stages.delay(m, "pooled", read.data, "fetch", "choose"))

    def _stored_operands(self, m: Module, sending: Bits, feature_word: Bits, vote_word: Bits, class_ends: Bits) -> Bits:
        """One RAM holds the features and then the kernel, each class's from the start of a word."""
        design, lanes, features, kernel = self._geometry.design, self._geometry.top_lanes, self.features, self.kernel
        feature_words, class_words = self._rows[1].row_words, self._rows[2].row_words
        depth = feature_words + design.classes * class_words
        layout = data.ArrayLayout(kernel.payload.shape(), lanes)
        memory = ram(m, "stored_words", layout.size, depth)
        write, read = memory.write_port(), memory.read_port()
        vector = Position(m, "vector", design.vectors_per_class, kernel.valid)
        value = Mux(features.valid, features.payload.as_unsigned(), kernel.payload)
        last = features.done | (kernel.valid & vector.last)
        full = gather(m, "stored", write, lanes, named(m, "storing", features.valid | kernel.valid), value, last)
        class_start = held("class_start", index_bits(depth))
        with m.If(~sending.vote):
            m.d.sync += class_start.eq(feature_words)
        with m.Elif(class_ends):
            m.d.sync += class_start.eq(class_start + class_words)
        requested = Mux(sending.vote, class_start + vote_word, feature_word)
        m.d.comb += [
            write.addr.eq(Position(m, "stored_written", depth, full).value),
            read.addr.eq(self._stages.delay(m, "stored_addr", requested, "request", "read")),
            read.en.eq(self._stages.delay(m, "stored_reading", sending.measure | sending.vote, "request", "read")),
        ]
        return layout(self._stages.delay(m, "stored", read.data, "fetch", "choose"))

    def _sum_rows(self, m: Module, running: Bits, tag: Bits, pooled: Bits, stored: Bits) -> tuple[Bits, Bits]:
        """Gives the running sum, and the tag of the last word in it."""
        geometry, stages, bits = self._geometry, self._stages, self._geometry.design.integer.bits
        tag = stages.delay(m, "tag", tag, "request", "choose", reset=True)
        pairs = []
        for lane, weight in enumerate(self.weights.data):
            padding = self._is_padding(m, lane, running, tag)
            difference = named(m, f"difference{lane}", stored[lane][:bits].as_signed() - weight)
            left = Mux(running.measure, difference, Mux(running.project, pooled[lane], stored[lane]))
            right = Mux(running.measure, difference, weight)
            left = stages.delay(m, f"left{lane}", Mux(padding, 0, left), "choose", "multiply")
            right = stages.delay(m, f"right{lane}", Mux(padding, 0, right), "choose", "multiply")
            pairs.append((left, right))

        part = stages.delay(m, "part", dot(m, "sum", pairs), "wait", "add")
        tag = register(m, "bias_tag", tag, stages.clocks("choose", "add") - READ_LATENCY, reset=True)
        m.d.comb += self.biases.en.eq(tag.valid & tag.first & ~running.measure)
        m.d.comb += self.biases.addr.eq(Position(m, "bias", geometry.units["biases"].depth, self.biases.en).value)
        tag = register(m, "tag_at_add", tag, READ_LATENCY, reset=True)
        width = max(geometry.projected.width, geometry.distance.width, geometry.vote.width)
        total = held("total", width)
        m.d.sync += total.eq(Mux(tag.first, Mux(running.measure, 0, self.biases.data[0]), total) + part)
        return total, stages.delay(m, "tag", tag, "add", "total", reset=True)

    def _is_padding(self, m: Module, lane: int, running: Bits, tag: Bits) -> Bits:
        """Whether a lane is past the end of its row. The RAMs hold anything there, so its operands must be zeroed."""
        ends_before = [
            name for name, rows in zip(PASSES, self._rows, strict=True) if (rows.length - 1) % rows.lanes < lane
        ]
        if not ends_before:
            return Const(0)
        return named(m, f"padding{lane}", tag.last & Cat(running[name] for name in ends_before).any())

    def _send_results(self, m: Module, running: Bits, total: Bits, tag: Bits) -> None:
        geometry, design = self._geometry, self._geometry.design
        projected = total[: geometry.projected.width].as_signed().shift_right(design.feature_shift)
        feature = saturated(m, "feature_now", projected, signed(design.integer.bits))
        distance = total[design.distance_shift : geometry.distance.width]
        m.d.comb += [
            self.table.en.eq(running.measure & tag.last),
            self.table.addr.eq(saturated(m, "distance", distance, unsigned(design.integer.table_bits))),
        ]
        for name, port, value, clocks in (
            ("project", self.features, register(m, "feature", feature), 1),
            ("measure", self.kernel, self.table.data[0], READ_LATENCY),
            ("vote", self.votes, total, 0),
        ):
            m.d.comb += [
                port.valid.eq(register(m, f"{name}_valid", running[name] & tag.last, clocks, reset=True)),
                port.done.eq(register(m, f"{name}_done", running[name] & tag.final, clocks, reset=True)),
                port.payload.eq(value),
            ]
