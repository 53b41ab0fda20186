"""The check of a crossbar chip: ngspice against the fast model read by read, and against the golden model's winners."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from htmtwin.analog.corners import CORNERS, NOMINAL, PROCESS_CORNERS, Corner
from htmtwin.analog.crossbar import fast
from htmtwin.analog.crossbar.chip import Chip
from htmtwin.analog.crossbar.cost import LEFT_OUT, areas_mm2
from htmtwin.analog.crossbar.fast import ActiveRows
from htmtwin.analog.crossbar.scores import describe_error, score_error
from htmtwin.analog.crossbar.tile import RAILS, Tile
from htmtwin.analog.process import Process
from htmtwin.analog.spice import netlist_text
from htmtwin.arrays import Floats, Ints
from htmtwin.data.frames import Workload
from htmtwin.design import PipelineDesign
from htmtwin.design.device import Device, Retention
from htmtwin.errors import InputError
from htmtwin.files import atomic_path, remove_output, write_text
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.golden.run import run_golden
from htmtwin.sim.circuits.checks import Check, add_checks, compare_once, total
from htmtwin.sim.circuits.crossbar_codes import TOLERANCE, TOLERANCE_STEPS, check_bias, describe_share, exact_share
from htmtwin.sim.circuits.crossbar_power import idle_trial, image_costs
from htmtwin.sim.circuits.crossbar_trials import planted_read_bench, read_trial, reads_in, write_trial
from htmtwin.sim.circuits.jobs import Finding, Job, findings_of
from htmtwin.sim.circuits.tables import crossbar_tables
from htmtwin.sim.result import CheckResult
from htmtwin.trace import Record, write_trace


def _rails_apart(corner: Corner, *high: str) -> Corner:
    """With these rails 10% high, and the others 10% low."""
    shares = {rail: 1.1 if rail in high else 0.9 for rail in RAILS}
    return replace(corner, name=f"{corner.name}, rails apart", supply=shares["vdd"], rails=tuple(shares.items()))


_COLD, _HOT = (corner for corner in CORNERS if corner.temperature_c is not None)
_SLOW, _FAST = PROCESS_CORNERS
# Any two rails are both high, both low, and apart each way, in some corner.
ALL_CORNERS = (
    *(corner for corner in CORNERS if corner.temperature_c is None),
    _rails_apart(_COLD, "vgate", "vreset"),
    _rails_apart(_HOT, "vdd", "vread", "vreset"),
    _rails_apart(_SLOW, "vgate", "vread", "vset"),
    _rails_apart(_FAST, "vdd", "vset"),
    Corner("slow, supply-10%, 85C", 0.9, 85.0, "slow"),
    Corner("fast, supply+10%, 0C", 1.1, 0.0, "fast"),
)
# Where a foundry's thresholds are high, a low supply leaves them least room in the cold.
COLD_AND_SLOW = Corner("slow, supply-10%, 0C", 0.9, 0.0, "slow")
MAX_IMAGES = 1000
CORNER_READS = 3
LEAST_KEPT = 0.5  # of a subcircuit's span, at its age
CLEAR_LEAD = 0.5  # of the margin: a winner that leads by less may fairly change on a chip


@dataclass(frozen=True)
class Options:
    """`fault` is planted in the netlists of the images. Without `every_row`, no tile is drawn with all its rows.

    Unless `corners` are given, they are all those of the chip's process.
    """

    corners: Sequence[Corner] | None = None
    every_row: bool = True
    fault: str | None = None
    jobs: int | None = None


def corners_of(process: Process) -> tuple[Corner, ...]:
    """Those of the usual corners that the process has models for, and each further one that it names."""
    wanted = (*ALL_CORNERS, COLD_AND_SLOW) if process.corners else ALL_CORNERS
    usual = [corner for corner in wanted if corner.process in process.corner_names]
    further = [name for name in process.corner_names if name not in {corner.process for corner in usual}]
    return (*usual, *(Corner(name, process=name) for name in further))


def check_crossbar(
    design: PipelineDesign,
    state: Mapping[str, Ints],
    chip: Chip,
    workload: Workload,
    out: Path,
    options: Options = Options(),
) -> CheckResult:
    """Send the test frames through every tile of a chip, and pulse, program and read tiles at each corner.

    The result's details are how its `parts` fared, the winners of the `images`, the share of their
    `exact_codes`, and the `costs`.
    """
    plan = chip.plan
    corners = list(
        dict.fromkeys([NOMINAL, *(corners_of(plan.process) if options.corners is None else options.corners)])
    )
    active, held, chip = _active_rows(design, state, workload), chip, chip.with_read_noise()
    expected = fast.convert(chip, active)
    for stale in ("analog.jsonl", "readings.npz"):
        remove_output(out / stale)
    workload.save_preview(out / "inputs.npz")
    golden = run_golden(design, workload, out / "golden.jsonl", state).scores
    # A chip that learned in place holds weights of its own, which the golden model never had.
    reference = chip.counts(expected) if plan.device.learns_in_place else golden

    jobs = _jobs(chip, held, active, reference, corners, options)
    parts: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for job, finding in zip(jobs, findings_of(jobs, options.jobs), strict=True):
        parts[job.name, job.corner.name].append(finding)
    reads, [written] = parts["images", NOMINAL.name], parts["write and verify", NOMINAL.name]
    parts = {where: [*findings, Finding(check_bias(reads_in(findings)))] for where, findings in parts.items()}
    codes = np.reshape([each.details.get("codes", [np.nan] * plan.classes) for each in reads], expected.shape)
    scores, whole = chip.counts(codes), np.isfinite(codes).all()
    winners = _clear_winners(reference, scores, CLEAR_LEAD * plan.design.memory.margin)
    parts["clear winners", NOMINAL.name] = [Finding(winners)]
    if plan.device.retention:
        parts["retention", NOMINAL.name] = [Finding([_retention(plan.device, plan.device.retention)])]
    save_readings(out, expected, codes, "converter code", scores=scores)
    if whole:
        with write_trace(out / "analog.jsonl", design, ["winner"]) as writer:
            writer.write(Record(frame, "winner", [int(winner)]) for frame, winner in enumerate(scores.argmax(axis=1)))

    left_out = {
        "the supply, temperature and process corners": len(corners) == 1,
        **{
            f"the {name} corner, which the process lacks": name not in plan.process.corner_names
            for name in ("slow", "fast")
        },
        "the tile with every row drawn": not options.every_row,
        "the winners, since no image has a clear one": not winners,
    }
    images = [
        {
            "label": int(label) if workload.labelled else None,
            "golden": int(golden[frame].argmax()),
            "fast": int(chip.counts(expected[frame]).argmax()),
            "ngspice": int(scores[frame].argmax()) if np.isfinite(scores[frame]).all() else None,
        }
        for frame, label in enumerate(workload.test.labels)
    ]
    coincidences = build_pipeline(design, state).match(workload.test.images())["coincidence"]
    outline_pixels = np.count_nonzero(coincidences, axis=1)
    costs = {
        "process": plan.process.name,
        **image_costs(plan, outline_pixels, reads, parts["asleep", NOMINAL.name][0]),
        "pulse_joules": written.details.get("joules"),
        "pulses_per_pair": written.details.get("pulses_per_pair"),
        "areas_mm2": areas_mm2(plan),
        "left_out": LEFT_OUT,
    }
    on = f" on {plan.process.name}" * bool(plan.process.corners)
    result = CheckResult(
        checked=[
            f"one {plan.device.name} crossbar{on} in ngspice ({active.frames} image(s), {len(corners)} corner(s))"
        ],
        skipped=[name for name, skipped in left_out.items() if skipped],
        reference="the fast model" if plan.device.learns_in_place else "the fast model and the golden model",
        tolerance=f"{TOLERANCE}, and in every clear winner",
        frames=active.frames,
        accuracy=workload.accuracy(scores.argmax(axis=1), plan.classes) if whole else None,
        sim_seconds=sum(each.seconds for findings in parts.values() for each in findings),
        backend="analog",
        readings="converters",
        notes=[plan.description, plan.process.note, f"The costs leave out {LEFT_OUT}."],
        details={"parts": [_part(*key, findings) for key, findings in parts.items()], "images": images, "costs": costs},
    )
    if whole:
        result.details["exact_codes"] = exact_share(reads_in(reads))
        result.details["score_error"] = error = score_error(scores, golden, chip.untaught)
        result.notes += [describe_share(result.details["exact_codes"]), describe_error(error)]
    for where, findings in parts.items():
        add_checks(result, [check for each in findings for check in each.checks], *where)
    result.tables = crossbar_tables(result.details)
    return result


def export_netlists(
    design: PipelineDesign, state: Mapping[str, Ints], chip: Chip, workload: Workload, out: Path, fault: str | None
) -> list[Path]:
    """The first test frame's busiest tile, with every row drawn and with idle rows merged, for `ngspice -b`."""
    plan, active, paths = chip.plan, _active_rows(design, state, workload), []
    tile = _tiles_by_activity(chip, active)[0]
    rows = active.in_tile(0, tile, plan.rows)
    for name, drawn in (("tile", _all_rows(chip, tile)), ("tile-merged", rows)):
        bench = planted_read_bench(chip, Tile(tile, drawn, tuple(range(plan.classes))), rows, NOMINAL, fault)
        paths.append(write_text(out / "netlists" / f"{name}.cir", netlist_text(bench, standalone=True)))
    return paths


def save_readings(out: Path, ideal: ArrayLike, measured: ArrayLike, unit: str, **more: Any) -> None:
    """For the report: each converter's code in the fast model and in ngspice, shaped (frames, tiles, classes)."""
    readings = {"frames": np.arange(np.shape(ideal)[0]), "ideal": ideal, "measured": measured, **more}
    with atomic_path(out / "readings.npz") as path:
        np.savez_compressed(path, tolerance=TOLERANCE_STEPS, unit=unit, **readings)


def _active_rows(design: PipelineDesign, state: Mapping[str, Ints], workload: Workload) -> ActiveRows:
    if len(workload.train) or not 1 <= len(workload.test) <= MAX_IMAGES:
        raise InputError(f"a crossbar's check takes 1 to {MAX_IMAGES:,} test frames, got {len(workload.test):,}")
    sdr = build_pipeline(design, state).match(workload.test.images())["sdr"]
    if not sdr.any():
        raise InputError("the test frames are blank, so no device would be read")
    return ActiveRows.of(np.nonzero(sdr)[1], np.concatenate([[0], np.count_nonzero(sdr, axis=1).cumsum()]))


def _all_rows(chip: Chip, tile: int) -> tuple[int, ...]:
    return tuple(range(min(chip.plan.rows, chip.plan.design.code_bits - tile * chip.plan.rows)))


def _tiles_by_activity(chip: Chip, active: ActiveRows, frame: int = 0) -> list[int]:
    counts = [len(active.in_tile(frame, tile, chip.plan.rows)) for tile in range(chip.plan.tiles)]
    return sorted(range(len(counts)), key=lambda tile: -counts[tile])


def _jobs(
    chip: Chip, held: Chip, active: ActiveRows, scores: Floats | Ints, corners: Sequence[Corner], options: Options
) -> list[Job]:
    """The longest come first. All but the whole images use the busiest frame. `held` is the chip without read noise."""
    plan, frame = chip.plan, int(np.diff(active.starts).argmax())
    order, best = _tiles_by_activity(chip, active, frame), tuple(sorted(np.argsort(-scores[frame])[:2].tolist()))
    busiest, rows = order[0], active.in_tile(frame, order[0], plan.rows)
    jobs = []

    def read(name: str, corner: Corner, frame: int, index: int, tile: Tile | None = None, **fault: str | None) -> None:
        on = active.in_tile(frame, index, plan.rows)
        drawn = tile or Tile(index, on, tuple(range(plan.classes)))
        jobs.append(Job(name, "crossbar", corner, partial(read_trial, chip, drawn, on, corner, frame, **fault)))

    if options.every_row:
        read("every row drawn", NOMINAL, frame, busiest, Tile(busiest, _all_rows(chip, busiest), best))
    write = write_trial(held, Tile(busiest, tuple(dict.fromkeys([rows[0], rows[-1]])), best, live=True))
    jobs += [Job("write and verify", "crossbar", corner, partial(write, corner)) for corner in corners]
    sleeper = Tile(busiest, rows, tuple(range(plan.classes)))
    jobs.append(Job("asleep", "crossbar", NOMINAL, partial(idle_trial, chip, sleeper, rows, NOMINAL)))
    for corner in corners[1:]:
        # From the busiest tile to one two thirds down, since the quietest have no row on.
        for place in np.unique(np.linspace(0, 2 * (len(order) - 1) // 3, CORNER_READS).astype(int)):
            read("reads", corner, frame, order[place])
    for each, index in np.ndindex(active.frames, plan.tiles):
        planted = options.fault == "last-bit-high" or (each, index) == (frame, busiest)
        read("images", NOMINAL, each, index, fault=options.fault if planted else None)
    return jobs


def _clear_winners(reference: Floats | Ints, scores: Floats, clear_lead: float) -> list[Check]:
    ranked, reason = np.sort(reference, axis=1), "the chip loses a clear winner"
    clear = np.flatnonzero((ranked[:, -1] - ranked[:, -2] >= clear_lead) & np.isfinite(scores).all(axis=1)).tolist()
    found = (compare_once("winner", reason, reference[at].argmax(), scores[at].argmax(), frame=at) for at in clear)
    return [Check("crossbar", "winner", comparison) for comparison in found]


def _retention(device: Device, measured: Retention) -> Check:
    """A few winners may survive by luck, and those of a chip that learned in place are held only to its own."""
    reason = f"the subcircuit forgets: too little of its span is left after {device.retention_age:,g} s"
    kept = min(measured.kept(device.retention_age), 1)
    return Check("crossbar", "retention", compare_once("retention", reason, 1.0, kept, 1 - LEAST_KEPT))


def _part(name: str, corner: str, findings: Sequence[Finding]) -> dict[str, Any]:
    """One kind of trial at one corner. `exact` counts the codes that equal the fast model's."""
    found = total(check for each in findings for check in each.checks)
    exact = [int((read.actual == read.expected).sum()) for read in reads_in(findings)]
    counts = {"compared": found.values_compared, "mismatches": found.mismatches, "exact": sum(exact) if exact else None}
    return {"name": name, "corner": corner, **counts, "first": found.first and str(found.first)}
