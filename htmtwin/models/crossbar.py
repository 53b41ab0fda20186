"""A learning recognizer's model on crossbar chips, scored by the fast model."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from htmtwin.analog.crossbar import fast
from htmtwin.analog.crossbar.chip import Chip, blank_chip, generator, programmed_chip, retained
from htmtwin.analog.crossbar.fast import ActiveRows
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.analog.crossbar.scores import score_error, summed_rows
from htmtwin.analog.process import GENERIC, Process
from htmtwin.arrays import Floats, Ints
from htmtwin.data.frames import choose_glyphs
from htmtwin.data.preprocess import to_windows
from htmtwin.data.sources import read_dataset
from htmtwin.design import Design, PipelineDesign, RecognizerDesign, require_kind
from htmtwin.design.device import Device
from htmtwin.errors import InputError
from htmtwin.golden.normaliser import core_frames
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.golden.recognizer.learning import probabilities
from htmtwin.golden.recognizer.pipeline import RecognizerPipeline
from htmtwin.model_file import Model
from htmtwin.models.evaluation import Evaluation, evaluate, relabelled
from htmtwin.progress import progress_bar


class TrainingSet(NamedTuple):
    """What a chip learns from. Of the model it has only the pooler's codes, and never the counters."""

    active: ActiveRows
    labels: Ints


class SampledChip(NamedTuple):
    """A chip, and if it learned in place the mean and the largest number of pulses that a device got.

    Once it has read images, it also has the error of its scores.
    """

    chip: Chip
    mean_writes: float | None = None
    most_writes: int | None = None
    score_error: float | None = None


class ChipEvaluation(NamedTuple):
    """A chip's answers, and the golden model's for the same images."""

    made: SampledChip
    found: Evaluation
    golden: Evaluation


def describe_device(device: Device) -> str:
    if device.learns_in_place:
        how = f"learned in place for {device.learning.epochs} epoch(s), without the model's counters"
    else:
        how = "programmed" + (f" {device.age:,g} s ago" if device.age else "")
    text = f"Simulated crossbar of {device.name}: {how}; {100 * device.stuck_fraction:g}% of the devices stuck."
    if device.retention:
        kept = device.retention.kept(device.retention_age)
        text += f" After {device.retention_age:,g} s its subcircuit keeps {kept:.0%} of its span."
    return text


def plan_of(design: Design, device: Device, process: Process = GENERIC) -> Plan:
    """The crossbar for a design's recognizer, or the reason why there is none."""
    return Plan(_recognizer(design), device, process)


def evaluate_on_chip(
    model: Model,
    device: Device,
    source: str | Path = "sample",
    count: int | None = None,
    seed: int = 0,
    train: int | None = None,
    process: Process = GENERIC,
) -> ChipEvaluation:
    """`evaluate` on the chip that `seed` draws. A pulsed device first learns from `train` training images, or all."""
    made = make_chip(model, device, source, train, seed, process)
    golden = evaluate(model, source, count, seed)
    active = active_rows(model, golden.answers.frames)
    scores = chip_scores(made.chip, active)
    made = made._replace(score_error=score_error(scores, golden_scores(model, active), made.chip.untaught))
    confidence = probabilities(made.chip.plan.design, scores).max(axis=1)
    answers = golden.answers._replace(winners=scores.argmax(axis=1), confidence=confidence)
    return ChipEvaluation(made, replace(golden, answers=answers), golden)


def make_chip(
    model: Model,
    device: Device,
    source: str | Path = "sample",
    train: int | None = None,
    seed: int = 0,
    process: Process = GENERIC,
) -> SampledChip:
    """One chip: programmed with the model's counters or, if its device is pulsed, taught in place from the data."""
    training_set = training_set_in(model, source, train, seed) if device.learns_in_place else None
    return sample_chip(model, device, training_set, seed, process, progress=True)


def sample_chip(
    model: Model,
    device: Device,
    training_set: TrainingSet | None,
    seed: int,
    process: Process = GENERIC,
    *,
    progress: bool = False,
) -> SampledChip:
    """`make_chip`, with the training images already coded. Only a pulsed device needs them."""
    plan = plan_of(model.design, device, process)
    if not device.learns_in_place:
        return SampledChip(program(plan, model, seed))
    assert training_set is not None
    chip, learning = blank_chip(plan, seed), device.learning
    with progress_bar("Learning in place", learning.epochs, "epoch", show=progress) as bar:
        random, writes = generator(seed, "learning"), np.zeros(chip.conductance.shape, dtype=np.int64)
        for share in np.geomspace(learning.first_share, learning.last_share, learning.epochs).tolist():
            writes += fast.learn(chip, *training_set, share, random)
            bar.update()
    chip = replace(chip, conductance=retained(device, chip.conductance))
    return SampledChip(chip, float(writes.mean()), int(writes.max()))


def program(plan: Plan, model: Model, seed: int) -> Chip:
    """The chip that `seed` draws, holding the model's weights."""
    golden = cast(RecognizerPipeline, build_pipeline(plan.design, model.arrays))
    untaught = tuple(np.flatnonzero(~golden.taught()).tolist())
    return replace(programmed_chip(plan, golden.signed_weights(), seed), untaught=untaught)


def training_set_in(model: Model, source: str | Path, count: int | None, seed: int) -> TrainingSet:
    """The training images as the model's pooler codes them. They are never among those that `evaluate` scores."""
    dataset = read_dataset(source)
    if not (dataset.train and dataset.test):
        whole = dataset.train or dataset.test
        dataset = replace(dataset, train=whole.take(np.flatnonzero(np.isin(whole.fingerprints(), model.trained_on))))
    if count == 0 or not dataset.train:
        raise InputError(f"a device with pulses learns in place, but there are no training images of {dataset.name}")
    glyphs = choose_glyphs(relabelled(model, dataset), "training", count, seed, model.design.classes)
    return TrainingSet(active_rows(model, to_windows(glyphs, model.design)[0]), glyphs.labels)


def active_rows(model: Model, frames: Ints) -> ActiveRows:
    """The rows that the digital pooler turns on for each frame."""
    pooler = RecognizerPipeline(_recognizer(model.design))
    pooler.state["codebook"][...] = model.arrays["codebook"]
    return ActiveRows.of(*pooler.codes(core_frames(require_kind(model.design, PipelineDesign), frames)))


def chip_scores(chip: Chip, active: ActiveRows) -> Floats:
    """Each frame's class scores, with noise, in the golden model's counts."""
    return chip.counts(fast.convert(chip, active, generator(chip.seed, "reading")))


def golden_scores(model: Model, active: ActiveRows) -> Floats:
    """What a perfect chip would give."""
    golden = cast(RecognizerPipeline, build_pipeline(_recognizer(model.design), model.arrays))
    return summed_rows(*active, golden.signed_weights().astype(np.float64))


def _recognizer(design: Design) -> RecognizerDesign:
    return require_kind(require_kind(design, PipelineDesign).core, RecognizerDesign)
