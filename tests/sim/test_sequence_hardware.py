"""The sequence memory's Verilog against the golden model."""

import numpy as np
import pytest
from sequence_designs import DESIGNS, random_state

from htmtwin.golden.pipeline import build_pipeline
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
    found = simulate(design, workload, tmp_path, options=Options(stalls=0.2, corner_rounds=0))
    assert found.passed, found.comparison.first
    assert (found.trained, found.tested, found.state_read) == (60, 10, found.state_size)


@pytest.mark.parametrize("name", ["anomaly-tiny", "no-pooler"])
def test_it_goes_on_from_any_state(name, tmp_path):
    design = DESIGNS[name]
    workload, state = hardware_workload(design, None, train=50, test=10), random_state(design, np.random.default_rng(0))
    found = simulate(design, workload, tmp_path, state=state, options=Options(corner_rounds=0))
    assert found.passed, found.comparison.first
