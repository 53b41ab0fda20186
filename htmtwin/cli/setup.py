"""`htmtwin setup`."""

import argparse

from htmtwin.cli.common import Outcome
from htmtwin.errors import InputError, suggestion
from htmtwin.tools import TOOLS, require


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tools", nargs="*", help=f"any of {', '.join(TOOLS)} (default: all)")


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.install import install

    for name in set(args.tools) - set(TOOLS):
        raise InputError(f"unknown tool '{name}'; {suggestion(name, TOOLS)}")
    tools = [TOOLS[name] for name in args.tools or TOOLS]
    install(tools)
    versions = {tool.name: require(tool).version for tool in tools}
    return Outcome({"tools": versions}, "Using " + ", ".join(f"{name} {version}" for name, version in versions.items()))
