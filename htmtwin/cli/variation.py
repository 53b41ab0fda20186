"""`htmtwin variation`."""

import argparse

from htmtwin.cli.circuit import add_device, circuit_from, shown
from htmtwin.cli.common import Outcome, add_data, add_design, add_out, positive
from htmtwin.errors import InputError

MAX_RUNS = 1000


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
    add_out(parser, plots=True)


def run(args: argparse.Namespace) -> Outcome:
    if args.runs > MAX_RUNS:
        raise InputError(f"--runs {args.runs:,} is past the limit of {MAX_RUNS:,}")
    circuit, request = circuit_from(args, jobs=args.jobs)
    return shown(args, request, {"runs": args.runs, **circuit.score(request, args.vary or (), args.runs)})
