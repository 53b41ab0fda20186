"""The kinds of design. Each is a `Kind` that an entry point of the group `htmtwin.kinds` names."""

from __future__ import annotations

import functools
import pkgutil
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, cast

from htmtwin.entry_points import OURS, Entry, entries
from htmtwin.errors import InputError, suggestion

if TYPE_CHECKING:
    from numpy.random import Generator

    from htmtwin.arrays import Ints
    from htmtwin.circuits import Circuit
    from htmtwin.data.dataset import Dataset, Split
    from htmtwin.data.frames import Frames, Workload
    from htmtwin.design import Design, PipelineDesign
    from htmtwin.golden.pipeline import Pipeline
    from htmtwin.model_file import Model
    from htmtwin.models.classify import Answers
    from htmtwin.report.panels import Panel
    from htmtwin.sim.cores.base import AnyCore

GROUP = "htmtwin.kinds"


@dataclass(frozen=True)
class _Lazy:
    path: str

    def _load(self) -> Any:
        # Without a colon, `resolve_name` would hide the error that says which extra is missing.
        return pkgutil.resolve_name(self.path if ":" in self.path else f"{self.path}:")

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._load()(*args, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Python probes for these, as when it copies an object
            raise AttributeError(name)
        return getattr(self._load(), name)


def lazy(path: str) -> Any:
    """Stands for a module, or 'module:name', and imports it on first use, so that a command loads only what it uses."""
    return _Lazy(path)


class Trainer(Protocol):
    """Trains and uses the models of one kind. A module will do."""

    def fit(self, blank: Model, glyphs: Split, seed: int) -> Model:
        """`blank` with what it learns from the glyphs."""

    def fit_further(self, model: Model, frames: Frames, seed: int) -> dict[str, Ints]:
        """The model's state after more training. Only a kind whose hardware learns has this."""

    def classify(self, model: Model, glyphs: Split) -> Answers:
        """Preprocess glyphs as the model's training glyphs were, and classify them."""

    def draw(self, model: Model, folder: Path) -> list[Path]:
        """Pictures of what the model has learned."""


class Inputs(Protocol):
    """Reads `--data` for a kind whose frames are not pictures. A module will do."""

    def workload(self, design: Any, source: str | Path, train: int | None, test: int | None, seed: int) -> Workload:
        """The frames of `golden`, `sim` and the like."""

    def settled(self, design: Any, source: str | Path) -> Design:
        """The design with the keys that it takes from this data."""

    def sweep_data(self, design: Any, source: str | Path, seed: int) -> Dataset:
        """What a sweep's points learn from and, as the test split, what they are validated on."""

    def validate(
        self, design: Any, dataset: Dataset, train: int | None, count: int | None, seed: int
    ) -> tuple[Model, int, Ints, Ints]:
        """A point's model, the frames that it learned, and its answers that should be high and that should be low."""


def _no_golden_model(design: Design) -> NoReturn:
    raise InputError(f"{_subject(design)} has no golden pipeline")


@dataclass(frozen=True, kw_only=True)
class Kind:
    """A kind of design: its keys, and for one with hardware its golden model and its core. The rest has defaults."""

    design: type[Design]
    golden: Callable[[Any], Pipeline] = field(default=_no_golden_model)
    # An Amaranth component's class, with `interface_of(design)`. It takes a design, and a state to start from or None.
    core: Any = None
    # How the check loop sees the core. It takes the design, the state and the stages to compare.
    sim_core: Callable[..., AnyCore] = field(default=lazy("htmtwin.sim.cores.frames:frame_core"))
    inputs: Inputs | None = None
    trainer: Trainer = field(default=lazy("htmtwin.models.pipeline"))
    # How the report draws some of the stages. The others are drawn from their shapes.
    panels: Callable[[Any], dict[str, Panel]] = field(default=lambda design: {})
    # Orders and distorts frames as the trainer does.
    training_stream: Callable[[Any, Frames, int], Frames] | None = None
    # For hardware that does not learn: its state from images, labels and a seed, and a state that keeps it in range.
    host_trainer: Callable[[Any, Ints, Ints, int], dict[str, Ints]] | None = None
    random_state: Callable[[Any, Generator], dict[str, Ints]] | None = None
    # The memristive circuit that does what `golden` does.
    circuit: Circuit | None = None
    # The dotted keys, each with a value or `...` for any, that select one of htmtwin's own kinds.
    marks: Mapping[str, Any] = field(default_factory=dict)
    # It stands in front of a design of another kind, whose keys it has too.
    is_front_end: bool = False

    @property
    def has_hardware(self) -> bool:
        return self.core is not None


@functools.cache
def own_kinds() -> tuple[Kind, ...]:
    """htmtwin's own kinds. No other package is imported for them, so none can break or replace one."""
    return tuple(entry.load() for entry in entries(GROUP) if entry.package == OURS)


def find_kind(name: object, package: object = None) -> tuple[Entry, Kind]:
    """Another package's kind. The names only choose among entry points, so a file cannot have a module imported."""
    offered = [entry for entry in entries(GROUP) if entry.package != OURS]
    offered = [entry for entry in offered if package is None or _plain(entry.package) == _plain(package)]
    found, kind_name = [entry for entry in offered if _plain(entry.name) == _plain(name)], reprlib.repr(name)
    if not offered and package is not None:
        raise InputError(f"the kind {kind_name} needs the package {str(package)[:100]!r}, which is not installed")
    if not offered:
        raise InputError(f"no installed package adds the kind {kind_name}; htmtwin's own designs have no such key")
    if not found:
        raise InputError(f"unknown kind {kind_name}; {suggestion(str(name), [entry.name for entry in offered])}")
    if len(found) > 1:
        packages = " and ".join(f"'{entry.package}'" for entry in found)
        raise InputError(f"{packages} each have a kind {kind_name}; choose one with the key 'package'")
    if not isinstance(kind := found[0].load(), Kind):
        raise InputError(f"the package '{found[0].package}' gives {found[0].value} as a kind, but it is not a Kind")
    return found[0], _inheriting(kind)


def _inheriting(kind: Kind) -> Kind:
    """A kind whose design extends one of ours is trained and drawn as ours is, unless it says otherwise."""
    plain, ancestors = Kind(design=kind.design), map(_lazy_name, kind.design.mro())
    ours = next((own for ancestor in ancestors for own in own_kinds() if own.design == ancestor), plain)
    # The parts of training go together, since each of our trainers uses its own stream or host trainer.
    for parts in (("trainer", "training_stream", "host_trainer"), ("random_state",), ("panels",)):
        if all(getattr(kind, name) == getattr(plain, name) for name in parts):
            kind = replace(kind, **{name: getattr(ours, name) for name in parts})
    return kind


def _lazy_name(design_type: type) -> Any:
    return lazy(f"{design_type.__module__}:{design_type.__name__}")


def _plain(name: object) -> str:
    """As pip compares names."""
    return str(name).lower().replace("_", "-").replace(".", "-")


@functools.cache
def _kind_of(design_type: type[Design], name: str | None, package: str | None) -> Kind:
    if name is not None:
        return find_kind(name, package)[1]
    for kind in own_kinds():
        if kind.design == _lazy_name(design_type):
            return kind
    raise InputError(f"this {design_type.__name__} names no kind; make it with load_design or parse_design")


def kind_of(design: Design) -> Kind:
    """A design's kind."""
    return _kind_of(type(design), design.kind, design.package)


def hardware_of(design: Design) -> Kind:
    """A design's kind, for the parts of its hardware. A front end lacks those that the core behind it lacks."""
    if not (kind := kind_of(design)).is_front_end:
        return kind
    behind = kind_of(cast("PipelineDesign", design).core)
    parts = ("training_stream", "host_trainer", "random_state")
    lacking: dict[str, Any] = {name: None for name in parts if getattr(behind, name) is None}
    return replace(kind, **lacking)


def core_of(design: Design) -> Any:
    """The class of a design's core."""
    if (core := kind_of(design).core) is None:
        raise InputError(f"{_subject(design)} has no core")
    return core


def _subject(design: Design) -> str:
    return f"the kind '{design.kind}'" if design.kind else design.description


def circuit_of(design: Design) -> Circuit:
    """The circuit of a design or, behind a front end, of its core.

    Ours are built for our own golden models. Another package's kind may have changed any stage, so it cannot have one
    of them, even if it began as a copy of our kind.
    """
    if (kind := kind_of(design)).is_front_end and design.kind is None:
        return circuit_of(cast("PipelineDesign", design).core)
    if kind.circuit is None or (design.kind and any(kind.circuit == own.circuit for own in own_kinds())):
        raise InputError(f"{_subject(design)} has no circuit; the presets word-circuit and digits have one each")
    return kind.circuit
