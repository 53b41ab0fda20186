"""Designs from other packages: the two examples as pip installs them, and packages that misbehave."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from htmtwin import entry_points, kinds
from htmtwin.data import load_dataset
from htmtwin.design import load_design, parse_design, presets, with_keys
from htmtwin.errors import InputError
from htmtwin.experiments.variation import score_fast
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.model_file import load_model
from htmtwin.models import train
from htmtwin.own_kinds import BLOCK

ROOT = Path(__file__).parents[1]
ROW_SUMS = ROOT / "examples/own_core/row-sums.yaml"
SMALL = ("--set", "image={height: 6, width: 10, bits: 3}", "--set", "classes=3", "--set", "memory.bits=3")
FEW = ("--train", 6, "--test", 3)


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    """A folder with both examples installed, from copies, so that pip leaves nothing in the checkout."""
    folder = tmp_path_factory.mktemp("examples")
    copies = [shutil.copytree(ROOT / "examples" / name, folder / name) for name in ("own_design", "own_core")]
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "-t", folder / "site", *copies], check=True)
    return folder / "site"


@pytest.fixture
def install(monkeypatch):
    """Makes these folders all that is installed besides the environment, as for a new process."""
    path = list(sys.path)

    def only(*folders):
        monkeypatch.setattr(sys, "path", [*map(str, folders), *path])
        for cached in (entry_points.entries, kinds._kind_of, presets._presets, presets.preset_file):
            cached.cache_clear()
        entry_points.loaded.intersection_update({"htmtwin"})
        for name in [name for name in sys.modules if name.startswith(("k_winners", "row_sums", "other"))]:
            del sys.modules[name]

    yield only
    only()


def package(folder, name="other", source="", kind="mine", presets=()):
    """An installed package, laid out as pip would."""
    files = {
        f"{name}-1.0.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{name}-1.0.dist-info/entry_points.txt": f"[htmtwin.kinds]\n{kind}={name}:KIND\n[htmtwin.presets]\nall={name}",
        f"{name}/__init__.py": source,
        **{f"{name}/{preset}.yaml": f"kind: {kind}" for preset in presets},
    }
    for path, text in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)
    return folder


def edited(examples, folder, file, old, new):
    copy = shutil.copytree(examples, folder / "edited", ignore=shutil.ignore_patterns("__pycache__"))
    text = (copy / file).read_text()
    assert old in text
    (copy / file).write_text(text.replace(old, new))
    return copy


def test_the_example_is_short_and_the_guide_quotes_it_truly():
    files = [path for path in (ROOT / "examples/own_design").rglob("*") if path.suffix in (".py", ".toml", ".yaml")]
    source = "".join(path.read_text("utf-8") for path in files)
    assert source.count("\n") < 200
    quoted = re.findall(r"```(?:python|toml|yaml)\n(.*?)```", (ROOT / "docs/own-design.md").read_text("utf-8"), re.S)
    assert quoted and [line for block in quoted for line in block.splitlines() if line not in source] == []


def test_k_winners_has_known_answers_and_with_one_winner_is_algorithm_1(examples, install):
    install(examples)
    keys = {"image": {"height": 2, "width": 3}, "pooler": {"weights": [[1]], "k": 2}}
    code = build_pipeline(parse_design({"preset": "k-winners", **keys})).match(np.array([[[5, 9, 0], [7, 7, 4]]]))
    assert code["sdr"].tolist() == [[0, 1, 0, 1, 1, 1]]
    one = with_keys(load_design("k-winners"), {"pooler.k": 1, "pooler.min_overlap": 0})
    ours = with_keys(load_design("block-digits"), {"pooler.weights": one.pooler.weights})
    images = np.random.default_rng(0).integers(3, size=(5, 28, 28))
    np.testing.assert_equal(*(build_pipeline(design).match(images) for design in (one, ours)))


@pytest.mark.parametrize(
    ("options", "is_whole"),
    [(("k-winners", *SMALL), True), ((ROW_SUMS, "--set", "image={height: 3, width: 4}", "--corners", 1), False)],
)
def test_an_example_passes_the_check_and_is_reported(htmtwin, examples, install, options, is_whole):
    install(examples)
    done = htmtwin("sim", *options, "--set", "classes=3", *FEW, "--out", "run", "--json")
    assert done.status == 0 and done.json["state_read"] > 0 and done.json["corners"]["short_frames"] > 0
    assert (done.json["skipped"] == []) == is_whole
    assert [name for name in json.loads(Path("run/result.json").read_text())["run"]["versions"] if "htmtwin-" in name]
    assert htmtwin("report", "run").status == 0


@pytest.mark.parametrize(
    ("design", "file", "old", "new", "stage"),
    [
        (("k-winners", *SMALL), "k_winners/core.py", "rival > overlap", "rival >= overlap", "sdr"),
        ((ROW_SUMS,), "row_sums.py", "abs(error))", "error)", "score"),
    ],
)
def test_a_fault_in_the_packages_core_fails(htmtwin, examples, install, tmp_path, design, file, old, new, stage):
    install(edited(examples, tmp_path, file, old, new))
    done = htmtwin("sim", *design, *FEW, "--corners", 1, "--json")
    assert (done.status, done.json["first"]["stage"]) == (1, stage)


def test_a_model_is_trained_and_scored_and_names_its_package_when_that_is_gone(htmtwin, examples, install):
    install(examples)
    assert htmtwin("train", "k-winners", "--train", 200, "--model", "m.htm").status == 0
    assert htmtwin("eval", "m.htm", "--test", 200, "--json").json["accuracy"] > 0.5
    assert htmtwin("golden", "k-winners", *FEW, "--out", "run").status == 0
    assert "the kind 'k-winners' has no circuit" in htmtwin("analog", "k-winners").err
    install()
    missing = "the kind 'k-winners' needs the package 'htmtwin-k-winners', which is not installed"
    assert missing in htmtwin("eval", "m.htm").err
    assert missing in htmtwin("report", "run").out


def test_a_sweep_reuses_scores_only_while_the_packages_source_is_the_same(htmtwin, examples, install, tmp_path):
    def sweep():
        options = ("--vary", "pooler.k=1,3", "--train", 100, "--validate", 100, "--jobs", 1, "--json")
        found = htmtwin("sweep", "k-winners", *options).json
        return found["reused"], [point["accuracy"] for point in found["points"]]

    install(examples)
    reused, first = sweep()
    assert reused == 0 and first[0] != first[1] and sweep() == (2, first)
    install(edited(examples, tmp_path, "k_winners/golden.py", "higher < pooler.k", "higher < 1"))
    assert sweep() == (0, [first[0]] * 2)


def test_a_design_can_be_trained_before_its_core_is_written(htmtwin, examples, install, tmp_path):
    install(edited(examples, tmp_path, "row_sums.py", ", core=RowSumsCore", ""))
    assert (
        htmtwin("train", ROW_SUMS, "--train", 100, "--test", 100, "--model", "m.htm", "--json").json["accuracy"] > 0.3
    )
    assert "the kind 'row-sums' has no core" in htmtwin("verilog", ROW_SUMS).err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('return {"sums": sums}', "return {}", r"RowSumsPipeline.train must give 'sums' as .* \(2, 14\), got none"),
        ('return {"sums": sums}', 'return {"sums": sums / 1}', "got float64 shaped"),
        (">> self.design.rate", "<< 9", "took 'means' outside its state_layout, 0 to 255"),
    ],
)
def test_a_golden_model_that_breaks_its_design_is_told_how(examples, install, tmp_path, old, new, message):
    install(edited(examples, tmp_path, "row_sums.py", old, new))
    with pytest.raises(InputError, match=message):
        build_pipeline(load_design(ROW_SUMS)).train(np.ones((2, 14, 14), int), np.arange(2))


def test_a_broken_package_is_named_and_breaks_no_other_design(htmtwin, examples, install, tmp_path):
    install(package(tmp_path, source="import no_such_module", presets=["mine"]), examples)
    assert [htmtwin("golden", name, *FEW).status for name in ("tiny", "k-winners")] == [0, 0]
    assert "other" not in sys.modules
    done = htmtwin("golden", "mine")
    assert done.status == 2 and "the package 'other' cannot load other:KIND (ModuleNotFoundError" in done.err


def test_no_package_takes_over_anothers_preset_or_kind(htmtwin, examples, install, tmp_path):
    tiny = load_design("tiny")
    install(package(tmp_path, kind="k-winners", presets=["tiny", "k-winners"]), examples)
    assert "'tiny' is htmtwin's own preset, so the one from 'other' is not used" in htmtwin("golden", "tiny", *FEW).err
    assert load_design("tiny") == tiny
    with pytest.raises(InputError, match="each have a preset 'k-winners'; give one's file"):
        load_design("k-winners")
    with pytest.raises(InputError, match="each have a kind 'k-winners'; choose one with the key 'package'"):
        parse_design({"kind": "k-winners"})
    assert parse_design({"kind": "K-Winners", "package": "htmtwin_k_winners"}).pooler.k == 2


def test_a_package_may_give_only_another_core_for_one_of_our_designs(install, tmp_path):
    imports = "from htmtwin.design import BlockDesign\nfrom htmtwin.kinds import Kind\n"
    install(package(tmp_path, source=imports + "KIND = Kind(design=BlockDesign, core=object)"))
    assert [kinds.kind_of(parse_design(keys)).core for keys in ({"kind": "mine"}, {})] == [object, BLOCK.core]


RECOGNIZER_THAT_NEVER_CORRECTS = """
from htmtwin.design import RecognizerDesign
from htmtwin.golden.recognizer.pipeline import RecognizerPipeline
from htmtwin.kinds import Kind

class Frozen(RecognizerPipeline):
    def correct(self, codes, labels):
        pass

KIND = Kind(design=RecognizerDesign, golden=Frozen, core=object)
"""


def test_a_changed_recognizer_is_trained_as_ours_is_but_by_its_own_rule(install, tmp_path):
    install(package(tmp_path, source=RECOGNIZER_THAT_NEVER_CORRECTS))
    designs = (parse_design({"preset": "digits-tiny", **keys}) for keys in ({}, {"kind": "mine"}))
    ours, theirs = (train(design, load_dataset(), 30, calibrate=False)[0].arrays for design in designs)
    assert np.array_equal(ours["codebook"], theirs["codebook"])
    assert ours["counters"].any() and not theirs["counters"].any()


@pytest.mark.parametrize("keys", [{"kind": "other"}, {"kind": "other:KIND"}, {"kind": "other", "package": "other"}])
def test_a_model_file_cannot_have_a_module_imported(install, tmp_path, keys):
    (tmp_path / "other.py").write_text("KIND = None")
    install(tmp_path)
    header = json.dumps({"version": 2, "design": keys, "class_names": ["0"]}).encode()
    np.savez(tmp_path / "m.npz", **{"htmtwin-model.json": np.frombuffer(header, np.uint8)})
    with pytest.raises(InputError, match="package"):
        load_model(tmp_path / "m.npz")
    assert "other" not in sys.modules


def test_a_checkout_works_when_what_pip_noted_of_it_has_no_entry_points(tmp_path):
    (tmp_path / "htmtwin-0.1.0.dist-info").mkdir()
    (tmp_path / "htmtwin-0.1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: htmtwin\nVersion: 0.1.0\n")
    script = (
        "import importlib.metadata as noted; assert not noted.entry_points(group='htmtwin.kinds', name='block')\n"
        "from htmtwin.design import load_design; assert load_design('digits').classes == 10"
    )
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(tmp_path)}, cwd="/", check=True)


COPY_OF_OURS = """
from dataclasses import replace
from htmtwin.design import BlockDesign
from htmtwin.own_kinds import BLOCK
KIND = replace(BLOCK, design=BlockDesign, golden=lambda design: None)
"""


@pytest.mark.parametrize("kind", ["k-winners", "mine"])
def test_no_circuit_of_ours_stands_in_for_another_packages_design(htmtwin, install, examples, tmp_path, kind):
    (tmp_path / "site").mkdir()
    install(examples, package(tmp_path / "site", source=COPY_OF_OURS))
    Path("design.yaml").write_text(f"{{kind: {kind}, memory: {{bits: 3}}}}")
    for command in (["analog", "--export"], ["analog"], ["variation"], ["sim-mixed"]):
        done = htmtwin(*command, "design.yaml")
        assert (done.status, f"the kind '{kind}' has no circuit" in done.err) == (2, True), done.err
    assert not Path("build").exists()
    with pytest.raises(InputError, match="has no circuit"):
        score_fast(load_design("design.yaml"), None)
