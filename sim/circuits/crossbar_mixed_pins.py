"""Judging each read and write of a mixed-signal run by what the crossbar's pins did."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from htmtwin.analog.crossbar.benches import IDLE, Phase, codes_in, input_pins, read_phases, write_phases
from htmtwin.analog.crossbar.chip import Chip
from htmtwin.analog.crossbar.tile import LARGEST_STEP_SHARE, SIDES, Tile
from htmtwin.arrays import Floats, Ints
from htmtwin.compare import Comparison, Mismatch
from htmtwin.sim.circuits.checks import Check, compare
from htmtwin.sim.circuits.crossbar_codes import Codes, check_bias, compare_codes, read_codes
from htmtwin.sim.circuits.crossbar_trials import PULSE_TOLERANCE

RAISING, LOWERING = ("set_plus", "reset_minus"), ("reset_plus", "set_minus")
STILL_WEIGHT = 0.002  # what a device that has no pulse may move


class PinsDiffer(Exception):
    """The control did something else than it should, so the rest of the log cannot be followed."""


def weight_nodes(chip: Chip, tiles: Sequence[Tile]) -> list[str]:
    """The state of each live device, in the order of the chip's arrays."""
    places = [(tile, row) for tile in tiles if tile.live for row in tile.rows]
    return [tile.weight_node(row, *at) for tile, row in places for at in np.ndindex(2, chip.plan.classes)]


class PinLog:
    """Walks through the clocks that ngspice ran. Each call says what is due next from the control, and checks it."""

    def __init__(self, chip: Chip, tiles: Sequence[Tile], volts: Mapping[str, Floats], pulse_clocks: int) -> None:
        self._chip, self._tiles, self._volts, self._pulse_clocks = chip, tiles, volts, pulse_clocks
        self._row_pins = [tile.row_pin(row) for tile in tiles for row in tile.rows]
        pins, self._clock = input_pins(chip.plan, tiles), 0
        high = np.stack([volts[pin] > chip.plan.supply_v / 2 for pin in pins], axis=1)
        self._phases = [Phase(np.array(pins)[row].tolist()) for row in high]
        self._phase_check, self._code_check = Comparison(), Comparison()
        self.reads: list[Codes] = []  # by frame, and then by tile
        self._moves, self._expected_moves = list[Floats](), list[Floats]()
        self.offered = self.pulsed = 0

    def read(self, frame: int, active: Ints) -> Ints:
        """A read of these code bits. Gives the converters' codes, shaped (tiles, classes)."""
        plan, end = self._chip.plan, self._clock + self._chip.plan.bits
        self._expect(frame, [*read_phases(plan, (self._row_pins[bit] for bit in active)), IDLE])
        volts = {node: float(values[end]) for node, values in self._volts.items()}
        codes = np.stack([codes_in(plan, tile, volts) for tile in self._tiles])
        moved = (self._weights(end) - self._chip.response.weight) * plan.g_span / 2
        now = replace(self._chip, conductance=np.maximum(self._chip.conductance + moved, 0))
        for tile, actual in zip(self._tiles, codes, strict=True):
            rows = active[active // plan.rows == tile.index] % plan.rows
            self.reads.append(read_codes(now, tile, rows.tolist(), actual))
            self._code_check.absorb(compare_codes(self.reads[-1], f"tile {tile.index}", frame))
        return codes

    def write(self, frame: int, active: Ints, label: int, allowed: Sequence[str]) -> None:
        """One of the `allowed` writes to a class, on any of these code bits."""
        start = self._clock
        seen = self._phases[start + 2] if start + 2 < len(self._phases) else IDLE
        write = next((each for each in allowed if each in seen), allowed[0])
        bits = [bit for bit in active.tolist() if self._row_pins[bit] in seen]
        select, charge, pulse, *ending = write_phases(write, [label], (self._row_pins[bit] for bit in bits))
        self._expect(frame, [select, charge, *[pulse] * self._pulse_clocks, *ending, IDLE])
        self.offered, self.pulsed = self.offered + len(active), self.pulsed + len(bits)

        action, side = write.split("_")
        response, before, at = self._chip.response, self._weights(start - 1), (bits, SIDES.index(side), label)
        bound = (response.upper if action == "set" else response.lower)[at]
        expected = np.zeros(before.shape)
        expected[at] = (bound - before[at]) * np.minimum(response.step[at] / np.abs(bound), LARGEST_STEP_SHARE)
        self._expected_moves.append(expected)
        self._moves.append(self._weights(self._clock - 1) - before)

    def finish(self) -> None:
        if self._clock < len(self._phases):
            self._phase_check.fail(Mismatch(None, "phases", reason="the control went on after its last read or write"))

    def checks(self) -> list[Check]:
        """Reads are counted by frame, and pulses in their own order."""
        found = [
            Check("control", "phases", self._phase_check),
            Check("crossbar", "converter codes", self._code_check),
            *check_bias(self.reads),
        ]
        if self._moves:
            within = STILL_WEIGHT + PULSE_TOLERANCE * np.abs(self._expected_moves)
            found.append(compare("crossbar", "moves by pulses", self._expected_moves, self._moves, within=within))
        return found

    def _expect(self, frame: int, phases: Sequence[Phase]) -> None:
        for due in phases:
            seen = self._phases[self._clock] if self._clock < len(self._phases) else Phase()
            self._phase_check.count("phases", 1)
            if seen != due:
                missing, extra = (" ".join(sorted(pins)) or None for pins in (due - seen, seen - due))
                self._phase_check.fail(Mismatch(frame, "phases", self._clock, missing, extra, reason="other pins high"))
                raise PinsDiffer
            self._clock += 1

    def _weights(self, clock: int) -> Floats:
        nodes, fixed = weight_nodes(self._chip, self._tiles), self._chip.response.weight
        return np.reshape([self._volts[node][clock] for node in nodes], fixed.shape) if nodes else fixed
