"""Saving pictures."""

from pathlib import Path

from matplotlib.figure import Figure

from htmtwin.files import atomic_path


def save_figure(figure: Figure, path: Path, dpi: int = 120) -> Path:
    """Write a figure atomically, in the format that the suffix names."""
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=dpi)
    return path
