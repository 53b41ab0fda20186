"""Pictures of the learned coincidences, set out by temporal group."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from htmtwin.arrays import Floats
from htmtwin.golden.hierarchy.estimators import HierarchyClassifier, HierarchyTransformer
from htmtwin.golden.hierarchy.node import Node
from htmtwin.golden.hierarchy.spatial import BLANK
from htmtwin.plots import save_figure

MAX_GROUPS = 128
MAX_MEMBERS = 10
PAPER = 0.12  # a tile's background, which must stand out from the page
MAX_SIDE = 128  # pixels; a coincidence that spans more is drawn at a coarser scale


def draw(estimator: HierarchyClassifier | HierarchyTransformer, folder: Path) -> list[Path]:
    """Write level-1.png and so on: a strip for each temporal group, its most frequent coincidences first."""
    check_is_fitted(estimator)
    return draw_nodes(estimator.encoder_.network.nodes, folder)


def draw_nodes(nodes: Sequence[Node], folder: Path) -> list[Path]:
    """`draw` for the nodes of each level."""
    paths = []
    for number, (node, tiles) in enumerate(zip(nodes, coincidence_pictures(nodes), strict=True), 1):
        sheet = _sheet(node, tiles)
        figure = Figure(figsize=(10, 10 * sheet.shape[0] / sheet.shape[1] + 0.7), layout="constrained")
        axes = figure.subplots()
        axes.set_axis_off()
        axes.imshow(sheet, cmap="gray_r", vmin=0, vmax=1, interpolation="nearest")
        axes.set_title(
            f"Level {number}: {len(tiles)} coincidences in {node.groups} temporal groups\n"
            f"A strip is a group, with its most frequent members (up to {MAX_MEMBERS})"
        )
        paths.append(save_figure(figure, Path(folder) / f"level-{number}.png"))
    return paths


def coincidence_pictures(nodes: Sequence[Node]) -> list[Floats]:
    """Per level, every coincidence as pixels. An upper one shows each child's group by its most frequent member."""
    level = nodes[0].level
    tiles = nodes[0].coincidences.reshape(-1, level.field, level.field)
    pictures, pitch = [tiles], level.step / level.spacing
    for below, node in itertools.pairwise(nodes):
        faces = np.insert(pictures[-1][below.starts[:-1]], BLANK, 0, axis=0)
        while (node.level.extent - 1) * pitch + faces.shape[1] > MAX_SIDE:
            faces, pitch = faces[:, ::2, ::2], pitch / 2
        offsets = [round(place * node.level.spacing * pitch) for place in range(node.level.field)]
        size = faces.shape[1]
        tiles = np.zeros((len(node.coincidences), offsets[-1] + size, offsets[-1] + size), np.float32)
        for child, (row, column) in enumerate((row, column) for row in offsets for column in offsets):
            tiles[:, row : row + size, column : column + size] += faces[node.coincidences[:, child]]
        pictures.append(tiles)
        pitch *= node.level.step
    return pictures


def _sheet(node: Node, tiles: Floats) -> Floats:
    """The strips in columns, each tile scaled to its own peak, on a ground of NaN."""
    groups = np.argsort(-np.add.reduceat(node.frequencies, node.starts[:-1]), kind="stable")[:MAX_GROUPS]
    rows = math.ceil(math.sqrt(len(groups) * MAX_MEMBERS * 0.8))
    rows = math.ceil(len(groups) / math.ceil(len(groups) / rows))
    side = tiles.shape[1]
    pitch = side + 1 + side // 12
    sheet = np.full((rows * pitch, (math.ceil(len(groups) / rows) * (MAX_MEMBERS + 1) - 1) * pitch), np.nan)
    for place, group in enumerate(groups):
        column, row = divmod(place, rows)
        for member, tile in enumerate(tiles[node.starts[group] : node.starts[group + 1]][:MAX_MEMBERS]):
            top, left = row * pitch, (column * (MAX_MEMBERS + 1) + member) * pitch
            ink = np.maximum(tile, 0)
            sheet[top : top + side, left : left + side] = PAPER + (1 - PAPER) * ink / (ink.max() or 1)
    return sheet
