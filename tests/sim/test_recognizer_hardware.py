"""The learning recognizer's Verilog against its golden model, in Icarus."""

import numpy as np
import pytest
from amaranth.hdl import Const
from exported import QUICK, check
from lint import unwaived_warnings
from power_up import scramble
from recognizer_designs import random_recognizer, speckled_workload

from htmtwin.data import load_dataset
from htmtwin.data.frames import Frames, Workload, make_workload
from htmtwin.design import load_design, with_keys
from htmtwin.errors import InputError
from htmtwin.golden.recognizer.classifier import RecognizerClassifier, to_arrays
from htmtwin.golden.recognizer.pooler import outline
from htmtwin.golden.recognizer.views import training_stream
from htmtwin.golden.run import run_golden
from htmtwin.hdl.blocks import pipeline
from htmtwin.hdl.cores.recognizer import counters
from htmtwin.hdl.export import export_verilog
from htmtwin.hdl.top import build_interface
from htmtwin.sim.run import simulate

TINY = load_design("digits-tiny")
ONE_BANK = with_keys(TINY, {"image.height": 5, "image.width": 5, "pooler.window": 2, "pooler.border": 0})


def test_hardware_fed_the_hosts_views_learns_the_classifiers_bits_and_passes_the_corner_cases(tmp_path):
    workload = make_workload(TINY, load_dataset(), 4, 6)
    frames, labels = workload.train.images(), workload.train.labels
    stream = Workload(training_stream(TINY, workload.train), workload.test)
    result = check(TINY, stream, tmp_path, QUICK.but(corner_rounds=1), every_output=True)
    assert result.passed, result.comparison.first
    classifier = RecognizerClassifier(TINY).fit(frames, labels)
    assert all(np.array_equal(result.state[name], values) for name, values in to_arrays(classifier).items())
    assert np.array_equal(result.winners, classifier.predict(workload.test.images()))


@pytest.mark.parametrize("seed", range(4))
def test_random_designs_agree_under_stalls(seed, tmp_path):
    design = random_recognizer(seed, largest=7)
    result = check(design, speckled_workload(design, 6, 4, seed), tmp_path, QUICK.but(stalls=0.3))
    assert result.passed, result.comparison.first


def test_a_slice_of_the_digits_preset_agrees_across_the_freeze_at_a_clock_an_outline_pixel(tmp_path):
    design, dataset = load_design("digits"), load_dataset()
    state = run_golden(design, make_workload(design, dataset, 1000, 0)).state
    state["frames"][0] = design.pooler.freeze_after - 1
    workload = make_workload(design, dataset, 3, 100, seed=1)
    result = simulate(design, workload, tmp_path, simulator="fast", state=state, options=QUICK)
    assert result.passed, result.comparison.first
    assert result.accuracy >= 0.8
    assert result.test_cycles < outline(workload.test.images() >= design.ink_level).sum() + 8 * len(workload.test)


def test_banks_cut_into_slices_agree(monkeypatch, tmp_path):
    monkeypatch.setattr("htmtwin.hdl.cores.recognizer.memory.SLICE_BITS", 3)
    result = check(TINY, speckled_workload(TINY, 6, 4), tmp_path, power_up=False)
    assert result.passed, result.comparison.first


def test_a_model_survives_reset(tmp_path):
    state = run_golden(ONE_BANK, speckled_workload(ONE_BANK, 3, 0, seed=1)).state
    result = check(ONE_BANK, speckled_workload(ONE_BANK, 0, 4), tmp_path, QUICK.but(corner_rounds=1), state)
    assert result.passed, result.comparison.first


def test_starts_from_random_ram_and_registers(tmp_path):
    result = check(ONE_BANK, speckled_workload(ONE_BANK, 6, 4), tmp_path, edit=scramble, generation="2005")
    assert result.passed, result.comparison.first


def tampering(name, change):
    register = pipeline.register

    def tampered(m, own_name, value, *rest, **options):
        return register(m, own_name, change(value) if own_name == name else value, *rest, **options)

    return tampered


@pytest.mark.parametrize(
    ("target", "replacement", "stage"),
    [
        (
            "cores.recognizer.entries.clamped_step",
            lambda m, name, c, up, down, by: counters.clamped_step(m, name, c, down, up, by),
            "codebook",
        ),
        ("blocks.pipeline.register", tampering("repeated_at_test", lambda seen: Const(0)), "sdr"),
        ("cores.recognizer.matcher.register", tampering("vote1_0", lambda vote: vote & 0), "rival"),
        ("cores.recognizer.memory.register", tampering("down0", lambda down: Const(0)), "counters"),
    ],
)
def test_a_fault_in_each_block_names_its_stage(target, replacement, stage, monkeypatch, tmp_path):
    monkeypatch.setattr(f"htmtwin.hdl.{target}", replacement)
    design = with_keys(ONE_BANK, {"pooler.window": 5, "pooler.stride": 5})
    images = np.random.default_rng(0).integers(9, size=(1, 5, 5)).repeat(2, axis=0)
    frames = Frames.of(images, np.array([1, 1]))
    result = check(design, Workload(frames, frames), tmp_path)
    assert not result.passed
    assert result.comparison.first.stage == stage


def test_lint_is_clean_with_the_documented_waivers(tmp_path):
    assert unwaived_warnings(export_verilog(TINY, tmp_path).verilog) == []


@pytest.mark.parametrize("seed", range(20))
def test_every_learned_value_has_an_address_of_its_own(seed):
    design = random_recognizer(seed)
    interface = build_interface(design)
    addresses = [*interface.unmapped, *(at for array in interface.state for at in array.addresses.flat)]
    assert len(set(addresses)) == len(addresses)
    assert max(addresses) < 2**interface.address_bits
    assert {a.name: (a.addresses.shape, a.lowest, a.highest) for a in interface.state} == design.state_layout


def test_hardware_past_the_limits_is_refused():
    with pytest.raises(InputError, match="300 classes are past the hardware's limit of 256"):
        build_interface(with_keys(TINY, {"classes": 300}))
