"""A host that reads, pulses and programs one live tile in ngspice, through its pins alone."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from htmtwin.analog.corners import Corner
from htmtwin.analog.crossbar.benches import (
    EDGE_S,
    IDLE,
    Phase,
    codes_in,
    conductances_in,
    host_bench,
    input_pins,
    rails_v,
    read_phases,
    write_phases,
)
from htmtwin.analog.crossbar.chip import Chip
from htmtwin.analog.crossbar.tile import Tile
from htmtwin.analog.spice import Stepper, stepping
from htmtwin.arrays import Floats, Ints

ACCEPTED_STEPS = 0.75  # of the converter's fine step
MOST_TRIES = 24
LONGEST_PULSES, SHORTEST_PULSES = 40, 0.02


class Host:
    """`pulses` counts the writes."""

    def __init__(self, chip: Chip, tile: Tile, corner: Corner, stepper: Stepper) -> None:
        self.plan, self.tile, self.corner, self.stepper = chip.plan, tile, corner, stepper
        self.pulses = 0
        self._phase = IDLE

    def read(self, rows: Iterable[int], *, verifying: bool = False) -> Ints:
        """Each class's code."""
        return codes_in(self.plan, self.tile, self._read(rows, verifying), self.corner)

    def measure(self) -> Floats:
        """Every drawn device's conductance, shaped (rows, 2, classes), as a probe station would find it."""
        volts = self._read(self.tile.rows, False)
        return np.stack([conductances_in(self.plan, self.tile, row, volts) for row in self.tile.rows])

    def write(self, write: str, classes: Iterable[int], rows: Iterable[int], pulses: float = 1.0) -> None:
        """One pulse, as long as `pulses` nominal ones."""
        self.pulses += 1
        pins = [self.tile.row_pin(row) for row in rows]
        for phase in write_phases(write, classes, pins):
            self._hold(phase, pulses * self.plan.device.pulse_s if pins[0] in phase else self.plan.clock_s)
        self._hold(IDLE, self.plan.clock_s)

    def erase(self) -> None:
        """Reset every drawn device."""
        for write in ("reset_plus", "reset_minus"):
            self.write(write, self.tile.classes, self.tile.rows, min(LONGEST_PULSES, 4 / self.plan.device.step))

    def program(self, row: int, targets: Floats) -> list[bool]:
        """Write and verify an erased row until each class's pair differs by its target. Gives which were accepted.

        Only the converter's codes guide it. A pulse is as long as the error asks for, times a factor that grows while
        the device hardly moves and shrinks when it overshoots.
        """
        plan, fine = self.plan, self.plan.g_fine
        goals = np.clip(targets / fine, 0.5 - plan.zero_code, plan.zero_code - 0.5)
        pulse_steps = plan.device.step * plan.g_span / 2 / fine
        factors, before = np.full(len(goals), 0.5), np.zeros(len(goals))
        for tries in range(MOST_TRIES + 1):
            errors = goals - (self.read([row], verifying=True) - plan.zero_code + 0.5)
            accepted = np.abs(errors) <= ACCEPTED_STEPS
            if accepted.all() or tries == MOST_TRIES:
                break
            factors *= np.select([errors * before < 0, errors * before > before**2 / 2], [0.4, 2.0], 1.0)
            before = errors
            for place in np.flatnonzero(~accepted).tolist():
                side, growing = "plus" if goals[place] >= 0 else "minus", (errors[place] > 0) == (goals[place] >= 0)
                length = np.clip(factors[place] * abs(errors[place]) / pulse_steps, SHORTEST_PULSES, LONGEST_PULSES)
                self.write(f"{'set' if growing else 'reset'}_{side}", [self.tile.classes[place]], [row], length)
        return [bool(each) for each in accepted]

    def _read(self, rows: Iterable[int], verifying: bool) -> dict[str, float]:
        rails = rails_v(self.plan, self.corner, verifying=verifying)
        self.stepper.drive({rail: rails[rail] for rail in ("vref_high", "vref_low")}, EDGE_S)
        for phase in read_phases(self.plan, map(self.tile.row_pin, rows)):
            volts = self._hold(phase, self.plan.clock_s)
        self._hold(IDLE, self.plan.clock_s / 2)
        return volts

    def _hold(self, phase: Phase, seconds: float) -> dict[str, float]:
        high_v = rails_v(self.plan, self.corner)["vdd"]
        changed = set(input_pins(self.plan, [self.tile])) & (phase ^ self._phase)
        self.stepper.drive({pin: high_v * (pin in phase) for pin in changed}, EDGE_S)
        self._phase = phase
        return self.stepper.advance(self.stepper.time + seconds)


@contextmanager
def hosting(chip: Chip, tile: Tile, corner: Corner) -> Iterator[Host]:
    """Start ngspice, in this process, on a live tile."""
    with stepping(host_bench(chip, [tile], corner)) as stepper:
        yield Host(chip, tile, corner, stepper)
