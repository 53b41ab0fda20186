"""The inputs of a design that learns sequences, for the commands that otherwise take pictures."""

from pathlib import Path
from typing import NoReturn

import numpy as np

from htmtwin.arrays import Bytes, Ints
from htmtwin.data.dataset import Dataset, Split
from htmtwin.data.frames import MAX_FRAMES, PAPER_TEST, PAPER_TRAIN, Frames, Workload
from htmtwin.data.limits import check_limit
from htmtwin.data.series import BLOCK_ROWS
from htmtwin.data.step_files import open_steps
from htmtwin.data.steps import pack_steps, unpack_steps
from htmtwin.design.sequence import SPAN_BITS, TIME_BITS, SequenceDesign
from htmtwin.errors import InputError
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.model_file import Model

SAMPLE_DAY, SAMPLE_PHRASES, SAMPLE_SYMBOLS = 24, 6, 8
SAMPLE_TO_SWEEP = 4000
VALIDATION_SHARE = 0.2
# In validation, every so many steps one input is out of place. It is a prime, so as to fall on every part of a cycle.
MISPLACED_EVERY = 13


def workload(
    design: SequenceDesign, source: str | Path, train: int | None, test: int | None, seed: int = 0
) -> Workload:
    """The first `train` steps learn, and the next `test` do not. A count that is None takes the rest of a file."""
    if source == "sample":
        train, test = PAPER_TRAIN if train is None else train, PAPER_TEST if test is None else test
    frames = _steps(design, source, (train or 0) + (test or 0), seed)
    train = max(0, len(frames) - (test or 0)) if train is None else train
    parts = frames[:train], frames[train:][:test]
    if not sum(map(len, parts)):
        raise InputError("there are no steps to run, so nothing would be checked")
    return Workload(_frames(parts[0]), _frames(parts[1]), labelled=False)


def settled(design: SequenceDesign, source: str | Path) -> SequenceDesign:
    """The design with the range, or the symbols' names, that it takes from the data."""
    if source == "sample":
        return design
    with open_steps(design, Path(source)) as file:
        return file.design


def sweep_data(design: SequenceDesign, source: str | Path, seed: int) -> Dataset:
    """The steps to learn from, and the last fifth to validate on. Each split is one image, with a step in each row."""
    steps = _steps(design, source, SAMPLE_TO_SWEEP, seed)[:, 0]
    if (held_out := int(VALIDATION_SHARE * len(steps))) < 2 * MISPLACED_EVERY:
        raise InputError(f"{source} has too few steps to hold any out for validation")
    splits = (Split(part[None], np.zeros(1, dtype=np.int64)) for part in np.split(steps, [-held_out]))
    return Dataset(str(source), next(splits), next(splits), ())


def validate(
    design: SequenceDesign, dataset: Dataset, train: int | None, count: int | None, seed: int
) -> tuple[Model, int, Ints, Ints]:
    """Some steps are swapped for others, since a low anomaly alone would favour a memory that predicts everything."""
    pipeline, learned = build_pipeline(design), _frames(dataset.train.images[0][-(train or 0) :, None])
    for _, images, labels in learned.batches(BLOCK_ROWS):
        pipeline.train(images, labels)
    values, times, ends = unpack_steps(dataset.test.images[0][:count])
    others = np.random.default_rng(seed).choice(values, len(values))
    misplaced = (np.arange(len(values)) % MISPLACED_EVERY == 1) & (others != values)
    if not misplaced.any():
        raise InputError("the validation steps are all alike, so there is nothing to score")
    batches = _frames(pack_steps(np.where(misplaced, others, values), times, ends)).batches(BLOCK_ROWS)
    anomalies = np.concatenate([pipeline.match(images)["anomaly"][:, 0] for _, images, _ in batches])
    return Model(design, pipeline.state, ()), len(learned), anomalies[misplaced], anomalies[~misplaced]


def _frames(steps: Bytes) -> Frames:
    return Frames.of(steps, np.zeros(len(steps), dtype=np.int64))


def _steps(design: SequenceDesign, source: str | Path, sampled: int, seed: int) -> Bytes:
    if source != "sample":
        with open_steps(design, Path(source)) as file:
            check_limit(source, file.inputs, MAX_FRAMES, "steps")
            return np.concatenate([block.frames for block in file.blocks])
    check_limit("the sample", sampled, MAX_FRAMES, "steps")
    generator, steps = np.random.default_rng(seed), np.arange(sampled)
    if design.encoder.symbols:
        phrases = generator.integers(min(design.encoder.symbols, SAMPLE_SYMBOLS), size=(SAMPLE_PHRASES, 5))
        symbols = phrases[generator.integers(SAMPLE_PHRASES, size=sampled // 5 + 1)].ravel()[:sampled]
        return pack_steps(symbols, 0, steps % 5 == 4)
    daily = 0.5 + 0.3 * np.sin(2 * np.pi * steps / SAMPLE_DAY) + generator.normal(0, 0.01, sampled)
    spikes = (generator.random(sampled) < 0.02) * generator.uniform(-0.5, 0.5, sampled)
    return pack_steps(
        ((daily + spikes) * (1 << SPAN_BITS)).astype(int), (steps % SAMPLE_DAY << TIME_BITS) // SAMPLE_DAY
    )


def _takes_no_pictures(*_: object) -> NoReturn:
    raise InputError(f"{SequenceDesign.description} takes no pictures; 'htmtwin stream' trains it and uses it")


fit = fit_further = classify = draw = _takes_no_pictures
