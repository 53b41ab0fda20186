import importlib.util
import os
import sys

import numba

from htmtwin import tools

SOURCE = "from htmtwin.compiled import compiled\n\n@compiled\ndef twice(x):\n    return 2 * x\n"


def load(folder):
    (folder / "kernels.py").write_text(SOURCE)
    spec = importlib.util.spec_from_file_location("kernels", folder / "kernels.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_loops_run_where_no_folder_is_writable(tmp_path, monkeypatch):
    # Root may write anywhere, so files stand where Numba would make its folders.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    twice = load(tmp_path).twice
    assert twice(4) == 8 and twice.stats.cache_path is None


def test_loops_are_otherwise_kept_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    assert load(tmp_path).twice(4) == 8
    assert list((tmp_path / "__pycache__").glob("*.nbc"))


def test_a_kept_loop_runs_in_a_new_process_without_the_compiler_being_set_up(tmp_path):
    (tmp_path / "kernels.py").write_text(SOURCE)
    program = """if True:
        import sys, kernels, numpy
        print(kernels.twice(numpy.arange(2)), "numba.cpython.cmathimpl" in sys.modules, kernels.twice(len(sys.argv)))
        print(kernels.twice(0.25) if sys.argv[1:] else "")
    """
    environment = {**os.environ, "NUMBA_CACHE_DIR": ""}
    runs = [tools.run([sys.executable, "-c", program, *more], cwd=tmp_path, env=environment) for more in ([], ["x"])]
    assert [run.stdout.split() for run in runs] == [["[0", "2]", "True", "2"], ["[0", "2]", "False", "4", "0.5"]]
