"""The check can fail: faults in each block, and on each kind of port."""

import pytest
from amaranth.hdl import Mux
from tampering import tampered_verilog

from htmtwin.design import load_design, with_keys
from htmtwin.hdl import pipeline, results, streams
from htmtwin.hdl.export import export_verilog

SMALL = ("tiny", "--train", 6, "--test", 4)


def failure(htmtwin, *options):
    finished = htmtwin("sim", *SMALL, "--json", *options)
    assert (finished.status, finished.json["passed"]) == (1, False), finished.err
    return finished.json


def dropping_a_term(m, name, leaves):
    return pipeline.tree(m, name, [*leaves[:-1], leaves[-1] & 0])


def skipping_a_bit(m, name, bits):
    return pipeline.popcount(m, name, pipeline.named(m, f"{name}_cut", bits & ~1))


@pytest.mark.parametrize(
    ("target", "replacement", "stage"),
    [
        ("block.overlap.tree", dropping_a_term, "overlap"),
        ("block.inhibition.larger", lambda a, b: Mux(a > b, b, a), "sdr"),
        ("block.memory.times", lambda value, factor: value & 0, "counters"),
        ("block.controller.is_malformed", lambda flags: flags.short | flags.unknown_label, "counters"),
        ("block.matcher.popcount", skipping_a_bit, "score"),
        ("block.core.ResultSender", lambda *given: results.ResultSender(*given, highest_wins=True), "winner"),
        ("results.is_malformed", lambda flags: streams.is_malformed(flags) & 0, "saturations"),
    ],
)
def test_a_fault_in_each_block_names_its_stage(target, replacement, stage, htmtwin, monkeypatch):
    monkeypatch.setattr(f"htmtwin.hdl.{target}", replacement)
    first = failure(htmtwin)["first"]
    assert first["stage"] == stage
    assert first["expected"] != first["actual"]
    assert first["cycle"] > 0


def test_the_file_given_is_what_is_simulated(htmtwin, tmp_path):
    tiny = load_design("tiny")
    same = export_verilog(tiny, tmp_path / "same", name="mine").verilog
    assert htmtwin("sim", *SMALL, "--verilog", same, "--corners", 0).status == 0

    other = export_verilog(with_keys(tiny, {"memory.delta": 2}), tmp_path / "other").verilog
    finished = htmtwin("sim", *SMALL, "--verilog", other, "--waves", "--out", "run")
    assert finished.status == 1
    assert "frame 0, stage counters, index 0, clock cycle" in finished.out
    assert "gtkwave run/waves.fst and go to" in finished.out
    assert (tmp_path / "run/waves.fst").stat().st_size > 1000
    assert "<failure" in (tmp_path / "run/junit.xml").read_text()
    first = htmtwin("diff", "run/golden.jsonl", "run/hardware.jsonl", "--json").json["first"]
    assert (first["stage"], first["actual"]) == ("counters", 2 * first["expected"])


PORT_FAULTS = {
    "X in a trace": ({"trace_sdr_data": "cycle > 100 ? 'bx : real_trace_sdr_data"}, "sdr", "X or Z on trace_sdr_data"),
    "Z on a valid": ({"m_axis_tvalid": "1'bz"}, "score", "X or Z on m_axis_tvalid"),
    "X on a ready": ({"s_axis_tready": "1'bx"}, None, "X or Z on s_axis_tready"),
    "never ready": ({"s_axis_tready": "0", "s_axis_tvalid": "1'b0"}, "overlap", "hung"),
    "no results": ({"m_axis_tvalid": "0"}, "flags", "hung"),
    "results without end": (
        {"m_axis_tvalid": "cycle > 60", "m_axis_tlast": "0", "m_axis_tuser": "0"},
        "score",
        "extra",
    ),
    "silent trace": ({"trace_counters_valid": "0"}, "counters", "missing record"),
    "extra beat": ({"trace_overlap_valid": "real_trace_overlap_valid | (cycle == 25)"}, "overlap", ""),
    "frame never ends": ({"trace_winner_done": "0"}, "trace_winner", ""),
    "score only on m_axis": ({"m_axis_tdata": "real_m_axis_tdata ^ (!m_axis_tlast)"}, "score", "different value"),
    "score only on its trace": ({"trace_score_data": "0"}, "trace_score", "different value"),
    "errors not flagged": ({"m_axis_tuser": "real_m_axis_tuser & 4'b1011"}, None, ""),
    "back-pressure ignored": ({"m_axis_tready": "1'b1"}, None, ""),
    "beat changes in a stall": (
        {"m_axis_tdata": "m_axis_tready ? real_m_axis_tdata : cycle"},
        "score",
        "not been taken",
    ),
    "wrong read-back": ({"m_ctrl_tdata": "real_m_ctrl_tdata | 1"}, "readback", "reply for counters["),
    "writes ignored": ({"s_ctrl_tuser": "s_ctrl_tuser == 1 ? 2'd0 : s_ctrl_tuser"}, "readback", "reply"),
    "valid waits for ready": ({"m_axis_tvalid": "real_m_axis_tvalid & m_axis_tready"}, None, "hung"),
    "reply waits for ready": ({"m_ctrl_tvalid": "real_m_ctrl_tvalid & m_ctrl_tready"}, "readback", "hung"),
    "last taken without valid": ({"s_axis_tvalid": "s_axis_tvalid | (s_axis_tlast & (cycle > 900))"}, None, ""),
    "later resets ignored": ({"rst": "rst && cycle < 5"}, None, ""),
}


@pytest.mark.parametrize("name", PORT_FAULTS)
def test_a_fault_on_a_port_fails(name, htmtwin, tmp_path):
    overrides, stage, reason = PORT_FAULTS[name]
    verilog = tampered_verilog(load_design("tiny"), tmp_path / "own.v", overrides)
    first = failure(htmtwin, "--verilog", verilog)["first"]
    assert stage in (None, first["stage"])
    assert reason in first["reason"]


def test_the_wrapper_alone_passes(htmtwin, tmp_path):
    assert htmtwin("sim", *SMALL, "--verilog", tampered_verilog(load_design("tiny"), tmp_path / "own.v")).status == 0


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        ("always @(posedge clk) if (cycle == 150) $finish;", "ended early"),
        ('always @(posedge clk) if (cycle == 150) $error("overflow");', "overflow"),
        ("reg spin = 0; always @(posedge clk) while (cycle == 150) spin = ~spin;", "stood still"),
    ],
)
def test_a_simulation_that_stops_fails(extra, reason, htmtwin, tmp_path, monkeypatch):
    if reason == "stood still":
        monkeypatch.setattr("htmtwin.sim.simulator.SILENCE_SECONDS", 2)
    verilog = tampered_verilog(load_design("tiny"), tmp_path / "own.v", extra=extra)
    assert reason in failure(htmtwin, "--verilog", verilog, "--out", "run")["first"]["reason"]
    assert reason == "overflow" or htmtwin("diff", "run/golden.jsonl", "run/hardware.jsonl").status == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "one module named htm_top"),
        ("module htm_top(input clk; endmodule", "could not compile"),
        ("module htm_top(input clk, input rst); wire w = clk & rst; endmodule", "has no port s_axis_tvalid"),
    ],
)
def test_verilog_that_is_not_this_design_is_bad_input(text, message, htmtwin, tmp_path):
    (tmp_path / "own.v").write_text(text)
    finished = htmtwin("sim", "tiny", "--verilog", "own.v")
    assert finished.status == 2
    assert message in finished.err


def test_a_port_of_the_wrong_width_is_bad_input(htmtwin, tmp_path):
    verilog = export_verilog(load_design("tiny"), tmp_path).verilog
    finished = htmtwin("sim", "tiny", "--set", "hardware.lanes=9", "--verilog", verilog)
    assert finished.status == 2
    assert "s_axis_tdata of htm_top is 24 bits wide, but this design needs 72" in finished.err


def test_no_frames_is_no_pass_and_leaves_no_old_verdict(htmtwin, tmp_path):
    assert htmtwin("sim", "tiny", "--train", 0, "--test", 0).status == 2
    assert htmtwin("sim", *SMALL, "--corners", 0, "--out", "run").status == 0
    assert htmtwin("sim", *SMALL, "--verilog", "missing.v", "--out", "run").status == 2
    assert not {"result.json", "junit.xml"} & {path.name for path in (tmp_path / "run").iterdir()}
