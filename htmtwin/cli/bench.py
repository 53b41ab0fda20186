"""`htmtwin bench`."""

import argparse
import importlib
from dataclasses import asdict

from htmtwin.benchmarks.measure import Figure
from htmtwin.cli.common import Outcome, add_out, out_folder, text_table
from htmtwin.errors import InputError, suggestion
from htmtwin.progress import announce

QUICK = ("golden", "simulators", "analog", "recognizer", "sequence")
BENCHMARKS = (*QUICK, "hierarchy", "training")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)} (default: all but the last two)")
    add_out(parser, lambda args: "-".join(args.names) or "quick")


def run(args: argparse.Namespace) -> Outcome:
    for name in set(args.names) - set(BENCHMARKS):
        raise InputError(f"unknown benchmark '{name}'; {suggestion(name, BENCHMARKS)}")
    out_folder(args)
    figures: list[Figure] = []
    for name in args.names or QUICK:
        announce(f"Measuring: {name}")
        figures += importlib.import_module(f"htmtwin.benchmarks.{name}").run()
    rows = [(figure.name, _number(figure.value), figure.unit, _goal(figure)) for figure in figures]
    passed = all(figure.met for figure in figures)
    result = {"passed": passed, "figures": [{**asdict(figure), "met": figure.met} for figure in figures]}
    return Outcome(result, text_table(("", "measured", "unit", "goal"), rows), passed)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _goal(figure: Figure) -> str:
    bounds = (("≥", figure.at_least), ("≤", figure.at_most))
    goal = " and ".join(f"{sign} {_number(bound)}" for sign, bound in bounds if bound is not None)
    return goal and f"{goal}: {'met' if figure.met else 'MISSED'}"
