"""What the normaliser's blocks pass to each other. Each field is just wide enough for any frame."""

import numpy as np
from amaranth.hdl import Shape, signed
from amaranth.lib import data

from htmtwin.design.normaliser import FRACTION_BITS, RawDesign
from htmtwin.hdl.interface import index_bits


def located_layout(design: RawDesign) -> data.StructLayout:
    """A beat of raw pixels, with its row and its number in that row."""
    image = design.image
    return data.StructLayout(
        {
            "pixels": data.ArrayLayout(image.bits, design.lanes),
            "beat": index_bits(image.width // design.lanes),
            "row": index_bits(image.height),
        }
    )


def moments_layout(design: RawDesign) -> data.StructLayout:
    """The sums of 1, x, y, x², y² and xy over a frame's ink."""
    y, x = np.indices(design.image.shape)
    terms = {"ink": np.ones_like(x), "x": x, "y": y, "xx": x * x, "yy": y * y, "xy": x * y}
    return data.StructLayout({name: int(term.sum()).bit_length() for name, term in terms.items()})


def position_shape(design: RawDesign) -> Shape:
    """A place in the raw frame, or as far outside it as a normalised frame can reach."""
    reach = (design.normaliser.height + design.normaliser.width) * design.largest_step // 2
    return signed(((max(design.image.shape) << FRACTION_BITS) + reach).bit_length() + 1)


def placement_layout(design: RawDesign) -> data.StructLayout:
    """The values of the `placement` stage."""
    position, step = position_shape(design), design.largest_step.bit_length()
    return data.StructLayout(
        {
            "ink": moments_layout(design)["ink"].width,
            "top": position,
            "left": position,
            "step_down": step,
            "step_across": step,
            "slant": signed(step + 1),
        }
    )
