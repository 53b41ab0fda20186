"""Made-up photographs of handwritten pages, for measuring and testing the page reader."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.morphology import skeletonize

from htmtwin.data.dataset import Split
from htmtwin.data.strokes import cropped

LAYOUTS = ("line", "lines", "column", "uneven", "slanted", "ruled", "squared", "table", "boxes", "cut boxes")
HARDSHIPS = ("plain", "shadow", "edge", "broken", "loose bars", "dim", "speckled", "sideways")
STRAY_MARKS = ("point", "minus", "touching", "scribble")
_BOXED = ("table", "boxes", "cut boxes")

Cover = NDArray[Any]  # the share of the light that ink takes, from 0 to 1


@dataclass(frozen=True)
class Photograph:
    """A JPEG file's bytes, and the text that it shows."""

    jpeg: bytes
    text: str


def photograph(glyphs: Split, names: Sequence[str], layout: str, hardship: str, generator: Generator) -> Photograph:
    """A page of random glyphs. Its size, pen, ink, lighting, tilt, blur, noise and compression are random too.

    `hardship` is one of `HARDSHIPS` or, to put one such mark into each line, of `STRAY_MARKS`.
    """
    size = int(np.exp(generator.uniform(np.log(24), np.log(80))))
    pitch = round(size * generator.uniform(1.6, 2.1))
    rows = generator.integers(
        *{"line": (1, 2), "uneven": (1, 2), "cut boxes": (1, 2), "column": (4, 8)}.get(layout, (2, 5))
    )
    columns = 1 if layout == "column" else generator.integers(4, 9)
    page = np.zeros(((rows + 2) * pitch, (columns + 3) * pitch))
    hand = _Hand(glyphs, names, size, hardship, generator)
    text = "\n".join(_write_line(page, row * pitch, pitch, int(columns), layout, hand) for row in range(1, rows + 1))
    tone = generator.uniform(0.4, 0.9) if layout in _BOXED else generator.uniform(0.12, 0.5)
    page = 1 - (1 - page) * (1 - tone * _printed(page.shape, layout, pitch, size, generator))
    tilt = generator.choice([-1, 1]) * generator.uniform(8, 25) if layout == "slanted" else generator.normal(0, 1.5)
    sheet = Image.fromarray(page.astype(np.float32))
    page = np.asarray(sheet.rotate(tilt, Image.Resampling.BILINEAR, expand=layout == "slanted"))
    if layout == "cut boxes":
        top, bottom = generator.integers(-size // 3, size // 8, 2)
        page = page[pitch + top : 2 * pitch - bottom, pitch + top : (columns + 1) * pitch - bottom]
    if hardship == "sideways":
        page = np.rot90(page, generator.choice([1, 3]))
    return Photograph(_taken(page, hardship, size, generator), text)


class _Hand:
    """One writer's pen and ink."""

    def __init__(self, glyphs: Split, names: Sequence[str], size: int, hardship: str, generator: Generator) -> None:
        self.glyphs, self.names, self.size, self.hardship, self.generator = glyphs, names, size, hardship, generator
        # None is the glyphs' own pen, which is a thick marker.
        self.pen = None if generator.random() < 0.3 else max(1.6, size * generator.uniform(0.035, 0.11))
        self.darkness = generator.uniform(0.45, 0.9)

    def character(self, scale: float = 1) -> tuple[str, Cover]:
        index = int(self.generator.integers(len(self.glyphs)))
        name = self.names[self.glyphs.labels[index]]
        ink = _written(self.glyphs.images[index], self.size * scale, self.pen, self.generator)
        if self.hardship == "broken":
            return name, _broken(ink, self.generator)
        return name, _with_loose_bar(ink) if self.hardship == "loose bars" and name == "5" else ink

    def stray_mark(self) -> Cover:
        size, pen = self.size, self.pen or 0.12 * self.size
        if self.hardship == "touching":
            left, right = (
                np.pad(ink, ((0, 2 * size - len(ink)), (0, 0)))[:size]
                for _, ink in (self.character(), self.character())
            )
            left, right = np.pad(left, ((0, 0), (0, right.shape[1]))), np.pad(right, ((0, 0), (left.shape[1], 0)))
            while np.minimum(left, right).max() < 0.5 and not right[:, 0].any():
                left, right = left[:, :-1], right[:, 1:]
            return np.asarray(np.maximum(left, right))
        places = {
            "point": np.array([(0.2, 0.88), (0.21, 0.9)]),
            "minus": np.array([(0.1, 0.5), (0.65, self.generator.uniform(0.45, 0.55))]),
            "scribble": self.generator.uniform(0.1, 0.9, (12, 2)),
        }[self.hardship]
        spine = Image.new("1", (round(size * (places[:, 0].max() + 0.12)), size))
        ImageDraw.Draw(spine).line((size * places).ravel().tolist(), 1)
        return _stroked(np.asarray(spine), pen * (1.4 if self.hardship == "point" else 1))


def _write_line(page: Cover, top: int, pitch: int, columns: int, layout: str, hand: _Hand) -> str:
    generator, text, x = hand.generator, "", pitch
    for column in range(1, columns + 1):
        if layout in _BOXED and column > 1 and generator.random() < 0.1:
            continue
        name, ink = hand.character(generator.uniform(*(0.5, 1.4) if layout == "uneven" else (0.85, 1.1)))
        down, across = np.rint(hand.size * generator.uniform(-0.15, 0.15, 2)).astype(int)
        if hand.hardship in STRAY_MARKS and column == 3:
            name, ink, down = "?", hand.stray_mark(), 0
        y = top + down + (pitch - len(ink)) // (1 if layout == "ruled" else 2)
        x = column * pitch + (pitch - ink.shape[1]) // 2 + across if layout in _BOXED else x
        place = page[y : y + len(ink), x : x + ink.shape[1]]
        np.maximum(place, hand.darkness * generator.uniform(0.85, 1) * ink[:, : place.shape[1]], out=place)
        x += ink.shape[1] + round(hand.size * generator.uniform(0.1, 0.55))
        text += name
    return text


def _stroked(spine: NDArray[Any], pen: float) -> Cover:
    return np.asarray(np.clip(pen / 2 + 0.5 - ndimage.distance_transform_edt(~spine), 0, 1))


def _written(glyph: NDArray[Any], size: float, pen: float | None, generator: Generator) -> Cover:
    """A glyph that is `size` tall if it fills MNIST's box, in a pen whose pressure varies."""
    shape = [round(side * size / 20) for side in np.pad(glyph, 3).shape[::-1]]
    ink = np.asarray(Image.fromarray(np.pad(glyph, 3)).resize(shape, Image.Resampling.BICUBIC)) / 255
    if pen is not None:
        ink = _stroked(skeletonize(ink > 0.45), pen)  # type: ignore[no-untyped-call]
        ink *= np.clip(0.9 + 0.15 * _clouds(ink.shape, 4, generator), 0.5, 1)
    return cropped(ink, 0.1)


def _broken(ink: Cover, generator: Generator) -> Cover:
    """With a gap where the pen skipped."""
    y, x = generator.choice(np.argwhere(ink > 0.5))
    rows, columns = np.indices(ink.shape)
    return np.asarray(ink * ((np.abs(rows - y) > 0.03 * len(ink)) | (np.abs(columns - x) > 0.2 * len(ink))))


def _with_loose_bar(ink: Cover) -> Cover:
    """A 5 whose top right has been drawn apart from the rest."""
    depth, gap = len(ink) // 4, max(2, len(ink) // 7)
    middle = int(np.flatnonzero(ink[depth] > 0.3).mean() + 0.1 * len(ink)) if (ink[depth] > 0.3).any() else 0
    moved = np.pad(ink, ((0, 0), (0, gap)))
    moved[:depth, middle:] = np.pad(ink[:depth, middle:], ((0, 0), (gap, 0)))
    return moved


def _printed(shape: tuple[int, ...], layout: str, pitch: int, size: int, generator: Generator) -> Cover:
    image, width = Image.new("L", (shape[1], shape[0])), max(1, round(size * generator.uniform(0.02, 0.06)))
    draw, (bottom, right) = ImageDraw.Draw(image), shape
    step = round(size * generator.uniform(0.5, 1.3)) if layout == "squared" else pitch
    margin = pitch if layout in ("table", "cut boxes") else 0
    if layout in ("ruled", "squared", "table", "cut boxes"):
        for y in range(margin, bottom - margin + 1, step):
            draw.line((margin, y, right - margin, y), 255, width)
        for x in [pitch * 2 // 3] if layout == "ruled" else range(margin, right - margin + 1, step):
            draw.line((x, margin, x, bottom - margin), 255, width)
    if layout == "boxes":
        inset = pitch // 16 + 1
        for y in range(pitch, bottom - pitch, pitch):
            for x in range(pitch, right - pitch, pitch):
                draw.rectangle((x + inset, y + inset, x + pitch - inset, y + pitch - inset), outline=255, width=width)
    return np.asarray(np.asarray(image) / 255)


def _clouds(shape: tuple[int, ...], cells: int, generator: Generator) -> Cover:
    coarse = Image.fromarray(generator.normal(0, 1, (cells, cells)).astype(np.float32))
    return np.asarray(coarse.resize((shape[1], shape[0]), Image.Resampling.BICUBIC))


def _taken(page: Cover, hardship: str, size: int, generator: Generator) -> bytes:
    """What a camera makes of the page."""
    if hardship == "speckled":
        specks = (generator.random(page.shape) < 0.3 / size**2) * generator.uniform(0.5, 4, page.shape)
        page = np.maximum(page, np.minimum(ndimage.gaussian_filter(specks, 0.8), 0.8))
    scene = 1 - page
    if hardship == "edge":
        sheet = Image.fromarray(np.pad(scene.astype(np.float32) + 1, generator.integers(size // 3, 2 * size, (2, 2))))
        scene = np.asarray(sheet.rotate(generator.normal(0, 2))) - 1
        wood = _clouds(scene.shape, 60, generator) + _clouds(scene.shape, 8, generator)
        scene = np.where(scene < 0, generator.uniform(0.1, 0.7) * (1 + 0.1 * wood), scene)
    light = generator.uniform(60, 110) if hardship == "dim" else generator.uniform(140, 245)
    scene = scene * light * (1 + 0.07 * _clouds(scene.shape, 3, generator))
    if hardship == "shadow":
        shadow = ndimage.gaussian_filter(1.0 * (_clouds(scene.shape, 3, generator) > 0.2), generator.uniform(1, 5))
        scene *= 1 - generator.uniform(0.35, 0.7) * shadow
    scene = ndimage.gaussian_filter(scene, generator.uniform(0.4, 0.6 + size / 60))
    scene += generator.normal(0, generator.uniform(1, 5), scene.shape)
    file = io.BytesIO()
    Image.fromarray(np.clip(scene, 0, 255).astype(np.uint8)).save(file, "JPEG", quality=int(generator.integers(45, 95)))
    return file.getvalue()
