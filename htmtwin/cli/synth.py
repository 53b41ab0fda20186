"""`htmtwin synth`."""

import argparse
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

from htmtwin.cli.common import Outcome, add_data, add_out, out_folder, text_table
from htmtwin.cli.hardware import add_subject, subject_from, workload_from

if TYPE_CHECKING:
    from htmtwin.hdl.synth.flow import Synthesis
    from htmtwin.hdl.synth.standard_cells import Gates
    from htmtwin.sim.check import SimResult


def megahertz(text: str) -> float:
    """An argparse type: a clock's frequency."""
    value = float(text.lower().removesuffix("mhz"))
    if not 0.01 <= value <= 10_000:
        raise argparse.ArgumentTypeError(f"expected 0.01 to 10000 MHz, got '{text}'")
    return value


def configure(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    parser.add_argument("--target", default="ecp5-25k", help="ecp5-25k (default), -45k, -85k, ice40-up5k, -hx1k, -hx8k")
    parser.add_argument("--mhz", type=megahertz, help="the clock to aim for; missing it exits with 1")
    parser.add_argument("--no-route", action="store_true", help="stop after Yosys: resources, but no clock or speed")
    parser.add_argument("--check-netlist", action="store_true", help="put the synthesized netlist through the bench")
    parser.add_argument("--axi-lite", action="store_true", help="include the register block, counted apart")
    parser.add_argument("--liberty", type=Path, metavar="FILE", help="also give area and power in these standard cells")
    parser.add_argument("--simulator", choices=("icarus", "fast"), type=str.lower, help="default: fast, if installed")
    add_data(parser)
    add_out(parser)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin import tools
    from htmtwin.experiments.synthesis import SimulatorName, check_netlist, count_cycles
    from htmtwin.hdl.synth.flow import DoesNotFit, refuse_early, synthesize
    from htmtwin.hdl.synth.standard_cells import map_to_cells
    from htmtwin.hdl.synth.targets import find_target

    subject, target, route = subject_from(args), find_target(args.target), not args.no_route
    refuse_early(subject.design, target, route)
    design, state, workload = subject.design, subject.state, workload_from(args, subject)
    simulator: SimulatorName = args.simulator or ("fast" if tools.find(tools.VERILATOR) else "icarus")
    out = out_folder(args)
    gates = args.liberty and map_to_cells(design, args.liberty, out / "standard-cells", state, args.mhz)
    cycles = count_cycles(design, workload, state, simulator)
    found = synthesize(
        design, target.name, out, state, route=route, axi_lite=args.axi_lite, clock_mhz=args.mhz, seed=args.seed
    )
    if found.exhausted:
        raise DoesNotFit(target, found.usage)
    checks = {"Verilog": cycles.simulation}
    if args.check_netlist:
        checks["Netlist"] = check_netlist(design, found, workload, out, state, simulator, args.seed)
    too_slow = bool(args.mhz and found.fmax_mhz and found.fmax_mhz < args.mhz)
    result = {
        "passed": all(check.passed for check in checks.values()) and not too_slow,
        **found.as_dict(),
        **cycles.at(found.fmax_mhz),
        "checks": {name.lower(): check.as_dict() for name, check in checks.items()},
        "standard_cells": gates and gates.as_dict(),
        "out": out,
    }
    lines = [_resources(found), "", *_speeds(found, result), *map(_verdict, checks.items())]
    lines += _standard_cells(gates) if gates else []
    return Outcome(result, "\n".join([*lines, f"Files     {out}"]), result["passed"])


def _resources(found: "Synthesis") -> str:
    rows = {
        "htm_top": found.core,
        "register block": found.register_block,
        "pin wrapper": found.wrapper,
        "the part has": found.target.capacity,
    }
    table = [(name, *(f"{number:,}" for number in astuple(each))) for name, each in rows.items() if each]
    return text_table((found.target.part, "LUTs", "Flip-flops", "Block RAMs"), table)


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
        ("Latency", "latency_cycles", "latency_us", "{:,.2f} µs"),
    ):
        if result[cycles]:
            timed = ", " + unit.format(result[speed]) if result[speed] else ""
            lines.append(f"{label:10}{round(result[cycles], 1):,} cycles{timed}")
    return lines


def _verdict(named: "tuple[str, SimResult]") -> str:
    name, check = named
    if check.passed:
        return f"{name:10}PASS: {check.values_compared:,} values in {check.frames:,} frames agree with golden"
    return f"{name:10}FAIL in {check.failed_in}: {check.comparison.first}"
