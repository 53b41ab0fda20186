import numpy as np
import pytest
from reports import Page, edit_trace, page_of, read_records, write_result, write_sim
from tampering import tampered_verilog

from htmtwin.analog.plan import Plan
from htmtwin.data import load_dataset
from htmtwin.data.frames import make_workload
from htmtwin.design import load_design
from htmtwin.experiments.analog_checks import Check
from htmtwin.experiments.analog_run import AnalogRun
from htmtwin.experiments.analog_stimuli import Tile, cut_down
from htmtwin.golden.run import run_golden
from htmtwin.report import reel
from htmtwin.trace import Record, write_trace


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
    assert any(f"frame {first['frame']}, stage sdr, index {first['index']}" in text for text in page.of("td"))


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
    sizes = {panel["stage"]: np.prod(panel["shape"]) for panel in page.viewer["reels"][0]["panels"]}
    found = {stage: len(sides[0]) for frame in page.frames("run").values() for stage, sides in frame["stages"].items()}
    assert found == sizes


def test_a_full_page_drops_only_frames_that_agree(htmtwin, tmp_path, monkeypatch):
    run = write_sim(tmp_path / "run", train=100, test=60, passed=False)
    odd = {(90, "sdr"): None, (120, "score"): ["x", 1e999, None], (159, "winner"): [9], (200, "winner"): [0]}
    edit_trace(run / "hardware.jsonl", odd)
    (run / "hardware.jsonl").write_text((run / "hardware.jsonl").read_text().replace("Infinity", "1e999"))
    monkeypatch.setattr(reel, "AGREEING_BYTES", 2)
    htmtwin("report", run, "--frames", "7, 50-51")
    frames = Page(run / "report.html").frames("run")
    assert list(frames) == [0, 7, 50, 51, 90, 100, 120, 159, 200]
    assert [number for number in frames if frames[number]["mismatches"]] == [90, 120, 159, 200]
    assert frames[90]["stages"]["sdr"][1] is None
    assert frames[120]["stages"]["score"][1] == ["x", "inf", None]

    monkeypatch.setattr(reel, "DIFFERING_BYTES", 1)
    [kept] = page_of(run).viewer["reels"]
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
    scenes = [[page.viewer["reels"][index]["run"] for index in scene] for scene in page.viewer["scenes"]]
    assert scenes == [["same", "mixed"], ["other design"], ["other frames"]]
    assert page.of("h1") == ["PASS"]  # the circuit's own check allowed that difference
    assert page.frames("mixed")[8]["mismatches"] == 1


def test_an_analog_tile_is_cut_from_the_input_and_its_voltages_are_compared(tmp_path):
    design = load_design("tiny-circuit")
    write_sim(tmp_path / "sim", "tiny-circuit")
    folder = write_sim(tmp_path / "analog", "tiny-circuit")
    (folder / "hardware.jsonl").unlink()
    for name in ("golden", "analog"):
        with write_trace(folder / f"{name}.jsonl", cut_down(Plan(design), 1, 1).design, ["sdr"]) as writer:
            writer.write(Record(frame, "sdr", [0, 1, 0, 1]) for frame in range(9))
    volts, templates = np.zeros((9, 4)), np.zeros((3, 3, 4), dtype=int)
    volts[1, 2], volts[2, 3], templates[2, :, 1] = 0.009, 0.011, 1
    readings = {
        "overlap_v": volts,
        "ideal_overlap_v": 0 * volts,
        "templates": templates,
        "golden_templates": 0 * templates,
    }
    np.savez(folder / "readings.npz", tolerance_v=0.01, **readings)
    checks = [Check("devices", "state", 5, 0), Check("receptor_block", "overlap voltages", 36, 1, "too high")]
    images = np.load(folder / "inputs.npz")["images"]
    tile = Tile(cut_down(Plan(design), 1, 1), images[:, 4:8, :4], np.zeros(6), top=4, left=0)
    write_result(folder, "analog", AnalogRun(tile, {"nominal": checks}).as_dict(), design=design.resolved())

    page = page_of(tmp_path)
    frames = page.frames("analog")
    assert (page.of("h1"), page.viewer["scenes"]) == (["FAIL"], [[1, 0]])
    assert [number for number in frames if frames[number]["mismatches"]] == [2, 8]
    assert frames[3]["stages"]["input"] == [tile.images[3].ravel().tolist()]
    assert "too high" in page.of("td")
