import itertools
import socket
from collections import Counter
from dataclasses import replace

import pytest
from block_designs import random_workload

from htmtwin.design import parse_design, save_design
from htmtwin.errors import InputError
from htmtwin.hdl.export import export_verilog
from htmtwin.hdl.mutants import Netlist
from htmtwin.hdl.top import build_interface
from htmtwin.sim import mutation
from htmtwin.sim.check import Options
from htmtwin.sim.simulator import Session

SMALL = parse_design(
    {
        "image": {"height": 4, "width": 8, "bits": 1},
        "classes": 2,
        "pooler": {"weights": [[1, 1], [0, 1]]},
        "memory": {"bits": 2},
        "hardware": {"lanes": 2},
    }
)
WORKLOAD = random_workload(SMALL)
COUNT = 20


@pytest.fixture(scope="module")
def netlist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("netlist")
    export_verilog(SMALL, folder)
    return Netlist(build_interface(SMALL), folder)


@pytest.fixture
def mutate(netlist, monkeypatch, tmp_path):
    """The same faults in the same cached model, whose command line `launch` may change."""

    def run(launch, **options):
        def build(*arguments, original=mutation.build_fast):
            model = original(*arguments)
            return replace(model, command=launch(model.command))

        monkeypatch.setattr(mutation, "Netlist", lambda *_: netlist)
        monkeypatch.setattr(mutation, "build_fast", build)
        return mutation.mutate(SMALL, WORKLOAD, tmp_path, count=COUNT, proof_seconds=0, **options)

    return run


def test_the_command_catches_faults_and_lists_the_rest(htmtwin, tmp_path, netlist, monkeypatch):
    verdicts = itertools.chain([("equivalent", None)], itertools.repeat(("observable", 7)))
    monkeypatch.setattr(mutation, "Netlist", lambda *_: netlist)
    monkeypatch.setattr(netlist, "compare", lambda *_: next(verdicts))
    save_design(SMALL, tmp_path / "small.yaml")
    found = htmtwin("mutate", "small.yaml", "--mutants", COUNT, "--out", "my mütants", "--json")
    result = found.json
    assert result["control_passed"] and result["mutants"] == COUNT and result["caught"] >= 15
    assert result["caught"] + len(result["survivors"]) == COUNT
    assert all(trial["evidence"] for trial in result["trials"] if trial["caught_in"])
    assert all(trial["verdict"] for trial in result["survivors"])
    assert (result["share_caught"], result["score"]) == (result["caught"] / COUNT, result["caught"] / (COUNT - 1))
    assert found.status == (result["score"] < 0.95)
    assert "+mutant=N" in (tmp_path / "my mütants/mutants.v").read_text()


def test_a_netlist_that_fails_unmutated_proves_nothing(mutate):
    found = mutate(lambda command: [*command, "+mutant=1"])
    assert not found.control.passed and not found.passed and found.trials == []


def test_faults_that_never_act_are_not_caught(mutate):
    found = mutate(lambda command: [*command, "+mutant=0"], options=Options(corner_rounds=0))
    assert found.control.passed and len(found.survivors) == COUNT and not found.passed


def test_a_simulator_that_does_not_start_is_no_catch(mutate):
    found = mutate(lambda command: ["sh", "-c", '[ $# = 0 ] && exec "$0"', *command])
    assert found.control.passed and not found.passed and found.share_caught == 0
    assert all(trial.broke for trial in found.trials)


def test_a_simulator_that_dies_is_no_catch(mutate, monkeypatch):
    sessions = []

    def play(session, *arguments, original=Session.play):
        if session not in sessions:
            sessions.append(session)
        if len(sessions) > 1:
            session._link.shutdown(socket.SHUT_RD)
        return original(session, *arguments)

    monkeypatch.setattr(Session, "play", play)
    found = mutate(list)
    assert found.control.passed and found.share_caught == 0
    assert all(trial.broke and "ended early" in trial.evidence for trial in found.trials)


def test_the_sample_is_seeded_and_uniform(netlist):
    assert netlist.sample(50, 1) == netlist.sample(50, 1) != netlist.sample(50, 2)
    every, some = netlist.sample(netlist.fault_count, 0), netlist.sample(1500, 0)
    assert len({(fault.cell, fault.port, fault.bit, fault.mode) for fault in every}) == netlist.fault_count
    for key in (lambda fault: fault.mode, lambda fault: fault.cell_type):
        drawn = Counter(map(key, some))
        for kind, count in Counter(map(key, every)).items():
            assert drawn[kind] / len(some) == pytest.approx(count / len(every), abs=0.04)
    with pytest.raises(InputError, match="possible faults"):
        netlist.sample(netlist.fault_count + 1, 0)


def test_the_model_checker_tells_harmless_faults_from_others(netlist):
    def find(port, mode, feeds):
        every = netlist.sample(netlist.fault_count, 0)
        return next(f for f in every if (f.port, f.mode) == (port, mode) and feeds in f.feeds)

    # Templates that are read on every clock, not only when they are needed; and a register that is never reset.
    assert netlist.compare(find("E", "const1", "templates"), 300) == ("equivalent", None)
    verdict, clock = netlist.compare(find("R", "const0", "framer.inside"), 300)
    assert verdict == "observable" and clock > 0
