"""`htmtwin stream`, and the other commands on a design that learns sequences."""

import csv
import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from htmtwin.data import series
from htmtwin.data.step_files import open_steps
from htmtwin.data.steps import unpack_steps
from htmtwin.design import load_design
from htmtwin.golden.sequence import alarm
from htmtwin.model_file import load_model

TIMES = [datetime(2024, 1, 30, 22) + timedelta(hours=5 * row) for row in range(40)]
VALUES = [20.5 + row * 7 % 11 for row in range(40)]
CLEAN = [f"{time},{value}" for time, value in zip(TIMES, VALUES, strict=True)]
LINES = ["A B C D", "X B C Y", "A B C D", "X B C Y", "A B C Y"]


def saved(lines, name="data.txt"):
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return name


def streamed(htmtwin, *arguments):
    finished = htmtwin("stream", *arguments, "--out", "out")
    assert finished.status == 0, finished.err
    with Path("out/stream.csv").open(encoding="utf-8") as file:
        return [tuple(row.values()) for row in csv.DictReader(file)]


def steps_of(path, design="anomaly", column=None):
    with open_steps(load_design(design), Path(path), column) as file:
        return [field.tolist() for field in unpack_steps(np.concatenate([block.frames for block in file.blocks]))]


def test_symbols_are_predicted_as_the_guide_shows(htmtwin):
    rows = streamed(htmtwin, "sequence", "--data", saved(LINES))
    guide = (Path(__file__).parents[2] / "docs/sequences.md").read_text(encoding="utf-8")
    assert "\n".join(map(",".join, rows[-4:])) in guide
    assert len(rows) == 20 and rows[-1] == ("Y", "D", "1.0", "1")
    assert Path("out/stream.png").stat().st_size > 1000
    assert htmtwin("report", "out").status == 0


def test_a_symbol_stays_text_in_a_spreadsheet(htmtwin):
    assert streamed(htmtwin, "sequence", "--data", saved(["$a^ =1+1"] * 2))[-1][:2] == ("'=1+1", "'=1+1")


@pytest.mark.parametrize(
    ("design", "lines"),
    [(["sequence"], LINES), (["anomaly-tiny", "--set", "data.low=0", "--set", "data.high=25"], CLEAN)],
)
def test_a_file_in_parts_gives_the_rows_of_the_whole(htmtwin, design, lines):
    whole = streamed(htmtwin, *design, "--data", saved(lines))
    first = streamed(htmtwin, *design, "--data", saved(lines[:1]), "--save-model", "m.htm")
    assert first + streamed(htmtwin, "--model", "m.htm", "--data", saved(lines[1:]), "--save-model", "m.htm") == whole


def test_the_verilog_gives_the_same_rows_and_model_and_is_checked(htmtwin, monkeypatch):
    arguments = "anomaly-tiny", "--data", saved(CLEAN), "--save-model"
    golden = streamed(htmtwin, *arguments, "golden.htm")
    assert streamed(htmtwin, *arguments, "chip.htm", "--simulator", "icarus") == golden
    np.testing.assert_equal(load_model("chip.htm").arrays, load_model("golden.htm").arrays)
    monkeypatch.setattr(alarm, "sound", lambda design, state, anomalies, *_: anomalies * 0 + 1)
    failed = htmtwin("stream", *arguments, "wrong.htm", "--simulator", "icarus")
    assert failed.status == 1 and "alarm" in failed.err and not Path("wrong.htm").exists()


def test_an_empty_cell_keeps_its_row_and_a_spike_names_its_line(htmtwin):
    lines = ["time,level", *CLEAN[:30], f"{TIMES[30]},", f"{TIMES[31]},NaN", f"{TIMES[32]},900"]
    rows = streamed(htmtwin, "anomaly-tiny", "--data", saved(lines), "--set", "data.high=40")
    assert rows[30:32] == [("", "", "0.0", "0")] * 2 and (rows[32][0], rows[32][3]) == ("900", "1")
    last = json.loads(Path("out/result.json").read_text())["first_alarms"][-1]
    assert (last["line"], last["time"]) == (34, str(TIMES[32])) and "out of range" in last["cause"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "Boiler 2024-01-30\n\nZeit;Wert",
            lambda at, time, value: f"{time:%d.%m.%Y %H:%M};{value}".replace(".5", ",5"),
        ),
        ("timestamp,value", lambda at, time, value: f"{time.day} {time:%b %Y %H:%M:%S},{value}"),
        ("date,time,level", lambda at, time, value: f"{time:%m/%d/%Y},{time:%I:%M %p},{value}"),
        ("value,when,status", lambda at, time, value: f"{value} C,{time:%Y-%m-%dT%H:%M:%S}+01:00,ok"),
        (
            ",timestamp,level",
            lambda at, time, value: f"{at},{(time - datetime(1970, 1, 1)).total_seconds():.0f}000,{value}",
        ),
        ("", lambda at, time, value: f"{(time - datetime(1970, 1, 1)).total_seconds():.0f}\t{value}"),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_steps(tmp_path, monkeypatch, header, row):
    clean = steps_of(saved(CLEAN, tmp_path / "clean.csv"))
    assert (min(clean[0]), max(clean[0]), clean[1][:2]) == (0, 2**20 - 1, [234, 32])
    monkeypatch.setattr(series, "BLOCK_ROWS", 16)
    assert steps_of(saved([header, *map(row, range(40), TIMES, VALUES)], tmp_path / "other.csv")) == clean


def test_a_long_line_is_one_sequence(tmp_path):
    symbols, _, ends = steps_of(saved(["one two three " * 10_000, "", " two\tone"], tmp_path / "long.txt"), "sequence")
    assert symbols == [0, 1, 2] * 10_000 + [1, 0] and np.flatnonzero(ends).tolist() == [29_999, 30_001]


@pytest.mark.parametrize(
    ("design", "lines", "message"),
    [
        ("anomaly", [*CLEAN[:9], f"{TIMES[9]},ERR", *CLEAN[10:]], "line 10: a reading must be a number; got 'ERR'"),
        ("anomaly", [*CLEAN[:9], "noon,3", *CLEAN[10:]], "line 10: expected a time; got 'noon'"),
        ("anomaly", CLEAN[::-1], "the time goes back at 39 row(s), first at line 2; sort the rows"),
        ("anomaly", ["t,a,b", *(f"{line},3" for line in CLEAN)], "has numbers in 'a', 'b'; say which"),
        ("anomaly", LINES, "has no numbers; lines of symbols need"),
        ("sequence", ["A,B,C", "D,E"], "has no line of two symbols or more"),
        ("sequence-tiny", ["a b c d", "e f g h i"], "line 2: 'i' is one more than the design's 8 symbols"),
        ("digits", CLEAN, "this needs a design with a sequence memory"),
    ],
)
def test_what_cannot_be_read_is_refused_before_any_output(htmtwin, design, lines, message):
    finished = htmtwin("stream", design, "--data", saved(lines), "--out", "out")
    assert finished.status == 2 and message in finished.err
    assert not Path("out/stream.csv").exists()


def test_a_column_can_be_named(tmp_path):
    path = saved(["t,a,b", *(f"{line},3" for line in CLEAN)], tmp_path / "two.csv")
    assert steps_of(path, column="A") == steps_of(path, column="2") == steps_of(saved(CLEAN, tmp_path / "one.csv"))


def test_sim_saves_a_model_that_knows_its_symbols_and_diff_and_report_take_its_traces(htmtwin):
    arguments = "--data", saved(LINES), "--corners", "0", "--waves", "--save-model", "m.htm", "--out", "runs/sim"
    assert htmtwin("sim", "sequence-tiny", *arguments).status == 0
    assert load_model("m.htm").design.data.symbols == tuple("ABCDXY")
    assert htmtwin("golden", "sequence-tiny", "--data", "data.txt", "--out", "runs/golden").status == 0
    for seen in ("hardware.jsonl", "waves.fst"):
        assert htmtwin("diff", "runs/golden/golden.jsonl", f"runs/sim/{seen}").status == 0
    assert htmtwin("report", "runs").status == 0
    assert "Predicted symbols" in Path("runs/report.html").read_text(encoding="utf-8")


def test_a_sweep_prefers_the_memory_that_tells_inputs_out_of_place(htmtwin):
    small, large = htmtwin("sweep", "sequence", "--vary", "memory.segments=2,16", "--jobs", "1", "--json").json[
        "points"
    ]
    assert small["auc"] < large["auc"] > 0.8 and small["memory_bits"] < large["memory_bits"]
