"""`htmtwin doctor`."""

import argparse
from dataclasses import asdict

from htmtwin.cli.common import Outcome, text_table


def configure(parser: argparse.ArgumentParser) -> None:
    """The command has no options."""


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.install import survey

    tools = survey()
    rows = [
        (tool.name, tool.version or "missing", tool.enables, "" if tool.version else tool.install) for tool in tools
    ]
    table = text_table(("tool", "version", "enables", "to install"), rows)
    return Outcome({"tools": [asdict(tool) for tool in tools]}, table)
