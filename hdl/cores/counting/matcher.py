"""Scoring the classes by their counters and totals."""

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data
from amaranth.lib.wiring import In

from htmtwin.design.counting import FRACTION_BITS, LEAST_OCTAVE, MANTISSA_LOGS, OCTAVE_BITS
from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import held, register
from htmtwin.hdl.cores.counting.geometry import CountingGeometry
from htmtwin.hdl.cores.recognizer.matcher import Matcher


class CountingMatcher(Matcher):
    """Sums each class's weights over the active bits. A weight is a counter less the logarithm of the class's total.

    That is taken off at each bit, so that no score needs a multiplier. It follows `totals` by 3 clocks.
    """

    def __init__(self, geometry: CountingGeometry) -> None:
        design, self._memory = geometry.design, geometry.design.memory
        super().__init__(geometry, {"totals": In(data.ArrayLayout(design.total_bits, design.classes))})
        largest = (max(design.total_bits, 1 << OCTAVE_BITS) + 1 << FRACTION_BITS) + self._memory.penalty_score
        self._weight = signed(largest.bit_length() + 1)
        self._seen, self._unseen = (
            [held(f"{name}{label}", self._weight) for label in range(design.classes)] for name in ("seen", "unseen")
        )

    def elaborate(self, platform: object) -> Module:
        m = super().elaborate(platform)
        for label, total in enumerate(self.totals):
            log = _logarithm(m, f"total{label}", total)
            m.d.sync += self._seen[label].eq(-log - (1 << self._memory.step_bits))
            m.d.sync += self._unseen[label].eq(-(log >> 1) - self._memory.penalty_score)
        return m

    def _vote(self, counter: Bits, label: int) -> Bits:
        seen = counter.shift_left(self._memory.step_bits) + self._seen[label]
        return Mux(counter.any(), seen, self._unseen[label])[: self._weight.width].as_signed()


def _logarithm(m: Module, name: str, total: Bits) -> Signal:
    """Two clocks later, the place of the leading one, and as its fraction a table's entry for the bits below that."""
    octave, mantissa = held(f"{name}_octave", range(len(total))), held(f"{name}_mantissa", FRACTION_BITS)
    m.d.sync += [octave.eq(LEAST_OCTAVE), mantissa.eq(0)]
    for at in range(LEAST_OCTAVE, len(total)):
        with m.If(total[at]):
            m.d.sync += [octave.eq(at), mantissa.eq(total[at - FRACTION_BITS : at])]
    return register(m, f"{name}_log", Cat(Array(Const(log, FRACTION_BITS) for log in MANTISSA_LOGS)[mantissa], octave))
