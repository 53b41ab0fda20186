"""The integer hierarchy's stages, joined as a `Pipeline`."""

from collections.abc import Mapping

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.compiled import compiled
from htmtwin.design.hierarchy_integer import IntegerHierarchyDesign, Layer
from htmtwin.golden.checks import check_frames, check_labels
from htmtwin.golden.hierarchy.integer.levels import LevelMap, infer, pool
from htmtwin.golden.state import ZeroedState

State = Mapping[str, Ints]


class HierarchyPipeline(ZeroedState):
    """Bit for bit what the hardware does. It learns nothing: its `state` is trained on the host and loaded."""

    def __init__(self, design: IntegerHierarchyDesign) -> None:
        super().__init__(design.state_layout)
        self.design = design

    def train(self, images: Ints, labels: Ints) -> dict[str, Ints]:
        check_frames(self.design, images)
        check_labels(self.design, labels, len(images))
        return {"saturations": np.zeros((len(images), 1), dtype=np.int64)}

    def match(self, images: Ints) -> dict[str, Ints]:
        design, state = self.design, self.state
        check_frames(design, images)
        maps = level_maps(design.layers, state, images)
        stages: dict[str, Ints] = {layer.name: maps[layer.number].beliefs for layer in design.layers}
        stages["pooled"] = pooled_beliefs(design, state, maps)
        stages["features"] = self.project(stages["pooled"])
        stages["kernel"] = self.kernel_values(stages["features"])
        stages["votes"] = self.count_votes(stages["kernel"])
        stages["score"] = self.worst_margins(stages["votes"])
        stages["winner"] = stages["score"].argmax(axis=1)
        return {name: stages[name].reshape(len(images), length) for name, length in design.stage_lengths.items()}

    def project(self, pooled: Ints) -> Ints:
        """The features, which saturate at the range of the support vectors."""
        _, lowest, highest = self.design.state_layout["vectors"]
        sums = _products(pooled, self.state["projection"]) + self.state["projection_biases"]
        return np.asarray(np.clip(sums >> self.design.feature_shift, lowest, highest))

    def kernel_values(self, features: Ints) -> Ints:
        """The kernel's table at the squared distance to each support vector. Its last entry serves all beyond."""
        vectors = self.state["vectors"]
        distances = np.square(features).sum(axis=1, keepdims=True) - 2 * _products(features, vectors)
        distances += np.square(vectors).sum(axis=1)
        return np.asarray(self.state["kernel"].take(distances >> self.design.distance_shift, mode="clip"))

    def count_votes(self, kernel: Ints) -> Ints:
        """(frames, classes, rivals): what each class's support vectors say for it against each other, in order."""
        by_class = zip(np.split(kernel, self.design.classes, axis=1), self.state["votes"], strict=True)
        return np.asarray(
            np.stack([_products(own, weights) for own, weights in by_class], axis=1) + self.state["vote_biases"]
        )

    def worst_margins(self, votes: Ints) -> Ints:
        """Each class's least lead over another: its vote against a rival, less the rival's against it."""
        frames, classes, rivals = votes.shape
        others = ~np.eye(classes, dtype=bool)
        square = np.zeros((frames, classes, classes), dtype=np.int64)
        square[:, others] = votes.reshape(frames, classes * rivals)
        return np.asarray((square - square.transpose(0, 2, 1))[:, others].reshape(votes.shape).min(axis=2))


def level_maps(layers: list[Layer], state: State, images: Ints) -> list[LevelMap]:
    """The pixels, and then each level's output."""
    maps = [LevelMap.of_pixels(images)]
    for layer in layers:
        maps.append(infer(layer, maps[-1], state[f"{layer.name}_coincidences"], state[f"{layer.name}_beliefs"]))
    return maps


def pooled_beliefs(design: IntegerHierarchyDesign, state: State, maps: list[LevelMap]) -> Ints:
    """What the top node sees: level by level, region by region, group by group."""
    seen = zip(design.pooled_layers, state["roots"], strict=True)
    return np.concatenate([pool(layer, maps[layer.number].beliefs, roots) for layer, roots in seen], axis=1)


def _products(rows: Ints, weights: Ints) -> Ints:
    """`rows @ weights.T`, which NumPy is slow at in integers."""
    return _dot_products(np.ascontiguousarray(rows, np.int16), np.ascontiguousarray(weights, np.int16))


@compiled
def _dot_products(rows: Ints, weights: Ints) -> Ints:
    sums = np.empty((len(rows), len(weights)), np.int64)
    for row, output in np.ndindex(*sums.shape):
        total = 0
        for at in range(rows.shape[1]):
            total += rows[row, at] * weights[output, at]
        sums[row, output] = total
    return sums
