"""A model's accuracy on many crossbar chips, against each non-ideality of the device and the array."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, pstdev
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from htmtwin.analog.crossbar.fast import ActiveRows, check_codes
from htmtwin.analog.crossbar.loading import with_settings
from htmtwin.arrays import Ints
from htmtwin.design.device import Device
from htmtwin.errors import InputError
from htmtwin.files import write_text
from htmtwin.model_file import Model
from htmtwin.models import evaluate
from htmtwin.models.crossbar import (
    TrainingSet,
    active_rows,
    chip_scores,
    make_chip,
    plan_of,
    taught_chip,
    training_set_in,
)
from htmtwin.plots import save_figure
from htmtwin.workers import map_jobs

PLOTS_ACROSS = 4

Sweeps = Mapping[str, Sequence[float]]


class Score(NamedTuple):
    """One chip. The writes are pulses for each device, where it learned in place."""

    accuracy: float
    mean_writes: float | None
    most_writes: int | None


@dataclass(frozen=True)
class Point:
    """The chips at one value of one key, or why the fast model refuses that value. The device as given has no key."""

    key: str | None
    value: float | None
    scores: tuple[Score, ...] = ()
    refused: str | None = None

    @property
    def accuracies(self) -> list[float]:
        return [score.accuracy for score in self.scores]

    def as_dict(self) -> dict[str, object]:
        figures: dict[str, Callable[[list[float]], float]] = {
            "accuracy": fmean,
            "accuracy_sd": pstdev,
            "worst_accuracy": min,
        }
        summary = {name: of(self.accuracies) if self.scores else None for name, of in figures.items()}
        return asdict(self) | {"scores": [score._asdict() for score in self.scores]} | summary


class Trials:
    """A model and a data set, made ready to score chips on. `golden_accuracy` is the model's own."""

    def __init__(
        self, model: Model, source: str | Path, train: int | None = None, test: int | None = None, seed: int = 0
    ) -> None:
        golden = evaluate(model, source, test, seed)
        self.model, self.seed, self.labels = model, seed, golden.labels
        self.golden_accuracy = float(np.mean(golden.answers.winners == golden.labels))
        self.active = active_rows(model, golden.answers.frames)
        self._source, self._train = source, train
        self.training_set: TrainingSet | None = None

    def score(self, devices: Sequence[Device], runs: int, jobs: int | None = None) -> list[tuple[Score, ...]]:
        """`runs` chips of each device. Run r has the seed `seed` + r."""
        if self.training_set is None and any(device.learns_in_place for device in devices):
            self.training_set = training_set_in(self.model, self._source, self._train, self.seed)
        orders = [(device, self.seed + run) for device in devices for run in range(runs)]
        training_set = self.training_set if any(device.learns_in_place for device in devices) else None
        job = partial(_score, self.model, training_set, self.active, self.labels)
        scores = map_jobs(job, orders, description="Chips", unit="chip", workers=jobs)
        return [tuple(scores[start : start + runs]) for start in range(0, len(scores), runs)]

    def sweep(self, device: Device, runs: int, sweeps: Sweeps | None = None, jobs: int | None = None) -> list[Point]:
        """The device as given, then each key's values with the other keys as they are."""
        check_codes(plan_of(self.model.design, device), self.active)
        # Most sweeps pass through the device itself, which need be scored only once.
        distinct = {device.model_dump_json(): device}
        places: list[tuple[Point, str | None]] = [(Point(None, None), device.model_dump_json())]
        for key, values in (default_sweeps(device) if sweeps is None else sweeps).items():
            for value in values:
                try:
                    varied = with_settings(device, {key: value})
                    check_codes(plan_of(self.model.design, varied), self.active)
                except InputError as refusal:
                    if sweeps is not None and tuple(values) != default_sweeps(device).get(key):
                        raise
                    places.append((Point(key, value, refused=str(refusal)), None))
                else:
                    distinct[varied.model_dump_json()] = varied
                    places.append((Point(key, value), varied.model_dump_json()))
        scores = dict(zip(distinct, self.score(list(distinct.values()), runs, jobs), strict=True))
        return [Point(point.key, point.value, scores[name]) if name else point for point, name in places]


def default_sweeps(device: Device) -> dict[str, tuple[float, ...]]:
    """Each non-ideality that this kind of device has, and the values that it is tried at."""
    sweeps: dict[str, tuple[float, ...]] = {"stuck_fraction": (0, 0.01, 0.05, 0.135, 0.3)}
    if device.learns_in_place:
        sweeps |= {"step": (0.03, 0.1, 0.3, 1), "pulses.step_spread": (0, 0.7, 1.4)}
        sweeps |= {"pulses.noise": (0, 0.5, 2), "pulses.write_noise": (0, 1, 3)}
    else:
        ages = [age for age in device.ages if age]
        sweeps |= {"age_s": tuple(ages[:-1][:: len(ages) // 5 + 1] + ages[-1:])} if len(ages) > 1 else {}
        sweeps |= {"programming_scale": (0, 1, 2, 4, 8)}
    return sweeps | {
        "read_noise": (0, 0.01, 0.1, 0.3),
        "array.wire_ohms": (0, 0.5, 5, 20),
        "array.converter_bits": (6, 5, 4, 3),
        "array.converter_range": (2, 3, 5, 10),
        "array.gain_error": (0, 0.01, 0.1, 0.2),
    }


def save_points(points: Sequence[Point], golden_accuracy: float, title: str, folder: Path, name: str) -> Path:
    """Write every chip to NAME.csv, and plot the means and the extremes in NAME.png."""
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["key", "value", "run", *Score._fields])
    writer.writerows([point.key, point.value, run, *each] for point in points for run, each in enumerate(point.scores))
    write_text(folder / f"{name}.csv", table.getvalue())

    keys = list(dict.fromkeys(point.key for point in points if point.key))
    across = min(len(keys), PLOTS_ACROSS)
    down = -(-len(keys) // across)
    figure = Figure(figsize=(2 + 2.4 * across, 0.6 + 2.6 * down), layout="constrained")
    figure.suptitle(title, parse_math=False)
    grid = figure.subplots(down, across, squeeze=False)
    for axes in grid.ravel()[len(keys) :]:
        axes.remove()
    for key, axes in zip(keys, grid.ravel(), strict=False):
        own = [point for point in points if point.key == key]
        percent = 100 * np.array([[np.mean(a := point.accuracies or [np.nan]), min(a), max(a)] for point in own]).T
        axes.errorbar(range(len(own)), percent[0], np.abs(percent[1:] - percent[0]), marker="o", label="crossbar")
        axes.axhline(100 * golden_accuracy, color="0.5", linestyle=":", label="golden")
        axes.set_xticks(range(len(own)), [f"{point.value:g}" + "\nrefused" * bool(point.refused) for point in own])
        axes.set_xlabel(key)
    for axes in grid[:, 0]:
        axes.set_ylabel("accuracy (%)")
    grid[0, 0].legend(fontsize="small")
    return save_figure(figure, folder / f"{name}.png")


def _score(
    model: Model, training_set: TrainingSet | None, active: ActiveRows, labels: Ints, order: tuple[Device, int]
) -> Score:
    device, seed = order
    if training_set and device.learns_in_place:
        made = taught_chip(plan_of(model.design, device), training_set, seed)
    else:
        made = make_chip(model, device, seed=seed)
    accuracy = float(np.mean(chip_scores(made.chip, active).argmax(axis=1) == labels))
    return Score(accuracy, made.mean_writes, made.most_writes)
