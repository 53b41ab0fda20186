"""`htmtwin synth`."""

import argparse
import shlex
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

from htmtwin.cli.common import Outcome, add_out, count, out_folder, save_result, text_table
from htmtwin.cli.cores import add_core, folder_name, wants_words
from htmtwin.cli.hardware import subject_from, workload_from
from htmtwin.cli.words import word_check_from
from htmtwin.errors import InputError

if TYPE_CHECKING:
    from htmtwin.hdl.synth.flow import Synthesis
    from htmtwin.hdl.synth.standard_cells import Gates
    from htmtwin.hdl.synth.targets import Target
    from htmtwin.sim.build import SimulatorName
    from htmtwin.sim.result import CheckResult

TARGET_HELP = (
    "ecp5-25k (default), -12k, -45k, -85k; ice40-up5k, -hx1k, -hx8k; "
    "with --no-route also AMD's xc7a15t, xc7a35t, xc7a100t, xc7a200t, xc7z010, xc7z020"
)


def megahertz(text: str) -> float:
    """An argparse type: a clock's frequency."""
    value = float(text.lower().removesuffix("mhz"))
    if not 0.01 <= value <= 10_000:
        raise argparse.ArgumentTypeError(f"expected 0.01 to 10000 MHz, got '{text}'")
    return value


def add_stream_bits(parser: argparse.ArgumentParser) -> None:
    summary = "give the register block streams of this width with TKEEP, for a DMA (default: the core's own)"
    parser.add_argument("--stream-bits", type=int, choices=(32, 64), help=summary)


def configure(parser: argparse.ArgumentParser) -> None:
    add_core(parser, "word")
    parser.add_argument("--chained", action="store_true", help="with --words, take the recognizer too")
    parser.add_argument("--target", default="ecp5-25k", help=TARGET_HELP)
    parser.add_argument("--mhz", type=megahertz, help="the clock to aim for; missing it exits with 1")
    parser.add_argument("--no-route", action="store_true", help="stop after Yosys: resources, but no clock or speed")
    parser.add_argument("--check-netlist", action="store_true", help="put the synthesized netlist through the bench")
    parser.add_argument("--corners", type=count, metavar="N", help="its rounds of random traffic, as for sim")
    parser.add_argument("--axi-lite", action="store_true", help="include the register block, counted apart")
    add_stream_bits(parser)
    parser.add_argument("--liberty", type=Path, metavar="FILE", help="also give area and power in these standard cells")
    parser.add_argument("--simulator", choices=("icarus", "fast"), type=str.lower, help="default: fast, if installed")
    add_out(parser, folder_name)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin import tools
    from htmtwin.hdl.synth.flow import DoesNotFit, refuse_early
    from htmtwin.hdl.synth.targets import find_target

    target = find_target(args.target)
    refuse_early(target, not args.no_route)
    if args.chained and not args.words:
        raise InputError("--chained puts the word stage behind the recognizer; give --words too")
    if args.check_netlist and not target.family.sites:
        raise InputError(f"there are no models of {target.name}'s cells, so its netlist cannot be checked")
    simulator: SimulatorName = args.simulator or ("fast" if tools.find(tools.VERILATOR) else "icarus")
    tools.require(tools.VERILATOR if simulator == "fast" else tools.ICARUS)
    try:
        return (_word_stage if wants_words(args) else _design)(args, target, simulator)
    except DoesNotFit as error:
        assert error.counts is not None
        raise _leave_counts(args, error.counts, error) from None


def _design(args: argparse.Namespace, target: "Target", simulator: "SimulatorName") -> Outcome:
    from htmtwin.experiments.synthesis import count_cycles
    from htmtwin.hdl.synth.flow import synthesize
    from htmtwin.hdl.synth.standard_cells import map_to_cells
    from htmtwin.sim.netlist import check_netlist

    subject = subject_from(args)
    design, state, workload, out = subject.design, subject.state, workload_from(args, subject), out_folder(args)
    gates = args.liberty and map_to_cells(design, args.liberty, out / "standard-cells", state, args.mhz)
    settings = {"route": not args.no_route, "clock_mhz": args.mhz, "seed": args.seed}
    found = synthesize(
        design, target.name, out, state, axi_lite=args.axi_lite, stream_bits=args.stream_bits, **settings
    )
    _require_fit(args, found)
    cycles = count_cycles(design, workload, state, simulator)
    checks = {"Verilog": cycles.simulation}
    if args.check_netlist:
        checks["Netlist"] = check_netlist(design, found, workload, out, state, simulator, args.seed, args.corners)
    return _outcome(args, found, cycles.at(found.fmax_mhz), checks, gates)


def _word_stage(args: argparse.Namespace, target: "Target", simulator: "SimulatorName") -> Outcome:
    from htmtwin.experiments.synthesis import synthesize_words, word_speeds
    from htmtwin.sim.netlist import netlist_options
    from htmtwin.sim.run import check_verilog

    if args.axi_lite or args.stream_bits or args.liberty:
        raise InputError("--axi-lite, --stream-bits and --liberty cannot go with --words")
    (core, workload), out = word_check_from(args, chained=args.chained), out_folder(args)
    found = synthesize_words(core, target, out, route=not args.no_route, clock_mhz=args.mhz, seed=args.seed)
    _require_fit(args, found)
    simulation, speeds = word_speeds(core, workload, simulator, found.fmax_mhz)
    checks = {"Verilog": simulation}
    if args.check_netlist:
        options = netlist_options(core.max_stall_cycles, args.seed, args.corners)
        checks["Netlist"] = check_verilog(
            core, workload, out, simulator=simulator, verilog=found.netlist, options=options
        )
    return _outcome(args, found, speeds, checks)


def _outcome(
    args: argparse.Namespace,
    found: "Synthesis",
    speeds: dict[str, Any],
    checks: "dict[str, CheckResult]",
    gates: "Gates | None" = None,
) -> Outcome:
    too_slow = bool(args.mhz and found.fmax_mhz and found.fmax_mhz < args.mhz)
    result = {
        "passed": all(check.passed for check in checks.values()) and not too_slow,
        **found.as_dict(),
        **speeds,
        "checks": {name.lower(): check.as_dict() for name, check in checks.items()},
        "standard_cells": gates and gates.as_dict(),
        "out": args.folder,
    }
    lines = [_resources(found), "", *_speeds(found, result), *(_verdict(*each, args.words) for each in checks.items())]
    lines += _standard_cells(gates) if gates else []
    return Outcome(result, "\n".join([*lines, f"Files     {args.folder}"]), result["passed"])


def _require_fit(args: argparse.Namespace, found: "Synthesis") -> None:
    from htmtwin.hdl.synth.flow import too_large

    if found.exhausted:
        raise _leave_counts(args, found, too_large(found.target, found.usage))


def _leave_counts(args: argparse.Namespace, found: "Synthesis", error: InputError) -> InputError:
    """A design that does not fit is an error, but what it needs is worth knowing."""
    from htmtwin.progress import announce

    announce(_resources(found))
    result = {"passed": False, "error": str(error), **found.as_dict(), "out": args.folder}
    save_result(args, Outcome(result, "", passed=False), shlex.join(["htmtwin", *args.argv]))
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


def _standard_cells(gates: "Gates") -> list[str]:
    power = "needs OpenSTA (`sta`) on PATH"
    if gates.power_w is not None:
        power = (
            f"{gates.power_w * 1000:,.1f} mW at {gates.clock_mhz:g} MHz; Fmax {gates.fmax_mhz:.0f} MHz before layout"
        )
    area = f"{gates.area_um2:,.0f} µm² in {gates.cells:,} cells of {gates.library}, memories as flip-flops"
    return [f"Area      {area}", f"Power     {power}"]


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
