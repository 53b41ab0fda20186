"""One channel of the cocotb bench, clock by clock.

Values pass through cocotb's simulator handles as strings of bits. Going through `handle.value` would take fifteen times
as long, and more time than Icarus spends on the design.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from htmtwin.arrays import Bytes
from htmtwin.sim.bench.protocol import ENDLESS_PACKET, Burst, Channel, FaultKind

JUNK_CLOCKS = 2
_WEAK = str.maketrans("HLhl", "1010")

Writes = list[tuple[Callable[[int, str], None], str]]


class Breach(Exception):
    """A port broke a rule."""

    def __init__(self, kind: FaultKind, channel: str, detail: str = "") -> None:
        self.kind, self.channel, self.detail = kind, channel, detail


class Port:
    """Records the transfers of one channel. `owed` counts the beats or packets that are still to come."""

    def __init__(self, dut: Any, channel: Channel) -> None:
        self.channel = channel
        self._handles = {port.removeprefix(f"{channel.name}_"): dut[port]._handle for port in channel.ports}
        self._readers = {name: handle.get_signal_val_binstr for name, handle in self._handles.items()}
        self.waiting: Sequence[str] | None = None
        self.begin(Burst())

    def begin(self, burst: Burst) -> None:
        self.cycles: list[int] = []
        self.rows: list[Sequence[str]] = []
        self.owed, self.stalls = burst.packets.get(self.channel.name, 0), 0
        pattern = burst.pauses.get(self.channel.name)
        self._pauses: list[bool] = [False] if pattern is None else pattern.tolist()

    def read(self, name: str) -> str:
        """A signal that must have a value."""
        bits: str = self._readers[name]()
        if bits.strip("01") and (bits := bits.translate(_WEAK)).strip("01"):
            raise Breach("unknown", self.channel.name, f"{self.channel.name}_{name}")
        return bits

    def parts(self) -> list[Any]:
        """This channel's parts of a log's message."""
        parts: list[Any] = [np.array(self.cycles, dtype="<i8")]
        for position, bits in enumerate(self.channel.fields.values()):
            digits = np.frombuffer("".join([row[position] for row in self.rows]).encode(), np.uint8) & 1
            parts.append(np.packbits(digits.reshape(-1, bits)[:, ::-1], axis=1, bitorder="little"))
        return parts


class Source(Port):
    """Offers beats to the design."""

    def __init__(self, dut: Any, channel: Channel, junk: Iterator[int]) -> None:
        super().__init__(dut, channel)
        self._setters = [self._handles[name].set_signal_val_binstr for name in (*channel.fields, "tvalid")]
        self._shown = [""] * len(self._setters)
        self._junk, self._ready = junk, self._readers["tready"]
        self._last = list(channel.fields).index("tlast") if "tlast" in channel.fields else None

    def begin(self, burst: Burst) -> None:
        super().begin(burst)
        columns = burst.beats.get(self.channel.name, {})
        texts = (_bit_strings(columns[name], bits) for name, bits in self.channel.fields.items() if columns)
        self._beats = list(zip(*texts, strict=True))
        self.offers: list[int] = []
        self.owed, self._junk_clocks = len(self._beats), 0

    def drive(self, clock: int, cycle: int, writes: Writes) -> bool:
        """Set up a clock. True if there is a beat to offer, but the source is paused."""
        if self.waiting:
            return False
        paused = self._pauses[clock % len(self._pauses)]
        if self.owed and not paused:
            self.waiting = self._beats[len(self.cycles)]
            self._show((*self.waiting, "1"), writes)
            self._junk_clocks = JUNK_CLOCKS * (len(self._pauses) > 1)
            if self._last is None:
                self.offers.append(cycle)
        elif self._junk_clocks:
            self._junk_clocks -= 1
            which, last = divmod(next(self._junk), 2)
            junk = [*self._beats[which % len(self._beats)], "0"]
            if self._last is not None:
                junk[self._last] = str(last)
            self._show(junk, writes)
        elif self._shown[-1] != "0":
            self.withdraw(writes)
        return paused and self.owed > 0

    def withdraw(self, writes: Writes) -> None:
        self.waiting = None
        self._show([*self._shown[:-1], "0"], writes)

    def _show(self, values: Sequence[str], writes: Writes) -> None:
        for setter, new, old in zip(self._setters, values, self._shown, strict=True):
            if new != old:
                writes.append((setter, new))
        self._shown = list(values)

    def sample(self, cycle: int) -> bool:
        """True if a beat was taken."""
        ready = self._ready()
        if ready == "0" or (ready != "1" and self.read("tready") == "0"):
            self.stalls += bool(self.waiting and self.cycles)
            return False
        if not self.waiting:
            return False
        self.cycles.append(cycle)
        self.owed, self.waiting = self.owed - 1, None
        return True

    def parts(self) -> list[Any]:
        return [np.array(numbers, dtype="<i8") for numbers in (self.cycles, self.offers)]


class Sink(Port):
    """Takes the design's beats, and checks that one which waits stays as it is."""

    def __init__(self, dut: Any, channel: Channel) -> None:
        super().__init__(dut, channel)
        self._valid, self._set_ready = self._readers["tvalid"], self._handles["tready"].set_signal_val_binstr
        self._last = list(channel.fields).index("tlast") if "tlast" in channel.fields else None
        self._ready = False
        self.packet_beats = 0

    def begin(self, burst: Burst) -> None:
        super().begin(burst)
        self._waits_for_valid = burst.sinks_wait

    def drive(self, clock: int, busy: bool, writes: Writes) -> None:
        paused = self._pauses[clock % len(self._pauses)] or (self._waits_for_valid and not self.waiting)
        if (ready := not (paused and busy)) != self._ready:
            self._ready = ready
            writes.append((self._set_ready, "1" if ready else "0"))

    def has_new_beat(self) -> bool:
        return self._valid() != "0" and not self.waiting

    def offer(self) -> list[str] | None:
        """The beat that is on the ports now, if any."""
        return None if self._valid() == "0" else [self._readers[name]() for name in ("tvalid", *self.channel.fields)]

    def show_ready(self, writes: Writes, *, turned_over: bool) -> None:
        writes.append((self._set_ready, "1" if self._ready != turned_over else "0"))

    def sample(self, cycle: int) -> bool:
        """True if an owed packet ended."""
        if self._valid() == "0" or self.read("tvalid") == "0":
            if self.waiting:
                raise Breach("handshake", self.channel.name)
            return False
        beat = [self.read(name) for name in self.channel.fields]
        if self.waiting and beat != self.waiting:
            raise Breach("handshake", self.channel.name)
        if not self._ready:
            self.waiting, self.stalls = beat, self.stalls + 1
            return False
        self.waiting = None
        self.cycles.append(cycle)
        self.rows.append(beat)
        self.packet_beats = 0 if self._last is None or beat[self._last] == "1" else self.packet_beats + 1
        if self.packet_beats == ENDLESS_PACKET:
            raise Breach("hang", self.channel.name)
        if self.packet_beats or not self.owed:
            return False
        self.owed -= 1
        return True


class Tap(Port):
    """Records a trace port."""

    def __init__(self, dut: Any, channel: Channel) -> None:
        super().__init__(dut, channel)
        self._valid, self._done = self._readers["valid"], self._readers["done"]
        self._no_data = "0" * channel.fields["data"]

    def sample(self, cycle: int) -> bool:
        """True if an owed frame ended."""
        if self._valid() == "0" == self._done():
            return False
        valid, done = self.read("valid"), self.read("done")
        self.rows.append((valid, done, self.read("data") if valid == "1" else self._no_data))
        self.cycles.append(cycle)
        if done == "0" or not self.owed:
            return False
        self.owed -= 1
        return True


def _bit_strings(column: Bytes, bits: int) -> list[str]:
    text = (np.unpackbits(column[:, ::-1], axis=1)[:, -bits:] + ord("0")).tobytes().decode()
    return [text[start : start + bits] for start in range(0, len(text), bits)]
