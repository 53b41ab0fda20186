"""A design from scratch. Each class learns a running mean of the ink in each row, and the nearest class wins."""

from typing import ClassVar

import numpy as np
from amaranth.hdl import Array, Module, Signal
from pydantic import Field

from htmtwin.design.base import PipelineDesign
from htmtwin.golden.state import ZeroedState
from htmtwin.hdl.blocks.pipeline import Position, register
from htmtwin.hdl.blocks.simple_core import SimpleCore
from htmtwin.kinds import Kind


class RowSumsDesign(PipelineDesign):
    lowest_score_wins: ClassVar[bool] = True

    rate: int = Field(3, ge=0, le=8)  # a mean moves by 1 / 2 ** rate of its error

    @property
    def state_layout(self):
        highest = (1 << (self.image.width * self.image.max_pixel).bit_length()) - 1
        return {"means": ((self.image.height, self.classes), 0, highest)}

    @property
    def stage_lengths(self):
        return {"sums": self.image.height, "score": self.classes, "winner": 1}


class RowSumsPipeline(ZeroedState):
    def __init__(self, design):
        super().__init__(design.state_layout)
        self.design = design

    def train(self, images, labels):
        sums, means = images.sum(axis=2, dtype=np.int64), self.state["means"]
        for frame, label in zip(sums, labels, strict=True):
            means[:, label] += (frame - means[:, label]) >> self.design.rate
        return {"sums": sums}

    def match(self, images):
        sums = images.sum(axis=2, dtype=np.int64)
        return {"sums": sums, "score": np.abs(sums[:, :, None] - self.state["means"]).sum(axis=1)}


class RowSumsCore(SimpleCore):
    def datapath(self, m: Module):
        design, pixels, means = self.design, self.pixels, self.memories["means"]
        height, width = design.image.shape

        # Add up the rows as they come. They are kept, since only a frame that ends well may be learned.
        sums = Array(Signal(range(width * design.image.max_pixel + 1), name=f"sum{y}") for y in range(height))
        x = Position(m, "x", width // design.lanes, pixels.valid, pixels.done)
        y = Position(m, "y", height, pixels.valid & x.last, pixels.done)
        with m.If(pixels.valid):
            m.d.sync += sums[y.value].eq(sum(pixels.payload) + sums[y.value] * (x.value != 0))

        # Read a row of means on each clock, and use it on the next.
        reading = Signal()
        row = Position(m, "row", height, reading)
        m.d.sync += reading.eq(self.received | (reading & ~row.last))
        m.d.comb += [means.read.en.eq(reading), means.read.addr.eq(row.value)]
        using, used_row = register(m, "using", reading, reset=True), register(m, "used_row", row.value)
        m.d.comb += [self.trace_sums.valid.eq(using), self.trace_sums.payload[0].eq(sums[used_row])]
        m.d.comb += [means.write.en.eq(using & self.training), means.write.addr.eq(used_row)]
        for label, mean in enumerate(means.read.data):
            error = sums[used_row] - mean
            m.d.comb += means.write.data[label].eq(mean + (error >> design.rate) * (self.label == label))
            with m.If(self.received):
                m.d.sync += self.scores[label].eq(0)
            with m.Elif(using):
                m.d.sync += self.scores[label].eq(self.scores[label] + abs(error))
        m.d.comb += self.finished.eq(register(m, "done", reading & row.last, 2, reset=True))


KIND = Kind(design=RowSumsDesign, golden=RowSumsPipeline, core=RowSumsCore)
