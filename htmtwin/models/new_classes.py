"""Making room in a model for classes that it learns later, and keeping those that it has."""

from dataclasses import replace

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Dataset, some_classes
from htmtwin.design import PipelineDesign, require_kind, with_keys
from htmtwin.errors import InputError
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.model_file import Model

# A class with less than this share of the commonest one's samples is as good as absent.
LEAST_SHARE = 0.02


def with_new_classes(model: Model, dataset: Dataset, *, may_grow: bool = True) -> Model:
    """The model with a place for each class of the data, and with all that it has learned.

    A new class takes a numbered place that was never taught. Failing that, a model that training cut down to its
    data grows back toward the design's number, unless its hardware is already built.
    """
    if dataset.name == "sample" or not (new := dataset.classes_beyond(model.class_names)):
        return model
    design, names = require_kind(model.design, PipelineDesign), list(model.class_names)
    untaught = np.flatnonzero(design.core.untaught(model.arrays)).tolist()
    wanted = names if dataset.indexes(names) else dataset.occurring
    spare = [at for at in untaught if names[at].removeprefix("#") == str(at) and names[at] not in wanted]
    most = max(design.classes, model.classes_asked or 0) if may_grow else design.classes
    if len(new) > (room := len(spare) + most - design.classes):
        raise InputError(
            f"{dataset.name} has {len(new)} class(es) that the model lacks, such as '{new[0]}', but its design of "
            f"{most} has room for {room} more; train from the start with --set classes={most + len(new) - room}"
        )
    for at, name in zip(spare, new, strict=False):
        names[at] = name
    return _grown(model, design, (*names, *new[len(spare) :]))


def _grown(model: Model, design: PipelineDesign, names: tuple[str, ...]) -> Model:
    if not (added := len(names) - design.classes):
        return replace(model, class_names=names)
    larger = require_kind(with_keys(design, {"classes": len(names)}), PipelineDesign)
    state = build_pipeline(larger).state
    for name, old in model.arrays.items():
        sizes = zip(old.shape, state[name].shape, strict=True)
        if any(before != after and (before, after) != (design.classes, larger.classes) for before, after in sizes):
            raise InputError(f"'{name}' has no axis of classes, so the model cannot take more; train from the start")
        state[name][tuple(map(slice, old.shape))] = old
    shapes = model.shapes and replace(model.shapes, weights=np.pad(model.shapes.weights, ((0, 0), (0, added))))
    return replace(model, design=larger, arrays=state, class_names=names, shapes=shapes)


def refuse_forgetting(model: Model, labels: Ints) -> None:
    """Refuse samples that would destroy the classes that they leave out."""
    design = require_kind(model.design, PipelineDesign)
    if not design.core.forgets:
        return
    counts = np.bincount(labels, minlength=design.classes)
    lacking = np.flatnonzero(~design.core.untaught(model.arrays) & (counts < LEAST_SHARE * counts.max()))
    if len(lacking):
        preset = "digits-raw-continual" if design.takes_raw_frames else "digits-continual"
        which = some_classes([model.class_names[at] for at in lacking], model.class_names)
        raise InputError(
            f"the data has few or no samples of {which}, which this model's corrective memory would forget; add "
            f"samples of them, or start again from the preset {preset}, which does not forget. "
            "--allow-forgetting trains all the same"
        )


def at_risk(model: Model) -> list[str]:
    """The classes that a model's last training left out, unless they are known to be safe."""
    design = require_kind(model.design, PipelineDesign).core
    known = (name for name, blank in zip(model.class_names, design.untaught(model.arrays), strict=True) if not blank)
    return [] if design.forgets is False else [name for name in known if name not in model.taught]
