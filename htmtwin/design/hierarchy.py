"""The hierarchical classifier's design."""

from typing import ClassVar

from htmtwin.design.base import Design


class HierarchyDesign(Design):
    """A design with a `hierarchy` section."""

    description: ClassVar[str] = "a hierarchical classifier"
