"""Taking a normalised frame's pixels from the raw one."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import In, Out

from htmtwin.design.normaliser import FRACTION_BITS, WEIGHT_BITS, RawDesign
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Position, Stages, has_room, held, named, register, times, tree, tree_depth
from htmtwin.hdl.blocks.streams import beat_layout, flow, frame_info_layout, is_malformed, pixels_layout
from htmtwin.hdl.cores.normaliser import store
from htmtwin.hdl.cores.normaliser.layouts import located_layout, placement_layout, position_shape
from htmtwin.hdl.interface import Interface

BLEND = tree_depth(1 + WEIGHT_BITS)
STAGES = Stages(issue=1, read=store.STAGES.clocks("address", "out"), select=1, across=BLEND, order=1, down=BLEND, out=1)
# More beats than the pipeline holds, so that it runs at full speed and a stall need not stop it.
QUEUE = 16


def job_layout(design: RawDesign, interface: Interface) -> data.StructLayout:
    return data.StructLayout({"info": frame_info_layout(interface), "placement": placement_layout(design)})


class Sampler(wiring.Component):
    """Stores `raw` beats, and for each of `jobs` sends the core a frame of `design.samplers` pixels a clock.

    Taking a job swaps the frame store's two places. A raw frame that was too short or too long gives one that is too,
    so that the core flags it. `normalised` shows the well-formed frames.
    """

    def __init__(self, design: RawDesign, behind: Interface) -> None:
        self._design = design
        super().__init__(
            {
                "raw": In(flow(located_layout(design))),
                "jobs": In(stream.Signature(job_layout(design, behind))),
                "beats": Out(stream.Signature(beat_layout(behind))),
                "normalised": Out(flow(pixels_layout(behind))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design, job = self._design, self.jobs.payload
        height, lanes = design.normaliser.height, design.samplers
        busy, place = Signal(name="busy"), Signal(name="place")
        current = held("current", job.shape())
        x, y, next_left = (held(n, position_shape(design)) for n in ("x", "y", "next_left"))
        rows_to_go, blank = Signal(range(height + 1), name="rows_to_go"), held("blank")
        flags, steps = current.info.flags, current.placement

        issue = Signal(name="issue")
        m.d.comb += issue.eq(busy & has_room(m, "beats_held", QUEUE, issue, self.beats.valid & self.beats.ready))
        row_ends = Position(m, "beat", design.normaliser.width // lanes, issue).last
        last = named(m, "last", row_ends & (rows_to_go == 0))
        m.d.comb += self.jobs.ready.eq(~busy)
        with m.If(~busy):
            new = job.placement
            m.d.sync += [busy.eq(self.jobs.valid), place.eq(place ^ self.jobs.valid), current.eq(job)]
            m.d.sync += [x.eq(new.left), y.eq(new.top), next_left.eq(new.left + new.slant)]
            m.d.sync += rows_to_go.eq(Mux(job.info.flags.short, 0, Mux(job.info.flags.long, height, height - 1)))
            m.d.sync += blank.eq((new.ink == 0) | job.info.flags.short)  # the rest of a short frame was never written
        with m.Elif(issue & row_ends):
            m.d.sync += [x.eq(next_left), y.eq(y + steps.step_down), next_left.eq(next_left + steps.slant)]
            m.d.sync += [rows_to_go.eq(rows_to_go - 1), busy.eq(~last)]
        with m.Elif(issue):
            m.d.sync += x.eq(x + times(steps.step_across, lanes))

        m.submodules.store = frames = store.FrameStore(design)
        wiring.connect(m, wiring.flipped(self.raw), frames.beats)
        xs = [STAGES.delay(m, f"x{lane}", x + times(steps.step_across, lane), "issue", "read") for lane in range(lanes)]
        m.d.comb += [
            frames.place.eq(place),
            frames.read.eq(STAGES.delay(m, "reading", issue & ~blank, "issue", "read")),
            frames.read_place.eq(STAGES.delay(m, "place", ~place, "issue", "read")),
            frames.x.eq(xs[0]),
            frames.y.eq(STAGES.delay(m, "y", y, "issue", "read")),
        ]
        odd_row = STAGES.delay(m, "odd_row", frames.y[FRACTION_BITS], "read", "order")
        weight_down = STAGES.delay(m, "weight_down", _weight(frames.y), "read", "down")
        pixels = [self._pixel(m, lane, frames.window, xs[lane], odd_row, weight_down) for lane in range(lanes)]

        beat = Signal.like(self.beats.payload, name="beat_made")
        valid = STAGES.delay(m, "valid", issue, "issue", "out", reset=True)
        m.d.comb += [
            beat.pixels.eq(Cat(pixels)),
            beat.last.eq(STAGES.delay(m, "last", last, "issue", "out")),
            beat.train.eq(STAGES.delay(m, "train", flags.train, "issue", "out")),
            beat.label.eq(STAGES.delay(m, "label", current.info.label, "issue", "out")),
            self.normalised.valid.eq(valid & ~STAGES.delay(m, "malformed", is_malformed(flags), "issue", "out")),
            self.normalised.done.eq(valid & beat.last),
            self.normalised.payload.eq(beat.pixels),
        ]
        m.submodules.queue = queue = SyncFIFO(width=beat.shape().size, depth=QUEUE)
        m.d.comb += [queue.w_en.eq(valid), queue.w_data.eq(beat), queue.r_en.eq(self.beats.ready)]
        m.d.comb += [self.beats.valid.eq(queue.r_rdy), self.beats.payload.eq(queue.r_data)]
        return m

    def _pixel(self, m: Module, lane: int, window: Bits, x: Bits, odd_row: Bits, weight_down: Bits) -> Bits:
        """One lane's pixel at the `out` stage, given its `x` at the `read` stage."""
        column = x[FRACTION_BITS : FRACTION_BITS + self._design.word_pixels.bit_length()]
        columns = {
            side: STAGES.delay(m, f"{side}_column{lane}", value[: len(column)], "read", "select")
            for side, value in (("left", column), ("right", column + 1))
        }
        weight = STAGES.delay(m, f"weight_across{lane}", _weight(x), "read", "across")
        blended = []
        for parity, row in zip(("even", "odd"), window, strict=True):
            left, right = (register(m, f"{parity}_{side}{lane}", row[at]) for side, at in columns.items())
            blended.append(_blend(m, f"{parity}_across{lane}", left, right, weight))
        even, odd = blended
        upper = STAGES.delay(m, f"upper{lane}", Mux(odd_row, odd, even), "order", "down")
        lower = STAGES.delay(m, f"lower{lane}", Mux(odd_row, even, odd), "order", "down")
        dropped = 2 * WEIGHT_BITS
        rounded = _blend(m, f"down{lane}", upper, lower, weight_down, 1 << (dropped - 1))
        return rounded[dropped : dropped + self._design.normaliser.bits]


def _weight(position: Bits) -> Bits:
    return position[FRACTION_BITS - WEIGHT_BITS : FRACTION_BITS]


def _blend(m: Module, name: str, first: Bits, second: Bits, weight: Bits, offset: int = 0) -> Bits:
    """(2ⁿ − weight) × first + weight × second, with no multiplier: each bit of the weight chooses one of the two."""
    chosen = (Mux(bit, second, first).shift_left(power) for power, bit in enumerate(weight))
    return tree(m, name, [first + offset, *chosen])[: len(first) + WEIGHT_BITS]
