"""`htmtwin reproduce`."""

import argparse
import pkgutil
import textwrap
from dataclasses import asdict

from htmtwin.cli.common import Outcome, add_out, add_seed, count, out_folder, positive, text_table
from htmtwin.experiments.outcome import Request

# Each is a function from a Request to a Reproduction.
EXPERIMENTS = {
    "table1": "table1:reproduce",
    "table2": "table2:reproduce",
    "hoda-digits": "hoda:reproduce_digits",
    "hoda-letters": "hoda:reproduce_letters",
    "ablation": "ablation:reproduce",
    "invariance": "invariance:reproduce",
    "recognizer": "recognizer:reproduce",
    "continual": "continual:reproduce",
    "crossbar": "crossbar:reproduce",
    "crossbar-agreement": "crossbar_agreement:reproduce",
    "digits-raw": "normaliser:reproduce",
    "words": "words:reproduce",
    "pages": "pages:reproduce",
    "nab": "nab:reproduce",
    "sequences": "sequences:reproduce",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=EXPERIMENTS, type=str.lower)
    parser.add_argument("--design", help="a preset or YAML file in place of the experiment's own")
    parser.add_argument("--data", help="a data set's name or path in place of the experiment's own")
    parser.add_argument("--train", type=count, metavar="N", help="number of training frames")
    parser.add_argument("--test", type=count, metavar="N", help="number of test frames")
    parser.add_argument("--runs", type=positive, metavar="N", help="average over this many seeds")
    add_seed(parser)
    add_out(parser, lambda args: args.name, plots=True)


def run(args: argparse.Namespace) -> Outcome:
    experiment = pkgutil.resolve_name(f"htmtwin.experiments.{EXPERIMENTS[args.name]}")
    out = out_folder(args)
    found = experiment(Request(out, args.design, args.data, args.train, args.test, args.runs, args.seed))
    cells = [
        (row.name, None if row.paper is None else f"{row.paper:g}", f"{row.measured:.6g}", row.unit)
        for row in found.rows
    ]
    notes = [textwrap.fill(note, 100) for note in found.notes]
    text = "\n\n".join([found.title, text_table(("", "paper", "measured", "unit"), cells), *notes, f"Files: {out}"])
    rows = [asdict(row) for row in found.rows]
    return Outcome({"name": args.name, "title": found.title, "rows": rows, "notes": found.notes, **found.details}, text)
