"""The command as a process: interrupts, runs side by side, and what it imports."""

import json
import signal
import subprocess
import sys
import time

import psutil
import pytest

COMMAND = [sys.executable, "-m", "htmtwin"]


def start(folder, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test runner in the background ignores SIGINT, and its children would too.
    return subprocess.Popen(
        [*COMMAND, *arguments], cwd=folder, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes
    )


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_simulator_and_no_partial_file(how, tmp_path):
    endless = ("--set", "image.width=90", "--train", "100000", "--simulator", "icarus")
    with start(tmp_path, "sim", "tiny", *endless, "--out", "run") as process:
        wait_until(lambda: list(tmp_path.glob("run/.partial*.jsonl")), process)
        simulators = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in errors) == (130, False)
    assert simulators
    assert not any(simulator.is_running() for simulator in simulators)
    assert not [path for pattern in ("*.json*", ".partial*", "*.xml") for path in (tmp_path / "run").glob(pattern)]


def test_two_runs_at_once_in_a_folder_with_spaces_and_accents(tmp_path):
    folder = tmp_path / "größe مسار (1)"
    folder.mkdir()
    (folder / "my désign.yaml").write_text("preset: tiny\n")
    arguments = ("sim", "my désign.yaml", "--test", "2", "--corners", "0", "--json", "--train")
    with start(folder, *arguments, "4") as first:
        wait_until(lambda: list(folder.glob("build/sim/*/inputs.npz")), first)
        first.send_signal(signal.SIGSTOP)
        with start(folder, *arguments, "7") as second:
            results = [json.loads(second.communicate()[0])]
        first.send_signal(signal.SIGCONT)
        results.append(json.loads(first.communicate()[0]))
    assert [(result["passed"], result["frames"]) for result in results] == [(True, 9), (True, 6)]
    for result in results:
        last = (folder / result["out"] / "hardware.jsonl").read_text().splitlines()[-1]
        assert json.loads(last)["frame"] == result["frames"] - 1


def test_no_help_imports_anything_heavy():
    script = """
import contextlib, sys
from htmtwin.cli.main import COMMANDS, main
for arguments in [[], *([name] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        sys.stderr.write(f"{arguments} gave {main([*arguments, '--help'])}")
    if heavy := {"numpy", "pydantic", "amaranth"} & set(sys.modules):
        sys.exit(f"{arguments} imports {heavy}")
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_json_is_all_that_standard_output_holds(htmtwin, monkeypatch):
    def chatty():
        print("from Python")
        subprocess.run(["echo", "from a child"], check=True)
        return []

    monkeypatch.setattr("htmtwin.install.survey", chatty)
    assert htmtwin("doctor", "--json").json == {"tools": []}


def test_a_crash_is_not_a_failed_comparison(htmtwin, monkeypatch):
    monkeypatch.setattr("htmtwin.install.survey", lambda: 1 / 0)
    assert htmtwin("doctor").status == 70


@pytest.mark.parametrize(
    "arguments",
    [
        ("golden", "--data", "missing.npz"),
        ("golden", "--out", "a file/below"),
        ("golden", "--train", "-1"),
        ("golden", "--set", "lanes"),
        ("golden", "--set", "pooler=3"),
        ("golden", "--set", "classes.n=3"),
        ("sim", "hierarchy"),
        ("verilog", "--model", "a file"),
        ("diff", "a file", "missing.jsonl"),
        ("diff", ".", "."),
    ],
)
def test_a_users_mistake_is_exit_2_without_a_traceback(arguments, htmtwin, tmp_path):
    (tmp_path / "a file").write_text("text")
    finished = htmtwin(*arguments)
    assert (finished.status, "Traceback" in finished.err) == (2, False)
