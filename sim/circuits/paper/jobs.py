"""The simulations that check one chip, each with its judge."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from htmtwin.analog.corners import CORNERS, NOMINAL, Corner
from htmtwin.analog.devices.reference import DEVICE_BENCHES, switching_bench
from htmtwin.analog.netlist import Bench, Waves
from htmtwin.analog.paper.benches import chain_bench, pooler_bench
from htmtwin.analog.paper.block_benches import READS, matcher_bench, reads_bench, staircase_bench, transfer_bench
from htmtwin.analog.paper.chip import Chip, nominal_chip, sample_spice_chip
from htmtwin.analog.paper.faults import plant
from htmtwin.analog.paper.plan import Plan
from htmtwin.analog.spice import simulate
from htmtwin.arrays import Ints
from htmtwin.data.frames import Workload
from htmtwin.design import BlockDesign
from htmtwin.errors import InputError
from htmtwin.sim.circuits.checks import Check
from htmtwin.sim.circuits.devices import check_device
from htmtwin.sim.circuits.jobs import Finding, Job
from htmtwin.sim.circuits.paper import checks
from htmtwin.sim.circuits.paper.stimuli import (
    TILE_COLUMNS,
    Tile,
    all_images,
    check_size,
    cut_down,
    directed_blocks,
    inkiest_tile,
    random_blocks,
    side_by_side,
)

MAX_CHIPS = 1000


@dataclass(frozen=True)
class Options:
    """How much to simulate. `fault` is one of `htmtwin.analog.paper.faults.FAULTS`. Chip i has the seed `seed` + i."""

    columns: int = TILE_COLUMNS
    decisions: int = 1000
    reads: int = READS
    corners: Sequence[Corner] = CORNERS
    fault: str | None = None
    seed: int = 0
    jobs: int | None = None
    chips: int = 1


def choose_tile(design: BlockDesign, workload: Workload, options: Options) -> Tile:
    plan = Plan(design)
    if not (len(workload.train) and len(workload.test)):
        raise InputError("the chain needs a training frame and a test frame, or some of it would go unchecked")
    if not 1 <= options.chips <= MAX_CHIPS:
        raise InputError(f"the number of chips must be 1 to {MAX_CHIPS:,}, got {options.chips:,}")
    if options.chips > 1 and not plan.varied:
        raise InputError("with no key of analog.variation set, every chip is the same; set one, or simulate one chip")
    check_size(design, len(workload), options.columns)
    return inkiest_tile(plan, workload, options.columns)


def all_jobs(design: BlockDesign, workload: Workload, tile: Tile, options: Options) -> list[Job]:
    """Sample the chip of `options.seed`. Gives its jobs at every corner, the repeated reads and the device models."""
    picking, sampling = np.random.default_rng(options.seed).spawn(2)
    chip, count = sample_spice_chip(tile.plan, sampling), -(-options.decisions // tile.plan.block_columns)
    inked = random_blocks(Plan(design), all_images(workload), count, picking, inked_only=True)
    corners, fault = dict.fromkeys((NOMINAL, *options.corners)), options.fault
    jobs = [job for corner in corners for job in chip_jobs(chip, tile, inked, corner, fault)]
    judge = partial(checks.check_reads, chip.plan, reads=options.reads)
    jobs.append(_job("reads", "temporal_memory", NOMINAL, plant(fault, reads_bench(chip, options.reads)), judge))
    for name, (model, turn_on) in DEVICE_BENCHES.items():
        bench = plant(fault, switching_bench(design.analog, model, turn_on))
        jobs.append(_job(name, "devices", NOMINAL, bench, partial(check_device, bench)))
    return jobs


def chip_jobs(chip: Chip, tile: Tile, inked: Ints, corner: Corner, fault: str | None = None) -> Iterator[Job]:
    """The chain and every block of this one chip. `inked` are single inhibition blocks of the data.

    Where all blocks of a kind are alike, one stands for them; otherwise each is simulated.
    """
    block, suffix = cut_down(chip.plan, 1, 1), "" if corner == NOMINAL else f"-{corner.name}"
    pooler = chip if chip.plan.varied else nominal_chip(block)
    copies = pooler.plan.design.code_bits // block.design.code_bits
    patterns, inked = (side_by_side(pooler.plan, each) for each in (directed_blocks(block).repeat(copies, 0), inked))
    chain = chain_bench(chip, tile.images, tile.labels, corner)
    pooling = pooler_bench(pooler, np.concatenate([patterns, inked]), corner)
    for name, owner, bench, check in (
        ("chain", "chain", chain, partial(checks.check_chain, tile, chain)),
        ("pooler", "inhibition_block", pooling, partial(checks.check_pooler, pooler.plan, patterns, inked)),
        ("staircase", "temporal_memory", staircase_bench(chip, corner), partial(checks.check_staircase, chip)),
        ("matcher", "matcher", matcher_bench(chip, corner), partial(checks.check_matcher, chip)),
        ("transfer", "inhibition_block", transfer_bench(chip, corner), partial(checks.check_bias, chip.plan)),
    ):
        yield _job(name + suffix, owner, corner, plant(fault, bench), partial(check, corner=corner))


def _job(name: str, block: str, corner: Corner, bench: Bench, judge: Callable[[Waves], list[Check]]) -> Job:
    def run() -> Finding:
        waves = simulate(bench)
        return Finding(judge(waves), waves.seconds, waves if corner == NOMINAL else None)

    return Job(name, block, corner, run, bench)
