"""`htmtwin variation`."""

import argparse

from htmtwin.cli.common import Outcome, add_data, add_design, add_out, design_from, out_folder, positive, text_table
from htmtwin.cli.device import add_device, device_keys, device_line, model_and_device, on_crossbar
from htmtwin.errors import InputError, suggestion

MAX_RUNS = 1000
COLUMNS = {
    "code_bit_errors": "code bit errors",
    "template_bit_errors": "template bit errors",
    "digit_accuracy": "digit accuracy",
    "accuracy": "accuracy",
    "auc": "AUC, right against misspelt",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_design(parser, "word-circuit")
    add_data(parser)
    add_device(parser)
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
    if args.runs > MAX_RUNS:
        raise InputError(f"--runs {args.runs:,} is past the limit of {MAX_RUNS:,}")
    return _run_crossbar(args) if on_crossbar(args) else _run_paper(args)


def _run_crossbar(args: argparse.Namespace) -> Outcome:
    from htmtwin.experiments.crossbar_variation import Trials, default_sweeps, save_points

    model, device = model_and_device(args)
    sweeps = dict(_sweep(text, default_sweeps(device)) for text in args.vary) if args.vary else None
    folder = out_folder(args)
    trials = Trials(model, args.data, args.train, args.test, args.seed)
    points = trials.sweep(device, args.runs, sweeps, args.jobs)
    save_points(points, trials.golden_accuracy, f"{device.name} on {args.data}, simulated", folder, "variation")
    summary = [point.as_dict() for point in points]
    cells = [("golden model", "", f"{trials.golden_accuracy:.2%}", "")] + [
        (
            point["key"] or "as given",
            "" if point["value"] is None else f"{point['value']:g}",
            "refused" if point["refused"] else f"{point['accuracy']:.2%} ± {point['accuracy_sd']:.2%}",
            "" if point["refused"] else f"{point['worst_accuracy']:.2%}",
        )
        for point in summary
    ]
    table = text_table(("device key", "value", "accuracy", "worst chip"), cells)
    refusals = [f"{point.key}={point.value:g} is refused: {point.refused}" for point in points if point.refused]
    counts = {
        "runs": args.runs,
        "train": len(trials.training_set.labels) if trials.training_set else 0,
        "test": len(trials.labels),
    }
    result = {**counts, "golden_accuracy": trials.golden_accuracy, "device": device_keys(device), "points": summary}
    return Outcome(result, "\n\n".join([device_line(device), table, *refusals, f"Files: {folder}"]))


def _run_paper(args: argparse.Namespace) -> Outcome:
    from htmtwin.data import load_dataset
    from htmtwin.design import BlockDesign, require_kind
    from htmtwin.experiments.variation import SWEEPS, monte_carlo, save_results, summarise, workloads

    design = require_kind(design_from(args), BlockDesign)
    sweeps = dict(_sweep(text, SWEEPS) for text in args.vary) if args.vary else SWEEPS
    workload, digits = workloads(design, load_dataset(args.data, args.seed), args.train, args.test, args.seed)
    folder = out_folder(args)
    rows = monte_carlo(design, workload, args.runs, args.seed, sweeps, args.jobs, digits)
    save_results(rows, folder)
    points = summarise(rows)
    shown = [name for name in COLUMNS if points[0][name] is not None]
    golden = {name: points[0].get(f"golden_{name}", 0) for name in shown}
    cells = [("golden model", "", "", *(f"{golden[name]:.2%}" for name in shown))]
    for point in points:
        figures = (f"{point[name]:.2%} ± {point[f'{name}_sd']:.2%}" for name in shown)
        cells.append((point["key"], f"{point['value']:g}", f"{point['passed']:.0%}", *figures))
    table = text_table(("analog key", "value", "yield", *(COLUMNS[name] for name in shown)), cells)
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
