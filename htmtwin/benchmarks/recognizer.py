"""The learning recognizer's golden model: speed, and how time and memory grow."""

from functools import partial

import numpy as np

from htmtwin.benchmarks.measure import Figure, peak_bytes, seconds
from htmtwin.data import load_dataset
from htmtwin.data.preprocess import to_windows
from htmtwin.design import RecognizerDesign, load_design, require_kind, with_keys
from htmtwin.golden.recognizer.classifier import RecognizerClassifier

EPOCH = 60_000


def run() -> list[Figure]:
    """One epoch from a cleared state, distortion included, of the built-in MNIST digits repeated to MNIST's size."""
    design = require_kind(with_keys(load_design("digits"), {"training.epochs": 1}), RecognizerDesign)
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
