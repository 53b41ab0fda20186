from dataclasses import replace

import numpy as np
import pytest
from circuits import circuit_design, failed, one_block

from htmtwin.analog.benches import CORNERS, NOMINAL, pooler_bench
from htmtwin.analog.block_benches import matcher_bench, reads_bench, staircase_bench, transfer_bench
from htmtwin.analog.chip import nominal_chip
from htmtwin.analog.margins import ideal_margins
from htmtwin.analog.plan import Plan
from htmtwin.analog.spice import simulate
from htmtwin.errors import InputError
from htmtwin.experiments import analog_checks as checks
from htmtwin.experiments.analog_stimuli import made_up_blocks
from htmtwin.golden.block import BlockPipeline

LOW_SUPPLY = CORNERS[1]


def pooler_checks(chip, corner=NOMINAL):
    patterns = made_up_blocks(chip.plan)
    waves = simulate(pooler_bench(chip, np.concatenate([patterns, patterns[1:2]]), corner))
    return checks.check_pooler(chip.plan, patterns, patterns[1:2], waves, corner)


@pytest.mark.parametrize("corner", CORNERS, ids=lambda corner: corner.name)
def test_pooler_and_matcher_at_each_corner(corner):
    plan = one_block()
    chip = nominal_chip(plan)
    assert not failed(pooler_checks(chip, corner))
    assert not failed(checks.check_bias(plan, simulate(transfer_bench(chip, corner)), corner))
    assert not failed(checks.check_matcher(plan, simulate(matcher_bench(chip, corner)), corner))


def test_the_made_up_blocks_press_on_the_dead_band_from_outside():
    plan = one_block()
    margins = ideal_margins(plan, BlockPipeline(plan.design).pool(made_up_blocks(plan))["overlap"])
    assert np.count_nonzero((margins.volts > plan.dead_band_v) & (margins.volts < 1.1 * plan.dead_band_v)) == 24
    assert margins.tie.all(axis=1).sum() >= 6
    assert not (margins.tie & margins.in_band).any()


@pytest.mark.parametrize("share_of_band", [-0.6, 0.7], ids=["ties read 1", "a lead past the band reads 0"])
def test_a_comparator_that_trips_outside_the_band_fails(share_of_band):
    plan = one_block()
    chip = replace(nominal_chip(plan), pooler_offset_v=np.array([share_of_band * plan.dead_band_v, 0, 0, 0]))
    assert "truth tables and ties" in failed(pooler_checks(chip))
    assert failed(checks.check_bias(plan, simulate(transfer_bench(chip)), NOMINAL))


def test_one_stuck_synapse_fails_the_receptor_block():
    chip = nominal_chip(one_block())
    stuck = np.zeros_like(chip.synapses.on)
    stuck[tuple(np.argwhere(chip.synapses.on)[0])] = True
    broken = replace(chip, synapses=chip.synapses.sticking(np.zeros_like(stuck), stuck))
    assert "overlap voltages" in failed(pooler_checks(broken))


def test_one_stuck_device_fails_the_matcher():
    plan = one_block()
    chip = nominal_chip(plan)
    stuck = np.zeros_like(chip.xnor.on)
    stuck[0, 2, 0, 0] = True
    broken = replace(chip, xnor=chip.xnor.sticking(np.zeros_like(stuck), stuck))
    found = checks.check_matcher(plan, simulate(matcher_bench(broken)), NOMINAL)
    assert failed(found) == {"XNOR truth table", "score averager"}


@pytest.mark.parametrize(
    ("keys", "levels"),
    [
        ({}, 8),
        ({"analog.device.model": "yakopcic"}, 8),
        ({"memory.bits": 4, "memory.delta": 2, "memory.sigma": 3}, 16),
        ({"memory.bits": 2, "memory.sigma": -2}, 4),
    ],
)
def test_the_memory_steps_both_ways_saturates_and_holds(keys, levels):
    plan = one_block(keys)
    found = checks.check_staircase(plan, simulate(staircase_bench(nominal_chip(plan), LOW_SUPPLY)), LOW_SUPPLY)
    assert not failed(found)
    assert next(check for check in found if check.name == "staircase").details["levels"] == levels


@pytest.mark.parametrize(("v_on", "disturbed"), [(-1.1, False), (-0.18, True)])
def test_reads_move_a_level_only_above_the_threshold(v_on, disturbed):
    plan = one_block({"analog.device.vteam.v_on": v_on})
    found = checks.check_reads(plan, simulate(reads_bench(nominal_chip(plan), 20)), 20)
    assert failed(found) == ({"repeated reads", "states under repeated reads"} if disturbed else set())


def test_devices_that_pixels_could_move_keep_their_dynamics():
    images = np.zeros((1, 4, 4), dtype=np.int64)
    assert pooler_bench(nominal_chip(one_block()), images).frozen
    assert not pooler_bench(nominal_chip(one_block({"analog.pixel_v": 1.2})), images).frozen


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pooler.inhibition": "max"}, "must be 'mean'"),
        ({"pooler.m": 1}, "raise pooler.m"),
        ({"memory.bits": 16}, "memory.bits must be 2, 3 or 4, got 16"),
        ({"memory.delta": 5}, "memory.delta must be at most 4"),
        ({"analog.dead_band": 0.021}, "dead_band"),
        ({"analog.read_v": 0.4}, "below supply_v"),
        ({"analog.transistors.nmos": "n18"}, "no library is given"),
        ({"analog.transistors.library": "a.lib", "analog.transistors.nmos": "n\n.control"}, "nmos"),
        ({"analog.transistors.library": 'a.lib"\n.control'}, "library"),
    ],
)
def test_a_design_that_the_circuit_cannot_realise_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        Plan(circuit_design(keys))
