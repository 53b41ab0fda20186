"""What the recognizer's blocks pass to each other."""

from amaranth.hdl import signed
from amaranth.lib import data

from htmtwin.hdl.cores.recognizer.geometry import Geometry
from htmtwin.hdl.interface import index_bits


def place_layout(geometry: Geometry) -> data.StructLayout:
    image = geometry.design.image
    return data.StructLayout({"x": index_bits(image.width), "y": index_bits(image.height)})


def extent_layout(geometry: Geometry) -> data.StructLayout:
    """The first and last rows of a frame that can have outline pixels: those of its ink, and one more on each side."""
    row = index_bits(geometry.design.image.height)
    return data.StructLayout({"top": row, "bottom": row})


def site_layout(geometry: Geometry, nodes: int) -> data.StructLayout:
    """An outline pixel, its patch, and which of `nodes` entries it has reached in the codebook."""
    patch = geometry.design.pooler.patch_pixels
    return data.StructLayout({"place": place_layout(geometry), "patch": patch, "node": index_bits(nodes)})


def bit_layout(geometry: Geometry) -> data.StructLayout:
    """A bit of the sparse code that has just turned on: its word in a bank, and its index in the code."""
    return data.StructLayout(
        {"word": geometry.addresses.layout["word"].shape, "index": index_bits(geometry.design.code_bits)}
    )


def word_layout(geometry: Geometry) -> data.ArrayLayout:
    """Every class's counter for one bit of the sparse code."""
    return data.ArrayLayout(geometry.counter, geometry.design.classes)


def scores_layout(geometry: Geometry) -> data.ArrayLayout:
    return data.ArrayLayout(signed(geometry.score_bits), geometry.design.classes)
