"""Bus accesses and streamed frames, with what each must wait for."""

import enum
import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from htmtwin.hdl.axi.registers import OFFSET_BITS, REGISTER_BYTES, Register
from htmtwin.sim.bench.protocol import Columns, column

ALL_LANES = (1 << REGISTER_BYTES) - 1


def lane_bits(strobes: int) -> int:
    """The bits of a word that these strobes write."""
    return sum(0xFF << 8 * lane for lane in range(REGISTER_BYTES) if strobes >> lane & 1)


class Counts(NamedTuple):
    """Responses on the bus, beats taken on `s_axis`, and results begun on `m_axis`, since the last reset."""

    accesses: int = 0
    beats: int = 0
    results: int = 0


class Role(enum.Enum):
    """What an access shows, besides a register's value."""

    PLAIN = enum.auto()
    REFUSED = enum.auto()  # it must get SLVERR
    START = enum.auto()  # of a command
    MEDDLE = enum.auto()  # a write that must be refused if the next read still finds the command running
    DONE = enum.auto()  # the read of STATUS that finds it finished
    VALUE = enum.auto()  # the read of DATA after a read command
    MID_FRAME = enum.auto()  # a read of STATUS while a frame is held half sent
    FLAGS = enum.auto()  # the read of STATUS before a word of a result
    WORD = enum.auto()  # of a frame or a result, through STREAM


class Access(NamedTuple):
    """A write of `data`, or with None a read, which is repeated until the bits of `mask` are as `wanted`.

    If no frame is in flight, `settled` is the number that have been sent.
    """

    register: Register
    data: int | None
    strobes: int
    mask: int
    wanted: int
    role: Role
    after: Counts
    settled: int | None

    def __str__(self) -> str:
        if self.mask:
            bits = ((each.name, low) for each, low in self.register.placed if self.mask >> low & 1)
            awaited = " and ".join(f"{name.upper()} to be {self.wanted >> low & 1}" for name, low in bits)
            return f"a wait for {self.register.name.upper()}.{awaited}"
        return f"a {'read of' if self.data is None else 'write to'} {self.register.name.upper()}"


@dataclass
class Script:
    """Each access waits for those before it, unless it goes `together` with them. Frames flow meanwhile.

    `issued` counts all that has been asked for, and `awaited` what the next access waits for.
    """

    registers: Mapping[str, Register]
    issued: Counts
    settled: int | None = 0
    accesses: list[Access] = field(default_factory=list)
    words: list[Columns] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.start = self.awaited = self.issued

    def bits(self, register: str, **fields: int) -> int:
        """A register's word with these fields."""
        places = {each.name: low for each, low in self.registers[register].placed}
        return sum(value << places[name] for name, value in fields.items())

    def write(
        self, register: str, data: int, strobes: int = ALL_LANES, role: Role = Role.PLAIN, *, together: bool = False
    ) -> None:
        self._add(register, data, strobes, 0, 0, role, together)

    def read(self, register: str, role: Role = Role.PLAIN, *, together: bool = False) -> None:
        self._add(register, None, 0, 0, 0, role, together)

    def poll(self, register: str, bit: str, level: int, role: Role = Role.PLAIN) -> None:
        mask = 1 << self.registers[register].layout[bit].offset
        self._add(register, None, 0, mask, mask * level, role, together=False)

    def wait(self, *, beats: int = 0, results: int = 0) -> None:
        accesses, old_beats, old_results = self.awaited
        self.awaited = Counts(accesses, max(beats, old_beats), max(results, old_results))

    def send(self, words: Columns, after_accesses: int) -> None:
        count = len(words["tlast"])
        self.words.append(words | {"accesses": column([after_accesses], 32).repeat(count, axis=0)})
        self.issued = self.issued._replace(beats=self.issued.beats + count)

    def _add(
        self, name: str, data: int | None, strobes: int, mask: int, wanted: int, role: Role, together: bool
    ) -> None:
        accesses, beats, results = self.issued
        if not together:
            self.awaited = Counts(accesses, self.awaited.beats, self.awaited.results)
        self.accesses.append(
            Access(self.registers[name], data, strobes, mask, wanted, role, self.awaited, self.settled)
        )
        self.issued = Counts(accesses + 1, beats, results)

    def beats(self, choices: random.Random) -> dict[str, Columns]:
        """For the adapter's channels. An address may come before its data or after it, and has any PROT."""
        noise, beats = np.random.default_rng(choices.getrandbits(32)), {}
        for channel in ("aw", "w", "ar"):
            chosen = [each for each in self.accesses if (each.data is None) == (channel == "ar")]
            rows = [(each.register.offset, each.data or 0, *each[2:5], *each.after) for each in chosen]
            offsets, data, strobes, masks, wanted, *after = np.array(rows, dtype=np.int64).reshape(-1, 8).T
            # A narrow write may have the address of its first byte.
            first_lanes = np.array([(lanes & -lanes).bit_length() - (lanes > 0) for lanes in range(ALL_LANES + 1)])
            addresses = offsets + first_lanes[strobes] * noise.integers(2, size=len(rows))
            late = noise.random(len(rows)) < choices.choice([0, 0.2, 0.6]) * min(1, 100 / max(1, len(rows)))
            beats[f"s_axil_{channel}"] = {
                "address": column(addresses | noise.integers(8, size=len(rows)) << OFFSET_BITS, OFFSET_BITS + 3),
                "data": column(data | strobes << 32, 36),
                "mask": column(masks, 32),
                "wanted": column(wanted, 32),
                "delay": column(late * noise.geometric(0.25, len(rows)), 8),
                **{name: column(counts, 32) for name, counts in zip(Counts._fields, after, strict=True)},
            }
        if self.words:
            beats["s_axis"] = {name: np.concatenate([each[name] for each in self.words]) for name in self.words[0]}
        return beats
