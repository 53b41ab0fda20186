"""Following where two netlists may differ, without a second copy of their logic.

A solver sees at once that no taint gives no taint, whereas it would have to show again and again that two adders with
the same inputs agree.
"""

from htmtwin.hdl.mutants.logic import HIGH, LOW, Logic, Machine, Word
from htmtwin.hdl.mutants.netlist import Clock, Write


class Tainted(Logic):
    """Logic whose every bit stands for two of `machine`: a value, and a taint, under which it may be either."""

    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self._machine, self._pairs = machine, {LOW: (LOW, LOW)}

    def bit(self, value: int, taint: int = LOW) -> int:
        if value <= HIGH and taint == LOW:
            return value
        self._pairs[bit := self.variable()] = (value, taint)
        return bit

    def pair(self, bit: int) -> tuple[int, int]:
        value, taint = self._pairs[bit & ~1]
        return value ^ (bit & 1), taint

    def concrete(self, clock: Clock) -> Clock:
        """The same in bits of the machine, which are anything where they are tainted."""
        machine = self._machine

        def bit(tainted: int) -> int:
            value, taint = self.pair(tainted)
            return value if taint == LOW else machine.xor(value, machine.and_(taint, machine.variable()))

        def word(bits: Word) -> list[int]:
            return list(map(bit, bits))

        writes = [
            [Write(word(each.address), word(each.data), bit(each.enable)) for each in ram] for ram in clock.writes
        ]
        return Clock({name: word(bits) for name, bits in clock.outputs.items()}, word(clock.next_state), writes)

    def _gate(self, kind: str, *inputs: int) -> int:
        if (bit := super()._gate(kind, *inputs)) not in self._pairs:
            self._pairs[bit] = self._follow(kind, *(part for each in inputs for part in self.pair(each)))
        return bit

    def _follow(
        self, kind: str, a: int, in_a: int, b: int, in_b: int, c: int = LOW, in_c: int = LOW
    ) -> tuple[int, int]:
        machine = self._machine
        if kind == "xor":
            return machine.xor(a, b), machine.or_(in_a, in_b)
        if kind == "and":
            passed = machine.and_(in_a, machine.or_(b, in_b)), machine.and_(in_b, a)
            return machine.and_(a, b), machine.any(passed)
        either_way = machine.any([in_b, in_c, machine.xor(b, c)]) if in_a != LOW else LOW
        return machine.mux(a, b, c), machine.or_(machine.mux(a, in_b, in_c), machine.and_(in_a, either_way))
