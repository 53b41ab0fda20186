import numpy as np
import pytest
from data_files import bitmaps, sample_digits, write_image_folder
from scans import LOSSLESS, LOSSY, enlarged, fine_pen, on_paper, save_as
from threadpoolctl import threadpool_info

from htmtwin.data import Split, load_dataset, read_dataset
from htmtwin.data.formats.images import ImageFiles
from htmtwin.data.formats.listing import file_entry
from htmtwin.data.frames import make_workload
from htmtwin.data.paper import remove_paper
from htmtwin.data.preprocess import to_windows
from htmtwin.design import load_design, parse_design, with_keys

IMAGES, LABELS = sample_digits(1)
GLYPHS = with_keys(load_design("digits"), {"preprocess.deskew": False})


def frames(images, style="scan", **preprocess):
    design = with_keys(GLYPHS, {f"preprocess.{key}": value for key, value in preprocess.items()})
    return to_windows(Split(images, np.zeros(len(images), int), style), design)[0]


def likeness(these, those):
    """The lowest correlation between two frames of a pair."""
    return min(np.corrcoef(this.ravel(), that.ravel())[0, 1] for this, that in zip(these, those, strict=True))


def ink_box(frame):
    rows, columns = np.nonzero(frame > 127)
    return rows.min(), columns.min(), rows.max() + 1, columns.max() + 1


@pytest.mark.parametrize("name", [*LOSSLESS, *LOSSY])
def test_a_glyph_gives_the_same_frame_however_it_is_saved(tmp_path, name):
    files = ImageFiles.read([file_entry(save_as(glyph, name, tmp_path / str(i))) for i, glyph in enumerate(IMAGES)])
    if name in LOSSLESS:
        assert np.array_equal(frames(files), frames(IMAGES, "ink"))
    else:
        assert likeness(frames(files), frames(IMAGES, "ink")) > 0.95


@pytest.mark.parametrize("factor", [1, 4])
def test_grey_paper_shading_grain_dust_and_margins_are_removed(factor):
    generator = np.random.default_rng(0)
    scans = [on_paper(enlarged(glyph, factor), generator) for glyph in IMAGES]
    assert likeness(frames(scans), frames(IMAGES, "ink")) > 0.9


@pytest.mark.parametrize("edges", [((5, 0), (7, 0)), 2])
@pytest.mark.parametrize("grain", [0, 4])
def test_a_scanners_dark_edge_or_a_forms_box_is_not_ink(edges, grain):
    scans = np.array(
        [np.pad(230 - 0.8 * np.pad(enlarged(glyph, 3), 10), edges, constant_values=26) for glyph in IMAGES]
    )
    scans = np.clip(scans + np.random.default_rng(0).normal(0, grain, scans.shape), 0, 255).astype(np.uint8)
    assert likeness(frames(scans), frames(IMAGES, "ink")) > 0.95


def test_a_shadow_across_the_page_is_not_ink():
    light = 1 - 0.35 / (1 + np.exp(np.linspace(13, -7, 184)))
    scans = [((220 - 0.5 * np.pad(enlarged(glyph, 3), 50)) * light).astype(np.uint8) for glyph in IMAGES]
    assert likeness(frames(scans), frames(IMAGES, "ink")) > 0.9


def test_a_solid_blot_is_not_a_shadow():
    blot = (np.hypot(*np.mgrid[-50:50, -50:50]) < 30) * np.uint8(255)
    scan = (200 - 0.6 * blot + np.random.default_rng(0).normal(0, 4, blot.shape)).astype(np.uint8)
    assert likeness(frames([scan]), frames([blot], "ink")) > 0.95


def test_a_fine_pen_keeps_its_weight():
    ink = frames([255 - fine_pen(glyph) for glyph in IMAGES]) > 100
    assert ink.sum() > 0.5 * (IMAGES > 100).sum()


def test_a_letters_dot_stays_and_a_speck_goes():
    letter = np.zeros((60, 60), np.uint8)
    letter[25:45, 28:32] = letter[17:20, 28:31] = letter[2, 57] = 255
    assert to_windows(Split([letter], np.zeros(1, int)), GLYPHS)[1].tolist() == [[28, 4]]


@pytest.mark.parametrize(
    ("keys", "box"),
    [
        ({"aspect": "keep", "fill": 0.857}, (2, 11, 26, 17)),
        ({"aspect": "sqrt", "fill": 0.857}, (2, 8, 26, 20)),
        ({"aspect": "stretch", "fill": 1}, (0, 0, 28, 28)),
    ],
)
def test_aspect_and_fill(keys, box):
    bar = np.pad(np.full((40, 10), 255, np.uint8), ((1, 9), (30, 2)))
    assert ink_box(frames([bar], "ink", centre="box", **keys)[0]) == box


def test_the_default_centres_the_mass_where_mnist_does():
    found = frames(bitmaps(IMAGES), "ink").astype(float)
    for axis in (1, 2):
        assert found.sum(axis=axis) @ np.arange(28) / found.sum(axis=(1, 2)) == pytest.approx(14, abs=0.1)


def test_deskew_stands_a_slanted_stroke_upright():
    slanted = (np.abs(np.arange(40) - 10 - np.arange(40)[:, None] / 2) < 2) * np.uint8(255)
    widths = [np.ptp(np.nonzero(frames([slanted], "ink", deskew=deskew)[0] > 127)[1]) for deskew in (False, True)]
    assert widths[0] >= 9
    assert widths[1] <= 2


def test_otsu_splits_the_two_tones_wherever_they_lie():
    picture = np.where(np.arange(784).reshape(28, 28) < 300, 160, 250).astype(np.uint8)
    assert np.array_equal(frames([picture], "picture", binarize=True)[0], (picture == 250) * 255)


def test_blank_images_give_blank_frames():
    assert not frames([np.full((40, 30), tone, np.uint8) for tone in (0, 200, 255)], deskew=True, binarize=True).any()


def save_npz(tmp_path, images):
    labels = np.zeros(len(images), int)
    np.savez(tmp_path / "a.npz", x_train=images, y_train=labels, x_test=images[::-1], y_test=labels)
    return load_dataset(tmp_path / "a.npz")


@pytest.mark.parametrize(("bits", "top"), [(1, 1), (4, 15), (8, 3), (12, 4095), (16, 255), (16, 65535)])
@pytest.mark.parametrize("kind", ["noise", "bright", "dark"])
def test_images_that_fit_a_block_design_go_in_untouched(tmp_path, bits, top, kind):
    noise = np.random.default_rng(0).integers(0, top + 1, (10, 28, 28))
    images = {"noise": noise, "bright": noise * (IMAGES > 0), "dark": top - noise * (IMAGES > 0)}[kind]
    workload = make_workload(parse_design({"image": {"width": 28, "bits": bits}}), save_npz(tmp_path, images), 4, 3)
    assert np.array_equal(workload.train.images(), images[:4])
    assert np.array_equal(workload.test.images(), images[::-1][:3])


def test_mnist_goes_into_words_untouched():
    sample = load_dataset("sample")
    known = {image.tobytes() for image in sample.train.images}
    assert {glyph.tobytes() for glyph in make_workload(load_design("word"), sample, 3, 0).train.glyphs} <= known


def test_deeper_pixels_are_scaled_to_a_block_design(tmp_path):
    workload = make_workload(parse_design({"image": {"width": 28, "bits": 4}}), save_npz(tmp_path, IMAGES))
    assert np.array_equal(workload.train.images(), np.rint(IMAGES / 17))


def test_photographs_are_taken_whole_and_never_inverted(tmp_path):
    generator = np.random.default_rng(0)
    photos = [enlarged(generator.integers(low, low + 128, (7, 7), dtype=np.uint8), 4) for low in (0, 127) * 5]
    for dataset in (save_npz(tmp_path, np.array(photos)), read_dataset(write_image_folder(tmp_path, photos, "a" * 10))):
        assert np.array_equal(to_windows(dataset.train, GLYPHS)[0], photos)


def test_dark_ink_in_arrays_is_turned_bright(tmp_path):
    assert np.array_equal(to_windows(save_npz(tmp_path, 255 - IMAGES).train, GLYPHS)[0], frames(IMAGES, "ink"))


def test_the_paper_is_fitted_on_one_thread(monkeypatch):
    threads, solve = [], np.linalg.solve

    def counting(*system):
        threads.extend(pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"])
        return solve(*system)

    monkeypatch.setattr(np.linalg, "solve", counting)
    remove_paper(np.random.default_rng(0).integers(200, 220, (60, 60)))
    assert set(threads) == {1}


@pytest.mark.parametrize("mixed", [False, True])
def test_a_glyphs_frame_does_not_depend_on_those_prepared_with_it(mixed, monkeypatch):
    monkeypatch.setattr("htmtwin.data.preprocess.BATCH_PIXELS", 7 * 28 * 28)
    monkeypatch.setattr("htmtwin.threads._cores", lambda: 3)
    generator = np.random.default_rng(0)
    # Cut off at the top and the bottom, where they meet their neighbours, and with specks of dust.
    images = np.maximum(sample_digits(4)[0][:, 7:21], 255 * (generator.random((40, 14, 28)) < 0.004)).astype(np.uint8)
    images[3] = 0
    images = (
        [np.tile(image[:, at % 3 :], (1, 1 + at % 5 // 4 * 2)) for at, image in enumerate(images)] if mixed else images
    )
    alone = [frames([image], "ink", deskew=True)[0] for image in images]
    assert np.array_equal(frames(images, "ink", deskew=True), alone)
    assert [at for at, frame in enumerate(alone) if not frame.any()] == [3]
