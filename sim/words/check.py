"""One whole check of a word stage, alone or behind a recognizer."""

import copy
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.compare import Comparison
from htmtwin.errors import InputError
from htmtwin.golden.words import Words, WordStage
from htmtwin.hdl.interface import Interface, Operation, Stream
from htmtwin.hdl.words.export import READER_TOP, WORDS_TOP
from htmtwin.hdl.words.interface import WordInterface
from htmtwin.progress import progress_bar
from htmtwin.sim.oracle import Oracle
from htmtwin.sim.protocol import Channel
from htmtwin.sim.run import BUILDERS
from htmtwin.sim.simulator import find_top
from htmtwin.sim.steps import FrameBatch, Step
from htmtwin.sim.words.corners import corner_steps, count_corners
from htmtwin.sim.words.scoreboard import expected_records, judge, run_commands
from htmtwin.sim.words.steps import Command, WordStep, result_of, score_feed, word_pauses

WORDS_A_STEP = 100
WORKLOAD, READ_BACK, CORNERS = "the words", "the read-back", "the corner cases"

Part = tuple[str, WordStep]


@dataclass
class WordResult:
    """What a check found. `words` and `cycles` are the workload's; a mismatch's `frame` is a word's number."""

    comparison: Comparison = field(default_factory=Comparison)
    failed_in: str | None = None
    words: int = 0
    cycles: int = 0
    stalls: int = 0
    corners: Counter[str] = field(default_factory=Counter)

    @property
    def passed(self) -> bool:
        return self.comparison.passed and self.words > 0

    def as_dict(self) -> dict[str, Any]:
        figures = {name: value for name, value in vars(self).items() if name != "comparison"}
        return {**self.comparison.as_dict(), **figures, "passed": self.passed}


@dataclass(frozen=True)
class WordCheck:
    """Drives Verilog and a copy of `stage`, which holds what the Verilog starts from, through the same steps.

    `stalls` is the share of clocks on which the workload's streams pause.
    """

    interface: WordInterface
    stage: WordStage
    simulator: str = "icarus"
    seed: int = 0
    stalls: float = 0.0
    corner_rounds: int = 1
    show_progress: bool = False

    def alone(self, verilog: Path, words: Words) -> WordResult:
        """Check `htm_words` on these scores, read all that it holds, and run the corner cases."""
        random = np.random.default_rng(self.seed)

        def parts() -> Iterator[Part]:
            for chosen, characters in _batches(words.lengths):
                batch = Words(words.scores[characters], words.lengths[chosen], words.expected[chosen])
                feed = score_feed(self.interface, [result_of(scores) for scores in batch.scores])
                yield WORKLOAD, WordStep(batch, feed, pauses=word_pauses(random, self.stalls))
            addresses = range(self.interface.check_margin_address + 1)
            yield READ_BACK, WordStep(commands=[Command(Operation.READ, address) for address in addresses])
            for round_ in range(self.corner_rounds):
                yield from ((CORNERS, step) for step in corner_steps(self.interface, self.seed + round_))

        return self._run(verilog, WORDS_TOP, self.interface.streams.values(), parts(), len(words), 0)

    def behind(
        self,
        recognizer: Interface,
        state: Mapping[str, Ints] | None,
        verilog: Path,
        images: Ints,
        lengths: Ints,
        expected: Ints,
    ) -> WordResult:
        """Check `htm_reader` on an image of each character, then with training and malformed frames among them."""
        random, oracle = np.random.default_rng(self.seed), Oracle(recognizer, state)

        def step(frames: FrameBatch, chosen: slice, stalls: float) -> WordStep:
            scores = np.zeros((len(frames), recognizer.design.classes), dtype=np.int64)
            if rows := oracle.expect(Step(frames)).stages.get("score"):
                scores[rows.frames] = rows.values
            read = ~frames.train
            words = Words(scores[read], lengths[chosen], expected[chosen], frames.malformed(recognizer)[read])
            return WordStep(words, {"s_axis": frames.columns(recognizer)}, pauses=word_pauses(random, stalls))

        def parts() -> Iterator[Part]:
            for chosen, characters in _batches(lengths):
                yield WORKLOAD, step(FrameBatch.matching(images[characters]), chosen, self.stalls)
            for _ in range(self.corner_rounds):
                yield CORNERS, step(_disturbed(recognizer, images[: lengths[:4].sum()], random), slice(4), 0.3)

        both = (*recognizer.streams, *self.interface.streams.values())
        streams = [stream for stream in both if stream.name not in ("m_axis", "s_score")]
        return self._run(verilog, READER_TOP, streams, parts(), len(lengths), recognizer.patience)

    def _run(
        self, verilog: Path, top: str, streams: Iterable[Stream], parts: Iterable[Part], total: int, waiting: int
    ) -> WordResult:
        if total == 0:
            raise InputError("there are no words to run, so nothing would be checked")
        if not verilog.is_file():
            raise InputError(f"there is no Verilog file {verilog}")
        interface, stage, result, next_word = self.interface, copy.deepcopy(self.stage), WordResult(), 0
        channels = [
            Channel(s.name, "source" if s.is_input else "sink", {name: bits for name, (bits, _) in s.fields.items()})
            for s in streams
        ]
        with (
            tempfile.TemporaryDirectory(prefix="htmtwin-") as scratch,
            BUILDERS[self.simulator]([verilog], find_top(verilog, top), channels, Path(scratch)).start() as session,
            progress_bar(f"Simulating {top}", total, "word", show=self.show_progress) as bar,
        ):
            for part, step in (pair for steps in ([("reset", WordStep(reset_cycles=2))], parts) for pair in steps):
                log = session.play(step.burst(interface, interface.patience + waiting))
                verdicts = stage.judge(step.words) if step.words else None
                expected = list(expected_records(verdicts, next_word)) if verdicts else []
                if step.cut_after:
                    expected = [r for r in expected if r.frame - next_word < len(log.events["m_word"].cycles)]
                replies = run_commands(interface, stage, step.commands)
                result.comparison.absorb(judge(interface, log, expected, replies, next_word))
                if result.comparison.mismatches:
                    result.failed_in = part
                    break
                result.stalls += log.events["m_word"].stalls + log.events["m_lex"].stalls
                next_word += len(step.words or ())
                if step.words and part == WORKLOAD:
                    result.words += len(step.words)
                    result.cycles += int(log.events["m_word"].cycles[-1] - log.events["s_word"].cycles[0]) + 1
                    bar.update(len(step.words))
                elif step.words and verdicts and not step.cut_after:
                    result.corners.update(count_corners(stage, step.words, verdicts))
        return result


def _batches(lengths: Ints) -> Iterator[tuple[slice, slice]]:
    """The words of each step, and their characters."""
    edges = np.append(0, np.cumsum(lengths))
    for start in range(0, len(lengths), WORDS_A_STEP):
        end = min(start + WORDS_A_STEP, len(lengths))
        yield slice(start, end), slice(edges[start], edges[end])


def _disturbed(recognizer: Interface, images: Ints, random: np.random.Generator) -> FrameBatch:
    """Characters' frames, the first too long, with three training frames among them, one with an unknown label."""
    places = np.sort(random.integers(1, len(images) + 1, size=3))
    order = np.insert(np.arange(len(images)), places, random.integers(len(images), size=3))
    train = np.insert(np.zeros(len(images), dtype=bool), places, True)
    labels = np.zeros(len(order), dtype=np.int64)
    labels[train] = 1, recognizer.design.classes, 0
    return FrameBatch(images[order], train, labels, recognizer.design.frame_beats + (np.arange(len(order)) == 0))
