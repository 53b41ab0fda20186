"""The simulations that a crossbar's check is made of: reading a tile, and writing one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from htmtwin.analog.corners import Corner
from htmtwin.analog.crossbar.benches import codes_in, read_bench
from htmtwin.analog.crossbar.chip import Chip, blank_chip
from htmtwin.analog.crossbar.cost import joules
from htmtwin.analog.crossbar.host import ACCEPTED_STEPS, Host, hosting
from htmtwin.analog.crossbar.loading import with_settings
from htmtwin.analog.crossbar.periphery import WRITES
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.analog.crossbar.tile import SIDES, Tile
from htmtwin.analog.netlist import Bench, Resistor
from htmtwin.analog.spice import simulate
from htmtwin.arrays import Floats, Ints
from htmtwin.compare import Comparison
from htmtwin.errors import InputError
from htmtwin.sim.circuits.checks import Check, compare_once
from htmtwin.sim.circuits.crossbar_codes import TOLERANCE_STEPS, Codes, compare_codes, read_codes
from htmtwin.sim.circuits.jobs import Finding

PULSE_TOLERANCE = 0.3  # of the step, beyond what the corner's supply and the wires explain
DISTURB_SHARE = 0.02  # of a step, for a device that is not selected
REACH = 0.7  # of the span: write-verify is not asked for what soft bounds only approach


def with_last_bits_high(bench: Bench, plan: Plan, tiles: Sequence[Tile]) -> Bench:
    """A fault: the last bit of every converter is shorted to the supply."""
    pins = [tile.code_pins(plan, label)[-1] for tile in tiles for label in tile.classes]
    return replace(bench, parts=(*bench.parts, *(Resistor(f"short_{pin}", pin, "vdd", 1) for pin in pins)))


def planted_read_bench(chip: Chip, tile: Tile, active: Sequence[int], corner: Corner, fault: str | None) -> Bench:
    """The bench of one read, with the fault planted if there is one."""
    if fault == "stuck-memristor":
        chip, bits = replace(chip, conductance=chip.conductance.copy()), tile.index * chip.plan.rows + np.array(active)
        lowest = (chip.conductance[bits, 0] - chip.conductance[bits, 1]).sum(axis=0).argmin()
        chip.conductance[bits[0], 0, lowest] = 2 * chip.plan.g_full
    elif fault == "swapped-inputs":
        chip = replace(chip, conductance=chip.conductance[:, ::-1])
    elif fault == "last-bit-high":
        return with_last_bits_high(read_bench(chip, tile, active, corner), chip.plan, [tile])
    elif fault not in (None, "no-convergence"):
        raise InputError(f"unknown fault '{fault}'")
    return replace(read_bench(chip, tile, active, corner), unsolvable=fault == "no-convergence")


def read_trial(
    chip: Chip, tile: Tile, active: Sequence[int], corner: Corner, frame: int | None = None, fault: str | None = None
) -> Finding:
    """One read, held to the fast model of the same chip. Its details are the `codes`, their `read` and `joules`."""
    plan, waves = chip.plan, simulate(planted_read_bench(chip, tile, active, corner, fault))
    volts = {node: float(np.interp(plan.read_s, waves.time, wave)) for node, wave in waves.volts.items()}
    read = read_codes(chip, tile, active, codes_in(plan, tile, volts, corner), corner)
    details = {"codes": read.actual, "read": read, "joules": joules(waves)}
    return Finding(
        [Check("crossbar", "code", compare_codes(read, f"tile {tile.index}", frame), details)], waves.seconds
    )


def reads_in(findings: Iterable[Finding]) -> list[Codes]:
    """Of the read trials that finished."""
    return [each.details["read"] for each in findings if "read" in each.details]


def write_trial(chip: Chip, tile: Tile) -> Callable[[Corner], Finding]:
    """Pulse a live tile once each way, erase it, program what the chip holds into it by write-verify, and read it.

    Its devices start at their middle and are nominal ones, since a stuck or narrow one cannot reach its target.
    The finding's details are the `joules` of a pulse, and the `pulses_per_pair` that programming took.
    """
    plan = chip.plan
    held, reach = chip.conductance[_places(plan, tile)], plan.g_span * (1 if plan.device.spice else REACH)
    wanted = np.clip(held[:, 0] - held[:, 1], -reach, reach)
    # The converter sees a device through its select transistor and its lines, and with its own gain.
    lines = 2 * (plan.switch_ohms + (plan.rows - np.array(tile.rows)[:, None]) * plan.device.array.wire_ohms)
    seen = wanted / (1 + np.abs(wanted) * (plan.select_ohms + lines)) / chip.gain[tile.index, list(tile.classes)]
    nominal = {"stuck_fraction": 0} | (
        {"pulses": dict.fromkeys(dict(plan.device.pulses), 0)} if plan.device.pulses else {}
    )
    fresh = blank_chip(replace(plan, device=with_settings(plan.device, nominal)), chip.seed)
    return partial(_write, fresh, tile, np.clip(seen, -plan.g_span, plan.g_span))


def _places(plan: Plan, tile: Tile) -> tuple[Ints, ...]:
    return np.ix_([tile.index * plan.rows + row for row in tile.rows], [0, 1], tile.classes)


def _write(chip: Chip, tile: Tile, targets: Floats, corner: Corner) -> Finding:
    plan, comparison = chip.plan, Comparison()
    with hosting(chip, tile, corner) as host:
        pulse_joules = _single_pulses(host, comparison)
        host.erase()
        pulses = host.pulses
        accepted = np.array([host.program(row, wanted) for row, wanted in zip(tile.rows, targets, strict=True)])
        details = {"joules": pulse_joules, "pulses_per_pair": (host.pulses - pulses) / targets.size}
        comparison.absorb(compare_once("verify", "write-verify gave up", np.ones(accepted.size, int), accepted + 0))
        chip = replace(chip, conductance=chip.conductance.copy())
        chip.conductance[_places(plan, tile)] = host.measure()
        # What the devices now hold, seen by the fast model through the fine range, as the verifying read should have.
        fine = replace(chip, gain=chip.gain / plan.device.array.converter_range)
        held = np.array([read_codes(fine, tile, [row], ()).expected for row in tile.rows]) - plan.zero_code + 0.5
        reason = "a verified pair is off its target, in fine steps"
        comparison.absorb(compare_once("verify", reason, targets / plan.g_fine, held, ACCEPTED_STEPS + TOLERANCE_STEPS))
        comparison.absorb(
            compare_codes(read_codes(chip, tile, tile.rows, host.read(tile.rows), corner), "the read back")
        )
        return Finding([Check("crossbar", "write", comparison, details)], host.stepper.waves().seconds)


def _single_pulses(host: Host, comparison: Comparison) -> float:
    """Each write must move its one device by the fast model's step, and no other at all. Gives their mean energy."""
    plan, tile, device = host.plan, host.tile, host.plan.device
    g_step = device.step * plan.g_span / 2
    slack = PULSE_TOLERANCE + plan.pulse_error(abs(host.corner.supply - 1) + plan.wire_drop)
    before, spent = host.measure(), []
    for write in WRITES:
        start_s = host.stepper.time
        host.write(write, tile.classes[:1], tile.rows[:1])
        spent.append(joules(host.stepper.waves(), start_s))
        after, (action, side) = host.measure(), write.split("_")
        moved, at, sign = (after - before) / g_step, (0, SIDES.index(side), 0), 1 if action == "set" else -1
        expected, within = np.zeros(moved.shape), np.full(moved.shape, DISTURB_SHARE)
        if device.spice:  # a subcircuit may move by any amount, but only the right way
            expected[at] = sign * abs(moved[at])
        else:
            room = (plan.g_max if sign > 0 else plan.g_min) - before[at]
            expected[at] = room * min(device.step, 1) / g_step
            within[at] += slack * abs(expected[at])
        reason = f"{write} moved a device by the wrong number of steps"
        comparison.absorb(compare_once("pulse", reason, expected, moved, within))
        before = after
    return float(np.mean(spent))
