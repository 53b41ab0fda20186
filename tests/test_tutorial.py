import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
INTERPRETERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}


def run_blocks(page, folder, languages):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = ""
    for language, block in re.findall(rf"^```({languages})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        done = subprocess.run(
            [*INTERPRETERS[language], block], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{block}\n{done.stdout}\n{done.stderr}"
        printed += done.stdout
    return printed


def test_the_tutorial_leads_from_scans_to_verified_verilog(tmp_path):
    # One round of corner cases stands in for the search, which takes minutes and has tests of its own.
    page = tmp_path / "tutorial.md"
    page.write_text((ROOT / "docs/tutorial.md").read_text().replace("\nhtmtwin sim ", "\nhtmtwin sim --corners 1 "))
    printed = run_blocks(page, tmp_path, "sh|python")
    assert re.search(r"word\.png\W+2048\b", printed)
    assert "PASS: rtl/htm_top.v agrees with the golden model" in printed
    assert re.search(r"2 0 4 8 .*\n +minus 1 7 0", printed)
    assert list(tmp_path.glob("build/**/*.html"))


@pytest.mark.parametrize("name", ["commands", "crossbar", "data", "hierarchy", "models", "normaliser", "recognizer"])
def test_the_python_examples_run(name, tmp_path):
    page = ROOT / f"docs/{name}.md"
    assert "```python" in page.read_text()
    run_blocks(page, tmp_path, "python")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if section and target.exists() else []
        anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        broken += [f"{path}#{section}"] * (not target.exists() or section not in ("", *anchors))
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
