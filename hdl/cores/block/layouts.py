"""What passes between the blocks of the `block` design."""

from amaranth.hdl import Const, Mux
from amaranth.lib import data

from htmtwin.hdl.aliases import Bits
from htmtwin.hdl.blocks.streams import FLAGS
from htmtwin.hdl.cores.block.geometry import Geometry

# Whether a beat is in the image's last group, and in its last row or band.
EDGES = data.StructLayout({"right": 1, "bottom": 1})

# What a job does to each of its words; every job is `active`. A malformed frame is only a `frame`, which gets a result.
ACTIONS = data.StructLayout({"active": 1, "frame": 1, "train": 1, "match": 1, "read": 1, "write": 1, "clear": 1})


def overlaps_layout(geometry: Geometry) -> data.StructLayout:
    return data.StructLayout(
        {"values": data.ArrayLayout(geometry.overlap_bits, geometry.group_columns), "edges": EDGES}
    )


def code_layout(geometry: Geometry) -> data.StructLayout:
    return data.StructLayout({"bits": geometry.slots, "edges": EDGES})


def step_layout(geometry: Geometry) -> data.StructLayout:
    """One word of a job."""
    return data.StructLayout({"label": geometry.class_bits, "word": geometry.word_bits, "last": 1, "flags": FLAGS})


def recall_layout(geometry: Geometry) -> data.StructLayout:
    """One word of a frame, with what the memory knows of it. `compared` is 0 unless the frame is being matched."""
    slots = geometry.slots
    templates = data.ArrayLayout(slots, geometry.design.classes)
    return data.StructLayout({"code": slots, "compared": slots, "clamped": slots, "templates": templates})


def at_edges(edges: Bits, value_at: Bits) -> Bits:
    """Choose among `value_at(right, bottom)` by the edge flags, with no multiplexer where the edges cut nothing."""

    def choose(flag: Bits, cut: Bits, whole: Bits) -> Bits:
        return whole if repr(cut) == repr(whole) else Mux(flag, cut, whole)

    rows = [choose(edges.right, value_at(True, bottom), value_at(False, bottom)) for bottom in (True, False)]
    return choose(edges.bottom, *rows)


def slots_present(geometry: Geometry, edges: Bits) -> Bits:
    """The mask of a word's slots that hold a column."""
    return at_edges(edges, lambda right, bottom: Const(geometry.slots_present(right, bottom), geometry.slots))
