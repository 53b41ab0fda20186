"""What the clear after a reset makes alike in a netlist and its mutant, whatever they held before.

A model checker does badly on a sweep of every word of a RAM. Simulation with unknown values proves it at once.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from htmtwin.hdl.mutants.faults import Mutant
from htmtwin.hdl.mutants.logic import HIGH, LOW, Logic, Word
from htmtwin.hdl.mutants.netlist import Clock, Netlist

# The work is gates times clocks, so that a large design gives up sooner.
MOST_CLOCKS, MOST_WORK = 512, 3_000_000


class Known(NamedTuple):
    """The flip-flops, and the words of each RAM, that have one value whatever the inputs and the state at reset."""

    flops: dict[int, int]
    words: list[dict[int, Word]]


@dataclass(frozen=True)
class Landmark:
    """A flip-flop that takes this level for the first time some clocks after every reset.

    Up to and in that clock, the original's `steady` flip-flops have these levels. In that clock these `flops`, and
    these `words` of each RAM, hold the same in both netlists.
    """

    flop: int
    level: int
    steady: dict[int, int]
    flops: set[int]
    words: list[set[int]]


class Settling:
    """The clocks after a reset, up to the last in which some flip-flop is sure to change for the first time."""

    def __init__(self, netlist: Netlist) -> None:
        self._netlist, self._landmark, clocks = netlist, None, 0
        states = islice(_after_reset(netlist), min(MOST_CLOCKS, MOST_WORK // len(netlist.cells) + 1))
        self._states = [next(states)]
        steady = self._states[0].flops
        for known in states:
            if known == self._states[-1]:
                break
            self._states.append(known)
            flipped = [at for at, level in steady.items() if known.flops.get(at) == level ^ 1]
            steady = {at: level for at, level in steady.items() if known.flops.get(at) == level}
            if flipped:
                self._landmark = Landmark(flipped[0], known.flops[flipped[0]], steady, *_alike(known, known))
                clocks = len(self._states)
        del self._states[clocks:]

    def landmark(self, mutant: Mutant) -> Landmark | None:
        """For a fault that acts only in reset, and does not move the landmark."""
        if (landmark := self._landmark) is None or _acts_outside_reset(self._netlist, mutant):
            return None
        for ours, theirs in zip(self._states, _after_reset(self._netlist, mutant), strict=False):
            if theirs.flops.get(landmark.flop) != ours.flops[landmark.flop]:
                return None
            if theirs == ours:
                return landmark
        return Landmark(landmark.flop, landmark.level, landmark.steady, *_alike(ours, theirs))


def _alike(ours: Known, theirs: Known) -> tuple[set[int], list[set[int]]]:
    def same(one: Mapping[int, object], other: Mapping[int, object]) -> set[int]:
        return {at for at, value in one.items() if other.get(at) == value}

    return same(ours.flops, theirs.flops), list(map(same, ours.words, theirs.words))


def _acts_outside_reset(netlist: Netlist, mutant: Mutant) -> bool:
    clock = _Clock(netlist, Known({}, [{} for _ in netlist.rams]), LOW)
    return clock.run() != clock.run(mutant)


def _after_reset(netlist: Netlist, mutant: Mutant | None = None) -> Iterator[Known]:
    known = _Clock(netlist, Known({}, [{} for _ in netlist.rams]), HIGH).following(mutant)
    while True:
        yield known
        known = _Clock(netlist, known, LOW).following()


class _Clock:
    """One clock, in which all that is not known is a variable."""

    def __init__(self, netlist: Netlist, known: Known, reset: int) -> None:
        self._netlist, self._known, self._logic = netlist, known, Logic()
        self._inputs = {name: self._unknown(width) for name, width in netlist.inputs.items()} | {"rst": [reset]}
        self._state = [
            known.flops[at] if at in known.flops else self._logic.variable() for at in range(len(netlist.flops))
        ]
        self._reads: dict[tuple[int, tuple[int, ...]], Word] = {}

    def _unknown(self, width: int) -> Word:
        return [self._logic.variable() for _ in range(width)]

    def _read(self, at: int, address: tuple[int, ...]) -> Word:
        ram = self._netlist.rams[at]
        if not ram.writable:
            return self._logic.lookup(ram.rows(), address)
        return self._reads.setdefault((at, address), self._unknown(ram.width))

    def run(self, mutant: Mutant | None = None) -> Clock:
        return self._netlist.clock(self._logic, self._inputs, self._state, self._read, {mutant: HIGH} if mutant else {})

    def following(self, mutant: Mutant | None = None) -> Known:
        clock, words = self.run(mutant), [dict(each) for each in self._known.words]
        for held, writes in zip(words, clock.writes, strict=True):
            for address, data, enable in (write for write in writes if write.enable != LOW):
                if max(address, default=LOW) > HIGH:
                    held.clear()
                    continue
                held.pop(place := sum(bit << power for power, bit in enumerate(address)), None)
                if enable == HIGH and max(data) <= HIGH:
                    held[place] = data
        return Known({at: bit for at, bit in enumerate(clock.next_state) if bit <= HIGH}, words)
