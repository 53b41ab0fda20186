"""How often the word stage with edits finds the word that was meant: in random words, and in Persian."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from htmtwin.arrays import Ints
from htmtwin.data import load_dataset
from htmtwin.data.lexicon import random_words, read_lexicon, slots_of, word_lengths
from htmtwin.design import RecognizerDesign, load_design, require_kind
from htmtwin.errors import InputError
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.experiments.words import LEXICON_WORDS, paired_stages, train_held_out, trial_count
from htmtwin.model_file import Model
from htmtwin.sim.cores.words import WordBatch
from htmtwin.sim.pipeline import simulated_core
from htmtwin.words.reader import WordReader
from htmtwin.words.trials import SLIPS, ScoredGlyphs, choose_edit_costs, with_slips

PERSIAN_LIST = Path("/usr/share/hunspell/fa_IR.dic")
PERSIAN_WORDS, PERSIAN_LENGTH = 10_000, 12
# A search of so many entries takes long to simulate.
PERSIAN_WORDS_SIMULATED = 200
VALIDATION_TRIALS = 5000
LONGER_WORDS = 5


def reproduce(request: Request) -> Reproduction:
    """The lexicon and the margins of `reproduce words`, with one edit. `test` is the number of words of each kind."""
    design = require_kind(load_design(request.design or "digits"), RecognizerDesign)
    dataset, trials = load_dataset(request.data or "mnist", request.seed), trial_count(request)
    model, trained, validation, test = train_held_out(design, dataset, request)
    random = np.random.default_rng(request.seed)
    tuning, plain = paired_stages(model, validation, trials, random)
    lexicon, margins = (
        plain.lexicon[:LEXICON_WORDS],
        {"reject_margin": plain.reject_margin, "check_margin": plain.check_margin},
    )
    costs = _chosen_costs(model, tuning.lexicon[:LEXICON_WORDS], validation, trials, random)
    reader = WordReader(model, lexicon, edits=1, edit_costs=costs, **margins)

    slots = random.integers(LEXICON_WORDS, size=trials)
    meant, rows = lexicon[slots], []
    strangers = random_words(word_lengths(meant), lexicon.shape[1], model.design.classes, random)
    with simulated_core(reader.core, "fast") as chip:
        for slip, name in SLIPS.items():
            words = test.write(written := with_slips(meant, slip, model.design.classes, random), meant, random)
            found = chip.run(WordBatch.of(words))
            is_right = (found["entry"][:, 0] == slots) & (found["cost"][:, 0] != reader.stage.design.no_cost)
            before = plain.judge(words)
            rows += [
                _share(f"{name}: right entry", is_right),
                _share(f"{name}: of {LONGER_WORDS} or more characters", is_right[word_lengths(meant) >= LONGER_WORDS]),
                _share(f"{name}: without --edits", (before.entry == slots) & (before.cost != plain.design.no_cost)),
            ]
            if slip != "none":
                unlisted = slots_of(np.pad(lexicon, ((0, 0), (0, 1))), written) < 0
                rows += _accepted(name, found["known"][unlisted, 0], before.known[unlisted])
        unlisted = slots_of(lexicon, strangers) < 0
        words = test.write(strangers[unlisted], meant[unlisted], random)
        rows += _accepted("Random unknown words", chip.run(WordBatch.of(words))["known"], plain.judge(words).known)
    rows.append(Row(f"{SLIPS['missing']}: the most that any method can get", None, 100 * _best_possible(lexicon)))
    notes = [
        f"The recognizer learned from {trained:,} glyphs of {dataset.name}. The margins and the costs of a missing, an "
        "extra and a swapped character, {}, {} and {}, were chosen on other glyphs and another lexicon.".format(*costs),
        f"Each kind of word is written {trials:,} times in test glyphs. The figures are read from the Verilog's ports, "
        "apart from those without --edits. 'Accepted' is of the words that are not in the lexicon.",
        "A short word that lacks a character is often as near to another entry, which limits any method.",
    ]
    details = {"edit_costs": costs, "trials": trials, "values_compared": chip.values_compared, **margins}
    return Reproduction("Spelling: 1,000 words, one edit", rows, notes, details)


def reproduce_persian(request: Request) -> Reproduction:
    """Words drawn from a dictionary are the lexicon, and each is written with each slip. `test` is their number."""
    path = request.lexicon or PERSIAN_LIST
    if not request.lexicon and not path.exists():
        raise InputError(f"{path} does not exist; install Debian's myspell-fa, or give --lexicon")
    design = require_kind(load_design(request.design or "letters"), RecognizerDesign)
    dataset, random = load_dataset(request.data or "hoda-letters", request.seed), np.random.default_rng(request.seed)
    listed, count = read_lexicon(path, dataset.class_names, length=PERSIAN_LENGTH), trial_count(request, PERSIAN_WORDS)
    if len(listed) < 2 * count:
        raise InputError(f"{path} has {len(listed):,} words, but two lexicons of {count:,} are needed; lower --test")
    lexicon, other = np.split(random.choice(listed, 2 * count, replace=False), 2)
    model, trained, validation, test = train_held_out(design, dataset, request)
    costs = _chosen_costs(model, other, validation, count, random)
    reader, rows = WordReader(model, lexicon, edits=1, edit_costs=costs), []
    with simulated_core(reader.core, "fast") as chip:
        for slip, name in SLIPS.items():
            words = test.write(with_slips(lexicon, slip, len(dataset.class_names), random), lexicon, random)
            found = reader.stage.judge(words)
            chip.run(WordBatch.of(words).part(0, PERSIAN_WORDS_SIMULATED))
            rows += [
                _share(f"{name}: right as read", (found.reading == np.pad(lexicon, ((0, 0), (0, 1)))).all(axis=1)),
                _share(f"{name}: right after correction", found.entry == np.arange(count)),
            ]
    accuracy = float(np.mean(test.scores.argmax(axis=1) == test.labels))
    notes = [
        f"The lexicon is {count:,} of the {len(listed):,} words in {path.name} that have up to {PERSIAN_LENGTH} of the "
        f"letters of {dataset.name}. The recognizer learned from {trained:,} glyphs, and reads {accuracy:.2%} of the "
        f"{len(test.labels):,} others in which the words are written, letter by letter.",
        "The costs of a missing, an extra and a swapped character, {}, {} and {}, were chosen on ".format(*costs)
        + f"{len(validation.labels):,} further glyphs and on other words. The figures are the golden model's, and the "
        f"Verilog agreed with it on the first {min(count, PERSIAN_WORDS_SIMULATED)} words of each kind.",
    ]
    details = {"edit_costs": costs, "words": count, "accuracy": accuracy, "values_compared": chip.values_compared}
    return Reproduction(f"Spelling: {count:,} words of {path.name}, one edit", rows, notes, details)


def _chosen_costs(
    model: Model, lexicon: Ints, glyphs: ScoredGlyphs, trials: int, random: np.random.Generator
) -> tuple[int, ...]:
    reader = WordReader(model, lexicon, edits=1)
    step = max(1, (reader.design.core.score_margin or 0) // 2)
    return choose_edit_costs(reader.stage, glyphs, min(trials, VALIDATION_TRIALS), step, random)


def _share(name: str, hits: ArrayLike) -> Row:
    return Row(name, None, 100 * float(np.mean(np.asarray(hits))))


def _accepted(name: str, with_edits: ArrayLike, without: ArrayLike) -> list[Row]:
    return [_share(f"{name}: accepted", with_edits), _share(f"{name}: accepted without --edits", without)]


def _best_possible(lexicon: Ints) -> float:
    """The share of words with a missing character that are put right by taking the likeliest entry, read perfectly."""
    chances: dict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
    for slot, codes in enumerate(lexicon.tolist()):
        word = tuple(filter(None, codes))
        for place in range(len(word)):
            chances[word[:place] + word[place + 1 :]][slot] += 1
    # Entries that give the same word are of one length, so their counts can be compared.
    return sum(max(ways.values()) / (len(written) + 1) for written, ways in chances.items()) / len(lexicon)
