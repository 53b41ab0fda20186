"""What a point's figures are, and which points are reused. The child process is left out, for speed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sweeps import figures, read_table

from htmtwin.data import load_dataset
from htmtwin.data.frames import make_workload
from htmtwin.design import load_design, with_keys
from htmtwin.golden.run import run_golden
from htmtwin.hdl.synth import flow
from htmtwin.hdl.top import build_interface
from htmtwin.sweep import local, run
from htmtwin.sweep.job import Failure, Job, Method, Score, release
from htmtwin.sweep.results import Point, Sweep
from htmtwin.sweep.validation import with_validation_split

SAMPLE = load_dataset("sample")
TINY = load_design("tiny")
FEW = Method(train=30, validate=20)


@pytest.fixture(autouse=True)
def scored(monkeypatch):
    """The jobs that were run."""
    jobs_run = []

    def in_this_process(jobs, parcel, *_):
        for job in jobs:
            jobs_run.append(job)
            yield job, local.answer(job, parcel)

    monkeypatch.setattr(run, "run_locally", in_this_process)
    monkeypatch.setattr(run, "draw_sweep", lambda sweep: None)
    monkeypatch.setattr(run, "save_figure", lambda figure, path: None)
    return jobs_run


def state_bits(design):
    return sum(array.addresses.size * array.bits for array in build_interface(design).state)


def test_accuracy_is_the_golden_models_on_the_validation_split(htmtwin):
    rows = htmtwin("sweep", "tiny", "--vary", "pooler.n=1,3", "--seed", 4, "--json").json["points"]
    data = with_validation_split(SAMPLE, 4)
    for row, n in zip(rows, (1, 3), strict=True):
        design = with_keys(TINY, {"pooler.n": n})
        workload = make_workload(design, data, len(data.train), len(data.test), 4)
        assert row["accuracy"] == workload.accuracy(run_golden(design, workload).winners, 3)
        assert (row["trained"], row["validated"]) == (len(workload.train), len(workload.test))
        assert row["memory_bits"] == state_bits(design)
    assert rows[0]["accuracy"] != rows[1]["accuracy"]


def test_validation_comes_out_of_the_training_split_and_the_test_split_is_unused(tmp_path):
    data = with_validation_split(SAMPLE, 0)
    trained, validated = set(data.train.fingerprints()), set(data.test.fingerprints())
    assert trained | validated == set(SAMPLE.train.fingerprints())
    assert not trained & validated
    assert len(validated) == pytest.approx(len(SAMPLE.train) / 5, abs=5)
    other_test = replace(SAMPLE, test=SAMPLE.test.take(np.arange(3)))
    one, other = (run.run_sweep(TINY, [{}], data, tmp_path / name) for name, data in (("a", SAMPLE), ("b", other_test)))
    assert figures(one.rows()) == figures(other.rows())


def test_analog_keys_are_scored_by_the_circuit_model_over_several_chips(htmtwin):
    arguments = ("--vary", "analog.variation.stuck_fraction=0,0.5", "--train", 10, "--validate", 24, "--runs", 2)
    result = htmtwin("sweep", "word-circuit", *arguments, "--json").json
    sound, broken = result["points"]
    assert (result["scored_by"], result["metric"]) == ("fast circuit model", "auc")
    assert sound["code_bit_errors"] < 0.01 < broken["code_bit_errors"]
    assert broken["auc"] < sound["auc"]
    assert broken["auc_sd"] > 0


def test_words_of_one_class_are_scored_by_auc(htmtwin):
    result = htmtwin("sweep", "--vary", "pooler.n=2", "--train", 20, "--validate", 60, "--json").json
    assert result["metric"] == "auc"
    assert 0.6 < result["points"][0]["auc"] <= 1


def test_the_learning_recognizer_is_swept(tmp_path):
    design = load_design("digits-tiny")
    [row] = run.run_sweep(design, [{"memory.bits": 4}], SAMPLE, tmp_path).rows()
    assert row["accuracy"] > 0.5
    assert row["memory_bits"] == state_bits(with_keys(design, {"memory.bits": 4}))


def test_the_hierarchy_is_swept_and_has_no_luts(htmtwin, tmp_path):
    (tmp_path / "small.yaml").write_text(
        "image: {height: 8, width: 8}\n"
        "hierarchy: {levels: {1: {field: 4, step: 4, coincidences: 32, sweep_images: 8}}, views: 0, components: 0}"
    )
    sweep = ("sweep", "small.yaml", "--vary", "hierarchy.levels.1.groups=2,16", "--train", 100, "--validate", 50)
    few, many = htmtwin(*sweep, "--json").json["points"]
    assert few["memory_bits"] < many["memory_bits"]
    assert many["accuracy"] > 0.2
    assert "has no hardware" in htmtwin(*sweep, "--cost", "luts").err


def test_luts_are_those_of_the_synthesized_design(htmtwin, monkeypatch):
    asked = []

    def quick(design, target, out, route):
        asked.append((design.lanes, target, route))
        core = replace(flow.find_target(target).capacity, luts=100 * design.lanes)
        return flow.Synthesis(None, core, None, None, {}, out)

    monkeypatch.setattr(flow, "synthesize", quick)
    grid = ("--vary", "hardware.lanes=1,9", "--vary", "preprocess.deskew=true,false")
    result = htmtwin("sweep", "tiny", *grid, "--target", "ICE40-hx8k", "--train", 9, "--json").json
    assert result["cost"] == "luts"
    assert [row["luts"] for row in result["points"]] == [100, 100, 900, 900]
    assert asked == [(1, "ice40-hx8k", False), (9, "ice40-hx8k", False)]


def test_only_the_very_same_point_is_reused(tmp_path, scored):
    def is_new(design=TINY, data=SAMPLE, method=FEW, settings=None):
        before = len(scored)
        [point] = run.run_sweep(design, [settings or {}], data, tmp_path, method).points
        assert point.status == "scored"
        assert point.reused == (len(scored) == before)
        return not point.reused

    pixels = SAMPLE.train.images.copy()
    pixels[5, 14, 14] ^= 1
    circuit = load_design("tiny-circuit")
    assert is_new()
    assert not is_new()
    assert not is_new(settings={"pooler.n": 2})
    assert is_new(with_keys(TINY, {"memory.sigma": 1}))
    assert is_new(with_keys(TINY, {"preprocess.deskew": True}))
    assert is_new(data=replace(SAMPLE, train=replace(SAMPLE.train, images=pixels)))
    assert is_new(data=replace(SAMPLE, train=replace(SAMPLE.train, labels=(SAMPLE.train.labels + 1) % 10)))
    for change in ({"seed": 1}, {"train": 31}, {"validate": 19}, {"runs": 2}):
        assert is_new(method=replace(FEW, **change))
    assert is_new(circuit)
    assert is_new(circuit, settings={"analog.variation.drift": 0})
    assert not is_new()


def test_a_damaged_point_is_scored_again(tmp_path):
    first = run.run_sweep(TINY, [{}], SAMPLE, tmp_path, FEW)
    [kept] = (tmp_path / "points").glob("[!.]*")
    kept.write_bytes(damaged := kept.read_bytes()[:20])
    again = run.run_sweep(TINY, [{}], SAMPLE, tmp_path, FEW)
    assert not again.points[0].reused
    assert [path.read_bytes() for path in kept.parent.glob("*.damaged-*")] == [damaged]
    assert figures(again.rows()) == figures(first.rows())


def test_a_worker_of_another_release_scores_nothing():
    answer = local.answer(Job(TINY.resolved(), FEW, False, "", "htmtwin 0.0.1"), None)
    assert answer.status == "failed"
    assert "the sweep has htmtwin 0.0.1" in answer.reason


def test_refused_points_get_a_row_and_users_text_stays_text(htmtwin, tmp_path):
    (tmp_path / "grid.yaml").write_text("pooler.inhibition: [max, '=1+1', '@س']\nmemory.sigma: -1\n")
    done = htmtwin("sweep", "tiny", "--grid", "grid.yaml", "--out", "ré sultat")
    rows = read_table(tmp_path / "ré sultat/sweep.csv")
    assert done.status == 0
    assert [(row["pooler.inhibition"], row["memory.sigma"], row["status"]) for row in rows] == [
        ("max", "-1", "scored"),
        ("'=1+1", "-1", "refused"),
        ("'@س", "-1", "refused"),
    ]
    assert "Point 2 (pooler.inhibition==1+1 memory.sigma=-1) refused: pooler.inhibition should be" in done.out


def test_a_row_never_claims_classes_that_the_model_lacks(tmp_path):
    sweep = run.run_sweep(TINY, [{"classes": 3}, {"classes": 10}], replace(SAMPLE, name="digits"), tmp_path, FEW)
    assert [row["reason"] for row in sweep.rows()] == ["the data has 10 classes", None]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "there is nothing to sweep"),
        (("--vary", "pooler.n"), "expected KEY=VALUE,VALUE"),
        (("--vary", "memory.bitz=2,3"), "unknown key 'bitz'; did you mean 'bits'?"),
        (("--vary", "analog.variation.drift=0,0.1"), "pooler.inhibition must be 'mean'"),
        (("--vary", "pooler.n=2", "--set", "classes=1"), "nothing to score"),
        (("--vary", "pooler.n=2", "--cost", "memory", "--target", "ecp5-25k"), "--target is for --cost luts"),
        (("--grid", "absent.yaml"), "absent.yaml: No such file"),
    ],
)
def test_mistakes_exit_with_2(htmtwin, arguments, message):
    done = htmtwin("sweep", "tiny", *arguments)
    assert done.status == 2
    assert message in done.err


def test_the_front_is_the_points_that_nothing_beats():
    generator = np.random.default_rng(0)
    blank = dict.fromkeys(Score.model_fields, 0)
    for _ in range(50):
        places = [(int(cost), int(share) / 5) for cost, share in generator.integers(0, 6, (12, 2))]
        answers = [Score(**blank | {"memory_bits": cost, "accuracy": share}) for cost, share in places]
        points = [Point(n, {}, answer) for n, answer in enumerate([*answers, Failure("failed", "")], start=1)]
        unbeaten = [
            number
            for number, ours in enumerate(places, start=1)
            if not any(other != ours and other[0] <= ours[0] and other[1] >= ours[1] for other in places)
        ]
        assert sorted(Sweep(points, "memory_bits").front) == unbeaten


def test_a_score_belongs_to_the_source_of_the_golden_model(monkeypatch):
    before, read = release(load_design("tiny")), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * path.match("golden/block.py"))
    assert release(load_design("tiny")) != before
