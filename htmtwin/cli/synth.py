"""`htmtwin synth`."""

import argparse
import shlex
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

from htmtwin.cli.common import Outcome, add_out, count, out_folder, save_result, text_table
from htmtwin.cli.cores import add_core, folder_name, wants_words
from htmtwin.cli.hardware import Subject, subject_from, workload_from
from htmtwin.cli.words import word_check_from
from htmtwin.errors import InputError

if TYPE_CHECKING:
    from htmtwin.data.frames import Workload
    from htmtwin.hdl.synth.flow import Synthesis
    from htmtwin.sim.result import CheckResult

TARGET_HELP = (
    "ecp5-25k (default), -12k, -45k, -85k; ice40-up5k, -hx1k, -hx8k; "
    "for counts alone, AMD's xc7a15t, xc7a35t, xc7a100t, xc7a200t, xc7z010, xc7z020"
)
CELL_COLUMNS = {
    "area_um2": ("Area, mm²", 1e-6),
    "frame_j": ("A frame, nJ", 1e9),
    "training_frame_j": ("Training, nJ", 1e9),
    "power_w": ("Busy, mW", 1e3),
    "idle_w": ("Idle, mW", 1e3),
    "leakage_w": ("Leakage, µW", 1e6),
}


def megahertz(text: str) -> float:
    """An argparse type: a clock's frequency."""
    value = float(text.lower().removesuffix("mhz"))
    if not 0.01 <= value <= 10_000:
        raise argparse.ArgumentTypeError(f"expected 0.01 to 10000 MHz, got '{text}'")
    return value


def add_stream_bits(parser: argparse.ArgumentParser) -> None:
    summary = "give the register block streams of this width with TKEEP, for a DMA (default: the core's own)"
    parser.add_argument("--stream-bits", type=int, choices=(32, 64), help=summary)


def add_cells(parser: argparse.ArgumentParser, summary: str) -> None:
    parser.add_argument("--liberty", type=Path, metavar="FILE", help=summary)
    parser.add_argument(
        "--rams", type=Path, metavar="CSV", help="its RAM macros' costs (default: SRAM22's, for sky130)"
    )


def configure(parser: argparse.ArgumentParser) -> None:
    add_core(parser, "word")
    parser.add_argument("--chained", action="store_true", help="with --words, take the recognizer too")
    parser.add_argument("--target", help=TARGET_HELP)
    parser.add_argument("--mhz", type=megahertz, help="the clock to aim for; missing it exits with 1")
    parser.add_argument("--no-route", action="store_true", help="stop after Yosys: resources, but no clock or speed")
    parser.add_argument("--check-netlist", action="store_true", help="put the synthesized netlist through the bench")
    parser.add_argument("--corners", type=count, metavar="N", help="its rounds of random traffic, as for sim")
    parser.add_argument("--axi-lite", action="store_true", help="include the register block, counted apart")
    add_stream_bits(parser)
    add_cells(parser, "also give area, energy and Fmax in these standard cells")
    parser.add_argument("--no-fpga", action="store_true", help="give only the figures of --liberty")
    parser.add_argument("--simulator", choices=("icarus", "fast"), type=str.lower, help="default: fast, if installed")
    add_out(parser, folder_name)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.experiments.synthesis import Job, measure_design, measure_words
    from htmtwin.hdl.synth.flow import DoesNotFit
    from htmtwin.hdl.synth.targets import DEFAULT_TARGET, find_target

    _refuse_conflicts(args)
    options = not args.no_route, args.mhz, args.seed, args.simulator, args.check_netlist, args.corners
    job = Job(find_target(args.target or DEFAULT_TARGET), *options)
    job, cells = job if args.no_fpga else job.checked(), None
    try:
        if wants_words(args):
            measured = measure_words(*word_check_from(args, chained=args.chained), job, out_folder(args))
        else:
            subject = subject_from(args)
            workload, out = workload_from(args, subject), out_folder(args)
            cells = args.liberty and _measure_cells(args, subject, workload, out)
            if args.no_fpga:
                return _outcome(args, {"passed": _meets_clock(args, cells), "checks": {}}, [], cells)
            wrappers = {"axi_lite": args.axi_lite, "stream_bits": args.stream_bits}
            measured = measure_design(subject.design, workload, subject.state, job, out, **wrappers)
    except DoesNotFit as error:
        assert error.counts is not None
        if not cells or args.target or args.check_netlist:
            raise _leave_counts(args, error.counts, cells, error) from None
        # Nobody asked for this part, so it takes nothing from the standard cells' figures.
        result = {"passed": _meets_clock(args, cells), **error.counts.as_dict(), "checks": {}}
        return _outcome(args, result, [_resources(error.counts), "", f"FPGA      {error}", ""], cells)
    found, verdicts = measured.synthesis, (_verdict(*each, args.words) for each in measured.checks.items())
    return _outcome(
        args, measured.as_dict(), [_resources(found), "", *_speeds(found, measured.speeds), *verdicts], cells
    )


def _refuse_conflicts(args: argparse.Namespace) -> None:
    if args.chained and not args.words:
        raise InputError("--chained puts the word stage behind the recognizer; give --words too")
    if args.words and (args.axi_lite or args.stream_bits or args.liberty):
        raise InputError("--axi-lite, --stream-bits and --liberty cannot go with --words")
    if (args.rams or args.no_fpga) and not args.liberty:
        raise InputError("--rams and --no-fpga are for standard cells; give --liberty too")
    if args.no_fpga and (args.target or args.check_netlist or args.axi_lite or args.stream_bits):
        raise InputError("--target, --check-netlist, --axi-lite and --stream-bits cannot go with --no-fpga")


def _measure_cells(args: argparse.Namespace, subject: Subject, workload: "Workload", out: Path) -> dict[str, Any]:
    from htmtwin.experiments.standard_cells import measure_gates

    settings = {"rams": args.rams, "clock_mhz": args.mhz, "seed": args.seed}
    return measure_gates(
        subject.design, workload, args.liberty, out / "standard-cells", subject.state, **settings
    ).as_dict()


def _meets_clock(args: argparse.Namespace, cells: Any) -> bool:
    return not (args.mhz and cells["fmax_mhz"] and cells["fmax_mhz"] < args.mhz)


def _outcome(args: argparse.Namespace, result: dict[str, Any], lines: list[str], cells: Any) -> Outcome:
    text = "\n".join([*lines, *(_standard_cells(cells) if cells else ()), f"Files     {args.folder}"])
    return Outcome({**result, "standard_cells": cells, "out": args.folder}, text, result["passed"])


def _leave_counts(args: argparse.Namespace, found: "Synthesis", cells: Any, error: InputError) -> InputError:
    """A design that does not fit is an error, but what it needs is worth knowing."""
    from htmtwin.progress import announce

    outcome = _outcome(args, {"passed": False, "error": str(error), **found.as_dict()}, [_resources(found)], cells)
    announce(outcome.text)
    save_result(args, outcome, shlex.join(["htmtwin", *args.argv]))
    return InputError(f"{error}. Its counts are in {args.folder / 'result.json'}")


def _resources(found: "Synthesis") -> str:
    rows = {
        found.top: found.core,
        "register block": found.register_block,
        "pin wrapper": found.wrapper,
        "the part has": found.target.capacity,
    }
    table = [(name, *(f"{number:,}" for number in astuple(each))) for name, each in rows.items() if each]
    return text_table((found.target.part, "LUTs", "Flip-flops", "Block RAMs", "DSP blocks"), table)


def _standard_cells(cells: dict[str, Any]) -> list[str]:
    columns = {key: column for key, column in CELL_COLUMNS.items() if cells[key] is not None}
    names = {"logic": f"{cells['cells']:,} cells", "clock": "clock", "rams": f"{len(cells['rams'])} RAM macros"}
    rows = {names[part]: figures for part, figures in cells["parts"].items()} | {"all": cells}
    table = [(name, *(f"{row[key] * scale:,.3f}" for key, (_, scale) in columns.items())) for name, row in rows.items()]
    lines = ["", text_table((cells["library"], *(heading for heading, _ in columns.values())), table), ""]
    if fmax := cells["fmax_mhz"]:
        outcome, path = "meets" if fmax >= cells["clock_mhz"] else "MISSES", " to ".join(cells["critical_path"])
        lines.append(f"Cells     {fmax:.0f} MHz before layout, which {outcome} {cells['clock_mhz']:g} MHz; {path}")
    frames = f"{cells['training_frames']} training and {cells['frames']} test frames"
    lines += [f"Activity  {frames} in the gates, whose results agree with golden", f"RAMs      {cells['ram_macros']}"]
    return lines + [f"Note      {note}" for note in cells["notes"]]


def _speeds(found: "Synthesis", result: dict[str, Any]) -> list[str]:
    lines = []
    if found.fmax_mhz and found.clock_mhz:
        placed = ", ".join(f"{used:,} {name}" for name, (used, _) in found.placed.items())
        outcome = "meets" if found.fmax_mhz >= found.clock_mhz else "MISSES"
        lines += [f"Placed    {placed}", f"Fmax      {found.fmax_mhz:.1f} MHz, which {outcome} {found.clock_mhz:g} MHz"]
    for label, cycles, speed, unit in (
        ("Matching", "cycles_per_frame", "frames_per_second", "{:,.0f} frames a second"),
        ("Training", "cycles_per_training_frame", "training_frames_per_second", "{:,.0f} frames a second"),
        ("Words", "cycles_per_word", "words_per_second", "{:,.0f} words a second"),
        ("Latency", "latency_cycles", "latency_us", "{:,.2f} µs"),
    ):
        if result.get(cycles):
            timed = ", " + unit.format(result[speed]) if result[speed] else ""
            lines.append(f"{label:10}{round(result[cycles], 1):,} cycles{timed}")
    return lines


def _verdict(name: str, check: "CheckResult", of_words: bool) -> str:
    if check.passed:
        sent = f"{check.frames:,} {'words' if of_words else 'frames'}"
        return f"{name:10}PASS: {check.values_compared:,} values in {sent} agree with golden"
    return f"{name:10}FAIL in {check.failed_in}: {check.comparison.first}"
