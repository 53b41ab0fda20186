"""HODA's `.cdb` files. The digits and the letters use different layouts under that one extension."""

import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from htmtwin.arrays import Bytes
from htmtwin.data.formats.assembly import LabelledImages
from htmtwin.data.formats.listing import Entry
from htmtwin.data.limits import MAX_FILE_BYTES, MAX_GLYPHS, check_limit
from htmtwin.errors import InputError

PERSIAN_LETTERS = (*"ابپتثجچحخدذرزژسشصضطظعغفقکگلمنوهی", "ء", "آ", "ھ", "ـه")
HEADER_BYTES = 1024  # the letter layout adds four for each class

_TONES = (b"\x00", b"\xff")


@dataclass(frozen=True)
class _Header:
    length: int
    height: int
    width: int
    records: int
    class_counts: Sequence[int]
    image_type: int
    marker: bytes
    label_fields: str
    size_fields: str
    alphabet: Sequence[str] = ()
    uncounted: int = 0  # bytes of each payload that its length field may leave out


def read_cdb(entry: Entry) -> LabelledImages:
    """Every record of a `.cdb` file of either layout, with bright ink."""
    data, where = entry.read(), entry.where
    header = _header(data, where)
    # The records are all walked before any is decoded, so that a truncated or oversized file fails at once.
    records = list(_records(data, header, where))
    check_limit(where, sum(height * width for _, height, width, _ in records), MAX_FILE_BYTES, "pixels")
    labels = [label for label, *_ in records]
    decode = _grey if header.image_type else _binary
    images = []
    for number, (_, height, width, payload) in enumerate(records, start=1):
        try:
            images.append(decode(data[payload], height, width))
        except ValueError as error:
            raise InputError(f"{where}, record {number:,}: {error}") from None
    if sum(header.class_counts) == header.records:
        room = Counter(dict(enumerate(header.class_counts)))
        for number, label in enumerate(labels, start=1):
            room[label] -= 1
            if room[label] < 0:
                raise InputError(f"{where}, record {number:,}: more records have label {label} than the header counts")
    return LabelledImages(where, images, np.array(labels, dtype=np.int64), entry.split, header.alphabet)


def _header(data: bytes, where: str) -> _Header:
    if len(data) < HEADER_BYTES:
        raise InputError(f"{where} is truncated: it ends inside its header, before record 1")
    height, width, records, *counts, image_type = struct.unpack_from("<BBI128IB", data, 4)
    layouts = [_Header(HEADER_BYTES, height, width, records, counts, image_type, b"\xff", "B", "BB")]
    width, height, records, classes = struct.unpack_from("<HHIH", data, 11)
    if classes and 22 + 4 * classes <= len(data):
        *counts, image_type = struct.unpack_from(f"<{classes}IB", data, 21)
        length = HEADER_BYTES + 4 * classes
        record = b"\xff\xff", "H2x", "HH"
        layouts.append(_Header(length, height, width, records, counts, image_type, *record, PERSIAN_LETTERS, 2))

    def evidence(header: _Header) -> int:
        return 2 * (0 < header.records == sum(header.class_counts)) + data.startswith(header.marker, header.length)

    header = max(layouts, key=evidence)
    if header.image_type > 1 or (evidence(header) == 0 and header.records):
        raise InputError(f"{where} is not a HODA .cdb file: its header and record 1 fit neither layout")
    check_limit(f"{where}, header", header.records, MAX_GLYPHS, "records")
    return header


def _records(data: bytes, header: _Header, where: str) -> Iterator[tuple[int, int, int, slice]]:
    """Each record's label, height, width and payload."""
    sized = header.height > 0 and header.width > 0
    fields = struct.Struct(f"<{len(header.marker)}s{header.label_fields}{'' if sized else header.size_fields}H")
    position, uncounted = header.length, 0
    for number in range(1, header.records + 1):
        problem = "the file is truncated"
        if position + fields.size <= len(data):
            marker, label, *size, length = fields.unpack_from(data, position)
            width, height = size or (header.width, header.height)
            start = position + fields.size
            # The published letters state every length too short, which shows in where the first record ends.
            if number == 1 and _ends_at(data, start + length + header.uncounted, header):
                uncounted = 0 if _ends_at(data, start + length, header) else header.uncounted
            payload = slice(start, start + length + uncounted)
            position = payload.stop
            if marker != header.marker:
                problem = f"wrong magic byte: it starts with 0x{marker.hex()}, expected 0x{header.marker.hex()}"
            elif width * height == 0:
                problem = f"the image is {height}×{width} pixels"
            elif position <= len(data):
                yield label, height, width, payload
                continue
        raise InputError(f"{where}, record {number:,} of {header.records:,}: {problem}")
    if position < len(data):
        raise InputError(
            f"{where}: there is more data after record {header.records:,}, the last that the header counts"
        )


def _ends_at(data: bytes, position: int, header: _Header) -> bool:
    return position == len(data) or data.startswith(header.marker, position)


def _grey(payload: bytes, height: int, width: int) -> Bytes:
    if len(payload) != height * width:
        raise ValueError(f"{len(payload)} bytes of pixels for an image of {height}×{width}")
    return np.frombuffer(payload, np.uint8).reshape(height, width)


def _binary(payload: bytes, height: int, width: int) -> Bytes:
    """Each row is run lengths of background and ink in turn, background first."""
    runs = []
    rows = filled = ink = 0
    for length in payload:
        runs.append(_TONES[ink] * length)
        filled += length
        ink ^= 1
        if filled == width:
            rows, filled, ink = rows + 1, 0, 0
        elif filled > width:
            raise ValueError(f"a run overshoots row {rows + 1}, reaching {filled} of {width} pixels")
    if rows != height or filled or ink:
        raise ValueError(f"the runs give {rows} whole rows and {filled} more pixels, expected {height} rows")
    return np.frombuffer(b"".join(runs), np.uint8).reshape(height, width)
