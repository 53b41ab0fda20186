"""The hardware of the learning recognizer."""

from collections.abc import Mapping

from htmtwin.arrays import Ints
from htmtwin.design import RecognizerDesign
from htmtwin.hdl.cores.recognizer.core import RecognizerCore
from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.interface import Interface


def build_interface(design: RecognizerDesign) -> Interface:
    return Geometry(design).interface()


def build_core(design: RecognizerDesign, state: Mapping[str, Ints] | None) -> RecognizerCore:
    return RecognizerCore(design, state)
