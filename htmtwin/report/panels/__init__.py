"""How the frame viewer draws each stage."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from htmtwin.design import PipelineDesign
from htmtwin.kinds import hardware_of
from htmtwin.trace import Staged


@dataclass(frozen=True)
class Panel:
    """A stage's values as a picture of this shape, coloured up to `high`, or as a row of numbers.

    `names` gives each value a hue of its own. Values within `tolerance` of each other agree, and with None
    they are not compared. In a row of numbers, `fields` names the values, and those at `class_values` are classes.
    """

    title: str
    shape: tuple[int, int]
    style: Literal["ink", "heat", "bits", "signed", "names", "numbers"]
    high: float | None = None
    note: str = ""
    tolerance: float | None = 0
    unit: str = ""
    axes: dict[str, int] = field(default_factory=dict)
    fields: tuple[str, ...] = ()
    class_values: tuple[int, ...] = ()


def panels_of(design: PipelineDesign) -> dict[str, Panel]:
    """A panel for the input and for each stage, in the order shown."""
    best, unit = ("lowest", "bits that differ") if design.lowest_score_wins else ("highest", "")
    panels = {
        "input": Panel("Input", design.image.shape, "ink", design.image.max_pixel, unit=f"of {design.image.max_pixel}"),
        **stage_panels(design),
    }
    if "score" in design.result_stages:
        panels["score"] = Panel("Scores", (1, design.classes), "numbers", note=f"the {best} wins", unit=unit)
        panels["winner"] = Panel("Winner", (1, 1), "numbers", class_values=(0,))
    axes = {"input": dict(zip(("row", "column"), design.image.shape, strict=True)), **design.stage_axes}
    axes["template"] = axes.get("sdr", {})
    return {stage: replace(panel, axes=panel.axes or axes.get(stage, {})) for stage, panel in panels.items()}


def stage_panels(design: PipelineDesign) -> dict[str, Panel]:
    """The kind's own panels, and a plain one for each stage before the scores that it leaves out."""
    stages = [stage for stage in design.stage_lengths if stage not in ("score", "winner")]
    own = hardware_of(design).panels(design)
    return own | {stage: _plain_panel(design, stage) for stage in stages if stage not in own}


def _plain_panel(design: PipelineDesign, stage: str) -> Panel:
    """It is as wide as the stage's last axis or, without axes, as near to square as its length allows."""
    length, axes = design.stage_lengths[stage], list(design.stage_axes.get(stage, {}).values())
    width = axes[-1] if axes else next(n for n in range(math.isqrt(length - 1) + 1, length + 1) if length % n == 0)
    return Panel(stage.replace("_", " ").capitalize(), (length // width, width), "numbers" if length == 1 else "signed")


def word_panels(design: Staged) -> dict[str, Panel]:
    """The fields of the word stage's verdict."""
    return {stage: Panel(stage.capitalize(), (1, length), "numbers") for stage, length in design.stage_lengths.items()}
