import functools
import gzip
import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from gate_reference import read_cells, run_in_icarus
from liberty import AREAS, CLOCK_PJ, DATA_PJ, FUNCTIONS, LEAKAGE_NW, LIBRARY, LOAD_PJ, OUTPUT_PJ, PIN_PF, VOLTS

from htmtwin.data.frames import Frames, Workload
from htmtwin.design import parse_design
from htmtwin.errors import InputError
from htmtwin.experiments.standard_cells import Gates, cost_cells
from htmtwin.hdl.export import top_verilog
from htmtwin.hdl.synth.energy import CLOCK, LOGIC, RAMS
from htmtwin.hdl.synth.standard_cells import map_to_cells
from htmtwin.hdl.synth.targets import TARGETS, Resources
from htmtwin.model_file import save_model
from htmtwin.sim.cores.frames import frame_core
from htmtwin.sim.gates import activity
from htmtwin.sim.gates.activity import simulate_gates
from htmtwin.sim.gates.bench import GateBench
from htmtwin.sim.stimulus.steps import FrameBatch

SMALL = parse_design(
    {"image": {"height": 1, "width": 32, "bits": 1}, "classes": 2, "pooler": {"n": 1}, "memory": {"bits": 3}}
    | {"hardware": {"lanes": 2}}
)
IMAGES, LABELS = np.random.default_rng(0).integers(2, size=(8, 1, 32), dtype=np.uint8), np.arange(8) % 2
READ_PJ, WRITE_PJ, IDLE_PJ, RAM_UM2, RAM_NW, ACCESS_NS = 7, 11, 2, 5000, 30_000, 9


@pytest.fixture(scope="module")
def verilog():
    return top_verilog(SMALL, power_up=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, verilog):
    folder, ram = tmp_path_factory.mktemp("cells"), max(verilog.contents.rams, key=lambda ram: ram.bits)
    (folder / "my cells é.lib.gz").write_bytes(gzip.compress(LIBRARY.encode()))
    (folder / "rams.csv").write_text(
        "words,width,area_um2,read_pj,write_pj,idle_pj,leakage_nw,access_ns\n"
        f"{ram.depth},{ram.width},{RAM_UM2},{READ_PJ},{WRITE_PJ},{IDLE_PJ},{RAM_NW},{ACCESS_NS}\n"
    )
    return folder


@pytest.fixture(scope="module")
def costs(folder, verilog):
    return cost_cells(verilog, folder / "my cells é.lib.gz", folder / "rams.csv", folder)


def workload(train, test):
    return Workload(Frames.of(train, LABELS[: len(train)]), Frames.of(test, LABELS[: len(test)]))


def figures(costs, frames, mhz=100, state=None):
    return Gates(costs, simulate_gates(costs.netlist, SMALL, frames, state), mhz).as_dict()


def test_area_and_leakage_are_those_of_the_netlists_cells_and_macros(costs, folder):
    cells = Counter(cell for cell, *_ in read_cells(folder))
    clocked, found = cells["DFF"] + cells["htm_clock_gate"], figures(costs, workload(IMAGES, IMAGES))
    assert cells["htm_clock_gate"] > 0
    assert found["cells"] == cells.total() - 1
    assert {part: each["area_um2"] for part, each in found["parts"].items()} == pytest.approx(
        {
            "logic": sum(AREAS[cell] * cells[cell] for cell in FUNCTIONS) + clocked * AREAS["DFF"],
            "clock": clocked / 15 * AREAS["BUF"],
            "rams": RAM_UM2,
        }
    )
    assert found["area_um2"] == pytest.approx(sum(found["blocks"].values()))
    assert found["leakage_w"] == pytest.approx((clocked * LEAKAGE_NW + RAM_NW) * 1e-9)
    assert found["critical_path"][0] in found["rams"]
    assert ACCESS_NS < 1000 / found["fmax_mhz"] < ACCESS_NS + 3


def test_energy_is_what_the_toggles_in_icarus_come_to(costs, folder, verilog):
    core, frames = frame_core(SMALL), FrameBatch(IMAGES, np.arange(8) < 4, LABELS)
    picojoules, charge = np.zeros(3), PIN_PF * VOLTS**2
    buffer_pj = charge + sum(OUTPUT_PJ) + 2 * LOAD_PJ * 16 * PIN_PF
    for cell, waves in run_in_icarus(folder, verilog, core, frames):
        if "read_en" in waves:
            reads, writes = waves["read_en"][:-1], waves["write_en"][:-1]
            picojoules[RAMS] += np.sum(reads * READ_PJ + writes * WRITE_PJ + (reads + writes == 0) * IDLE_PJ)
            clocks = len(reads)
            continue
        if cell == "htm_clock_gate":
            waves = {"D": waves["en"], "Q": waves["en"], "CK": waves["clk"]}
        picojoules[CLOCK] += np.sum(waves.pop("CK", [0])[:-1]) * (charge + sum(CLOCK_PJ) + buffer_pj / 15)
        for pin, wave in waves.items():
            as_input = charge / 2 + LOAD_PJ * PIN_PF + np.mean(DATA_PJ) * (pin == "D")
            picojoules[LOGIC] += np.count_nonzero(np.diff(wave)) * (np.mean(OUTPUT_PJ) if pin in "YQ" else as_input)
    counted, _ = GateBench(costs.netlist, core).play(frames)
    assert counted.clocks == clocks
    # The sum above leaves out the RAM's pins, and lets the ports burn energy inside as if they were cells.
    assert costs.joules(counted, np.inf).sum(axis=0) * 1e12 == pytest.approx(picojoules, rel=0.02)


def test_energy_follows_the_frames_and_power_the_clock(costs):
    busy, blank = (figures(costs, workload(images, images)) for images in (IMAGES, 0 * IMAGES))
    assert blank["parts"]["logic"]["frame_j"] < 0.9 * busy["parts"]["logic"]["frame_j"]
    assert blank["training_frame_j"] < busy["training_frame_j"] != busy["frame_j"]
    assert busy["leakage_w"] < busy["idle_w"] < busy["power_w"]
    assert busy["power_w"] == pytest.approx(busy["frame_j"] * 100e6 / busy["cycles_per_frame"])
    slow = figures(costs, workload(IMAGES, IMAGES), mhz=25)
    assert 4 * (slow["power_w"] - slow["leakage_w"]) == pytest.approx(busy["power_w"] - busy["leakage_w"])


def test_what_was_learned_before_the_last_frames_is_loaded(costs, monkeypatch):
    whole = figures(costs, workload(IMAGES, IMAGES[:3]))
    monkeypatch.setattr(activity, "MOST_FRAMES", 3)
    assert (whole["training_frames"], figures(costs, workload(IMAGES, IMAGES))["training_frames"]) == (8, 3)
    monkeypatch.setattr(GateBench, "load", lambda *_: None)
    with pytest.raises(InputError, match="other results than the golden model"):
        figures(costs, workload(IMAGES, IMAGES))


@pytest.mark.parametrize(("cell", "truth"), [("NAND", 0b0110), ("NOR", 0b0000), ("INV", 0b10)])
def test_gates_that_go_wrong_give_no_figures(costs, monkeypatch, cell, truth):
    outputs = costs.netlist.library.cell(cell).outputs
    monkeypatch.setitem(outputs, "Y", replace(outputs["Y"], truth=truth))
    with pytest.raises(InputError, match=r"other results than the golden model|hung"):
        figures(costs, workload(IMAGES, IMAGES))


def test_the_period_is_the_slowest_path_of_the_netlist(costs, folder):
    """In this library a cell takes 0.1 ns and 0.9 ns for each pF, whatever its input's edge, and setup 0.1 ns."""
    cells = [(cell, pins) for cell, _, pins in read_cells(folder)]
    sinks = [net for _, pins in cells for pin, net in pins.items() if pin in ("A", "B", "D", "en")]
    ram = next(pins for _, pins in cells if "read_data" in pins)
    nets = {pin: re.findall(r"[^{},\s]+", text) for pin, text in ram.items() if pin != "clk"}
    read, ends = nets.pop("read_data"), [net for each in nets.values() for net in each]
    loads, drivers = Counter(sinks + ends), {pins.get("Y", pins.get("Q")): (cell, pins) for cell, pins in cells}

    @functools.cache
    def arrival(net):
        if net not in drivers:
            return ACCESS_NS if net in read else -np.inf
        cell, pins = drivers[net]
        before = 0 if cell == "DFF" else max(arrival(pins[pin]) for pin in FUNCTIONS[cell][0])
        return before + 0.1 + 0.9 * PIN_PF * loads[net]

    ends += [net for _, pins in cells for pin, net in pins.items() if pin in ("D", "en")]
    assert costs.timing.period_s * 1e9 == pytest.approx(max(map(arrival, ends)) + 0.1)


def test_synth_takes_a_model_and_needs_no_fpga(htmtwin, folder, tmp_path, monkeypatch):
    np.savez(tmp_path / "frames.npz", x_train=IMAGES, y_train=LABELS, x_test=IMAGES, y_test=LABELS)
    save_model(tmp_path / "model.npz", SMALL, {"counters": np.random.default_rng(0).integers(-3, 4, (2, 32))}, "ab")
    options = (
        "--model",
        "model.npz",
        "--data",
        "frames.npz",
        "--liberty",
        folder / "my cells é.lib.gz",
        "--out",
        "run",
    )
    done = htmtwin("synth", *options, "--no-fpga", "--rams", folder / "rams.csv", "--mhz", 200)
    cells = json.loads((tmp_path / "run/result.json").read_text())["standard_cells"]
    assert (done.status, cells["frames"], cells["training_frame_j"], cells["ram_macros"]) == (1, 8, None, "rams.csv")
    assert "MISSES 200 MHz" in done.out and f"{cells['frame_j'] * 1e9:.3f}" in done.out
    assert htmtwin("report", "run").status == 1

    monkeypatch.setitem(TARGETS, "ecp5-25k", replace(TARGETS["ecp5-25k"], capacity=Resources(9, 9, 9, 9)))
    found = htmtwin("synth", *options, "--json").json
    assert found["passed"] and "LUTs" in found["exhausted"]
    assert {"library", "area_um2", "cells", "blocks", "clock_mhz", "power_w", "fmax_mhz"} < found[
        "standard_cells"
    ].keys()
    assert "SRAM22" in found["standard_cells"]["ram_macros"]
    assert "give --liberty too" in htmtwin("synth", "--no-fpga").err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.lib", b"not a library", "could not map to .*a.lib"),
        ("a.lib.gz", b"plain", "cannot be unpacked"),
        ("b.lib", None, "no Liberty file"),
    ],
)
def test_a_bad_library_is_named(tmp_path, verilog, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        map_to_cells(verilog, tmp_path / name, tmp_path)
