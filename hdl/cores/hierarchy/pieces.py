"""Small pieces of arithmetic and storage that several blocks use."""

from collections.abc import Iterable, Sequence

from amaranth.hdl import Array, Const, Module, Mux, Shape, Signal
from amaranth.lib import data

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import Position, held, named, register, tree, tree_depth
from htmtwin.hdl.interface import index_bits


def place_layout(shape: tuple[int, int]) -> data.StructLayout:
    """A place in a grid. As a number, it is an address."""
    return data.StructLayout({"column": index_bits(shape[1]), "row": index_bits(shape[0])})


def dot_depth(terms: int) -> int:
    """The clocks that `dot` takes."""
    return 1 + tree_depth(terms)


def dot(m: Module, name: str, pairs: Iterable[tuple[Bits, Bits]]) -> Bits:
    """The sum of the pairs' products. Each takes a multiplier, whose operands should come from registers."""
    return tree(m, name, [register(m, f"{name}_product{lane}", a * b) for lane, (a, b) in enumerate(pairs)])


def saturated(m: Module, name: str, value: Bits, shape: Shape) -> Bits:
    """The nearest value that this shape can hold."""
    value, result = named(m, f"{name}_wide", value), Signal(shape, name=name)
    spare = value[shape.width - shape.signed :]
    negative = value[-1] if value.shape().signed else Const(0)
    highest = (1 << (shape.width - shape.signed)) - 1
    if shape.signed:
        m.d.comb += result.eq(Mux(spare.any() & ~spare.all(), Mux(negative, ~highest, highest), value))
    else:
        m.d.comb += result.eq(Mux(negative, 0, Mux(spare.any(), highest, value)))
    return result


def looked_up(m: Module, name: str, table: Sequence[int], index: Bits) -> Bits:
    """`table[index]` as logic. The last entry also serves the indexes beyond it."""
    result = Signal(max(1, max(table).bit_length()), name=name)
    padded = [*table, *[table[-1]] * ((1 << len(index)) - len(table))]
    m.d.comb += result.eq(Array(padded)[index])
    return result


def gather(m: Module, name: str, write: Bits, lanes: int, valid: Bits, value: Bits, last: Bits) -> Bits:
    """Put values side by side on a RAM's write port, and write each word when it is full or after the `last` value.

    The caller gives the address. The lanes after a last value hold nothing of use.
    """
    lane = Position(m, f"{name}_lane", lanes, valid, valid & last)
    word = held(f"{name}_word", data.ArrayLayout(len(write.data) // lanes, lanes))
    for at in range(lanes):
        with m.If(valid & (lane.value == at)):
            m.d.sync += word[at].eq(value)
    full = register(m, f"{name}_full", valid & (lane.last | last), reset=True)
    m.d.comb += [write.data.eq(word), write.en.eq(full)]
    return full
