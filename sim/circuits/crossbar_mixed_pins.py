"""Judging each read and write of a mixed-signal run by what the crossbar's pins did."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from htmtwin.analog.corners import Corner
from htmtwin.analog.crossbar.benches import (
    ASLEEP_S,
    CLEAR,
    IDLE,
    Phase,
    codes_in,
    input_pins,
    rails_v,
    read_phases,
    write_phases,
    write_stray,
)
from htmtwin.analog.crossbar.chip import Chip
from htmtwin.analog.crossbar.plan import CLEAR_CLOCKS, LOGIC_CLOCK_S
from htmtwin.analog.crossbar.tile import LARGEST_STEP_SHARE, SIDES, Tile
from htmtwin.arrays import Floats, Ints
from htmtwin.compare import Comparison, Mismatch
from htmtwin.sim.circuits.checks import Check, compare, compare_once
from htmtwin.sim.circuits.crossbar_codes import Codes, check_bias, compare_codes, read_codes
from htmtwin.sim.circuits.crossbar_power import check_power_down
from htmtwin.sim.circuits.crossbar_trials import PULSE_TOLERANCE

RAISING, LOWERING = ("set_plus", "reset_minus"), ("reset_plus", "set_minus")
STILL_WEIGHT = 0.002  # what a device that has no pulse may move
WORD_LINE_SHARE = 0.02  # of the gate rail, by which a word line may be off its level
HANDOVER_CLOCKS = 2  # from a scan's last row to its read


class PinsDiffer(Exception):
    """The control did something else than it should, so the rest of the log cannot be followed."""


def weight_nodes(chip: Chip, tiles: Sequence[Tile]) -> list[str]:
    """The state of each live device, in the order of the chip's arrays."""
    places = [(tile, row) for tile in tiles if tile.live for row in tile.rows]
    return [tile.weight_node(row, *at) for tile, row in places for at in np.ndindex(2, chip.plan.classes)]


def word_nodes(tiles: Sequence[Tile]) -> list[str]:
    """In the order of the code's bits."""
    return [tile.word_node(row) for tile in tiles for row in tile.rows]


class Stretch(NamedTuple):
    """The clocks from `start` to `end` in which the same pins were high, and the rows of the log that they cover."""

    phase: Phase
    start: int
    end: int
    rows: range


class PinLog:
    """Walks through what ngspice logged. Each call says what is due next from the control, and checks it."""

    def __init__(
        self, chip: Chip, tiles: Sequence[Tile], volts: Mapping[str, Floats], pulse_clocks: int, corner: Corner
    ) -> None:
        plan = chip.plan
        self._chip, self._tiles, self._volts, self._corner = chip, tiles, volts, corner
        self._pulse_clocks, self._row_pins = pulse_clocks, {pin for tile in tiles for pin in tile.row_pins(plan)}
        self._stretches = _stretches(volts, input_pins(plan, tiles), rails_v(plan, corner)["vdd"] / 2)
        self._next = int(bool(self._stretches) and self._stretches[0].phase == CLEAR)  # the reset's
        self._phase_check, self._code_check, self._row_check, self._pace_check = (Comparison() for _ in range(4))
        self.reads: list[Codes] = []  # by frame, and then by tile
        self.read_ends: list[int] = []  # the last row of the log in each read
        self._moves, self._expected_moves = list[Floats](), list[Floats]()
        self.offered = self.pulsed = 0

    def read(self, frame: int, active: Ints, outline_pixels: int) -> Ints:
        """A read of these code bits, which a scan of so many pixels loads. Gives the codes, shaped (tiles, classes)."""
        plan, loading = self._chip.plan, self._load()
        reason = "the rows did not load at a pixel a clock"
        most = outline_pixels + plan.design.image.height + HANDOVER_CLOCKS
        self._pace_check.absorb(compare_once("clocks", reason, 0, loading, most, frame))
        zeroing, *deciding = self._expect(frame, [(phase, plan.phase_clocks) for phase in read_phases(plan)])
        end = deciding[-1].rows[-1]
        self._expect(frame, [(CLEAR, CLEAR_CLOCKS)])
        for each in (zeroing, *deciding):
            self._compare_rows(frame, each.rows[-1], active)
        volts = {node: float(values[end]) for node, values in self._volts.items()}
        codes = np.stack([codes_in(plan, tile, volts, self._corner) for tile in self._tiles])
        moved = (self._weights(end) - self._chip.response.weight) * plan.g_span / 2
        now = replace(self._chip, conductance=np.maximum(self._chip.conductance + moved, 0))
        for tile, actual in zip(self._tiles, codes, strict=True):
            rows = active[active // plan.rows == tile.index] % plan.rows
            self.reads.append(read_codes(now, tile, rows.tolist(), actual, self._corner))
            self._code_check.absorb(compare_codes(self.reads[-1], f"tile {tile.index}", frame))
        self.read_ends.append(end)
        return codes

    def write(self, frame: int, active: Ints, label: int, allowed: Sequence[str]) -> None:
        """One of the `allowed` writes to a class, on any of these code bits."""
        self._load()
        write = next((each for each in allowed if each in self._ahead(1).phase), allowed[0])
        clocks = self._chip.plan.phase_clocks, self._pulse_clocks, self._chip.plan.phase_clocks
        due = [*zip(write_phases(write, [label]), clocks, strict=True), (CLEAR, CLEAR_CLOCKS)]
        selecting, pulse, _, clearing = self._expect(frame, due)
        bits = active[self._word_lines(selecting.rows[-1])[active] > 0.5]
        self._compare_rows(frame, pulse.rows[-1], bits)
        self.offered, self.pulsed = self.offered + len(active), self.pulsed + len(bits)

        action, side = write.split("_")
        response, before = self._chip.response, self._weights(selecting.rows[0] - 1)
        at = bits, SIDES.index(side), label
        bound = (response.upper if action == "set" else response.lower)[at]
        expected = np.zeros(before.shape)
        step = response.step[at] * self._chip.plan.device.step_factor(setting=action == "set")
        expected[at] = (bound - before[at]) * np.minimum(step / np.abs(bound), LARGEST_STEP_SHARE)
        self._expected_moves.append(expected)
        self._moves.append(self._weights(clearing.rows[-1]) - before)

    def finish(self) -> None:
        if any(each.phase != IDLE for each in self._stretches[self._next :]):
            self._phase_check.fail(Mismatch(None, "phases", reason="the control went on after its last read or write"))

    def costs(self, matched: int) -> dict[str, float | None]:
        """The tiles' power asleep and awake, and the time and energy from read to read over the last `matched`."""
        seconds, joules = np.diff(self._volts["time_s"], prepend=0), self._volts["joules"]
        # A wait is logged in two halves, and the second is well after the last edge.
        asleep = [each.rows[1] for each in self._stretches if each.phase == IDLE and len(each.rows) > 1]
        asleep = [row for row in asleep if seconds[row] >= ASLEEP_S * 0.99]
        awake = [row for each in self._stretches if "wake" in each.phase for row in each.rows]
        ends = self.read_ends[-matched:] if matched > 1 else []
        clocks = np.diff(self._volts["clock"][ends])
        return {
            "idle_watts": float(np.max(joules[asleep] / seconds[asleep])) if asleep else None,
            "read_watts": float(joules[awake].sum() / seconds[awake].sum()) if awake else None,
            "period_seconds": float(clocks.mean() * LOGIC_CLOCK_S) if len(clocks) else None,
            "image_joules": float(joules[ends[0] + 1 : ends[-1] + 1].sum() / len(clocks)) if len(clocks) else None,
        }

    def checks(self) -> list[Check]:
        """Reads are counted by frame, and pulses in their own order."""
        costs = self.costs(0)
        found = [
            Check("control", "phases", self._phase_check),
            Check("control", "the pooler's pace", self._pace_check),
            Check("crossbar", "rows held", self._row_check),
            check_power_down(costs["idle_watts"], costs["read_watts"]),
            Check("crossbar", "converter codes", self._code_check),
            *check_bias(self.reads),
        ]
        if self._moves:
            slack = PULSE_TOLERANCE + self._chip.plan.pulse_error(write_stray(self._corner))
            within = STILL_WEIGHT + slack * np.abs(self._expected_moves)
            found.append(compare("crossbar", "moves by pulses", self._expected_moves, self._moves, within=within))
        return found

    def _ahead(self, stretches: int = 0) -> Stretch:
        at = self._next + stretches
        return self._stretches[at] if at < len(self._stretches) else Stretch(Phase(), 0, 0, range(0))

    def _load(self) -> int:
        """Pass the clocks in which only addresses are given. Gives how many there were from the first address on."""
        first = None
        while (seen := self._ahead()).phase - self._row_pins == IDLE:
            first = seen.start if first is None and seen.phase != IDLE else first
            self._next += 1
        return 0 if first is None else self._stretches[self._next - 1].end - first

    def _expect(self, frame: int, phases: Sequence[tuple[Phase, int]]) -> list[Stretch]:
        """Each of these phases, for its clocks."""
        found = []
        for due, alike in itertools.groupby(phases, lambda each: each[0]):
            seen, clocks = self._ahead(), sum(clocks for _, clocks in alike)
            self._phase_check.count("phases", 1)
            if seen.phase != due:
                missing, extra = (" ".join(sorted(pins)) or None for pins in (due - seen.phase, seen.phase - due))
                self._phase_check.fail(Mismatch(frame, "phases", seen.start, missing, extra, reason="other pins high"))
                raise PinsDiffer
            if seen.end - seen.start != clocks:
                reason = "a phase lasted another number of clocks"
                self._phase_check.fail(
                    Mismatch(frame, "phases", seen.start, clocks, seen.end - seen.start, reason=reason)
                )
            found.append(seen)
            self._next += 1
        return found

    def _word_lines(self, row: int) -> Floats:
        """Each code bit's, as a share of the gate rail."""
        rail_v = rails_v(self._chip.plan, self._corner)["vgate"]
        return np.array([self._volts[node][row] / rail_v for node in word_nodes(self._tiles)])

    def _compare_rows(self, frame: int, row: int, bits: Ints) -> None:
        levels = self._word_lines(row)
        due, reason = np.isin(np.arange(len(levels)), bits) + 0.0, "the word lines are not those of the code"
        self._row_check.absorb(compare_once("word lines", reason, due, levels, WORD_LINE_SHARE, frame))

    def _weights(self, row: int) -> Floats:
        nodes, fixed = weight_nodes(self._chip, self._tiles), self._chip.response.weight
        return np.reshape([self._volts[node][row] for node in nodes], fixed.shape) if nodes else fixed


def _stretches(volts: Mapping[str, Floats], pins: Sequence[str], logic_v: float) -> list[Stretch]:
    high, ends = np.stack([volts[pin] > logic_v for pin in pins], axis=1), [0, *volts["clock"].astype(int).tolist()]
    found = []
    for phase, alike in itertools.groupby(range(len(high)), lambda row: Phase(np.array(pins)[high[row]].tolist())):
        rows = list(alike)
        found.append(Stretch(phase, ends[rows[0]], ends[rows[-1] + 1], range(rows[0], rows[-1] + 1)))
    return found
