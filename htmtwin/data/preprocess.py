"""Turning images into frames, as a design's `preprocess` section says."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Glyphs, Split, highest_pixel
from htmtwin.data.formats.images import ImageFiles, full_scale
from htmtwin.data.paper import Floats, Style, remove_paper
from htmtwin.data.placing import placed
from htmtwin.data.strokes import SMALL_GLYPH, cropped, thickened, without_dust
from htmtwin.design import Design
from htmtwin.design.preprocess import Preprocess
from htmtwin.progress import progress_bar
from htmtwin.threads import in_threads

Shape = tuple[int, int]

BATCH_PIXELS = 1 << 18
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

    def convert(job: tuple[list[int], Glyphs]) -> int:
        rows, some = job
        if content == "glyph" and not design.takes_raw_frames:
            batch, sizes[rows] = placed(list(_glyph_inks(some, split.style)), shape, settings)
            batch /= np.maximum(batch.max(axis=(1, 2), keepdims=True), 1e-9)
        else:
            batch = np.zeros((len(some), *shape), dtype=np.float32)
            for image, frame in zip(some, batch, strict=True):
                if content == "glyph":
                    _lay_glyph(image, frame, white, scanned=split.style != "ink")
                else:
                    whole = remove_paper(image) if content == "auto" and split.style == "scan" else image
                    frame[:] = _resized(whole, shape) / white
        if settings.deskew and content == "glyph":
            batch = _deskewed(batch)
        if settings.binarize:
            batch = _binarized(batch)
        frames[rows] = np.rint(np.minimum(batch, 1) * top)
        return len(rows)

    # All else is done image by image, which threads would only slow down.
    in_bulk = split.style == "ink" and isinstance(images, np.ndarray) and not settings.binarize
    slow = len(indexes) > (20 if _on_disk(images) else GLYPHS_WITHOUT_BAR)
    with progress_bar("Preparing images", len(indexes), "image", show=slow) as bar:
        for done in (in_threads if in_bulk else map)(convert, _batches(images, indexes, shape)):
            bar.update(done)
    return frames, sizes


def _on_disk(images: Glyphs) -> bool:
    return isinstance(images, ImageFiles) and not images.in_memory


def _batches(images: Glyphs, indexes: Ints, frame: Shape) -> Iterator[tuple[list[int], Glyphs]]:
    """The chosen images, with those of one shape together if they are in memory, and each one's place among them."""
    if isinstance(images, np.ndarray):
        step = max(1, BATCH_PIXELS // max(math.prod(images.shape[1:]), math.prod(frame)))
        for start in range(0, len(indexes), step):
            yield list(range(len(indexes))[start : start + step]), images[indexes[start : start + step]]
        return
    numbered: Iterable[tuple[int, NDArray[Any]]] = enumerate(images[int(index)] for index in indexes)
    batch, pixels = {}, 0
    for count, (row, image) in enumerate(
        numbered if _on_disk(images) else sorted(numbered, key=lambda each: each[1].shape), 1
    ):
        batch[row], pixels = image, pixels + max(image.size, math.prod(frame))
        if pixels >= BATCH_PIXELS or count == len(indexes):
            yield list(batch), list(batch.values())
            batch, pixels = {}, 0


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
    return np.asarray(next(_glyph_inks([image], style))[0])


def _glyph_inks(images: Glyphs, style: Style) -> Iterator[Floats]:
    """`glyph_ink` of each image, in stacks of one shape. Large glyphs are cropped, each to a shape of its own."""
    alike = (
        [images] if isinstance(images, np.ndarray) else (list(some) for _, some in itertools.groupby(images, np.shape))
    )
    for some in alike:
        inks = without_dust(
            np.array(some if style == "ink" else list(map(remove_paper, some)), dtype=np.float32, order="C")
        )
        yield from [inks] if max(inks.shape[1:]) <= SMALL_GLYPH else (thickened(ink)[None] for ink in inks)


def _resized(image: NDArray[Any], shape: Shape) -> Floats:
    """Bilinear, and averaged over all the pixels that it covers when shrinking."""
    pixels = image.astype(np.float32)
    if image.shape == shape:
        return pixels
    return np.asarray(Image.fromarray(pixels).resize(shape[::-1], Image.Resampling.BILINEAR))


def _deskewed(frames: Floats) -> Floats:
    """Shear each frame about its centre of mass, by at most 45°, until its ink stands upright."""
    count, height, width = frames.shape
    by_row = frames.sum(axis=2)
    y = np.arange(height) - (by_row @ np.arange(height) / np.maximum(by_row.sum(axis=1), 1e-9))[:, None]
    slope = (y * (frames @ np.arange(width, dtype=np.float32))).sum(axis=1) / np.maximum(
        (y * y * by_row).sum(axis=1), 1e-9
    )
    shift = (np.clip(slope, -1, 1)[:, None] * y)[:, :, None]
    whole = np.floor(shift)
    margin = int(np.abs(whole).max(initial=0)) + 1
    lines = sliding_window_view(np.pad(frames, ((0, 0), (0, 0), (margin, margin))), width + 1, axis=2)
    moved = lines[np.arange(count)[:, None], np.arange(height), whole[..., 0].astype(np.intp) + margin]
    return np.asarray(moved[..., :-1] + np.diff(moved) * (shift - whole).astype(np.float32))


def _binarized(frames: Floats) -> Floats:
    from skimage.filters import threshold_otsu

    levels = np.rint(frames * 255).astype(np.uint8)
    cuts = [threshold_otsu(frame) if np.ptp(frame) else 127 for frame in levels]  # type: ignore[no-untyped-call]
    return (levels > np.reshape(cuts, (-1, 1, 1))).astype(np.float32)
