"""The options that name someone's own RTL."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from htmtwin.errors import InputError

if TYPE_CHECKING:
    from htmtwin.sim.bench.sources import Sources


def add_sources(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("your own RTL, to check in place of the export")
    group.add_argument(
        "--verilog", type=Path, action="extend", nargs="+", metavar="FILE", help="Verilog or SystemVerilog files"
    )
    group.add_argument("--filelist", "-f", type=Path, action="append", metavar="FILE", help="a list of such files")
    group.add_argument("--top", metavar="MODULE", help="the top module, if it is not named like the export's")
    group.add_argument("-I", dest="includes", type=Path, action="append", metavar="DIR", help="an include folder")
    group.add_argument("-D", dest="defines", action="append", metavar="NAME[=VALUE]", help="define a macro")
    naming = "your name for a port or a stream, with ! if it is inverted; or NAME=NUMBER to hold an input of yours"
    group.add_argument("--port", dest="ports", action="append", metavar="OURS=YOURS", help=naming)


def sources_from(args: argparse.Namespace) -> "Sources | None":
    """What `add_sources`'s options name, or None for the export."""
    from htmtwin.sim.bench.sources import Sources

    if not args.verilog and not args.filelist:
        if args.top or args.includes or args.defines or args.ports:
            raise InputError(
                "--top, --port, -I and -D describe your own RTL; name its files with --verilog or --filelist"
            )
        return None
    files = args.verilog or []
    # `--verilog FILE DESIGN` is in the released order, but argparse gives both words to the option.
    if len(files) > 1 and getattr(args, "design", "") is None and _is_design(files[-1]):
        args.design = str(files.pop())
    return Sources.of(
        *files,
        top=args.top,
        includes=args.includes or (),
        defines=args.defines or (),
        filelists=args.filelist or (),
        ports=args.ports or (),
    )


def _is_design(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") or not (path.suffix or path.is_file())
