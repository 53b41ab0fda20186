"""The counting memory, behind the recognizer's pooler."""

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.compiled import compiled
from htmtwin.design.counting import (
    DRAW_BITS,
    DRAW_FACTOR,
    DRAW_SHIFT,
    FRACTION_BITS,
    LEAST_OCTAVE,
    MANTISSA_LOGS,
    CountingDesign,
)
from htmtwin.golden.recognizer import memory
from htmtwin.golden.recognizer.pipeline import RecognizerPipeline
from htmtwin.golden.recognizer.pooler import Codes


def logarithm(total: int) -> int:
    """A total's base-2 logarithm in a score's units, from its leading one and the bits just below that."""
    total = max(total, 1 << LEAST_OCTAVE)
    octave = total.bit_length() - 1
    mantissa = (total >> octave - FRACTION_BITS) - (1 << FRACTION_BITS)
    return (octave << FRACTION_BITS) + int(MANTISSA_LOGS[mantissa])


class CountingPipeline(RecognizerPipeline):
    """A training frame changes only its label's `counters`, `totals` and `lessons`, and depends on no other class."""

    design: CountingDesign

    def __init__(self, design: CountingDesign) -> None:
        super().__init__(design)
        bits = np.arange(design.code_bits)
        self._offsets = np.sum([(bits >> at & 1) << DRAW_BITS - 1 - at for at in range(DRAW_BITS)], axis=0)
        self._rises = np.array(design.memory.rises)

    def train(self, images: Ints, labels: Ints) -> dict[str, Ints]:
        adapted, names = self._adapt_and_name(images, labels)
        codes = self.pool(names)
        after, saturations = self.count(codes, labels)
        learned = {"codebook": self._flat(adapted), "counters": codes.dense(after, self.design.code_bits)}
        return self._pooled(names, codes) | learned | {"saturations": saturations}

    def learn_codes(self, codes: Codes, labels: Ints) -> None:
        self.count(codes, labels)

    def count(self, codes: Codes, labels: Ints) -> tuple[Ints, Ints]:
        """Learn from frames in order. Gives the label's counter after each hit, and the hits that found no room."""
        state = self.state["counters"], self.state["totals"], self.state["lessons"]
        limits = self.design.memory.capacity, (1 << self.design.total_bits) - 1
        return _count(*codes, np.asarray(labels, dtype=np.int64), *state, self._offsets, self._rises, *limits)

    def score(self, codes: Codes) -> Ints:
        return np.where(self.taught(), memory.add_up(codes, self.weights()), -1 << self.design.score_bits - 1)

    def taught(self) -> Bools:
        return ~self.design.untaught(self.state)

    def weights(self) -> Ints:
        """What each bit adds to each class: the logarithm of its share of that class's hits."""
        counters, keys = self.state["counters"], self.design.memory
        logs = np.array([logarithm(total) for total in self.state["totals"].tolist()])
        seen, unseen = (counters - 1 << keys.step_bits) - logs, -(logs >> 1) - keys.penalty_score
        return np.asarray(np.where(counters > 0, seen, unseen))

    def signed_weights(self) -> Ints:
        """Taking the same from every class changes no lead, so each row is centred on its mean."""
        weights, taught = self.weights(), self.taught()
        means = (weights * taught).sum(axis=1, keepdims=True) // max(taught.sum(), 1)
        return np.asarray((weights - means) * taught)


@compiled
def _count(
    bits: Ints,
    starts: Ints,
    labels: Ints,
    counters: Ints,
    totals: Ints,
    lessons: Ints,
    offsets: Ints,
    rises: Ints,
    capacity: int,
    highest_total: int,
) -> tuple[Ints, Ints]:
    after = np.zeros(len(bits), dtype=np.int16)
    saturations = np.zeros((len(labels), 1), dtype=np.int64)
    for frame, label in enumerate(labels):
        # Counters and total stop together. If the total went on alone, the class would fade.
        full = lessons[label] >= capacity
        product = lessons[label] * DRAW_FACTOR % (1 << DRAW_BITS)
        phase = (product ^ product >> DRAW_SHIFT) * DRAW_FACTOR
        for hit in range(starts[frame], starts[frame + 1]):
            counter = counters[bits[hit], label]
            draw = (phase + offsets[bits[hit]]) % (1 << DRAW_BITS)
            if full or counter == len(rises) - 1:
                saturations[frame] += 1
            elif draw <= rises[counter, 1]:
                counter = rises[counter, 0]
            counters[bits[hit], label] = after[hit] = counter
        if not full:
            lessons[label] += 1
            totals[label] = min(totals[label] + starts[frame + 1] - starts[frame], highest_total)
    return after, saturations
