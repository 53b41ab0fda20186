"""Images as the rows of a matrix, which is how scikit-learn passes them around."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from htmtwin.arrays import Floats
from htmtwin.errors import InputError

SIZE_COLUMNS = 2
PIXEL_TYPES = [np.float32, np.float64, np.uint8, np.uint16]  # passed on without a copy
SMALLEST_PACKED_SIDE = 8


def pack(windows: ArrayLike, sizes: ArrayLike) -> Floats:
    """One row per glyph: its window's pixels, then the height and width that it had before scaling."""
    windows, sizes = np.asarray(windows), np.asarray(sizes)
    if windows.ndim != 3 or sizes.shape != (len(windows), SIZE_COLUMNS):
        raise InputError(f"expected windows (N, H, W) and sizes (N, 2), got {windows.shape} and {sizes.shape}")
    return np.concatenate([flatten(windows)[0], sizes], axis=1, dtype=np.float32)


def flatten(images: Any) -> tuple[Any, tuple[int, int] | None]:
    """A stack of images as rows, and their shape. Anything else comes back as it is, with None."""
    if isinstance(images, list | tuple):
        images = np.asarray(images)
    if isinstance(images, np.ndarray) and images.ndim == 3:
        count, height, width = images.shape
        return images.reshape(count, height * width), (height, width)
    return images, None


def image_shape_of(columns: int) -> tuple[int, int]:
    """The shape of rows that came without one: a square, perhaps packed with sizes, or else one line of pixels."""
    side = math.isqrt(columns)
    spare = columns - side * side
    is_square = spare == 0 or (spare == SIZE_COLUMNS and side >= SMALLEST_PACKED_SIDE)
    return (side, side) if is_square else (1, columns)


def unpack(rows: NDArray[Any], shape: tuple[int, int]) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """The images in `rows`, and their sizes if the rows have them."""
    pixels = math.prod(shape)
    if rows.shape[1] not in (pixels, pixels + SIZE_COLUMNS):
        raise InputError(
            f"a {shape[0]}×{shape[1]} image is a row of {pixels} values, "
            f"or {pixels + SIZE_COLUMNS} with its size, got {rows.shape[1]}"
        )
    return rows[:, :pixels].reshape(len(rows), *shape), rows[:, pixels:] if rows.shape[1] > pixels else None
