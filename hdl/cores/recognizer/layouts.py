"""What the recognizer's blocks pass to each other."""

from amaranth.hdl import signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from htmtwin.hdl.aliases import Members
from htmtwin.hdl.blocks.streams import pulse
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
    return data.StructLayout({"word": geometry.address["index"].shape, "index": index_bits(geometry.design.code_bits)})


def word_layout(geometry: Geometry) -> data.ArrayLayout:
    """Every class's counter for one bit of the sparse code."""
    return data.ArrayLayout(signed(geometry.design.memory.bits), geometry.design.classes)


def scores_layout(geometry: Geometry) -> data.ArrayLayout:
    return data.ArrayLayout(signed(geometry.score_bits), geometry.design.classes)


def access_layout(geometry: Geometry) -> data.StructLayout:
    """A command, held still while it runs. While `clear` is high, `index` sweeps every memory and `value` is 0."""
    part, index = geometry.address["part"].shape, index_bits(geometry.sweep_length)
    return data.StructLayout({"part": part, "index": index, "value": geometry.value_bits, "write": 1, "clear": 1})


def answer_signature(geometry: Geometry) -> wiring.Signature:
    return pulse(signed(geometry.value_bits + 1))


def unit_members(geometry: Geometry) -> Members:
    """The members by which the control port reaches a memory.

    `select` pulses to run `access` on this unit; `answer.valid` pulses once that is done.
    """
    return {"access": In(access_layout(geometry)), "select": In(1), "answer": Out(answer_signature(geometry))}
