"""The accuracy of `digits-raw`, from the outputs of its Verilog, with no preprocessing on the host."""

import statistics
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from htmtwin.arrays import Ints
from htmtwin.data import load_dataset
from htmtwin.data.frames import Frames, Workload
from htmtwin.data.strokes import cropped
from htmtwin.design import load_design, require_kind
from htmtwin.design.normaliser import RawDesign
from htmtwin.errors import InputError
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.model_file import Model, check_destination
from htmtwin.models import train
from htmtwin.models.evaluation import model_workload
from htmtwin.sim.check import Options
from htmtwin.sim.run import simulate

DATA = ("mnist", "hoda-digits")
LARGEST_ZOOM = 2


def reproduce(request: Request) -> Reproduction:
    """Train on each data set, and send its test glyphs through the hardware: as they are, then enlarged and moved."""
    design = require_kind(load_design(request.design or "digits-raw"), RawDesign)
    seeds = request.seeds()
    found: dict[str, list[float]] = defaultdict(list)
    for data in [request.data] if request.data else DATA:
        for seed in seeds:
            out = request.out / f"{Path(data).name}-seed{seed}"
            check_destination(out / "model.npz", design)
            model, _ = train(design, load_dataset(data, seed), request.train, seed, calibrate=False)
            model.save(out / "model.npz")
            as_given, moved, clocks = _measure(model, model_workload(model, data, 0, request.test, seed), out, seed)
            found[f"{data}, as given"].append(as_given)
            found[f"{data}, enlarged and moved"].append(moved)
            found[f"{data}, a frame"].append(clocks)
    rows = [
        Row(name, None, statistics.fmean(values), "clocks" if name.endswith("a frame") else "%")
        for name, values in found.items()
    ]
    notes = [
        f"The winners come from the Verilog in Verilator, with every stage equal to golden; mean of {len(seeds)} "
        f"seed(s). Each moved glyph is enlarged 1 to {LARGEST_ZOOM} times, as far as it fits, and put anywhere."
    ]
    return Reproduction("From raw pixels to an answer", rows, notes, {"by_seed": dict(found)})


def _measure(model: Model, workload: Workload, out: Path, seed: int) -> tuple[float, float, float]:
    """The accuracy in percent on the test frames and on moved copies of them, and the clocks that a frame takes."""
    design, images, labels = require_kind(model.design, RawDesign), workload.test.images(), workload.test.labels
    moved = enlarge_and_move(images, np.random.default_rng(seed))
    both = Workload(workload.train, Frames.of(np.concatenate([images, moved]), np.tile(labels, 2)))
    options = Options(seed=seed, corner_rounds=0, jobs=1, show_progress=True)
    result = simulate(design, both, out, simulator="fast", state=model.arrays, options=options)
    if not result.passed or result.winners is None:
        raise InputError(f"the hardware has no accuracy, since it failed its check: {result.comparison.first}")
    as_given, elsewhere = 100 * np.mean(result.winners.reshape(2, -1) == labels, axis=1)
    return float(as_given), float(elsewhere), result.test_cycles / len(both.test)


def enlarge_and_move(frames: Ints, generator: np.random.Generator) -> Ints:
    """Each frame's glyph at a random zoom and a random place, with all of its ink inside the frame."""
    moved, room = np.zeros_like(frames), np.array(frames.shape[1:])
    for frame, target in zip(frames, moved, strict=True):
        if not frame.any():
            continue
        zoom = generator.uniform(1, np.clip(np.min(room / (np.array(cropped(frame).shape) + 2)), 1, LARGEST_ZOOM))
        height, width = (room * zoom).astype(int).tolist()
        enlarged = Image.fromarray(frame.astype(np.float32)).resize((width, height), Image.Resampling.BILINEAR)
        glyph = cropped(np.rint(np.asarray(enlarged)).astype(frames.dtype))
        top, left = generator.integers(room - glyph.shape, endpoint=True)
        target[top : top + len(glyph), left : left + glyph.shape[1]] = glyph
    return moved
