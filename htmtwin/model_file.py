"""Model files: a NumPy `.npz` of plain arrays and one JSON text, so that loading one never runs code from it."""

import contextlib
import json
import os
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from htmtwin.data.formats.array_files import read_arrays
from htmtwin.data.formats.listing import file_entry
from htmtwin.data.limits import MAX_FILE_BYTES, check_limit, decoding
from htmtwin.design import Design, parse_design, with_keys
from htmtwin.design.loading import design_difference
from htmtwin.errors import InputError
from htmtwin.files import replacing

MODEL_VERSION = 2  # version 1 lacks only the calibration
SHAPE_FEATURES = 201

_HEADER, _TRAINED_ON, _LEARNED = "htmtwin-model.json", "trained-on", "learned."
_CENTRES, _WEIGHTS = "shapes.centres", "shapes.weights"


class GlyphSizes(BaseModel):
    """How large the training glyphs were: the usual range of their longer side, and its product with stroke width.

    `measured` says that sizes were in the data's own pixels, and not worked out from the strokes.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    least: float = Field(gt=0)
    most: float = Field(gt=0)
    times_stroke: float = Field(ge=0)
    measured: bool


class Script(BaseModel):
    """What a page's reader must know of the training glyphs.

    `pen` is their stroke width as a share of their size, `small_classes` are dots such as the Farsi zero, and
    `dotted` says that some class has separate parts.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    pen: float = Field(ge=0, le=1)
    small_classes: tuple[int, ...]
    dotted: bool


class Calibration(BaseModel):
    """Logistic weights, fitted to `held_out` glyphs, for whether a mark is a character and its answer is right."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    character: tuple[float, float, float]
    right: tuple[float, float, float]
    script: Script | None
    held_out: int


@dataclass(frozen=True)
class ShapeNetwork:
    """The centres of radial basis functions, and each one's weight for each class."""

    centres: NDArray[Any]
    weights: NDArray[Any]


@dataclass(frozen=True)
class Model:
    """A design and what it has learned. For a design with hardware, `arrays` is the golden pipeline's `state`.

    `trained_on` holds a hash of each training image, and `held_out` says that their split was made automatically.
    Training also notes the design that it was `asked` for and the classes that it `taught`, which are not saved.
    """

    design: Design
    arrays: dict[str, NDArray[Any]]
    class_names: tuple[str, ...]
    trained_on: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, dtype=np.uint64))
    held_out: bool = False
    glyph_sizes: GlyphSizes | None = None
    classes_asked: int | None = None  # by the design that training was given
    calibration: Calibration | None = None
    shapes: ShapeNetwork | None = None
    asked: Design | None = None
    taught: tuple[str, ...] = ()

    def save(self, path: Path | str) -> Path:
        """Write the model, atomically. The same model gives the same bytes."""
        header = {
            "version": MODEL_VERSION,
            "design": self.design.resolved(),
            "class_names": named_classes(self.class_names, self.design.classes),
            "held_out": self.held_out,
            "classes_asked": self.classes_asked,
            "glyph_sizes": self.glyph_sizes and self.glyph_sizes.model_dump(),
            "calibration": self.calibration and self.calibration.model_dump(),
        }
        text = np.frombuffer(json.dumps(header).encode(), np.uint8)
        stored: dict[str, NDArray[Any]] = {_HEADER: text, _TRAINED_ON: self.trained_on}
        stored |= {_LEARNED + name: values for name, values in self.design.checked_state(self.arrays, path).items()}
        if self.shapes:
            stored |= {_CENTRES: self.shapes.centres, _WEIGHTS: self.shapes.weights}
        check_limit(path, sum(values.nbytes for values in stored.values()), MAX_FILE_BYTES, "bytes of model")
        check_destination(Path(path), self.asked or self.design)
        with replacing(Path(path)) as partial, partial.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **stored)
        return Path(path)

    def settle(self, design: Design, where: object = "the model") -> Design:
        """`design` with the keys that training takes from the data. It may differ only in its hardware."""
        if difference := design_difference(design := self.filled_in(design), self.design):
            raise InputError(f"the design is not that of {where}: {difference}")
        return design

    @property
    def as_asked(self) -> Design:
        """The design with the number of classes that training was given, which is the same after the model grows."""
        return with_keys(self.design, {"classes": self.classes_asked}) if self.classes_asked else self.design

    def filled_in(self, design: Design) -> Design:
        """`design` with this model's values for the keys that it leaves to the data."""
        keys: dict[str, Any] = {"classes": self.design.classes} if design.classes == self.classes_asked else {}
        with contextlib.suppress(AttributeError):  # of another kind, as the difference below will say
            keys |= {key: attrgetter(key)(self.design) for key in design.left_to_data}
        return with_keys(design, keys)


def save_model(
    path: Path | str, design: Design, arrays: Mapping[str, NDArray[Any]], class_names: Sequence[str]
) -> Path:
    """Save a bare state, such as one read back from the hardware. Classes without a name go by their numbers."""
    return Model(design, dict(arrays), tuple(class_names)).save(path)


def check_destination(path: Path, design: Design) -> None:
    """Refuse a place where saving a model of `design` would fail, or would lose anything but an earlier such model."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the model a file's name")
    if path.is_file() and (reason := _reason_to_keep(path, design)):
        raise InputError(f"{path} {reason}, so it is not overwritten; choose another name, or delete it")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be saved: its folder is not writable")


def _reason_to_keep(path: Path, design: Design) -> str | None:
    # Renaming over a file asks nothing of the file's permissions, and root has them all.
    if not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        return "is read-only"
    with path.open("rb") as file:
        start = file.read(64)  # a model is known by the name of its first member
    if not (start.startswith(b"PK") and _HEADER.encode() in start):
        return "is not a model" if start else None
    try:
        earlier = load_model(path)
    except InputError:
        return "holds a model that cannot be opened here"
    difference = design_difference(earlier.filled_in(design), earlier.design)
    return difference and f"holds a model of another design ({difference})"


def load_model(path: Path | str) -> Model:
    """The model in a file. A state that its design's hardware could not hold is refused."""
    stored = read_arrays(file_entry(Path(path)), "a model file")
    if _HEADER not in stored:
        raise InputError(f"{path} is not an htmtwin model; 'htmtwin train' makes one")
    with decoding(path, "a model file"):
        header = json.loads(stored[_HEADER].tobytes())
        if header["version"] not in range(1, MODEL_VERSION + 1):
            raise InputError(
                f"{path}: this release reads model versions 1 to {MODEL_VERSION}, got {header['version']!r}"
            )
        design, names = parse_design(header["design"], str(path)), header["class_names"]
        if not isinstance(names, list) or {type(name) for name in names} != {str} or len(names) != design.classes:
            raise InputError(f"{path} must name each of its design's {design.classes} class(es)")
        sizes = header["glyph_sizes"] and GlyphSizes.model_validate(header["glyph_sizes"])
        trained_on = stored[_TRAINED_ON].astype(np.uint64, casting="equiv").ravel()
        learned = {name.removeprefix(_LEARNED): values for name, values in stored.items() if name.startswith(_LEARNED)}
        arrays = design.checked_state(learned, path)
        calibration = Calibration.model_validate(header["calibration"]) if header.get("calibration") else None
        history = trained_on, bool(header["held_out"]), sizes, header["classes_asked"]
        return Model(design, arrays, tuple(names), *history, calibration, _shapes(stored, design.classes, path))


def _shapes(stored: Mapping[str, NDArray[Any]], classes: int, path: Path | str) -> ShapeNetwork | None:
    if _CENTRES not in stored:
        return None
    for name, width in ((_CENTRES, SHAPE_FEATURES), (_WEIGHTS, classes)):
        shape = len(stored[_CENTRES]), width
        if stored[name].shape != shape or stored[name].dtype.kind != "f" or not np.isfinite(stored[name]).all():
            raise InputError(f"{path}: '{name}' must be finite numbers shaped {shape}")
    return ShapeNetwork(stored[_CENTRES], stored[_WEIGHTS])


def named_classes(names: Sequence[str], classes: int) -> list[str]:
    """A name for each class. Those without one go by their numbers."""
    numbers = (f"#{index}" if str(index) in names else str(index) for index in range(len(names), classes))
    return [*map(str, names[:classes]), *numbers]
