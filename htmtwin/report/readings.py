"""What a circuit's run measured beside its trace, added to its frames."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from htmtwin.compare import Mismatch
from htmtwin.report.frame import Frame, Sides
from htmtwin.report.panels import Panel

Arrays = dict[str, NDArray[Any]]


def _tile(readings: Arrays, panels: dict[str, Panel]) -> tuple[dict[str, Panel], Callable[[Frame], Frame]]:
    """The paper's circuit has voltages for overlaps, and template bits of its own."""
    trained, tolerance = len(readings["overlap_v"]) - len(readings["templates"]), float(readings["tolerance_v"])

    def add(frame: Frame) -> Frame:
        ideal, measured = (readings[name][frame.number].round(6) for name in ("ideal_overlap_v", "overlap_v"))
        frame.stages["overlap"] = _compared(frame, "overlap", ideal, measured, tolerance)
        if frame.number >= trained:
            golden, own = (readings[name][frame.number - trained] for name in ("golden_templates", "templates"))
            frame.templates = {label: (golden[label].tolist(), own[label].tolist()) for label in range(len(own))}
            if frame.label is not None:
                frame.stages["template"] = _compared(frame, "template", golden[frame.label], own[frame.label])
        return frame

    return {"overlap": replace(panels["overlap"], unit="V", tolerance=tolerance), "template": panels["template"]}, add


def _crossbar(readings: Arrays, panels: dict[str, Panel]) -> tuple[dict[str, Panel], Callable[[Frame], Frame]]:
    """A crossbar gives a reading for each tile and class. Its scores are estimates, so they are shown unmarked."""
    rows = {number: row for row, number in enumerate(readings["frames"].tolist())}
    (_, tiles, classes), tolerance = readings["ideal"].shape, float(readings["tolerance"])

    def add(frame: Frame) -> Frame:
        if (row := rows.get(frame.number)) is None:
            return frame
        ideal, measured = (readings[name][row].T.ravel() for name in ("ideal", "measured"))
        frame.stages["tiles"] = _compared(frame, "tiles", ideal, measured, tolerance)
        if "scores" in readings and "score" in frame.stages:
            frame.stages["score"] = frame.stages["score"][0], _listed(readings["scores"][row].round(1))
        return frame

    note, axes = "read from the crossbar; the ideal is the fast model's", {"class": classes, "tile": tiles}
    own = {"tiles": Panel("Tiles", (classes, tiles), "heat", None, note, tolerance, str(readings["unit"]), axes)}
    return own | ({"score": replace(panels["score"], tolerance=None)} if "scores" in readings else {}), add


def _compared(frame: Frame, stage: str, golden: NDArray[Any], other: NDArray[Any], tolerance: float = 0) -> Sides:
    """NaN in a crossbar's readings marks a tile that was not simulated."""
    golden = np.where(np.isnan(other), np.nan, golden) if stage == "tiles" else golden
    for index in np.flatnonzero(~np.isclose(other, golden, rtol=0, atol=tolerance, equal_nan=stage == "tiles")):
        frame.comparison.fail(Mismatch(frame.number, stage, int(index), golden[index].item(), other[index].item()))
    return _listed(golden), _listed(other)


def _listed(values: NDArray[Any]) -> list[Any]:
    return [None if np.isnan(value) else value for value in values.tolist()]


# By a check's `readings`: what gives the panels that they fill, and a function that adds them to a frame.
READERS = {"overlaps": _tile, "converters": _crossbar}
