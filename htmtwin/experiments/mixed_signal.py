"""`htmtwin sim-mixed`: the SPICE pooler with the Verilog memory and matcher, held to the golden model."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.compare import Comparison, Mismatch
from htmtwin.data.frames import Workload
from htmtwin.design import BlockDesign
from htmtwin.experiments.analog_checks import check_decisions
from htmtwin.experiments.analog_stimuli import all_images
from htmtwin.golden.block import BlockPipeline
from htmtwin.golden.pipeline import stage_records
from htmtwin.sim.mixed import pooler_plan, simulate_mixed
from htmtwin.sim.observed import records
from htmtwin.sim.steps import FrameBatch
from htmtwin.trace import Record, stages_present, write_trace


def run_mixed(
    design: BlockDesign, workload: Workload, out: Path, seed: int = 0, fault: str | None = None
) -> dict[str, Any]:
    """Simulate and compare; write golden.jsonl and mixed.jsonl, and return the `--json` object.

    The code must equal golden's outside the dead band, and all after it must equal golden run on that code.
    """
    images, labels, trained = all_images(workload), workload.train.labels, len(workload.train)
    train = np.arange(len(images)) < trained
    for name in ("golden.jsonl", "mixed.jsonl", "voltages.csv"):
        (out / name).unlink(missing_ok=True)
    run = simulate_mixed(design, FrameBatch(images, train, np.pad(labels, (0, len(workload.test)))), out, seed, fault)

    lengths = {stage: length for stage, length in design.stage_lengths.items() if stage != "overlap"}
    observed = list(records(run.stages, lengths, 0))
    ideal_codes = BlockPipeline(design).pool(images)["sdr"]
    ideal, _ = _golden(design, ideal_codes, labels)
    present = [stage for stage in stages_present(design, trained, len(workload.test)) if stage in lengths]
    for name, found in (("golden", ideal), ("mixed", observed)):
        with write_trace(out / f"{name}.jsonl", design, present) as writer:
            writer.write(found)

    comparison, end_to_end, pooler = Comparison(), Comparison(), None
    end_to_end.compare_records(ideal, observed, lengths)
    codes = run.stages["sdr"].values
    if run.fault:
        comparison.fail(Mismatch(None, None, reason=f"the run ended early ({run.fault.kind}): {run.fault.detail}"))
    elif not isinstance(codes, np.ndarray) or codes.shape != ideal_codes.shape:
        comparison.fail(Mismatch(None, "sdr", reason="the Verilog did not give one whole code for each frame"))
    else:
        pooler = check_decisions("pooler", "sdr", pooler_plan(design), images, codes.astype(np.int64))
        expected, counters = _golden(design, codes, labels)
        later = ([record for record in found if record.stage != "sdr"] for found in (expected, observed))
        comparison.compare_records(next(later), next(later), lengths)
        comparison.compare_pair(*(Record(len(images), "read-back", values) for values in (counters, run.counters)))
    winners = [record.values[0] for record in observed if record.stage == "winner" and len(record.values)]
    return {
        **comparison.as_dict(),
        "passed": comparison.passed and pooler is not None and pooler.passed,
        "mismatches": comparison.mismatches + (pooler.mismatches if pooler else 0),
        "frames": len(images),
        "cycles": run.clocks,
        "pooler": pooler and asdict(pooler),
        "end_to_end_differences": end_to_end.mismatches,
        "accuracy": workload.accuracy(np.array(winners), design.classes),
    }


def _golden(design: BlockDesign, codes: Ints, labels: Ints) -> tuple[list[Record], Ints]:
    """The golden memory's and matcher's records for these codes, and the final counters."""
    pipeline, trained = BlockPipeline(design), len(labels)
    training = {"sdr": codes[:trained], **pipeline.train_codes(codes[:trained], labels)}
    testing = {"sdr": codes[trained:], **pipeline.match_codes(codes[trained:])}
    found = [
        *stage_records(("sdr", "counters"), training, 0),
        *stage_records(("sdr", "score", "winner"), testing, trained),
    ]
    return found, pipeline.state["counters"].ravel()
