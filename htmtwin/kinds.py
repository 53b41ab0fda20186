"""The one table of the kinds of design. A new kind is a folder in golden/, one in hdl/, its keys and a row here.

Parts are named and not imported, so that a command loads only what it uses and needs no other kind's packages.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, cast

from htmtwin.errors import InputError

if TYPE_CHECKING:
    from amaranth.lib.wiring import Component
    from numpy.random import Generator

    from htmtwin.arrays import Ints
    from htmtwin.data.dataset import Split
    from htmtwin.data.frames import Frames
    from htmtwin.design import Design, PipelineDesign
    from htmtwin.golden.pipeline import Pipeline
    from htmtwin.hdl.interface import Interface
    from htmtwin.model_file import Model
    from htmtwin.models.classify import Answers
    from htmtwin.report.panels import Panel

Named = TypeVar("Named")


@dataclass(frozen=True)
class Part(Generic[Named]):
    """A module, or 'module:name', under `htmtwin`."""

    name: str

    def load(self) -> Named:
        # Without a colon, `resolve_name` would hide the error that says which extra is missing.
        module, _, name = self.name.partition(":")
        return cast(Named, pkgutil.resolve_name(f"htmtwin.{module}:{name}"))


class Trainer(Protocol):
    """A module in `htmtwin.models` that trains and uses the models of one kind."""

    def fit(self, blank: Model, glyphs: Split, seed: int) -> Model:
        """`blank` with what it learns from the glyphs."""

    def fit_further(self, model: Model, frames: Frames, seed: int) -> dict[str, Ints]:
        """The model's state after more training. Only a kind whose hardware learns has this."""

    def classify(self, model: Model, glyphs: Split) -> Answers:
        """Preprocess glyphs as the model's training glyphs were, and classify them."""

    def draw(self, model: Model, folder: Path) -> list[Path]:
        """Pictures of what the model has learned."""


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """The parts of a kind that has Verilog.

    `training_stream` orders and distorts frames as the trainer does. Hardware that does not learn has a `host_trainer`,
    which gives its state from images, labels and a seed, and a `random_state` that keeps every stage in its range.
    """

    golden: Part[Callable[[PipelineDesign], Pipeline]]
    interface: Part[Callable[[PipelineDesign], Interface]]
    core: Part[Callable[[PipelineDesign, Mapping[str, Ints] | None], Component]]
    panels: Part[Callable[[PipelineDesign], dict[str, Panel]]]
    training_stream: Part[Callable[[PipelineDesign, Frames, int], Frames]] | None = None
    host_trainer: Part[Callable[[PipelineDesign, Ints, Ints, int], dict[str, Ints]]] | None = None
    random_state: Part[Callable[[PipelineDesign, Generator], dict[str, Ints]]] | None = None


@dataclass(frozen=True, kw_only=True)
class Kind:
    """A design is of the first kind whose `marks` it has: dotted keys, each with a value or with `...` for any.

    The learned state is described by the design itself, in `state_layout`.
    """

    marks: Mapping[str, Any]
    design: Part[type[Design]]
    trainer: Part[Trainer]
    hardware: Hardware | None = None


KINDS = (
    Kind(
        marks={"normaliser": ...},
        design=Part("design.normaliser:RawDesign"),
        trainer=Part("models.normaliser"),
        hardware=Hardware(
            golden=Part("golden.normaliser:RawPipeline"),
            interface=Part("hdl.cores.normaliser:build_interface"),
            core=Part("hdl.cores.normaliser:build_core"),
            panels=Part("report.panels.normaliser:panels"),
            training_stream=Part("models.normaliser:training_stream"),
            host_trainer=Part("models.normaliser:host_trainer"),
            random_state=Part("models.normaliser:random_state"),
        ),
    ),
    Kind(
        marks={"hierarchy": ..., "integer": ...},
        design=Part("design.hierarchy_integer:IntegerHierarchyDesign"),
        trainer=Part("models.hierarchy_integer"),
        hardware=Hardware(
            golden=Part("golden.hierarchy.integer.pipeline:HierarchyPipeline"),
            interface=Part("hdl.cores.hierarchy:build_interface"),
            core=Part("hdl.cores.hierarchy:build_core"),
            panels=Part("report.panels.hierarchy:panels"),
            host_trainer=Part("golden.hierarchy.integer.training:train_state"),
            random_state=Part("golden.hierarchy.integer.random_state:random_state"),
        ),
    ),
    Kind(
        marks={"hierarchy": ...},
        design=Part("design.hierarchy:HierarchyDesign"),
        trainer=Part("models.hierarchy"),
    ),
    Kind(
        marks={"pooler.kind": "coincidence"},
        design=Part("design.recognizer:RecognizerDesign"),
        trainer=Part("models.recognizer"),
        hardware=Hardware(
            golden=Part("golden.recognizer.pipeline:RecognizerPipeline"),
            interface=Part("hdl.cores.recognizer:build_interface"),
            core=Part("hdl.cores.recognizer:build_core"),
            panels=Part("report.panels.recognizer:panels"),
            training_stream=Part("golden.recognizer.views:training_stream"),
        ),
    ),
    Kind(
        marks={"pooler.kind": "block"},
        design=Part("design.block:BlockDesign"),
        trainer=Part("models.block"),
        hardware=Hardware(
            golden=Part("golden.block:BlockPipeline"),
            interface=Part("hdl.cores.block:build_interface"),
            core=Part("hdl.cores.block:build_core"),
            panels=Part("report.panels.block:panels"),
        ),
    ),
)


def kind_of(design: Design) -> Kind:
    """A design's row."""
    return next(kind for kind in KINDS if type(design) is kind.design.load())


def hardware_of(design: Design) -> Hardware:
    """The parts of a design's hardware. Behind a normaliser it lacks those that its core lacks."""
    if (hardware := kind_of(design).hardware) is None:
        raise InputError(f"{design.description} has no hardware")
    core = kind_of(cast("PipelineDesign", design).core).hardware
    lacking: dict[str, Any] = {name: None for name, part in vars(core).items() if part is None}
    return replace(hardware, **lacking)
