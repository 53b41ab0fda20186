"""Tiles wired to their rails, and the phases of a read and a write. The only stimulus is logic levels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from htmtwin.analog import comparator
from htmtwin.analog.corners import NOMINAL, Corner
from htmtwin.analog.crossbar.chip import Chip
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.analog.crossbar.tile import Tile, control_pins, shunt_ohms, tile_instance
from htmtwin.analog.netlist import NEVER_S, Bench, Source, numbered
from htmtwin.arrays import Floats, Ints
from htmtwin.design.analog import Analog

EDGE_S = 4e-9
STEPS_PER_CLOCK = 6
RECOVERY_CLOCKS = 0.25  # after a read, so that its energy includes the falling edges
# Only settled values are read, so the path of each logic edge need not be followed closely. This is 2.5 times faster.
OPTIONS = f"{comparator.OPTIONS} trtol=50"

Phase = frozenset[str]  # the logic inputs that are high
IDLE = Phase({"read", "zero"})


def read_phases(plan: Plan, row_pins: Iterable[str]) -> list[Phase]:
    """One for each clock. The code is valid at the end of the last."""
    reading, holds = Phase({"read", *row_pins}), numbered("hold", plan.bits - 1)
    return [reading | {"zero"}, *(reading | set(holds[:decided]) for decided in range(plan.bits))]


def write_phases(write: str, classes: Iterable[int], row_pins: Iterable[str]) -> list[Phase]:
    """One for each clock, but the third is the pulse. The lines are charged before it and grounded after it."""
    selected = Phase({"zero", *(f"select{label}" for label in classes)})
    return [selected, selected | {write}, selected | {write, *row_pins}, selected | {write}, selected]


def rails_v(plan: Plan, corner: Corner, *, verifying: bool = False) -> dict[str, float]:
    """All follow the supply. To verify, the references close in until full scale is one device's span."""
    read_v = plan.device.read_v
    reach_v = read_v / plan.device.array.converter_range if verifying else read_v
    nominal = {
        "vdd": plan.supply_v,
        "vgate": plan.gate_v,
        "vset": plan.write_rail_v(setting=True),
        "vreset": plan.write_rail_v(setting=False),
        "vread": 2 * read_v,
        "vmid": read_v,
        "vref_high": read_v + reach_v,
        "vref_low": read_v - reach_v,
    }
    return {rail: volts * corner.supply for rail, volts in nominal.items()}


def input_pins(plan: Plan, tiles: Sequence[Tile]) -> tuple[str, ...]:
    classes = sorted({label for tile in tiles for label in tile.classes})
    return (*control_pins(plan, classes), *(tile.row_pin(row) for tile in tiles for row in tile.rows))


def read_bench(chip: Chip, tile: Tile, active: Iterable[int], corner: Corner = NOMINAL) -> Bench:
    """One read of the rows `active`, which are among those drawn. Its code is valid at `plan.read_s`."""
    plan, rails = chip.plan, rails_v(chip.plan, corner)
    phases = [IDLE, *read_phases(plan, map(tile.row_pin, active)), IDLE]
    sources = [Source.steady(rail, volts) for rail, volts in rails.items()]
    for pin in input_pins(plan, [tile]):
        volts = [rails["vdd"] * (pin in phase) for phase in phases]
        points = {0.0: volts[0]}
        for clock in np.flatnonzero(np.diff(volts)).tolist():
            points |= {clock * plan.clock_s: volts[clock], clock * plan.clock_s + EDGE_S: volts[clock + 1]}
        sources.append(Source(pin, tuple(points.items())))
    stop_s = plan.read_s + RECOVERY_CLOCKS * plan.clock_s
    return _bench(chip, [tile], sources, corner, stop_s, plan.clock_s / STEPS_PER_CLOCK)


def host_bench(chip: Chip, tiles: Sequence[Tile], corner: Corner = NOMINAL) -> Bench:
    """For lock-step simulation: the host drives every input and both references. They start idle."""
    plan, rails = chip.plan, rails_v(chip.plan, corner)
    sources = [
        Source(rail, (), volts) if "ref" in rail else Source.steady(rail, volts) for rail, volts in rails.items()
    ]
    sources += [Source(pin, (), rails["vdd"] * (pin in IDLE)) for pin in input_pins(plan, tiles)]
    return _bench(chip, tiles, sources, corner, NEVER_S, min(plan.clock_s, plan.device.pulse_s / 2) / STEPS_PER_CLOCK)


def codes_in(plan: Plan, tile: Tile, volts: Mapping[str, float], corner: Corner = NOMINAL) -> Ints:
    """Each drawn class's code, as flip-flops would take it from the probes at the end of a read."""
    high = [
        [volts[pin] > plan.supply_v * corner.supply / 2 for pin in tile.code_pins(plan, label)]
        for label in tile.classes
    ]
    return np.asarray(np.array(high) @ (1 << np.arange(plan.bits))[::-1])


def conductances_in(plan: Plan, tile: Tile, row: int, volts: Mapping[str, float]) -> Floats:
    """A live row's devices, shaped (2, drawn classes), by their voltages and currents at the end of its read."""
    nodes = [
        [[volts[node] for node in tile.device_nodes(row, side, label)] for label in tile.classes] for side in (0, 1)
    ]
    line, top, bottom = np.moveaxis(np.array(nodes), -1, 0)
    return np.asarray((line - top) / shunt_ohms(plan) / (top - bottom))


def _bench(
    chip: Chip, tiles: Sequence[Tile], sources: Sequence[Source], corner: Corner, stop_s: float, max_step_s: float
) -> Bench:
    probes = [pin for tile in tiles for label in tile.classes for pin in tile.code_pins(chip.plan, label)]
    for tile in tiles:
        places = [(row, side, label) for row in tile.rows for side in (0, 1) for label in tile.classes if tile.live]
        probes += [node for place in places for node in tile.device_nodes(*place)]
    analog, parts = Analog(), tuple(tile_instance(chip, tile) for tile in tiles)
    celsius = analog.temperature_c if corner.temperature_c is None else corner.temperature_c
    settings = stop_s, max_step_s, celsius
    bench = Bench("crossbar", analog, parts, tuple(sources), tuple(probes), *settings, options=OPTIONS)
    return replace(bench, given_process=chip.plan.process, process_corner=corner.process)
