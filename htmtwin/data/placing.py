"""Scaling glyphs into frames, many at a time.

Sizes and positions keep their fractions of a pixel, so that a glyph gives the same frame at any resolution.
"""

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from htmtwin.arrays import Ints
from htmtwin.data.paper import Floats
from htmtwin.design.preprocess import Preprocess

Doubles = NDArray[np.float64]

ASPECT_POWERS = {"keep": 1, "sqrt": 0.5, "stretch": 0}

# Pillow's calls are so short that two threads making them would do little but hand the interpreter back and forth.
_resizing = threading.Lock()


def placed(stacks: Sequence[Floats], shape: tuple[int, int], settings: Preprocess) -> tuple[Floats, Doubles]:
    """Each glyph of these stacks scaled into a blank frame, and the height and width of its ink."""
    peaks = [_joined([stack.max(axis=2 - axis) for stack in stacks]) for axis in (0, 1)]
    for profiles in peaks:
        profiles[~profiles.any(axis=1), 0] = 1  # a blank image counts as one pixel
    spans = [_ink_spans(profiles, settings.ink) for profiles in peaks]
    rooms = [max(1, round(side * settings.fill)) for side in shape]
    shares = [length / room for (_, length), room in zip(spans, rooms, strict=True)]
    targets, sources = np.zeros((2, len(peaks[0]), 4))
    for axis, (side, (start, length)) in enumerate(zip(shape, spans, strict=True)):
        scaled = rooms[axis] * (shares[axis] / np.maximum(*shares)) ** ASPECT_POWERS[settings.aspect]
        scale, offset = scaled / length, (side - scaled) / 2
        if settings.centre == "mass":
            centre = np.concatenate([_centres(stack.sum(axis=2 - axis)) for stack in stacks])
            offset = np.minimum(np.maximum((side + 1) / 2 - (centre - start) * scale, 0), side - scaled)
        ends = np.array([np.maximum(np.floor(offset) - 1, 0), np.minimum(np.ceil(offset + scaled) + 1, side)])
        targets[:, 1 - axis :: 2], sources[:, 1 - axis :: 2] = ends.T, (start + (ends - offset) / scale).T
    return _resized(stacks, sources, targets.astype(np.int64), shape), np.transpose([length for _, length in spans])


def _joined(tables: Sequence[Floats]) -> Floats:
    """The rows of them all, filled out with zeros to one length."""
    lengths = np.repeat([table.shape[1] for table in tables], list(map(len, tables)))
    rows = np.zeros((len(lengths), lengths.max()), dtype=np.float32)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = np.concatenate(tables, axis=None)
    return rows


def _centres(masses: Floats) -> Doubles:
    return np.asarray(np.vecdot(masses, np.arange(0.5, masses.shape[1])) / np.maximum(masses.sum(axis=1), 1e-30))


def _ink_spans(peaks: Floats, share: float) -> tuple[Doubles, Doubles]:
    """Where the ink starts along an axis, and its length. The fringe just below the threshold counts in part."""
    level = max(share, 1e-6) * peaks.max(axis=1, keepdims=True).astype(np.float64)
    inked, places = peaks >= level.astype(np.float32), np.arange(peaks.shape[1])
    first, stop = inked.argmax(axis=1, keepdims=True), len(places) - inked[:, ::-1].argmax(axis=1, keepdims=True)
    reach, parts = 1 + (stop - first) // 25, np.maximum(2 * peaks / level - 1, 0)
    before, after = (
        np.cumsum(parts * ((places >= start) & (places < start + reach)), axis=1)[:, -1:]
        for start in (first - reach, stop)
    )
    return (first - before).ravel(), (stop - first + before + after).ravel()


def _resized(stacks: Sequence[Floats], sources: Doubles, targets: Ints, shape: tuple[int, int]) -> Floats:
    """Frames in which each glyph's target box shows its source box. Both are left, top, right and bottom."""
    corners = np.floor(sources[:, :2]) - 1
    areas = np.hstack([corners, np.ceil(sources[:, 2:]) + 1]).astype(np.int64)
    places = targets[:, :2] + np.arange(len(targets))[:, None] * [0, shape[0]]
    columns = areas, sources - np.tile(corners, 2), targets[:, 2:] - targets[:, :2], places
    frames = Image.new("F", (shape[1], len(targets) * shape[0]))
    with _resizing:
        boxes = zip(*(column.tolist() for column in columns), strict=True)
        for stack in stacks:
            count, height, width = stack.shape
            strip = Image.fromarray(stack.reshape(-1, width))
            for row, ((left, top, right, bottom), box, size, place) in zip(
                range(0, count * height, height), boxes, strict=False
            ):
                # Cropping fills in blank paper where the area runs past the image, but not where it meets the next.
                if top >= 0 and bottom <= height:
                    area = strip.crop((left, row + top, right, row + bottom))
                else:
                    area = strip.crop((0, row, width, row + height)).crop((left, top, right, bottom))
                frames.paste(area.resize(size, Image.Resampling.BILINEAR, box), place)
    return np.array(frames).reshape(-1, *shape)
