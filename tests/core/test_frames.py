import numpy as np
import pytest

from htmtwin.data import load_dataset
from htmtwin.data.frames import make_workload
from htmtwin.data.words import misspell, spellings
from htmtwin.design import load_design, parse_design
from htmtwin.errors import InputError


def spelled(words, split):
    """Read words back by finding each glyph in the split that it must have come from."""
    label_of = {image.tobytes(): label for image, label in zip(split.images, split.labels, strict=True)}
    glyphs = words.astype(np.uint8).reshape(len(words), 28, 10, 28).swapaxes(1, 2)
    return np.array([[label_of[glyph.tobytes()] for glyph in word] for word in glyphs])


def test_words_are_the_papers():
    sample = load_dataset()
    workload = make_workload(load_design("word"), sample, 100, 360)
    assert (spelled(workload.train.images(), sample.train) == np.arange(10)).all()
    wrong = spelled(workload.test.images(), sample.test) != np.arange(10)
    assert wrong.sum(axis=1).tolist() == workload.test.errors.tolist()
    assert np.bincount(workload.test.errors).tolist() == [60] * 6


def test_errors_fall_on_every_position_and_digit_alike():
    words = spellings(1).repeat(9000, axis=0)
    wrong = misspell(words, np.ones(9000, dtype=int), np.random.default_rng(0))
    _, position = np.nonzero(wrong != words)
    pairs = np.unique(position * 10 + wrong[wrong != words], return_counts=True)[1]
    assert len(pairs) == 90
    assert 60 < pairs.min() <= pairs.max() < 140


def test_classes_have_different_words():
    assert len(np.unique(spellings(500), axis=0)) == 500


def test_the_seed_decides_the_frames():
    first, again, other = (make_workload(load_design("word"), load_dataset(), 3, 3, seed) for seed in (1, 1, 2))
    assert np.array_equal(first.test.images(), again.test.images())
    assert not np.array_equal(first.test.images(), other.test.images())


def test_a_sample_of_glyphs_is_stratified():
    workload = make_workload(load_design("block-digits"), load_dataset(), 30, 20)
    assert np.bincount(workload.train.labels).tolist() == [3] * 10
    assert np.bincount(workload.test.labels).tolist() == [2] * 10


@pytest.fixture
def npz(tmp_path):
    images = np.random.default_rng(0).integers(4096, size=(6, 3, 30))
    np.savez(tmp_path / "own.npz", x_train=images, y_train=[2, 0, 2, 2, 0, 0], x_test=images[::-1], y_test=[0] * 6)
    return images, load_dataset(tmp_path / "own.npz")


def test_an_npz_that_fits_goes_in_untouched_and_in_order(npz):
    images, dataset = npz
    design = parse_design({"image": {"height": 3, "width": 30, "bits": 12}, "classes": 3})
    workload = make_workload(design, dataset, 4, None)
    assert np.array_equal(workload.train.images(), images[:4])
    assert np.array_equal(workload.test.images(), images[::-1])
    assert workload.train.labels.tolist() == [2, 0, 2, 2]


def test_a_label_past_the_classes_is_refused(npz):
    with pytest.raises(InputError, match="classes: 3"):
        make_workload(parse_design({"image": {"height": 3, "width": 30, "bits": 12}, "classes": 2}), npz[1])


@pytest.mark.parametrize(("train", "test", "message"), [(0, 0, "no frames"), (10**9, 1, "0 to 10,000,000")])
def test_counts_out_of_range_are_refused(train, test, message):
    with pytest.raises(InputError, match=message):
        make_workload(load_design("word"), load_dataset(), train, test)


@pytest.mark.parametrize(("around", "more"), [(0, [2]), (9, [7, 8, 9]), (15, [13, 14, 15, 16, 17]), (19, [17, 18, 19])])
def test_the_preview_keeps_the_frames_around_a_mismatch(around, more, tmp_path, monkeypatch):
    monkeypatch.setattr("htmtwin.data.frames.PREVIEW_PIXELS", 2 * 81)
    workload = make_workload(load_design("tiny"), load_dataset(), 10, 10)
    workload.save_preview(tmp_path / "inputs.npz", around)
    with np.load(tmp_path / "inputs.npz") as kept:
        assert kept["frames"].tolist() == sorted([0, 1, 10, 11, *more])
        everything = np.concatenate([workload.train.images(), workload.test.images()])
        assert np.array_equal(kept["images"], everything[kept["frames"]])
