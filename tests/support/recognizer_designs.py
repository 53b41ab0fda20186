"""Seeded recognizer designs and frames for property tests."""

import numpy as np

from htmtwin.data.frames import Frames, Workload
from htmtwin.design import parse_design


def random_recognizer(seed, largest=12):
    generator = np.random.default_rng(seed)

    def between(low, high):
        return int(generator.integers(low, high + 1))

    patch = int(generator.choice([3, 3, 5, 7]))
    height, width = (between(patch, max(patch, largest)) for _ in range(2))
    border = between(0, 1)
    window = between(1, min(height, width) - 2 * border)
    branches = [between(2, 5) for _ in range(between(1, 3))]
    return parse_design(
        {
            "image": {"height": height, "width": width, "bits": int(generator.choice([1, 3, 8, 12]))},
            "classes": between(2, 5),
            "pooler": {
                "kind": "coincidence",
                "threshold": float(generator.choice([0.2, 0.5, 1])),
                "patch": patch,
                "branches": branches,
                "novelty": [between(0, patch * patch // 2) for _ in branches],
                "bits": between(2, 4),
                "adapt_every": between(1, 5),
                "freeze_after": between(1, 6),
                "window": window,
                "stride": between(-(-window // 3), window),
                "border": border,
            },
            "memory": {
                "bits": between(2, 5),
                "delta": int(generator.choice([1, 1, 2, 3, 40])),
                "sigma": between(-1, 1),
                "margin": int(generator.choice([1, 5, 30, 10_000])),
            },
            "matcher": {"kind": str(generator.choice(["sum", "sum", "overlap"]))},
            "hardware": {"lanes": int(generator.choice([n for n in range(1, width + 1) if width % n == 0]))},
        }
    )


def speckled_workload(design, train, test, seed=0):
    """Frames from blank to nearly full. Some come twice, so that not every one needs a correction."""
    generator = np.random.default_rng(seed)
    kinds = max(2, (train + test) // 2)
    shape, top = (kinds, *design.image.shape), design.image.max_pixel
    inked = generator.random(shape) < np.linspace(0, 0.8, kinds)[:, None, None]
    images = np.where(
        inked, top, generator.integers(design.ink_level + 1, size=shape) * (generator.random(shape) < 0.1)
    )
    images[0] = 0
    labels = generator.integers(design.classes, size=kinds)
    picks = (generator.integers(kinds, size=count) for count in (train, test))
    return Workload(*(Frames.of(images[chosen], labels[chosen]) for chosen in picks))
