"""SkyWater's own models, which `htmtwin setup sky130` installs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from crossbars import IDEAL, random_chip, two_tile_model

from htmtwin.analog.crossbar import fast
from htmtwin.analog.crossbar.benches import read_bench
from htmtwin.analog.crossbar.cost import areas_mm2
from htmtwin.analog.crossbar.tile import Tile
from htmtwin.analog.netlist import GROUND, Bench, Source, Transistor
from htmtwin.analog.process_files import load_process
from htmtwin.analog.process_trials import on_amps
from htmtwin.analog.spice import netlist_text, simulate
from htmtwin.design.analog import Analog
from htmtwin.sim.circuits.crossbar import corners_of
from htmtwin.sim.circuits.crossbar_trials import read_trial, write_trial
from htmtwin.sim.circuits.jobs import Finding


@pytest.fixture(scope="module")
def sky130():
    return load_process("SKY130")


@pytest.fixture
def loaded(sky130, htmtwin, monkeypatch):
    """Saves measuring the process again."""
    monkeypatch.setattr(
        "htmtwin.analog.process_trials.tried", lambda process: replace(process, switches=sky130.switches)
    )
    two_tile_model().save("two.npz")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """With a whole library, ngspice leaves its warnings in the working folder."""
    monkeypatch.chdir(tmp_path)


def on(process, chip):
    return replace(chip, plan=replace(chip.plan, process=process))


def corner_named(process, name):
    return next(corner for corner in corners_of(process) if corner.name == name)


def drain_amps(process, parts, corner="typical", **volts):
    sources = [Source.steady(node, v) for node, v in ({part.drain: 0.9 for part in parts} | volts).items()]
    bench = Bench("fets", Analog(), tuple(parts), tuple(sources), (), 1e-9, 1e-9, 27, options="seed=1")
    waves = simulate(replace(bench, given_process=process, process_corner=corner))
    return np.array([waves.amps[part.drain][-1] for part in parts])


def whole_library(process, section):
    """As ngspice itself reads it, with nothing left out and with its own random numbers."""
    return replace(process, corners={}, library=process.corners["typical"]._replace(section=section))


def test_a_corner_is_the_foundrys(sky130):
    sizes = [(kind, thick, um) for kind in "np" for thick in (False, True) for um in ((0.42, 0), (1, 1), (30, 0.7))]
    parts = [
        Transistor(
            f"m{at}", kind, f"d{at}", *(("vdd", GROUND) if kind == "n" else (GROUND, "vdd")), *um, 2, thick=thick
        )
        for at, (kind, thick, um) in enumerate(sizes)
    ]
    ours, theirs = drain_amps(sky130, parts, "slow", vdd=1.8), drain_amps(whole_library(sky130, "ss"), parts, vdd=1.8)
    assert ours == pytest.approx(theirs, rel=1e-6)
    amps = {corner: on_amps(sky130, corner) for corner in sky130.corners}
    assert (amps["slow"] < amps["typical"]).all() and (amps["typical"] < amps["fast"]).all()
    assert ((amps["sf"] - amps["typical"]) * (amps["fs"] - amps["typical"]) < 0).all()


def test_the_mismatch_has_the_spread_of_the_foundrys_own_monte_carlo(sky130):
    kinds = {"n": ("gate", GROUND), "p": (GROUND, "vdd")}
    parts = [Transistor(f"m{k}{at}", k, f"d{k}{at}", *ends, 0.5) for k, ends in kinds.items() for at in range(150)]
    volts = {"gate": 1.2, "vdd": 1.5}
    theirs = drain_amps(whole_library(sky130, "tt_mm"), parts, **volts).reshape(2, -1).std(axis=1)
    pairs = [replace(parts[at + 150 * k], deviation=z) for k in (0, 1) for at, z in enumerate((1, -1))]
    assert np.ptp(drain_amps(sky130, pairs, **volts).reshape(2, 2), axis=1) / 2 == pytest.approx(theirs, rel=0.2)
    # Four in parallel are as alike as one of four times the area.
    single, four = drain_amps(sky130, [pairs[0], replace(pairs[1], deviation=2, copies=4)], **volts)
    assert four == pytest.approx(4 * single)


def test_a_bench_has_its_corner_and_the_chips_own_mismatch(sky130):
    def lines(seed, rows, corner):
        bench = read_bench(on(sky130, random_chip(seed=seed)), Tile(3, rows, (0,)), rows, corner_named(sky130, corner))
        text = netlist_text(bench)
        assert len(text) < 500_000 and "gauss" not in text and ".include" not in text
        [select] = [line for line in text.splitlines() if line.startswith("Xm_cell_plus0_5 ")]
        return select, {line for line in text.splitlines() if line.startswith(".param sw_vth0")}

    first, other_bench, other_chip = lines(0, (5,), "nominal"), lines(0, (2, 5), "fs"), lines(1, (5,), "nominal")
    assert first[0] == other_bench[0] != other_chip[0]
    assert first[1] == other_chip[1] != other_bench[1]


@pytest.mark.parametrize(("thick", "gate_v", "source_v", "um"), [(True, 4.1, 0.23, 0.9), (False, 1.8, 0.33, 0.53)])
def test_the_sizing_knows_the_switches(sky130, thick, gate_v, source_v, um):
    switch = Transistor("switch", "n", "d", "g", "s", um, thick=thick)
    [amps] = drain_amps(sky130, [switch], d=source_v + 0.005, g=gate_v, s=source_v)
    assert sky130.switch_ohm_um(thick, gate_v, source_v, um) == pytest.approx(um * 0.005 / amps, rel=0.03)


def test_the_fast_model_and_the_area_follow_the_process(sky130):
    generic = random_chip(IDEAL)
    chip = on(sky130, generic)
    assert chip.plan.select_um > generic.plan.select_um
    assert chip.plan.select_ohms != pytest.approx(generic.plan.select_ohms, rel=1e-3)
    assert not np.allclose(fast.levels(chip, [5, 9])[0], fast.levels(generic, [5, 9])[0], rtol=0, atol=1e-4)
    assert areas_mm2(chip.plan)["cells"] == pytest.approx(2 * 12544 * 10 * chip.plan.select_um * 1.08e-6)


def test_a_tile_reads_when_cold_and_slow_and_a_planted_fault_fails_it(sky130):
    chip, tile = on(sky130, random_chip()), Tile(3, (1, 40, 99, 200), (0, 1, 2))
    corner = corner_named(sky130, "slow, supply-10%, 0C")
    sound, faulty = (read_trial(chip, tile, tile.rows, corner, fault=fault) for fault in (None, "swapped-inputs"))
    assert (sound.comparison.first, sound.comparison.passed) == (None, True)
    assert "over a step from the fast model" in str(faulty.comparison.first)
    assert not list(Path().iterdir())


def test_the_foundrys_rram_is_written_through_the_5_v_transistors(sky130):
    write = write_trial(on(sky130, random_chip(device="skywater")), Tile(3, (200,), (2,), live=True))
    found = write(corner_named(sky130, "fast, supply+10%, 0C"))  # where ngspice finds it hardest
    assert (found.comparison.first, found.comparison.passed) == (None, True)
    assert found.details["pulses_per_pair"] >= 1


def test_analog_passes_and_says_which_process_it_is_for(htmtwin, loaded, monkeypatch):
    monkeypatch.setattr("htmtwin.sim.circuits.crossbar.write_trial", lambda *_: lambda _: Finding([]))  # saves time
    options = "--model", "two.npz", "--device", "rram", "--process", "sky130", "--nominal", "--test", 1, "--jobs", 1
    done = htmtwin("analog", *options, "--out", "run", "--json")
    assert done.status == 0, done.out
    assert done.json["process"] == done.json["costs"]["process"] == "sky130"
    assert {row["process"] for row in done.json["tables"]["Costs"]} == {"sky130"}
    assert htmtwin("report", "run", "--out", "page").status == 0
    assert "The process is sky130" in next(Path("page").glob("*.html")).read_text()
