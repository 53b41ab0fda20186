"""The word stage beside Algorithm 1 on the paper's words, and on a lexicon."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from htmtwin.arrays import Ints
from htmtwin.data import load_dataset
from htmtwin.data.dataset import Dataset, Split, hold_out
from htmtwin.data.frames import PAPER_TEST, PAPER_TRAIN, Frames, Workload
from htmtwin.data.lexicon import LONGEST, paired_lexicon
from htmtwin.data.preprocess import to_windows
from htmtwin.data.words import ALPHABET, ERROR_COUNTS, misspell, pick_glyphs, spellings
from htmtwin.design import BlockDesign, Design, RecognizerDesign, load_design, require_kind, with_keys
from htmtwin.design.words import DEFAULT_ENTRIES
from htmtwin.errors import InputError
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.experiments.statistics import auc
from htmtwin.golden.run import run_golden
from htmtwin.golden.words import Words, WordStage
from htmtwin.hdl.cores.words.export import word_interface
from htmtwin.model_file import Model
from htmtwin.models import train
from htmtwin.models.pipeline import match_scores
from htmtwin.plots import save_figure
from htmtwin.words.trials import ScoredGlyphs, Trials, choose_margins, run_trials

LEXICON_WORDS = 1000
TRIALS = 10_000
VALIDATION_TRIALS = 100_000
VALIDATION_SHARE = 1 / 6
PAPER_RUNS = 10
BASELINE = "word-paper"


def reproduce(request: Request) -> Reproduction:
    """Train the recognizer, choose the margins on glyphs held out of its training, and measure on the test glyphs.

    `test` is the number of lexicon trials of each kind, and `runs` how often the paper's 360 test words are drawn.
    """
    design = require_kind(load_design(request.design or "digits"), RecognizerDesign)
    dataset = load_dataset(request.data or "mnist", request.seed)
    trials = trial_count(request)
    require_ten_classes(dataset)
    model, trained, validation, test = train_held_out(design, dataset, request)
    random = np.random.default_rng(request.seed)
    _, stage = paired_stages(model, validation, trials, random)
    margins = stage.reject_margin, stage.check_margin
    found = run_trials(stage, test, trials, random)
    runs = request.runs or PAPER_RUNS
    rows = _paper_rows(dataset, stage, test, runs, random, request.out / "paper-words.png") + _lexicon_rows(found)
    _draw_margins(found, stage.reject_margin, request.out / "reject-margin.png")

    accuracy = float(np.mean(test.scores.argmax(axis=1) == test.labels))
    notes = [
        f"The recognizer learned from {trained:,} glyphs of {dataset.name} and reads {accuracy:.2%} of its "
        f"{len(test.labels):,} test glyphs. The reject margin, {margins[0]}, and the check margin, {margins[1]}, were "
        f"chosen on {len(validation.labels):,} other glyphs, held out of the training split, and another lexicon.",
        f"Both methods get the same {runs} × {PAPER_TEST} of the paper's words at each of 0 to 5 errors. The lexicon "
        f"has {LEXICON_WORDS:,} words of 4 to 10 characters, each with a neighbour two characters away, and is tried "
        f"{trials:,} times. The paper gives none of these figures.",
    ]
    details = {"reject_margin": margins[0], "check_margin": margins[1], "trials": trials, "accuracy": accuracy}
    return Reproduction(
        "Words: the word stage beside Algorithm 1", rows, notes, details | {"design": model.design.resolved()}
    )


def trial_count(request: Request, default: int = TRIALS) -> int:
    trials = default if request.test is None else request.test
    if not 10 <= trials <= 100 * TRIALS:
        raise InputError(f"the number of trials must be 10 to {100 * TRIALS:,}, got {trials:,}")
    return trials


def require_ten_classes(dataset: Dataset) -> None:
    if len(dataset.class_names) != ALPHABET:
        raise InputError(f"the paper's words need ten classes, but {dataset.name} has {len(dataset.class_names)}")


def paired_stages(
    model: Model, validation: ScoredGlyphs, trials: int, random: np.random.Generator
) -> tuple[WordStage, WordStage]:
    """A stage with a random lexicon to tune on, and one with another, which has the margins chosen on the first."""
    sizes = word_interface(require_kind(model.design, RecognizerDesign), LONGEST, DEFAULT_ENTRIES).design
    tuning = WordStage(sizes, paired_lexicon(LEXICON_WORDS, sizes.classes, random), 0, 0)
    margins = choose_margins(run_trials(tuning, validation, min(VALIDATION_TRIALS, 10 * trials), random))
    return tuning, WordStage(sizes, paired_lexicon(LEXICON_WORDS, sizes.classes, random), *margins)


def train_held_out(design: Design, dataset: Dataset, request: Request) -> tuple[Model, int, ScoredGlyphs, ScoredGlyphs]:
    """A model, the number of glyphs that it learned from, and its scores for held-out glyphs and for test glyphs."""
    training, held_out = hold_out(dataset.train, request.seed, VALIDATION_SHARE)
    model, trained = train(design, replace(dataset, train=training), request.train, request.seed, calibrate=False)
    validation, test = (
        ScoredGlyphs(match_scores(model, to_windows(split, model.design)[0])[0], split.labels)
        for split in (held_out, dataset.test)
    )
    return model, trained, validation, test


def _paper_rows(
    dataset: Dataset, stage: WordStage, handwriting: ScoredGlyphs, runs: int, random: np.random.Generator, picture: Path
) -> list[Row]:
    errors = np.tile(np.repeat(ERROR_COUNTS, PAPER_TEST), runs)
    expected = spellings(1).repeat(len(errors), axis=0)
    written = misspell(expected, errors, random)
    picks = pick_glyphs(written, handwriting.labels, random)
    verdicts = stage.judge(Words(handwriting.scores[picks.ravel()], np.full(len(errors), picks.shape[1]), expected + 1))
    distances = {
        "Algorithm 1": np.concatenate([_algorithm_1(dataset, some, random) for some in np.split(picks, runs)]),
        "word stage": verdicts.doubt,
    }
    _draw_distances(distances, errors, picture)
    rows = [
        Row(f"AUC, 0 against {k} error{'s' * (k > 1)}: {method}", None, auc(each[errors == k], each[errors == 0]), "")
        for k in (1, 5)
        for method, each in distances.items()
    ]
    shares = {
        "Right words passed": verdicts.matches[errors == 0],
        "Words with 1 error caught": ~verdicts.matches[errors == 1],
        "Wrong characters flagged": verdicts.wrong[written != expected],
        "Right characters flagged": verdicts.wrong[written == expected],
    }
    return rows + [Row(name, None, 100 * float(np.mean(hits))) for name, hits in shares.items()]


def _algorithm_1(dataset: Dataset, picks: Ints, random: np.random.Generator) -> Ints:
    """Train on 100 fresh right words, and give the XOR count of each word made of these test glyphs."""
    design = require_kind(load_design(BASELINE), BlockDesign)
    glyph = with_keys(design, {"image.width": design.image.height, "hardware.lanes": 1})

    def frames(split: Split, chosen: Ints) -> Frames:
        used, places = np.unique(chosen, return_inverse=True)
        return Frames(to_windows(split.take(used), glyph)[0], places.reshape(chosen.shape), np.zeros(len(chosen), int))

    right_words = pick_glyphs(spellings(1).repeat(PAPER_TRAIN, axis=0), dataset.train.labels, random)
    return run_golden(design, Workload(frames(dataset.train, right_words), frames(dataset.test, picks))).scores[:, 0]


def _lexicon_rows(found: Trials) -> list[Row]:
    best_is_right = found.right.entry == found.slots
    shares = {
        "Lexicon: best entry is the word": best_is_right,
        "Lexicon: right and accepted": best_is_right & found.right.known,
        "Lexicon: accepted as another word": ~best_is_right & found.right.known,
        "False accepts: random unknown words": found.unknown.known,
        "False accepts: one character from an entry": found.misspelt.known,
    }
    return [Row(name, None, 100 * float(np.mean(hits))) for name, hits in shares.items()]


def _draw_distances(distances: dict[str, Ints], errors: Ints, path: Path) -> None:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    units = ("Bits that differ from the template", "Highest cost of an expected character")
    for axis, (method, values), unit in zip(figure.subplots(1, 2), distances.items(), units, strict=True):
        edges = np.histogram_bin_edges(values[errors <= 1], 40)
        for count, label in enumerate(("no error", "one error")):
            axis.hist(values[errors == count], edges.tolist(), alpha=0.6, label=label, log=True)
        axis.set(title=method[0].upper() + method[1:], xlabel=unit, ylabel="Words")
        axis.legend()
    save_figure(figure, path)


def _draw_margins(found: Trials, chosen: int, path: Path) -> None:
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axis, margins = figure.subplots(), np.linspace(0, 2 * chosen + 1, 100)
    best_is_right = found.right.entry == found.slots
    curves = {
        "lexicon words missed": [np.mean(~best_is_right | (found.right.cost > margin)) for margin in margins],
        "misspelt words accepted": [np.mean(found.misspelt.cost <= margin) for margin in margins],
        "random words accepted": [np.mean(found.unknown.cost <= margin) for margin in margins],
    }
    for label, shares in curves.items():
        axis.plot(margins, 100 * np.array(shares), label=label)
    axis.axvline(chosen, color="grey", linestyle=":", label="chosen on validation data")
    axis.set_yscale("symlog", linthresh=0.1)
    axis.set(xlabel="Reject margin", ylabel="Share of trials (%)", ylim=(0, 100))
    axis.legend()
    save_figure(figure, path)
