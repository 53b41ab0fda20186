"""The crossbar, which holds a recognizer's counters in the memristors that a device file describes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from htmtwin.analog.corners import NOMINAL, Corner
from htmtwin.analog.crossbar.chip import Chip
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.analog.process import Process
from htmtwin.circuits import Request
from htmtwin.data import load_dataset
from htmtwin.data.frames import Workload, make_workload
from htmtwin.design import PipelineDesign, RecognizerDesign, require_kind
from htmtwin.design.device import Device
from htmtwin.errors import InputError
from htmtwin.experiments.crossbar_variation import Trials, default_sweeps
from htmtwin.model_file import Model
from htmtwin.models.crossbar import describe_device, make_chip, plan_of
from htmtwin.models.evaluation import model_workload
from htmtwin.sim.circuits.monte_carlo import parse_sweeps, save_sweep
from htmtwin.sim.result import CheckResult
from htmtwin.tools import ngspice_library

IMAGES = 2
# The training frames of a mixed-signal run. For a chip that is programmed, they are not simulated.
IN_PLACE_FRAMES, HOST_FRAMES = 15, 300


def check(request: Request) -> CheckResult:
    from htmtwin.sim.circuits.crossbar import Options, check_crossbar

    design, model, chip, workload = _sample(request)
    ngspice_library()
    options = Options(() if request.nominal else None, fault=request.fault, jobs=request.jobs)
    result = check_crossbar(design, model.arrays, chip, workload, request.folder(), options)
    result.notes.insert(0, describe_device(chip.plan.device))
    return result


def export(request: Request) -> list[Path]:
    from htmtwin.sim.circuits.crossbar import export_netlists

    design, model, chip, workload = _sample(request)
    return export_netlists(design, model.arrays, chip, workload, request.folder(), request.fault)


def check_mixed(request: Request) -> CheckResult:
    from htmtwin.sim.circuits.crossbar_mixed import check_size, run_crossbar_mixed

    if (device := request.device) is None:
        raise InputError("this design's circuit is a crossbar, so give --device too, such as --device rram")
    plan, model = Plan(require_kind(request.design, RecognizerDesign), device, request.process), request.model
    usual = IN_PLACE_FRAMES if device.learns_in_place else 0 if model else HOST_FRAMES
    train = usual if request.train is None else request.train
    check_size(plan, train * device.learns_in_place + (request.test or 0))
    if model:
        workload = model_workload(model, request.data, train, request.test, request.seed)
    else:
        workload = make_workload(plan.design, load_dataset(request.data), train, request.test, request.seed)
    state = model.arrays if model else None
    corners, passed = _corners_named(plan.process, request.corner or NOMINAL.name), list[str]()
    folder = request.folder()
    # The folder and the result are those of the first corner that fails, or else of the nominal one, which comes last.
    for corner in reversed(corners):
        result = run_crossbar_mixed(plan, workload, folder, state, request.seed, request.fault, corner)
        if not result.passed:
            break
        passed.insert(0, corner.name)
    result.details |= {"corner": corner.name, "corners_passed": passed}
    result.notes += [plan.process.note, f"These figures are for the corner '{corner.name}'."]
    if len(corners) > 1:
        result.notes.append(f"It passed at {len(passed)} of {len(corners)} corners, and stops at the first that fails.")
    return result


def _corners_named(process: Process, name: str) -> Sequence[Corner]:
    from htmtwin.sim.circuits.crossbar import corners_of

    def plain(text: str) -> str:
        return text.lower().replace(" ", "")

    corners = corners_of(process)
    if not (named := [corner for corner in corners if plain(name) in (plain(corner.name), "all")]):
        known = ", ".join(f"'{corner.name}'" for corner in corners)
        raise InputError(f"{process.name} has no corner '{name}'; choose from {known} and all")
    return named


def score(request: Request, vary: Sequence[str], runs: int) -> dict[str, Any]:
    model, device = _model_and_device(request)
    sweeps = parse_sweeps(vary, default_sweeps(device))
    trials = Trials(model, request.data, request.train, request.test, request.seed, request.process)
    folder = request.folder()
    points, golden = trials.sweep(device, runs, sweeps, request.jobs), trials.golden_accuracy
    saved = save_sweep(
        points, {"accuracy": golden}, f"{device.name} on {request.data}, simulated", folder / "variation"
    )
    saved["notes"][:0] = describe_device(device), request.process.note
    trained = len(trials.training_set.labels) if trials.training_set else 0
    return {"train": trained, "test": len(trials.labels), "golden_accuracy": golden, **saved}


def _model_and_device(request: Request) -> tuple[Model, Device]:
    if not (request.model and request.device):
        raise InputError("this design's circuit is a crossbar, which needs both --model FILE and --device NAME")
    if request.sizes:
        raise InputError(f"--{next(iter(request.sizes))} is for the paper's circuit, and does not go with --device")
    plan_of(request.design, request.device, request.process)
    return request.model, request.device


def _sample(request: Request) -> tuple[PipelineDesign, Model, Chip, Workload]:
    model, device = _model_and_device(request)
    workload = model_workload(model, request.data, 0, IMAGES if request.test is None else request.test, request.seed)
    chip = make_chip(model, device, request.data, request.train, request.seed, request.process).chip
    return require_kind(model.design, PipelineDesign), model, chip, workload
