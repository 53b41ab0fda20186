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
    from htmtwin.hdl.axi.export import export_axi
    from htmtwin.hdl.export import TOP, export_verilog, module_name

    subject = subject_from(args)
    module_name(TOP, args.name)
    out = out_folder(args, args.name)
    export = export_verilog(subject.design, out, subject.state, args.name)
    axi = export_axi(subject.design, out, args.name)
    lines = (
        f"Verilog:   {export.verilog} (module {export.top})",
        f"Design:    {export.design}",
        f"Ports:     {export.ports}",
        f"AXI4-Lite: {axi.axi_verilog} (module {axi.axi_top}), with {axi.header.name} and {axi.registers.name}",
    )
    return Outcome(asdict(export) | asdict(axi), "\n".join(lines))
