"""Holding what ngspice computed to the golden model. Each function turns one bench's waves into checks."""

import numpy as np

from htmtwin.analog.corners import Corner
from htmtwin.analog.netlist import Bench, Memristor, Waves, flatten, numbered
from htmtwin.analog.paper.benches import CLEAR_FRAMES, sample_times, supply_v
from htmtwin.analog.paper.block_benches import RAMP_FRAMES, Staircase, matcher_patterns
from htmtwin.analog.paper.chip import Chip
from htmtwin.analog.paper.margins import ideal_margins
from htmtwin.analog.paper.plan import Plan
from htmtwin.analog.paper.readout import UNDEFINED, Readout, logic, read_chain
from htmtwin.arrays import Floats, Ints
from htmtwin.design.analog import MAX_DEAD_BAND
from htmtwin.golden.block import BlockPipeline, hebbian_step
from htmtwin.sim.circuits.checks import Check, compare
from htmtwin.sim.circuits.paper.stimuli import Tile

STATE_TOLERANCE = 1e-6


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
        np.where(margins.in_band & (codes != UNDEFINED), codes, ideal),
        codes,
        ties=int(margins.tie.sum()),
        in_dead_band=len(listed),
        differ_in_dead_band=int(np.count_nonzero(margins.in_band & (codes != ideal))),
        dead_band_decisions=listed,
    )


def check_pooler(plan: Plan, patterns: Ints, inked: Ints, waves: Waves, corner: Corner) -> list[Check]:
    """Inhibition blocks with their receptors, shown the made-up `patterns` and then the real `inked` blocks."""
    images, columns = np.concatenate([patterns, inked]), plan.design.code_bits
    times = sample_times(plan, len(images))
    overlaps = BlockPipeline(plan.design).pool(images)["overlap"]
    ideal_v = ideal_margins(plan, overlaps).overlap_v
    volts = waves.sample(list(numbered("overlap", columns)), times)
    codes = logic(waves.sample(list(numbered("code", columns)), times), supply_v(plan, corner))
    swing_v = float((volts - waves.sample(["mean0"], times))[: len(patterns)].max())
    worst_v = float(np.abs(volts - ideal_v).max())
    return [
        compare("receptor_block", "overlap voltages", ideal_v, volts, within=plan.bias_v, worst_error_v=worst_v),
        check_decisions("inhibition_block", "truth tables and ties", plan, patterns, codes[: len(patterns)]),
        check_decisions("inhibition_block", "inked blocks", plan, inked, codes[len(patterns) :]),
        compare(
            "inhibition_block",
            "dead band within 2% of the measured swing",
            0.0,
            plan.dead_band_v,
            within=MAX_DEAD_BAND * swing_v,
            swing_v=swing_v,
        ),
    ]


def check_bias(plan: Plan, waves: Waves, corner: Corner) -> list[Check]:
    """The lead at which each comparator's output first rises must lie inside the dead band."""
    codes = [node for node in waves.volts if node.startswith("code")]
    volts = waves.sample(["lead", "mean", *codes], sample_times(plan, RAMP_FRAMES))
    lead, above = volts[:, 0] - volts[:, 1], volts[:, 2:] > supply_v(plan, corner) / 2
    trips = lead[np.where(above.any(axis=0), above.argmax(axis=0), -1)] - (lead[1] - lead[0]) / 2
    name, furthest = "comparator trips inside the dead band", float(trips[np.abs(trips - plan.bias_v).argmax()])
    ideal = np.full((1, len(codes)), plan.bias_v)
    return [compare("inhibition_block", name, ideal, trips[None], within=plan.bias_v, trip_v=furthest)]


def check_staircase(chip: Chip, waves: Waves, corner: Corner) -> list[Check]:
    """Each part of the chip's temporal memory cells, once cleared and then at every level in both directions."""
    plan, cells = chip.plan, chip.cells
    memory, stairs = plan.design.memory, Staircase.of(plan)
    bits = stairs.bits[:, None].repeat(len(cells), axis=1)
    walk: list[Ints] = [np.zeros(len(cells), dtype=np.int64)]
    for code in bits:
        walk.append(hebbian_step(walk[-1], code, memory)[0])
    golden, steps = np.stack(walk), np.where(bits, memory.delta, -memory.delta)

    def volts(name: str, times: Floats) -> Floats:
        return waves.sample([f"{name}{label}_{column}" for label, column in cells], times) / corner.supply

    times, ends = stairs.sample_times(plan), np.array(stairs.long_reads)[:, 1] * plan.design.analog.frame_s
    counters, deltas, sums = (plan.counters(volts(name, times)) for name in ("level", "delta", "sum"))
    # Further out the amplifier may clip, which the cell cannot tell from one step past its range.
    beyond = (memory.lowest - 1, memory.highest + 1)
    held, block, levels = stairs.held + 1, "temporal_memory", len(np.unique(counters))
    return [
        compare(block, "cleared", golden[:1], counters[:1]),
        compare(block, "±Δ comparator", steps, deltas[:-1]),
        compare(block, "adder", (golden[:-1] + steps).clip(*beyond), sums[:-1].clip(*beyond)),
        compare(block, "staircase", golden, counters, levels=levels, level_v=volts("level", times)[:, 0]),
        compare(block, "level after a long read", golden[held], plan.counters(volts("level", ends))),
        compare(block, "level after power-off", golden[held], counters[held]),
        compare(
            block, "threshold", golden >= memory.sigma, logic(volts("template", times), plan.design.analog.supply_v)
        ),
    ]


def check_reads(plan: Plan, waves: Waves, reads: int) -> list[Check]:
    """A cell that was written to counter 0 must read 0 every time, and no device in it may move."""
    volts = waves.sample(["level"], sample_times(plan, reads, CLEAR_FRAMES))[:, 0]
    reading = waves.time >= CLEAR_FRAMES * plan.design.analog.frame_s
    moved = [float(np.ptp(states[reading])) for states in waves.states.values()]
    return [
        compare("temporal_memory", "repeated reads", [0] * reads, plan.counters(volts), spread_v=np.ptp(volts)),
        _unmoved("temporal_memory", "states under repeated reads", moved),
    ]


def check_matcher(chip: Chip, waves: Waves, corner: Corner) -> list[Check]:
    """Every XNOR cell's truth table, and every score."""
    plan, labels = chip.plan, list(dict(chip.cells))
    columns, high = plan.design.code_bits, supply_v(plan, corner)
    codes, templates = matcher_patterns(columns)
    times, differing = sample_times(plan, len(codes)), (codes != templates).sum(axis=1, keepdims=True)
    matches = waves.sample([node for label in labels for node in numbered(f"match{label}_", columns)], times)
    scores = plan.scores(waves.sample([f"score{label}" for label in labels], times) / high)
    return [
        compare("matcher", "XNOR truth table", np.tile(codes == templates, len(labels)), logic(matches, high)),
        compare("matcher", "score averager", np.tile(differing, len(labels)), scores),
    ]


def golden_readout(plan: Plan, codes: Ints, labels: Ints) -> Readout:
    """The golden memory and matcher, run on these sparse codes."""
    pipeline, tested = BlockPipeline(plan.design), codes[len(labels) :]
    counters = pipeline.train_codes(codes[: len(labels)], labels)["counters"]
    templates = np.broadcast_to(pipeline.templates, (len(tested), *pipeline.templates.shape))
    matches = (tested[:, None] == templates).astype(np.int64)
    return Readout(codes, counters, templates, matches, pipeline.match_codes(tested)["score"])


def check_chain(tile: Tile, bench: Bench, waves: Waves, corner: Corner) -> list[Check]:
    """The code against golden, and every later stage against golden run on the circuit's own code."""
    plan = tile.plan
    circuit = read_chain(plan, waves, len(tile.images), tile.labels, corner)
    actual, on_own_code = circuit.stages(), golden_readout(plan, circuit.codes == 1, tile.labels).stages()
    ideal = golden_readout(plan, BlockPipeline(plan.design).pool(tile.images)["sdr"], tile.labels).stages()
    checks = [check_decisions("chain", "sdr", plan, tile.images, circuit.codes)]
    checks += [compare("chain", name, on_own_code[name], actual[name]) for name in list(actual)[1:]]
    for check in checks:
        check.details["end_to_end_differences"] = int(np.count_nonzero(ideal[check.name] != actual[check.name]))
    return [*checks, _check_read_only(bench, waves)]


def _check_read_only(bench: Bench, waves: Waves) -> Check:
    """A device that is only read must not move or, where it has no state, see a voltage that would move it."""
    parts = ((".".join((*path, part.name)), part) for path, part in flatten(bench.parts))
    devices = {name: part for name, part in parts if isinstance(part, Memristor) and not part.storage}
    if not bench.frozen:
        moved = [float(np.ptp(waves.states[name])) for name in devices]
        return _unmoved("chain", "states of read-only devices", moved)
    turn_on_v, turn_off_v = bench.analog.device.thresholds_v
    shares = np.array(
        [
            max(0, -waves.extremes_v[name][0] / turn_off_v if part.on else waves.extremes_v[name][1] / turn_on_v)
            for name, part in devices.items()
        ]
    )
    name = "read-only devices stay below their threshold"
    return compare("chain", name, 0 * shares[None], shares[None], within=1, largest_share=shares.max())


def _unmoved(block: str, name: str, moved: list[float]) -> Check:
    return compare(block, name, [[0.0] * len(moved)], [moved], within=STATE_TOLERANCE, largest_move=max(moved))
