"""Summing a raw frame's ink as it comes in."""

from amaranth.hdl import Array, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.design.normaliser import RawDesign
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Stages, register, tree, tree_depth
from htmtwin.hdl.blocks.streams import flow, pulse
from htmtwin.hdl.cores.normaliser.layouts import located_layout, moments_layout


class Moments(wiring.Component):
    """Sums 1, x, y, x², y² and xy over the ink, a beat a clock.

    `moments.valid` pulses 4 + log2(lanes) clocks after `beats.done`, and the sums hold until `clear`. Powers of x and y
    come from tables, and a beat is summed before it is multiplied by its row, so the lanes share three multipliers.
    """

    def __init__(self, design: RawDesign) -> None:
        self._design = design
        super().__init__(
            {"beats": In(flow(located_layout(design))), "clear": In(1), "moments": Out(pulse(moments_layout(design)))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        design, beat, (height, width) = self._design, self.beats.payload, self._design.image.shape
        stages = Stages(threshold=1, look_up=1, add=tree_depth(design.lanes), multiply=1, accumulate=1, out=1)
        ink = [
            stages.delay(m, f"ink{lane}", pixel >= design.ink_level, "threshold", "look_up")
            for lane, pixel in enumerate(beat.pixels)
        ]
        number = stages.delay(m, "beat", beat.beat, "threshold", "look_up")

        def across_lanes(name: str, power: int) -> Bits:
            """The sum of a power of x over the beat's ink, at the `multiply` stage."""
            tables = (Array(x**power for x in range(lane, width, design.lanes)) for lane in range(design.lanes))
            terms = [
                register(m, f"{name}_lane{lane}", Mux(ink[lane], table[number] if power else 1, 0))
                for lane, table in enumerate(tables)
            ]
            return tree(m, name, terms)

        count, sum_x, sum_xx = across_lanes("count", 0), across_lanes("sum_x", 1), across_lanes("sum_xx", 2)
        y = stages.delay(m, "y", beat.row, "threshold", "multiply")
        yy = stages.delay(m, "yy", Array(row * row for row in range(height))[beat.row], "threshold", "multiply")
        terms = {"ink": count, "x": sum_x, "y": y * count, "xx": sum_xx, "yy": yy * count, "xy": y * sum_x}

        valid = stages.delay(m, "valid", self.beats.valid, "threshold", "accumulate", reset=True)
        for name, term in terms.items():
            total = self.moments.payload[name]
            addend = stages.delay(m, name, term[: len(total)], "multiply", "accumulate")
            with m.If(self.clear):
                m.d.sync += total.eq(0)
            with m.Elif(valid):
                m.d.sync += total.eq(total + addend)
        m.d.comb += self.moments.valid.eq(stages.delay(m, "done", self.beats.done, "threshold", "out", reset=True))
        return m
