"""The learning recognizer's Verilog against its golden model, in Icarus."""

import re

import numpy as np
import pytest
from amaranth.hdl import Const
from lint import unwaived_warnings
from recognizer_designs import random_recognizer, speckled_workload

from htmtwin.data import load_dataset
from htmtwin.data.frames import Frames, Workload, make_workload
from htmtwin.design import load_design, with_keys
from htmtwin.errors import InputError
from htmtwin.golden.recognizer.classifier import RecognizerClassifier, to_arrays
from htmtwin.golden.recognizer.views import training_stream
from htmtwin.golden.run import run_golden
from htmtwin.hdl import pipeline
from htmtwin.hdl.export import TOP, export_verilog
from htmtwin.hdl.recognizer import counters
from htmtwin.hdl.top import build_interface
from htmtwin.sim.check import Check, Options
from htmtwin.sim.icarus import build_icarus
from htmtwin.sim.simulator import channels_of

TINY = load_design("digits-tiny")
ONE_BANK = with_keys(TINY, {"image.height": 5, "image.width": 5, "pooler.window": 2, "pooler.border": 0})
QUICK = Options(corner_rounds=0, readback=10, jobs=1)


def check(design, workload, folder, options=QUICK, state=None, edit=str, **building):
    verilog, interface = export_verilog(design, folder, state).verilog, build_interface(design)
    verilog.write_text(edit(verilog.read_text()))
    simulator = build_icarus([verilog], TOP, channels_of(interface), folder, **building)
    return Check(interface, simulator, options, state).run(workload)


def test_hardware_fed_the_hosts_views_learns_the_classifiers_bits_and_passes_the_corner_cases(tmp_path):
    workload = make_workload(TINY, load_dataset(), 4, 6)
    frames, labels = workload.train.images(), workload.train.labels
    stream = Workload(training_stream(TINY, workload.train), workload.test)
    result = check(TINY, stream, tmp_path, Options(jobs=1), every_output=True)
    assert result.passed, result.comparison.first
    assert min(result.corners.values()) > 0
    classifier = RecognizerClassifier(TINY).fit(frames, labels)
    assert all(np.array_equal(result.state[name], values) for name, values in to_arrays(classifier).items())
    assert result.accuracy == classifier.score(workload.test.images(), workload.test.labels)


@pytest.mark.parametrize("seed", range(4))
def test_random_designs_agree_under_stalls(seed, tmp_path):
    design = random_recognizer(seed, largest=7)
    result = check(design, speckled_workload(design, 6, 4, seed), tmp_path, QUICK.but(stalls=0.3))
    assert result.passed, result.comparison.first


def test_a_slice_of_the_digits_preset_agrees_across_the_freeze(tmp_path):
    design, dataset = load_design("digits"), load_dataset()
    state = run_golden(design, make_workload(design, dataset, 1000, 0)).state
    state["frames"][0] = design.pooler.freeze_after - 1
    result = check(design, make_workload(design, dataset, 3, 10, seed=1), tmp_path, state=state)
    assert result.passed, result.comparison.first
    assert result.accuracy >= 0.8
    assert result.test_cycles < 10 * 130


def test_a_model_survives_reset(tmp_path):
    state = run_golden(ONE_BANK, speckled_workload(ONE_BANK, 3, 0, seed=1)).state
    result = check(ONE_BANK, speckled_workload(ONE_BANK, 0, 4), tmp_path, QUICK.but(corner_rounds=1), state)
    assert result.passed, result.comparison.first


def test_starts_from_random_ram_and_registers(tmp_path):
    generator = np.random.default_rng(0)

    def scramble(text):
        def noise(match):
            return f"{match[1]}{match[2]}'h{int.from_bytes(generator.bytes(99), 'little') % 2 ** int(match[2]):x};"

        text, count = re.subn(r"(?m)^( +(?:reg .*|.*\w\[\d+\]) = )(\d+)'h\w+;", noise, text)
        assert count > 300
        return text

    result = check(ONE_BANK, speckled_workload(ONE_BANK, 6, 4), tmp_path, edit=scramble, generation="2005")
    assert result.passed, result.comparison.first


def tampering(name, change):
    def register(m, own_name, value, *rest, **options):
        return pipeline.register(m, own_name, change(value) if own_name == name else value, *rest, **options)

    return register


@pytest.mark.parametrize(
    ("target", "replacement", "stage"),
    [
        (
            "codebook.clamped_step",
            lambda m, name, c, up, down, by: counters.clamped_step(m, name, c, down, up, by),
            "codebook",
        ),
        ("pooling.register", tampering("repeated", lambda seen: Const(0)), "sdr"),
        ("matcher.register", tampering("vote1_0", lambda vote: vote & 0), "rival"),
        ("memory.register", tampering("down0", lambda down: Const(0)), "counters"),
    ],
)
def test_a_fault_in_each_block_names_its_stage(target, replacement, stage, monkeypatch, tmp_path):
    monkeypatch.setattr(f"htmtwin.hdl.recognizer.{target}", replacement)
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
