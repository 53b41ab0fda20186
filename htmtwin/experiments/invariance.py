"""What the upper levels are worth where invariance should matter: few samples, and shifted or turned glyphs."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from htmtwin.arrays import Bools, Ints
from htmtwin.data import load_dataset
from htmtwin.data.dataset import Split, stratified_order
from htmtwin.data.preprocess import to_windows
from htmtwin.design import Design, load_design, with_keys
from htmtwin.errors import InputError
from htmtwin.experiments.ablation import validation_split
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.golden.hierarchy.motion import moved
from htmtwin.models import train
from htmtwin.models.classify import classify
from htmtwin.progress import announce

FEW = 10  # images of each class
TRAIN, TEST = 2800, 3000
SHIFT = 0.1  # of the frame's side, in any direction
TURN = math.radians(20)  # either way
BASELINE = "level 1"


def reproduce(request: Request) -> Reproduction:
    """Train without views on upright, centred glyphs, and score a validation split as it is, shifted and turned."""
    source = request.design or "hierarchy"
    design, dataset = load_design(source), load_dataset(request.data or "ahcd", request.seed)
    designs, generator = variants(design), np.random.default_rng(request.seed)
    counts = replace(request, train=request.train or TRAIN, test=request.test or TEST)
    learned, scored = (_as_frames(split, design) for split in validation_split(dataset, counts))
    if not len(scored):
        raise InputError("this needs at least two images of a class, so that one can be scored")
    tests = {name: replace(scored, images=images) for name, images in moved_copies(scored.images, generator).items()}
    few = learned.take(stratified_order(learned.labels, generator)[: FEW * len(dataset.class_names)])

    rows, errors = [], {}
    for split in (few, learned) if len(few) < len(learned) else (learned,):
        right: dict[str, dict[str, Bools]] = {test: {} for test in tests}
        for name, variant in designs.items():
            announce(f"{name}, from {len(split):,} images")
            seeds = request.seeds()
            models = [train(variant, replace(dataset, train=split), seed=seed, calibrate=False)[0] for seed in seeds]
            for test, glyphs in tests.items():
                right[test][name] = np.array([classify(model, glyphs).winners == glyphs.labels for model in models])
        for test, found in right.items():
            for name, answers in found.items():
                label = f"{len(split):,} images, {test}: {name}"
                rows.append(Row(label, None, 100 * float(answers.mean())))
                gains = answers.mean(axis=0) - found[BASELINE].mean(axis=0)
                errors[label] = 100 * float(gains.std() / math.sqrt(len(gains)))
    notes = [
        f"Scored on {len(scored):,} other images of the training split, shifted by {SHIFT:.0%} of the frame or turned "
        f"by {math.degrees(TURN):.0f}° after preprocessing. No model was trained on views or knows a glyph's size.",
        f"The standard error of a difference from '{BASELINE}' is at most {max(errors.values()):.2f} points.",
    ]
    title = f"What the levels of {source} are worth on {dataset.name}: validation accuracy"
    return Reproduction(title, rows, notes, {"standard_errors": errors})


def variants(design: Design) -> dict[str, Design]:
    """Level 1 alone; the same pooled as coarsely as the top level, which is invariance for free; and every level."""
    levels = design.resolved().get("hierarchy", {}).get("levels", {})
    if len(levels) < 2:
        raise InputError("this needs a hierarchical classifier of two levels or more")
    first, *upper = levels
    alone: dict[str, Any] = {f"levels.{number}": None for number in upper}
    changes = {
        BASELINE: alone | {"levels.1.regions": levels[first]["regions"] or "nodes"},
        "level 1, coarser regions": alone | {"levels.1.regions": levels[upper[-1]]["regions"]},
        "all levels": {},
        "all levels, random upper groups": {f"levels.{number}.grouper": "random" for number in upper},
    }
    plain = with_keys(design, {"hierarchy.views": 0, "hierarchy.size_weight": 0, "preprocess.content": "picture"})
    return {
        name: with_keys(plain, {f"hierarchy.{key}": value for key, value in keys.items()})
        for name, keys in changes.items()
    }


def moved_copies(frames: Any, generator: np.random.Generator) -> dict[str, Ints]:
    """The frames as they are, each shifted in a random direction, and each turned one way or the other."""
    count, distance = len(frames), SHIFT * min(frames.shape[1:])
    directions, angles = generator.uniform(0, 2 * math.pi, count), generator.choice([-TURN, TURN], count)
    ones, zeros, cos, sin = np.ones(count), np.zeros(count), np.cos(angles), np.sin(angles)
    moves = {
        "shifted": [[ones, zeros, distance * np.sin(directions)], [zeros, ones, distance * np.cos(directions)]],
        "turned": [[cos, sin, zeros], [-sin, cos, zeros]],
    }
    copies = {name: np.rint(moved(frames, np.transpose(move, (2, 0, 1)))) for name, move in moves.items()}
    return {"as written": frames} | {name: copy.astype(frames.dtype) for name, copy in copies.items()}


def _as_frames(split: Split, design: Design) -> Split:
    """Preprocessed once and for all, so that nothing centres a glyph again after it has been moved."""
    return Split(to_windows(split, design)[0], split.labels, "picture", design.image.max_pixel)
