"""What a circuit's structure alone says of its words: which are numbers, which have a sign, and their bounds.

This keeps faults that plainly cannot matter out of a sample, such as dropping a bit that no sum can carry into.
"""

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator

from htmtwin.hdl.mutants.cells import COMPARISONS, PASSING, SUMS, Bits, Cell, Circuit

Span = tuple[int, int]


def unextended(word: Bits, signed: bool) -> Bits:
    """A word without the copies of its sign, or the zeros, with which it was widened."""
    while len(word) > 1 and word[-1] == (word[-2] if signed else 0):
        word = word[:-1]
    return word


def widest(bits: int, signed: bool) -> Span:
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


class Ranges:
    """`numbers` are the nets that arithmetic reads or writes, and `signs` the sign bits, through any registers."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self._known = circuit, dict[tuple[Bits, bool], Span]()
        self._linked = defaultdict(list)
        numbers, signs = list[int](), list[int]()
        for cell in circuit.cells:
            live = [(bit, net) for bit, net in enumerate(cell.result) if net in circuit.live]
            if cell.kind in PASSING:
                for net, source in ((net, source) for bit, net in live for source in cell.choices(bit) if source > 1):
                    self._linked[net].append(source)
                    self._linked[source].append(net)
            elif cell.kind in SUMS | COMPARISONS:
                words = [*cell.operands.values(), *[cell.result[: live[-1][0] + 1]] * (cell.kind in SUMS)]
                numbers += itertools.chain(*words)
                signs += [word[-1] for word in words if cell.signed]
        self.numbers, self.signs = self._spread(numbers), self._spread(signs)

    def _spread(self, nets: Iterable[int]) -> set[int]:
        waiting = list(found := set(nets) - {0, 1})
        while waiting:
            waiting += (fresh := set(self._linked[waiting.pop()]) - found)
            found |= fresh
        return found

    def of(self, word: Bits, signed: bool = False) -> Span:
        """Bounds on a word's value. They ignore every condition, so a word that feeds its own sum may be anything."""
        word = unextended(word, signed)
        if signed and word[-1] == 0:
            return self.of(word)
        if (word, signed) not in self._known:
            self._known[word, signed] = widest(len(word), signed)
            lows, highs = zip(*(self._of_source(source, signed) for source in self._sources(word)), strict=True)
            self._known[word, signed] = min(lows), max(highs)
        return self._known[word, signed]

    def _sources(self, start: Bits) -> Iterator[Bits]:
        """The words of which multiplexers and registers pass one on to this one."""
        circuit, waiting, seen = self._circuit, [start], {start}
        while waiting:
            word = waiting.pop()
            places = [circuit.drivers[net] for net in word if net in circuit.drivers]
            if len(places) < len(word) or any(c is not places[0][0] or c.kind not in PASSING for c, _ in places):
                yield word
                continue
            if (cell := places[0][0]).kind == "register":
                yield tuple(int(net in circuit.starts_high) for net in word)
            for source in zip(*(cell.choices(bit) for _, bit in places), strict=True):
                if source not in seen:
                    seen.add(source)
                    waiting.append(source)

    def _of_source(self, word: Bits, signed: bool) -> Span:
        word, drivers = unextended(word, signed), self._circuit.drivers
        if max(word) <= 1:
            value = sum(bit << at for at, bit in enumerate(word)) - (signed and word[-1] << len(word))
            return value, value
        runs = [list(run) for _, run in itertools.groupby(range(len(word)), lambda at: _run(drivers, word, at))]
        if len(runs) > 1:
            parts = [(self.of(word[run[0] : run[-1] + 1], signed and run is runs[-1]), run[0]) for run in runs]
            return sum(low << at for (low, _), at in parts), sum(high << at for (_, high), at in parts)
        anything = widest(len(word), signed)
        if word[0] not in drivers:
            return anything
        cell, offset = drivers[word[0]]
        if cell.kind in SUMS:
            spans = (self.of(cell.operands[port], cell.signed) for port in "AB")
            values = [getattr(operator, cell.kind)(*ends) >> offset for ends in itertools.product(*spans)]
        elif cell.ram is not None and not (rom := self._circuit.rams[cell.ram]).writable:
            values = [((each >> offset) - anything[0]) % (1 << len(word)) + anything[0] for each in {0, *rom.initial}]
        else:
            return anything
        return (min(values), max(values)) if anything[0] <= min(values) and max(values) <= anything[1] else anything


def _run(drivers: dict[int, tuple[Cell, int]], word: Bits, at: int) -> object:
    """What neighbouring bits share if they are constants, or inputs, or neighbouring bits of one result."""
    if word[at] not in drivers:
        return word[at] > 1
    cell, bit = drivers[word[at]]
    return cell, bit - at
