"""Coverage, and the verdict line that reports it."""

from collections import Counter

import pytest
from block_designs import random_workload

from htmtwin.design import load_design, with_keys
from htmtwin.golden.run import run_golden
from htmtwin.hdl.top import build_interface
from htmtwin.sim.check import Options
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.oracle import Oracle
from htmtwin.sim.orders import order_matters
from htmtwin.sim.result import Bin, CheckResult
from htmtwin.sim.run import simulate
from htmtwin.sim.stimulus.kinds import traffic_for

TINY = load_design("tiny")
RELEASED_KINDS = {
    *("input_stalls", "output_stalls", "reply_stalls", "refused_commands", "resets_in_mid_frame"),
    *("short_frames", "long_frames", "unknown_labels", "saturations", "saturated_high", "saturated_low"),
    *("score_ties", "inhibition_ties", "edge_blocks"),
}


def test_a_default_run_goes_on_until_every_bin_has_its_goal(tmp_path):
    result = simulate(TINY, random_workload(TINY, 1, 1), tmp_path, simulator="fast")
    assert result.verdict == f"PASS: {tmp_path / 'htm_top.v'} agrees with the golden model, bit for bit."
    assert [each for each in result.coverage if each.hits < max(each.goal, 1)] == []
    assert result.corners.keys() > RELEASED_KINDS
    assert result.corners["resets_in_a_match"] >= result.latency_cycles - 2
    assert CheckResult.from_dict(result.as_dict()).as_dict() == result.as_dict()


def test_the_verdict_names_what_was_skipped_and_the_goals_not_met(tmp_path):
    result = simulate(TINY, random_workload(TINY, 0, 2), tmp_path, options=Options(corner_rounds=0))
    assert result.verdict.endswith("bit for bit. Skipped: the corner cases, training.")
    result.coverage = [Bin("met", 1, 5, ""), Bin("only counted", 0, 0, ""), Bin("never", 0, 1, "")]
    assert result.verdict.endswith("Coverage bins left empty: never. 2 of 2 coverage goals not met: met, never.")


@pytest.mark.parametrize("has_model", [False, True])
def test_fixed_steps_train_every_class_send_both_boundary_labels_and_never_race(has_model):
    design = with_keys(TINY, {"classes": 37})
    workload = random_workload(design, 3, 3)
    core = FrameCore(build_interface(design), run_golden(design, workload).state if has_model else None)
    oracle, labels = Oracle(core), Counter()
    for step in traffic_for(core, oracle, workload, 0).fixed_steps(1):
        assert not order_matters(core, step)
        oracle.expect(step)
        if step.frames and not step.cut_at:
            whole = step.frames.lengths(core.interface) == design.frame_beats
            labels.update(step.frames.labels[step.frames.train & whole].tolist())
    assert labels.keys() >= {*range(38), 63}
