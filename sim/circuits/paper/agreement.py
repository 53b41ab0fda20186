"""The fast circuit model against ngspice, on the very same sampled devices."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import starmap

import numpy as np

from htmtwin.analog.corners import NOMINAL
from htmtwin.analog.netlist import numbered
from htmtwin.analog.paper.benches import chain_bench, pooler_bench, sample_times, supply_v
from htmtwin.analog.paper.chip import sample_spice_chip
from htmtwin.analog.paper.fast import FastCircuit
from htmtwin.analog.paper.plan import Plan
from htmtwin.analog.paper.readout import read_chain
from htmtwin.analog.runner import simulate_all
from htmtwin.arrays import Bools, Ints
from htmtwin.data.frames import Workload
from htmtwin.design import BlockDesign
from htmtwin.sim.circuits.paper.stimuli import all_images, cut_down, inkiest_tile, random_blocks

FAST_REPEATS = 20


@dataclass
class Agreement:
    """Counts of decisions by stage, and the processor time that each model took on the chains.

    `inked` counts the decisions that are not blank background.
    """

    decisions: Counter[str] = field(default_factory=Counter)
    agreed: Counter[str] = field(default_factory=Counter)
    inked: Counter[str] = field(default_factory=Counter)
    inked_agreed: Counter[str] = field(default_factory=Counter)
    spice_seconds: float = 0.0
    fast_seconds: float = 0.0

    def add(self, stage: str, spice: Ints, fast: Ints, inked: Bools) -> None:
        same, inked = spice == fast, np.broadcast_to(inked, spice.shape)
        self.decisions[stage] += same.size
        self.agreed[stage] += int(same.sum())
        self.inked[stage] += int(inked.sum())
        self.inked_agreed[stage] += int(same[inked].sum())


def measure_agreement(
    design: BlockDesign,
    workload: Workload,
    seeds: Sequence[int],
    columns: int = 8,
    blocks: int = 250,
    jobs: int | None = None,
) -> Agreement:
    """For each seed, a chip runs the whole chain on the inkiest tile, and another pools `blocks` random blocks."""
    plan = Plan(design)
    tile, block = inkiest_tile(plan, workload, columns), cut_down(plan, 1, 1)
    agreement, trained = Agreement(), len(tile.labels)
    chains, poolers = [], []
    for generator in map(np.random.default_rng, seeds):
        chains.append(sample_spice_chip(tile.plan, generator))
        images = random_blocks(plan, all_images(workload), blocks, generator)
        poolers.append((sample_spice_chip(block, generator), images))
    benches = [*(chain_bench(chip, tile.images, tile.labels) for chip in chains), *starmap(pooler_bench, poolers)]
    simulated = simulate_all(benches, "this design", jobs)

    ink = _in_inked_block(tile.plan, tile.images)
    inked = {"sdr": ink, "counters": ink[:trained], "template": ink[trained:, None], "xnor": ink[trained:, None]}
    for chip, waves in zip(chains, simulated, strict=False):
        start = time.process_time()
        for _ in range(FAST_REPEATS):
            fast = FastCircuit(chip).run(tile.images, tile.labels)
        agreement.fast_seconds += (time.process_time() - start) / FAST_REPEATS
        agreement.spice_seconds += waves.seconds
        spice = read_chain(tile.plan, waves, len(tile.images), tile.labels, NOMINAL).stages()
        inked["score"] = np.asarray(ink[trained:].any(axis=1, keepdims=True))
        for stage, mask in inked.items():
            agreement.add(stage, spice[stage], fast.stages()[stage], mask)
    for (chip, images), waves in zip(poolers, simulated[len(chains) :], strict=True):
        volts = waves.sample(list(numbered("code", block.design.code_bits)), sample_times(block, len(images)))
        codes = (volts > supply_v(block, NOMINAL) / 2).astype(np.int64)
        agreement.add("sdr", codes, FastCircuit(chip).pool(images), _in_inked_block(block, images))
    return agreement


def _in_inked_block(plan: Plan, images: Ints) -> Bools:
    """For each frame and column, whether any pixel of its inhibition block has ink."""
    together = plan.block_of_column[:, None] == plan.block_of_column
    return np.asarray(plan.column_pixels(images).any(axis=2) @ together)
