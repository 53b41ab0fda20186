"""`htmtwin stream`."""

import argparse
from pathlib import Path

from htmtwin.cli.common import Outcome, add_out, out_folder, text_table
from htmtwin.cli.hardware import add_subject, subject_from

MOST_ALARMS_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_subject(parser, "anomaly")
    data = "a table of times and values, or text with a sequence of symbols on each line"
    parser.add_argument("--data", type=Path, required=True, metavar="FILE", help=data)
    parser.add_argument("--column", metavar="NAME", help="the heading of the table's readings, or their number from 1")
    parser.add_argument("--no-learn", action="store_true", help="follow the file without learning from it")
    simulated = "take the answers from the Verilog, checked against golden"
    parser.add_argument("--simulator", choices=("icarus", "fast"), type=str.lower, help=simulated)
    parser.add_argument("--save-model", type=Path, metavar="FILE", help="save the state, to resume from with --model")
    add_out(parser, plots=True)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.design import require_kind
    from htmtwin.design.sequence import SequenceDesign
    from htmtwin.model_file import check_destination
    from htmtwin.streaming.run import PLOT, TABLE, stream_file

    subject = subject_from(args)
    design = require_kind(subject.design, SequenceDesign)
    if args.save_model:
        check_destination(args.save_model, design.without_data)
    out = out_folder(args)
    options = {"column": args.column, "learn": not args.no_learn, "simulator": args.simulator}
    found = stream_file(design, args.data, out, state=subject.state, show_progress=True, **options)
    args.resolved_design, data = found.model.design, require_kind(found.model.design, SequenceDesign).data
    result = {
        "passed": True,
        "inputs": found.inputs,
        "steps": found.steps,
        "mean_anomaly": found.total_anomaly / found.steps,
        "alarms": found.alarms,
        "first_alarms": [alarm._asdict() for alarm in found.first_alarms],
        "simulator": args.simulator,
        "values_compared": found.values_compared,
        "csv": out / TABLE,
        "plot": out / PLOT,
    }
    what = f"{len(data.symbols):,} symbols" if data.symbols else f"the range {data.low:g} to {data.high:g}"
    lines = [
        f"{'Followed' if args.no_learn else 'Learned'} {found.steps:,} steps over {what}: "
        f"mean anomaly {result['mean_anomaly']:.3f}, {found.alarms:,} alarm(s)."
    ]
    if args.simulator:
        lines.append(f"The answers are the Verilog's, and all {found.values_compared:,} values agree with golden.")
    if shown := found.first_alarms[:MOST_ALARMS_SHOWN]:
        more = [f"… and {found.alarms - len(shown):,} more in {TABLE}"] * (found.alarms > len(shown))
        lines += ["", text_table(("line", "time", "input", "alarm"), [alarm[1:] for alarm in shown]), *more, ""]
    if args.save_model:
        lines.append(f"Model: {found.model.save(args.save_model)}")
    return Outcome(result, "\n".join([*lines, f"Files: {out}"]))
