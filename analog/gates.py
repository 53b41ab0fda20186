"""The small circuits that both designs share. Sizes are in µm."""

from dataclasses import replace

from htmtwin.analog.netlist import GROUND, Block, Capacitor, Instance, Part, Resistor, Transistor, edited
from htmtwin.analog.process import GENERIC

TAIL_AMPS = 5e-6
BIAS_DIODE = Transistor("diode", "p", "bias", "bias", "vdd", 4, 1, analog=True)
CELLS_PER_REFERENCE = 8


def scaled(block: Block, copies: int) -> Block:
    """So many of a block of transistors, resistors and capacitors in parallel: the same voltages at more current."""

    def multiplied(part: Part) -> Part:
        match part:
            case Instance():
                return part
            case Transistor():
                return replace(part, copies=part.copies * copies)
            case Resistor():
                return replace(part, ohms=part.ohms / copies)
            case Capacitor():
                return replace(part, farads=part.farads * copies)
        raise ValueError(f"{part.name} in {block.name} cannot be scaled")

    return replace(block, parts=edited(block.parts, multiplied))


def inverter(
    name: str = "inverter", n_um: float = 0.5, p_um: float = 1.5, length_um: float = 0.0, copies: int = 1
) -> Block:
    down = Transistor("n", "n", "y", "a", GROUND, n_um, length_um, copies)
    up = Transistor("p", "p", "y", "a", "vdd", p_um, length_um, copies)
    return Block(name, ("a", "y", "vdd"), (down, up))


def nor(drive: int = 1) -> Block:
    parts = (
        Transistor("up_b", "p", "stack", "b", "vdd", 2, copies=drive),
        Transistor("up_a", "p", "y", "a", "stack", 2, copies=drive),
        Transistor("down_a", "n", "y", "a", GROUND, 0.5, copies=drive),
        Transistor("down_b", "n", "y", "b", GROUND, 0.5, copies=drive),
    )
    return Block("nor", ("a", "b", "y", "vdd"), parts)


def transmission_gate(width_um: float = 1.0) -> Block:
    """Joins a and b while `on` is high and `off` is low."""
    parts = (Transistor("n", "n", "a", "on", "b", width_um), Transistor("p", "p", "a", "off", "b", width_um))
    return Block("transmission_gate", ("a", "b", "on", "off", "vdd"), parts)


def _two_stages(drive: int, offset_v: float = 0.0) -> tuple[Part, ...]:
    """A PMOS pair, which senses down to ground, and an output stage that carries `drive` tail currents.

    The output NMOS has the loads' current density, so that the two stages add no offset of their own.
    """
    return (
        Transistor("tail", "p", "tail", "bias", "vdd", 4, 1),
        Transistor("minus", "p", "mirror", "minus", "tail", 8, 0.5),
        Transistor("plus", "p", "first", "plus", "tail", 8, 0.5, shift_v=offset_v),
        Transistor("diode", "n", "mirror", "mirror", GROUND, 1, 1),
        Transistor("load", "n", "first", "mirror", GROUND, 1, 1),
        Transistor("sink", "n", "y", "first", GROUND, 1, 1, copies=2 * drive),
        Transistor("source", "p", "y", "bias", "vdd", 4, 1, copies=drive),
    )


def amplifier(drive: int) -> Block:
    """A Miller-compensated operational amplifier."""
    parts = (*_two_stages(drive), Resistor("zero", "first", "miller", 5e3), Capacitor("miller", "miller", "y", 150e-15))
    return Block("amplifier", ("plus", "minus", "y", "bias", "vdd"), parts)


def plain_comparator(offset_v: float = 0.0, drive: int = 1) -> Block:
    """y is high while a − b is above the input pair's offset: two gain stages, then an inverter of strength `drive`."""
    stages = Block("comparator_stages", ("plus", "minus", "y", "bias", "vdd"), _two_stages(1, offset_v))
    parts = (stages.at("stages", "b", "a", "low"), inverter(copies=drive).at("out", "low", "y"))
    return Block("comparator", ("a", "b", "y", "bias", "vdd"), parts)


def bias_generator(supply_v: float, cells: int, gate_v: float = GENERIC.bias_gate_v) -> Block:
    """A resistor and a diode-connected PMOS that set every tail current."""
    copies = -(-cells // CELLS_PER_REFERENCE)
    ohms = (supply_v - gate_v) / TAIL_AMPS / copies
    parts = (replace(BIAS_DIODE, copies=copies), Resistor("set", "bias", GROUND, ohms))
    return Block("bias_generator", ("bias", "vdd"), parts)
