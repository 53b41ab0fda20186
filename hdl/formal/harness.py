"""What every proof is made of: free inputs, named assertions and covers."""

from amaranth.asserts import AnySeq
from amaranth.hdl import Elaboratable, Instance, Module, Mux, ResetSignal, Signal, Value

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.pipeline import named, register


class Harness(Elaboratable):
    """A block with its specification. The solver chooses every input, `rst` included, anew on each clock.

    `assertions` and `covers` are filled in as it is elaborated.
    """

    def __init__(self) -> None:
        self.m = Module()
        self.assertions: list[str] = []
        self.covers: list[str] = []

    def specify(self) -> None:
        """Add the block, its stimulus and its properties to `self.m`."""
        raise NotImplementedError

    def elaborate(self, platform: object) -> Module:
        self.specify()
        return self.m

    def require(self, name: str, holds: Bits, *, when: Bits = 1) -> None:
        """Assert something of every clock on which `when` holds."""
        self.assertions.append(name)
        self._cell("$assert", name, holds, when)

    def assume(self, name: str, holds: Bits, *, when: Bits = 1) -> None:
        self._cell("$assume", name, holds, when)

    def cover(self, name: str, happens: Bits) -> None:
        """Demand a run that reaches this, or else the assertions might hold only because nothing happens."""
        self.covers.append(name)
        self._cell("$cover", name, happens, ~ResetSignal())

    def _cell(self, kind: str, name: str, condition: Bits, enabled: Bits) -> None:
        # An instance has a name for SymbiYosys to report, which Amaranth's `Assert` has not.
        self.m.submodules[name] = Instance(kind, i_A=Value.cast(condition).bool(), i_EN=Value.cast(enabled).bool())

    def free(self, *inputs: Bits) -> None:
        """Leave these to the solver."""
        self.m.d.comb += [Value.cast(signal).eq(AnySeq(len(Value.cast(signal)))) for signal in inputs]

    def choice(self, name: str, bits: int = 1) -> Bits:
        """A value that the solver picks on each clock."""
        return named(self.m, name, AnySeq(bits))

    def past(self, value: Bits, clocks: int = 1) -> Bits:
        """`value` some clocks ago; 0 if there has been a reset since. Do not call it under `m.If`."""
        return register(self.m, "past", Value.cast(value), clocks, reset=True) if clocks else value

    def ever(self, event: Bits) -> Bits:
        """Whether this has happened since reset, before this clock."""
        seen = Signal()
        self.m.d.sync += seen.eq(seen | event)
        return seen

    def require_brief(self, name: str, waiting: Bits, clocks: int) -> None:
        """Assert that `waiting` never lasts this many clocks."""
        waited = Signal(clocks, name=f"{name}_waited")  # a solver finds a thermometer code far easier than a count
        self.m.d.sync += waited.eq(Mux(waiting, waited << 1 | 1, 0))
        self.require(name, ~waited[-1])

    def between(self, name: str, enters: Bits, leaves: Bits, most: int) -> Bits:
        """The number of items that have entered and not left. It is asserted to stay from 0 to `most`."""
        count = Signal(range(most + 2), name=name)
        self.m.d.sync += count.eq(count + enters - leaves)
        self.require(f"{name}_are_0_to_{most}", count <= most)
        return count


class Follower:
    """Counts the items between `enters` and `leaves`, and follows one of them, of the solver's choice, with its `tag`.

    What is proved of that one holds for all of them. `at_head` says that it is the next to leave.
    """

    def __init__(self, harness: Harness, name: str, capacity: int, enters: Bits, leaves: Bits, tag: Bits) -> None:
        m = harness.m
        self.inside = harness.between(name, enters, leaves, capacity)
        self.tag = Signal(Value.cast(tag).shape(), name=f"{name}_tag")
        place = Signal(range(capacity + 2), name=f"{name}_place")  # 0: none is followed
        chosen = harness.choice(f"{name}_chosen")
        with m.If(place != 0):
            m.d.sync += place.eq(place - leaves)
        with m.Elif(enters & chosen):
            m.d.sync += [place.eq(self.inside + 1 - leaves), self.tag.eq(tag)]
        self.at_head = named(m, f"{name}_at_head", place == 1)
