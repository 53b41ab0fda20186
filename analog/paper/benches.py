"""Blocks wired to supplies and stimulus. The stimulus is made of pixels, logic bits and clock phases, nothing else."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from htmtwin.analog import comparator
from htmtwin.analog.corners import NOMINAL, Corner
from htmtwin.analog.gates import bias_generator
from htmtwin.analog.netlist import Bench, Part, ReadNoise, Source, numbered
from htmtwin.analog.paper import blocks
from htmtwin.analog.paper.chip import Chip
from htmtwin.analog.paper.networks import ladder, tie_divider
from htmtwin.analog.paper.plan import Plan
from htmtwin.arrays import Floats, Ints

CLEAR_FRAMES = 1  # a bench with memory cells begins by clearing them
# Times within a frame, as shares of it.
EDGE = 0.005
SAMPLE = 0.48
ZERO = (0.0, 0.12)
CLEAR = (0.0, 0.55)
READ = (0.0, 0.5)
WRITE = (0.5 + EDGE, 0.95)
SET = (0.7, 0.9)
MAX_STEP = 0.1


def sample_times(plan: Plan, frames: int, first: int = 0) -> Floats:
    """When each frame's outputs are read: just before its read phase ends."""
    return np.asarray((first + np.arange(frames) + SAMPLE) * plan.design.analog.frame_s, dtype=np.float64)


def per_frame(plan: Plan, node: str, volts: Iterable[float]) -> Source:
    """A source that takes a new value at the start of each frame."""
    frame_s, values = plan.design.analog.frame_s, [float(value) for value in volts]
    points = [(0.0, values[0])]
    for frame in range(1, len(values)):
        if values[frame] != values[frame - 1]:
            points += [(frame * frame_s, values[frame - 1]), ((frame + EDGE) * frame_s, values[frame])]
    return Source(node, tuple(points))


def pulses(plan: Plan, node: str, spans: Iterable[tuple[float, float]], idle_v: float, active_v: float) -> Source:
    """A source that is active over spans of time, given in frames. One from 0 is active at the operating point."""
    points = {0.0: idle_v}
    for start, end in sorted(spans):
        points |= {start: idle_v if start else active_v, start + EDGE: active_v, end: active_v, end + EDGE: idle_v}
    return Source(node, tuple((frames * plan.design.analog.frame_s, volts) for frames, volts in points.items()))


def spans(frames: Iterable[float], phase: tuple[float, float]) -> list[tuple[float, float]]:
    return [(frame + phase[0], frame + phase[1]) for frame in frames]


def supply_v(plan: Plan, corner: Corner) -> float:
    return plan.design.analog.supply_v * corner.supply


def write_phases(
    plan: Plan, corner: Corner, frames: Sequence[float], suffix: str = "", power_off: Sequence[tuple[float, float]] = ()
) -> list[Source]:
    """The two phases that write in the first frame, which clears, and in `frames`."""
    high, frames = supply_v(plan, corner), [0, *frames]
    return [
        pulses(plan, f"write{suffix}", spans(frames, WRITE), 0, high),
        pulses(plan, f"set_n{suffix}", [*spans(frames, SET), *power_off], high, 0),
    ]


def adder_rails(plan: Plan, corner: Corner) -> list[Source]:
    rails = {"vmid": plan.middle_v, "vup": plan.middle_v + plan.delta_v, "vdown": plan.middle_v - plan.delta_v}
    return [Source.steady(node, volts * corner.supply) for node, volts in rails.items()]


def references(plan: Plan, cells: int) -> list[Part]:
    bias = bias_generator(plan.design.analog.supply_v, cells * plan.drive)
    return [bias.at("bias"), ladder(plan, cells).at("ladder")]


def pooler_references(plan: Plan) -> list[Part]:
    bias = bias_generator(plan.design.analog.supply_v, plan.design.code_bits)
    return [bias.at("bias"), tie_divider(plan).at("divider")]


def clock(plan: Plan, corner: Corner, node: str, frames: int, phase: tuple[float, float]) -> Source:
    """A source that is high for a phase of each of the first `frames` frames."""
    return pulses(plan, node, spans(range(frames), phase), 0, supply_v(plan, corner))


def make_bench(
    title: str,
    chip: Chip,
    corner: Corner,
    parts: Iterable[Part],
    sources: Iterable[Source],
    probes: Iterable[str],
    frames: float,
) -> Bench:
    """A bench of `frames` frames. Read-only devices keep their state equation if they might move."""
    plan, analog = chip.plan, chip.plan.design.analog
    frozen = not plan.reads_disturb(corner.supply)
    temperature = analog.temperature_c if corner.temperature_c is None else corner.temperature_c
    times = (frames * analog.frame_s, MAX_STEP * analog.frame_s)
    title = f"htmtwin {title}, {corner.name}"
    bench = Bench(title, analog, tuple(parts), tuple(sources), tuple(probes), *times, temperature, frozen, True)
    sigma, zeroed = analog.variation.read_noise, any(source.node == "zero" for source in bench.sources)
    noise = ReadNoise(sigma, analog.frame_s, chip.noise_seed) if sigma else None
    return replace(bench, process_corner=corner.process, options=comparator.OPTIONS if zeroed else "", noise=noise)


def pixel_nodes(plan: Plan, column: int) -> tuple[str, ...]:
    return numbered(f"pixel{column}_", plan.weights.shape[1])


def pixel_sources(plan: Plan, images: Ints) -> list[Source]:
    volts = plan.column_pixels(images)
    return [
        per_frame(plan, node, volts[:, column, index])
        for column in range(plan.design.code_bits)
        for index, node in enumerate(pixel_nodes(plan, column))
    ]


def pooler_parts(chip: Chip, supply: str = "vdd") -> list[Part]:
    """A receptor block for each column and the inhibition blocks, from `pixel…` to `overlap…`, `mean…` and `code…`."""
    plan = chip.plan
    parts: list[Part] = [
        blocks.receptor_block(chip, column).at(f"receptor{column}", *pixel_nodes(plan, column), f"overlap{column}")
        for column in range(plan.design.code_bits)
    ]
    for block in np.unique(plan.block_of_column):
        columns = np.flatnonzero(plan.block_of_column == block).tolist()
        nodes = [f"{name}{column}" for name in ("overlap", "code") for column in columns]
        inhibition = blocks.inhibition_block(chip, columns)
        parts.append(inhibition.at(f"inhibition{block}", *nodes, f"mean{block}", vdd=supply))
    return parts


def pooler_probes(plan: Plan) -> tuple[str, ...]:
    columns = plan.design.code_bits
    return *numbered("overlap", columns), *numbered("mean", plan.block_of_column.max() + 1), *numbered("code", columns)


def pooler_bench(chip: Chip, images: Ints | None, corner: Corner = NOMINAL) -> Bench:
    """The spatial pooler, one image a frame. With no images, the host sets the pixels, `zero` and the end."""
    plan = chip.plan
    columns = plan.design.code_bits
    if images is None:
        pixels = [Source(node, ()) for column in range(columns) for node in pixel_nodes(plan, column)]
        zero, frames = Source("zero", ()), 0
    else:
        pixels, frames = pixel_sources(plan, images), len(images)
        zero = clock(plan, corner, "zero", len(images), ZERO)
    parts = [*pooler_parts(chip), *pooler_references(plan)]
    sources = [*pixels, zero, Source.steady("vdd", supply_v(plan, corner))]
    return make_bench("spatial pooler", chip, corner, parts, sources, pooler_probes(plan), frames)


def chain_bench(chip: Chip, images: Ints, labels: Ints, corner: Corner = NOMINAL) -> Bench:
    """The whole circuit. A blank frame clears the memory, and then the first `len(labels)` images train.

    If no image is left, a blank one reads the counters. The pooler, the memory and the matcher have a supply each, so
    that each one's current is measured.
    """
    plan = chip.plan
    classes, columns, high = plan.design.classes, plan.design.code_bits, supply_v(plan, corner)
    images = np.pad(images, ((CLEAR_FRAMES, int(len(images) == len(labels))), (0, 0), (0, 0)))
    codes = numbered("code", columns)
    parts = [*pooler_parts(chip, "vdd_pooler"), *references(plan, classes * columns), tie_divider(plan).at("divider")]
    sources = [
        *pixel_sources(plan, images),
        *(Source.steady(node, high) for node in ("vdd", "vdd_pooler", "vdd_memory", "vdd_matcher")),
        *adder_rails(plan, corner),
        clock(plan, corner, "clear", CLEAR_FRAMES, CLEAR),
        clock(plan, corner, "zero", len(images), ZERO),
        clock(plan, corner, "read", len(images), READ),
    ]
    probes = list(pooler_probes(plan))
    for label in range(classes):
        nets = [numbered(f"{name}{label}_", columns) for name in ("template", "level", "delta", "sum")]
        matches = numbered(f"match{label}_", columns)
        for column, nodes in enumerate(zip(codes, *nets, strict=True)):
            memory = blocks.temporal_memory(chip, label, column)
            phases = {"write": f"write{label}", "set_n": f"set_n{label}"}
            parts.append(memory.at(f"memory{label}_{column}", *nodes, **phases, vdd="vdd_memory"))
        matcher = blocks.matcher(chip, label)
        parts.append(matcher.at(f"matcher{label}", *codes, *nets[0], *matches, f"score{label}", vdd="vdd_matcher"))
        sources += write_phases(plan, corner, (CLEAR_FRAMES + np.flatnonzero(labels == label)).tolist(), str(label))
        probes += [*(node for net in nets for node in net), *matches, f"score{label}"]
    return make_bench("whole chain", chip, corner, parts, sources, probes, len(images))
