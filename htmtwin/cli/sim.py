"""`htmtwin sim`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from htmtwin.cli.checking import add_checking, coverage_line, failure_lines, note_replay, options_from, time_line
from htmtwin.cli.common import Outcome, add_data, add_out, out_folder, positive
from htmtwin.cli.hardware import add_as_train, add_subject, subject_from, with_history, workload_from
from htmtwin.cli.sources import add_sources, sources_from
from htmtwin.cli.wrappers import add_wrappers, wrapper_from
from htmtwin.errors import InputError

if TYPE_CHECKING:
    from htmtwin.sim.result import CheckResult


def configure(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    add_data(parser)
    add_as_train(parser, "only for --save-model without --train")
    add_sources(parser)
    add_wrappers(parser)
    only = "check only these stages; ports that they do not need may be absent"
    parser.add_argument("--stages", nargs="+", action="extend", metavar="STAGE", help=only)
    add_checking(parser)
    parser.add_argument("--jobs", type=positive, metavar="N", help="fast simulations at once (default: one a core)")
    parser.add_argument("--save-model", type=Path, metavar="FILE", help="save the state read back from the hardware")
    add_out(parser)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.data.dataset import accuracy_scope
    from htmtwin.golden.run import matches_by_errors
    from htmtwin.model_file import Model, check_destination
    from htmtwin.progress import announce
    from htmtwin.sim.junit import write_junit
    from htmtwin.sim.result import WORKLOAD
    from htmtwin.sim.run import simulate

    sources, subject, options = sources_from(args), subject_from(args), options_from(args)
    design, save_model = subject.design, None if args.replay else args.save_model
    if save_model:
        check_destination(save_model, design)
    if args.as_train is None:  # whoever keeps the model wants the one that `train` would give
        args.as_train = bool(args.save_model) and args.train is None
    workload = workload_from(args, subject)
    out = out_folder(args)
    workload.save_preview(out / "inputs.npz")
    announce("Building the simulation")
    found = simulate(
        design,
        workload,
        out,
        simulator=args.simulator,
        verilog=sources,
        state=subject.state,
        stages=args.stages and [stage for word in args.stages for stage in word.split(",") if stage],
        wrap=wrapper_from(args),
        all_traces=args.all_traces,
        waves=args.waves,
        replay=args.replay,
        options=options.but(jobs=args.jobs or options.jobs),
    )
    if found.failed_in == WORKLOAD and found.comparison.first:
        workload.save_preview(out / "inputs.npz", around=found.comparison.first.frame or 0)
    note_replay(found, args.argv)
    write_junit(found, out / "junit.xml")
    lines = [found.verdict, *(_summary(found) if found.passed else failure_lines(found))]
    if found.passed and found.accuracy is not None:
        scope = accuracy_scope(workload.test.labels, workload.class_names, design.classes)
        lines.append(f"  Accuracy    {found.accuracy:.2%}, from the hardware's own outputs{scope}")
    matches = {}
    if found.passed and found.scores is not None:
        matches = {
            errors: float(each.mean()) for errors, each in matches_by_errors(design, workload, found.scores).items()
        }
    if matches:
        by_errors = ", ".join(f"{errors}: {match:.2f}%" for errors, match in matches.items())
        lines.append(f"  Match       by wrong characters, {by_errors}")
    if found.passed and save_model:
        if found.state is None:
            raise InputError("--save-model reads the state through the control port, which this design does not have")
        model = with_history(args, subject, Model(design, found.state, workload.class_names), found.trained > 0)
        lines.append(f"  Model       {model.save(save_model)}")
    result = {
        **found.as_dict(),
        "confusion": workload.confusion(found.winners, design.classes),
        "class_names": workload.class_names,
        "match_by_errors": matches,
        "out": out,
    }
    return Outcome(result, "\n".join([*lines, f"  Files       {out}"]), found.passed)


def _summary(found: "CheckResult") -> list[str]:
    read_back = f"{found.state_read:,} of the {found.state_size:,} learned values" if found.state_read else "not run"
    return [
        f"  Frames      {found.trained:,} trained, {found.tested:,} tested, in {found.cycles:,} clock cycles",
        f"  Compared    {found.values_compared:,} values, 0 mismatches; {found.saturations:,} counters clamped",
        f"  Read back   {read_back}",
        coverage_line(found),
        time_line(found),
    ]
