"""Options of the commands that take a design with hardware."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from htmtwin.cli.common import add_design, design_from

if TYPE_CHECKING:
    from htmtwin.arrays import Ints
    from htmtwin.data.frames import Workload
    from htmtwin.design import PipelineDesign
    from htmtwin.model_file import Model


@dataclass(frozen=True)
class Subject:
    """A design and, with `--model`, what it has learned."""

    design: "PipelineDesign"
    model: "Model | None" = None

    @property
    def state(self) -> "dict[str, Ints] | None":
        return self.model.arrays if self.model else None

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return self.model.class_names if self.model else None


def add_subject(parser: argparse.ArgumentParser, default: str = "word") -> None:
    add_design(parser, default)
    parser.add_argument("--model", type=Path, metavar="FILE", help="start from this trained model, and its design")


def add_as_train(parser: argparse.ArgumentParser, default: str = "each once, as it is") -> None:
    summary = f"send the training frames as `train` does: for every epoch, shuffled and distorted (default: {default})"
    parser.add_argument("--as-train", action=argparse.BooleanOptionalAction, help=summary)


def subject_from(args: argparse.Namespace) -> Subject:
    """What `add_subject`'s options name. Beside a model, a design may differ from the model's only in its hardware."""
    from htmtwin.design import PipelineDesign, require_kind

    if args.model is None:
        return Subject(require_kind(design_from(args), PipelineDesign))
    from htmtwin.model_file import load_model

    model = load_model(args.model)
    design = args.resolved_design = model.settle(
        design_from(args, require_kind(model.design, PipelineDesign)), args.model
    )
    return Subject(require_kind(design, PipelineDesign), model)


def workload_from(args: argparse.Namespace, subject: Subject) -> "Workload":
    """The frames that `add_data`'s options name. A model is trained further only if `--train` says so."""
    from htmtwin.models import hardware_workload

    frames = args.data, args.train, args.test, args.seed
    return hardware_workload(subject.design, subject.model, *frames, as_train=bool(getattr(args, "as_train", False)))


def with_history(args: argparse.Namespace, subject: Subject, model: "Model", trained: bool) -> "Model":
    """A state read from hardware, noting the images that it learned from, so that `eval` can leave them out."""
    from htmtwin.models import model_from_hardware

    return model_from_hardware(model, subject.model, args.data if trained else None, args.seed)
