"""Seeded random block designs and frames."""

import numpy as np

from htmtwin.data.frames import Frames, Workload
from htmtwin.design import parse_design


def random_design(seed):
    generator = np.random.default_rng(seed)

    def pick(*choices):
        return choices[generator.integers(len(choices))]

    lanes, bits = pick(1, 2, 3, 4, 5, 7), pick(1, 2, 3, 4, 8, 16, 32)
    half = 1 << (bits - 1)
    return parse_design(
        {
            "image": {
                "height": pick(1, 2, 3, 5, 6, 9),
                "width": lanes * pick(1, 2, 3, 5),
                "bits": pick(1, 3, 8, 9, 16),
            },
            "classes": pick(1, 2, 3, 4, 5),
            "pooler": {
                "n": pick(1, 2, 2, 3, 4),
                "m": pick(1, 2, 2, 3, 5),
                "sets": pick(1, 1, 3, 10),
                "inhibition": pick("max", "mean"),
                "seed": seed,
            },
            "memory": {
                "bits": bits,
                "delta": pick(1, 1, 2, 5, half),
                "sigma": max(-half, min(half - 1, pick(0, 1, -2))),
            },
            "hardware": {"lanes": lanes},
        }
    )


def random_images(design, count, generator):
    """Noise, frames of two levels (which tie), a blank frame and a full one."""
    top = design.image.max_pixel
    images = generator.integers(top + 1, size=(count, *design.image.shape))
    images[1::3] = (images[1::3] > top // 2) * top
    images[2:3], images[3:4] = 0, top
    return images


def random_workload(design, train=8, test=8, seed=0):
    generator = np.random.default_rng(seed)
    parts = (
        Frames.of(random_images(design, count, generator), generator.integers(design.classes, size=count))
        for count in (train, test)
    )
    return Workload(*parts)
