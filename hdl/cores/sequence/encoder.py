"""From a step to its bucket and the encoder's bits."""

from amaranth.hdl import Cat, Const, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from htmtwin.design.sequence import SPAN_BITS, TIME_BITS, SequenceDesign, bits_for
from htmtwin.hdl.blocks.pipeline import named, register, times
from htmtwin.hdl.cores.sequence.layouts import STEP, columns_layout


class Encoder(wiring.Component):
    """The outputs follow `step` by `LATENCY` clocks. A design with a pooler gets `bits`, and one without `columns`."""

    LATENCY = 3

    def __init__(self, design: SequenceDesign) -> None:
        self._design = design
        code = {"bits": Out(design.encoder.inputs)} if design.pooler else {"columns": Out(columns_layout(design))}
        super().__init__({"step": In(STEP), "bucket": Out(bits_for(design.encoder.buckets)), **code})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        encoder, value = self._design.encoder, self.step.value
        if encoder.symbols:
            symbol, last = value[: len(self.bucket)], encoder.symbols - 1
            bucket = Mux(symbol > last, last, symbol) if encoder.symbols.bit_count() > 1 else symbol
        else:
            inside = Mux(value[SPAN_BITS:].any(), (~value[-1]).replicate(SPAN_BITS), value[:SPAN_BITS])
            bucket = times(register(m, "inside_span", inside), encoder.buckets)[SPAN_BITS:]
        m.d.comb += self.bucket.eq(register(m, "nearest_bucket", bucket[: len(self.bucket)]))
        first = named(m, "first_bit", times(self.bucket, encoder.stride)[: bits_for(encoder.value_bits)])
        if not self._design.pooler:
            columns = (Cat(first + place, Const(0, len(first)))[: len(first)] for place in range(encoder.width))
            m.d.comb += self.columns.eq(register(m, "first_columns", Cat(columns)))
            return m

        bits = (Const((1 << encoder.width) - 1, encoder.value_bits) << first)[: encoder.value_bits]
        if size := encoder.time_bits:
            hour = register(m, "time_bucket", times(self.step.time, size)[TIME_BITS:][: bits_for(size)])
            run = named(m, "time_run", (Const((1 << encoder.time_width) - 1, 2 * size) << hour)[: 2 * size])
            bits = Cat(bits, run[:size] | run[size:])
        m.d.comb += self.bits.eq(register(m, "encoded", bits))
        return m
