"""Combinational logic as a graph in which equal gates are one gate."""

import functools
import heapq
from collections.abc import Iterable, Mapping, Sequence

# A bit is twice a node's number, plus 1 if it is inverted. Node 0 is the constant.
LOW, HIGH = 0, 1
Word = Sequence[int]


class Logic:
    """`nodes` are in an order in which they can be computed. With `only_and`, every gate is made of AND gates."""

    def __init__(self, *, only_and: bool = False) -> None:
        self._only_and = only_and
        self.nodes: list[tuple[str, tuple[int, ...]]] = [("constant", ())]
        self._known: dict[tuple[str, tuple[int, ...]], int] = {}

    def variable(self) -> int:
        self.nodes.append(("variable", ()))
        return 2 * len(self.nodes) - 2

    def _gate(self, kind: str, *inputs: int) -> int:
        if (key := (kind, inputs)) not in self._known:
            self._known[key] = 2 * len(self.nodes)
            self.nodes.append(key)
        return self._known[key]

    def and_(self, a: int, b: int) -> int:
        a, b = min(a, b), max(a, b)
        if a in (LOW, b ^ 1):
            return LOW
        return b if a in (HIGH, b) else self._gate("and", a, b)

    def or_(self, a: int, b: int) -> int:
        return self.and_(a ^ 1, b ^ 1) ^ 1

    def xor(self, a: int, b: int) -> int:
        inverted, a, b = (a ^ b) & 1, min(a, b) & ~1, max(a, b) & ~1
        if a in (LOW, b):
            return a ^ b ^ inverted
        return (self.mux(a, b ^ 1, b) if self._only_and else self._gate("xor", a, b)) ^ inverted

    def mux(self, select: int, if_high: int, if_low: int) -> int:
        if if_high == if_low:
            return if_low
        if self._only_and or min(select, if_high, if_low) <= HIGH:
            return self.or_(self.and_(select, if_high), self.and_(select ^ 1, if_low))
        return self._gate("mux", select, if_high, if_low)

    def all(self, bits: Iterable[int]) -> int:
        return functools.reduce(self.and_, bits, HIGH)

    def any(self, bits: Iterable[int]) -> int:
        return functools.reduce(self.or_, bits, LOW)

    def differ(self, a: Word, b: Word) -> int:
        return self.any(self.xor(*pair) for pair in zip(a, b, strict=True))

    def equals(self, word: Word, number: int) -> int:
        return LOW if number >> len(word) else self.all(bit ^ (~number >> at & 1) for at, bit in enumerate(word))

    def choose(self, select: int, if_high: Word, if_low: Word) -> list[int]:
        return [self.mux(select, *pair) for pair in zip(if_high, if_low, strict=True)]

    def lookup(self, rows: Sequence[Word], address: Word) -> Word:
        """The row at an address, and zeros past the last."""
        zeros = [LOW] * len(rows[0])
        for bit in address:
            padded = [*rows, zeros]
            rows = [self.choose(bit, padded[at + 1], padded[at]) for at in range(0, len(rows), 2)]
        return rows[0]

    def increment(self, word: Word, step: int) -> list[int]:
        total = []
        for bit in word:
            total.append(self.xor(bit, step))
            step = self.and_(bit, step)
        return total


class Machine(Logic):
    """Logic with latches, which start at 0 and take their `next` values at each clock. Other variables are inputs."""

    def __init__(self, *, only_and: bool = False) -> None:
        super().__init__(only_and=only_and)
        self.next: dict[int, int] = {}

    def latch(self, initial: int = 0) -> int:
        self.next[bit := self.variable()] = LOW
        return bit ^ initial

    def drive(self, latches: Word, values: Word) -> None:
        for latch, value in zip(latches, values, strict=True):
            self.next[latch & ~1] = value ^ (latch & 1)

    def localise(self, outputs: Word, lengths: Mapping[int, int], radius: int) -> None:
        """Make an input of each latch that is over `radius` behind the outputs, adding up the latches' `lengths`."""
        lengths = {bit & ~1: length for bit, length in lengths.items()}
        queue, near = [(0, bit & ~1) for bit in sorted(outputs)], set()
        while queue and queue[0][0] <= radius:
            distance, bit = heapq.heappop(queue)
            if bit not in near:
                near.add(bit)
                for source in [self.next[bit]] if bit in self.next else self.nodes[bit >> 1][1]:
                    heapq.heappush(queue, (distance + lengths.get(source & ~1, 0), source & ~1))
        self.next = {latch: value for latch, value in self.next.items() if latch in near}

    def aiger(self, outputs: Word) -> bytes:
        """The binary AIGER format, which numbers the inputs, then the latches, then the gates. It needs `only_and`."""
        variables = [2 * node for node, (kind, _) in enumerate(self.nodes) if kind == "variable"]
        inputs = [bit for bit in variables if bit not in self.next]
        gates = {2 * node: pair for node, (kind, pair) in enumerate(self.nodes) if kind == "and"}
        numbers = {bit: 2 * at for at, bit in enumerate([LOW, *inputs, *self.next, *gates])}

        def number(bit: int) -> int:
            return numbers[bit & ~1] | bit & 1

        header = f"aig {len(numbers) - 1} {len(inputs)} {len(self.next)} {len(outputs)} {len(gates)}\n"
        text = bytearray((header + "".join(f"{number(bit)}\n" for bit in (*self.next.values(), *outputs))).encode())
        for gate, pair in gates.items():
            low, high = sorted(map(number, pair))
            for delta in (numbers[gate] - high, high - low):
                while delta > 0x7F:
                    text.append(delta & 0x7F | 0x80)
                    delta >>= 7
                text.append(delta)
        return bytes(text)
