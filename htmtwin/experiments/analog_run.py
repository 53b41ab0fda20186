"""`htmtwin analog`: simulate every block and the whole chain at every corner, and compare with the golden model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from htmtwin.analog.corners import CORNERS
from htmtwin.data.frames import Workload
from htmtwin.design import BlockDesign
from htmtwin.sim.circuits.checks import add_checks
from htmtwin.sim.circuits.jobs import findings_of
from htmtwin.sim.circuits.paper.jobs import Options, all_jobs, choose_tile
from htmtwin.sim.circuits.paper.result import by_corner, describe_chip, write_netlists
from htmtwin.sim.circuits.tables import paper_tables
from htmtwin.sim.result import CheckResult


def run_analog(design: BlockDesign, workload: Workload, folder: Path, options: Options) -> CheckResult:
    """Check the circuits of each chip.

    The result's details, and the netlists, traces, voltages and plots in `folder`, are those of the first chip that
    failed, or else of the first.
    """
    tile, verdicts, spice_seconds = choose_tile(design, workload, options), list[dict[str, Any]](), 0.0
    chips = "one sampled chip" if options.chips == 1 else f"each of {options.chips} sampled chips"
    left_out = ", ".join(corner.name for corner in CORNERS[1:] if corner not in options.corners)
    result = CheckResult(
        checked=[
            f"a tile of {tile.plan.design.code_bits} columns on {chips if tile.plan.varied else 'nominal devices'}"
        ],
        skipped=[f"the corners {left_out}"] if left_out else [],
        tolerance="outside the dead band",
        frames=len(workload),
        trained=len(tile.labels),
        backend="analog",
        window=(tile.top, tile.left),
        readings="overlaps",
    )
    workload.save_preview(folder / "inputs.npz")
    for seed in range(options.seed, options.seed + options.chips):
        jobs, passed_so_far = all_jobs(design, workload, tile, replace(options, seed=seed)), result.passed
        if not verdicts:
            write_netlists(jobs, folder)
        findings, failed = findings_of(jobs, options.jobs), []
        spice_seconds += sum(each.seconds for each in findings)
        for corner, checks in by_corner(jobs, findings).items():
            add_checks(result, checks, corner, *[f"on the chip of seed {seed}"] * tile.plan.varied)
            failed += [f"{corner}, {check.block}, {check.name}" for check in checks if not check.passed]
        if failed and passed_so_far:
            write_netlists(jobs, folder)
        if not verdicts or (failed and passed_so_far):
            describe_chip(result, tile, seed, jobs, findings, folder)
        verdicts.append({"seed": seed, "passed": not failed, "first": next(iter(failed), None)})
    sound = sum(each["passed"] for each in verdicts)
    result.details |= {"chips": verdicts, "yield": sound / len(verdicts), "spice_seconds": spice_seconds}
    result.tables = paper_tables(result.details)
    if len(verdicts) > 1:
        shown = result.details["chip_seed"]
        result.notes.append(f"Yield: {sound} of {len(verdicts)} chips. The blocks and corners are of seed {shown}.")
    return result
