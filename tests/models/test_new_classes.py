"""`train --from` with classes that the model lacks, and without some that it has."""

import numpy as np
import pytest
from data_files import sample_digits, write_image_folder

from htmtwin.model_file import load_model
from htmtwin.models import evaluate, hardware_workload, model_from_hardware

NAMES = np.array(["zero", "one", "two", "three", "four"])


def folder(path, digits, part="train"):
    images, labels = sample_digits(8, digits, part)
    return write_image_folder(path, images, NAMES[labels])


@pytest.mark.parametrize(
    ("design", "later"), [("digits-raw-continual", [4]), ("block-digits", [4]), ("digits", [0, 1, 4])]
)
def test_a_new_class_is_learned_and_the_others_are_kept(design, later, htmtwin, tmp_path):
    htmtwin("train", design, "--data", folder(tmp_path / "early", [0, 1]), "--model", "a")
    for _ in range(2):  # the second time over the model that has grown
        done = htmtwin("train", design, "--from", "a", "--data", folder(tmp_path / "late", later), "--model", "b")
        assert done.status == 0, done.err
    assert "(four)" in done.out and ("At risk" in done.out) == (design == "block-digits")
    found = evaluate(load_model("b"), folder(tmp_path / "unseen", [0, 1, 4], "test"))
    assert found.class_names[:3] == ("one", "zero", "four") and min(found.class_accuracy[:3]) >= 0.5


def test_classes_past_the_designs_number_are_refused_and_hardware_takes_the_others(htmtwin, tmp_path):
    htmtwin("train", "digits-continual-tiny", "--data", folder(tmp_path / "first", [0]), "--model", "a")
    done = htmtwin("train", "--from", "a", "--data", folder(tmp_path / "many", [1, 2, 3]), "--model", "b")
    assert done.status == 2 and "has room for 2 more; train from the start with --set classes=4" in done.err
    model, more = load_model("a"), folder(tmp_path / "more", [3, 4])
    workload = hardware_workload(model.design, model, more, 10, 0)
    assert workload.class_names == model_from_hardware(model, model, more).class_names == ("zero", "four", "three")
    assert set(workload.train.labels) == {1, 2}


def test_a_corrective_model_is_not_made_to_forget_by_default(htmtwin, tmp_path):
    htmtwin("train", "digits-raw-tiny", "--data", folder(tmp_path / "early", [0, 1]), "--model", "a")
    before = (tmp_path / "a").read_bytes()
    further = "train", "--from", "a", "--data", folder(tmp_path / "late", [1, 4]), "--model", "a"
    done = htmtwin(*further)
    assert done.status == 2 and "(zero)" in done.err and "the preset digits-raw-continual" in done.err
    assert (tmp_path / "a").read_bytes() == before
    assert "At risk     1 of the 3 classes (zero)" in htmtwin(*further, "--allow-forgetting").out
