"""A real serial port."""

import contextlib
import time
from collections.abc import Iterator

import serial

from htmtwin.board.link import LinkError
from htmtwin.hdl.board.wire import BITS_A_BYTE, CLOCK_HZ, DEFAULT_BAUD

# For the USB adapter's buffering and the host's scheduler.
SLACK_SECONDS = 1.0
POLL_SECONDS = 0.05


class SerialLine:
    """A `Line` over an open pyserial port."""

    def __init__(self, port: serial.Serial) -> None:
        self._port, self.name = port, str(port.port)

    def exchange(self, request: bytes, answer_bytes: int, clocks: int) -> Iterator[bytes]:
        port = self._port
        seconds = (len(request) + answer_bytes) * BITS_A_BYTE / port.baudrate + clocks / CLOCK_HZ + SLACK_SECONDS
        try:
            port.write(request)
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                yield port.read(max(1, port.in_waiting))
        except OSError as error:
            raise LinkError(f"{self.name} stopped working: {error}") from None


@contextlib.contextmanager
def open_serial(name: str, baud: int = DEFAULT_BAUD) -> Iterator[SerialLine]:
    """Open a port such as /dev/ttyUSB0 or COM3 for this program alone."""
    try:
        port = serial.Serial(name, baud, timeout=POLL_SECONDS, write_timeout=60, exclusive=True)
    except (OSError, ValueError) as error:
        raise LinkError(f"cannot use the serial port {name}: {error}") from None
    with port:
        yield SerialLine(port)
