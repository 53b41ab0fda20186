"""The options and the printing that the commands which take a circuit share."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from htmtwin.cli.common import Outcome, out_folder, text_table
from htmtwin.errors import InputError

if TYPE_CHECKING:
    from htmtwin.circuits import Circuit, Request
    from htmtwin.sim.result import CheckResult


def add_device(parser: argparse.ArgumentParser, *, model: bool = True) -> None:
    if model:
        parser.add_argument("--model", type=Path, metavar="FILE", help="a recognizer's model, for --device")
    parser.add_argument(
        "--device",
        metavar="NAME",
        help="put the model on a crossbar of rram, rram-pulsed, hfo2-pulsed, skywater or the memristor in a YAML, CSV "
        "or SPICE file; --set then changes the device's keys, and --seed draws the chip",
    )
    parser.add_argument(
        "--process",
        metavar="NAME",
        help="build that crossbar on the transistors of generic (the default), sky130 or a YAML process file",
    )


def circuit_from(args: argparse.Namespace, untrained: str | None = None, **more: Any) -> tuple["Circuit", "Request"]:
    """The circuit of the design or model that the options name, and what they ask of it.

    A command that can train a crossbar itself names the design to use without a model in `untrained`.
    """
    from htmtwin.analog.crossbar.loading import load_device
    from htmtwin.analog.process_files import load_process
    from htmtwin.circuits import Request
    from htmtwin.design.loading import load_design, parse_setting, with_keys
    from htmtwin.kinds import circuit_of
    from htmtwin.model_file import load_model

    if args.model and not args.device:
        raise InputError("a crossbar needs both --model FILE and --device NAME, so give --device too, such as rram")
    if args.device and not (args.model or untrained):
        raise InputError("a crossbar needs both --model FILE and --device NAME, so give --model too")
    if args.process and not args.device:
        needed = "--device" if args.model or untrained else "--model FILE and --device"
        raise InputError(
            f"--process is for a crossbar, so give {needed} too, such as --device rram; the paper's circuit takes its "
            "transistors from the design's analog.transistors"
        )
    if args.device:
        args.default_design = untrained
    model, named = load_model(args.model) if args.model else None, getattr(args, "design", None)
    design = model.design if model else load_design(named or args.default_design)
    settings = dict(map(parse_setting, args.set))
    # With a device, --set changes the design only in the sections that the design has.
    own = [key for key in settings if not args.device or key.partition(".")[0].lower() in type(design).model_fields]
    if model and (named or own):
        raise InputError(f"the model has its own design, so leave out '{named or own[0]}'")
    args.resolved_design = design = with_keys(design, {key: settings.pop(key) for key in own}) if own else design
    circuit, device = circuit_of(design), load_device(args.device, settings) if args.device else None
    if device and args.train is not None and not (device.learns_in_place or untrained):
        raise InputError(f"--train is for a device that learns in place, but {device.name} is programmed")
    frames = {name: getattr(args, name) for name in ("data", "train", "test", "seed")}
    folder = partial(out_folder, args)
    more["process"] = load_process(args.process or "generic")
    return circuit, Request(design=design, model=model, device=device, folder=folder, **frames, **more)


def device_keys(request: "Request") -> dict[str, Any]:
    """For `--json`."""
    if (device := request.device) is None:
        return {}
    return {"device": {"name": device.name, **device.model_dump(mode="json")}, "process": request.process.name}


def shown(args: argparse.Namespace, request: "Request", result: dict[str, Any], ending: Sequence[str] = ()) -> Outcome:
    """A result's notes and tables for the terminal, and then the lines of its `ending`."""
    from htmtwin.report.elements import table_of

    paragraphs = ["\n".join(result["notes"])]
    for table in (table_of(title, rows) for title, rows in result["tables"].items() if rows):
        more = f"\n… and {table.omitted:,} more in result.json" if table.omitted else ""
        paragraphs.append(f"{table.title}\n{text_table(table.header, table.rows)}{more}")
    text = "\n\n".join(filter(None, [*paragraphs, "\n".join([*ending, f"Files: {args.folder}"])]))
    return Outcome(result | device_keys(request), text, result.get("passed", True))


def shown_check(args: argparse.Namespace, request: "Request", found: "CheckResult") -> Outcome:
    first = [f"First: {found.comparison.first}"] if found.comparison.first else []
    return shown(args, request, found.as_dict(), [found.verdict, *first])
