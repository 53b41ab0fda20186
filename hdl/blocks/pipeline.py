"""Small pieces from which the blocks' pipelines are made."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, ValueCastable
from amaranth.lib.memory import Memory

from htmtwin.hdl.aliases import Bits, Layout
from htmtwin.hdl.interface import index_bits

# Four bits to count are one LUT per output bit on every FPGA.
POPCOUNT_CHUNK = 4
LONGEST_REGISTER_LINE = 4


def named(m: Module, name: str, value: Bits) -> Bits:
    """`value` as a wire. Amaranth shares no subexpressions, so anything used twice goes through here."""
    wire = Signal(_shape(value), name=name)
    m.d.comb += wire.eq(value)
    return wire


def held(name: str, shape: Layout = 1) -> Bits:
    """A register of data, which is always loaded before it is used and so needs no reset."""
    return Signal(shape, name=name, reset_less=True)


def register(m: Module, name: str, value: Bits, cycles: int = 1, *, reset: bool = False) -> Bits:
    """`value`, `cycles` clocks later. Only what says that data is valid needs `reset`."""
    for cycle in range(cycles):
        stored = Signal(_shape(value), name=name if cycle == cycles - 1 else f"{name}_d{cycle}", reset_less=not reset)
        m.d.sync += stored.eq(value)
        value = stored
    return value


class Stages:
    """The stages of a pipeline, in order, each with the clocks that it takes."""

    def __init__(self, **clocks: int) -> None:
        self.names = tuple(clocks)
        self._starts = dict(zip(clocks, itertools.accumulate(clocks.values(), initial=0), strict=False))

    def clocks(self, start: str, end: str) -> int:
        return self._starts[end] - self._starts[start]

    def delay(self, m: Module, name: str, value: Bits, start: str, end: str, *, reset: bool = False) -> Bits:
        """A value of stage `start` as it is at stage `end`, where its register is called NAME_at_END."""
        return register(m, f"{name}_at_{end}", value, self.clocks(start, end), reset=reset)


def _shape(value: Bits) -> Layout:
    return value.shape() if isinstance(value, ValueCastable) else Value.cast(value).shape()


def side_by_side(values: Iterable[Bits], width: int) -> Bits:
    """Values cut or extended to one width, as one word. Icarus is slow on a wire that is assigned slice by slice."""
    padding = ((value, value[-1] if value.shape().signed else Const(0)) for value in map(Value.cast, values))
    return Cat(Cat(value, fill.replicate(width))[:width] for value, fill in padding)


def tree_depth(leaves: int) -> int:
    """The cycles that `tree` takes."""
    return (leaves - 1).bit_length()


def tree(m: Module, name: str, leaves: Sequence[Bits], combine: Callable[[Bits, Bits], Bits] = operator.add) -> Bits:
    """Combine values in pairs, with a register after every level."""
    for level in range(tree_depth(len(leaves))):
        pairs = [functools.reduce(combine, leaves[i : i + 2]) for i in range(0, len(leaves), 2)]
        leaves = [register(m, f"{name}_l{level}_{i}", pair) for i, pair in enumerate(pairs)]
    return leaves[0]


def larger(left: Bits, right: Bits) -> Bits:
    return Mux(left > right, left, right)


def popcount_depth(bits: int) -> int:
    """The cycles that `popcount` takes."""
    return 1 + tree_depth(-(-bits // POPCOUNT_CHUNK))


def popcount(m: Module, name: str, bits: Signal) -> Bits:
    """The number of bits set."""
    counts = []
    for start in range(0, len(bits), POPCOUNT_CHUNK):
        chunk = bits[start : start + POPCOUNT_CHUNK]
        count = functools.reduce(operator.add, chunk)[: len(chunk).bit_length()]
        counts.append(register(m, f"{name}_c{start // POPCOUNT_CHUNK}", count))
    return tree(m, name, counts)


def times(value: Bits, factor: int) -> Bits:
    """A product by a constant as shifts and adds, which leaves the FPGA's multipliers alone."""
    terms = [value.shift_left(bit) for bit in range(factor.bit_length()) if factor >> bit & 1]
    return functools.reduce(operator.add, terms) if terms else Const(0)


def ram(m: Module, name: str, width: int, depth: int, init: Sequence[int] = ()) -> Memory:
    """An inferred RAM whose user ignores a word read while it is written, so synthesis adds no logic for that."""
    memory = Memory(shape=width, depth=max(depth, 2), init=init, attrs={"no_rw_check": 1})
    m.submodules[name] = memory
    return memory


class Position:
    """Counts 0 … limit − 1 and round again on `step`; `restart` wins over `step`. `last` comes from a register."""

    def __init__(self, m: Module, name: str, limit: int, step: Bits, restart: Bits = 0) -> None:
        if limit == 1:
            self.value, self.last = Const(0), Const(1)
            return
        self.value = Signal(index_bits(limit), name=name)
        self.last = Signal(name=f"{name}_last")
        with m.If(restart | (step & self.last)):
            m.d.sync += [self.value.eq(0), self.last.eq(0)]
        with m.Elif(step):
            m.d.sync += [self.value.eq(self.value + 1), self.last.eq(self.value == limit - 2)]


def occupancy(m: Module, name: str, capacity: int, take: Bits, give_back: Bits) -> Signal:
    """The places taken, as a thermometer code, so that no comparison follows the register. It lags by a clock."""
    taken = Signal(capacity, name=name)
    with m.If(take & ~give_back):
        m.d.sync += taken.eq(taken.shift_left(1) | 1)
    with m.Elif(give_back & ~take):
        m.d.sync += taken.eq(taken.shift_right(1))
    return taken


def has_room(m: Module, name: str, capacity: int, take: Bits, give_back: Bits) -> Bits:
    """Whether fewer than `capacity` places are taken. It lags `take` and `give_back` by a clock."""
    return ~occupancy(m, name, capacity, take, give_back)[-1]


def line_delay(m: Module, name: str, value: Bits, length: int, push: Bits) -> Signal:
    """While `push` is high, the value that was pushed `length` pushes earlier."""
    width = len(Value.cast(value))
    registers = length
    if length > LONGEST_REGISTER_LINE:
        line = ram(m, f"{name}_ram", width, length - 1)
        read, write = line.read_port(), line.write_port()
        ahead = Position(m, f"{name}_ahead", length - 1, push).value
        behind = Signal(len(ahead), init=length - 2, name=f"{name}_behind")
        with m.If(push):
            m.d.sync += behind.eq(ahead)
        m.d.comb += [read.addr.eq(ahead), read.en.eq(push)]
        m.d.comb += [write.addr.eq(behind), write.data.eq(value), write.en.eq(push)]
        value, registers = read.data, 1
    for position in range(registers):
        stored = held(f"{name}_{position}", width)
        with m.If(push):
            m.d.sync += stored.eq(value)
        value = stored
    return value
