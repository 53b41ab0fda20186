"""Running a golden model over a workload."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.golden.block import match_percent
from htmtwin.golden.pipeline import build_pipeline, stage_records
from htmtwin.kinds import hardware_of
from htmtwin.trace import stages_present, write_trace


@dataclass(frozen=True)
class GoldenRun:
    """What is kept of a run: one row per test frame if the design gives scores, and the final state."""

    scores: Ints
    winners: Ints
    saturations: int
    state: dict[str, Ints]


def run_golden(
    design: PipelineDesign,
    workload: Workload,
    trace: Path | None = None,
    state: Mapping[str, Ints] | None = None,
    seed: int = 0,
) -> GoldenRun:
    """Train and then test, in bounded batches, writing every stage to `trace` if that is given.

    A design whose hardware cannot learn starts, without `state`, from what the host learns with this `seed`.
    """
    if state is None and (trainer := hardware_of(design).host_trainer):
        state = trainer(design, workload.train.images(), workload.train.labels, seed)
    pipeline = build_pipeline(design, state)
    trained, tested = len(workload.train), len(workload.test)
    scored = tested if "score" in design.result_stages else 0
    scores = np.empty((scored, design.classes), dtype=np.int64)
    winners = np.empty(scored, dtype=np.int64)
    saturations = 0
    stages = stages_present(design, trained, tested)
    with write_trace(trace, design, stages, (trained, tested)) if trace else nullcontext() as writer:
        for start, images, labels in workload.train.batches():
            results = pipeline.train(images, labels)
            saturations += int(results["saturations"].sum())
            if writer:
                writer.write(stage_records(design.frame_stages(True), results, start))
        for start, images, _ in workload.test.batches():
            results = pipeline.match(images)
            if scored:
                scores[start : start + len(images)] = results["score"]
                winners[start : start + len(images)] = results["winner"][:, 0]
            if writer:
                writer.write(stage_records(design.frame_stages(False), results, trained + start))
    return GoldenRun(scores, winners, saturations, pipeline.state)


def matches_by_errors(design: PipelineDesign, workload: Workload, scores: Ints) -> dict[int, NDArray[np.float64]]:
    """The test words' match with their own class in percent, by their number of wrong characters."""
    errors = workload.test.errors
    if errors is None or not design.learns_words:
        return {}
    matches = match_percent(scores[np.arange(len(scores)), workload.test.labels], design.stage_lengths["sdr"])
    return {int(count): matches[errors == count] for count in np.unique(errors)}
