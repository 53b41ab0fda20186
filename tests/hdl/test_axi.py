import re
from pathlib import Path

import numpy as np
import pytest
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner
from lint import unwaived_warnings

from htmtwin import tools
from htmtwin.design import load_design, with_keys
from htmtwin.hdl.axi.export import export_axi, register_table
from htmtwin.hdl.axi.registers import design_checksum
from htmtwin.hdl.top import build_interface

STRICT = ("-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror")
DRIVER = """
#include <stdint.h>
static uint32_t (*bus_read)(uint32_t);
static void (*bus_write)(uint32_t, uint32_t);
#define HTM_READ(base, offset) bus_read((uint32_t)(base) + (offset))
#define HTM_WRITE(base, offset, value) bus_write((uint32_t)(base) + (offset), value)
#define HTM_POLL_LIMIT 100
#include "htm_axi.h"
void connect_bus(uint32_t (*read)(uint32_t), void (*write)(uint32_t, uint32_t)) { bus_read = read; bus_write = write; }
int call_probe(void) { return htm_probe(0); }
int call_pause(void) { return (int)htm_pause(0); }
void call_resume(void) { htm_resume(0); }
int call_clear(void) { return (int)htm_clear(0); }
int call_command(uint32_t operation, uint32_t at, uint32_t value) { return (int)htm_command(0, operation, at, value); }
int call_load_counters(const int32_t *values) { return (int)htm_load_counters(0, values); }
int call_read_counters(int32_t *values) { return (int)htm_read_counters(0, values); }
"""


def compile_c(folder, source, *options, compiler="cc"):
    (folder / "main.c").write_text(source)
    compiled = tools.run([compiler, *STRICT, *options, "main.c"], cwd=folder)
    assert compiled.returncode == 0, compiled.stdout


def test_the_compiled_header_drives_the_exported_verilog(htmtwin, tmp_path, monkeypatch):
    files = htmtwin("verilog", "tiny", "--out", tmp_path, "--json").json
    compile_c(tmp_path, DRIVER, "-std=c99", "-shared", "-fPIC", "-o", "driver.so")
    monkeypatch.setenv("PATH", tools.require(tools.ICARUS).environment()["PATH"])
    runner = get_runner("icarus")
    runner.build(sources=[files["verilog"], files["axi_verilog"]], hdl_toplevel="htm_axi", timescale=("1ns", "1ps"))
    environment = {"AXI_EXPORT": str(tmp_path), "COCOTB_LOG_LEVEL": "ERROR"}
    assert get_results(runner.test("axi_bench", "htm_axi", extra_env=environment)) == (5, 0)

    assert unwaived_warnings(files["verilog"], files["axi_verilog"]) == []


@pytest.mark.parametrize(("compiler", "options"), [("cc", ["-std=c99"]), ("c++", ["-x", "c++"])])
def test_two_headers_share_a_program_and_know_every_address(tmp_path, compiler, options):
    includes, loops, wanted = ["#include <stdio.h>"], [], []
    for name, preset in (("left", "block-digits"), ("right", "digits-tiny")):
        export = export_axi(load_design(preset), tmp_path / name, name)
        assert re.search(rf"^  {name}_htm_top twin", export.axi_verilog.read_text(), re.MULTILINE)
        includes.append(f'#include "{name}/htm_axi.h"')
        for array in build_interface(load_design(preset)).state:
            array_name = f"{name}_htm_{array.name}"
            loops.append(f'for (i = 0; i < {array_name.upper()}_COUNT; i++) printf("%u\\n", {array_name}_address(i));')
            wanted.append(array.addresses.ravel())
    source = "\n".join([*includes, "int main(void) { uint32_t i;", *loops, "}\n"])
    compile_c(tmp_path, source, *options, "-o", "addresses", compiler=compiler)
    assert list(map(int, tools.run([tmp_path / "addresses"]).stdout.split())) == np.concatenate(wanted).tolist()


def test_the_checksum_follows_the_hardware_alone():
    def checksum(keys):
        return design_checksum(build_interface(with_keys(load_design("tiny"), keys)))

    assert len({checksum(keys) for keys in ({}, {"hardware.lanes": 1}, {"memory.delta": 2}, {"pooler.seed": 5})}) == 4
    assert checksum({"preprocess.deskew": True}) == checksum({})


def test_the_manual_shows_the_real_register_table():
    manual = (Path(__file__).parents[2] / "docs" / "integration.md").read_text(encoding="utf-8")
    assert register_table(build_interface(load_design("word"))) in manual
