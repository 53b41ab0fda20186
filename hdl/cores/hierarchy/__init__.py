"""The hardware of the integer hierarchy."""

from collections.abc import Mapping

from htmtwin.arrays import Ints
from htmtwin.design.hierarchy_integer import IntegerHierarchyDesign
from htmtwin.hdl.cores.hierarchy.core import HierarchyCore
from htmtwin.hdl.cores.hierarchy.geometry import Geometry
from htmtwin.hdl.interface import Interface


def build_interface(design: IntegerHierarchyDesign) -> Interface:
    return Geometry(design).interface()


def build_core(design: IntegerHierarchyDesign, state: Mapping[str, Ints] | None) -> HierarchyCore:
    return HierarchyCore(design, state)
