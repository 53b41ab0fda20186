"""`htmtwin sim-mixed`."""

import argparse

from htmtwin.cli.circuit import add_device, circuit_from, shown_check
from htmtwin.cli.common import Outcome, add_data, add_design, add_out
from htmtwin.errors import InputError

TEST_FRAMES = 6
CROSSBAR_DESIGN = "crossbar-tiny"


def configure(parser: argparse.ArgumentParser) -> None:
    add_design(parser, "tiny-circuit")
    add_data(parser)
    add_device(parser)
    parser.set_defaults(test=TEST_FRAMES)
    faults = ("swapped-inputs", "no-convergence", "last-bit-high")
    parser.add_argument("--fault", choices=faults, type=str.lower, help="plant a fault, which must fail the run")
    parser.add_argument("--corner", metavar="NAME", help="run a crossbar at a corner that `analog` lists, or at all")
    add_out(parser, lambda args: CROSSBAR_DESIGN if args.device and not (args.design or args.model) else "")


def run(args: argparse.Namespace) -> Outcome:
    if args.corner and not args.device:
        raise InputError("--corner is for a crossbar, so it needs --device")
    circuit, request = circuit_from(args, CROSSBAR_DESIGN, fault=args.fault, corner=args.corner)
    return shown_check(args, request, circuit.check_mixed(request))
