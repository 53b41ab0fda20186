"""The simulations that a crossbar's check is made of: reading a tile, and writing one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from htmtwin.analog.corners import Corner
from htmtwin.analog.crossbar import fast
from htmtwin.analog.crossbar.benches import codes_in, read_bench, read_end_s, write_stray
from htmtwin.analog.crossbar.chip import Chip, blank_chip
from htmtwin.analog.crossbar.cost import joules
from htmtwin.analog.crossbar.host import Host, hosting
from htmtwin.analog.crossbar.loading import with_settings
from htmtwin.analog.crossbar.periphery import WRITES
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.analog.crossbar.scatter import landing_errors
from htmtwin.analog.crossbar.tile import LARGEST_STEP_SHARE, SIDES, Tile
from htmtwin.analog.crossbar.write_verify import ACCEPTED_STEPS, Pair, longest_pulses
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
SHARES = (1, -0.2, 0.6, -1)  # of the span, for the pairs of a write trial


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
    volts = {node: float(np.interp(read_end_s(plan, active), waves.time, wave)) for node, wave in waves.volts.items()}
    read = read_codes(chip, tile, active, codes_in(plan, tile, volts, corner), corner)
    details = {"codes": read.actual, "read": read, "joules": joules(waves)}
    return Finding(
        [Check("crossbar", "code", compare_codes(read, f"tile {tile.index}", frame), details)], waves.seconds
    )


def reads_in(findings: Iterable[Finding]) -> list[Codes]:
    """Of the read trials that finished."""
    return [each.details["read"] for each in findings if "read" in each.details]


def write_trial(chip: Chip, tile: Tile) -> Callable[[Corner], Finding]:
    """Pulse a live tile once each way, erase it, program it by write-verify to levels across the span, and read it.

    Its devices start at their middle. They have the device's spread and read noise, but none is stuck.
    The finding's details are the `joules` of a pulse, and the `pulses_per_pair` that programming took.
    """
    plan = chip.plan
    fresh = blank_chip(replace(plan, device=with_settings(plan.device, {"stuck_fraction": 0})), chip.seed)
    return partial(_write, replace(fresh, conductance=np.full(fresh.conductance.shape, plan.g_mid)), tile)


def _places(plan: Plan, tile: Tile) -> tuple[Ints, ...]:
    return np.ix_([tile.index * plan.rows + row for row in tile.rows], [0, 1], tile.classes)


def _holding(chip: Chip, tile: Tile, conductance: Floats) -> Chip:
    chip = replace(chip, conductance=chip.conductance.copy())
    chip.conductance[_places(chip.plan, tile)] = conductance
    return chip


def _wanted(chip: Chip, tile: Tile) -> Floats:
    """Conductances shaped (rows, 2, classes), among those that the fast model takes these devices to reach."""
    plan, device = chip.plan, chip.plan.device
    shares = np.resize(SHARES, (len(tile.rows), len(tile.classes)))
    shares = np.stack([shares, -shares], axis=1).clip(0)
    if device.readings is not None:
        levels = np.unique(device.readings[:, 1] * 1e-6).clip(plan.g_min, plan.g_max)
        return np.asarray(levels[np.abs(plan.g_min + shares[..., None] * plan.g_span - levels).argmin(axis=-1)])
    low, high = np.array(-1), np.array(1)
    if device.pulses and not device.spice:  # as far as each device's own step and bounds take it in a long pulse
        _, step, *bounds = (each[_places(plan, tile)] for each in chip.response)
        moves = (longest_pulses(plan) * step * device.step_factor(setting=setting) for setting in (False, True))
        low, high = ((-end * np.expm1(-move / abs(end))).clip(-1, 1) for end, move in zip(bounds, moves, strict=True))
    return np.asarray(plan.g_mid + (low + shares * (high - low)) * plan.g_span / 2)


def _fine_levels(chip: Chip, tile: Tile, conductance: Floats) -> Floats:
    """What the fast model's verifying read of each row finds, in fine steps from zero, shaped (rows, classes)."""
    plan = chip.plan
    fine = replace(_holding(chip, tile, conductance), gain=chip.gain / plan.device.array.converter_range)
    levels = [fast.levels(fine, [tile.index * plan.rows + row]).level[tile.index, [*tile.classes]] for row in tile.rows]
    return np.asarray(np.clip(np.array(levels) - plan.zero_code, 0.5 - plan.zero_code, plan.zero_code - 0.5))


def _write(chip: Chip, tile: Tile, corner: Corner) -> Finding:
    plan, comparison, wanted = chip.plan, Comparison(), _wanted(chip, tile)
    goals = _fine_levels(chip, tile, wanted)
    with hosting(chip, tile, corner) as host:
        # No pair need come closer than the spread that the fast model gives it.
        spreads = np.vectorize(lambda level: landing_errors(plan, level, host.scatter.random).std())(wanted)
        windows = np.maximum(np.linalg.norm(spreads, axis=1) / plan.g_fine, ACCEPTED_STEPS)
        pulse_joules = _single_pulses(chip, host, comparison)
        host.erase()
        pulses, accepted = host.pulses, list[bool]()
        for row, *aims in zip(tile.rows, goals, windows, strict=True):
            accepted += host.program(row, [Pair(plan, *aim) for aim in zip(*aims, strict=True)])
        details = {"joules": pulse_joules, "pulses_per_pair": (host.pulses - pulses) / goals.size}
        comparison.absorb(compare_once("verify", "write-verify gave up", [1] * goals.size, np.array(accepted) + 0))
        held = host.measure(scattered=True)
        reached, reason = np.floor(_fine_levels(chip, tile, held)) + 0.5, "a pair is off its target, in fine steps"
        comparison.absorb(compare_once("verify", reason, goals, reached, windows + TOLERANCE_STEPS))
        read = read_codes(_holding(chip, tile, held), tile, tile.rows, host.read(tile.rows), corner)
        comparison.absorb(compare_codes(read, "the read of the programmed rows"))
        return Finding([Check("crossbar", "write", comparison, details)], host.stepper.waves().seconds)


def _single_pulses(chip: Chip, host: Host, comparison: Comparison) -> float:
    """Each write must move its one device by the fast model's step, and no other at all. Gives their mean energy."""
    plan, tile, device = host.plan, host.tile, host.plan.device
    g_step = device.step * plan.g_span / 2
    slack = PULSE_TOLERANCE + plan.pulse_error(write_stray(host.corner) + plan.wire_drop)
    before, spent = host.measure(), []
    _, steps, lowers, uppers = (each[_places(plan, tile)] for each in chip.response)
    for write in WRITES:
        start_s = host.stepper.time
        host.write(write, tile.classes[:1], tile.rows[:1])
        spent.append(joules(host.stepper.waves(), start_s))
        after, (action, side) = host.measure(), write.split("_")
        moved, at, sign = (after - before) / g_step, (0, SIDES.index(side), 0), 1 if action == "set" else -1
        expected, within = np.zeros(moved.shape), np.full(moved.shape, DISTURB_SHARE)
        if device.spice:  # a subcircuit may move by any amount, but only the right way
            expected[at] = sign * max(sign * moved[at], 0)
        else:
            bound = (uppers if sign > 0 else lowers)[at]
            room = plan.g_mid + bound * plan.g_span / 2 - before[at]
            step = steps[at] * device.step_factor(setting=sign > 0)
            expected[at] = max(room * min(step / abs(bound), LARGEST_STEP_SHARE), -before[at]) / g_step
            within[at] += slack * abs(expected[at])
        reason = f"{write} moved a device by the wrong number of steps"
        comparison.absorb(compare_once("pulse", reason, expected, moved, within))
        before = after
    return float(np.mean(spent))
