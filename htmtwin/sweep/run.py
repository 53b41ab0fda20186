"""Running a sweep, and resuming one."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from htmtwin.data.dataset import Dataset
from htmtwin.design import Design, with_keys
from htmtwin.design.analog import Analog
from htmtwin.errors import InputError
from htmtwin.files import remove_output, write_text
from htmtwin.kinds import kind_of
from htmtwin.plots import save_figure
from htmtwin.progress import announce, progress_bar
from htmtwin.sweep.grid import Settings, describe
from htmtwin.sweep.job import Failure, Job, Method, Score, release
from htmtwin.sweep.local import run_locally
from htmtwin.sweep.plot import draw_sweep
from htmtwin.sweep.results import Point, Sweep
from htmtwin.sweep.validation import PackedData, with_validation_split

TABLE, PLOT, FINISHED = "sweep.csv", "sweep.png", "points"


def run_sweep(
    design: Design,
    grid: Sequence[Settings],
    dataset: Dataset,
    out: Path,
    method: Method | None = None,
    *,
    processes: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
) -> Sweep:
    """Score `design` with each of the grid's settings, and write sweep.csv and sweep.png to `out`.

    Points are scored on a share held out of the training split; the test split is never used. Each score is kept in
    `out` as it arrives, and is reused by any later sweep that asks for exactly the same thing. A point that cannot be
    scored, or takes more than `timeout` seconds, gets a row that says why.
    """
    method = method or Method()
    designs = variants(design, grid, method)
    if scheduler is None:
        _ = kind_of(design).trainer.fit  # a missing package is one error, not one for each point
    circuit = any(_varies_devices(design, settings) for settings in grid)
    data = PackedData.of(dataset if kind_of(design).inputs else with_validation_split(dataset, method.seed))
    same_for_all = method, circuit, data.digest, release(design)
    plans = [each if isinstance(each, Failure) else Job(each.resolved(), *same_for_all) for each in designs]
    jobs = {plan.key: plan for plan in plans if isinstance(plan, Job)}
    kept = {key: score for key in jobs if (score := _load(out / FINISHED / f"{key}.json"))}
    answers: dict[str, Score | Failure] = dict(kept)
    for stale in (TABLE, PLOT):
        remove_output(out / stale)
    if kept:
        announce(f"Resuming: {len(kept):,} of {len(jobs):,} points are already scored")

    if waiting := [job for key, job in jobs.items() if key not in kept]:
        if scheduler is None:
            arriving = run_locally(waiting, data, processes, timeout)
        else:
            from htmtwin.sweep.cluster import run_on_cluster  # needs the `cluster` extra

            arriving = run_on_cluster(waiting, data, scheduler, timeout)
        with contextlib.closing(arriving), progress_bar("Sweeping", len(waiting), "point") as bar:
            for job, answer in arriving:
                if isinstance(answer, Score):
                    write_text(out / FINISHED / f"{job.key}.json", answer.model_dump_json() + "\n")
                answers[job.key] = answer
                bar.update()

    points = [
        Point(number, settings, plan)
        if isinstance(plan, Failure)
        else Point(number, settings, _as_asked(plan, settings, answers[plan.key]), plan.key in kept)
        for number, (settings, plan) in enumerate(zip(grid, plans, strict=True), start=1)
    ]
    sweep = Sweep(points, "luts" if method.target else "memory_bits", circuit)
    sweep.write_csv(out / TABLE)
    if sweep.places:
        save_figure(draw_sweep(sweep), out / PLOT)
    return sweep


def variants(design: Design, grid: Sequence[Settings], method: Method) -> list[Design | Failure]:
    """Each point's design, or why there is none. A grid without one valid point is an error."""
    if method.target and not kind_of(design).has_hardware:
        raise InputError(f"{design.description} has no hardware, so it has no LUTs; sweep its memory")
    designs: list[Design | Failure] = []
    for settings in grid:
        try:
            designs.append(with_keys(design, settings))
        except InputError as error:
            designs.append(Failure("refused", str(error).removeprefix("design: ")))
    if not designs:
        raise InputError("the grid has no points")
    if isinstance(first := designs[0], Failure) and all(isinstance(each, Failure) for each in designs):
        raise InputError(f"no point of the grid is a valid design; at {describe(grid[0])}: {first.reason}")
    return designs


def _varies_devices(design: Design, settings: Settings) -> bool:
    if (analog := design.model_dump().get("analog")) is None:
        return False
    return analog != Analog().model_dump() or any(key.startswith("analog") for key in settings)


def _as_asked(job: Job, settings: Settings, answer: Score | Failure) -> Score | Failure:
    """Training takes the number of classes from the data; a row must not claim another."""
    if isinstance(answer, Score) and "classes" in settings and answer.classes != job.keys["classes"]:
        return Failure("refused", f"the data has {answer.classes} classes")
    return answer


def _load(path: Path) -> Score | None:
    try:
        return Score.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        # A changed file is never overwritten, so it must make way for the new score.
        path.rename(path.with_suffix(f".damaged-{path.stat().st_mtime_ns}"))
        return None
