"""The learning recognizer's stages, joined as a `Pipeline`."""

from collections.abc import Mapping

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.design import RecognizerDesign
from htmtwin.golden.checks import check_frames, check_labels
from htmtwin.golden.recognizer import memory, pooler
from htmtwin.golden.state import ZeroedState

_BEFORE_THE_MEMORY = ("learn", "codes", "name_patches", "pool")


class RecognizerPipeline(ZeroedState):
    """Bit for bit what the hardware does. `learn` and `scores` are `train` and `match` without the long records.

    A subclass may replace the stages `name_patches`, `pool`, `score` and `correct`.
    """

    def __init__(self, design: RecognizerDesign) -> None:
        super().__init__(design.state_layout)
        self.design = design

    def load(self, state: Mapping[str, Ints]) -> None:
        """Take a copy of a state, if the hardware could hold it."""
        for name, values in self.design.checked_state(state, "the model does not fit its design").items():
            self.state[name][...] = values

    def train(self, images: Ints, labels: Ints) -> dict[str, Ints]:
        adapted, names = self._adapt_and_name(images, labels)
        codes = self.pool(names)
        rivals, after, saturations = self.correct(codes, labels)
        counters = np.hstack([codes.dense(side, self.design.code_bits) for side in after])
        learned = {"codebook": self._flat(adapted), "rival": rivals, "counters": counters, "saturations": saturations}
        return self._pooled(names, codes) | learned

    def match(self, images: Ints) -> dict[str, Ints]:
        names = self.name_patches(self._ink(images))
        codes = self.pool(names)
        scores = self.score(codes)
        return self._pooled(names, codes) | {"score": scores, "winner": scores.argmax(axis=1, keepdims=True)}

    def learn(self, images: Ints, labels: Ints) -> None:
        """Learn from frames in order."""
        _, names = self._adapt_and_name(images, labels)
        self.learn_codes(self.pool(names), labels)

    def learn_codes(self, codes: pooler.Codes, labels: Ints) -> None:
        """The memory's part of `learn`."""
        self.correct(codes, labels)

    def codes_are_fixed(self) -> bool:
        """Whether a frame's code no longer depends on the frames before it. A subclass's stages may have state."""
        ours = all(getattr(type(self), name) is getattr(RecognizerPipeline, name) for name in _BEFORE_THE_MEMORY)
        return ours and int(self.state["frames"][0]) >= self.design.pooler.freeze_after

    def scores(self, images: Ints) -> Ints:
        """Each frame's score for each class; the highest wins."""
        return self.score(self.codes(images))

    def codes(self, images: Ints) -> pooler.Codes:
        """Each frame's active bits."""
        return self.pool(self.name_patches(self._ink(images)))

    def name_patches(self, ink: Bools, *, adapt: bool = False) -> Ints:
        return pooler.name_patches(self.design, ink, self.state["codebook"], adapt=adapt)

    def pool(self, names: Ints) -> pooler.Codes:
        return pooler.pool(self.design, names)

    def score(self, codes: pooler.Codes) -> Ints:
        return memory.score(self.design, codes, self.state["counters"])

    def correct(self, codes: pooler.Codes, labels: Ints) -> tuple[Ints, Ints, Ints]:
        return memory.correct(self.design, codes, labels, self.state["counters"])

    def taught(self) -> Bools:
        """The classes that can win."""
        return np.ones(self.design.classes, dtype=bool)

    def signed_weights(self) -> Ints:
        """What a crossbar holds: weights whose sums over the active bits lead one another as the scores do."""
        return self.state["counters"]

    def _ink(self, images: Ints) -> Bools:
        check_frames(self.design, images)
        return np.ascontiguousarray(images >= self.design.ink_level)

    def _adapt_and_name(self, images: Ints, labels: Ints) -> tuple[Ints, Ints]:
        """Until the codebook freezes, each frame first moves it and is then named by the codebook that it left."""
        ink = self._ink(images)
        check_labels(self.design, labels, len(ink))
        adapted, names = np.zeros((2, *ink.shape), dtype=np.int16)
        adapting = min(len(ink), max(0, self.design.pooler.freeze_after - int(self.state["frames"][0])))
        for frame in range(adapting):
            adapted[frame] = self.name_patches(ink[frame : frame + 1], adapt=True)[0]
            names[frame] = self.name_patches(ink[frame : frame + 1])[0]
        names[adapting:] = self.name_patches(ink[adapting:])
        self.state["frames"] += adapting
        return adapted, names

    def _flat(self, names: Ints) -> Ints:
        return names.reshape(len(names), self.design.stage_lengths["coincidence"])

    def _pooled(self, names: Ints, codes: pooler.Codes) -> dict[str, Ints]:
        return {
            "coincidence": self._flat(names),
            "sdr": codes.dense(np.ones(len(codes.bits), dtype=np.uint8), self.design.code_bits),
        }
