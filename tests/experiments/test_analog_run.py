import json
from dataclasses import replace

import numpy as np
import pytest
from circuits import circuit_design, one_block, words

from htmtwin.analog.paper import faults
from htmtwin.analog.paper.chip import nominal_chip
from htmtwin.analog.paper.plan import Plan
from htmtwin.cli.analog import FAULTS
from htmtwin.data.frames import Frames, Workload
from htmtwin.errors import InputError
from htmtwin.experiments import analog_run
from htmtwin.sim.circuits.checks import add_checks, compare
from htmtwin.sim.circuits.paper import jobs
from htmtwin.sim.circuits.paper.checks import check_decisions
from htmtwin.sim.circuits.paper.stimuli import all_images, inkiest_tile
from htmtwin.sim.result import CheckResult

SMALL = ("--columns", 4, "--train", 1, "--test", 1, "--decisions", 40, "--reads", 5, "--nominal", "--out", "out é")


def failing(result):
    return {block["name"] for block in result["blocks"] if block["mismatches"]}


def test_the_circuits_agree_and_leave_their_files(htmtwin, tmp_path):
    ran = htmtwin("analog", *SMALL, "--set", "classes=2", "--set", "memory.bits=2", "--json")
    assert (ran.status, ran.json["passed"]) == (0, True)
    blocks = {block["name"]: block for block in ran.json["blocks"]}
    assert list(blocks) == ["receptor_block", "inhibition_block", "temporal_memory", "matcher", "chain"]
    assert all(block["decisions"] > 0 and block["power_w"] > 0 and block["area_um2"] > 0 for block in blocks.values())
    out = tmp_path / "out é"
    assert {path.stem for path in out.glob("*.png")} == {"hysteresis", "transfer", "staircase", "chain"}
    assert len(list(out.glob("netlists/*.cir"))) == 10
    assert np.genfromtxt(out / "voltages.csv", delimiter=",", names=True)["code0"].max() <= 2
    with np.load(out / "readings.npz") as readings:
        assert readings["overlap_v"] == pytest.approx(readings["ideal_overlap_v"], abs=5e-4)
    stages = [json.loads(line)["stage"] for line in (out / "analog.jsonl").read_text().splitlines()[1:]]
    assert stages == ["sdr", "counters", "sdr", "score", "winner"]
    assert htmtwin("diff", out / "golden.jsonl", out / "analog.jsonl").status == 0


@pytest.mark.parametrize(
    ("fault", "blocks"), [("stuck-memristor", {"temporal_memory"}), ("swapped-inputs", {"inhibition_block", "chain"})]
)
def test_a_planted_fault_fails_the_run(htmtwin, fault, blocks):
    ran = htmtwin("analog", *SMALL, "--set", "memory.bits=2", "--fault", fault, "--json")
    assert (ran.status, ran.json["passed"], failing(ran.json)) == (1, False, blocks)


def test_no_convergence_fails_the_run_and_leaves_no_old_trace(htmtwin, tmp_path):
    old = tmp_path / "out é" / "analog.jsonl"
    old.parent.mkdir()
    old.touch()
    ran = htmtwin("analog", *SMALL, "--fault", "no-convergence")
    assert ran.status == 1
    assert "Timestep too small" in ran.out
    assert not old.exists()


def test_each_chip_is_one_chip_in_every_bench_and_the_first_to_fail_is_shown(tmp_path, monkeypatch):
    design = circuit_design({"memory.bits": 2, "analog.variation.offset_v": 0.005})
    offsets = iter([0.015, -0.25])

    def sample(plan, generator):
        chip = nominal_chip(plan)
        return replace(chip, pooler_offset_v=np.array([0, 0, 0, next(offsets)]))

    monkeypatch.setattr(jobs, "sample_spice_chip", sample)
    options = analog_run.Options(columns=4, decisions=4, reads=2, corners=(), seed=3, jobs=1, chips=2)
    result = analog_run.run_analog(design, words(design, 1, 1), tmp_path, options).as_dict()
    assert (result["passed"], result["yield"], result["chip_seed"]) == (False, 0.5, 4)
    wrong = {check["name"] for block in result["blocks"] for check in block["checks"] if check["mismatches"]}
    assert wrong >= {"truth tables and ties", "comparator trips inside the dead band"}
    assert "delvto=0.25" in (tmp_path / "netlists" / "htmtwin-chain.cir").read_text()


def test_the_command_offers_every_fault_and_refuses_the_crossbars(htmtwin):
    assert (*faults.FAULTS, "last-bit-high") == FAULTS
    for command in ("analog", "sim-mixed"):
        ran = htmtwin(command, "tiny-circuit", "--fault", "last-bit-high")
        assert (ran.status, "the paper's circuit has no fault 'last-bit-high'" in ran.err) == (2, True)


def test_without_ngspice_it_says_how_to_install_it_and_still_exports(htmtwin, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HTMTWIN_TOOLS", str(tmp_path))
    ran = htmtwin("analog")
    assert ran.status == 2
    assert "htmtwin setup ngspice" in ran.err
    assert len(htmtwin("analog", *SMALL, "--export", "--json").json["netlists"]) == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["word"], "must be 'mean'"),
        (["--test", 0], "needs a training frame and a test frame"),
        (["--train", 100_000], "past the limit"),
        (["--set", "pooler.n=14", "--set", "pooler.sets=200"], "synapses, past the limit"),
    ],
)
def test_bad_input(htmtwin, arguments, message):
    ran = htmtwin("analog", *arguments)
    assert ran.status == 2
    assert message in ran.err


def test_the_default_tile_is_eight_inked_columns_of_the_words():
    design = circuit_design()
    workload = words(design)
    tile = inkiest_tile(Plan(design), workload, 8)
    assert (tile.inked_columns, tile.top % 4, tile.left % 4) == (8, 0, 0)
    assert np.array_equal(tile.images, all_images(workload)[:, tile.top : tile.top + 4, tile.left : tile.left + 8])


def test_blank_frames_are_refused():
    blank = Frames.of(np.zeros((1, 28, 280), dtype=np.uint8), [0])
    with pytest.raises(InputError, match="no ink"):
        inkiest_tile(Plan(circuit_design()), Workload(blank, blank), 8)


def test_the_dead_band_excuses_near_ties_and_lists_them_but_never_an_exact_tie():
    plan, images = one_block(), np.full((2, 4, 4), 100)
    images[1, 0, 0] += 1
    codes = np.zeros((2, 4), dtype=np.int64)
    near = check_decisions("pooler", "sdr", plan, images, codes)
    assert near.passed
    assert [near.details[key] for key in ("ties", "in_dead_band", "differ_in_dead_band")] == [4, 4, 1]
    assert len(near.details["dead_band_decisions"]) == 4
    codes[0, 3] = 1
    assert check_decisions("pooler", "sdr", plan, images, codes).comparison.mismatches == 1


def test_nothing_and_not_a_number_never_pass():
    assert not compare("block", "check", [], []).passed
    assert not compare("block", "check", [[1, 1]], [[1]]).passed
    assert not compare("block", "check", [1.0], [np.nan], within=1).passed
    result = CheckResult()
    add_checks(result, [compare("block", "full", [1], [1]), compare("other", "empty", [], [])])
    assert (result.passed, result.failed_in) == (False, "other")


def test_table2_scales_one_column_to_the_design(htmtwin):
    ran = htmtwin("reproduce", "table2", "--train", 1, "--test", 1, "--json")
    rows = {row["name"]: row for row in ran.json["rows"]}
    for block in ("HTM SP", "HTM TM", "Memristive PM"):
        for figure, factor in (("area", 1960), ("peak power", 1.96)):
            one, whole = (rows[f"{block}, {mode}: {figure}"] for mode in ("sequential", "parallel"))
            assert whole["measured"] == pytest.approx(one["measured"] * factor)
            assert whole["paper"] == pytest.approx(one["paper"] * factor, rel=1e-4)
        assert 0 < rows[f"{block}, sequential: mean power"]["measured"] < one["measured"]
    assert ran.json["tile_blocks"]["receptor_block"]["memristors"] == 8 * (10 * 8 + 10)
