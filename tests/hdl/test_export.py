import os
import re
import subprocess
import sys

import psutil
import pytest
from block_designs import random_design
from lint import unwaived_warnings
from ruamel.yaml import YAML

from htmtwin import tools
from htmtwin.design import load_design, parse_design, with_keys
from htmtwin.errors import InputError
from htmtwin.hdl.export import convert, export_verilog, hardware_keys, verilog_text
from htmtwin.hdl.top import build_interface


@pytest.mark.parametrize("design", ["word", "word-circuit", "tiny", 0, 1, 2, 3])
def test_lint_is_clean_with_the_documented_waivers(design, tmp_path):
    export = export_verilog(load_design(design) if isinstance(design, str) else random_design(design), tmp_path)
    assert unwaived_warnings(export.verilog) == []


def test_lint_finds_what_is_not_waived(tmp_path):
    (tmp_path / "top.v").write_text("module top(output y); wire w; assign y = w; endmodule\n")
    assert "UNDRIVEN" in unwaived_warnings(tmp_path / "top.v")[0]


def test_the_bytes_do_not_depend_on_the_machine(tmp_path):
    other_yosys = tmp_path / "yosys"
    other_yosys.write_text("#!/bin/sh\necho Yosys 0.99\n")
    other_yosys.chmod(0o755)
    environment = {**os.environ, "PYTHONHASHSEED": "7", "YOSYS": str(other_yosys), "AMARANTH_USE_YOSYS": "system"}
    command = [sys.executable, "-m", "htmtwin", "verilog", "tiny", "--out", "."]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True)
    text = (tmp_path / "htm_top.v").read_text()
    assert text == verilog_text(load_design("tiny"))
    assert ".py" not in text


def test_the_header_is_a_design_file():
    design = with_keys(load_design("tiny"), {"memory.delta": 2})
    keys = re.search(r"(?s)// Design:\n(.*?)//\n", verilog_text(design))[1].replace("//   ", "")
    assert hardware_keys(parse_design(YAML(typ="safe").load(keys))) == hardware_keys(design)


def test_the_port_table_and_the_header_list_the_modules_ports(tmp_path):
    export = export_verilog(load_design("tiny"), tmp_path)
    declared = re.search(r"module htm_top\((.*?)\);", export.verilog.read_text(), re.DOTALL)[1]
    names = set(re.findall(r"(\w+),?\n", declared))
    assert names == set(re.findall(r"(?m)^\| `(\w+)`", export.ports.read_text()))
    assert names == set(re.findall(r"(?m)^//   (\w+) +(?:in|out) ", export.verilog.read_text()))
    assert load_design(export.design).resolved() == load_design("tiny").resolved()


@pytest.mark.parametrize("seed", range(10))
def test_the_documented_address_rule_is_the_real_one(seed):
    design = random_design(seed)
    (counters,) = build_interface(design).state
    rule = counters.address_rule.replace("/", "//").replace("class", "label")
    rows, columns = design.column_shape
    places = [
        {"label": k, "row": y, "column": x} for k in range(design.classes) for y in range(rows) for x in range(columns)
    ]
    assert [eval(rule, place) for place in places] == counters.addresses.ravel().tolist()


def test_two_named_designs_share_a_chip(tmp_path):
    exports = [export_verilog(random_design(i), tmp_path / name, name=name) for i, name in enumerate(("left", "right"))]
    for export, name in zip(exports, ("left", "right"), strict=True):
        modules = re.findall(r"^module (\S+)", export.verilog.read_text(), re.MULTILINE)
        assert len(modules) > 1
        assert all(module.startswith(f"{name}_htm_top") for module in modules)
    icarus = tools.require(tools.ICARUS)
    compiled = tools.run([icarus.path, "-g2005", "-o", tmp_path / "both", *(export.verilog for export in exports)])
    assert compiled.returncode == 0, compiled.stdout


@pytest.mark.parametrize("name", ["a b", "1st", "x; endmodule", "é", "a\n"])
def test_a_name_cannot_carry_code(name):
    with pytest.raises(InputError, match="letters, digits and underscores"):
        verilog_text(load_design("tiny"), name=name)


def test_hardware_past_the_limits_is_refused():
    with pytest.raises(InputError, match="template bits at once, past the limit"):
        build_interface(parse_design({"classes": 500, "hardware": {"lanes": 280}}))


@pytest.mark.parametrize("design", ["tiny", "digits-raw-tiny", "hierarchy-tiny"])
def test_everything_has_a_name_and_runs_at_time_zero(design):
    text = verilog_text(load_design(design))
    assert re.findall(r"\S*\$(?!signed)\S*|\w*unnamed\w*", text) == []
    assert re.findall(r"(?m)^ +(?:_\d+_ <=|(?:input|output) .* _\d+_,?$)", text) == []
    assert re.search(r"module htm_top_core\(\n.* clk,\n.* rst,\n  input wire \[\d+:0\] beats__payload,", text)
    assert text.count("always @*") == text.count("always @* begin\n    if (time_zero) begin end") > 0


def run_limited(kilobytes, folder, *arguments):
    command = ["bash", "-c", f'ulimit -v {kilobytes} && exec "$@"', "bash", sys.executable, *arguments]
    return tools.run(command, cwd=folder, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})


def test_it_runs_under_a_limit_on_virtual_memory(tmp_path):
    done = run_limited(6_000_000, tmp_path, "-m", "htmtwin", "verilog", "tiny", "--out", ".")
    assert done.returncode == 0, done.stdout
    assert (tmp_path / "htm_top.v").read_text() == verilog_text(load_design("tiny"))


def test_too_low_a_limit_is_named(tmp_path):
    program = "from htmtwin.hdl.verilog.yosys import *\nwith verilog_writer() as write: write('')"
    done = run_limited(70_000, tmp_path, "-c", program)
    assert "MissingTool: Yosys cannot run in 68 MiB of virtual memory; raise `ulimit -v`" in done.stdout
    done = run_limited(6_000_000, tmp_path, "-c", "import htmtwin.hdl.yowasp as y; y.run('yosys', '-V', folder='.')")
    assert "MissingTool: yosys reserves over 8 GiB" in done.stdout


def test_the_shortcuts_through_amaranth_change_no_text(monkeypatch):
    design = load_design("digits-raw-tiny")
    quick = verilog_text(design)
    monkeypatch.setattr("htmtwin.hdl.verilog.shortcuts._SHORTCUTS", [])
    assert verilog_text(design) == quick


def test_a_design_that_cannot_be_built_leaves_no_yosys_waiting():
    before = psutil.Process().children()
    with pytest.raises(TypeError, match="Elaboratable"):
        convert(object(), "top")
    assert psutil.Process().children() == before
