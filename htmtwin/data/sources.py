"""Turning `--data` into a data set."""

from pathlib import Path

import numpy as np

from htmtwin.data.dataset import Dataset, Split

SAMPLE = Path(__file__).with_name("mnist-sample.npz")


def load_dataset(source: str | Path = "sample") -> Dataset:
    """The data set with this name, or at this path."""
    with np.load(SAMPLE if source == "sample" else source) as arrays:
        train, test = (Split(arrays[f"x_{part}"], arrays[f"y_{part}"].astype(np.int64)) for part in ("train", "test"))
    names = tuple(map(str, range(int(np.concatenate([train.labels, test.labels]).max()) + 1)))
    return Dataset(str(source), train, test, names, ordered=source != "sample")
