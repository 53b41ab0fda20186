"""How the frame viewer draws each stage."""

from dataclasses import dataclass
from typing import Literal

from htmtwin.design import BlockDesign, PipelineDesign, RecognizerDesign


@dataclass(frozen=True)
class Panel:
    """A stage's values as a picture of this shape, coloured from `low` to `high`, or as a row of numbers.

    `names` gives each value a hue of its own. Values within `tolerance` of each other agree.
    """

    title: str
    shape: tuple[int, int]
    style: Literal["ink", "heat", "bits", "signed", "names", "numbers"]
    high: float | None = None
    note: str = ""
    tolerance: float = 0


def panels_of(design: PipelineDesign) -> dict[str, Panel]:
    """A panel for the input and for each stage, in the order shown. `template` is in no trace, but follows from one."""
    pixels = design.image.shape
    first = {"input": Panel("Input", pixels, "ink", design.image.max_pixel)}
    best = "lowest" if isinstance(design, BlockDesign) else "highest"
    last = {
        "score": Panel("Scores", (1, design.classes), "numbers", note=f"the {best} wins"),
        "winner": Panel("Winner", (1, 1), "numbers"),
    }
    if isinstance(design, BlockDesign):
        columns = design.column_shape
        middle = {
            "overlap": Panel("Overlaps", columns, "heat"),
            "sdr": Panel("Code", columns, "bits"),
            "counters": Panel("Counters", columns, "signed", note="after the update"),
            "template": Panel("Template", columns, "bits", note="of the frame's class"),
        }
        return first | middle | last
    assert isinstance(design, RecognizerDesign)
    leaves = design.pooler.coincidences
    windows = design.code_bits // leaves
    middle = {
        "codebook": Panel("Codebook", pixels, "names", note="the entry that each pixel moved"),
        "coincidence": Panel("Coincidences", pixels, "names", note="each pixel's best match"),
        "sdr": Panel("Code", (windows, leaves), "bits", note="a row for each window"),
        "rival": Panel("Rival", (1, 2), "numbers"),
        "counters": Panel(
            "Counters", (2 * windows, leaves), "signed", note="those moved: the class's, then its rival's"
        ),
    }
    return first | middle | last
