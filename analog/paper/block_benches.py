"""Benches for single blocks: the memory's staircase and retention, the matcher's truth table and transfer curves."""

from dataclasses import dataclass, replace

import numpy as np

from htmtwin.analog.comparator import zeroed_comparator
from htmtwin.analog.corners import NOMINAL, Corner
from htmtwin.analog.netlist import GROUND, Bench, Source, numbered
from htmtwin.analog.paper import blocks
from htmtwin.analog.paper.benches import (
    CLEAR,
    CLEAR_FRAMES,
    READ,
    SAMPLE,
    ZERO,
    adder_rails,
    clock,
    make_bench,
    per_frame,
    pooler_references,
    pulses,
    references,
    spans,
    supply_v,
    write_phases,
)
from htmtwin.analog.paper.chip import Chip
from htmtwin.analog.paper.plan import Plan
from htmtwin.arrays import Floats, Ints

CELL_NODES = ("template", "level", "delta", "sum")
READS = 1000
POWER_OFF_FRAMES = 500
RAMP_FRAMES = 60


@dataclass(frozen=True)
class Staircase:
    """Code bits that walk a counter to the bottom, to the top and down again, pushing on at each end.

    After each step of the climb comes a hold: one read as long as `READS` reads, then a spell with the power off.
    """

    bits: Ints
    starts: Floats  # the frame at which each step starts, and then the frame of a last read
    held: Ints  # the steps that a hold follows

    @classmethod
    def of(cls, plan: Plan) -> "Staircase":
        half, whole = (-(-span // plan.design.memory.delta) + 1 for span in (plan.levels // 2, plan.levels - 1))
        bits = np.repeat([0, 1, 0], [half, whole, whole])
        held = np.arange(half - 1, half + whole - 1)
        lengths = np.ones(len(bits))
        lengths[held] += READS * READ[1] + POWER_OFF_FRAMES + 3
        return cls(bits, np.cumsum([CLEAR_FRAMES, *lengths]), held)

    @property
    def long_reads(self) -> list[tuple[float, float]]:
        return [(start + 1, start + 1 + READS * READ[1]) for start in self.starts[self.held].tolist()]

    @property
    def power_off(self) -> list[tuple[float, float]]:
        return [(end + 1, end + 1 + POWER_OFF_FRAMES) for _, end in self.long_reads]

    def sample_times(self, plan: Plan) -> Floats:
        return (self.starts + SAMPLE) * plan.design.analog.frame_s


def staircase_bench(chip: Chip, corner: Corner = NOMINAL) -> Bench:
    """The chip's `cells`, cleared and walked through `Staircase`. Its long holds leave no time for read noise."""
    plan, high = chip.plan, supply_v(chip.plan, corner)
    stairs = Staircase.of(plan)
    steps, off = stairs.starts[:-1], stairs.power_off
    write, set_n = write_phases(plan, corner, steps.tolist(), power_off=off)
    rails = [Source.steady("vdd", high), *adder_rails(plan, corner)]
    sources = [
        *(pulses(plan, rail.node, off, rail.points[0][1], 0) for rail in rails),
        pulses(plan, "code", spans(steps[stairs.bits == 1].tolist(), (0, 0.9)), 0, high),
        pulses(plan, "read", spans([0, *stairs.starts.tolist()], READ) + stairs.long_reads, 0, high),
        clock(plan, corner, "clear", CLEAR_FRAMES, CLEAR),
        write,
        set_n,
    ]
    parts, probes = references(plan, len(chip.cells)), []
    for label, column in chip.cells:
        nodes = [f"{name}{label}_{column}" for name in CELL_NODES]
        parts.append(blocks.temporal_memory(chip, label, column).at(f"memory{label}_{column}", "code", *nodes))
        probes += nodes
    bench = make_bench("memory staircase", chip, corner, parts, sources, probes, stairs.starts[-1] + 1)
    return replace(bench, max_step_s=bench.stop_s / 100, noise=None)


def reads_bench(chip: Chip, reads: int = READS) -> Bench:
    """A cell written to its middle level, where half the devices are on and half off, and read again and again."""
    plan, high = chip.plan, supply_v(chip.plan, NOMINAL)
    cell = blocks.memory_cell(chip, 0, 0).at("cell", "vmid")
    sources = [
        Source.steady("vdd", high),
        Source.steady("vmid", plan.middle_v),
        clock(plan, NOMINAL, "read", CLEAR_FRAMES + reads, READ),
        *write_phases(plan, NOMINAL, []),
    ]
    parts = [cell, *references(plan, 1)]
    bench = make_bench("memory reads", chip, NOMINAL, parts, sources, ["level"], CLEAR_FRAMES + reads)
    return replace(bench, max_step_s=plan.design.analog.frame_s)


def matcher_patterns(count: int) -> tuple[Ints, Ints]:
    """Codes and templates that give every cell all four inputs, and the averager every score from both sides."""
    thermometer = np.tri(count + 1, count, -1, dtype=np.int64)
    return np.concatenate([thermometer] * 2), np.repeat([0, 1], count + 1)[:, None] * np.ones(count, dtype=np.int64)


def matcher_bench(chip: Chip, corner: Corner = NOMINAL) -> Bench:
    """The matcher of each class among the chip's `cells`, given `matcher_patterns`."""
    plan, high = chip.plan, supply_v(chip.plan, corner)
    count = plan.design.code_bits
    patterns = np.concatenate(matcher_patterns(count), axis=1)
    inputs = (*numbered("code", count), *numbered("template", count))
    sources = [per_frame(plan, node, high * bits) for node, bits in zip(inputs, patterns.T, strict=True)]
    sources.append(Source.steady("vdd", high))
    parts, probes = [], list[str]()
    for label in dict(chip.cells):
        outputs = (*numbered(f"match{label}_", count), f"score{label}")
        parts.append(blocks.matcher(chip, label).at(f"matcher{label}", *inputs, *outputs))
        probes += outputs
    return make_bench("matcher", chip, corner, parts, sources, probes, len(patterns))


def transfer_bench(chip: Chip, corner: Corner = NOMINAL) -> Bench:
    """Slow ramps into the pooler's comparators, the adder at +Δ and −Δ, and the XNOR's low-trip inverter."""
    plan, high = chip.plan, supply_v(chip.plan, corner)
    stop_s, centre = RAMP_FRAMES * plan.design.analog.frame_s, plan.swing_v / 2
    ramps = {
        "lead": (centre - 0.25 * plan.dead_band_v, centre + 1.25 * plan.dead_band_v),
        "level": (plan.level_v(0) * corner.supply, plan.level_v(plan.levels - 1) * corner.supply),
        "logic": (0.0, high),
    }
    sources = [Source(node, ((0.0, start), (stop_s, end))) for node, (start, end) in ramps.items()]
    sources += [Source.steady("vdd", high), Source.steady("mean", centre), *adder_rails(plan, corner)]
    sources.append(clock(plan, corner, "zero", RAMP_FRAMES, ZERO))
    adder = blocks.adder(chip.adder[0, 0], plan.drive)
    codes = numbered("code", len({column for _, column in chip.cells}))
    parts = [
        *(
            zeroed_comparator(offset_v, plan.drive).at(code, "lead", "mean", "vlead", GROUND, code)
            for code, offset_v in zip(codes, chip.pooler_offset_v.tolist(), strict=False)
        ),
        adder.at("up", "level", "vup", "raised"),
        adder.at("down", "level", "vdown", "lowered"),
        blocks.LOW_TRIP_INVERTER.at("inverter", "logic", "inverted"),
        *pooler_references(plan),
    ]
    probes = (*codes, "raised", "lowered", "inverted")
    return make_bench("transfer curves", chip, corner, parts, sources, probes, RAMP_FRAMES)
