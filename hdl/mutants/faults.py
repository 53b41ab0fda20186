"""The faults that a circuit can have, and drawing a sample of them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from htmtwin.errors import InputError
from htmtwin.hdl.mutants.cells import BITWISE, COMPARISONS, SUMS, Bits, Cell, Circuit
from htmtwin.hdl.mutants.ranges import Ranges, unextended

PIN_MODES = {"inv": "inverted", "const0": "stuck at 0", "const1": "stuck at 1"}
NARROW, OFF_BY_ONE, SIGNEDNESS, NOT_RESET = "narrow", "off_by_one", "signedness", "not_reset"
PINS = "pins"
# The order in which a sample is dealt. Pins are nearly all of the faults, so a uniform draw would pick little else.
TURNS = (PINS, NARROW, OFF_BY_ONE, PINS, SIGNEDNESS, NOT_RESET)
MOST_BITS_DROPPED = 3
_OR_EQUAL = {"lt": "le", "le": "lt", "gt": "ge", "ge": "gt"}
_NOUNS = {"add": "sum", "sub": "difference", "mul": "product", "register": "register"}


@dataclass(frozen=True)
class Mutant:
    """A fault in one cell, whose result is the wire `cell` of mutants.v.

    `feeds` names that result, or else the nearest signal downstream. `port` and `bit` are those of a faulty pin; a
    word that is too narrow has lost its bits from `bit` up.
    """

    number: int
    cell: str
    cell_type: str
    port: str
    bit: int
    mode: str
    feeds: str
    description: str

    @property
    def kind(self) -> str:
        return PINS if self.mode in PIN_MODES else self.mode

    def __str__(self) -> str:
        return self.description


class Fault(NamedTuple):
    """In place of the cell `right` stands `wrong`, and its readers get `result`, which is made of the result's nets."""

    mutant: Mutant
    right: Cell
    wrong: Cell
    result: Bits


def wire_names(circuit: Circuit) -> dict[Cell, str]:
    """What mutants.v calls each cell's result."""
    names = {cell: f"_{at}_" for at, cell in enumerate(circuit.cells)}
    for at, cell in enumerate(circuit.cells):
        if cell.kind == "register":
            names[cell] = f"r{at}_" + re.sub(r"\W+", "_", circuit.name_of(cell.result) or "")
    return names


class Faults:
    """All the faults of a circuit, but for those that its structure shows to be harmless."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self._ranges, self._names = circuit, Ranges(circuit), wire_names(circuit)
        self._pins = [(cell, *pin) for cell in circuit.cells for pin in self._pins_of(cell)]
        finders = (self._narrow, self._off_by_one, self._signedness, self._not_reset)
        self.mistakes = [fault for cell in circuit.cells for find in finders for fault in find(cell)]

    def __len__(self) -> int:
        return len(self._pins) * len(PIN_MODES) + len(self.mistakes)

    def sample(self, count: int, seed: int) -> list[Fault]:
        """Faults drawn without replacement, by `TURNS` for as long as each kind lasts, and numbered from 1."""
        if count > len(self):
            raise InputError(f"this design has only {len(self):,} possible faults, not {count:,}")
        random = np.random.default_rng(seed)
        decks = {PINS: map(self._on_pin, random.permutation(len(self._pins) * len(PIN_MODES)))}
        dealt = {kind: _dealt([f for f in self.mistakes if f.mutant.mode == kind], random) for kind in sorted({*TURNS})}
        drawn = filter(None, (next((dealt | decks)[kind], None) for kind in itertools.cycle(TURNS)))
        numbered = zip(range(1, count + 1), drawn, strict=False)
        return [fault._replace(mutant=replace(fault.mutant, number=number)) for number, fault in numbered]

    def _mutant(self, cell: Cell, mode: str, feeds: str, description: str, port: str = "", bit: int = 0) -> Mutant:
        return Mutant(0, self._names[cell], cell.kind, port, bit, mode, feeds, description)

    def _pins_of(self, cell: Cell) -> list[tuple[str, int]]:
        """The bits of its operands and its result that vary, and are used."""
        used = [bit for bit, net in enumerate(cell.result) if net in self._circuit.live]
        # A write has no result, and the highest bit of most others depends on all that the lower ones do.
        pins = {pin for bit in (used if cell.kind in BITWISE else used[-1:] or [0]) for pin in cell.inputs_of(bit)}
        pins |= {("Y", bit) for bit in used if cell.kind != "register"}
        words = {**cell.operands, "Y": cell.result}
        return sorted((port, bit) for port, bit in pins if self._ranges.of((words[port][bit],)) == (0, 1))

    def _on_pin(self, index: int) -> Fault:
        (cell, port, bit), mode = self._pins[index // len(PIN_MODES)], list(PIN_MODES)[index % len(PIN_MODES)]
        word = list(cell.operands.get(port, cell.result))
        word[bit] = {"inv": ~word[bit], "const0": 0, "const1": 1}[mode]
        first_used = next((at for at, net in enumerate(cell.result) if net in self._circuit.live), 0)
        follows = port == "Y" or (cell.kind in BITWISE and port != "S" and len(word) >= len(cell.result))
        feeds = self._circuit.feeds(cell, bit % len(cell.result) if follows else first_used)
        pin = f"{port}[{bit}]" if len(word) > 1 else port
        mutant = self._mutant(cell, mode, feeds, f"{cell.kind} pin {pin} {PIN_MODES[mode]}, at {feeds}", port, bit)
        if port == "Y":
            return Fault(mutant, cell, cell, tuple(word))
        return Fault(mutant, cell, replace(cell, operands={**cell.operands, port: tuple(word)}), cell.result)

    def _narrow(self, cell: Cell) -> Iterator[Fault]:
        """A number has fewer bits than its bounds need."""
        circuit, ranges = self._circuit, self._ranges
        for word in dict.fromkeys(map(circuit.word_of, cell.result)) if cell.kind in _NOUNS else ():
            while word and word[-1] not in circuit.live:
                word = word[:-1]
            if len(word) < 2 or not ranges.numbers.issuperset(word[:1] + word[-1:]):
                continue
            low, high = ranges.of(word, word[-1] in ranges.signs)
            needed, top = (max(high, ~low).bit_length() + (low < 0)), cell.result.index(word[-1])
            feeds = circuit.feeds(cell, top)
            for kept in range(max(needed - MOST_BITS_DROPPED, 1 + (low < 0)), needed):
                fill = dict.fromkeys(word[kept:], word[kept - 1] if low < 0 else 0)
                what = f"register {feeds}" if cell.kind == "register" else f"the {_NOUNS[cell.kind]} at {feeds}"
                mutant = self._mutant(cell, NARROW, feeds, f"{what} keeps {kept} of {needed} bits", "Y", kept)
                yield Fault(mutant, cell, cell, tuple(fill.get(net, net) for net in cell.result))

    def _off_by_one(self, cell: Cell) -> Iterator[Fault]:
        """A comparison goes the other way when its sides are equal."""
        if cell.kind not in COMPARISONS:
            return
        a, b = cell.operands["A"], cell.operands["B"]
        # The low bits alone may keep the sides apart, as where each ends in its own index.
        pairs = [(a, b, cell.signed), *((a[:end], b[:end], False) for end in range(1, min(len(a), len(b))))]
        spans = ((self._ranges.of(one, signed), self._ranges.of(other, signed)) for one, other, signed in pairs)
        if all(one[0] <= other[1] and other[0] <= one[1] for one, other in spans):
            wrong, feeds = replace(cell, kind=_OR_EQUAL[cell.kind]), self._circuit.feeds(cell)
            text = f"{self._formula(cell)} is {COMPARISONS[wrong.kind]}, at {feeds}"
            yield Fault(self._mutant(cell, OFF_BY_ONE, feeds, text), cell, wrong, cell.result)

    def _signedness(self, cell: Cell) -> Iterator[Fault]:
        """A signed operation is unsigned, or an unsigned comparison is signed."""
        compares = cell.kind in COMPARISONS
        if not (compares or (cell.signed and cell.kind in SUMS)):
            return
        used = max(bit for bit, net in enumerate(cell.result) if net in self._circuit.live)
        words = {port: unextended(word, cell.signed) for port, word in cell.operands.items()}
        varying = [word for word in words.values() if max(word) > 1 and (compares or len(word) <= used)]
        if any(self._ranges.of(word, signed=True)[0] < 0 for word in varying):
            # A constant keeps its value.
            words |= {port: (*word, 0) for port, word in words.items() if max(word) <= 1 and not cell.signed}
            wrong, feeds = replace(cell, operands=words, signed=not cell.signed), self._circuit.feeds(cell, used)
            text = f"{self._formula(cell)} is {'unsigned' if cell.signed else 'signed'}, at {feeds}"
            yield Fault(self._mutant(cell, SIGNEDNESS, feeds, text), cell, wrong, cell.result)

    def _not_reset(self, cell: Cell) -> Iterator[Fault]:
        """The last multiplexer before a register never takes the reset value."""
        circuit = self._circuit
        if cell.kind == "register" and (source := circuit.drivers.get(cell.operands["D"][0])):
            last = source[0]
            if last.kind == "mux" and last.operands["S"] == circuit.ports["rst"]:
                name = circuit.name_of(cell.result) or circuit.feeds(cell)
                mutant = self._mutant(cell, NOT_RESET, name, f"register {name} is not reset")
                yield Fault(mutant, last, replace(last, operands={**last.operands, "S": (0,)}), last.result)

    def _formula(self, cell: Cell) -> str:
        def side(word: Bits) -> str:
            if max(word) <= 1:
                return str(self._ranges.of(word, cell.signed)[0])
            name = self._circuit.name_of(tuple(net for net in word if net > 1))
            return name.rpartition(".")[2] if name else "(...)"

        return f" {(SUMS | COMPARISONS)[cell.kind]} ".join(side(cell.operands[port]) for port in "AB")


def _dealt(faults: Sequence[Fault], random: np.random.Generator) -> Iterator[Fault]:
    """Shuffled, with signals whose names differ only in their numbers sharing one turn.

    A person writes an adder tree or a lane once, however many copies of it there are.
    """
    families = defaultdict(list)
    for at in random.permutation(len(faults)):
        families[re.sub(r"\d+", "", faults[at].mutant.feeds)].append(faults[at])
    names = sorted(families)
    shuffled = [families[names[at]] for at in random.permutation(len(names))]
    return filter(None, itertools.chain(*itertools.zip_longest(*shuffled)))
