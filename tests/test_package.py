import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from htmtwin.install import FILES_ONLY

ROOT = Path(__file__).parent.parent
MAPPED = ("golden", "hdl", "sim", "analog")


def test_the_wheel_holds_every_source_file_under_htmtwin_only(tmp_path):
    copy = tmp_path / "copy"
    for folder in ("htmtwin", *MAPPED):
        shutil.copytree(ROOT / folder, copy / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    wanted = {
        str(path.relative_to(copy) if folder == "htmtwin" else "htmtwin" / path.relative_to(copy))
        for folder in ("htmtwin", *MAPPED)
        for path in (copy / folder).rglob("*")
        if path.is_file()
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, copy]
    built = subprocess.run(build, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted


def test_every_dependency_is_pinned_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    pins = {canonicalize_name(name): version for name, version in (line.split("==") for line in lines)}
    for listed in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in map(Requirement, listed):
            if requirement.name in FILES_ONLY:  # in requirements.txt, it would bring what it depends on
                assert str(requirement.specifier).startswith("==")
                continue
            assert requirement.name == "htmtwin" or pins[canonicalize_name(requirement.name)] in requirement.specifier
