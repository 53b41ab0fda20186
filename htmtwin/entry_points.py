"""What the installed packages add to htmtwin, and what htmtwin adds to itself in the same way."""

import functools
import importlib.util
import os
import tomllib
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from htmtwin.errors import InputError

OURS = "htmtwin"
_PROJECT_FILE = Path(__file__).parent.parent / "pyproject.toml"

loaded = {OURS}  # the packages whose code has run


@dataclass(frozen=True)
class Entry:
    """An entry point, and the package that declares it."""

    name: str
    value: str
    package: str

    def load(self) -> Any:
        """Import it. Whatever goes wrong in another package is the user's to fix, and names that package."""
        try:
            loaded.add(self.package)
            return metadata.EntryPoint(self.name, self.value, "").load()
        except Exception as error:
            if self.package == OURS:
                raise
            problem = f"{type(error).__name__}: {error}"
            raise InputError(f"the package '{self.package}' cannot load {self.value} ({problem})") from error

    def files(self) -> list[Path]:
        """The source of the whole Python package, or the one module, that it is in."""
        spec = importlib.util.find_spec(self.value.partition(":")[0].partition(".")[0].strip())
        if spec is None or not spec.submodule_search_locations:
            return [Path(spec.origin)] if spec and spec.origin else []
        walks = (os.walk(folder, followlinks=True) for folder in spec.submodule_search_locations)
        found = (Path(folder, name) for walk in walks for folder, _, names in walk for name in names)
        return sorted(path for path in found if path.suffix == ".py")


@functools.cache
def entries(group: str) -> tuple[Entry, ...]:
    """A group's entry points, htmtwin's own first. Listing them imports nothing."""
    found = [Entry(each.name, each.value, each.dist.name) for each in metadata.entry_points(group=group) if each.dist]
    ours = [entry for entry in found if entry.package == OURS]
    if checkout := _checkouts_entry_points():
        # What pip noted of a checkout goes stale with a pull, and one that runs from PYTHONPATH was never noted.
        ours = [Entry(name, value, OURS) for name, value in checkout[group].items()]
    return (*ours, *(entry for entry in found if entry.package != OURS))


@functools.cache
def _checkouts_entry_points() -> dict[str, dict[str, str]] | None:
    project = tomllib.loads(_PROJECT_FILE.read_text("utf-8")).get("project", {}) if _PROJECT_FILE.is_file() else {}
    return project["entry-points"] if project.get("name") == OURS else None
