from contextlib import nullcontext

from htmtwin.experiments import continual
from htmtwin.golden.pipeline import build_pipeline


def test_only_the_corrective_memory_loses_its_first_task(htmtwin, monkeypatch, tmp_path):
    monkeypatch.setattr(continual, "simulated_pipeline", lambda design, _: nullcontext(build_pipeline(design)))
    sizes = "--train", 500, "--test", 100, "--runs", 2
    found = htmtwin("reproduce", "continual", "--data", "sample", *sizes, "--out", "run", "--json").json
    rows, tasks = {row["name"]: row["measured"] for row in found["rows"]}, found["tasks"]["sample"]
    assert rows["sample: task after task"] > 90 > rows["sample: golden, corrective, task after task"]
    assert tasks["counting"][-1][0] > 90 > tasks["corrective"][-1][0]
    assert (tmp_path / "run" / "continual.png").exists()
