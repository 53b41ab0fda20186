"""Turning images into frames, as a design's `preprocess` section says."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Split, highest_pixel
from htmtwin.data.formats.images import ImageFiles, full_scale
from htmtwin.data.paper import Floats, Style, remove_paper
from htmtwin.data.strokes import cropped, thickened, without_dust
from htmtwin.design import Design
from htmtwin.design.preprocess import Preprocess
from htmtwin.progress import progress_bar

Shape = tuple[int, int]

BATCH_PIXELS = 1 << 18
ASPECT_POWERS = {"keep": 1, "sqrt": 0.5, "stretch": 0}
GLYPHS_WITHOUT_BAR = 5000  # fewer than this are done before a progress bar is of use


def to_frames(split: Split, indexes: Ints, design: Design, shape: Shape) -> Ints:
    """The chosen images at this shape and the design's pixel depth."""
    return _prepare(split, indexes, design, shape)[0]


def to_windows(split: Split, design: Design) -> tuple[Ints, Floats]:
    """All of a split as the design's frames, and the height and width of each glyph's ink before it was scaled."""
    return _prepare(split, np.arange(len(split)), design, design.image.shape)


def content_of(split: Split, design: Design, shape: Shape) -> Literal["auto", "glyph", "picture"]:
    """What `preprocess.content` comes to for this data. It stays `auto` for glyphs that already fit a block design."""
    if design.preprocess.content != "auto":
        return design.preprocess.content
    if split.style == "picture":
        return "picture"
    as_given = design.takes_frames_as_given and design.preprocess == Preprocess()
    if not isinstance(split.images, np.ndarray):
        return "auto" if as_given and all(image.shape == shape for image in split.images) else "glyph"
    if not as_given or split.images.shape[1:] != shape:
        return "glyph"
    return "auto" if split.style == "ink" else "picture"


def _prepare(split: Split, indexes: Ints, design: Design, shape: Shape) -> tuple[Ints, Floats]:
    settings, top = design.preprocess, design.image.max_pixel
    content = content_of(split, design, shape)
    frames = np.empty((len(indexes), *shape), dtype=np.uint8 if top <= 255 else np.uint16)
    sizes = np.full((len(indexes), 2), shape, dtype=np.float32)
    images = split.images
    peak = highest_pixel(images) if split.peak is None else split.peak
    fits = isinstance(images, np.ndarray) and images.shape[1:] == shape and peak <= top
    as_given = design.takes_frames_as_given and content != "glyph" and not (settings.deskew or settings.binarize)
    # A normaliser would find no ink in frames of 0s and 1s, so those are scaled.
    if fits and (as_given or (design.takes_raw_frames and peak > 1)):
        frames[:] = np.asarray(images)[indexes]
        return frames, sizes

    white = full_scale(peak) if peak > 127 else max(peak, 1)
    step = max(1, BATCH_PIXELS // math.prod(shape))
    slow = len(indexes) > (20 if isinstance(images, ImageFiles) and not images.in_memory else GLYPHS_WITHOUT_BAR)
    with progress_bar("Preparing images", len(indexes), "image", show=slow) as bar:
        for start in range(0, len(indexes), step):
            batch = np.zeros((len(indexes[start : start + step]), *shape), dtype=np.float32)
            for row, frame in enumerate(batch, start):
                image = images[int(indexes[row])]
                if content == "glyph" and design.takes_raw_frames:
                    _lay_glyph(image, frame, white, scanned=split.style != "ink")
                elif content == "glyph":
                    sizes[row] = _place_glyph(glyph_ink(image, split.style), frame, settings)
                else:
                    whole = remove_paper(image) if content == "auto" and split.style == "scan" else image
                    frame[:] = _resized(whole, shape) / white
                bar.update()
            if content == "glyph" and not design.takes_raw_frames:
                batch /= np.maximum(batch.max(axis=(1, 2), keepdims=True), 1e-9)
            if settings.deskew and content == "glyph":
                batch = _deskewed(batch)
            if settings.binarize:
                batch = _binarized(batch)
            frames[start : start + step] = np.rint(np.minimum(batch, 1) * top)
    return frames, sizes


def _lay_glyph(image: NDArray[Any], frame: Floats, white: int, *, scanned: bool) -> None:
    """Put a glyph in the middle of a blank raw frame. It is cropped and shrunk only if it is too large."""
    glyph: NDArray[Any] = image.astype(np.float32) / white
    if scanned:
        glyph = glyph_ink(image, "scan")
        glyph /= max(glyph.max(), 1e-9)
    if np.greater(glyph.shape, frame.shape).any():
        if not glyph.any():
            return
        glyph = cropped(thickened(glyph))
        scale = min(1, *np.divide(frame.shape, glyph.shape))
        glyph = _resized(glyph, (max(1, round(len(glyph) * scale)), max(1, round(glyph.shape[1] * scale))))
    top, left = ((room - side) // 2 for room, side in zip(frame.shape, glyph.shape, strict=True))
    frame[top : top + len(glyph), left : left + glyph.shape[1]] = glyph


def glyph_ink(image: NDArray[Any], style: Style) -> Floats:
    """A glyph as bright ink on 0, without its paper and dust, and in a pen that survives shrinking."""
    return thickened(without_dust(image.astype(np.float32) if style == "ink" else remove_paper(image)))


def _place_glyph(glyph: Floats, frame: Floats, settings: Preprocess) -> tuple[float, float]:
    """Scale a glyph into the blank frame, and give its ink's size.

    Sizes and positions keep their fractions of a pixel, so that a glyph gives the same frame at any resolution.
    """
    peaks = glyph.max(axis=1), glyph.max(axis=0)
    if not peaks[0].any():
        return 1, 1
    spans = [_ink_span(profile, settings.ink) for profile in peaks]
    rooms = [max(1, round(side * settings.fill)) for side in frame.shape]
    shares = [length / room for (_, length), room in zip(spans, rooms, strict=True)]
    targets, sources = [], []
    for axis, (start, length) in enumerate(spans):
        side = frame.shape[axis]
        scaled = rooms[axis] * (shares[axis] / max(shares)) ** ASPECT_POWERS[settings.aspect]
        scale, offset = scaled / length, (side - scaled) / 2
        if settings.centre == "mass":
            mass = glyph.sum(axis=1 - axis)
            centre = float(mass @ np.arange(0.5, len(mass))) / float(mass.sum())
            offset = min(max((side + 1) / 2 - (centre - start) * scale, 0), side - scaled)
        first, last = max(math.floor(offset) - 1, 0), min(math.ceil(offset + scaled) + 1, side)
        targets.append(slice(first, last))
        sources.append((start + (first - offset) / scale, start + (last - offset) / scale))
    (top, bottom), (left, right) = sources
    y, x = math.floor(top) - 1, math.floor(left) - 1
    # Cropping fills in blank paper where the area runs past the image.
    area = Image.fromarray(glyph).crop((x, y, math.ceil(right) + 1, math.ceil(bottom) + 1))
    target = frame[tuple(targets)]
    box = left - x, top - y, right - x, bottom - y
    target[:] = np.asarray(area.resize(target.shape[::-1], Image.Resampling.BILINEAR, box))
    return spans[0][1], spans[1][1]


def _ink_span(peaks: Floats, share: float) -> tuple[float, float]:
    """Where the ink starts along an axis, and its length. The fringe just below the threshold counts in part."""
    level = max(share, 1e-6) * float(peaks.max())
    (inked,) = (peaks >= level).nonzero()
    first, stop = int(inked[0]), int(inked[-1]) + 1
    reach = 1 + (stop - first) // 25
    before, after = (
        sum(max(2 * peak / level - 1, 0) for peak in fringe.tolist())
        for fringe in (peaks[max(first - reach, 0) : first], peaks[stop : stop + reach])
    )
    return first - before, stop - first + before + after


def _resized(image: NDArray[Any], shape: Shape) -> Floats:
    """Bilinear, and averaged over all the pixels that it covers when shrinking."""
    pixels = image.astype(np.float32)
    if image.shape == shape:
        return pixels
    return np.asarray(Image.fromarray(pixels).resize(shape[::-1], Image.Resampling.BILINEAR))


def _deskewed(frames: Floats) -> Floats:
    """Shear each frame about its centre of mass, by at most 45°, until its ink stands upright."""
    _, height, width = frames.shape
    by_row = frames.sum(axis=2)
    y = np.arange(height) - (by_row @ np.arange(height) / np.maximum(by_row.sum(axis=1), 1e-9))[:, None]
    slope = (y * (frames @ np.arange(width, dtype=np.float32))).sum(axis=1) / np.maximum(
        (y * y * by_row).sum(axis=1), 1e-9
    )
    shift = (np.clip(slope, -1, 1)[:, None] * y)[:, :, None]
    whole = np.floor(shift)
    source = np.clip(np.arange(width + 1) + whole.astype(np.intp) + 1, 0, width + 1)
    moved = np.take_along_axis(np.pad(frames, ((0, 0), (0, 0), (1, 1))), source, axis=2)
    return np.asarray(moved[..., :-1] + np.diff(moved) * (shift - whole).astype(np.float32))


def _binarized(frames: Floats) -> Floats:
    from skimage.filters import threshold_otsu

    levels = np.rint(frames * 255).astype(np.uint8)
    cuts = [threshold_otsu(frame) if np.ptp(frame) else 127 for frame in levels]  # type: ignore[no-untyped-call]
    return (levels > np.reshape(cuts, (-1, 1, 1))).astype(np.float32)
