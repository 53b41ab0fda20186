"""`htmtwin sim-mixed`."""

import argparse

from htmtwin.cli.common import Outcome, add_data, add_design, add_out, design_from, out_folder


def configure(parser: argparse.ArgumentParser) -> None:
    add_design(parser, "tiny-circuit")
    add_data(parser)
    parser.set_defaults(train=15, test=6)
    faults = ("swapped-inputs", "no-convergence")
    parser.add_argument("--fault", choices=faults, type=str.lower, help="plant a fault, which must fail the run")
    add_out(parser)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.compare import Mismatch
    from htmtwin.data import load_dataset
    from htmtwin.data.frames import make_workload
    from htmtwin.design import BlockDesign, require_kind
    from htmtwin.experiments.mixed_signal import run_mixed
    from htmtwin.sim.mixed import check_size

    design = require_kind(design_from(args), BlockDesign)
    check_size(design, args.train + args.test)
    workload = make_workload(design, load_dataset(args.data), args.train, args.test, args.seed)
    folder = out_folder(args)
    workload.save_preview(folder / "inputs.npz")
    result = run_mixed(design, workload, folder, args.seed, args.fault)
    lines = []
    if pooler := result["pooler"]:
        counts = pooler["details"]
        lines += [
            f"{result['frames']} frames in {result['cycles']:,} clocks, with ngspice and Icarus in lock-step.",
            f"SPICE pooler: {pooler['decisions']:,} decisions, {pooler['mismatches']} wrong; "
            f"{counts['ties']} exact ties; {counts['in_dead_band']} in the dead band, "
            f"of which {counts['differ_in_dead_band']} differ.",
            f"Verilog memory and matcher: {result['values_compared']:,} values against golden on the pooler's code.",
            f"End to end, {result['end_to_end_differences']} values differ from golden.",
        ]
        lines += [f"First wrong decision, by frame and column, {pooler['first']}"] if pooler["first"] else []
    lines += [str(Mismatch(**result["first"]))] if result["first"] else []
    verdict = "PASSED" if result["passed"] else f"FAILED with {result['mismatches']} mismatch(es)"
    return Outcome(result, "\n".join([*lines, verdict, f"Files: {folder}"]), result["passed"])
