"""Talking to a bench that runs in a simulator's process."""

import contextlib
import json
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from htmtwin.errors import InputError
from htmtwin.hdl.interface import Interface
from htmtwin.sim.protocol import SOCKET_VARIABLE, Burst, Channel, Fault, Log, receive_message, send_message
from htmtwin.tools import child_process

# A bench reports several times a second, so this much silence means that simulated time has stopped.
SILENCE_SECONDS = 60.0
LOADING_SECONDS = 600.0
SOCKET_BUFFER_BYTES = 1 << 22


def channels_of(interface: Interface) -> list[Channel]:
    """The channels of `htm_top`."""
    streams = [
        Channel(
            stream.name,
            "source" if stream.is_input else "sink",
            {name: bits for name, (bits, _) in stream.fields.items()},
        )
        for stream in interface.streams
    ]
    taps = [
        Channel(trace.name, "tap", {"valid": 1, "done": 1, "data": trace.ports[-1].width}) for trace in interface.traces
    ]
    return streams + taps


def find_top(verilog: Path, top: str) -> str:
    """The one module in a file whose name is `top`, with or without a prefix."""
    found = set(re.findall(rf"^\s*module\s+((?:\w+_)?{top})\b", verilog.read_text("latin-1"), re.MULTILINE))
    if top not in found and len(found) != 1:
        raise InputError(f"{verilog} must have one module named {top}, with or without a prefix; it has {len(found)}")
    return top if top in found else found.pop()


def check_ports(widths: Mapping[str, int], channels: Sequence[Channel], top: str) -> None:
    """Refuse a module that lacks a port of the design's, or has it at another width."""
    wanted = {"clk": 1, "rst": 1} | {name: width for channel in channels for name, width in channel.ports.items()}
    for name, width in wanted.items():
        if name not in widths:
            raise InputError(f"module {top} has no port {name}; `htmtwin verilog` writes the port table of a design")
        if widths[name] != width:
            raise InputError(f"port {name} of {top} is {widths[name]} bits wide, but this design needs {width}")


class Session:
    """One running simulation. After a fault it is over, and every further burst gives an empty log."""

    def __init__(self, link: socket.socket, channels: Sequence[Channel], output: IO[bytes]) -> None:
        self._link, self._channels, self._output = link, channels, output
        self._fault: Fault | None = None
        self._seen = 0

    def play(self, burst: Burst, on_progress: Callable[[int], object] = lambda packets: None) -> Log:
        """Run a burst. `on_progress` hears now and then how many packets have come back."""
        if self._fault:
            return Log.empty(self._channels, self._fault)
        try:
            send_message(self._link, burst.encode(self._channels))
            while len(parts := receive_message(self._link)) == 1:
                on_progress(int(parts[0].view("<i8")[0]))
            log = Log.decode(parts, self._channels)
        except TimeoutError:
            stuck = f"simulated time stood still for {SILENCE_SECONDS:.0f} s, as in a combinational loop"
            log = Log.empty(self._channels, Fault("stopped", None, detail=stuck))
        except (EOFError, ConnectionError):
            ended = f"the simulation ended early, as after $finish; its last words:\n{_tail(self._output)}"
            log = Log.empty(self._channels, Fault("stopped", None, detail=ended))
        if log.fault is None and (complaint := self._complaint()):
            log = replace(log, fault=Fault("stopped", None, detail=f"the design reported '{complaint}'"))
        self._fault = log.fault
        return log

    def _complaint(self) -> str | None:
        """Icarus prints a `$error` or a failed assertion, and carries on."""
        printed = os.pread(self._output.fileno(), os.fstat(self._output.fileno()).st_size - self._seen, self._seen)
        self._seen += len(printed)
        found = re.search(rb"^(ERROR|FATAL): .*", printed, re.MULTILINE)
        return found[0].decode(errors="replace") if found else None


@dataclass(frozen=True)
class Simulator:
    """A built simulation, which can be started any number of times. `waves` is where it dumps its waveform."""

    top: str
    channels: Sequence[Channel]
    command: Sequence[str | Path]
    environment: Mapping[str, str] = field(repr=False)
    folder: Path
    waves: Path | None = None

    @contextlib.contextmanager
    def start(self) -> Iterator[Session]:
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER_BYTES)
        environment = {**self.environment, SOCKET_VARIABLE: str(theirs.fileno())}
        with ours, theirs, tempfile.TemporaryFile() as output:
            options = {"env": environment, "cwd": self.folder, "stdout": output, "stderr": subprocess.STDOUT}
            with child_process(self.command, pass_fds=[theirs.fileno()], **options) as process:
                theirs.close()
                ours.settimeout(LOADING_SECONDS)
                try:
                    widths = json.loads(receive_message(ours)[0].tobytes())
                except (EOFError, TimeoutError):
                    raise InputError(f"the simulation of {self.top} did not start:\n{_tail(output)}") from None
                check_ports(widths, self.channels, self.top)
                ours.settimeout(SILENCE_SECONDS)
                yield Session(ours, self.channels, output)
                ours.close()
                if self.waves:  # it must close the file itself
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(SILENCE_SECONDS)


def _tail(output: IO[bytes], length: int = 1500) -> str:
    output.seek(max(0, output.seek(0, 2) - length))
    return output.read().decode(errors="replace")
