"""One tile at transistor level, with the mismatch of its chip.

Each class has three lines: the bit lines `plus` and `minus`, and a `sense` line between them. At each row a device and
a select transistor join each bit line to the sense line. All three are driven and sensed past the last row.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from htmtwin.analog.crossbar.chip import Chip, generator
from htmtwin.analog.crossbar.periphery import (
    LINES,
    WRITES,
    address_gate,
    column_switches,
    common_parts,
    converter,
    row_driver,
)
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.analog.crossbar.subcircuit import definition
from htmtwin.analog.gates import scaled
from htmtwin.analog.mismatch import with_mismatch
from htmtwin.analog.netlist import (
    GROUND,
    Block,
    Capacitor,
    Definition,
    Instance,
    Part,
    Resistor,
    TextInstance,
    Transistor,
    numbered,
)

SIDES = LINES[:2]
RAILS = ("vdd", "vgate", "vset", "vreset", "vread")
LEAST_SIEMENS, LEAST_OHMS = 1e-9, 1e-2
LEAST_FARADS = 2e-16  # a line's node without any does not converge beside a subcircuit device
SHUNT_SHARE = 1e-3
LARGEST_STEP_SHARE = 0.98  # of the way to a bound

# Past its threshold the weight w moves toward a bound, by `step` × (1 − w / bound) in one nominal pulse. The
# operating point pins it.
SOFT_BOUNDS = Definition(
    "soft_bounds",
    """.subckt soft_bounds top bottom g0=1 w0=0 slope=1 lower=-1 upper=1 rise=0 fall=0 still=1
bcurrent top bottom i=v(top,bottom)*max({g0}+{slope}*(v(w)-{w0}),1e-9)
brate 0 w i=(time > 0) ? (1e-12*({rise}*max(v(top,bottom)-{still},0)*({upper}-v(w))
+ +{fall}*max(v(bottom,top)-{still},0)*({lower}-v(w)))) : ({w0}-v(w))
cstate w 0 1e-12
.ends""",
)


@dataclass(frozen=True)
class Tile:
    """What to draw of a tile. The other rows must stay off, and are merged: one wide cell a line, and one wide driver.

    Devices are resistors unless `live`, when pulses move them and each has a shunt to measure its current by.
    """

    index: int
    rows: tuple[int, ...]
    classes: tuple[int, ...]
    live: bool = False

    @property
    def load_pin(self) -> str:
        return f"load{self.index}"

    def address_pin(self, line: int) -> str:
        return f"address{self.index}_{line}"

    def lines(self, plan: Plan) -> list[int]:
        """The address lines that the drawn rows lie on."""
        return sorted({line for row in self.rows for line in plan.address(row)})

    def row_pins(self, plan: Plan) -> tuple[str, ...]:
        """The logic inputs that are this tile's own."""
        return (self.load_pin, *map(self.address_pin, self.lines(plan)))

    def word_node(self, row: int) -> str:
        return f"xtile{self.index}.word{row}"

    def code_pins(self, plan: Plan, label: int) -> tuple[str, ...]:
        """From the top bit down."""
        return numbered(f"d{self.index}_{label}_", plan.bits)

    def device_nodes(self, row: int, side: int, label: int) -> tuple[str, ...]:
        """A live device's bit line, top and bottom."""
        return tuple(f"xtile{self.index}.{node}" for node in _device_nodes(row, side, label))

    def weight_node(self, row: int, side: int, label: int) -> str:
        """The state of a live device that follows the soft-bounds rule."""
        return f"xtile{self.index}.x{_device_nodes(row, side, label)[2]}.w"


def control_pins(plan: Plan, classes: Sequence[int]) -> tuple[str, ...]:
    """The logic inputs that all tiles share."""
    selects = (f"select{label}" for label in classes)
    return ("wake", "clear", "read", "zero", "fine", *numbered("hold", plan.bits - 1), *WRITES, *selects)


def tile_instance(chip: Chip, tile: Tile) -> Instance:
    plan = chip.plan
    parts = [*_mismatched(chip, common_parts(plan), tile.index), *_row_drivers(chip, tile)]
    for label in tile.classes:
        parts += _column(chip, tile, label)
    codes = (pin for label in tile.classes for pin in tile.code_pins(plan, label))
    ports = (*tile.row_pins(plan), *codes, *control_pins(plan, tile.classes), *RAILS)
    return Block(f"tile{tile.index}", ports, tuple(parts)).at(f"tile{tile.index}")


def _row_drivers(chip: Chip, tile: Tile) -> list[Part]:
    """Those that are not drawn still leak, and load the address lines and `clearing`."""
    plan, wire_farads, lines = chip.plan, chip.plan.device.array.wire_farads, tile.lines(chip.plan)
    driver, parts = row_driver(plan), list[Part]()
    for row in tile.rows:
        drawn = driver.at(f"row{row}", *(f"line{line}" for line in plan.address(row)), f"word{row}")
        wire = Capacitor(f"word{row}", f"word{row}", GROUND, 2 * plan.classes * wire_farads)
        parts += _mismatched(chip, (drawn, wire), tile.index, row)
    idle = Counter(line for row in {*range(plan.rows)} - {*tile.rows} for line in plan.address(row))
    for line in lines:
        node, low = f"line{line}", line < plan.address_lines[0]
        gate = address_gate().at(node, tile.address_pin(line), tile.load_pin, node)
        parts += _mismatched(chip, [gate], tile.index, plan.rows + 1 + line)
        parts.append(Capacitor(node, node, GROUND, wire_farads * (plan.rows if low else plan.address_lines[0])))
        if idle[line]:
            [load] = (part for part in driver.parts if isinstance(part, Transistor) and part.gate == "ba"[low])
            parts.append(replace(load, name=f"idle_{node}", drain=GROUND, gate=node, source=GROUND, copies=idle[line]))
    parts.append(Capacitor("clearing", "clearing", GROUND, plan.rows * wire_farads))
    if idle_rows := plan.rows - len(tile.rows):
        parts.append(scaled(driver, idle_rows).at("idle_rows", GROUND, GROUND, "idle_word"))
    if idle_lines := sum(plan.address_lines) - len(lines):
        parts.append(scaled(address_gate(), idle_lines).at("idle_lines", GROUND, tile.load_pin, "idle_line"))
    return parts


def _mismatched(chip: Chip, parts: Sequence[Part], *place: int) -> tuple[Part, ...]:
    """A transistor's mismatch depends only on the chip and on its place, and so is the same in every bench."""
    return with_mismatch(parts, generator(chip.seed, "mismatch", *place))


def _device_nodes(row: int, side: int, label: int) -> tuple[str, str, str]:
    name = f"{SIDES[side]}{label}_{row}"
    return name, f"top_{name}", f"cell_{name}"


def _column(chip: Chip, tile: Tile, label: int) -> list[Part]:
    plan, array = chip.plan, chip.plan.device.array
    stops = (*sorted(tile.rows), plan.rows)
    ends, sensed = [f"{line}{label}_{plan.rows}" for line in LINES], f"converter{label}"
    periphery = (
        column_switches(plan).at(f"switches{label}", *ends, sensed, f"select{label}"),
        converter(plan, chip.gain[tile.index, label]).at(f"converter{label}", sensed, *tile.code_pins(plan, label)),
    )
    parts = list(_mismatched(chip, periphery, tile.index, plan.rows, label))
    for line in LINES:
        for before, row, after in zip((0, *stops), stops, (*stops[1:], None), strict=False):
            node = f"{line}{label}_{row}"
            parts.append(Capacitor(node, node, GROUND, max((row - before) * array.wire_farads, LEAST_FARADS)))
            if after is not None:
                parts.append(
                    Resistor(node, node, f"{line}{label}_{after}", max((after - row) * array.wire_ohms, LEAST_OHMS))
                )
    for row in tile.rows:
        cells = [part for side in range(2) for part in _cell(chip, tile, row, side, label)]
        parts += _mismatched(chip, cells, tile.index, row, label)
    if idle := plan.rows - len(tile.rows):
        first, middle = tile.index * plan.rows, stops[len(stops) // 2]
        held = chip.conductance[first : first + plan.rows, :, label]
        for side, siemens in zip(SIDES, np.delete(held, tile.rows, axis=0).sum(axis=0), strict=True):
            name = f"idle_{side}{label}"
            parts.append(Resistor(name, f"{side}{label}_{middle}", name, 1 / max(siemens, LEAST_SIEMENS)))
            parts.append(
                Transistor(name, "n", name, GROUND, f"sense{label}_{middle}", plan.select_um, copies=idle, thick=True)
            )
    return parts


def _cell(chip: Chip, tile: Tile, row: int, side: int, label: int) -> list[Part]:
    plan, (line, top, bottom) = chip.plan, _device_nodes(row, side, label)
    at = tile.index * plan.rows + row, side, label
    select = Transistor(bottom, "n", bottom, f"word{row}", f"sense{label}_{row}", plan.select_um, thick=True)
    if not tile.live:
        return [Resistor(bottom, line, bottom, 1 / max(chip.conductance[at], LEAST_SIEMENS)), select]
    # Between the shunt and a drain's resistance, Newton's method can circle on a steep device that has no capacitance.
    plates = Capacitor(top, top, bottom, LEAST_FARADS)
    return [Resistor(top, line, top, shunt_ohms(plan)), plates, _live_device(chip, at, top, bottom), select]


def shunt_ohms(plan: Plan) -> float:
    return SHUNT_SHARE / plan.g_max


def _live_device(chip: Chip, at: tuple[int, int, int], top: str, bottom: str) -> TextInstance:
    plan, device = chip.plan, chip.plan.device
    if device.spice:
        return TextInstance(bottom, definition(device.spice), (top, bottom))
    weight, step, lower, upper = (float(values[at]) for values in chip.response)

    def rate(bound: float, volts: float) -> float:
        share = step * device.step_factor(setting=bound > 0) / abs(bound)
        return -math.log1p(-min(share, LARGEST_STEP_SHARE)) / device.pulse_s / (volts - device.still_v)

    parameters = {
        "g0": float(chip.conductance[at]),
        "w0": weight,
        "slope": plan.g_span / 2,
        "lower": lower,
        "upper": upper,
        "rise": rate(upper, device.set_v),
        "fall": rate(lower, device.reset_v),
        "still": device.still_v,
    }
    return TextInstance(bottom, SOFT_BOUNDS, (top, bottom), tuple(parameters.items()))
