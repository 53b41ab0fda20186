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

from htmtwin.analog.corners import NOMINAL, Corner
from htmtwin.analog.crossbar.benches import ASLEEP_S, EDGE_S, IDLE, host_bench, input_pins, rails_v
from htmtwin.analog.crossbar.chip import Chip, blank_chip, programmed_chip
from htmtwin.analog.crossbar.cost import REGULATED
from htmtwin.analog.crossbar.plan import CLEAR_CLOCKS, LOGIC_CLOCK_S, ZERO_CLOCKS, Plan
from htmtwin.analog.crossbar.tile import Tile
from htmtwin.arrays import Ints
from htmtwin.data.frames import Frames, Workload
from htmtwin.errors import InputError
from htmtwin.golden.recognizer.pipeline import RecognizerPipeline
from htmtwin.golden.recognizer.views import training_stream
from htmtwin.hdl.cores.crossbar.core import CrossbarCore
from htmtwin.hdl.cores.crossbar.geometry import SHARE_BITS, WRITES, CrossbarGeometry, Tiles
from htmtwin.hdl.interface import Flag
from htmtwin.sim.circuits.checks import Check, compare
from htmtwin.sim.circuits.crossbar import save_readings
from htmtwin.sim.circuits.crossbar_codes import TOLERANCE, Codes, describe_share, exact_share
from htmtwin.sim.circuits.crossbar_mixed_pins import LOWERING, RAISING, PinLog, PinsDiffer, weight_nodes, word_nodes
from htmtwin.sim.circuits.crossbar_trials import with_last_bits_high
from htmtwin.sim.circuits.lock_step import Coupling, Drive, golden_stages, mixed_result, run_in_lock_step, write_traces
from htmtwin.sim.observed import StageRows, Stages
from htmtwin.sim.result import CheckResult
from htmtwin.sim.scoreboard import compare_stages

MAX_DEVICES, MAX_CONVERTERS, MAX_DEVICE_CLOCKS = 4096, 64, 20_000_000
WRITE_CLOCKS = 5  # of the tiles', that a write costs besides its pulse
SHARE_SIGMAS = 5  # the rows pulsed are a random draw, and a sound control must not fail by chance


def check_control(plan: Plan) -> None:
    """Refuse a crossbar that the control cannot drive."""
    if (memory := plan.design.memory.kind) != "corrective":
        raise InputError(f"the crossbar's Verilog control is for the corrective memory, not a {memory} one; use analog")
    if (bits := plan.design.pooler.coincidences) % plan.rows:
        raise InputError(f"a window's {bits:,} bits must fill whole tiles of {plan.rows} rows")


def check_size(plan: Plan, frames: int) -> None:
    """Refuse that too, and one that would take ngspice hours."""
    check_control(plan)
    device, devices, converters = plan.device, 2 * plan.design.code_bits * plan.classes, plan.tiles * plan.classes
    if devices > MAX_DEVICES or converters > MAX_CONVERTERS:
        raise InputError(
            f"every tile runs in ngspice, and {devices:,} devices with {converters:,} converters are past the limits "
            f"of {MAX_DEVICES:,} and {MAX_CONVERTERS}; use a smaller design, such as the crossbar-tiny preset"
        )
    if device.learns_in_place and device.spice:
        raise InputError(f"{device.name}: sim-mixed cannot judge a subcircuit's learning; leave out its `pulses` key")
    clocks = plan.bits + 2 * (_pulse_clocks(plan) // plan.phase_clocks + WRITE_CLOCKS)
    if (work := devices * frames * clocks) > MAX_DEVICE_CLOCKS:
        raise InputError(f"devices × clocks is {work:,}, past the limit of {MAX_DEVICE_CLOCKS:,}; use fewer frames")


def run_crossbar_mixed(
    plan: Plan,
    workload: Workload,
    out: Path,
    state: Mapping[str, Ints] | None = None,
    seed: int = 0,
    fault: str | None = None,
    corner: Corner = NOMINAL,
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
    sizes = control_sizes(chip)
    rows, classes = tuple(range(plan.rows)), tuple(range(plan.classes))
    tiles = [Tile(index, rows, classes, sizes.learns) for index in range(plan.tiles)]
    geometry = CrossbarGeometry(design, sizes)
    core, coupling = CrossbarCore(geometry, state), _coupling(chip, geometry, tiles, corner, fault)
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
    log, checks, corrections = PinLog(chip, tiles, seen.volts, sizes.pulse_clocks, corner), [], 0
    with contextlib.suppress(PinsDiffer):
        expected, corrections = _expected_stages(log, ideal, workload.train.labels, sizes.margin)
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
    result.details["costs"] = log.costs(len(log.read_ends) - result.trained)
    result.notes += _describe_costs(result.details["costs"])
    if log.reads:
        result.details["exact_codes"] = exact_share(log.reads)
        result.notes.append(describe_share(result.details["exact_codes"]))
    if result.accuracy is not None:
        result.notes.append(f"Accuracy: {result.accuracy:.0%}, and the golden model's is {golden_accuracy:.0%}.")
    return result


def control_sizes(chip: Chip) -> Tiles:
    """What the Verilog control must know of a chip. Its clock is `LOGIC_CLOCK_S`."""
    plan = chip.plan
    clocks = ZERO_CLOCKS * plan.phase_clocks, plan.phase_clocks, _pulse_clocks(plan), CLEAR_CLOCKS
    margin = max(1, math.ceil(plan.design.memory.margin * chip.g_count / plan.g_step))
    return Tiles(plan.tiles, plan.address_lines, plan.bits, *clocks, margin, plan.device.learns_in_place)


def _pulse_clocks(plan: Plan) -> int:
    return round(plan.device.pulse_s / LOGIC_CLOCK_S) if plan.device.learns_in_place else 1


def _coupling(
    chip: Chip, geometry: CrossbarGeometry, tiles: Sequence[Tile], corner: Corner, fault: str | None
) -> Coupling:
    plan, bench, rails = chip.plan, host_bench(chip, tiles, corner), rails_v(chip.plan, corner)
    inputs, high_v, lines = input_pins(plan, tiles), rails["vdd"], sum(plan.address_lines)
    probes = (*inputs, *(pin for pin in bench.probes if "." not in pin), *word_nodes(tiles), *weight_nodes(chip, tiles))
    if fault == "last-bit-high":
        bench = with_last_bits_high(bench, plan, tiles)
    ports = {
        "load": [tile.load_pin for tile in tiles],
        "hold": [f"hold{bit}" for bit in range(plan.bits - 1)],
        "select": [f"select{label}" for label in range(plan.classes)],
        **{pin: [pin] for pin in ("wake", "clear", "read", "zero", *WRITES)},
    }
    drives = {pin: Drive(port, bit, 1, high_v) for port, pins in ports.items() for bit, pin in enumerate(pins)}
    for bank, line in np.ndindex(len(geometry.banks), lines):
        drive = Drive("address", bank * lines + line, 1, high_v)
        drives |= {tiles[index].address_pin(line): drive for index in geometry.tiles_of(bank)}
    # A converter's pins run from its top bit, and a port's from bit 0. The fault leaves them the wrong way round.
    order = 1 if fault == "swapped-inputs" else -1
    codes = [pin for tile in tiles for label in tile.classes for pin in tile.code_pins(plan, label)[::order]]
    return Coupling(
        replace(bench, probes=probes, unsolvable=fault == "no-convergence"),
        drives,
        {"codes": codes},
        high_v / 2,
        LOGIC_CLOCK_S,
        EDGE_S,
        {"share": max(1, round(plan.device.learning.first_share * (1 << SHARE_BITS)))},
        sampling="sampling",
        resting=IDLE,
        rest_clocks=round(ASLEEP_S / LOGIC_CLOCK_S),
        supplies=rails | dict.fromkeys((*inputs, REGULATED), high_v),
    )


def _describe_costs(costs: Mapping[str, float | None]) -> list[str]:
    idle, read, seconds, joules = (costs[key] for key in ("idle_watts", "read_watts", "period_seconds", "image_joules"))
    notes = []
    if idle is not None and read is not None:
        notes.append(f"The tiles draw {read * 1e6:,.0f} µW in a read, and {idle * 1e6:.2g} µW between reads.")
    if seconds and joules:
        notes.append(
            f"With the logic at {1e-6 / LOGIC_CLOCK_S:.0f} MHz, a test frame takes {seconds * 1e9:,.0f} ns, and "
            f"{joules * 1e9:.3g} nJ in the tiles."
        )
    return notes


def _expected_stages(log: PinLog, ideal: Stages, labels: Ints, margin: int) -> tuple[Stages, int]:
    """What the Verilog owes for the converter codes that ngspice gave it, and the number of corrections."""
    codes, outlines = np.asarray(ideal["sdr"].values), np.count_nonzero(ideal["coincidence"].values, axis=1)
    rivals, scores, corrections = [], [], 0
    for frame, code in enumerate(codes):
        active = np.flatnonzero(code)
        sums = log.read(frame, active, outlines[frame]).sum(axis=0)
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
