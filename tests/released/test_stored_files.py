"""Earlier releases wrote all under files/, from the built-in sample. It must never be written again."""

import json
import shutil
from pathlib import Path

import pytest
from reports import page_of

from htmtwin.analog.crossbar.loading import load_device
from htmtwin.design import load_design
from htmtwin.design.loading import design_difference, read_yaml
from htmtwin.model_file import load_model

FILES = Path(__file__).with_name("files")
KINDS = ("block", "recognizer", "hierarchy", "hierarchy-paper")


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    return whole == part


@pytest.mark.parametrize("kind", KINDS)
def test_a_design_file_opens_with_every_key(kind):
    stored = read_yaml(FILES / f"{kind}.yaml")
    del stored["version"]
    assert holds(load_design(FILES / f"{kind}.yaml").resolved(), stored)


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_gives_the_answers_that_it_gave(htmtwin, kind):
    before = json.loads((FILES / f"{kind}-eval.json").read_text())
    now = htmtwin("eval", FILES / f"{kind}.htm", "--test", 60, "--json").json
    assert before.keys() <= now.keys()
    assert (now["confusion"], now["class_names"]) == (before["confusion"], before["class_names"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_can_be_saved_again_over_itself(tmp_path, kind):
    path = Path(shutil.copy(FILES / f"{kind}.htm", tmp_path))
    before = load_model(path)
    after = load_model(before.save(path))
    assert design_difference(before.design, after.design) is None
    assert {name: a.tolist() for name, a in after.arrays.items()} == {n: a.tolist() for n, a in before.arrays.items()}


def test_the_released_hierarchy_paper_is_now_hierarchy_tree():
    assert load_model(FILES / "hierarchy-paper.htm").settle(load_design("hierarchy-tree"))


def test_todays_hierarchy_paper_does_not_replace_a_model_of_the_released_one(htmtwin, tmp_path):
    path = Path(shutil.copy(FILES / "hierarchy-paper.htm", tmp_path))
    refused = htmtwin("train", "hierarchy-paper", "--train", 20, "--model", path)
    assert (refused.status, "holds a model of another design" in refused.err) == (2, True)
    assert path.read_bytes() == (FILES / "hierarchy-paper.htm").read_bytes()


@pytest.mark.parametrize(("design", "trace"), [("tiny", "sim/hardware.jsonl"), ("digits-tiny", "golden/golden.jsonl")])
def test_a_trace_agrees_with_todays_golden_model(htmtwin, design, trace):
    assert htmtwin("golden", design, "--train", 3, "--test", 2, "--out", "now").status == 0
    compared = htmtwin("diff", "now/golden.jsonl", FILES / "runs" / trace, "--json")
    assert (compared.status, compared.json["mismatches"]) == (0, 0)


def test_a_device_file_of_version_1_opens_with_its_measurements():
    device = load_device(FILES / "device.yaml")
    assert (device.g_min_us, device.g_max_us, device.ages, device.age) == (2, 50, [3600, 86_400], 3600)
    assert (device.readings.shape, device.readings[:, 2].sum(), device.array.wire_ohms) == ((8, 3), 197, 2)


def test_run_folders_are_reported(htmtwin, tmp_path):
    shutil.copytree(FILES / "runs", tmp_path / "build")
    reported = htmtwin("report", "--json")
    assert reported.status == 0, reported.err
    assert {run["name"]: run["status"] for run in reported.json["runs"]} == {"sim": "passed", "golden": "done"}


def test_circuits_results_that_carry_no_tables_are_shown_whole(tmp_path):
    runs = shutil.copytree(FILES / "circuit-runs", tmp_path / "build")
    (runs / "variation/variation.png").touch()
    page = page_of(runs)
    assert page.of("h1") == ["PASS"]
    assert page.of("caption") == ["Parts", "Winners", "Costs", "Parts", "Blocks", "Corners", "Points"]
    assert {"write and verify", "moves by pulses", "2,868.1", "12,376", "array.wire_ohms"} <= set(page.of("td"))
    assert page.of("figcaption") == ["variation.png"]
    assert page.of("span")[:3] == ["not run", "partly checked", "passed"]
