import numpy as np
import pytest
from reports import Page, edit_trace, page_of, read_records, write_analog, write_result, write_sim
from tampering import tampered_verilog

from htmtwin.data import load_dataset
from htmtwin.data.frames import make_workload
from htmtwin.design import load_design
from htmtwin.golden.run import run_golden
from htmtwin.report import packing


def test_a_real_failure_is_shown_where_it_happened(htmtwin, tmp_path):
    flipped = {"trace_sdr_data": "real_trace_sdr_data ^ (cycle > 100)"}
    verilog = tampered_verilog(load_design("tiny"), tmp_path / "own.v", flipped)
    first = htmtwin("sim", "tiny", "--verilog", verilog, "--train", 6, "--test", 2, "--json").json["first"]
    page = page_of(tmp_path / "build")
    frames = page.frames("sim/tiny")
    assert page.of("h1") == ["FAIL"]
    assert min(number for number, frame in frames.items() if frame["mismatches"]) == first["frame"]
    golden, hardware = frames[first["frame"]]["stages"]["sdr"]
    assert (golden[first["index"]], hardware[first["index"]]) == (first["expected"], first["actual"])
    assert any("for sdr at row {row}, column {column}".format(**first["position"]) in text for text in page.of("td"))


def test_each_frame_has_its_input_its_records_and_its_classs_template(tmp_path):
    design = load_design("tiny")
    workload = make_workload(design, load_dataset("sample"), 6, 3)
    frames = page_of(write_sim(tmp_path / "run")).frames("run")
    for (number, stage), values in read_records(tmp_path / "run/golden.jsonl").items():
        assert frames[number]["stages"][stage] == [values]
    templates = run_golden(design, workload).state["counters"] >= design.memory.sigma
    for number, (image, label) in enumerate(zip(workload.test.images(), workload.test.labels, strict=True), start=6):
        assert frames[number]["stages"]["input"] == [image.ravel().tolist()]
        assert frames[number]["stages"]["template"] == [templates[label].tolist()]


def test_no_template_is_guessed_when_classes_are_unknown(tmp_path):
    (write_sim(tmp_path / "run") / "inputs.npz").unlink()
    assert page_of(tmp_path / "run").frames("run")[8]["stages"].keys() == {"overlap", "sdr", "score", "winner"}


def test_the_recognizers_panels_fit_its_records(tmp_path):
    page = page_of(write_sim(tmp_path / "run", "digits-tiny"))
    sizes = {panel["stage"]: np.prod(panel["shape"]) for panel in page.viewer["packs"][0]["panels"]}
    found = {stage: len(sides[0]) for frame in page.frames("run").values() for stage, sides in frame["stages"].items()}
    assert found == sizes


def test_a_full_page_drops_only_frames_that_agree(htmtwin, tmp_path, monkeypatch):
    run = write_sim(tmp_path / "run", train=100, test=60, passed=False)
    odd = {(90, "sdr"): None, (120, "score"): ["x", 1e999, None], (159, "winner"): [9], (200, "winner"): [0]}
    edit_trace(run / "hardware.jsonl", odd)
    (run / "hardware.jsonl").write_text((run / "hardware.jsonl").read_text().replace("Infinity", "1e999"))
    monkeypatch.setattr(packing, "AGREEING_BYTES", 2)
    htmtwin("report", run, "--frames", "7, 50-51")
    frames = Page(run / "report.html").frames("run")
    assert list(frames) == [0, 7, 50, 51, 90, 100, 120, 159, 200]
    assert [number for number in frames if frames[number]["mismatches"]] == [90, 120, 159, 200]
    assert frames[90]["stages"]["sdr"][1] is None
    assert frames[120]["stages"]["score"][1] == ["x", "inf", None]

    monkeypatch.setattr(packing, "DIFFERING_BYTES", 1)
    [kept] = page_of(run).viewer["packs"]
    assert ([frame[0] for frame in kept["frames"]], kept["differing"], kept["traced"]) == ([0, 90, 100], 4, 161)


@pytest.mark.parametrize("frames", ["", "5-2", "a", "1,,2", "0-10000"])
def test_bad_frame_numbers_are_refused(htmtwin, frames):
    done = htmtwin("report", "--frames", frames)
    assert done.status == 2
    assert "argument --frames" in done.err


def test_only_runs_of_the_same_design_and_frames_stand_side_by_side(tmp_path):
    write_sim(tmp_path / "same", "tiny-circuit")
    write_sim(tmp_path / "other frames", "tiny-circuit", seed=1)
    write_sim(tmp_path / "other design", "tiny")
    mixed = write_sim(tmp_path / "mixed", "tiny-circuit")
    (mixed / "hardware.jsonl").rename(mixed / "mixed.jsonl")
    edit_trace(mixed / "mixed.jsonl", {(8, "winner"): [9]})
    write_result(mixed, "sim-mixed", {"passed": True}, design=load_design("tiny-circuit").resolved())
    page = page_of(tmp_path)
    groups = [[page.viewer["packs"][index]["run"] for index in group] for group in page.viewer["groups"]]
    assert groups == [["same", "mixed"], ["other design"], ["other frames"]]
    assert page.of("h1") == ["PASS"]  # the circuit's own check allowed that difference
    assert page.frames("mixed")[8]["mismatches"] == 1


def test_an_analog_tile_is_cut_from_the_input_and_its_voltages_are_compared(tmp_path):
    images = np.load(write_analog(tmp_path) / "inputs.npz")["images"]
    page = page_of(tmp_path)
    frames = page.frames("analog")
    assert (page.of("h1"), page.viewer["groups"]) == (["FAIL"], [[1, 0]])
    assert [number for number in frames if frames[number]["mismatches"]] == [2, 8]
    assert frames[3]["stages"]["input"] == [images[3, 4:8, :4].ravel().tolist()]
    assert "too high" in page.of("td")


def test_a_crossbars_readings_stand_beside_the_hardware_of_the_same_model(tmp_path):
    design = load_design("digits-tiny")
    write_sim(tmp_path / "sim", "digits-tiny", test=5)
    for name in ("same", "other model"):
        folder = write_sim(tmp_path / name, "digits-tiny")
        (folder / "hardware.jsonl").unlink()
        ideal, measured = np.zeros((2, 1, 2, 3))
        measured[0, 0], measured[0, 1, 2] = (1, -1, 2), np.nan
        np.savez(folder / "readings.npz", frames=[7], ideal=ideal, measured=measured, tolerance=1, unit="steps")
        write_result(folder, "analog", {"passed": True, "values_compared": 5, "costs": {}}, design=design.resolved())
    edit_trace(tmp_path / "other model/golden.jsonl", {(8, "score"): [9, 9, 9]})
    page = page_of(tmp_path)
    groups = [[page.viewer["packs"][index]["run"] for index in group] for group in page.viewer["groups"]]
    assert groups == [["sim", "same"], ["other model"]]
    frames = page.frames("same")
    assert {number: frame["mismatches"] for number, frame in frames.items() if frame["mismatches"]} == {7: 1}
    assert frames[7]["stages"]["tiles"] == [[0, 0, 0, 0, 0, None], [1, 0, -1, 0, 2, None]]
