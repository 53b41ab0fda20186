import base64
import hashlib
import os
import re

import numpy as np
from PIL import Image
from reports import Page, edit_trace, page_of, write_result, write_sim

from htmtwin.design import load_design
from htmtwin.report import pictures
from htmtwin.report.page import write_report

MARKUP = "\"'><u onclick=x>{{7*7}}&amp;<!--س"


def test_users_text_stays_text(htmtwin, tmp_path):
    name, folder = f"</script>{MARKUP}", tmp_path / f"a {MARKUP}"
    run = write_sim(folder / MARKUP, passed=False, class_names=[name, "b", "c"], confusion=np.eye(3).tolist())
    edit_trace(run / "hardware.jsonl", {(8, "winner"): [name]})
    rows = [{"name": name, "paper": 1, "measured": 2, "unit": name}]
    result = {"title": name, "rows": rows, "notes": [name], name: name}
    write_result(folder / "b", "reproduce", result, command_line=name, design={name: name}, versions={name: name})
    Image.new("L", (2, 2)).save(folder / "b" / f"{MARKUP}.png")
    write_result(folder / "c", name, {name: [{name: name}]})
    write_result(folder / os.fsdecode(b"\xff"), "train", {})
    assert htmtwin("report", folder, "--out", "the page.html").status == 1
    page = Page(tmp_path / "the page.html")
    assert not [tag for tag, attributes in page.tags if tag == "u" or "onclick" in attributes]
    assert [tag for tag, _ in page.tags].count("script") == 2
    assert page.viewer["packs"][0]["classes"][0] == name
    for tag in ("th", "td", "caption", "pre", "p", "code"):
        assert name in page.of(tag)
    assert MARKUP in page.of("bdi")


def test_the_page_loads_nothing_and_runs_only_its_own_script(tmp_path):
    write_sim(tmp_path / "run")
    html = write_report(tmp_path).page.read_text(encoding="utf-8")
    [script] = re.findall(r"<script>(.*?)</script>", html, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    assert re.search(f"default-src 'none';[^\"]* script-src 'sha256-{re.escape(digest)}'\"", html)
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:href|src)="([^"]*)"', html))
    assert "innerHTML" not in script


def test_a_runs_command_seed_versions_and_design_reproduce_it(htmtwin, tmp_path):
    htmtwin("golden", "tiny-circuit", "--set", "memory.sigma=1", "--seed", 31)
    page = page_of(tmp_path / "build")
    assert page.of("pre", **{"class": "command"}) == ["htmtwin golden tiny-circuit --set memory.sigma=1 --seed 31"]
    assert any("seed 31" in text and f"numpy {np.__version__}" in text for text in page.of("p"))
    (tmp_path / "again.yaml").write_text(*page.of("pre", **{"class": "design"}))
    htmtwin("golden", "again.yaml", "--seed", 31)
    traces = [(tmp_path / f"build/golden/{name}/golden.jsonl").read_bytes() for name in ("tiny-circuit", "again")]
    assert traces[0] == traces[1]
    assert load_design(tmp_path / "again.yaml").memory.sigma == 1


def test_the_papers_table_stands_beside_ours_with_its_figures(htmtwin, tmp_path):
    rows = htmtwin("reproduce", "table1", "--runs", 1, "--train", 10, "--test", 24, "--json").json["rows"]
    page = page_of(tmp_path / "build")
    measured = rows[0]["measured"]
    cells = page.of("td")
    assert cells[cells.index("0 errors") :][:4] == ["0 errors", "80.87", f"{measured:.2f}", f"{measured - 80.87:+.2f}"]
    shown = {attributes["alt"]: attributes["src"] for tag, attributes in page.tags if tag == "img"}
    assert (
        base64.b64decode(shown["fig3.png"].split(",")[1]) == (tmp_path / "build/reproduce/table1/fig3.png").read_bytes()
    )


def test_confusions_are_by_true_class_and_large_ones_are_listed(tmp_path):
    write_result(tmp_path / "few", "eval", {"confusion": [[3, 0, 1], [0, 0, 0], [0, 0, 2]], "class_names": [*"axb"]})
    assert page_of(tmp_path / "few").of("th")[:7] == ["a", "b", "right", "a", "75.0%", "b", "100.0%"]
    many = np.eye(50, dtype=int)
    many[7, 9] = 4
    write_result(tmp_path / "many", "eval", {"confusion": many.tolist()})
    cells = page_of(tmp_path / "many").of("td")
    assert cells[:3] == ["7", "9", "4"]


def test_resources_are_set_against_the_parts(tmp_path):
    capacity = {"luts": 2000, "flip_flops": 100, "block_rams": 4}
    result = {"passed": True, "target": "part", "luts": 1500, "flip_flops": 1, "block_rams": 0, "capacity": capacity}
    assert page_of(write_result(tmp_path, "synth", result)).of("td")[1:5] == ["LUTs", "1,500", "2,000", "75.0%"]


def test_long_tables_keep_their_failed_rows(tmp_path):
    proofs = [{"name": f"proof {n}", "passed": n != 999} for n in range(1000)]
    page = page_of(write_result(tmp_path, "formal", {"passed": False, "proofs": proofs}))
    assert "proof 999" in page.of("td")
    assert "800 more in result.json" in page.of("p")


def test_pictures_are_the_runs_own_and_are_bounded(tmp_path, monkeypatch):
    run = write_result(tmp_path / "run", "train", {"pictures": ["run/a.png", "run/b.png", "../private.png"]})
    for path in (run / "a.png", run / "b.png", run / "private scan.png", tmp_path / "private.png"):
        Image.new("L", (2, 2)).save(path)
    assert page_of(run).of("figcaption") == ["a.png", "b.png"]
    monkeypatch.setattr(pictures, "PICTURE_BYTES", 2 * (run / "a.png").stat().st_size)
    page = page_of(run)
    assert page.of("figcaption") == ["a.png"]
    assert "b.png is left out, to keep the page small." in page.of("p")
