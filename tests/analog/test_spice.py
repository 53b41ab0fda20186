import os
import re
from functools import partial
from importlib import resources

import numpy as np
import pytest
from circuits import failed, one_block, random_images

from htmtwin import tools
from htmtwin.analog.corners import NOMINAL, PROCESS_CORNERS
from htmtwin.analog.cost import area_um2
from htmtwin.analog.netlist import (
    GROUND,
    NEVER_S,
    Bench,
    Block,
    Capacitor,
    Memristor,
    Resistor,
    SimulationFailed,
    Source,
    Transistor,
)
from htmtwin.analog.paper.benches import chain_bench
from htmtwin.analog.paper.block_benches import matcher_bench
from htmtwin.analog.paper.chip import nominal_chip
from htmtwin.analog.paper.cost import chain_cost
from htmtwin.analog.paper.faults import plant
from htmtwin.analog.process import GENERIC
from htmtwin.analog.spice import netlist_text, simulate, stepping
from htmtwin.design.analog import Analog
from htmtwin.errors import InputError
from htmtwin.sim.circuits.checks import compare
from htmtwin.sim.circuits.jobs import Finding, Job, findings_of
from htmtwin.sim.circuits.paper.checks import check_matcher

CARD = (resources.files("htmtwin.analog") / "generic180.lib").read_text()
WRAPPERS = """
.subckt my_n d g s b w=1 l=1 ad=0 as=0 pd=0 ps=0
m1 d g s b nch w={w} l={l} ad={ad} as={as} pd={pd} ps={ps}
.ends
.subckt my_p d g s b w=1 l=1 ad=0 as=0 pd=0 ps=0
m1 d g s b pch w={w} l={l} ad={ad} as={as} pd={pd} ps={ps}
.ends
"""


def chain(seed=0):
    plan = one_block()
    return chain_bench(nominal_chip(plan), random_images(plan, 3, seed), np.zeros(2, dtype=np.int64))


def test_only_the_memristor_is_behavioural_and_no_block_holds_a_source():
    subcircuits = dict(re.findall(r"^\.subckt (\w+).*?\n(.*?)^\.ends", netlist_text(chain()), re.M | re.S))
    assert {"receptor_block", "inhibition_block", "temporal_memory", "memory_cell", "xnor_cell"} < subcircuits.keys()
    del subcircuits["memristor"]
    assert {line[0] for body in subcircuits.values() for line in body.splitlines()} == set("MRCX")


def test_other_images_change_nothing_but_the_pixel_sources():
    first, second = chain(0), chain(1)
    assert first.parts == second.parts
    changed = {one.node for one, other in zip(first.sources, second.sources, strict=True) if one != other}
    assert len(changed) == 16
    assert all(node.startswith("pixel") for node in changed)


def test_an_exported_netlist_gives_the_same_voltages_in_stand_alone_ngspice(tmp_path):
    bench = matcher_bench(nominal_chip(one_block()))
    (tmp_path / "matcher.cir").write_text(netlist_text(bench, standalone=True))
    ngspice = tools.require(tools.NGSPICE)
    ran = tools.run([ngspice.path, "-b", "matcher.cir"], cwd=tmp_path, env=ngspice.environment())
    assert ran.returncode == 0
    printed = np.array(
        re.findall(r"^\d+\t(\S+)\t(\S+)", ran.stdout[ran.stdout.index("v(score0)") :], re.M), dtype=float
    )
    times = (np.arange(10) + 0.5) * 2e-6
    assert np.interp(times, *printed.T) == pytest.approx(simulate(bench).sample(["score0"], times)[:, 0], abs=1e-3)


def test_no_convergence_is_an_error_and_the_simulator_survives_it():
    bench = matcher_bench(nominal_chip(one_block()))
    with pytest.raises(SimulationFailed, match="Timestep too small"):
        simulate(plant("no-convergence", bench))
    assert simulate(bench).time[-1] == pytest.approx(bench.stop_s)


def test_a_crashed_worker_fails_its_job_and_no_other():
    crash, sound = partial(os._exit, 1), partial(Finding, [compare("block", "check", [1], [1])])
    findings = findings_of([Job("job", "block", NOMINAL, run) for run in (crash, sound)], 1)
    assert [each.comparison.passed for each in findings] == [False, True]
    assert "ngspice did not finish: its process died" in str(findings[0].comparison.first)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (CARD, {}),
        (f".lib slow\n.endl slow\n.lib typical\n{CARD}\n.endl typical\n", {"section": "typical"}),
        (CARD + WRAPPERS, {"nmos": "my_n", "pmos": "my_p", "kind": "subcircuit", "unit": "um"}),
    ],
    ids=["include", "section", "subcircuits in microns"],
)
def test_a_users_library(tmp_path, monkeypatch, text, keys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    library = tmp_path / "My módels" / "Process Lib.spice"
    library.parent.mkdir()
    library.write_text(text)
    plan = one_block({"analog.transistors": {"library": str(library), **keys}})
    waves, built_in = (simulate(matcher_bench(nominal_chip(each))) for each in (plan, one_block()))
    slow, fast = (simulate(matcher_bench(nominal_chip(plan), corner)).amps["vdd"][-1] for corner in PROCESS_CORNERS)
    assert slow < waves.amps["vdd"][-1] < fast
    assert not failed(check_matcher(nominal_chip(plan), waves, NOMINAL))
    assert waves.amps["vdd"][-1] == pytest.approx(built_in.amps["vdd"][-1], rel=1e-3)


@pytest.mark.parametrize("keys", [{"nmos": "absent"}, {"kind": "subcircuit"}])
def test_a_library_without_the_transistors_is_bad_input(tmp_path, keys):
    library = tmp_path / "card.lib"
    bench = matcher_bench(nominal_chip(one_block({"analog.transistors": {"library": str(library), **keys}})))
    with pytest.raises(InputError, match="there is no file"):
        simulate(bench)
    library.write_text(CARD)
    with pytest.raises(InputError, match="cannot load the netlist"):
        simulate(bench)


def test_lock_step_follows_a_charging_capacitor():
    parts = (Resistor("r", "a", "y", 1e3), Capacitor("c", "y", GROUND, 1e-9))
    with stepping(Bench("rc", Analog(), parts, (Source("a", ()),), ("y",), 1e-5, 2e-9, 27.0)) as circuit:
        assert circuit.advance(1e-6) == {"y": 0}
        circuit.drive({"a": 1.0}, 1e-9)
        charged = [circuit.advance(step * 1e-6)["y"] for step in (2, 3)]
    assert charged == pytest.approx(1 - np.exp([-1, -2]), abs=0.003)


def test_a_run_without_an_end_reserves_little_memory_and_outgrows_it():
    parts = (Resistor("r", "a", "y", 1e3), Capacitor("c", "y", GROUND, 1e-9))
    bench = Bench("rc", Analog(), parts, (Source("a", ()),), ("y",), NEVER_S, 1e-10, 27.0)
    print_step_s, stop_s = map(float, re.search(r"^\.tran (\S+) (\S+)", netlist_text(bench), re.M).groups())
    assert stop_s / print_step_s <= 10_000
    with stepping(bench) as circuit:
        circuit.drive({"a": 1.0}, 1e-9)
        assert circuit.advance(3e-6)["y"] == pytest.approx(1 - np.exp(-3), abs=0.001)
        assert np.diff(circuit.waves().time).max() < 1.01e-10


def test_power_and_area_of_a_known_load():
    load = Block("load", ("a",), (Resistor("r", "a", GROUND, 2e3),)).at("matcher0", "vdd_matcher")
    ramp = Source("vdd_matcher", ((0.0, 0.0), (2e-6, 0.0), (3e-6, 2.0)))
    bench = Bench("load", Analog(), (load,), (ramp,), (), 3e-6, 1e-9, 27.0)
    cost = chain_cost(bench, simulate(bench), "matcher")
    assert (cost.peak_power_w, cost.power_w, cost.area_um2) == pytest.approx((2e-3, 2e-3 / 3, 0.1225), rel=1e-3)
    assert area_um2(Transistor("m", "n", "d", "g", "s", 2, copies=3), GENERIC) == pytest.approx(3 * 2 * 1.18)
    assert area_um2(Memristor("m", "a", "b", 1, 2, True), GENERIC) == pytest.approx(0.1296)
    assert area_um2(Capacitor("c", "a", "b", 60e-15), GENERIC) == pytest.approx(30)
