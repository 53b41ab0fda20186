"""`htmtwin verilog`."""

import argparse
from dataclasses import asdict

from htmtwin.cli.common import Outcome, add_out, out_folder
from htmtwin.cli.hardware import add_subject, subject_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    parser.add_argument("--name", default="", help="prefix for every module, so that two designs can share a chip")
    add_out(parser)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.hdl.export import TOP, export_verilog, module_name

    subject = subject_from(args)
    module_name(TOP, args.name)
    export = export_verilog(subject.design, out_folder(args, args.name), subject.state, args.name)
    text = f"Verilog: {export.verilog} (module {export.top})\nDesign:  {export.design}\nPorts:   {export.ports}"
    return Outcome(asdict(export), text)
