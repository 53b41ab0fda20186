"""`htmtwin sim`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from htmtwin.cli.common import Outcome, add_data, add_out, count, out_folder, positive
from htmtwin.cli.hardware import add_as_train, add_subject, subject_from, with_history, workload_from

if TYPE_CHECKING:
    from htmtwin.data.frames import Workload
    from htmtwin.design import PipelineDesign
    from htmtwin.sim.check import SimResult


def configure(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    add_data(parser)
    add_as_train(parser)
    parser.add_argument("--simulator", choices=("icarus", "fast"), default="icarus", type=str.lower)
    parser.add_argument("--verilog", type=Path, metavar="FILE", help="check this RTL in place of the export")
    parser.add_argument("--waves", action="store_true", help="dump a waveform")
    parser.add_argument("--all-traces", action="store_true", help="keep whole traces with the fast simulator too")
    parser.add_argument(
        "--stalls",
        type=count,
        choices=range(96),
        default=0,
        metavar="PERCENT",
        help="pause both streams on this share of clocks",
    )
    parser.add_argument("--corners", type=count, default=1, metavar="N", help="rounds of corner cases (default: 1)")
    parser.add_argument("--jobs", type=positive, metavar="N", help="fast simulations at once (default: one a core)")
    parser.add_argument("--save-model", type=Path, metavar="FILE", help="save the state read back from the hardware")
    add_out(parser)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.model_file import Model, check_destination
    from htmtwin.progress import announce
    from htmtwin.sim.check import WORKLOAD, Options
    from htmtwin.sim.junit import write_junit
    from htmtwin.sim.run import simulate

    subject = subject_from(args)
    if args.save_model:
        check_destination(args.save_model)
    workload = workload_from(args, subject)
    out = out_folder(args)
    workload.save_preview(out / "inputs.npz")
    announce("Building the simulation")
    options = Options(seed=args.seed, stalls=args.stalls / 100, corner_rounds=args.corners, show_progress=True)
    found = simulate(
        subject.design,
        workload,
        out,
        simulator=args.simulator,
        verilog=args.verilog,
        state=subject.state,
        all_traces=args.all_traces,
        waves=args.waves,
        whole_state=args.save_model is not None,
        options=options.but(jobs=args.jobs or options.jobs),
    )
    if found.failed_in == WORKLOAD and found.comparison.first:
        workload.save_preview(out / "inputs.npz", around=found.comparison.first.frame or 0)
    write_junit(found, out / "junit.xml")
    lines = _summary(found, workload, args.simulator) if found.passed else _failure(found)
    matches = _mean_matches(subject.design, workload, found)
    if matches:
        by_errors = ", ".join(f"{errors}: {match:.2f}%" for errors, match in matches.items())
        lines.append(f"  Match       by wrong characters, {by_errors}")
    if found.passed and args.save_model:
        assert found.state is not None
        model = with_history(
            args, subject, Model(subject.design, found.state, workload.class_names), len(workload.train) > 0
        )
        lines.append(f"  Model       {model.save(args.save_model)}")
    result = {
        "simulator": args.simulator,
        **found.as_dict(),
        "confusion": workload.confusion(found.winners, subject.design.classes),
        "class_names": workload.class_names,
        "match_by_errors": matches,
        "out": out,
    }
    return Outcome(result, "\n".join([*lines, f"  Files       {out}"]), found.passed)


def _mean_matches(design: "PipelineDesign", workload: "Workload", found: "SimResult") -> dict[int, float]:
    from htmtwin.design import BlockDesign
    from htmtwin.golden.run import matches_by_errors

    if not found.passed or found.scores is None or not isinstance(design, BlockDesign):
        return {}
    return {errors: float(each.mean()) for errors, each in matches_by_errors(design, workload, found.scores).items()}


def _summary(found: "SimResult", workload: "Workload", simulator: str) -> list[str]:
    trained, tested = len(workload.train), len(workload.test)
    hit = sum(map(bool, found.corners.values()))
    lines = [
        "PASS: the Verilog agrees with the golden model, bit for bit.",
        f"  Frames      {trained:,} trained, {tested:,} tested, in {found.cycles:,} clock cycles",
        f"  Compared    {found.values_compared:,} values, 0 mismatches; {found.saturations:,} counters clamped",
        f"  Read back   {found.state_read:,} of the {found.state_size:,} learned values",
        f"  Corners     {hit} kinds of corner case hit" if hit else "  Corners     not run",
        f"  Time        {found.sim_seconds:.1f} s in {'Icarus Verilog' if simulator == 'icarus' else 'Verilator'}",
    ]
    if found.accuracy is not None:
        lines.append(f"  Accuracy    {found.accuracy:.2%}, from the hardware's own outputs")
    return lines


def _failure(found: "SimResult") -> list[str]:
    from htmtwin.sim.protocol import CLOCK_NS

    first = found.comparison.first
    lines = [f"FAIL in {found.failed_in}: {found.comparison.mismatches:,} mismatch(es).", f"  First       {first}"]
    if first and first.cycle is not None:
        command = f"gtkwave {found.waves}" if found.waves else "run again with --waves, open the dump in GTKWave"
        lines.append(f"  Waveform    {command} and go to {first.cycle * CLOCK_NS + CLOCK_NS // 2} ns")
    return lines
