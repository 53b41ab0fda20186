"""Marks that are no character, from which a model learns to answer `?`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from htmtwin.arrays import Bytes, Ints
from htmtwin.data.strokes import stroke_width

Strokes = list[NDArray[Any]]  # each a row of points x + iy, within about 1 of the origin

_OVERSAMPLING = 3  # marks are drawn this much larger, so that their edges are smooth
_SHARES = {"touching": 9, "turned": 3, "scribble": 5, "doodle": 4, "coil": 2, "sticks": 2}
_SHARES |= dict.fromkeys(("struck", "dot", "cross", "dash"), 1)
_TURNS: dict[str, Callable[[Bytes], Bytes]] = {
    "left": np.rot90,
    "right": lambda glyph: np.rot90(glyph, -1),
    "over": lambda glyph: np.rot90(glyph, 2),
    "mirrored": np.fliplr,
}


def non_characters(glyphs: Bytes, labels: Ints, count: int, generator: Generator) -> Iterator[tuple[str, Bytes]]:
    """Marks in the pen of these square glyphs, as images twice as wide, each with the name of its sort.

    A sort may happen to be a character of the script, as a dot is the Farsi zero. The caller must drop those.
    """
    side, pen = glyphs.shape[1], float(np.median(stroke_width(glyphs[:200] / 255)))
    drawings = {
        "scribble": _scribble,
        "doodle": _doodle,
        "coil": _coil,
        "sticks": _sticks,
        "cross": _cross,
        "dash": _dash,
    }
    for sort in generator.choice(np.repeat(list(_SHARES), list(_SHARES.values())), count):
        first, second = generator.integers(len(glyphs), size=2)
        width = pen * generator.uniform(0.7, 1.3)
        if sort == "touching":
            yield sort, _touching(glyphs[first], glyphs[second], generator)
        elif sort == "turned":
            turn = str(generator.choice(list(_TURNS)))
            yield f"{labels[first]} {turn}", _centred(_TURNS[turn](glyphs[first]))
        elif sort == "struck":
            yield sort, np.maximum(_centred(glyphs[first]), _drawn(_coil(generator), side, width))
        elif sort == "dot":
            yield sort, _drawn([_points(generator, 2) * 0.25], side, side * generator.uniform(0.3, 0.6))
        else:
            yield sort, _drawn(drawings[sort](generator), side, width * (1 + (sort == "dash") * generator.random()))


def _centred(glyph: Bytes) -> Bytes:
    side = len(glyph)
    return np.pad(glyph, ((0, 0), (side // 2, side - side // 2)))


def _touching(first: Bytes, second: Bytes, generator: Generator) -> Bytes:
    """The second slides towards the first until their ink meets, and perhaps a little further."""
    side = len(first)
    second = np.roll(second, generator.integers(-2, 3), axis=0)
    behind, before = (
        np.where(inked.any(axis=1), inked.argmax(axis=1), side) for inked in (first[:, ::-1] > 127, second > 127)
    )
    overlap = min(int((behind + before).min() + generator.integers(0, 4)), side - 4)
    pair = np.pad(first, ((0, 0), (0, side)))
    place = pair[:, side - overlap : 2 * side - overlap]
    np.maximum(place, second, out=place)
    return pair


def _drawn(strokes: Strokes, side: int, pen: float) -> Bytes:
    image = Image.new("L", (2 * side * _OVERSAMPLING, side * _OVERSAMPLING))
    draw, radius = ImageDraw.Draw(image), pen * _OVERSAMPLING / 2
    for stroke in strokes:
        points = [(point.real, point.imag) for point in ((0.36 * stroke + 1 + 0.5j) * side * _OVERSAMPLING).tolist()]
        draw.line(points, 255, round(2 * radius))
        for x, y in (points[0], points[-1]):
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), 255)
    return np.asarray(image.reduce(_OVERSAMPLING))


def _points(generator: Generator, count: int) -> NDArray[Any]:
    return generator.uniform(-1, 1, count) + 1j * generator.uniform(-1, 1, count)


def _scribble(generator: Generator) -> Strokes:
    from scipy.interpolate import CubicSpline

    corners = _points(generator, int(generator.integers(6, 14)))
    if generator.random() < 0.4:
        return [corners]
    return [0.85 * CubicSpline(np.linspace(0, 1, len(corners)), corners)(np.linspace(0, 1, 80))]


def _doodle(generator: Generator) -> Strokes:
    """A line that wanders, or winds round and round."""
    turning = np.interp(np.linspace(0, 1, 80), np.linspace(0, 1, 10), generator.normal(0, 0.35, 10))
    speed = np.ones(80)
    if generator.random() < 0.3:
        turning, speed = (
            0.1 * turning + generator.choice([-1, 1]) * generator.uniform(0.15, 0.35),
            np.linspace(0.1, 1, 80),
        )
    line = np.cumsum(speed * np.exp(1j * (np.cumsum(turning) + generator.uniform(0, 7))))
    line -= (line.real.min() + line.real.max() + 1j * (line.imag.min() + line.imag.max())) / 2
    return [line / max(line.real.max(), line.imag.max())]


def _coil(generator: Generator) -> Strokes:
    """Loops, waves or a zigzag."""
    along = np.linspace(-1, 1, 80)
    phase = along * generator.uniform(2, 5) * np.pi + generator.uniform(0, 7)
    coil = 0.8 * along + generator.uniform(0, 0.4) * np.cos(phase) + 1j * generator.uniform(0.3, 0.9) * np.sin(phase)
    return [coil * np.exp(1j * generator.normal(0, 0.8))]


def _sticks(generator: Generator) -> Strokes:
    """A few straight strokes, each through a point of the last."""
    sticks = [np.array([-1, 1]) * np.exp(1j * generator.uniform(0, np.pi))]
    for end in _points(generator, int(generator.integers(2, 5))):
        joint = sticks[-1][0] + generator.random() * (sticks[-1][1] - sticks[-1][0])
        sticks.append(np.array([end, joint + generator.uniform(0, 0.4) * (joint - end)]))
    return sticks


def _cross(generator: Generator) -> Strokes:
    """Plus, times or equals."""
    turn = generator.choice([0, np.pi / 4]) + generator.normal(0, 0.1)
    if generator.random() < 0.25:
        return [stroke + 0.35j * side for side in (-1, 1) for stroke in _dash(generator)]
    arms = np.exp(1j * (turn + np.array([0, np.pi / 2]) + generator.normal(0, 0.12, 2)))
    return [np.array([-1, 1]) * arm * generator.uniform(0.8, 1.2) + 0.1 * _points(generator, 1) for arm in arms]


def _dash(generator: Generator) -> Strokes:
    return [np.array([-1, 1j * generator.normal(0, 0.08), 1]) * np.exp(1j * generator.normal(0, 0.15))]
