"""The hierarchical classifier on HODA's digits: time against an SVM on the pixels, memory, and scaling."""

import resource
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from sklearn.svm import SVC

from htmtwin.benchmarks.measure import Figure, peak_bytes
from htmtwin.data import load_dataset
from htmtwin.data.preprocess import to_windows
from htmtwin.design import HierarchyDesign, load_design, require_kind, with_keys
from htmtwin.experiments.ablation import PackedSplits
from htmtwin.golden.hierarchy import HierarchyTransformer, build_classifier
from htmtwin.progress import announce
from htmtwin.workers import map_jobs

Result = TypeVar("Result")

TIME_ALLOWED = 3
GROWTH = 8


@dataclass(frozen=True)
class Cost:
    """What a job took. Its accuracy is None if it was stopped."""

    seconds: float
    cpu_seconds: float
    accuracy: float | None
    peak_bytes: int


def run() -> list[Figure]:
    """Both classifiers, and then feature extraction at two sizes."""
    return against_svc() + _scaling(1024)


def against_svc(
    data: str = "hoda-digits", design: str = "hierarchy", time_allowed: float | None = TIME_ALLOWED
) -> list[Figure]:
    """Measure both classifiers, each in a process of its own.

    The SVM is stopped once it has had `time_allowed` times the hierarchy's time, both by the clock and of the CPU, and
    the ratios are then upper bounds. With None it runs to its end.
    """
    ours = _in_new_process(_hierarchy_cost, data, design)
    announce(f"The hierarchy took {ours.seconds:.0f} s; now scikit-learn's SVC on the pixels")
    limits = None if time_allowed is None else (time_allowed * ours.seconds, time_allowed * ours.cpu_seconds)
    theirs = _in_new_process(_baseline_cost, data, limits)
    state, bound = ("", "") if theirs.accuracy is not None else (", stopped unfinished", ", upper bound")
    figures = [
        Figure("hierarchy: read, train and score", ours.seconds, "s"),
        Figure("hierarchy: CPU time", ours.cpu_seconds, "s"),
        Figure("hierarchy: accuracy", ours.accuracy or 0, "%", at_least=99.35),
        Figure("hierarchy: peak memory", ours.peak_bytes / 1e9, "GB", at_most=4),
        Figure(f"SVC on 50×50 pixels: train and score{state}", theirs.seconds, "s"),
        Figure(f"SVC on 50×50 pixels: CPU time{state}", theirs.cpu_seconds, "s"),
        Figure(f"hierarchy / SVC, time{bound}", ours.seconds / theirs.seconds, "×", at_most=0.5),
        Figure(f"hierarchy / SVC, CPU time{bound}", ours.cpu_seconds / theirs.cpu_seconds, "×", at_most=0.5),
    ]
    if theirs.accuracy is not None:
        figures.append(Figure("SVC on 50×50 pixels: accuracy", theirs.accuracy, "%"))
    return figures


def _in_new_process(job: Callable[..., Result], *arguments: Any) -> Result:
    """The process's peak memory is then the job's own, and it is killed afterwards with any thread that it left."""
    return map_jobs(lambda given: job(*given), [arguments], description="Measuring", single_threaded=False)[0]


def _cost(job: Callable[[], float], limits: tuple[float, float] | None = None) -> Cost:
    """Run `job` until it ends, or is past both limits. libsvm cannot be interrupted, so its thread is abandoned."""
    outcome: list[float | Exception] = []

    def work() -> None:
        try:
            outcome.append(job())
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=work, daemon=True)
    start, cpu_start = time.perf_counter(), time.process_time()
    thread.start()
    while True:
        thread.join(0.2)
        ended = list(outcome)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        if ended or (limits is not None and seconds > limits[0] and cpu_seconds > limits[1]):
            break
    result = ended[0] if ended else None
    if isinstance(result, Exception):
        raise result
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, cpu_seconds, result, peak)


def _hierarchy_cost(data: str, name: str) -> Cost:
    def job() -> float:
        design, dataset = require_kind(load_design(name), HierarchyDesign), load_dataset(data)
        return PackedSplits.of(design, dataset.train, dataset.test).accuracy(build_classifier(design))

    return _cost(job)


def _baseline_cost(data: str, limits: tuple[float, float] | None) -> Cost:
    """Default settings. Reading and preprocessing are left out of its time, though they count in the hierarchy's."""
    dataset = load_dataset(data)
    design = with_keys(load_design("hierarchy-tree"), {"preprocess.binarize": False})
    train, test = (
        to_windows(split, design)[0].reshape(len(split), -1) / 255 for split in (dataset.train, dataset.test)
    )
    return _cost(lambda: 100 * float(SVC().fit(train, dataset.train.labels).score(test, dataset.test.labels)), limits)


def _scaling(few: int) -> list[Figure]:
    windows = to_windows(load_dataset("sample").train, load_design("hierarchy"))[0]
    transformer = HierarchyTransformer(n_jobs=1).fit(windows)

    def measure(count: int) -> tuple[float, float]:
        images = np.resize(windows, (count, *windows.shape[1:]))
        start = time.process_time()
        output = transformer.transform(images).nbytes
        return (time.process_time() - start) / count, peak_bytes(lambda: transformer.transform(images)) - output

    (time_few, memory_few), (time_many, memory_many) = measure(few), measure(GROWTH * few)
    sizes = f"{GROWTH * few:,} images / {few:,}"
    return [
        Figure("features: one core", 1 / time_many, "images/s"),
        Figure("features: working memory", memory_many / 1e6, "MB"),
        Figure(f"features: CPU time an image, {sizes}", time_many / time_few, "×", at_most=1.25),
        Figure(f"features: working memory, {sizes}", memory_many / memory_few, "×", at_most=1.25),
    ]
