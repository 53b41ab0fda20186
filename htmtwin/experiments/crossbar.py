"""The learning recognizer on crossbars of measured memristors, beside published chips."""

import statistics
import tempfile
from pathlib import Path

from htmtwin.analog.crossbar.chip import Chip
from htmtwin.analog.crossbar.cost import LEFT_OUT
from htmtwin.analog.crossbar.loading import load_device
from htmtwin.data import load_dataset
from htmtwin.design import PipelineDesign, load_design, require_kind
from htmtwin.design.device import MEASURED_DEAD
from htmtwin.errors import InputError
from htmtwin.experiments.crossbar_variation import Score, Trials
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.model_file import Model
from htmtwin.models import train
from htmtwin.models.crossbar import make_chip, plan_of
from htmtwin.models.evaluation import model_workload
from htmtwin.sim.circuits.crossbar import Options, check_crossbar
from htmtwin.sim.circuits.monte_carlo import save_sweep
from htmtwin.sim.result import CheckResult
from htmtwin.tools import ngspice_library

DATA = ("mnist", "hoda-digits")
CHIPS, SIDE_CHIPS = 10, 3
PROGRAMMED_PAPER, LEARNED_PAPER = 99.0, 91.71
PUBLISHED = (
    "Ours are simulations, and the published MNIST figures are of measured silicon: NeuRRAM (Wan et al., Nature 608, "
    "2022) was programmed, and the array of Li et al. (Nature Communications 9, 2018) learned in place."
)


def reproduce(request: Request) -> Reproduction:
    """Program chips for each data set. On the first, also learn in place, sweep, and measure the costs in ngspice."""
    design, rram, chips = load_design(request.design or "digits"), load_device("rram"), request.runs or CHIPS
    plan_of(design, rram)
    ngspice_library()
    datasets = {name: load_dataset(name, request.seed) for name in ([request.data] if request.data else DATA)}
    rows, further, details = list[Row](), list[Row](), dict[str, object]()
    for name, dataset in datasets.items():
        model, _ = train(design, dataset, request.train, request.seed, calibrate=False)
        trials = Trials(model, name, request.train, request.test, request.seed)
        (scores,) = trials.score([rram], chips)
        rows.append(Row(f"{name}: golden model", None, 100 * trials.golden_accuracy))
        rows += _accuracy_rows(f"{name}: programmed on rram", PROGRAMMED_PAPER if name == "mnist" else None, scores)
        if not details:
            checked = circuit_costs(model, make_chip(model, rram, seed=request.seed).chip, name, request)
            learns_in_place = plan_of(design, rram).design.memory.kind == "corrective"
            further = _learned_rows(trials, name, chips) if learns_in_place else []
            further += [Row(f"rram: {row['cost']}", None, row["value"], row["unit"]) for row in checked.tables["Costs"]]
            points, golden = trials.sweep(rram, min(chips, SIDE_CHIPS)), {"accuracy": trials.golden_accuracy}
            saved = save_sweep(points, golden, f"rram on {name}, simulated", request.out / "crossbar")
            details = {"costs": checked.details["costs"], "points": saved["points"], "plot": saved["pictures"][0]}
    notes = [
        f"Mean of {chips} chip(s) in the fast model, with wires, converters, gain error, noise and 1% of the devices "
        f"stuck; rram is two days old. The rows with more dead devices are of {min(chips, SIDE_CHIPS)} chip(s).",
        PUBLISHED,
        f"Energy and time are from ngspice, for one image through every tile. Left out are {LEFT_OUT}.",
        "crossbar.png plots accuracy against each non-ideality.",
    ]
    return Reproduction("The learning recognizer on a simulated crossbar", rows + further, notes, details)


def _accuracy_rows(name: str, paper: float | None, scores: tuple[Score, ...]) -> list[Row]:
    percent = [100 * score.accuracy for score in scores]
    return [Row(name, paper, statistics.fmean(percent)), Row(f"{name}, worst chip", None, min(percent))]


def _learned_rows(trials: Trials, data: str, chips: int) -> list[Row]:
    usual = trials.score([load_device(name) for name in MEASURED_DEAD], chips)
    as_measured = [load_device(name, {"stuck_fraction": dead}) for name, dead in MEASURED_DEAD.items()]
    damaged = trials.score(as_measured, min(chips, SIDE_CHIPS))
    rows = []
    for (device, dead), scores, worse in zip(MEASURED_DEAD.items(), usual, damaged, strict=True):
        name = f"{data}: learned in place on {device}"
        rows += _accuracy_rows(name, LEARNED_PAPER if data == "mnist" else None, scores)
        rows += [
            Row(f"{name}, {dead:.1%} dead", None, 100 * statistics.fmean(score.accuracy for score in worse)),
            Row(f"{name}, mean writes", None, statistics.fmean(score.mean_writes or 0 for score in scores), "a device"),
            Row(f"{name}, most writes", None, max(score.most_writes or 0 for score in scores), "a device"),
        ]
    return rows


def circuit_costs(model: Model, chip: Chip, data: str, request: Request) -> CheckResult:
    """The check of one image in ngspice, which must pass."""
    design, workload = require_kind(model.design, PipelineDesign), model_workload(model, data, 0, 1, request.seed)
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as scratch:  # a report would take its files for a broken run
        found = check_crossbar(design, model.arrays, chip, workload, Path(scratch), Options((), every_row=False))
    if not found.passed:
        raise InputError(f"the circuit fails its check, so it has no costs to report: {found.comparison.first}")
    return found
