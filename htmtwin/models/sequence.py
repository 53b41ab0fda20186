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
from htmtwin.data.steps import HIGHEST_VALUE, LOWEST_VALUE, pack_steps, unpack_steps
from htmtwin.design.sequence import SPAN_BITS, TIME_BITS, SequenceDesign
from htmtwin.errors import InputError
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.model_file import Model

SAMPLE_DAY, SAMPLE_PHRASES, SAMPLE_SYMBOLS, PHRASE_LENGTH = 24, 6, 8, 5
LONG_SAMPLE = 4000
VALIDATION_SHARE = 0.2
# In validation, every so many steps one input is out of place. It is a prime, so as to fall on every part of a cycle.
MISPLACED_EVERY = 13


def workload(
    design: SequenceDesign, source: str | Path, train: int | None, test: int | None, seed: int = 0
) -> Workload:
    """The first `train` steps learn, and the next `test` do not. A count that is None takes the rest of a file."""
    if source == "sample":
        train = PAPER_TRAIN + min(design.alarm.warm_up, LONG_SAMPLE) if train is None else train
        frames = _sample(design, train, PAPER_TEST if test is None else test, seed)
    else:
        frames = _read(design, source)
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
    steps = (_sample(design, LONG_SAMPLE, 0, seed) if source == "sample" else _read(design, source))[:, 0]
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


def _read(design: SequenceDesign, source: str | Path) -> Bytes:
    with open_steps(design, Path(source)) as file:
        check_limit(source, file.inputs, MAX_FRAMES, "steps")
        return np.concatenate([block.frames for block in file.blocks])


def _sample(design: SequenceDesign, train: int, test: int, seed: int) -> Bytes:
    """A few phrases in random order, or a daily wave with spikes."""
    check_limit("the sample", train + test, MAX_FRAMES, "steps")
    generator, steps = np.random.default_rng(seed), np.arange(train + test)
    if design.encoder.symbols:
        phrases = generator.integers(min(design.encoder.symbols, SAMPLE_SYMBOLS), size=(SAMPLE_PHRASES, PHRASE_LENGTH))
        places = steps % PHRASE_LENGTH
        chosen = generator.integers(SAMPLE_PHRASES, size=len(steps))[steps - places]
        return pack_steps(phrases[chosen, places], 0, places == PHRASE_LENGTH - 1)
    wave = 0.5 + 0.3 * np.sin(2 * np.pi * steps / SAMPLE_DAY) + generator.normal(0, 0.01, len(steps))
    spikes = (generator.random(len(steps)) < 0.02) * generator.uniform(-0.5, 0.5, len(steps))
    values = ((wave + spikes) * (1 << SPAN_BITS)).astype(int) // 100 * 100
    if train and test >= 4:
        # It ends on the range rule's edges, which chance would never hit. Whole hundreds put them on whole numbers.
        least, greatest = values[:train].min(), values[:train].max()
        allowed = (greatest - least) // 100 * (design.range_percent or 0)
        edges = least - allowed, least - allowed - 1, greatest + allowed, greatest + allowed + 1
        values[-4:] = np.clip(edges, LOWEST_VALUE, HIGHEST_VALUE)
    return pack_steps(values, (steps % SAMPLE_DAY << TIME_BITS) // SAMPLE_DAY)


def _takes_no_pictures(*_: object) -> NoReturn:
    raise InputError(f"{SequenceDesign.description} takes no pictures; 'htmtwin stream' trains it and uses it")


fit = fit_further = classify = draw = _takes_no_pictures
