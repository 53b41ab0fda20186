"""The sequence memory's Verilog against the golden model."""

import numpy as np
import pytest
from lint import unwaived_warnings
from sequence_designs import DESIGNS, random_state

from htmtwin.design import load_design
from htmtwin.design.sequence import OUT_OF_RANGE
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.hdl.export import verilog_text
from htmtwin.models import hardware_workload
from htmtwin.sim.check import Options
from htmtwin.sim.run import simulate


def test_sequence_tiny_passes_in_icarus_far_enough_to_evict(tmp_path):
    design = DESIGNS["sequence-tiny"]
    workload, golden, evicted = hardware_workload(design, None, train=60, test=10), build_pipeline(design), 0
    for frame in workload.train.images():
        used, owners = golden.state["recency"] > 0, golden.state["owners"].copy()
        golden.train(frame[None])
        evicted += np.sum(used & (owners != golden.state["owners"]))
    assert evicted > 10
    (tmp_path / "asic.v").write_text(verilog_text(design, power_up=False))
    found = simulate(design, workload, tmp_path, verilog=tmp_path / "asic.v", options=Options(0, 0.2, corner_rounds=1))
    assert found.passed, found.comparison.first
    assert (found.trained, found.tested, found.state_read) == (60, 10, found.state_size)


@pytest.mark.parametrize("name", ["anomaly-tiny", "no-pooler"])
def test_it_goes_on_from_any_state(name, tmp_path):
    design = DESIGNS[name]
    workload, state = hardware_workload(design, None, train=50, test=10), random_state(design, np.random.default_rng(0))
    found = simulate(design, workload, tmp_path, state=state, options=Options(corner_rounds=0))
    assert found.passed, found.comparison.first
    assert unwaived_warnings(tmp_path / "htm_top.v") == []


def test_the_sample_lies_on_both_sides_of_each_edge_of_the_range():
    design = load_design("anomaly")
    workload, golden = hardware_workload(design, None), build_pipeline(design)
    golden.train(workload.train.images())
    assert (golden.match(workload.test.images())["alarm"][-4:, 0] & OUT_OF_RANGE).tolist() == [0, 2, 0, 2]
