"""A UART: eight data bits, no parity, one stop bit."""

from fractions import Fraction

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.streams import pulse
from htmtwin.hdl.board.wire import BITS_A_BYTE


def _bit_clock(m: Module, clocks_a_bit: Fraction, running: Bits, start: Fraction) -> Signal:
    """Pulses once a bit while `running`, the first time as if `start` of a bit had passed already."""
    whole, step = clocks_a_bit.numerator, clocks_a_bit.denominator
    phase, tick = Signal(range(whole)), Signal()
    m.d.comb += tick.eq(running & (phase >= whole - step))
    with m.If(~running):
        m.d.sync += phase.eq(int(start * whole))
    with m.Elif(tick):
        m.d.sync += phase.eq(phase - (whole - step))
    with m.Else():
        m.d.sync += phase.eq(phase + step)
    return tick


class Receiver(wiring.Component):
    """Samples `rx` in the middle of each bit. A byte without its stop bit is dropped."""

    def __init__(self, clocks_a_bit: Fraction) -> None:
        self._clocks_a_bit = clocks_a_bit
        super().__init__({"rx": In(1, init=1), "received": Out(pulse(8))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        line, before = Signal(init=1), Signal(init=1)
        m.submodules.synchronizer = FFSynchronizer(self.rx, line, init=1)
        left = Signal(range(BITS_A_BYTE + 1))
        # Seeing the start bit's edge takes half a clock on average.
        tick = _bit_clock(m, self._clocks_a_bit, left != 0, (1 + 1 / self._clocks_a_bit) / 2)
        m.d.sync += [before.eq(line), self.received.valid.eq(tick & (left == 1) & line)]
        with m.If((left == 0) & before & ~line):
            m.d.sync += left.eq(BITS_A_BYTE)
        with m.If(tick):
            m.d.sync += left.eq(left - 1)
            with m.If((left == BITS_A_BYTE) & line):  # a glitch, not a start bit
                m.d.sync += left.eq(0)
            with m.Elif(left != 1):
                m.d.sync += self.received.payload.eq(Cat(self.received.payload[1:], line))
        return m


class Transmitter(wiring.Component):
    """Sends a byte in ten bits and a clock."""

    def __init__(self, clocks_a_bit: Fraction) -> None:
        self._clocks_a_bit = clocks_a_bit
        super().__init__({"sent": In(stream.Signature(8)), "tx": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bits, left = Signal(8), Signal(range(BITS_A_BYTE + 1))
        tick = _bit_clock(m, self._clocks_a_bit, left != 0, Fraction(0))
        m.d.comb += self.sent.ready.eq(left == 0)
        with m.If(self.sent.valid & self.sent.ready):
            m.d.sync += [self.tx.eq(0), bits.eq(self.sent.payload), left.eq(BITS_A_BYTE)]
        with m.If(tick):
            m.d.sync += [Cat(self.tx, bits).eq(Cat(bits, 1)), left.eq(left - 1)]
        return m
