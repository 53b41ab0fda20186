"""The corner cases that real data seldom reaches, and a count of those that a run did reach."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.design import BlockDesign
from htmtwin.golden.block import inhibit
from htmtwin.hdl.interface import Flag, Interface, Operation
from htmtwin.sim.scoreboard import Verdict
from htmtwin.sim.steps import Commands, FrameBatch, Step, random_pauses

PROBES = 24
QUEUE_FILLING_FRAMES = 8


class CornerSteps:
    """One seeded round of corner cases, for any design. `examples` are real frames to mix in."""

    def __init__(self, interface: Interface, examples: Ints, seed: int, *, reset_clears: bool) -> None:
        self._interface, self._design = interface, interface.design
        self._examples, self._reset_clears = examples, reset_clears
        self._random = np.random.default_rng(seed)
        self._label = int(self._random.integers(self._design.classes))
        self._addresses, self._values = self._probes()

    def __iter__(self) -> Iterator[Step]:
        random, design = self._random, self._design
        read = Commands.of(Operation.READ, self._addresses)
        yield Step(self._malformed_among_sound(), pauses=random_pauses(random, 0.3))

        # Counters at and next to their limits, pushed further by the same frame twice.
        refused = Commands.of(Operation.RESERVED, self._addresses[0], 1)
        for operation in (Operation.WRITE, Operation.READ):
            refused += Commands.of(operation, np.array(self._interface.unmapped, dtype=np.int64), 1)
        load = Commands.of(Operation.WRITE, self._addresses, self._values)
        yield Step(commands=load + refused, pauses=random_pauses(random, 0.5))
        yield Step(FrameBatch.matching(self._images(2)), read, sinks_wait=True)
        pushed = self._images(2, "noise").repeat(2, axis=0)
        yield Step(FrameBatch.training(pushed, np.full(len(pushed), self._label)))
        yield Step(self._mixed(4, "bright"))

        # Results are held up until every queue is full and the input has to wait.
        held = (
            np.arange((QUEUE_FILLING_FRAMES - 2) * design.frame_beats + 40 + 8 * design.classes)[::-1]
            > 8 * design.classes
        )
        # Short results then free the queues so fast that one class is trained with no gap, its last write under way.
        queued = self._mixed(QUEUE_FILLING_FRAMES)
        queued.train[2:6], queued.labels[2:6] = True, self._label
        yield Step(queued, pauses={"m_axis": held})
        # Scores must also last while they wait in a full queue.
        slow = np.arange(2 * design.frame_beats // (design.classes + 1) + 2) > 0
        yield Step(FrameBatch.matching(self._images(QUEUE_FILLING_FRAMES)), pauses={"m_axis": slow})

        # A cleared memory ties every class.
        yield Step(commands=read + Commands.of(Operation.CLEAR, self._addresses[0], 1) + read)
        yield Step(FrameBatch(self._images(3), np.array([False, True, False]), np.full(3, self._label)))

        # Reset with a result held up and frames under way. Where reset keeps the state, they must not change it.
        doomed = self._mixed(3) if self._reset_clears else FrameBatch.matching(self._images(3))
        cut_after = int(random.integers(design.frame_beats, 2 * design.frame_beats)) + 1
        yield Step(doomed, cut_after=cut_after, pauses={"m_axis": held})
        yield Step(self._mixed(3), reset_cycles=1)
        yield Step(commands=read)

    def _images(self, count: int, kind: str | None = None) -> Ints:
        """Kinds of frame: few grey levels give ties, close ones differ only in low bits, bright ones carry."""
        random, image = self._random, self._design.image
        makers: dict[str, Callable[[], Ints]] = {
            "noise": lambda: random.integers(image.max_pixel + 1, size=image.shape),
            "blank": lambda: np.zeros(image.shape, dtype=np.int64),
            "full": lambda: np.full(image.shape, image.max_pixel),
            "two levels": lambda: (random.random(image.shape) < random.random()) * image.max_pixel,
            "faint": lambda: random.integers(2, size=image.shape),
            "bright": lambda: (
                image.max_pixel - random.integers(image.max_pixel + 1, size=image.shape) // random.integers(2, 5)
            ),
            "close": lambda: np.minimum(
                random.integers(image.max_pixel + 1) + random.integers(3, size=image.shape), image.max_pixel
            ),
            "real": lambda: self._examples[random.integers(len(self._examples))].astype(np.int64),
        }
        kinds = [kind] * count if kind else np.resize(random.permutation(list(makers)), count)
        return np.stack([makers[str(name)]() for name in kinds])

    def _mixed(self, count: int, kind: str | None = None) -> FrameBatch:
        train = self._random.permutation(np.arange(count) % 2 == 0)
        # A match frame's label is ignored, so it may be any.
        labels = self._random.integers(np.where(train, self._design.classes, 1 << self._interface.label_bits))
        return FrameBatch(self._images(count, kind), train, labels, noise=int(self._random.integers(1 << 31)))

    def _malformed_among_sound(self) -> FrameBatch:
        whole, classes = self._design.frame_beats, self._design.classes
        lengths = [1, max(1, whole - 1), int(self._random.integers(whole)) + 1, whole + 1, 2 * whole, whole]
        batch = self._mixed(2 * len(lengths))
        beats = np.full(len(batch), whole)
        beats[::2] = lengths
        batch.train[[2, 6, -2]], batch.train[[0, 8]] = True, False
        batch.labels[batch.train] %= classes
        batch.labels[-2] = self._random.choice([classes, (1 << self._interface.label_bits) - 1])
        return FrameBatch(batch.images, batch.train, batch.labels, beats, batch.noise)

    def _probes(self) -> tuple[Ints, Ints]:
        """Some addresses of each state array, half of them in the class to be trained, and extreme values for them."""
        addresses, values = [], []
        for array in self._interface.state:
            in_class = array.addresses[self._label] if len(array.addresses) == self._design.classes else array.addresses
            for pool in (array.addresses.ravel(), in_class.ravel()):
                addresses.append(self._random.choice(pool, min(PROBES, len(pool)), replace=False))
                limits = [array.lowest, array.highest] * 3 + [array.lowest + 1, array.highest - 1, 0, -1]
                choices = [*limits, *self._random.integers(array.lowest, array.highest + 1, size=2)]
                values.append(np.clip(np.resize(choices, len(addresses[-1])), array.lowest, array.highest))
        return np.concatenate(addresses), np.concatenate(values)


def count_corners(interface: Interface, verdict: Verdict) -> Counter[str]:
    """The corner cases in a step that passed, read from what the hardware gave. Those not hit are listed as 0."""
    events, seen = verdict.log.events, verdict.observed
    counts = Counter(
        input_stalls=events["s_axis"].stalls,
        output_stalls=events["m_axis"].stalls,
        reply_stalls=events["m_ctrl"].stalls,
        refused_commands=int(np.count_nonzero(events["m_ctrl"].numbers("tuser"))),
        resets_in_mid_frame=int(verdict.step.cut_after % interface.design.frame_beats != 0),
    )
    if not verdict.step.frame_count:
        return counts
    for flag, name in (
        (Flag.SHORT, "short_frames"),
        (Flag.LONG, "long_frames"),
        (Flag.UNKNOWN_LABEL, "unknown_labels"),
    ):
        counts[name] = int(np.count_nonzero(np.asarray(seen["flags"].values) & flag))
    counts["saturations"] = int(np.sum(seen["saturations"].values))
    pairs = zip(seen["score"].values, seen["winner"].values, strict=True)
    counts["score_ties"] = sum(int(np.count_nonzero(scores == scores[winner[0]]) > 1) for scores, winner in pairs)
    if isinstance(interface.design, BlockDesign):
        counts.update(_block_corners(interface.design, verdict))
    return counts


def _block_corners(design: BlockDesign, verdict: Verdict) -> Counter[str]:
    seen, m = verdict.observed, design.pooler.m
    overlap = np.asarray(seen["overlap"].values, dtype=np.int64).reshape(-1, *design.column_shape)
    blocks = overlap[:, ::m, ::m].size
    if design.pooler.inhibition == "max":
        ties = int(np.sum(seen["sdr"].values)) - blocks
    else:
        ties = int(np.count_nonzero(inhibit(overlap, m, "mean") == inhibit(-overlap, m, "mean")))
    whole_blocks = np.prod(np.array(design.image.shape) // (design.pooler.n * m)) * len(overlap)
    counts = Counter(inhibition_ties=ties, edge_blocks=int(blocks - whole_blocks), saturated_high=0, saturated_low=0)

    # A counter that did not move since its class was last trained was clamped.
    assert verdict.step.frames is not None
    latest: dict[int, Ints] = {}
    for frame, counters in zip(seen["counters"].frames, seen["counters"].values, strict=True):
        label = int(verdict.step.frames.labels[frame])
        held = counters[counters == latest[label]] if label in latest else counters[:0]
        counts["saturated_high"] += int(np.count_nonzero(held == design.memory.highest))
        counts["saturated_low"] += int(np.count_nonzero(held == design.memory.lowest))
        latest[label] = counters
    return counts
