"""`htmtwin sim-mixed --device`: the Verilog pooler and control in lock-step with the SPICE crossbar.

Only pixels and labels go in. The golden model and the fast model are used afterwards, to judge what came out.
"""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.analog.crossbar.benches import EDGE_S, host_bench, input_pins
from htmtwin.analog.crossbar.chip import Chip, blank_chip, programmed_chip
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.analog.crossbar.tile import Tile
from htmtwin.arrays import Ints
from htmtwin.data.frames import Frames, Workload
from htmtwin.errors import InputError
from htmtwin.golden.recognizer.pipeline import RecognizerPipeline
from htmtwin.golden.recognizer.views import training_stream
from htmtwin.hdl.cores.crossbar.core import CrossbarCore
from htmtwin.hdl.cores.crossbar.geometry import SHARE_BITS, WRITE_CLOCKS, WRITES, CrossbarGeometry, Tiles
from htmtwin.hdl.interface import Flag
from htmtwin.sim.circuits.checks import Check, compare
from htmtwin.sim.circuits.crossbar import save_readings
from htmtwin.sim.circuits.crossbar_codes import TOLERANCE, Codes, describe_share, exact_share
from htmtwin.sim.circuits.crossbar_mixed_pins import LOWERING, RAISING, PinLog, PinsDiffer, weight_nodes
from htmtwin.sim.circuits.crossbar_trials import with_last_bits_high
from htmtwin.sim.circuits.lock_step import Coupling, Drive, golden_stages, mixed_result, run_in_lock_step, write_traces
from htmtwin.sim.observed import StageRows, Stages
from htmtwin.sim.result import CheckResult
from htmtwin.sim.scoreboard import compare_stages

MAX_DEVICES, MAX_CONVERTERS, MAX_DEVICE_CLOCKS = 4096, 64, 20_000_000
SHARE_SIGMAS = 5  # the rows pulsed are a random draw, and a sound control must not fail by chance


def check_size(plan: Plan, frames: int) -> None:
    """Refuse a crossbar that the control cannot drive, or that would take ngspice hours."""
    device, devices, converters = plan.device, 2 * plan.design.code_bits * plan.classes, plan.tiles * plan.classes
    if (memory := plan.design.memory.kind) != "corrective":
        raise InputError(f"the crossbar's Verilog control is for the corrective memory, not a {memory} one; use analog")
    if devices > MAX_DEVICES or converters > MAX_CONVERTERS:
        raise InputError(
            f"every tile runs in ngspice, and {devices:,} devices with {converters:,} converters are past the limits "
            f"of {MAX_DEVICES:,} and {MAX_CONVERTERS}; use a smaller design, such as the crossbar-tiny preset"
        )
    if plan.design.code_bits % plan.rows:
        raise InputError(f"the code's {plan.design.code_bits:,} bits must fill whole tiles of {plan.rows} rows")
    if device.learns_in_place and device.spice:
        raise InputError(f"{device.name}: sim-mixed cannot judge a subcircuit's learning; leave out its `pulses` key")
    if device.learns_in_place and device.pulse_s < plan.clock_s:
        raise InputError(f"a pulse lasts whole clocks, so pulse_s must be at least {plan.clock_s:.3g}")
    if (work := devices * frames * (plan.bits + 2 * (_pulse_clocks(plan) + WRITE_CLOCKS))) > MAX_DEVICE_CLOCKS:
        raise InputError(f"devices × clocks is {work:,}, past the limit of {MAX_DEVICE_CLOCKS:,}; use fewer frames")


def run_crossbar_mixed(
    plan: Plan,
    workload: Workload,
    out: Path,
    state: Mapping[str, Ints] | None = None,
    seed: int = 0,
    fault: str | None = None,
) -> CheckResult:
    """Simulate the chip that `seed` draws, starting from a model's `state` if there is one, and judge it.

    A device with pulses starts blank and learns the training frames in place. Any other is programmed beforehand with
    what the host learns from them, and the chip sees only the test frames. Among the result's details, `corrections`
    counts the training frames that led to pulses, and `pulses` the devices that got one.
    """
    design, golden = plan.design, RecognizerPipeline(plan.design)
    if state is not None:
        golden.load(state)
    if plan.device.learns_in_place:
        chip = blank_chip(plan, seed)
        golden.state["counters"][...] = 0
    else:
        for _, images, labels in training_stream(design, workload.train, seed).batches() if len(workload.train) else ():
            golden.learn(images, labels)
        state = {name: values.copy() for name, values in golden.state.items()}
        chip = programmed_chip(plan, state["counters"], seed).with_read_noise()
        workload = replace(workload, train=Frames.of(workload.test.images(slice(0)), workload.test.labels[:0]))
    if not len(workload):
        raise InputError("there are no frames for the chip, so nothing would be checked")
    check_size(plan, len(workload))
    margin = max(1, math.ceil(design.memory.margin * chip.g_count / plan.g_step))
    sizes = Tiles(plan.tiles, plan.bits, _pulse_clocks(plan), margin, plan.device.learns_in_place)
    rows, classes = tuple(range(plan.rows)), tuple(range(plan.classes))
    tiles = [Tile(index, rows, classes, sizes.learns) for index in range(plan.tiles)]
    core, coupling = CrossbarCore(CrossbarGeometry(design, sizes), state), _coupling(chip, tiles, fault)
    seen = run_in_lock_step(core, coupling, workload, out)

    ideal = golden_stages(
        design,
        golden.train(workload.train.images(), workload.train.labels) if len(workload.train) else {},
        golden.match(workload.test.images()) if len(workload.test) else {},
    )
    write_traces(design, ideal, seen, ("sdr", "winner"), out)  # the chip's scores are in converter steps
    known: dict[str, Any] = {
        "checked": ["the Verilog pooler and control", "the SPICE crossbar"],
        "reference": "the golden and fast models",
        "tolerance": TOLERANCE,
        "readings": "converters",
        "details": {"corrections": 0, "pulses": 0, "golden_accuracy": None},
    }
    if seen.early_end:
        return mixed_result(workload, seen, [], **known)
    log, checks, corrections = PinLog(chip, tiles, seen.volts, sizes.pulse_clocks), [], 0
    with contextlib.suppress(PinsDiffer):
        expected, corrections = _expected_stages(log, np.asarray(ideal["sdr"].values), workload.train.labels, margin)
        lengths = design.stage_lengths | {"flags": 1}
        observed = {stage: seen.stages[stage] for stage in expected}
        checks.append(Check("control", "codes, scores and verdicts", compare_stages(expected, observed, lengths)))
        winners = np.ravel(seen.stages["winner"].values)
        known |= {"winners": winners, "accuracy": workload.accuracy(winners, design.classes)}
        read, shape = Codes.joined(log.reads), (-1, plan.tiles, plan.classes)
        save_readings(out, read.expected.reshape(shape) + 0.0, read.actual.reshape(shape) + 0.0, "converter steps")
    held = np.concatenate([golden.state[array.name].ravel() for array in core.interface.state])
    checks += [*log.checks(), compare("control", "read-back", held[None], seen.state[None])]
    if log.offered:
        share = coupling.ties["share"] / (1 << SHARE_BITS)
        within = SHARE_SIGMAS * math.sqrt(log.offered * share * (1 - share))
        checks.append(compare("control", "rows pulsed", share * log.offered, log.pulsed, within=within))
    result = mixed_result(workload, seen, checks, **known)
    result.skipped = [job for job, done in (("learning", log.pulsed), ("matching", result.tested)) if not done]
    golden_accuracy = workload.accuracy(np.ravel(ideal["winner"].values if result.tested else ()), design.classes)
    result.details |= {"corrections": corrections, "pulses": log.pulsed, "golden_accuracy": golden_accuracy}
    result.notes += [
        f"{plan.device.name}: {plan.description}",
        f"{result.trained} training frame(s) made {corrections} correction(s), which pulsed {log.pulsed} device(s).",
    ]
    if log.reads:
        result.details["exact_codes"] = exact_share(log.reads)
        result.notes.append(describe_share(result.details["exact_codes"]))
    if result.accuracy is not None:
        result.notes.append(f"Accuracy: {result.accuracy:.0%}, and the golden model's is {golden_accuracy:.0%}.")
    return result


def _pulse_clocks(plan: Plan) -> int:
    return int(plan.device.pulse_s / plan.clock_s + 1e-9) if plan.device.learns_in_place else 1


def _coupling(chip: Chip, tiles: Sequence[Tile], fault: str | None) -> Coupling:
    plan, bench = chip.plan, host_bench(chip, tiles)
    probes = (*input_pins(plan, tiles), *(pin for pin in bench.probes if "." not in pin), *weight_nodes(chip, tiles))
    if fault == "last-bit-high":
        bench = with_last_bits_high(bench, plan, tiles)
    ports = {
        "rows": [tile.row_pin(row) for tile in tiles for row in tile.rows],
        "hold": [f"hold{bit}" for bit in range(plan.bits - 1)],
        "select": [f"select{label}" for label in range(plan.classes)],
        **{pin: [pin] for pin in ("read", "zero", *WRITES)},
    }
    # A converter's pins run from its top bit, and a port's from bit 0. The fault leaves them the wrong way round.
    order = 1 if fault == "swapped-inputs" else -1
    codes = [pin for tile in tiles for label in tile.classes for pin in tile.code_pins(plan, label)[::order]]
    return Coupling(
        replace(bench, probes=probes, unsolvable=fault == "no-convergence"),
        {pin: Drive(port, bit, 1, plan.supply_v) for port, pins in ports.items() for bit, pin in enumerate(pins)},
        {"codes": codes},
        plan.supply_v / 2,
        plan.device.pulse_s / _pulse_clocks(plan) if plan.device.learns_in_place else plan.clock_s,
        EDGE_S,
        {"share": max(1, round(plan.device.learning.first_share * (1 << SHARE_BITS)))},
        "tiles_busy",
    )


def _expected_stages(log: PinLog, codes: Ints, labels: Ints, margin: int) -> tuple[Stages, int]:
    """What the Verilog owes for the converter codes that ngspice gave it, and the number of corrections."""
    rivals, scores, corrections = [], [], 0
    for frame, code in enumerate(codes):
        active = np.flatnonzero(code)
        sums = log.read(frame, active).sum(axis=0)
        if frame >= len(labels):
            scores.append(sums)
            continue
        label = int(labels[frame])
        rival = int(np.where(np.arange(len(sums)) == label, -1, sums).argmax())
        rivals.append((rival, sums[label] - sums[rival]))
        if sums[label] - sums[rival] < margin:
            corrections += 1
            log.write(frame, active, label, RAISING)
            log.write(frame, active, rival, LOWERING)
    log.finish()
    frames = np.arange(len(codes))
    training, testing = frames[: len(labels)], frames[len(labels) :]
    return {
        "sdr": StageRows(frames, codes),
        "rival": StageRows(training, np.array(rivals)),
        "score": StageRows(testing, np.array(scores)),
        "winner": StageRows(testing, np.array([[each.argmax()] for each in scores])),
        "flags": StageRows(frames, (frames < len(labels))[:, None] * Flag.TRAIN),
    }, corrections
