"""Registers whose reset matters in only one clock of a long frame."""

import re
from dataclasses import replace

import numpy as np
import pytest

from htmtwin.data import load_dataset
from htmtwin.data.frames import make_workload
from htmtwin.design import load_design
from htmtwin.golden.hierarchy.integer.random_state import random_state
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.hdl.export import TOP, verilog_text
from htmtwin.hdl.top import build_interface
from htmtwin.sim.bench.verilator import build_fast
from htmtwin.sim.check import Check
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.stimulus.sparse_state import FEW_VALUES, sparse_state


def with_optional_reset(verilog, module, register):
    """The plusarg +MODULE.REGISTER then takes that register's reset away."""
    pattern = rf"(module htm_top_core_{module}\(.*?if \(rst)(\) begin\s+{register}_next =)"
    changed, count = re.subn(pattern, rf'\1 && !$test$plusargs("{module}.{register}")\2', verilog, count=1, flags=re.S)
    assert count == 1
    return changed


@pytest.mark.parametrize(
    ("preset", "registers"),
    [
        ("digits-tiny", ["margin_check.last_at_out_d0"]),
        ("hierarchy-tiny", ["duels.last_at_out_d0", "level2.matched_at_node", "level2.blank_at_request"]),
    ],
)
def test_each_is_missed_when_it_is_gone(preset, registers, tmp_path):
    design = load_design(preset)
    core, verilog = FrameCore(build_interface(design)), verilog_text(design)
    for name in registers:
        verilog = with_optional_reset(verilog, *name.split("."))
    (tmp_path / "htm_top.v").write_text(verilog)
    model = build_fast([tmp_path / "htm_top.v"], TOP, core.channels, tmp_path, optimise=1)
    workload = make_workload(design, load_dataset(), 8, 8)
    for name in registers:
        found = Check(core, replace(model, command=[*model.command, f"+{name}"])).run_traffic(workload)
        assert not found.passed and "reset at clock" in str(found.failure), name


def test_a_sparse_state_is_small_and_carries_its_image_to_the_scores():
    design, random = load_design("hierarchy-tiny"), np.random.default_rng(0)
    image, states = random.integers(16, size=design.image.shape), (random_state(design, random) for _ in range(8))
    state = sparse_state(FrameCore(build_interface(design)), states, image, random)
    assert sum(map(np.count_nonzero, state.values())) <= FEW_VALUES
    stages = build_pipeline(design, state).match(np.stack([image, 0 * image]))
    assert all((rows[0] != rows[1]).any() for stage, rows in stages.items() if stage != "winner")
