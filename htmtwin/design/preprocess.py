"""The `preprocess` section of a design."""

from typing import Literal

from pydantic import Field

from htmtwin.design.section import Section


class Preprocess(Section):
    """How an image of any size becomes a frame. The defaults are how MNIST was made.

    A `glyph` is cropped to its ink, scaled and centred; a `picture` is only resized. `auto` tells them apart by the
    data set's background, and lets images that already fit a block design in untouched.
    """

    content: Literal["auto", "glyph", "picture"] = "auto"
    ink: float = Field(0.25, ge=0, lt=1)  # the box holds the pixels above this share of the glyph's brightest
    fill: float = Field(0.72, gt=0, le=1)  # the share of the frame that the box is scaled to
    aspect: Literal["keep", "sqrt", "stretch"] = "keep"
    centre: Literal["mass", "box"] = "mass"
    deskew: bool = False
    binarize: bool = False
