"""How a `block` design's columns are dealt out to clocks and memory words."""

import math

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.design import BlockDesign
from htmtwin.errors import InputError
from htmtwin.hdl.interface import Interface, StateArray, TracePort, index_bits, past_the_end

MAX_WORD_COLUMNS = 4096
MAX_GROUP_PIXELS = 8192
MAX_MATCHER_BITS = 1 << 15
MAX_COUNTERS = 1 << 20


class Geometry:
    """Sizes that follow from a design.

    A *group* is the shortest run of beats that holds whole inhibition blocks, or else the whole row. A *band* is one
    inhibition block high. The columns of one group in one band are a *word*: they are decided, stored and matched in
    one clock, and each has a *slot* in the word, row by row.
    """

    def __init__(self, design: BlockDesign) -> None:
        self.design = design
        n, lanes, width = design.pooler.n, design.lanes, design.image.width
        self.rows, self.columns = design.column_shape
        self.block_rows, self.block_columns = min(design.pooler.m, self.rows), min(design.pooler.m, self.columns)
        block_pixels = n * self.block_columns
        self.group_pixels = min(math.lcm(lanes, block_pixels), -(-width // block_pixels) * block_pixels)
        self.group_beats = min(self.group_pixels, width) // lanes
        self.group_columns = self.group_pixels // n
        self.groups = -(-width // self.group_pixels)
        self.bands = -(-self.rows // self.block_rows)
        self.words = self.bands * self.groups
        self.slots = self.block_rows * self.group_columns
        self.last_group_pixels = width - (self.groups - 1) * self.group_pixels
        self.last_group_columns = self.columns - (self.groups - 1) * self.group_columns
        self.last_band_rows = self.rows - (self.bands - 1) * self.block_rows
        self.overlap_bits = (int(design.pooler.weight_sets.sum()) * design.image.max_pixel).bit_length()
        self.slot_bits, self.word_bits = index_bits(self.slots), index_bits(self.words)
        self.class_bits = index_bits(design.classes)
        self._refuse_oversize()

    def _refuse_oversize(self) -> None:
        classes, fewer_lanes = self.design.classes, "use fewer hardware.lanes, or a number that n × m divides"
        for size, limit, what, advice in (
            (self.group_pixels, MAX_GROUP_PIXELS, "pixels at once", fewer_lanes),
            (self.slots, MAX_WORD_COLUMNS, "columns at once", fewer_lanes),
            (self.slots * classes, MAX_MATCHER_BITS, "template bits at once", fewer_lanes),
            (self.design.code_bits * classes, MAX_COUNTERS, "counters", "use fewer classes or a larger n"),
        ):
            if size > limit:
                raise InputError(f"the hardware would handle {size:,} {what}, past the limit of {limit:,}; {advice}")

    def slots_present(self, right: bool, bottom: bool) -> int:
        """A mask of the slots that hold a column, in a word at or away from the image's right and bottom edges."""
        row = (1 << (self.last_group_columns if right else self.group_columns)) - 1
        return sum(row << y * self.group_columns for y in range(self.last_band_rows if bottom else self.block_rows))

    def order(self, rows_at_once: int) -> Ints:
        """The column in each slot of each beat, or −1, when beats hold one group of this many rows."""
        bands = -(-self.rows // rows_at_once)
        padded = np.full((bands * rows_at_once, self.groups * self.group_columns), -1)
        padded[: self.rows, : self.columns] = np.arange(self.rows * self.columns).reshape(self.rows, self.columns)
        tiles = padded.reshape(bands, rows_at_once, self.groups, self.group_columns).swapaxes(1, 2)
        return tiles.reshape(bands * self.groups, -1)

    def interface(self) -> Interface:
        design, word_order = self.design, self.order(self.block_rows)
        word, slot = np.divmod(np.argsort(word_order, axis=None), self.slots)
        word_step, class_step = 1 << self.slot_bits, 1 << (self.slot_bits + self.word_bits)
        places = np.arange(design.classes)[:, None] * class_step + word * word_step + slot
        past_the_edge, addresses = np.hsplit(places, [len(word) - design.code_bits])
        height, width = self.block_rows, self.group_columns
        rule = (
            f"class * {class_step} + (row / {height} * {self.groups} + column / {width}) * {word_step}"
            f" + row % {height} * {width} + column % {width}"
        )
        fields = (
            (self.slots, self.slot_bits, 1),
            (self.words, self.word_bits, word_step),
            (design.classes, self.class_bits, class_step),
        )
        return Interface(
            design,
            score_bits=design.code_bits.bit_length(),
            score_signed=False,
            pooler_and_memory_traces=(
                TracePort("overlap", self.overlap_bits, self.order(1), speculative=True),
                TracePort("sdr", 1, word_order, speculative=True),
                TracePort("counters", design.memory.bits, word_order, signed=True),
            ),
            state=(StateArray("counters", addresses, design.memory.bits, True, rule),),
            address_bits=self.slot_bits + self.word_bits + self.class_bits,
            max_stall_cycles=2 * (design.classes + 1) * (self.words + 1) + design.frame_beats + 200,
            unmapped=tuple(value * step for count, bits, step in fields for value in past_the_end(count, bits)),
            padding=tuple(past_the_edge.ravel().tolist()),
        )
