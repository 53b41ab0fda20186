"""What the register block must answer, by the register map and the results that it has given."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from htmtwin.hdl.axi.block import OKAY, SLVERR
from htmtwin.hdl.axi.registers import Register
from htmtwin.hdl.interface import MALFORMED, Flag, Operation
from htmtwin.sim.bench.protocol import Events
from htmtwin.sim.wrappers.base import Violation
from htmtwin.sim.wrappers.script import Access, Role, lane_bits

# `irq` may follow the registers by this many clocks.
IRQ_CLOCKS = 6
_MOVED_BY_FRAMES = ("events", "trained", "matched", "malformed", "winner")
_RESPONSES = ("OKAY", "EXOKAY", "SLVERR", "DECERR")


class Response(NamedTuple):
    """An access that was answered at `cycle`. A write's address and data had both been taken at `asked`."""

    access: Access
    asked: int
    cycle: int
    code: int
    data: int


class Reply(NamedTuple):
    cycle: int
    value: int
    refused: int


class RegisterModel:
    """The registers from a reset on. The results themselves are the scoreboard's to judge."""

    def __init__(self, registers: Mapping[str, Register], state_bits: int) -> None:
        self._registers, self._value_mask = registers, (1 << state_bits) - 1
        self.values = {name: each.reset for name, each in registers.items()}
        self._masks: dict[str, int] = {name: (1 << each.layout.size) - 1 for name, each in registers.items()}
        self._status, self._events = (
            {each.name: 1 << low for each, low in registers[name].placed} for name in ("status", "events")
        )
        self._unknown_data = self._irq = self._changed_at = 0
        self._running = self._meddled = False

    def follow(self, responses: Iterable[Response], results: Sequence[tuple[int, int]], irq: Events) -> Iterator[Reply]:
        """Give the replies to the commands, or raise `Violation`. `results` are each frame's flags and last value."""
        counted, levels = 0, [self._irq, *irq.numbers("data").tolist()]
        self._irq = levels[-1]
        for response in responses:
            access = response.access
            if access.settled is not None and access.settled > counted:
                for flags, value in results[counted : access.settled]:
                    self._count(flags, value)
                counted = access.settled
            wanted = SLVERR if access.role == Role.REFUSED else OKAY
            if response.code != wanted and (access.role, response.code) != (Role.MEDDLE, SLVERR):
                raise Violation(
                    f"{access} got {_RESPONSES[response.code]}, expected {_RESPONSES[wanted]}", response.cycle
                )
            if access.data is not None:
                self._write(response)
            elif response.code == OKAY and (reply := self._read(response)):
                yield reply
            if access.data is not None or access.mask:
                self._changed_at = max(self._changed_at, response.cycle)
            elif access.settled is not None and not self._running and response.cycle >= self._changed_at + IRQ_CLOCKS:
                self._check_irq(levels[np.searchsorted(irq.cycles, response.cycle, "right")], response.cycle)

    def _count(self, flags: int, value: int) -> None:
        values, kind = self.values, "malformed" if flags & MALFORMED else "trained" if flags else "matched"
        values[kind] = (values[kind] + 1) & self._masks[kind]
        if kind == "matched":
            values["winner"] = value & self._masks["winner"]
        raised = [str(flag.name).lower() for flag in Flag(flags & MALFORMED)]
        raised += ["alarm", *["saturated"] * (kind == "trained")] * (value != 0)
        values["events"] |= sum(self._events.get(name, 0) for name in (*raised, "result"))

    def _write(self, response: Response) -> None:
        access, name = response.access, response.access.register.name
        if response.cycle <= response.asked:
            raise Violation(f"{access} was answered before its address and data had both been taken", response.cycle)
        self._running |= access.role == Role.START
        self._meddled = access.role == Role.MEDDLE and response.code == OKAY
        if response.code != OKAY or access.role == Role.WORD:
            return
        lanes = lane_bits(access.strobes) & self._masks[name]
        written = (access.data or 0) & lanes
        self.values[name] = self.values[name] & ~written if name == "events" else self.values[name] & ~lanes | written
        self._unknown_data &= ~lanes if name == "data" else -1

    def _read(self, response: Response) -> Reply | None:
        access, name, values = response.access, response.access.register.name, self.values
        if self._meddled and response.data & self._status["busy"]:
            raise Violation("a write to ADDRESS or DATA while BUSY got OKAY, expected SLVERR", response.cycle)
        self._meddled, reply, status = False, None, self._status
        if access.role == Role.DONE:
            refused = int(response.data & status["refused"] != 0)
            values["status"] = status["idle"] | status["refused"] * refused
            values["events"] |= self._events["refused"] * refused
            self._running = False
            reply = Reply(response.cycle, 0, refused) if refused or values["command"] != Operation.READ else None
        elif access.role == Role.VALUE and not values["status"] & status["refused"]:
            values["data"], self._unknown_data = response.data, ~self._value_mask
            reply = Reply(response.cycle, response.data & self._value_mask, 0)
        expected, known = values[name], self._known(access)
        if access.role == Role.MID_FRAME:
            expected, known = expected & ~status["idle"], known | status["idle"]
        if wrong := (response.data ^ expected) & known:
            raise Violation(_difference(access.register, wrong, response.data, expected), response.cycle)
        return reply

    def _known(self, access: Access) -> int:
        """The bits of a register that this read must find as they are here."""
        name, status = access.register.name, self._status
        if name == "stream":
            return 0
        if name == "data":
            return ~self._unknown_data
        if name != "status":
            return ~self._masks[name] if name in _MOVED_BY_FRAMES and access.settled is None else -1
        known = ~self._masks[name] | (0 if self._running else status["busy"] | status["refused"])
        if not self.values["control"] >> self._registers["control"].layout["manual"].offset & 1:
            known |= status["room"] | status["result"]
        return known if access.settled is None else known | status["idle"] | status["result"]

    def _check_irq(self, level: int, cycle: int) -> None:
        events, enabled = self.values["events"], self.values["irq_enable"]
        if level != bool(events & enabled):
            raise Violation(f"irq was {level} with EVENTS at {events:#04x} and IRQ_ENABLE at {enabled:#04x}", cycle)


def _difference(register: Register, wrong: int, actual: int, expected: int) -> str:
    name, low, mask = register.name, 0, -1
    for each, at in reversed(register.placed) if len(register.fields) > 1 else ():
        if wrong >> at & (1 << each.width) - 1:
            name, low, mask = f"{register.name}.{each.name}", at, (1 << each.width) - 1
    actual, expected = actual >> low & mask, expected >> low & mask
    shown = "#x" if max(actual, expected) > 255 else "d"
    return f"{name.upper()} read {actual:{shown}}, expected {expected:{shown}}"
