"""A RAM and its mutant's copy in a proof: bit for bit, or as no more than where the two may differ."""

from collections.abc import Sequence, Set

from htmtwin.hdl.mutants.logic import LOW, Machine, Word
from htmtwin.hdl.mutants.netlist import Ram, Write, written_bits


class ExactRam:
    """A RAM, bit for bit."""

    def __init__(self, machine: Machine, ram: Ram) -> None:
        self._machine, self.ram = machine, ram
        self._rows = [list(map(machine.latch, row)) for row in ram.rows()] if ram.writable else ram.rows()

    def copy(self, settled: int, cleared: Set[int]) -> "ExactRam":
        return ExactRam(self._machine, self.ram)

    def read(self, address: Word) -> Word:
        return self._machine.lookup(self._rows, address)

    def write(self, writes: Sequence[Write], original: Sequence[Write] = ()) -> None:
        machine = self._machine
        for at, row in enumerate(self._rows if writes else ()):
            values: Word = row
            for address, data, enable in writes:
                values = machine.choose(machine.and_(enable, machine.equals(address, at)), data, values)
            machine.drive(row, values)


class UnknownRam:
    """A RAM whose reads give anything, but the same for the same address."""

    def __init__(self, machine: Machine, ram: Ram) -> None:
        self._machine, self.ram = machine, ram
        self._reads: dict[tuple[int, ...], Word] = {}

    def copy(self, settled: int, cleared: Set[int]) -> "SpoiltRam":
        return SpoiltRam(self._machine, self, settled, cleared)

    def read(self, address: Word) -> Word:
        machine = self._machine
        if (key := tuple(address)) not in self._reads:
            data = [machine.variable() for _ in range(self.ram.width)]
            for earlier_address, earlier_data in self._reads.items():
                data = machine.choose(machine.differ(address, earlier_address), data, earlier_data)
            self._reads[key] = data
        return self._reads[key]

    def write(self, writes: Sequence[Write], original: Sequence[Write] = ()) -> None:
        pass


class SpoiltRam:
    """The copy of an unknown RAM. It reads the same, but in the words that were last written differently in the two.

    Even there, only those bits can differ that have ever been written differently. The `cleared` words are alike again
    whenever `settled` is high, so they share one flag, which spares the solver a lemma for each.
    """

    def __init__(self, machine: Machine, original: UnknownRam, settled: int, cleared: Set[int]) -> None:
        self._machine, self._original, self._depth = machine, original, len(original.ram.initial)
        self._columns = [machine.latch() for _ in range(original.ram.width)]
        self._words = {at: machine.latch() for at in range(self._depth) if at not in cleared}
        self._shared = machine.latch()
        self._unsettled = machine.and_(self._shared, settled ^ 1) if cleared else LOW

    def read(self, address: Word) -> Word:
        machine = self._machine
        (own,) = machine.lookup([[self._words.get(at, LOW)] for at in range(self._depth)], address)
        masks = [machine.or_(self._unsettled, machine.and_(own, column)) for column in self._columns]
        flips = [machine.and_(mask, machine.variable()) for mask in masks]
        return list(map(machine.xor, self._original.read(address), flips))

    def write(self, writes: Sequence[Write], original: Sequence[Write] = ()) -> None:
        machine, words, columns, shared = self._machine, dict(self._words), self._columns, self._unsettled
        for ours, theirs in zip(original, writes, strict=True):
            astray = machine.differ(*(written_bits(machine, [write._replace(data=[])]) for write in (ours, theirs)))
            wrong = [machine.and_(ours.enable, bit) for bit in map(machine.xor, ours.data, theirs.data)]
            columns = [machine.any([column, astray, bit]) for column, bit in zip(columns, wrong, strict=True)]
            differing = machine.any([astray, *wrong])
            shared = machine.or_(shared, differing)
            for at in words:
                hits = (machine.and_(write.enable, machine.equals(write.address, at)) for write in (ours, theirs))
                words[at] = machine.mux(machine.any(hits), differing, words[at])
        machine.drive([*self._words.values(), *self._columns, self._shared], [*words.values(), *columns, shared])
