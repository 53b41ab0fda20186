"""Random traffic for a core that takes frames."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.hdl.interface import MALFORMED, Flag, Operation
from htmtwin.kinds import hardware_of
from htmtwin.sim.cores.control import State
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.oracle import Oracle
from htmtwin.sim.scoreboard import Verdict
from htmtwin.sim.stimulus.patterns import lively_array, random_array, random_images, random_values, varied_image
from htmtwin.sim.stimulus.resets import Resets, Sweep
from htmtwin.sim.stimulus.sparse_state import sparse_state
from htmtwin.sim.stimulus.steps import Commands, FrameBatch, Step
from htmtwin.sim.stimulus.traffic import Scenario, Traffic

# A design of this many pixels has a depth of 1.
PIXELS_AT_LEAST_DEPTH = 4608
LARGEST_STATE_LOADED_WHOLE = 5000
MOST_REWRITTEN = 128
BAD_LENGTH = Flag.SHORT | Flag.LONG


class FrameTraffic(Traffic):
    """Some of the workload's own frames are mixed in."""

    core: FrameCore

    def __init__(self, core: FrameCore, oracle: Oracle, workload: Workload | None, seed: int) -> None:
        self._interface, self._design = core.interface, core.interface.design
        depth = PIXELS_AT_LEAST_DEPTH // max(math.prod(self._design.image.shape), core.interface.frame_work)
        super().__init__(core, oracle, seed, depth, self._design.frame_beats + self._design.classes + 40)
        given = [frames.images(slice(8)) for frames in (workload.train, workload.test)] if workload else []
        self._examples = np.concatenate(given or [random_images(self.random, self._design.image, np.arange(0), 4)])
        self.rebuilds, self._wraps_sent = self._interface.learns, False
        self._make_state = hardware_of(self._design).random_state
        self._blank_after_reset = bool(self._make_state and core.control and core.reset_clears and not self.rebuilds)

    def scenarios(self) -> list[Scenario]:
        depth, core, classes, learns = self.depth, self.core, self._design.classes, self._interface.learns
        plain = {"frames_matched": 16 * depth} | ({"frames_trained": 12 * depth} if learns else {})
        malformed = {"long_frames": depth, "unknown_labels": depth, "first_unknown_label": 1, "kinds_of_bad_length": 2}
        malformed |= {"short_frames": depth, "kinds_of_bad_length": 4} if self._design.frame_beats > 1 else {}
        scenarios = [
            Scenario("frames back to back", self._plain, plain),
            Scenario("malformed frames", self._malformed, malformed),
        ]
        if learns:
            every = {"classes_trained": classes} | ({"classes_that_won": classes} if "winner" in core.checked else {})
            scenarios.append(Scenario("every class", self._every_class, every))
            clamps = {"saturations": 1} if "saturations" in self._design.result_lengths(train=True) else {}
            limits = clamps | {"states_at_limits": depth} if core.control else {}
            scenarios.append(Scenario("counters at their limits", self._limits, limits))
        if classes > 1 and "score" in core.checked:
            scenarios.append(Scenario("close scores", self._contests, {"close_scores": 4 * depth, "score_ties": depth}))
        if core.control and not learns:
            scenarios.append(
                Scenario("other parameters", self._other_parameters, {"rewritten_arrays": depth**2 // 3 + 1})
            )
        resets, whole = Resets(self), self._design.frame_beats
        sweeps = [
            Sweep("resets_in_a_match", lambda: Step(self._probe), repeats=self._blank_after_reset),
            Sweep(
                "resets_in_a_long_frame", lambda: Step(self._of_lengths([whole + 6])), beats=range(whole - 1, whole + 5)
            ),
            Sweep("resets_in_a_short_frame", lambda: Step(self._of_lengths([1, 1, min(2, whole), 1]))),
        ]
        if learns and (core.reset_clears or core.control):
            training = Sweep(
                "resets_in_training", lambda: Step(self._partly_blank(train=True)), wipes=True, repeats=depth > 1
            )
            sweeps.append(training)
        at_random = resets.at_random({"resets_in_mid_frame": depth} if whole > 1 else {})
        return [*scenarios, *super().scenarios(), at_random, *resets.sweeps(sweeps)]

    def frames(self, count: int, *, train: bool = True, well_formed: bool = False) -> FrameBatch:
        random, design = self.random, self._design
        trains = random.permutation((np.arange(count) + random.integers(2)) % 2 == 0) & train
        if count > 3 and not well_formed and random.random() < 0.3:  # runs of one kind
            trains = np.roll(np.sort(trains), random.integers(count))
        # Few classes, so that one is often trained twice running. A match ignores its label, which may be any.
        known = random.choice(random.integers(design.classes, size=2), count)
        labels = np.where(trains, known, random.integers(1 << self._interface.label_bits, size=count))
        beats = np.full(count, design.frame_beats)
        for frame in np.flatnonzero(random.random(count) < 0.12 * (not well_formed)):
            beats[frame] = random.choice(self._lengths())
            if beats[frame] == design.frame_beats:
                labels[frame] = random.integers(design.classes, 1 << self._interface.label_bits)
        return FrameBatch(self._images(count), trains, labels, beats, int(random.integers(1 << 31)))

    def telling_frames(self, count: int) -> FrameBatch:
        """Of more frames, those with the closest contests, tied and not."""
        batch = self.frames(4 * count, train=False, well_formed=True)
        stages, _ = self.oracle.peek(batch)
        if self._design.classes == 1 or "score" not in stages:
            return batch.part(0, count)
        lead, _ = self._leads(np.asarray(stages["score"].values))
        ranked = np.argsort(lead, kind="stable")
        chosen = np.append(ranked[: count // 2], np.roll(ranked, -np.count_nonzero(lead == 0))[: count - count // 2])
        return replace(batch.part(0, count), images=batch.images[self.random.permutation(chosen)])

    def targets(self, batch: FrameBatch) -> Ints:
        """Those that training on the batch would move, and a few others."""
        addresses = self.random.choice(self.control.addresses, 8)
        if not self._interface.learns:
            return addresses
        moved, _ = self._moves(FrameBatch.training(batch.images[:3], batch.labels[:3] % self._design.classes))
        return np.append(addresses, self.random.permutation(moved)[:24])

    def values(self, addresses: Ints) -> Ints:
        values = np.zeros(len(addresses), dtype=np.int64)
        for array, which, _ in self.control.locate(addresses):
            values[which] = self._with_junk(random_values(self.random, array, len(which)), array.bits)
        return values

    def varied(self, batch: FrameBatch, gap: int) -> FrameBatch:
        if self.random.random() < 0.1:
            return replace(self.frames(len(batch), well_formed=True), images=batch.images)
        images, frame = batch.images.copy(), self.random.integers(len(batch))
        images[frame] = varied_image(self.random, self._design.image, images[frame], gap)
        return replace(batch, images=images)

    def malformed_frames(self) -> FrameBatch:
        return self._of_lengths(self.random.choice(self._lengths(), 3).tolist())

    def ordinary_frames(self, count: int) -> FrameBatch:
        random = self.random
        images, trains = self._examples[random.integers(len(self._examples), size=count)], random.random(count) < 0.5
        return FrameBatch(images, trains & self._interface.learns, random.integers(self._design.classes, size=count))

    def shortest_frames(self, count: int) -> FrameBatch:
        return replace(self.ordinary_frames(count), beats=np.ones(count, dtype=np.int64))

    def random_state(self) -> State:
        if self._make_state:
            return self._make_state(self._design, self.random)
        return {array.name: lively_array(self.random, array) for array in self.control.arrays}

    def load(self, addresses: Ints) -> Commands:
        control, maker = self.control, self._make_state
        if maker and len(control.addresses) <= LARGEST_STATE_LOADED_WHOLE and self.random.random() < 0.8:
            return control.writes(self.oracle.snapshot(), maker(self._design, self.random))
        values = np.zeros(len(addresses), dtype=np.int64)
        for array, which, places in control.locate(addresses):
            values[which] = self._with_junk(random_array(self.random, array).ravel()[places], array.bits)
        return Commands.of(Operation.WRITE, addresses, values)

    def refill(self) -> Commands | None:
        return self._probe_writes if self._blank_after_reset else None

    def frames_after_reset(self) -> FrameBatch:
        return self._probe if self._blank_after_reset else super().frames_after_reset()

    @cached_property
    def _probe(self) -> FrameBatch:
        """The frame to match that resets cut."""
        return self._lone() if self._interface.learns else self._partly_blank(train=False)

    @cached_property
    def _probe_writes(self) -> Commands:
        assert self._make_state is not None
        states = (self._make_state(self._design, self.random) for _ in range(8))
        state = sparse_state(self.core, states, self._probe.images[0], self.random)
        return self.control.writes(self.core.golden().state, state)

    def kinds(self, batch: FrameBatch) -> Sequence[str]:
        names = {0: "matching", Flag.TRAIN: "training"}
        return [names.get(flags, "") for flags in batch.flags(self._interface).tolist()]

    def count(self, verdict: Verdict) -> None:
        frames, seen, count = verdict.step.frames, verdict.observed, self.coverage.count
        assert isinstance(frames, FrameBatch)
        flags = np.ravel(seen["flags"].values)
        trained, unknown = frames.labels[flags == Flag.TRAIN], frames.labels[flags & Flag.UNKNOWN_LABEL != 0]
        self.coverage.count_distinct("classes_trained", trained.tolist())
        self.coverage.count_distinct(
            "kinds_of_bad_length", (flags[flags & BAD_LENGTH != 0] & (BAD_LENGTH | Flag.TRAIN)).tolist()
        )
        if "winner" in seen:
            self.coverage.count_distinct("classes_that_won", np.ravel(seen["winner"].values).tolist())
        count({"frames_matched": np.sum(flags == 0), "frames_trained": len(trained), "unknown_labels": len(unknown)})
        count(
            {"short_frames": np.count_nonzero(flags & Flag.SHORT), "long_frames": np.count_nonzero(flags & Flag.LONG)}
        )
        only_unknown = flags & MALFORMED == Flag.UNKNOWN_LABEL
        count({"first_unknown_label": np.sum(only_unknown & (frames.labels == self._interface.known_labels))})
        count({"saturations": np.sum(seen["saturations"].values), "score_ties": 0})
        if self._design.classes > 1 and "score" in seen and len(seen["score"].frames):
            lead, best = self._leads(np.asarray(seen["score"].values))
            count(
                {
                    "score_ties": np.sum(lead == 0),
                    "close_scores": np.sum((lead > 0) & (lead <= np.maximum(2, abs(best) // 8))),
                }
            )
        if corner_cases := getattr(self.oracle.golden, "corner_cases", None):
            count(corner_cases({stage: np.asarray(rows.values) for stage, rows in seen.items()}, trained))

    def _leads(self, scores: Ints) -> tuple[Ints, Ints]:
        """The winner's lead over the next class, and its score."""
        ranked = np.sort(scores.astype(np.int64), axis=1)[:, :: 1 if self._design.lowest_score_wins else -1]
        return abs(ranked[:, 0] - ranked[:, 1]), ranked[:, 0]

    def _images(self, count: int) -> Ints:
        return random_images(self.random, self._design.image, self._examples, count, raw=self._design.takes_raw_frames)

    def _with_junk(self, values: Ints, bits: int) -> Ints:
        """The port ignores the bits above a value's own."""
        return values ^ self.random.integers(1 << 8, size=len(values)) << bits

    def _moves(self, batch: FrameBatch) -> tuple[Ints, Ints]:
        """The addresses that training on a batch would change, and by how much."""
        control = self.control
        moves = control.values_of(self.oracle.peek(batch)[1]) - control.values_of(self.oracle.snapshot())
        return control.addresses[moves != 0], moves[moves != 0]

    def _lengths(self) -> list[int]:
        """Of malformed frames, and the right one, for an unknown label."""
        whole, some = self._design.frame_beats, int(self.random.integers(self._design.frame_beats))
        return [1, max(1, whole - 1), some + 1, whole, whole + 1, whole + 2 + some]

    def _wrapping_lengths(self) -> list[int]:
        """Those that would look right to a counter of beats that wraps round."""
        whole = self._design.frame_beats
        powers = range(whole.bit_length(), max(whole, 32 * self.depth).bit_length() + 1)
        return [2 * whole, *(whole + (1 << power) for power in powers)]

    def _of_lengths(self, lengths: Sequence[int]) -> FrameBatch:
        batch = self.frames(len(lengths), train=self.core.reset_clears, well_formed=True)
        return replace(batch, beats=np.array(lengths))

    def _lone(self) -> FrameBatch:
        """The frame with the largest scores of several, so that many bits are set; failing that, a real one."""
        images = np.concatenate([self._examples[self.random.integers(len(self._examples), size=1)], self._images(8)])
        scores = self.oracle.peek(FrameBatch.matching(images))[0].get("score")
        return FrameBatch.matching(images[np.argmax(np.abs(scores.values).sum(axis=1)) if scores else 0][None])

    def _partly_blank(self, *, train: bool) -> FrameBatch:
        """Noise above and nothing below. Cores skip what is blank, which is quick and takes logic of its own."""
        image = self._design.image
        images = self.random.integers(image.max_pixel + 1, size=(1, *image.shape))
        images[:, -(-3 * image.height // 8) :] = 0
        return FrameBatch(images, np.array([train]), self.random.integers(self._design.classes, size=1))

    def _plain(self) -> Iterator[Step]:
        yield Step(self.frames(4 + self.depth // 2, well_formed=True))

    def _malformed(self) -> Iterator[Step]:
        """Each bad length and unknown label, some of them between well-formed frames and some running."""
        random, whole, known = self.random, self._design.frame_beats, self._interface.known_labels
        most = (1 << self._interface.label_bits) - 1
        labels = [known, most, *random.permutation(np.arange(known + 1, most))[: self.depth].tolist()]
        lengths = self._lengths() + ([] if self._wraps_sent else self._wrapping_lengths())
        self._wraps_sent = True
        cases = [(length, None) for length in lengths] + [(whole, label) for label in labels]
        cases += [(random.choice([1, whole + 1]), random.choice(labels))] + [(whole, None)] * (2 + self.depth // 3)
        batch = self.frames(len(cases) + 1, well_formed=True)
        assert batch.beats is not None
        for frame, (length, label) in zip(random.permutation(len(cases)), cases, strict=True):
            batch.beats[frame] = length
            if label is not None:
                batch.train[frame], batch.labels[frame] = True, label
        yield Step(batch, pauses=self.pauses() if self.depth > 1 and random.random() < 0.5 else {})
        # Frames of a beat or two come faster than their results can leave.
        storm = self._of_lengths([*random.integers(1, 3, size=12), whole])
        yield Step(storm, pauses={"m_axis": random.random(16) < np.arange(16) / 16})

    def _every_class(self) -> Iterator[Step]:
        for labels in np.array_split(self.random.permutation(self._design.classes), -(-self._design.classes // 32)):
            real = self._examples[self.random.integers(len(self._examples), size=len(labels))]
            images = np.where(self.random.random((len(labels), 1, 1)) < 0.5, real, self._images(len(labels)))
            batch = FrameBatch.training(images, labels)
            moved = self._moves(batch)[0] if self.core.control else labels[:0]
            yield Step(batch)
            yield Step(FrameBatch.matching(batch.images))
            if len(moved):
                yield self.reads(self.random.permutation(moved)[: 4 * len(labels) + 8])

    def _limits(self) -> Iterator[Step]:
        """What a frame will move is put at or next to the limit ahead of it, or at the other, for extreme scores."""
        random = self.random
        plays, label = self.coverage.hits["states_at_limits"], random.integers(self._design.classes, size=1)
        image = self._images(1)
        if not self.core.control:
            repeats = min(2 << max(array.bits for array in self._interface.state), 2 * self.depth)
            yield Step(
                FrameBatch(image.repeat(repeats, axis=0), np.arange(repeats) < repeats - 1, label.repeat(repeats))
            )
            return
        moved, moves = self._moves(FrameBatch.training(image, label))
        chosen = random.permutation(len(moved))[: 12 * self.depth if plays % 3 else 8]
        addresses, upward = moved[chosen], (moves[chosen] > 0) ^ (plays % 3 == 2)
        values = np.zeros(len(addresses), dtype=np.int64)
        for array, which, _ in self.control.locate(addresses):
            short = random.random(len(which)) < 0.3
            values[which] = np.where(upward[which], array.highest - short, array.lowest + short)
        yield Step(commands=Commands.of(Operation.WRITE, addresses, values))
        yield Step(FrameBatch(image.repeat(4, axis=0), np.array([False, True, True, False]), label.repeat(4)))
        yield self.reads(addresses[-16:])
        self.coverage.count({"states_at_limits": 1})

    def _other_parameters(self) -> Iterator[Step]:
        """A core's sums depend more on its parameters than on the frame, and a small array is quick to rewrite."""
        arrays = self.control.arrays
        shares = np.array([1 / array.addresses.size for array in arrays]) ** 0.5
        array = arrays[self.random.choice(len(arrays), p=shares / shares.sum())]
        addresses, values = (
            each.ravel()[:MOST_REWRITTEN] for each in (array.addresses, random_array(self.random, array))
        )
        yield Step(commands=Commands.of(Operation.WRITE, addresses, values))
        yield Step(self.frames(2, train=False, well_formed=True))
        self.coverage.count({"rewritten_arrays": 1})

    def _contests(self) -> Iterator[Step]:
        """Classes that have learned nearly the same frames score nearly alike."""
        random, classes = self.random, self._design.classes
        if self._interface.learns:
            labels = random.permutation(classes)[:4]
            base, other = self._images(2)
            alike = np.where(random.random((len(labels), *base.shape)) < random.choice([0, 0.05]), other, base)
            yield Step(FrameBatch.training(alike, labels))
        yield Step(self.telling_frames(4 + self.depth // 3))
