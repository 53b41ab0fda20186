"""Will it work with real devices? Whole data sets through the fast circuit model, against the golden model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from htmtwin.analog.paper.chip import sample_chip
from htmtwin.analog.paper.fast import FastCircuit
from htmtwin.analog.paper.margins import ideal_margins
from htmtwin.analog.paper.plan import Plan
from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import BlockDesign
from htmtwin.errors import InputError
from htmtwin.experiments.statistics import auc
from htmtwin.golden.block import BlockPipeline
from htmtwin.sim.circuits.paper.qualify import require_fast_model


@dataclass(frozen=True)
class FastScore:
    """One chip on one workload. Bit errors are shares of bits that differ from the golden model's.

    `accuracy` needs several classes. `auc` needs words: it is the chance that a right word matches its class's template
    better than a misspelt one. A chip has `passed` if it meets the rule of `htmtwin analog`: its code is golden's
    outside the dead band, and its scores are golden's on that code. `digit_accuracy` is that of the same
    circuit made one glyph wide.
    """

    code_bit_errors: float
    template_bit_errors: float
    accuracy: float | None
    auc: float | None
    golden_accuracy: float | None
    golden_auc: float | None
    passed: bool
    digit_accuracy: float | None = None
    golden_digit_accuracy: float | None = None


def score_fast(design: BlockDesign, workload: Workload, seed: int = 0) -> FastScore:
    """Sample a chip from the design's `analog` keys, train it, let it age and test it.

    This needs ngspice only for a circuit other than the default, and refuses one that does not work there.
    """
    require_fast_model(design)
    return score_chip(design, workload, seed)


def score_chip(design: BlockDesign, workload: Workload, seed: int) -> FastScore:
    """`score_fast`, for a design that the fast model is known to describe."""
    if len(workload.test) == 0:
        raise InputError("there are no test frames to score")
    sampling, noise, ageing = np.random.default_rng(seed).spawn(3)
    circuit, golden = FastCircuit(sample_chip(Plan(design), sampling), noise), BlockPipeline(design)
    on_own_code, code_errors, template_errors, passed = BlockPipeline(design), 0, 0, True

    def pool(images: Ints, expected: Mapping[str, Ints]) -> Ints:
        nonlocal code_errors, passed
        codes = circuit.pool(images)
        wrong = codes != expected["sdr"]
        code_errors += int(np.count_nonzero(wrong))
        passed = passed and bool(ideal_margins(circuit.plan, expected["overlap"]).in_band[wrong].all())
        return codes

    for _, images, labels in workload.train.batches(circuit.batch_frames):
        codes = pool(images, golden.train(images, labels))
        counters = circuit.train(codes, labels)
        passed = passed and np.array_equal(counters, on_own_code.train_codes(codes, labels)["counters"])
    circuit.age(ageing)
    scores, golden_scores = [], []
    for _, images, _ in workload.test.batches(circuit.batch_frames):
        codes = pool(images, expected := golden.match(images))
        templates, _, found = circuit.match(codes)
        template_errors += int(np.count_nonzero(templates != golden.templates))
        passed = passed and np.array_equal(found, on_own_code.match_codes(codes)["score"])
        scores.append(found)
        golden_scores.append(expected["score"])
    return FastScore(
        code_errors / (len(workload) * design.code_bits),
        template_errors / (len(workload.test) * design.classes * design.code_bits),
        *_recognition(design, workload, np.concatenate(scores)),
        *_recognition(design, workload, np.concatenate(golden_scores)),
        passed,
    )


def _recognition(design: BlockDesign, workload: Workload, scores: Ints) -> tuple[float | None, float | None]:
    accuracy, errors = workload.accuracy(scores.argmin(axis=1), design.classes), workload.test.errors
    if errors is None or errors.all() or not errors.any():
        return accuracy, None
    own = scores[np.arange(len(scores)), workload.test.labels]
    return accuracy, auc(own[errors > 0], own[errors == 0])
