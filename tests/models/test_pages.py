"""Reading pages, `?` and calibrated confidence."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from data_files import sample_digits
from PIL import Image, ImageDraw, ImageFilter
from scans import enlarged

from htmtwin.data import Dataset, Split, load_dataset
from htmtwin.design import load_design, with_keys
from htmtwin.experiments.pages import confidence_rows, edits
from htmtwin.experiments.photographs import LAYOUTS, STRAY_MARKS, photograph
from htmtwin.kinds import kind_of, own_kinds
from htmtwin.model_file import load_model
from htmtwin.models import read_files, train, train_further
from htmtwin.models.calibration import judge

SAMPLE = load_dataset("sample")
UNSEEN, _ = sample_digits(3, part="test")


@pytest.fixture(scope="module")
def model(mnist_model):
    return load_model(mnist_model)


def mark(*points, width=2):
    image = Image.new("L", (28, 28))
    ImageDraw.Draw(image).line(points, 255, width)
    return np.asarray(image)


GLYPHS = {str(digit): UNSEEN[3 * digit] for digit in range(10)} | {
    ".": mark(12, 21, 14, 21, width=3)[:, 8:20],
    "·": mark(12, 14, 15, 14, width=4)[:, 6:22],
    ",": mark(15, 20, 12, 27)[:, 8:20],
    "-": mark(8, 14, 20, 14),
    "+": mark(6, 14, 22, 14) | mark(14, 6, 14, 22),
}


def written(path, *lines, turn=0):
    rows = [np.hstack([GLYPHS[each] for each in line]) for line in lines]
    page = np.vstack([np.pad(row, ((6, 6), (10, 260 - row.shape[1]))) for row in rows])
    image = Image.fromarray(enlarged(page, 2)).rotate(turn, Image.Resampling.BILINEAR, expand=True)
    image.point(lambda level: 230 - 0.8 * level).save(path)
    return path


def read(model, path):
    return read_files(model, [path])[0]


def test_photographed_pages_are_read_and_none_is_misread_in_silence(model, tmp_path):
    wrong = total = 0
    for number, layout in enumerate(LAYOUTS):
        hardship = ("plain", "shadow", "edge", "dim")[number % 4]
        page = photograph(SAMPLE.test, SAMPLE.class_names, layout, hardship, np.random.default_rng(number))
        (tmp_path / "page.jpg").write_bytes(page.jpeg)
        reading = read(model, tmp_path / "page.jpg")
        assert edits(page.text, reading.text) < 2 or "?" in reading.text or reading.confidence < 0.5
        wrong, total = wrong + edits(page.text, reading.text), total + len(page.text)
    assert wrong < 0.1 * total


def test_predict_gives_each_characters_line_and_draws_the_boxes(htmtwin, mnist_model, tmp_path):
    page = written(tmp_path / "page.png", "2017", "-40")
    (found,) = htmtwin("predict", mnist_model, page, "--draw", ".", "--json").json["predictions"]
    assert found["text"] == "2017\n?40"
    assert [character["line"] for character in found["characters"]] == [0, 0, 0, 0, 1, 1, 1]
    with Image.open(found["picture"]) as picture:
        left, top, _, bottom = np.multiply(found["characters"][4]["box"], picture.size * 2)
        assert picture.getpixel((left, (top + bottom) / 2)) == (255, 0, 0)
    assert "\n  ?40  (confidence: ? " in htmtwin("predict", mnist_model, page).out
    Path("page-read.png").write_text("mine")
    assert htmtwin("predict", mnist_model, page, "--draw", ".").status == 2


@pytest.mark.parametrize("text", ["27.40", "27,40", "-407", "2+2", "-", "40."])
def test_a_mark_that_is_no_class_is_neither_dropped_nor_named(model, tmp_path, text):
    reading = read(model, written(tmp_path / "a.png", text))
    assert reading.text == "".join(each if each.isdigit() else "?" for each in text)
    assert reading.confidence < 0.5


@pytest.mark.parametrize("stray", STRAY_MARKS)
def test_stray_marks_in_photographs_are_flagged(model, tmp_path, stray):
    flagged = 0
    for seed in range(4):
        page = photograph(SAMPLE.test, SAMPLE.class_names, "line", stray, np.random.default_rng(seed))
        (tmp_path / "page.jpg").write_bytes(page.jpeg)
        flagged += read(model, tmp_path / "page.jpg").text[2] == "?"
    assert flagged >= 3


@pytest.mark.parametrize("turn", [90, -90, 180, 25])
def test_a_turned_page_is_read(model, tmp_path, turn):
    reading = read(model, written(tmp_path / "a.png", "27407", "74217", turn=turn))
    assert reading.text == "27407\n74217"
    assert abs((reading.turned + turn + 180) % 360 - 180) <= 3


def test_a_bold_character_in_a_shadow_is_not_dropped(model, tmp_path):
    column = np.vstack([np.pad(enlarged(GLYPHS[each], 3), 20) for each in "027"])
    column[:124] = np.asarray(Image.fromarray(column[:124]).filter(ImageFilter.MaxFilter(5)))
    light = np.where(np.arange(len(column)) < 124, 0.45, 1)[:, None]
    Image.fromarray(((230 - 0.8 * column) * light).astype(np.uint8)).save(tmp_path / "a.png")
    assert read(model, tmp_path / "a.png").text == "0\n2\n7"


def test_a_sideways_page_that_reads_both_ways_is_flagged(model, tmp_path):
    assert read(model, written(tmp_path / "a.png", "10011", turn=90)).confidence < 0.6


def test_a_dot_is_a_character_where_a_class_is_one(tmp_path):
    images, labels = sample_digits(40, [0, 1, 2, 7])
    generator = np.random.default_rng(0)
    for image in images[:40]:
        image[:] = mark(12, 14, *generator.integers((14, 13), (17, 16)).tolist(), width=int(generator.integers(3, 6)))
    glyphs = Split(images, np.unique(labels, return_inverse=True)[1])
    design = with_keys(load_design("digits"), {"training.epochs": 4})
    farsi, _ = train(design, Dataset("dots", glyphs, glyphs, tuple("۰۱۲۷")))
    assert read(farsi, written(tmp_path / "a.png", "2···", "1·7")).text == "۲۰۰۰\n۱۰۷"


def test_confidence_on_unseen_digits_means_what_it_says(model):
    right, unknown, *_, surest = (row.measured for row in confidence_rows(model, SAMPLE))
    assert unknown < 1.5
    assert surest >= 99
    assert 100 * judge(model, SAMPLE.test).answers.confidence.mean() == pytest.approx(right, abs=5)


SMALL_PRESETS = [
    "block-digits",
    "digits-tiny",
    "digits-continual-tiny",
    "digits-raw-tiny",
    "hierarchy-tiny",
    "hierarchy-paper",
]


def test_the_small_presets_cover_every_kind_that_reads_pictures():
    covered = [kind_of(load_design(name)) for name in SMALL_PRESETS]
    assert [kind for kind in own_kinds() if kind not in covered] == [kind_of(load_design("sequence"))]


@pytest.mark.parametrize("preset", SMALL_PRESETS)
def test_every_kind_is_calibrated_and_learns_the_same_bits(preset, tmp_path):
    glyphs = Split(*sample_digits(20, range(3)))
    dataset = Dataset("three digits", glyphs, glyphs, tuple("012"))
    calibrated, bare = (train(load_design(preset), dataset, calibrate=calibrate)[0] for calibrate in (True, False))
    assert all(np.array_equal(values, calibrated.arrays[name]) for name, values in bare.arrays.items())
    calibrated = load_model(calibrated.save(tmp_path / "model"))
    assert calibrated.calibration.held_out == 21
    text = read(calibrated, written(tmp_path / "a.png", "0+1", "2.0")).text
    assert [each == "?" for each in text] == [False, True, False, False, False, True, False]


def test_a_class_that_is_learned_later_is_no_longer_unknown():
    early, late = (Split(*sample_digits(40, classes)) for classes in ([0, 1], [4]))
    names, fours = tuple("0123456789"), Split(*sample_digits(20, [4], "test"))
    first, _ = train(load_design("block-digits"), Dataset("early", early, early, names))
    second, _ = train_further(first, Dataset("late", late, late, names))
    assert judge(first, fours).unknown.mean() > 0.5
    assert judge(second, fours).unknown.mean() < 0.2
    assert judge(second, Split(*sample_digits(20, [0, 1], "test"))).unknown.mean() < 0.2


def test_a_model_of_version_1_opens_and_reads_pages(model, tmp_path, capsys):
    with np.load(replace(model, calibration=None, shapes=None).save(tmp_path / "old")) as stored:
        arrays = dict(stored)
    header = json.loads(arrays["htmtwin-model.json"].tobytes()) | {"version": 1}
    del header["calibration"]
    np.savez(
        tmp_path / "old.npz", **arrays | {"htmtwin-model.json": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    )
    assert read(load_model(tmp_path / "old.npz"), written(tmp_path / "a.png", "27.40", "-17")).text == "27?40\n?17"
    assert "not calibrated" in capsys.readouterr().err


def test_dividers_that_meet_no_rule_are_not_read_as_ones(model, tmp_path):
    page = Image.new("L", (520, 260))
    for at, digit in enumerate("2035"):
        page.paste(Image.fromarray(enlarged(GLYPHS[digit], 2)), (75 + 100 * at, 100))
        ImageDraw.Draw(page).line([55 + 100 * at, 90, 55 + 100 * at, 165], 255, 4)
    page.point(lambda level: 230 - 0.8 * level).save(tmp_path / "comb.png")
    reading = read(model, tmp_path / "comb.png")
    assert reading.text == "2035" and reading.confidence < 0.5


def inked(text, tones=(), scale=3):
    """A line's ink from 0 to 1. `tones` has the darkness of the first characters."""
    glyphs = [GLYPHS[each] / 255 * tone for each, tone in zip(text, [*tones, *[1] * len(text)], strict=False)]
    return np.pad(enlarged((255 * np.hstack(glyphs)).astype(np.uint8), scale) / 255, 50)


def read_ink(model, path, ink, **options):
    Image.fromarray((235 - 200 * ink).astype(np.uint8)).save(path)
    return read_files(model, [path], **options)[0]


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize("tones", [(0.15,), (1, 1, 0.25), (1, 1, 1, 0.4)])
def test_a_pale_digit_beside_dark_ones_is_read(model, tmp_path, name, tones):
    assert read_ink(model, tmp_path / name, inked("4072", tones)).text == "4072"


@pytest.mark.parametrize(
    ("place", "tone", "text"),
    [
        (np.s_[128:132, 216:220], 1, "27?40"),  # a fine point under the line
        (np.s_[116:122, 215:221], 0.35, "27?40"),  # a grey one
        (np.s_[92:94, 20:52], 1, "?2740"),  # a fine minus sign
        (np.s_[92:94, 20:52], 0.3, "?2740"),
        (np.s_[92:96, :40], 1, "?2740"),  # one that the side of the image cuts
    ],
)
def test_a_light_mark_in_a_line_is_unknown(model, tmp_path, place, tone, text):
    ink = inked("2740")
    assert read_ink(model, tmp_path / "a.png", ink).confidence > 0.5
    ink[place] = tone
    assert read_ink(model, tmp_path / "a.png", ink).text == text


def test_unread_ink_far_from_the_line_lowers_the_confidence_and_dust_does_not(model, tmp_path):
    ink = np.pad(inked("2740"), ((0, 200), (0, 0)))
    ink[300:304, 100:104] = 1
    assert read_ink(model, tmp_path / "a.png", ink).confidence > 0.5
    ink[260:344, 250:334] = 0.3 * enlarged(GLYPHS["+"], 3) / 255
    reading = read_ink(model, tmp_path / "a.png", ink)
    assert reading.text == "2740" and reading.confidence < 0.5
    assert [character.beside_unread for character in reading.characters].count(True) == 1


def test_touching_digits_that_the_image_cuts_are_not_dropped(model, tmp_path):
    ink = inked("0027")
    ink[88:94, 100:170] = 1
    ink[116:119] = np.maximum(ink[116:119], 0.6)
    reading = read_ink(model, tmp_path / "a.png", ink[:, 78:])
    assert reading.text == "?27" and reading.confidence < 0.5


def test_a_one_that_is_taken_for_ruling_lowers_the_confidence(model, tmp_path):
    ink = inked("207")[56:130, 50:340]
    ink[:, 270:277] = 1
    reading = read_ink(model, tmp_path / "a.png", ink)
    assert reading.text == "207" and reading.confidence < 0.5


def test_a_digit_that_touches_the_last_side_of_a_form_is_read(model, tmp_path):
    ink = np.pad(inked("02")[:, :-66], ((0, 0), (500, 0)))
    ink[40:46] = ink[138:144] = 1
    for right in range(ink.shape[1], 6, -74):
        ink[40:144, right - 6 : right] = 1
    assert read_ink(model, tmp_path / "a.png", ink).text == "02"


def test_a_point_beside_one_small_glyph_is_not_dropped(model, tmp_path):
    ink = inked("7", scale=2)[20:-20, 20:-20]
    ink[76:80, 16:20] = 0.4
    assert read_ink(model, tmp_path / "a.png", ink).text == "?7"
    assert read_ink(model, tmp_path / "a.png", ink, split=False).confidence < 0.5


def test_a_model_of_words_is_unsure_beside_unread_ink(tmp_path):
    words, _ = train(load_design("word-paper"), SAMPLE, 20)
    ink = inked("0123456789", scale=2)
    clean = read_ink(words, tmp_path / "a.png", ink)
    ink[92:97, 160:165] = 0.4
    assert read_ink(words, tmp_path / "a.png", ink).confidence == pytest.approx(0.45 * clean.confidence)
