"""A user's own model library, named in a process file."""

from dataclasses import replace
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
from crossbars import random_chip, two_tile_model

from htmtwin import workers
from htmtwin.analog.crossbar.benches import read_bench
from htmtwin.analog.crossbar.tile import Tile
from htmtwin.analog.netlist import Transistor
from htmtwin.analog.process import GENERIC
from htmtwin.analog.process_files import load_process
from htmtwin.analog.process_trials import on_amps
from htmtwin.analog.spice import netlist_text
from htmtwin.errors import InputError
from htmtwin.install import MissingExtra
from htmtwin.sim.circuits.crossbar import corners_of
from htmtwin.sim.circuits.crossbar_trials import read_trial

CARDS = "".join((resources.files("htmtwin.analog") / f"generic{name}.lib").read_text() for name in ("180", "_thick"))
LIBRARY = """* A foundry's library
.LIB TT
.param shift=0 mm=1 $ the typical corner
.lib 'Process Lib.spice' fets
.ENDL TT
.lib ss
.param shift = 0.05
+ mm = 1
.lib "Process Lib.spice" fets
.endl
.lib no_mm
.param shift=0 mm=0
.lib "Process Lib.spice" fets
.endl
.lib fets
.include "inner/Cards.inc" ; nested, and relative to this file
.subckt My_N d g s b w=1u l=1u ad=0 as=0 pd=0 ps=0
x1 d g s b inner_n w={w} l={l}
.ends
.subckt inner_n d g s b w=1u l=1u
.param mismatch = 'mm*AGAUSS(0, (6e-9+6e-9), 3)/sqrt(w*l)' mobility={gauss(1,0.01*mm,1)}
m1 d g s b nch w={w} l={l} delvto={shift+mismatch} mulu0={mobility}
.ends
.subckt five d g s b sub w=1u l=1u
m1 d g s b nch w={w} l={l}
.ends
.model unused d is={undefined}
.control
echo not a model
.endc
vtest a 0 1
.endl
"""
PROCESS = """version: 1
library: My módels/Process Lib.spice
corners: {Typical: TT, slow: ss}
nmos: {name: MY_N, min_length_um: 0.18}
pmos: {name: pch, min_length_um: 0.18, mismatch_mv_um: 4}
thick_nmos: {name: nio, min_length_um: 0.5, mismatch_mv_um: 9}
thick_pmos: {name: pio, min_length_um: 0.5, mismatch_mv_um: 9}
"""


@pytest.fixture
def written(tmp_path):
    def write(process=PROCESS, library=LIBRARY, cards=CARDS):
        (tmp_path / "My módels" / "inner").mkdir(parents=True, exist_ok=True)
        (tmp_path / "My módels" / "Process Lib.spice").write_text(library, newline="\r\n")
        (tmp_path / "My módels" / "inner" / "Cards.inc").write_text(cards)
        (tmp_path / "mine.yaml").write_text(process, encoding="utf-8")
        return tmp_path / "mine.yaml"

    return write


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(workers, "run_jobs", lambda function, jobs, **_: (x for x in enumerate(map(function, jobs))))


def test_a_users_library_gives_its_corners_its_mismatch_and_a_tile_that_reads(written, in_process):
    process = load_process(written())
    assert on_amps(process, "typical") == pytest.approx(on_amps(GENERIC, "typical"), rel=0.01)
    assert on_amps(process, "slow")[0] == pytest.approx(on_amps(GENERIC, "slow")[0], rel=0.05)
    moved, generic = (on_amps(each, "typical", 3) / on_amps(each, "typical") for each in (process, GENERIC))
    assert moved[1:] == pytest.approx(generic[1:], abs=0.01)
    assert (abs(moved - 1) > 0.005).all()
    assert process.switch_ohm_um(True, 4, 0.2) == pytest.approx(GENERIC.switch_ohm_um(True, 4, 0.2), rel=0.1)
    assert {corner.process for corner in corners_of(process)} == {"typical", "slow"}
    chip, tile = random_chip(), Tile(3, (5, 9), (0, 1))
    chip = replace(chip, plan=replace(chip.plan, process=process))
    assert read_trial(chip, tile, tile.rows, corners_of(process)[-2]).comparison.passed
    text = netlist_text(read_bench(chip, tile, tile.rows))
    assert not [word for word in ("módels", "not a model", "vtest", "unused", "five") if word in text]


def test_a_library_that_changed_is_read_again(written, in_process):
    before = on_amps(load_process(written()), "slow")[0]
    assert on_amps(load_process(written(library=LIBRARY.replace("0.05", "0.15"))), "slow")[0] < 0.95 * before


def test_each_corner_may_be_a_file(written, in_process, tmp_path):
    (tmp_path / "tt.pm").write_text(CARDS)
    (tmp_path / "ss.pm").write_text(CARDS.replace("vth0=0.42", "vth0=0.5"))
    keys = "corners: {typical: tt.pm, worst: ss.pm}\nnmos: {name: nch, min_length_um: 0.18, mismatch_mv_um: 4}\n"
    process = load_process(written(keys + PROCESS.split("0.18}\n")[1]))
    assert on_amps(process, "worst")[0] < 0.95 * on_amps(process, "typical")[0]
    assert corners_of(process)[-1].name == "worst"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1", "version: 2", "reads process version 1, got 2"),
        ("library: My módels/Process", "library: Process", "library: there is no file"),
        ("slow: ss", "slow: sss", "has no section 'sss'; did you mean 'ss'"),
        ("Typical: TT, ", "", "corners needs one called typical"),
        ("corners: {Typical: TT, slow: ss}\n", "", "has sections, so name them under corners: tt, ss"),
        ("slow: ss", "slow: tt", "the corners typical and slow have the same transistors"),
        ("Typical: TT", "typical: no_mm", "nmos has no mismatch of its own at the typical corner"),
        (", mismatch_mv_um: 4", "", "pmos has no mismatch of its own"),
        (
            "name: MY_N",
            "name: my_nn",
            "nmos: the typical corner has no model or subcircuit 'my_nn'; did you mean 'my_n'",
        ),
        ("name: MY_N", 'name: "n\\n.control"', "nmos.name"),
        ("name: MY_N", "name: five", "must have the ports drain, gate, source and body, got d g s b sub"),
        ("name: pch", "name: nch", "gives nch no .model of type pmos"),
        ("thick_pmos", "thick_p", "did you mean 'thick_pmos'"),
        ("inner/Cards.inc", "Cards.inc", "includes Cards.inc, but there is no file"),
        ('.include "inner/Cards.inc"', '.lib "Process Lib.spice" fets', "includes itself"),
        (".ends\n.model unused", ".model unused", "is never ended"),
        ("* A foundry's library", "simulator lang=spectre", "is in Spectre's language"),
        (".model nio nmos", ".model nio.1 nmos lmin=0.6u lmax=1e-4", "min_length_um: the models of nio begin at 0.6"),
    ],
)
def test_a_fault_is_named(written, in_process, old, new, message):
    texts = PROCESS, LIBRARY, CARDS
    assert any(old in text for text in texts)
    with pytest.raises(InputError, match=message):
        load_process(written(*(text.replace(old, new) for text in texts)))


def test_what_ngspice_says_of_a_library_is_passed_on(written):
    with pytest.raises(InputError, match=r"mine.yaml: .*[Uu]ndefined parameter \[shift\]"):
        load_process(written(library=LIBRARY.replace("shift=0 mm=1", "mm=1")))
    assert np.isfinite(on_amps(GENERIC, "typical")).all()  # ngspice gave up in another process


def test_a_library_in_place_of_a_process_file_is_told_apart(written):
    with pytest.raises(InputError, match="is a model library; name it and its transistors in a process file"):
        load_process(written().parent / "My módels" / "Process Lib.spice")
    with pytest.raises(InputError, match="did you mean 'sky130'"):
        load_process("sky-130")


def test_a_process_whose_gates_cannot_pass_the_pulse_is_refused():
    with pytest.raises(InputError, match=r"1.5 V pulses need gates at 3 V .* max_gate_v of generic is 2.5"):
        replace(random_chip().plan, process=replace(GENERIC, max_gate_v=2.5))


def test_a_transistor_is_drawn_at_sizes_that_its_process_allows():
    process = replace(GENERIC, max_width_um=100, nmos=replace(GENERIC.nmos, min_width_um=0.6))
    wide, narrow = (Transistor("m", "n", "d", "g", "s", um, copies=2).drawn(process) for um in (240, 0.42))
    assert (wide.width_um, wide.copies, narrow.width_um, narrow.length_um) == (80, 6, 0.6, 0.18)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(MissingExtra, match="htmtwin setup sky130"):
        load_process("sky130")


def test_the_commands_take_a_process_only_for_a_crossbar(htmtwin, written, in_process):
    two_tile_model().save("two.npz")
    for command in (("analog",), ("sim-mixed",), ("eval", "two.npz")):
        done = htmtwin(*command, "--process", "sky130")
        assert (done.status, "--process is for a crossbar" in done.err) == (2, True)
    done = htmtwin("eval", "two.npz", "--device", "rram", "--process", written(), "--json")
    assert (done.status, Path(done.json["process"]).name) == (0, "mine.yaml")
