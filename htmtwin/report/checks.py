"""What the page says about a check: what it covered, and why it failed."""

from collections.abc import Iterator
from dataclasses import dataclass

from htmtwin.design import parse_design
from htmtwin.report.elements import Command, Element, Note, Table, text
from htmtwin.report.runs import Run, stored_checks
from htmtwin.sim.result import CORNERS, CheckResult

# The models that the banner speaks for, by their checks' `backend`.
MODELS = {"hardware": "Verilog", "analog": "Circuits", "mixed": "Mixed signal"}
MOST_LINES = 3


@dataclass(frozen=True)
class BannerRow:
    """One model's row of the banner: the worst status of its runs, and a line for each of the first few."""

    name: str
    status: str
    lines: list[str]


def checks_of(run: Run) -> dict[str, CheckResult]:
    """The comparisons with the golden model in a run: its one check under '', or several by their names."""
    return {name: CheckResult.from_dict(each) for name, each in stored_checks(run.result).items()}


def failure_elements(name: str, check: CheckResult) -> Iterator[Element]:
    """The failure in words, and the commands that the terminal gave for it."""
    where = " of ".join(filter(None, [check.failed_in, name and f"the {name} check"]))
    if check.failure:
        yield Note(f"It failed{where and f' in {where}'}: {check.failure}.")
        if check.failure.replay:
            yield Command("Replay:", check.failure.replay)
    elif check.comparison.first:
        yield Note(f"It failed{where and f' in {where}'}: {check.comparison.first}.")
    if advice := check.waveform_advice:
        yield Command("Waveform:", advice)


def coverage_elements(check: CheckResult) -> Iterator[Element]:
    """How much was read back, and each bin of the corner cases."""
    yield Note(f"{check.state_read:,} of the {check.state_size:,} learned values were read back.")
    if check.failed_in == CORNERS:
        yield Note("The corner cases stopped at the failure, so their coverage is incomplete.")
    elif not any(check.corners.values()):
        yield Note("The corner cases were skipped." if check.passed else "The corner cases were not reached.")
        return
    goals, unmet = sum(each.goal > 0 for each in check.coverage), set(check.unmet_bins)
    if goals:
        yield Note(f"The corner cases met {goals - len(unmet):,} of their {goals:,} coverage goals.")
    # A goal that was not met is no failure, so no row is marked. Those come first.
    bins = sorted(check.coverage, key=lambda each: each.name not in unmet)
    rows = [[each.name, text(each.hits), text(each.goal or None), each.meaning] for each in bins]
    tables = {
        "Coverage bins": (["bin", "hits", "goal", "meaning"], rows),
        "What no stimulus made the reference core do": ([], [[line] for line in check.unreached]),
        "What was reached, but never changed its ports": ([], [[line] for line in check.without_effect]),
    }
    for title, (header, lines) in tables.items():
        if lines:
            yield Table(f"{title} ({len(lines):,})", header, lines, folded=True)


def scope_of(run: Run) -> tuple[str, bool] | None:
    """A sentence on what a run checked, and whether it left something out. None if it checked nothing."""
    if not (checks := list(checks_of(run).values())):
        return None
    subjects = ", ".join(dict.fromkeys(name for check in checks for name in check.checked))
    done = [subjects, _frames(run, checks[0]) if checks[0].frames else ""]
    gaps = list(dict.fromkeys(gap for check in checks if check.passed for gap in _gaps(check)))
    left = f" Not covered: {', '.join(gaps)}." if gaps else ""
    return f"{_design_name(run)}: {'; '.join(filter(None, done))}.{left}", bool(gaps)


def covered(scopes: list[tuple[Run, str, bool]]) -> list[BannerRow]:
    """The banner's rows, from the runs in the order shown, each with what `scope_of` gave."""
    rows = []
    for backend, name in MODELS.items():
        own = sorted((each for each in scopes if each[0].backend == backend), key=lambda each: not each[2])
        own.sort(key=lambda each: each[0].status == "passed")
        status = "not run" if not own else "partly checked" if own[0][0].status == "passed" and own[0][2] else None
        more = [f"There are {len(own) - MOST_LINES:,} more under Runs."] * (len(own) > MOST_LINES)
        rows.append(BannerRow(name, status or own[0][0].status, [*(line for _, line, _ in own[:MOST_LINES]), *more]))
    return rows


def _design_name(run: Run) -> str:
    assert run.provenance is not None
    if run.provenance.design_name or not run.provenance.design:
        return run.provenance.design_name or run.name
    design = parse_design(run.provenance.design)
    return f"{run.name} ({design.image.height}×{design.image.width}, {design.description})"


def _frames(run: Run, check: CheckResult) -> str:
    unit = "word" if run.command == "words" else "frame"
    tested = f", {check.tested:,} of them tested" if check.trained else ""
    bins = sum(each.hits > 0 for each in check.coverage)
    return f"{check.frames:,} {unit}(s){tested}" + (f"; {bins} kinds of corner case" if bins else "")


def _gaps(check: CheckResult) -> list[str]:
    empty = [f"the bin {name}" for name in check.empty_bins]
    return [*check.skipped, *(empty if len(empty) <= MOST_LINES else [f"{len(empty):,} coverage bins"])]
