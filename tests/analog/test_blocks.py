from dataclasses import replace

import numpy as np
import pytest
from circuits import circuit_design, failed, one_block

from htmtwin.analog.corners import CORNERS, NOMINAL, PROCESS_CORNERS
from htmtwin.analog.mismatch import with_mismatch
from htmtwin.analog.netlist import Source
from htmtwin.analog.paper.benches import chain_bench, pooler_bench
from htmtwin.analog.paper.block_benches import matcher_bench, reads_bench, staircase_bench, transfer_bench
from htmtwin.analog.paper.chip import nominal_chip, sample_spice_chip
from htmtwin.analog.paper.margins import ideal_margins
from htmtwin.analog.paper.plan import Plan
from htmtwin.analog.spice import simulate
from htmtwin.errors import InputError
from htmtwin.golden.block import BlockPipeline
from htmtwin.sim.circuits.paper import checks
from htmtwin.sim.circuits.paper.stimuli import Tile, directed_blocks

LOW_SUPPLY = CORNERS[1]


def pooler_checks(chip, corner=NOMINAL):
    patterns = directed_blocks(chip.plan)
    waves = simulate(pooler_bench(chip, np.concatenate([patterns, patterns[1:2]]), corner))
    return checks.check_pooler(chip.plan, patterns, patterns[1:2], waves, corner)


@pytest.mark.parametrize("corner", CORNERS, ids=lambda corner: corner.name)
def test_pooler_with_offsets_and_matcher_at_each_corner(corner):
    plan = one_block()
    chip = replace(nominal_chip(plan), pooler_offset_v=np.array([0.03, -0.03, 0.005, -0.005]))
    assert not failed(pooler_checks(chip, corner))
    assert not failed(checks.check_bias(plan, simulate(transfer_bench(chip, corner)), corner))
    assert not failed(checks.check_matcher(chip, simulate(matcher_bench(chip, corner)), corner))


@pytest.mark.parametrize("corner", PROCESS_CORNERS, ids=lambda corner: corner.name)
def test_the_comparators_cancel_the_mismatch_of_all_their_transistors(corner):
    plan = one_block({"analog.variation.offset_v": 0.01})
    bench = transfer_bench(sample_spice_chip(plan, np.random.default_rng(0)), corner)
    waves = simulate(replace(bench, parts=with_mismatch(bench.parts, np.random.default_rng(1))))
    (check,) = checks.check_bias(plan, waves, corner)
    assert check.comparison.values_compared == 4
    assert check.details["trip_v"] == pytest.approx(plan.bias_v, abs=0.6e-3)


def test_the_made_up_blocks_press_on_the_dead_band_from_outside():
    plan = one_block()
    margins = ideal_margins(plan, BlockPipeline(plan.design).pool(directed_blocks(plan))["overlap"])
    assert np.count_nonzero((margins.volts > plan.dead_band_v) & (margins.volts < 1.1 * plan.dead_band_v)) == 24
    assert margins.tie.all(axis=1).sum() >= 6
    assert not (margins.tie & margins.in_band).any()


@pytest.mark.parametrize("offset_v", [-0.25, 0.25], ids=["ties read 1", "a lead past the band reads 0"])
def test_any_comparator_whose_offset_is_too_large_to_cancel_fails(offset_v):
    plan = one_block({"analog.variation.offset_v": 0.1})
    chip = replace(nominal_chip(plan), pooler_offset_v=np.array([0, 0, offset_v, 0]))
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
    found = checks.check_matcher(broken, simulate(matcher_bench(broken)), NOMINAL)
    assert failed(found) == {"XNOR truth table", "score averager"}


@pytest.mark.parametrize(
    ("keys", "levels"),
    [
        ({}, 8),
        ({"analog.device.r_on": 10e3}, 8),
        ({"analog.device.model": "yakopcic"}, 8),
        ({"memory.bits": 4, "memory.delta": 2, "memory.sigma": 3}, 16),
        ({"memory.bits": 2, "memory.sigma": -2}, 4),
    ],
)
def test_the_memory_steps_both_ways_saturates_and_holds(keys, levels):
    chip = nominal_chip(one_block(keys))
    found = checks.check_staircase(chip, simulate(staircase_bench(chip, LOW_SUPPLY)), LOW_SUPPLY)
    assert not failed(found)
    assert next(check for check in found if check.name == "staircase").details["levels"] == levels


def test_the_memory_is_cleared_by_its_own_circuit_and_by_nothing_else():
    chip = nominal_chip(one_block({"memory.bits": 2}))
    bench = staircase_bench(chip)
    sources = tuple(Source.steady("clear", 0) if source.node == "clear" else source for source in bench.sources)
    assert "cleared" in failed(checks.check_staircase(chip, simulate(replace(bench, sources=sources)), NOMINAL))


def test_every_cell_and_matcher_of_a_sampled_chip_is_checked():
    keys = {"memory.bits": 2, "classes": 2, "image.height": 2, "analog.variation.stuck_fraction": 0.01}
    chip = nominal_chip(one_block(keys))
    faulty = {}
    for site in ("cell", "xnor"):
        stuck = np.zeros_like(getattr(chip, site).on)
        stuck[1, 1, 0] = True
        faulty[site] = getattr(chip, site).sticking(np.zeros_like(stuck), stuck)
    chip = replace(chip, **faulty)
    assert "staircase" in failed(checks.check_staircase(chip, simulate(staircase_bench(chip)), NOMINAL))
    assert "XNOR truth table" in failed(checks.check_matcher(chip, simulate(matcher_bench(chip)), NOMINAL))


def chain_checks(chip):
    tile = Tile(chip.plan, directed_blocks(chip.plan)[1:3], np.zeros(1, dtype=np.int64), 0, 0)
    bench = chain_bench(chip, tile.images, tile.labels)
    return checks.check_chain(tile, bench, simulate(bench), NOMINAL)


@pytest.mark.parametrize("keys", [{"analog.device.r_on": 10e3}, {"analog.device.model": "yakopcic"}], ids=str)
def test_the_chain_works_with_other_devices(keys):
    assert not failed(chain_checks(nominal_chip(one_block({"image.height": 2, **keys}))))


def test_a_read_only_device_that_would_move_fails_the_chain():
    chip = nominal_chip(one_block({"image.height": 2, "memory.bits": 2}))
    uneven = np.ones(chip.score.on.shape)
    uneven[0, :, 0] = 0.02
    found = chain_checks(replace(chip, score=chip.score.scaled(uneven), xnor=chip.xnor.scaled(uneven[:, :, None])))
    assert "read-only devices stay below their threshold" in failed(found)


def test_ngspice_draws_read_noise_for_each_device_and_read_from_the_chips_seed():
    plan = one_block({"analog.variation.read_noise": 0.02})

    def levels(seed):
        waves = simulate(reads_bench(sample_spice_chip(plan, np.random.default_rng(seed)), 30))
        return waves.sample(["level"], (np.arange(30) + 1.48) * 2e-6)[:, 0]

    first = levels(0)
    assert np.array_equal(first, levels(0))
    assert not np.array_equal(first, levels(1))
    assert first.std() == pytest.approx(0.4 * 0.02 * np.sqrt(1 / 4 + 1 / 2), rel=0.4)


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
