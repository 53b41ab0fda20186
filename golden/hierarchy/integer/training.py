"""Training on the host. Each part is learned from the integers that the parts before it give, and then rounded."""

import functools
from typing import Any

import numpy as np

from htmtwin.arrays import Floats, Ints
from htmtwin.design.hierarchy import MAX_COINCIDENCES, Level
from htmtwin.design.hierarchy_integer import IntegerHierarchyDesign, Layer
from htmtwin.errors import InputError
from htmtwin.golden.checks import check_frames, check_labels
from htmtwin.golden.hierarchy.integer.levels import merge
from htmtwin.golden.hierarchy.integer.pipeline import State, level_maps
from htmtwin.golden.hierarchy.integer.top_training import learn_top, rounded
from htmtwin.golden.hierarchy.network import Network, learn_node
from htmtwin.golden.hierarchy.node import Node
from htmtwin.golden.hierarchy.spatial import BLANK, pooler_for
from htmtwin.golden.hierarchy.workers import Workers, serial_blas

CANDIDATES_PER_MEMBER = 4  # coincidences that are learned and grouped, for each that is kept
STRONGEST_PATCH = 0.42  # the length of a centred patch across a sharp edge, for each pixel of its side


def train_state(
    design: IntegerHierarchyDesign, images: Ints, labels: Ints, seed: int = 0, *, verbose: bool = False
) -> dict[str, Ints]:
    """The parameters of a design, learned from its frames."""
    if not len(images):
        raise InputError("an integer hierarchy is trained on the host, so it needs training images or a model")
    check_frames(design, images)
    check_labels(design, labels, len(images))
    generator, workers = np.random.default_rng(seed), Workers(-1, verbose)
    state = _learn_levels(design, images, generator, workers)
    with serial_blas():
        return state | learn_top(design, state, images, np.asarray(labels), generator, workers)


def _learn_levels(
    design: IntegerHierarchyDesign, images: Ints, generator: np.random.Generator, workers: Workers
) -> dict[str, Ints]:
    state: dict[str, Ints] = {}
    strongest = (1 << design.integer.strength_bits) - 1
    network = Network(tuple(map(_as_learned, design.layers)), design.image.shape, design.image.max_pixel)

    def evidence(layer: Layer, frames: Floats) -> Floats:
        children = merge(layer, level_maps(design.layers[: layer.number - 1], state, np.rint(frames))[-1])
        return np.ascontiguousarray(children.beliefs.transpose(3, 1, 2, 0) / strongest, np.float32)

    for layer in design.layers:
        map_below = functools.partial(evidence, layer) if layer.number > 1 else network.top_map
        node = learn_node(network, layer.number, map_below, images, generator, workers)
        state[f"{layer.name}_coincidences"] = _coincidences(layer, node)
        state[f"{layer.name}_beliefs"] = belief_table(layer)
    return state | {"roots": np.stack([root_table(layer) for layer in design.pooled_layers])}


def _as_learned(layer: Layer) -> Level:
    """The floating-point level that finds a layer's groups. Above level 1, a child is as blank as it is not strong."""
    keys: dict[str, Any] = {"coincidences": min(CANDIDATES_PER_MEMBER * layer.level.coincidences, MAX_COINCIDENCES)}
    if layer.number > 1:
        keys |= {"normalize": False, "blank": 0.5, "merge": 1}
    return layer.level.model_copy(update=keys | {"regions": 1})


def _coincidences(layer: Layer, node: Node) -> Ints:
    """The most frequent members of the most frequent groups, repeated where there are too few."""
    by_frequency = np.argsort(-np.add.reduceat(node.frequencies, node.starts[:-1]), kind="stable")
    groups = np.resize(by_frequency, layer.level.groups)
    kept = node.coincidences[[np.resize(np.arange(*node.starts[g : g + 2]), layer.members) for g in groups]]
    if layer.number > 1:
        return np.asarray((kept.astype(np.int64) - 1) % (layer.groups_below + 1))
    # To centre the weights is the same as to centre every patch.
    weights = kept - layer.level.centring * kept.mean(axis=2, keepdims=True)
    strongest_score = STRONGEST_PATCH * layer.level.field * ((1 << layer.child_bits) - 1)
    wanted = (1 << (layer.strength_shift + layer.widths.strength_bits)) / strongest_score
    highest = (1 << (layer.widths.bits - 1)) - 1
    return rounded(weights * min(wanted, highest / (np.abs(weights).max() or 1)))


def belief_table(layer: Layer) -> Ints:
    """[strength, gap]: the strength times exp(−d²/σ²), where d² is how much further a group is than the best."""
    widths = layer.widths
    strongest = (1 << widths.strength_bits) - 1
    strengths, gaps = np.arange(strongest + 1)[:, None], np.arange(1 << widths.gap_bits) << layer.gap_shift
    if layer.number == 1:  # between vectors of unit length, d² is 2 − 2 cos
        distances = 2 * gaps / ((strengths + 0.5) * (1 << layer.strength_shift))
    else:
        distances = gaps / (strongest * layer.children)
    return rounded(((1 << widths.bits) - 1) * strengths / strongest * np.exp(-distances / layer.level.sigma**2))


def root_table(layer: Layer) -> Ints:
    """A region's sum, raised to the level's `power`."""
    return rounded(
        ((1 << layer.widths.bits) - 1) * np.linspace(0, 1, 1 << layer.widths.table_bits) ** layer.level.power
    )


def as_nodes(design: IntegerHierarchyDesign, state: State) -> list[Node]:
    """The levels in the floating-point form, for drawing. Each level's `step` then counts the nodes below."""
    nodes = []
    for layer in design.layers:
        level, stored = layer.level, state[f"{layer.name}_coincidences"].reshape(-1, layer.children)
        spread = level.model_copy(update={"step": level.step * level.merge, "spacing": level.spacing * level.merge})
        found = (
            stored.astype(np.float32) if layer.number == 1 else np.where(stored < layer.groups_below, stored + 1, BLANK)
        )
        starts = np.arange(level.groups + 1) * layer.members
        nodes.append(Node(pooler_for(spread, layer.number == 1), found, np.ones(len(found), np.int64), starts))
    return nodes
