import socket
from dataclasses import replace

import pytest
from own_rtl import small_word_stage

from htmtwin.errors import InputError
from htmtwin.sim import mutation
from htmtwin.sim.check import Check, Options
from htmtwin.sim.mutation.baseline import Baseline
from htmtwin.sim.mutation.rewinding import Recorder

COUNT = 60


@pytest.fixture(scope="module")
def circuits():
    return {}


@pytest.fixture
def mutate(circuits, monkeypatch, tmp_path):
    """A short check of the same faults in the same cached model, whose command line `launch` may change."""

    def run(launch=list, count=COUNT, **options):
        def build(*arguments, original=mutation.build_model, **settings):
            model = original(*arguments, **settings)
            return replace(model, command=launch(model.command))

        def circuit(verilog, top, original=mutation.Circuit):
            return circuits.get(top) or circuits.setdefault(top, original(verilog, top))

        monkeypatch.setattr(mutation, "Circuit", circuit)
        monkeypatch.setattr(mutation, "build_model", build)
        options = {"proof_seconds": 0, "options": Options(corner_rounds=0)} | options
        return mutation.mutate_core(*small_word_stage(), tmp_path, count=count, **options)

    return run


def test_a_small_run_with_default_options_meets_the_goal(htmtwin, tmp_path):
    found = htmtwin("mutate", "--mutants", COUNT, "--out", "my mütants", "--json")
    result = found.json
    assert found.status == 0 and result["control_passed"] and result["score"] >= 0.99, result["survivors"]
    assert result["caught"] + len(result["survivors"]) == result["mutants"] == COUNT
    assert all(trial["evidence"] for trial in result["trials"] if trial["caught_in"])
    assert result["equivalent"] > 0 and all(trial["verdict"] for trial in result["survivors"])
    assert result["score"] == result["caught"] / (COUNT - result["equivalent"])
    assert len(result["kinds"]) == 5 and all(0 < kind["caught"] <= kind["planted"] for kind in result["kinds"])
    assert "+mutant=N" in (tmp_path / "my mütants/mutants.v").read_text()


def test_no_survivor_in_the_word_stage_is_known_to_change_a_value(mutate):
    found = mutate(proof_seconds=1, options=Options(jobs=1))
    assert [str(t.mutant) for t in found.survivors if t.verdict == "observable" and not t.tolerated] == []
    assert found.share_caught > 0.75 and found.equivalent > 0


def test_the_workload_alone_falls_short_and_the_short_cuts_change_no_verdict(mutate, monkeypatch):
    def whole_check(baseline, number):
        found = Check(baseline._core, baseline._with(f"+mutant={number}"), baseline._options).run(baseline._workload)
        return found.failed_in and (found.failed_in, found.comparison.first), None

    options = Options(corner_rounds=1)
    assert not mutate().passed
    monkeypatch.setattr(mutation.rewinding, "LEAST_CLOCKS_APART", 10)
    quick = mutate(options=options)
    assert any((trial.acts_at or 0) > 200 for trial in quick.trials if trial.caught_in)
    monkeypatch.setattr(Baseline, "suspects", lambda _, numbers: numbers)
    monkeypatch.setattr(Baseline, "check", whole_check)
    assert [trial.evidence for trial in mutate(options=options).trials] == [trial.evidence for trial in quick.trials]


def test_survivors_that_the_next_seed_catches_are_named_and_still_count_as_missed(mutate, monkeypatch):
    thorough = mutate(options=Options(seed=0, corner_rounds=1))

    def baseline(core, model, recorder, workload, options):
        """The first run has no random traffic, and the second has that which `thorough` had."""
        return Baseline(core, model, recorder, workload, options.but(corner_rounds=options.seed, seed=0))

    monkeypatch.setattr(mutation, "Baseline", baseline)
    found = mutate(options=Options(seed=0))
    late = [trial.mutant for trial in found.survivors if thorough.trials[trial.mutant.number - 1].caught_in]
    assert late and [trial.mutant for trial in found.survivors if trial.escaped and trial.evidence] == late


def test_another_sample_gets_a_bench_that_fits_its_own_model(mutate):
    """Its ports are the same, but not the place or the size of its state."""
    mutate()
    found = mutate(count=5)
    assert found.share_caught > 0 and not any(trial.broke for trial in found.trials)


def test_a_design_that_fails_unmutated_proves_nothing(mutate):
    caught = next(trial.mutant.number for trial in mutate().trials if trial.caught_in)
    found = mutate(lambda command: [*command, f"+mutant={caught}"])
    assert not found.control.passed and not found.passed and found.trials == []


def test_faults_that_are_never_turned_on_are_not_caught(mutate, monkeypatch):
    def replay(recorder, faults, indexes, original=Recorder.replay, **settings):
        return original(recorder, [], indexes, **settings)

    monkeypatch.setattr(Recorder, "replay", replay)
    found = mutate()
    assert found.control.passed and len(found.survivors) == COUNT and not found.passed


def test_a_simulator_that_does_not_start_is_an_error(mutate):
    with pytest.raises(InputError, match="did not start"):
        mutate(lambda command: ["false"])


def test_a_simulator_that_dies_is_no_catch(mutate, monkeypatch):
    def replay(recorder, *arguments, original=Recorder.replay, **settings):
        recorder._session._link.shutdown(socket.SHUT_RD)
        return original(recorder, *arguments, **settings)

    monkeypatch.setattr(Recorder, "replay", replay)
    found = mutate()
    assert found.control.passed and found.share_caught == 0
    assert all(trial.broke and "ended early" in trial.evidence for trial in found.trials)
