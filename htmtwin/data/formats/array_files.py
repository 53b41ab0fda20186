"""NumPy's `.npz` files, and MATLAB's `.mat` files as HODA comes in."""

import io
import math
import struct
import subprocess
import sys
import warnings
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.data.formats.assembly import LabelledImages
from htmtwin.data.formats.listing import Entry, SplitName, bounded_members
from htmtwin.data.formats.pixel_rows import is_one_hot
from htmtwin.data.limits import MAX_FILE_BYTES, check_limit, decoding
from htmtwin.errors import InputError

LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)

_NPZ_PAIRS: tuple[tuple[str, str, SplitName | None], ...] = (
    ("x_train", "y_train", "train"),
    ("x_test", "y_test", "test"),
    ("x", "y", None),
    ("images", "labels", None),
)
_MAT_HEADER_BYTES, _MAT_COMPRESSED = 128, 15
_MAT_TRIAL = "import io, sys, scipy.io; scipy.io.loadmat(io.BytesIO(sys.stdin.buffer.read()))"


class NotHodaLayout(InputError):
    """A MATLAB file that is not laid out as HODA's is."""


def read_arrays(entry: Entry, what: str) -> dict[str, NDArray[Any]]:
    """Every array in an `.npz` file. Pickled objects are refused, because loading them would run code."""
    with decoding(entry.where, what), entry.open() as file, zipfile.ZipFile(file) as archive:
        arrays = {}
        for member in bounded_members(archive, entry.where, MAX_FILE_BYTES):
            if not member.filename.endswith(".npy"):
                continue
            with archive.open(member) as stored:
                arrays[member.filename.removesuffix(".npy")] = np.lib.format.read_array(stored, allow_pickle=False)
        return arrays


def read_npz(entry: Entry) -> list[LabelledImages]:
    """The splits in an `.npz` file."""
    arrays = {name.lower(): array for name, array in read_arrays(entry, "an .npz file").items()}
    parts: list[LabelledImages] = []
    for x, y, split in _NPZ_PAIRS:
        if (x in arrays) != (y in arrays):
            raise InputError(f"{entry.where} has {x if x in arrays else y} but no {y if x in arrays else x}")
        if x in arrays and (split or not parts):
            images, labels = _images(arrays[x], f"{entry.where}, {x}"), _labels(arrays[y], f"{entry.where}, {y}")
            parts.append(LabelledImages(f"{entry.where}, {x} and {y}", images, labels, split or entry.split))
    if not parts:
        found = ", ".join(arrays) or "no arrays"
        raise InputError(f"{entry.where} must hold x_train, y_train, x_test and y_test, but has {found}")
    return parts


def read_mat(entry: Entry) -> LabelledImages:
    """A cell array `Data` of bitmaps, and their `labels`."""
    from scipy.io import loadmat

    data = entry.read()
    with decoding(entry.where, "a MATLAB file"), warnings.catch_warnings(action="error"):
        _check_mat_elements(data, entry.where)
        variables = {name.lower(): value for name, value in loadmat(io.BytesIO(data)).items()}
    if not {"data", "labels"} <= variables.keys() or variables["data"].dtype != object:
        raise NotHodaLayout(f"{entry.where} must hold 'Data', a cell array of bitmaps, and 'labels'")
    images = list(variables["data"].ravel())
    for number, image in enumerate(images, start=1):
        if not isinstance(image, np.ndarray) or image.ndim != 2 or image.dtype.kind not in "biuf" or image.size == 0:
            raise InputError(f"{entry.where}, record {number:,}: the cell is not a bitmap")
    return LabelledImages(entry.where, images, np.ravel(variables["labels"]), entry.split)


def _check_mat_elements(data: bytes, where: str) -> None:
    """SciPy sets no limit to what it unpacks, and damaged bytes can crash it outright."""
    order = {b"IM": "<", b"MI": ">"}.get(data[_MAT_HEADER_BYTES - 2 : _MAT_HEADER_BYTES])
    if order is None or data.startswith(b"MATLAB 7.3"):
        raise NotHodaLayout(f"{where} is not a MATLAB file of version 5 to 7; save it with -v7")
    position, unpacked, checksummed = _MAT_HEADER_BYTES, 0, True
    while position < len(data):
        kind, length = struct.unpack(f"{order}II", data[position : position + 8].ljust(8, b"\xff"))
        start, position = position + 8, position + 8 + length
        if position > len(data):
            raise InputError(f"{where} is truncated: the variable at byte {start - 8:,} is cut off")
        if kind == _MAT_COMPRESSED:
            inflater = zlib.decompressobj()
            for offset in range(start, position, 1 << 14):
                unpacked += len(inflater.decompress(data[offset : min(offset + (1 << 14), position)]))
                check_limit(where, unpacked, MAX_FILE_BYTES, "bytes unpacked")
        checksummed &= kind == _MAT_COMPRESSED and inflater.eof
    if (
        not checksummed
        and subprocess.run([sys.executable, "-Pc", _MAT_TRIAL], input=data, capture_output=True).returncode
    ):
        raise InputError(f"{where} cannot be read as a MATLAB file: it is damaged")


def _images(array: NDArray[Any], where: str) -> NDArray[Any]:
    if array.shape[:1] == (0,):
        return array
    if array.ndim == 2 and (side := math.isqrt(array.shape[1])) ** 2 == array.shape[1]:
        return array.reshape(len(array), side, side)
    if array.ndim == 4 and array.dtype.kind in "biuf":
        channels = array if array.shape[3] in (1, 3) else np.moveaxis(array, 1, 3)
        if channels.shape[3] == 1:
            return channels[..., 0]
        if channels.shape[3] == 3:
            grey: NDArray[Any] = channels @ LUMA
            return grey if array.dtype.kind == "f" else np.rint(grey)
    if array.ndim != 3:
        raise InputError(f"{where}: expected images shaped (count, height, width), got {array.shape}")
    return array


def _labels(array: NDArray[Any], where: str) -> NDArray[Any]:
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8", "backslashreplace")
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim == 2 and array.dtype.kind in "biuf" and is_one_hot(array):
        return np.asarray(array.argmax(axis=1))
    if array.ndim != 1:
        raise InputError(f"{where}: expected one label for each image, got an array shaped {array.shape}")
    return array
