"""`htmtwin sim-mixed --device`: the Verilog pooler and control in lock-step with the SPICE crossbar.

Only pixels and labels go in. The golden model and the fast model are used afterwards, to judge what came out.
"""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from htmtwin.analog.crossbar.benches import EDGE_S, host_bench, input_pins
from htmtwin.analog.crossbar.chip import Chip, blank_chip, programmed_chip
from htmtwin.analog.crossbar.plan import SUPPLY_V, Plan
from htmtwin.analog.crossbar.tile import Tile
from htmtwin.arrays import Ints
from htmtwin.data.frames import Frames, Workload
from htmtwin.errors import InputError
from htmtwin.files import atomic_path
from htmtwin.golden.pipeline import stage_records
from htmtwin.golden.recognizer.pipeline import RecognizerPipeline
from htmtwin.golden.recognizer.views import training_stream
from htmtwin.hdl.cores.crossbar.core import CrossbarCore
from htmtwin.hdl.cores.crossbar.geometry import SHARE_BITS, WRITE_CLOCKS, WRITES, CrossbarGeometry, Tiles
from htmtwin.hdl.interface import Flag
from htmtwin.sim.circuits.checks import Check, CircuitResult, compare
from htmtwin.sim.circuits.crossbar_mixed_pins import (
    CODE_TOLERANCE,
    LOWERING,
    RAISING,
    PinLog,
    PinsDiffer,
    weight_nodes,
)
from htmtwin.sim.circuits.lock_step import NEVER_S, Coupling, Drive, run_in_lock_step
from htmtwin.sim.observed import StageRows, Stages, records
from htmtwin.sim.scoreboard import compare_stages
from htmtwin.trace import write_trace

MAX_DEVICES, MAX_CONVERTERS, MAX_DEVICE_CLOCKS = 4096, 64, 20_000_000
SHARE_SIGMAS = 5


@dataclass
class CrossbarRun(CircuitResult):
    """`corrections` counts the training frames that led to pulses, and `pulses` the devices that got one."""

    checks: list[Check] = field(default_factory=list)
    corrections: int = 0
    pulses: int = 0
    golden_accuracy: float | None = None

    def as_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("corrections", "pulses", "golden_accuracy")}
        return {**super().as_dict(), **own, "parts": [check.as_dict() for check in self.checks]}


def check_size(plan: Plan, frames: int) -> None:
    """Refuse a crossbar that the control cannot drive, or that would take ngspice hours."""
    device, devices, converters = plan.device, 2 * plan.design.code_bits * plan.classes, plan.tiles * plan.classes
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
) -> CrossbarRun:
    """Simulate the chip that `seed` draws, starting from a model's `state` if there is one, and judge it.

    A device with pulses starts blank and learns the training frames in place. Any other is programmed beforehand with
    what the host learns from them, and the chip sees only the test frames.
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
    workload.save_preview(out / "inputs.npz")
    margin = max(1, math.ceil(design.memory.margin * chip.g_count / plan.g_step))
    sizes = Tiles(plan.tiles, plan.bits, _pulse_clocks(plan), margin, plan.device.learns_in_place)
    rows, classes = tuple(range(plan.rows)), tuple(range(plan.classes))
    tiles = [Tile(index, rows, classes, sizes.learns) for index in range(plan.tiles)]
    core, coupling = CrossbarCore(CrossbarGeometry(design, sizes), state), _coupling(chip, tiles, fault)
    seen = run_in_lock_step(core, coupling, workload, out)

    trained, run = len(workload.train), CrossbarRun(checked=["the Verilog pooler and control", "the SPICE crossbar"])
    run.reference, run.tolerance = "the golden and fast models", f"within {CODE_TOLERANCE} converter step"
    run.frames, run.trained, run.test_cycles = len(workload), trained, seen.clocks
    ideal = (
        golden.train(workload.train.images(), workload.train.labels) if trained else {},
        golden.match(workload.test.images()) if run.tested else {},
    )
    _write_traces(plan, ideal, seen.stages, out)
    if seen.early_end:
        run.comparison.fail(seen.early_end)
        return run
    log = PinLog(chip, tiles, seen.volts, sizes.pulse_clocks)
    with contextlib.suppress(PinsDiffer):
        codes = np.concatenate([each["sdr"] for each in ideal if each])
        expected, run.corrections = _follow(log, codes, workload.train.labels, margin)
        lengths = design.stage_lengths | {"flags": 1}
        observed = {stage: seen.stages[stage] for stage in expected}
        run.checks.append(Check("control", "codes, scores and verdicts", compare_stages(expected, observed, lengths)))
        run.winners = np.ravel(seen.stages["winner"].values)
        run.accuracy = workload.accuracy(run.winners, design.classes)
        _write_readings(log, out)
    run.checks += log.checks()
    held = np.concatenate([golden.state[array.name].ravel() for array in core.interface.state])
    run.checks.append(compare("control", "read-back", held[None], seen.state[None]))
    if log.offered:
        share = coupling.ties["share"] / (1 << SHARE_BITS)
        within = SHARE_SIGMAS * math.sqrt(log.offered * share * (1 - share))
        run.checks.append(compare("control", "rows pulsed", share * log.offered, log.pulsed, within=within))
    run.add(run.checks)
    run.pulses, run.golden_accuracy = (
        log.pulsed,
        workload.accuracy(np.ravel(ideal[1].get("winner", ())), design.classes),
    )
    run.skipped = [job for job, done in (("learning", log.pulsed), ("matching", len(workload.test))) if not done]
    return run


def _pulse_clocks(plan: Plan) -> int:
    return int(plan.device.pulse_s / plan.clock_s + 1e-9) if plan.device.learns_in_place else 1


def _coupling(chip: Chip, tiles: Sequence[Tile], fault: str | None) -> Coupling:
    plan, bench = chip.plan, host_bench(chip, tiles, NEVER_S)
    probes = (*input_pins(plan, tiles), *(pin for pin in bench.probes if "." not in pin), *weight_nodes(chip, tiles))
    ports = {
        "rows": [tile.row_pin(row) for tile in tiles for row in tile.rows],
        "hold": [f"hold{bit}" for bit in range(plan.bits - 1)],
        "select": [f"select{label}" for label in range(plan.classes)],
        **{pin: [pin] for pin in ("read", "zero", *WRITES)},
    }
    order = 1 if fault == "swapped-inputs" else -1
    codes = [pin for tile in tiles for label in tile.classes for pin in tile.code_pins(plan, label)[::order]]
    return Coupling(
        replace(bench, probes=probes, unsolvable=fault == "no-convergence"),
        {pin: Drive(port, bit, 1, SUPPLY_V) for port, pins in ports.items() for bit, pin in enumerate(pins)},
        {"codes": codes},
        SUPPLY_V / 2,
        plan.device.pulse_s / _pulse_clocks(plan) if plan.device.learns_in_place else plan.clock_s,
        EDGE_S,
        {"share": max(1, round(plan.device.learning.first_share * (1 << SHARE_BITS)))},
        "tiles_busy",
    )


def _follow(log: PinLog, codes: Ints, labels: Ints, margin: int) -> tuple[Stages, int]:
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


def _write_traces(plan: Plan, ideal: Sequence[Mapping[str, Ints]], seen: Stages, out: Path) -> None:
    """The chip's scores are in converter steps, so its trace has only the stages that mean the same as golden's."""
    design, counts = plan.design, [len(each.get("sdr", ())) for each in ideal]
    kinds = [design.frame_stages(train) if count else () for train, count in zip((True, False), counts, strict=True)]
    present = [stage for stage in design.stage_lengths if any(stage in kind for kind in kinds)]
    with write_trace(out / "golden.jsonl", design, present) as writer:
        for kind, values, first in zip(kinds, ideal, (0, counts[0]), strict=True):
            writer.write(stage_records(kind, values, first) if kind else ())
    shared: dict[str, int] = {stage: design.stage_lengths[stage] for stage in ("sdr", "winner") if stage in present}
    with write_trace(out / "mixed.jsonl", design, list(shared)) as writer:
        writer.write(records(seen, shared, 0))


def _write_readings(log: PinLog, out: Path) -> None:
    ideal = np.array(log.fast_codes, dtype=float)
    measured = np.array(log.codes, dtype=float)
    with atomic_path(out / "readings.npz") as path:
        frames, unit = np.arange(len(ideal)), "converter steps"
        np.savez(path, frames=frames, ideal=ideal, measured=measured, tolerance=CODE_TOLERANCE, unit=unit)
