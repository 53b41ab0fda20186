"""The hardware of the `block` design."""

from collections.abc import Mapping

from htmtwin.arrays import Ints
from htmtwin.design import BlockDesign
from htmtwin.hdl.cores.block.core import BlockCore
from htmtwin.hdl.cores.block.geometry import Geometry
from htmtwin.hdl.interface import Interface


def build_interface(design: BlockDesign) -> Interface:
    return Geometry(design).interface()


def build_core(design: BlockDesign, state: Mapping[str, Ints] | None) -> BlockCore:
    return BlockCore(Geometry(design), state)
