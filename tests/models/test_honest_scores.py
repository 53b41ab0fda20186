"""No figure comes from images that were trained on, from the wrong labels or from one class."""

import re

import numpy as np
import pytest
from data_files import sample_digits, write_image_folder

from htmtwin.data import load_dataset
from htmtwin.data.frames import make_workload
from htmtwin.design import load_design, with_keys
from htmtwin.errors import InputError
from htmtwin.models import evaluate, evaluation, model_workload, train

BLOCKS = load_design("block-digits")
IMAGES, LABELS = sample_digits(20)
UNSEEN, UNSEEN_LABELS = sample_digits(10, part="test")


def trained(source, design=BLOCKS):
    return train(design, load_dataset(source), calibrate=False)[0]


def npz(path, train=(IMAGES, LABELS), test=(UNSEEN, UNSEEN_LABELS)):
    np.savez(path, x_train=train[0], y_train=train[1], x_test=test[0], y_test=test[1])
    return path


@pytest.mark.parametrize(("further", "seed"), [(0, 1), (1, 1), (160, 2)])
def test_further_training_under_another_seed_scores_the_same_unseen_images(tmp_path, further, seed):
    write_image_folder(tmp_path, IMAGES, LABELS)
    model = trained(tmp_path)
    workload = model_workload(model, tmp_path, further, None, seed)
    held_out = make_workload(BLOCKS, load_dataset(tmp_path), 0).test.images()
    assert sorted(map(bytes, workload.test.images())) == sorted(map(bytes, held_out))
    assert len(workload.train) == further


def test_a_test_split_is_scored_less_what_was_trained_on(tmp_path, monkeypatch):
    model = trained(npz(tmp_path / "a.npz"))
    mixed = npz(tmp_path / "b.npz", test=(np.r_[UNSEEN, IMAGES[:5]], np.r_[UNSEEN_LABELS, LABELS[:5]]))
    assert len(evaluate(model, mixed).labels) == len(model_workload(model, mixed, 1, None, 0).test) == 100
    copied = npz(tmp_path / "c.npz", test=(IMAGES, LABELS))
    with pytest.raises(InputError, match="trained on every image"):
        evaluate(model, copied)
    assert model_workload(model, copied, 0, None, 0).accuracy(LABELS, 10) is None
    # A few repeats belong to a published split.
    monkeypatch.setattr(evaluation, "MOST_REPEATS", 0.05)
    assert len(evaluate(model, mixed).labels) == 105


def test_numbered_labels_are_names_or_indexes_by_the_models_names_alone(tmp_path):
    def model_named(names):
        some = LABELS > 0
        return trained(npz(tmp_path / "a.npz", *[(IMAGES[some], np.array([*names])[LABELS[some] - 1])] * 2))

    def scored(model, digits, shift):
        some = np.isin(UNSEEN_LABELS, digits)
        return evaluate(model, npz(tmp_path / "b.npz", *[(UNSEEN[some], UNSEEN_LABELS[some] + shift)] * 2)).accuracy

    numbers, letters = model_named("123456789"), model_named("abcdefghi")
    assert scored(numbers, range(1, 9), 0) == scored(letters, range(1, 9), -1) > 0.4
    with pytest.raises(InputError, match="class '0', which the model lacks"):
        scored(numbers, range(1, 10), -1)


@pytest.mark.parametrize(("trained_on", "tested"), [(20, 10), (150, 50)])
def test_a_prefix_of_an_npz_sorted_by_label_becomes_a_stratified_sample(tmp_path, trained_on, tested):
    workload = make_workload(BLOCKS, load_dataset(npz(tmp_path / "a.npz")), trained_on, tested)
    assert np.bincount(workload.train.labels).tolist() == [trained_on // 10] * 10
    assert np.bincount(workload.test.labels).tolist() == [tested // 10] * 10


def test_too_few_glyphs_for_every_class_are_announced(capsys):
    make_workload(BLOCKS, load_dataset(), 20, 4)
    assert "4 test glyph(s) are of only 4 of the 10 classes" in capsys.readouterr().err


def test_a_word_is_spelt_in_the_datas_own_classes(tmp_path):
    write_image_folder(tmp_path, IMAGES[::4], np.array([*"ABCDEFGHIJ"])[LABELS[::4]])
    model = trained(tmp_path, with_keys(load_design("word"), {"classes": 2}))
    assert model.class_names[0] == "ABCDEFGHIJ" == "".join(sorted(model.class_names[1]))
    with pytest.raises(InputError, match="word is 'ABCDEFGHIJ', but sample spells '0123456789'"):
        evaluate(model, "sample")


def test_figures_of_some_classes_say_which(htmtwin, tmp_path):
    def only(*digits):
        train, test = np.isin(LABELS, digits), np.isin(UNSEEN_LABELS, digits)
        return npz(tmp_path / "some.npz", (IMAGES[train], LABELS[train]), (UNSEEN[test], UNSEEN_LABELS[test]))

    first = htmtwin("train", "block-digits", "--data", only(3, 8), "--model", "m.htm").out
    assert "Trained on 40 samples of 2 of the 10 classes (3, 8)" in first and "At risk" not in first
    assert ": 2 classes, 40 training" in htmtwin("data", "show", "some.npz", "--count", 2).out
    scored = htmtwin("eval", "m.htm", "--data", "some.npz").out
    assert "on only 2 of the 10 classes (3, 8)." in scored and re.findall(r"(?m)^(\d) ", scored) == ["3", "8"]

    further = htmtwin("train", "--from", "m.htm", "--data", only(5, 6), "--test", 20, "--model", "m.htm").out
    assert re.search(r"Accuracy +[\d.]+%, on only 2 of the 10 classes \(5, 6\)", further)
    assert "At risk     2 of the 10 classes (3, 8) had no samples" in further
