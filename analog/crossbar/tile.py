"""One tile at transistor level, with the mismatch of its chip.

Each class has three lines: the bit lines `plus` and `minus`, and a `sense` line between them. At each row a device and
a select transistor join each bit line to the sense line. All three are driven and sensed past the last row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from htmtwin.analog.crossbar.chip import Chip, generator
from htmtwin.analog.crossbar.periphery import LINES, WRITES, column_switches, common_parts, converter, row_driver
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.analog.crossbar.subcircuit import definition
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
RAILS = ("vdd", "vgate", "vset", "vreset", "vread", "vmid", "vref_high", "vref_low")
LEAST_SIEMENS, LEAST_OHMS = 1e-9, 1e-2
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
    """What to draw of a tile. The cells of other rows, which must stay off, are merged into one wide cell a line.

    Devices are resistors unless `live`, when pulses move them and each has a shunt to measure its current by.
    """

    index: int
    rows: tuple[int, ...]
    classes: tuple[int, ...]
    live: bool = False

    def row_pin(self, row: int) -> str:
        return f"row{self.index}_{row}"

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
    return ("read", "zero", *numbered("hold", plan.bits - 1), *WRITES, *(f"select{label}" for label in classes))


def tile_instance(chip: Chip, tile: Tile) -> Instance:
    plan = chip.plan
    parts = list(_mismatched(chip, common_parts(plan), tile.index))
    for row in tile.rows:
        driver = row_driver(plan).at(f"row{row}", tile.row_pin(row), f"word{row}")
        wire = Capacitor(f"word{row}", f"word{row}", GROUND, 2 * plan.classes * plan.device.array.wire_farads)
        parts += _mismatched(chip, (driver, wire), tile.index, row)
    for label in tile.classes:
        parts += _column(chip, tile, label)
    codes = (pin for label in tile.classes for pin in tile.code_pins(plan, label))
    ports = (*map(tile.row_pin, tile.rows), *codes, *control_pins(plan, tile.classes), *RAILS)
    return Block(f"tile{tile.index}", ports, tuple(parts)).at(f"tile{tile.index}")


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
            parts.append(Capacitor(node, node, GROUND, (row - before) * array.wire_farads))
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
    return [Resistor(top, line, top, shunt_ohms(plan)), _live_device(chip, at, top, bottom), select]


def shunt_ohms(plan: Plan) -> float:
    return SHUNT_SHARE / plan.g_max


def _live_device(chip: Chip, at: tuple[int, int, int], top: str, bottom: str) -> TextInstance:
    plan, device = chip.plan, chip.plan.device
    if device.spice:
        return TextInstance(bottom, definition(device.spice), (top, bottom))
    weight, step, lower, upper = (float(values[at]) for values in chip.response)

    def rate(bound: float, volts: float) -> float:
        return -math.log1p(-min(step / abs(bound), LARGEST_STEP_SHARE)) / device.pulse_s / (volts - device.still_v)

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
