"""The whole bill for one image: a chip with a crossbar, beside the same recognizer with its counters in RAM."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from htmtwin.analog.crossbar.chip import Chip
from htmtwin.analog.crossbar.loading import load_device
from htmtwin.analog.crossbar.plan import LOGIC_CLOCK_S
from htmtwin.analog.process_files import load_process
from htmtwin.data import load_dataset
from htmtwin.data.frames import Workload
from htmtwin.design import load_design
from htmtwin.errors import InputError
from htmtwin.experiments.crossbar import circuit_costs
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.experiments.standard_cells import Gates, cost_cells, measure_gates
from htmtwin.hdl.cores.crossbar.core import CrossbarCore
from htmtwin.hdl.cores.crossbar.geometry import CrossbarGeometry
from htmtwin.hdl.export import TOP
from htmtwin.hdl.synth.energy import CLOCK, LOGIC, RAMS
from htmtwin.hdl.synth.macros import load_macros
from htmtwin.hdl.synth.standard_cells import read_liberty
from htmtwin.hdl.top import Top
from htmtwin.hdl.verilog.modules import to_verilog
from htmtwin.model_file import Model, load_model
from htmtwin.models import train
from htmtwin.models.crossbar import make_chip, plan_of
from htmtwin.models.evaluation import model_workload
from htmtwin.sim.circuits.crossbar_mixed import check_control, control_sizes
from htmtwin.sim.gates.activity import MOST_FRAMES
from htmtwin.sim.gates.crossbar import simulate_crossbar_gates
from htmtwin.tools import ngspice_library

NOMINAL_MHZ = 1e-6 / LOGIC_CLOCK_S
COLUMNS = {
    "image_j": ("nJ an image", 1e9),
    "busy_s": ("ns an image", 1e9),
    "idle_w": ("idle, mW", 1e3),
    "stopped_w": ("clock stopped, µW", 1e6),
    "area_mm2": ("mm²", 1),
}
LIMITS = (
    "Everything is simulated, before layout. Wires, glitches, pads and the supplies' own losses are left out. The "
    "tiles' area is that of their drawn devices alone, so a layout would add more to it than to the rest."
)


@dataclass(frozen=True)
class Line:
    """`image_j` is at full rate. `idle_w` is with no image and the clock running, and `stopped_w` with neither."""

    part: str
    process: str
    image_j: float
    busy_s: float
    idle_w: float
    stopped_w: float
    area_mm2: float


def reproduce(request: Request) -> Reproduction:
    """Map both chips' logic and run test images through it, and read the first image in ngspice."""
    if request.liberty is None:
        raise InputError("the digital half needs a standard-cell library; give one as --liberty FILE")
    if request.model and request.design:
        raise InputError("a model has its own design; give --model or --design, not both")
    device, process = load_device(request.device or "rram"), load_process(request.process or "generic")
    data, model = request.data or "mnist", load_model(request.model) if request.model else None
    design = model.design if model else load_design(request.design or "digits")
    plan = plan_of(design, device, process)
    if plan.design != design:
        raise InputError("the crossbar's Verilog control has no normaliser; use a design without one")
    check_control(plan)
    read_liberty(request.liberty), load_macros(request.rams)  # a wrong name is found before the long training
    ngspice_library()
    model = (
        model or train(plan.design, load_dataset(data, request.seed), request.train, request.seed, calibrate=False)[0]
    )
    workload = model_workload(model, data, 0, request.test, request.seed)
    settings: dict[str, Any] = {"rams": request.rams, "seed": request.seed}
    digital = measure_gates(
        plan.design, workload, request.liberty, request.out / "all-digital", model.arrays, **settings
    )
    chip = make_chip(model, device, data, request.train, request.seed, process).chip
    control = _control(request, model, chip, workload)
    digital, control = digital.at_most(NOMINAL_MHZ), control.at_most(NOMINAL_MHZ)
    analog = circuit_costs(model, chip, data, request).details["costs"]

    bills = {"crossbar": _crossbar_lines(chip, analog, control), "all digital": _digital_lines(digital, "counters")}
    gates, rows = {"crossbar": control, "all digital": digital}, []
    for name, lines in bills.items():
        lines.append(whole := _total(lines, _period_s(gates[name])))
        rows += [
            Row(f"{name}: clock", None, gates[name].clock_mhz, "MHz"),
            Row(f"{name}: speed", None, 1e-6 / whole.busy_s, "million images a second"),
            Row(f"{name}: energy", None, 1e9 * whole.image_j, "nJ an image"),
            Row(f"{name}: area", None, whole.area_mm2, "mm²"),
        ]
    table = [
        {"chip": name, "part": line.part, "process": line.process}
        | {heading: _rounded(getattr(line, key) * scale) for key, (heading, scale) in COLUMNS.items()}
        for name, lines in bills.items()
        for line in lines
    ]
    frames = min(len(workload.test), MOST_FRAMES)
    notes = [
        f"The digital lines are from {frames} test images of {data} in the gates, sent back to back. "
        f"The tiles' are from one image in ngspice, on {device.name}. {process.note}",
        LIMITS,
        *digital.notes,
    ]
    if control.clock_mhz < NOMINAL_MHZ:
        notes.append(
            f"The control misses its {NOMINAL_MHZ:g} MHz, so the tiles' reads are longer and dearer in proportion."
        )
    details = {
        "bills": {name: [asdict(line) for line in lines] for name, lines in bills.items()},
        "standard_cells": {name: each.as_dict() for name, each in gates.items()},
        "costs": analog,
    }
    return Reproduction(
        "One image on a whole chip, with and without memristors", rows, notes, details, {"The whole bill": table}
    )


def _rounded(value: float) -> float:
    return round(value) if value >= 100 or not value else float(f"{value:.3g}")


def _control(request: Request, model: Model, chip: Chip, workload: Workload) -> Gates:
    assert request.liberty
    core = CrossbarCore(geometry := CrossbarGeometry(chip.plan.design, control_sizes(chip)))
    verilog = to_verilog(Top(core.interface, core, core.pins), TOP, power_up=False, preloaded=False)
    costs = cost_cells(verilog, request.liberty, request.rams, request.out / "crossbar")
    return Gates(
        costs, simulate_crossbar_gates(costs.netlist, geometry, chip, model.arrays, workload.test), NOMINAL_MHZ
    )


def _period_s(gates: Gates) -> float:
    assert gates.activities.matching
    return 1 / gates.frames_per_second(gates.activities.matching)


def _crossbar_lines(chip: Chip, analog: dict[str, Any], control: Gates) -> list[Line]:
    """The control counts a read's phases in clocks, so a slower clock stretches them."""
    stretch, process, idle_w = NOMINAL_MHZ / control.clock_mhz, chip.plan.process.name, analog["idle_watts"]
    read_s, paused_s = stretch * analog["image_seconds"], control_sizes(chip).read_clocks / (control.clock_mhz * 1e6)
    asleep_s = _period_s(control) - read_s
    return [
        *_digital_lines(control, "control", paused_s),
        Line(
            "tiles, reading", process, stretch * analog["read_joules"], read_s, 0, 0, sum(analog["areas_mm2"].values())
        ),
        Line("tiles, asleep", process, idle_w * asleep_s, asleep_s, idle_w, idle_w, 0),
    ]


def _digital_lines(gates: Gates, rest: str, paused_s: float = 0.0) -> list[Line]:
    """The pooler, and the `rest` with its sums. The energy of each includes the time that it waits."""
    costs, period_s = gates.costs, _period_s(gates)
    assert gates.activities.matching
    figures = np.stack([gates.frame_j(gates.activities.matching), gates.idle_w, costs.leakage_w, costs.area_um2 / 1e6])
    in_pooler, lines = np.char.startswith(costs.netlist.modules, "core.pooler"), []
    for block, modules, busy_s in (
        ("pooler", in_pooler, period_s - paused_s),
        (f"{rest} and sums", ~in_pooler, period_s),
    ):
        cells, macros = ("cells", costs.netlist.library.name, [LOGIC, CLOCK]), ("RAMs", costs.macros_name, [RAMS])
        for kind, process, parts in (cells, macros):
            image_j, idle_w, stopped_w, area_mm2 = figures[:, modules][..., parts].sum(axis=(1, 2)).tolist()
            lines += [Line(f"{block}, {kind}", process, image_j, busy_s, idle_w, stopped_w, area_mm2)] * bool(area_mm2)
    return lines


def _total(lines: list[Line], period_s: float) -> Line:
    sums = {key: sum(getattr(line, key) for line in lines) for key in COLUMNS}
    return Line("whole chip", "", **sums | {"busy_s": period_s})
