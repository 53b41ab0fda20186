"""Scoring one point: how well it recognises, and what it costs."""

import functools
import json
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from htmtwin.data.dataset import Dataset
from htmtwin.data.frames import choose_glyphs, learns_words, make_workload
from htmtwin.design import BlockDesign, Design, PipelineDesign, parse_design, require_kind
from htmtwin.errors import InputError
from htmtwin.experiments.statistics import auc
from htmtwin.golden.run import matches_by_errors, run_golden
from htmtwin.kinds import kind_of
from htmtwin.model_file import Model
from htmtwin.models import train
from htmtwin.models.classify import classify
from htmtwin.sweep.job import Job, Score

VALIDATION_WORDS = 600


class _Run(NamedTuple):
    accuracy: float | None
    auc: float | None
    code_bit_errors: float | None
    validated: int


def score(job: Job, dataset: Dataset) -> Score:
    """Train on the data's first split and score its second, which in a sweep is the validation split."""
    started, method = time.monotonic(), job.method
    design, runs = parse_design(job.keys), []
    for seed in range(method.seed, method.seed + method.runs):
        if inputs := kind_of(design).inputs:
            model, trained, higher, lower = inputs.validate(design, dataset, method.train, method.validate, seed)
            runs.append(_Run(None, auc(higher, lower), None, len(higher) + len(lower)))
        else:
            model, trained = train(design, dataset, method.train, seed, calibrate=False)
            runs.append(_validate(job, model, trained, dataset, seed))
    accuracy = [run.accuracy for run in runs if run.accuracy is not None]
    aucs = [run.auc for run in runs if run.auc is not None]
    errors = [run.code_bit_errors for run in runs if run.code_bit_errors is not None]
    if not accuracy and not aucs:
        raise InputError("there is nothing to score: that takes two classes, or right and misspelt words")
    return Score(
        accuracy=_mean(accuracy),
        accuracy_sd=_spread(accuracy),
        auc=_mean(aucs),
        auc_sd=_spread(aucs),
        code_bit_errors=_mean(errors),
        memory_bits=memory_bits(model),
        **(_resources(_hardware_keys(model.design), method.target) if method.target else {}),
        classes=model.design.classes,
        trained=trained,
        validated=runs[0].validated,
        seconds=round(time.monotonic() - started, 3),
    )


def memory_bits(model: Model) -> int:
    """The size of what was learned: at the hardware's widths or, for a hierarchy, as its arrays are stored."""
    if layout := model.design.state_layout:
        return sum(model.arrays[name].size * (high - low).bit_length() for name, (_, low, high) in layout.items())
    return 8 * sum(values.nbytes for values in model.arrays.values())


def _validate(job: Job, model: Model, trained: int, dataset: Dataset, seed: int) -> _Run:
    design, count = model.design, job.method.validate
    words = learns_words(design, dataset)
    if words:
        count = count or VALIDATION_WORDS
    else:
        glyphs = choose_glyphs(dataset, "test", count, seed, design.classes)
        count = len(glyphs)
        if not job.circuit:
            right = classify(model, glyphs).winners == glyphs.labels
            return _Run(float(right.mean()) if design.classes > 1 else None, None, None, count)

    if job.circuit:
        from htmtwin.experiments.variation import score_fast

        design = require_kind(design, BlockDesign)
        chip = score_fast(design, make_workload(design, dataset, trained, count, seed), seed)
        return _Run(chip.accuracy, chip.auc, chip.code_bit_errors, count)
    design = require_kind(design, PipelineDesign)
    workload = make_workload(design, dataset, 0, count, seed)
    golden = run_golden(design, workload, state=model.arrays)
    matches = matches_by_errors(design, workload, golden.scores)
    misspelt = [each for errors, each in matches.items() if errors]
    separation = auc(matches[0], np.concatenate(misspelt)) if misspelt else None
    return _Run(workload.accuracy(golden.winners, design.classes), separation, None, count)


def _hardware_keys(design: Design) -> str:
    from htmtwin.hdl.export import SOFTWARE_KEYS

    return json.dumps({key: value for key, value in design.resolved().items() if key not in SOFTWARE_KEYS})


@functools.cache
def _resources(design_keys: str, target: str) -> dict[str, int]:
    from htmtwin.hdl.synth.flow import synthesize

    design = require_kind(parse_design(json.loads(design_keys)), PipelineDesign)
    with tempfile.TemporaryDirectory() as folder:
        core = asdict(synthesize(design, target, Path(folder), route=False).core)
    return {name: core[name] for name in ("luts", "flip_flops", "block_rams")}


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None


def _spread(values: list[float]) -> float | None:
    return float(np.std(values, ddof=1)) if len(values) > 1 else None
