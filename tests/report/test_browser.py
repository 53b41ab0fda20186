"""The page in a headless browser, at a laptop's size and a phone's."""

import io

import numpy as np
import pytest
from browser import executable
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from reports import edit_trace, read_records, write_analog, write_result, write_sim
from tampering import tampered_verilog

from htmtwin.design import load_design, with_keys
from htmtwin.report.page import write_report
from htmtwin.trace import Record, write_trace

LAPTOP = {"viewport": {"width": 1366, "height": 768}}
PHONE = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}
FIRST_BLUE, MARK_RED = (8, 145, 178), (226, 35, 60)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable())


@pytest.fixture
def opened(browser):
    """Open the report of a folder. A script's error or a request for anything else fails the test."""
    contexts, troubles = [], []

    def open_report(folder, device=LAPTOP, ending="", **settings):
        contexts.append(browser.new_context(**device, **settings))
        page, address = contexts[-1].new_page(), write_report(folder).page.as_uri()
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("request", lambda request: request.url.startswith((address, "data:")) or troubles.append(request.url))
        page.goto(address + ending)
        page.wait_for_selector("#stages[data-frame]", state="attached")
        return page

    yield open_report
    for context in contexts:
        context.close()
    assert troubles == []


def failing_word(folder):
    """Frame 4's code differs at row 9, column 70, and again further on."""
    run = write_sim(folder / "run", "word", 3, 3, passed=False, mismatches=5)
    code = read_records(run / "golden.jsonl")[4, "sdr"]
    flipped = [bit ^ (index in (9 * 140 + 70, 12 * 140 + 130)) for index, bit in enumerate(code)]
    edit_trace(run / "hardware.jsonl", {(4, "sdr"): flipped})
    return code


def on_screen(page, locator):
    box, size = locator.bounding_box(), page.viewport_size
    return min(box["x"], box["y"]) >= 0 and all(
        box[a] + box[b] <= size[b] for a, b in (("x", "width"), ("y", "height"))
    )


def cell_centre(canvas, shape, row, column):
    """It scrolls there first, since a scroll event comes a frame late and hides the probe."""
    canvas.scroll_into_view_if_needed()
    canvas.evaluate("() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    box = canvas.bounding_box()
    return {"x": (column + 0.5) * box["width"] / shape[1], "y": (row + 0.5) * box["height"] / shape[0]}


def pixels(locator):
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB")).astype(int)


def where(image, colour):
    return np.argwhere(np.abs(image - colour).max(axis=2) < 12) / image.shape[:2]


@pytest.mark.parametrize("device", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_it_opens_on_the_first_differing_cell(opened, tmp_path, device):
    bit = failing_word(tmp_path)[9 * 140 + 70]
    page = opened(tmp_path, device)
    first = page.locator("#first")
    expect(first).to_contain_text("First difference: Code (sdr), row 9, column 70")
    expect(first).to_contain_text(f"Golden gives {bit}, and hardware gives {1 - bit}.")
    expect(page.locator("#caption")).to_contain_text("Frame 4")
    expect(page.locator("#notes")).to_contain_text("The run counts 5 mismatch(es), and these frames hold 2. It also")
    assert on_screen(page, page.locator("#verdict h1")) and page.evaluate("scrollY") == 0
    assert device is PHONE or on_screen(page, first)
    assert page.evaluate("document.documentElement.scrollWidth") <= device["viewport"]["width"]
    hardware = page.locator("[data-stage=sdr] canvas").nth(1)
    image = pixels(hardware)
    assert on_screen(page, hardware) and on_screen(page, page.locator("nav .failed", has_text="FAIL"))
    assert np.median(where(image, FIRST_BLUE), axis=0) == pytest.approx((9.5 / 14, 70.5 / 140), abs=0.04)
    assert where(image, MARK_RED)[:, 1].max() == pytest.approx(130.5 / 140, abs=0.04)


@pytest.mark.parametrize("device", [LAPTOP, PHONE], ids=["pointer", "tap"])
def test_a_cell_shows_its_value_in_every_model_at_the_pointer(opened, tmp_path, device):
    write_analog(tmp_path)
    overlap = read_records(tmp_path / "sim/golden.jsonl")[2, "overlap"]
    page = opened(tmp_path, device)
    canvas, shape = page.locator("[data-stage=overlap] canvas").first, load_design("tiny-circuit").column_shape
    (canvas.tap if device is PHONE else canvas.hover)(position=cell_centre(canvas, shape, 3, 1))
    value = f"{overlap[3 * shape[1] + 1]} grey levels"
    lines = [
        "Overlaps, row 3, column 1",
        f"Golden{value}",
        f"Hardware{value}",
        "Analog tile0.011 V, ideal 0 V",
    ]
    expect(page.locator("#probe > *")).to_have_text(lines)
    assert on_screen(page, page.locator("#probe"))
    (canvas.tap if device is PHONE else canvas.hover)(position=cell_centre(canvas, shape, 0, 0))
    expect(page.locator("#probe")).to_contain_text("outside the tile")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#probe")).to_be_hidden()
    page.check("#zoom")
    expect(page.locator("#caption")).to_contain_text("Only the tile is shown: rows 4 to 7, columns 0 to 3")


def test_a_corner_case_that_fails_is_shown_with_its_replay(opened, htmtwin, tmp_path):
    deaf = {"m_axis_tuser": "real_m_axis_tuser & 4'b1011"}
    verilog = tampered_verilog(load_design("tiny"), tmp_path / "own.v", deaf)
    result = htmtwin("sim", "tiny", "--verilog", verilog, "--train", 3, "--test", 2, "--json").json
    assert result["failed_in"] == "the corner cases"
    page = opened(tmp_path / "build")
    expect(page.locator("#caption")).to_contain_text(f"Frame {result['first']['frame']},")
    assert result["first"]["frame"] != result["failure"]["frame"]
    expect(page.locator("#verdict")).to_contain_text("Of 1 run, 1 failed.")
    expect(page.locator(".lane .badge")).to_have_text("differs")
    notes = page.locator("#notes").inner_text()
    assert all(
        part in notes for part in ("too-long", result["failure"]["replay"], f"{result['failure']['time_ns']} ns")
    )
    assert "--frames" not in page.inner_text("body")
    assert "The corner cases stopped at the failure" in page.inner_text("body")
    page.select_option("#group", label="sim/tiny")
    expect(page.locator("#caption")).to_contain_text("The failure is in none of these frames")
    page.fill("#number", "170")
    page.press("#number", "Enter")
    expect(page.locator("#caption")).to_have_text("The traces have no frame 170.")


def test_a_tiles_score_says_that_it_is_not_the_frames(opened, tmp_path):
    run = write_analog(tmp_path)
    tile = with_keys(load_design("tiny-circuit"), {"image.height": 4, "image.width": 4, "hardware.lanes": 1})
    for name in ("golden", "analog"):
        with write_trace(run / f"{name}.jsonl", tile, ["score"]) as writer:
            writer.write([Record(8, "score", [1, 2, 3])])
    page = opened(tmp_path, ending="#frame=8")
    expect(page.locator("[data-stage=score] .cell").first).to_contain_text("of the whole frame")
    chip = page.locator("[data-stage=score] .chips span").first
    chip.hover(position=cell_centre(chip, (1, 1), 0, 0))
    expect(page.locator("#probe > *").last).to_have_text("Analog tile1 bits that differ, of the tile alone")


def test_it_opens_on_a_training_frame_that_failed_and_has_no_record(opened, htmtwin, tmp_path):
    """The count of clamped counters is wrong, and so, much later, is every score."""
    wrong = {"m_axis_tdata": "real_m_axis_tdata ^ (results > 1)"}
    count = "integer results = 0; always @(posedge clk) if (m_axis_tvalid && m_axis_tready) results <= results + 1;"
    verilog = tampered_verilog(load_design("tiny"), tmp_path / "own.v", wrong, count)
    options = ("--stages", "score", "winner", "--train", 5, "--test", 2, "--simulator", "icarus", "--json")
    assert htmtwin("sim", "tiny", "--verilog", verilog, *options).json["first"]["frame"] == 2
    page = opened(tmp_path / "build")
    expect(page.locator("#caption")).to_contain_text("Frame 2, a training frame")
    expect(page.locator("#first")).to_contain_text("saturations")
    expect(page.locator("#first")).to_contain_text("expected 0, actual 1")


def test_an_unknown_bit_is_one_mismatch_and_what_follows_it_is_not_reached(opened, htmtwin, tmp_path):
    unknown = {"trace_sdr_data": "frames == 2 ? 'bx : real_trace_sdr_data"}
    count = "integer frames = 0; always @(posedge clk) if (!rst && trace_sdr_done) frames <= frames + 1;"
    verilog = tampered_verilog(load_design("tiny"), tmp_path / "own.v", unknown, count)
    result = htmtwin("sim", "tiny", "--verilog", verilog, "--train", 6, "--test", 2, "--simulator", "icarus", "--json")
    assert (result.json["mismatches"], result.json["first"]["frame"]) == (1, 2)
    page = opened(tmp_path / "build")
    expect(page.locator("#caption")).to_contain_text("Frame 2,")
    expect(page.locator("#first")).to_contain_text("X or Z on trace_sdr_data")
    expect(page.locator("#kept")).to_contain_text("1 frame differs")
    expect(page.locator("[data-stage=sdr]")).to_contain_text("the check stopped before this")
    assert "missing" not in page.inner_text("#frames") and "The run counts" not in page.inner_text("#frames")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".lane .badge")).to_have_text("not finished")


def test_much_coverage_is_summed_up_and_folded_and_fits_on_paper(opened, tmp_path):
    names = [f"core.pooler.codebook1.entries.counters_at_write_{at}__payload__index" * 2 for at in range(300)]
    bins = [{"name": name, "hits": 1 + (at < 299), "goal": 2, "meaning": "word " * 30} for at, name in enumerate(names)]
    write_sim(tmp_path / "run", coverage=bins, unreached=[f"{name} was never negative" for name in names])
    page = opened(tmp_path, {"viewport": {"width": 700, "height": 1000}})
    card = page.locator("article.card")
    expect(card).to_contain_text("met 299 of their 300 coverage goals")
    assert page.locator("tr.bad").count() == 0 and card.bounding_box()["height"] < 600
    for title in ("Coverage bins (300)", "What no stimulus made the reference core do (300)"):
        page.click(f"summary:text('{title}')")
    page.emulate_media(media="print")
    for table in card.locator(".parts details table").all():
        box, around = table.bounding_box(), card.bounding_box()
        assert all(box[a] + box[b] <= around[a] + around[b] for a, b in (("x", "width"), ("y", "height")))
    expect(card.locator(".parts details td").first).to_have_text(names[-1])


def test_arrow_keys_links_and_templates(opened, tmp_path):
    write_sim(tmp_path / "a")
    counters = read_records(write_sim(tmp_path / "b c", seed=1, class_names=["x", "y", "z"]) / "golden.jsonl")
    labels = np.load(tmp_path / "b c/inputs.npz")["labels"]
    page = opened(tmp_path)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#caption")).to_contain_text("Frame 7")
    assert page.url.endswith("#run=a&frame=7")
    page = opened(tmp_path, ending="#run=b+c&frame=6")
    expect(page.locator("#caption")).to_have_text(f"Frame 6, a test frame of class {'xyz'[labels[6]]}.")
    for label, name in enumerate("xyz"):
        page.select_option("#template", label=name)
        image = pixels(page.locator("[data-stage=template] canvas").first)
        rows, columns = (((np.arange(5) + 0.2) * side / 5).astype(int) for side in image.shape[:2])
        last = np.flatnonzero(labels[:6] == label)[-1]
        assert (image[rows][:, columns, 0] < 128).ravel().tolist() == [each >= 0 for each in counters[last, "counters"]]


def test_the_recognizers_stages_can_be_read(opened, tmp_path):
    rival, lead = read_records(write_sim(tmp_path / "run", "digits-tiny", class_names=[*"xyz"]) / "golden.jsonl")[
        5, "rival"
    ]
    page = opened(tmp_path, ending="#frame=5")
    assert min(canvas.bounding_box()["width"] for canvas in page.locator("#stages canvas").all()) >= 190
    chips = page.locator("[data-stage=rival] .chips").first.locator("span")
    expect(chips).to_have_text([f"class{'xyz'[rival]}", f"label leads it by{lead}"])


def test_dark_mode_and_print(opened, tmp_path):
    write_sim(tmp_path / "run", confusion=[[1, 0], [0, 1]])
    write_result(
        tmp_path / "paper", "reproduce", {"title": "", "rows": [{"name": "a", "paper": 9, "measured": 9, "unit": ""}]}
    )
    page = opened(tmp_path, color_scheme="dark")
    assert pixels(page.locator("#frames")).mean() < 90
    page.emulate_media(media="print")
    assert pixels(page.locator("#frames")).mean() > 170
    for shaded in (".track i", ".confusion .right"):
        assert page.locator(shaded).first.evaluate("each => getComputedStyle(each).printColorAdjust") == "exact"
