"""What the codebook's counters and the classes' counters share."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, signed

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import named


def clamped_step(m: Module, name: str, counter: Bits, up: Bits, down: Bits, delta: int) -> tuple[Bits, Bits]:
    """A signed counter moved by ±`delta`, or not at all, without wrapping; and whether it was clamped."""
    bits = len(counter)
    half = 1 << (bits - 1)
    delta = min(delta, 2 * half)  # any larger step clamps just the same
    clamped = named(
        m, f"{name}_clamped", (up & _at_least(counter, half - delta)) | (down & _at_least(~counter, half - delta))
    )
    if delta == 1:
        # A bit flips when all below it carry or borrow; that needs no adder and no choice of limit.
        flips = [Mux(down, ~counter[:bit].any(), counter[:bit].all()) for bit in range(bits)]
        return named(m, name, counter ^ Mux((up | down) & ~clamped, Cat(flips), 0).as_signed()), clamped
    moved = Signal(signed(bits), name=name)
    limit = Mux(down, Const(-half, bits), Const(half - 1, bits))
    m.d.comb += moved.eq(Mux(clamped, limit, counter + Mux(up, delta, Mux(down, -delta, 0))))
    return moved, clamped


def _at_least(counter: Bits, bound: int) -> Bits:
    return counter == bound if bound == (1 << (len(counter) - 1)) - 1 else counter >= bound
