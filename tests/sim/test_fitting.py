"""A verdict names only the files that ran, and someone's ports may have other names than ours."""

import re
import shlex

import pytest

from htmtwin.design import load_design
from htmtwin.errors import InputError
from htmtwin.hdl.export import verilog_text
from htmtwin.hdl.interface import Port
from htmtwin.sim.bench.icarus import elaborate_icarus
from htmtwin.sim.bench.shell import fit
from htmtwin.sim.bench.sources import Sources
from htmtwin.sim.bench.usage import usage_of
from htmtwin.sim.bench.verilator import elaborate_fast
from htmtwin.sim.build import suitable_simulators
from htmtwin.sim.cores.frames import frame_core

TINY = load_design("tiny")
FILES = {
    "timescale.v": "`timescale 1ns/1ps",
    "defines.vh": "`define BITS 8",
    "idle.vh": "`define NEVER 1",
    "pkg.sv": "package sizes; localparam int WIDTH = `BITS; endpackage",
    "idle_pkg.sv": "package others; localparam int OTHER = 1; endpackage",
    "mixed.v": "`define SPARE 0\nmodule mixed; endmodule",
    "header.vh": "`ifndef HEADER\n`define HEADER\n`endif",
    'we"ird/leaf.v': "\ufeffmodule leaf(output y); assign y = 1; endmodule\nmodule spare; endmodule // module no",
    "generated.v": "`timescale 1ns/1ps\nmodule generated; endmodule",
    "old/leaf.v": "`ifdef OLD\nmodule leaf(output y); endmodule\n`endif",
    "top.sv": """`include "header.vh"
        module top(input a__b, input [sizes::WIDTH-1:0] \\new , output y); leaf l(y);
        if (`SPARE) begin : never generated g(); end initial $display("endmodule"); endmodule""",
    "late.vh": "`define SPARE 1",
    "wrapper.v": "module wrapper; top t(); endmodule",
}


@pytest.mark.parametrize("elaborate", [elaborate_icarus, elaborate_fast])
def test_only_what_the_top_module_uses_counts_as_simulated(elaborate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + "\n", encoding="utf-8")
    (tmp_path / "scratch").mkdir()
    listed = Sources(Sources.of(*FILES).files)
    found = elaborate(listed, "top", tmp_path / "scratch")
    assert {port[:3] for port in found.ports} == {("a__b", True, 1), ("new", True, 8), ("y", False, 1)}
    files, left_out = usage_of(listed, "top", found.modules)
    assert list(map(str, files)) == ["timescale.v", "defines.vh", "pkg.sv", "header.vh", 'we"ird/leaf.v', "top.sv"]
    assert left_out == [
        *("idle.vh", "idle_pkg.sv", "module mixed of mixed.v", 'module spare of we"ird/leaf.v'),
        *("generated.v", "old/leaf.v", "late.vh", "wrapper.v"),
    ]
    for name, why in {"late.vh": "put it first", "generated.v": "false `ifdef", "wrapper.v": "--top wrapper"}.items():
        with pytest.raises(InputError, match=f"nothing in {name} would be simulated.*{why}"):
            usage_of(Sources(listed.files, named=Sources.of(name).files), "top", found.modules)


def test_a_ram_that_nothing_uses_is_an_error_or_is_reported(htmtwin, tmp_path):
    (tmp_path / "top.v").write_text(verilog_text(TINY))
    (tmp_path / "ram.v").write_text("module my_ram(input write_en, output read_data); endmodule\n")
    (tmp_path / "files.f").write_text("top.v\nram.v\n")
    named = htmtwin("sim", "tiny", "--verilog", "top.v", "ram.v")
    assert (named.status, "add -DHTM_RAM=my_ram" in named.err) == (2, True)
    listed = htmtwin("sim", "tiny", "-f", "files.f", "--train", 1, "--test", 1, "--corners", 0)
    assert listed.out.startswith("PASS: top.v agrees with the golden model, bit for bit. Not simulated: ram.v. ")


def test_other_names_an_inverted_reset_and_further_inputs(htmtwin, tmp_path):
    def theirs(name):
        name = {"clk": "ap_clk", "rst": "ap_rst_n"}.get(name, name)
        return re.sub(r"s_axis_(\w+)", lambda found: f"in_r_{found[1].upper()}", name).replace("m_axis", "M_AXIS")

    ports = frame_core(TINY).ports
    links = {port.name: theirs(port.name) for port in ports} | {
        "rst": "!ap_rst_n",
        "s_axis_tdata": "&in_r_TKEEP && &in_r_TSTRB && mode == 10 ? in_r_TDATA : 24'd0",
    }
    declared = ", ".join(f"{'input' if p.is_input else 'output'} [{p.width - 1}:0] {theirs(p.name)}" for p in ports)
    (tmp_path / "hls.v").write_text(
        f"module htm_top({declared}, input [2:0] in_r_TKEEP, in_r_TSTRB, input [3:0] mode, input scan);\n"
        f"inner_htm_top u({', '.join(f'.{name}({link})' for name, link in links.items())});\nendmodule\n"
        + verilog_text(TINY, name="inner")
    )
    run = ("sim", "tiny", "--verilog", "hls.v", "--train", 3, "--test", 2, "--corners", 0)
    assert "`--port clk=NAME`" in htmtwin(*run).err
    run += ("--port", "clk=ap_clk", "--port", "rst = !ap_rst_n", "--port", "s_axis=in_r")
    passed = htmtwin(*run, "--port", "mode=4'hA")
    assert (passed.status, "nothing drives (see --port): scan.\n" in passed.out) == (0, True)
    failed = htmtwin(*run, "--json").json
    assert (failed["passed"], failed["undriven"]) == (False, ["mode", "scan"])
    assert htmtwin(*shlex.split(failed["failure"]["replay"])[1:]).status == 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("clk=a); $system(", "takes OURS=THEIRS"),
        ("ap_clk=clk", "ours goes first"),
        ("clk=ap_clock", "did you mean 'ap_clk'"),
        ("clk=done", "is an output, but clk must be an input"),
        ("rst=ap_clk", "twice"),
        ("ap_clk=1", "twice"),
        ("done=1", "is an output"),
        ("ap_clk=2", "does not fit"),
        ("ap_clk=1x", "not a number"),
    ],
)
def test_a_wrong_setting_says_why(setting, message):
    theirs = [Port("ap_clk", True, 1, ""), Port("done", False, 1, "")]
    with pytest.raises(InputError, match=message):
        fit("top", theirs, frame_core(TINY).ports, ["clk=ap_clk", setting])


def test_the_fast_simulator_is_chosen_where_icarus_would_be_slow(tmp_path, monkeypatch):
    def chosen(preset, kilobytes, frames=160, rounds=None):
        (tmp_path / "top.v").write_bytes(bytes(1000 * kilobytes))
        return suitable_simulators(frame_core(load_design(preset)), frames, rounds, Sources.of(tmp_path / "top.v"))[0]

    assert chosen("word", 200) == chosen("tiny", 150) == chosen("digits-tiny", 340, 10, 0) == "icarus"
    assert chosen("word", 200, 10_000) == chosen("digits-tiny", 340) == chosen("hierarchy-tiny", 390) == "fast"
    sources = Sources.of(tmp_path / "top.v")
    assert suitable_simulators(frame_core(load_design("word")), 2, None, sources, own=False)[0] == "fast"
    theirs = frame_core(load_design("word"))
    theirs.design = theirs.design.model_copy(update={"kind": "mine", "package": "my-package"})
    assert suitable_simulators(theirs, 2, None, sources)[0] == "fast"
    monkeypatch.setattr("htmtwin.tools.find", lambda tool: None)
    assert chosen("digits-tiny", 340) == "icarus"
