"""The paper's circuit, which is Algorithm 1 built of the devices in the design's `analog` keys."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from htmtwin.analog.corners import CORNERS
from htmtwin.circuits import Request
from htmtwin.data import load_dataset
from htmtwin.data.dataset import Dataset
from htmtwin.data.frames import Workload, make_workload, takes_words
from htmtwin.data.words import WORD_LENGTH
from htmtwin.design import BlockDesign, require_kind, with_keys
from htmtwin.errors import InputError
from htmtwin.experiments.variation import FastScore, score_chip
from htmtwin.sim.circuits.monte_carlo import parse_sweeps, save_sweep, score_chips, sweep
from htmtwin.sim.circuits.paper.qualify import require_fast_model
from htmtwin.sim.circuits.paper.stimuli import tile_workload
from htmtwin.sim.result import CheckResult
from htmtwin.tools import ngspice_library

if TYPE_CHECKING:
    from htmtwin.sim.circuits.paper.jobs import Options

MIXED_TRAIN_FRAMES = 15
TEST_WORDS = 360  # only one word in six is spelt right, so with fewer the AUC is mostly noise
TRAIN_DIGITS, TEST_DIGITS = 300, 500
# Each non-ideality's design key, under `analog`, and the values that it is tried at.
SWEEPS: dict[str, tuple[float, ...]] = {
    "variation.device_sigma": (0, 0.02, 0.05, 0.1, 0.2, 0.4),
    "variation.write_sigma": (0, 0.02, 0.05, 0.1, 0.2, 0.4),
    "variation.read_noise": (0, 0.02, 0.05, 0.1, 0.2),
    "variation.stuck_fraction": (0, 0.001, 0.003, 0.01, 0.03, 0.1),
    "variation.drift": (0, 0.005, 0.01, 0.02, 0.05, 0.1),
    "device.on_off_ratio": (1000, 300, 100, 30, 10, 3),
    "variation.offset_v": (0, 0.001, 0.002, 0.005, 0.01, 0.02),
}


def check(request: Request) -> CheckResult:
    from htmtwin.experiments.analog_run import run_analog

    design, workload, options = _on_a_tile(request)
    ngspice_library()
    return run_analog(design, workload, request.folder(), options)


def export(request: Request) -> list[Path]:
    from htmtwin.sim.circuits.paper.jobs import all_jobs, choose_tile
    from htmtwin.sim.circuits.paper.result import write_netlists

    design, workload, options = _on_a_tile(request)
    return write_netlists(all_jobs(design, workload, choose_tile(design, workload, options), options), request.folder())


def check_mixed(request: Request) -> CheckResult:
    from htmtwin.sim.circuits.paper.mixed import check_size, run_mixed

    design, train = _design(request), MIXED_TRAIN_FRAMES if request.train is None else request.train
    check_size(design, train + (request.test or 0))
    workload = make_workload(design, load_dataset(request.data), train, request.test, request.seed)
    return run_mixed(design, workload, request.folder(), request.seed, request.fault)


def score(request: Request, vary: Sequence[str], runs: int) -> dict[str, Any]:
    design, sweeps = _design(request), parse_sweeps(vary, SWEEPS)
    workload, digits = _workloads(design, load_dataset(request.data, request.seed), request)
    folder, seeds = request.folder(), range(request.seed, request.seed + runs)

    def varied(settings: dict[str, float]) -> BlockDesign:
        changed = require_kind(with_keys(design, {f"analog.{key}": settings[key] for key in settings}), BlockDesign)
        require_fast_model(changed, request.jobs)
        return changed

    score_both = partial(_score_both, workload, digits)
    points = sweep(varied, lambda designs: score_chips(score_both, designs, seeds, request.jobs), sweeps)
    figures = asdict(points[0].scores[0])
    golden = {name: figures.get(f"golden_{name}", 0) for name in figures if name != "passed"}
    saved = save_sweep(points, golden, f"The paper's circuit on {request.data}, simulated", folder / "variation")
    return {"train": len(workload.train), "test": len(workload.test), **saved}


def _design(request: Request) -> BlockDesign:
    if request.device:
        raise InputError("--device is for a crossbar, which needs a design with the coincidence pooler")
    return require_kind(request.design, BlockDesign)


def _on_a_tile(request: Request) -> tuple[BlockDesign, Workload, "Options"]:
    from htmtwin.sim.circuits.paper.jobs import Options

    design, corners = _design(request), () if request.nominal else CORNERS
    options = Options(corners=corners, fault=request.fault, seed=request.seed, jobs=request.jobs, **request.sizes)
    workload = tile_workload(design, request.data, request.train, request.test, request.seed, options.columns)
    return design, workload, options


def _workloads(design: BlockDesign, dataset: Dataset, request: Request) -> tuple[Workload, Workload | None]:
    """The design's own frames and, unless it already tells single glyphs apart, those of its `_digit_reader`."""
    words, classes, test = takes_words(design, dataset), len(dataset.class_names), request.test
    own = make_workload(design, dataset, request.train, TEST_WORDS if words and test is None else test, request.seed)
    if classes < 2 or (design.classes > 1 and not words):
        return own, None
    reader = _digit_reader(design, design.image.width // (WORD_LENGTH if words else 1), classes)
    counts = min(TRAIN_DIGITS, len(dataset.train)), min(TEST_DIGITS, len(dataset.test))
    return own, make_workload(reader, dataset, *counts, request.seed)


def _digit_reader(design: BlockDesign, width: int, classes: int) -> BlockDesign:
    """The same circuit, one glyph wide and with a class for each glyph. Its accuracy shows damage that an AUC hides."""
    keys = {"image.width": width, "classes": classes, "hardware.lanes": None}
    return require_kind(with_keys(design, keys), BlockDesign)


def _score_both(workload: Workload, digits: Workload | None, design: BlockDesign, seed: int) -> FastScore:
    own = score_chip(design, workload, seed)
    if digits is None:
        return own
    read = score_chip(_digit_reader(design, digits.test.glyphs.shape[2], len(digits.class_names)), digits, seed)
    return replace(own, digit_accuracy=read.accuracy, golden_digit_accuracy=read.golden_accuracy)
