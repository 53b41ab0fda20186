"""`htmtwin sim-mixed`: the SPICE pooler with the Verilog memory and matcher, held to the golden model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.analog.netlist import numbered
from htmtwin.analog.paper.benches import EDGE, SAMPLE, ZERO, pixel_nodes, pooler_bench
from htmtwin.analog.paper.chip import sample_still_chip
from htmtwin.analog.paper.faults import plant
from htmtwin.analog.paper.plan import Plan
from htmtwin.arrays import Ints
from htmtwin.compare import Comparison, Mismatch
from htmtwin.data.frames import Workload
from htmtwin.design import BlockDesign, require_kind, with_keys
from htmtwin.errors import InputError
from htmtwin.golden.block import BlockPipeline
from htmtwin.golden.pipeline import stage_records
from htmtwin.hdl.cores.mixed import MixedCore
from htmtwin.sim.circuits.checks import Check, CircuitResult
from htmtwin.sim.circuits.lock_step import NEVER_S, Coupling, Drive, run_in_lock_step
from htmtwin.sim.circuits.paper.checks import check_decisions
from htmtwin.sim.circuits.paper.stimuli import all_images
from htmtwin.sim.observed import records
from htmtwin.trace import Record, stages_present, write_trace

CLOCK_S = 10e-9
MAX_COLUMNS, MAX_COLUMN_CLOCKS = 256, 5_000_000


@dataclass
class MixedRun(CircuitResult):
    """`pooler` is the check of the SPICE pooler's code; `values_compared` counts only what the Verilog made of it."""

    pooler: Check | None = None
    end_to_end_differences: int = 0
    tolerance: str = "outside the dead band"

    def as_dict(self) -> dict[str, Any]:
        pooler = self.pooler and self.pooler.as_dict()
        return {**super().as_dict(), "pooler": pooler, "end_to_end_differences": self.end_to_end_differences}


def pooler_plan(design: BlockDesign) -> Plan:
    """The design's pooler as a circuit. Its memory is Verilog, so the memristive cell's limits do not apply."""
    any_cell = {"classes": 1, "memory.bits": 2, "memory.delta": 1, "memory.sigma": 0}
    return Plan(require_kind(with_keys(design, any_cell), BlockDesign))


def check_size(design: BlockDesign, frames: int) -> None:
    """Refuse a run that would take ngspice hours."""
    plan = pooler_plan(design)
    if design.code_bits > MAX_COLUMNS:
        raise InputError(
            f"the whole pooler runs in ngspice, and {design.code_bits:,} columns is past the limit of {MAX_COLUMNS}; "
            "use a smaller image, as in the tiny-circuit preset"
        )
    plan.check_spice_size(design.code_bits)
    if (work := design.code_bits * frames * (_clocks(design, SAMPLE) + design.frame_beats)) > MAX_COLUMN_CLOCKS:
        raise InputError(f"columns × clocks is {work:,}, past the limit of {MAX_COLUMN_CLOCKS:,}; use fewer frames")


def run_mixed(design: BlockDesign, workload: Workload, out: Path, seed: int = 0, fault: str | None = None) -> MixedRun:
    """Simulate and compare, leaving golden.jsonl and mixed.jsonl in `out`.

    The code must equal golden's outside the dead band, and all after it must equal golden run on that code.
    """
    check_size(design, len(workload))
    images, labels, trained = all_images(workload), workload.train.labels, len(workload.train)
    core, plan = MixedCore(design, _clocks(design, SAMPLE), _clocks(design, ZERO[1])), pooler_plan(design)
    seen = run_in_lock_step(core, _coupling(plan, seed, fault), workload, out)

    lengths = {stage: length for stage, length in design.stage_lengths.items() if stage != "overlap"}
    observed = list(records(seen.stages, lengths, 0))
    ideal_codes = BlockPipeline(design).pool(images)["sdr"]
    ideal, _ = _golden(design, ideal_codes, labels)
    present = [stage for stage in stages_present(design, trained, len(workload.test)) if stage in lengths]
    for name, found in (("golden", ideal), ("mixed", observed)):
        with write_trace(out / f"{name}.jsonl", design, present) as writer:
            writer.write(found)

    end_to_end = Comparison()
    end_to_end.compare_records(ideal, observed, lengths)
    winners = [record.values[0] for record in observed if record.stage == "winner" and len(record.values)]
    run = MixedRun(
        checked=["the SPICE pooler", "the Verilog memory and matcher"],
        skipped=[job for job, count in (("training", trained), ("matching", len(workload.test))) if not count],
        frames=len(images),
        trained=trained,
        test_cycles=seen.clocks,
        accuracy=workload.accuracy(np.array(winners), design.classes),
        end_to_end_differences=end_to_end.mismatches,
    )
    codes, comparison = seen.stages["sdr"].values, run.comparison
    if seen.early_end:
        comparison.fail(seen.early_end)
    elif not isinstance(codes, np.ndarray) or codes.shape != ideal_codes.shape:
        comparison.fail(Mismatch(None, "sdr", reason="the Verilog did not give one whole code for each frame"))
    else:
        run.pooler = check_decisions("pooler", "sdr", plan, images, codes.astype(np.int64))
        run.add([run.pooler])
        expected, counters = _golden(design, codes, labels)
        later = ([record for record in found if record.stage != "sdr"] for found in (expected, observed))
        comparison.compare_records(next(later), next(later), lengths)
        comparison.compare_pair(*(Record(len(images), "read-back", values) for values in (counters, seen.state)))
        run.workload_values = comparison.values_compared - codes.size
    return run


def _clocks(design: BlockDesign, share: float) -> int:
    """A share of the frame, so that the pooler gets as long as it has in the all-analog chain."""
    return max(1, round(share * design.analog.frame_s / CLOCK_S))


def _coupling(plan: Plan, seed: int, fault: str | None) -> Coupling:
    design, analog, image = plan.design, plan.design.analog, plan.design.image
    bench = pooler_bench(sample_still_chip(plan, np.random.default_rng(seed)), None)
    # A pause overshoots by up to one time step, which this keeps within half a clock.
    bench = replace(bench, stop_s=NEVER_S, max_step_s=CLOCK_S / 2, states=False)
    grey_v, nodes = analog.pixel_v / image.max_pixel, [pixel_nodes(plan, each) for each in range(design.code_bits)]
    # Counted from 1, since the pixels beyond the image's edge are 0.
    places = plan.column_pixels(1 + np.arange(image.height * image.width).reshape(1, *image.shape)) / grey_v
    drives = {
        node: Drive("dac", (round(place) - 1) * image.bits, image.bits, grey_v)
        for node, place in zip(np.ravel(nodes).tolist(), places.ravel().tolist(), strict=True)
        if place
    }
    return Coupling(
        plant(fault, bench) if fault else bench,
        drives | {"zero": Drive("zero", 0, 1, analog.supply_v)},
        {"comparators": numbered("code", design.code_bits)},
        analog.supply_v / 2,
        CLOCK_S,
        EDGE * analog.frame_s,
    )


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
