"""How a recognizer's state is dealt out to memories and addresses."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Shape, signed, unsigned

from htmtwin.arrays import Ints
from htmtwin.design import RecognizerDesign
from htmtwin.errors import InputError
from htmtwin.hdl.blocks.addresses import AddressMap, Unit
from htmtwin.hdl.blocks.sparse_trace import SparseTracePort
from htmtwin.hdl.interface import Interface, StateArray, TracePort, index_bits

MAX_CLASSES = 256
MAX_COMPARATORS = 512
MAX_COUNTERS = 1 << 20
# More than a token takes from the scanner to the end of the deepest pipeline.
LATENCY_BOUND = 150


@dataclass(frozen=True)
class Level:
    """One level of the codebook: `branches` entries under each of `parents` entries of the level above."""

    name: str
    parents: int
    branches: int
    novelty: int
    first_entry: int

    @property
    def size(self) -> int:
        return self.parents * self.branches

    @property
    def branch_bits(self) -> int:
        return index_bits(self.branches)

    @property
    def indexes(self) -> Ints:
        """Each entry's place in the level's memory: its branch, with its parent in the bits above."""
        parent, branch = np.divmod(np.arange(self.size), self.branches)
        return np.asarray(parent << self.branch_bits | branch)

    @property
    def depth(self) -> int:
        return self.parents << self.branch_bits


@dataclass(frozen=True)
class Bank:
    """Windows that do not overlap, so that a pixel lies in one of them at most. They share a RAM of counters."""

    name: str
    rows: range
    columns: range
    code_bits: Ints  # the bit of the sparse code that each word of the RAM belongs to

    @property
    def depth(self) -> int:
        return len(self.code_bits)


class Geometry:
    """Sizes that follow from a design.

    The control port's units are the frame count, then each level, then each bank. A lane is a pixel of a coincidence,
    or a class.
    """

    def __init__(self, design: RecognizerDesign) -> None:
        self.design = design
        pooler = design.pooler
        for what, count, limit in (
            ("classes", design.classes, MAX_CLASSES),
            ("comparators (the sum of pooler.branches)", sum(pooler.branches), MAX_COMPARATORS),
            ("counters", design.classes * design.code_bits, MAX_COUNTERS),
        ):
            if count > limit:
                raise InputError(f"{count:,} {what} are past the hardware's limit of {limit:,}")

        sizes = pooler.level_sizes
        firsts = itertools.accumulate((0, *sizes[:-1]))
        levels = zip((1, *sizes[:-1]), pooler.branches, pooler.novelty, firsts, strict=True)
        self.levels = [Level(f"codebook{at}", *level) for at, level in enumerate(levels)]

        apart = -(-pooler.window // pooler.stride)
        bits = np.arange(design.code_bits).reshape(*design.window_shape, pooler.coincidences)
        groups = [[range(first, count, apart) for first in range(min(apart, count))] for count in design.window_shape]
        self.banks = [
            Bank(f"bank{at}", rows, columns, bits[np.ix_(rows, columns)].ravel())
            for at, (rows, columns) in enumerate(itertools.product(*groups))
        ]

        # The frames, and the results, that can wait at once.
        self.places = design.waiting_frames
        self.pixel_bits = index_bits(pooler.patch_pixels)
        self.class_bits = index_bits(design.classes)
        entry, self.counter = signed(pooler.bits), Shape(design.memory.bits, design.memory.lowest < 0)
        self.addresses = AddressMap(
            Unit("frames", unsigned(pooler.freeze_after.bit_length())),
            *(Unit(each.name, entry, each.depth, pooler.patch_pixels, row_words=each.branches) for each in self.levels),
            *(Unit(bank.name, self.counter, bank.depth, design.classes) for bank in self.banks),
            sweep_length=self.levels[-1].depth << self.pixel_bits,  # a level's RAM has one counter to a word
        )

        most_active = math.prod(design.window_shape) * min(pooler.coincidences, pooler.window**2)
        # Two counters can clamp at each active bit, and that count leaves by the same port as the scores.
        most_per_bit = 2 if design.matcher.kind == "overlap" else -design.memory.lowest
        self.score_bits = (most_active * most_per_bit).bit_length() + 1

    def window_of(self, windows: range, side: int) -> list[int | None]:
        """For each pixel along an axis, which of these windows it lies in."""
        pooler = self.design.pooler
        starts = [pooler.border + window * pooler.stride for window in windows]
        inside = {start + offset: place for place, start in enumerate(starts) for offset in range(pooler.window)}
        return [inside.get(pixel) for pixel in range(side)]

    def interface(self) -> Interface:
        design, lengths, banks = self.design, self.design.stage_lengths, len(self.banks)
        name_bits = design.pooler.coincidences.bit_length() + 1
        pixels = math.prod(design.image.shape)
        adapting = pixels // design.pooler.adapt_every * (LATENCY_BOUND + design.pooler.patch_pixels)
        slowest_frame = 3 * (pixels + design.image.height + LATENCY_BOUND) + adapting + design.classes
        return Interface(
            design,
            score_bits=self.score_bits,
            score_signed=True,
            pooler_and_memory_traces=(
                SparseTracePort.of("codebook", pixels, 1, name_bits),
                SparseTracePort.of("coincidence", pixels, 1, name_bits),
                SparseTracePort.of("sdr", lengths["sdr"], banks, 2),
                TracePort("rival", max(self.score_bits, self.class_bits) + 1, np.array([[0, 1]]), signed=True),
                SparseTracePort.of("counters", lengths["counters"], 2 * banks, design.memory.bits),
            ),
            state=self._state(),
            address_bits=self.addresses.bits,
            max_stall_cycles=self.addresses.sweep_length + slowest_frame,
            unmapped=self.addresses.unmapped,
        )

    def _state(self) -> tuple[StateArray, ...]:
        design, pooler, addresses = self.design, self.design.pooler, self.addresses
        pixels, classes = np.arange(pooler.patch_pixels), np.arange(design.classes)
        codebook = [addresses.of(level.name, level.indexes[:, None], pixels) for level in self.levels]
        counters = np.empty((design.code_bits, design.classes), dtype=np.int64)
        for bank in self.banks:
            counters[bank.code_bits] = addresses.of(bank.name, np.arange(bank.depth)[:, None], classes)
        unit_step, index_step = addresses.step("unit"), addresses.step("word")
        entry_rule = (
            f"(1 + level) * {unit_step} + (parent * branches rounded up to 2^n + branch) * {index_step} + pixel"
        )
        counter_rule = (
            f"({1 + len(self.levels)} + bank) * {unit_step}"
            f" + (window in its bank * {pooler.coincidences} + coincidence) * {index_step} + class"
        )
        return (
            StateArray("codebook", np.vstack(codebook), pooler.bits, True, entry_rule),
            StateArray("counters", counters, design.memory.bits, self.counter.signed, counter_rule),
            StateArray("frames", np.zeros(1, dtype=np.int64), pooler.freeze_after.bit_length(), False, "0"),
        )
