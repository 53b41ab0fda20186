from block_designs import random_workload

from htmtwin.design import load_design
from htmtwin.sim.run import simulate

KINDS = {
    *("input_stalls", "output_stalls", "reply_stalls", "refused_commands", "resets_in_mid_frame"),
    *("short_frames", "long_frames", "unknown_labels", "saturations", "saturated_high", "saturated_low"),
    *("score_ties", "inhibition_ties", "edge_blocks"),
}


def test_one_round_hits_every_kind_of_corner(tmp_path):
    design = load_design("tiny")
    result = simulate(design, random_workload(design, 1, 1), tmp_path)
    assert result.passed
    assert {kind for kind, count in result.corners.items() if count > 0} == KINDS
