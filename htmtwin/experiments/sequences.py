"""What the sequence memory's Verilog learns: sequences that share their middles, and handwritten words."""

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.data import load_dataset
from htmtwin.data.steps import pack_steps
from htmtwin.data.words import ALPHABET, misspell, pick_glyphs, spellings
from htmtwin.design import load_design, require_kind
from htmtwin.design.sequence import SequenceDesign
from htmtwin.errors import InputError
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.experiments.words import require_ten_classes, train_held_out
from htmtwin.golden.pipeline import Pipeline
from htmtwin.progress import announce
from htmtwin.sim.pipeline import SimulatedPipeline, simulated_pipeline
from htmtwin.words.trials import ScoredGlyphs

MIDDLES, SHARERS, PASSES = (2, 4, 7, 12), 5, 10
WORDS, SHOWINGS, TRIALS, VALIDATION_TRIALS = 50, 8, 1000, 20_000
# Learning is switched off for this share of the showings, the least sure, since a misread word would be learned too.
UNSURE_SHARE = 0.25
MOST_READINGS = 64
WORDS_AT_ONCE = 100

Chip = SimulatedPipeline | Pipeline


def reproduce(request: Request) -> Reproduction:
    """`train` is the recognizer's number of training glyphs, and `test` the number of words of each kind."""
    design = require_kind(load_design(request.design or "sequence"), SequenceDesign)
    trials, random = TRIALS if request.test is None else request.test, np.random.default_rng(request.seed)
    if design.encoder.symbols < ALPHABET:
        raise InputError(f"the words need {ALPHABET} symbols, but the design has {design.encoder.symbols}")
    if not 1 <= trials <= 100 * TRIALS:
        raise InputError(f"the number of trials must be 1 to {100 * TRIALS:,}, got {trials:,}")
    dataset = load_dataset(request.data or "mnist", request.seed)
    require_ten_classes(dataset)
    _, _, held_out, test = train_held_out(load_design("digits"), dataset, request)
    words = spellings(WORDS)
    margin = _choose_margin(words, held_out, random)
    with simulated_pipeline(design, "fast") as chip:
        announce("Learning sequences that share their middles")
        rows = [
            Row(
                "Shared middles: the last symbol is the only prediction",
                None,
                100 * shared_middles(design, chip, random),
            )
        ]
        chip.clear()
        announce("Learning and checking words")
        shown = np.vstack([random.permutation(words) for _ in range(SHOWINGS)])
        learn_words(chip, _write(shown, held_out, random))
        right = words[np.arange(trials) % WORDS]
        passed = check_words(chip, _write(right, test, random), margin)
        missed = check_words(chip, _write(misspell(right, np.ones(trials, np.int64), random), test, random), margin)
    for way, right_passed, wrong_passed in zip(("", ", with no doubt settled"), passed, missed, strict=True):
        rows.append(Row(f"Right words passed{way}", None, 100 * right_passed.mean()))
        rows.append(Row(f"Words with one error flagged{way}", None, 100 * (~wrong_passed).mean()))
    notes = [
        f"The predictions and alarms are the Verilog's, and all {chip.values_compared:,} values agree with the golden "
        f"model. {len(MIDDLES) * SHARERS} sequences share middles of {MIDDLES[0]} to {MIDDLES[-1]} symbols, and are "
        f"scored in each of {PASSES} shuffled passes but the first.",
        f"The {WORDS} words are written in {SHOWINGS} shuffled passes, in glyphs held out of the recognizer, and then "
        f"{trials:,} of each kind in test glyphs. A reading may fall {margin} short of the best in score, a margin "
        "that was chosen on the first glyphs.",
    ]
    return Reproduction("Sequences", rows, notes, {"margin": margin, "trials": trials})


def shared_middles(design: SequenceDesign, chip: Chip, random: np.random.Generator) -> float:
    """The share of showings whose last symbol, and no other, was predicted. Only the first symbol tells which it is."""
    symbols, sequences, right = design.encoder.symbols, [], []
    for length in MIDDLES:
        middle, ends = random.integers(symbols, size=length), random.choice(symbols, (SHARERS, 2), replace=False)
        sequences += [np.array([first, *middle, last]) for first, last in ends]
    for _ in range(PASSES):
        for sequence in (sequences[each] for each in random.permutation(len(sequences))):
            predicted = _run(chip, sequence[None], learn=True)["predicted"][0, -2]
            right.append(np.flatnonzero(predicted).tolist() == [sequence[-1]])
    return float(np.mean(right[len(sequences) :]))


def learn_words(chip: Chip, shortfalls: Ints) -> None:
    """Learn the words as read. `shortfalls` is how far each character's score for each class is from its best."""
    leads = np.sort(shortfalls, axis=2)[:, :, 1].min(axis=1)
    _run(chip, shortfalls[leads >= np.quantile(leads, UNSURE_SHARE)].argmin(axis=2), learn=True)


def check_words(chip: Chip, shortfalls: Ints, margin: int) -> tuple[Bools, Bools]:
    """Which words have a reading within `margin` that sounds no alarm, and which pass by their best reading.

    After an alarm the next reading is tried, but never one that goes against what the memory predicted on the way.
    """
    waiting = {word: _readings(each, margin) for word, each in enumerate(shortfalls)}
    passed, rounds = np.zeros(len(shortfalls), dtype=bool), []
    while waiting:
        stages = _run(chip, np.array([readings[0] for readings in waiting.values()]), learn=False)
        for (word, readings), alarms, predicted in zip(
            waiting.items(), stages["alarm"], stages["predicted"], strict=True
        ):
            tried, others = readings[0], readings[1:]
            same_so_far = np.logical_and.accumulate(others == tried, axis=1)[:, :-1]
            unexpected = predicted[np.arange(len(tried) - 1), others[:, 1:]] == 0
            passed[word], waiting[word] = not alarms.any(), others[~(same_so_far & unexpected).any(axis=1)]
        waiting = {word: readings for word, readings in waiting.items() if len(readings) and not passed[word]}
        rounds.append(passed.copy())
    return passed, rounds[0]


def _readings(shortfalls: Ints, margin: int) -> Ints:
    """The ways to read one word that fall at most `margin` short in all, the best first."""
    readings, costs = np.zeros((1, 0), dtype=np.int64), np.zeros(1, dtype=np.int64)
    for character in shortfalls:
        totals = (costs[:, None] + character).ravel()
        kept = np.argsort(totals, kind="stable")[: min(MOST_READINGS, np.count_nonzero(totals <= margin))]
        readings, costs = np.column_stack([readings[kept // len(character)], kept % len(character)]), totals[kept]
    return readings


def _run(chip: Chip, sequences: Ints, *, learn: bool) -> dict[str, Ints]:
    """The predictions and alarms, by sequence and step."""
    length, parts = sequences.shape[1], []
    for some in np.split(sequences, range(WORDS_AT_ONCE, len(sequences), WORDS_AT_ONCE)):
        frames = pack_steps(some, 0, np.arange(some.size) % length == length - 1)
        parts.append(chip.train(frames, np.zeros(some.size, dtype=np.int64)) if learn else chip.match(frames))
    stages = {stage: np.concatenate([part[stage] for part in parts]) for stage in ("predicted", "alarm")}
    return {stage: values.reshape(len(sequences), length, -1) for stage, values in stages.items()}


def _write(words: Ints, glyphs: ScoredGlyphs, random: np.random.Generator) -> Ints:
    """Words in random glyphs, as shortfalls."""
    scores = glyphs.scores[pick_glyphs(words, glyphs.labels, random)].astype(np.int64)
    return np.asarray(scores.max(axis=2, keepdims=True) - scores)


def _choose_margin(words: Ints, glyphs: ScoredGlyphs, random: np.random.Generator) -> int:
    """The margin with the lowest sum of right words that fall outside it, and of misspelt words that fall within."""
    meant = words[random.integers(len(words), size=VALIDATION_TRIALS)]
    right, wrong = (
        np.sort(np.take_along_axis(_write(written, glyphs, random), meant[:, :, None], axis=2).sum(axis=(1, 2)))
        for written in (meant, misspell(meant, np.ones(len(meant), dtype=np.int64), random))
    )
    return int(right[np.argmax(np.searchsorted(right, right, "right") - np.searchsorted(wrong, right, "right"))])
