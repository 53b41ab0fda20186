"""A word stage for a trained recognizer and a lexicon: its Verilog, and a check of it on handwritten words."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.lexicon import Alphabet, altered, padded, word_lengths
from htmtwin.data.limits import check_limit
from htmtwin.data.scanned_word import character_frames
from htmtwin.data.words import pick_glyphs
from htmtwin.design import RecognizerDesign, require_kind
from htmtwin.design.words import DEFAULT_ENTRIES, MAX_ENTRIES, MAX_WORD_LENGTH
from htmtwin.errors import InputError
from htmtwin.files import write_text
from htmtwin.golden.recognizer.classifier import from_arrays
from htmtwin.golden.words import Verdicts, Words, WordStage
from htmtwin.hdl.top import build_interface
from htmtwin.hdl.words.export import export_reader, export_words, word_interface
from htmtwin.hdl.words.interface import Contents
from htmtwin.model_file import Model
from htmtwin.models import model_workload
from htmtwin.sim.words.check import WordCheck, WordResult

# In units of the recognizer's `memory.margin`: what `htmtwin reproduce words` chooses on validation data, rounded.
REJECT_MARGINS, CHECK_MARGINS = 3, 2
MAX_TEST_WORDS = 100_000
SAMPLE_GLYPHS = 90  # of each class


@dataclass(frozen=True)
class WrittenWords:
    """A frame for each character, `lengths[i]` of them in word i, and the codes of the words expected."""

    frames: Ints
    lengths: Ints
    expected: Ints


def glyph_scores(model: Model, frames: Ints) -> Ints:
    """The recognizer's score for each frame and class."""
    return from_arrays(require_kind(model.design, RecognizerDesign), model.arrays).class_scores(frames)


class WordReader:
    """A trained recognizer with a word stage behind it.

    The stage has `entries` slots, by default 1,024 or as many as the lexicon needs, for words of up to `length`
    characters, by default the lexicon's longest.
    """

    def __init__(
        self,
        model: Model,
        lexicon: Ints,
        *,
        entries: int | None = None,
        length: int | None = None,
        reject_margin: int | None = None,
        check_margin: int | None = None,
    ) -> None:
        self.model, self.design = model, require_kind(model.design, RecognizerDesign)
        self.alphabet = Alphabet(model.class_names)
        entries, length = entries or max(DEFAULT_ENTRIES, len(lexicon)), length or lexicon.shape[1]
        check_limit("the word stage", entries, MAX_ENTRIES, "entries")
        check_limit("the word stage", length, MAX_WORD_LENGTH, "characters in a word")
        self.interface = word_interface(self.design, length, entries)
        reject, check = (
            min(times * self.design.memory.margin, self.interface.design.no_cost) if given is None else given
            for given, times in ((reject_margin, REJECT_MARGINS), (check_margin, CHECK_MARGINS))
        )
        self.stage = WordStage(self.interface.design, lexicon, reject, check)
        self.lexicon = self.stage.lexicon[: len(lexicon)]
        self._contents = Contents(self.lexicon, reject, check)

    def export(self, folder: Path, name: str = "") -> Path:
        """Write htm_words.v with the lexicon in it, its port table, and slots.txt, which has each slot's word."""
        write_text(folder / "slots.txt", "".join(f"{self.alphabet.text(codes)}\n" for codes in self.lexicon))
        return export_words(self.interface, self._contents, folder, name)

    def export_chained(self, folder: Path, name: str = "") -> Path:
        """Write htm_reader.v: the trained recognizer and the word stage in one module."""
        return export_reader(self.design, self.model.arrays, self.interface, self._contents, folder, name)

    def judge(self, words: WrittenWords) -> Verdicts:
        """The golden model's verdicts."""
        return self.stage.judge(self._scored(words))

    def check(self, verilog: Path, words: WrittenWords, *, chained: bool = False, **options: Any) -> WordResult:
        """Simulate either export on these words, and compare it with the golden model. `options` are `WordCheck`'s."""
        check = WordCheck(self.interface, self.stage, **options)
        if not chained:
            return check.alone(verilog, self._scored(words))
        ports = build_interface(self.design)
        return check.behind(ports, self.model.arrays, verilog, words.frames, words.lengths, words.expected)

    def composed_words(self, data: str | Path, count: int, seed: int = 0) -> WrittenWords:
        """Lexicon words written in a data set's test glyphs. Every second one has one wrong character."""
        if not 1 <= count <= MAX_TEST_WORDS:
            raise InputError(f"the number of words must be 1 to {MAX_TEST_WORDS:,}, got {count:,}")
        glyphs = model_workload(
            self.model, data, 0, SAMPLE_GLYPHS * self.design.classes if data == "sample" else None, seed
        ).test
        if len(lacking := np.setdiff1d(np.arange(self.design.classes), glyphs.labels)):
            raise InputError(
                f"the test split has no glyph of class '{self.model.class_names[lacking[0]]}' to write with"
            )
        random = np.random.default_rng(seed)
        expected = random.choice(self.lexicon, count)
        written = expected.copy()
        written[1::2] = altered(expected[1::2], 1, self.design.classes, random)
        picks = pick_glyphs(written[written > 0] - 1, glyphs.labels, random)
        return WrittenWords(glyphs.images()[picks], word_lengths(written), expected)

    def scanned_words(self, paths: Sequence[Path], expected: str | None = None) -> WrittenWords:
        """Images of one word each, in separate characters, all to be checked against `expected` if that is given."""
        length = self.interface.design.length
        codes = self.alphabet.codes(expected, "the expected word") if expected else ()
        if len(codes) > length:
            raise InputError(f"the expected word has {len(codes)} characters, but the word stage holds {length}")
        frames = [character_frames(path, self.design, self.model.class_names) for path in paths]
        for path, word in zip(paths, frames, strict=True):
            check_limit(path, len(word), MAX_WORD_LENGTH, "characters in a word")
        lengths = np.array([len(word) for word in frames])
        return WrittenWords(np.concatenate(frames), lengths, padded([codes] * len(paths), length))

    def _scored(self, words: WrittenWords) -> Words:
        return Words(glyph_scores(self.model, words.frames), words.lengths, words.expected)
