"""How a recognizer's state is dealt out to memories and addresses."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from amaranth.lib import data

from htmtwin.arrays import Ints
from htmtwin.design import RecognizerDesign
from htmtwin.errors import InputError
from htmtwin.hdl.blocks.sparse_trace import SparseTracePort
from htmtwin.hdl.interface import Interface, StateArray, TracePort, index_bits, past_the_end

MAX_CLASSES = 256
MAX_COMPARATORS = 512
MAX_COUNTERS = 1 << 20
# More than a token takes from the scanner to the end of the deepest pipeline.
LATENCY_BOUND = 150


@dataclass(frozen=True)
class Level:
    """One level of the codebook: `branches` entries under each of `parents` entries of the level above."""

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

    rows: range
    columns: range
    code_bits: Ints  # the bit of the sparse code that each word of the RAM belongs to

    @property
    def depth(self) -> int:
        return len(self.code_bits)


class Geometry:
    """Sizes that follow from a design.

    A control address is a `unit` (the frame count, then each level, then each bank), an `index` in that unit's
    memory, and a `part` of that word: a pixel of a coincidence, or a class.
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
        self.levels = [
            Level(*row) for row in zip((1, *sizes[:-1]), pooler.branches, pooler.novelty, firsts, strict=True)
        ]

        apart = -(-pooler.window // pooler.stride)
        bits = np.arange(design.code_bits).reshape(*design.window_shape, pooler.coincidences)
        groups = [[range(first, count, apart) for first in range(min(apart, count))] for count in design.window_shape]
        self.banks = [
            Bank(rows, columns, bits[np.ix_(rows, columns)].ravel()) for rows, columns in itertools.product(*groups)
        ]

        # The frames, and the results, that can wait at once.
        self.places = design.waiting_frames
        self.pixel_bits = index_bits(pooler.patch_pixels)
        self.class_bits = index_bits(design.classes)
        self.frame_count_bits = pooler.freeze_after.bit_length()
        self.value_bits = max(pooler.bits, design.memory.bits, self.frame_count_bits)
        self.sweep_length = max(self.levels[-1].depth << self.pixel_bits, *(bank.depth for bank in self.banks))
        self.first_bank_unit = 1 + len(self.levels)
        self.units = self.first_bank_unit + len(self.banks)
        deepest = max(self.levels[-1].depth, *(bank.depth for bank in self.banks))
        self.address = data.StructLayout(
            {
                "part": max(self.pixel_bits, self.class_bits),
                "index": index_bits(deepest),
                "unit": index_bits(self.units),
            }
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
        state = self._state()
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
            state=state,
            address_bits=self.address.size,
            max_stall_cycles=self.sweep_length + slowest_frame,
            unmapped=self._unmapped(state),
        )

    def _addresses(self, unit: int, indexes: Ints, parts: int) -> Ints:
        words = unit << self.address["unit"].offset | indexes << self.address["index"].offset
        return np.asarray(words[:, None] | np.arange(parts))

    def _state(self) -> tuple[StateArray, ...]:
        design, pooler = self.design, self.design.pooler
        codebook = [self._addresses(1 + at, level.indexes, pooler.patch_pixels) for at, level in enumerate(self.levels)]
        counters = np.empty((design.code_bits, design.classes), dtype=np.int64)
        for unit, bank in enumerate(self.banks, self.first_bank_unit):
            counters[bank.code_bits] = self._addresses(unit, np.arange(bank.depth), design.classes)
        unit_step, index_step = (1 << self.address[field].offset for field in ("unit", "index"))
        entry_rule = (
            f"(1 + level) * {unit_step} + (parent * branches rounded up to 2^n + branch) * {index_step} + pixel"
        )
        counter_rule = (
            f"({self.first_bank_unit} + bank) * {unit_step}"
            f" + (window in its bank * {pooler.coincidences} + coincidence) * {index_step} + class"
        )
        return (
            StateArray("codebook", np.vstack(codebook), pooler.bits, True, entry_rule),
            StateArray("counters", counters, design.memory.bits, True, counter_rule),
            StateArray("frames", np.zeros(1, dtype=np.int64), self.frame_count_bits, False, "0"),
        )

    def _unmapped(self, state: tuple[StateArray, ...]) -> tuple[int, ...]:
        """In every unit, addresses past the end of each field, and those one bit from its first and its last."""
        mapped = np.concatenate([array.addresses.ravel() for array in state])
        units, found = mapped >> self.address["unit"].offset, []
        for own in (np.sort(mapped[units == unit]) for unit in range(self.units)):
            found += [own[end] ^ 1 << bit for end in (0, -1) for bit in range(self.address.size)]
            for _, field in self.address:
                values = own >> field.offset & (1 << field.width) - 1
                rest = own[0] ^ values[0] << field.offset
                found += [rest | value << field.offset for value in past_the_end(int(values.max()) + 1, field.width)]
                found += np.setdiff1d(own + (1 << field.offset), mapped)[:1].tolist()
        return tuple(address for address in np.setdiff1d(found, mapped).tolist() if address < 1 << self.address.size)
