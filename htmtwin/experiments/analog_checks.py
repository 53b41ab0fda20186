"""Holding what ngspice computed to the golden model. Each function turns one bench's waves into checks."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from htmtwin.analog.benches import Corner, sample_times, supply_v
from htmtwin.analog.block_benches import Staircase, matcher_patterns
from htmtwin.analog.gates import numbered
from htmtwin.analog.integration import Reference
from htmtwin.analog.margins import ideal_margins
from htmtwin.analog.netlist import Bench, Floats, Memristor, Waves, flatten
from htmtwin.analog.plan import Plan
from htmtwin.analog.readout import Readout, logic, read_chain
from htmtwin.arrays import Ints
from htmtwin.design.analog import MAX_DEAD_BAND
from htmtwin.experiments.analog_stimuli import Tile
from htmtwin.golden.block import BlockPipeline, hebbian_step

DEVICE_TOLERANCE = 0.005
STATE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Check:
    """One comparison within a block. It passes only if it compared something."""

    block: str
    name: str
    decisions: int
    mismatches: int
    first: str | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return self.decisions > 0 and self.mismatches == 0


def compare(
    block: str, name: str, expected: ArrayLike, actual: ArrayLike, *, within: float = 0, **details: Any
) -> Check:
    """Compare two arrays of one shape, value by value."""
    wanted, got = np.atleast_1d(expected), np.atleast_1d(actual)
    if wanted.shape != got.shape:
        raise ValueError(f"{name}: expected the shape {wanted.shape}, got {got.shape}")
    wrong = np.argwhere(~(np.abs(wanted.astype(float) - got) <= within))
    first = None
    if len(wrong):
        at = tuple(wrong[0].tolist())
        first = f"at {list(at)}: expected {float(wanted[at]):.6g}, actual {float(got[at]):.6g}"
    return Check(block, name, wanted.size, len(wrong), first, details)


def check_decisions(block: str, name: str, plan: Plan, images: Ints, codes: Ints) -> Check:
    """Sparse codes against golden. Only the dead band excuses a difference, and each decision in it is listed."""
    golden = BlockPipeline(plan.design).pool(images)
    margins, ideal = ideal_margins(plan, golden["overlap"]), golden["sdr"]
    listed = [
        {"frame": f, "column": c, "margin_v": margins.volts[f, c], "golden": ideal[f, c], "circuit": codes[f, c]}
        for f, c in np.argwhere(margins.in_band).tolist()
    ]
    return compare(
        block,
        name,
        np.where(margins.in_band, codes, ideal),
        codes,
        ties=int(margins.tie.sum()),
        in_dead_band=len(listed),
        differ_in_dead_band=int(np.count_nonzero(margins.in_band & (codes != ideal))),
        dead_band_decisions=listed,
    )


def check_pooler(plan: Plan, patterns: Ints, inked: Ints, waves: Waves, corner: Corner) -> list[Check]:
    """One inhibition block with its receptors, shown the made-up `patterns` and then the real `inked` blocks."""
    images, columns = np.concatenate([patterns, inked]), plan.design.code_bits
    times = sample_times(plan, len(images))
    overlaps = BlockPipeline(plan.design).pool(images)["overlap"]
    ideal_v = ideal_margins(plan, overlaps).overlap_v
    volts = waves.sample(list(numbered("overlap", columns)), times)
    codes = logic(waves.sample(list(numbered("code", columns)), times), supply_v(plan, corner))
    swing_v = float((volts - waves.sample(["mean0"], times)).max())
    worst_v = float(np.abs(volts - ideal_v).max())
    return [
        compare("receptor_block", "overlap voltages", ideal_v, volts, within=plan.bias_v, worst_error_v=worst_v),
        check_decisions("inhibition_block", "truth tables and ties", plan, patterns, codes[: len(patterns)]),
        check_decisions("inhibition_block", "inked blocks", plan, inked, codes[len(patterns) :]),
        compare(
            "inhibition_block",
            "dead band within 2% of the measured swing",
            0,
            plan.dead_band_v,
            within=MAX_DEAD_BAND * swing_v,
            swing_v=swing_v,
        ),
    ]


def check_bias(plan: Plan, waves: Waves, corner: Corner) -> list[Check]:
    """The lead at which the comparator's output crosses half the supply must lie inside the dead band."""
    above = waves.volts["code"] > supply_v(plan, corner) / 2
    lead = waves.volts["lead"] - waves.volts["mean"]
    trip_v = float(lead[above.argmax()] if above.any() else lead[-1])
    name = "comparator trips inside the dead band"
    return [compare("inhibition_block", name, plan.bias_v, trip_v, within=plan.bias_v, trip_v=trip_v)]


def check_staircase(plan: Plan, waves: Waves, corner: Corner) -> list[Check]:
    """Each part of one temporal memory cell, at every level and in both directions."""
    memory, stairs = plan.design.memory, Staircase.of(plan)
    walk = [np.zeros(1, dtype=np.int64)]
    for bit in stairs.bits:
        walk.append(hebbian_step(walk[-1], np.array([bit]), memory)[0].astype(np.int64))
    golden, steps = np.concatenate(walk), np.where(stairs.bits, memory.delta, -memory.delta)
    volts = waves.sample(["level", "delta", "sum", "template"], stairs.sample_times(plan)) / corner.supply
    counters, deltas, sums = plan.counters(volts[:, :3]).T
    ends = np.array([end for _, end in stairs.long_reads]) * plan.design.analog.frame_s
    long_read = plan.counters(waves.sample(["level"], ends)[:, 0] / corner.supply)
    # Further out the amplifier may clip, which the cell cannot tell from one step past its range.
    beyond = (memory.lowest - 1, memory.highest + 1)
    held, block = stairs.held + 1, "temporal_memory"
    return [
        compare(block, "±Δ comparator", steps, deltas[:-1]),
        compare(block, "adder", (golden[:-1] + steps).clip(*beyond), sums[:-1].clip(*beyond)),
        compare(block, "staircase", golden, counters, levels=len(set(counters.tolist())), level_v=volts[:, 0]),
        compare(block, "level after a long read", golden[held], long_read),
        compare(block, "level after power-off", golden[held], counters[held]),
        compare(block, "threshold", golden >= memory.sigma, logic(volts[:, 3], plan.design.analog.supply_v)),
    ]


def check_reads(plan: Plan, waves: Waves, reads: int) -> list[Check]:
    """A cell that starts at counter 0 must read 0 every time, and no device in it may move."""
    volts = waves.sample(["level"], sample_times(plan, reads))[:, 0]
    return [
        compare("temporal_memory", "repeated reads", np.zeros(reads), plan.counters(volts), spread_v=np.ptp(volts)),
        _unmoved("temporal_memory", "states under repeated reads", waves, list(waves.states)),
    ]


def check_matcher(plan: Plan, waves: Waves, corner: Corner) -> list[Check]:
    """Every XNOR cell's truth table, and every score."""
    columns, high = plan.design.code_bits, supply_v(plan, corner)
    codes, templates = matcher_patterns(columns)
    times = sample_times(plan, len(codes))
    matches = logic(waves.sample(list(numbered("match", columns)), times), high)
    scores = plan.scores(waves.sample(["score"], times)[:, 0] / high)
    return [
        compare("matcher", "XNOR truth table", codes == templates, matches),
        compare("matcher", "score averager", (codes != templates).sum(axis=1), scores),
    ]


def golden_readout(plan: Plan, codes: Ints, labels: Ints) -> Readout:
    """The golden memory and matcher, run on these sparse codes."""
    pipeline, tested = BlockPipeline(plan.design), codes[len(labels) :]
    counters = pipeline.train_codes(codes[: len(labels)], labels)["counters"]
    templates = np.broadcast_to(pipeline.templates, (len(tested), *pipeline.templates.shape))
    matches = (tested[:, None] == templates).astype(np.int64)
    return Readout(codes, counters, templates, matches, pipeline.match_codes(tested)["score"])


def stages(readout: Readout) -> dict[str, Ints]:
    """A readout's values under the names that a report uses."""
    later = {"template": readout.templates, "xnor": readout.matches, "score": readout.scores, "winner": readout.winners}
    return {"sdr": readout.codes, "counters": readout.counters, **later}


def check_chain(tile: Tile, bench: Bench, waves: Waves, corner: Corner) -> list[Check]:
    """The code against golden, and every later stage against golden run on the circuit's own code."""
    plan = tile.plan
    circuit = read_chain(plan, waves, len(tile.images), tile.labels, corner)
    actual, on_own_code = stages(circuit), stages(golden_readout(plan, circuit.codes, tile.labels))
    ideal = stages(golden_readout(plan, BlockPipeline(plan.design).pool(tile.images)["sdr"], tile.labels))
    checks = [check_decisions("chain", "sdr", plan, tile.images, circuit.codes)]
    checks += [compare("chain", name, on_own_code[name], actual[name]) for name in list(actual)[1:]]
    for check in checks:
        check.details["end_to_end_differences"] = int(np.count_nonzero(ideal[check.name] != actual[check.name]))
    if bench.states:
        parts = flatten(bench.parts)
        read_only = [(*path, part.name) for path, part in parts if isinstance(part, Memristor) and not part.storage]
        checks.append(_unmoved("chain", "states of read-only devices", waves, [".".join(path) for path in read_only]))
    return checks


def check_device(bench: Bench, waves: Waves) -> list[Check]:
    """A hysteresis run against SciPy's integration, to half a percent of the state's range and of the peak current."""
    reference, drive, state = Reference(bench.analog.device), bench.sources[0], waves.states["device"]
    expected: Floats = reference.integrate(drive)
    actual = np.interp([time for time, _ in drive.points], waves.time, state)
    amps, model = waves.amps["drive"], bench.analog.device.model
    ideal_amps = reference.current(waves.volts["drive"], state.clip(0, 1))
    worst = float(np.abs(expected - actual).max())
    return [
        compare("devices", f"{model} state", expected, actual, within=DEVICE_TOLERANCE, worst_error=worst),
        compare("devices", f"{model} current", ideal_amps, amps, within=DEVICE_TOLERANCE * np.abs(ideal_amps).max()),
    ]


def _unmoved(block: str, name: str, waves: Waves, devices: list[str]) -> Check:
    moved = np.array([np.ptp(waves.states[device]) for device in devices])
    return compare(block, name, np.zeros_like(moved), moved, within=STATE_TOLERANCE, largest_move=moved.max())
