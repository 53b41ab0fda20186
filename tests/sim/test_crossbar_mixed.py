from dataclasses import replace

import numpy as np
import pytest
from amaranth.hdl import Fragment
from crossbars import with_part

from htmtwin.analog.crossbar import periphery, tile
from htmtwin.analog.crossbar.loading import load_device
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.data import load_dataset
from htmtwin.data.frames import make_workload
from htmtwin.design import load_design, with_keys
from htmtwin.sim.circuits import crossbar_mixed
from htmtwin.sim.circuits.checks import compare_once
from htmtwin.sim.observed import StageRows
from htmtwin.sim.result import CheckResult

KEYS = {"classes": 2, "image.height": 5, "pooler.branches": [2, 2]}
SMALL = [word for key, value in KEYS.items() for word in ("--set", f"{key}={value}")]


@pytest.fixture(scope="module")
def learn(tmp_path_factory):
    """One simulation, judged again for each way of tampering with what it showed."""
    design = with_keys(load_design("crossbar-tiny"), KEYS)
    plan = Plan(design, load_device("rram-pulsed", {"array.converter_bits": 4}))
    workload, folder = make_workload(design, load_dataset("sample"), 2, 1), tmp_path_factory.mktemp("mixed")
    simulate, kept = crossbar_mixed.run_in_lock_step, []

    def judged(tamper=lambda seen: seen):
        def once(core, *arguments):
            if kept:
                Fragment.get(core, None)  # or Amaranth warns that it was never used
            else:
                kept.append(simulate(core, *arguments))
            return tamper(kept[0])

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(crossbar_mixed, "run_in_lock_step", once)
            return crossbar_mixed.run_crossbar_mixed(plan, workload, folder)

    return judged


def test_the_chip_learns_in_place_and_reads(learn):
    run = learn()
    assert (run.passed, run.details["corrections"], run.skipped) == (True, 2, [])
    assert run.details["pulses"] > 0
    assert len(run.details["parts"]) == 11


def changed(pattern, change):
    def tamper(seen):
        nodes = [node for node in seen.volts if pattern in node]
        assert nodes
        return replace(seen, volts={**seen.volts, **{node: change(seen.volts[node]) for node in nodes}})

    return tamper


def other_score(seen):
    scores = seen.stages["score"]
    return replace(seen, stages={**seen.stages, "score": StageRows(scores.frames, scores.values + 1)})


@pytest.mark.parametrize(
    ("tamper", "caught"),
    [
        (changed("xcell_", lambda weights: np.full_like(weights, weights[0])), "moves by pulses"),
        (changed("cell_minus1_3.w", lambda weights: weights + np.arange(len(weights)) * 1e-3), "moves by pulses"),
        (changed("d1_0_0", lambda volts: 1.8 - volts), "converter codes"),
        (changed("d1_0_0", lambda volts: 1.8 - volts), "each class's summed error"),
        (changed("select1", np.zeros_like), "phases"),
        (changed("wake", lambda volts: volts * 0 + 1.8), "phases"),
        (
            changed("clock", lambda clocks: clocks + (np.arange(len(clocks)) > 40) * 2 * np.arange(len(clocks))),
            "phases",
        ),
        (changed("clock", lambda clocks: 7 * clocks), "the pooler's pace"),
        (changed("word1", lambda volts: 4 - volts), "rows held"),
        (changed("word", lambda volts: 0.9 * volts), "rows held"),
        (changed("joules", lambda joules: joules + 5e-12), "power between reads"),
        (changed("", lambda volts: np.append(volts, volts[-5])), "phases"),
        (changed("", lambda volts: volts[:-5]), "phases"),
        (other_score, "codes, scores and verdicts"),
        (lambda seen: replace(seen, state=seen.state * 0), "read-back"),
    ],
)
def test_each_check_can_fail(learn, tamper, caught):
    run = learn(tamper)
    assert not run.passed
    assert caught in [row["check"] for row in run.tables["Checks"] if not row["passed"]]


def test_a_tile_that_stays_on_and_lets_go_of_its_rows_fails_both_checks(monkeypatch, tmp_path):
    monkeypatch.setattr(periphery, "power_switch", with_part(periphery.power_switch, "footer", gate="vdd"))
    monkeypatch.setattr(tile, "row_driver", with_part(periphery.row_driver, "push", gate="vdd"))
    design = with_keys(load_design("crossbar-tiny"), KEYS)
    workload = make_workload(design, load_dataset("sample"), 5, 1)
    run = crossbar_mixed.run_crossbar_mixed(Plan(design, load_device("rram")), workload, tmp_path)
    assert {"rows held", "power between reads"} <= {row["check"] for row in run.tables["Checks"] if not row["passed"]}


def test_a_programmed_chip_reads_and_a_fault_fails_it(htmtwin, tmp_path):
    arguments = ("sim-mixed", "--device", "RRAM", *SMALL, "--train", 20, "--test", 2, "--out", "out é", "--json")
    ran = htmtwin(*arguments)
    assert (ran.status, ran.json["frames"], ran.json["skipped"]) == (0, 2, ["learning"])
    with np.load(tmp_path / "out é" / "readings.npz") as readings:
        assert readings["measured"].shape == (2, 2, 2)
        assert np.ptp(readings["measured"]) > 2
    assert htmtwin("diff", "out é/golden.jsonl", "out é/mixed.jsonl", "--stages", "sdr").status == 0
    assert htmtwin(*arguments, "--fault", "swapped-inputs").status == 1
    costs = ran.json["costs"]
    assert costs["idle_watts"] < costs["read_watts"] / 500
    assert 250e-9 < costs["period_seconds"] < 450e-9
    assert costs["image_joules"] == pytest.approx(245e-9 * costs["read_watts"], rel=0.4)
    assert ran.json["exact_codes"]["codes"] == 8
    assert "than the comparator's noise explains" in htmtwin(*arguments, "--fault", "last-bit-high").out


def test_every_corner_is_run_until_one_fails(htmtwin, monkeypatch):
    asked = []

    def run(*arguments):
        asked.append(arguments[-1])
        return CheckResult(compare_once("code", "it differs", 0, int(arguments[-1].supply == 0.9 and len(asked) > 2)))

    monkeypatch.setattr(crossbar_mixed, "run_crossbar_mixed", run)
    ran = htmtwin("sim-mixed", "--device", "rram", "--train", 2, "--corner", "ALL", "--json")
    assert (ran.status, ran.json["corner"], asked[-1].supply) == (1, asked[-1].name, 0.9)
    assert set(ran.json["corners_passed"]) == {corner.name for corner in asked[:-1]} and len(asked) > 2
    asked.clear()
    assert htmtwin("sim-mixed", "--device", "rram", "--train", 2, "--corner", "slow,supply-10%,85c").status == 0
    assert [(corner.process, corner.temperature_c) for corner in asked] == [("slow", 85)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["digits", "--device", "rram"], "past the limits"),
        (["tiny", "--device", "rram"], "coincidence pooler"),
        (["--device", "rram-pulsed", "--set", "pulse_s=0.1"], "use fewer frames"),
        (["--device", "rram", "--test", 0], "nothing would be checked"),
        (["--device", "rram", "--corner", "sf"], "generic has no corner 'sf'; choose from 'nominal'"),
        (["--corner", "all"], "it needs --device"),
        (["--model", "any.npz"], "give --device too"),
    ],
)
def test_bad_input(htmtwin, arguments, message):
    ran = htmtwin("sim-mixed", *arguments)
    assert ran.status == 2
    assert message in ran.err
