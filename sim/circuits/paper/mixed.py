"""`htmtwin sim-mixed`: the SPICE pooler with the Verilog memory and matcher, held to the golden model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from htmtwin.analog.netlist import NEVER_S, numbered
from htmtwin.analog.paper.benches import EDGE, SAMPLE, ZERO, pixel_nodes, pooler_bench
from htmtwin.analog.paper.chip import sample_spice_chip
from htmtwin.analog.paper.faults import plant
from htmtwin.analog.paper.plan import Plan
from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import BlockDesign, require_kind, with_keys
from htmtwin.errors import InputError
from htmtwin.golden.block import BlockPipeline
from htmtwin.hdl.cores.mixed import MixedCore
from htmtwin.sim.circuits.checks import Check, compare_once, total
from htmtwin.sim.circuits.lock_step import Coupling, Drive, golden_stages, mixed_result, run_in_lock_step, write_traces
from htmtwin.sim.circuits.paper.checks import check_decisions
from htmtwin.sim.circuits.paper.stimuli import all_images
from htmtwin.sim.observed import Stages
from htmtwin.sim.result import CheckResult
from htmtwin.sim.scoreboard import compare_stages

CLOCK_S = 10e-9
MAX_COLUMNS, MAX_COLUMN_CLOCKS = 256, 5_000_000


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


def run_mixed(
    design: BlockDesign, workload: Workload, out: Path, seed: int = 0, fault: str | None = None
) -> CheckResult:
    """Simulate and compare, leaving golden.jsonl and mixed.jsonl in `out`.

    The code must equal golden's outside the dead band, and all after it must equal golden run on that code. The
    result's `values_compared` counts only the latter, and the check of the code is its detail `pooler`.
    """
    check_size(design, len(workload))
    images, labels = all_images(workload), workload.train.labels
    coupling = _coupling(plan := pooler_plan(design), seed, fault)
    core = MixedCore(design, _clocks(design, SAMPLE), _clocks(design, ZERO[1]))
    seen = run_in_lock_step(core, coupling, workload, out)

    lengths = {stage: length for stage, length in design.stage_lengths.items() if stage != "overlap"}
    observed = {stage: rows for stage, rows in seen.stages.items() if stage in lengths}
    ideal, _ = _golden(design, BlockPipeline(design).pool(images)["sdr"], labels)
    write_traces(design, ideal, seen, lengths, out)
    codes, pooler, checks = observed["sdr"].values, None, []
    if not seen.early_end and isinstance(codes, np.ndarray) and codes.shape == (len(images), design.code_bits):
        pooler = check_decisions("pooler", "sdr", plan, images, codes.astype(np.int64))
        expected, counters = _golden(design, codes, labels)
        later = [{stage: rows for stage, rows in each.items() if stage != "sdr"} for each in (expected, observed)]
        checks = [
            pooler,
            Check("Verilog", "counters, scores and winners", compare_stages(later[0], later[1], lengths)),
            Check("Verilog", "read-back", compare_once("read-back", "different value", counters, seen.state)),
        ]
    elif not seen.early_end:
        checks = [Check.failed("Verilog", "sdr", "the Verilog did not give one whole code for each frame")]
    differences = compare_stages(ideal, observed, lengths).mismatches
    return mixed_result(
        workload,
        seen,
        checks,
        checked=["the SPICE pooler", "the Verilog memory and matcher"],
        skipped=[job for job, frames in (("training", workload.train), ("matching", workload.test)) if not len(frames)],
        tolerance="outside the dead band",
        workload_values=pooler and total(checks[1:]).values_compared,
        accuracy=workload.accuracy(np.ravel(observed["winner"].values), design.classes),
        notes=[f"End to end, {differences} values differ from golden."],
        details={"pooler": pooler and pooler.as_dict(), "end_to_end_differences": differences},
    )


def _clocks(design: BlockDesign, share: float) -> int:
    """A share of the frame, so that the pooler gets as long as it has in the all-analog chain."""
    return max(1, round(share * design.analog.frame_s / CLOCK_S))


def _coupling(plan: Plan, seed: int, fault: str | None) -> Coupling:
    design, analog, image = plan.design, plan.design.analog, plan.design.image
    bench = pooler_bench(sample_spice_chip(plan, np.random.default_rng(seed)), None)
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
        plant(fault, bench),
        drives | {"zero": Drive("zero", 0, 1, analog.supply_v)},
        {"comparators": numbered("code", design.code_bits)},
        analog.supply_v / 2,
        CLOCK_S,
        EDGE * analog.frame_s,
    )


def _golden(design: BlockDesign, codes: Ints, labels: Ints) -> tuple[Stages, Ints]:
    """The golden memory's and matcher's records for these codes, and the final counters."""
    pipeline, trained = BlockPipeline(design), len(labels)
    training = {"sdr": codes[:trained], **pipeline.train_codes(codes[:trained], labels)}
    testing = {"sdr": codes[trained:], **pipeline.match_codes(codes[trained:])}
    return golden_stages(design, training, testing), pipeline.state["counters"].ravel()
