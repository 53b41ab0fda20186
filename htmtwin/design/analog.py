"""The `analog` section of a design."""

from htmtwin.design.section import Section


class Analog(Section):
    """Devices, supplies and tolerances of the memristive circuits."""
