"""A word stage for a trained recognizer and a lexicon: its Verilog, and a check of it on handwritten words."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.data import load_dataset
from htmtwin.data.lexicon import Alphabet, altered, misspelt, padded, paired_lexicon, read_lexicon, word_lengths
from htmtwin.data.limits import check_limit
from htmtwin.data.words import pick_glyphs
from htmtwin.design import Design, PipelineDesign, require_kind
from htmtwin.design.words import DEFAULT_ENTRIES, MAX_EDITS, MAX_ENTRIES, MAX_WORD_LENGTH, Edit
from htmtwin.errors import InputError
from htmtwin.files import write_text
from htmtwin.golden.words import Verdicts, Words, WordStage
from htmtwin.hdl.cores.words.export import word_interface
from htmtwin.hdl.cores.words.interface import Contents
from htmtwin.hdl.top import build_interface
from htmtwin.model_file import Model
from htmtwin.models import Character, model_workload, read_files, train
from htmtwin.models.pipeline import match_scores
from htmtwin.progress import announce
from htmtwin.sim.cores.frames import FrameCore
from htmtwin.sim.cores.words import ReaderCore, WordBatch, WordCore, unknown_bits
from htmtwin.sim.result import CheckResult
from htmtwin.sim.run import check_verilog
from htmtwin.sim.stimulus.steps import FrameBatch
from htmtwin.words.slips import Slip, slips

# In units of the design's `score_margin`: what `htmtwin reproduce words` chooses on validation data, rounded.
REJECT_MARGINS, CHECK_MARGINS = 3, 2
# Likewise the cost of each `Edit`, from `htmtwin reproduce spelling`.
EDIT_MARGINS = (2.5, 5.5, 3)
MAX_TEST_WORDS, RANDOM_LEXICON = 100_000, 1000
SLOW_ENTRIES = 50_000
SAMPLE_GLYPHS = 90  # of each class


@dataclass(frozen=True)
class WrittenWords:
    """A frame for each character, `lengths[i]` of them in word i, and the codes of the words expected.

    `scans` has the image and the characters of each word that was found on a page.
    """

    frames: Ints
    lengths: Ints
    expected: Ints
    scans: tuple[tuple[str, list[Character]], ...] = ()

    @property
    def unknown(self) -> Bools | None:
        """Which characters read as `?`."""
        marks = [each.unknown or each.beside_unread for _, characters in self.scans for each in characters]
        return np.array(marks) if marks else None


@dataclass(frozen=True)
class Reading:
    """The best class at each position, unless the word is too long; the lexicon's word, if one is accepted; and the
    positions at which the expected word is wrong, if there is one."""

    reading: str | None
    word: str | None
    wrong: list[int] | None


@dataclass(frozen=True)
class Correction(Reading):
    """With edits: the cheapest entry, accepted or not, its cost and how the writing differs from it; and how it differs
    from the expected word. Each is None if no such word is within reach."""

    suggestion: str | None
    cost: int | None
    edits: list[Slip] | None
    expected_edits: list[Slip] | None


def require_recognizer(design: Design) -> PipelineDesign:
    """A design whose scores the word stage can use."""
    design = require_kind(design, PipelineDesign)
    if design.core.score_margin is None:
        raise InputError(
            f"the word stage needs a learning recognizer or an integer hierarchy, not {design.description}"
        )
    return design


class WordReader:
    """A trained recognizer with a word stage behind it.

    The stage has `entries` slots, by default 1,024 or as many as the lexicon needs, for words of up to `length`
    characters, by default the lexicon's longest. With `edits`, that many may be missing, extra or swapped.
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
        edits: int | None = None,
        edit_costs: Sequence[int] | None = None,
    ) -> None:
        self.model, self.design = model, require_recognizer(model.design)
        self.alphabet = Alphabet(model.class_names, wildcard=bool(edits))
        self._suggests = edits is not None
        entries, length = entries or max(DEFAULT_ENTRIES, len(lexicon)), length or lexicon.shape[1]
        check_limit("the word stage", entries, MAX_ENTRIES, "entries")
        check_limit("the word stage", length, MAX_WORD_LENGTH, "characters in a word")
        check_limit("the word stage", edits or 0, MAX_EDITS, "edits")
        if edit_costs and not edits:
            raise InputError("--edit-costs needs --edits, with 1 or more")
        self.interface = word_interface(self.design, length, entries, edits or 0)
        margin = self.design.core.score_margin or 0
        reject, check = (
            min(times * margin, self.interface.design.no_cost) if given is None else given
            for given, times in ((reject_margin, REJECT_MARGINS), (check_margin, CHECK_MARGINS))
        )
        dearest = (1 << self.interface.design.score_bits) - 1
        costs = tuple(edit_costs or (min(round(times * margin), dearest) for times in EDIT_MARGINS))
        self.stage = WordStage(self.interface.design, lexicon, reject, check, costs)
        self.lexicon = self.stage.lexicon[: len(lexicon)]
        contents = Contents(self.lexicon, reject, check, costs)
        self.core = WordCore(self.interface, contents)
        self.chained_core = ReaderCore(self.interface, contents, FrameCore(build_interface(self.design), model.arrays))

    def export(self, folder: Path, name: str = "") -> Path:
        """Write htm_words.v with the lexicon in it, its port table, and slots.txt, which has each slot's word."""
        write_text(folder / "slots.txt", "".join(f"{self.alphabet.text(codes)}\n" for codes in self.lexicon))
        return self.core.export(folder, name)

    def export_chained(self, folder: Path, name: str = "") -> Path:
        """Write htm_reader.v: the trained recognizer and the word stage in one module."""
        return self.chained_core.export(folder, name)

    def judge(self, words: WrittenWords) -> Verdicts:
        """The golden model's verdicts."""
        return self.stage.judge(self._scored(words))

    def workload(self, words: WrittenWords, *, chained: bool = False) -> WordBatch:
        """Words as `core` takes them, which is as scores; or as `chained_core` does, which is as frames."""
        if chained:
            unknown = unknown_bits(words.lengths, words.unknown)
            return WordBatch(words.lengths, words.expected, FrameBatch.matching(words.frames), unknown)
        return WordBatch.of(self._scored(words))

    def check(self, words: WrittenWords, out: Path, *, chained: bool = False, **settings: Any) -> CheckResult:
        """Simulate either module on these words, and compare it with golden. `settings` are `check_verilog`'s."""
        core = self.chained_core if chained else self.core
        if (entries := self.stage.design.entries) > SLOW_ENTRIES:
            announce(f"{entries:,} slots take long to simulate; --simulator none exports and reads without a check")
        return check_verilog(core, self.workload(words, chained=chained), out, **settings)

    def tally(self, words: WrittenWords) -> dict[str, int]:
        """How many right words of `composed_words` are found, and how many misspelt ones are caught and corrected."""
        verdicts = self.judge(words)
        is_best = (self.stage.lexicon[verdicts.entry] == words.expected).all(axis=1)
        found, caught = (verdicts.known & is_best)[::2], ~verdicts.matches[1::2]
        corrected = {"corrected": int(is_best[1::2].sum())} if self.stage.design.edits else {}
        right = {"right_words": len(found), "found": int(found.sum())}
        return right | {"misspelt_words": len(caught), "caught": int(caught.sum())} | corrected

    def readings(self, words: WrittenWords) -> list[Reading]:
        """Each word's verdict, as text. A word with a `?` is not in the lexicon, and is wrong there."""
        verdicts, spell, readings = self.judge(words), self.alphabet.text, []
        for at in range(len(words.lengths)):
            characters = words.scans[at][1] if words.scans else []
            unknown = {place for place, each in enumerate(characters) if each.unknown or each.beside_unread}
            names = [
                "?" if place in unknown else self.model.class_names[code - 1]
                for place, code in enumerate(verdicts.reading[at])
                if code
            ]
            reading = None if verdicts.malformed[at] else ("" if self.alphabet.single else " ").join(names)
            word = spell(self.stage.lexicon[verdicts.entry[at]]) if verdicts.known[at] and not unknown else None
            wrong = sorted({*verdicts.wrong[at].nonzero()[0].tolist(), *unknown}) if words.expected[at].any() else None
            corrected = self._corrected(verdicts, at, words.expected[at]) if self._suggests else None
            readings.append(
                Correction(reading, word, wrong, *corrected) if corrected else Reading(reading, word, wrong)
            )
        return readings

    def _corrected(self, verdicts: Verdicts, at: int, expected: Ints) -> tuple[Any, ...]:
        """What a `Correction` has beyond a `Reading`."""
        none, entry, reading = self.stage.design.no_cost, self.stage.lexicon[verdicts.entry[at]], verdicts.reading[at]
        against = slips(reading, expected, verdicts.expected_edits[at], self.alphabet)
        if (cost := int(verdicts.cost[at])) == none:
            best: tuple[Any, ...] = None, None, None
        else:
            best = self.alphabet.text(entry), cost, slips(reading, entry, verdicts.edits[at], self.alphabet)
        return *best, None if verdicts.expected_cost[at] == none else against

    def composed_words(self, data: str | Path, count: int, seed: int = 0) -> WrittenWords:
        """Lexicon words written in a data set's test glyphs. Every second one has a wrong character, or any edit."""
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
        classes, edits = self.design.classes, self.stage.design.edits
        written = np.pad(np.minimum(expected, classes), ((0, 0), (0, edits)))
        kinds = np.arange(count // 2) % (len(Edit) + 1 if edits else 1)
        changed = altered(written[1::2], 1, classes, random)
        written[1::2] = (
            np.where(kinds[:, None], misspelt(written[1::2], kinds, classes, random), changed) if edits else changed
        )
        picks = pick_glyphs(written[written > 0] - 1, glyphs.labels, random)
        return WrittenWords(glyphs.images()[picks], word_lengths(written), expected)

    def scanned_words(self, paths: Sequence[Path], expected: str | None = None) -> WrittenWords:
        """A word for each line that `predict` finds in the images, each checked against any `expected` one."""
        length = self.interface.design.length
        codes = self.alphabet.codes(expected, "the expected word") if expected else ()
        if len(codes) > length:
            raise InputError(f"the expected word has {len(codes)} characters, but the word stage holds {length}")
        scans = []
        for page in read_files(self.model, paths):
            if not page.characters:
                raise InputError(f"{page.image} has no writing")
            check_limit(
                page.image, max(map(len, page.lines)), MAX_WORD_LENGTH + self.stage.design.edits, "characters in a word"
            )
            scans += [(page.image, line) for line in page.lines]
        frames = np.array([character.frame for _, line in scans for character in line])
        lengths = np.array([len(line) for _, line in scans])
        return WrittenWords(frames, lengths, padded([codes] * len(scans), length), tuple(scans))

    def _scored(self, words: WrittenWords) -> Words:
        return Words(match_scores(self.model, words.frames)[0], words.lengths, words.expected, None, words.unknown)


def train_for_words(
    design: PipelineDesign,
    data: str | Path,
    count: int | None,
    seed: int,
    lexicon: Path | None,
    *,
    calibrate: bool,
    **reading: Any,
) -> Model:
    """Train a recognizer, once the lexicon file is known to be sound. Only reading images needs `calibrate`."""
    dataset = load_dataset(data, seed)
    if lexicon:
        read_lexicon(lexicon, dataset.class_names, **reading)
    return train(design, dataset, count, seed, calibrate=calibrate)[0]


def lexicon_for(model: Model, path: Path | None, entries: int | None, seed: int, **reading: Any) -> Ints:
    """The codes of a file's words; with no file, of random words in pairs, as many as `entries` allows up to 1,000.

    `reading` is the options of `read_lexicon`.
    """
    if path:
        return read_lexicon(path, model.class_names, **reading)
    size = min(RANDOM_LEXICON, max(2, (entries or RANDOM_LEXICON) // 2 * 2))
    return paired_lexicon(size, model.design.classes, np.random.default_rng(seed))
