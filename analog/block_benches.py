"""Benches for single blocks: the memory's staircase and retention, the matcher's truth table and transfer curves."""

from dataclasses import dataclass, replace

import numpy as np

from htmtwin.analog import blocks
from htmtwin.analog.benches import (
    NOMINAL,
    READ,
    SAMPLE,
    Corner,
    adder_rails,
    make_bench,
    per_frame,
    pulses,
    references,
    spans,
    supply_v,
    write_phases,
)
from htmtwin.analog.chip import Chip
from htmtwin.analog.gates import bias_generator, comparator, numbered
from htmtwin.analog.netlist import GROUND, Bench, Floats, Source
from htmtwin.analog.plan import Plan
from htmtwin.arrays import Ints

READS = 1000
POWER_OFF_FRAMES = 500
RAMP_FRAMES = 400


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
        return cls(bits, np.concatenate([[0], np.cumsum(lengths)]), held)

    @property
    def long_reads(self) -> list[tuple[float, float]]:
        return [(start + 1, start + 1 + READS * READ[1]) for start in self.starts[self.held].tolist()]

    @property
    def power_off(self) -> list[tuple[float, float]]:
        return [(end + 1, end + 1 + POWER_OFF_FRAMES) for _, end in self.long_reads]

    def sample_times(self, plan: Plan) -> Floats:
        return (self.starts + SAMPLE) * plan.design.analog.frame_s


def staircase_bench(chip: Chip, corner: Corner = NOMINAL) -> Bench:
    """One temporal memory cell walked through `Staircase`."""
    plan, high = chip.plan, supply_v(chip.plan, corner)
    stairs = Staircase.of(plan)
    steps, off = stairs.starts[:-1], stairs.power_off
    write, set_n = write_phases(plan, corner, steps.tolist(), power_off=off)
    rails = [Source.steady("vdd", high), *adder_rails(plan, corner)]
    sources = [
        *(pulses(plan, rail.node, off, rail.points[0][1], 0) for rail in rails),
        pulses(plan, "code", spans(steps[stairs.bits == 1].tolist(), (0, 0.9)), 0, high),
        pulses(plan, "read", spans(stairs.starts.tolist(), READ) + stairs.long_reads, 0, high),
        write,
        set_n,
    ]
    parts = [blocks.temporal_memory(chip, 0, 0).at("memory"), *references(plan, 1)]
    probes = ("level", "delta", "sum", "template")
    bench = make_bench("memory staircase", plan, corner, parts, sources, probes, stairs.starts[-1] + 1, dynamic=True)
    return replace(bench, max_step_s=bench.stop_s / 100)


def reads_bench(chip: Chip, reads: int = READS) -> Bench:
    """A cell at its middle level, where half the devices are on and half off, read again and again."""
    plan, high = chip.plan, supply_v(chip.plan, NOMINAL)
    cell = blocks.memory_cell(chip, 0, 0).at("cell", "vmid", write=GROUND, set_n="vdd")
    sources = [
        Source.steady("vdd", high),
        Source.steady("vmid", plan.middle_v),
        pulses(plan, "read", spans(range(reads), READ), 0, high),
    ]
    parts = [cell, *references(plan, 1)]
    bench = make_bench("memory reads", plan, NOMINAL, parts, sources, ["level"], reads, dynamic=True)
    return replace(bench, max_step_s=plan.design.analog.frame_s)


def matcher_patterns(count: int) -> tuple[Ints, Ints]:
    """Codes and templates that give every cell all four inputs, and the averager every score from both sides."""
    thermometer = np.tri(count + 1, count, -1, dtype=np.int64)
    return np.concatenate([thermometer] * 2), np.repeat([0, 1], count + 1)[:, None] * np.ones(count, dtype=np.int64)


def matcher_bench(chip: Chip, corner: Corner = NOMINAL) -> Bench:
    """The first class's matcher, given `matcher_patterns`."""
    plan, high = chip.plan, supply_v(chip.plan, corner)
    count = plan.design.code_bits
    patterns = np.concatenate(matcher_patterns(count), axis=1)
    inputs = (*numbered("code", count), *numbered("template", count))
    sources = [per_frame(plan, node, high * bits) for node, bits in zip(inputs, patterns.T, strict=True)]
    sources.append(Source.steady("vdd", high))
    parts, probes = [blocks.matcher(chip, 0).at("matcher")], (*numbered("match", count), "score")
    return make_bench("matcher", plan, corner, parts, sources, probes, len(patterns))


def transfer_bench(chip: Chip, corner: Corner = NOMINAL) -> Bench:
    """Slow ramps into the pooler's comparator, the adder at +Δ and −Δ, and the XNOR's low-trip inverter."""
    plan, high = chip.plan, supply_v(chip.plan, corner)
    stop_s, centre = RAMP_FRAMES * plan.design.analog.frame_s, plan.swing_v / 2
    ramps = {
        "lead": (centre - 2 * plan.dead_band_v, centre + 2 * plan.dead_band_v),
        "level": (plan.level_v(0) * corner.supply, plan.level_v(plan.levels - 1) * corner.supply),
        "logic": (0.0, high),
    }
    sources = [Source(node, ((0.0, start), (stop_s, end))) for node, (start, end) in ramps.items()]
    sources += [Source.steady("vdd", high), Source.steady("mean", centre), *adder_rails(plan, corner)]
    adder = blocks.adder(chip.adder[0, 0])
    parts = [
        comparator(plan.bias_v, float(chip.pooler_offset_v[0])).at("comparator", "lead", "mean", "code"),
        adder.at("up", "level", "vup", "raised"),
        adder.at("down", "level", "vdown", "lowered"),
        blocks.LOW_TRIP_INVERTER.at("inverter", "logic", "inverted"),
        bias_generator(plan, 1).at("bias"),
    ]
    probes = ("code", "raised", "lowered", "inverted")
    bench = make_bench("transfer curves", plan, corner, parts, sources, probes, RAMP_FRAMES)
    return replace(bench, max_step_s=plan.design.analog.frame_s)
