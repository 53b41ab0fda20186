"""The normaliser's hardware, in front of any core."""

from htmtwin.hdl.cores.normaliser.core import NormalisedCore

build_core, build_interface = NormalisedCore, NormalisedCore.interface_of
