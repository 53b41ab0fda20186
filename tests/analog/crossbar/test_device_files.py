import numpy as np
import pytest

from htmtwin.analog.crossbar.chip import blank_chip, programmed_chip
from htmtwin.analog.crossbar.loading import load_device, with_settings
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.design import load_design
from htmtwin.errors import InputError


def saved(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


def programmed_us(device, count):
    """What the plus devices hold when the counters are `count` out of a largest 100."""
    plan = Plan(load_design("digits"), with_settings(device, {"stuck_fraction": 0}))
    counters = np.full((plan.design.code_bits, plan.classes), count)
    counters[:, 0] = 100
    return programmed_chip(plan, counters, 0).conductance[:, 0, 1:] * 1e6


# The published polynomials at half of 40 µS, and midway between two of them in the logarithm of the age.
@pytest.mark.parametrize(("age_s", "sigma_us"), [(1, 2.023), (86_400, 3.909), (None, 3.929), (86_400**0.5, 2.966)])
def test_rram_has_the_published_spread_at_each_age(age_s, sigma_us):
    held = programmed_us(load_device("RRAM", {"age_s": age_s}), 49)
    assert (held.mean(), held.std()) == pytest.approx((1 + 0.49 * 39, sigma_us), rel=0.01)


def test_a_pulsed_chip_has_the_published_spreads():
    chip = blank_chip(Plan(load_design("digits"), load_device("hfo2-pulsed", {"stuck_fraction": 0.1})), 0)
    alive = chip.response.step > 0
    logs = np.log(chip.response.step[alive])
    assert (alive.mean(), np.exp(logs.mean()), logs.std()) == pytest.approx((0.9, 0.4622, 0.7125), rel=0.02)
    assert (chip.response.upper.std(), chip.conductance[alive].std() / 15e-6) == pytest.approx((0.4295, 0.27), rel=0.03)
    assert set(np.round(chip.conductance[~alive] * 1e6, 6)) == {10, 40}


def test_a_file_starts_from_a_preset_and_replaces_its_ages(tmp_path):
    text = "Version: 1\nPreset: rram\nG_MAX_US: 60\narray: {wire_ohms: 2}\nprogramming: {10: [1.5]}\n"
    device = load_device(saved(tmp_path, "mine.yaml", text), {"array.converter_bits": 4})
    assert (device.g_min_us, device.g_max_us, device.ages) == (1, 60, [10])
    assert (device.array.wire_ohms, device.array.converter_bits) == (2, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2\npreset: rram", "reads device version 1, got 2"),
        ("preset: rram\nstuck_fracton: 0.1", "did you mean 'stuck_fraction'"),
        ("preset: rram\nspice: .control", "unknown key 'spice'"),
        ("preset: rram\nage_s: 1e6", "past the oldest measurement, 172800 s"),
        ("preset: rram-pulsed\nage_s: 10", "do not apply to a device with pulses"),
        ("preset: rram\npulses: {}", "needs one of programming, measurements, subcircuit and pulses, got 2"),
        ("g_min_us: 1\ng_max_us: 40", "needs one of"),
        ("g_max_us: 40\npulses: {}", "g_min_us is missing"),
        ("preset: rram\nprogramming: {1: [-16.815, 45.393, -43.853, 16.03, 0.348]}", "constant term first"),
        ("preset: rram\ng_max_us: 40e-6", "g_max_us should be greater than or equal to 0.4"),
        ("preset: rram\nthreshold_v: 0.3", "so that reads change nothing"),
        ("preset: rram\ndrift: {1e6: [-1]}", "needs programming at that age or an older one"),
        ("preset: rram\ndrift: {1: [0, -50]}", "must be within ±g_max_us"),
        ("measurements: gone.csv", "there is no file"),
        ("[1, 2]", "a device is a mapping"),
    ],
)
def test_a_wrong_file_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_device(saved(tmp_path, "mine.yaml", text))


def test_a_chip_holds_only_what_was_measured_at_the_nearest_target_and_age(tmp_path):
    rows = "1,2,2\n1,20,21\n1,50,50\n24,2,3\n24,20,17\n24,20,25\n24,50,44\n"
    device = load_device(saved(tmp_path, "aged.csv", f"age (h),target,read\n{rows}{rows}"))
    assert set(programmed_us(device, 45).round(6).ravel()) == {17, 25}
    assert set(programmed_us(with_settings(device, {"age_s": 3600}), 45).round(6).ravel()) == {21}
    assert set(programmed_us(with_settings(device, {"age_s": 3601}), 80).round(6).ravel()) == {44}


@pytest.mark.parametrize(("age_s", "lost"), [(None, 0.2), (86_400**0.5, 0.1), (1, 0)])
def test_a_fit_may_give_a_mean_drift(tmp_path, age_s, lost):
    device = load_device(saved(tmp_path, "mine.yaml", "preset: rram\ndrift: {86400: [0, -8]}"), {"age_s": age_s})
    assert programmed_us(device, 49).mean() == pytest.approx((1 + 0.49 * 39) * (1 - lost), rel=0.005)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rram.va", '`include "disciplines.vams"\nmodule rram(p, n);\nendmodule', "is Verilog-A"),
        ("rram.txt", "// a model\nmodule rram (p, n);\nendmodule", "is Verilog-A"),
        ("rram.sp", '.hdl "rram.va"\n.subckt cell a b\nx1 a b rram\n.ends', "loads a Verilog-A model"),
        ("rram.scs", "simulator lang=spectre\nsubckt rram (a b)\nends", "Spectre's language"),
        ("rram.cir", "v1 1 0 1\nymemristor m 1 0 kind\n.model kind memristor level=3", "built into Xyce"),
        ("rram.asc", "Version 4\r\nSHEET 1 880 680\r\nWIRE 0 0 0 16", "a drawing of LTspice's"),
        ("rram.lib", "<!DOCTYPE html>\n<html>", "download the raw file"),
        ("wafer.xlsx", "PK", "a spreadsheet; save it as CSV"),
    ],
)
def test_a_file_of_another_kind_is_named_as_that(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        load_device(saved(tmp_path, name, text))
