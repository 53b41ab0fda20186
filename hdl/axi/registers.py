"""The register map: the one description from which the hardware, the C header and the table are made."""

import json
import zlib
from dataclasses import dataclass
from typing import Literal

from amaranth.lib import data

from htmtwin.hdl.export import hardware_keys
from htmtwin.hdl.interface import Interface

MAGIC = int.from_bytes(b"HTM", "big")
MAP_VERSION = 1
REGISTER_BYTES = 4
OFFSET_BITS = 6


@dataclass(frozen=True)
class Field:
    name: str
    width: int
    meaning: str
    reset: int = 0


@dataclass(frozen=True)
class Register:
    """A 32-bit register. Its fields follow one another from bit 0; bits above them read as 0."""

    name: str
    offset: int
    access: Literal["constant", "read", "read, write", "read, write 1 to clear", "queue"]
    fields: tuple[Field, ...]

    @property
    def layout(self) -> data.StructLayout:
        return data.StructLayout({field.name: field.width for field in self.fields})

    @property
    def placed(self) -> list[tuple[Field, int]]:
        """Each field and its lowest bit."""
        return [(field, self.layout[field.name].offset) for field in self.fields]

    @property
    def reset(self) -> int:
        return sum(field.reset << low for field, low in self.placed)


EVENTS = {
    "short": "a frame was too short",
    "long": "a frame was too long",
    "unknown_label": "a training frame had an unknown label",
    "saturated": "training clamped a counter",
    "alarm": "a step sounded the alarm",
    "refused": "a command was refused",
    "result": "a result has left the core",
}


def design_checksum(interface: Interface) -> int:
    """A CRC-32 of the design keys that shape the hardware."""
    return zlib.crc32(json.dumps(hardware_keys(interface.design), sort_keys=True).encode())


def register_map(interface: Interface) -> dict[str, Register]:
    """A design's registers by name. Only the constants and one event differ from one design to another."""
    design, image = interface.design, interface.design.image
    # A result's last value raises one of these two, in the same bit.
    absent = "saturated" if "alarm" in design.result_stages else "alarm"
    events = {name: meaning for name, meaning in EVENTS.items() if name != absent}
    rows = (
        ("id", "constant", [Field("version", 8, "of this map", MAP_VERSION), Field("magic", 24, "'HTM'", MAGIC)]),
        ("design", "constant", [Field("checksum", 32, "CRC-32 of the design's keys", design_checksum(interface))]),
        (
            "image",
            "constant",
            [Field("width", 16, "in pixels", image.width), Field("height", 16, "in pixels", image.height)],
        ),
        (
            "shape",
            "constant",
            [
                Field("classes", 11, "number of classes", design.classes),
                Field("pixel_bits", 5, "bits in a pixel", image.bits),
                Field("lanes", 16, "pixels in a beat", design.lanes),
            ],
        ),
        (
            "control",
            "read, write",
            [
                Field("enable", 1, "frames may begin; one that has begun goes on", 1),
                Field("discard", 1, "from the next result on, drop results instead of sending them"),
                Field("manual", 1, "once IDLE, frames and results go through STREAM; clearing it drops what is left"),
                Field("train", 1, "frames that begin from now on are learned as LABEL, whatever their TUSER"),
                Field("label", 11, "their class"),
            ],
        ),
        (
            "status",
            "read",
            [
                Field("busy", 1, "a command is running; writes to ADDRESS, DATA and COMMAND get SLVERR"),
                Field("refused", 1, "the last command had no such address or operation"),
                Field("idle", 1, "every frame that has begun has had its result", 1),
                Field("room", 1, "STREAM can be written"),
                Field("result", 1, "STREAM can be read"),
                Field("last", 1, "that word ends its result"),
                Field("flags", 4, "of that result, as on `m_axis_tuser`"),
            ],
        ),
        ("events", "read, write 1 to clear", [Field(name, 1, meaning) for name, meaning in events.items()]),
        ("irq_enable", "read, write", [Field(name, 1, "this event raises `irq`") for name in events]),
        ("trained", "read", [Field("frames", 32, "frames learned since reset; wraps")]),
        ("matched", "read", [Field("frames", 32, "frames matched since reset; wraps")]),
        ("malformed", "read", [Field("frames", 32, "frames dropped since reset; wraps")]),
        ("winner", "read", [Field("label", 16, "the class that won the last match")]),
        ("address", "read, write", [Field("value", 32, "of a learned value, as on the control port")]),
        ("data", "read, write", [Field("value", 32, f"to write, or as read; the low {interface.state_bits} bits")]),
        ("command", "read, write", [Field("operation", 2, "a write starts it: 0 read, 1 write, 2 clear all")]),
        ("stream", "queue", [Field("word", 32, "write a frame's next 4 bytes, or read a result's next word")]),
    )
    return {
        name: Register(name, index * REGISTER_BYTES, access, tuple(fields))  # type: ignore[arg-type]
        for index, (name, access, fields) in enumerate(rows)
    }
