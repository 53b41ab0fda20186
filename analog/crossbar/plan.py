"""A crossbar's sizes, voltages and times, worked out from its device and process. Conductances are in siemens."""

import math
from dataclasses import dataclass
from functools import cached_property

from htmtwin.analog.process import GENERIC, Process
from htmtwin.design import RecognizerDesign
from htmtwin.design.device import Device
from htmtwin.errors import InputError
from htmtwin.kinds import circuit_of

MAX_ROWS = 256
GATE_HEADROOM_V, LEAST_HEADROOM_V = 2.5, 1.5
MIN_WIDTH_UM = 0.5
# The most that a transistor may add to the resistance that it switches.
SELECT_SHARE, REFERENCE_SHARE = 0.05, 0.02
LINE_SWITCH_CELLS = 20  # a line's switch is as wide as this many select transistors
DRAIN_FARADS_PER_UM = 1e-15
LOGIC_CLOCK_S = 5e-9  # of the pooler and the control, which load a row in each
ZERO_CLOCKS = 2  # of the tiles' own clocks, to wake and to store the comparators' offsets
CLEAR_CLOCKS = 2  # of the logic, to let go of the rows
# A decision takes a fixed time, and the time in which a step's current slews the second stage.
COMPARATOR_S, COMPARATOR_VOLT_S = 22e-9, 45e-12
SETTLING = 5  # time constants in a clock
# What the comparator resolves at every corner, after its offset is cancelled. The fast model holds only above it.
MIN_STEP_V = 0.8e-3
USUAL_ROWS = 8
MAX_PULSE_ERROR = 0.25


@dataclass(frozen=True)
class Plan:
    """Code bit b is row b % `rows` of tile b // `rows`. A device for which the fast model would not hold is refused."""

    design: RecognizerDesign
    device: Device
    process: Process = GENERIC

    def __post_init__(self) -> None:
        circuit_of(self.design)
        if self.design.matcher.kind != "sum":
            raise InputError(f"a crossbar adds counters, so it needs matcher.kind: sum, got {self.design.matcher.kind}")
        if self.device.learns_in_place and self.design.memory.kind != "corrective":
            raise InputError(
                f"{self.device.name} has pulses, so it learns in place, which only the corrective memory can; a "
                f"{self.design.memory.kind} memory is programmed, on a device such as rram"
            )
        if self.gate_v < (pulse_v := max(self.device.set_v, self.device.reset_v)) + LEAST_HEADROOM_V:
            raise InputError(
                f"{self.device.name}: its {pulse_v:g} V pulses need gates at {pulse_v + LEAST_HEADROOM_V:g} V to pass "
                f"the select transistors, but the max_gate_v of {self.process.name} is {self.process.max_gate_v:g}"
            )
        if self.least_step_v < MIN_STEP_V:
            raise self.too_fine(f"a converter step is {self.least_step_v * 1e3:.2f} mV")
        if self.device.learns_in_place and self.pulse_error(self.wire_drop) > MAX_PULSE_ERROR:
            raise InputError(
                f"{self.device.name}: the wires drop {self.wire_drop:.0%} of a pulse at the far row, so its step would "
                "depend on the row; lower array.wire_ohms or threshold_v"
            )

    def too_fine(self, finding: str) -> InputError:
        return InputError(
            f"{self.device.name}: {finding}, but the comparator needs {MIN_STEP_V * 1e3:g} mV; raise read_v or the "
            "ratio of g_max_us to g_min_us, or lower array.converter_bits or array.wire_ohms"
        )

    @property
    def rows(self) -> int:
        """A tile holds one pooling window, so that few of its rows are active at once."""
        return min(self.design.pooler.coincidences, MAX_ROWS)

    @property
    def tiles(self) -> int:
        return -(-self.design.code_bits // self.rows)

    @property
    def address_lines(self) -> tuple[int, int]:
        """The rows of a tile lie on a grid of so many low and high address lines."""
        low = 1 << ((self.rows - 1).bit_length() + 1) // 2
        return low, -(-self.rows // low)

    def address(self, row: int) -> tuple[int, int]:
        """The two lines that select a row. The high lines are numbered after the low ones."""
        low = self.address_lines[0]
        return row % low, low + row // low

    @property
    def classes(self) -> int:
        return self.design.classes

    @property
    def description(self) -> str:
        return f"{self.tiles} tile(s) of {self.rows} rows × {self.classes} pairs, with {self.bits}-bit converters."

    @property
    def g_min(self) -> float:
        return self.device.g_min_us * 1e-6

    @property
    def g_max(self) -> float:
        return self.device.g_max_us * 1e-6

    @property
    def g_mid(self) -> float:
        return (self.g_min + self.g_max) / 2

    @property
    def g_span(self) -> float:
        return self.g_max - self.g_min

    @property
    def bits(self) -> int:
        return self.device.array.converter_bits

    @property
    def zero_code(self) -> int:
        """The lowest code of a positive sum."""
        return 1 << (self.bits - 1)

    @property
    def g_full(self) -> float:
        """The converter reads from minus this to plus this."""
        return self.device.array.converter_range * self.g_span

    @property
    def g_step(self) -> float:
        return self.g_full / self.zero_code

    @property
    def g_fine(self) -> float:
        """The step of a verifying read."""
        return self.g_span / self.zero_code

    @property
    def g_references(self) -> tuple[float, ...]:
        """What the converter adds or takes away after each decision but the last."""
        return tuple(self.g_full / (2 << bit) for bit in range(self.bits - 1))

    @property
    def g_ballast(self) -> float:
        """From the sense line to both ends of the bridge, in halves, so that it settles even with no row on."""
        return self.g_full / 4

    @property
    def supply_v(self) -> float:
        return self.process.supply_v

    @property
    def gate_v(self) -> float:
        """The word lines' rail: a reset must pass through the select transistor."""
        return min(self.process.max_gate_v, max(self.device.set_v, self.device.reset_v) + GATE_HEADROOM_V)

    def thick_ohms(self, width_um: float, source_v: float) -> float:
        """Of a thick NMOS switch, with its gate at the gate rail."""
        return self.process.switch_ohm_um(True, self.gate_v, source_v, width_um) / width_um

    def thin_ohms(self, width_um: float, source_v: float) -> float:
        """Of a thin NMOS switch, with its gate at the supply."""
        return self.process.switch_ohm_um(False, self.supply_v, source_v, width_um) / width_um

    @cached_property
    def select_um(self) -> float:
        ohm_um = self.process.switch_ohm_um(True, self.gate_v, self.device.read_v)
        return max(MIN_WIDTH_UM, ohm_um * self.g_max / SELECT_SHARE)

    @property
    def select_ohms(self) -> float:
        return self.thick_ohms(self.select_um, self.device.read_v)

    @property
    def switch_um(self) -> float:
        return LINE_SWITCH_CELLS * self.select_um

    @property
    def switch_ohms(self) -> float:
        return self.thick_ohms(self.switch_um, self.device.read_v)

    def reference_um(self, conductance: float) -> float:
        ohm_um = self.process.switch_ohm_um(False, self.supply_v, self.device.read_v)
        return max(MIN_WIDTH_UM, ohm_um * conductance / REFERENCE_SHARE)

    @property
    def wire_drop(self) -> float:
        """The share of a pulse that the wires take from a middling device in the farthest row."""
        return 2 * self.rows * self.device.array.wire_ohms * self.g_mid

    def pulse_error(self, share: float) -> float:
        """The share by which a step changes if the pulse's voltage is off by `share`."""
        volts = min(self.device.set_v, self.device.reset_v)
        return share * volts / (volts - self.device.still_v)

    def write_rail_v(self, setting: bool) -> float:
        """The device's write voltage, and what the path drops at a middling conductance."""
        volts = self.device.set_v if setting else self.device.reset_v
        switches = 2 * sum(self.thick_ohms(self.switch_um, source_v) for source_v in (0, volts))
        select = self.thick_ohms(self.select_um, 0 if setting else volts)
        return volts * (1 + self.g_mid * (select + switches) + self.wire_drop / 2)

    def deciding_s(self, step_v: float) -> float:
        return COMPARATOR_S + COMPARATOR_VOLT_S / step_v

    @property
    def phase_clocks(self) -> int:
        """The logic clocks in one of the tiles': enough for the comparator, and for the sense line to settle."""
        array = self.device.array
        drains_um = 2 * self.rows * self.select_um + 5 * self.switch_um
        farads = self.rows * array.wire_farads + drains_um * DRAIN_FARADS_PER_UM
        ohms = 1 / (self.g_ballast + self.g_references[0]) + self.switch_ohms + self.rows * array.wire_ohms / 2
        deciding_s = self.deciding_s(self.step_v(min(USUAL_ROWS, self.rows)))
        return max(self.bits, math.ceil(max(deciding_s, SETTLING * ohms * farads) / LOGIC_CLOCK_S))

    @property
    def clock_s(self) -> float:
        return self.phase_clocks * LOGIC_CLOCK_S

    @property
    def verify_clock_s(self) -> float:
        """A tester's, for a fine read: less loads the sense line then, so it settles more slowly."""
        return max(2 * self.clock_s, self.deciding_s(self.least_step_v))

    @property
    def read_s(self) -> float:
        """How long the tiles are awake for an image. They all read at once, a bit in each clock."""
        return (ZERO_CLOCKS + self.bits) * self.clock_s

    def image_s(self, outline_pixels: int) -> float:
        """From one image to the next at full rate: a scan, which loads the rows, and then a read.

        It leaves out the few blank rows that a scan passes.
        """
        scan = max(outline_pixels + self.design.pooler.patch // 2, self.design.frame_beats)
        return (scan + CLEAR_CLOCKS) * LOGIC_CLOCK_S + self.read_s

    @property
    def least_step_v(self) -> float:
        """The smaller of a usual read's step, and that of a read that verifies one row."""
        fine_v = self.device.read_v * self.g_fine / (2 * self.g_mid + self.g_span + self.g_ballast)
        return min(self.step_v(min(USUAL_ROWS, self.rows)), fine_v)

    def step_v(self, active_rows: int) -> float:
        """What one step of the converter moves the sense line by at the last decision, with middling devices."""
        cells = 2 * active_rows * self.g_mid
        return self.device.read_v * self.g_step / (cells + self.g_full + self.g_ballast)
