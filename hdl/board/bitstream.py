"""A bitstream of `htm_uart` for the ULX3S board."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from amaranth.build import Platform
from amaranth.hdl import ClockSignal, Elaboratable, Instance, Module, Signal
from amaranth.lib import io
from amaranth.lib.cdc import FFSynchronizer
from amaranth_boards import ulx3s

from htmtwin.arrays import Ints
from htmtwin.design import PipelineDesign
from htmtwin.errors import InputError, suggestion
from htmtwin.hdl import yowasp
from htmtwin.hdl.board.top import UART_TOP, export_uart
from htmtwin.hdl.board.wire import CLOCK_HZ, DEFAULT_BAUD
from htmtwin.hdl.synth.flow import refuse_early, run_nextpnr
from htmtwin.hdl.synth.targets import RESOURCE_NAMES, TARGETS
from htmtwin.hdl.synth.workspace import workspace
from htmtwin.hdl.verilog.rams import for_yosys
from htmtwin.progress import announce

BOARDS = {
    "ulx3s-12f": (ulx3s.ULX3S_12F_Platform, TARGETS["ecp5-12k"]),
    "ulx3s-25f": (ulx3s.ULX3S_25F_Platform, TARGETS["ecp5-25k"]),
    "ulx3s-45f": (ulx3s.ULX3S_45F_Platform, TARGETS["ecp5-45k"]),
    "ulx3s-85f": (ulx3s.ULX3S_85F_Platform, TARGETS["ecp5-85k"]),
}
DEFAULT_BOARD = "ulx3s-25f"
SLOWEST_BAUD, FASTEST_BAUD = 9600, 3_000_000  # the latter leaves the receiver eight clocks a bit
RESET_CLOCKS = 15
# The board's FT231X divides 3 MHz by 1, by 1.5, or by any number of eighths from 2 up.
FTDI_HZ = 3_000_000
BAUD_TOLERANCE = 0.01

NAME = "htm_board"
OUTPUTS = (f"{UART_TOP}.v", f"{NAME}.lpf", "yosys.log", "nextpnr.log", f"{NAME}.bit")


@dataclass(frozen=True)
class Bitstream:
    """A built bitstream. `placed` gives the used and the available number of each kind of site.

    The 12F is the 25F's die, and nextpnr uses all of it; `beyond_rating` names what exceeds the 12F's data sheet.
    """

    board: str
    path: Path
    baud: int
    clock_mhz: float
    fmax_mhz: float
    placed: dict[str, tuple[int, int]]
    beyond_rating: list[str]


class Pins(Elaboratable):
    """Puts `htm_uart` on the board's USB serial port. It is reset at power-up and by the first fire button."""

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        uart = platform.request("uart", dir="-")
        m.submodules.rx = rx = io.Buffer("i", uart.rx)
        m.submodules.tx = tx = io.Buffer("o", uart.tx)
        m.submodules.button = button = io.Buffer("i", platform.request("button_fire", 0, dir="-"))
        # If this pin stays low for a few seconds, the ESP32's stock firmware loads another bitstream.
        m.submodules.wifi_gpio0 = wifi_gpio0 = io.Buffer("o", platform.request("esp32", dir="-").gpio0)
        m.d.comb += wifi_gpio0.o.eq(1)
        pressed, waited, reset = Signal(), Signal(range(RESET_CLOCKS + 1)), Signal(init=1)
        m.submodules.synchronizer = FFSynchronizer(button.i, pressed)
        m.d.sync += [waited.eq(waited + (waited != RESET_CLOCKS)), reset.eq(pressed | (waited != RESET_CLOCKS))]
        m.submodules.uart = Instance(UART_TOP, i_clk=ClockSignal(), i_rst=reset, i_rx=rx.i, o_tx=tx.o)
        return m


def check_baud(baud: int) -> None:
    """Refuse a rate that the board's USB serial chip cannot make."""
    if not SLOWEST_BAUD <= baud <= FASTEST_BAUD:
        raise InputError(f"the baud rate must be {SLOWEST_BAUD:,} to {FASTEST_BAUD:,}, got {baud:,}")
    rates = [8 * FTDI_HZ / eighths for eighths in (8, 12, *range(16, 8 * FTDI_HZ // SLOWEST_BAUD + 1))]
    if all(abs(rate / baud - 1) > BAUD_TOLERANCE for rate in rates):
        below, above = max(rate for rate in rates if rate < baud), min(rate for rate in rates if rate > baud)
        raise InputError(f"the board's FT231X cannot make {baud:,} baud; the nearest are {below:,.0f} and {above:,.0f}")


def build_bitstream(
    design: PipelineDesign,
    out: Path,
    state: Mapping[str, Ints] | None = None,
    *,
    board: str = DEFAULT_BOARD,
    baud: int = DEFAULT_BAUD,
    seed: int = 0,
) -> Bitstream:
    """Synthesize, place, route and pack a design that starts from `state`. One that misses the clock is not packed."""
    if (board := board.strip().lower()) not in BOARDS:
        raise InputError(f"there is no board '{board}'; {suggestion(board, BOARDS)}")
    check_baud(baud)
    platform, target = BOARDS[board]
    refuse_early(target, route=True)
    with workspace(out, OUTPUTS) as folder:
        verilog = export_uart(design, Fraction(CLOCK_HZ, baud), folder, state)
        platform().prepare(Pins(), NAME, debug_verilog=False).extract(folder)
        announce(f"Synthesizing for the {board}")
        script = (
            f"read_verilog {for_yosys(verilog)}",
            f"read_rtlil {NAME}.il",
            f"{target.synthesis} -top {NAME} -json {NAME}.json",
        )
        yowasp.yosys("\n".join(script), folder)

        announce("Placing and routing")
        files = ("--json", f"{NAME}.json", "--lpf", f"{NAME}.lpf", "--textcfg", f"{NAME}.config")
        report, placed = run_nextpnr(target, files, folder, CLOCK_HZ / 1e6, seed)
        fmax = min(clock["achieved"] for clock in report["fmax"].values())
        if fmax < CLOCK_HZ / 1e6:
            raise InputError(f"the design reaches {fmax:.1f} MHz, short of the board's {CLOCK_HZ / 1e6:g}; shrink it")
        yowasp.run("ecppack", "--compress", "--input", f"{NAME}.config", "--bit", f"{NAME}.bit", folder=folder)
    rated = {name: getattr(target.capacity, key) for key, name in RESOURCE_NAMES.items()}
    beyond = [name for name, most in rated.items() if placed[name][0] > most]
    return Bitstream(board, out / f"{NAME}.bit", baud, CLOCK_HZ / 1e6, round(fmax, 2), placed, beyond)
