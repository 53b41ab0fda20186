"""The word stage's Verilog agrees with its golden model, and the check fails when it does not."""

import inspect
import sys
from collections import Counter

import numpy as np
import pytest
from lint import unwaived_warnings

from htmtwin.data.lexicon import random_words
from htmtwin.design.words import WordDesign
from htmtwin.golden.words import Words, WordStage
from htmtwin.hdl.interface import padded_bits
from htmtwin.hdl.words import collector, lexicon, searcher, top
from htmtwin.hdl.words.export import export_words
from htmtwin.hdl.words.interface import Contents, WordInterface
from htmtwin.sim.words.check import WordCheck

SMALL = WordDesign(classes=4, score_bits=5, length=3, entries=9)


def exported(design, folder):
    random = np.random.default_rng(0)
    interface = WordInterface(design, padded_bits(design.score_bits))
    lengths = random.integers(design.length, size=min(design.entries, 1000)) + 1
    contents = Contents(random_words(lengths, design.length, design.classes, random), 3, 2)
    expected = random.choice(contents.lexicon, 6)
    lengths = np.count_nonzero(expected, axis=1)
    words = Words(random.integers(-2, 2, (lengths.sum(), design.classes)), lengths, expected)
    return interface, WordStage(design, *contents), export_words(interface, contents, folder), words


def checked(design, folder, **options):
    interface, stage, verilog, words = exported(design, folder)
    return WordCheck(interface, stage, **options).alone(verilog, words)


def test_it_agrees_in_icarus_through_every_corner(tmp_path):
    corners = Counter()
    narrowest = WordDesign(classes=2, score_bits=2, length=1, entries=1)
    widest = WordDesign(classes=8, score_bits=48, length=17, entries=2)
    for design, rounds in ((SMALL, 1), (narrowest, 0), (widest, 0)):
        found = checked(design, tmp_path, stalls=0.3, corner_rounds=rounds)
        assert found.passed, found.comparison.first
        assert found.stalls > 0 or not rounds
        corners += found.corners
    assert len(corners) == 9


def test_a_thousand_words_agree_in_the_fast_simulator_at_a_slot_a_clock(tmp_path):
    found = checked(WordDesign(classes=10, score_bits=20), tmp_path, simulator="fast", corner_rounds=10)
    assert found.passed, found.comparison.first
    assert all(found.corners.values())
    first_word = 10 * (11 + 3) + 3
    assert 6 * 1024 < found.cycles <= 6 * (1024 + 4 + 8) + first_word


def test_lint_is_clean(tmp_path):
    assert unwaived_warnings(exported(SMALL, tmp_path)[2]) == []


@pytest.mark.parametrize(
    ("block", "sound", "faulty", "stages"),
    [
        (collector.Collector, "score > best", "score >= best", {"reading"}),
        (collector.Collector, "cost > self.check_margin", "cost >= self.check_margin", {"matches", "wrong"}),
        (searcher.Searcher, "total > best", "total >= best", {"entry"}),
        (lexicon.Lexicon, "Mux(clearing, 0, command.tdata)", "command.tdata | clearing", {"lexicon port"}),
    ],
)
def test_a_planted_fault_fails_in_its_stage(block, sound, faulty, stages, tmp_path, monkeypatch):
    source, names = inspect.getsource(block), dict(vars(sys.modules[block.__module__]))
    assert source.count(sound) == 1
    exec(source.replace(sound, faulty), names)
    monkeypatch.setattr(top, block.__name__, names[block.__name__])
    found = checked(SMALL, tmp_path)
    assert not found.passed
    assert found.comparison.first.stage in stages


def test_an_x_a_hang_and_an_extra_verdict_fail(tmp_path):
    interface, stage, verilog, words = exported(SMALL, tmp_path)
    text = verilog.read_text()
    for forced, reason in (("tuser = 3'bx", "X or Z on m_word_tuser"), ("tvalid = 0", "hung"), ("tvalid = 1", "extra")):
        verilog.write_text(text.replace("endmodule", f"initial force m_word_{forced};\nendmodule", 1))
        found = WordCheck(interface, stage).alone(verilog, words)
        assert not found.passed
        assert reason in found.comparison.first.reason
