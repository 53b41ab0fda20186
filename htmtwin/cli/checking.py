"""Options and printing that the commands which check Verilog share."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from htmtwin.cli.common import count, positive

if TYPE_CHECKING:
    from htmtwin.sim.check import Options
    from htmtwin.sim.result import CheckResult


SIMULATORS = {"icarus": "Icarus Verilog", "fast": "Verilator"}


def add_checking(parser: argparse.ArgumentParser, *other_simulators: str) -> None:
    choosing = "default: fast where Icarus would be slow and Verilator is installed"
    parser.add_argument("--simulator", choices=(*SIMULATORS, *other_simulators), type=str.lower, help=choosing)
    pausing = "pause the workload's streams on this share of clocks"
    parser.add_argument("--stalls", type=count, choices=range(96), default=0, metavar="PERCENT", help=pausing)
    parser.add_argument("--corners", type=count, metavar="N", help="rounds of random traffic (default: until covered)")
    waiting = "clocks after which a silent design has hung (default: over 100,000)"
    parser.add_argument("--timeout", type=positive, metavar="CLOCKS", help=waiting)
    parser.add_argument("--waves", action="store_true", help="dump a waveform")
    parser.add_argument("--all-traces", action="store_true", help="keep whole traces with the fast simulator too")
    parser.add_argument("--replay", type=Path, metavar="DIR", help="run only this saved failure, with a waveform")


def options_from(args: argparse.Namespace) -> "Options":
    """What `add_checking`'s options name."""
    from htmtwin.sim.check import Options

    timeout = args.timeout and min(args.timeout, 1 << 62)
    return Options(args.seed, args.stalls / 100, args.corners, timeout, show_progress=True)


def note_replay(found: "CheckResult", argv: Sequence[str]) -> None:
    """Give a failure the command that shows it again: on its saved case, or else on the whole run."""
    from htmtwin.sim.replay import REPLAY_FOLDER

    if found.failure and (case := found.failure.case):
        how = f"--replay={case}" if found.failure.fails_alone else "--waves"
        own_out = {at + offset for at, word in enumerate(argv) if word == "--out" for offset in (0, 1)}
        words = [
            word for at, word in enumerate(argv) if at not in own_out and not word.startswith(("--json", "--out="))
        ]
        found.failure.replay = shlex.join(["htmtwin", *words, how, f"--out={case.with_name(REPLAY_FOLDER)}"])


def failure_lines(found: "CheckResult") -> list[str]:
    failure = found.failure
    rows = {
        "What": failure,
        "First": found.comparison.first,
        "Traces": failure and failure.case,
        "Replay": failure and failure.replay,
        "Waveform": found.waveform_advice,
        "Simulator": SIMULATORS.get(found.simulator or ""),
    }
    return [f"  {title:<12}{text}" for title, text in rows.items() if text]


def time_line(found: "CheckResult") -> str:
    return f"  Time        {found.sim_seconds:.1f} s in {SIMULATORS[str(found.simulator)]}"


def coverage_line(found: "CheckResult") -> str:
    goals = sum(each.goal > 0 for each in found.coverage)
    text = f"{goals - len(found.unmet_bins)} of {goals} coverage goals met, in {found.corner_cycles:,} clock cycles"
    lines = [f"  Corners     {text if goals else 'not run'}"]
    if found.unreached:
        count, first = len(found.unreached), found.unreached[0]
        lines.append(f"  Unreached   {count:,} in the design, which result.json and the report name, such as {first}")
    return "\n".join(lines)
