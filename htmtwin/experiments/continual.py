"""Learning class after class, and from few samples, with the counting memory's Verilog and the corrective memory."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.figure import Figure

from htmtwin.analog.crossbar.loading import load_device
from htmtwin.arrays import Ints
from htmtwin.data import load_dataset
from htmtwin.data.dataset import Dataset
from htmtwin.data.frames import Frames, make_workload
from htmtwin.design import PipelineDesign, load_design, parse_design, require_kind, with_keys
from htmtwin.design.counting import CountingDesign
from htmtwin.errors import InputError
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.golden.normaliser import core_frames
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.golden.recognizer.pipeline import RecognizerPipeline
from htmtwin.model_file import Model
from htmtwin.models.crossbar import active_rows, chip_scores, plan_of, program
from htmtwin.plots import save_figure
from htmtwin.progress import announce, progress_bar
from htmtwin.sim.pipeline import SimulatedPipeline, simulated_pipeline

DATA = ("mnist", "hoda-digits")
TASK_CLASSES, FEW, ORDERS, DRAWS, CHIPS = 2, (5, 20), 10, 3, 3
FRAMES_AT_ONCE = 200


class Samples(NamedTuple):
    images: Ints
    labels: Ints

    def take(self, which: Ints) -> "Samples":
        return Samples(self.images[which], self.labels[which])

    def of(self, classes: Ints) -> "Samples":
        return self.take(np.flatnonzero(np.isin(self.labels, classes)))

    def few(self, classes: Ints, count: int, random: np.random.Generator) -> "Samples":
        """`count` of each of these classes, mixed."""
        chosen = [random.permutation(np.flatnonzero(self.labels == label))[:count] for label in classes]
        return self.take(random.permutation(np.concatenate(chosen)))

    def batches(self, doing: str) -> Iterator[tuple[Ints, Ints]]:
        with progress_bar(doing, len(self.labels)) as bar:
            for _, images, labels in Frames.of(*self).batches(FRAMES_AT_ONCE):
                yield images, labels
                bar.update(len(labels))


class Hardware(NamedTuple):
    """A learner whose answers are the Verilog's."""

    chip: SimulatedPipeline

    def clear(self) -> None:
        self.chip.clear()

    def learn(self, samples: Samples) -> None:
        for images, labels in samples.batches("Teaching the Verilog"):
            self.chip.train(images, labels)

    def winners(self, samples: Samples) -> Ints:
        return np.concatenate([self.chip.match(images)["winner"][:, 0] for images, _ in samples.batches("Reading")])


class Golden:
    """A learner whose answers are the golden model's."""

    def __init__(self, design: PipelineDesign) -> None:
        self.design, self.pipeline = design, cast(RecognizerPipeline, build_pipeline(design.core))

    def clear(self) -> None:
        self.pipeline.clear()

    def learn(self, samples: Samples) -> None:
        self.pipeline.learn(core_frames(self.design, samples.images), samples.labels)

    def winners(self, samples: Samples) -> Ints:
        return np.asarray(self.pipeline.scores(core_frames(self.design, samples.images)).argmax(axis=1))


def reproduce(request: Request) -> Reproduction:
    """`runs` is the number of further orders of the classes."""
    asked = require_kind(load_design(request.design or "digits-continual"), PipelineDesign)
    require_kind(asked.core, CountingDesign)
    rows, curves = list[Row](), dict[str, Any]()
    for data in [request.data] if request.data else DATA:
        dataset, name = load_dataset(data, request.seed), Path(data).name
        design = with_keys(asked, {"classes": max(asked.classes, len(dataset.class_names))})
        found, curves[name] = _measure(require_kind(design, PipelineDesign), dataset, request, from_few=not rows)
        rows += [Row(f"{name}: {what}", None, percent) for what, percent in found.items()]
    notes = [
        "One pass over undistorted frames, with no task labels and no stored frames. The answers are the Verilog's, "
        "with every stage equal to golden, except in the rows that name the golden model or rram. The corrective "
        "memory is that of digits, with its later freeze, and sees the same frames.",
        f"The rows from few frames start from a blank chip, and are means of {DRAWS} draws. The row of rram is the "
        f"mean of {CHIPS} chips in the fast model. continual.png plots each task's accuracy as the tasks go by.",
    ]
    details = {"tasks": curves, "plot": _plot(curves, request.out / "continual.png")}
    return Reproduction("Learning without forgetting", rows, notes, details)


def _measure(
    design: PipelineDesign, dataset: Dataset, request: Request, *, from_few: bool
) -> tuple[dict[str, float], dict[str, Any]]:
    workload = make_workload(design, dataset, request.train, request.test, request.seed)
    train, test = (Samples(frames.images(), frames.labels) for frames in (workload.train, workload.test))
    classes, random = np.unique(train.labels), np.random.default_rng(request.seed)
    if len(classes) <= TASK_CLASSES or not np.array_equal(classes, np.unique(test.labels)):
        raise InputError(f"tasks need more than {TASK_CLASSES} classes, each with training and test frames")
    train, golden, found = train.take(random.permutation(len(train.labels))), Golden(design), {}

    with simulated_pipeline(design, "fast") as simulated:
        chip = Hardware(simulated)
        found["task after task"], counting = _task_by_task(chip, train, test, classes)
        model = Model(design, simulated.state, workload.class_names)
        found["all at once"] = _accuracy(chip, [train], test)
        for count in FEW if from_few else ():
            draws = (_accuracy(chip, [train.few(classes, count, random)], test) for _ in range(DRAWS))
            found[f"from {count} frames a class"] = statistics.fmean(draws)
        if from_few:
            late = train.few(classes[-1:], FEW[-1], random)
            found[f"the last class late, from {FEW[-1]} frames"] = _accuracy(chip, [train.of(classes[:-1]), late], test)
            found["that class alone"] = _percent(chip, test.of(classes[-1:]))

    announce("Trying other orders, the corrective memory and the crossbar")
    orders = [_tasks(random.permutation(classes)) for _ in range(request.runs or ORDERS)]
    ends = [_accuracy(golden, [train.of(task) for task in tasks], test) for tasks in orders]
    found |= {f"golden, {which} of {len(ends)} orders": f(ends) for which, f in (("worst", min), ("best", max))}
    rival = Golden(_with_corrective_memory(design))
    found["golden, corrective, task after task"], corrective = _task_by_task(rival, train, test, classes)
    plan, active = plan_of(design, load_device("rram")), active_rows(model, test.images)
    winners = [chip_scores(program(plan, model, request.seed + at), active).argmax(axis=1) for at in range(CHIPS)]
    found["task after task, programmed on rram"] = 100 * float(np.mean(winners == test.labels))
    names = [", ".join(dataset.class_names[label] for label in task) for task in _tasks(classes)]
    return found, {"classes": names, "counting": counting, "corrective": corrective}


def _with_corrective_memory(design: PipelineDesign) -> PipelineDesign:
    digits, keys = load_design("digits").resolved(), design.resolved()
    learning = {key: digits["pooler"][key] for key in ("adapt_every", "freeze_after")}
    return require_kind(
        parse_design(keys | {"memory": digits["memory"], "pooler": keys["pooler"] | learning}), PipelineDesign
    )


def _tasks(classes: Ints) -> list[Ints]:
    return np.split(classes, range(TASK_CLASSES, len(classes), TASK_CLASSES))


def _percent(learner: Hardware | Golden, test: Samples) -> float:
    return 100 * float(np.mean(learner.winners(test) == test.labels))


def _accuracy(learner: Hardware | Golden, lessons: list[Samples], test: Samples) -> float:
    learner.clear()
    for samples in lessons:
        learner.learn(samples)
    return _percent(learner, test)


def _task_by_task(
    learner: Hardware | Golden, train: Samples, test: Samples, classes: Ints
) -> tuple[float, list[list[float]]]:
    """The accuracy at the end, and after each task that of every task so far. Any class may be the answer."""
    tasks, after = _tasks(classes), []
    learner.clear()
    for at, task in enumerate(tasks):
        learner.learn(train.of(task))
        after.append([_percent(learner, test.of(earlier)) for earlier in tasks[: at + 1]])
    return statistics.fmean(after[-1], [int(np.isin(test.labels, task).sum()) for task in tasks]), after


def _plot(curves: dict[str, Any], path: Path) -> Path:
    figure = Figure(figsize=(10, 3.4 * len(curves)), layout="constrained")
    panels = figure.subplots(len(curves), 2, sharey=True, squeeze=False)
    for (data, found), row in zip(curves.items(), panels, strict=True):
        for memory, axes in zip(("counting", "corrective"), row, strict=True):
            steps = range(1, len(found["classes"]) + 1)
            for at, name in enumerate(found["classes"]):
                axes.plot(steps[at:], [after[at] for after in found[memory][at:]], marker="o", label=name)
            axes.set(xlabel="Tasks taught", xticks=steps, ylim=(-3, 103))
            axes.set_title(f"{data}, {memory} memory", parse_math=False)
        row[0].set_ylabel("Accuracy on each task, %")
        for text in row[0].legend(title="Classes", loc="lower left", ncols=3, fontsize="small").get_texts():
            text.set_parse_math(False)
    return save_figure(figure, path)
