"""The circuits around a tile's cells: drivers, switches and converters. Sizes are in µm."""

import math
from dataclasses import replace

from htmtwin.analog.comparator import zeroed_comparator
from htmtwin.analog.crossbar.plan import MIN_WIDTH_UM, USUAL_ROWS, Plan
from htmtwin.analog.gates import bias_generator, inverter, nor, scaled
from htmtwin.analog.netlist import GROUND, Block, Capacitor, Part, Resistor, Transistor, numbered

LINES = ("plus", "minus", "sense")
WRITES = ("set_plus", "set_minus", "reset_plus", "reset_minus")
# Microns of gate that a micron of driver drives. Edges of a few nanoseconds let an unselected cell's inner node follow
# its bit line, so that its device sees no pulse.
FAN_OUT = 60
KEPT_UM, TAPER = 20, 6  # a wider driver is too much for a level shifter's keeper, and gets stages before it
GATE_LOAD_UM = 30  # of gates, that one small logic gate drives
HEADER_SHARE = 0.05  # of the read voltage, which a tile's power switch may drop
DIVIDER_OHMS = 200e3  # of each half, for each comparator that it serves
# These give the null a spread of a thousandth of `read_v`, and less: part of the fast model's comparator noise.
DIVIDER_UM2, BALLAST_UM2 = 600, 50
KICK_FARADS = 24e-15  # for each comparator: the charge of its current sources' gates, over the supply


def _thick(name: str, drain: str, gate: str, source: str, width_um: float) -> Transistor:
    return Transistor(name, "n", drain, gate, source, width_um, thick=True)


def _thick_p(name: str, drain: str, gate: str, source: str, width_um: float, length_um: float = 0.0) -> Transistor:
    return Transistor(name, "p", drain, gate, source, width_um, length_um, body="vgate", thick=True)


def _copies_for(load_um: float) -> int:
    """Of a small logic gate."""
    return math.ceil(load_um / GATE_LOAD_UM)


def _high_voltage_half(load_um: float, keeper_um: float) -> tuple[Part, ...]:
    """y rises to the gate rail when `low` is pulled down, and falls when `high` is. `keeper_um` is a length."""
    widths_um = [max(MIN_WIDTH_UM, load_um / FAN_OUT)]
    while widths_um[0] > KEPT_UM:
        widths_um[:0] = widths_um[0] / TAPER**2, widths_um[0] / TAPER
    nodes = "low", *numbered("buffered", len(widths_um) - 1), "y"
    parts = [
        _thick_p("keep_low", "low", "high", "vgate", 0.5, keeper_um),
        _thick_p("keep_high", "high", "low", "vgate", 0.5, keeper_um),
    ]
    for gate, drain, width_um in zip(nodes, nodes[1:], widths_um, strict=False):
        stage = drain.removeprefix("y")
        parts.append(_thick(f"down{stage}", drain, gate, GROUND, width_um))
        parts.append(_thick_p(f"up{stage}", drain, gate, "vgate", width_um))
    return tuple(parts)


def level_shifter(load_um: float) -> Block:
    """y follows a, from the logic supply up to the gate rail."""
    parts = (
        inverter("small_inverter", 0.5, 1).at("invert", "a", "a_n"),
        _thick("pull", "low", "a", GROUND, 3),
        _thick("push", "high", "a_n", GROUND, 3),
        *_high_voltage_half(load_um, 2),
    )
    return Block("level_shifter", ("a", "y", "vdd", "vgate"), parts)


def row_driver(plan: Plan) -> Block:
    """A level shifter that stays where it was put: y rises when a and b are both high, and falls on `clearing`.

    A word line needs a shifter anyway, and this one has two transistors more. So any number of rows can be held.
    """
    parts = (
        _thick("pull", "low", "a", "stack", 3),
        Transistor("enable", "n", "stack", "b", GROUND, 1.5),
        _thick("push", "high", "clearing", GROUND, 3),
        _thick("stay_low", "low", "high", GROUND, 0.5),
        _thick("stay_high", "high", "low", GROUND, 0.5),
        *_high_voltage_half(2 * plan.classes * plan.select_um, 3),
    )
    return Block("row_driver", ("a", "b", "y", "clearing", "vgate"), parts)


def address_gate() -> Block:
    """y is a AND `load`. It falls much faster than it rises, so that two addresses in a row never select a third."""
    parts = (
        Transistor("up_a", "p", "y_n", "a", "vdd", 1.5),
        Transistor("up_load", "p", "y_n", "load", "vdd", 1.5),
        Transistor("down_a", "n", "y_n", "a", "stack", 0.5),
        Transistor("down_load", "n", "stack", "load", GROUND, 0.5),
        inverter("line_driver", 2, 2).at("drive", "y_n", "y"),
    )
    return Block("address_gate", ("a", "load", "y", "vdd"), parts)


def decision_latch() -> Block:
    """q follows a, and q_n its inverse, until `hold` rises.

    A decision that is caught halfway would leave a switch half on, so two long inverters amplify it a thousandfold.
    Feedback would do that too, but the comparator's wild values in ngspice's iterations flip such a latch.
    """
    steep = inverter("steep_inverter", 0.5, 1, 0.5)
    parts = (
        Transistor("pass_n", "n", "held", "track", "a", 0.5),
        Transistor("pass_p", "p", "held", "hold", "a", 0.5),
        steep.at("first", "held", "held_n"),
        steep.at("second", "held_n", "q"),
        inverter("small_inverter", 0.5, 1).at("third", "q", "q_n"),
    )
    return Block("decision_latch", ("a", "hold", "track", "q", "q_n", "vdd"), parts)


def converter(plan: Plan, gain: float = 1.0) -> Block:
    """Successive approximation by null balance: resistors to the ends of the bridge pull `sense` back to its `middle`.

    At the null they equal the difference of the cells' conductances, whatever the bridge's voltage and the line's load.
    Latch k follows the comparator until `hold{k}` rises, which also connects the fine part of its resistor, and
    `coarse{k}` connects the rest. `d0` is the code's top bit.
    """
    holds, tracks, coarse, bits = (numbered(name, plan.bits - 1) for name in ("hold", "track", "coarse", "d"))
    small = inverter("small_inverter", 0.5, 1)
    parts: list[Part] = [
        zeroed_comparator().at("comparator", "middle", "sense", "middle", "middle", "below"),
        small.at("sharpen", "below", "above"),
        Resistor("ballast_up", "bridge", "sense", 2 / plan.g_ballast, BALLAST_UM2),
        Resistor("ballast_down", "sense", GROUND, 2 / plan.g_ballast, BALLAST_UM2),
        small.at("last", "below", f"d{plan.bits - 1}"),
    ]
    for k, conductance in enumerate(plan.g_references):
        share = 1 / plan.device.array.converter_range
        width_um, fine_um = plan.reference_um(conductance), plan.reference_um(conductance * share)
        switch, fine_switch = (plan.thin_ohms(each, plan.device.read_v) for each in (width_um, fine_um))
        whole, fine = (1 / (conductance * gain * part) - switch for part in (1, share))
        up, down = f"raise{k}", bits[k]
        if (copies := _copies_for(width_um)) > 1:  # too wide for the latch itself to drive
            up, down, driver = f"up{k}", f"down{k}", inverter("reference_driver", 0.5, 1, copies=copies)
            parts += [driver.at(f"drive_up{k}", bits[k], up), driver.at(f"drive_down{k}", up, down)]
        parts += [
            decision_latch().at(f"latch{k}", "above", holds[k], tracks[k], bits[k], f"raise{k}"),
            Transistor(f"up{k}", "n", f"choice{k}", up, "bridge", width_um),
            Transistor(f"down{k}", "n", f"choice{k}", down, GROUND, width_um),
            Transistor(f"connect{k}", "n", f"choice{k}", coarse[k], f"foot{k}", width_um),
            Resistor(f"reference{k}", f"foot{k}", "sense", 1 / (1 / whole - 1 / fine) - switch),
            Transistor(f"connect_fine{k}", "n", f"choice{k}", holds[k], f"fine_foot{k}", fine_um),
            Resistor(f"fine_reference{k}", f"fine_foot{k}", "sense", fine - fine_switch),
        ]
    shared = ("zero", *holds, *tracks, *coarse, "bias", "middle", "bridge", "vdd")
    return Block("converter", ("sense", *numbered("d", plan.bits), *shared), tuple(parts))


def column_switches(plan: Plan) -> Block:
    """Joins a class's three lines to the read voltages and its converter, or to the write buses."""
    ends = {"plus": "bridge", "minus": GROUND, "sense": "converter"}
    parts: tuple[Part, ...] = (
        level_shifter(len(LINES) * plan.switch_um).at("shift", "select", "selected"),
        *(_thick(f"read_{line}", line, "reading", ends[line], plan.switch_um) for line in LINES),
        *(_thick(f"write_{line}", line, "selected", f"bus_{line}", plan.switch_um) for line in LINES),
    )
    shared = ("reading", *(f"bus_{line}" for line in LINES), "bridge", "vdd", "vgate")
    return Block("column_switches", (*LINES, "converter", "select", *shared), parts)


def _high_voltage_nor(load_um: float) -> Block:
    drive_um = max(MIN_WIDTH_UM, load_um / FAN_OUT)
    parts = (
        _thick_p("up_b", "stack", "b", "vgate", 4 * drive_um),
        _thick_p("up_a", "y", "a", "stack", 4 * drive_um),
        _thick("down_a", "y", "a", GROUND, drive_um),
        _thick("down_b", "y", "b", GROUND, drive_um),
    )
    return Block("high_voltage_nor", ("a", "b", "y", "vgate"), parts)


def write_driver(plan: Plan) -> Block:
    """Drives the three buses for one of `WRITES`, and otherwise grounds them.

    A set raises its own bit line. A reset raises the sense line, and the other bit line to spare that device.
    """
    raised = {
        "plus": (("set_plus", "vset"), ("reset_minus", "vreset")),
        "minus": (("set_minus", "vset"), ("reset_plus", "vreset")),
        "sense": (("reset_plus", "vreset"), ("reset_minus", "vreset")),
    }
    parts: list[Part] = [level_shifter(2 * plan.switch_um).at(write, write, f"{write}_high") for write in WRITES]
    rest = _high_voltage_nor(plan.switch_um)
    for line, pair in raised.items():
        bus = f"bus_{line}"
        parts += [_thick(f"{line}_{write}", rail, f"{write}_high", bus, plan.switch_um) for write, rail in pair]
        parts.append(rest.at(f"rest_{line}", *(f"{write}_high" for write, _ in pair), f"rest_{line}"))
        parts.append(_thick(f"ground_{line}", bus, f"rest_{line}", GROUND, plan.switch_um))
    ports = (*WRITES, *(f"bus_{line}" for line in LINES), "vset", "vreset", "vdd", "vgate")
    return Block("write_driver", ports, tuple(parts))


def power_switch(plan: Plan) -> Block:
    """While `wake` is high, gives the bridge its voltage and its `middle`, and the comparators their `bias`.

    The cells, the converters' resistors and the divider all lie between `bridge` and ground, so no rail's value and no
    drop in the switch can move a null. A capacitor kicks `bias` down, which its resistor would take a clock to do.
    """
    read_v, ohms = plan.device.read_v, DIVIDER_OHMS / plan.classes
    bridge_siemens = plan.classes * (plan.g_full + plan.g_ballast + 2 * USUAL_ROWS * plan.g_mid) / 4
    header_um = plan.thin_ohms(1, 2 * read_v) * bridge_siemens / HEADER_SHARE
    bias = bias_generator(plan.supply_v, plan.classes, plan.process.bias_gate_v).parts
    parts = (
        Transistor("header", "n", "vread", "wake", "bridge", max(MIN_WIDTH_UM, header_um)),
        Resistor("upper", "bridge", "middle", ohms, DIVIDER_UM2),
        Resistor("lower", "middle", GROUND, ohms, DIVIDER_UM2),
        *(replace(part, b="foot") if isinstance(part, Resistor) else part for part in bias),
        Transistor("footer", "n", "foot", "wake", GROUND, 1),
        Transistor("bias_off", "p", "bias", "wake", "vdd", 1),
        inverter("sleep_inverter", 2, 2).at("sleep", "wake", "sleep"),
        Capacitor("kick", "sleep", "bias", plan.classes * KICK_FARADS),
    )
    return Block("power_switch", ("wake", "bridge", "middle", "bias", "vread", "vdd"), parts)


def common_parts(plan: Plan) -> tuple[Part, ...]:
    """What a tile has once."""
    steps, strength = range(plan.bits - 1), -(-plan.rows // 16)
    drives = [_copies_for(plan.classes * plan.reference_um(each) / 4) for each in plan.g_references]
    track = inverter("track_inverter", 1, 2)
    return (
        write_driver(plan).at("write"),
        level_shifter(len(LINES) * plan.classes * plan.switch_um).at("read", "read", "reading"),
        power_switch(plan).at("power"),
        inverter(copies=-(-strength // 8)).at("keep", "clear", "keep"),
        inverter(copies=strength).at("clearing", "keep", "clearing"),
        *(scaled(track, -(-drives[k] // 8)).at(f"track{k}", f"hold{k}", f"track{k}") for k in steps),
        *(nor(2 * drives[k]).at(f"coarse{k}", f"track{k}", "fine", f"coarse{k}") for k in steps),
    )
