"""The fast simulator. Builds are slow, so one wrapper holds all the faults and a file selects among them."""

import json

import pytest
from block_designs import random_workload
from tampering import tampered_verilog

from htmtwin.design import load_design
from htmtwin.sim import check, verilator
from htmtwin.sim.check import Options
from htmtwin.sim.run import simulate

TINY = load_design("tiny")
FAULTS = {
    "m_axis_tvalid": "fault[0] == 1 || (fault[0] == 5 && !m_axis_tready) ? 0 : real_m_axis_tvalid",
    "m_axis_tdata": "fault[0] == 2 && !m_axis_tready ? cycle : real_m_axis_tdata",
    "trace_sdr_data": "real_trace_sdr_data ^ (fault[0] == 3 && cycle > 1000)",
}
SELECT = """reg [3:0] fault [0:0]; initial $readmemh("fault.hex", fault);
always @(posedge clk) if (fault[0] == 4 && cycle == 150) $finish;"""


def test_traces_equal_those_of_icarus_and_of_golden(htmtwin, tmp_path):
    common = ("tiny", "--train", 12, "--test", 9, "--json", "--out")
    icarus = htmtwin("sim", *common, "icarus").json
    fast = htmtwin("sim", *common, "fast dir é", "--simulator", "fast", "--all-traces").json
    assert htmtwin("golden", *common, "golden").json["accuracy"] == fast["accuracy"]
    for key in ("passed", "frames", "values_compared", "cycles", "accuracy", "saturations", "latency_cycles"):
        assert fast[key] == icarus[key]
    traces = ("icarus/hardware.jsonl", "fast dir é/hardware.jsonl", "golden/golden.jsonl")
    assert len({(tmp_path / trace).read_bytes() for trace in traces}) == 1


def test_a_second_run_builds_nothing_and_keeps_no_trace(tmp_path, monkeypatch):
    assert simulate(TINY, random_workload(TINY), tmp_path, simulator="fast", all_traces=True).passed
    monkeypatch.delattr(verilator, "_make")
    assert simulate(TINY, random_workload(TINY), tmp_path, simulator="fast").passed
    assert not list(tmp_path.glob("*.jsonl"))


def test_test_frames_spread_over_simulations_give_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(check, "VALUES_PER_STEP", 1000)
    workload = random_workload(TINY, 30, 200)
    one, three = (simulate(TINY, workload, tmp_path, simulator="fast", options=Options(jobs=n)) for n in (1, 3))
    assert one.passed and three.passed
    assert one.scores.tolist() == three.scores.tolist()
    assert three.comparison.stage_values["readback"] == one.comparison.stage_values["readback"] + 3 * 75


def test_waves_are_dumped(tmp_path):
    result = simulate(TINY, random_workload(TINY, 2, 2), tmp_path, simulator="fast", waves=True)
    assert result.passed
    assert "trace_sdr_data" in result.waves.read_text()


def run_with_fault(fault, tmp_path):
    (tmp_path / "fault.hex").write_text(f"{fault}\n")
    verilog = tampered_verilog(TINY, tmp_path / "own.v", FAULTS, SELECT)
    return simulate(TINY, random_workload(TINY, 100, 10), tmp_path, simulator="fast", verilog=verilog)


@pytest.mark.parametrize(
    ("fault", "reason"), [(0, None), (1, "hung"), (2, "not been taken"), (4, "$finish"), (5, "hung")]
)
def test_faults_fail(fault, reason, tmp_path):
    result = run_with_fault(fault, tmp_path)
    assert result.passed == (reason is None)
    assert reason is None or reason in result.comparison.first.reason


def test_traces_are_kept_around_a_mismatch(tmp_path):
    first = run_with_fault(3, tmp_path).comparison.first
    assert first.stage == "sdr"
    for name in ("golden.jsonl", "hardware.jsonl"):
        frames = {json.loads(line)["frame"] for line in (tmp_path / name).read_text().splitlines()[1:]}
        assert frames == set(range(first.frame - 2, first.frame + 3))


def test_the_cache_sees_a_change_in_an_included_file(tmp_path, monkeypatch):
    def fake_make(_, folder, __, optimise):
        (folder / "model").write_text((folder / "design.v").read_text())

    monkeypatch.setattr(verilator, "_make", fake_make)
    monkeypatch.setattr(verilator, "cache_folder", lambda: tmp_path)
    (tmp_path / "top.v").write_text('module top(output y);\n`include "body.vh"\nendmodule\n')
    for value in "01":
        (tmp_path / "body.vh").write_text(f"assign y = {value};\n")
        assert f"y = {value}" in verilator.compile_model([tmp_path / "top.v"], "top", verilator.HARNESS).read_text()
