"""What the commands share: options, the output folder and the result."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from htmtwin.design import Design

RESULT_VERSION = 1


@dataclass(frozen=True)
class Outcome:
    """What a command found: the `--json` object, the same for people, and whether to exit with 0."""

    result: dict[str, Any]
    text: str
    passed: bool = True


def count(text: str) -> int:
    """An argparse type: a whole number from 0."""
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0, got '{text}'")
    return int(text)


def positive(text: str) -> int:
    """An argparse type: a whole number from 1."""
    if not text.strip().isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, got '{text}'")
    return int(text)


def add_design(parser: argparse.ArgumentParser, default: str = "word") -> None:
    parser.add_argument("design", nargs="?", help=f"a preset's name or a YAML file (default: {default})")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a design key")
    parser.set_defaults(default_design=default)


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", default="sample", help="a data set's name or path (default: sample)")
    parser.add_argument("--train", type=count, metavar="N", help="number of training frames")
    parser.add_argument("--test", type=count, metavar="N", help="number of test frames")
    add_seed(parser)


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=count, default=0, help="seed of every random choice (default: 0)")


def add_out(
    parser: argparse.ArgumentParser, name: Callable[[argparse.Namespace], str] = lambda args: "", *, plots: bool = False
) -> None:
    """`name` names the default folder; without one, the design or model does."""
    parser.add_argument("--out", type=Path, metavar="DIR", help="output folder (default: one under build/)")
    if plots:
        for_a_paper = "also save each plot in this format, for a paper"
        parser.add_argument("--plot-format", choices=("svg", "pdf"), type=str.lower, help=for_a_paper)
    parser.set_defaults(folder_name=name, plot_format=None)


def design_from(args: argparse.Namespace, default: "Design | None" = None) -> "Design":
    """The design that `add_design`'s options name. It is noted in result.json."""
    from htmtwin.design.loading import load_design, parse_setting, with_keys

    design = default if default and not args.design else load_design(args.design or args.default_design)
    args.resolved_design = with_keys(design, dict(map(parse_setting, args.set))) if args.set else design
    return args.resolved_design  # type: ignore[no-any-return]


def out_folder(args: argparse.Namespace) -> Path:
    """Make the output folder, `--out` or build/COMMAND/NAME, and hold it until the command ends."""
    from htmtwin.plots import also_saved_as
    from htmtwin.run_folder import hold

    if args.plot_format:
        args.cleanup.enter_context(also_saved_as(args.plot_format))
    args.folder = args.cleanup.enter_context(hold(asked_folder(args), wait=bool(args.out)))
    return args.folder  # type: ignore[no-any-return]


def asked_folder(args: argparse.Namespace) -> Path:
    return Path(args.out or Path("build", args.command, args.folder_name(args) or Path(_subject(args)).stem))


def _subject(args: argparse.Namespace) -> str:
    """The design or model, as the command line names it."""
    return str(next(filter(None, (getattr(args, key, None) for key in ("design", "model", "default_design"))), ""))


def save_result(args: argparse.Namespace, outcome: Outcome, command_line: str) -> None:
    """Write result.json: the `--json` object, and under `run` what it takes to repeat the run."""
    from importlib.metadata import version

    from htmtwin.entry_points import loaded
    from htmtwin.files import write_text
    from htmtwin.install import OPTIONAL_PACKAGES
    from htmtwin.tools import versions_used

    design = getattr(args, "resolved_design", None)
    optional = [package for module, (package, *_) in OPTIONAL_PACKAGES.items() if module in sys.modules]
    versions = {
        name: version(name) for name in (*sorted(loaded), "numpy", "amaranth", "cocotb", *optional)
    } | versions_used
    run = {
        "version": RESULT_VERSION,
        "command": args.command,
        "command_line": command_line,
        "passed": outcome.passed,
        "design": design.resolved() if design else None,
        "design_name": _subject(args) if design else None,
        "seed": getattr(args, "seed", None),
        "versions": {"python": sys.version.split()[0], **versions},
    }
    write_text(args.folder / "result.json", to_json({**outcome.result, "run": run}) + "\n")


def to_json(result: dict[str, Any]) -> str:
    """JSON text; NumPy values and paths become their plain forms."""
    return json.dumps(result, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))


def text_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Rows as aligned columns; None shows as a dash."""
    from tabulate import tabulate

    return tabulate(rows, header, missingval="–", disable_numparse=True)
