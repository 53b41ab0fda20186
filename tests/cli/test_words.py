"""`htmtwin words` and `htmtwin reproduce words`."""

import numpy as np
import pytest
from PIL import Image

from htmtwin.compare import Mismatch
from htmtwin.data import load_dataset
from htmtwin.data.lexicon import Alphabet
from htmtwin.design import load_design, save_design, with_keys
from htmtwin.design.words import Edit
from htmtwin.experiments import spelling
from htmtwin.experiments import words as experiment
from htmtwin.hdl.cores.words import top
from htmtwin.models import train
from htmtwin.words import reader
from htmtwin.words.slips import slips

LEXICON = "word\n012\n2210\n\n10\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    trained, _ = train(load_design("digits-tiny"), load_dataset("sample"))
    return trained.save(tmp_path_factory.mktemp("model") / "tiny.npz")


@pytest.fixture
def words(htmtwin, model, tmp_path):
    (tmp_path / "lexicon.txt").write_text(LEXICON)
    return lambda *options: htmtwin("words", "--model", model, "--lexicon", "lexicon.txt", "--entries", 4, *options)


def test_a_lexicon_file_is_exported_and_checked_behind_the_recognizer(words, tmp_path):
    finished = words(
        "--test", 4, "--chained", "--stalls", 20, "--corners", 1, "--name", "mine", "--out", "run", "--json"
    )
    assert finished.status == 0, finished.err + finished.out
    checks = finished.json["checks"]
    assert [(found["passed"], found["words"]) for found in checks.values()] == [(True, 4)] * 2
    assert checks["chained"]["corners"]["malformed word"] > 0
    assert (tmp_path / "run/slots.txt").read_text() == "012\n2210\n10\n"
    assert "module mine_htm_reader(" in (tmp_path / "run/htm_reader.v").read_text()
    assert "`m_word_tdata`" in (tmp_path / "run/word-ports.md").read_text()


def test_a_fault_between_the_recognizer_and_the_word_stage_fails(words, monkeypatch):
    elaborate = top.ReaderTop.elaborate

    def with_a_stuck_bit(self, platform):
        m = elaborate(self, platform)
        m.d.comb += self._words.s_score_tdata[0].eq(0)
        return m

    monkeypatch.setattr(top.ReaderTop, "elaborate", with_a_stuck_bit)
    finished = words("--test", 4, "--chained", "--corners", 0, "--json")
    alone, chained = finished.json["checks"].values()
    assert (finished.status, alone["passed"], chained["first"]["reason"]) == (1, True, "different value")
    assert str(Mismatch(**chained["first"])).startswith("different value at word ")


def test_a_recognizer_behind_a_normaliser_can_have_a_word_stage(htmtwin):
    options = ("--train", 30, "--entries", 2, "--test", 1, "--chained", "--corners", 0, "--json")
    checks = htmtwin("words", "digits-raw-tiny", *options).json["checks"]
    assert [found["passed"] for found in checks.values()] == [True, True]


def test_verilog_with_another_lexicon_fails(words, tmp_path):
    exported = words("--simulator", "none", "--out", "first", "--json")
    assert (exported.status, exported.json["passed"]) == (0, None)
    (tmp_path / "lexicon.txt").write_text(LEXICON + "1\n")
    finished = words("--verilog", "first/htm_words.v", "--test", 1, "--seed", 1)
    assert (finished.status, finished.out[:4]) == (1, "FAIL")
    assert "first/htm_words.v" in finished.out.splitlines()[0]


def test_scanned_words_are_looked_up_and_checked(words, htmtwin, model, tmp_path):
    glyphs = load_dataset("sample").train
    for text in ("012", "11111"):
        line = np.hstack([np.pad(glyphs.images[glyphs.labels == int(digit)][0], 4) for digit in text])
        Image.fromarray(255 - line).save(tmp_path / f"{text}.png")
    finished = words("--read", "012.png", "11111.png", "--expect", "002", "--check-margin", 0, "--corners", 0, "--json")
    right, too_long = finished.json["readings"]
    assert (right["reading"], right["word"], right["wrong"]) == ("012", "012", [1])
    assert (too_long["reading"], too_long["word"]) == (None, None)
    on_board = htmtwin("board", "--model", model, "--simulate", "--read", "012.png", "--json")
    assert on_board.json["predictions"] == [{"image": "012.png", "text": "012"}]


def test_each_line_of_a_page_is_a_word_and_a_minus_sign_is_no_character(words, htmtwin, model, tmp_path):
    glyphs = load_dataset("sample").train
    zero, one, two = (np.pad(glyphs.images[glyphs.labels == digit][0], 4) for digit in range(3))
    minus = np.pad(np.full((2, 14), 255, np.uint8), ((17, 17), (11, 11)))
    Image.fromarray(255 - np.block([[zero, one, two], [zero, minus, two]])).save(tmp_path / "page.png")
    readings = words("--read", "page.png", "--expect", "012", "--corners", 0, "--json").json["readings"]
    assert [(each["line"], each["reading"], each["word"]) for each in readings] == [(0, "012", "012"), (1, "0?2", None)]
    assert 1 in readings[1]["wrong"]
    on_board = htmtwin("board", "--model", model, "--simulate", "--read", "page.png", "--json")
    assert on_board.json["predictions"][0]["text"] == "012\n0?2"


def test_with_edits_scanned_words_are_corrected_alone_and_behind_the_recognizer(words, tmp_path):
    glyphs = load_dataset("sample").train
    marks = {str(digit): np.pad(glyphs.images[glyphs.labels == digit][0], 4) for digit in range(3)}
    marks["-"] = np.pad(np.full((2, 14), 255, np.uint8), ((17, 17), (11, 11)))
    texts = ("2210", "221", "22101", "2201", "22-0", "222222")
    for at, text in enumerate(texts):
        Image.fromarray(255 - np.hstack([marks[each] for each in text])).save(tmp_path / f"{at}.png")
    options = ("--edits", 1, "--edit-costs", 10, 11, 12, "--read", *(f"{at}.png" for at in range(len(texts))))
    found = words(*options, "--expect", "2?10", "--chained", "--corners", 0, "--json").json
    assert [check["passed"] for check in found["checks"].values()] == [True, True]
    readings = found["readings"]
    assert [each["reading"] for each in readings] == ["2210", "221", "22101", "2201", "22?0", None]
    assert [each["suggestion"] for each in readings] == ["2210"] * 5 + [None]
    assert [each["word"] for each in readings] == ["2210"] + [None] * 5
    assert [each["cost"] for each in readings] == [0, 10, 11, 12, 0, None]
    made = [[tuple(slip.values()) for slip in each["edits"]] for each in readings[:5]]
    assert made == [[], [("missing", 3, "0")], [("extra", 4, None)], [("swapped", 2, None)], []]
    assert [each["expected_edits"] for each in readings] == [each["edits"] for each in readings]
    assert "nearest 2210 (0 is missing after character 3)" in words(*options, "--simulator", "none").out


def test_slips_name_the_wrong_characters_between_the_edits():
    edits = [64 * Edit.SWAPPED, 64 * Edit.MISSING + 3, 64 * Edit.EXTRA + 4]
    found = slips([2, 4, 3, 5, 1, 1], [1, 2, 3, 4, 5, 2], edits, Alphabet("abcde"))
    assert list(map(str, found)) == [
        "characters 1 and 2 are swapped",
        "character 2 should be a",
        "d is missing after character 3",
        "character 5 is extra",
        "character 6 should be b",
    ]


def test_a_word_beside_unread_ink_is_not_accepted(words, tmp_path):
    glyphs = load_dataset("sample").train
    line = np.hstack([np.pad(glyphs.images[glyphs.labels == digit][0], 4) for digit in range(3)])
    line = np.pad(line, ((20, 20), (0, 30)))
    line[28:48, -2:] = 255  # a 1, or the side of a box
    Image.fromarray(255 - line).save(tmp_path / "cut.png")
    (found,) = words("--read", "cut.png", "--corners", 0, "--json").json["readings"]
    assert (found["reading"], found["word"]) == ("01?", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--entries", 2), "holds 2 words of up to 4 characters, but the lexicon has 3"),
        (("--length", 33), "33 characters in a word is past the limit of 32"),
        (("--reject-margin", 10**30), "a margin must be 0 to"),
        (("--edits", 4), "4 edits is past the limit of 3"),
        (("--edits", 1, "--edit-costs", 1, 1, 512), "an edit's cost must be 0 to 511, got 512"),
        (("--edit-costs", 1, 1, 1), "--edit-costs needs --edits"),
        (("--test", 0), "the number of words must be 1 to"),
        (("--expect", "012"), "--expect names the word in the images of --read"),
        (("--lexicon", "missing.txt"), "missing.txt does not exist"),
    ],
)
def test_bad_input_is_one_message(options, message, words):
    finished = words(*options)
    assert finished.status == 2
    assert message in finished.err


def test_the_experiment_tells_right_words_from_wrong_and_tunes_on_held_out_glyphs(htmtwin, tmp_path, monkeypatch):
    used, run_trials = [], experiment.run_trials
    monkeypatch.setattr(experiment, "run_trials", lambda *given: used.append(given) or run_trials(*given))
    save_design(with_keys(load_design("digits"), {"training.epochs": 2}), tmp_path / "quick.yaml")
    options = ("--design", "quick.yaml", "--data", "sample", "--test", 300, "--runs", 1, "--out", "run", "--json")
    finished = htmtwin("reproduce", "words", *options)
    rows = {row["name"]: row["measured"] for row in finished.json["rows"]}
    assert rows["AUC, 0 against 1 error: Algorithm 1"] < 0.8
    assert rows["AUC, 0 against 1 error: word stage"] > 0.95
    assert rows["Lexicon: right and accepted"] > 95
    assert rows["False accepts: random unknown words"] < rows["False accepts: one character from an entry"]
    (_, validation, *_), (stage, test, *_) = used
    assert f"learned from {2000 - len(validation.labels):,} glyphs" in finished.json["notes"][0]
    assert (len(test.labels), stage.reject_margin) == (1000, finished.json["reject_margin"])
    assert {path.name for path in tmp_path.glob("run/*.png")} == {"paper-words.png", "reject-margin.png"}


def test_the_word_stage_is_synthesized_and_timed(htmtwin, model, tmp_path):
    (tmp_path / "lexicon.txt").write_text(LEXICON)
    stage = ("--model", model, "--lexicon", "lexicon.txt", "--entries", 40, "--test", 20)
    found = htmtwin("synth", "--words", *stage, "--simulator", "icarus", "--out", "run", "--json").json
    assert found["passed"]
    assert 40 < found["cycles_per_word"] < 60
    assert found["words_per_second"] == pytest.approx(found["fmax_mhz"] * 1e6 / found["cycles_per_word"])
    assert "module htm_words(" in (tmp_path / "run/netlist.v").read_text()
    assert "give --words too" in htmtwin("synth", "--chained").err


def test_the_spelling_experiments_read_the_verilog_and_take_a_dictionary(htmtwin, tmp_path, monkeypatch):
    simulated = spelling.simulated_core
    monkeypatch.setattr(spelling, "simulated_core", lambda core, _: simulated(core, "icarus"))
    monkeypatch.setattr(reader, "DEFAULT_ENTRIES", 1)
    for module in (spelling, experiment):
        monkeypatch.setattr(module, "LEXICON_WORDS", 10)
    save_design(with_keys(load_design("digits"), {"training.epochs": 2}), tmp_path / "quick.yaml")
    codes = np.random.default_rng(0).integers(1000, 10000, 30)
    (tmp_path / "codes.dic").write_text("30\n" + "".join(f"{code}/A\n" for code in codes))
    options = ("--design", "quick.yaml", "--data", "sample", "--train", 500, "--test", 10, "--json")
    rows = {
        row["name"]: row["measured"]
        for name in (["spelling"], ["persian", "--lexicon", "codes.dic"])
        for row in htmtwin("reproduce", *name, *options).json["rows"]
    }
    for slip in ("One missing", "One extra", "Two swapped"):
        assert min(rows[f"{slip}: right entry"], rows[f"{slip}: right after correction"]) >= 80
        assert rows[f"{slip}: accepted"] <= rows[f"{slip}: accepted without --edits"]
    assert rows["One missing: right as read"] == rows["One missing: without --edits"] == 0
