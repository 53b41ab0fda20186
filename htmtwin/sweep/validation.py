"""The data that a sweep's points are trained and scored on."""

import functools
import hashlib
import io
import json
import pickle
import zlib
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from PIL import Image

from htmtwin.arrays import Bytes
from htmtwin.data.dataset import Dataset, Split, hold_out
from htmtwin.data.formats.images import KEPT_PIXELS, ImageFiles
from htmtwin.data.formats.listing import Entry
from htmtwin.errors import InputError


@dataclass(frozen=True)
class PackedData:
    """A data set that refers to no file, packed for a worker. `digest` changes with any pixel or label."""

    digest: str
    packed: bytes

    @classmethod
    def of(cls, dataset: Dataset) -> "PackedData":
        dataset = replace(dataset, train=_detached(dataset.train), test=_detached(dataset.test))
        # The built-in sample is treated unlike other data; any other name may change, as when a folder is moved.
        digest = hashlib.sha256(json.dumps([dataset.name == "sample", dataset.class_names, dataset.ordered]).encode())
        for split in (dataset.train, dataset.test):
            digest.update(json.dumps([split.style, str(split.peak), split.labels.tolist()]).encode())
            digest.update(split.fingerprints().tobytes())
        return cls(digest.hexdigest(), zlib.compress(pickle.dumps(dataset), level=1))

    def unpack(self) -> Dataset:
        dataset: Dataset = pickle.loads(zlib.decompress(self.packed))
        return dataset


def with_validation_split(dataset: Dataset, seed: int) -> Dataset:
    """`dataset` with a stratified share of its training split where the test split was. The test split is dropped."""
    train, validation = hold_out(dataset.train, seed)
    if len(validation) == 0:
        raise InputError(f"{dataset.name} has too few training images to hold any out for validation")
    return replace(dataset, train=train, test=validation)


def _detached(split: Split) -> Split:
    if not isinstance(split.images, ImageFiles):
        return split
    return replace(split, images=ImageFiles(map(_in_memory, split.images)))


def _in_memory(pixels: Bytes) -> Bytes | Entry:
    """A large scan stays compressed until it is needed, as it would on disk."""
    if pixels.size <= KEPT_PIXELS:
        return pixels
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return Entry(PurePosixPath("scan.png"), "a scan", file.tell(), functools.partial(io.BytesIO, file.getvalue()))
