"""`htm_uart`: the core behind two pins, and a host that tries every rule of their protocol."""

import itertools
import random
import re
from collections.abc import Collection
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.arrays import Bytes
from htmtwin.errors import InputError
from htmtwin.hdl.blocks.streams import beat_layout, control_layouts, result_layout
from htmtwin.hdl.board import wire
from htmtwin.hdl.board.top import UART_PORTS, UART_TOP, export_uart
from htmtwin.hdl.board.wire import Kind, Status
from htmtwin.hdl.interface import Operation, value_dtype
from htmtwin.sim.bench.protocol import Burst, Events, Fault, Log, column
from htmtwin.sim.bench.simulator import Session
from htmtwin.sim.bench.sources import Sources
from htmtwin.sim.bench.uart import CHANNELS, CLOCKS_A_BIT, SimulatedLine, pins_verilog
from htmtwin.sim.check import Progress
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.result import CheckResult
from htmtwin.sim.wrappers.base import ADAPTER, Violation, Wrapper, choices_for, clocks

# A receiver must bear a host whose clock is this far off, unless a bit is too few clocks to find its middle.
CLOCK_ERROR, CLOCKS_TO_BEAR_IT = 0.02, 8
# The longest packet takes long to send, so it is tried once in a simulation, after this many bursts.
BURSTS_BEFORE_LONGEST = 12
# The board may take this long over each byte of a packet, in silence, as `htmtwin board` allows it.
FEEDING_CLOCKS = 3
ENDLESS_ANSWER = 1 << 20
CUTS_AFTER_A_RESET = 12
# A host waits for each answer, so it can neither hold one up nor send a command during a frame.
_NEEDS_STREAMS = re.compile("stall|full_queues|commands_during|racing|long_pauses")
_NUMBERS = 1 << 8 * wire.NUMBER_BYTES


class Uart(Wrapper):
    """A bit lasts `clocks_a_bit`; by default as the header of the Verilog says."""

    top, ports, channels, slowdown = UART_TOP, UART_PORTS, CHANNELS, 100

    def __init__(self, core: FrameCore, clocks_a_bit: Fraction | None = None) -> None:
        super().__init__(core)
        self._asked, self.clocks_a_bit = clocks_a_bit, clocks_a_bit or CLOCKS_A_BIT

    def sources(self, given: Sources | None, folder: Path) -> Sources:
        if given is None:
            return Sources.of(export_uart(self.interface.design, self.clocks_a_bit, folder, self.core.state))
        if not self._asked:
            header = re.compile(r"A bit on rx and tx lasts ([1-9]\d*(?:/[1-9]\d*)?) clocks")
            stated = {found for path in given.files for found in header.findall(path.read_text("latin-1"))}
            if len(stated) != 1:
                raise InputError(f"say with --clocks-a-bit how long a bit lasts on the rx and tx of {given}")
            self.clocks_a_bit = Fraction(stated.pop())
        return given

    def adapter(self, inner: str, ports: Collection[str]) -> str:
        return pins_verilog(ADAPTER, inner)

    def adapt(self, session: Session) -> "_Host":
        return _Host(self, session)

    def note_limits(self, result: CheckResult) -> None:
        result.coverage = [each for each in result.coverage if not _NEEDS_STREAMS.search(each.name)]
        result.skipped = [part.removesuffix(" (use --simulator fast)") for part in result.skipped]


class _Over(Exception):
    """The burst ends here: it is cut, or the bench has this fault."""

    def __init__(self, fault: Fault | None = None) -> None:
        self.fault = fault


class _Line(SimulatedLine):
    """Counts its clocks, and gives up at `deadline`."""

    cycle, deadline = 0, 1 << 62

    def _run(self, burst: Burst) -> Log:
        length = len(burst.beats["s_rx"]["tdata"]) if burst.beats else burst.settle
        if (left := self.deadline - self.cycle) <= 0:
            raise _Over
        log = self._session.play(replace(burst, cut_at=left) if length > left else burst)
        self.cycle = log.end
        if log.fault:
            raise _Over(Fault("stopped", log.fault.cycle, detail=log.fault.reason.replace("tx_data", "tx")))
        if burst.reset_cycles and not log.events["tx"].numbers("data")[int(CLOCKS_A_BIT) :].all():
            raise Violation("tx did not go high and stay so after a reset", log.end)
        return log


class _Host:
    """A simulation of the UART top level, as one of its core. Frames and commands take turns, a packet at a time."""

    def __init__(self, wrapper: Uart, session: Session) -> None:
        self._wrapper, self._interface, self.channels = wrapper, wrapper.interface, wrapper.core.channels
        self._line = _Line(session, float(wrapper.clocks_a_bit))
        self._room = wire.buffer_bytes(self._interface) - wire.HEADER_BYTES - wire.CRC_BYTES
        self._command, self._reply = control_layouts(self._interface.state_bits, self._interface.address_bits)
        self._number: int | None = None
        self._fault: Fault | None = None
        self._bursts, self._timeout, self._choices = 0, 0, random.Random()

    def play(self, burst: Burst, on_progress: Progress = lambda packets: None) -> Log:
        if self._fault:
            return Log.empty(self.channels, self._fault)
        line, self._choices, self._timeout = self._line, choices_for(burst), burst.timeout
        cycles: dict[str, list[int]] = {channel.name: [] for channel in self.channels}
        answers, start = {"m_axis": bytearray(), "m_ctrl": bytearray()}, line.cycle
        error = CLOCK_ERROR * (self._wrapper.clocks_a_bit >= CLOCKS_TO_BEAR_IT) * self._choices.randint(-1, 1)
        line.clocks_a_bit = float(self._wrapper.clocks_a_bit) * (1 + error)
        try:
            if burst.reset_cycles:
                self._reset(burst.reset_cycles)
                for _ in range(CUTS_AFTER_A_RESET * (bool(burst.beats) and self._choices.random() < 0.3)):
                    self._cut_an_answer()
                start = line.cycle
            line.deadline = start + (burst.cut_at or 1 << 62)
            done = 0
            for kind, records, owed in self._packets(burst):
                source, sink = ("s_axis", "m_axis") if kind == Kind.BEATS else ("s_ctrl", "m_ctrl")
                self._mischief(kind, records)
                cycles[source] += [line.cycle] * len(records)
                answer = self._ask(kind, records.tobytes())
                size = wire.record_bytes(result_layout(self._interface) if kind == Kind.BEATS else self._reply)
                if len(answer) % size:
                    raise Violation(f"an answer had {len(answer)} bytes, but a record has {size}", line.cycle)
                answers[sink] += answer
                cycles[sink] += [line.cycle] * (len(answer) // size)
                self._require_all(kind, answer, owed)
                on_progress(done := done + owed)
            self._bursts += not burst.cut_at
            if self._bursts == BURSTS_BEFORE_LONGEST and not burst.cut_at:
                self._longest()
            self._silence(burst.settle)
        except (_Over, Violation) as end:
            self._fault = end.fault
        return Log(self._events(cycles, answers), self._fault, start, line.cycle)

    def _reset(self, cycles: int) -> None:
        self._line.deadline, self._number = _Line.deadline, None
        self._line.reset(cycles)

    def _cut_an_answer(self) -> None:
        """The core's traffic is mostly reset while it is being sent. This resets a harmless packet once it has come."""
        choices, line, fields = self._choices, self._line, {"value": 0, "address": 0, "operation": Operation.RESERVED}
        records = wire.packed(self._command, 3, fields).tobytes()
        self._hello()
        self._ask(Kind.COMMANDS, records)
        assert self._number is not None
        number = ((self._number + 1) % _NUMBERS).to_bytes(wire.NUMBER_BYTES, "little")
        line.send(wire.framed(number + bytes([Kind.COMMANDS]) + records))
        line.listen(choices.randint(1, choices.choice([100, int(20 * wire.BITS_A_BYTE * line.clocks_a_bit)])))
        self._reset(1)

    def _packets(self, burst: Burst) -> list[tuple[Kind, Bytes, int]]:
        """Each packet's kind and records, and the number of answers that it is owed. A frame may span packets."""
        choices, runs = self._choices, []
        if sent := burst.beats.get("s_axis"):
            pixels = sent["tdata"].view(value_dtype(self._interface.pixel_bits, False))
            user, last = Events(clocks([]), sent).numbers("tuser").astype(np.int64), sent["tlast"][:, 0]
            fields = {"pixels": pixels, "last": last, "train": user & 1, "label": user >> 1}
            runs.append(self._cut(Kind.BEATS, wire.packed(beat_layout(self._interface), len(last), fields), last))
        if sent := burst.beats.get("s_ctrl"):
            ports = {"value": "tdata", "address": "tdest", "operation": "tuser"}
            fields = {name: Events(clocks([]), sent).numbers(port) for name, port in ports.items()}
            count = len(sent["tuser"])
            runs.append(self._cut(Kind.COMMANDS, wire.packed(self._command, count, fields), np.ones(count, np.uint8)))
        order = [which for which, run in enumerate(runs) for _ in run]
        choices.shuffle(order)
        turns = [iter(run) for run in runs]
        return [packet for which in order for packet in next(turns[which])]

    def _cut(self, kind: Kind, records: Bytes, ends: Bytes) -> list[list[tuple[Kind, Bytes, int]]]:
        """Packets, in groups that leave no frame open."""
        groups: list[list[tuple[Kind, Bytes, int]]] = [[]]
        most, start = self._room // records.shape[1], 0
        while start < len(records):
            stop = min(len(records), start + most, start + self._choices.randint(1, 2 * len(records)))
            groups[-1].append((kind, records[start:stop], int(ends[start:stop].sum())))
            groups += [[]] if ends[stop - 1] and stop < len(records) else []
            start = stop
        return groups

    def _require_all(self, kind: Kind, answer: bytes, owed: int) -> None:
        if kind == Kind.BEATS:
            came, what = int(wire.unpacked(result_layout(self._interface), answer)["last"].sum()), "results"
        else:
            came, what = len(answer) // wire.record_bytes(self._reply), "replies"
        if came != owed:
            raise Violation(f"an answer had {came} {what}, expected {owed}", self._line.cycle)

    def _ask(self, kind: Kind, records: bytes) -> bytes:
        assert self._number is not None
        self._number = (self._number + 1) % _NUMBERS
        answer = self._exchange(self._number, kind, records, Status.DONE, f"a packet of {kind.name.lower()}")
        if self._choices.random() < 0.1 and len(records) < 200:
            self._refused(self._number, kind, records, Status.REPEATED, "a packet that was sent again")
        return answer

    def _mischief(self, kind: Kind, records: Bytes) -> None:
        """Greet the board if it was reset, and at times send what it must not run."""
        choices, some = self._choices, records[:2].tobytes()
        if self._number is None and choices.random() < 0.5:
            self._refused(choices.randrange(2), kind, some, Status.OUT_OF_STEP, "a packet before the first hello")
        if self._number is None or choices.random() < 0.05:
            self._hello()
        assert self._number is not None
        if choices.random() < 0.1:
            number = choices.choice(
                [self._number + 2, self._number - 1, (self._number + 1) ^ 1 << choices.randrange(1, 32)]
            )
            self._refused(number % _NUMBERS, kind, some, Status.OUT_OF_STEP, "a packet with the wrong number")
        if choices.random() < 0.2:
            self._damaged()

    def _hello(self, padding: int = 0) -> None:
        """Its number has bytes that must be escaped, is about to carry, or is simply the next."""
        choices = self._choices
        special = [wire.END, wire.ESCAPE, wire.ESCAPED_END, wire.ESCAPED_ESCAPE, 0xFF, 0xFF, choices.randrange(256)]
        number = int.from_bytes(bytes(choices.choices(special, k=wire.NUMBER_BYTES)), "little")
        number |= (1 << 8 * choices.randint(0, wire.NUMBER_BYTES)) - 1
        self._number = number if self._number is None or choices.random() < 0.5 else (self._number + 1) % _NUMBERS
        answer = self._exchange(
            self._number, Kind.HELLO, bytes(padding), Status.DONE, f"a hello of {padding + 9} bytes"
        )
        if answer != wire.fingerprint(self._interface):
            raise Violation("a hello was answered with the hash of another design", self._line.cycle)

    def _longest(self) -> None:
        self._hello(self._room)
        self._ignored(wire.framed(bytes(wire.HEADER_BYTES + self._room + 1)), "a packet that is one byte too long")

    def _damaged(self) -> None:
        """A hello with a bit changed or a byte lost, or one that is too short to be a packet."""
        choices = self._choices
        sent = bytearray(wire.framed(choices.randbytes(wire.NUMBER_BYTES) + bytes([Kind.HELLO])))
        at = choices.randrange(1, len(sent) - 1)
        sent[at : at + 1] = choices.choice([[], [sent[at] ^ 1 << choices.randrange(8)]])
        if choices.random() < 0.2:
            self._ignored(wire.framed(bytes(choices.randrange(wire.HEADER_BYTES))), "a packet without a whole header")
        elif wire.ESCAPE not in sent:  # a board may mend a damaged escape
            self._ignored(bytes(sent), "a damaged packet")

    def _refused(self, number: int, kind: Kind, records: bytes, status: Status, what: str) -> None:
        if self._exchange(number, kind, records, status, what):
            raise Violation(f"{what} was answered with records", self._line.cycle)

    def _ignored(self, sent: bytes, what: str) -> None:
        if any(self._line.exchange(sent, 0, 0)):
            raise Violation(f"{what} was answered", self._line.cycle)

    def _silence(self, cycles: int) -> None:
        if self._line.listen(cycles):
            raise Violation("tx sent bytes that nothing had asked for", self._line.cycle)

    def _exchange(self, number: int, kind: Kind, records: bytes, status: Status, what: str) -> bytes:
        """The records of the one packet that must come back. The board may take `timeout` clocks between two bytes."""
        line, header = self._line, number.to_bytes(wire.NUMBER_BYTES, "little")
        heard = line.send(wire.framed(header + bytes([kind]) + records))
        since, stretch = line.cycle, int(4 * wire.BITS_A_BYTE * line.clocks_a_bit)
        for rounds in itertools.count():
            if wire.END in heard.lstrip(bytes([wire.END])):
                break
            if line.cycle - since > self._timeout + FEEDING_CLOCKS * len(records) or len(heard) > ENDLESS_ANSWER:
                raise Violation(f"{what} got no whole answer (timed out)", line.cycle)
            more = line.listen(stretch * (1 + min(rounds // 4, 64)))
            heard, since = heard + more, line.cycle if more else since
        framing, packets = heard.strip(bytes([wire.END])), list(wire.whole_packets([heard]))
        if not packets or wire.framed(packets[0])[1:-1] != framing:
            raise Violation(f"{what} got an answer with a wrong CRC or framing: {heard[:24].hex(' ')}", line.cycle)
        if not packets[0].startswith(header):
            raise Violation(f"{what} got an answer with another number", line.cycle)
        if (got := packets[0][wire.NUMBER_BYTES]) != status:
            raise Violation(f"{what} got the status {got:#x}, expected {status:#x}", line.cycle)
        return packets[0][wire.HEADER_BYTES :]

    def _events(self, cycles: dict[str, list[int]], answers: dict[str, Any]) -> dict[str, Events]:
        interface = self._interface
        results = wire.unpacked(result_layout(interface), bytes(answers["m_axis"]))
        replies = wire.unpacked(self._reply, bytes(answers["m_ctrl"]))
        values = {
            "m_axis": {"tdata": results["value"], "tlast": results["last"], "tuser": results["flags"]},
            "m_ctrl": {"tdata": replies["value"], "tuser": replies["refused"]},
        }
        events = {}
        for channel in self.channels:
            columns = {name: column(each, channel.fields[name]) for name, each in values.get(channel.name, {}).items()}
            events[channel.name] = Events(clocks(cycles[channel.name]), columns, offered=clocks(cycles[channel.name]))
        return events
