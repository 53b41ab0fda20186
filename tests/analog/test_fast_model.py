import numpy as np
import pytest
from circuits import circuit_design, one_block, random_images, words

from htmtwin.analog.paper.benches import pooler_bench, sample_times
from htmtwin.analog.paper.chip import nominal_chip, sample_chip, sample_spice_chip
from htmtwin.analog.paper.fast import FastCircuit
from htmtwin.analog.paper.plan import Plan
from htmtwin.analog.spice import simulate
from htmtwin.benchmarks.analog import IMPERFECT
from htmtwin.design import load_design, with_keys
from htmtwin.errors import InputError
from htmtwin.sim.circuits.paper.agreement import measure_agreement
from htmtwin.sim.circuits.paper.checks import check_decisions, golden_readout


@pytest.mark.parametrize(
    "keys",
    [{}, {"memory.bits": 4, "memory.delta": 3, "memory.sigma": -2}, {"memory.bits": 2, "pooler.n": 3, "pooler.m": 4}],
)
def test_nominal_devices_give_the_golden_model(keys):
    plan = Plan(with_keys(load_design("tiny-circuit"), keys))
    images, labels = random_images(plan, 60), np.arange(45) % 3
    found = FastCircuit(nominal_chip(plan)).run(images, labels)
    assert check_decisions("pooler", "sdr", plan, images, found.codes).passed
    for stage, expected in golden_readout(plan, found.codes, labels).stages().items():
        assert np.array_equal(found.stages()[stage], expected), stage


def test_comparator_inputs_equal_ngspices_on_very_uneven_devices():
    uneven = {"device_sigma": 0.4, "stuck_fraction": 0.1, "drift": 0.05}
    plan = one_block({"analog.variation": uneven, "analog.device.on_off_ratio": 10})
    chip, images = sample_spice_chip(plan, np.random.default_rng(0)), random_images(plan, 20)
    nodes = ["overlap0", "overlap1", "overlap2", "overlap3", "mean0"]
    volts = simulate(pooler_bench(chip, images)).sample(nodes, sample_times(plan, 20))
    assert FastCircuit(chip).leads(images) == pytest.approx(volts[:, :4] - volts[:, 4:], abs=2e-5)


def test_decisions_agree_with_ngspice_on_imperfect_devices():
    design = circuit_design(IMPERFECT)
    found = measure_agreement(design, words(design, 3, 1), [0], columns=4, blocks=250)
    assert found.inked.keys() == {"sdr", "counters", "template", "xnor", "score"}
    assert 300 < found.inked.total() < found.decisions.total()
    assert found.agreed.total() >= 0.99 * found.decisions.total()
    assert found.inked_agreed.total() >= 0.99 * found.inked.total()


def test_samples_have_the_spread_that_the_design_asks_for():
    keys = {"device_sigma": 0.3, "write_sigma": 0.4, "stuck_fraction": 0.1, "offset_v": 0.01, "drift": 0.02}
    chip = sample_chip(Plan(circuit_design({"analog.variation": keys})), np.random.default_rng(0))
    synapses, free = chip.synapses, ~chip.synapses.stuck
    assert np.log(synapses.g_on[free]).std() == pytest.approx(0.5, rel=0.02)
    assert synapses.stuck.mean() == pytest.approx(0.1, rel=0.05)
    assert np.array_equal(synapses.g_on[~free], synapses.g_off[~free])
    assert (synapses.g_on[~free] > 1e-6).mean() == pytest.approx(0.5, abs=0.03)
    assert chip.pooler_offset_v.std() == pytest.approx(0.01, rel=0.05)
    kept = chip.aged(np.random.default_rng(1)).synapses.g_on / synapses.g_on
    assert np.median(kept[free]) == pytest.approx(86_400**-0.02, rel=0.01)


def test_read_noise_is_new_at_each_read():
    plan = one_block({"analog.variation.read_noise": 0.05})
    same_image = random_images(plan, 1).repeat(50, axis=0)
    assert FastCircuit(nominal_chip(plan), np.random.default_rng(0)).leads(same_image).std(axis=0).min() > 1e-3
    assert np.ptp(FastCircuit(nominal_chip(plan)).leads(same_image), axis=0).max() == 0


@pytest.mark.parametrize(
    "keys", [{"analog.pixel_v": 1.2}, {"analog.device.vteam.v_off": 1.9}, {"analog.variation.offset_v": 0.03}]
)
def test_devices_outside_the_models_assumptions_are_refused(keys):
    with pytest.raises(InputError, match="the fast model assumes"):
        FastCircuit(nominal_chip(one_block(keys)))
