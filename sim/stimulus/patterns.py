"""Random frames and states, of kinds that real data seldom has."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from htmtwin.arrays import Bools, Ints
from htmtwin.design.base import Image
from htmtwin.hdl.interface import StateArray

LARGE_ARRAY = 50_000


def random_images(random: Generator, image: Image, examples: Ints, count: int, *, raw: bool = False) -> Ints:
    """Few grey levels give ties, close ones differ in a low or a single bit, and bright ones carry.

    `raw` adds a few dots, and lines at any angle: they take a normaliser's scale and shear to their limits.
    """
    shape, top = image.shape, image.max_pixel

    def noise() -> Ints:
        return random.integers(top + 1, size=shape)

    def some(share: float) -> Ints:
        return (random.random(shape) < share).astype(np.int64)

    def tiles() -> Ints:
        side = int(random.integers(2, 5))
        levels = random.choice(random.choice([0, top, *random.integers(top + 1, size=3)], 3), shape)
        return levels.repeat(side, axis=0).repeat(side, axis=1)[: shape[0], : shape[1]]

    def spot() -> Ints:
        """Hardware that skips what is blank is quick over this."""
        distances = abs(np.indices(shape) - random.integers(shape)[:, None, None]).max(axis=0)
        return np.where(distances <= random.integers(3), top - noise() // 2, 0)

    def dots() -> Ints:
        places = ([random.choice([0, side - 1, int(random.integers(side))]) for _ in range(3)] for side in shape)
        inked, kept = np.zeros(shape, dtype=np.int64), random.integers(1, 4)
        inked[tuple(along[:kept] for along in places)] = top
        return inked

    def line() -> Ints:
        (y, x), angle = np.indices(shape) - random.integers(shape)[:, None, None], random.uniform(0, np.pi)
        return np.asarray((abs(y * np.cos(angle) + x * np.sin(angle)) < random.uniform(0.5, 3)) * top)

    makers: list[tuple[float, Callable[[], Ints]]] = [
        (4, noise),
        (3 * bool(len(examples)), lambda: examples[random.integers(len(examples))].astype(np.int64)),
        (3, lambda: some(random.random()) * top),
        (2, tiles),
        (2, lambda: top - noise() // random.integers(2, 9)),
        (1, lambda: np.minimum(random.integers(top + 1) + random.integers(3, size=shape), top)),
        (2, lambda: random.integers(top + 1) ^ some(0.3) << random.integers(image.bits, size=shape)),
        (1, lambda: noise() >> random.integers(image.bits)),
        (1, lambda: noise() * some(0.15)),
        (1, lambda: top - noise() * some(0.15)),
        (2, lambda: np.where(_box(random, shape), top - noise() // random.integers(1, 4), 0)),
        (3, spot),
        (3, lambda: _extreme_shape(random, shape) * top),
        (0.5, lambda: np.zeros(shape, dtype=np.int64)),
        (0.5, lambda: np.full(shape, top)),
        *([(6, dots), (6, line), (6, lambda: _extreme_shape(random, shape) * top)] if raw else []),
    ]
    shares = np.array([share for share, _ in makers])
    return np.stack([makers[kind][1]() for kind in random.choice(len(makers), count, p=shares / shares.sum())])


def _box(random: Generator, shape: tuple[int, int]) -> Bools:
    rows, columns = (slice(*np.sort(random.choice(side + 1, 2, replace=False))) for side in shape)
    inside = np.zeros(shape, dtype=bool)
    inside[rows, columns] = True
    return inside


def _extreme_shape(random: Generator, shape: tuple[int, int]) -> Bools:
    """The pixels at which some simple function of the place is highest: edges, corners, diagonals or stripes.

    Any weighted sum of a frame's ink is largest for such a shape.
    """
    (row, column), (y, x) = np.indices(shape), np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    period = random.integers(2, 5)
    smooth = (x, y, x + y, x - y, x * y, x * x, y * y, x * x + y * y, (x + y) ** 2, (x - y) ** 2)
    fields = (*smooth, row % period, column % period, (row + column) % period)
    field = fields[random.integers(len(fields))] * random.choice([-1, 1])
    return np.asarray(field >= np.quantile(field, random.choice([0.5, random.random(), 1 - random.random() ** 3])))


def varied_image(random: Generator, image: Image, pixels: Ints, gap: int) -> Ints:
    """An image a little like this one. A change by `gap` may make two compared values equal."""
    shape, top = image.shape, image.max_pixel
    few = np.zeros(shape, dtype=bool)
    few.flat[random.integers(few.size, size=int((few.size / 8) ** random.random() ** 2) or 1)] = True
    where = (few, few, few, _box(random, shape) & _box(random, shape) | few, _extreme_shape(random, shape))
    changes = (
        0,
        top,
        top - pixels,
        random.integers(top + 1, size=shape),
        pixels + random.choice([-1, 1]),
        pixels + random.choice([-1, 1]) * min(gap, top),
        np.roll(pixels, random.choice([-1, 1]), axis=random.integers(2)),
    )
    return np.where(where[random.integers(len(where))], np.clip(changes[random.integers(len(changes))], 0, top), pixels)


def random_values(random: Generator, array: StateArray, shape: int | tuple[int, ...]) -> Ints:
    """Any values, half of them at or next to a limit or zero."""
    lowest, highest = array.lowest, array.highest
    edges = np.clip([lowest, lowest, lowest + 1, -1, 0, 1, highest - 1, highest, highest], lowest, highest)
    anything = random.integers(lowest, highest + 1, shape)
    return np.where(random.random(shape) < 0.5, random.choice(edges, shape), anything)


def random_array(random: Generator, array: StateArray) -> Ints:
    """A whole array. Slices that are nearly alike give close scores, and slices of one value extreme ones."""
    shape = array.addresses.shape
    values = random_values(random, array, shape)
    if random.random() < 0.4:
        return values
    alike = values.take([0], axis=int(random.integers(len(shape))))
    return np.where(random.random(shape) < random.choice([0.03, 0.1, 0.3]), values, alike)


def extreme_arrays(random: Generator, array: StateArray) -> Iterator[Ints]:
    """Arrays that fill whatever sums them: with each slice along an axis at one value, and then all at one limit.

    Most slices are at a limit, so that sums of both signs meet in one frame.
    """
    shape = array.addresses.shape
    for axis in np.argsort(shape, kind="stable") if len(shape) > 1 else ():
        limits = np.resize([array.highest, array.lowest], shape[axis])
        between = random.integers(array.lowest, array.highest + 1, shape[axis])
        levels = random.permutation(np.where(np.arange(shape[axis]) < max(4, 0.6 * shape[axis]), limits, between))
        yield np.broadcast_to(levels.reshape([-1 if each == axis else 1 for each in range(len(shape))]), shape)
    yield from (np.full(shape, limit) for limit in (array.highest, array.lowest))


def lively_array(random: Generator, array: StateArray) -> Ints:
    """Noise. A large array is so slow to load that its first pattern may be its only one, so that is an extreme one."""
    if array.addresses.size > LARGE_ARRAY and array.addresses.ndim > 1:
        return next(extreme_arrays(random, array))
    return random.integers(array.lowest, array.highest + 1, array.addresses.shape)
