import itertools
from dataclasses import replace

import numpy as np
import pytest
from crossbars import IDEAL, SUBCIRCUIT, random_chip, with_part

from htmtwin.analog.corners import NOMINAL, Corner
from htmtwin.analog.crossbar import periphery, tile
from htmtwin.analog.crossbar.benches import read_bench
from htmtwin.analog.crossbar.chip import blank_chip
from htmtwin.analog.crossbar.loading import load_device
from htmtwin.analog.crossbar.tile import Tile
from htmtwin.analog.netlist import Bench, Resistor, Source, Transistor, flatten
from htmtwin.analog.process import GENERIC
from htmtwin.analog.spice import simulate
from htmtwin.design.analog import Analog
from htmtwin.sim.circuits.crossbar import ALL_CORNERS
from htmtwin.sim.circuits.crossbar_power import idle_trial
from htmtwin.sim.circuits.crossbar_trials import read_trial, write_trial

SLOW, FAST = ALL_CORNERS[-2:]
ROWS = (0, 40, 41, 130, 200, 255)
LIVE = Tile(3, (5,), (0, 1), live=True)


@pytest.mark.parametrize(
    ("gate_v", "source_v", "thick"),
    [(4, 0.2, True), (3, 0.1, True), (5, 0.3, True), (4, 1.5, True), (1.8, 0.1, False), (1.8, 0.3, False)],
)
def test_the_fits_of_a_switch_follow_the_transistor_cards(gate_v, source_v, thick):
    switch = Transistor("switch", "n", "drain", "gate", "source", 2, thick=thick)
    sources = map(Source.steady, ("gate", "drain", "source"), (gate_v, source_v + 0.005, source_v))
    waves = simulate(Bench("switch", Analog(), (switch,), tuple(sources), (), 1e-9, 1e-9, 27))
    fitted = GENERIC.switch_ohm_um(thick, gate_v, source_v)
    assert 2 * 0.005 / waves.amps["drain"][-1] == pytest.approx(fitted, rel=0.1)


@pytest.mark.parametrize("corner", [SLOW, FAST], ids=["slow", "fast"])
def test_the_converter_gives_the_code_of_each_conductance(corner):
    chip, codes = random_chip(IDEAL), [0, 5, 10, 15, 16, 21, 26, 33]
    each = (np.array(codes) - 15.5) * chip.plan.g_step / len(ROWS)
    each /= 1 - np.abs(each) * chip.plan.select_ohms
    chip.conductance[ROWS, :, :8] = np.maximum([each, -each], 0)
    assert read_trial(chip, Tile(0, ROWS, tuple(range(8))), ROWS, corner).details["codes"].tolist() == [*codes[:-1], 31]


@pytest.mark.parametrize(
    "settings",
    [
        {"g_max_us": 4, "g_min_us": 0, "array.wire_farads": 2e-15, "array.converter_range": 2},
        {"g_max_us": 400, "array.wire_ohms": 2, "read_v": 0.3, "set_v": 3},
        {"g_max_us": 10_000, "array.wire_ohms": 0.02},
        {"g_min_us": 5, "array.converter_bits": 6, "array.gain_error": 0.2},
    ],
)
def test_the_fast_model_holds_at_the_ends_of_its_range(settings):
    chip = random_chip({**settings, "programming": {1: [0.3]}})
    finding = read_trial(chip, Tile(7, ROWS, (0, 1, 2, 3)), ROWS, SLOW)
    assert finding.comparison.passed, finding.comparison.first
    assert np.ptp(finding.details["codes"]) > 1


def test_merging_the_idle_rows_changes_neither_code_nor_energy():
    chip = random_chip()
    merged, whole = (read_trial(chip, Tile(1, rows, (4,)), ROWS, NOMINAL) for rows in (ROWS, tuple(range(256))))
    assert merged.details["codes"] == whole.details["codes"]
    assert merged.details["joules"] == pytest.approx(whole.details["joules"], rel=0.03)


def test_a_transistor_keeps_its_mismatch_in_every_bench():
    def shifts(chip, rows, classes):
        parts = flatten(read_bench(chip, Tile(2, rows, classes), rows).parts)
        drawn = {(*path, p.name): p.deviation for path, p in parts if isinstance(p, Transistor)}
        return {place: deviation for place, deviation in drawn.items() if "idle" not in place[1]}

    few, more, other = shifts(random_chip(), (9,), (3,)), shifts(random_chip(), (1, 9), (0, 3)), random_chip(seed=1)
    assert few.items() < more.items()
    assert 0.8 < np.std(list(few.values())) < 1.2
    assert not few.items() & shifts(other, (9,), (3,)).items()


@pytest.mark.parametrize(
    ("name", "changes"), [("reference1", {"ohms": 1e9}), ("connect0", {"gate": "0"}), ("up0", {"source": "middle"})]
)
def test_a_broken_converter_fails_its_read(monkeypatch, name, changes):
    monkeypatch.setattr(tile, "converter", with_part(periphery.converter, name, **changes))
    assert read_trial(random_chip(), Tile(0, ROWS, (0, 1, 2, 3)), ROWS, NOMINAL).comparison.mismatches


def test_a_tile_holds_as_many_rows_as_a_window_has_pixels():
    chip, rows = random_chip(), tuple(range(3, 255, 7))
    finding = read_trial(chip, Tile(0, (0, *rows, 255), (1, 2)), rows[::-1], SLOW)
    assert (len(rows), finding.comparison.passed) == (36, True), finding.comparison.first


@pytest.mark.parametrize(
    ("block", "name", "changes"),
    [
        (None, None, None),
        ("power_switch", "header", {"gate": "vdd"}),
        ("power_switch", "footer", {"gate": "vdd"}),
        ("row_driver", "up", {"gate": "0"}),
    ],
)
def test_a_tile_sleeps_between_reads_unless_something_stays_on(monkeypatch, block, name, changes):
    if block:
        broken = with_part(getattr(periphery, block), name, **changes)
        monkeypatch.setattr(tile if block == "row_driver" else periphery, block, broken)
    finding = idle_trial(random_chip(), Tile(0, ROWS[:1], (0, 1)), ROWS[:1], NOMINAL)
    assert finding.comparison.passed == (block is None)
    assert block or 0 < finding.details["idle_watts"] < 1e-6


def test_the_middle_follows_the_read_rail_and_has_its_own_mismatch():
    def middle(seed, share):
        corner = Corner("read rail alone", rails=(("vread", share),))
        bench = read_bench(random_chip(seed=seed), Tile(0, (), (0,)), (), corner)
        waves = simulate(replace(bench, probes=("xtile0.middle", "xtile0.bridge"), stop_s=70e-9))
        ohms = {part.name: part.ohms for _, part in flatten(bench.parts) if isinstance(part, Resistor)}
        return waves.volts["xtile0.middle"][-1] / waves.volts["xtile0.bridge"][-1], ohms["upper"] / ohms["lower"]

    (low, first), (high, second) = middle(0, 0.8), middle(1, 1.2)
    assert (low, high) == pytest.approx((0.5, 0.5), abs=0.003)
    assert 1e-5 < abs(first - second) < 0.01


def test_the_corners_move_any_two_rails_in_all_four_ways():
    for pair in itertools.combinations(tile.RAILS, 2):
        assert {tuple(map(corner.share, pair)) for corner in ALL_CORNERS} >= {*itertools.product((0.9, 1.1), repeat=2)}


def test_write_verify_programs_a_users_subcircuit_at_the_slow_corner(tmp_path):
    (tmp_path / "mine.cir").write_text(SUBCIRCUIT)
    finding = write_trial(random_chip(device=tmp_path / "mine.cir"), LIVE)(SLOW)
    assert finding.comparison.passed, finding.comparison.first
    assert finding.details["pulses_per_pair"] >= 1


def test_a_kilohm_device_takes_long_and_unequal_pulses():
    keys = {"g_max_us": 1000, "g_min_us": 100, "pulse_s": 0.01, "array.wire_ohms": 0.1, "pulses": {"asymmetry": 4}}
    chip = blank_chip(replace(random_chip().plan, device=load_device("rram", {**keys, "programming": None})), 0)
    finding = write_trial(chip, LIVE)(NOMINAL)
    assert finding.comparison.passed, finding.comparison.first
    assert finding.details["joules"] > 0.01 * 1.5**2 * 100e-6


def test_a_reset_that_does_not_spare_the_other_device_fails(monkeypatch):
    monkeypatch.setattr(periphery, "write_driver", with_part(periphery.write_driver, "minus_reset_plus", drain="0"))
    first = write_trial(random_chip(), replace(LIVE, classes=(0,)))(NOMINAL).comparison.first
    assert (first.stage, first.index, first.expected) == ("pulse", 1, 0)
    assert "reset_plus" in first.reason


def test_write_verify_never_drives_a_device_into_the_trap_of_joglekars_window(tmp_path):
    (tmp_path / "window.sub").write_text(""".subckt drift top bottom
Bx x 0 V=sdt(3.5e5*I(Rport)*(1-pow(2*V(x)-1,14)),0.56)
Rport top bottom R=100k-99k*V(x)
.ends
""")
    write = write_trial(random_chip(device=tmp_path / "window.sub"), Tile(3, (200,), (2,), live=True))
    finding = write(FAST)
    assert finding.comparison.passed, finding.comparison.first


def test_write_verify_programs_a_device_that_has_only_two_levels(tmp_path):
    (tmp_path / "binary.cir").write_text(SUBCIRCUIT.replace("I=1e-6*", "I=1e-4*"))
    chip = random_chip({"stuck_fraction": 0}, tmp_path / "binary.cir")
    assert set((chip.conductance * 1e6).round().ravel()) == {2, 50}
    chip.conductance[3 * 256 + 5, :, 0] = 2e-6, 50e-6
    finding = write_trial(chip, replace(LIVE, classes=(0,)))(NOMINAL)
    assert finding.comparison.passed, finding.comparison.first
