import json

import pytest
from block_designs import random_workload

from htmtwin.design import load_design
from htmtwin.golden.run import run_golden

# Lines of the trace below: 0 header, 1-3 and 4-6 training frames, 7-10 and 11-14 test frames.


@pytest.fixture
def lines(tmp_path):
    design = load_design("tiny")
    run_golden(design, random_workload(design, 2, 2), tmp_path / "golden.jsonl")
    return [json.loads(line) for line in (tmp_path / "golden.jsonl").read_text().splitlines()]


@pytest.fixture
def diff(htmtwin, tmp_path):
    def run(lines, *options, against="golden.jsonl"):
        (tmp_path / "other.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        return htmtwin("diff", against, "other.jsonl", "--json", *options)

    return run


def first(finished):
    assert (finished.status, finished.json["passed"]) == (1, False)
    return tuple(finished.json["first"][key] for key in ("frame", "stage", "index", "expected", "actual"))


def test_the_format_is_as_documented(lines):
    assert (lines[0]["version"], lines[0]["stages"]) == (1, ["overlap", "sdr", "counters", "score", "winner"])
    stages = ["overlap", "sdr", "counters"] * 2 + ["overlap", "sdr", "score", "winner"] * 2
    assert [line["stage"] for line in lines[1:]] == stages
    assert [line["frame"] for line in lines[1:]] == [0] * 3 + [1] * 3 + [2] * 4 + [3] * 4


def test_equal_traces_pass(lines, diff):
    finished = diff(lines)
    assert (finished.status, finished.json["values_compared"], finished.json["first"]) == (0, 2 * 75 + 2 * 54, None)


@pytest.mark.parametrize("line", range(1, 15))
def test_any_corrupted_record_is_named(line, lines, diff):
    record = lines[line]
    right = record["values"][-1]
    record["values"][-1] += 1
    assert first(diff(lines)) == (record["frame"], record["stage"], len(record["values"]) - 1, right, right + 1)


@pytest.mark.parametrize("line", [1, 6, 14])
def test_a_missing_or_repeated_record_fails(line, lines, diff):
    frame, stage, values = lines[line].values()
    assert first(diff(lines[:line] + lines[line + 1 :])) == (frame, stage, 0, values[0], None)
    assert first(diff(lines[: line + 1] + lines[line:])) == (frame, stage, 0, None, values[0])


def test_an_extra_record_fails(lines, diff):
    assert first(diff([*lines, {"frame": 4, "stage": "winner", "values": [2]}])) == (4, "winner", 0, None, 2)
    assert first(diff([*lines, {"frame": 3, "stage": "other", "values": []}]))[:2] == (3, "other")


def test_a_record_of_the_wrong_length_fails(lines, diff):
    dropped = lines[2]["values"].pop()
    assert first(diff(lines)) == (0, "sdr", 24, dropped, None)
    lines[2]["values"] += [dropped, 1]
    assert first(diff(lines)) == (0, "sdr", 25, None, 1)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda lines: lines[:1],
        lambda lines: lines + lines[-1:],
        lambda lines: [lines[0], *lines[4:7], *lines[1:4], *lines[7:]],
        lambda lines: [*lines[:-1], {**lines[-1], "values": []}],
        lambda lines: [*lines[:-1], {**lines[-1], "values": ["x"]}],
        lambda lines: [*lines[:-1], {**lines[-1], "values": [None]}],
        lambda lines: [*lines[:-1], {**lines[-1], "values": [float("nan")]}],
        lambda lines: lines[:7],
        lambda lines: lines[:-1],
        lambda lines: lines[:5] + lines[6:],
    ],
    ids=["no records", "repeat", "order", "no values", "x", "null", "nan", "no test frames", "cut short", "hole"],
)
def test_a_broken_trace_fails_even_against_itself(spoil, lines, diff):
    assert diff(spoil(lines), against="other.jsonl").status == 1


@pytest.mark.parametrize("frame", range(4))
@pytest.mark.parametrize("options", [(), ("--stages", "sdr"), ("--stages", "score", "winner")])
def test_two_traces_that_lack_the_same_frame_fail(frame, options, lines, diff):
    rest = [line for line in lines[1:] if line["frame"] != frame]
    assert first(diff([lines[0], *rest], *options, against="other.jsonl"))[0] == frame
    del lines[0]["frames"]  # as in the first release, in whose traces a lost last frame leaves no sign
    assert diff([lines[0], *rest], *options, against="other.jsonl").status == (frame < 3)


@pytest.mark.parametrize("counted", [True, False])
def test_a_trace_of_results_alone_has_no_training_frames(counted, lines, diff):
    header = {key: value for key, value in lines[0].items() if counted or key != "frames"}
    results = [line for line in lines[1:] if line["stage"] in ("score", "winner")]
    stages = ("--stages", "score", "winner")
    assert diff([header, *results], *stages).status == 0
    assert diff([header, *results], *stages, against="other.jsonl").status == 0
    assert diff([header, *results[2:]], *stages, against="other.jsonl").status == counted
    unanswered = [header, *(line for line in lines[1:] if line not in results[:2])]
    assert first(diff(unanswered, *stages, against="other.jsonl"))[0] == 2


def test_a_stage_on_one_side_fails_unless_left_out(lines, diff):
    lines[0]["stages"].remove("overlap")
    without = [line for line in lines if line.get("stage") != "overlap"]
    assert first(diff(without))[:2] == (0, "overlap")
    assert diff(without, "--stages", "sdr,counters", "score").status == 0
    assert diff(without, "--stages", "sdr", "overlap", against="other.jsonl").status == 1
    assert "did you mean 'sdr'" in diff(without, "--stages", "srd").err


def test_designs_may_differ_only_in_hardware_and_analog(lines, diff):
    lines[0]["design"]["hardware"]["lanes"] = 9
    del lines[0]["design"]["analog"]
    assert diff(lines).status == 0
    lines[0]["design"]["memory"]["sigma"] = 1
    finished = diff(lines)
    assert finished.status == 2
    assert "memory.sigma is 0 in one and 1 in the other" in finished.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_traces_as_other_tools_save_them(encoding, lines, htmtwin, tmp_path):
    lines[2] = {"Values": [float(bit) for bit in lines[2]["values"]], "Stage": "  SDR", "Frame": 0.0, "time": 5}
    (tmp_path / "saved.jsonl").write_bytes("\r\n\r\n".join(map(json.dumps, lines)).encode(encoding))
    assert htmtwin("diff", "golden.jsonl", "saved.jsonl").status == 0


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: b"", "is empty"),
        (lambda text: text[:-10], "line 15: not one whole JSON object"),
        (lambda text: text.split(b"\n", 1)[1], "starts with a header"),
        (lambda text: text.replace(b'{"version": 1', b'{"version": 9', 1), "trace version 1, got 9"),
        (lambda text: text + b'{"frame": 4, "stage": "winner", "values": [true]}', "flat list of numbers"),
        (lambda text: text + b'{"frame": "4", "stage": "winner", "values": [1]}', "'frame' number"),
        (lambda text: text.replace(b'"winner", "values"', b'"winner", "values": [7], "values"'), "given twice"),
        (lambda text: text + b'{"frame": 4, "stage": "winner", "values": 1, "VALUES": [1]}', "given twice"),
        (lambda text: text + b'{"frame": 4, "stage": "winner", "values": 1, "more": [1]}', "list of 'values'"),
        (lambda text: text + b'{"frame": 4, "stage": "winner", "values": "[1]"}', "list of 'values'"),
        (lambda text: text + b'{"frame": 4, "stage": "winner", "values": [[1]]}', "flat list of numbers"),
        (lambda text: text + b'{"frame": 4, "stage": "winner", "values": [1 2]}', "line 16: not one whole"),
        (lambda text: text + b'{"frame": 4, "stage": "winner", "values": [01]}', "line 16: not one whole"),
        (lambda text: text + b'{"frame": 4, "stage": "winner", "values": [1,]}', "line 16: not one whole"),
    ],
)
def test_what_is_not_a_trace_is_bad_input(spoil, message, lines, htmtwin, tmp_path):
    (tmp_path / "bad.jsonl").write_bytes(spoil((tmp_path / "golden.jsonl").read_bytes()))
    finished = htmtwin("diff", "golden.jsonl", "bad.jsonl")
    assert finished.status == 2
    assert message in finished.err
