from dataclasses import replace

import numpy as np
import pytest
from crossbars import IDEAL, digits_model, one_frame, random_chip, trained

from htmtwin.analog.crossbar import fast
from htmtwin.analog.crossbar.chip import blank_chip
from htmtwin.analog.crossbar.loading import load_device
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.design import load_design, with_keys
from htmtwin.errors import InputError
from htmtwin.models.crossbar import evaluate_on_chip, plan_of


def nodal_difference(chip, rows, label):
    """The net conductance into a class's converter, from Kirchhoff's laws on every node of its three lines."""
    plan, stops = chip.plan, [*rows, chip.plan.rows]
    laplacian = np.zeros((3 * len(stops),) * 2)

    def join(a, b, siemens):
        laplacian[np.ix_([a, b], [a, b])] += siemens * np.array([[1, -1], [-1, 1]])

    for place, row in enumerate(rows):
        ohms = (stops[place + 1] - row) * plan.device.array.wire_ohms + (row == rows[-1]) * plan.switch_ohms
        for line in range(3):
            join(3 * place + line, 3 * place + 3 + line, 1 / ohms)
        for side in range(2):
            siemens = chip.conductance[row, side, label]
            join(3 * place + side, 3 * place + 2, siemens / (1 + siemens * plan.select_ohms))
    inner = np.linalg.solve(laplacian[:-3, :-3], -laplacian[:-3, -3:] @ [1, -1, 0])
    return -laplacian[-1] @ [*inner, 1, -1, 0]


@pytest.mark.parametrize("seed", range(5))
def test_codes_are_those_of_the_whole_network_of_resistors(seed):
    chip = random_chip({"array.wire_ohms": 12, "array.converter_bits": 6, "array.converter_range": 3}, seed=seed)
    rows = np.random.default_rng(seed).choice(256, 9, replace=False)
    steps = [nodal_difference(chip, sorted(rows), label) for label in range(10)] / (chip.gain[0] * chip.plan.g_step)
    assert fast.convert(chip, one_frame(rows))[0, 0].tolist() == np.clip(np.floor(steps) + 32, 0, 63).tolist()


def test_read_noise_grows_with_the_root_of_the_rows():
    chip = random_chip({**IDEAL, "read_noise": 0.2})
    chip.conductance[:] = chip.plan.g_min
    active = fast.ActiveRows.of(np.tile(np.arange(8), 300), np.arange(301) * 8)
    spread = fast.convert(chip, active, np.random.default_rng(0))[:, 0].std()
    assert spread == pytest.approx(np.hypot(4 * 8e-6 / chip.plan.g_step, 12**-0.5), rel=0.05)


def test_a_correction_pulses_the_label_and_its_rival_by_the_soft_bounds_rule():
    quiet = dict.fromkeys(("step_spread", "upper_spread", "lower_spread", "noise", "write_noise"), 0)
    device = load_device("rram-pulsed", {"pulses": quiet, "step": 0.25, "stuck_fraction": 0, "read_noise": 0})
    chip, bits = blank_chip(Plan(load_design("digits"), device), 0), [3, 300, 9000]
    chip.response.weight[bits, 0, 7], chip.conductance[bits, 0, 7] = 1, 40e-6
    chip.response.weight[bits, 1, 7], chip.conductance[bits, 1, 7] = -1, 10e-6
    chip = replace(chip, gain=np.ones_like(chip.gain))
    before = chip.response.weight.copy()
    for label, rival_wins in ((2, True), (7, False)):
        lenient = replace(chip, g_count=chip.g_count if rival_wins else 1e-12)
        writes = fast.learn(lenient, one_frame(bits), np.array([label]), 1, np.random.default_rng(1))
        assert writes.sum() == writes[bits][:, :, [2, 7]].sum() == 6 * rival_wins
    moved = chip.response.weight - before
    assert (moved[bits, 0] - moved[bits, 1])[:, [2, 7]].tolist() == [[0.25, -0.5]] * 3
    assert chip.conductance == pytest.approx(25e-6 + 15e-6 * chip.response.weight)


def test_a_programmed_chip_reads_as_well_as_the_golden_model_until_it_is_broken():
    _, found, golden = evaluate_on_chip(digits_model(), load_device("rram"))
    assert golden.accuracy > 0.95
    assert np.mean(found.answers.winners == golden.answers.winners) > 0.985
    assert evaluate_on_chip(digits_model(), load_device("rram", {"stuck_fraction": 1})).found.accuracy < 0.2


def test_learning_in_place_needs_nothing_of_the_counters():
    model, device = digits_model(), load_device("rram-pulsed", {"learning.epochs": 2})
    blank = replace(model, arrays=model.arrays | {"counters": np.zeros_like(model.arrays["counters"])})
    made, found, _ = evaluate_on_chip(model, device)
    assert found.accuracy > 0.9
    assert np.array_equal(evaluate_on_chip(blank, device).made.chip.conductance, made.chip.conductance)


def test_a_seed_draws_one_chip_whatever_else_changes():
    chip, other = random_chip(), random_chip({"array.gain_error": 0.1})
    assert np.array_equal(chip.conductance, other.conductance)
    assert np.log(other.gain) == pytest.approx(10 * np.log(chip.gain))
    assert not np.array_equal(chip.gain, random_chip(seed=1).gain)


def test_sizes_follow_the_device():
    usual, strong, weak = (random_chip({"g_max_us": g, "programming": {1: [0]}}).plan for g in (40, 160, 4))
    assert (strong.select_um, strong.g_step) == pytest.approx((4 * usual.select_um, usual.g_step * 159 / 39))
    assert weak.clock_s > 1.5 * usual.clock_s
    assert random_chip({"reset_v": 2.4}).plan.gate_v == 4.9


@pytest.mark.parametrize(
    ("device", "settings", "message"),
    [
        ("rram", {"g_min_us": 26, "read_v": 0.1}, "the comparator needs"),
        ("rram-pulsed", {"array.wire_ohms": 20}, "the wires drop"),
        ("rram", {"array.converter_bits": 8}, "less than or equal to 6"),
        ("rram", {"g_max_us": 1e5}, "less than or equal to 10000"),
    ],
)
def test_a_device_outside_the_range_is_refused(device, settings, message):
    with pytest.raises(InputError, match=message):
        plan_of(load_design("digits"), load_device(device, settings))


def test_crowded_codes_and_other_designs_are_refused():
    with pytest.raises(InputError, match="with the 200 rows that these codes turn on"):
        fast.convert(random_chip(), one_frame(np.flatnonzero(np.arange(12_544) % 256 < 200)))
    with pytest.raises(InputError, match=r"needs matcher\.kind: sum"):
        plan_of(with_keys(load_design("digits"), {"matcher.kind": "overlap"}), load_device("rram"))
    with pytest.raises(InputError, match="needs a design with the coincidence pooler"):
        plan_of(load_design("tiny"), load_device("rram"))


def test_a_recognizer_behind_a_normaliser_goes_on_a_crossbar():
    _, found, golden = evaluate_on_chip(trained("digits-raw-tiny"), load_device("rram", IDEAL))
    assert np.mean(found.answers.winners == golden.answers.winners) > 0.9
