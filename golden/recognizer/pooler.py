"""The `coincidence` pooler: outline pixels → nearest coincidences → sparse code.

The loops are compiled, because each patch must see the codebook that the one before it left.
"""

import functools
import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic

from htmtwin.arrays import Bools, Ints
from htmtwin.compiled import compiled
from htmtwin.design import RecognizerDesign


class Codes(NamedTuple):
    """Sparse codes: frame i's active bits are `bits[starts[i] : starts[i + 1]]`."""

    bits: Ints
    starts: Ints

    def dense(self, values: Ints, code_bits: int) -> Ints:
        """One row per frame, holding `values` at the active bits and 0 elsewhere."""
        frames = len(self.starts) - 1
        rows = np.zeros((frames, code_bits), dtype=values.dtype)
        rows[np.arange(frames).repeat(np.diff(self.starts)), self.bits] = values
        return rows


def name_patches(design: RecognizerDesign, ink: Bools, codebook: Ints, *, adapt: bool) -> Ints:
    """For each pixel, 1 + the leaf that its patch reaches, or 0 off the outline.

    `adapt` names only every `adapt_every`th outline pixel of a frame, and moves `codebook` in place for each.
    """
    pooler, sites = design.pooler, outline(ink)
    if adapt:
        sites &= sites.reshape(len(ink), -1).cumsum(axis=1).reshape(ink.shape) % pooler.adapt_every == 0
    branches, novelty = np.array(pooler.branches), np.array(pooler.novelty)
    highest = (1 << (pooler.bits - 1)) - 1
    places = _places(sites.reshape(-1))
    names = np.zeros(ink.shape, dtype=np.int16)
    names.reshape(-1)[places] = _descend(
        _patches(ink, places, pooler.patch), branches, novelty, codebook, highest, adapt
    )
    return names


def outline(ink: Bools) -> Bools:
    """The blank pixels that have ink above, below, left or right of them."""
    frames, height, width = ink.shape
    # As rows of whole frames, which NumPy goes through far more quickly.
    flat, columns = ink.reshape(frames, height * width), np.arange(1, height * width) % width
    near = np.zeros_like(flat)
    near[:, width:] |= flat[:, :-width]
    near[:, :-width] |= flat[:, width:]
    near[:, 1:] |= flat[:, :-1] & (columns > 0)
    near[:, :-1] |= flat[:, 1:] & (columns > 0)
    return (near & ~flat).reshape(ink.shape)


def pool(design: RecognizerDesign, names: Ints) -> Codes:
    """Bit (window × coincidences + leaf) is active when any pixel in that window reached that leaf."""
    places = _places(names.reshape(-1) != 0)
    ends = np.searchsorted(places, np.arange(1, len(names) + 1) * math.prod(names.shape[1:]))
    pooler = design.pooler
    windows = _windows(names.shape[1:], design.window_shape, pooler.window, pooler.stride, pooler.border)
    return Codes(*_pool(places, names.reshape(-1)[places], ends, *windows, pooler.coincidences, design.code_bits))


@functools.cache
def _windows(shape: tuple[int, int], grid: tuple[int, int], window: int, stride: int, border: int) -> tuple[Ints, Ints]:
    """For each pixel, a row that begins with the windows that hold it, in order, and the number of those."""
    offsets = (
        np.arange(side)[:, None] - border - stride * np.arange(count) for side, count in zip(shape, grid, strict=True)
    )
    down, across = ([np.flatnonzero((at >= 0) & (at < window)) for at in axis] for axis in offsets)
    lists = [(rows[:, None] * grid[1] + columns).ravel() for rows in down for columns in across]
    counts = np.array(list(map(len, lists)))
    table = np.zeros((len(lists), counts.max()), dtype=np.int64)
    table[np.arange(counts.max()) < counts[:, None]] = np.concatenate(lists)
    return table, counts


def _lower_popcount(_context: Any, _word: Any) -> Any:
    return numba.int64(numba.int64), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


_popcount: Any = intrinsic(_lower_popcount)


@compiled
def _template(counters: Ints) -> int:
    word = 0
    for pixel in range(len(counters)):
        word |= int(counters[pixel] >= 0) << pixel
    return word


@compiled
def _places(flags: Bools) -> Ints:
    """`np.flatnonzero`, without its branch on each flag."""
    # `np.count_nonzero` here would make Numba import SciPy at every start.
    total = 0
    for flag in flags:
        total += flag
    places, count = np.empty(total + 1, dtype=np.int64), 0
    for at, flag in enumerate(flags):
        places[np.uint64(count)] = at
        count += flag
    return places[:count]


@compiled
def _patches(ink: Bools, places: Ints, side: int) -> Ints:
    """The patch around each of these pixels, as a word. They are in order, and counted through all the frames."""
    frames, height, width = ink.shape
    reach, stride = side // 2, width + side - 1
    padded = np.zeros((height + side) * stride, dtype=np.uint8)
    strips = np.zeros((height + side - 1) * stride, dtype=np.uint8)  # the `side` pixels from each one rightwards
    corners = (np.arange(height)[:, None] * stride + np.arange(width)).ravel().astype(np.uint32)
    patches, site = np.empty(len(places), dtype=np.int64), 0
    for frame in range(frames):
        for y in range(height):
            start = max(0, (y + reach) * stride + reach)
            for x in range(width):
                padded[start + x] = ink[frame, y, x]
        strips[:] = 0
        for column in range(side):
            for at in range(len(strips)):
                strips[at] |= padded[at + column] << column
        while site < len(places) and places[site] < (frame + 1) * height * width:
            corner, patch = corners[places[site] - frame * height * width], 0
            for row in range(side):
                patch |= int(strips[np.uint32(corner + row * stride)]) << row * side
            patches[site] = patch
            site += 1
    return patches


@compiled
def _descend(patches: Ints, branches: Ints, novelty: Ints, codebook: Ints, highest: int, adapt: bool) -> Ints:
    """1 + the leaf that each patch reaches. A level's entries depend on no other level's, so each is done in turn."""
    pixels = codebook.shape[1]
    # A patch's centre is always blank, so an entry whose centre bit is still 1 has never won.
    unused = 1 << pixels // 2
    nodes = np.zeros(len(patches), dtype=np.int16)
    level_start, parents = 0, 1
    for level, children in enumerate(branches):
        entries = codebook[level_start : level_start + parents * children]
        templates = np.array([_template(counters) for counters in entries]).reshape(parents, children)
        novel = novelty[level]
        for site, patch in enumerate(patches):
            parent = nodes[site]
            # With the child's number, at most 255, below its distance, the least is the first of the nearest.
            least = (pixels + 1) << 8
            for child in range(children):
                template = templates[parent, child]
                least = min(least, (novel if template & unused else _popcount(template ^ patch)) << 8 | child)
            nodes[site] = node = parent * children + (least & 255)
            if adapt:
                for pixel in range(pixels):
                    step = 1 if patch >> pixel & 1 else -1
                    entries[node, pixel] = min(max(entries[node, pixel] + step, -highest - 1), highest)
                templates[parent, least & 255] = _template(entries[node])
        parents *= children
        level_start += parents
    return nodes + 1


@compiled
def _pool(
    places: Ints, names: Ints, ends: Ints, windows: Ints, counts: Ints, leaves: int, code_bits: int
) -> tuple[Ints, Ints]:
    bits, starts = np.empty(len(places) * windows.shape[1] + 1, dtype=np.int32), np.zeros(len(ends) + 1, dtype=np.int64)
    last_frame = np.full(code_bits, -1, dtype=np.int32)
    count = first = 0
    for frame, end in enumerate(ends):
        for site in range(first, end):
            pixel, leaf = places[site] - frame * len(windows), names[site] - 1
            for each in range(counts[pixel]):
                # A bit is always written, and kept only if it is new: a branch here could not be predicted.
                bits[np.uint64(count)] = bit = np.uint32(windows[pixel, each] * leaves + leaf)
                count += last_frame[bit] != frame
                last_frame[bit] = frame
        first, starts[frame + 1] = end, count
    return bits[:count], starts
