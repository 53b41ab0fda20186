"""No command loses a user's file, or leaves an earlier verdict standing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from htmtwin.design import load_design, with_keys
from htmtwin.errors import InputError
from htmtwin.files import remove_output, write_text
from htmtwin.model_file import load_model, save_model

TINY = load_design("tiny")
BLANK = {"counters": np.ones(TINY.state_layout["counters"][0], dtype=int)}
SHORT = ("--train", 2, "--test", 1)
WRITERS = [("verilog", "tiny"), ("vectors", "tiny", *SHORT), ("sim", "tiny", *SHORT)]
RELEASED = Path(__file__).parents[1] / "released/files/runs/golden"


@pytest.mark.parametrize("command", WRITERS, ids=lambda command: command[0])
@pytest.mark.parametrize("exported", [True, False], ids=["edited", "put there"])
def test_verilog_that_is_the_users_is_kept(htmtwin, tmp_path, command, exported):
    (out := tmp_path / "out").mkdir()
    if exported:
        assert htmtwin("verilog", "tiny", "--out", out).status == 0
    with (out / "htm_top.v").open("a") as file:
        file.write("// mine\n")
    mine = (out / "htm_top.v").read_bytes()
    refused = htmtwin(*command, "--out", out)
    assert (refused.status, (out / "htm_top.v").read_bytes()) == (2, mine)
    assert ("it has changed since" if exported else "no record of writing it") in refused.err


def test_an_output_is_replaced_and_removed_only_while_it_is_as_it_was_left(tmp_path):
    path = write_text(tmp_path / "a.txt", "one")
    assert write_text(path, "two").read_text() == "two"
    path.write_text("one")
    for change in (lambda: write_text(path, "three"), lambda: remove_output(path)):
        with pytest.raises(InputError, match="has changed since"):
            change()
    assert write_text(path, "one").read_text() == "one"
    remove_output(path)
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == []


@pytest.mark.parametrize("name", ["notes.txt", "htm_top.v", "model"])
def test_a_model_replaces_only_a_model(htmtwin, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert htmtwin("train", "tiny", "--train", 9, "--model", name).status == 2
    assert (tmp_path / name).read_text() == "mine"
    assert [htmtwin("train", "tiny", "--train", count, "--model", "m.htm").status for count in (9, 12)] == [0, 0]


@pytest.mark.parametrize("out", [(), ("--out", "build/sim/tiny")], ids=["default", "named"])
@pytest.mark.parametrize("bad", [("--data", "nowhere"), ("--set", "classes=0"), ("--stalls", "200"), ("--unknown",)])
def test_bad_input_withdraws_the_earlier_verdict(htmtwin, tmp_path, out, bad):
    folder = shutil.copytree(RELEASED.with_name("sim"), tmp_path / "build/sim/tiny")
    assert htmtwin("sim", "tiny", *bad, *out).status == 2
    assert not (folder / "result.json").exists() and not (folder / "junit.xml").exists()
    assert htmtwin("report", "--json").json["passed"] is False


def test_another_programs_result_is_kept(htmtwin, tmp_path):
    (tmp_path / "result.json").write_text('{"mine": 1}')
    assert htmtwin("golden", "tiny", *SHORT, "--out", ".").status == 2
    assert (tmp_path / "result.json").read_text() == '{"mine": 1}'


def test_a_folder_of_the_first_release_has_no_hashes_so_it_is_not_written_over(htmtwin, tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "old")
    assert "no record of writing it" in htmtwin("golden", "tiny", *SHORT, "--out", folder).err
    assert (folder / "golden.jsonl").read_bytes() == (RELEASED / "golden.jsonl").read_bytes()


@pytest.mark.parametrize(
    "command", [("train", "--model"), ("sim", "--save-model"), ("board", "--simulate", "--save-model")], ids=str
)
@pytest.mark.parametrize(
    ("settings", "mode", "reason"),
    [
        (("digits-tiny",), 0o644, "holds a model of another design"),
        (("tiny", "--set", "classes=2"), 0o644, "classes is 2 in one and 3 in the other"),
        (("tiny",), 0o444, "is read-only"),
    ],
)
def test_another_designs_model_or_a_read_only_one_is_kept(htmtwin, tmp_path, command, settings, mode, reason):
    path = save_model(tmp_path / "m.htm", TINY, BLANK, "abc")
    path.chmod(mode)
    before = path.read_bytes()
    # The data is never looked for, so the refusal comes before any work.
    refused = htmtwin(command[0], *settings, "--data", "nowhere", *command[1:], path)
    assert (refused.status, path.read_bytes()) == (2, before)
    assert reason in refused.err


def test_python_keeps_another_designs_model_too(tmp_path):
    path = save_model(tmp_path / "m.htm", TINY, BLANK, "abc")
    save_model(path, with_keys(TINY, {"hardware.lanes": 1}), BLANK, "xyz")
    with pytest.raises(InputError, match=r"memory\.delta"):
        save_model(path, with_keys(TINY, {"memory.delta": 2}), BLANK, "abc")
    assert load_model(path).class_names == tuple("xyz")


def test_a_bundle_is_written_whole_or_not_at_all(htmtwin, tmp_path):
    def contents():
        return {path.name: path.read_bytes() for path in out.iterdir() if path.is_file() and path.name != "result.json"}

    out = tmp_path / "rtl"
    assert htmtwin("verilog", "--model", save_model(tmp_path / "m.htm", TINY, BLANK, "abc"), "--out", out).status == 0
    (out / "htm.core").write_text("mine")
    before = contents()
    assert htmtwin("verilog", "tiny", "--set", "classes=5", "--out", out).status == 2
    assert contents() == before and "htm_model.h" in before
    (out / "htm.core").unlink()
    assert htmtwin("verilog", "tiny", "--set", "classes=5", "--out", out).status == 0
    assert "HTM_CLASSES 5u" in (out / "htm_axi.h").read_text() and not (out / "htm_model.h").exists()


def test_a_limit_on_the_size_of_files_is_named(tmp_path):
    command = ["sh", "-c", 'ulimit -f 8; exec "$@"', "sh", sys.executable, "-m", "htmtwin", "verilog", "tiny"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 2 and "raise `ulimit -f`" in ended.stderr and "Traceback" not in ended.stderr


@pytest.mark.parametrize("option", [(), ("--json",)])
def test_a_full_standard_output_is_not_a_failed_comparison(tmp_path, option):
    command = [sys.executable, "-m", "htmtwin", "doctor", *option]
    reader, writer = os.pipe()
    os.close(reader)
    with Path("/dev/full").open("wb") if Path("/dev/full").exists() else os.fdopen(os.dup(writer), "wb") as full:
        ended = subprocess.run(command, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert ended.returncode == 2
    assert ended.stderr.startswith("htmtwin: standard output: ") and ended.stderr.count("\n") == 1


def test_a_plot_is_also_saved_for_a_paper_and_no_stale_copy_stays(htmtwin):
    save_model(Path("m.htm"), TINY, BLANK, ("0", "1", "2"))
    scoring = "eval", "m.htm", "--test", 9, "--out", "out"
    assert htmtwin(*scoring, "--plot-format", "SVG").status == 0
    assert "<svg" in Path("out/confusion.svg").read_text() and Path("out/confusion.png").exists()
    Path("out/worst-errors.svg").write_text("<svg>edited</svg>")
    assert htmtwin(*scoring, "--plot-format", "pdf").status == 0
    pdf = Path("out/confusion.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    assert [path.name for path in Path("out").glob("*.svg")] == ["worst-errors.svg"]
