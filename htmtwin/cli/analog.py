"""`htmtwin analog`."""

import argparse
from typing import Any

from htmtwin.cli.common import Outcome, add_data, add_design, add_out, design_from, out_folder, positive, text_table

FAULTS = ("stuck-memristor", "swapped-inputs", "no-convergence")
MAX_COUNT = 100_000
FAILURES_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add_design(parser, "word-circuit")
    add_data(parser)
    parser.set_defaults(train=10, test=5)
    parser.add_argument("--columns", type=positive, default=8, metavar="N", help="columns in the tile (default: 8)")
    parser.add_argument(
        "--decisions", type=_bounded, default=1000, metavar="N", help="pooler decisions on inked blocks (default: 1000)"
    )
    parser.add_argument("--reads", type=_bounded, default=1000, metavar="N", help="repeated reads (default: 1000)")
    parser.add_argument("--nominal", action="store_true", help="leave out the supply and temperature corners")
    parser.add_argument("--fault", choices=FAULTS, type=str.lower, help="plant a fault, which must fail the run")
    parser.add_argument("--export", action="store_true", help="only write the .cir netlists")
    parser.add_argument("--jobs", type=positive, metavar="N", help="ngspice processes (default: one a core)")
    add_out(parser)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.analog.benches import CORNERS
    from htmtwin.analog.plan import Plan
    from htmtwin.data import load_dataset
    from htmtwin.data.frames import make_workload
    from htmtwin.design import BlockDesign, require_kind
    from htmtwin.experiments.analog_run import Options, check_size, export_netlists, run_analog
    from htmtwin.tools import ngspice_library

    design = Plan(require_kind(design_from(args), BlockDesign)).design
    check_size(design, args.train + args.test, args.columns)
    if not args.export:
        ngspice_library()
    workload = make_workload(design, load_dataset(args.data), args.train, args.test, args.seed)
    corners = () if args.nominal else CORNERS
    options = Options(args.columns, args.decisions, args.reads, corners, args.fault, args.seed, args.jobs)
    folder = out_folder(args)
    if args.export:
        netlists = export_netlists(design, workload, folder, options)
        return Outcome({"netlists": netlists}, f"Wrote {len(netlists)} netlists to {folder / 'netlists'}")
    workload.save_preview(folder / "inputs.npz")
    result = run_analog(design, workload, folder, options).as_dict()
    notes = ["ngspice does not simulate analog.variation.read_noise; `htmtwin variation` does."]
    result["notes"] = notes if design.analog.variation.read_noise else []
    return Outcome(result, "\n\n".join([*_report(result), f"Files: {folder}"]), result["passed"])


def _bounded(text: str) -> int:
    if (number := positive(text)) > MAX_COUNT:
        raise argparse.ArgumentTypeError(f"{number:,} is past the limit of {MAX_COUNT:,}")
    return number


def _report(result: dict[str, Any]) -> list[str]:
    corners = {"nominal": [result["devices"], *result["blocks"]]} | {c["name"]: c["blocks"] for c in result["corners"]}
    counts = ("decisions", "mismatches", "ties", "in_dead_band", "differ_in_dead_band", "end_to_end_differences")
    titles = ("decisions", "mismatches", "exact ties", "in dead band", "of those differ", "end-to-end differences")
    block_rows = [
        (
            block["name"],
            *(f"{block[key]:,}" for key in counts),
            block["power_w"] and f"{block['power_w'] * 1e6:,.1f}",
            block["area_um2"] and f"{block['area_um2']:,.1f}",
        )
        for block in corners["nominal"]
    ]
    corner_rows = [(name, *(f"{sum(b[key] for b in blocks):,}" for key in counts)) for name, blocks in corners.items()]
    failures = [
        f"{corner}, {block['name']}, {check['name']}: {check['mismatches']} of {check['decisions']} wrong; "
        f"{check['first'] or 'nothing was compared'}"
        for corner, blocks in corners.items()
        for block in blocks
        for check in block["checks"]
        if check["mismatches"] or not check["decisions"]
    ]
    if len(failures) > FAILURES_SHOWN:
        failures[FAILURES_SHOWN:] = [f"… and {len(failures) - FAILURES_SHOWN} more in result.json"]
    tile = result["tile"]
    return [
        f"Tile: {tile['columns']} columns ({tile['inked_columns']} inked) at row {tile['top']}, column {tile['left']}; "
        f"{tile['train']} training and {tile['test']} test frames.\n"
        f"Dead band: ±{result['dead_band_v'] * 1e3:.2f} mV of a {result['swing_v'] * 1e3:.0f} mV swing; "
        "result.json lists each decision inside it.",
        text_table(("block", *titles, "power (µW)", "area (µm²)"), block_rows),
        text_table(("corner", *titles), corner_rows),
        *result["notes"],
        "PASSED: the circuits agree with the golden model." if result["passed"] else "\n".join(["FAILED:", *failures]),
    ]
