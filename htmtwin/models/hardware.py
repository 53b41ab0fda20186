"""Frames for a design with hardware, and the models that come back from it."""

from dataclasses import replace
from pathlib import Path

from htmtwin.data.frames import Workload, make_workload, takes_words
from htmtwin.data.sources import load_dataset
from htmtwin.design import PipelineDesign
from htmtwin.kinds import hardware_of
from htmtwin.model_file import Model
from htmtwin.models.evaluation import load_further, model_workload
from htmtwin.models.new_classes import with_new_classes
from htmtwin.models.training import with_history


def hardware_workload(
    design: PipelineDesign,
    model: Model | None,
    source: str | Path = "sample",
    train: int | None = None,
    test: int | None = None,
    seed: int = 0,
    *,
    as_train: bool = False,
) -> Workload:
    """The frames of `golden` and `sim`. A model is trained further only if `train` says so.

    With `as_train`, training frames come as in `htmtwin train`: for every epoch, shuffled and distorted.
    """
    if inputs := hardware_of(design).inputs:
        return inputs.workload(design, source, (train or 0) if model else train, test, seed)
    if model is None:
        workload = make_workload(design, load_dataset(source, seed), train, test, seed)
    else:
        workload = model_workload(model, source, train or 0, test, seed)
    if as_train and (stream := hardware_of(design).training_stream):
        return replace(workload, train=stream(design, workload.train, seed))
    return workload


def model_from_hardware(read_back: Model, start: Model | None, trained_on: str | Path | None, seed: int = 0) -> Model:
    """A state that was read back, with the history of the model that it started from and of any data that it learned.

    The whole training split is noted, so that none of it is scored. A calibration does not survive more learning.
    """
    model = replace(start, arrays=read_back.arrays) if start else read_back
    if trained_on is None:
        return model
    if inputs := hardware_of(model.design).inputs:
        return replace(model, design=inputs.settled(read_back.design, trained_on), asked=read_back.design)
    dataset = load_further(model, trained_on, seed)
    if start and not takes_words(model.design, dataset):
        model = replace(model, class_names=with_new_classes(start, dataset, may_grow=False).class_names)
    return with_history(replace(model, calibration=None, shapes=None), dataset.train, held_out=dataset.one_piece)
