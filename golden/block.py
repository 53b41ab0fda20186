"""Algorithm 1 of Irmanova, Krestinskaya and James, stage by stage, in integers."""

import math
from collections.abc import Mapping

import numpy as np

from htmtwin.arrays import Bytes, Ints
from htmtwin.design import BlockDesign
from htmtwin.design.block import HebbianMemory
from htmtwin.golden.checks import check_frames, check_labels
from htmtwin.golden.state import ZeroedState


def overlaps(images: Ints, weight_sets: Ints) -> Ints:
    """Each column's sum of weight × pixel over its block and over the sets: (frames, rows, columns)."""
    weights = weight_sets.sum(axis=0)
    n = len(weights)
    frames, height, width = images.shape
    total = np.zeros((frames, -(-height // n), -(-width // n)), dtype=np.int64)
    for y, x in np.argwhere(weights):
        pixels = images[:, y::n, x::n]
        total[:, : pixels.shape[1], : pixels.shape[2]] += pixels.astype(np.int64) * weights[y, x]
    return total


def inhibit(overlap: Ints, m: int, rule: str) -> Bytes:
    """The sparse code: columns at their M×M block's maximum (`max`), or strictly above its mean (`mean`)."""
    if rule == "max":
        return (overlap >= _over_blocks(np.maximum, overlap, m)).view(np.uint8)
    columns_in_block = _over_blocks(np.add, np.ones_like(overlap[:1]), m)
    return (overlap * columns_in_block > _over_blocks(np.add, overlap, m)).view(np.uint8)


def _over_blocks(combine: np.ufunc, overlap: Ints, m: int) -> Ints:
    """Give every column the combination of its inhibition block's overlaps."""
    _, rows, columns = overlap.shape
    blocks = np.zeros_like(overlap[:, ::m, ::m])
    for y, x in np.ndindex(min(m, rows), min(m, columns)):
        members = overlap[:, y::m, x::m]
        target = blocks[:, : members.shape[1], : members.shape[2]]
        combine(target, members, out=target)
    return blocks.repeat(m, axis=2)[:, :, :columns].repeat(m, axis=1)[:, :rows]


def hebbian_step(counters: Ints, code: Ints, memory: HebbianMemory) -> tuple[Ints, int]:
    """The counters after one training frame, and how many of them were clamped."""
    moved = counters + np.where(code, memory.delta, -memory.delta)
    clamped = np.clip(moved, memory.lowest, memory.highest)
    return clamped, int(np.count_nonzero(clamped != moved))


def xor_scores(codes: Ints, templates: Ints) -> Ints:
    """The number of bits in which each code differs from each template: (frames, classes)."""
    packed = np.packbits(codes, axis=1)
    differing = [np.bitwise_count(packed ^ template).sum(axis=1) for template in np.packbits(templates, axis=1)]
    return np.stack(differing, axis=1).astype(np.int64)


def match_percent(scores: Ints, code_bits: int) -> np.typing.NDArray[np.float64]:
    """The paper's similarity."""
    return np.asarray((code_bits - scores) / code_bits * 100, dtype=np.float64)


class BlockPipeline(ZeroedState):
    """The `block` design as a `Pipeline`, with a method for each stage that a subclass may replace.

    `train_codes` and `match_codes` start from a sparse code made elsewhere.
    """

    def __init__(self, design: BlockDesign) -> None:
        super().__init__(design.state_layout)
        self.design = design

    @property
    def templates(self) -> Bytes:
        return (self.state["counters"] >= self.design.memory.sigma).view(np.uint8)

    def overlap(self, images: Ints) -> Ints:
        """Each column's overlap: (frames, rows, columns)."""
        return overlaps(images, self.design.pooler.weight_sets)

    def inhibit(self, overlap: Ints) -> Ints:
        """Which columns are active, in the shape of `overlap`."""
        return inhibit(overlap, self.design.pooler.m, self.design.pooler.inhibition)

    def learn(self, counters: Ints, code: Ints) -> tuple[Ints, int]:
        """A class's counters after one training frame, and how many of them were clamped."""
        return hebbian_step(counters, code, self.design.memory)

    def pool(self, images: Ints) -> dict[str, Ints]:
        """The pooler's stages, flat."""
        check_frames(self.design, images)
        overlap = self.overlap(images)
        code = self.inhibit(overlap).astype(np.uint8, copy=False)
        flat = (len(images), self.design.code_bits)
        return {"overlap": overlap.reshape(flat), "sdr": code.reshape(flat)}

    def train(self, images: Ints, labels: Ints) -> dict[str, Ints]:
        pooled = self.pool(images)
        return pooled | self.train_codes(pooled["sdr"], labels)

    def match(self, images: Ints) -> dict[str, Ints]:
        pooled = self.pool(images)
        return pooled | self.match_codes(pooled["sdr"])

    def train_codes(self, codes: Ints, labels: Ints) -> dict[str, Ints]:
        check_labels(self.design, labels, len(codes))
        counters = self.state["counters"]
        after = np.empty(codes.shape, dtype=np.int64)
        saturations = np.empty((len(codes), 1), dtype=np.int64)
        for frame, label in enumerate(labels):
            counters[label], saturations[frame] = self.learn(counters[label], codes[frame])
            after[frame] = counters[label]
        return {"counters": after, "saturations": saturations}

    def match_codes(self, codes: Ints) -> dict[str, Ints]:
        scores = xor_scores(codes, self.templates)
        return {"score": scores, "winner": scores.argmin(axis=1, keepdims=True)}

    def corner_cases(self, stages: Mapping[str, Ints], labels: Ints) -> dict[str, int]:
        """What a check's coverage counts in these records, besides what it counts for any design.

        `labels` are those of the frames that have a record of `counters`.
        """
        design, pooler = self.design, self.design.pooler
        counts = dict.fromkeys(("inhibition_ties", "edge_blocks", "saturated_high", "saturated_low"), 0)
        if "overlap" in stages and "sdr" in stages:
            overlap = stages["overlap"].astype(np.int64).reshape(-1, *design.column_shape)
            blocks = overlap[:, :: pooler.m, :: pooler.m].size
            whole_blocks = math.prod(side // (pooler.n * pooler.m) for side in design.image.shape) * len(overlap)
            counts["edge_blocks"] = blocks - whole_blocks
            if pooler.inhibition == "max":
                counts["inhibition_ties"] = int(stages["sdr"].sum()) - blocks
            else:
                at_mean = inhibit(overlap, pooler.m, "mean") == inhibit(-overlap, pooler.m, "mean")
                counts["inhibition_ties"] = int(np.count_nonzero(at_mean))
        # A counter that did not move since its class was last trained was clamped.
        latest: dict[int, Ints] = {}
        for label, counters in zip(labels.tolist(), stages.get("counters", ()), strict=False):
            held = counters[counters == latest[label]] if label in latest else counters[:0]
            counts["saturated_high"] += int(np.count_nonzero(held == design.memory.highest))
            counts["saturated_low"] += int(np.count_nonzero(held == design.memory.lowest))
            latest[label] = counters
        return counts
