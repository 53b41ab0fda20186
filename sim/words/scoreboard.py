"""Judging one step on a word stage: what the bench saw against what the golden model expects."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace

import numpy as np

from htmtwin.compare import Comparison, Mismatch
from htmtwin.golden.words import Verdicts, WordStage
from htmtwin.hdl.interface import Operation
from htmtwin.hdl.words.interface import WordFlag, WordInterface, pack
from htmtwin.sim.protocol import Events, Log
from htmtwin.sim.words.steps import Command
from htmtwin.trace import Record

STAGES = tuple(field.name for field in fields(Verdicts))
REPLY = "lexicon port"
FAULTS = {
    "hang": "the design hung (timed out)",
    "unknown": "X or Z on {detail}",
    "handshake": "{channel} changed or withdrew a beat that had not been taken",
    "stopped": "{detail}",
}


def _numbers(events: Events, name: str) -> list[int]:
    return [int.from_bytes(row.tobytes(), "little") for row in events.columns[name]]


def _unpack(number: int, bits: int, count: int) -> list[int]:
    """The last value keeps whatever is above it, so that a stray bit in a port's padding is a mismatch."""
    return [number >> at * bits & (-1 if at == count - 1 else (1 << bits) - 1) for at in range(count)]


def observed_records(interface: WordInterface, events: Events, first_word: int) -> Iterator[Record]:
    """The verdicts on `m_word`, a record for each field. Nothing here knows the golden model."""
    design = interface.design
    for at, (data, user) in enumerate(zip(_numbers(events, "tdata"), _numbers(events, "tuser"), strict=True)):
        verdict = interface.verdict_layout.from_bits(data)
        values = {str(flag.name).lower(): [int(user & flag != 0)] for flag in WordFlag}
        values |= {name: [verdict[name]] for name in ("entry", "cost", "doubt")}
        values["wrong"] = _unpack(verdict.wrong, 1, design.length)
        values["reading"] = _unpack(verdict.reading, design.code_bits, design.length)
        yield from (Record(first_word + at, stage, values[stage], events.cycles[at : at + 1]) for stage in STAGES)


def expected_records(verdicts: Verdicts, first_word: int) -> Iterator[Record]:
    for at in range(len(verdicts.entry)):
        for stage in STAGES:
            yield Record(first_word + at, stage, np.ravel(getattr(verdicts, stage)[at]).astype(np.int64))


def run_commands(interface: WordInterface, stage: WordStage, commands: Sequence[Command]) -> list[tuple[int, int]]:
    """Do to the golden model what commands do to the hardware. Gives each reply's value, and whether it refuses."""
    design, replies = interface.design, []
    margins = {interface.reject_margin_address: "reject_margin", interface.check_margin_address: "check_margin"}
    for operation, address, value in commands:
        reply = (0, 0)
        if operation == Operation.CLEAR:
            stage.lexicon[:] = 0
        elif operation == Operation.RESERVED or address > interface.check_margin_address:
            reply = (0, 1)
        elif operation == Operation.READ:
            held = (
                getattr(stage, margins[address])
                if address in margins
                else pack(stage.lexicon[address], design.code_bits)
            )
            reply = (held, 0)
        elif address in margins:
            setattr(stage, margins[address], value & design.no_cost)
        else:
            stage.lexicon[address] = _unpack(value % (1 << interface.word_bits), design.code_bits, design.length)
        replies.append(reply)
    return replies


def judge(
    interface: WordInterface, log: Log, expected: list[Record], replies: list[tuple[int, int]], first_word: int
) -> Comparison:
    """Compare every field of every verdict, and every reply. A mismatch's `frame` is the word's number."""
    comparison, verdicts, answers = Comparison(), log.events["m_word"], log.events["m_lex"]
    seen = list(zip(_numbers(answers, "tdata"), _numbers(answers, "tuser"), strict=True))
    if log.fault:  # what was still on its way is not missing: the fault is the cause
        expected, replies = expected[: len(verdicts.cycles) * len(STAGES)], replies[: len(seen)]
    lengths = dict.fromkeys(STAGES, 1) | dict.fromkeys(("wrong", "reading"), interface.design.length)
    comparison.compare_records(expected, observed_records(interface, verdicts, first_word), lengths)

    for position, what in enumerate(("value", "refusal")):
        found = Comparison()
        wanted, got = ([reply[position] for reply in side] for side in (replies, seen))
        found.compare_pair(Record(0, REPLY, wanted), Record(0, REPLY, got, answers.cycles))
        found.first = found.first and replace(found.first, frame=None, reason=f"wrong {what} in a reply")
        comparison.absorb(found)
    if fault := log.fault:
        reason = FAULTS[fault.kind].format(channel=fault.channel, detail=fault.detail)
        comparison.fail(Mismatch(first_word + len(verdicts.cycles), None, cycle=fault.cycle, reason=reason))
    return comparison
