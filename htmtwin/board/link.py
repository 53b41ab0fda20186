"""Exchanging packets with a board, so that each runs exactly once or the host is told."""

import secrets
from collections.abc import Iterable
from typing import Protocol

from htmtwin.errors import InputError
from htmtwin.hdl.board.wire import (
    CRC_BYTES,
    HEADER_BYTES,
    NUMBER_BYTES,
    Kind,
    Status,
    framed,
    whole_packets,
)

ATTEMPTS = 4


class LinkError(InputError):
    """The board did not answer as it should."""


class Line(Protocol):
    """A serial line with a board at its other end."""

    name: str

    def exchange(self, request: bytes, answer_bytes: int, clocks: int) -> Iterable[bytes]:
        """Send `request`, and give what comes back for as long as it may take to work `clocks` and send an answer."""


class Link:
    """Sends a packet again when no whole answer comes, up to `attempts` times in all. `retries` counts those."""

    def __init__(self, line: Line, attempts: int = ATTEMPTS) -> None:
        self.line, self.retries = line, 0
        # From a random start, so that no other host's packets or answers pass for ours.
        self._attempts, self._number = attempts, secrets.randbits(8 * NUMBER_BYTES)
        self._failed = False

    def ask(self, kind: Kind, records: bytes, answer_bytes: int, clocks: int, *, repeatable: bool) -> bytes | None:
        """The records that answer these. None says that a packet that is not `repeatable` ran, but its answer was lost.

        After an error nothing more is sent, since what the board did with the last packet is not known.
        """
        if self._failed:
            raise LinkError(f"the link to {self.line.name} has failed; connect again")
        self._failed = True
        for _ in range(self._attempts):
            self._number = (self._number + 1) % (1 << 8 * NUMBER_BYTES)
            status, answer = self._send(kind, records, answer_bytes, clocks)
            if status == Status.REPEATED and repeatable:
                continue
            if status not in (Status.DONE, Status.REPEATED):
                raise LinkError(
                    f"the board on {self.line.name} was reset, or another program has used it, since we began"
                )
            if status == Status.DONE and len(answer) != answer_bytes:
                raise LinkError(f"the board on {self.line.name} answered with {len(answer)} bytes, not {answer_bytes}")
            self._failed = False
            return answer if status == Status.DONE else None
        raise LinkError(f"answers from {self.line.name} keep getting lost; check the cable, or use a lower baud rate")

    def _send(self, kind: Kind, records: bytes, answer_bytes: int, clocks: int) -> tuple[int, bytes]:
        number = self._number.to_bytes(NUMBER_BYTES, "little")
        request = framed(number + bytes([kind]) + records)
        longest_answer = 2 * (HEADER_BYTES + answer_bytes + CRC_BYTES + 1)
        for attempt in range(self._attempts):
            self.retries += attempt > 0
            for packet in whole_packets(self.line.exchange(request, longest_answer, clocks)):
                # Anything else is a late answer to an earlier packet, or our own packet echoed.
                if packet.startswith(number) and packet[NUMBER_BYTES] in tuple(Status):
                    return packet[NUMBER_BYTES], packet[HEADER_BYTES:]
        advice = (
            "check the port, the baud rate and that the bitstream is loaded"
            if kind == Kind.HELLO
            else "check the cable"
        )
        raise LinkError(f"no whole answer from {self.line.name} in {self._attempts} attempt(s); {advice}")
