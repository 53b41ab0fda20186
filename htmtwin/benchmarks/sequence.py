"""The golden sequence memory's speed while it learns, beside the same rules in plain loops."""

import time
from collections.abc import Callable

from htmtwin.benchmarks.measure import Figure
from htmtwin.benchmarks.sequence_loops import PlainLoops
from htmtwin.data.steps import unpack_steps
from htmtwin.design import load_design, require_kind
from htmtwin.design.sequence import SequenceDesign
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.models.sequence import workload

STEPS, LOOP_STEPS = 20_000, 200


def run() -> list[Figure]:
    """Both go on from a memory that has learned as many steps before, and are timed by the processor."""
    figures = []
    for preset in ("anomaly", "sequence"):
        golden, loops = _speeds(require_kind(load_design(preset), SequenceDesign))
        figures.append(Figure(f"golden {preset}", golden, "steps/s"))
        figures.append(Figure(f"golden {preset} against plain loops", golden / loops, "×"))
    return figures


def _speeds(design: SequenceDesign) -> tuple[float, float]:
    pipeline, steps = build_pipeline(design), workload(design, "sample", STEPS, STEPS)
    pipeline.train(steps.train.images(), steps.train.labels)
    loops, frames = PlainLoops(design, pipeline.state), steps.test.images()
    fields = list(zip(*(field.tolist() for field in unpack_steps(frames[:LOOP_STEPS])), strict=True))
    golden_seconds = _seconds(lambda: pipeline.train(frames, steps.test.labels))
    loop_seconds = _seconds(lambda: [loops.step(value, hour, end, learn=True) for value, hour, end in fields])
    return STEPS / golden_seconds, LOOP_STEPS / loop_seconds


def _seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start
