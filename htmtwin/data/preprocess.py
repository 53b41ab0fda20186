"""Turning images into frames, as a design's `preprocess` section says."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Split, highest_pixel
from htmtwin.data.images import ImageFiles, full_scale
from htmtwin.data.paper import Floats, remove_paper
from htmtwin.data.strokes import find_writing, thickened
from htmtwin.design import BlockDesign, Design
from htmtwin.design.preprocess import Preprocess
from htmtwin.progress import progress_bar

Shape = tuple[int, int]

BATCH_PIXELS = 1 << 18
QUIET_GLYPHS = 5000  # fewer than this are done before a progress bar is of use


def to_frames(split: Split, indexes: Ints, design: Design, shape: Shape) -> Ints:
    """The chosen images at this shape and the design's pixel depth."""
    return _prepare(split, indexes, design, shape)[0]


def to_windows(split: Split, design: Design) -> tuple[Ints, Ints]:
    """All of a split as the design's frames, and the height and width of each glyph's ink before it was scaled."""
    return _prepare(split, np.arange(len(split)), design, design.image.shape)


def content_of(split: Split, design: Design, shape: Shape) -> Literal["auto", "glyph", "picture"]:
    """What `preprocess.content` comes to for this data. It stays `auto` for glyphs that already fit a block design."""
    if design.preprocess.content != "auto":
        return design.preprocess.content
    if split.style == "picture":
        return "picture"
    as_given = isinstance(design, BlockDesign) and design.preprocess == Preprocess()
    if not isinstance(split.images, np.ndarray):
        return "auto" if as_given and all(image.shape == shape for image in split.images) else "glyph"
    if not as_given or split.images.shape[1:] != shape:
        return "glyph"
    return "auto" if split.style == "ink" else "picture"


def _prepare(split: Split, indexes: Ints, design: Design, shape: Shape) -> tuple[Ints, Ints]:
    settings, top = design.preprocess, design.image.max_pixel
    content = content_of(split, design, shape)
    frames = np.empty((len(indexes), *shape), dtype=np.uint8 if top <= 255 else np.uint16)
    sizes = np.full((len(indexes), 2), shape)
    images = split.images
    peak = highest_pixel(images) if split.peak is None else split.peak
    fits = isinstance(images, np.ndarray) and images.shape[1:] == shape and peak <= top
    if fits and isinstance(design, BlockDesign) and content != "glyph" and not (settings.deskew or settings.binarize):
        frames[:] = np.asarray(images)[indexes]
        return frames, sizes

    white = full_scale(peak) if peak > 127 else max(peak, 1)
    step = max(1, BATCH_PIXELS // math.prod(shape))
    slow = len(indexes) > (20 if isinstance(images, ImageFiles) else QUIET_GLYPHS)
    with progress_bar("Preparing images", len(indexes), "image", show=slow) as bar:
        for start in range(0, len(indexes), step):
            batch = np.zeros((len(indexes[start : start + step]), *shape), dtype=np.float32)
            for row, frame in enumerate(batch, start):
                image = images[int(indexes[row])]
                if content == "glyph":
                    sizes[row] = _place_glyph(image, frame, settings, scanned=split.style != "ink")
                else:
                    whole = remove_paper(image) if content == "auto" and split.style == "scan" else image
                    frame[:] = _resized(whole, shape) / white
                bar.update()
            if content == "glyph":
                batch /= np.maximum(batch.max(axis=(1, 2), keepdims=True), 1e-9)
            if settings.deskew and content == "glyph":
                batch = _deskewed(batch)
            if settings.binarize:
                batch = _binarized(batch)
            frames[start : start + step] = np.rint(np.minimum(batch, 1) * top)
    return frames, sizes


def _place_glyph(image: NDArray[Any], frame: Floats, settings: Preprocess, *, scanned: bool) -> Shape:
    """Crop a glyph to its ink, and scale it into the blank frame. Gives the size of the crop."""
    glyph = _cropped(find_writing(image) if scanned else image, settings.ink)
    if glyph.size == 0:
        return 1, 1
    size = glyph.shape
    if scanned:
        glyph = thickened(glyph)
    room = [max(1, round(side * settings.fill)) for side in frame.shape]
    shares = [side / space for side, space in zip(glyph.shape, room, strict=True)]
    power = {"keep": 1, "sqrt": 0.5, "stretch": 0}[settings.aspect]
    height, width = (
        max(1, round(space * (share / max(shares)) ** power)) for space, share in zip(room, shares, strict=True)
    )
    glyph = _resized(glyph, (height, width))
    spare = frame.shape[0] - height, frame.shape[1] - width
    top, left = spare[0] // 2, spare[1] // 2
    if settings.centre == "mass" and (mass := glyph.sum()) > 0:
        top = min(max(round(frame.shape[0] / 2 - glyph.sum(axis=1) @ np.arange(height) / mass), 0), spare[0])
        left = min(max(round(frame.shape[1] / 2 - glyph.sum(axis=0) @ np.arange(width) / mass), 0), spare[1])
    frame[top : top + height, left : left + width] = glyph
    return size[0], size[1]


def _cropped(image: NDArray[Any], share: float) -> NDArray[Any]:
    row_peaks = image.max(axis=1)
    level = share * float(row_peaks.max())
    (rows,), (columns,) = (row_peaks > level).nonzero(), (image.max(axis=0) > level).nonzero()
    return image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if len(rows) else image[:0]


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
