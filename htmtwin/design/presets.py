"""Presets: the YAML files in each Python package that an entry point of the group `htmtwin.presets` names."""

import functools
import importlib.util
from pathlib import Path

from htmtwin.entry_points import OURS, entries
from htmtwin.errors import InputError, suggestion


@functools.cache
def _presets() -> dict[str, dict[str, Path]]:
    """Each preset's file, by its name and then by the package that has it."""
    found: dict[str, dict[str, Path]] = {}
    for entry in entries("htmtwin.presets"):
        # Only the top package is looked for, since finding one below it would run its code.
        top, *below = entry.value.split(".")
        spec = importlib.util.find_spec(top)
        for folder in (spec and spec.submodule_search_locations) or ():
            for path in Path(folder, *below).glob("*.yaml"):
                found.setdefault(path.stem.lower(), {})[entry.package] = path
    return found


def preset_names() -> list[str]:
    return sorted(_presets())


@functools.cache
def preset_file(name: str) -> Path:
    """No package can take over another's preset: htmtwin keeps its own, and between two others neither is chosen."""
    if not (files := _presets().get(name.lower())):
        raise InputError(f"unknown preset '{name}'; {suggestion(name, preset_names())}")
    others = " and ".join(f"'{package}'" for package in files if package != OURS)
    if OURS not in files and len(files) > 1:
        raise InputError(
            f"{others} each have a preset '{name}'; give one's file: {', '.join(map(str, files.values()))}"
        )
    if OURS in files and others:
        from htmtwin.progress import announce  # slow to import

        announce(f"'{name}' is htmtwin's own preset, so the one from {others} is not used")
    return next(iter(files.values()))
