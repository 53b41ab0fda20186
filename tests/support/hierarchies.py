"""Small hierarchies, and real digits for them."""

import functools

import numpy as np

from htmtwin.data import load_dataset
from htmtwin.data.preprocess import to_windows
from htmtwin.design import load_design, with_keys
from htmtwin.golden.hierarchy import pack

SMALL = {
    "image.height": 16,
    "image.width": 16,
    "hierarchy.components": 24,
    "hierarchy.views": 1,
    "hierarchy.levels.1.coincidences": 48,
    "hierarchy.levels.1.groups": 12,
    "hierarchy.levels.1.sweep_images": 16,
    "hierarchy.levels.1.sweep_frames": 3,
    "hierarchy.levels.2.coincidences": 48,
    "hierarchy.levels.2.groups": 12,
    "hierarchy.levels.2.sweep_images": 16,
    "hierarchy.levels.2.sweep_frames": 3,
    "hierarchy.levels.2.sweeps": ["rotation"],
}


def small_design(**changes):
    """The `hierarchy` preset at a size that trains in a moment; `top__kind="zeta1"` sets hierarchy.top.kind."""
    keys = {f"hierarchy.{key.replace('__', '.')}": value for key, value in changes.items()}
    return with_keys(load_design("hierarchy"), SMALL | keys)


@functools.cache
def digit_rows(part, count, side=16):
    """(packed rows, labels) of a stratified sample of the built-in digits."""
    dataset = load_dataset("sample")
    split = dataset.first(getattr(dataset, part), count, np.random.default_rng(0))
    design = with_keys(load_design("hierarchy"), {"image.height": side, "image.width": side})
    return pack(*to_windows(split, design)), split.labels
