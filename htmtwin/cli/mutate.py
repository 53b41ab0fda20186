"""`htmtwin mutate`."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

from htmtwin.cli.common import Outcome, add_data, add_out, count, out_folder, positive, text_table
from htmtwin.cli.hardware import add_subject, subject_from, workload_from

if TYPE_CHECKING:
    from htmtwin.sim.mutation import MutationResult, Trial


def configure(parser: argparse.ArgumentParser) -> None:
    add_subject(parser, "tiny-wide")
    add_data(parser)
    parser.add_argument("--mutants", type=positive, default=200, metavar="N", help="faults to plant (default: 200)")
    parser.add_argument("--corners", type=count, default=1, metavar="N", help="rounds of corner cases (default: 1)")
    parser.add_argument(
        "--proof-seconds",
        type=count,
        default=60,
        metavar="S",
        help="time to prove each survivor equivalent (default: 60; 0 only lists them)",
    )
    add_out(parser)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.sim.check import Options
    from htmtwin.sim.mutation import mutate

    subject = subject_from(args)
    workload = workload_from(args, subject)
    out = out_folder(args)
    options = Options(seed=args.seed, corner_rounds=args.corners, show_progress=True)
    found = mutate(
        subject.design,
        workload,
        out,
        count=args.mutants,
        state=subject.state,
        options=options,
        proof_seconds=args.proof_seconds,
    )
    result = {
        "passed": found.passed,
        "control_passed": found.control.passed,
        "possible_faults": found.possible_faults,
        "mutants": len(found.trials),
        "caught": found.caught_in.total(),
        "share_caught": found.share_caught,
        "caught_in": found.caught_in,
        "equivalent": found.equivalent,
        "score": found.score,
        "corners": found.control.corners,
        "survivors": list(map(asdict, found.survivors)),
        "trials": list(map(asdict, found.trials)),
        "out": out,
    }
    return Outcome(result, "\n".join([*_summary(found), f"  Files       {out}"]), found.passed)


def _summary(found: "MutationResult") -> list[str]:
    from htmtwin.sim.mutation import GOAL

    if not found.control.passed:
        first = found.control.comparison.first
        return [
            "FAIL: the netlist fails the bench with no fault planted, so a catch would mean nothing.",
            f"  First       {first}",
        ]
    caught = f"{found.caught_in.total()} of {len(found.trials)} faults ({found.share_caught:.1%})"
    rows = [(trial.mutant.number, trial.mutant, _fate(trial)) for trial in found.survivors]
    return [
        f"{'PASS' if found.passed else 'FAIL'}: the bench caught {caught}.",
        f"  Score       {found.score:.1%} without the {found.equivalent} proved equivalent; {GOAL:.0%} passes",
        f"  Sample      uniform, of {found.possible_faults:,} possible faults; with none, the netlist passes",
        "  Caught      " + ", ".join(f"{number} in {part}" for part, number in found.caught_in.most_common()),
        *(["", text_table(("Survivor", "Fault", "Verdict"), rows), ""] if rows else []),
    ]


def _fate(trial: "Trial") -> str:
    if trial.broke:
        return f"the simulation broke: {trial.evidence}"
    return {
        "equivalent": "proved equivalent",
        "observable": f"can show on the ports, after {trial.shows_at} clocks",
        "undecided": "not decided in time",
        None: "not examined",
    }[trial.verdict]
