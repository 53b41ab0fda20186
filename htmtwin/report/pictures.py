"""The pictures that runs drew, as data URLs."""

import base64
from collections.abc import Iterable
from pathlib import Path

from htmtwin.report.cards import Card
from htmtwin.report.elements import Confusion, Note
from htmtwin.report.runs import Run

PICTURE_BYTES = 16 << 20
# Other commands list their pictures, or draw none.
DRAWING_COMMANDS = ("reproduce", "sweep", "data")


def add_pictures(cards: Iterable[Card]) -> None:
    """Give each card in turn its run's pictures, until the page has no more room for them."""
    room = PICTURE_BYTES
    for card in cards:
        for path in _pictures(card.run):
            if path.stem == "confusion" and any(isinstance(each, Confusion) for each in card.elements):
                continue
            try:
                if (size := path.stat().st_size * 4 // 3) > room:
                    card.elements.append(Note(f"{path.name} is left out, to keep the page small."))
                    continue
                card.pictures[path.name] = "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()
                room -= size
            except OSError as error:
                card.elements.append(Note(f"{path.name} cannot be read: {error.strerror}."))


def _pictures(run: Run) -> list[Path]:
    """Only files in the run's own folder: the page gets passed on, and must not take anything else with it."""
    found = sorted(path for path in run.folder.glob("[!.]*.png") if not path.is_symlink())
    if isinstance(listed := run.result.get("pictures"), list):
        return [path for path in found if path.name in {Path(str(each)).name for each in listed}]
    return found if run.command in DRAWING_COMMANDS else []
