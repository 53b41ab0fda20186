"""The learning recognizer: the speed of its golden model, and its hardware's slowest frames."""

import math
from functools import partial

import numpy as np

from htmtwin.benchmarks.measure import Figure, peak_bytes, seconds
from htmtwin.data import load_dataset
from htmtwin.data.frames import Frames, Workload
from htmtwin.data.preprocess import to_windows
from htmtwin.design import RecognizerDesign, load_design, require_kind, with_keys
from htmtwin.experiments.synthesis import count_cycles
from htmtwin.golden.recognizer.classifier import RecognizerClassifier

EPOCH = 60_000
SLOW_FRAMES = 100


def run() -> list[Figure]:
    """Both, for the `digits` preset."""
    design = require_kind(with_keys(load_design("digits"), {"training.epochs": 1}), RecognizerDesign)
    return _golden(design) + _slowest_frames(design)


def _slowest_frames(design: RecognizerDesign) -> list[Figure]:
    """Dots a knight's move apart put four pixels in five on the outline, which is the most that a pattern can.

    The label keeps changing, so each training frame adapts the codebook and needs a correction.
    """
    y, x = np.indices(design.image.shape)
    dots = np.broadcast_to(((x + 2 * y) % 5 == 0) * design.image.max_pixel, (SLOW_FRAMES, *design.image.shape))
    frames = Frames.of(dots, np.arange(SLOW_FRAMES) % 2)
    cycles = count_cycles(design, Workload(frames, frames))
    return [
        Figure(f"recognizer hardware, slowest {kind}", math.nan if count is None else count, "clocks", at_most=limit)
        for kind, count, limit in (
            ("match", cycles.per_test_frame, 1_000),
            ("training frame", cycles.per_training_frame, 10_000),
        )
    ]


def _golden(design: RecognizerDesign) -> list[Figure]:
    """One epoch from a cleared state, distortion included, of the built-in MNIST digits repeated to MNIST's size."""
    split = load_dataset().train
    picks = np.arange(EPOCH) % len(split)
    frames, labels = to_windows(split, design)[0][picks], split.labels[picks]
    classifier = RecognizerClassifier(design)
    small, large = (partial(classifier.fit, frames[:count], labels[:count]) for count in (EPOCH // 10, EPOCH))
    small()  # compiles the loops
    return [
        Figure("recognizer, an epoch of 60,000 digits", seconds(large, repeats=2), "s", at_most=10),
        Figure("recognizer, reading", EPOCH / seconds(partial(classifier.predict, frames), repeats=2), "digits/s"),
        Figure("recognizer working memory at 10× the digits", peak_bytes(large) / peak_bytes(small), "×", at_most=1.5),
    ]
