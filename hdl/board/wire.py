"""What the host and the UART top level say to each other.

A packet is a sequence number, a `Kind` (from the host) or a `Status` (from the board), records, and the CRC-32 of all
that. Packets are framed as in SLIP (RFC 1055). A record is a payload of one of the core's streams in whole bytes, the
lowest bits first.
"""

import enum
import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from amaranth.lib import data

from htmtwin.arrays import Bytes, Ints
from htmtwin.bits import pack_bytes, read_field, to_bits
from htmtwin.hdl.blocks.streams import beat_layout
from htmtwin.hdl.interface import Interface

VERSION = 1
END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD
NUMBER_BYTES, CRC_BYTES, FINGERPRINT_BYTES = 4, 4, 8
HEADER_BYTES = NUMBER_BYTES + 1
SMALLEST_BUFFER = 4096
BITS_A_BYTE = 10  # with the start and stop bits

_END = bytes([END])
_ESCAPES = ((bytes([ESCAPE]), bytes([ESCAPE, ESCAPED_ESCAPE])), (_END, bytes([ESCAPE, ESCAPED_END])))

CLOCK_HZ = 25_000_000
DEFAULT_BAUD = 1_000_000


class Kind(enum.IntEnum):
    """HELLO is answered by the fingerprint, BEATS by the results of the frames that they end, COMMANDS by replies."""

    HELLO = 0
    BEATS = 1
    COMMANDS = 2


class Status(enum.IntEnum):
    """Unless it is HELLO, a packet runs only if its number is one more than that of the last one that ran.

    REPEATED answers that same number again, and OUT_OF_STEP any other, or any packet before the first HELLO.
    """

    DONE = 0x80
    REPEATED = 0x81
    OUT_OF_STEP = 0x82


def record_bytes(layout: data.Layout) -> int:
    return int(-(-layout.size // 8))


def packed(layout: data.StructLayout, count: int, fields: Mapping[str, Ints | int]) -> Bytes:
    """`count` records. A field is one number for all, one for each or, where it is an array, a row for each."""
    columns = []
    for name, field in layout:
        values = np.asarray(fields[name], dtype=np.int64)
        values = values if values.ndim == 2 else np.broadcast_to(values, count)[:, None]
        columns.append(to_bits(values, field.width // values.shape[1]))
    return pack_bytes(np.hstack(columns), 1)


def unpacked(layout: data.StructLayout, records: bytes) -> dict[str, Ints]:
    rows = np.frombuffer(records, np.uint8).reshape(-1, record_bytes(layout))
    return {name: read_field(rows, field.offset, field.width) for name, field in layout}


def framed(packet: bytes) -> bytes:
    """A packet as it goes on the line."""
    packet += zlib.crc32(packet).to_bytes(CRC_BYTES, "little")
    for plain, escaped in _ESCAPES:
        packet = packet.replace(plain, escaped)
    return _END + packet + _END


def whole_packets(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The packets on the line that have the right CRC, without it."""
    pending = b""
    for chunk in chunks:
        *frames, pending = (pending + chunk).split(_END)
        for frame in frames:
            for plain, escaped in reversed(_ESCAPES):
                frame = frame.replace(escaped, plain)
            packet, crc = frame[:-CRC_BYTES], frame[-CRC_BYTES:]
            if len(packet) >= HEADER_BYTES and zlib.crc32(packet) == int.from_bytes(crc, "little"):
                yield packet


def buffer_bytes(interface: Interface) -> int:
    """The longest packet that the board takes, before it is framed."""
    one_beat = HEADER_BYTES + record_bytes(beat_layout(interface)) + CRC_BYTES
    return max(SMALLEST_BUFFER, 1 << (one_beat - 1).bit_length())


def fingerprint(interface: Interface) -> bytes:
    """Tells apart any two bitstreams that a host must not mistake for each other."""
    on_host = ("preprocess", "training", "analog")
    keys = {name: value for name, value in interface.design.resolved().items() if name not in on_host}
    widths = [interface.result_bits, interface.state_bits, interface.address_bits]
    digest = hashlib.sha256(json.dumps([VERSION, keys, widths], sort_keys=True).encode())
    for array in interface.state:
        digest.update(array.addresses.astype("<i8").tobytes())
    return digest.digest()[:FINGERPRINT_BYTES]
