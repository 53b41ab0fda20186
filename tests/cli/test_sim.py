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
