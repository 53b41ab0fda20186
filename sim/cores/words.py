"""`htm_words`, the word stage alone, and `htm_reader`, which has it behind a recognizer."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from amaranth.lib.wiring import Component

from htmtwin.arrays import Bools, Ints
from htmtwin.bits import pack_bytes, pack_rows, read_field, to_bits
from htmtwin.design.words import EDIT_BITS, LENGTH_BITS, WordDesign
from htmtwin.golden.pipeline import Pipeline
from htmtwin.golden.words import Words, WordStage
from htmtwin.hdl.cores.words.export import READER_TOP, WORDS_TOP, export_reader, export_words
from htmtwin.hdl.cores.words.interface import MARGINS, Contents, WordFlag, WordInterface
from htmtwin.hdl.cores.words.top import WordsTop
from htmtwin.hdl.interface import MALFORMED, Flag, StateArray, value_dtype
from htmtwin.sim.bench.protocol import Columns, Log, column
from htmtwin.sim.cores.base import Core
from htmtwin.sim.cores.control import ControlPort
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.observed import StageRows, Stages
from htmtwin.sim.stimulus.steps import FrameBatch

WORDS_A_STEP = 100


@dataclass(frozen=True)
class Results:
    """A recognizer's results, of `beats` beats each. `values` and `flags` are those of every beat."""

    values: Ints
    flags: Ints
    beats: Ints

    @classmethod
    def of(cls, scores: Ints) -> "Results":
        """What a recognizer sends for characters with these scores."""
        values = np.column_stack([scores, scores.argmax(axis=1)])
        return cls(values.ravel(), np.zeros(values.size, dtype=np.int64), np.full(len(values), values.shape[1]))

    @classmethod
    def joined(cls, parts: Sequence["Results"]) -> "Results":
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.beats)

    @property
    def starts(self) -> Ints:
        return np.asarray(np.cumsum(self.beats) - self.beats)

    @property
    def train(self) -> Bools:
        return np.asarray(self.flags[self.starts] & Flag.TRAIN != 0)

    def part(self, start: int, stop: int) -> "Results":
        span = slice(int(self.beats[:start].sum()), int(self.beats[:stop].sum()))
        return Results(self.values[span], self.flags[span], self.beats[start:stop])


@dataclass(frozen=True)
class WordBatch:
    """Requests for words of `lengths` characters, and the results or frames that bring them. Some may train.

    For a stage with edits, `unknown` has a number for each word, with a bit for each character that is a `?`.
    """

    lengths: Ints
    expected: Ints
    characters: Results | FrameBatch
    unknown: Ints | None = None

    @classmethod
    def of(cls, words: Words) -> "WordBatch":
        return cls(words.lengths, words.expected, Results.of(words.scores), unknown_bits(words.lengths, words.unknown))

    def __len__(self) -> int:
        return len(self.lengths)

    def part(self, start: int, stop: int) -> "WordBatch":
        """Training frames go with the word that follows them, or else with the last."""
        after = np.append(0, np.flatnonzero(~self.characters.train) + 1)
        first, beyond = (int(after[self.lengths[:word].sum()]) for word in (start, stop))
        characters = self.characters.part(first, beyond if stop < len(self) else len(self.characters))
        unknown = None if self.unknown is None else self.unknown[start:stop]
        return WordBatch(self.lengths[start:stop], self.expected[start:stop], characters, unknown)


def _places(lengths: Ints) -> tuple[Ints, Ints]:
    """Each character's word, and its place in that."""
    owners = np.arange(len(lengths)).repeat(lengths)
    return owners, np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]


def unknown_bits(lengths: Ints, unknown: Bools | None) -> Ints | None:
    """A mark for each character as `WordBatch` has them."""
    if unknown is None:
        return None
    (owners, places), bits = _places(lengths), np.zeros(len(lengths), dtype=np.int64)
    np.bitwise_or.at(bits, owners[unknown], 1 << places[unknown])
    return bits


class WordGolden:
    """The golden word stage, and any recognizer before it, with its state as the lexicon port shows it."""

    def __init__(self, design: WordDesign, contents: Contents, dtype: Any, recognizer: Pipeline | None) -> None:
        self.recognizer, self._stage = recognizer, WordStage(design, *contents)
        self._unpacked = np.array(pack_rows(self._stage.lexicon, design.code_bits), dtype=dtype)
        margins = np.array([contents.reject_margin, contents.check_margin], dtype=dtype)
        self.state = {"lexicon": self._unpacked.copy(), "margins": margins, **(recognizer.state if recognizer else {})}
        if design.edits:
            self.state["edit_costs"] = np.array(contents.edit_costs, dtype=dtype)

    def clear(self) -> None:
        self.state["lexicon"][:] = 0

    @property
    def stage(self) -> WordStage:
        """The word stage as it is now."""
        stage, slots = self._stage, self.state["lexicon"]
        bits, changed = stage.design.code_bits, np.flatnonzero(slots != self._unpacked)
        for position in range(stage.design.length if len(changed) else 0):
            stage.lexicon[changed, position] = slots[changed] >> position * bits & (1 << bits) - 1
        self._unpacked[changed] = slots[changed]
        stage.reject_margin, stage.check_margin = map(int, self.state["margins"])
        stage.edit_costs = tuple(map(int, self.state.get("edit_costs", stage.edit_costs)))
        return stage


class WordCore(Core[WordBatch, WordBatch]):
    """`htm_words`, starting from `contents`. Its workload is a `WordBatch` of `Results`."""

    top, unit, requests, results, reset_clears = WORDS_TOP, "word", "s_word", "m_word", False
    design: WordDesign
    control: ControlPort

    def __init__(self, interface: WordInterface, contents: Contents) -> None:
        self.interface, self.contents, self.design = interface, contents, interface.design
        self.streams, self.max_stall_cycles = list(interface.streams.values()), interface.max_stall_cycles
        self.checked = self.design.stage_lengths
        registers = np.arange(interface.reject_margin_address, interface.address_count)
        margins, edit_costs = np.split(registers, [len(MARGINS)])
        arrays: tuple[StateArray, ...] = (
            StateArray("lexicon", np.arange(self.design.entries), interface.word_bits, False, "slot"),
            StateArray("margins", margins, self.design.cost_bits, False, "entries, and the next"),
        )
        if self.design.edits:
            arrays += (StateArray("edit_costs", edit_costs, self.design.score_bits, False, "entries + 2, and on"),)
        beyond, bits = interface.address_count, interface.address_bits
        near = {beyond, (1 << bits) - 1, *(int(address) | 1 << bit for address in registers for bit in range(bits))}
        unmapped = tuple(sorted(address for address in near if beyond <= address < 1 << bits))
        self.control = ControlPort("s_lex", "m_lex", arrays, interface.value_bits, bits, unmapped)

    def export(self, folder: Path, name: str = "") -> Path:
        return export_words(self.interface, self.contents, folder, name)

    def reference(self) -> "tuple[WordCore, Component] | None":
        blank = Contents(self.contents.lexicon[:0], 0, 0)
        return WordCore(self.interface, blank), WordsTop(self.interface, blank)

    def golden(self) -> WordGolden:
        return WordGolden(self.design, self.contents, self.control.dtype, None)

    def counts(self, workload: WordBatch) -> tuple[int, int]:
        return 0, len(workload)

    def batches(self, workload: WordBatch, size: int | None = None) -> Iterator[WordBatch]:
        size = size or WORDS_A_STEP
        return (workload.part(start, start + size) for start in range(0, len(workload), size))

    def beats(self, batch: WordBatch) -> dict[str, Columns]:
        bits = self.interface.request_bits
        asked = batch.lengths | (0 if batch.unknown is None else batch.unknown << LENGTH_BITS & (1 << bits) - 1)
        request = {"tdata": pack_bytes(batch.expected, self.design.code_bits), "tuser": column(asked, bits)}
        return {"s_word": request, **(self._character_beats(batch.characters) if len(batch.characters) else {})}

    def _character_beats(self, results: Any) -> dict[str, Columns]:
        last = np.isin(np.arange(len(results.values)) + 1, np.cumsum(results.beats))
        values = column(results.values, self.interface.result_bits)
        return {"s_score": {"tdata": values, "tlast": column(last, 1), "tuser": column(results.flags, len(Flag))}}

    def sent(self, log: Log) -> WordBatch:
        characters, asked, bits = self._sent_characters(log), log.events["s_word"], self.design.code_bits
        read = np.flatnonzero(~characters.train)
        unknown, lengths = np.divmod(asked.numbers("tuser").astype(np.int64), 1 << LENGTH_BITS)
        lengths = lengths[np.cumsum(lengths) <= len(read)]
        words = asked.columns["tdata"][: len(lengths)]
        codes = [read_field(words, at * bits, bits) for at in range(self.design.length)]
        beyond = int(np.append(read, len(characters))[lengths.sum()])
        return WordBatch(lengths, np.column_stack(codes), characters.part(0, beyond), unknown[: len(lengths)])

    def _sent_characters(self, log: Log) -> Results | FrameBatch:
        sent = log.events["s_score"]
        ends = np.append(0, np.flatnonzero(sent.numbers("tlast")) + 1)
        values = sent.columns["tdata"].view(value_dtype(self.interface.result_bits, True))[:, 0]
        fields = (field[: ends[-1]].astype(np.int64) for field in (values, sent.numbers("tuser")))
        return Results(next(fields), next(fields), np.diff(ends))

    def words(self, golden: WordGolden, batch: WordBatch) -> Words:
        """A batch as the golden word stage takes it."""
        scores, unreadable = self._scores(golden, batch.characters)
        read = ~batch.characters.train
        owners, places = _places(batch.lengths)
        unknown = None if batch.unknown is None else batch.unknown[owners] >> places & 1 != 0
        return Words(scores[read], batch.lengths, batch.expected, unreadable[read], unknown)

    def _scores(self, golden: WordGolden, results: Any) -> tuple[Ints, Bools]:
        classes, half = self.design.classes, 1 << self.design.score_bits - 1
        values = results.values.take(results.starts[:, None] + np.arange(classes), mode="clip")
        unreadable = results.beats != classes + 1
        unreadable[np.arange(len(results)).repeat(results.beats)[results.flags & MALFORMED != 0]] = True
        return (values + half) % (2 * half) - half, unreadable

    def expect(self, golden: WordGolden, batch: WordBatch) -> Stages:
        verdicts, frames = vars(golden.stage.judge(self.words(golden, batch))), np.arange(len(batch))
        return {s: StageRows(frames, verdicts[s].astype(np.int64).reshape(len(batch), -1)) for s in self.checked}

    def observe(self, log: Log, batch: WordBatch | None) -> Stages:
        events = log.events["m_word"]
        values = {
            str(flag.name).lower(): (events.columns["tuser"] & int(flag) != 0).astype(np.int64) for flag in WordFlag
        }
        for stage, field, edges in self._fields():
            values[stage] = np.column_stack(
                [
                    read_field(events.columns["tdata"], field + low, high - low)
                    for low, high in itertools.pairwise(edges)
                ]
            )
        frames = np.arange(len(events.cycles))
        return {s: StageRows(frames, values[s], lambda row: events.cycles[row : row + 1]) for s in self.checked}

    def result_columns(self, stages: Stages) -> Columns:
        bits = [
            to_bits(np.asarray(stages[stage].values)[:, at : at + 1], high - low)
            for stage, _, edges in self._fields()
            for at, (low, high) in enumerate(itertools.pairwise(edges))
        ]
        flags = sum(np.ravel(stages[str(flag.name).lower()].values) * int(flag) for flag in WordFlag)
        return {"tdata": np.packbits(np.hstack(bits), axis=1, bitorder="little"), "tuser": column(flags, len(WordFlag))}

    @property
    def result_fields(self) -> Sequence[tuple[str, int, int]]:
        return [(name, field.offset, field.width) for name, field in self.interface.verdict_layout]

    def _fields(self) -> Iterator[tuple[str, int, list[int]]]:
        """Each field's offset, and its values' edges. The last takes the padding, so a stray bit is a mismatch."""
        for stage, field in self.interface.verdict_layout:
            bits = {"reading": self.design.code_bits, "edits": EDIT_BITS, "expected_edits": EDIT_BITS}.get(stage, 1)
            yield stage, field.offset, [*range(0, self.checked[stage] * bits, bits), field.width]

    def describe(self, batch: WordBatch, index: int) -> str:
        return f"a {batch.lengths[index]}-character word"


class ReaderCore(WordCore):
    """`htm_reader`. Its workload is a `WordBatch` of frames, and commands go to its lexicon port."""

    top = READER_TOP

    def __init__(self, interface: WordInterface, contents: Contents, recognizer: FrameCore) -> None:
        super().__init__(interface, contents)
        self.recognizer, self.max_stall_cycles = recognizer, self.max_stall_cycles + recognizer.max_stall_cycles
        both = (*recognizer.streams, *self.streams)
        self.streams = [stream for stream in both if stream.name not in ("m_axis", "s_score")]

    @property
    def skipped(self) -> list[str]:
        return ["the recognizer's control port"]

    def export(self, folder: Path, name: str = "") -> Path:
        design, state = self.recognizer.interface.design, self.recognizer.state
        return export_reader(design, state, self.interface, self.contents, folder, name)

    def reference(self) -> None:
        """Each half has a check of its own."""

    def golden(self) -> WordGolden:
        return WordGolden(self.design, self.contents, self.control.dtype, self.recognizer.golden())

    def trains(self, batch: WordBatch) -> bool:
        return bool(batch.characters.train.any())

    def _character_beats(self, frames: Any) -> dict[str, Columns]:
        return self.recognizer.beats(frames)

    def _sent_characters(self, log: Log) -> FrameBatch:
        return self.recognizer.sent(log)

    def _scores(self, golden: WordGolden, frames: Any) -> tuple[Ints, Bools]:
        assert golden.recognizer is not None
        scores = np.zeros((len(frames), self.design.classes), dtype=np.int64)
        if len(frames) and (rows := self.recognizer.expect(golden.recognizer, frames).get("score")):
            scores[rows.frames] = rows.values
        return scores, frames.malformed(self.recognizer.interface)
