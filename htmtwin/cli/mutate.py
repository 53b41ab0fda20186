"""`htmtwin mutate`."""

import argparse
import math
from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from htmtwin.cli.common import Outcome, add_out, count, out_folder, positive, text_table
from htmtwin.cli.cores import add_core, folder_name, wants_words
from htmtwin.cli.hardware import subject_from, workload_from
from htmtwin.cli.words import word_check_from

if TYPE_CHECKING:
    from htmtwin.sim.mutation import MutationResult, Trial

# With no options the word stage is small, like the other designs that are made for `mutate`.
SMALL_LEXICON = 24
KINDS = {
    "narrow": "top bits dropped",
    "off_by_one": "comparisons off by one",
    "signedness": "wrong signedness",
    "not_reset": "registers not reset",
    "pins": "bits stuck or inverted",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_core(parser, "tiny-wide", "digits-tiny")
    parser.add_argument("--mutants", type=positive, default=200, metavar="N", help="faults to plant (default: 200)")
    parser.add_argument("--corners", type=count, metavar="N", help="rounds of random traffic (default: until covered)")
    parser.add_argument(
        "--proof-seconds",
        type=count,
        metavar="S",
        help="CPU time to prove each survivor harmless (default: 60, or 0 in a large design; 0 only lists them)",
    )
    parser.add_argument("--jobs", type=positive, metavar="N", help="proofs at once (default: one a core)")
    add_out(parser, folder_name)


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.sim.check import Options
    from htmtwin.sim.mutation import mutate, mutate_core

    options = Options(seed=args.seed, corner_rounds=args.corners, show_progress=True)
    options = options.but(jobs=args.jobs or options.jobs)
    settings = {"count": args.mutants, "options": options, "proof_seconds": args.proof_seconds}
    if wants_words(args):
        if not (args.design or args.model or args.lexicon or args.entries):
            args.entries = SMALL_LEXICON
        found = mutate_core(*word_check_from(args), out := out_folder(args), **settings)
    else:
        subject = subject_from(args)
        workload, out = workload_from(args, subject), out_folder(args)
        found = mutate(subject.design, workload, out, state=subject.state, **settings)
    result = {
        "passed": found.passed,
        "control_passed": found.control.passed,
        "possible_faults": found.possible_faults,
        "mutants": len(found.trials),
        "caught": found.caught_in.total(),
        "share_caught": found.share_caught,
        "caught_in": found.caught_in,
        "equivalent": found.equivalent,
        "tolerated": found.tolerated,
        "escaped": found.escaped,
        "kinds": _by_kind(found),
        "score": found.score,
        "corners": found.control.corners,
        "survivors": list(map(asdict, found.survivors)),
        "trials": list(map(asdict, found.trials)),
        "out": out,
    }
    return Outcome(result, "\n".join([*_summary(found), f"  Files       {out}"]), found.passed)


def _by_kind(found: "MutationResult") -> list[dict[str, Any]]:
    planted, missed = (Counter(trial.mutant.kind for trial in each) for each in (found.trials, found.survivors))
    return [{"kind": kind, "planted": planted[kind], "caught": planted[kind] - missed[kind]} for kind in KINDS]


def _summary(found: "MutationResult") -> list[str]:
    from htmtwin.sim.mutation import GOAL

    if not found.control.passed:
        first = found.control.comparison.first
        return [
            "FAIL: the design fails the bench with no fault planted, so a catch would mean nothing.",
            f"  First       {first}",
        ]
    caught = f"{found.caught_in.total()} of {len(found.trials)} faults ({found.share_caught:.1%})"
    score = math.floor(round(1000 * found.score, 6)) / 1000  # a miss must not be rounded up to the goal
    kinds = (f"{row['caught']} of {row['planted']} {KINDS[row['kind']]}" for row in _by_kind(found) if row["planted"])
    rows = [(trial.mutant.number, trial.mutant, _fate(trial)) for trial in found.survivors]
    return [
        f"{'PASS' if found.passed else 'FAIL'}: the bench caught {caught}.",
        f"  Score       {score:.1%} without the {found.equivalent} proved equivalent; {GOAL:.0%} passes",
        f"  Sample      of {found.possible_faults:,} possible faults",
        "  Control     with no fault on, the design passes",
        "  Caught      " + ", ".join(f"{number} in {part}" for part, number in found.caught_in.most_common()),
        "  By kind     " + "\n              ".join(kinds),
        f"  Survivors   {found.escaped} known to change a value at the ports, {found.tolerated} only their timing",
        *(["", text_table(("Survivor", "Fault", "Verdict"), rows), ""] if rows else []),
    ]


def _fate(trial: "Trial") -> str:
    if trial.broke:
        return f"the simulation broke: {trial.evidence}"
    if trial.tolerated:
        return f"showed at clock {trial.shows_at}, but only in ways that the ports' rules allow"
    if trial.escaped:
        return f"changes a value, as the check with the next seed found: {trial.evidence}"
    if trial.verdict == "equivalent":
        return "proved equivalent"
    if trial.verdict == "observable":
        return f"can show on the ports, after {trial.shows_at} clocks"
    seen = "never changed a signal" if trial.acts_at is None else "changed signals, but no port"
    return f"{seen}; {'not decided in time' if trial.verdict else 'no proof was tried'}"
