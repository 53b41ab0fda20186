"""Writing a circuit as Verilog in which each of some faults has a switch."""

import itertools
import random
from collections import defaultdict
from collections.abc import Sequence

from htmtwin.errors import InputError
from htmtwin.hdl.mutants.cells import COMPARISONS, SUMS, Bits, Cell, Circuit, Memory
from htmtwin.hdl.mutants.faults import Fault, wire_names
from htmtwin.hdl.templating import render

_BETWEEN = {"and": "&", "or": "|", "xor": "^", "logic_and": "&&", "logic_or": "||", "eq": "==", "ne": "!="}
_DIVISIONS = {"div": "/", "mod": "%"}
_SHIFTS = {"shl": "<<", "sshl": "<<<", "shr": ">>", "sshr": ">>>"}
_BEFORE = {"not": "~", "neg": "-", "pos": "", "logic_not": "!"}
_REDUCTIONS = {"reduce_and": "&", "reduce_or": "|", "reduce_bool": "|", "reduce_xor": "^"}
_FORMS = {
    **{kind: f"{{A}} {sign} {{B}}" for kind, sign in (_BETWEEN | SUMS | COMPARISONS | _DIVISIONS | _SHIFTS).items()},
    **{kind: f"{sign}{{A}}" for kind, sign in (_BEFORE | _REDUCTIONS).items()},
    "mux": "{S} ? {B} : {A}",
    "register": "{D}",
    "write": "{WR_EN} ? {{1'b1, {WR_ADDR}, {WR_DATA}}} : 0",
}


def plant(circuit: Circuit, faults: Sequence[Fault], *, dirty_rams: bool = False, for_proof: bool = False) -> str:
    """The circuit with these faults. The plusarg `+mutant=N` turns one on, or `for_proof` the input `fault_N`.

    With `dirty_rams`, a RAM that would start empty starts with seeded junk, so that logic which masks it matters.
    """
    module = _Module(circuit)
    planted = defaultdict(list)
    for fault in faults:
        planted[fault.right].append(fault)
    for cell in circuit.cells:
        module.add(cell, planted[cell])
    rams = [_dirty(ram) if dirty_rams else ram for ram in circuit.rams]
    mutants = [fault.mutant for fault in faults]
    settings = {"circuit": circuit, "module": module, "rams": rams, "mutants": mutants, "for_proof": for_proof}
    return render("htmtwin.hdl", "mutants.v.j2", **settings)


def _dirty(ram: Memory) -> Memory:
    junk = random.Random(ram.name)
    empty = ram.writable and not any(ram.initial)
    return ram._replace(initial=[junk.getrandbits(ram.width) for _ in ram.initial]) if empty else ram


class _Module:
    """The parts of the text. `wires` and `registers` are (width, name, value), and a register also has its start."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self._names = circuit, wire_names(circuit)
        words = [(name, nets) for name, nets in circuit.ports.items() if name not in circuit.outputs]
        words += [(self._names[cell], cell.result) for cell in circuit.cells]
        self._places = {net: (name, bit, len(nets)) for name, nets in words for bit, net in enumerate(nets)}
        self.wires: list[tuple[int, str, str]] = []
        self.registers: list[tuple[int, str, str, int]] = []
        self.writes: list[tuple[int | None, str, int]] = []

    def add(self, cell: Cell, faults: Sequence[Fault]) -> None:
        """Each fault N gets the wires `wrong_N` and `acts_N`, which is high when it would change the cell's result."""
        name, value = self._names[cell], self._formula(cell)
        width = len(cell.result) or sum(map(len, cell.operands.values()))
        if faults:
            self.wires.append((width, value := f"right{name}", self._formula(cell)))
        used = sum((net in self._circuit.live) << bit for bit, net in enumerate(cell.result)) or (1 << width) - 1
        for mutant, _, wrong, result in faults:
            number, formula = mutant.number, self._formula(wrong)
            if result != cell.result:
                formula = self.text(result, {net: (f"right{name}", at, width) for at, net in enumerate(cell.result)})
            self.wires.append((width, f"wrong_{number}", formula))
            self.wires.append((1, f"acts_{number}", f"|((wrong_{number} ^ right{name}) & {width}'h{used:x})"))
            value = f"fault_{number} ? wrong_{number} : {value}"
        if cell.kind == "register":
            start = sum((net in self._circuit.starts_high) << bit for bit, net in enumerate(cell.result))
            self.registers.append((width, name, value, start))
            return
        self.wires.append((width, name, value))
        if cell.kind == "write":
            self.writes.append((cell.ram, name, width))

    def _formula(self, cell: Cell) -> str:
        sides = {port: self.text(word) for port, word in cell.operands.items()}
        if cell.signed:
            sides |= {port: f"$signed({sides[port]})" for port in sides if port == "A" or cell.kind not in _SHIFTS}
        if cell.kind == "pmux":
            width, words = len(cell.result), cell.operands
            cases = (
                f"{self.text((select,))} ? {self.text(words['B'][at * width : (at + 1) * width])} :\n    "
                for at, select in enumerate(words["S"])
            )
            return "".join(cases) + sides["A"]
        if cell.kind == "read" and cell.ram is not None:
            address = sides["RD_ADDR"]
            return f"{address} < {len(self._circuit.rams[cell.ram].initial)} ? ram{cell.ram}[{address}] : 0"
        if cell.kind not in _FORMS:
            raise InputError(f"faults cannot be planted in a design that has Yosys's cell ${cell.kind}")
        return _FORMS[cell.kind].format(**sides)

    def text(self, word: Bits, places: dict[int, tuple[str, int, int]] | None = None) -> str:
        """A word as a Verilog expression. Nets that nothing drives, or that are never used, are 0."""
        known = places or self._places

        def run_of(at: int) -> tuple[str, int, int] | None:
            if (net := max(word[at], ~word[at])) not in known:
                return None
            name, bit, width = known[net]
            return "~" * (word[at] < 0) + name, bit - at, width

        parts = []
        for run, found in itertools.groupby(range(len(word)), run_of):
            bits = list(found)
            if run is None:
                parts.append(f"{len(bits)}'h{sum((word[at] == 1) << at - bits[0] for at in bits):x}")
            else:
                name, shift, width = run
                parts.append(name if len(bits) == width else f"{name}[{bits[-1] + shift}:{bits[0] + shift}]")
        if len(parts) == 1 and "~" not in parts[0]:
            return parts[0]
        lines = (", ".join(parts[max(end - 8, 0) : end][::-1]) for end in range(len(parts), 0, -8))
        return "{" + ",\n    ".join(lines) + "}"
