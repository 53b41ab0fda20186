"""A processor and a DMA that bring a burst's frames and commands to the register block, in every way that it offers."""

import enum
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from htmtwin.arrays import Bytes
from htmtwin.hdl.axi.ports import frame_bytes, value_bits
from htmtwin.hdl.axi.registers import REGISTER_BYTES
from htmtwin.hdl.interface import Flag, Interface, Operation
from htmtwin.sim.bench.protocol import Burst, Columns, column
from htmtwin.sim.wrappers import dma
from htmtwin.sim.wrappers.base import frames_of, numbers
from htmtwin.sim.wrappers.script import ALL_LANES, Role, Script, lane_bits

# A frame has surely begun once this many of its beats are taken, even behind a register slice.
BEATS_TO_BEGIN = 4
# The variety that a burst gets is spread over its frames or commands if it has more than this.
FEW = 8


class Route(enum.Enum):
    """Where a frame's result comes out. Only frames that the software adds itself have theirs dropped."""

    STREAM = enum.auto()
    REGISTER = enum.auto()
    DROPPED = enum.auto()


class Sent(NamedTuple):
    """A frame of `beats`, carried by these words of the stream or accesses on the bus.

    One that is dropped gets these `flags`, and with none, the winner of the frame before it.
    """

    route: Route
    carriers: range = range(0)
    beats: int = 0
    flags: int = 0


class Software:
    """Writes a script and lists its `frames`. CONTROL holds `control`, and `result_beats` gives a result's length."""

    def __init__(
        self,
        interface: Interface,
        stream_bits: int | None,
        result_beats: Callable[[int], int],
        script: Script,
        control: int,
        choices: random.Random,
    ) -> None:
        self._interface, self._stream_bits, self._result_beats = interface, stream_bits, result_beats
        self._script, self._control, self._choices = script, control, choices
        self.frames: list[Sent] = []
        self._frames_wait_for, self._last_words, self._variety = 0, range(0), 1.0
        self._enable, self._discard, self._manual, self._train, self._label = (
            script.bits("control", **{name: 1}) for name in ("enable", "discard", "manual", "train", "label")
        )

    def run(self, burst: Burst, *, matching_changes_state: bool) -> None:
        choices, frames, sent = self._choices, frames_of(burst.beats.get("s_axis", {})), burst.beats.get("s_ctrl")
        commands = (
            list(zip(*(numbers(sent[name]) for name in ("tuser", "tdest", "tdata")), strict=True)) if sent else []
        )
        self._variety = min(1, FEW / max(1, len(frames), len(commands)))
        if burst.reset_cycles and choices.random() < 0.7:
            self._read_all(1)
        if burst.cut_at and burst.cut_at % 3 == 0:
            choices.seed(burst.cut_at + choices.getrandbits(32))
            self._exercise(None)  # so that resets meet this too
        if not frames and choices.random() < 0.5:  # so that a reset may meet any of its bits set
            self._set_control(choices.getrandbits(15))
        turns = sorted(choices.randint(0, len(frames)) for _ in commands)
        by_register, done = bool(self._stream_bits) or choices.random() < 0.4, 0
        for number, frame in enumerate([*frames, None]):
            while done < len(commands) and turns[done] == number:
                self._command(*commands[done])
                done += 1
            if frame:
                self._frame(frame, by_register)
        last = frames[-1] if frames and not commands and not matching_changes_state else None
        if frames and choices.random() < 0.3:
            self._exercise(last if last and self._flags(last) == 0 else None)
        self._audit()

    def _sometimes(self, share: float) -> bool:
        return self._choices.random() < share * self._variety

    def _flags(self, frame: Columns) -> int:
        (user,) = numbers(frame["tuser"][:1])
        return int(
            self._interface.frame_flags(*(np.array([each]) for each in (len(frame["tlast"]), user & 1, user >> 1)))[0]
        )

    def _write(self, register: str, value: int, *, together: bool = False) -> None:
        """At times in two parts, with junk in the other lanes."""
        if not self._sometimes(0.3):
            self._script.write(register, value, together=together)
            return
        strobes = self._choices.randint(0, ALL_LANES)
        for lanes in (strobes, strobes ^ ALL_LANES):
            junk = self._choices.getrandbits(32) & ~lane_bits(lanes)
            self._script.write(register, value & lane_bits(lanes) | junk, lanes, together=together)

    def _set_control(self, value: int) -> None:
        self._write("control", value | self._choices.getrandbits(17) << 15)
        self._control, self._frames_wait_for = value, self._script.issued.accesses

    def _choose(self, value: int) -> None:
        """Have CONTROL so for the next frame. It may change as soon as the last one has begun."""
        if value == self._control or (value == self._control % self._label and not value & self._train):
            return
        if len(self._last_words) >= BEATS_TO_BEGIN:
            self._script.wait(
                beats=self._last_words.start + self._choices.randint(BEATS_TO_BEGIN, len(self._last_words))
            )
        else:
            self._finish()
        self._set_control(value if value & self._train else value | self._choices.getrandbits(11) * self._label)

    def _finish(self) -> None:
        script = self._script
        if script.settled is None:
            script.wait(beats=script.issued.beats, results=script.issued.results)
            script.poll("status", "idle", 1)
            script.settled = len(self.frames)

    def _frame(self, frame: Columns, by_register: bool) -> None:
        script, choices, flags, beats = self._script, self._choices, self._flags(frame), len(frame["tlast"])
        label, kind = numbers(frame["tuser"][:1])[0] >> 1, 0
        if flags & Flag.UNKNOWN_LABEL and choices.random() < 0.5:  # cut to the port's width, this one would be known
            label = 1 << choices.randint(self._interface.label_bits, 10) if self._interface.label_bits <= 10 else label
        if flags & Flag.TRAIN:
            kind = self._train | label * self._label
        if not flags & (Flag.SHORT | Flag.LONG) and self._sometimes(0.08):
            self._choose(self._manual | kind | choices.getrandbits(1) * self._enable)
            self._through_registers(frame, flags)
            return
        self._choose(self._enable | kind * by_register)
        if kind and by_register:
            frame = frame | {"tuser": column([choices.getrandbits(12)] * beats, 1 + self._interface.label_bits)}
        first = self._stream(frame, may_hold=True)
        self.frames.append(Sent(Route.STREAM, range(first, first + len(self._last_words)), beats))
        script.issued = script.issued._replace(results=script.issued.results + 1)

    def _stream(self, frame: Columns, *, may_hold: bool) -> int:
        """Send a frame, and give the number of its first word in the script."""
        script, choices, words = self._script, self._choices, frame
        if self._stream_bits:
            words = dma.packet(self._interface, frame["tdata"], self._stream_bits // 8, choices)
        if script.settled is not None:  # those accesses count on there being no frame
            self._frames_wait_for = script.issued.accesses
        count, script.settled = len(words["tlast"]), None
        self._last_words = range(script.issued.beats, script.issued.beats + count)
        if may_hold and count > BEATS_TO_BEGIN and self._sometimes(0.15):
            # A frame that has begun goes on as it began, whatever becomes of ENABLE, TRAIN and LABEL.
            half = choices.choice([BEATS_TO_BEGIN, choices.randint(BEATS_TO_BEGIN, count - 1)])
            script.send({name: values[:half] for name, values in words.items()}, script.issued.accesses)
            script.wait(beats=script.issued.beats)
            script.read("status", Role.MID_FRAME)
            self._set_control(choices.getrandbits(15) & ~(self._discard | self._manual))
            words = {name: values[half:] for name, values in words.items()}
        script.send(words, script.issued.accesses if self._sometimes(0.5) or not may_hold else self._frames_wait_for)
        return self._last_words.start - script.start.beats

    def _write_words(self, data: Bytes) -> None:
        spare = self._choices.randbytes(-data.size % REGISTER_BYTES)
        for word in np.frombuffer(data.tobytes() + spare, "<u4").tolist():
            self._script.poll("status", "room", 1)
            if self._choices.random() < 0.03:
                self._script.write("stream", word, self._choices.randrange(ALL_LANES), Role.REFUSED)
            self._script.settled = None
            self._script.write("stream", word, role=Role.WORD)

    def _through_registers(self, frame: Columns, flags: int) -> None:
        script, first = self._script, len(self._script.accesses)
        self._write_words(frame["tdata"])
        self.frames.append(Sent(Route.REGISTER, range(first, len(script.accesses)), len(frame["tlast"])))
        for _ in range(self._result_beats(flags) * value_bits(self._interface) // 32):
            script.poll("status", "result", 1, Role.FLAGS)
            script.read("stream", Role.WORD)
        self._finish()

    def _command(self, operation: int, address: int, value: int) -> None:
        script, choices, interface = self._script, self._choices, self._interface
        if operation >= Operation.CLEAR and choices.random() < 0.5:
            # A clear ignores its address. Any other command is refused if that is wider than the port.
            address |= 1 << choices.randint(interface.address_bits, 31)
            operation = choices.randrange(2) if operation == Operation.RESERVED else operation
        if script.settled is None:
            script.wait(beats=choices.randint(script.awaited.beats, script.issued.beats))
        script.awaited, together = script.awaited._replace(accesses=script.issued.accesses), not self._sometimes(0.5)
        self._write("address", address, together=together)
        if operation == Operation.WRITE:
            junk = choices.getrandbits(32) << interface.state_bits
            self._write("data", (value | junk) & 0xFFFFFFFF, together=together)
        strobes = choices.randint(0, ALL_LANES) | 1
        script.write("command", operation | choices.getrandbits(30) << 2, strobes, Role.START, together=together)
        if self._sometimes(0.3):
            target = "address" if operation == Operation.READ else choices.choice(["address", "data"])
            script.write(target, choices.getrandbits(32), role=Role.MEDDLE, together=True)
            script.read("status")
        script.poll("status", "busy", 0, Role.DONE)
        if operation == Operation.READ:
            script.read("data", Role.VALUE)

    def _exercise(self, match: Columns | None) -> None:
        """Try what drops a result, on a frame that changes nothing: `match` again, or else a malformed one."""
        script, choices, interface = self._script, self._choices, self._interface
        if self.frames and not self._control & self._manual:  # the result that is on its way out must still come whole
            script.wait(beats=script.issued.beats, results=script.issued.results)
            script.write("control", self._discard)
        self._finish()
        script.write("events", choices.getrandbits(32) | script.bits("events", result=1))
        if choices.random() < 0.5 and (match or frame_bytes(interface) > REGISTER_BYTES):
            self._set_control(self._manual)
            words = choices.randint(1, max(1, (frame_bytes(interface) - 1) // REGISTER_BYTES))
            self._write_words(match["tdata"] if match else np.zeros(REGISTER_BYTES * words, dtype=np.uint8))
            self._set_control(self._enable)
            flags = Flag.SHORT if interface.design.frame_beats > 1 else Flag.LONG
        else:
            self._discarded(match or self._too_long())
            flags = Flag.LONG
        for _ in range(choices.choice([0, 20])):  # no event may be lost because its register is being written
            script.write("events", 0, together=True)
        script.poll("events", "result", 1)
        self.frames.append(Sent(Route.DROPPED, flags=0 if match else flags))
        self._finish()

    def _discarded(self, frame: Columns) -> None:
        """It may first have to wait while ENABLE is clear or MANUAL is set."""
        script, barrier = self._script, self._choices.choice([self._enable, 0, self._enable | self._manual])
        self._set_control(self._discard | barrier)
        self._stream(frame, may_hold=False)
        if barrier != self._enable:
            script.settled = len(self.frames)
            for register in ("status", "matched", "status", "malformed") * 2:
                script.read(register)
            script.settled, self._control = None, self._discard | self._enable
            script.write("control", self._control)
        script.wait(beats=script.issued.beats)

    def _too_long(self) -> Columns:
        interface = self._interface
        count = interface.design.frame_beats + 1
        return {
            "tdata": np.zeros((count, interface.design.lanes * interface.pixel_bits // 8), dtype=np.uint8),
            "tlast": column(np.arange(count) == count - 1, 1),
            "tuser": column([0] * count, 1 + interface.label_bits),
        }

    def _read_all(self, share: float) -> None:
        names = [name for name in self._script.registers if name != "stream"]
        chosen = self._choices.sample(names, round(share * len(names)))
        for at, name in enumerate([*chosen, "events"]):
            self._script.read(name, together=at > 0)

    def _audit(self) -> None:
        """Read the registers and write them, several at a time, and leave them in no state that a reset would."""
        script, choices = self._script, self._choices
        self._finish()
        self._read_all(0.4)
        if choices.random() < 0.5:
            return
        for name in ("irq_enable", "events"):
            value = choices.choice([choices.getrandbits(32), 1 << choices.randrange(6)])
            script.write(name, value, choices.randint(0, ALL_LANES) | choices.getrandbits(1))
        fixed = [name for name, each in script.registers.items() if each.access in ("constant", "read")]
        for at in range(choices.randint(2, 5)):
            name, strobes = (
                choices.choice([*choices.sample(fixed, 2), "address", "data", "command", "stream"]),
                choices.randint(0, ALL_LANES),
            )
            if name == "command" or (name == "stream" and self._control & self._manual):
                strobes &= ~1
            role = Role.REFUSED if name in (*fixed, "stream") else Role.PLAIN
            script.write(name, choices.getrandbits(32), strobes, role, together=at > 0)
            name = choices.choice([*fixed, "control", "stream"])
            script.read(name, Role.REFUSED if name == "stream" else Role.PLAIN, together=True)
        self._read_all(0.6)
