"""What a bench does to a word stage, and the beats that do it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from htmtwin.arrays import Bools, Bytes, Ints
from htmtwin.golden.words import Words
from htmtwin.hdl.interface import Operation, Stream
from htmtwin.hdl.words.interface import WordInterface, pack
from htmtwin.sim.protocol import Burst, Columns, column
from htmtwin.sim.steps import SETTLE_CYCLES

PAUSE_PATTERN = 60


class Command(NamedTuple):
    """An operation on `s_lex`."""

    operation: Operation
    address: int = 0
    value: int = 0


class Result(NamedTuple):
    """One of the recognizer's results. `flags` are those of all its beats, or of each."""

    values: Ints
    flags: Ints | int = 0


@dataclass(frozen=True)
class WordStep:
    """Words and commands, sent at the same time; so if there are both, no command may change anything.

    `feed` holds the beats that bring the words' characters: on `s_score`, or on a recognizer's `s_axis`.
    A step that is cut after some beats is abandoned there, and the next one must begin with a reset.
    """

    words: Words | None = None
    feed: dict[str, Columns] = field(default_factory=dict)
    commands: Sequence[Command] = ()
    pauses: dict[str, Bools] = field(default_factory=dict)
    reset_cycles: int = 0
    cut_after: int = 0
    sinks_wait: bool = False

    def burst(self, interface: WordInterface, patience: int) -> Burst:
        beats, streams = dict(self.feed), interface.streams
        if self.words:
            expected = [pack(codes, interface.design.code_bits) for codes in self.words.expected.tolist()]
            beats["s_word"] = _columns(streams["s_word"], tdata=expected, tuser=self.words.lengths.tolist())
        if self.commands:
            operations, addresses, values = zip(*self.commands, strict=True)
            beats["s_lex"] = _columns(streams["s_lex"], tdata=values, tdest=addresses, tuser=operations)
        packets = {"m_word": len(self.words or ()), "m_lex": len(self.commands)}
        # Long enough for a verdict that nobody asked for to come out.
        settle = SETTLE_CYCLES + interface.patience * bool(self.words)
        longest_pause = max(map(len, self.pauses.values()), default=0)
        return Burst(
            beats,
            packets,
            self.pauses,
            self.reset_cycles,
            patience + longest_pause,
            settle,
            self.cut_after,
            self.sinks_wait,
        )


def _columns(stream: Stream, **values: Iterable[int]) -> Columns:
    return {name: _wide_column(numbers, stream.fields[name][0]) for name, numbers in values.items()}


def _wide_column(numbers: Iterable[int], bits: int) -> Bytes:
    """Like `column`, for numbers of any width."""
    size = -(-bits // 8)
    return np.frombuffer(b"".join(int(n).to_bytes(size, "little") for n in numbers), np.uint8).reshape(-1, size)


def result_of(scores: Ints) -> Result:
    """What the recognizer sends for a character with these scores."""
    return Result(np.append(scores, scores.argmax()))


def score_feed(interface: WordInterface, results: Sequence[Result]) -> dict[str, Columns]:
    """Results as beats on `s_score`."""
    beats = {
        "tdata": [result.values for result in results],
        "tlast": [np.arange(len(result.values))[::-1] == 0 for result in results],
        "tuser": [np.broadcast_to(result.flags, len(result.values)) for result in results],
    }
    fields = interface.streams["s_score"].fields
    columns = {name: column(np.concatenate(beats[name]), fields[name][0]) for name in ("tlast", "tuser")}
    values = np.concatenate(beats["tdata"]).astype(f"<i{interface.result_bits // 8}")
    return {"s_score": {"tdata": values[:, None].view(np.uint8), **columns}}


def word_pauses(generator: np.random.Generator, share: float) -> dict[str, Bools]:
    """Pauses on every stream, on about this share of clocks."""
    streams = ("s_axis", "s_score", "s_word", "s_lex", "m_word", "m_lex")
    return {name: np.append(generator.random(PAUSE_PATTERN) < share, False) for name in streams} if share else {}
