"""`htmtwin variation`."""

import argparse

from htmtwin.cli.common import Outcome, add_data, add_design, add_out, design_from, out_folder, positive, text_table
from htmtwin.errors import InputError, suggestion

MAX_RUNS = 1000
TEST_WORDS = 360  # only one word in six is spelt right, so with fewer the AUC is mostly noise
COLUMNS = {
    "code_bit_errors": "code bit errors",
    "template_bit_errors": "template bit errors",
    "accuracy": "accuracy",
    "auc": "AUC, right against misspelt",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_design(parser, "word-circuit")
    add_data(parser)
    parser.add_argument("--runs", type=positive, default=3, metavar="N", help="chips at each value (default: 3)")
    parser.add_argument(
        "--vary",
        action="append",
        metavar="KEY[=V,V…]",
        help="sweep only this non-ideality, such as stuck_fraction or offset_v=0,0.001 (default: each in turn)",
    )
    parser.add_argument("--jobs", type=positive, metavar="N", help="processes (default: one a core)")
    add_out(parser)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.analog.plan import Plan
    from htmtwin.data import load_dataset
    from htmtwin.data.frames import make_workload
    from htmtwin.design import BlockDesign, require_kind
    from htmtwin.experiments.variation import SWEEPS, monte_carlo, save_results, summarise

    design = Plan(require_kind(design_from(args), BlockDesign)).design
    if args.runs > MAX_RUNS:
        raise InputError(f"--runs {args.runs:,} is past the limit of {MAX_RUNS:,}")
    sweeps = dict(_sweep(text, SWEEPS) for text in args.vary) if args.vary else SWEEPS
    dataset = load_dataset(args.data, args.seed)
    workload = make_workload(design, dataset, args.train, args.test, args.seed)
    if args.test is None and workload.test.errors is not None:
        workload = make_workload(design, dataset, args.train, TEST_WORDS, args.seed)
    folder = out_folder(args)
    rows = monte_carlo(design, workload, args.runs, args.seed, sweeps, args.jobs)
    save_results(rows, folder)
    points = summarise(rows)
    shown = [name for name in COLUMNS if points[0][name] is not None]
    golden = {name: points[0].get(f"golden_{name}", 0) for name in shown}
    cells = [("golden model", "", *(f"{golden[name]:.2%}" for name in shown))] + [
        (point["key"], f"{point['value']:g}", *(f"{point[name]:.2%} ± {point[f'{name}_sd']:.2%}" for name in shown))
        for point in points
    ]
    table = text_table(("analog key", "value", *(COLUMNS[name] for name in shown)), cells)
    result = {"runs": args.runs, "train": len(workload.train), "test": len(workload.test), "points": points}
    return Outcome(result, f"{table}\n\nFiles: {folder}")


def _sweep(text: str, known: dict[str, tuple[float, ...]]) -> tuple[str, tuple[float, ...]]:
    name, _, values = text.partition("=")
    keys = {key.split(".")[-1]: key for key in known}
    if (name := name.strip().lower().split(".")[-1]) not in keys:
        raise InputError(f"--vary: unknown non-ideality '{name}'; {suggestion(name, keys)}")
    try:
        return keys[name], tuple(dict.fromkeys(map(float, values.split(",")))) if values else known[keys[name]]
    except ValueError:
        raise InputError(f"--vary {name}: expected numbers separated by commas, got '{values}'") from None
