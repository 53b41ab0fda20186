"""What the host and the UART top level say to each other.

A packet is a sequence number, a `Kind` (from the host) or a `Status` (from the board), records, and the CRC-32 of all
that. Packets are framed as in SLIP (RFC 1055). A record is a payload of one of the core's streams in whole bytes, the
lowest bits first.
"""

import enum
import hashlib
import json

from amaranth.lib import data

from htmtwin.hdl.blocks.streams import beat_layout
from htmtwin.hdl.interface import Interface

VERSION = 1
END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD
NUMBER_BYTES, CRC_BYTES, FINGERPRINT_BYTES = 4, 4, 8
HEADER_BYTES = NUMBER_BYTES + 1
SMALLEST_BUFFER = 4096
BITS_A_BYTE = 10  # with the start and stop bits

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
