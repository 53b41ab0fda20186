"""`htmtwin analog`."""

import argparse

from htmtwin.cli.circuit import add_device, circuit_from, shown_check
from htmtwin.cli.common import Outcome, add_data, add_design, add_out, positive

FAULTS = ("stuck-memristor", "swapped-inputs", "no-convergence", "last-bit-high")
SIZES = ("columns", "decisions", "reads", "chips")
MAX_COUNT = 100_000


def configure(parser: argparse.ArgumentParser) -> None:
    add_design(parser, "word-circuit")
    add_data(parser)
    add_device(parser)
    parser.add_argument("--columns", type=positive, metavar="N", help="columns in the tile (default: 8)")
    parser.add_argument(
        "--decisions", type=_bounded, metavar="N", help="pooler decisions on inked blocks (default: 1000)"
    )
    parser.add_argument("--reads", type=_bounded, metavar="N", help="repeated reads (default: 1000)")
    parser.add_argument("--chips", type=positive, metavar="N", help="sampled chips, for a yield (default: 1)")
    parser.add_argument("--nominal", action="store_true", help="leave out the corners")
    parser.add_argument("--fault", choices=FAULTS, type=str.lower, help="plant a fault, which must fail the run")
    parser.add_argument("--export", action="store_true", help="only write the .cir netlists")
    parser.add_argument("--jobs", type=positive, metavar="N", help="ngspice processes (default: one a core)")
    add_out(parser, plots=True)


def run(args: argparse.Namespace) -> Outcome:
    sizes = {name: getattr(args, name) for name in SIZES if getattr(args, name)}
    circuit, request = circuit_from(args, jobs=args.jobs, fault=args.fault, nominal=args.nominal, sizes=sizes)
    if args.export:
        netlists = circuit.export(request)
        result = {"netlists": netlists, "notes": ["Netlists were exported; nothing was simulated."]}
        return Outcome(result, f"Wrote {len(netlists)} netlists to {netlists[0].parent}")
    return shown_check(args, request, circuit.check(request))


def _bounded(text: str) -> int:
    if (number := positive(text)) > MAX_COUNT:
        raise argparse.ArgumentTypeError(f"{number:,} is past the limit of {MAX_COUNT:,}")
    return number
