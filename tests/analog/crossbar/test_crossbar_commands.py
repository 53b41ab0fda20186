import csv
import re
from pathlib import Path

import numpy as np
import pytest
from crossbars import SUBCIRCUIT, digits_model, two_tile_model

from htmtwin import workers
from htmtwin.analog.crossbar.loading import load_device
from htmtwin.experiments import crossbar
from htmtwin.models.crossbar import evaluate_on_chip
from htmtwin.sim.circuits.jobs import Finding
from htmtwin.sim.result import CheckResult


@pytest.fixture
def in_process(monkeypatch):
    """Saves starting workers, which the first test of each kind still does."""
    monkeypatch.setattr(workers, "run_jobs", lambda function, jobs, **_: (x for x in enumerate(map(function, jobs))))


@pytest.fixture
def analog(htmtwin):
    two_tile_model().save("two.npz")
    return lambda *more: htmtwin("analog", "--model", "two.npz", "--nominal", "--jobs", 1, "--out", "run", *more)


def test_analog_passes_a_sound_chip_and_leaves_what_the_report_needs(analog):
    done = analog("--device", "rram", "--json")
    assert done.status == 0, done.out
    result = CheckResult.from_dict(done.json)
    assert "to one converter step" in result.verdict
    assert "Skipped: the supply, temperature and process corners." in result.verdict
    assert {part["name"]: part["compared"] > 0 for part in done.json["parts"]} == dict.fromkeys(
        ("every row drawn", "write and verify", "asleep", "images", "clear winners"), True
    )
    costs = done.json["costs"]
    assert 1e-11 < costs["read_joules"] < costs["image_joules"] < 1e-9
    assert 0 < costs["idle_watts"] < 1e-6
    assert costs["image_seconds"] < costs["period_seconds"] < 2 * costs["image_seconds"]
    with np.load("run/readings.npz") as readings:
        assert readings["measured"].shape == (2, 2, 2)
        assert np.abs(readings["measured"] - readings["ideal"]).max() <= readings["tolerance"]
        assert done.json["exact_codes"]["exact"] == np.mean(readings["measured"] == readings["ideal"])
    assert {"inputs.npz", "golden.jsonl", "analog.jsonl"} <= {path.name for path in Path("run").iterdir()}


@pytest.mark.parametrize(
    ("options", "first"),
    [
        (("--fault", "stuck-memristor"), "over a step from the fast model"),
        (("--fault", "swapped-inputs"), "over a step from the fast model"),
        (("--fault", "last-bit-high"), "by more than the comparator's noise explains"),
        (("--fault", "no-convergence"), "ngspice did not finish"),
        (("--set", "stuck_fraction=1", "--test", 6), "the chip loses a clear winner"),
    ],
)
def test_analog_fails_a_faulty_chip(analog, in_process, monkeypatch, options, first):
    monkeypatch.setattr("htmtwin.sim.circuits.crossbar.write_trial", lambda *_: lambda _: Finding([]))  # saves time
    done = analog("--device", "rram", *options)
    assert done.status == 1
    assert first in done.out


def test_a_subcircuit_that_forgets_neither_reads_nor_passes(htmtwin, analog, in_process, monkeypatch):
    monkeypatch.setattr("htmtwin.sim.circuits.crossbar.write_trial", lambda *_: lambda _: Finding([]))  # saves time
    Path("leaky.cir").write_text(SUBCIRCUIT.replace(".ends", "Rleak x 0 1e9\n.ends"))
    digits_model().save("digits.npz")
    found = htmtwin("eval", "digits.npz", "--device", "leaky.cir", "--json").json
    assert (found["accuracy"] < 0.25 < found["golden_accuracy"], found["score_error"] > 0.9) == (True, True)
    # A chip that learned in place is held to its own fast model, which agrees with whatever is left.
    done = analog("--device", "leaky.cir", "--set", "pulses.noise=0", "--test", 1)
    assert (done.status, "the subcircuit forgets" in done.out) == (1, True), done.out


def test_analog_learns_in_place_before_it_checks_a_pulsed_device(analog, in_process):
    done = analog("--device", "hfo2-pulsed", "--test", 1)
    assert done.status == 0, done.out
    assert "agrees with the fast model, to one" in done.out


def test_analog_exports_a_whole_tile(analog):
    assert analog("--device", "rram", "--export").status == 0
    assert (sound := Path("run/netlists/tile.cir").read_text()).count("\nMcell_") == 6 * 2 * 2
    assert analog("--device", "rram", "--export", "--fault", "stuck-memristor").status == 0
    assert Path("run/netlists/tile.cir").read_text() != sound


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("analog", "--device", "rram"), "needs both --model FILE and --device NAME"),
        (("variation", "--model", "two.npz"), "needs both --model FILE and --device NAME"),
        (("analog", "tiny", "--model", "two.npz", "--device", "rram"), "leave out 'tiny'"),
        (("analog", "--model", "two.npz", "--device", "rram", "--columns", 2), "--columns is for the paper's circuit"),
        (("eval", "two.npz", "--device", "rrem"), "did you mean 'rram'"),
        (("eval", "two.npz", "--device", "rram", "--train", 5), "--train is for a device that learns in place"),
        (("eval", "two.npz", "--set", "read_noise=0"), "it needs --device"),
        (
            ("variation", "--model", "two.npz", "--device", "rram", "--vary", "wire_ohms=500"),
            "less than or equal to 20",
        ),
    ],
)
def test_options_that_would_be_ignored_are_refused(htmtwin, arguments, message):
    two_tile_model().save("two.npz")
    done = htmtwin(*arguments)
    assert (done.status, message in done.err) == (2, True), done.err


def test_eval_keeps_its_keys_and_variation_scores_the_same_chips(htmtwin):
    digits_model().save("digits.npz")
    chip = ("--device", "rram", "--set", "stuck_fraction=0.5", "--seed", 4, "--json")
    golden, alone = htmtwin("eval", "digits.npz", "--json").json, htmtwin("eval", "digits.npz", *chip).json
    assert golden.keys() < alone.keys()
    assert alone["accuracy"] < alone["golden_accuracy"] == golden["accuracy"]
    swept = htmtwin(
        "variation", "--model", "digits.npz", *chip, "--runs", 2, "--vary", "stuck_fraction=0,1", "--out", "v"
    )
    given, sound, dead = swept.json["points"]
    assert given["scores"][0]["accuracy"] == alone["accuracy"] != given["scores"][1]["accuracy"]
    assert sound["accuracy"] > given["accuracy"] > dead["accuracy"]
    assert sound["score_error"] < given["scores"][0]["score_error"] == alone["score_error"] < dead["score_error"]
    assert len(list(csv.DictReader(Path("v/variation.csv").read_text().splitlines()))) == 6


def test_variation_shows_the_default_values_that_are_refused(htmtwin, in_process):
    two_tile_model().save("two.npz")
    faint = ("--device", "rram-pulsed", "--set", "read_v=0.1", "--set", "g_min_us=12")
    done = htmtwin("variation", "--model", "two.npz", *faint, "--vary", "converter_bits")
    assert done.status == 0, done.err
    assert "array.converter_bits=6 is refused" in done.out


def test_reproduce_puts_our_simulations_beside_the_published_chips(htmtwin, in_process, monkeypatch):
    monkeypatch.setattr(crossbar, "train", lambda *_, **__: (two_tile_model(), 0))
    done = htmtwin("reproduce", "crossbar", "--data", "sample", "--runs", 1, "--json")
    rows = {row["name"]: row["measured"] for row in done.json["rows"]}
    # This model is too small to read well, so each row is held to the same chip scored alone.
    for row, device in (("programmed on", "rram"), ("learned in place on", "rram-pulsed")):
        _, found, golden = evaluate_on_chip(two_tile_model(), load_device(device))
        assert rows[f"sample: {row} {device}"] == pytest.approx(100 * found.accuracy)
        assert rows["sample: golden model"] == pytest.approx(100 * golden.accuracy)
    assert rows["rram: time for an image"] == pytest.approx(245)
    assert "Ours are simulations" in " ".join(done.json["notes"])
    assert Path(done.json["plot"]).is_file()


def test_reproduce_measures_the_agreement_with_ngspice(htmtwin, in_process):
    done = htmtwin("reproduce", "crossbar-agreement", "--design", "digits-tiny", "--runs", 5, "--json")
    rows = {row["name"]: row["measured"] for row in done.json["rows"]}
    assert (rows["reads"], rows["reads within one converter step"]) == (15, 100)
    assert rows["devices with a code that noise does not explain"] == rows["bounds on bias that are broken"] == 0


def test_the_guides_devices_read_digits(htmtwin):
    guide = (Path(__file__).parents[3] / "docs/try-my-memristor.md").read_text()
    for before, text in re.findall(r"(.*?)^```(?:csv|yaml|spice)\n(.*?)^```", guide, re.MULTILINE | re.DOTALL):
        Path(re.findall(r"`(\w+\.(?:csv|yaml|cir))`", before)[-1]).write_text(text)
    digits_model().save("digits.npz")
    commands = re.findall(r"^htmtwin (eval .*)", guide, re.MULTILINE)
    assert [htmtwin(*command.split(), "--json").json["accuracy"] > 0.93 for command in commands] == [True] * 6
