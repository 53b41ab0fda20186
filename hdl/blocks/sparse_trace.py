"""Trace ports for stages whose records are mostly zeros."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Module, Mux

from htmtwin.arrays import Ints
from htmtwin.hdl.aliases import Bits, Channel
from htmtwin.hdl.interface import Port, TracePort


@dataclass(frozen=True)
class SparseTracePort(TracePort):
    """A beat is pairs of slots: 1 + an index into the record (0 for no entry), then the value there.

    Values that no beat names are 0, so a frame may have any number of beats; an empty one gives a record of zeros.
    """

    length: int = 0

    @classmethod
    def of(cls, stage: str, length: int, entries: int, value_bits: int) -> "SparseTracePort":
        """A port for records of `length` values, `entries` a beat, each of which fits `value_bits` signed bits."""
        no_fixed_order = np.zeros((0, 2 * entries), dtype=np.int64)
        return cls(stage, max(length.bit_length() + 1, value_bits), no_fixed_order, signed=True, length=length)

    @property
    def ports(self) -> list[Port]:
        valid, done, data = super().ports
        pairs = f"{data.meaning}; pairs of (1 + index, or 0 for no entry) and value; all other values are 0"
        return [valid._replace(meaning=f"a beat of the {self.stage} stage"), done, data._replace(meaning=pairs)]

    def records(self, beats: Ints, counts: Ints) -> Ints | list[Ints]:
        """Each entry with an index that is repeated or outside the record makes its frame's record one too long."""
        beat, entry = np.nonzero(beats[:, ::2])
        frames = np.arange(len(counts)).repeat(counts)[beat]
        indexes, values = beats[beat, 2 * entry].astype(np.int64) - 1, beats[beat, 2 * entry + 1]
        places = np.where((indexes >= 0) & (indexes < self.length), frames * self.length + indexes, -1)
        placed = np.zeros(len(places), dtype=bool)
        placed[np.unique(places, return_index=True)[1]] = True
        placed &= places >= 0
        records = np.zeros((len(counts), self.length), dtype=beats.dtype)
        np.put(records, places[placed], values[placed])
        if placed.all():
            return records
        return [np.append(record, values[~placed & (frames == frame)]) for frame, record in enumerate(records)]

    def value_cycles(self, beat_cycles: Ints, beats: Ints) -> Ints:
        """A value that no beat names was due by the frame's last beat."""
        cycles = np.full(self.length, beat_cycles.max(initial=0))
        beat, entry = np.nonzero((beats[:, ::2] > 0) & (beats[:, ::2] <= self.length))
        cycles[beats[beat, 2 * entry] - 1] = beat_cycles[beat]
        return cycles


def show_entries(
    m: Module, trace: Channel, entries: Sequence[tuple[Bits, Bits, Bits]], ended: Bits, skipped: Bits
) -> None:
    """Put (present, index, value) entries on a sparse trace port, a clock later.

    A frame that has the stage has `ended` with a beat, if only an empty one. Any other has `skipped` it.
    """
    m.d.sync += trace.valid.eq(Cat(present for present, _, _ in entries).any() | ended)
    m.d.sync += trace.done.eq(ended | skipped)
    for at, (present, index, value) in enumerate(entries):
        m.d.sync += [
            trace.payload[2 * at].eq(Mux(present, index + 1, 0)),
            trace.payload[2 * at + 1].eq(Mux(present, value, 0)),
        ]
