"""A serial line to the pins of a simulated `htm_uart`."""

import contextlib
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from htmtwin.arrays import Bytes, Ints
from htmtwin.errors import InputError
from htmtwin.hdl.board.top import UART_TOP
from htmtwin.hdl.board.wire import BITS_A_BYTE
from htmtwin.sim.bench.icarus import build_icarus
from htmtwin.sim.bench.protocol import Burst, Channel, Log
from htmtwin.sim.bench.simulator import Session, Simulator
from htmtwin.sim.bench.verilator import build_fast

# The fewest at which the receiver works, since every clock has to be simulated.
CLOCKS_A_BIT = Fraction(4)
LISTENING_BYTES = 16, 512  # the first stretch of listening, and the longest

CHANNELS = (Channel("s_rx", "source", {"tdata": 1}), Channel("tx", "tap", {"valid": 1, "done": 1, "data": 1}))


def pins_verilog(name: str, inner: str) -> str:
    """A module with the ports of `CHANNELS` around an `htm_uart`."""
    return f"""module {name}(
  input wire clk, input wire rst, input wire s_rx_tvalid, output wire s_rx_tready, input wire s_rx_tdata,
  output wire tx_valid, output wire tx_done, output wire tx_data);
  {inner} dut(.clk(clk), .rst(rst), .rx(s_rx_tvalid ? s_rx_tdata : 1'b1), .tx(tx_data));
  assign {{s_rx_tready, tx_valid, tx_done}} = 3'b110;
endmodule
"""


class SimulatedLine:
    """Drives `rx` and samples `tx` on every clock, as a host's UART whose bits last `clocks_a_bit` would."""

    name = "the simulated board"

    def __init__(self, session: Session, clocks_a_bit: float) -> None:
        self._session, self.clocks_a_bit = session, clocks_a_bit
        self.reset()

    def reset(self, cycles: int = 2) -> None:
        """Pulse `rst`, and let a byte's time pass, in which the receiver may finish one that the reset has cut."""
        self._samples: Ints = np.ones(1, dtype=np.uint8)
        self._play(Burst(reset_cycles=cycles, settle=int((BITS_A_BYTE + 1) * self.clocks_a_bit)))

    def exchange(self, request: bytes, answer_bytes: int, clocks: int) -> Iterator[bytes]:
        """As `htmtwin.board.link.Line` has it, in simulated time."""
        yield self.send(request)
        byte_clocks = int((BITS_A_BYTE + 1) * self.clocks_a_bit)
        left, stretch = clocks + 3 * len(request) + (answer_bytes + 2) * byte_clocks, LISTENING_BYTES[0]
        while left > 0:
            yield self.listen(stretch * byte_clocks)
            left, stretch = left - stretch * byte_clocks, min(2 * stretch, LISTENING_BYTES[1])

    def send(self, request: bytes) -> bytes:
        bits = np.unpackbits(np.frombuffer(request, np.uint8)[:, None], axis=1, bitorder="little")
        bits = np.pad(bits, ((0, 0), (1, 1)), constant_values=((0, 0), (0, 1))).ravel()
        return self.drive(bits[(np.arange(int(len(bits) * self.clocks_a_bit)) / self.clocks_a_bit).astype(int)])

    def listen(self, clocks: int) -> bytes:
        return self._play(Burst(settle=clocks))

    def drive(self, levels: Bytes) -> bytes:
        """Put a level on `rx` for each clock, and give the bytes that `tx` finished meanwhile."""
        return self._play(Burst({"s_rx": {"tdata": levels[:, None]}}))

    def _run(self, burst: Burst) -> Log:
        log = self._session.play(burst)
        if log.fault:
            raise InputError(f"the simulation of the board stopped ({log.fault.kind}): {log.fault.detail}")
        return log

    def _play(self, burst: Burst) -> bytes:
        samples = np.append(self._samples, self._run(burst).events["tx"].numbers("data"))
        middles = ((np.arange(BITS_A_BYTE) + 0.5) * self.clocks_a_bit).astype(int)
        starts, free, unfinished = [], 0, len(samples)
        for edge in (np.flatnonzero(samples[:-1] > samples[1:]) + 1).tolist():
            if edge < free:
                continue
            if edge + middles[-1] >= len(samples):
                unfinished = edge
                break
            starts.append(edge)
            free = edge + middles[-1]
        self._samples = samples[unfinished - 1 :]
        bits = samples[np.array(starts, dtype=int)[:, None] + middles]
        return np.packbits(bits[bits[:, -1] == 1, 1:-1], axis=1, bitorder="little").tobytes()


def build_pins(verilog: Path, scratch: Path, simulator: str = "fast") -> Simulator:
    """A simulation of an htm_uart.v, for `SimulatedLine`."""
    pins = scratch / "pins.v"
    pins.write_text(pins_verilog("htm_uart_pins", UART_TOP))
    build = build_fast if simulator == "fast" else build_icarus
    return build([verilog, pins], "htm_uart_pins", CHANNELS, scratch)


@contextlib.contextmanager
def simulated_line(
    verilog: Path, simulator: str = "fast", clocks_a_bit: float = float(CLOCKS_A_BIT)
) -> Iterator[SimulatedLine]:
    """Start a simulation of an htm_uart.v, and connect to its pins."""
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as scratch:
        with build_pins(verilog, Path(scratch), simulator).start() as session:
            yield SimulatedLine(session, clocks_a_bit)
