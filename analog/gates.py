"""The small circuits that the blocks share. Sizes are in µm."""

from collections.abc import Sequence
from itertools import pairwise

from htmtwin.analog.chip import Devices
from htmtwin.analog.netlist import GROUND, Block, Capacitor, Offset, Part, Resistor, Transistor
from htmtwin.analog.plan import Plan

TAIL_AMPS = 5e-6
BIAS_GATE_V = 0.65
BODY_EFFECT = 1.23  # 1 + gmb/gm of the input pair: a shift of its source counts for this much more than one of its gate
LADDER_OHMS = 90e3
CELLS_PER_REFERENCE = 8


def numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{index}" for index in range(count))


def inverter(name: str = "inverter", n_um: float = 0.5, p_um: float = 1.5, length_um: float = 0.0) -> Block:
    down = Transistor("n", "n", "y", "a", GROUND, n_um, length_um)
    up = Transistor("p", "p", "y", "a", "vdd", p_um, length_um)
    return Block(name, ("a", "y", "vdd"), (down, up))


def averager(devices: Devices) -> Block:
    """y = ΣGᵢaᵢ / ΣGᵢ. Leg i is `devices[i]`: one device, or a row of them in series."""
    inputs = numbered("a", len(devices))
    parts = []
    for index, node in enumerate(inputs):
        leg = devices[index, None] if devices.on.ndim == 1 else devices[index]
        nodes = (node, *numbered(f"m{index}_", len(leg) - 1), "y")
        parts += [leg[k].part(f"g{index}_{k}", nodes[k], nodes[k + 1]) for k in range(len(leg))]
    return Block(f"averager{len(inputs)}", (*inputs, "y"), tuple(parts))


def _two_stages(drive: int, plus_source: str = "tail") -> tuple[Part, ...]:
    """A PMOS pair, which senses down to ground, and an output stage that carries `drive` tail currents.

    The output NMOS has the loads' current density, so that the two stages add no offset of their own.
    """
    return (
        Transistor("tail", "p", "tail", "bias", "vdd", 4, 1),
        Transistor("minus", "p", "mirror", "minus", "tail", 8, 0.5),
        Transistor("plus", "p", "first", "plus", plus_source, 8, 0.5),
        Transistor("diode", "n", "mirror", "mirror", GROUND, 1, 1),
        Transistor("load", "n", "first", "mirror", GROUND, 1, 1),
        Transistor("sink", "n", "y", "first", GROUND, 1, 1, copies=2 * drive),
        Transistor("source", "p", "y", "bias", "vdd", 4, 1, copies=drive),
    )


def amplifier(drive: int) -> Block:
    """A Miller-compensated operational amplifier."""
    parts = (*_two_stages(drive), Resistor("zero", "first", "miller", 5e3), Capacitor("miller", "miller", "y", 150e-15))
    return Block("amplifier", ("plus", "minus", "y", "bias", "vdd"), parts)


def comparator(bias_v: float = 0.0, offset_v: float = 0.0) -> Block:
    """y is high while a − b is above `bias_v` + `offset_v`: two gain stages, then an inverter.

    The bias is designed in, as the drop of half the tail current over a resistor; the offset is sampled mismatch.
    """
    # The stages see a on their inverting input, so a resistor under the other transistor holds a back.
    stages = Block(
        "comparator_stages", ("plus", "minus", "y", "bias", "vdd"), _two_stages(1, "held" if bias_v else "tail")
    )
    if bias_v:
        stages = Block(
            stages.name,
            stages.ports,
            (*stages.parts, Resistor("bias", "tail", "held", 2 * bias_v / TAIL_AMPS / BODY_EFFECT)),
        )
    parts: list[Part] = [
        stages.at("stages", "shifted" if offset_v else "b", "a", "low"),
        inverter().at("out", "low", "y"),
    ]
    if offset_v:
        parts.append(Offset("mismatch", "shifted", "b", offset_v))
    return Block("comparator", ("a", "b", "y", "bias", "vdd"), tuple(parts))


def bias_generator(plan: Plan, cells: int) -> Block:
    """A resistor and a diode-connected PMOS that set every tail current."""
    copies = -(-cells // CELLS_PER_REFERENCE)
    ohms = (plan.design.analog.supply_v - BIAS_GATE_V) / TAIL_AMPS / copies
    parts = (Transistor("diode", "p", "bias", "bias", "vdd", 4, 1, copies), Resistor("set", "bias", GROUND, ohms))
    return Block("bias_generator", ("bias", "vdd"), parts)


def taps(plan: Plan) -> Sequence[str]:
    """Tap k lies half a step below level k."""
    return numbered("tap", plan.levels)


def ladder(plan: Plan, cells: int) -> Block:
    """A resistor string across the supply that gives the read voltage and the taps between the levels."""
    supply_v = plan.design.analog.supply_v
    volts = {tap: plan.level_v(level - 0.5) for level, tap in enumerate(taps(plan))}
    volts |= {GROUND: 0.0, "vread": plan.level_v(0), "vdd": supply_v}
    nodes = sorted(volts, key=volts.__getitem__)
    ohms_per_volt = LADDER_OHMS / -(-cells // CELLS_PER_REFERENCE) / supply_v
    parts = tuple(
        Resistor(f"r{index}", low, high, (volts[high] - volts[low]) * ohms_per_volt)
        for index, (low, high) in enumerate(pairwise(nodes))
    )
    return Block("ladder", ("vread", *taps(plan), "vdd"), parts)
