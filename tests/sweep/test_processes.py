"""Sweeps with real child processes, which are killed in each way."""

import json
import os
import signal

from PIL import Image
from sweeps import alive, figures, read_table, scorers, started, until

from htmtwin.data import load_dataset
from htmtwin.design import load_design
from htmtwin.sweep.job import Job, Method, release
from htmtwin.sweep.local import run_locally
from htmtwin.sweep.validation import PackedData

SWEEP = ("sweep", "tiny", "--vary", "memory.bits=3,4,5", "--vary", "pooler.n=1,2,3", "--runs", 3, "--json")
ENDLESS = ("sweep", "tiny", "--vary", "pooler.n=1,2", "--runs", 1_000_000)


def test_a_sweep_survives_its_worker_and_resumes_after_sigkill(htmtwin, tmp_path):
    def finished():
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in tmp_path.glob("out/points/[!.]*")}

    (scratch := tmp_path / "scratch").mkdir()
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with started(tmp_path, "htmtwin", *SWEEP, "--out", "out", "--jobs", 1, env=environment) as sweep:
        until(lambda: len(finished()) >= 2)
        sweep.send_signal(signal.SIGSTOP)
        [orphan] = scorers(sweep)
    until(lambda: not alive(orphan))
    before = finished()
    assert 2 <= len(before) < 9
    assert not list(scratch.iterdir())

    with started(tmp_path, "htmtwin", *SWEEP, "--out", "out", "--jobs", 1) as sweep:
        until(lambda: scorers(sweep))[0].kill()
        result = json.loads(sweep.communicate()[0])
    assert (sweep.returncode, result["failed"], result["scored"], result["reused"]) == (1, 1, 8, len(before))
    assert "its process was killed" in result["points"][len(before)]["reason"]

    resumed = htmtwin(*SWEEP, "--out", "out")
    assert (resumed.status, resumed.json["scored"], resumed.json["reused"]) == (0, 9, 8)
    assert before.items() <= finished().items()
    assert htmtwin(*SWEEP, "--out", "whole", "--jobs", 2).json["reused"] == 0
    assert figures(read_table(tmp_path / "out/sweep.csv")) == figures(read_table(tmp_path / "whole/sweep.csv"))
    with Image.open(tmp_path / "out/sweep.png") as plot:
        assert (11, 107, 203) in {colour for _, colour in plot.convert("RGB").getcolors(1 << 20)}


def test_stopping_a_sweep_stops_its_workers(tmp_path):
    with started(tmp_path, "htmtwin", *ENDLESS, "--out", "out", "--jobs", 2) as sweep:
        until(lambda: len(scorers(sweep)) == 2)
        workers = scorers(sweep)
        sweep.terminate()
        assert sweep.wait(60) == 130
    assert not any(map(alive, workers))
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".lock"]


def test_a_point_that_takes_too_long_fails():
    job = Job(load_design("tiny").resolved(), Method(runs=1_000_000), False, "", release(load_design("tiny")))
    [(_, answer)] = run_locally([job], PackedData.of(load_dataset("sample")), timeout=0.2)
    assert (answer.status, answer.reason) == ("failed", "it took more than 0.2 s")
