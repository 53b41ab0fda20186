"""The word stage's Verilog agrees with its golden model, and the check fails when it does not."""

import inspect
import sys

import numpy as np
import pytest
from lint import unwaived_warnings

from htmtwin.data.lexicon import random_words
from htmtwin.design.words import WordDesign
from htmtwin.golden.words import Words
from htmtwin.hdl.cores.words import aligner, collector, corrector, lexicon, searcher, top
from htmtwin.hdl.cores.words.interface import Contents, WordInterface
from htmtwin.hdl.interface import padded_bits
from htmtwin.sim.check import Options
from htmtwin.sim.cores.words import WordBatch, WordCore
from htmtwin.sim.run import check_verilog

SMALL = WordDesign(classes=4, score_bits=5, length=3, entries=9)
EDITING = WordDesign(classes=4, score_bits=5, length=3, entries=9, edits=1)


def word_stage(design):
    random = np.random.default_rng(0)
    interface = WordInterface(design, padded_bits(design.score_bits))
    lengths = random.integers(design.length, size=min(design.entries, 1000)) + 1
    contents = Contents(random_words(lengths, design.length, design.classes, random), 3, 2, (1, 2, 1))
    expected = random.choice(contents.lexicon, 6)
    lengths = np.count_nonzero(expected, axis=1)
    words = Words(random.integers(-2, 2, (lengths.sum(), design.classes)), lengths, expected)
    return WordCore(interface, contents), WordBatch.of(words)


def checked(design, folder, *, simulator="icarus", verilog=None, replay=None, **options):
    options = Options(**{"corner_rounds": 1, "timeout": 2000} | options)
    return check_verilog(
        *word_stage(design), folder, simulator=simulator, verilog=verilog, replay=replay, options=options
    )


def test_it_agrees_in_icarus_and_leaves_traces(tmp_path):
    narrowest = WordDesign(classes=2, score_bits=2, length=1, entries=1)
    widest = WordDesign(classes=8, score_bits=48, length=17, entries=2)
    for design in (SMALL, narrowest, widest):
        found = checked(design, tmp_path, stalls=0.3)
        assert found.passed, found.comparison.first
        assert found.state_read == design.entries + 2
        golden, hardware = ((tmp_path / name).read_text() for name in ("golden.jsonl", "hardware.jsonl"))
        assert golden == hardware
        assert golden.count('"stage": "reading"') == 6


def test_with_edits_it_agrees_in_icarus(tmp_path):
    narrowest = WordDesign(classes=2, score_bits=2, length=1, entries=1, edits=3)
    for design in (narrowest, WordDesign(classes=3, score_bits=48, length=4, entries=3, edits=2)):
        found = checked(design, tmp_path, stalls=0.3)
        assert found.passed, found.comparison.first
        assert found.state_read == design.entries + 5


def test_a_thousand_words_agree_in_the_fast_simulator_at_a_slot_a_clock(tmp_path):
    found = checked(WordDesign(classes=10, score_bits=20), tmp_path, simulator="fast", corner_rounds=None)
    assert found.passed, found.comparison.first
    assert found.empty_bins == []
    first_word = 10 * (11 + 3) + 3
    assert 6 * 1024 < found.cycles <= 6 * (1024 + 4 + 8) + first_word


def test_lint_is_clean(tmp_path):
    for design in (SMALL, EDITING):
        assert unwaived_warnings(word_stage(design)[0].export(tmp_path)) == []


@pytest.mark.parametrize(
    ("block", "sound", "faulty", "stages"),
    [
        (collector.Collector, "score > best", "score >= best", {"reading"}),
        (collector.Collector, "cost > self.check_margin", "cost >= self.check_margin", {"matches", "wrong"}),
        (searcher.Searcher, "total > best", "total >= best", {"entry"}),
        (
            lexicon.Lexicon,
            "write.data.eq(access.value)",
            "write.data.eq(access.value | access.clear)",
            {"readback", "known", "entry", "cost"},
        ),
    ],
)
def test_a_planted_fault_fails_in_its_stage(block, sound, faulty, stages, tmp_path, monkeypatch):
    source, names = inspect.getsource(block), dict(vars(sys.modules[block.__module__]))
    assert source.count(sound) == 1
    exec(source.replace(sound, faulty), names)
    monkeypatch.setattr(top, block.__name__, names[block.__name__])
    found = checked(SMALL, tmp_path, corner_rounds=None)
    assert not found.passed
    assert found.comparison.first.stage in stages
    assert checked(SMALL, tmp_path, replay=found.failure.case).comparison.first.stage in stages


@pytest.mark.parametrize(
    ("module", "sound", "faulty", "stages"),
    [
        (aligner, "pair[1].cost < pair[0].cost", "pair[1].cost <= pair[0].cost", {"edits", "expected_edits"}),
        (aligner, "[:cost_bits], path", "[: cost_bits - (depth == 3)], path", {"cost", "expected_cost", "entry"}),
        (
            corrector,
            "found.rank.as_value() < best.rank.as_value()",
            "found.rank.cost < best.rank.cost",
            {"known", "entry"},
        ),
        (corrector, " & ~word.unknown", "", {"known"}),
    ],
)
def test_a_planted_fault_in_the_edits_fails(module, sound, faulty, stages, tmp_path, monkeypatch):
    source, names = inspect.getsource(module), {"__name__": module.__name__}
    assert source.count(sound) == 1
    exec(source.replace(sound, faulty), names)
    user, block = (corrector, "Aligner") if module is aligner else (top, "Corrector")
    monkeypatch.setattr(user, block, names[block])
    found = checked(EDITING, tmp_path, corner_rounds=None)
    assert not found.passed
    assert found.comparison.first.stage in stages
    assert not checked(EDITING, tmp_path, replay=found.failure.case).passed


def test_an_x_a_hang_and_a_verdict_during_reset_fail(tmp_path):
    verilog = word_stage(SMALL)[0].export(tmp_path)
    text = verilog.read_text()
    for forced, reason in (("tuser = 3'bx", "X or Z on m_word_tuser"), ("tvalid = 0", "hung"), ("tvalid = 1", "reset")):
        verilog.write_text(text.replace("endmodule", f"initial force m_word_{forced};\nendmodule", 1))
        found = checked(SMALL, tmp_path, verilog=verilog)
        assert not found.passed
        assert reason in found.comparison.first.reason
