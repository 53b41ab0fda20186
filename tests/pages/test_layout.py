"""Finding marks, characters and lines, with no model to help."""

import io

import numpy as np
import pytest
from data_files import sample_digits
from PIL import Image, ImageDraw, ImageFilter
from scans import enlarged

from htmtwin.data import load_dataset
from htmtwin.errors import InputError
from htmtwin.experiments.photographs import HARDSHIPS, LAYOUTS, photograph
from htmtwin.pages.boxes import without_boxes
from htmtwin.pages.ink import find_ink
from htmtwin.pages.layout import find_lines, tangled
from htmtwin.pages.marks import find_page

SAMPLE = load_dataset("sample")
IMAGES, _ = sample_digits(1)


def lines_of(image, dotted=False):
    return find_lines(find_page(image).marks, dotted=dotted)


def photographed(ink):
    blurred = np.asarray(Image.fromarray(ink).filter(ImageFilter.GaussianBlur(0.7)))
    return (220 - 0.7 * blurred + np.random.default_rng(0).normal(0, 3, ink.shape)).astype(np.uint8)


@pytest.mark.parametrize(
    ("layout", "hardship"),
    [
        *((layout, "plain") for layout in LAYOUTS),
        *(("lines", each) for each in HARDSHIPS if each in ("shadow", "dim", "loose bars")),
    ],
)
def test_each_line_has_as_many_characters_as_were_written(layout, hardship):
    page = photograph(SAMPLE.test, SAMPLE.class_names, layout, hardship, np.random.default_rng(1))
    found = lines_of(np.asarray(Image.open(io.BytesIO(page.jpeg))))
    assert list(map(len, found)) == list(map(len, page.text.split("\n")))


def test_dots_stay_with_letters_and_stand_alone_among_digits():
    word = np.zeros((60, 150), np.uint8)
    word[24:44, 20:24] = word[15:19, 20:24] = 255  # i
    word[16:44, 40:44] = word[16:20, 47:59] = 255  # a stroke, and its loose top bar
    word[16:44, 75:79] = 255
    word[28:33, 95:100] = word[28:33, 113:118] = 255  # two Farsi zeros
    for dotted in (False, True):
        (line,) = lines_of(255 - word, dotted)
        assert [(mark.box[1], mark.height) for mark in line] == [(20, 29), (40, 28), (75, 28), (95, 5), (113, 5)]


def test_a_point_under_the_top_of_a_seven_is_a_mark_of_its_own():
    page = Image.new("L", (200, 140))
    ImageDraw.Draw(page).line([30, 40, 75, 40, 40, 100], 255, 4)
    ImageDraw.Draw(page).ellipse([66, 94, 72, 100], 255)
    assert [mark.is_dot for mark in lines_of(photographed(np.asarray(page)))[0]] == [False, True]


@pytest.mark.parametrize("side", [28, 90, 300])
@pytest.mark.parametrize("sides", ["tlbr", "tl", "r", "tb"])
def test_a_box_whole_or_cut_by_the_crop_is_no_writing(side, sides):
    ink, inset, width = np.zeros((side, side), np.uint8), side // 14, 1 + side // 70
    near, far = slice(inset, inset + width), slice(-inset - width, -inset)
    along = slice(inset, -inset) if sides == "tlbr" else slice(None)
    for name in sides:
        ink[{"t": (near, along), "b": (far, along), "l": (along, near), "r": (along, far)}[name]] = 255
    assert lines_of(photographed(ink)) == []
    glyph = enlarged(IMAGES[3], 0.8 * side / 28)
    ink[side // 10 :, side // 10 :][: len(glyph), : len(glyph)] |= glyph
    ((mark,),) = lines_of(photographed(ink))
    assert 0.5 * side < mark.size < 0.68 * side


@pytest.mark.parametrize("factor", [1.5, 8])
@pytest.mark.parametrize("digits", ["1", "4", "7", "0", "17", "101"])
def test_straight_strokes_in_a_tight_crop_are_not_taken_for_ruling(digits, factor):
    ink = Image.fromarray(enlarged(np.hstack(IMAGES[list(map(int, digits))]), factor))
    tight = ink.crop(ink.point(lambda level: 255 * (level > 100)).getbbox())
    (line,) = lines_of(255 - np.asarray(tight))
    assert [mark.height > 0.85 * tight.height for mark in line] == [True] * len(digits)


STICKS = {
    "1": [0, 50, 30, 0, 30, 180],
    "4": [50, 0, 0, 120, 100, 120, 70, 120, 70, 50, 70, 180],
    "7": [0, 0, 100, 0, 60, 180],
}


@pytest.mark.parametrize("digits", ["1", "4", "7", "1717", "141"])
def test_digits_drawn_with_a_ruler_are_not_ruling(digits):
    page = Image.new("L", (150 * len(digits) + 80, 260))
    for place, digit in enumerate(digits):
        ImageDraw.Draw(page).line(
            (np.reshape(STICKS[digit], (-1, 2)) + np.array([60 + 150 * place, 40])).ravel().tolist(), 255, 3
        )
    found = find_page(photographed(np.asarray(page)))
    assert (len(found.marks), found.ruling) == (len(digits), [])


def test_a_one_that_reaches_from_rule_to_rule_is_kept():
    ink = np.pad(enlarged(np.hstack(IMAGES[[2, 3, 5, 6]]), 2), ((30, 34), (80, 80)))
    ink[30::56] = ink[31::56] = np.maximum(ink[30::56], 70)
    ink[30:88, 50:54] = 255
    assert list(map(len, lines_of(photographed(ink)))) == [5]


def test_the_sides_of_boxes_that_are_cropped_inside_their_top_and_bottom():
    row = np.hstack(
        [np.pad(enlarged(IMAGES[digit], 3), ((0, 0), (0, 5)), constant_values=255) for digit in (2, 3, 6, 8)]
    )
    assert list(map(len, lines_of(photographed(np.pad(row, ((0, 0), (0, 30)))[6:-4])))) == [4]


def test_rules_that_a_slanted_stroke_ties_together():
    page = Image.new("L", (300, 500))
    for x in range(20, 300, 30):
        ImageDraw.Draw(page).line([x, 0, x, 500], 110, 2)
    for top in (60, 280):
        ImageDraw.Draw(page).line([90, top, 145, top, 105, top + 140], 255, 6)
    assert list(map(len, lines_of(photographed(np.asarray(page))))) == [1, 1]


def test_a_character_between_two_lines_is_in_doubt():
    level, high = (np.pad(np.hstack(IMAGES[[2, 3]]), ((top, 40 - top), (4, 4))) for top in (36, 18))
    assert not tangled(lines_of(255 - enlarged(np.vstack([level, level]), 3)))
    assert tangled(lines_of(255 - enlarged(np.hstack([level, high, level]), 3)))


def test_chalk_on_a_board_and_a_narrow_page_on_a_dark_desk():
    column = photographed(enlarged(np.vstack(IMAGES[2:7]), 2))
    assert list(map(len, lines_of(255 - column))) == [1] * 5
    assert list(map(len, lines_of(np.pad(np.pad(column, 20, mode="edge"), 45, constant_values=30)))) == [1] * 5


def test_blank_paper_has_no_marks_and_a_field_of_specks_is_refused():
    ruled = np.zeros((300, 400), np.uint8)
    ruled[20::40] = 150
    for blank in (photographed(ruled * 0), photographed(ruled), ruled * 0, ruled[:1, :1], ruled[:1] + 255):
        assert find_page(blank).marks == []
    with pytest.raises(InputError, match="past the limit of 5,000"):
        find_page(np.tile(np.pad(np.full((9, 2), 255, np.uint8), 3), (60, 100)))


def test_separate_boxes_go_by_their_shape_and_squarish_zeros_stay():
    boxes, sevens, zeros = (Image.new("L", (700, 300)) for _ in range(3))
    for left in range(100, 600, 100):
        ImageDraw.Draw(boxes).rectangle([left, 100, left + 70, 170], outline=160, width=4)
        ImageDraw.Draw(sevens).line([left + 15, 117, left + 55, 117, left + 30, 169], 255, 6)
        ImageDraw.Draw(zeros).rounded_rectangle([left, 100, left + 50, 170], 20, outline=255, width=8)
    boxes, sevens = (np.asarray(each.rotate(5, Image.Resampling.BILINEAR)) for each in (boxes, sevens))
    left = without_boxes(find_ink(photographed(np.maximum(boxes, sevens))))[0].strength > 0.2
    assert not left[(boxes > 0) & (sevens == 0)].any() and left[sevens == 255].mean() > 0.9
    ink = find_ink(photographed(np.asarray(zeros)))
    assert without_boxes(ink)[1] == []


def test_the_grain_of_a_desk_is_no_writing():
    page = photograph(SAMPLE.train, SAMPLE.class_names, "column", "edge", np.random.default_rng(5))
    assert len(find_page(np.asarray(Image.open(io.BytesIO(page.jpeg)))).marks) == len(page.text.split())
