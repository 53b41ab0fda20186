"""The circuits around a tile's cells: drivers, switches and converters. Sizes are in µm."""

from htmtwin.analog.comparator import zeroed_comparator
from htmtwin.analog.crossbar.plan import MIN_WIDTH_UM, Plan
from htmtwin.analog.gates import bias_generator, inverter, nor
from htmtwin.analog.netlist import GROUND, Block, Part, Resistor, Transistor, numbered

LINES = ("plus", "minus", "sense")
WRITES = ("set_plus", "set_minus", "reset_plus", "reset_minus")
# Microns of gate that a micron of driver drives. Edges of a few nanoseconds let an unselected cell's inner node follow
# its bit line, so that its device sees no pulse.
FAN_OUT = 60


def _thick(name: str, drain: str, gate: str, source: str, width_um: float) -> Transistor:
    return Transistor(name, "n", drain, gate, source, width_um, thick=True)


def level_shifter(load_um: float) -> Block:
    """y follows a, from the logic supply up to the gate rail."""
    drive_um = max(MIN_WIDTH_UM, load_um / FAN_OUT)
    parts = (
        inverter("small_inverter", 0.5, 1).at("invert", "a", "a_n"),
        _thick("pull", "low", "a", GROUND, 3),
        _thick("push", "high", "a_n", GROUND, 3),
        Transistor("keep_low", "p", "low", "high", "vgate", 0.5, 1.5, body="vgate", thick=True),
        Transistor("keep_high", "p", "high", "low", "vgate", 0.5, 1.5, body="vgate", thick=True),
        _thick("down", "y", "low", GROUND, drive_um),
        Transistor("up", "p", "y", "low", "vgate", drive_um, body="vgate", thick=True),
    )
    return Block("level_shifter", ("a", "y", "vdd", "vgate"), parts)


def row_driver(plan: Plan) -> Block:
    return level_shifter(2 * plan.classes * plan.select_um)


def converter(plan: Plan, gain: float = 1.0) -> Block:
    """Successive approximation by null balance: resistors to two references pull `sense` back to `vmid`.

    At the null they equal the difference of the cells' conductances, whatever the supply and the line's load. Latch k
    follows the comparator until `hold{k}` rises, which also connects its resistor. `d0` is the code's top bit.
    """
    holds, tracks, bits = (numbered(name, plan.bits - 1) for name in ("hold", "track", "d"))
    small = inverter("small_inverter", 0.5, 1)
    parts: list[Part] = [
        zeroed_comparator().at("comparator", "vmid", "sense", "vmid", "vmid", "below"),
        Resistor("ballast", "sense", "vmid", 1 / plan.g_ballast),
        small.at("last", "below", f"d{plan.bits - 1}"),
    ]
    for k, conductance in enumerate(plan.g_references):
        width_um = plan.reference_um(conductance)
        parts += [
            Transistor(f"pass_n{k}", "n", f"raise{k}", tracks[k], "below", 0.5),
            Transistor(f"pass_p{k}", "p", f"raise{k}", holds[k], "below", 0.5),
            small.at(f"bit{k}", f"raise{k}", bits[k]),
            Transistor(f"up{k}", "n", f"choice{k}", f"raise{k}", "vref_high", width_um),
            Transistor(f"down{k}", "n", f"choice{k}", bits[k], "vref_low", width_um),
            Transistor(f"connect{k}", "n", f"choice{k}", holds[k], f"foot{k}", width_um),
            Resistor(
                f"reference{k}",
                f"foot{k}",
                "sense",
                1 / (conductance * gain) - 2 * plan.thin_ohms(width_um, plan.device.read_v),
            ),
        ]
    shared = ("zero", *holds, *tracks, "bias", "vmid", "vref_high", "vref_low", "vdd")
    return Block("converter", ("sense", *numbered("d", plan.bits), *shared), tuple(parts))


def column_switches(plan: Plan) -> Block:
    """Joins a class's three lines to the read voltages and its converter, or to the write buses."""
    ends = {"plus": "vread", "minus": GROUND, "sense": "converter"}
    parts: tuple[Part, ...] = (
        level_shifter(len(LINES) * plan.switch_um).at("shift", "select", "selected"),
        *(_thick(f"read_{line}", line, "reading", ends[line], plan.switch_um) for line in LINES),
        *(_thick(f"write_{line}", line, "selected", f"bus_{line}", plan.switch_um) for line in LINES),
    )
    shared = ("reading", *(f"bus_{line}" for line in LINES), "vread", "vdd", "vgate")
    return Block("column_switches", (*LINES, "converter", "select", *shared), parts)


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
    for line, pair in raised.items():
        bus = f"bus_{line}"
        parts += [_thick(f"{line}_{write}", rail, f"{write}_high", bus, plan.switch_um) for write, rail in pair]
        parts.append(nor(2).at(f"rest_{line}", pair[0][0], pair[1][0], f"rest_{line}"))
        parts.append(_thick(f"ground_{line}", bus, f"rest_{line}", GROUND, 2 * plan.switch_um))
    ports = (*WRITES, *(f"bus_{line}" for line in LINES), "vset", "vreset", "vdd", "vgate")
    return Block("write_driver", ports, tuple(parts))


def common_parts(plan: Plan) -> tuple[Part, ...]:
    """What a tile has once."""
    return (
        write_driver(plan).at("write"),
        level_shifter(len(LINES) * plan.classes * plan.switch_um).at("read", "read", "reading"),
        bias_generator(plan.supply_v, plan.classes).at("bias"),
        *(inverter("track_inverter", 1, 2).at(f"track{k}", f"hold{k}", f"track{k}") for k in range(plan.bits - 1)),
    )
