"""Tiles wired to their rails, and the phases of a read and a write. The only stimulus is logic levels."""

import itertools
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace

import numpy as np

from htmtwin.analog import comparator
from htmtwin.analog.corners import NOMINAL, Corner
from htmtwin.analog.crossbar.chip import Chip
from htmtwin.analog.crossbar.plan import CLEAR_CLOCKS, LOGIC_CLOCK_S, ZERO_CLOCKS, Plan
from htmtwin.analog.crossbar.tile import Tile, control_pins, shunt_ohms, tile_instance
from htmtwin.analog.netlist import NEVER_S, Bench, Source, numbered
from htmtwin.arrays import Floats, Ints
from htmtwin.design.analog import Analog

EDGE_S = 1e-9
STEPS_PER_CLOCK = 5
RECOVERY_S = 30e-9  # after a read, so that its energy includes letting go of the rows and falling asleep
ASLEEP_S = 200e-9  # after a read, from when the power counts as idle
# Only settled values are read, so the path of each logic edge need not be followed closely. This is 2.5 times faster.
OPTIONS = f"{comparator.OPTIONS} trtol=50"

Phase = frozenset[str]  # the logic inputs that are high
IDLE = Phase({"read", "zero"})
CLEAR = IDLE | {"clear"}


def load_phase(plan: Plan, tile: Tile, row: int) -> Phase:
    """For one logic clock. The row then stays on until `CLEAR`."""
    return IDLE | {tile.load_pin, *map(tile.address_pin, plan.address(row))}


def read_phases(plan: Plan) -> list[Phase]:
    """One for each of the tiles' clocks. The code is valid at the end of the last."""
    awake, holds = Phase({"read", "wake"}), numbered("hold", plan.bits - 1)
    return [*[awake | {"zero"}] * ZERO_CLOCKS, *(awake | set(holds[:decided]) for decided in range(plan.bits))]


def write_phases(write: str, classes: Iterable[int]) -> list[Phase]:
    """The pulse, with a clock before and after it in which the classes' lines are grounded."""
    selected = Phase({"zero", *(f"select{label}" for label in classes)})
    return [selected, selected | {write}, selected]


def rails_v(plan: Plan, corner: Corner) -> dict[str, float]:
    nominal = {
        "vdd": plan.supply_v,
        "vgate": plan.gate_v,
        "vset": plan.write_rail_v(setting=True),
        "vreset": plan.write_rail_v(setting=False),
        "vread": 2 * plan.device.read_v,
    }
    return {rail: volts * corner.share(rail) for rail, volts in nominal.items()}


def write_stray(corner: Corner) -> float:
    """The share by which a corner moves a write rail."""
    return max(abs(corner.share(rail) - 1) for rail in ("vset", "vreset"))


def input_pins(plan: Plan, tiles: Sequence[Tile]) -> tuple[str, ...]:
    classes = sorted({label for tile in tiles for label in tile.classes})
    return (*control_pins(plan, classes), *(pin for tile in tiles for pin in tile.row_pins(plan)))


def read_end_s(plan: Plan, active: Sized) -> float:
    """When the code of a `read_bench` is valid."""
    return (len(active) + 1) * LOGIC_CLOCK_S + plan.read_s


def read_bench(
    chip: Chip, tile: Tile, active: Sequence[int], corner: Corner = NOMINAL, rest_s: float = RECOVERY_S
) -> Bench:
    """From sleep to sleep, at the control's pace: load the rows `active`, which are among those drawn, and read."""
    plan, rails = chip.plan, rails_v(chip.plan, corner)
    steps = [
        (IDLE, LOGIC_CLOCK_S),
        *((load_phase(plan, tile, row), LOGIC_CLOCK_S) for row in active),
        *((phase, plan.clock_s) for phase in read_phases(plan)),
        (CLEAR, CLEAR_CLOCKS * LOGIC_CLOCK_S),
    ]
    phases = [CLEAR, *(phase for phase, _ in steps), IDLE]
    starts = [0.0, *itertools.accumulate(seconds for _, seconds in steps)]
    sources = [Source.steady(rail, volts) for rail, volts in rails.items()]
    for pin in input_pins(plan, [tile]):
        volts = [rails["vdd"] * (pin in phase) for phase in phases]
        points = {0.0: volts[0]}
        for step in np.flatnonzero(np.diff(volts)).tolist():
            points |= {starts[step]: volts[step], starts[step] + EDGE_S: volts[step + 1]}
        sources.append(Source(pin, tuple(points.items())))
    return _bench(chip, [tile], sources, corner, read_end_s(plan, active) + rest_s, plan.clock_s / STEPS_PER_CLOCK)


def host_bench(chip: Chip, tiles: Sequence[Tile], corner: Corner = NOMINAL) -> Bench:
    """For lock-step simulation: the host drives every input. They start as `CLEAR`."""
    plan, rails = chip.plan, rails_v(chip.plan, corner)
    sources = [Source.steady(rail, volts) for rail, volts in rails.items()]
    sources += [Source(pin, (), rails["vdd"] * (pin in CLEAR)) for pin in input_pins(plan, tiles)]
    stop_s = NEVER_S + 1e6 * plan.device.pulse_s
    return _bench(chip, tiles, sources, corner, stop_s, min(2 * plan.clock_s, plan.device.pulse_s) / STEPS_PER_CLOCK)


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
