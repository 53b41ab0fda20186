import numpy as np
import pytest

from htmtwin.data import load_dataset
from htmtwin.model_file import load_model


def test_a_state_saved_from_hardware_is_trains_and_knows_its_training_images(htmtwin, tmp_path):
    sample = load_dataset().train
    chosen = np.flatnonzero(sample.labels < 3)[::30]
    np.savez(tmp_path / "one-piece.npz", x=sample.images[chosen], y=sample.labels[chosen])
    data = ("--data", "one-piece.npz")
    simulated = htmtwin("sim", "tiny", *data, "--corners", 0, "--save-model", "chip.htm", "--json").json
    assert htmtwin("train", "tiny", *data, "--model", "software.htm").status == 0
    chip, software = (load_model(name).arrays["counters"] for name in ("chip.htm", "software.htm"))
    assert np.array_equal(chip, software)

    scored = htmtwin("eval", "chip.htm", *data, "--json").json
    assert scored["samples"] == np.sum(simulated["confusion"]) < len(chosen) / 2
    assert scored["accuracy"] == pytest.approx(simulated["accuracy"])


def test_a_recognizer_saved_from_hardware_is_by_default_the_one_that_train_gives(htmtwin, tmp_path):
    sample = load_dataset().train
    chosen = np.flatnonzero(sample.labels < 3)[::60]
    np.savez(tmp_path / "few.npz", x=sample.images[chosen], y=sample.labels[chosen])
    common = ("digits-tiny", "--set", "training.epochs=2", "--data", "few.npz")
    assert htmtwin("train", *common, "--model", "software.htm").status == 0
    software = load_model("software.htm").arrays["counters"]
    for options, same in (((), True), (("--no-as-train",), False)):
        saving = "--simulator", "fast", "--corners", 0, "--save-model", "chip.htm"
        assert htmtwin("sim", *common, *saving, *options).status == 0
        assert np.array_equal(load_model("chip.htm").arrays["counters"], software) == same
