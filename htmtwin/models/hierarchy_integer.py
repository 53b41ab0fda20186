"""Training and using the integer hierarchy."""

from dataclasses import replace
from pathlib import Path

from htmtwin.data.dataset import Split
from htmtwin.data.preprocess import to_windows
from htmtwin.design import require_kind
from htmtwin.design.hierarchy_integer import IntegerHierarchyDesign
from htmtwin.golden.hierarchy.integer.training import as_nodes, train_state
from htmtwin.golden.hierarchy.pictures import draw_nodes
from htmtwin.model_file import Model
from htmtwin.models.pipeline import classify, fit_further

__all__ = ["classify", "draw", "fit", "fit_further"]


def fit(blank: Model, glyphs: Split, seed: int) -> Model:
    design = require_kind(blank.design, IntegerHierarchyDesign)
    return replace(blank, arrays=train_state(design, to_windows(glyphs, design)[0], glyphs.labels, seed, verbose=True))


def draw(model: Model, folder: Path) -> list[Path]:
    """The coincidences and their temporal groups."""
    return draw_nodes(as_nodes(require_kind(model.design, IntegerHierarchyDesign), model.arrays), folder)
