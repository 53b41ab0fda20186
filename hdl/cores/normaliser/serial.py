"""Arithmetic at one bit a clock, for numbers that are needed once a frame."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Position, held, named, register


class Serial:
    """Unsigned operations that begin together on `start` and take `steps` + 1 clocks, when `done` pulses.

    Their operands must hold still meanwhile. Their results hold until the next `start`.
    """

    def __init__(self, m: Module, name: str, steps: int, start: Bits) -> None:
        self._m, self._steps, self._start = m, steps, start
        self._busy = Signal(name=f"{name}_busy")
        last = named(m, f"{name}_ending", self._busy & Position(m, f"{name}_step", steps, self._busy).last)
        m.d.sync += self._busy.eq(start | (self._busy & ~last))
        self.done = register(m, f"{name}_done", last, reset=True)

    def _iterate(self, state: Signal, first: Bits, following: Bits) -> None:
        with self._m.If(self._start):
            self._m.d.sync += state.eq(first)
        with self._m.Elif(self._busy):
            self._m.d.sync += state.eq(following)

    def bits(self, name: str, value: Bits, each: int = 1) -> Bits:
        """`each` bits of a value in every step, the highest first."""
        shifted = held(f"{name}_bits", each * self._steps)
        self._iterate(shifted, value, shifted << each)
        return shifted[-each:]

    def product(self, name: str, bit: Bits, factor: Bits, width: int) -> Signal:
        """The low `width` bits of `factor` times the value that `bit` comes from."""
        product = held(name, width)
        self._iterate(product, 0, (product << 1) + Mux(bit, factor, 0))
        return product

    def quotient(self, name: str, dividend: Bits, divisor: Bits) -> Signal:
        """Rounded down. It must fit in `steps` bits."""
        # The dividend's low bits leave this register as the quotient's bits come in.
        quotient = held(name, self._steps)
        remainder = held(f"{name}_remainder", len(divisor))
        fits, left = self._subtract(name, Cat(quotient[-1], remainder), divisor)
        self._iterate(remainder, dividend[self._steps :], left)
        self._iterate(quotient, dividend, Cat(fits, quotient))
        return quotient

    def root(self, name: str, square: Bits) -> Signal:
        """The square root, rounded down. It must fit in `steps` bits."""
        root = held(name, self._steps)
        remainder = held(f"{name}_remainder", self._steps)
        fits, left = self._subtract(name, Cat(self.bits(name, square, 2), remainder), Cat(Const(1, 2), root[:-1]))
        self._iterate(remainder, 0, left)
        self._iterate(root, 0, Cat(fits, root))
        return root

    def _subtract(self, name: str, value: Bits, amount: Bits) -> tuple[Bits, Bits]:
        """Whether `amount` fits in `value`, and what is left if it is taken away only then."""
        difference = named(self._m, f"{name}_difference", value - amount)
        return ~difference[-1], Mux(difference[-1], value, difference)
