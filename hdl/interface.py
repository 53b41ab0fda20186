"""The ports of `htm_top` and what their bits mean: all that a bench or a host needs to know of the hardware."""

import enum
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Bytes, Ints
from htmtwin.design import PipelineDesign


class Flag(enum.IntFlag):
    """`m_axis_tuser`: what became of a frame."""

    TRAIN = 1
    SHORT = 2
    LONG = 4
    UNKNOWN_LABEL = 8


MALFORMED = Flag.SHORT | Flag.LONG | Flag.UNKNOWN_LABEL
RESULT_FIELDS = {
    "tlast": (1, "last beat of the result"),
    "tuser": (len(Flag), "bit 0 training frame, 1 too short, 2 too long, 3 unknown label"),
}


class Operation(enum.IntEnum):
    """`s_ctrl_tuser`."""

    READ = 0
    WRITE = 1
    CLEAR = 2
    RESERVED = 3


def past_the_end(count: int, bits: int) -> list[int]:
    """Values of a field that are `count` or more, chosen so that each gate of the comparison matters to one."""
    near = (value | 1 << bit for value in (0, count - 1, count) for bit in range(bits))
    return sorted({value for value in (count, (1 << bits) - 1, *near) if count <= value < 1 << bits})


def index_bits(count: int) -> int:
    """The width of an index into `count` things; never 0, which Verilog cannot declare."""
    return max(1, (count - 1).bit_length())


def padded_bits(bits: int) -> int:
    """The width that a value takes on a port: 8, 16, 32 or 64."""
    return max(8, 1 << (bits - 1).bit_length())


def value_dtype(bits: int, signed: bool) -> np.dtype[Any]:
    """The little-endian type of such a value."""
    return np.dtype(f"<{'i' if signed else 'u'}{padded_bits(bits) // 8}")


class Port(NamedTuple):
    name: str
    is_input: bool
    width: int
    meaning: str


@dataclass(frozen=True)
class Stream:
    """An AXI4-Stream. `fields` gives the width and meaning of each signal besides TVALID and TREADY."""

    name: str
    is_input: bool
    fields: dict[str, tuple[int, str]]

    @property
    def ports(self) -> list[Port]:
        return [
            Port(f"{self.name}_tvalid", self.is_input, 1, "a beat is offered"),
            Port(f"{self.name}_tready", not self.is_input, 1, "the beat is taken"),
            *(Port(f"{self.name}_{field}", self.is_input, *rest) for field, rest in self.fields.items()),
        ]


@dataclass(frozen=True)
class TracePort:
    """A stage's trace output.

    `order[beat, slot]` is the index in the stage's record of the value in that slot, or −1 for padding.
    A `speculative` stage runs before the frame is known to be well formed, so a malformed one may leave beats on it.
    """

    stage: str
    bits: int
    order: Ints
    signed: bool = False
    speculative: bool = False
    repeats_result: bool = False

    @property
    def name(self) -> str:
        return f"trace_{self.stage}"

    @property
    def slots(self) -> int:
        return int(self.order.shape[1])

    @property
    def slot_bits(self) -> int:
        return 1 if self.bits == 1 and not self.signed else padded_bits(self.bits)

    @property
    def ports(self) -> list[Port]:
        kind = f"{self.slots} × {self.slot_bits}-bit {'signed' if self.signed else 'unsigned'}, slot 0 in the low bits"
        return [
            Port(f"{self.name}_valid", False, 1, f"a beat of the {self.stage} stage; {len(self.order)} a frame"),
            Port(f"{self.name}_done", False, 1, "a frame has left the stage"),
            Port(f"{self.name}_data", False, self.slots * self.slot_bits, kind),
        ]

    @cached_property
    def _positions(self) -> Ints:
        """Where each value of a record is among a frame's slots."""
        flat = self.order.ravel()
        return np.argsort(flat, kind="stable")[np.count_nonzero(flat < 0) :]

    @cached_property
    def _run(self) -> int:
        """The most slots that are always moved together when a record is put in order."""
        breaks = np.flatnonzero(np.diff(self._positions) != 1) + 1
        return math.gcd(self.order.size, len(self._positions), *breaks, *self._positions[[0, *breaks]])

    def unpack(self, data: Bytes) -> Ints:
        """(beats, bytes) of the data port as (beats, slots)."""
        if self.slot_bits == 1:
            return np.unpackbits(np.ascontiguousarray(data), bitorder="little").reshape(-1, data.shape[1] * 8)[
                :, : self.slots
            ]
        return data.view(value_dtype(self.bits, self.signed))

    def records(self, beats: Ints, counts: Ints) -> Ints | list[Ints]:
        """Assemble frames of `counts` beats each. One with too few or too many gets the wrong length."""
        if np.all(counts == len(self.order)):
            runs = beats.reshape(len(counts), self.order.size // self._run, self._run)
            in_order = runs.take(self._positions[:: self._run] // self._run, axis=1)
            return in_order.reshape(len(counts), len(self._positions))
        frames = [frame.ravel() for frame in np.split(beats, np.cumsum(counts)[:-1])]
        positions = self._positions
        return [np.append(slots[positions[positions < len(slots)]], slots[self.order.size :]) for slots in frames]

    def value_cycles(self, beat_cycles: Ints, beats: Ints) -> Ints:
        """The clock cycle of each value of a record, given the frame's beats and their cycles."""
        return beat_cycles.take(self._positions // self.slots, mode="clip")


def top_ports(*groups: Stream | TracePort) -> tuple[Port, ...]:
    """The clock, the reset and the ports of each group."""
    clocking = Port("clk", True, 1, "clock"), Port("rst", True, 1, "synchronous reset, active high")
    return (*clocking, *(port for group in groups for port in group.ports))


@dataclass(frozen=True)
class StateArray:
    """Learned values behind the control port. `addresses` has the shape of the golden model's array of this name."""

    name: str
    addresses: Ints
    bits: int
    signed: bool
    address_rule: str

    @property
    def lowest(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def highest(self) -> int:
        return (1 << (self.bits - self.signed)) - 1


@dataclass(frozen=True)
class Interface:
    """The ports of one design.

    `max_stall_cycles` is the longest that the hardware neither takes a beat nor ends a result, a clear included.
    The control port must refuse every address outside `state` and `padding`, and `unmapped` lists likely mistakes.
    To a core that never `learns`, every label is unknown, so a training frame is flagged and changes nothing.
    """

    design: PipelineDesign
    score_bits: int
    score_signed: bool
    pooler_and_memory_traces: tuple[TracePort, ...]
    state: tuple[StateArray, ...]
    address_bits: int
    max_stall_cycles: int
    unmapped: tuple[int, ...] = ()
    padding: tuple[int, ...] = ()
    learns: bool = True
    frame_work: int = 0  # in pixels' worth, if a frame costs more to simulate than its size suggests
    beat_meaning: str = ""  # for the table of ports, if a beat is not pixels
    result_meaning: str = "each class's score, then the winner; after training, the counters clamped"

    @property
    def known_labels(self) -> int:
        return self.design.classes if self.learns else 0

    @property
    def pixel_bits(self) -> int:
        return padded_bits(self.design.image.bits)

    @property
    def label_bits(self) -> int:
        """Wide enough for one label too many, so that the port never turns an unknown label into a known one."""
        return self.design.classes.bit_length()

    @property
    def result_bits(self) -> int:
        return padded_bits(max(self.score_bits, index_bits(self.design.classes) + self.score_signed))

    @property
    def state_bits(self) -> int:
        return padded_bits(max(array.bits for array in self.state))

    @cached_property
    def traces(self) -> tuple[TracePort, ...]:
        traces = list(self.pooler_and_memory_traces)
        for stage, beats in self.design.result_lengths(train=False).items():
            signed = self.score_signed and stage != "winner"
            traces.append(TracePort(stage, self.result_bits, np.arange(beats)[:, None], signed, repeats_result=True))
        return tuple(traces)

    @cached_property
    def streams(self) -> tuple[Stream, ...]:
        lanes = self.design.lanes
        lanes_meaning = f"{lanes} × {self.pixel_bits}-bit pixels, lane 0 in the low bits"
        pixels = {
            "tdata": (lanes * self.pixel_bits, self.beat_meaning or lanes_meaning),
            "tlast": (1, f"last of the frame's {self.design.frame_beats} beats"),
            "tuser": (1 + self.label_bits, "on a frame's first beat: bit 0 set to train; the label above it"),
        }
        commands = {
            "tdata": (self.state_bits, "value to write"),
            "tdest": (self.address_bits, "address"),
            "tuser": (2, "0 read, 1 write, 2 clear all"),
        }
        results = {"tdata": (self.result_bits, self.result_meaning), **RESULT_FIELDS}
        replies = {
            "tdata": (self.state_bits, "value read; otherwise 0"),
            "tuser": (1, "refused: no such address or operation"),
        }
        return (
            Stream("s_axis", True, pixels),
            Stream("s_ctrl", True, commands),
            Stream("m_axis", False, results),
            Stream("m_ctrl", False, replies),
        )

    @cached_property
    def ports(self) -> tuple[Port, ...]:
        return top_ports(*self.streams, *self.traces)

    def frame_flags(self, beats: Ints, train: NDArray[np.bool_], labels: Ints) -> Ints:
        """The flags that the hardware owes frames of these lengths, kinds and labels."""
        wanted = self.design.frame_beats
        unknown = train & (labels >= self.known_labels)
        conditions = np.stack([train, beats < wanted, beats > wanted, unknown], axis=1)
        return np.asarray(conditions @ np.array(list(Flag)))
