"""`htmtwin diff`."""

import argparse
from pathlib import Path

from htmtwin.cli.common import Outcome


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("expected", type=Path, help="a trace")
    parser.add_argument("actual", type=Path, help="a trace")
    parser.add_argument("--stages", nargs="+", metavar="STAGE", help="compare only these (spaces or commas between)")


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.compare import diff_traces

    stages = args.stages and " ".join(args.stages).lower().replace(",", " ").split()
    comparison = diff_traces(args.expected, args.actual, stages)
    if comparison.passed:
        text = f"PASS: {comparison.values_compared:,} values agree."
    else:
        text = f"FAIL: {comparison.mismatches:,} mismatch(es). First: {comparison.first}"
    return Outcome(comparison.as_dict(), text, comparison.passed)
