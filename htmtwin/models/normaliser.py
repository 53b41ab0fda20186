"""Training and using a core behind a normaliser. It sees every image through the normaliser's own integers."""

from dataclasses import replace
from pathlib import Path

from numpy.random import Generator

from htmtwin.arrays import Ints
from htmtwin.data.dataset import Split
from htmtwin.data.frames import Frames
from htmtwin.data.preprocess import to_windows
from htmtwin.design import require_kind
from htmtwin.design.normaliser import RawDesign
from htmtwin.golden.normaliser import normalise
from htmtwin.kinds import Trainer, hardware_of, kind_of
from htmtwin.model_file import Model
from htmtwin.models.classify import Answers


def fit(blank: Model, glyphs: Split, seed: int) -> Model:
    design, trainer, behind = _parts(blank)
    if hardware_of(design.core).training_stream:
        # It distorts its images, and must do so in front of the normaliser for hardware to learn the same bits.
        return trainer.fit(blank, glyphs, seed)
    return replace(trainer.fit(behind, _normalised(design, to_windows(glyphs, design)[0], glyphs), seed), design=design)


def fit_further(model: Model, frames: Frames, seed: int) -> dict[str, Ints]:
    design, trainer, behind = _parts(model)
    if hardware_of(design.core).training_stream:
        return trainer.fit_further(model, frames, seed)
    return trainer.fit_further(behind, Frames.of(normalise(design, frames.images()), frames.labels), seed)


def classify(model: Model, glyphs: Split) -> Answers:
    design, trainer, behind = _parts(model)
    raw, _ = to_windows(glyphs, design)
    return trainer.classify(behind, _normalised(design, raw, glyphs))._replace(frames=raw)


def draw(model: Model, folder: Path) -> list[Path]:
    _, trainer, behind = _parts(model)
    return trainer.draw(behind, folder)


def training_stream(design: RawDesign, frames: Frames, seed: int) -> Frames:
    """The raw frames from which the hardware learns the bits of `fit`."""
    stream = hardware_of(design.core).training_stream
    assert stream  # `hardware_of` offers this part, and the next two, only where the core has them
    return stream(design, frames, seed)


def host_trainer(design: RawDesign, images: Ints, labels: Ints, seed: int) -> dict[str, Ints]:
    """The state of a core that cannot learn, from raw frames."""
    trainer = hardware_of(design.core).host_trainer
    assert trainer
    return trainer(design.core, normalise(design, images), labels, seed)


def random_state(design: RawDesign, generator: Generator) -> dict[str, Ints]:
    make = hardware_of(design.core).random_state
    assert make
    return make(design.core, generator)


def _parts(model: Model) -> tuple[RawDesign, Trainer, Model]:
    """The design, its core's trainer, and the model as one of that core alone."""
    design = require_kind(model.design, RawDesign)
    return design, kind_of(design.core).trainer, replace(model, design=design.core)


def _normalised(design: RawDesign, raw: Ints, glyphs: Split) -> Split:
    return Split(normalise(design, raw), glyphs.labels, "picture", design.core.image.max_pixel)
