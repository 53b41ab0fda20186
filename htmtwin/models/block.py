"""Training and using Algorithm 1."""

from pathlib import Path

import numpy as np

from htmtwin.design import BlockDesign, require_kind
from htmtwin.model_file import Model
from htmtwin.models.pipeline import classify, fit, fit_further

__all__ = ["classify", "draw", "fit", "fit_further"]


def draw(model: Model, folder: Path) -> list[Path]:
    """Each class's template."""
    from htmtwin.data.pictures import MOST_DRAWN, draw_frames, printable

    design = require_kind(model.design, BlockDesign)
    templates = (model.arrays["counters"][:MOST_DRAWN] >= design.memory.sigma).astype(np.uint8)
    names = printable(model.class_names)[:MOST_DRAWN]
    return [draw_frames(folder / "templates.png", "Templates", templates.reshape(-1, *design.column_shape), names, 1)]
