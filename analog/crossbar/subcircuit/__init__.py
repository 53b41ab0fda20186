"""A user's SPICE model of a device: translating it for ngspice, and measuring what pulses and time do to it."""

from htmtwin.analog.netlist import Definition

NAME = "user_device"


def definition(text: str) -> Definition:
    return Definition(NAME, text)


def upside_down(text: str) -> str:
    return text.replace(f".subckt {NAME} top bottom", f".subckt {NAME} bottom top", 1)
