"""Data that is stored column by column, as EMNIST is in all its forms. Nothing in such a file says so."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from htmtwin.data.formats.assembly import LabelledImages
from htmtwin.progress import announce

SAMPLE = Path(__file__).parent.with_name("mnist-sample.npz")
MOST_GLYPHS, SIDE = 3000, 14
# Of the correlation of the classes' mean images with MNIST's: the better way's, and its lead over the other's.
LEAST_LIKENESS, LEAST_LEAD = 0.7, 0.15


def upright(parts: list[LabelledImages], name: str) -> list[LabelledImages]:
    """Digits show by their shapes which way they lie. Other data is taken as transposed if its name says EMNIST."""
    largest = max(parts, key=lambda part: len(part.labels))
    if not isinstance(largest.images, np.ndarray) or not largest.images.size:
        return parts
    as_stored, turned = _likeness_to_digits(largest.images, largest.labels.astype(str))
    evident = max(as_stored, turned) > LEAST_LIKENESS and abs(as_stored - turned) > LEAST_LEAD
    if not (turned > as_stored if evident else "emnist" in name.lower()):
        return parts
    announce(f"{name} is stored column by column, as EMNIST is, so its images are turned upright")
    return [replace(part, images=np.swapaxes(np.asarray(part.images), 1, 2)) for part in parts]


def _likeness_to_digits(images: NDArray[Any], labels: NDArray[Any]) -> tuple[float, float]:
    digits = [digit for digit in "0123456789" if digit in labels]
    if len(digits) < 5:
        return 0, 0
    with np.load(SAMPLE) as sample:
        known = _means(sample["x_train"], sample["y_train"].astype(str), digits)
    found = _means(images, labels, digits)
    as_stored, turned = (_correlation(known, each) for each in (found, found.swapaxes(1, 2)))
    return as_stored, turned


def _means(images: NDArray[Any], labels: NDArray[Any], digits: list[str]) -> NDArray[Any]:
    """Each digit's mean image, cropped to the part that the ink of all of them covers."""
    means = np.array([images[np.flatnonzero(labels == each)[:MOST_GLYPHS]].mean(axis=0) for each in digits], np.float32)
    varied = np.ptp(means, axis=0) >= 0.3 * np.ptp(means, axis=0).max()
    box = Image.fromarray(varied).getbbox()
    return np.array([Image.fromarray(mean).resize((SIDE, SIDE), Image.Resampling.BILINEAR, box) for mean in means])


def _correlation(these: NDArray[Any], those: NDArray[Any]) -> float:
    """Of how the classes differ from their common mean. Dark ink counts as bright ink does."""
    these, those = these - these.mean(axis=0), those - those.mean(axis=0)
    return abs(float(np.vdot(these, those))) / max(float(np.linalg.norm(these) * np.linalg.norm(those)), 1e-9)
