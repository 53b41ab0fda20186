"""Levels of nodes, learned from the bottom up without labels."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Floats, Ints
from htmtwin.design.hierarchy import Level, values_per_image
from htmtwin.golden.hierarchy.motion import moved, sweep
from htmtwin.golden.hierarchy.node import Node, winners
from htmtwin.golden.hierarchy.spatial import Reading, pooler_for
from htmtwin.golden.hierarchy.temporal import NO_WINNER, add_transitions, find_groups
from htmtwin.golden.hierarchy.workers import Workers, batches

MAX_BATCH = 32
BATCH_VALUES = 1 << 22
CANDIDATES = 32768  # patterns offered to a spatial pooler, drawn evenly from its sweeps
MAX_TRANSITIONS = 1 << 24  # per level; large windows reach it with fewer images


@dataclass(frozen=True)
class Network:
    """The levels over images of one shape. `nodes` has those learned so far; pixels are divided by `peak`."""

    levels: tuple[Level, ...]
    shape: tuple[int, int]
    peak: float
    nodes: tuple[Node, ...] = ()

    @property
    def batch(self) -> int:
        """How many images to pass at once."""
        return max(1, min(MAX_BATCH, BATCH_VALUES // values_per_image(self.levels, self.shape)))

    @property
    def children(self) -> list[int]:
        """The number of groups in each region that the top node sees, in the order of `features`."""
        shape, counts = self.shape, []
        for node in self.nodes:
            shape = node.level.nodes(shape)
            counts += [node.groups] * math.prod(node.level.outputs(shape))
        return counts

    def maps(self, images: NDArray[Any]) -> list[Floats]:
        """The pixels and then each learned level's beliefs, shaped (groups, rows, columns, images)."""
        maps = [np.ascontiguousarray(images.transpose(1, 2, 0)[None] / self.peak, np.float32)]
        for node in self.nodes:
            maps.append(node.infer(maps[-1]))
        return maps

    def top_map(self, images: NDArray[Any]) -> Floats:
        return self.maps(images)[-1]

    def features(self, images: NDArray[Any]) -> Floats:
        """What the top node sees, a column per image."""
        levels = zip(self.nodes, self.maps(images)[1:], strict=True)
        return np.concatenate([node.report(beliefs) for node, beliefs in levels if node.level.regions != 0])


def learn_network(
    images: NDArray[Any], levels: Sequence[Level], generator: np.random.Generator, workers: Workers
) -> Network:
    """Learn each level from sweeps of a sample of `images`, with the levels below it in inference mode."""
    peak = max(float(images.max()), -float(images.min())) or 1.0
    network = Network(tuple(levels), (images.shape[1], images.shape[2]), peak)
    for number, own in enumerate(generator.spawn(len(levels)), 1):
        node = learn_node(network, number, network.top_map, images, own, workers)
        network = replace(network, nodes=(*network.nodes, node))
    return network


def learn_node(
    network: Network,
    number: int,
    map_below: Callable[[Floats], Floats],
    images: NDArray[Any],
    generator: np.random.Generator,
    workers: Workers,
) -> Node:
    """Learn the level of this number, from 1. `map_below` gives its input for some frames."""
    level, name = network.levels[number - 1], f"Level {number}"
    nodes = functools.reduce(lambda shape, each: each.nodes(shape), network.levels[:number], network.shape)
    affordable = MAX_TRANSITIONS // (math.prod(nodes) * level.sweep_frames * len(level.sweeps))
    images = images[generator.permutation(len(images))[: max(1, min(level.sweep_images, affordable))]]
    pooler = pooler_for(level, is_first=number == 1)
    parts = batches(len(images), network.batch)
    sweeps = [(part, sweep(kind, level.sweep_frames)) for kind in level.sweeps for part in parts]
    share = math.ceil(CANDIDATES / len(sweeps) / level.sweep_frames)
    generators = generator.spawn(len(sweeps))

    def read(part: slice, move: Floats) -> Reading:
        return pooler.read(map_below(moved(images[part], move)))

    def candidates(index: int) -> NDArray[Any]:
        part, moves = sweeps[index]
        found = []
        for move in moves:
            reading = read(part, move)
            columns = generators[index].permutation(np.flatnonzero(reading.active))[:share]
            found.append(pooler.patterns(reading.values[:, columns]))
        return np.concatenate(found)

    def sequence(job: tuple[slice, Floats]) -> Ints:
        return np.stack([winners(pooler, coincidences, read(job[0], move)) for move in job[1]])

    patterns = np.concatenate(workers.map(f"{name}: coincidences", candidates, range(len(sweeps))))
    if not len(patterns):  # every image is blank, so that is the one thing to store
        patterns = pooler.patterns(read(parts[0], sweeps[0][1][0]).values[:, :1])
    # Shuffled, so that when the cap is reached the stored patterns stand for all the images.
    coincidences = pooler.memorize(generator.permutation(patterns))
    adjacency = np.zeros((len(coincidences), len(coincidences)))
    frequencies = np.ones(len(coincidences), np.int64)
    for seen in workers.map(f"{name}: transitions", sequence, sweeps):
        add_transitions(adjacency, seen, level.transition_memory)
        frequencies += np.bincount(seen[seen != NO_WINNER], minlength=len(coincidences))
    return Node.from_groups(pooler, coincidences, frequencies, find_groups(adjacency, frequencies, level, generator))
