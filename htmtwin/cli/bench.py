"""`htmtwin bench`."""

import argparse
import importlib
from dataclasses import asdict
from pathlib import Path

from htmtwin.benchmarks.measure import Figure
from htmtwin.cli.common import Outcome, add_out, out_folder, text_table
from htmtwin.errors import InputError, suggestion
from htmtwin.progress import announce

QUICK = ("golden", "simulators", "analog", "recognizer", "sequence")
BENCHMARKS = (*QUICK, "hierarchy", "training", "commands")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)} (default: all but the last three)")
    summary = "with commands, time only these, such as train or sim-fast; everyday is the five that users run most"
    parser.add_argument("--only", nargs="+", action="extend", default=[], metavar="CASE", help=summary)
    summary = "with commands, also time this htmtwin of another installation, and give the ratios"
    parser.add_argument("--against", type=Path, metavar="PROGRAM", help=summary)
    add_out(parser, lambda args: "-".join(args.names) or "quick")


def run(args: argparse.Namespace) -> Outcome:
    for name in set(args.names) - set(BENCHMARKS):
        raise InputError(f"unknown benchmark '{name}'; {suggestion(name, BENCHMARKS)}")
    if (args.only or args.against) and "commands" not in args.names:
        raise InputError("--only and --against go with the benchmark 'commands', named before them")
    out_folder(args)
    figures: list[Figure] = []
    for name in args.names or QUICK:
        announce(f"Measuring: {name}")
        options = (args.only, args.against) if name == "commands" else ()
        figures += importlib.import_module(f"htmtwin.benchmarks.{name}").run(*options)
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
