"""The offset-cancelled comparator, which both the paper's pooler and the crossbar's converters use."""

from htmtwin.analog.gates import inverter
from htmtwin.analog.netlist import GROUND, Block, Capacitor, Resistor, Transistor

HOLD_FARADS = 60e-15
LOAD_OHMS = 150e3
# A bench with this comparator needs these: at ngspice's usual tolerance, half a millivolt of error is stored as offset.
OPTIONS = "reltol=1e-4"


def zeroed_comparator(offset_v: float = 0.0, drive: int = 1) -> Block:
    """y is high while a − b is above `a_zero` − `b_zero`, and low while `zero` is high.

    While `zero` is high, a preamplifier is shown the `…_zero` inputs and the second stage's gates are shorted to its
    drains, which leaves both stages' offsets on the capacitors between them. The `…_zero` inputs must be below 0.3 V,
    so that the shorts open before the input switches do. a and b may be from 0 V to half the supply.
    `offset_v` is the input pair's offset before it is cancelled, and `drive` the strength of the output.
    """
    parts = (
        inverter("phase_inverter", 1, 0.5).at("phase", "zero", "compare"),
        Transistor("sample_a", "n", "in_a", "zero", "a_zero", 0.5),
        Transistor("sample_b", "n", "in_b", "zero", "b_zero", 0.5),
        Transistor("compare_a", "n", "in_a", "compare", "a", 0.5),
        Transistor("compare_b", "n", "in_b", "compare", "b", 0.5),
        Transistor("input_tail", "p", "common", "bias", "vdd", 4, 1, analog=True),
        Transistor("input_a", "p", "falling", "in_a", "common", 8, 0.3, analog=True),
        Transistor("input_b", "p", "rising", "in_b", "common", 8, 0.3, shift_v=offset_v, analog=True),
        Resistor("load_a", "falling", GROUND, LOAD_OHMS),
        Resistor("load_b", "rising", GROUND, LOAD_OHMS),
        Capacitor("hold_a", "rising", "gate_a", HOLD_FARADS),
        Capacitor("hold_b", "falling", "gate_b", HOLD_FARADS),
        Transistor("short_a", "n", "gate_a", "zero", "mirror", 0.42, analog=True),
        Transistor("short_b", "n", "gate_b", "zero", "first", 0.42, analog=True),
        Transistor("tail", "p", "tail", "bias", "vdd", 4, 1, analog=True),
        Transistor("pair_a", "p", "mirror", "gate_a", "tail", 2, 0.4, analog=True),
        Transistor("pair_b", "p", "first", "gate_b", "tail", 2, 0.4, analog=True),
        Transistor("diode", "n", "mirror", "mirror", GROUND, 1, 1, analog=True),
        Transistor("load", "n", "first", "mirror", GROUND, 1, 1, analog=True),
        Transistor("sink", "n", "low", "first", GROUND, 1, 1, analog=True),
        Transistor("source", "p", "low", "bias", "vdd", 2, 1, analog=True),
        Transistor("clamp", "n", "first", "first", "low", 2),  # so that it soon recovers from a large input
        Transistor("blank", "p", "low", "compare", "vdd", 0.5),
        inverter(copies=drive).at("out", "low", "y"),
    )
    return Block("zeroed_comparator", ("a", "b", "a_zero", "b_zero", "y", "zero", "bias", "vdd"), parts)
