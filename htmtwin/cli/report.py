"""`htmtwin report`."""

import argparse
import re
from pathlib import Path

from htmtwin.cli.common import Outcome

MAX_FRAMES = 10_000


def frame_ranges(text: str) -> list[range]:
    """An argparse type: frame numbers, as in 7,100-120."""
    matches = [re.fullmatch(r"\s*(\d{1,9})\s*(?:[-–]\s*(\d{1,9})\s*)?", each) for each in text.split(",")]
    ranges = [range(int(match[1]), int(match[2] or match[1]) + 1) for match in matches if match]
    if len(ranges) < len(matches) or not all(ranges):
        raise argparse.ArgumentTypeError(f"expected frame numbers such as 7,100-120, got '{text}'")
    if sum(map(len, ranges)) > MAX_FRAMES:
        raise argparse.ArgumentTypeError(f"'{text}' is past the limit of {MAX_FRAMES:,} frames")
    return ranges


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        metavar="FOLDER",
        nargs="?",
        type=Path,
        default=Path("build"),
        help="where the runs are (default: build)",
    )
    parser.add_argument("--frames", type=frame_ranges, default=[], metavar="N,N-N…", help="also hold these frames")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="PATH",
        help="an .html file, or a folder for report.html (default: the runs' folder)",
    )


def run(args: argparse.Namespace) -> Outcome:
    from htmtwin.report.page import write_report

    page = args.out and (args.out if args.out.suffix.lower() in (".html", ".htm") else args.out / "report.html")
    report = write_report(args.runs, page, args.frames)
    verdict = report.verdict
    troubled = [run for run in report.runs if run.status not in ("passed", "done")]
    lines = [
        f"{verdict.word}: {verdict.reason}",
        *(f"  {run.status:12}{run.name}" + (f": {run.problem}" if run.problem else "") for run in troubled),
        f"Report: {report.page}",
    ]
    result = {
        "passed": verdict.passed,
        "verdict": verdict.word,
        "runs": [{key: getattr(run, key) for key in ("name", "command", "status", "problem")} for run in report.runs],
        "report": report.page,
    }
    return Outcome(result, "\n".join(lines), verdict.passed is not False)
