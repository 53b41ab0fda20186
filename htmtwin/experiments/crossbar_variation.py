"""A model's accuracy on many crossbar chips, against each non-ideality of the device and the array."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from htmtwin.analog.crossbar.fast import ActiveRows, check_codes
from htmtwin.analog.crossbar.loading import with_settings
from htmtwin.analog.crossbar.scores import score_error
from htmtwin.analog.process import GENERIC, Process
from htmtwin.arrays import Ints
from htmtwin.design.device import Device
from htmtwin.model_file import Model
from htmtwin.models import evaluate
from htmtwin.models.crossbar import (
    TrainingSet,
    active_rows,
    chip_scores,
    golden_scores,
    plan_of,
    sample_chip,
    training_set_in,
)
from htmtwin.sim.circuits.monte_carlo import Point, Sweeps, score_chips, sweep


@dataclass(frozen=True)
class Score:
    """One chip. The writes are pulses for each device, where it learned in place."""

    accuracy: float
    mean_writes: float | None
    most_writes: int | None
    score_error: float


class Trials:
    """A model and a data set, made ready to score chips on. `golden_accuracy` is the model's own."""

    def __init__(
        self,
        model: Model,
        source: str | Path,
        train: int | None = None,
        test: int | None = None,
        seed: int = 0,
        process: Process = GENERIC,
    ) -> None:
        golden = evaluate(model, source, test, seed)
        self.model, self.seed, self.labels = model, seed, golden.labels
        self.golden_accuracy = float(np.mean(golden.answers.winners == golden.labels))
        self.active = active_rows(model, golden.answers.frames)
        self._source, self._train, self._process = source, train, process
        self.training_set: TrainingSet | None = None

    def score(self, devices: Sequence[Device], runs: int, jobs: int | None = None) -> list[tuple[Score, ...]]:
        """`runs` chips of each device. Run r has the seed `seed` + r."""
        if learning := any(device.learns_in_place for device in devices):
            self.training_set = self.training_set or training_set_in(self.model, self._source, self._train, self.seed)
        score = partial(
            _score, self.model, self.training_set if learning else None, self.active, self.labels, self._process
        )
        return score_chips(score, devices, range(self.seed, self.seed + runs), jobs)

    def sweep(self, device: Device, runs: int, sweeps: Sweeps | None = None, jobs: int | None = None) -> list[Point]:
        """The device as given, then each key's values with the other keys as they are."""

        def vary(settings: dict[str, float]) -> Device:
            varied = with_settings(device, settings) if settings else device
            check_codes(plan_of(self.model.design, varied, self._process), self.active)
            return varied

        usual = default_sweeps(device)
        sweeps = usual if sweeps is None else sweeps
        unchosen = [key for key, values in sweeps.items() if tuple(values) == usual.get(key)]
        return sweep(vary, partial(self.score, runs=runs, jobs=jobs), sweeps, as_given=True, may_refuse=unchosen)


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


def _score(
    model: Model,
    training_set: TrainingSet | None,
    active: ActiveRows,
    labels: Ints,
    process: Process,
    device: Device,
    seed: int,
) -> Score:
    chip, mean_writes, most_writes, _ = sample_chip(model, device, training_set, seed, process)
    scores = chip_scores(chip, active)
    error = score_error(scores, golden_scores(model, active), chip.untaught)
    return Score(float(np.mean(scores.argmax(axis=1) == labels)), mean_writes, most_writes, error)
