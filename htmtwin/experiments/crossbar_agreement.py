"""How closely the crossbar's fast model follows ngspice over all the devices that it accepts, and how much faster."""

import time
from typing import Any

import numpy as np
from pydantic import BaseModel

from htmtwin.analog.crossbar import fast
from htmtwin.analog.crossbar.chip import Chip, generator
from htmtwin.analog.crossbar.fast import ActiveRows
from htmtwin.analog.crossbar.loading import load_device
from htmtwin.analog.crossbar.tile import Tile
from htmtwin.data import load_dataset
from htmtwin.design import load_design
from htmtwin.design.device import Array, Device
from htmtwin.errors import InputError
from htmtwin.experiments.crossbar_variation import Trials
from htmtwin.experiments.outcome import Reproduction, Request, Row
from htmtwin.model_file import Model
from htmtwin.models import train
from htmtwin.models.crossbar import plan_of, program
from htmtwin.sim.circuits.crossbar import ALL_CORNERS
from htmtwin.sim.circuits.crossbar_codes import TOLERANCE_STEPS, check_bias
from htmtwin.sim.circuits.crossbar_trials import read_trial, reads_in
from htmtwin.sim.circuits.jobs import Finding, Job, findings_of
from htmtwin.tools import ngspice_library

DEVICES = 200
CLASSES_READ = 4
AT_AN_END = 0.5  # the share of draws that take one end of a key's range
MOST_TRIES = 1000
# Each key that shapes the circuit. The others only change which conductances a chip holds.
KEYS: dict[str, type[BaseModel]] = {
    **dict.fromkeys(("g_max_us", "read_v", "set_v", "reset_v"), Device),
    **{f"array.{key}": Array for key in Array.model_fields},
}


def reproduce(request: Request) -> Reproduction:
    """Read one tile of each of `runs` random devices, at a random corner, with a real code and a trained model."""
    ngspice_library()
    data, design = request.data or "sample", load_design(request.design or "digits")
    plan_of(design, load_device("rram"))
    model, _ = train(design, load_dataset(data, request.seed), request.train, request.seed, calibrate=False)
    active = Trials(model, data, test=request.test, seed=request.seed).active
    random = np.random.default_rng(request.seed)
    drawn = [_accepted_device(model, active, random) for _ in range(request.runs or DEVICES)]
    jobs = [_job(model, device, active, request.seed + run) for run, (device, _) in enumerate(drawn)]
    findings = findings_of(jobs, None)

    # A simulation that failed counts as wrong in every read that it owed.
    owed = min(CLASSES_READ, model.design.classes)
    reads, errors = reads_in(findings), np.full((len(findings), owed), np.inf)
    for row, read in zip(errors, reads, strict=False):
        row[:] = np.abs(read.actual - read.expected)
    biases = [str(check.comparison.first) for check in check_bias(reads) if not check.passed]
    chip = program(plan_of(model.design, load_device("rram")), model, request.seed)
    spice_s, fast_s = sum(finding.seconds for finding in findings) / errors.size, _seconds_a_read(chip, active)
    rows = [
        Row("devices accepted and simulated", None, len(drawn), ""),
        Row("devices refused", None, sum(refused for _, refused in drawn), ""),
        Row("reads", None, errors.size, ""),
        Row("reads within one converter step", None, 100 * float(np.mean(errors <= TOLERANCE_STEPS))),
        Row("reads with the same code", None, 100 * float(np.mean(errors == 0))),
        Row(
            "devices with a code that noise does not explain", None, sum(not f.comparison.passed for f in findings), ""
        ),
        Row("bounds on bias that are broken", None, len(biases), ""),
        Row("ngspice, for a read", None, spice_s * 1e3, "ms"),
        Row("fast model, for a read", None, fast_s * 1e9, "ns"),
        Row("speed ratio", None, spice_s / fast_s, "×"),
    ]
    missed = [
        {"device": device.model_dump(exclude={"programming", "learning"}), "first": str(finding.comparison.first)}
        for (device, _), finding in zip(drawn, findings, strict=True)
        if finding.comparison.first
    ]
    notes = [
        f"Each of {', '.join(KEYS)} and the on/off ratio is drawn from its whole range, and is at one end of it "
        "half of the time. A read is one class of one tile. Times are CPU times.",
        *biases,
    ]
    return Reproduction("The crossbar's fast model against ngspice", rows, notes, {"missed": missed})


def _accepted_device(model: Model, active: ActiveRows, random: np.random.Generator) -> tuple[Device, int]:
    """A random device that the fast model accepts for these codes, and how many it refused first."""
    for refused in range(MOST_TRIES):
        keys: dict[str, Any] = {key: _drawn(random, *_range(section, key)) for key, section in KEYS.items()}
        keys["array.converter_bits"] = round(keys["array.converter_bits"])
        keys["g_min_us"] = keys["g_max_us"] * _drawn(random, 0, 2 / 3)
        keys["programming"] = {1: [keys["g_max_us"] * _drawn(random, 0, 0.1)]}
        keys["stuck_fraction"] = _drawn(random, 0, 0.3)
        try:
            device = load_device("rram", keys)
            fast.check_codes(plan_of(model.design, device), active)
        except InputError:
            continue
        return device, refused
    raise InputError(f"the fast model refused {MOST_TRIES:,} devices in a row for this design")


def _range(section: type[BaseModel], key: str) -> tuple[float, float]:
    rule = section.model_fields[key.rpartition(".")[2]].metadata
    low, high = (next(getattr(each, end) for each in rule if hasattr(each, end)) for end in ("ge", "le"))
    return low, high


def _drawn(random: np.random.Generator, low: float, high: float) -> float:
    if random.random() < AT_AN_END:
        return float(random.choice([low, high]))
    return float(low * (high / low) ** random.random() if low else random.uniform(low, high))


def _job(model: Model, device: Device, active: ActiveRows, seed: int) -> Job:
    """The tile is that of a random active bit, so that busy tiles come up more often than they do in use."""
    random, plan = np.random.default_rng(seed), plan_of(model.design, device)
    entry = random.integers(len(active.bits))
    frame, index = int(np.searchsorted(active.starts, entry, "right")) - 1, int(active.bits[entry]) // plan.rows
    rows, classes = active.in_tile(frame, index, plan.rows), random.permutation(plan.classes)[:CLASSES_READ]
    corner = ALL_CORNERS[random.integers(len(ALL_CORNERS))]

    def read() -> Finding:
        chip = program(plan, model, seed).with_read_noise()
        return read_trial(chip, Tile(index, rows, tuple(classes.tolist())), rows, corner)

    return Job("a read", "crossbar", corner, read)


def _seconds_a_read(chip: Chip, active: ActiveRows) -> float:
    noise = generator(chip.seed, "reading")
    fast.convert(chip, active, noise)  # compiles it
    start = time.process_time()
    reads = fast.convert(chip, active, noise).size
    return (time.process_time() - start) / reads
