"""The `preprocess` section of a design."""

from htmtwin.design.section import Section


class Preprocess(Section):
    """How a glyph of any size becomes a frame."""
