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
from typing import IO, Any

from htmtwin.errors import InputError
from htmtwin.sim.bench.protocol import (
    CLOCK_NS,
    SOCKET_VARIABLE,
    Burst,
    Channel,
    Fault,
    Log,
    channels_present,
    receive_message,
    send_message,
)
from htmtwin.tools import child_process

# A bench reports several times a second, so this much silence means that simulated time has stopped.
SILENCE_SECONDS = 60.0
LOADING_SECONDS = 600.0
STOOD_STILL = "simulated time stood still"
SOCKET_BUFFER_BYTES = 1 << 22
_COMPLAINT = re.compile(
    r"(?P<text>^(?:ERROR|FATAL): .*|(?:ERROR|FATAL|%Error|%Fatal): .+:\d+: .*)(?:\s+Time: (?P<picoseconds>\d+))?",
    re.MULTILINE,
)


def check_ports(widths: Mapping[str, int], channels: Sequence[Channel], top: str) -> None:
    """Refuse a module that lacks a port of these channels, or has it at another width."""
    present = channels_present(channels, widths)
    wanted = {"clk": 1, "rst": 1} | {name: width for channel in present for name, width in channel.ports.items()}
    require_ports(widths, wanted, top)


def require_ports(widths: Mapping[str, int], wanted: Mapping[str, int], top: str) -> None:
    for name, width in wanted.items():
        if name not in widths:
            advice = f"`htmtwin verilog` writes the port table of a design, `--port {name}=NAME` gives your name for it"
            if name.startswith(("trace_", "s_ctrl", "m_ctrl")):
                advice += ", and `--stages score winner` needs only the pixel and result streams"
            raise InputError(f"module {top} has no port {name}; {advice}")
        if widths[name] != width:
            advice = "; a DMA's streams need --stream-bits" * ("s_axil_awvalid" in wanted and name.endswith("_tdata"))
            raise InputError(f"port {name} of {top} is {widths[name]} bits wide, but this design needs {width}{advice}")


class Session:
    """One running simulation. After a fault it is over, and every further burst gives an empty log."""

    def __init__(self, link: socket.socket, channels: Sequence[Channel], output: IO[bytes]) -> None:
        self._link, self.channels, self._output = link, channels, output
        self._fault: Fault | None = None
        self._seen = 0

    def play(self, burst: Burst, on_progress: Callable[[int], object] = lambda packets: None) -> Log:
        """Run a burst. `on_progress` hears now and then how many packets have come back."""
        self.begin(burst)
        return self.finish(on_progress)

    def begin(self, burst: Burst) -> None:
        """Start a burst, and leave it running until `finish`."""
        if not self._fault:
            with contextlib.suppress(TimeoutError, ConnectionError):  # `finish` meets the same, and says so
                send_message(self._link, burst.encode(self.channels))

    def finish(self, on_progress: Callable[[int], object] = lambda packets: None) -> Log:
        if self._fault:
            return Log.empty(self.channels, self._fault)
        try:
            while len(parts := receive_message(self._link)) == 1:
                on_progress(int(parts[0].view("<i8")[0]))
            log = Log.decode(parts, self.channels)
        except TimeoutError:
            stuck = f"{STOOD_STILL} for {SILENCE_SECONDS:.0f} s, as in a combinational loop"
            log = Log.empty(self.channels, Fault("stopped", None, detail=stuck))
        except (EOFError, ConnectionError):
            ended = f"the simulation ended early, as after $finish; its last words:\n{_tail(self._output)}"
            log = Log.empty(self.channels, Fault("stopped", None, detail=ended))
        if (log.fault is None or log.fault.kind == "stopped") and (complaint := self._complaint(log)):
            log = replace(log, fault=complaint)
        self._fault = log.fault
        return log

    def forget_fault(self) -> None:
        """Go on after a fault, in a simulation that the next burst puts back into an earlier state."""
        self._fault = None

    def _complaint(self, log: Log) -> Fault | None:
        """A `$error` or a failed assertion. Icarus only prints it, even in the middle of a line, and carries on."""
        printed = os.pread(self._output.fileno(), os.fstat(self._output.fileno()).st_size - self._seen, self._seen)
        self._seen += len(printed)
        if not (found := _COMPLAINT.search(printed.decode(errors="replace"))):
            return None
        printed_at = int(found["picoseconds"] or -1) // (1000 * CLOCK_NS)
        cycle = printed_at if log.start <= printed_at <= log.end else log.fault.cycle if log.fault else None
        return Fault("stopped", cycle, detail=f"the design reported '{found['text']}'")


@dataclass(frozen=True)
class Simulator:
    """A built simulation, which can be started any number of times. `waves` is where it dumps its waveform.

    `adapt` may put something that plays bursts in front of each session.
    """

    top: str
    channels: Sequence[Channel]
    command: Sequence[str | Path]
    environment: Mapping[str, str] = field(repr=False)
    folder: Path
    waves: Path | None = None
    adapt: Callable[[Session], Any] = lambda session: session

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
                yield self.adapt(Session(ours, channels_present(self.channels, widths), output))
                ours.close()
                if self.waves:  # it must close the file itself
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(SILENCE_SECONDS)


def _tail(output: IO[bytes], length: int = 1500) -> str:
    output.seek(max(0, output.seek(0, 2) - length))
    return output.read().decode(errors="replace")
