import os
import sys
import time
from pathlib import Path

import pytest

from htmtwin import tools
from htmtwin.cli.common import Outcome
from htmtwin.errors import MissingTool
from htmtwin.files import atomic_path, cache_folder
from htmtwin.install import install_extras
from htmtwin.kinds import lazy

ICARUS = "#!/bin/sh\necho Icarus Verilog version {}\n"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with nothing on it but the programs that a test puts there."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("HTMTWIN_TOOLS", str(tmp_path / "tools"))
    monkeypatch.setattr(os, "geteuid", lambda: 0)

    def put(path, script):
        program = tmp_path / path
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(script)
        program.chmod(0o755)
        return program

    return put


def installer(machine, tmp_path, name, destination):
    staged = machine("staged", ICARUS.format("13.0"))
    (tmp_path / destination).parent.mkdir(parents=True, exist_ok=True)
    machine(
        f"bin/{name}", f'#!/bin/sh\necho "{name} $*" >> {tmp_path}/calls\n/bin/cp {staged} {tmp_path / destination}\n'
    )


def test_a_suitable_tool_on_the_path_wins_and_an_old_one_does_not(machine):
    local = machine("tools/bin/iverilog", ICARUS.format("13.0"))
    on_path = machine("bin/iverilog", ICARUS.format("11.0"))
    assert tools.find(tools.ICARUS).path == on_path
    machine("bin/iverilog", ICARUS.format("10.3"))
    tools._probe.cache_clear()
    assert tools.find(tools.ICARUS).path == local


def test_an_abc_without_the_commands_of_the_proofs_is_passed_over(machine):
    old = machine("bin/yosys-abc", "#!/bin/sh\necho 'UC Berkeley, ABC 1.01'\necho ' addpi  pdr'\n")
    with pytest.raises(MissingTool, match=f"{old} is too old.*htmtwin setup yosys-abc"):
        tools.require(tools.ABC)
    new = machine("tools/bin/yosys-abc", old.read_text().replace("addpi", "addflop"))
    assert tools.require(tools.ABC).path == new


def test_set_up_prefers_conda_forge_in_a_local_folder(machine, htmtwin, tmp_path):
    installer(machine, tmp_path, "apt-get", "bin/iverilog")
    installer(machine, tmp_path, "mamba", "tools/bin/iverilog")
    assert htmtwin("setup", "iverilog").status == htmtwin("setup", "iverilog").status == 0
    wanted = f"mamba create -y -q -p {tmp_path}/tools --override-channels -c conda-forge iverilog=13\n"
    assert (tmp_path / "calls").read_text() == wanted


@pytest.mark.parametrize(("manager", "line"), [("apt-get", "install -y iverilog"), ("brew", "install icarus-verilog")])
def test_set_up_says_so_before_using_the_system_manager(manager, line, machine, htmtwin, tmp_path):
    installer(machine, tmp_path, manager, "bin/iverilog")
    finished = htmtwin("setup", "iverilog")
    assert finished.status == 0
    assert f"Installing iverilog with: {manager} {line}" in finished.err
    assert f"{manager} {line}" in (tmp_path / "calls").read_text()


@pytest.mark.parametrize("conda", ["exit 1", "exit 0"], ids=["fails", "installs nothing usable"])
@pytest.mark.parametrize("manager", ["apt-get", "brew"])
def test_set_up_goes_on_when_conda_has_no_build(conda, manager, machine, htmtwin, tmp_path):
    machine("bin/conda", f"#!/bin/sh\n{conda}\n")
    installer(machine, tmp_path, manager, "bin/iverilog")
    assert htmtwin("setup", "iverilog", "--json").json == {"tools": {"iverilog": "13.0"}}


def test_set_up_takes_from_conda_what_it_has_and_names_each_failure(machine, htmtwin, tmp_path):
    staged = machine("staged", "#!/bin/sh\necho Verilator 5.052\n")
    (tmp_path / "tools/bin").mkdir(parents=True)
    copy = f"/bin/cp {staged} {tmp_path}/tools/bin/verilator"
    machine("bin/conda", f'#!/bin/sh\ncase "$*" in *iverilog*) exit 1;; esac\n{copy}\n')
    machine("bin/brew", "#!/bin/sh\nexit 1\n")
    finished = htmtwin("setup", "iverilog", "verilator")
    assert (finished.status, tools.find(tools.VERILATOR).version) == (2, "5.052")
    message = finished.err.splitlines()[-1]
    assert message.startswith("htmtwin: could not install iverilog; this failed: conda create")
    assert message.endswith("this failed: brew install icarus-verilog")


@pytest.mark.parametrize("made_by_make", [True, False])
def test_only_the_makefiles_environment_gets_a_missing_extra(made_by_make, machine, htmtwin, tmp_path, monkeypatch):
    def needs_numba(args):
        if not (tmp_path / "calls").exists():
            raise ModuleNotFoundError(name="numba")
        return Outcome({}, "done")

    monkeypatch.setattr("htmtwin.cli.doctor.run", needs_numba)
    monkeypatch.setattr("htmtwin.install._version", lambda name: name != "numba")
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    monkeypatch.setattr("sys.executable", str(machine("python", f'#!/bin/sh\necho "$*" >> {tmp_path}/calls\n')))
    if made_by_make:
        (tmp_path / "pins.txt").touch()
    finished = htmtwin("doctor")
    if made_by_make:
        assert (finished.status, finished.out) == (0, "done\n")
        assert (
            tmp_path / "calls"
        ).read_text() == f"-m pip install --quiet --constraint {tmp_path}/pins.txt numba~=0.68.0\n"
    else:
        assert (finished.status, (tmp_path / "calls").exists()) == (2, False)
        assert "pip install '.[learn]'" in finished.err


def test_the_foundrys_models_are_installed_without_their_dependencies(machine, tmp_path, monkeypatch):
    monkeypatch.setattr("htmtwin.install._version", lambda name: None)
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    monkeypatch.setattr("sys.executable", str(machine("python", f'#!/bin/sh\necho "$*" >> {tmp_path}/calls\n')))
    install_extras(["sky130"])
    calls = [line.removeprefix("-m pip install --quiet ") for line in (tmp_path / "calls").read_text().splitlines()]
    assert calls == ["PySpice==1.5", "--no-deps --no-compile sky130==0.15.3"]


def test_set_up_otherwise_gives_the_line_to_run(machine, htmtwin):
    finished = htmtwin("setup", "iverilog")
    assert finished.status == 2
    assert "run: micromamba create" in finished.err


def test_a_missing_simulator_is_exit_2_and_doctor_says_so(machine, htmtwin):
    finished = htmtwin("sim", "tiny")
    assert finished.status == 2
    assert "htmtwin setup iverilog" in finished.err
    versions = {tool["name"]: tool["version"] for tool in htmtwin("doctor", "--json").json["tools"]}
    assert (versions["iverilog"], versions["amaranth"]) == (None, "0.5.10")


def test_a_child_and_its_children_end_with_the_block(tmp_path):
    beat = tmp_path / "beat"
    with tools.child_process(["sh", "-c", f"(while :; do : > '{beat}'; sleep 0.02; done) & wait"]):
        while not beat.exists():
            time.sleep(0.01)
    time.sleep(0.1)
    beat.unlink()
    time.sleep(0.3)
    assert not beat.exists()


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = Path(tmp_path, "kept.txt")
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as partial:
        partial.write_text("half of the n")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_tools_stay_out_of_a_path_that_a_shell_would_split(machine, htmtwin, tmp_path, monkeypatch):
    installer(machine, tmp_path, "mamba", "bin/iverilog")
    monkeypatch.setenv("HTMTWIN_TOOLS", str(tmp_path / "my tools"))
    assert "set HTMTWIN_TOOLS" in htmtwin("setup", "iverilog").err
    monkeypatch.delenv("HTMTWIN_TOOLS")
    monkeypatch.setattr("sys.prefix", "/größe/.venv")
    assert tools.tools_folder() == Path("/größe/.venv/htmtwin-tools")
    monkeypatch.setattr("sys.prefix", "/my clone/.venv")
    assert tools.tools_folder() == cache_folder() / "tools"


def test_a_kind_whose_extra_is_missing_names_the_package(monkeypatch):
    monkeypatch.delitem(sys.modules, "htmtwin.compiled", raising=False)
    monkeypatch.setitem(sys.modules, "numba", None)
    with pytest.raises(ModuleNotFoundError, match="numba"):
        _ = lazy("htmtwin.compiled").compiled
