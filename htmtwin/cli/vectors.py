"""`htmtwin vectors`."""

import argparse
import shlex
from dataclasses import asdict

from htmtwin.cli.common import Outcome, add_data, add_out, count, out_folder
from htmtwin.cli.hardware import add_subject, subject_from, workload_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    add_data(parser)
    parser.add_argument("--name", default="", help="prefix for every module of the design, as in `htmtwin verilog`")
    parser.add_argument("--corners", type=count, default=1, metavar="N", help="rounds of corner cases (default: 1)")
    add_out(parser)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.hdl.export import TOP, module_name
    from htmtwin.sim.vectors import export_vectors

    subject = subject_from(args)
    module_name(TOP, args.name)
    workload = workload_from(args, subject)
    out = out_folder(args, args.name)
    made = export_vectors(
        subject.design, workload, out, state=subject.state, name=args.name, seed=args.seed, corner_rounds=args.corners
    )
    lines = [
        f"Wrote {made.bench.name}, {made.verilog.name} and {len(made.files)} vector files for {made.frames:,} frames.",
        "Run them in any Verilog simulator, such as Icarus:",
        f"  cd {shlex.quote(str(out))} && iverilog -o bench {made.bench.name} {made.verilog.name} && vvp -n bench",
    ]
    return Outcome(asdict(made), "\n".join(lines))
