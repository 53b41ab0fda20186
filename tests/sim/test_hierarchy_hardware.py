"""The integer hierarchy's Verilog against its golden model, in Icarus."""

import numpy as np
import pytest
from integer_hierarchies import blotches, matching, random_hierarchy
from lint import unwaived_warnings

from htmtwin.data import load_dataset
from htmtwin.data.frames import make_workload
from htmtwin.design import load_design, with_keys
from htmtwin.golden.hierarchy.integer.random_state import random_state
from htmtwin.golden.run import run_golden
from htmtwin.hdl.blocks.pipeline import Stages
from htmtwin.hdl.cores.hierarchy import margins, pooling
from htmtwin.hdl.cores.hierarchy.geometry import Geometry
from htmtwin.hdl.export import export_verilog, verilog_text
from htmtwin.sim.check import Options
from htmtwin.sim.run import simulate

TINY = load_design("hierarchy-tiny")
QUICK = Options(corner_rounds=0, jobs=1)


def check_random_state(design, folder, seed=0, frames=4, options=QUICK):
    state = random_state(design, np.random.default_rng(seed))
    return simulate(design, matching(blotches(design, frames, seed)), folder, state=state, options=options)


def test_the_small_preset_is_loaded_through_its_port_with_no_power_up_values_and_passes_the_corner_cases(tmp_path):
    workload, verilog = make_workload(TINY, load_dataset(), 30, 12), tmp_path / "htm_top.v"
    verilog.write_text(verilog_text(TINY, power_up=False))
    result = simulate(TINY, workload, tmp_path / "out", verilog=verilog, options=QUICK.but(corner_rounds=1))
    assert result.passed, result.comparison.first
    golden = run_golden(TINY, workload)
    assert np.array_equal(result.scores, golden.scores)
    assert all(np.array_equal(result.state[name], values) for name, values in golden.state.items())
    assert result.accuracy > 0.6


@pytest.mark.parametrize("seed", range(3))
def test_random_designs_agree_under_stalls(seed, tmp_path):
    result = check_random_state(
        random_hierarchy(seed, largest=7, bits=4), tmp_path, seed, options=QUICK.but(stalls=0.3)
    )
    assert result.passed, result.comparison.first


@pytest.mark.parametrize(
    ("module", "name", "wrong", "stage"),
    [
        (pooling, "_times", lambda value, share: value * share[:2], "pooled"),
        (margins, "STAGES", Stages(address=1, read=0, fetch=1, subtract=1, compare=1, keep=1, out=1), "score"),
    ],
)
def test_a_fault_is_found_in_its_own_stage(module, name, wrong, stage, tmp_path, monkeypatch):
    monkeypatch.setattr(module, name, wrong)
    assert check_random_state(TINY, tmp_path).comparison.first.stage == stage


@pytest.mark.parametrize(("allowed", "used"), [(2, 2), (8, 8), (30, 30)])
def test_the_multipliers_in_the_verilog_keep_to_the_key(allowed, used):
    design = with_keys(TINY, {"hardware.multipliers": allowed})
    assert Geometry(design).multipliers == used
    if allowed == TINY.hardware.multipliers:
        assert verilog_text(design).count(" * ") == used


def test_the_fpga_preset_shares_its_multipliers_between_level_1_and_the_top_node():
    geometry = Geometry(load_design("hierarchy-fpga"))
    assert (geometry.patch_members, geometry.patch_lanes, geometry.top_lanes) == (2, 25, 16)


def test_the_export_is_clean_under_lint(tmp_path):
    assert not unwaived_warnings(export_verilog(TINY, tmp_path).verilog)
