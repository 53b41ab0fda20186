import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from amaranth.back import rtlil
from amaranth.hdl import Const, Mux, Signal

from htmtwin.hdl import yowasp
from htmtwin.hdl.blocks import pipeline
from htmtwin.hdl.blocks.control import ControlPort
from htmtwin.hdl.blocks.framer import Framer
from htmtwin.hdl.blocks.results import ResultSender
from htmtwin.hdl.cores.block import inhibition, matcher
from htmtwin.hdl.cores.block.controller import Controller
from htmtwin.hdl.cores.block.memory import TemporalMemory
from htmtwin.hdl.cores.recognizer import counters
from htmtwin.hdl.cores.recognizer.matcher import Matcher
from htmtwin.hdl.cores.recognizer.scanner import Scanner
from htmtwin.hdl.formal import run
from htmtwin.hdl.formal.harness import Harness
from htmtwin.hdl.formal.proofs import PROOFS, Proof
from htmtwin.hdl.model_checking import run_abc, write_aiger


def override(block, domain, condition, statement):
    """Add a last statement to a block, which wins over its own."""

    def elaborate(self, platform, original=block.elaborate):
        m = original(self, platform)
        with m.If(condition(self)):
            m.d[domain] += statement(self)
        return m

    return block, "elaborate", elaborate


def misbuilt(block, attribute, change):
    def elaborate(self, platform, original=block.elaborate):
        setattr(self, attribute, change(getattr(self, attribute)))
        return original(self, platform)

    return block, "elaborate", elaborate


def reply_withdrawn(block):
    return override(block, "sync", lambda b: b.replies.valid, lambda b: b.replies.valid.eq(0))


def wrapping(keys):
    return SimpleNamespace(**keys.model_dump(), lowest=keys.highest, highest=keys.lowest)


FRAME_LOST = override(Framer, "sync", lambda b: b.beats.payload.label == 1, lambda b: b.pixels.done.eq(0))
FRAME_DOUBLED = override(matcher.Matcher, "comb", lambda b: b.recalled.done, lambda b: b.summaries.valid.eq(1))
TRAINING_HANGS = override(Controller, "comb", lambda b: b.frames.payload.flags.train, lambda b: b.frames.ready.eq(0))
SCAN_LOST = override(Matcher, "comb", lambda b: b.scores.payload[0] == 0, lambda b: b.scores.valid.eq(0))
WORST_WINS = misbuilt(ResultSender, "_highest_wins", lambda highest: not highest)

# Proof: (the fault, and the assertions of which one must be the first to fail).
FAULTS = {
    "handshake-block": (reply_withdrawn(Controller), "replies_holds"),
    "handshake-recognizer": (reply_withdrawn(ControlPort), "replies_holds"),
    "frames-in": (FRAME_LOST, "each_frame_is_pooled|frames_add_up"),
    "frames-through": (FRAME_DOUBLED, "each_frame_is_summed_up"),
    "frames-progress": (TRAINING_HANGS, "frames_are_taken"),
    "frames-recognizer": (FRAME_LOST, "frames_keep_their_order|frames_inside"),
    "frames-scanner": (override(Scanner, "comb", lambda b: b.ink.all(), lambda b: b.scanned.eq(1)), "scan_ends_after"),
    "frames-scored": (SCAN_LOST, "each_scan_is_scored"),
    "counters-block": (misbuilt(TemporalMemory, "_memory", wrapping), "training_gives_the_clamped_sum"),
    "counters-bypass": (
        (TemporalMemory, "_bypass", lambda self, m, stored, *_: stored),
        "training_gives_the_clamped_sum",
    ),
    "counters-recognizer": ((counters, "_at_least", lambda *_: Const(0)), "gives_the_clamped_sum"),
    "inhibition-max": ((inhibition, "larger", lambda a, b: Mux(a[1:] > b[1:], a, b)), "code_follows_the_rule"),
    "inhibition-mean": ((inhibition, "times", lambda overlap, _: overlap * 4), "code_follows_the_rule"),
    "matcher-scores": (
        (matcher, "popcount", lambda m, name, bits: pipeline.popcount(m, name, bits[1:])),
        "is_the_count",
    ),
    "matcher-lowest": (WORST_WINS, "winner_is_the_best"),
    "matcher-highest": (WORST_WINS, "winner_is_the_best"),
}


def test_a_planted_fault_fails_every_proof(tmp_path):
    """Straight through Yosys and ABC, since SymbiYosys takes seconds to start; the next test goes through it."""
    script = []
    for proof in PROOFS:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(*FAULTS[proof.name][0])
            (tmp_path / f"{proof.name}.il").write_text(rtlil.convert(proof.harness(), ports=[], emit_src=False))
        read = run.READ.replace("harness", proof.name)
        script += ["design -reset", read, "chformal -cover -remove", write_aiger(proof.name)]
    yowasp.yosys("\n".join(script), tmp_path)
    for proof in PROOFS:
        printed = run_abc(proof.name, f"bmc3 -g -F {proof.depth}", tmp_path, 300)
        assert (failed := re.search(r"Output (\d+) of miter .* was asserted", printed)), (proof.name, printed)
        assertions = json.loads((tmp_path / f"{proof.name}.json").read_text())["asserts"]
        assert re.search(FAULTS[proof.name][1], assertions[int(failed[1])][-1]), proof.name


def test_a_failed_proof_names_its_assertion_and_leaves_a_waveform(htmtwin, monkeypatch, tmp_path):
    monkeypatch.setattr(*FAULTS["inhibition-max"][0])
    found = htmtwin("formal", "inhibition-max", "--out", "my prøofs", "--json")
    (proof,) = found.json["proofs"]
    assert (found.status, proof["status"], proof["failed_assertions"]) == (1, "failed", ["code_follows_the_rule"])
    assert "code__payload" in (tmp_path / proof["counterexample"]).read_text()


def test_a_slice_of_the_proofs_holds(htmtwin):
    found = htmtwin("formal", "frames-through", "counters-bypass", "Matcher-Scores", "--json")
    assert found.status == 0
    assert [(proof["status"], proof["depth"]) for proof in found.json["proofs"]] == [("proved", None)] * 3
    assert found.json["proofs"][2]["covers"]["every_bit_differs_and_none"] > 0


class Counting(Harness):
    """A count that reaches 5 after five clocks, unless it is assumed never to move."""

    def __init__(self, moves):
        super().__init__()
        self.moves = moves

    def specify(self):
        count, step = Signal(3), self.choice("step")
        self.m.d.sync += count.eq(count + step)
        self.assume("moving", step <= self.moves)
        self.require("stays_low", count < 5)
        self.cover("gets_to_two", count == 2)


def test_a_proof_about_nothing_is_vacuous(tmp_path):
    found = run.prove(Proof("still", "", lambda: Counting(0), depth=10), tmp_path)
    assert (found.status, found.covers) == ("vacuous", {"gets_to_two": None})


def test_a_bounded_proof_looks_just_as_far_as_it_says(tmp_path):
    proof = Proof("bounded", "", lambda: Counting(1), bounded=True, depth=5)
    found = run.prove(proof, tmp_path)
    assert (found.status, found.depth) == ("proved", 5)
    assert run.prove(replace(proof, depth=6), tmp_path).status == "failed"


def test_proofs_are_chosen_by_name_or_group(htmtwin):
    assert [proof.name for proof in run.choose(["inhibition"])] == ["inhibition-max", "inhibition-mean"]
    assert run.choose([]) == list(PROOFS)
    refused = htmtwin("formal", "handshak")
    assert refused.status == 2 and "did you mean 'handshake'" in refused.err
