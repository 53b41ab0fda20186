"""The counting recognizer's Verilog against its golden model, in Icarus."""

import numpy as np
import pytest
from exported import QUICK, check
from power_up import scramble
from recognizer_designs import random_recognizer, speckled_workload

from htmtwin.data.frames import Frames, Workload
from htmtwin.design import load_design, parse_design, with_keys
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.hdl.cores.counting.sequencer import CountingSequencer

TINY = load_design("digits-continual-tiny")
ONE_BANK = with_keys(TINY, {"pooler.window": 3, "pooler.stride": 3, "pooler.border": 0, "hardware.lanes": 10})
FROZEN = build_pipeline(ONE_BANK).state | {"frames": np.array([ONE_BANK.pooler.freeze_after])}


@pytest.mark.parametrize(("seed", "bits"), [(1, 4), (2, 8)])
def test_random_designs_agree_under_stalls_from_random_ram_and_registers(seed, bits, tmp_path):
    memory = {"kind": "counting", "bits": bits, "capacity": 3}
    design = parse_design(random_recognizer(seed, largest=7).resolved() | {"memory": memory, "matcher": {}})
    workload = speckled_workload(design, 12, 4, seed)
    result = check(design, workload, tmp_path, QUICK.but(stalls=0.3), edit=scramble, generation="2005")
    assert result.passed, result.comparison.first


def test_counters_and_totals_stop_at_their_limits_behind_the_normaliser(tmp_path):
    keys = {"normaliser": {"height": 10, "width": 6, "bits": 3}, "image": {"height": 8, "width": 8, "bits": 4}}
    design = parse_design(ONE_BANK.resolved() | keys | {"hardware": {"lanes": 8}})
    state = build_pipeline(design).state
    state["counters"][::2], state["totals"][:] = 31, design.state_layout["totals"][2] - 1
    state["lessons"][:] = 0, 23, 31
    images = np.random.default_rng(0).integers(2, size=(6, 8, 8)) * 15
    frames = Frames.of(images, np.arange(6) % 3)
    result = check(design, Workload(frames, frames), tmp_path, state=state)
    assert result.passed, result.comparison.first
    assert result.state["lessons"].tolist() == [2, 24, 31]
    assert result.state["totals"].tolist() == (state["totals"] + [1, 1, 0]).tolist()


def strokes(*spans):
    images = np.zeros((12, 10, 10), dtype=np.int64)
    for at, (top, bottom) in enumerate(spans):
        images[at :: len(spans), top : bottom + 1, 4] = 15
    frames = Frames.of(images, np.zeros(12, dtype=np.int64))
    return Workload(frames, frames)


def test_tall_frames_are_learned_as_fast_as_they_are_read(tmp_path):
    result = check(ONE_BANK, strokes((0, 9)), tmp_path, state=FROZEN)
    assert result.passed, result.comparison.first
    assert result.train_cycles < result.test_cycles + result.trained


def test_a_frame_waits_for_the_counter_that_the_one_before_ended_on(monkeypatch, tmp_path):
    meeting = strokes((0, 2), (4, 9))
    assert check(ONE_BANK, meeting, tmp_path, state=FROZEN).passed
    wait = CountingSequencer.__init__
    monkeypatch.setattr(CountingSequencer, "__init__", lambda self, *given: wait(self, *given[:-1], -1))
    assert check(ONE_BANK, meeting, tmp_path, state=FROZEN).comparison.first.stage == "counters"
