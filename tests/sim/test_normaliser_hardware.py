"""The normaliser's Verilog against its golden model, in Icarus."""

import numpy as np
import pytest
from amaranth.hdl import Const
from exported import QUICK, check
from lint import unwaived_warnings
from raw_designs import extreme_workload, random_raw_design

from htmtwin.data import load_dataset
from htmtwin.data.frames import Frames, Workload, make_workload
from htmtwin.design import load_design, parse_design, with_keys
from htmtwin.hdl.cores.normaliser import sampler, solver
from htmtwin.hdl.export import export_verilog
from htmtwin.kinds import hardware_of
from htmtwin.models import train

TINY = load_design("digits-raw-tiny")


@pytest.mark.parametrize("seed", range(6))
def test_random_normalisers_agree_on_extreme_frames_with_no_power_up_values(seed, tmp_path):
    design = random_raw_design(seed)
    result = check(design, extreme_workload(design), tmp_path, QUICK.but(stalls=0.2), power_up=False)
    assert result.passed, result.comparison.first


def test_malformed_frames_resets_and_commands_pass_through_to_the_core(tmp_path):
    design = random_raw_design(1)
    result = check(design, extreme_workload(design), tmp_path, QUICK.but(corner_rounds=1), every_output=True)
    assert result.passed, result.comparison.first


def test_the_normaliser_of_digits_raw_agrees_and_takes_a_frame_in_393_clocks(tmp_path):
    keys = load_design("digits-raw").resolved()
    behind = {"pooler": {"n": 7}, "hardware": {"lanes": keys["hardware"]["lanes"]}}
    design = parse_design({key: keys[key] for key in ("image", "normaliser")} | behind)
    result = check(design, workload := extreme_workload(design, speckled=0), tmp_path)
    assert result.passed, result.comparison.first
    assert result.test_cycles - result.latency_cycles == 393 * (len(workload.test) - 1)


def test_hardware_fed_raw_views_learns_the_bits_that_train_saves(tmp_path):
    design, dataset = with_keys(TINY, {"training.epochs": 2}), load_dataset()
    model, _ = train(design, dataset, 4, calibrate=False)
    frames = make_workload(design, dataset, 4, 2)
    views = hardware_of(design).training_stream(design, frames.train, 0)
    result = check(design, Workload(views, frames.test), tmp_path)
    assert result.passed, result.comparison.first
    assert model.arrays["counters"].any()
    assert all(np.array_equal(result.state[name], values) for name, values in model.arrays.items())


@pytest.mark.parametrize(
    ("fault", "stage"),
    [
        ((solver, "larger", lambda first, _: first), "placement"),
        ((sampler, "_weight", lambda _: Const(0, 3)), "normalised"),
    ],
)
def test_a_fault_names_its_stage(fault, stage, monkeypatch, tmp_path):
    monkeypatch.setattr(*fault)
    design = random_raw_design(1)
    assert check(design, extreme_workload(design), tmp_path).comparison.first.stage == stage


def test_lint_is_clean_with_the_documented_waivers(tmp_path):
    assert unwaived_warnings(export_verilog(TINY, tmp_path).verilog) == []


def test_a_core_that_cannot_learn_stands_behind_it(tmp_path):
    frame = load_design("hierarchy-tiny").image
    keys = {"image": {"height": 16, "width": 16}, "normaliser": frame.model_dump(), "hardware": {"lanes": 4}}
    design = parse_design({"preset": "hierarchy-tiny", **keys})
    state = hardware_of(design).random_state(design, np.random.default_rng(0))
    images = extreme_workload(design).test.images(slice(-2, None))
    frames = Frames.of(images, np.zeros(2, dtype=int))
    result = check(design, Workload(frames, frames), tmp_path, state=state)
    assert result.passed, result.comparison.first
