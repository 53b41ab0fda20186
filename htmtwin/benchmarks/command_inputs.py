"""The files that the timed commands read, each made when it is first named."""

import csv
import datetime
import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from htmtwin.arrays import Bytes, Ints
from htmtwin.data import load_dataset
from htmtwin.golden.recognizer.views import distort

# Those that a command makes, at {out}.
MADE_BY = {
    "mnist_model": "train digits --data mnist --set training.epochs=1 --model {out} --out {out}.run",
    "model": "train digits --set training.epochs=3 --model {out} --out {out}.run",
    "tiny_model": "train crossbar-tiny --train 200 --model {out} --out {out}.run",
    "digits_run": "golden --train 0 --data {test_set} --test {n} --model {model} --out {out}",
    "word_run": "golden word --train {n} --test {n} --out {out}",
    "sim_run": "sim digits-tiny --data {three_classes} --train {n} --test {n} --corners 0 --simulator fast "
    "--all-traces --out {out}",
}


def _digits(count: int, classes: int = 10) -> tuple[Bytes, Ints]:
    """The built-in digits at 32×30, each warped in its own way, so that they are like no data set's."""
    generator, split = np.random.default_rng(count), load_dataset().train
    picks = generator.choice(np.flatnonzero(split.labels < classes), count)
    images = np.pad(np.asarray(split.images), ((0, 0), (2, 2), (1, 1)))
    parts = [distort(images[some], 1, generator) for some in np.array_split(picks, count // 10_000 + 1)]
    return np.concatenate(parts, dtype=np.uint8), split.labels[picks]


def _data_set(path: Path, train: int, test: int, classes: int = 10) -> None:
    images, labels = _digits(train + test, classes)
    np.savez(path, x_train=images[:train], y_train=labels[:train], x_test=images[train:], y_test=labels[train:])


def _page(path: Path, count: int) -> None:
    """Five digits a line, in grey on grainy paper."""
    lines = np.pad(_digits(-(-count // 5) * 5)[0], ((0, 0), (6, 6), (0, 0))).reshape(-1, 5, 44, 30)
    ink = Image.fromarray(np.pad(np.vstack([np.hstack(list(line)) for line in lines]), 12))
    large = np.asarray(ink.resize((3 * ink.width, 3 * ink.height), Image.Resampling.BICUBIC))
    grain = np.random.default_rng(0).normal(0, 2, large.shape)
    Image.fromarray((230 - 0.7 * large + grain).astype(np.uint8)).save(path)


def _series(path: Path, count: int) -> None:
    """A daily wave with noise, every five minutes."""
    values = 50 + 20 * np.sin(np.arange(count) * 2 * np.pi / 288) + np.random.default_rng(0).normal(0, 2, count)
    times = (datetime.datetime(2020, 1, 1) + datetime.timedelta(minutes=5 * step) for step in itertools.count())
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("timestamp", "value"), *zip(times, values.round(3).tolist(), strict=False)])


def _lexicon(path: Path, count: int) -> None:
    codes = np.random.default_rng(0).choice(1_000_000, count, replace=False)
    path.write_text("".join(f"{code:06}\n" for code in codes))


# The others, with the suffix of each.
WRITTEN_BY: dict[str, tuple[str, Callable[[Path, int], None]]] = {
    "training_set": (".npz", lambda path, count: _data_set(path, count, 100)),
    "test_set": (".npz", lambda path, count: _data_set(path, 100, count)),
    "three_classes": (".npz", lambda path, count: _data_set(path, count, count, classes=3)),
    "page": (".png", _page),
    "series": (".csv", _series),
    "lexicon": (".txt", _lexicon),
}
