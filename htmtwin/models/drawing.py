"""Pictures of what a model has learned, and of where it goes wrong."""

from pathlib import Path

import numpy as np

from htmtwin.design import BlockDesign, HierarchyDesign
from htmtwin.model_file import Model
from htmtwin.models.evaluation import Evaluation

MOST_DRAWN = 50


def draw_learned(model: Model, folder: Path) -> list[Path]:
    """A hierarchy's coincidences and temporal groups, or a block design's templates."""
    design = model.design
    if isinstance(design, HierarchyDesign):
        from htmtwin.golden import hierarchy

        return hierarchy.draw(hierarchy.from_arrays(design, model.arrays), folder)
    if not isinstance(design, BlockDesign):
        return []
    from htmtwin.data.pictures import draw_frames, printable

    templates = (model.arrays["counters"][:MOST_DRAWN] >= design.memory.sigma).astype(np.uint8)
    names = printable(model.class_names)[:MOST_DRAWN]
    return [draw_frames(folder / "templates.png", "Templates", templates.reshape(-1, *design.column_shape), names, 1)]


def draw_evaluation(found: Evaluation, white: int, folder: Path) -> list[Path]:
    """The confusion matrix, and the errors that the model was surest of."""
    from htmtwin.data.pictures import draw_confusion, draw_frames, printable

    names, (frames, winners, confidence) = printable(found.class_names), found.answers
    worst = found.worst_errors[:MOST_DRAWN]
    # The left-to-right marks keep Arabic names on their own sides of the arrow.
    captions = [f"\u200e{names[found.labels[i]]}\u200e → {names[winners[i]]}\u200e {confidence[i]:.0%}" for i in worst]
    title = "The most confident errors: true class → answer" if len(worst) else "No errors"
    return [
        draw_confusion(folder / "confusion.png", found.confusion, found.class_names),
        draw_frames(folder / "worst-errors.png", title, frames[worst], captions, white),
    ]
