"""A host that reads, pulses and programs one live tile in ngspice, through its pins alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from htmtwin.analog.corners import Corner
from htmtwin.analog.crossbar.benches import (
    CLEAR,
    EDGE_S,
    IDLE,
    Phase,
    codes_in,
    conductances_in,
    host_bench,
    input_pins,
    load_phase,
    rails_v,
    read_phases,
    write_phases,
)
from htmtwin.analog.crossbar.chip import Chip
from htmtwin.analog.crossbar.periphery import WRITES
from htmtwin.analog.crossbar.plan import CLEAR_CLOCKS, LOGIC_CLOCK_S, ZERO_CLOCKS
from htmtwin.analog.crossbar.scatter import Scatter
from htmtwin.analog.crossbar.tile import SIDES, Tile
from htmtwin.analog.crossbar.write_verify import NEAREST_END, Pair, longest_pulses, program
from htmtwin.analog.spice import Stepper, stepping
from htmtwin.arrays import Floats, Ints

LONG_CLOCKS, LONG_STEPS = 16, 24  # once the lines have settled, so long a pulse is simulated in long steps
EDGE_STEPS, ERASE_STEPS = 20, 8


class Host:
    """`pulses` counts the writes."""

    def __init__(self, chip: Chip, tile: Tile, corner: Corner, stepper: Stepper, scatter: Scatter) -> None:
        self.plan, self.tile, self.corner, self.stepper = chip.plan, tile, corner, stepper
        self.scatter, self.pulses = scatter, 0
        self._phase, self._rows = CLEAR, set[int]()

    def read(self, rows: Sequence[int], *, verifying: bool = False) -> Ints:
        """Each class's code, with the devices' spread. Only a verifying read has read noise too."""
        return codes_in(self.plan, self.tile, self._read(rows, verifying, scattered=True), self.corner)

    def measure(self, *, scattered: bool = False) -> Floats:
        """Every drawn device's conductance, shaped (rows, 2, classes), as a probe station would find it."""
        volts = self._read(self.tile.rows, False, scattered)
        return np.stack([conductances_in(self.plan, self.tile, row, volts) for row in self.tile.rows])

    def write(self, write: str, classes: Sequence[int], rows: Sequence[int], pulses: float = 1.0) -> None:
        """One pulse, as long as `pulses` nominal ones."""
        self.pulses += 1
        self.scatter.pulsed(write, classes, rows)
        self._load(rows)
        for phase in write_phases(write, classes):
            self._hold(phase, pulses * self.plan.device.pulse_s if write in phase else self.plan.clock_s)
        self._hold(IDLE, self.plan.clock_s)

    def erase(self) -> None:
        """Reset every drawn device. A window such as Joglekar's traps one that is driven far past its end."""
        plan, tile, longest = self.plan, self.tile, longest_pulses(self.plan)
        if not plan.device.spice:
            for side in SIDES:
                self.write(f"reset_{side}", tile.classes, tile.rows, longest)
            return
        for _ in range(ERASE_STEPS):
            high = self.measure() > plan.g_min + NEAREST_END * plan.g_span
            if not high.any():
                return
            for row, half in np.argwhere(high.any(axis=2)).tolist():
                classes = np.compress(high[row, half], tile.classes).tolist()
                self.write(f"reset_{SIDES[half]}", classes, [tile.rows[row]], max(1, longest / ERASE_STEPS))

    def program(self, row: int, pairs: Sequence[Pair]) -> list[bool]:
        """Write and verify an erased row, with a pair for each class. Gives which were accepted."""

        def write(place: int, write: str, pulses: float) -> None:
            self.write(write, [self.tile.classes[place]], [row], pulses)

        return program(self.plan, pairs, lambda: self.read([row], verifying=True), write)

    def _load(self, rows: Sequence[int]) -> None:
        if set(rows) != self._rows:
            self._hold(CLEAR, CLEAR_CLOCKS * LOGIC_CLOCK_S)
            for row in rows:
                self._hold(load_phase(self.plan, self.tile, row), LOGIC_CLOCK_S)
            self._rows = set(rows)

    def _read(self, rows: Sequence[int], verifying: bool, scattered: bool) -> dict[str, float]:
        self._load(rows)
        phases = [phase | {"fine"} if verifying else phase for phase in read_phases(self.plan)]
        sizes: dict[str, float] = {}
        clock_s = self.plan.verify_clock_s if verifying else self.plan.clock_s
        volts = self._hold(phases[0], ZERO_CLOCKS * clock_s)
        # The devices have shown their noiseless conductances by now, and no bit is decided yet.
        for row in rows if scattered else ():
            smooth = conductances_in(self.plan, self.tile, row, volts)
            sizes |= self.scatter.volts(row, self.scatter.offsets(row, smooth, read_noise=verifying))
        self.stepper.drive(sizes, EDGE_S)
        for phase in phases[ZERO_CLOCKS:]:
            volts = self._hold(phase, clock_s)
        self.stepper.drive(dict.fromkeys(sizes, 0), EDGE_S)
        self._hold(IDLE, self.plan.clock_s / 2)
        return volts

    def _hold(self, phase: Phase, seconds: float) -> dict[str, float]:
        high_v = rails_v(self.plan, self.corner)["vdd"]
        changed = set(input_pins(self.plan, [self.tile])) & (phase ^ self._phase)
        self.stepper.drive({pin: high_v * (pin in phase) for pin in changed}, EDGE_S)
        self._phase = phase
        if self.plan.device.spice and not changed.isdisjoint(WRITES):
            # In one long step over a pulse's edge, a steep device can throw Newton's method into a latch's other state.
            edge_s = min(4 * EDGE_S, seconds / 2)
            self.stepper.coast(edge_s, EDGE_STEPS, edge_s / EDGE_STEPS)
            seconds -= edge_s
        if seconds < LONG_CLOCKS * self.plan.clock_s:
            return self.stepper.advance(self.stepper.time + seconds)
        self.stepper.advance(self.stepper.time + self.plan.clock_s)
        return self.stepper.coast(seconds - self.plan.clock_s, LONG_STEPS, self.plan.clock_s / 8)


@contextmanager
def hosting(chip: Chip, tile: Tile, corner: Corner) -> Iterator[Host]:
    """Start ngspice, in this process, on a live tile."""
    scatter = Scatter(chip, tile)
    with stepping(scatter.added_to(host_bench(chip, [tile], corner)), exact=True) as stepper:
        yield Host(chip, tile, corner, stepper, scatter)
