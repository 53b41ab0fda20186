"""The ink on a photographed page, whatever the light."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image

from htmtwin.arrays import Bytes
from htmtwin.data.paper import BLANK_GRAINS, WIDEST_STROKE, Floats, ink_is_dark, is_clean
from htmtwin.data.strokes import boxes_of, numbered_parts

SMALL_IMAGE = 128  # pixels a side; it may be a crop that shows little paper
FAINTEST = 0.08  # of the paper's light; ink takes at least this much
LEAST_STROKES = 3.5  # a character is at least this many of its own stroke widths long


class Writing(NamedTuple):
    """A page's usual pen width and character size in pixels, the strength of its ink, and its number of marks."""

    pen: float
    size: float
    strength: float
    marks: int = 0


@dataclass(frozen=True)
class Ink:
    """For each pixel: the share of the paper's light that ink takes, the noise in that, and the paper's own tone."""

    strength: Floats
    grain: Floats
    paper: Floats

    @property
    def least(self) -> Floats:
        """The strength at which a pixel is surely not paper."""
        return np.maximum(BLANK_GRAINS * self.grain, FAINTEST)


def find_ink(image: Bytes) -> Ink:
    """Ink is what is darker than the paper on both sides of it, which the edge of a shadow or of the page is not."""
    pixels = (image if _is_dark_on_light(image) else 255 - image).astype(np.float32)
    if max(image.shape) <= SMALL_IMAGE and is_clean(image):
        paper = np.full_like(pixels, max(pixels.max(), 1))
        return Ink((pixels.max() - pixels) / paper, np.zeros_like(pixels), paper)
    widest = max(WIDEST_STROKE * min(image.shape), 0.1 * max(image.shape))
    ink = _against_paper(pixels, widest, 0.6)
    if (writing := measure_writing(ink)) is None:
        return ink
    blur = max(0.6, writing.pen / 5) if np.median(ink.grain) > 0.02 * writing.strength else 0
    # A narrower window lets the paper's tone follow narrow shadows, yet still spans a blot or a filled loop.
    return _against_paper(pixels, min(widest, max(6 * writing.pen, max(image.shape) / 40)), blur)


def measure_writing(ink: Ink) -> Writing | None:
    """Medians over the marks that look like strokes, in which long, dark ones on bright paper count most."""
    peaks = scipy.ndimage.maximum_filter(ink.strength, 9)
    inked = (ink.strength > 0.45 * peaks) & (peaks > ink.least)
    marks, count = numbered_parts(inked)
    if count == 0:
        return None
    owners = marks[inked] - 1
    area = np.bincount(owners)
    strength = np.bincount(owners, peaks[inked]) / area
    padded = np.pad(inked, 1)
    sides = sum(~side[inked] for side in (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]))
    # Counted along the grid, an outline is 4 / π times its length.
    width = 2 * area / (np.bincount(owners, sides) * np.pi / 4)
    starts, stops = boxes_of(marks)
    size = (stops - starts).max(axis=1)
    cut = ((starts == 0) | (stops == marks.shape)).any(axis=1)
    strokes = (size >= LEAST_STROKES * width) & (size >= 8)
    if not strokes.any():
        return None
    paper = np.bincount(owners, ink.paper[inked]) / area + 1
    weights = strokes * np.minimum(size, min(marks.shape) / 8) * (strength * paper) ** 3 * np.where(cut, 0.1, 1)
    pen, usual, darkness = (weighted_median(values, weights) for values in (width, size, strength))
    return Writing(pen, usual, darkness, int(np.sum(strokes & (size >= usual / 2))))


def weighted_median(values: NDArray[Any], weights: NDArray[Any]) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _is_dark_on_light(image: Bytes) -> bool:
    """Writing is the tone that stands out from its surroundings. A desk's highlights do too, so dark is preferred."""
    if max(image.shape) <= SMALL_IMAGE:
        return ink_is_dark(image)
    small = np.asarray(Image.fromarray(image).reduce(1 + max(image.shape) // 800), dtype=np.float32)
    step = max(2, round(np.sqrt(small.size) / 40))
    around = _local_percentile(small, 50, step)
    gain = (around.max() + 1) / np.maximum(around, 0.3 * around.max() + 1)  # shadow dims dark ink too
    darkness = lightness = 0.0
    # The gaps between strokes are narrow and a page stands out from a desk, but only strokes are both.
    for window in (step, 3 * step, 9 * step):
        dark = (np.minimum(around, _closed(small, window)) - small) * gain
        darkness += np.sum(np.maximum(dark, 0) ** 3) / window**2
        lightness += np.sum(np.maximum(small - np.maximum(around, -_closed(-small, window)), 0) ** 3) / window**2
    return bool(lightness <= darkness * (6 if np.quantile(small, 0.6) > 100 else 1.5))


def _closed(pixels: Floats, window: int) -> Floats:
    """With all that is darker and narrower than the window filled in.

    What is dark along much of a side, as a desk is round a page, is taken to go on beyond it.
    """
    margin = window // 2
    padded = np.pad(pixels, margin, mode="edge")
    for view in (padded, padded.T):
        for inward in (view, view[::-1]):
            side = inward[: margin + 1 + max(pixels.shape) // 80].max(axis=0)
            inward[:margin] = scipy.ndimage.grey_closing(side, max(2 * window, len(side) // 5))
    return np.asarray(scipy.ndimage.grey_closing(padded, size=2 * margin + 1)[margin:-margin, margin:-margin])


def _against_paper(pixels: Floats, window: float, blur: float) -> Ink:
    smooth = scipy.ndimage.gaussian_filter(pixels, max(blur, 0.6))
    paper = _closed(smooth, max(round(window), 5))
    # In deep shadow a ratio would make much of a camera's noise.
    strength = (paper - (smooth if blur else pixels)) / np.maximum(paper, max(0.25 * paper.max(), 1))
    # The closing rides on the grain's peaks. These two percentiles of the paper are a standard deviation apart.
    step = max(2, round(window / 4), round(np.sqrt(pixels.size) / 100))
    low, usual = (_local_percentile(strength, share, step) for share in (10, 40))
    return Ink(np.maximum(strength - usual, 0), usual - low, paper)


def _local_percentile(values: NDArray[Any], percent: int, step: int) -> Floats:
    samples = scipy.ndimage.percentile_filter(values[::step, ::step].astype(np.float32), percent, size=9)
    smooth = Image.fromarray(scipy.ndimage.uniform_filter(samples, 3))
    return np.asarray(smooth.resize(values.shape[::-1], Image.Resampling.BILINEAR))
