import pytest
from circuits import circuit_design, words

from htmtwin.experiments.variation import SWEEPS, monte_carlo, score_fast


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


@pytest.mark.parametrize("key", SWEEPS)
def test_each_non_ideality_adds_bit_errors(key, workload, nominal):
    score = score_fast(circuit_design({"classes": 2, f"analog.{key}": SWEEPS[key][-1]}), workload)
    assert score.code_bit_errors > 1.2 * nominal.code_bit_errors
    assert score.template_bit_errors > nominal.template_bit_errors


def test_runs_depend_on_the_seed_and_not_on_the_processes(workload):
    design, sweeps = circuit_design({"classes": 2}), {"variation.write_sigma": [0.1]}
    alone, together = (monte_carlo(design, workload, 2, 7, sweeps, jobs) for jobs in (1, 2))
    assert alone == together
    assert alone[0]["code_bit_errors"] != alone[1]["code_bit_errors"]


def test_the_command_writes_a_table_and_a_plot(htmtwin, tmp_path):
    small = ("--train", 4, "--test", 6, "--runs", 2, "--jobs", 1, "--out", "out")
    ran = htmtwin("variation", *small, "--vary", "Offset_V=0, 0.01", "--json")
    assert [(point["value"], point["accuracy"]) for point in ran.json["points"]] == [(0, None), (0.01, None)]
    assert len((tmp_path / "out" / "variation.csv").read_text().splitlines()) == 5
    assert (tmp_path / "out" / "variation.png").stat().st_size > 0


@pytest.mark.parametrize(
    ("vary", "message"),
    [("ofset_v", "did you mean 'offset_v'"), ("drift=a", "expected numbers"), ("stuck_fraction=2", "stuck_fraction")],
)
def test_a_bad_sweep_is_refused(htmtwin, vary, message):
    ran = htmtwin("variation", "--train", 1, "--test", 1, "--vary", vary)
    assert ran.status == 2
    assert message in ran.err
