"""Telling paper from ink."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import scipy
import skimage
from numpy.typing import NDArray
from PIL import Image
from threadpoolctl import ThreadpoolController

# Bright ink on a background of 0; ink of any tone on paper of any tone; no plain background at all.
Style = Literal["ink", "scan", "picture"]
Floats = NDArray[np.float32]

STYLE_SAMPLE = 64
FIT_SIDE = 48  # the paper's shading is fitted to about this many samples a side
WIDEST_STROKE = 0.35  # of the image's shorter side
BLANK_GRAINS = 6  # grain alone stays within this many standard deviations
MAD_TO_SIGMA = 1.4826


def style_of(images: NDArray[Any] | Sequence[NDArray[Any]], *, scanned: bool) -> Style:
    """What most of a data set's images are. It is judged once for all, so that photographs are treated alike."""
    sample = (images[int(index)] for index in np.unique(np.linspace(0, len(images) - 1, STYLE_SAMPLE).astype(int)))
    plain, on_zero = np.mean([(_has_plain_paper(image), _is_on_zero(image)) for image in sample], axis=0)
    if plain < 0.6:
        return "picture"
    return "scan" if scanned or on_zero < 0.3 else "ink"


def ink_is_dark(image: NDArray[Any]) -> bool:
    """Whether the paper is the lighter tone. Paper holds the corners, most of the edge and most of the image."""
    low, high = float(image.min()), float(image.max())
    if _is_mostly_paper(image):
        return bool(image.mean() > (low + high) / 2)
    corners = image[[0, 0, -1, -1], [0, -1, 0, -1]]
    return bool(0.4 * corners.mean() + 0.4 * _edge(image).mean() + 0.2 * image.mean() > (low + high) / 2)


def remove_paper(image: NDArray[Any]) -> Floats:
    """How far each pixel stands out from the paper, towards the ink's tone. Shading and grain come out as 0."""
    pixels = image.astype(np.float32)
    if is_clean(image):
        return np.asarray(pixels.max() - pixels if ink_is_dark(image) else pixels - pixels.min())
    ink = pixels - _shading(pixels)
    grain = _spread(ink)
    # Smoothing would blur a small glyph, so that is worth it only under heavy grain.
    if grain > (0.02 if min(image.shape) > 150 else 0.08) * np.abs(ink).max():
        ink = scipy.ndimage.gaussian_filter(ink, 0.8)
    if np.sum(ink**3) < 0:
        ink = -ink
    if min(image.shape) > FIT_SIDE:
        ink -= _shadows(ink)
    grain, peak = _spread(ink), float(ink.max())
    return np.asarray(np.maximum(ink - min(3 * grain, 0.4 * peak), 0) * (peak > BLANK_GRAINS * grain))


def has_blank_margin(image: NDArray[Any]) -> bool:
    """Whether there is ink, with flat paper nearly all round it, as in a glyph from a data set."""
    paper = image.max() if ink_is_dark(image) else image.min()
    return bool(np.ptp(image) > 0 and np.mean(_edge(image) == paper) >= 0.85)


def _edge(image: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _spread(deviations: NDArray[Any]) -> float:
    """The standard deviation of the paper's pixels, which are most of them."""
    return MAD_TO_SIGMA * float(np.median(np.abs(_thinned(deviations))))


def _thinned(image: NDArray[Any]) -> NDArray[Any]:
    return image[:: max(1, image.shape[0] // FIT_SIDE), :: max(1, image.shape[1] // FIT_SIDE)]


def _is_mostly_paper(image: NDArray[Any]) -> bool:
    """Whether one tone holds most of a scan and a ring just inside it, whatever a box or a scanner's edge shows."""
    if min(image.shape) <= FIT_SIDE:
        return False
    light = _thinned(image) > (float(image.min()) + float(image.max())) / 2
    paper = light if light.mean() > 0.5 else ~light
    y, x = paper.shape[0] // 10, paper.shape[1] // 10
    return bool(paper.mean() > 0.7 and _edge(paper[y:-y, x:-x]).mean() > 0.9)


def _is_two_toned(image: NDArray[Any]) -> bool:
    low, high = float(image.min()), float(image.max())
    return bool(np.mean(np.abs(_thinned(image) - (low + high) / 2) >= 0.35 * (high - low)) >= 0.7)


def is_clean(image: NDArray[Any]) -> bool:
    """Whether the paper is one flat tone at an end of the range, or the crop is too tight to show much paper."""
    edge = _edge(image)
    dark = ink_is_dark(image)
    if np.mean(edge == (image.max() if dark else image.min())) >= 0.75:
        return True
    inked = (image > (float(image.min()) + float(image.max())) / 2) != dark
    tight = all(side.any() for side in (inked[0], inked[-1], inked[:, 0], inked[:, -1])) and inked.mean() > 0.1
    return bool(tight) and _is_two_toned(image) and not _is_mostly_paper(image)


def _is_on_zero(image: NDArray[Any]) -> bool:
    return bool(np.mean(_edge(image) <= 0.02 * image.max()) >= 0.3) and not ink_is_dark(image)


def _has_plain_paper(image: NDArray[Any]) -> bool:
    if _is_two_toned(image) or is_clean(image):
        return True
    deviation = np.abs(image - _shading(image.astype(np.float32)))
    paper = deviation <= 0.1 * deviation.max()
    return bool(max(_edge(paper).mean(), paper.mean()) >= 0.65)


# On a busy machine, BLAS threads wait for each other a thousand times longer than these small fits take.
@ThreadpoolController().wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def _shading(pixels: Floats) -> Floats:
    """The paper's tone at every pixel: a smooth surface fitted to the pixels that are not ink."""
    height, width = pixels.shape
    degree = 1 if min(height, width) <= 40 else 3
    rows, columns = (np.polynomial.legendre.legvander(np.linspace(-1, 1, side), degree) for side in (height, width))
    samples = _thinned(pixels)
    terms = np.kron(rows[:: max(1, height // FIT_SIDE)], columns[:: max(1, width // FIT_SIDE)])
    tones = samples.ravel() - (level := np.median(samples if _is_mostly_paper(pixels) else _edge(pixels)))
    # The ridge keeps the surface flat where ink hides the paper.
    ridge = np.eye(terms.shape[1]) * 1e-3 * len(tones) * (np.arange(terms.shape[1]) > 0)
    weights = np.zeros(terms.shape[1])
    for _ in range(5):
        error = np.abs(tones - terms @ weights)
        paper = error <= 3 * np.quantile(error, 0.4) + 0.5
        weights = np.linalg.solve(terms[paper].T @ terms[paper] + ridge, terms[paper].T @ tones[paper])
    surface = (rows @ weights.reshape(degree + 1, -1)).astype(np.float32) @ columns.T.astype(np.float32)
    return np.asarray(surface + level, dtype=np.float32)


def _shadows(ink: Floats) -> Floats:
    """What a smooth surface misses: any area that stands out like ink but is far wider than a stroke."""
    coarse = Image.fromarray(ink).reduce(min(ink.shape) // FIT_SIDE)
    window = round(WIDEST_STROKE * min(coarse.size)) | 1
    wide = scipy.ndimage.grey_opening(np.asarray(coarse), size=window, mode="nearest")
    # A shadow reaches in from a side, which a solid blot of ink does not.
    sides = wide.copy()
    sides[1:-1, 1:-1] = wide.min()
    wide = skimage.morphology.reconstruction(sides, wide).astype(np.float32)  # type: ignore[no-untyped-call]
    shadows = np.asarray(Image.fromarray(wide).resize(ink.shape[::-1], Image.Resampling.BILINEAR))
    return np.asarray(shadows + np.median(_thinned(ink - shadows)))
