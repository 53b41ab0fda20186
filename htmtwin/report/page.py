"""Writing the report."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib import resources
from importlib.metadata import version
from pathlib import Path
from typing import get_args

from jinja2 import Environment, PackageLoader, StrictUndefined

from htmtwin.errors import InputError
from htmtwin.files import atomic_path
from htmtwin.progress import progress_bar
from htmtwin.report.cards import TOPICS, Card, make_card
from htmtwin.report.checks import covered
from htmtwin.report.elements import Note
from htmtwin.report.packing import PackedFrames, pack_frames, side_by_side
from htmtwin.report.pictures import add_pictures
from htmtwin.report.runs import Run, Status, find_runs
from htmtwin.report.traces import has_traces
from htmtwin.report.verdict import Verdict, overall_verdict

MAX_RUNS = 1000
# What a damaged or hand-edited file raises on its way through the layouts.
READ_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


@dataclass(frozen=True)
class Report:
    """A written page. Its runs are in the order shown, the worst first."""

    page: Path
    verdict: Verdict
    runs: list[Run]


def write_report(folder: Path = Path("build"), page: Path | None = None, frames: Sequence[range] = ()) -> Report:
    """Write one HTML file, by default report.html in `folder`, from the runs under `folder`.

    The page holds the frames with differences, those in `frames`, and as many others as its size allows.
    """
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder} to report on; make a run first, such as: htmtwin sim")
    runs = find_runs(folder)
    if len(runs) > MAX_RUNS:
        raise InputError(f"{folder} holds {len(runs):,} runs, past the limit of {MAX_RUNS:,}; give one of its folders")
    page = page or folder / "report.html"
    traced = sum(map(has_traces, runs))
    cards, packs = [], []
    with progress_bar("Reading runs", len(runs), "run") as bar:
        for run in runs:
            card, found = _read(run, traced, frames)
            cards.append(card)
            packs += [pack for pack in found if pack.frames]
            bar.update()
    cards.sort(key=lambda card: _rank(card.run))
    add_pictures(cards)
    groups = sorted(side_by_side(packs), key=_group_rank)
    report = Report(page, overall_verdict([card.run for card in cards]), [card.run for card in cards])
    with atomic_path(page) as partial:
        # A file's name need not be valid text.
        partial.write_text(_render(folder, report, cards, packs, groups), encoding="utf-8", errors="replace")
    return report


def _rank(run: Run) -> int:
    return get_args(Status).index(run.status)


def _group_rank(group: list[PackedFrames]) -> tuple[bool, int, int]:
    return not any(pack.shows_failure for pack in group), min(_rank(pack.run) for pack in group), -len(group)


def _read(run: Run, traced: int, frames: Sequence[range]) -> tuple[Card, list[PackedFrames]]:
    try:
        card = make_card(run)
    except READ_ERRORS as error:
        return Card(_damaged(replace(run, result={}), "result.json", error)), []
    if run.command == "sim" and not has_traces(run):
        card.elements.append(Note("This run left no traces. To see its frames, run it again with --all-traces."))
    try:
        packs = pack_frames(run, traced, frames)
    except READ_ERRORS as error:
        return replace(card, run=_damaged(run, "Its frames", error)), []
    # Only the hardware must agree in every bit; the circuits have a tolerance.
    for pack in packs if run.status == "passed" else ():
        if pack.traces.lane == "hardware" and not pack.comparison.passed:
            found = pack.comparison.first or "they are empty"
            problem = f"It says that it passed, but its traces do not agree: {found}."
            card.run = pack.run = replace(run, status="failed", problem=problem)
    return card, packs


def _damaged(run: Run, what: str, error: Exception) -> Run:
    reason = str(error) if isinstance(error, InputError | OSError) else f"it is not as htmtwin writes it ({error!r})"
    status: Status = "failed" if run.status == "failed" else "unreadable"
    return replace(run, status=status, problem=f"{what} cannot be read: {reason}.")


def _render(
    folder: Path, report: Report, cards: list[Card], packs: list[PackedFrames], groups: list[list[PackedFrames]]
) -> str:
    environment = Environment(
        loader=PackageLoader("htmtwin.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = "".join(_asset(name) for name in ("draw.js", "columns.js", "probe.js", "stages.js", "viewer.js"))
    position = {pack.name: index for index, pack in enumerate(packs)}
    scopes = [
        (card.run, *(card.scope or (f"{card.run.name}: {card.run.problem}", False)))
        for card in cards
        if card.scope or card.run.problem
    ]
    return environment.get_template("page.html.j2").render(
        title=folder.resolve().name,
        verdict=report.verdict,
        covered=covered(scopes),
        packs=packs,
        shows_failure=any(pack.shows_failure for pack in packs),
        cards=cards,
        topics={
            topic: found for topic in TOPICS if (found := [each for each in enumerate(cards) if each[1].topic == topic])
        },
        viewer={
            "packs": [pack.as_dict() for pack in packs],
            "groups": [[position[pack.name] for pack in group] for group in groups],
        },
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=version("htmtwin"),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )


def _asset(name: str) -> str:
    return resources.files("htmtwin.report").joinpath("templates", name).read_text(encoding="utf-8")
