"""A Liberty file's cells: their logic, loads, delays and energies, in SI units."""

import functools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from htmtwin.arrays import Floats
from htmtwin.errors import InputError

EDGES = ("rise", "fall")
PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
AXES = (
    ("input_net_transition", "input_transition_time", "constrained_pin_transition"),
    ("total_output_net_capacitance", "related_pin_transition"),
)
NOT_FOR_LOGIC = ("dont_use", "pad_cell", "is_level_shifter", "is_isolation_cell", "always_on")
_STATEMENT = re.compile(
    r'/\*.*?\*/|//[^\n]*|(?P<close>\})|\b(?P<key>\w+)\s*(?::\s*(?P<value>"[^"]*"|[^;\n}]*)'
    r'|\((?P<arguments>(?:"[^"]*"|[^)"])*)\)\s*(?:/\*.*?\*/\s*)?(?P<open>\{)?)',
    re.DOTALL,
)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


@dataclass
class Group:
    """`kind (name) { … }`, with its attributes as text."""

    name: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    groups: dict[str, list["Group"]] = field(default_factory=lambda: defaultdict(list))

    def text(self, key: str, default: str = "") -> str:
        return self.attributes.get(key, default)

    def numbers(self, key: str) -> list[float]:
        return [float(number) for number in _NUMBER.findall(self.text(key))]

    def number(self, key: str, default: float = 0.0) -> float:
        return next(iter(self.numbers(key)), default)


def parse(text: str) -> Group:
    stack = [Group()]
    for found in _STATEMENT.finditer(text):
        content = (found["value"] or found["arguments"] or "").strip().replace('"', "")
        if found["open"]:
            stack[-1].groups[found["key"]].append(group := Group(content))
            stack.append(group)
        elif found["key"]:
            stack[-1].attributes[found["key"]] = content
        elif found["close"] and len(stack) > 1:
            stack.pop()
    return stack[0]


def evaluate(function: str, values: Mapping[str, int]) -> int:
    """A Boolean function, bit by bit. In Liberty XOR binds tighter than AND, which a mere space may stand for."""
    tokens = ["", *re.findall(r"[\w\[\]]+|[^\s\\]", function)[::-1]]

    def take(*wanted: str) -> bool:
        return tokens[-1] in wanted and bool(tokens.pop())

    def operand() -> int:
        if take("!"):
            return ~operand()
        if take("("):
            value = either()
            take(")")
        else:
            value = {"0": 0, "1": -1, **values}[tokens.pop()]
        while take("'"):
            value = ~value
        return value

    def differing() -> int:
        value = operand()
        return value ^ differing() if take("^") else value

    def both() -> int:
        value = differing()
        return value & both() if take("&", "*") or tokens[-1] not in ("", ")", "|", "+") else value

    def either() -> int:
        value = both()
        return value | either() if take("|", "+") else value

    return either()


@dataclass(frozen=True)
class Table:
    """Values by an input's transition time, and by the load or, for a setup time, the clock's transition time."""

    axes: tuple[Floats, Floats]
    values: Floats

    def __call__(self, slew: ArrayLike, other: ArrayLike = 0.0) -> Floats:
        """Linear between the points, and beyond them."""
        (row, down), (column, across) = map(_locate, self.axes, (slew, other))
        near, far = (
            self.values[at, column] * (1 - across) + self.values[at, column + 1] * across for at in (row, row + 1)
        )
        return np.asarray(near * (1 - down) + far * down)


def _locate(axis: Floats, points: ArrayLike) -> tuple[np.ndarray, Floats]:
    at = np.searchsorted(axis[1:-1], points)
    return np.asarray(at), (np.asarray(points) - axis[at]) / (axis[at + 1] - axis[at])


@dataclass(frozen=True)
class Energy:
    """What a cell burns inside for one toggle: the mean of both edges and of its `when` states, over all its rails."""

    terms: tuple[tuple[float, Table], ...] = ()

    def __call__(self, slew: ArrayLike, load: ArrayLike = 0.0) -> Floats:
        return sum((weight * table(slew, load) for weight, table in self.terms), np.zeros(np.shape(slew)))


@dataclass(frozen=True)
class Arc:
    """From one edge of an input to one of an output. Edges index `EDGES`."""

    pin: str
    cause: int
    edge: int
    delay: Table
    slew: Table


@dataclass(frozen=True)
class Input:
    """`farads` and `setup` are by edge."""

    farads: tuple[float, ...]
    energy: Energy
    setup: tuple[tuple[int, Table], ...]


@dataclass(frozen=True)
class Output:
    """Bit i of `truth` is its value, or a flip-flop's next, when the cell's `data` pins spell i.

    `energies` are by the input that made it toggle.
    """

    truth: int
    arcs: tuple[Arc, ...]
    energies: dict[str, Energy]


@dataclass(frozen=True, eq=False)
class Cell:
    """A gate or, with a `clock` pin, a flip-flop."""

    name: str
    area: float
    leakage_w: float
    inputs: dict[str, Input]
    outputs: dict[str, Output]
    clock: str | None

    @property
    def data(self) -> list[str]:
        return [pin for pin in self.inputs if pin != self.clock]


class Library:
    """Cells are read when they are asked for, since most of a library goes unused."""

    def __init__(self, name: str, text: str) -> None:
        if not (found := parse(text).groups["library"]):
            raise InputError(f"{name} holds no Liberty library")
        self.name, self._root = name, found[0]
        root, volt = self._root, self._unit("voltage_unit", "1V")
        self._second, self._farad = self._unit("time_unit", "1ns"), self._unit("capacitive_load_unit", "1pf")
        self._joule, self._watt = self._farad * volt**2, self._unit("leakage_power_unit", "1nW")
        usual = (
            each
            for each in root.groups["operating_conditions"]
            if each.name == root.text("default_operating_conditions")
        )
        self.volts = volt * next(usual, Group()).number("voltage", root.number("nom_voltage"))
        self._templates = {
            each.name: each for kind in ("lu_table_template", "power_lut_template") for each in root.groups[kind]
        }
        self._cells = {each.name: each for each in root.groups["cell"]}
        self.cell = functools.cache(self._cell)

    def _unit(self, key: str, default: str) -> float:
        text = self._root.text(key, default)
        if not (found := re.fullmatch(r"([\d.]+)[\s,]*([munpf]?)[svwf]", text.lower())):
            raise InputError(f"{self.name}: cannot read the {key} '{text}'")
        return float(found[1]) * PREFIXES[found[2]]

    def buffers(self) -> list[Cell]:
        """The cells whose one output follows their one input."""

        def is_buffer(cell: Group) -> bool:
            pins = cell.groups["pin"]
            follows = any(pin.text("function").strip("() ") == other.name for pin in pins for other in pins)
            return len(pins) == 2 and follows and "true" not in map(cell.text, NOT_FOR_LOGIC)

        return [self.cell(name) for name, cell in self._cells.items() if is_buffer(cell)]

    def _cell(self, name: str) -> Cell:
        try:
            return self._read_cell(self._cells[name])
        except (KeyError, IndexError, ValueError) as error:
            raise InputError(f"{self.name}: cannot read the cell {name} ({type(error).__name__}: {error})") from None

    def _read_cell(self, cell: Group) -> Cell:
        pins = {name.strip(): pin for pin in cell.groups["pin"] for name in pin.name.split(",")}
        inputs = {name: self._input(pin) for name, pin in pins.items() if pin.text("direction") == "input"}
        flip_flop = next(iter(cell.groups["ff"]), None)
        clock = flip_flop.text("clocked_on").strip("() ") if flip_flop else None
        data = [name for name in inputs if name != clock]
        rows = 1 << len(data)
        values = {name: sum(1 << row for row in range(rows) if row >> at & 1) for at, name in enumerate(data)}
        if flip_flop:
            state = evaluate(flip_flop.text("next_state"), values)
            values |= zip(map(str.strip, flip_flop.name.split(",")), (state, ~state), strict=False)
        outputs = {
            name: self._output(pin, evaluate(pin.text("function"), values) % (1 << rows), [clock] if clock else data)
            for name, pin in pins.items()
            if pin.text("direction") == "output"
        }
        states = cell.groups["leakage_power"]
        mean = sum(each.number("value") for each in states) / len({each.text("when") for each in states} or {""})
        leakage = cell.number("cell_leakage_power", mean or self._root.number("default_cell_leakage_power"))
        return Cell(cell.name, cell.number("area"), leakage * self._watt, inputs, outputs, clock)

    def _input(self, pin: Group) -> Input:
        usual = pin.number("capacitance", self._root.number("default_input_pin_cap"))
        setup = (
            (edge, self._table(table, self._second))
            for timing in pin.groups["timing"]
            for edge, name in enumerate(EDGES)
            for table in timing.groups[f"{name}_constraint"]
            if timing.text("timing_type") == "setup_rising"
        )
        farads = tuple(pin.number(f"{edge}_capacitance", usual) * self._farad for edge in EDGES)
        return Input(farads, self._energy(pin.groups["internal_power"]), tuple(setup))

    def _output(self, pin: Group, truth: int, causes: Sequence[str]) -> Output:
        arcs = []
        for timing in pin.groups["timing"]:
            for edge, name in enumerate(EDGES):
                tables = [*timing.groups[f"cell_{name}"], *timing.groups[f"{name}_transition"]]
                senses = {"positive_unate": [edge], "negative_unate": [1 - edge]}
                before = senses.get(timing.text("timing_sense"), [0, 1])
                for related in set(timing.text("related_pin").split()) & set(causes) if tables else ():
                    delay, slew = (self._table(table, self._second) for table in tables)
                    arcs += [Arc(related, cause, edge, delay, slew) for cause in before]
        powers = pin.groups["internal_power"]
        energies = {
            cause: self._energy([each for each in powers if cause in each.text("related_pin", cause).split()])
            for cause in causes
        }
        return Output(truth, tuple(arcs), energies)

    def _energy(self, powers: Sequence[Group]) -> Energy:
        states = len({each.text("when") for each in powers})
        shares = {"rise_power": 0.5, "fall_power": 0.5, "power": 1.0}
        return Energy(
            tuple(
                (share / states, self._table(table, self._joule))
                for each in powers
                for kind, share in shares.items()
                for table in each.groups[kind]
            )
        )

    def _table(self, table: Group, unit: float) -> Table:
        """Any further axis, such as the load on a second output, is taken at its first point."""
        template = self._templates.get(table.name, Group())
        variables = [name for number in (1, 2, 3) if (name := template.text(f"variable_{number}"))]
        keys = [f"index_{number + 1}" for number in range(len(variables))]
        indexes = [np.array(table.numbers(key) or template.numbers(key)) for key in keys]
        values = np.reshape(table.numbers("values"), [*map(len, indexes), 1, 1]) * unit
        places = [
            next((at for at, name in enumerate(variables) if name in names), len(variables) + axis)
            for axis, names in enumerate(AXES)
        ]
        values = np.moveaxis(values, places, (-2, -1))[(0,) * len(variables)]
        # An axis of one point becomes a level line through two.
        first, second = (
            indexes[at] * (self._farad if "capacitance" in variables[at] else self._second)
            if size > 1
            else np.arange(2.0)
            for at, size in zip(places, values.shape, strict=True)
        )
        return Table((first, second), np.broadcast_to(values, (len(first), len(second))))
