"""`htmtwin reproduce`."""

import argparse
import pkgutil
import textwrap
from dataclasses import asdict
from pathlib import Path

from htmtwin.cli.common import Outcome, add_out, add_seed, count, out_folder, positive, text_table
from htmtwin.cli.synth import add_cells
from htmtwin.errors import InputError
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
    "chip": "chip:reproduce",
    "digits-raw": "normaliser:reproduce",
    "words": "words:reproduce",
    "spelling": "spelling:reproduce",
    "persian": "spelling:reproduce_persian",
    "pages": "pages:reproduce",
    "nab": "nab:reproduce",
    "sequences": "sequences:reproduce",
}
# The options that one experiment alone takes. Each is a field of Request.
OWN_OPTIONS = dict.fromkeys(("model", "device", "process", "liberty", "rams"), "chip") | {"lexicon": "persian"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=EXPERIMENTS, type=str.lower)
    parser.add_argument("--design", help="a preset or YAML file in place of the experiment's own")
    parser.add_argument("--data", help="a data set's name or path in place of the experiment's own")
    parser.add_argument("--train", type=count, metavar="N", help="number of training frames")
    parser.add_argument("--test", type=count, metavar="N", help="number of test frames")
    parser.add_argument("--runs", type=positive, metavar="N", help="average over this many seeds")
    add_cells(parser, "for chip, the standard cells of its digital parts")
    parser.add_argument(
        "--model", type=Path, metavar="FILE", help="for chip, a trained model in place of training the design"
    )
    parser.add_argument("--device", metavar="NAME", help="for chip, the memristors, as for analog (default: rram)")
    parser.add_argument("--process", metavar="NAME", help="for chip, the tiles' transistors (default: generic)")
    parser.add_argument("--lexicon", type=Path, metavar="FILE", help="for persian, the words (default: myspell-fa's)")
    add_seed(parser)
    add_out(parser, lambda args: args.name, plots=True)


def run(args: argparse.Namespace) -> Outcome:
    own = {name: value for name in OWN_OPTIONS if (value := getattr(args, name)) is not None}
    if misplaced := [name for name in own if OWN_OPTIONS[name] != args.name]:
        raise InputError(f"--{misplaced[0]} is for `reproduce {OWN_OPTIONS[misplaced[0]]}`")
    experiment = pkgutil.resolve_name(f"htmtwin.experiments.{EXPERIMENTS[args.name]}")
    out = out_folder(args)
    found = experiment(Request(out, args.design, args.data, args.train, args.test, args.runs, args.seed, **own))
    cells = [
        (row.name, None if row.paper is None else f"{row.paper:g}", f"{row.measured:.6g}", row.unit)
        for row in found.rows
    ]
    notes = [textwrap.fill(note, 100) for note in found.notes]
    tables = [text_table(list(rows[0]), [list(row.values()) for row in rows]) for rows in found.tables.values()]
    tables.append(text_table(("", "paper", "measured", "unit"), cells))
    text = "\n\n".join([found.title, *tables, *notes, f"Files: {out}"])
    rows = [asdict(row) for row in found.rows]
    result = {"name": args.name, "title": found.title, "rows": rows, "tables": found.tables, "notes": found.notes}
    return Outcome(result | found.details, text)
