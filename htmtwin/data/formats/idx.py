"""IDX files, as MNIST comes in, gzipped or not."""

import contextlib
import gzip
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.data.formats.assembly import LabelledImages
from htmtwin.data.formats.listing import Entry, SplitName
from htmtwin.data.formats.pixel_rows import is_one_hot
from htmtwin.data.formats.tables import read_rows
from htmtwin.data.limits import MAX_FILE_BYTES, MAX_GLYPHS, check_limit, decoding
from htmtwin.errors import InputError
from htmtwin.progress import announce

TYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}

_IDX_NAME = re.compile(r"[-._](idx\d?|ubyte)(?![a-z])", re.IGNORECASE)
# The words in which the names of a pair differ, as in X_kannada_test-idx3-ubyte and y_kannada_test-idx1-ubyte.gz.
_HOLDS = re.compile(r"images?|labels?|(?<![a-z])(?:imgs?|lbls?|data|targets?|x|y|idx\d?|ubyte|int|gz)(?![a-z])|[\W_]")


def idx_dimensions(entry: Entry) -> int | None:
    """3 for an IDX file of images, 1 or 2 for one of labels, and None for any other file.

    One that is too damaged to tell goes by its name, so that it is reported and not passed over.
    """
    header = _first_bytes(entry)
    if len(header) == 8 and header[:2] == b"\0\0" and header[2] in TYPES and header[3] in (1, 2, 3):
        return header[3]
    name = entry.path.name.lower()
    if _IDX_NAME.search(name) and ("images" in name or "labels" in name) and entry.suffix not in (".md5", ".txt"):
        return 3 if "images" in name else 1
    return None


def idx_pairs(entries: Sequence[Entry]) -> list[list[Entry]]:
    """The IDX files among `entries`, with those that belong together in one list, images first.

    They belong together if their names agree but for the words that say what they hold or, failing that, if they are
    all that a folder has for a split. Of copies of a file, gzipped or not, one is read.
    """
    named: dict[tuple[str, SplitName | None], dict[bool, Entry]] = {}
    for entry in entries:
        if dimensions := idx_dimensions(entry):
            pair = named.setdefault((_set_name(entry), entry.split), {})
            first = pair.setdefault(dimensions == 3, entry)
            if first is not entry and _first_bytes(first, 1 << 12) != _first_bytes(entry, 1 << 12):
                raise InputError(f"{first.where} and {entry.where} are of more than one data set; give one of them")
    pairs = [pair for pair in named.values() if len(pair) == 2]
    for split in ("train", "test", None):
        alone = [pair for (_, its), pair in named.items() if its == split and len(pair) == 1]
        pairs += [alone[0] | alone[1]] if len(alone) == 2 and alone[0].keys() != alone[1].keys() else alone
    return [[pair[is_images] for is_images in (True, False) if is_images in pair] for pair in pairs]


def _set_name(entry: Entry) -> str:
    return _HOLDS.sub("", entry.path.name.lower())


def read_idx_pair(pair: Sequence[Entry], beside: Sequence[Entry]) -> LabelledImages:
    """One of the `idx_pairs`."""
    if len(pair) == 1:
        lacking = "labels" if idx_dimensions(pair[0]) == 3 else "images"
        raise InputError(f"{pair[0].where} has no file of {lacking} beside it")
    images, labels = pair
    pixels, classes = read_idx(images, 3), read_idx(labels, idx_dimensions(labels) or 1)
    if classes.ndim == 2:  # QMNIST has the class first, and then details of the writer
        classes = classes.argmax(axis=1) if is_one_hot(classes) else classes[:, 0]
    if _set_name(images) != _set_name(labels):
        announce(f"{images.where} takes its labels from {labels.path.name}")
    where = f"{images.where} and {labels.path.name}"
    return LabelledImages(where, pixels, _named(classes, images, beside), images.split)


def _named(labels: NDArray[Any], images: Entry, beside: Sequence[Entry]) -> NDArray[Any]:
    """EMNIST's emnist-letters-mapping.txt and its like give each label's character code."""
    wanted = re.sub(r"(train|test)-.*", "mapping.txt", images.path.name.lower())
    mapping = next((entry for entry in beside if entry.path.name.lower() == wanted and entry.suffix == ".txt"), None)
    if mapping is None:
        return labels
    with decoding(mapping.where, "a label and a character code on each line, for every label"):
        names = {int(row.cells[0]): chr(int(row.cells[1])) for row in read_rows(mapping)}
        return np.array([names[label] for label in labels.tolist()])


def _first_bytes(entry: Entry, length: int = 8) -> bytes:
    with contextlib.suppress(InputError), decoding(entry.where, "an IDX file"), _opened(entry) as file:
        return bytes(file.read(length))
    return b""


@contextlib.contextmanager
def _opened(entry: Entry) -> Iterator[Any]:
    with entry.open() as stored:
        zipped = stored.read(2) == b"\x1f\x8b"
        stored.seek(0)
        yield gzip.GzipFile(fileobj=stored) if zipped else stored


def read_idx(entry: Entry, dimensions: int) -> NDArray[Any]:
    """The array in one IDX file."""
    where = entry.where
    with decoding(where, "an IDX file"), _opened(entry) as file:
        header = file.read(4 + 4 * dimensions)
        if len(header) < 4 + 4 * dimensions:
            raise InputError(f"{where} is truncated: it ends inside its header")
        if header[:2] != b"\0\0" or header[2] not in TYPES or header[3] != dimensions:
            raise InputError(
                f"{where}: wrong magic number {header[:4].hex()} in the header, expected 0000080{dimensions}"
            )
        shape = np.frombuffer(header[4:], ">u4").tolist()
        record_bytes = math.prod(shape[1:]) * np.dtype(TYPES[header[2]]).itemsize
        if record_bytes == 0:
            raise InputError(f"{where}: the header gives images of {shape[1]}×{shape[2]} pixels")
        check_limit(f"{where}, header", shape[0], MAX_GLYPHS, "records")
        check_limit(f"{where}, header", max(shape[0], 1) * record_bytes, MAX_FILE_BYTES, "bytes")
        data = bytearray()
        try:
            while len(data) <= shape[0] * record_bytes and (chunk := file.read1(1 << 20)):
                data += chunk
        except EOFError:
            if len(data) == shape[0] * record_bytes:
                raise
    if len(data) < shape[0] * record_bytes:
        raise InputError(f"{where}, record {len(data) // record_bytes + 1:,} of {shape[0]:,}: the file is truncated")
    if len(data) > shape[0] * record_bytes:
        raise InputError(f"{where}: there is more data after record {shape[0]:,}, the last that the header counts")
    return np.frombuffer(data, TYPES[header[2]]).reshape(shape)
