"""The check can fail: faults in each block, simulations that stop, and bad input."""

import pytest
from amaranth.hdl import Mux
from tampering import tampered_verilog

from htmtwin.design import load_design, with_keys
from htmtwin.hdl.blocks import pipeline, results, streams
from htmtwin.hdl.export import export_verilog

SMALL = ("tiny", "--train", 6, "--test", 4, "--corners", 1, "--timeout", 500)


def failure(htmtwin, *options):
    finished = htmtwin("sim", *SMALL, "--json", *options)
    assert (finished.status, finished.json["passed"]) == (1, False), finished.err
    return finished.json


def dropping_a_term(m, name, leaves):
    return pipeline.tree(m, name, [*leaves[:-1], leaves[-1] & 0])


def learning_too_long_frames(flags):
    return flags.short | flags.unknown_label | (flags.long & ~flags.train)


def skipping_a_bit(m, name, bits):
    return pipeline.popcount(m, name, pipeline.named(m, f"{name}_cut", bits & ~1))


@pytest.mark.parametrize(
    ("target", "replacement", "stage"),
    [
        ("cores.block.overlap.tree", dropping_a_term, "overlap"),
        ("cores.block.inhibition.larger", lambda a, b: Mux(a > b, b, a), "sdr"),
        ("cores.block.memory.times", lambda value, factor: value & 0, "counters"),
        ("cores.block.controller.is_malformed", learning_too_long_frames, "counters"),
        ("cores.block.matcher.popcount", skipping_a_bit, "score"),
        ("cores.block.core.ResultSender", lambda *given: results.ResultSender(*given, highest_wins=True), "winner"),
        ("blocks.results.is_malformed", lambda flags: streams.is_malformed(flags) & 0, "saturations"),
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
    assert "frame 0, stage counters, index 0 (row 0, column 0), clock cycle" in finished.out
    assert "gtkwave run/waves.fst and go to" in finished.out
    assert (tmp_path / "run/waves.fst").stat().st_size > 1000
    assert "<failure" in (tmp_path / "run/junit.xml").read_text()
    first = htmtwin("diff", "run/golden.jsonl", "run/hardware.jsonl", "--json").json["first"]
    assert (first["stage"], first["actual"]) == ("counters", 2 * first["expected"])


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        ("always @(posedge clk) if (cycle == 150) $finish;", "ended early"),
        ('always @(posedge clk) if (cycle == 150) begin $write("sum: "); $error("overflow"); end', "overflow"),
        ("reg spin = 0; always @(posedge clk) while (cycle == 150) spin = ~spin;", "stood still"),
    ],
)
def test_a_simulation_that_stops_fails(extra, reason, htmtwin, tmp_path, monkeypatch):
    if reason == "stood still":
        monkeypatch.setattr("htmtwin.sim.bench.simulator.SILENCE_SECONDS", 2)
    verilog = tampered_verilog(load_design("tiny"), tmp_path / "own.v", extra=extra)
    first = failure(htmtwin, "--verilog", verilog, "--out", "run")["first"]
    assert reason in first["reason"]
    assert reason != "overflow" or first["cycle"] == 150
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
