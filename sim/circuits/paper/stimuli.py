"""The pixels that the circuits are checked on: a tile cut from real frames, and single inhibition blocks."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from htmtwin.analog.paper.plan import Plan
from htmtwin.arrays import Ints
from htmtwin.data import load_dataset
from htmtwin.data.frames import Workload, make_workload
from htmtwin.design import BlockDesign, require_kind, with_keys
from htmtwin.errors import InputError

MAX_TRUTH_TABLE_INPUTS = 8
GREYS = 6
TILE_COLUMNS, TRAIN_FRAMES, TEST_FRAMES = 8, 10, 5
MAX_CELL_FRAMES = 50_000


@dataclass(frozen=True)
class Tile:
    """The same window of every frame, with the design cut down to it. The first `len(labels)` images train."""

    plan: Plan
    images: Ints
    labels: Ints
    top: int
    left: int

    @property
    def inked_columns(self) -> int:
        return int(self.plan.column_pixels(self.images).any(axis=(0, 2)).sum())


def check_size(design: BlockDesign, frames: int, columns: int) -> None:
    """Refuse a simulation that would take ngspice many hours."""
    columns = min(design.code_bits, max(columns, design.pooler.m**2))
    Plan(design).check_spice_size(columns)
    cells = design.classes * columns
    if cells * frames > MAX_CELL_FRAMES:
        raise InputError(
            f"{cells:,} memory cells × {frames:,} frames is past the limit of {MAX_CELL_FRAMES:,} for ngspice; "
            "use fewer, or score the whole data set with `htmtwin variation`"
        )


def tile_workload(
    design: BlockDesign, source: str, train: int | None, test: int | None, seed: int, columns: int = TILE_COLUMNS
) -> Workload:
    """Frames to cut a tile from. Too many are refused before any is made."""
    train, test = TRAIN_FRAMES if train is None else train, TEST_FRAMES if test is None else test
    check_size(design, train + test, columns)
    return make_workload(design, load_dataset(source), train, test, seed)


def cut_down(plan: Plan, down: int, across: int) -> Plan:
    """The design on an image of only so many inhibition blocks."""
    design = plan.design
    side = design.pooler.n * design.pooler.m
    size = {
        "image.height": min(down * side, design.image.height),
        "image.width": min(across * side, design.image.width),
    }
    return Plan(require_kind(with_keys(design, {**size, "hardware.lanes": None}), BlockDesign))


def all_images(workload: Workload) -> Ints:
    return np.concatenate([frames.images() for frames in (workload.train, workload.test) if len(frames)])


def inkiest_tile(plan: Plan, workload: Workload, columns: int) -> Tile:
    """The window of whole inhibition blocks, with at least `columns` columns, in which most columns have ink."""
    design, images = plan.design, all_images(workload)
    m, side = design.pooler.m, design.pooler.n * design.pooler.m
    blocks = -(-columns // plan.block_columns)
    room_down, room_across = (max(1, length // side) for length in design.image.shape)
    across = min(blocks, room_across)
    small = cut_down(plan, min(-(-blocks // across), room_down), across)
    ink = plan.column_pixels(images).any(axis=2).sum(axis=0).reshape(design.column_shape)
    windows = sliding_window_view(ink, small.design.column_shape)[::m, ::m]
    # Columns that ever have ink count first, and how often they have it second.
    merit = np.count_nonzero(windows, axis=(2, 3)) * (ink.sum() + 1) + windows.sum(axis=(2, 3))
    height, width = small.design.image.shape
    merit = merit[: (design.image.height - height) // side + 1, : (design.image.width - width) // side + 1]
    top, left = (int(index) * side for index in np.unravel_index(merit.argmax(), merit.shape))
    tile = Tile(small, images[:, top : top + height, left : left + width], workload.train.labels, top, left)
    if tile.inked_columns == 0:
        raise InputError("the frames have no ink, so the circuit would have nothing to decide")
    return tile


def random_blocks(
    plan: Plan, images: Ints, count: int, generator: np.random.Generator, *, inked_only: bool = False
) -> Ints:
    """Inhibition blocks drawn from `images` without repeats: `count` of them, or all that there are."""
    shape = cut_down(plan, 1, 1).design.image.shape
    blocks = sliding_window_view(images, shape, axis=(1, 2))[:, :: shape[0], :: shape[1]].reshape(-1, *shape)
    blocks = blocks[blocks.any(axis=(1, 2))] if inked_only else blocks
    return blocks[generator.permutation(len(blocks))[:count]]


def side_by_side(plan: Plan, blocks: Ints) -> Ints:
    """Images of the plan's size, filled with single inhibition blocks in turn. The last may repeat the first few."""
    (_, height, width), shape = blocks.shape, plan.design.image.shape
    down, across = shape[0] // height, shape[1] // width
    filled = np.resize(blocks, (-(-len(blocks) // (down * across)), down, across, height, width))
    return filled.swapaxes(2, 3).reshape(-1, *shape)


def directed_blocks(block: Plan) -> Ints:
    """Images of one inhibition block that real data seldom gives.

    They are the black and white truth tables of the columns and of one column's pixels, exact ties from black to
    white, and the smallest lead beyond the dead band that each column can have at each of those greys.
    """
    design, columns = block.design, block.block_columns
    white, pixels = design.image.max_pixel, block.weights.shape[1]
    by_column = np.repeat(_truth_table(columns)[:, :, None], pixels, axis=2) * white
    by_pixel = np.zeros((len(_truth_table(pixels)), columns, pixels), dtype=np.int64)
    by_pixel[:, 0] = _truth_table(pixels) * white
    greys = np.linspace(0, white, GREYS).astype(np.int64)
    ties = np.broadcast_to(greys[:, None, None], (GREYS, columns, pixels))
    weights = block.weights.sum(axis=0)
    volts_per_grey = weights.max() * block.receptor_v_per_overlap * block.loading * (1 - 1 / columns)
    nudge = int(block.dead_band_v / volts_per_grey) + 1
    leads = np.repeat(ties, columns, axis=0).clip(0, max(0, white - nudge))
    leads[np.arange(len(leads)), np.arange(len(leads)) % columns, weights.argmax()] += min(nudge, white)
    n, (rows, across) = design.pooler.n, design.column_shape
    images = np.concatenate([by_column, by_pixel, ties, leads]).reshape(-1, rows, across, n, n).swapaxes(2, 3)
    return images.reshape(-1, rows * n, across * n)[:, : design.image.height, : design.image.width]


def _truth_table(inputs: int) -> Ints:
    """Every pattern of bits, or for many inputs each single bit and each count of bits."""
    if inputs <= MAX_TRUTH_TABLE_INPUTS:
        return np.asarray(np.arange(1 << inputs)[:, None] >> np.arange(inputs) & 1)
    return np.concatenate([np.eye(inputs, dtype=np.int64), np.tri(inputs + 1, inputs, -1, dtype=np.int64)])
