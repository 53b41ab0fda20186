import pytest
from circuits import circuit_design, words

from htmtwin.circuits.paper import SWEEPS
from htmtwin.errors import InputError
from htmtwin.experiments.variation import score_chip, score_fast
from htmtwin.sim.circuits.monte_carlo import score_chips


@pytest.fixture(scope="module")
def workload():
    return words(circuit_design({"classes": 2}), 12, 24)


@pytest.fixture(scope="module")
def nominal(workload):
    return score_fast(circuit_design({"classes": 2}), workload)


def test_nominal_devices_differ_from_golden_only_in_near_ties(nominal):
    assert 0 < nominal.code_bit_errors < 0.01
    assert nominal.accuracy == pytest.approx(nominal.golden_accuracy, abs=0.05)
    assert nominal.auc == pytest.approx(nominal.golden_auc, abs=0.05)
    assert nominal.golden_auc > 0.5
    assert nominal.passed


@pytest.mark.parametrize("key", SWEEPS)
def test_each_non_ideality_adds_bit_errors(key, workload, nominal):
    score = score_fast(circuit_design({"classes": 2, f"analog.{key}": SWEEPS[key][-1]}), workload)
    assert (score.code_bit_errors > 1.2 * nominal.code_bit_errors) == (key != "variation.offset_v")
    assert not score.passed
    assert score.template_bit_errors > nominal.template_bit_errors


@pytest.mark.parametrize(
    "keys",
    [{"frame_s": 2e-8}, {"device.vteam.k_off": 4.03e-8}, {"device.r_on": 1e8}],
    ids=str,
)
def test_a_circuit_that_is_dead_in_ngspice_is_refused(keys, workload):
    design = circuit_design({"classes": 2, "memory.bits": 2, **{f"analog.{key}": value for key, value in keys.items()}})
    with pytest.raises(InputError, match="fails in ngspice"):
        score_fast(design, workload)


def test_another_circuit_is_scored_if_ngspice_finds_that_it_works(workload, nominal):
    assert score_fast(circuit_design({"classes": 2, "analog.device.r_on": 30e3}), workload).passed


def test_runs_depend_on_the_seed_and_not_on_the_processes(workload):
    design = circuit_design({"classes": 2, "analog.variation.write_sigma": 0.1})
    [alone], [together] = (
        score_chips(lambda design, seed: score_chip(design, workload, seed), [design], range(7, 9), jobs)
        for jobs in (1, 2)
    )
    assert alone == together
    assert alone[0].code_bit_errors != alone[1].code_bit_errors


def test_the_command_writes_a_table_and_a_plot(htmtwin, tmp_path):
    small = ("--train", 4, "--test", 6, "--runs", 2, "--jobs", 1, "--out", "out")
    ran = htmtwin("variation", *small, "--vary", "Device_Sigma=0, 0.4", "--json")
    assert [(point["value"], point["accuracy"]) for point in ran.json["points"]] == [(0, None), (0.4, None)]
    perfect, poor = (point["digit_accuracy"] for point in ran.json["points"])
    assert perfect == pytest.approx(ran.json["points"][0]["golden_digit_accuracy"], abs=0.03)
    assert perfect > poor + 0.1 > 0.1
    assert [point["passed"] for point in ran.json["points"]] == [1, 0]
    assert "yield" in htmtwin("variation", *small, "--vary", "drift=0", "--runs", 1).out
    assert len((tmp_path / "out" / "variation.csv").read_text().splitlines()) == 2
    assert (tmp_path / "out" / "variation.png").stat().st_size > 0


@pytest.mark.parametrize(
    ("vary", "message"),
    [("ofset_v", "did you mean 'offset_v'"), ("drift=a", "expected numbers"), ("stuck_fraction=2", "stuck_fraction")],
)
def test_a_bad_sweep_is_refused(htmtwin, vary, message):
    ran = htmtwin("variation", "--train", 1, "--test", 1, "--vary", vary)
    assert ran.status == 2
    assert message in ran.err
