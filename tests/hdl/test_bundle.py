"""What `htmtwin verilog` writes beside the Verilog."""

import re
import sys

import numpy as np
import pytest
from ruamel.yaml import YAML

from htmtwin import tools
from htmtwin.design import load_design
from htmtwin.errors import InputError
from htmtwin.hdl.bundle import export_bundle
from htmtwin.hdl.export import export_verilog
from htmtwin.hdl.synth.estimate import estimate
from htmtwin.hdl.synth.targets import ECP5, ICE40, XC7
from htmtwin.hdl.verilog.modules import Contents
from htmtwin.hdl.verilog.rams import Ram
from htmtwin.model_file import save_model

DEPENDENT = """CAPI=2:
name: me:soc:top:0
filesets: {rtl: {depend: ["htmtwin:generated:left_htm"]}}
targets:
  lint:
    filesets: [rtl]
    toplevel: left_htm_axi
    flow: lint
    flow_options: {tool: verilator, verilator_options: [-Wall]}
"""
RULES_OF_5_006 = {"WIDTH", "CASEINCOMPLETE", "UNUSEDSIGNAL", "DECLFILENAME"}  # tried on Debian 12's Verilator


def fusesoc_lint(folder, core):
    verilator = tools.require(tools.VERILATOR)
    command = [sys.executable, "-m", "fusesoc.main", "--cores-root", ".", "run", "--clean", "--target", "lint", core]
    return tools.run(command, cwd=folder, env={**verilator.environment(), "XDG_CACHE_HOME": str(folder / "cache")})


def test_fusesoc_lints_it_clean_with_the_waivers_and_not_without(htmtwin, tmp_path):
    counters = np.ones(load_design("tiny").state_layout["counters"][0], dtype=int)
    save_model(tmp_path / "model.npz", load_design("tiny"), {"counters": counters}, "abc")
    options = ("--model", "model.npz", "--name", "left", "--stream-bits", 32, "--out", ".")
    assert htmtwin("verilog", *options).status == 0
    (tmp_path / "dependent.core").write_text(DEPENDENT)
    for core in ("htmtwin:generated:left_htm", "me:soc:top"):
        done = fusesoc_lint(tmp_path, core)
        assert done.returncode == 0, done.stdout
    assert set(re.findall(r"-rule (\w+)", (tmp_path / "htm_waivers.vlt").read_text())) <= RULES_OF_5_006

    filesets = YAML(typ="safe").load(tmp_path / "htm.core")["filesets"].values()
    listed = [name if isinstance(name, str) else next(iter(name)) for each in filesets for name in each["files"]]
    assert "htm_model.h" in listed and all((tmp_path / name).exists() for name in listed)
    (tmp_path / "htm_waivers.vlt").write_text("`verilator_config\n")
    assert "%Warning-WIDTH" in fusesoc_lint(tmp_path, "htmtwin:generated:left_htm").stdout


def test_an_asic_export_has_constraints_for_every_port_and_no_initial_values(htmtwin, tmp_path):
    counters = np.ones(load_design("tiny").state_layout["counters"][0], dtype=int)
    save_model(tmp_path / "model.npz", load_design("tiny"), {"counters": counters}, "abc")
    done = htmtwin("verilog", "--model", "model.npz", "--no-power-up", "--mhz", 250, "--out", ".")
    assert "the hardware starts blank, so load them" in done.out
    for top in ("htm_top", "htm_axi"):
        text, sdc = (tmp_path / f"{top}.v").read_text(), (tmp_path / f"{top}.sdc").read_text()
        assert not re.search(r"(?m)^ +(initial|(output )?reg .*=)", text)
        header = re.search(rf"(?s)module {top}\(.*?\);", text)[0]
        ports = re.findall(r"(input|output) (?:wire|reg) (\[\S+ )?(\w+)", header)
        wanted = {(way, name + "[*]" * bool(bits)) for way, bits, name in ports if name != "clk"}
        assert set(re.findall(r"set_(\w+)_delay -clock clk 1.000 \[get_ports \{(\S+)\}\]", sdc)) == wanted
        assert "create_clock -name clk -period 4.000 [get_ports clk]" in sdc

    found = htmtwin("verilog", "tiny", "--out", ".", "--json").json
    assert (found["model_header"], (tmp_path / "htm_model.h").exists()) == (None, False)
    listed = re.findall(r"(?m)^\| `(\w+)` .* (\d+) \|$", (tmp_path / "memories.md").read_text())
    assert found["memory_bits"] == sum(int(bits) for _, bits in listed)
    assert found["estimates"]["ecp5"] == {"block_rams": 0, "smallest_part": "ecp5-12k"}


@pytest.mark.parametrize(
    ("family", "words", "width", "register_bits", "block_rams", "part"),
    [
        (ECP5, 16, 16, 100, 0, "ecp5-12k"),
        (ECP5, 512, 37, 100, 2, "ecp5-12k"),
        (ECP5, 33 * 1024, 18, 100, 33, "ecp5-25k"),
        (ECP5, 512, 36, 40_000, 1, "ecp5-85k"),
        (ICE40, 17 * 256, 16, 100, 17, "ice40-up5k"),
        (ICE40, 33 * 256, 16, 100, 33, None),
        (XC7, 51 * 2048, 9, 100, 51, "xc7z010"),
    ],
)
def test_the_estimate_follows_the_shapes_of_block_rams(family, words, width, register_bits, block_rams, part):
    contents = Contents((Ram(width, words, (), writable=True, clocked=True),), register_bits, multipliers=0)
    assert estimate(contents, family).as_dict() == {"block_rams": block_rams, "smallest_part": part}


def test_the_core_of_a_bundle_is_not_changed_alone(tmp_path):
    tiny = load_design("tiny")
    bundled = export_bundle(tiny, tmp_path).core.verilog.read_text()
    export_verilog(tiny, tmp_path)
    with pytest.raises(InputError, match="holds another export"):
        export_verilog(load_design("tiny-wide"), tmp_path)
    assert (tmp_path / "htm_top.v").read_text() == bundled
